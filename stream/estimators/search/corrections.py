"""The commands that correct the evidence: withdraw, confirm and dismiss."""

import math
import reprlib
from datetime import UTC
from typing import Any

from stream.errors import UnreadableError, suggestion
from stream.estimators.search.looks import Look
from stream.estimators.search.search import Search
from stream.readings.fields import text
from stream.readings.times import iso_time, parse_time

_LEAST_CREDIBLE = 1e-15


def refusal(reason: str) -> UnreadableError:
    return UnreadableError("bad_command", reason)


def fields_of(body: Any, *keys: str) -> dict[str, Any]:
    """A command's body as an object. A bare value stands for the first key."""
    fields = body if isinstance(body, dict) else {} if body in (None, "") else {keys[0]: body}
    for key in fields.keys() - set(keys):
        raise refusal(f"unknown key {reprlib.repr(key)}; {suggestion(key[:100], keys)}")
    return {key: value for key, value in fields.items() if value is not None}


def _by_id(search: Search, looks: dict[int, Look], written: Any, what: str) -> Look:
    name = text(written)
    look = looks.get(int(name)) if name.isdecimal() and len(name) < 20 else None
    if look is None or look.kind == "stretch":
        sealed = search.progress.sealed
        older = "" if sealed is None else f", which reaches back to {iso_time(sealed)}"
        raise refusal(f"there is no {what} {reprlib.repr(written)} in the ledger{older}")
    return look


def _moment(written: Any) -> float:
    if isinstance(written, str) and ":" in written and not set(written[10:].upper()) & set("Z+-"):
        raise refusal(f"give the time {reprlib.repr(written)} with its zone, such as Z or +02:00")
    return parse_time(written, UTC)


def withdraw(search: Search, body: Any) -> None:
    fields, ledger = fields_of(body, "look", "searcher", "sensor", "from", "to"), search.ledger
    if "look" in fields:
        if len(fields) > 1:
            raise refusal("a look is withdrawn by its id alone")
        ledger.remove(_by_id(search, ledger.looks, fields["look"], "look").id)
        return
    if not fields.keys() & {"searcher", "sensor"}:
        raise refusal('say what to withdraw: {"look": ID}, {"searcher": NAME} or {"sensor": NAME}')
    searcher, sensor = (text(fields[key]) if key in fields else None for key in ("searcher", "sensor"))
    start = _moment(fields["from"]) if "from" in fields else -math.inf
    end = _moment(fields["to"]) if "to" in fields else math.inf
    if (sealed := search.progress.sealed) is not None and start <= sealed:
        raise refusal(f"the ledger is full, and looks up to {iso_time(sealed)} are sealed; give a later `from`")

    def meant(detector: int, name: str) -> bool:
        return sensor in (None, ledger.detectors[detector].sensor) and searcher in (None, name)

    looks = [
        look.id
        for look in ledger.looks.values()
        if look.kind != "stretch" and meant(look.detector, look.searcher) and start <= look.time <= end
    ]
    tracks = [track for (detector, name, _), track in search.tracks.items() if meant(detector, name)]
    if not search.withdraw_tracks(tracks, start, end) and not looks:
        raise refusal(f"nothing in the ledger matches {reprlib.repr(fields)}")
    for look_id in looks:
        ledger.remove(look_id)


def _contact(search: Search, body: Any) -> Look:
    contacts = search.ledger.contacts
    if fields := fields_of(body, "contact"):
        return _by_id(search, contacts, fields["contact"], "contact")
    for contact in reversed(contacts.values()):
        if contact.kind == "open":
            return contact
    raise refusal("there is no open contact")


def confirm(search: Search, body: Any) -> None:
    contact, ledger = _contact(search, body), search.ledger
    others = [look for look in ledger.contacts.values() if look.kind == "confirmed" and look is not contact]
    if contact.probability < _LEAST_CREDIBLE:
        raise refusal(f"contact {contact.id} lies where the map has no probability, or beyond the grid")
    detector = ledger.detectors[contact.detector]
    if (
        others
        and not ledger.course.moves
        and ledger.belief.chance_of(contact, detector, ledger.course) < _LEAST_CREDIBLE
    ):
        raise refusal(f"contact {contact.id} cannot be the same target as contact {others[0].id}; dismiss that first")
    contact.kind = "confirmed"
    ledger.changed(contact)


def dismiss(search: Search, body: Any) -> None:
    contact = _contact(search, body)
    search.ledger.changed(contact)
    contact.kind = "dismissed"


CORRECTIONS = {"withdraw": withdraw, "confirm": confirm, "dismiss": dismiss}
