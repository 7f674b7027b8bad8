"""What `check` says of a search."""

import json

import pytest

from stream.cli.main import main
from tests.estimators.search.grids import FIELD

TEAM = {"width": "40m", "max_speed": "5kph"}


def checked(tmp_path, capsys, *options, sweep=TEAM, **settings):
    search = {"kind": "search", "grid": FIELD, "sensors": {"team": {"topic": "team", "sweep": sweep}}} | settings
    (tmp_path / "s.yaml").write_text(str({"estimators": {"s": search}}))
    main(["check", str(tmp_path / "s.yaml"), *options])
    return capsys.readouterr().out


def test_it_sums_up_the_prior(tmp_path, capsys):
    said = checked(tmp_path, capsys, outside=0.4)
    assert "40.0% of the prior is outside the grid" in said and "(8 km²)" in said and "no warnings" in said


@pytest.mark.parametrize(
    "settings, warning",
    [
        ({"prior": {"rings": {"quantiles": {"25%": 0.3, "95%": 1.6}}}}, "lack its unit"),
        ({"prior": {"gaussian": {"x": 2000, "y": 0, "sigma": 100}}}, "50% of the prior lies beyond"),
        ({"motion": {"since": "2300-01-01T00:00:00Z"}}, "in the future"),
        ({"sweep": TEAM | {"width": "40km"}}, "wider than the whole grid"),
        ({"sweep": TEAM | {"jitter": 0}}, "GPS noise"),
        ({"sweep": {"width": 40}}, "no max_speed"),
    ],
)
def test_a_likely_slip_is_warned_of(tmp_path, capsys, settings, warning):
    said = checked(tmp_path, capsys, **settings)
    assert warning in said and "with 1 warning" in said


def test_a_sample_with_no_position_says_so(tmp_path, capsys):
    assert "nothing changes" in checked(tmp_path, capsys, "--topic", "team", "--payload", '{"latitude": 46}')


def test_it_describes_a_prior_along_lines(tmp_path, capsys):
    line = [[FIELD["lon"], FIELD["lat"]], [FIELD["lon"] + 0.01, FIELD["lat"]]]
    (tmp_path / "trail.json").write_text(json.dumps({"type": "LineString", "coordinates": line}))
    lines = {"lines": {"file": "trail.json", "sigma": 50}}
    said = checked(tmp_path, capsys, prior=[lines, lines | {"gaussian": {"sigma": 500}}])
    assert "lines (50%) and gaussian along lines (50%)" in said
