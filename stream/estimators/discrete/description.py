"""A posterior's or an HMM's config in words."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from stream.config.base import Model, format_duration
from stream.config.discrete import DiscreteConfig, HmmConfig, Length, PosteriorConfig
from stream.config.inputs import Input
from stream.config.shared_inputs import shared_inputs
from stream.estimators.wording import MOST_LISTED, describe_source, listed, percent


def describe(config: DiscreteConfig) -> Iterator[str]:
    states = listed((f"{name} ({percent(p)})" for name, p in zip(config.names, config.prior(), strict=True)), "or")
    if isinstance(config, HmmConfig):
        yield f"follows a state that changes. It starts as {states}."
        yield from _moves(config)
        if learned := config.learned_inputs():
            given = config.has_moves or not config.inputs[learned[0]].is_outline
            start = "starting from the numbers here" if given else "with no numbers to start from"
            yield f"Each entity learns its own levels and durations, {start}. The states rise with {learned[0]}."
    else:
        yield f"weighs fixed explanations. Before any reading it is {states}."
    for name, source in config.sources().items():
        reads = describe_source(name, source, name in shared_inputs(config))
        yield f"Input {name} is {reads}. {_counts(config, source)}"
        yield from (f"  {line}" for line in islice(_likelihood(source, config.names), MOST_LISTED))
    if isinstance(config.threshold, dict):
        for state, level in config.threshold.items():
            ends = f", until it falls below {percent(level - config.hysteresis)}" if config.hysteresis else ""
            yield f"The state is {state} from {percent(level)}{ends}."
    elif config.threshold:
        yield f"The state changes only when another reaches {percent(config.threshold)}."
    if isinstance(config, PosteriorConfig) and config.decide_at:
        yield f"It decides when a state reaches {percent(config.decide_at)}."
    if rest := config.rest_states():
        yield f"A cycle is a stay away from {listed(rest)}."
    for name, alert in config.alerts.items():
        condition = "it is stale" if alert.stale else f"the state is {listed(alert.state or (), 'or')}"
        wait = f" for {format_duration(alert.wait)}" if alert.wait else ""
        bounded = alert.abnormal and not (isinstance(config, HmmConfig) and config.learn)
        rate = f", by chance less than once in {format_duration(alert.false_alarm_every)}" if bounded else ""
        yield f"The alert {name} is raised when {'readings are abnormal' if alert.abnormal else condition}{wait}{rate}."


def _moves(config: HmmConfig) -> Iterator[str]:
    unit = "steps" if config.step else "readings"
    pace = f"every {format_duration(config.step)}, with or without messages" if config.step else "at each reading"
    yield f"It takes a step {pace}, and at most {config.window_steps():,} steps stay undecided."
    for index, row in enumerate(config.matrix()[:MOST_LISTED] if config.has_moves else ()):
        state, leave = config.names[index], row.sum() - row[index]
        if not leave:
            yield f"  {state} never ends."
            continue
        lasts = format_duration(config.step / leave) if config.step else f"{1 / leave:.3g} {unit}"
        length = (config.dwell or {}).get(state)
        spread = f", give or take {format_duration(length.sd)}" if isinstance(length, Length) else " on average"
        targets = [(config.names[to], chance / leave) for to, chance in enumerate(row) if chance and to != index]
        goes = listed((f"{name} ({percent(share)})" if len(targets) > 1 else name for name, share in targets), "or")
        yield f"  {state} lasts {lasts}{spread}, then {goes}."


def _counts(config: DiscreteConfig, source: Input) -> str:
    sentences = []
    if source.rate:
        sentences.append(f"Its change per {format_duration(source.rate.per)} is what is weighed.")
    if source.evidence == "each":
        sentences.append("Each reading is a new sample.")
    else:
        ends = f"for up to {format_duration(source.hold)}" if source.hold else "until it is replaced"
        sentences.append(f"The latest value counts, {ends}.")
        if isinstance(config, HmmConfig) and config.step:
            sentences.append(f"Held for {format_duration(config.independent_after(source))}, it is one sample.")
    if source.weight != 1:
        sentences.append(f"Its evidence has the weight {source.weight:g}.")
    return " ".join(sentences)


def _likelihood(source: Input, states: tuple[str, ...]) -> Iterator[str]:
    table = source.table(states) or {}
    if source.silence:
        table["silence"] = [source.silence[state] for state in states]
    for outcome, chances in table.items():
        ranked = sorted(zip(chances, states, strict=True), reverse=True)
        (most, favoured), (least, other) = ranked[0], ranked[-1]
        label = "anything else" if outcome == "*" else outcome
        if most == least:
            yield f"{label} says nothing."
        elif least == 0:
            yield f"{label} rules out {other}."
        else:
            yield f"{label} favours {favoured} over {other}, {float(f'{most / least:.3g}'):,g} to 1."
    if source.family and not (source.categorical or source.bins):
        for state, parameters in getattr(source, source.family).items():
            yield f"{state}: {source.family} {_parameters(parameters)}."


def _parameters(value: Any) -> str:
    if isinstance(value, Model):
        value = value.model_dump(exclude_none=True, exclude={"correlation"})
    if isinstance(value, Mapping):
        return ", ".join(f"{key} {_parameters(inner)}" for key, inner in value.items())
    if isinstance(value, list):
        return "(" + "; ".join(map(_parameters, value)) + ")"
    return f"{value:.4g}"
