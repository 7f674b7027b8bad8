"""What the engine lets in, and what it says of the rest."""

import pytest

from tests.examples import LOT, config_of
from tests.support import START, replay


@pytest.mark.parametrize("batch", [None, 1, 2])
def test_a_rejected_stranger_takes_no_place_under_the_entity_limit(batch):
    feed = [("lot/junk", "what"), ("lot/a", "ok"), ("lot/b", "ok"), ("lot/c", "ok"), ("lot/a", "ok")]
    result = replay(config_of(LOT, limits={"entities": 2}), feed, batch)
    assert list(result.engine.estimators["e"].entities) == ["a", "b"]
    assert result.last("e/a")["readings"] == 2
    assert [each.topic for each in result.rejections if each.code == "too_many_entities"] == ["lot/c"]


def test_readings_that_are_older_than_their_hold_on_arrival_are_reported():
    config = config_of(LOT | {"evidence": "latest", "time": "t", "hold": "5min"})
    slow = ("lot/a", {"part": "ok", "t": START - 3600}, 0)
    (unheard,) = replay(config, [slow]).engine.unheard()
    assert "1h old when they arrive, and `hold` is 5min" in unheard.hint
    assert not replay(config, [slow, ("lot/a", {"part": "ok", "t": START}, 1)]).engine.unheard()
