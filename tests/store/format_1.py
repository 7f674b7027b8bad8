"""What format-1.db holds: a snapshot of every kind, a journal and an outbox. That file must never change."""

from itertools import islice

from tests.service.examples import ALL_KINDS, PUMPS, mixed_feed
from tests.support import as_messages

ESTIMATORS = ALL_KINDS | {"stepped": PUMPS | {"step": "10s"}}
FEED = as_messages(list(islice(mixed_feed(1), 500)))
SNAPSHOT, JOURNALED = 200, 350
