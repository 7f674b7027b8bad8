"""What could be weighed, and by which families: each input's level, its rates of change, and inputs together."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from stream.config.base import parse_duration
from stream.config.inputs import Input, Measure, Rate
from stream.config.likelihoods import OTHERS, parse_bin
from stream.config.source import Source
from stream.errors import BeliefstreamError
from stream.estimators.discrete.rates import Rates
from stream.inference.arrays import Floats
from stream.inference.likelihoods.base import PLAUSIBLE_DEVIATIONS, Likelihood
from stream.inference.likelihoods.densities import DENSITIES
from stream.learning.families import (
    ChosenBins,
    DensityFamily,
    Family,
    FixedTable,
    JointFamily,
    MixtureFamily,
    SharedSpread,
)
from stream.learning.history import Series, TrainingHistory
from stream.learning.rounding import figures
from stream.readings.columns import code_of
from stream.readings.fields import symbol

_LONGEST_SYMBOL = 100
_FEW_NUMBERS = 12
_MOST_JOINED = 8
_ERROR_CODES = 3
_OF_A_STATE = 0.2
_SPANS = ("100ms", "300ms", "1s", "3s", "10s", "30s", "1min", "3min", "10min", "30min", "1h", "3h", "12h", "1d", "3d")
_SHARED_KEYS = Source.model_fields.keys() - {"field", "range"} | {"independent_after"}
_MEASURE_KEYS = ("field", "scale", "offset", "range")


@dataclass(frozen=True)
class Feature:
    name: str
    """Its name as an input. Features of one name are alternatives."""
    series: Series
    describing: Sequence[Family]
    """The families whose likelihoods can be compared, simplest first."""
    separating: Sequence[Family] = ()
    """Others, which can only be judged by the estimates that they give."""
    has_silence: bool = False
    source: str | None = None
    """For one that the config does not have, the input whose keys it copies."""
    keys: Mapping[str, Any] = field(default_factory=dict)
    """And the keys that it sets."""


@dataclass(frozen=True)
class Learned:
    feature: Feature
    family: Family
    likelihood: Likelihood
    silence: Floats | None

    def evidence(self, series: Series | None = None) -> Floats:
        return (series or self.feature.series).evidence(self.likelihood, self.silence)


def learn(feature: Feature, family: Family, beliefs: Floats) -> Learned:
    """`beliefs`, steps by states, say how much each step counts for each state."""
    series = feature.series
    weights, silence = series.weights(beliefs), None
    if feature.has_silence:
        quiet = series.quiet @ beliefs
        silence = (quiet + 0.5) / (quiet + weights.sum(axis=0) + 1)
    return Learned(feature, family, family.learn(series.values, weights, series.least_sd), silence)


def levels(history: TrainingHistory, notes: list[str]) -> list[Feature]:
    """The config's own inputs."""
    collected, states, features = history.collected, len(history.config.names), []
    for name, source in history.config.sources().items():
        series, separating = history.series[name], list[Family]()
        if not len(series.rows):
            place = f"no field {source.value_paths(name)[0]!r} on {source.topic} held one"
            raise BeliefstreamError(f"{collected.name}: the input {name!r} has no values to learn from: {place}")
        if name in collected.symbolic:
            describing: list[Family] = [_symbols(history.symbols(name), source)]
        elif source.fields:
            describing = [JointFamily(shared=False)]
            separating = [JointFamily(shared=True)]
        else:
            if not (source.range or source.rate or source.bins):
                series = _without_error_codes(history, name, notes)
            describing, separating = _numeric_families(source, series, history.config.names)
            _check_support(f"{collected.name}: {name}", describing[0], series.values, notes)
            if source.family is None:
                separating = _separating(states)
        features.append(Feature(name, series, describing, separating, source.silence is not None))
    return features


def _check_support(place: str, family: Family, values: Floats, notes: list[str]) -> None:
    values = values[~np.isnan(values)]
    if len(barred := values[~family.supports(values)]):
        cause = f"{place}: {family.name} rules out {len(barred):,} of its {len(values):,} values, such as {barred[0]:g}"
        if 2 * len(barred) > len(values):
            raise BeliefstreamError(f"{cause}; write the input as {{}} to have a family chosen")
        notes.append(f"{cause}, and the service will reject such readings")


def _separating(states: int) -> list[Family]:
    return [SharedSpread(), ChosenBins(2 * states), ChosenBins(4 * states)]


