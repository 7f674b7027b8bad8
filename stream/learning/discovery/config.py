"""Chooses among the groups of series, and writes them as a commented config."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import tzinfo
from typing import Any

import numpy as np

from stream.config.limits import Limits
from stream.config.loading import parse_config
from stream.errors import BeliefstreamError, ConfigError, UnreadableError
from stream.learning.discovery import words
from stream.learning.discovery.behaviour import Verdict, behaviour_of
from stream.learning.discovery.groups import Group, grouped
from stream.learning.discovery.sample import Sample
from stream.learning.discovery.series import series_of
from stream.learning.editing import Keys, block
from stream.learning.rounding import duration, figures
from stream.readings.payloads import is_online, parse_payload
from stream.readings.topics import TopicPattern

MOST_ESTIMATORS = 20
_MOST_LISTED = 8
_SAME_STORY = 0.9
"""The share of readings on which two fields of a device must agree for one of them to be enough."""
_AT_REST = 0.2
"""A lower level under this share of the higher is called `off`."""
_BRIEF_STAY = 120.0


def discovered(sample: Sample, zone: tzinfo, everything: bool = False) -> str:
    """The estimators, and comments on what was passed over. Raises if nothing behaves like a state."""
    passed: dict[str, str] = {}
    announcing = {topic for topic, own in sample.topics.items() if _is_availability(topic, own.messages)}
    heard = ((topic, own.messages) for topic, own in sample.topics.items() if own.messages and topic not in announcing)
    series = (one for topic, messages in heard for one in series_of(topic, messages, zone, passed))
    chosen: list[Group] = []
    for group in sorted(grouped([(one, behaviour_of(one)) for one in series]), key=_promise):
        reason = _objection(group, chosen)
        if reason is None and len(chosen) >= MOST_ESTIMATORS and not everything:
            reason = f"beyond the first {MOST_ESTIMATORS} estimators; add --all"
        if reason is None and not _is_valid(_estimator(group, announcing)):
            reason = "a config cannot name it"
        if reason:
            passed[_place(group)] = reason
        else:
            chosen.append(group)
    ending = "".join(_comment(line) for line in _passed_over(passed, sample, everything))
    if not chosen:
        advice = "listen for longer, or while the devices are in use"
        raise BeliefstreamError(
            f"nothing in {sample.heard:,} messages behaves like a state; {advice}\n{ending}".strip()
        )
    pieces, taken = [], set[str]()
    for group in chosen:
        name = _unused_name(group, taken)
        text = block({name: _estimator(group, announcing)}, 2, {(name, *keys): note for keys, note in _notes(group)})
        pieces.append(f"  {_comment(_summary(group))}{text}")
    # Nothing that a device sent may become a reference to the environment.
    return ("estimators:\n" + "\n".join(pieces) + ("\n" + ending if ending else "")).replace("${", "$${")


def _is_availability(topic: str, messages: Sequence[Any]) -> bool:
    level = topic.rpartition("/")[2].casefold()
    if level in words.AVAILABILITY and messages:
        with suppress(UnreadableError):
            said = parse_payload(messages[-1].payload, Limits())
            # A `status` of on or off is a device's state, and not whether it can be reached.
            return is_online(said) is not None and (level != "status" or "line" in str(said).casefold())
    return False


def _power_rank(group: Group) -> int | None:
    """Where its name stands among those that show whether something runs."""
    own = words.words_of(group.name)
    if group.best[1].symbols or set(own) & (words.MEASURES - set(words.POWER)):
        return None
    return min((2 * words.POWER.index(word) + (len(own) > 1) for word in own if word in words.POWER), default=None)


def _promise(group: Group) -> tuple[bool, bool, int, int, str]:
    behaviour, rank = group.best[1], _power_rank(group)
    rank = 2 * len(words.POWER) if rank is None else rank
    return behaviour.verdict != Verdict.STATES, bool(behaviour.symbols), rank, -len(group.members), _place(group)


def _objection(group: Group, chosen: Sequence[Group]) -> str | None:
    series, behaviour = group.best
    if set(words.words_of(f"{group.name} {series.path}")) & words.HOUSEKEEPING:
        return "it is about the device itself, or a total"
    undecided = behaviour.verdict in (Verdict.CONSTANT, Verdict.TOO_FEW)
    is_switch = behaviour.symbols in words.SWITCHES and words.words_of(group.name)[-1:] in words.SWITCH_NAMES
    if behaviour.verdict != Verdict.STATES and not (undecided and (is_switch or _power_rank(group) is not None)):
        return behaviour.verdict.reason
    for other in chosen if not behaviour.symbols else ():
        if (other.topic, other.tag) != (group.topic, group.tag) or other.best[1].symbols:
            continue
        if undecided and other.series.path.rpartition(".")[0] == series.path.rpartition(".")[0]:
            return "another field of the same device says enough"
        for twin, seen in other.members:
            same = (twin.topic, twin.tag, twin.device) == (series.topic, series.tag, series.device)
            if same and len(seen.is_high) == len(behaviour.is_high) > 0:
                agreement = np.mean(seen.is_high == behaviour.is_high)
                if max(agreement, 1 - agreement) >= _SAME_STORY:
                    return "another field of the same device says enough"
    return None


def _estimator(group: Group, announcing: set[str]) -> dict[str, Any]:
    (series, behaviour), reading = group.best, group.series.reading
    names = [*group.captures, *reading.entity]
    where = ({reading.tag: group.tag} if reading.tag else {}) | ({reading.good: True} if reading.good else {})
    keys: dict[str, Any] = {
        "kind": "hmm",
        "topic": group.topic,
        "format": reading.format if reading.format != "json" else None,
        "records": reading.records,
        "where": where or None,
        "entity": "-".join(f"{{{name}}}" for name in names) if names not in ([], ["entity"]) else None,
        "time": series.time if all(one.time == series.time for one, _ in group.members) else None,
        "availability": _availability(group, announcing),
    }
    is_plain = re.fullmatch(r"\w+", series.path) and group.measure is None
    name = series.path if is_plain else "_".join(words.words_of(group.name))[:40] or "value"
    field = {"field": series.path} if series.path not in ("", name) else {}
    if behaviour.symbols:
        heard = (word for _, one in group.members if one.verdict != Verdict.TEXT for word in one.symbols)
        keys |= _following(list(dict.fromkeys([*behaviour.symbols, *heard])), behaviour.stay, name, field)
    else:
        low, high = behaviour.levels
        states = ["off", "running"] if abs(low) <= _AT_REST * high or not (low or high) else ["low", "high"]
        step = "1s" if behaviour.stay < _BRIEF_STAY else "10s"
        keys |= {"states": states, "step": step, "learn": True, "inputs": {name: field}}
    return {key: value for key, value in keys.items() if value is not None}


def _following(symbols: list[str], stay: float, name: str, field: Mapping[str, str]) -> dict[str, Any]:
    """A device that says its own state is believed within a few seconds. A word never heard before says nothing."""
    rows = {word: {word: 0.99, "*": 0.01} for word in symbols}
    dwell = dict.fromkeys(symbols, "1h" if stay > 3000 else duration(figures(max(stay, 10), 1)))
    source = {**field, "independent_after": "1s", "categorical": rows}
    return {"states": symbols, "step": "1s", "dwell": dwell, "inputs": {name: source}}


def _availability(group: Group, announcing: set[str]) -> str | None:
    """A topic beside or above the readings' own, on which one of these devices said that it was online or offline."""
    levels = group.topic.split("/")
    least = max((position + 1 for position, level in enumerate(levels) if "{" in level), default=1)
    if "{" in group.tag or group.series.reading.entity:
        return None  # it would speak of the gateway, and name no entity
    endings = sorted({topic.rpartition("/")[2] for topic in announcing})
    for size in range(len(levels), least - 1, -1):
        for ending in endings:
            if any("/".join([*one.topic.split("/")[:size], ending]) in announcing for one, _ in group.members):
                return "/".join([*levels[:size], ending])
    return None


