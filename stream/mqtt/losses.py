"""What the log says when the broker has lost messages, or may have."""

import structlog

from stream.logs import Sparingly
from stream.mqtt.redelivery import Sifted

log = structlog.get_logger()


def log_loss(sifted: Sifted, sparingly: Sparingly) -> None:
    if sifted.dropped and (count := sparingly.count("dropped", sifted.dropped)):
        hint = "raise its queue limit, max_queued_messages; or, if this store is a backup, they came after it"
        log.error("the broker dropped messages", lost=count, hint=hint)
    if sifted.uncertain and (count := sparingly.count("uncertain", sifted.uncertain)):
        hint = "on this broker only a difference in the payload, such as a time or a counter, tells them apart"
        log.warning("identical messages were taken for resends, and may have been real", count=count, hint=hint)
    if sifted.rolled_back:
        log.error("the broker rolled our session back", hint="it crashed: messages may be lost or counted twice")


def log_forgotten_session() -> None:
    hint = "messages sent while we were away are lost; turn on its persistence, and see session_expiry"
    log.error("the broker forgot our session", hint=hint)