def _symbols(common: Sequence[str], source: Input) -> Family:
    if source.family is None and not source.is_outline:
        return FixedTable("", {})
    # A payload must not put a reference to the environment into the config, nor a key that is too long for YAML.
    seen = sorted(word for word in common if "${" not in word and len(word) <= _LONGEST_SYMBOL)
    written = [*(text for row in (source.categorical or {}).values() for text in row), *source.ignore]
    spellings = {symbol(text): text for text in written}
    spellings |= {word: word for word in seen if word not in spellings and OTHERS not in written}
    outcomes = {text: (code_of(word),) * 2 for word, text in spellings.items() if word and text != OTHERS}
    return FixedTable("categorical", outcomes, OTHERS in written or not source.categorical, source.ignore)


def _numeric_families(source: Input, series: Series, states: Sequence[str]) -> tuple[list[Family], list[Family]]:
    if source.bins:
        texts = dict.fromkeys([*(text for row in source.bins.values() for text in row), *source.ignore])
        outcomes = {text: parse_bin(text) for text in texts if text != OTHERS}
        return [FixedTable("bins", outcomes, OTHERS in texts, source.ignore)], []
    if source.bins is not None:
        return [ChosenBins(4 * len(states))], [ChosenBins(2 * len(states))]
    if source.mixture:
        given = [source.mixture[state] for state in states]
        wary = len(given) > 1 and all(len(own) > 1 and own[-1] == given[0][-1] for own in given)
        return [MixtureFamily([[part.family for part in own[: len(own) - wary]] for own in given], wary)], []
    # Beyond the values seen, a mixture's evidence is an accident of which part happens to be widest.
    mixtures: list[Family] = [MixtureFamily([["gaussian"] * parts] * len(states), wary=True) for parts in (2, 3)]
    if source.family:
        shared: list[Family] = [SharedSpread()] if source.family == "gaussian" else []
        return (mixtures if source.family == "mixture" else [DensityFamily(source.family)]), shared
    distinct = np.unique(series.values[~np.isnan(series.values)])
    names = sorted(DENSITIES, key=lambda name: not DENSITIES[name].counts)
    # Values within a few ticks of zero will one day be zero, and a family that rules it out would reject them.
    near_zero = len(distinct) > 1 and distinct[0] < 3.5 * np.diff(distinct).min()
    expected = np.append(distinct, 0) if near_zero else distinct
    families: list[Family] = [DensityFamily(name) for name in names if DENSITIES[name].supports(expected).all()]
    is_plain = not source.model_fields_set & {"scale", "offset", "rate"} and (distinct == distinct.round()).all()
    if is_plain and np.ptp(distinct) < _FEW_NUMBERS:
        table = FixedTable("categorical", {str(int(value)): (value, value) for value in distinct.tolist()})
        # Two numbers are a switch, and one is no evidence: a density over them would only mislead.
        return ([table] if len(distinct) <= 2 else [*families[:1], table]), []
    return families + mixtures, []


def _without_error_codes(history: TrainingHistory, name: str, notes: list[str]) -> Series:
    """Leaves out the few values, such as 65535, that the service would reject under any model of the rest."""
    series, steps = history.series[name], history.steps
    distinct = np.unique(series.values)
    # Labels can show that a rare value is a state's own, so with them it takes fewer others to call it an error.
    if len(distinct) < (4 if history.collected.labels else 20) + 2 * _ERROR_CODES:
        return series
    sound = distinct[_ERROR_CODES:-_ERROR_CODES]
    reach = PLAUSIBLE_DEVIATIONS * sound.std()
    wild = (series.values < sound[0] - reach) | (series.values > sound[-1] + reach)
    if not (reach and 0 < wild.mean() < 0.05):
        return series
    by_state = series.weights(steps.truth(len(history.config.names)))
    if (wild @ by_state > _OF_A_STATE * by_state.sum(axis=0)).any():
        return series
    listed = ", ".join(f"{value:g}" for value in np.unique(series.values[wild]))
    notes.append(
        f"{history.collected.name}: {name}: left out {wild.sum():,} values that look like error codes: {listed}"
    )
    ends = [figures(end, 2, of=reach) for end in (sound[0] - 0.9 * reach, sound[-1] + 0.9 * reach)]
    return replace(series, values=np.where(wild, math.nan, series.values), sound=ends)


