"""Periods by the local clock, and the settings that they take."""

from datetime import time
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from stream import parse_config
from stream.errors import BeliefstreamError, ConfigError
from stream.store.history.ordering import natural
from stream.store.history.periods import parse_span, periods
from tests.dashboard.site import ESTIMATORS

SHIFTS = {"night": time(22), "early": time(6), "late": time(14)}


@pytest.mark.parametrize(
    ("zone", "by", "start", "end", "hours"),
    [
        ("Europe/Helsinki", "day", "2026-03-28", "2026-03-31", [24, 23, 24]),
        ("Europe/Helsinki", "day", "2026-10-24T12:00", "2026-10-26T01:00", [12, 25, 1]),
        ("Europe/Helsinki", "hour", "2026-10-25", "2026-10-26", [1] * 25),
        ("Europe/Helsinki", "hour", "2026-03-29", "2026-03-30", [1] * 23),
        ("Europe/Helsinki", "shift", "2026-10-24T14:00", "2026-10-25T14:00", [8, 9, 8]),
        ("Europe/Helsinki", "week", "2026-03-22", "2026-04-06", [24, 167, 168]),
        ("America/Santiago", "day", "2026-09-05", "2026-09-08", [24, 23, 24]),  # its midnight does not exist
        ("Australia/Lord_Howe", "hour", "2026-10-04T01:00", "2026-10-04T04:00", [1, 0.5, 1]),
        ("Asia/Kathmandu", "hour", "2026-01-01T00:00Z", "2026-01-01T02:00Z", [0.25, 1, 0.75]),
    ],
)
def test_lengths(zone, by, start, end, hours):
    cut = periods(by, *parse_span(start, end, ZoneInfo(zone)), ZoneInfo(zone), SHIFTS)
    assert (np.diff(cut.edges) / 3.6e9).tolist() == hours
    assert len(set(cut.starts)) == len(hours)


def test_a_night_shift_belongs_to_the_evening_on_which_it_began():
    zone = ZoneInfo("Europe/Berlin")
    cut = periods("shift", *parse_span("2026-07-02", "2026-07-02T07:00", zone), zone, SHIFTS)
    assert (cut.starts, cut.shifts) == (["2026-07-01T22:00:00+02:00", "2026-07-02T06:00:00+02:00"], ["night", "early"])


@pytest.mark.parametrize(
    ("start", "end"), [("yesterday", None), ("2027", None), ("01/02/2027", None), ("2027-01-02", "2027-01-02")]
)
def test_a_span_that_is_unclear_is_refused(start, end):
    with pytest.raises(BeliefstreamError, match="from"):
        parse_span(start, end, ZoneInfo("UTC"))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"shifts": {"early": 6}}, "not a time of day"),
        ({"shifts": {"a": "24:00", "b": "0:00"}}, "a and b both start at 00:00"),
        ({"history": {"keep": "1d", "readings": "2d"}}, "longer than `keep`"),
        ({"history": {"size": 500}}, "at least 1MB"),
    ],
)
def test_slips_in_the_config(settings, cause):
    with pytest.raises(ConfigError, match=cause):
        parse_config(settings | {"estimators": {"lot": ESTIMATORS["lot"]}})


def test_natural_order():
    names = ["2", "10", "line1/m2", "line1/m10", "Line2", "m01", "m1", "m9", "m010"]
    assert sorted(set(names), key=natural) == names
