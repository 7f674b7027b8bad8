import orjson
import pytest

from tests.examples import EXAMPLES, LOT, OVEN, PRESS, ROOM, config_of
from tests.support import replay, run_command


@pytest.fixture
def check(tmp_path):
    def run(estimator, *options, status=0):
        (tmp_path / "c.yaml").write_bytes(orjson.dumps(config_of(estimator)))
        return run_command("check", tmp_path / "c.yaml", *options, status=status).stdout

    return run


def motion(when_in, when_out, **keys):
    rows = {"in": {"on": when_in, "off": 1 - when_in}, "out": {"on": when_out, "off": 1 - when_out}}
    return ROOM | {"hysteresis": 0, "inputs": {"motion": {"categorical": rows} | keys}}


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_sound_model_has_no_warning(check, name):
    estimator = EXAMPLES[name][0]
    assert "with no warnings" in check(estimator | ({"window": 256} if name == "press" else {}), "--strict")


def test_a_model_in_words(check):
    assert "warm lasts 12s, give or take 3s, then run." in check(OVEN)
    assert "scrap favours bad over good, 4 to 1." in check(LOT)
    assert "The state is in from 60%, until it falls below 40%." in check(ROOM)


@pytest.mark.parametrize(
    ("estimator", "words"),
    [
        (motion(0.6, 0.3), "in cannot reach its threshold of 0.6: the best possible readings give 0.462"),
        (motion(0.9, 0.1) | {"threshold": {"in": 0.25}}, "the prior of in, 0.3, is already past its threshold"),
        (LOT | {"decide_at": 0.6}, "the prior of good, 0.7, is already past its decide_at"),
        (motion(1, 0.1), "'off' from motion rules out in"),
        (motion(0.9, 0.1, hold="1min", silence={"in": 0, "out": 0.5}), "'silence' from motion rules out in"),
        (motion(0.4, 0.4), "input motion says nothing"),
        (motion(0.9, 0.1, weight=0), "its weight is 0"),
        (PRESS, "the window of 6 steps is too short"),
        (PRESS | {"inputs": {"load": {}}}, "`beliefstream fit` can learn them"),
        (
            OVEN | {"states": {"idle": 1, "warm": 0, "run": 0}, "next": {"idle": ["warm"], "warm": ["idle"]}},
            "run can never",
        ),
    ],
    ids=range(10),
)
def test_likely_mistakes_are_flagged(check, estimator, words):
    assert words in check(estimator, "--strict", status=1)


def test_the_ceiling_of_an_hmm_is_what_the_best_readings_really_give(check):
    moves = {"in": {"in": 0.8, "out": 0.2}, "out": {"in": 0.1, "out": 0.9}}
    estimator = motion(0.6, 0.3) | {"kind": "hmm", "evidence": "each", "transitions": moves, "threshold": {"in": 0.9}}
    reached = replay(config_of(estimator), [("room/a", "on")] * 200).last("e/a")["probabilities"]["in"]
    assert f"the best possible readings give {reached:.3g}" in check(estimator)


@pytest.mark.parametrize(
    ("topic", "payload", "words"),
    [
        (
            "lot/7",
            '{"part": "scrap"}',
            'e/7: part reads part = "scrap"\ne/7: from its prior, the estimate is now bad, 63.2%',
        ),
        ("lot/7", '{"Part": "scrap"}', "no field 'part'; did you mean 'Part'?"),
        ("lot/7", "purple", "Rejected by e:"),
        ("lots/7", "ok", "no input listens on this topic.\n  e listens on lot/{entity}"),
    ],
)
def test_a_sample_message(check, topic, payload, words):
    assert words in check(LOT, "--topic", topic, "--payload", payload)
