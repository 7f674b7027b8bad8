"""What could be weighed, and by which families: each input's level, its rates of change, and its smoothed levels."""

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
from stream.inference.likelihoods.base import Likelihood
from stream.inference.likelihoods.densities import DENSITIES
from stream.learning.error_codes import sound_range
from stream.learning.families import (
    ChosenBins,
    DensityFamily,
    Family,
    FixedTable,
    JointFamily,
    LogisticFamily,
    MixtureFamily,
    SharedSpread,
)
from stream.learning.history import Series, TrainingHistory
from stream.learning.rounding import duration, figures
from stream.readings.columns import code_of
from stream.readings.fields import symbol

_LONGEST_SYMBOL = 100
_FEW_NUMBERS = 12
_OF_A_STATE = 0.2
_SPANS = ("100ms", "300ms", "1s", "3s", "10s", "30s", "1min", "3min", "10min", "30min", "1h", "3h", "12h", "1d", "3d")
_SHARED_KEYS = Source.model_fields.keys() - {"field", "range"} | {"independent_after"}
_MEASURE_KEYS = ("field", "scale", "offset", "range")


@dataclass(frozen=True)
class Feature:
    """A series that could be an input, with the families to try on it."""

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
    span: str | None = None
    """The time over which it is smoothed, or its rate is taken."""
    sensor: str = ""
    """What it is read from, which fails as one. A clock has none."""
    clock: str | None = None
    is_open: bool = False
    """Whether it may be given a logistic likelihood."""


@dataclass(frozen=True)
class LearnedFeature:
    """A feature with the likelihood that was learned for it."""

    feature: Feature
    family: Family
    likelihood: Likelihood
    silence: Floats | None

    def evidence(self, series: Series | None = None) -> Floats:
        return (series or self.feature.series).evidence(self.likelihood, self.silence)


def learn(feature: Feature, family: Family, beliefs: Floats) -> LearnedFeature:
    """`beliefs`, steps by states, say how much each step counts for each state."""
    series = feature.series
    weights, silence = series.weights(beliefs), None
    if feature.has_silence:
        quiet = series.quiet @ beliefs
        silence = (quiet + 0.5) / (quiet + weights.sum(axis=0) + 1)
    return LearnedFeature(feature, family, family.learn(series.values, weights, series.least_sd), silence)


def levels(history: TrainingHistory, notes: list[str]) -> list[Feature]:
    """The config's own inputs."""
    collected, states, features = history.collected, len(history.config.names), []
    for name, source in history.config.sources().items():
        series, separating = history.series[name], list[Family]()
        if not len(series.rows):
            place = f"no field {source.value_paths(name)[0]!r} on {source.topic} held one"
            raise BeliefstreamError(f"{collected.name}: the input {name!r} has no values to learn from: {place}")
        if name in collected.symbolic:
            describing: list[Family] = [_symbols(history.symbols(name), source, series)]
        elif source.fields:
            describing = [JointFamily(shared=False)]
            separating = [JointFamily(shared=True)]
        else:
            if not (source.range or source.rate or source.bins or source.clock):
                series = _without_error_codes(history, name, notes)
            describing, separating = _numeric_families(source, series, history.config.names)
            _check_support(f"{collected.name}: {name}", describing[0], series.values, notes)
            if source.family is None:
                separating = [] if source.clock else _separating(states)
        is_number = not (name in collected.symbolic or source.fields or describing[-1].name == "categorical")
        is_open = is_number and source.family in (None, "logistic") and source.silence is None
        is_open &= name not in history.config.learned_inputs()  # the learner starts from levels and spreads
        sensor = "" if source.clock else repr((source.topic, source.where, source.value_paths(name)))
        feature = Feature(name, series, describing, separating, source.silence is not None, sensor=sensor)
        features.append(replace(feature, clock=source.clock, is_open=is_open and source.clock != "weekday"))
    return features


def _check_support(place: str, family: Family, values: Floats, notes: list[str]) -> None:
    values = values[~np.isnan(values)]
    if len(barred := values[~family.supports(values)]):
        cause = f"{place}: {family.name} rules out {len(barred):,} of its {len(values):,} values, such as {barred[0]:g}"
        if 2 * len(barred) > len(values) or family.name == "poisson":
            raise BeliefstreamError(f"{cause}; write the input as {{}} to have a family chosen")
        notes.append(f"{cause}, so every state gets a faint, wide part that allows them")


def _separating(states: int) -> list[Family]:
    return [SharedSpread(), ChosenBins(2 * states), ChosenBins(4 * states)]


def _symbols(common: Sequence[str], source: Input, series: Series) -> Family:
    if source.family is None and not source.is_outline:
        return FixedTable("", {})
    # A payload must not put a reference to the environment into the config, nor a key that is too long for YAML.
    seen = sorted(word for word in common if "${" not in word and len(word) <= _LONGEST_SYMBOL)
    written = [*(text for row in (source.categorical or {}).values() for text in row), *source.ignore]
    spellings = {symbol(text): text for text in written}
    spellings |= {word: word for word in seen if word not in spellings and OTHERS not in written}
    outcomes = {text: (code_of(word),) * 2 for word, text in spellings.items() if word and text != OTHERS}
    unlisted = not np.isin(series.values, list(outcomes.values())).all()
    return FixedTable("categorical", outcomes, unlisted or OTHERS in written or not source.categorical, source.ignore)


