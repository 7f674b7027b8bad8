"""The one way in which anything reaches the engine: apply it, commit it, and only then acknowledge and tell."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import structlog

from stream.estimators.output import Output, Publication
from stream.readings.messages import Message
from stream.service.jobs import Jobs
from stream.service.publisher import Publisher, exists
from stream.service.reports import Reports
from stream.service.stats import Stats
from stream.store.database import StoreError
from stream.store.durable_engine import DurableEngine

log = structlog.get_logger()

_FAILURES_A_LINE = 60


class Committer:
    def __init__(self, ledger: DurableEngine, stats: Stats) -> None:
        self.ledger, self.stats = ledger, stats
        self.reports = Reports(stats)
        self.publisher: Publisher | None = None
        self.observers: list[Callable[[Output], None]] = []
        self.views: dict[str, Publication] = {}
        self.in_step = asyncio.Lock()
        """Whoever holds it sees an engine that is not ahead of the store."""
        self.jobs = Jobs(self._job_done, stats)
        self.jobs.add(ledger.jobs)

    async def commit(
        self, messages: Sequence[Message] = (), acknowledge: Callable[[], None] | None = None, **call: Any
    ) -> Output:
        """`call` is as for `Ledger.apply`."""
        async with self.in_step:
            pending = self.ledger.apply(messages, **call)
            await self.insist(partial(self.ledger.commit, pending))
        if acknowledge:
            acknowledge()
        self.reports.commands(messages, self.ledger.engine.config.prefix)
        self._announce(pending.out)
        return pending.out

    async def insist(self, write: Callable[[], None]) -> None:
        """Waits out a full disk. Meanwhile nothing is acknowledged, so the broker keeps what arrives."""
        failures = 0
        while True:
            try:
                write()
                break
            except StoreError as error:
                if failures % _FAILURES_A_LINE == 0:
                    log.error("the store cannot be written, so nothing is acknowledged", cause=str(error))
                self.stats.store_errors, failures = self.stats.store_errors + 1, failures + 1
            await asyncio.sleep(1)
        if failures:
            log.info("the store can be written again")

    def _announce(self, out: Output) -> None:
        for publication in [each for each in out.publications if each.kind == "view" or not each.payload]:
            if publication.payload:
                self.views[publication.topic] = publication
            else:
                self.views.pop(publication.topic, None)
        if self.publisher:
            self.publisher.publish(out)
        self.stats.undelivered = self.ledger.outbox.waiting
        self.jobs.add(out.jobs)
        self.reports.output(out)
        for observer in self.observers:
            self.reports.guarded(observer, out)

    def _job_done(self, publications: list[Publication]) -> None:
        # An entity may have been removed meanwhile, and its topics must stay clear.
        self._announce(Output([each for each in publications if exists(self.ledger, each)]))
