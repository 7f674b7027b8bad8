import math
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from stream.config.limits import Limits
from stream.errors import UnreadableError
from stream.readings.fields import ABSENT, Field, number, symbol
from stream.readings.payloads import parse_payload
from stream.readings.times import iso_time, parse_time

BERLIN = ZoneInfo("Europe/Berlin")
NOON = datetime(2026, 1, 1, 12, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("payload", "parsed"),
    [
        (b"612.0", 612.0),
        (b" ON\r\n", "ON"),
        (b"", None),
        (b"000000000101", "000000000101"),
        (b'\xef\xbb\xbf{"a": 1}', {"a": 1}),
        (b'{"a": nan, "b": "nan \\" nan", "c": -nan}', {"a": None, "b": 'nan " nan', "c": None}),
        (b'{"a": "' + b"[" * 200 + b'"}', {"a": "[" * 200}),
        (b"[" + b'{"v": [1]},' * 99 + b"0]", [{"v": [1]}] * 99 + [0]),
    ],
    ids=range(8),
)
def test_payloads(payload, parsed):
    assert parse_payload(payload, Limits()) == parsed


def test_the_nesting_limit_is_exact():
    assert parse_payload(b"[[[1],[2],[3]]]", Limits(nesting=3)) == [[[1], [2], [3]]]
    with pytest.raises(UnreadableError, match="nest"):
        parse_payload(b"[[[1],[[2]]]]", Limits(nesting=3))


@pytest.mark.parametrize(
    ("path", "value"),
    [("a.b", 1), ("pm2.5", 2), ("air.pm2.5", 3), ("gateways.1.rssi", -9), ("gone.b", None), ("a.c", ABSENT)],
)
def test_paths(path, value):
    record = {"a": {"b": 1}, "pm2.5": 2, "air": {"pm2.5": 3}, "gateways": [{}, {"rssi": -9}], "gone": None}
    assert Field(path).column([record]) == [value]


def test_a_named_field_is_not_found_in_a_bare_value_but_may_be_missing_there():
    assert Field("v").column([5, "unavailable", None], bare=False) == [ABSENT, "unavailable", None]


@pytest.mark.parametrize("alike", [("ON", " on", "On"), (True, "true", "TRUE"), (1, 1.0, "1", "1.00"), (0.5, "0.50")])
def test_symbols_match_whatever_their_case_or_type(alike):
    assert len({symbol(value) for value in alike}) == 1


def test_symbols_that_differ():
    assert len({symbol(value) for value in (True, 1, "01", "on", None)}) == 5


@pytest.mark.parametrize("value", [None, "", "NaN", "None", "unknown", "Unavailable", math.nan])
def test_missing(value):
    assert symbol(value) is None
    assert math.isnan(number(value))


@pytest.mark.parametrize("value", ["1e999", "inf", "warm", [1], {"a": 1}])
def test_what_is_no_number(value):
    with pytest.raises(UnreadableError):
        number(value)


@pytest.mark.parametrize(
    "written",
    [
        *(NOON, NOON * 1e3, NOON * 1e6, int(NOON) * 10**9, str(int(NOON))),
        *("2026-01-01T12:00:00Z", "2026-01-01T12:00:00.000000001z", "2026-01-01 13:00:00", "2026-01-01T07:00-05:00"),
        "2026-01-01T13:00:00.000000Z+0100",
    ],
)
def test_times(written):
    assert iso_time(parse_time(written, BERLIN)) == "2026-01-01T12:00:00Z"


def test_the_repeated_hour_is_placed_by_the_arrival():
    for hour in 0, 1:
        moment = datetime(2026, 10, 25, hour, 30, tzinfo=UTC).timestamp()
        assert parse_time("2026-10-25T02:30:00", BERLIN, near=moment + 2) == moment


@pytest.mark.parametrize("written", ["01/02/2026 10:00", "noon", True, [1], "inf"])
def test_what_is_no_time(written):
    with pytest.raises(UnreadableError, match="ISO 8601"):
        parse_time(written, BERLIN)
