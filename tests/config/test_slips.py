"""Slips of the pen get a message that names them."""

import json

import pytest

from stream import ConfigError, parse_config
from stream.check.sources import source_warnings
from tests.examples import LOT, config_of

WASHER = """\
estimators:
  washer:
    kind: hmm
    topic: plug
    states: [off, on]
    step: 10s
    dwell: {off: 12h, on: 1h}
    inputs:
      power:
        gaussian:
          off: {mean: 1, sd: 2}
          on: {mean: 150, sd: 90}
"""


@pytest.mark.parametrize(
    ("right", "wrong", "advice"),
    [
        ("gaussian", "normal", "did you mean 'gaussian'"),
        ("1h}", "1,5h}", ":7: a comma ends a value here"),
        ("mean: 1,", "mean:1,", ":11: put a space after the colon"),
        ("10s", "1,5s", "write a decimal point"),
        ("sd: 2", "sd: 2%", "write 90% as 0.9"),
        ("          off", "        off", "indent it|not valid YAML"),
        ("kind: hmm", "kind:", "needs a `kind`"),
        ("topic: plug", "topic:\xa0plug", "no-break space"),
        ("estimators:", "username: me\nestimators:", "belongs under `broker`"),
        ("estimators:", "timezone: CEST\nestimators:", "such as Europe/Berlin"),
        ("estimators:", "timezone: Berlin\nestimators:", "did you mean 'Europe/Berlin'"),
    ],
)
def test_a_slip_is_named(right, wrong, advice):
    with pytest.raises(ConfigError, match=advice):
        parse_config(WASHER.replace(right, wrong))


def test_a_long_text_is_read_like_a_short_one():
    padding = "# a comment\n" * 3000
    text = WASHER.replace("plug", "007") + "    description: 1:30\n"
    assert json.dumps(parse_config(text + padding).portable()) == json.dumps(parse_config(text).portable())
    with pytest.raises(ConfigError, match=":7: a comma ends"):
        parse_config(WASHER.replace("1h}", "1,5h}") + padding)
    with pytest.raises(ConfigError, match="nested more than"):
        parse_config(padding + "a: " + "[" * 2000 + "]" * 2000)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"topic": "lot/{device}"}, "feeds the one entity main"),
        ({"topic": "lot/+"}, "feeds the one entity main"),
        ({"topic": "lot/*"}, "no wildcard"),
        ({"field": "{{ value_json.part }}"}, "is a template"),
        ({"topic": "lot/+", "entity": "main"}, None),
    ],
)
def test_a_doubtful_source_is_flagged(keys, expected):
    warnings = source_warnings(parse_config(config_of(LOT | keys)).estimators["e"])
    assert [expected in warning for warning in warnings] == ([True] if expected else [])