def derived(history: TrainingHistory, features: Sequence[Feature], written: Mapping[str, Any]) -> Iterator[Feature]:
    """Rates and joint inputs, made from the numeric inputs whose family is left open. `written` is `inputs`."""
    sources, states, taken = history.config.sources(), len(history.config.names), set(written)
    spans = _spans(history)
    groups: dict[str, list[tuple[Feature, dict[str, Any], dict[str, Floats]]]] = {}
    for feature in features:
        name, series, source = feature.name, feature.series, sources[feature.name]
        if source.family or source.fields or source.rate or feature.describing[-1].name in ("categorical", ""):
            continue
        measure: dict[str, Any] = {} if name in history.collected.bare else {"field": name}
        measure |= {key: value for key, value in (written[name] or {}).items() if key in _MEASURE_KEYS}
        if series.sound:
            measure["range"] = series.sound
        rates = {span: _rates(history, series, span) for span in spans}
        rate_name = _unused(f"{name}_rate", taken)
        for span, values in rates.items():
            keys = measure | {"rate": _rate_keys(span)}
            changes = replace(series, values=values)
            yield Feature(rate_name, changes, [DensityFamily("gaussian")], _separating(states), False, name, keys)
        if "field" in measure:
            shared = repr([getattr(source, key) for key in sorted(_SHARED_KEYS)])
            groups.setdefault(shared, []).append((feature, measure, rates))
    for group in groups.values():
        yield from _joined(group, spans, _unused("together", taken))


def _joined(
    group: Sequence[tuple[Feature, dict[str, Any], dict[str, Floats]]], spans: Sequence[str], name: str
) -> Iterator[Feature]:
    lead = group[0][0]
    rows = lead.series.rows
    together = [one for one in group if len(np.setxor1d(rows, one[0].series.rows)) < 0.05 * len(rows)][:_MOST_JOINED]

    def aligned(series: Series, values: Floats) -> Floats:
        position = np.minimum(series.rows.searchsorted(rows), len(series.rows) - 1)
        return np.where(series.rows[position] == rows, values[position], np.nan)

    fields = [measure if len(measure) > 1 else measure["field"] for _, measure, _ in together]
    columns = [aligned(one.series, one.series.values) for one, _, _ in together]
    if len(together) > 1:
        series = replace(lead.series, values=np.column_stack(columns))
        yield Feature(name, series, [JointFamily(True)], [JointFamily(False)], False, lead.name, {"fields": fields})
    for span in spans if together else ():
        changes = [aligned(one.series, rates[span]) for one, _, rates in together]
        keys = {"fields": fields + [measure | {"rate": _rate_keys(span)} for _, measure, _ in together]}
        series = replace(lead.series, values=np.column_stack(columns + changes))
        yield Feature(name, series, [JointFamily(True)], [], False, lead.name, keys)


def copied_keys(written: Mapping[str, Any] | None) -> dict[str, Any]:
    """The keys of an input that one derived from it must share."""
    return {key: value for key, value in (written or {}).items() if key in _SHARED_KEYS}


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def _spans(history: TrainingHistory) -> list[str]:
    """Round times near a thirtieth, a tenth and a third of a stay in the state that is shortest."""
    steps = history.steps
    begins = steps.first | (np.diff(steps.labels, prepend=-2) != 0)
    elapsed = np.where(steps.first, 0, np.diff(steps.end, prepend=0))
    labelled = np.unique(steps.labels[steps.labels >= 0])
    if not (elapsed > 0).any():
        return []
    typical = float(np.median(elapsed[elapsed > 0]))
    elapsed = np.minimum(elapsed, 10 * typical)
    stay = min(elapsed[steps.labels == label].sum() / (begins & (steps.labels == label)).sum() for label in labelled)
    logs = np.log([parse_duration(span) for span in _SPANS])
    wanted = [math.log(max(stay / parts, typical)) for parts in (30, 10, 3)]
    return list(dict.fromkeys(_SPANS[np.abs(logs - one).argmin()] for one in wanted))


def _rate_keys(span: str) -> dict[str, str]:
    seconds = parse_duration(span)
    return {"over": span, "per": "1s" if seconds < 60 else "1min" if seconds < 3600 else "1h"}


def _rates(history: TrainingHistory, series: Series, span: str) -> Floats:
    collected, anything = history.collected, (np.array([-np.inf]), np.array([np.inf]))
    rates = Rates([Measure(rate=Rate.model_validate(_rate_keys(span)))], [anything], [True])
    values, entities = series.values[:, None].copy(), [collected.entities[row] for row in series.rows.tolist()]
    rates.follow(entities, collected.time[series.rows], values, np.ones(values.shape, np.bool_))
    return values[:, 0]
