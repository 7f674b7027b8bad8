"""Our session at the broker, as the store remembers it: whose it is, and what it is subscribed to."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from stream.config.root import Config
from stream.errors import BrokerError
from stream.mqtt.connection import Session, connect, new_client_id
from stream.mqtt.link import Link
from stream.mqtt.session import Backlog, KeptSession, subscribe, wanted_filters
from stream.service.committer import Committer
from stream.service.reports import Reports
from stream.store.database import Store
from stream.store.durable_engine import Change


class Subscriber:
    """Keeps one session through connections, reloads and restarts."""

    def __init__(self, config: Config, store: Store, committer: Committer, reports: Reports) -> None:
        self._broker, self._store, self._committer, self._reports = config.broker, store, committer, reports
        self._kept = store.fact("session", KeptSession) or KeptSession(new_client_id())
        with store.transaction():
            store.set_fact("session", self._kept)
        self.client_id = config.broker.client_id or self._kept.own_client_id
        self.backlog = Backlog(config.prefix, self.client_id)
        self.backlog.marker_heard = self._kept.marker_heard
        self._owns_session, self._in_doubt = bool(self._kept.place), False
        self.refused: list[str] = []
        """The filters that the broker would not subscribe us to."""

    async def begin(self, link: Link) -> None:
        """For each connection, before anything is taken from it."""
        await self._end_foreign_session(link)
        place = f"{self.client_id} at {self._broker.url}"
        self._in_doubt = self._kept.place == place and not link.session_present
        if self._kept.place not in ("", place) and not link.session_present:
            self._reports.moved(self._kept.place)
        self._kept.place = place
        self.backlog.begin()
        if self._in_doubt:
            await self.backlog.test_session(link)

    def judge_session(self) -> None:
        """Once the backlog or the connection has ended."""
        if self._in_doubt and not self.backlog.session_found:
            self._reports.forgotten()
        self._in_doubt = False
        if self._kept.marker_heard != self.backlog.marker_heard:
            self._kept.marker_heard = self.backlog.marker_heard
            self._committer.add(self._saving())

    async def _end_foreign_session(self, link: Link) -> None:
        """A new store may find a session under a configured id. Its unknown filters could double our messages."""
        if link.session_present and not self._owns_session:
            link.abort("the broker had a session from another store under our client id; it is ended, with its queue")
            async with connect(self._broker, Session(self.client_id, kept=False)):
                self._owns_session = True
            raise BrokerError(link.lost)
        self._owns_session = True

    async def subscribe(self, link: Link, filters: Sequence[str]) -> None:
        """To these, and no longer to any others."""
        wanted = wanted_filters(link, filters, self.backlog)
        stale = sorted(set(self._kept.filters) - set(wanted))
        await self._keep(wanted + stale)
        self.refused = await subscribe(link, wanted, stale, self.backlog)
        self._reports.stats.refused += len(self.refused)
        if stale:
            await self._keep(wanted)

    async def _keep(self, filters: list[str]) -> None:
        self._kept.filters = filters
        await self._committer.commit(self._saving())

    def _saving(self) -> Change:
        return Change(write=partial(self._store.set_fact, "session", replace(self._kept)))
