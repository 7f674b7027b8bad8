"""What entities have learned, for `state` and `check`: in words, and as a config that freezes it."""

from collections.abc import Iterator
from pathlib import Path

from stream.cli.estimate_table import printable
from stream.config.discrete import HmmConfig
from stream.config.loading import parse_config, read_text
from stream.config.root import Config
from stream.engine.engine import Engine
from stream.errors import BeliefstreamError, suggestion
from stream.estimators.discrete.learner.estimator import LearningEstimator
from stream.estimators.discrete.learner.freezing import frozen
from stream.learning.editing import as_written, renamed, rewritten, variables
from stream.store.recovery import read_engine

_MOST_CHECKED = 5


def learners(engine: Engine, only: str | None = None) -> dict[str, LearningEstimator]:
    found = {name: each for name, each in engine.estimators.items() if isinstance(each, LearningEstimator)}
    if not found:
        raise BeliefstreamError("no estimator has `learn: true`")
    if only is not None and only not in found:
        raise BeliefstreamError(f"no estimator {only!r} has `learn: true`; {suggestion(only, found)}")
    return {only: found[only]} if only else found


def in_words(estimator: LearningEstimator, entities: list[str]) -> Iterator[str]:
    for entity in entities:
        yield printable(f"{estimator.context.name}/{entity}")
        yield from (f"  {printable(line)}" for line in estimator.learned(entity).words())


def learned_so_far(config: Config, name: str) -> list[str]:
    """For `check`, which must work with no store, or one that it cannot read."""
    if not config.store.is_file():
        return []
    try:
        estimator = learners(read_engine(config.store, config), name)[name]
    except (BeliefstreamError, OSError) as error:
        return [f"What it has learned cannot be shown: {error}"]
    entities = sorted(estimator.entities)
    more = [f"`beliefstream state learned` shows all {len(entities):,}."] * (len(entities) > _MOST_CHECKED)
    return [*in_words(estimator, entities[:_MOST_CHECKED]), *more]


def freeze(path: Path, config: Config, only: str | None) -> tuple[str, list[str]]:
    """The config's own text with the learned numbers in place of `learn`, and notes for the user."""
    text, notes = read_text(path), []
    wanted = as_written(text)
    written_names = dict(zip(config.estimators, wanted["estimators"], strict=True))
    found, unfinished = learners(read_engine(config.store, config), only), []
    for name, estimator in found.items():
        learned = {entity: estimator.learned(entity) for entity in sorted(estimator.entities)}
        ready = {entity: summary for entity, summary in learned.items() if not summary.learning}
        if not ready:
            unfinished.append(f"{name} has no entity that has finished learning")
            continue
        if unready := [entity for entity in learned if entity not in ready]:
            listed = printable(", ".join(unready[:_MOST_CHECKED])) + " and more" * (len(unready) > _MOST_CHECKED)
            notes.append(f"{name}: still learning, and so given the shared numbers: {listed}")
        own, read_as = config.estimators[name], variables(written := wanted["estimators"][written_names[name]])
        assert isinstance(own, HmmConfig)
        numbers = frozen(own, renamed(written, read_as), ready)
        numbers = renamed(numbers, {read: variable for variable, read in read_as.items()})
        wanted["estimators"] = wanted["estimators"] | {written_names[name]: numbers}
    if len(unfinished) == len(found):
        raise BeliefstreamError(f"{', and '.join(unfinished)}, so there is nothing to freeze")
    notes += [f"{cause}, so it keeps `learn`" for cause in unfinished]
    text = rewritten(text, wanted, {})
    parse_config(text, config.folder, name="the frozen config")
    return text, notes
