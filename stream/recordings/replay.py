"""Drives an engine over batches to the end of a feed, for `replay`, `evaluate` and Spark."""

from collections.abc import Iterable, Iterator

from stream.engine.engine import Engine
from stream.estimators.output import Output
from stream.readings.messages import Message


def replayed(engine: Engine, batches: Iterable[list[Message]]) -> Iterator[Output]:
    """Each batch's output, then that of the end of the feed."""
    for batch in batches:
        yield run_routes(engine.process(batch))
    yield run_routes(engine.finish())


def run_routes(output: Output) -> Output:
    """Plans the routes that were asked for, and leaves the other jobs, which only draw."""
    for job in output.jobs:
        if job.kept_by:
            output.publications += job.run()
    output.jobs = [job for job in output.jobs if not job.kept_by]
    return output
