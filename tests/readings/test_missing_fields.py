"""Records that lack an input's field, once other records have had it."""

import pytest

from tests.estimators.discrete.oracles import press
from tests.support import replay

SOUND = [("in/a", {"current": 10})]


@pytest.mark.parametrize("batch", [1, None])
@pytest.mark.parametrize("entity", "ab")
@pytest.mark.parametrize("record", [{"curent": 9}, {"Current": 9}, {"data": {"current": 9}}])
def test_a_misspelt_field_is_counted_and_shown_for_its_entity(record, entity, batch):
    result = replay(press(), SOUND + [(f"in/{entity}", record)] * 4, batch)
    (found,) = result.engine.unheard()
    assert (found.entity, found.input, found.topic) == (entity, "current", f"in/{entity}") and "last 4" in found.hint
    assert result.counts["e", "no_field"] == 4 and result.engine.missing_fields.counts("e", entity) == {"current": 4}


def test_it_is_noticed_beside_a_field_that_is_read():
    config = press()
    inputs = config["estimators"]["e"]["inputs"]
    inputs["load"] = inputs["current"]
    result = replay(config, SOUND + [("in/b", {"curent": 9, "load": 9})] * 3)
    assert [(each.entity, each.input) for each in result.engine.unheard()] == [("b", "current")]


@pytest.mark.parametrize(
    "feed",
    [
        [("in/b", {"battery": 80})] * 5,
        [("in/a", {"current2": 1})] * 5,
        [("in/a", {"curent": 1})] * 5 + SOUND,
    ],
    ids=["another kind of device", "another channel", "mended"],
)
def test_other_records_are_only_counted(feed):
    result = replay(press(), SOUND + feed, batch=2)
    assert result.engine.unheard() == [] and result.counts["e", "no_field"] == 5
