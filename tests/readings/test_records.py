"""`records`, captures, time formats, and faults in values that nobody reads."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream import ConfigError
from stream.readings.captures import TextPattern
from stream.readings.topics import TopicPattern
from tests.readings.reading import config, read
from tests.support import replay

TAGS = {
    "values": [
        {"id": "L1.Saw.Vibration", "v": 1},
        {"id": "L1.Saw.Current", "v": 20},
        {"id": "l1.Drill.current", "v": 0},
    ]
}


def test_each_input_takes_its_own_tags_in_any_order():
    inputs = {name: {"field": "v", "where": {"id": f"L1.{{entity}}.{name}"}} for name in ("Current", "Vibration")}
    result = replay(config(inputs, topic="gw", records="values"), [("gw", TAGS)])
    assert result.last("m/Saw")["evidence"].keys() == {"Current", "Vibration"}
    assert abs(result.last("m/Saw")["evidence"]["Current"]) == pytest.approx(8, abs=0.01)
    assert (result.last("m/Drill")["state"], result.last("m/Drill")["readings"]) == ("off", 1)


def test_what_a_record_lacks_is_found_around_it():
    message = {
        "site": "a",
        "meta": {"unit": "A", "n": 1},
        "data": {"rows": [{"v": 1, "meta": {"n": 2}}, {"site": "b"}]},
    }
    settings = config(topic="gw", records="data.rows", entity="{site}-{meta.unit}-{meta.n}")
    assert [entity for entity, _ in read(settings, [("gw", message)])[0]] == ["a-A-2", "b-A-1"]


def test_what_is_no_object_holds_no_list_of_records():
    assert not replay(config(topic="gw", records="0"), [("gw", [[[1]]])]).publications


def test_a_list_of_bare_values():
    settings = config(topic="gw", records="samples", entity="{name}", evidence="each")
    assert replay(settings, [("gw", {"name": "a", "samples": [20, 20, 20]})]).last("m/a")["readings"] == 3


def test_a_long_list_is_refused():
    settings = config(topic="gw", records="values", limits={"readings_per_message": 2})
    assert read(settings, [("gw", TAGS)])[1].rejections[0].code == "too_many_readings"


def test_true_and_one_stay_apart_in_where():
    feed = [("gw", [{"q": value, "v": n} for n, value in enumerate([True, 1, "true", 1.0, [True]])])]
    assert [record["v"] for _, record in read(config(topic="gw", where={"q": True}), feed)[0]] == [0, 2]


@pytest.mark.parametrize("keys", [{}, {"where": {"id": "x"}}])
def test_the_advice_for_a_list_is_records_and_never_an_index(keys):
    (unheard,) = replay(config({"current": {}}, topic="gw", **keys), [("gw", TAGS)]).engine.unheard()
    assert "`records: values`" in unheard.hint and "L1.Saw.Current" in unheard.hint and ".0" not in unheard.hint


@pytest.mark.parametrize(
    ("pattern", "topic", "captures"),
    [
        ("tele/plug_{entity}/S", "tele/plug_7/S", {"entity": "7"}),
        ("tele/plug_{entity}/S", "tele/lamp_7/S", None),
        ("{a}-{b}.x", "1-2-3.x", {"a": "1", "b": "2-3"}),
        ("z/{entity...}", "z/hall/lamp", {"entity": "hall/lamp"}),
        ("z/{entity...}", "z", None),
        ("z/{entity...}/availability", "z/hall/lamp/availability", {"entity": "hall/lamp"}),
        ("z/{entity...}/availability", "z/hall/lamp", None),
        ("msh/{root...}/2/e/+/{gateway}", "msh/US/PA/2/e/LongFast/!01", {"root": "US/PA", "gateway": "!01"}),
    ],
)
def test_captures_in_topics(pattern, topic, captures):
    assert TopicPattern(pattern).match(topic) == captures


@given(st.lists(st.text("ab", min_size=1, max_size=2), min_size=2, max_size=4), st.text("ab", max_size=12))
def test_a_pattern_matches_what_backtracking_would(texts, value):
    pattern = texts[0] + "".join(f"{{c{n}}}{text}" for n, text in enumerate(texts[1:]))
    expected, found = re.fullmatch("(.+?)".join(texts), value), TextPattern(pattern).captures(value)
    assert (found and tuple(found.values())) == (expected and expected.groups())


def test_a_long_value_does_not_backtrack():
    assert TextPattern("{a}.{b}.{c}.{d}!").captures("." * 1_000_000) is None


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"topic": "a/{x}{y}"}, "where one capture ends"),
        ({"topic": "a/{x...}/#"}, "only one of"),
        ({"topic": "a/b+"}, "must be all of it"),
        ({"topic": "a/{entity}", "where": {"id": "x{entity}"}}, "both the topic and `where`"),
        ({"topic": "a", "time_format": "%H:%M"}, "needs the year"),
        ({"topic": "a", "time_format": "%Q"}, "is not a format"),
        ({"topic": "a", "time_format": "%Y%m%d%H%M"}, "needs `time`"),
    ],
)
def test_mistaken_keys(keys, cause):
    with pytest.raises(ConfigError, match=cause):
        config(**keys)


def test_a_time_format_is_read_in_the_configs_zone():
    settings = config(topic="t", time="at", time_format="%d.%m.%Y %H:%M:%S", timezone="Europe/Helsinki")
    result = replay(settings, [("t", {"v": 20, "at": "15.01.2027 09:59:30"}), ("t", {"v": 20, "at": "soon"})])
    assert result.last("m/main")["time"] == "2027-01-15T07:59:30Z"
    assert "is not written as %d.%m.%Y" in result.rejections[0].reason


BROKEN = [b"inf", b"-Infinity", b"NAN", b"ovf", b"1e999", b"007", b"1.", b"-nan(ind)", b"1.#INF", b""]
BROKEN += [b'"\xff"', b'"C:\\dir"', b'"a\nb"', b'"\\ud800"']


@pytest.mark.parametrize("value", BROKEN)
def test_no_fault_in_an_unread_value_loses_the_message(value):
    result = replay(config(topic="t"), [("t", b'{"a": %b, "v": 20, "b": {"c":%b}}' % (value, value))])
    assert (result.last("m/main")["state"], result.rejections) == ("on", [])


@pytest.mark.parametrize("value", ["inf", "ovf", "1e999"])
def test_a_fault_in_a_read_value_is_named(value):
    (rejection,) = replay(config(topic="t"), [("t", f'{{"v": {value}}}')]).rejections
    assert rejection.code == "not_a_number" and value in rejection.reason
