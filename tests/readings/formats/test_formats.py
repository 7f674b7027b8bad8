import json
import re
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream import ConfigError, Engine, Message
from tests.readings.reading import MESHTASTIC, TAHU, config, read
from tests.support import START, replay


def records(format, payload, topic="t", **keys):
    rows, out = read(config(topic="#", format=format, **keys), [(topic, payload)])
    return [record for _, record in rows], [each.reason for each in out.rejections]


def test_senml_bases_last_until_they_are_replaced():
    pack = [
        {"bn": "dev:", "bt": START - 10, "bu": "A", "bv": 100, "n": "current", "t": 5, "v": 1.5},
        {"n": "door", "u": "/", "vb": True},
        {"bn": "other:", "bv": 0},
        {"n": "energy", "t": 9, "s": 7},
    ]
    assert records("senml", pack) == (
        [
            {"n": "dev:door", "u": "/", "v": True, "t": START - 10},
            {"n": "dev:current", "u": "A", "v": 101.5, "t": START - 5},
            {"n": "other:energy", "u": "A", "s": 7, "t": START - 1},
        ],
        [],
    )


def test_senml_small_times_count_from_the_arrival():
    found, _ = records("senml", [{"n": "a", "v": 1}, {"n": "a", "t": -60, "v": 2}])
    assert found == [{"n": "a", "v": 2, "t": START - 60}, {"n": "a", "v": 1}]


@pytest.mark.parametrize(("bad", "cause"), [({"t": "x"}, "is a number"), ({"key_": 1}, "must be understood")])
def test_one_bad_senml_record_spoils_no_other(bad, cause):
    found, (reason,) = records("senml", [{"n": "a", "v": 1} | bad, {"n": "b", "v": 2}])
    assert found == [{"n": "b", "v": 2}] and cause in reason


def test_influx_types_comments_and_a_bad_line():
    found, (reason,) = records("influx", '# note\nm,k=1 a=1i,b=2u,c=-1e3,d=T,e="x, y=\\"z\\"",f=ovf 5\r\nm\n\nn v=1\n')
    first = {"measurement": "m", "k": "1", "a": 1, "b": 2, "c": -1000, "d": True, "e": 'x, y="z"', "f": "ovf"}
    assert found == [first | {"time": 5}, {"measurement": "n", "v": 1}] and "'m' is not" in reason


NAMES = st.text('ab ,="é', min_size=1, max_size=5).filter(lambda name: name == name.strip())


@given(NAMES, st.dictionaries(NAMES, NAMES, max_size=3), st.dictionaries(NAMES, st.text('a ,="\\'), min_size=1))
def test_influx_escapes_come_back(measurement, tags, fields):
    def escaped(text, letters=" ,="):
        return re.sub(f"([{letters}])", r"\\\1", text)

    head = ",".join([escaped(measurement, " ,"), *(f"{escaped(k)}={escaped(v)}" for k, v in tags.items())])
    tail = ",".join(escaped(key) + '="' + escaped(value, '"\\\\') + '"' for key, value in fields.items())
    assert records("influx", f"{head} {tail}") == ([tags | fields | {"measurement": measurement}], [])


@pytest.mark.parametrize("case", ["position", "public"])
def test_a_meshtastic_position_has_the_fields_of_the_json(case):
    place = {"latitude_i": 200_000_000, "longitude_i": -80_001_000, "altitude": -3, "precision_bits": 32}
    packet = {"id": 5, "from": 77, "to": 2**32 - 1, "channel": 0, "timestamp": START + 2, "rssi": -110, "snr": -4.5}
    more = {"hop_start": 3, "hops_away": 1, "sender": "!0000beef", "type": "position"}
    assert records("meshtastic", MESHTASTIC[case]) == ([packet | more | {"payload": place | {"time": START}}], [])


def test_other_meshtastic_packets():
    found = {case: records("meshtastic", MESHTASTIC[case])[0] for case in MESHTASTIC}
    assert found["waypoint"][0]["type"] == "waypoint"
    assert found["no_fix"][0]["payload"] == {"time": START}
    assert found["telemetry"][0]["payload"] == {"temperature": 21.3}
    assert found["text"][0]["payload"] == {"text": "hello"}
    assert "private channel" in records("meshtastic", MESHTASTIC["private"])[1][0]
    assert records("meshtastic", "online", "msh/US/2/stat/!01") == ([], [])


SAMPLES = {
    "json": [b'{"values": [{"id": "L.a.C", "v": inf, "t": 1e9}, 3], "n": {"x": "\\u00e9"}}'],
    "senml": [json.dumps([{"bn": "a", "bt": START, "bv": 1, "n": "v", "t": 1, "v": 2}, {"vs": "x"}]).encode()],
    "influx": [b'm,a=b\\ c v=1i,s="x\\"" 1800000000000000000\nm v=2.5'],
    "meshtastic": list(MESHTASTIC.values()),
    "sparkplug": list(TAHU.values()),
}


@pytest.mark.parametrize("format", SAMPLES)
@given(random=st.randoms(use_true_random=True))
def test_no_damage_to_a_message_raises(format, random):
    keys = {"records": "values", "where": {"id": "L.{x}.C"}, "time": "t"} if format == "json" else {}
    engine = Engine(config({"v": {}, "f": {}}, topic="spBv1.0/+/+/+/{entity}", format=format, **keys))
    for _ in range(20):
        payload = bytearray(random.choice(SAMPLES[format]))
        for _ in range(random.randint(0, 4)):
            at = random.randrange(len(payload) + 1)
            payload[at : at + random.randint(0, 3)] = random.choice([random.randbytes(1), payload[at // 2 : at], b""])
        kind = random.choice(["DBIRTH/e/a", "DDATA/e/a", "NBIRTH/e", "NDEATH/e", "DDEATH/e/a"])
        out = engine.process([Message(f"spBv1.0/g/{kind}", bytes(payload), START)])
        assert all(each.reason for each in out.rejections)


@pytest.mark.parametrize("format", SAMPLES)
def test_the_limit_on_size_applies(format):
    settings = config(topic="spBv1.0/+/+/+/{entity}", format=format, limits={"payload_bytes": 20})
    assert replay(settings, [("spBv1.0/g/DDATA/e/a", SAMPLES[format][0])]).rejections[0].code == "too_large"


@pytest.mark.parametrize("format", ["senml", "influx", "sparkplug"])
def test_the_limit_on_readings_applies(format):
    settings = config(topic="spBv1.0/+/+/+/{entity}", format=format, limits={"readings_per_message": 1})
    assert replay(settings, [("spBv1.0/g/DDATA/e/a", SAMPLES[format][0])]).rejections[0].code == "too_many_readings"


def test_meshtastic_without_its_extra_is_refused_when_the_config_is_read(monkeypatch):
    monkeypatch.setitem(sys.modules, "cryptography", None)
    assert records("senml", []) == ([], [])
    with pytest.raises(ConfigError, match=re.escape("pip install '.[meshtastic]'")):
        records("meshtastic", b"")