def _is_valid(estimator: Mapping[str, Any]) -> bool:
    try:
        parse_config({"estimators": {"e": estimator}})
    except ConfigError:
        return False
    return True


def _unused_name(group: Group, taken: set[str]) -> str:
    """After what is measured, and if that is taken or says nothing, after the topic too."""
    own = words.words_of(group.name)[:3] * (group.name.casefold() not in words.UNNAMED)
    fixed = words.words_of(re.sub(r"\{\w+\}", "", group.topic))[:1]
    first, second = "_".join(own or fixed)[:40] or "value", "_".join(dict.fromkeys([*fixed, *own]))[:40] or "value"
    name = next(one for one in [first, second, *(f"{first}_{n}" for n in range(2, len(taken) + 3))] if one not in taken)
    taken.add(name)
    return name


def _notes(group: Group) -> Iterator[tuple[Keys, str]]:
    if not group.best[1].symbols:
        yield ("states",), "from the lowest level up; rename them, or add more"


def _summary(group: Group) -> str:
    behaviour, pattern = group.best[1], TopicPattern(group.topic)
    devices = [
        "-".join([*(pattern.match(one.topic) or {}).values(), *[one.tag] * ("{" in group.tag), *one.device])
        for one, _ in group.members
    ]
    count = f"{len(devices):,} devices" if devices[1:] else "One device"
    who = f"{count}: {_listed(sorted(devices), 3)}." if any(devices) else f"{count}."
    if behaviour.verdict != Verdict.STATES:
        return f"{who} Chosen by its name alone: {behaviour.verdict.reason}."
    low, high = behaviour.levels
    moves = (
        "It changes" if behaviour.symbols else f"It moves between about {figures(low, 2):g} and {figures(high, 2):g},"
    )
    return f"{who} {moves} every {duration(figures(behaviour.stay, 2))} or so."


def _place(group: Group) -> str:
    return " ".join(filter(None, [group.topic, group.tag, group.series.path]))


def _passed_over(passed: Mapping[str, str], sample: Sample, everything: bool) -> Iterator[str]:
    by_reason: defaultdict[str, list[str]] = defaultdict(list)
    for place, reason in sorted(passed.items()):
        by_reason[reason].append(place)
    for reason, places in sorted(by_reason.items()):
        yield f"Passed over ({reason}):"
        shown = places if everything else places[:_MOST_LISTED]
        yield from (f"  {place}" for place in shown)
        if len(shown) < len(places):
            yield f"  and {len(places) - len(shown):,} more, which --all lists"
    yield from (f"Passed over {count:,} messages {reason}." for reason, count in sample.left_out.items() if count)


def _listed(names: Sequence[str], most: int) -> str:
    return ", ".join(name[:30] for name in names[:most]) + (" and others" if names[most:] else "")


def _comment(line: str) -> str:
    return "# " + "".join(one if one.isprintable() else "?" for one in line[:300]) + "\n"
