"""An estimator's config in words."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from stream.config.base import Model, format_duration
from stream.config.discrete import DiscreteConfig, HmmConfig, Length, PosteriorConfig
from stream.config.inputs import Input
from stream.config.root import Config
from stream.config.search import SearchConfig
from stream.config.source import Source

_MOST_LISTED = 12


def describe(name: str, config: Config) -> Iterator[str]:
    estimator = config.estimators[name]
    lines = _search(estimator) if isinstance(estimator, SearchConfig) else _discrete(estimator)
    yield f"{name}: {next(lines)}"
    if estimator.description:
        yield f"  {estimator.description}"
    yield from (f"  {line}" for line in lines)
    when = "with every reading or step" if estimator.publish == "every" else "when it changes"
    yield f"  It publishes on {config.prefix}/{name}/<entity> {when}."
    if estimator.expire:
        yield f"  An entity is forgotten after {format_duration(estimator.expire)} without a message."


def _listed(items: Iterable[str], last: str = "and") -> str:
    shown = list(islice(items, _MOST_LISTED + 1))
    if len(shown) > _MOST_LISTED:
        shown[-1] = "more"
    return f" {last} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def _percent(probability: float) -> str:
    return f"{100 * probability:.3g}%"


def _discrete(config: Any) -> Iterator[str]:
    assert isinstance(config, DiscreteConfig)
    states = _listed((f"{name} ({_percent(p)})" for name, p in zip(config.names, config.prior(), strict=True)), "or")
    if isinstance(config, HmmConfig):
        yield f"follows a state that changes. It starts as {states}."
        yield from _moves(config)
    else:
        yield f"weighs fixed explanations. Before any reading it is {states}."
    for name, source in config.sources().items():
        yield f"Input {name} is {_reads(name, source)}. {_counts(config, source)}"
        yield from (f"  {line}" for line in islice(_likelihood(source, config.names), _MOST_LISTED))
    if isinstance(config.threshold, dict):
        for state, level in config.threshold.items():
            ends = f", until it falls below {_percent(level - config.hysteresis)}" if config.hysteresis else ""
            yield f"The state is {state} from {_percent(level)}{ends}."
    elif config.threshold:
        yield f"The state changes only when another reaches {_percent(config.threshold)}."
    if isinstance(config, PosteriorConfig) and config.decide_at:
        yield f"It decides when a state reaches {_percent(config.decide_at)}."


def _moves(config: HmmConfig) -> Iterator[str]:
    unit = "steps" if config.step else "readings"
    pace = f"every {format_duration(config.step)}, with or without messages" if config.step else "at each reading"
    yield f"It takes a step {pace}, and at most {config.window_steps():,} steps stay undecided."
    for index, row in enumerate(config.matrix()[:_MOST_LISTED] if config.has_moves else ()):
        state, leave = config.names[index], row.sum() - row[index]
        if not leave:
            yield f"  {state} never ends."
            continue
        lasts = format_duration(config.step / leave) if config.step else f"{1 / leave:.3g} {unit}"
        length = (config.dwell or {}).get(state)
        spread = f", give or take {format_duration(length.sd)}" if isinstance(length, Length) else " on average"
        targets = [(config.names[to], chance / leave) for to, chance in enumerate(row) if chance and to != index]
        goes = _listed((f"{name} ({_percent(share)})" if len(targets) > 1 else name for name, share in targets), "or")
        yield f"  {state} lasts {lasts}{spread}, then {goes}."


def _reads(name: str, source: Source) -> str:
    paths = source.value_paths(name)
    bare = " (or a bare value)" if paths == (name,) and not source.field else ""
    words = f"{_listed(paths)}{bare} on {source.topic}" if paths else f"on {source.topic}"
    if source.where:
        wanted = {path: values if isinstance(values, list) else [values] for path, values in source.where.items()}
        words += " where " + _listed(f"{path} is {_listed(values, 'or')}" for path, values in wanted.items())
    words += f", for the entity {source.entity_template()}"
    return words + (f", timed by {source.time}" if source.time else "")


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
            yield f"{label} favours {favoured} over {other}, {most / least:.3g} to 1."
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


def _search(config: SearchConfig) -> Iterator[str]:
    (rows, columns), grid = config.grid.shape, config.grid
    unit, place = (" m", f" around {grid.lat:g}, {grid.lon:g}") if grid.on_earth else ("", " on a plane")
    yield f"searches {columns:,} by {rows:,} cells of {grid.cell:g}{unit}{place}."
    total = sum(scenario.weight for scenario in config.prior)
    shapes = [
        (next(key for key in ("uniform", "gaussian", "rings", "raster", "polygons", "geojson") if getattr(s, key)), s)
        for s in config.prior
    ]
    yield f"The prior is {_listed(f'{shape} ({_percent(each.weight / total)})' for shape, each in shapes)}."
    sources = config.sources()
    for name, sensor in config.sensors.items():
        yield f"Sensor {name} reports {_reads(name, sources[name])}."
        if sweep := sensor.sweep:
            yield f"  It sweeps {sweep.width:g}{unit} wide along its track, with the {sweep.curve} curve."
            limits = f"gaps over {format_duration(sweep.max_gap)} or travel over {sweep.max_speed:g}{unit}/s"
            yield f"  Nothing is earned by {limits}."
        if radial := sensor.radial:
            falls = f"times {radial.decay:g} for each {radial.per:g}{unit} away"
            yield f"  A look finds the target with {_percent(radial.p0)} right there, {falls}."
        contacts = f"weighed against a false alarm rate of {sensor.false_alarm:g}" if sensor.false_alarm else None
        yield f"  Contacts are {contacts or 'rejected, since it has no false_alarm rate'}."
        if sensor.never_worked:
            yield f"  There is a {_percent(sensor.never_worked)} chance that it never worked."
    motion = config.motion
    causes = [key for key in ("current", "wind", "diffusion") if getattr(motion, key, None)]
    yield f"The target moves by {_listed(causes)}." if causes else "The target does not move."