def _numeric_families(source: Input, series: Series, states: Sequence[str]) -> tuple[list[Family], list[Family]]:
    if source.bins:
        texts = dict.fromkeys([*(text for row in source.bins.values() for text in row), *source.ignore])
        outcomes = {text: parse_bin(text) for text in texts if text != OTHERS}
        binned = np.logical_or.reduce(
            [(low <= series.values) & (series.values <= high) for low, high in outcomes.values()]
        )
        return [FixedTable("bins", outcomes, OTHERS in texts or not binned.all(), source.ignore)], []
    if source.logistic is not None:
        return [LogisticFamily()], []
    if source.clock and source.family is None:
        return [ChosenBins(2 if source.clock == "weekday" else 6)], []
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
    is_plain = (
        not source.model_fields_set & {"scale", "offset", "rate", "smooth"} and (distinct == distinct.round()).all()
    )
    if is_plain and np.ptp(distinct) < _FEW_NUMBERS:
        table = FixedTable("categorical", {str(int(value)): (value, value) for value in distinct.tolist()})
        # Two numbers are a switch, and one is no evidence: a density over them would only mislead.
        return ([table] if len(distinct) <= 2 else [*families[:1], table]), []
    return families + mixtures, []


def _without_error_codes(history: TrainingHistory, name: str, notes: list[str]) -> Series:
    """Leaves out the few values, such as 65535, that the service would reject under any model of the rest."""
    series, steps = history.series[name], history.steps
    if (ends := sound_range(history.config.sources()[name], series.values)) is None:
        return series
    wild = (series.values < ends[0]) | (series.values > ends[1])
    # Labels can show that a rare value is a state's own.
    by_state = series.weights(steps.truth(len(history.config.names)))
    if (wild @ by_state > _OF_A_STATE * by_state.sum(axis=0)).any():
        return series
    listed = ", ".join(f"{value:g}" for value in np.unique(series.values[wild]))
    notes.append(
        f"{history.collected.name}: {name}: left out {wild.sum():,} values that look like error codes: {listed}"
    )
    return replace(series, values=np.where(wild, math.nan, series.values), sound=ends)


def rates_of(history: TrainingHistory, features: Sequence[Feature], written: Mapping[str, Any]) -> Iterator[Feature]:
    """Rates of change of the numeric inputs whose family is left open. `written` is the config's `inputs`."""
    taken, spans = set(written), _spans(history)
    for feature in _plain(history, features):
        name, series = feature.name, feature.series
        if name in history.collected.fixed:
            continue
        measure: dict[str, Any] = {} if name in history.collected.bare else {"field": name}
        measure |= {key: value for key, value in (written[name] or {}).items() if key in _MEASURE_KEYS}
        if series.sound:
            measure["range"] = series.sound
        rate_name = _unused(f"{name}_rate", taken)
        for span in spans:
            keys = _rate_keys(span)
            changes = replace(series, values=_remembered(history, series, Measure(rate=Rate.model_validate(keys))))
            yield replace(
                feature, name=rate_name, series=changes, source=name, keys=measure | {"rate": keys}, span=span
            )


def _plain(history: TrainingHistory, features: Sequence[Feature]) -> list[Feature]:
    """The inputs that are a number as it was sent, with nothing said about its likelihood."""
    sources = history.config.sources()
    pairs = ((one, sources[one.name]) for one in features if one.is_open)
    return [one for one, source in pairs if not (source.family or source.clock or source.rate or source.smooth)]


def smoothed(history: TrainingHistory, features: Sequence[Feature]) -> Iterator[Feature]:
    """Smoothed levels, each an alternative to its input. They serve the logistic model alone.

    In a model with a step they are held. Otherwise a step would count by how many messages happened to fall in it.
    """
    sources, spans, plain = history.config.sources(), _spans(history), _plain(history, features)
    holding = {
        one.name: {"evidence": "latest", "hold": _long_enough(history, one.series, spans[-1])}
        for one in plain
        if spans and history.step and sources[one.name].evidence == "each"
    }
    held = history.with_inputs(holding) if holding else {}
    for feature in plain:
        series, keys = feature.series, holding.get(feature.name, {})
        if keys:
            series, (low, high) = held[feature.name], series.sound or (-math.inf, math.inf)
            sound = np.where((low <= series.values) & (series.values <= high), series.values, math.nan)
            series = replace(series, values=sound, sound=feature.series.sound)
        for span in dict.fromkeys([duration(history.step / 2), *spans] if keys and history.step else spans):
            values = _remembered(history, series, Measure.model_validate({"smooth": span}))
            yield replace(feature, series=replace(series, values=values), keys={"smooth": span} | keys, span=span)


def _long_enough(history: TrainingHistory, series: Series, span: str) -> str:
    """A hold that outlasts nearly every gap between an input's readings."""
    collected = history.collected
    entities = np.unique(np.array(collected.entities, object)[series.rows], return_inverse=True)[1]
    order = np.argsort(entities, kind="stable")
    gaps = np.diff(collected.time[series.rows][order])[np.diff(entities[order]) == 0]
    return duration(figures(max(3 * np.quantile(gaps, 0.99) if len(gaps) else 0, parse_duration(span)), 1))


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


def _remembered(history: TrainingHistory, series: Series, measure: Measure) -> Floats:
    collected, anything = history.collected, (np.array([-np.inf]), np.array([np.inf]))
    rates = Rates([measure], [anything], [True])
    values, entities = series.values[:, None].copy(), [collected.entities[row] for row in series.rows.tolist()]
    rates.follow(entities, collected.time[series.rows], values, np.ones(values.shape, np.bool_))
    return values[:, 0]
