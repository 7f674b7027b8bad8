"""Writes format-1.db: a snapshot of every kind, a journal and an outbox. Once released, that file must never change.

python -m tests.store.write_fixture
"""

import tempfile
from itertools import islice
from pathlib import Path

from stream import parse_config
from stream.service.stats import Stats
from stream.store.database import Store
from stream.store.durable_engine import DurableEngine
from tests.service.examples import ALL_KINDS, PUMPS, mixed_feed
from tests.support import as_messages

ESTIMATORS = ALL_KINDS | {"stepped": PUMPS | {"step": "10s"}}
FEED = as_messages(list(islice(mixed_feed(1), 500)))
SNAPSHOT, JOURNALED = 200, 350

if __name__ == "__main__":
    fixture = Path(__file__).with_name("format-1.db")
    fixture.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as folder, Store.writing(Path(folder, "store.db")) as store:
        ledger = DurableEngine(store, parse_config({"timezone": "UTC", "estimators": ESTIMATORS}), Stats())
        ledger.commit(ledger.apply(FEED[:SNAPSHOT]))
        ledger.snapshot()
        ledger.commit(ledger.apply(FEED[SNAPSHOT:JOURNALED]))
        store.back_up(fixture)
