"""Pages of the entity list beside a plain sort, while entities come and go."""

import random
from types import SimpleNamespace

import pytest

from stream import Engine, parse_config
from stream.dashboard.listing import Listing
from stream.store.history.ordering import natural, natural_keys
from tests.service.examples import DICE
from tests.support import START, as_messages

ORDERS = {
    "name": lambda row: natural(row["entity"]),
    "uncertain": lambda row: -row["uncertainty"],
    "changed": lambda row: -row["changed"],
    "state": lambda row: (row["state"], natural(row["entity"])),
}


@pytest.mark.parametrize("order", ORDERS)
def test_pages_join_into_the_sorted_whole(order):
    estimators = {"dice": DICE | {"expire": "40s"}, "more": DICE | {"topic": "more/{entity}"}}
    engine, rng = Engine(parse_config({"estimators": estimators})), random.Random(0)
    service = SimpleNamespace(engine=engine, clock=SimpleNamespace(now=lambda: START))
    listing = Listing(service, SimpleNamespace(of=lambda name: engine.estimators[name].overview()))
    for start in range(0, 150, 30):
        topics = (rng.choice([f"dice/d{rng.randrange(25)}", f"more/M{rng.randrange(12)}"]) for _ in range(30))
        engine.process(as_messages((each, rng.choice(["six", "other"]), start + n) for n, each in enumerate(topics)))
        pages = [listing.page({"sort": order, "size": "4", "page": "1"})]
        pages += [listing.page({"sort": order, "size": "4", "page": str(n + 1)}) for n in range(1, pages[0]["pages"])]
        rows = [row for page in pages for row in page["entities"]]
        everyone = [(name, entity) for name, each in engine.estimators.items() for entity in each.entities]
        assert sorted((row["estimator"], row["entity"]) for row in rows) == sorted(everyone)
        assert rows == sorted(rows, key=ORDERS[order])
        assert [row["uncertainty"] for row in rows] == pytest.approx([2 - 2 * row["probability"] for row in rows])
        assert listing.page({"q": "m1"})["total"] == sum("M1" in entity for _, entity in everyone)


@pytest.mark.parametrize("names", [[], ["a\x0010", "", "9" * 150, "00", "Straße 7"]])
def test_every_name_has_one_key(names):
    assert natural_keys(names) == [natural(name)[0] for name in names]
