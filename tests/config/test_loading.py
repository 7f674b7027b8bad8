import pytest

from stream import ConfigError, Engine, load_config, parse_config
from stream.config.base import parse_distance, parse_duration, parse_speed

GOOD = """\
broker: mqtt://ann:hunter2@localhost
estimators:
  lamp:
    kind: hmm
    topic: lamp/{entity}
    states: [off, on]
    transitions:
      off: {off: 0.9, on: 0.1}
      on: {off: 0.2, on: 0.8}
    inputs:
      lux:
        gaussian:
          off: {mean: 5, sd: 2}
          on: {mean: 90, sd: 20}
"""


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("on: 0.8", "on: 0.7", ["c.yaml:9:", "transitions.on", "sums to 0.9"]),
        ("off: {off: 0.9", "off: {of: 0.9", ["c.yaml:8:", "unknown state 'of'", "did you mean 'off'"]),
        ("topic:", "topics:", ["c.yaml:5:", "unknown key 'topics'", "did you mean 'topic'"]),
        ("kind: hmm", "kind: HMM", ["c.yaml:4:", "did you mean 'hmm'"]),
        ("sd: 20", "sd: -1", ["c.yaml:14:", "lux.gaussian.on.sd", "greater than 0, not -1"]),
        ("sd: 20", "sd: .nan", ["c.yaml:14:", "finite"]),
        (", sd: 20", "", ["c.yaml:14:", "on.sd: this is required"]),
        ("lamp/{entity}", "lamp/#/x", ["c.yaml:5:", "# must be the last"]),
        ("lamp/{entity}", "{entity}", ["c.yaml:5:", 'in quotes: "{entity}"']),
        ("lamp/{entity}", "{entity}/state", ["c.yaml:5:", "not valid YAML", "quotes"]),
        ("lamp/{entity}", "beliefs/lamp/x", ["c.yaml:3:", "never read back"]),
        ("    topic: lamp/{entity}\n", "", ["c.yaml:10:", "no topic"]),
        ("  lamp:", "  la/mp:", ["c.yaml:3:", "one level of a topic"]),
        ("    kind: hmm", "    kind: hmm\n    kind: hmm", ["c.yaml:5:", "already given on line 4"]),
        ("    kind: hmm", "    kind: hmm\n    hold: 5 mn", ["c.yaml:5:", "did you mean"]),
        ("    kind: hmm", "\tkind: hmm", ["c.yaml:4:", "tab"]),
        ("estimators:", "timezone: Europe/Berlim\nestimators:", ["c.yaml:2:", "'Europe/Berlin'"]),
        ("estimators:", "limits: {states: 1}\nestimators:", ["c.yaml:7:", "limits.states"]),
        ("mqtt://", "http://", ["c.yaml:1:", "broker"]),
        ("@localhost", "@localhost: [", ["c.yaml:1:", "not valid YAML"]),
        ("@localhost", "@${NO_SUCH_VARIABLE}", ["c.yaml:1:", "NO_SUCH_VARIABLE is not set"]),
    ],
)
def test_an_error_names_the_file_line_key_and_cause_and_no_secret(old, new, words):
    with pytest.raises(ConfigError) as raised:
        parse_config(GOOD.replace(old, new), name="c.yaml")
    message = str(raised.value)
    assert [word for word in words if word not in message] == [], message
    assert "\n" not in message
    assert "hunter2" not in message


def test_a_file_saved_on_windows_with_paths_beside_it(tmp_path):
    file = tmp_path / "c.yaml"
    file.write_bytes(GOOD.replace("\n", "\r\n").encode("utf-8-sig"))
    config = load_config(file)
    assert config.estimators["lamp"].names == ("off", "on")
    assert config.store == tmp_path / "beliefstream.db"


@pytest.mark.parametrize(("written", "names"), [("0, 1", ("0", "1")), ("False, 007", ("false", "007"))])
def test_state_names_are_text(written, names):
    first, second = written.split(", ")
    text = GOOD.replace("off, on", written).replace("off:", f"{first}:").replace("on:", f"{second}:")
    assert parse_config(text).estimators["lamp"].names == names


def test_the_environment_anchors_and_the_portable_form(monkeypatch):
    monkeypatch.setenv("SITE", "north")
    text = GOOD.replace("  lamp:", "  lamp: &lamp") + "  other: {<<: *lamp, topic: '${SITE}/${UNSET:-x}'}\n"
    config = parse_config(text)
    assert "hunter2" not in str(config.portable()) + repr(config)
    assert parse_config(config.portable()).estimators["other"].topic == "north/x"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "a config is a mapping"),
        ("estimators: {}", "at least one"),
        ("a: " + "[" * 5000, "nested"),
        ("a: &a [*a]", "nested"),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)), "aliases"),
        ("broker: !secret mqtt", "!secret is not supported"),
    ],
    ids=range(6),
)
def test_what_is_no_config(text, words):
    with pytest.raises(ConfigError, match=words):
        parse_config(text)


def test_units():
    assert [parse_duration(each) for each in (90, "1min 30s", "1.5 Minutes", "90000ms")] == [90] * 4
    assert (parse_distance("1.5km"), parse_speed("36 km/h")) == (1500, pytest.approx(10))


def test_a_mistake_that_shows_only_when_it_is_built_names_the_file_too():
    outline = GOOD[: GOOD.index("        gaussian:")]
    with pytest.raises(ConfigError, match=r"^c\.yaml: estimators\.lamp\.inputs\.lux.*fit"):
        Engine(parse_config(outline, name="c.yaml"))


def test_nested_merges_cost_no_more_than_their_text():
    levels = [f"  l{n + 1}: &l{n + 1} {{<<: [{', '.join([f'*l{n}'] * 40)}]}}\n" for n in range(20)]
    config = parse_config(GOOD.replace("  lamp:", "  lamp: &l0") + "".join(levels))
    assert config.estimators["l20"] == config.estimators["lamp"]


def test_merges_past_the_limit_are_refused():
    wide = ", ".join(f"k{n}: 1" for n in range(1100))
    with pytest.raises(ConfigError, match="merges more than 1,000,000 keys"):
        parse_config(f"a: &a {{{wide}}}\nb: {{<<: [{', '.join(['*a'] * 1000)}]}}")
