"""The commands that correct the evidence: withdraw, confirm and dismiss."""

import math
import reprlib
from datetime import UTC
from typing import Any

from stream.errors import refusal, suggestion
from stream.estimators.search.looks import Look
from stream.estimators.search.search import Search, Withdrawal
from stream.readings.fields import text
from stream.readings.times import iso_time, parse_time

_LEAST_CREDIBLE = 1e-15
_MOST_WITHDRAWALS = 100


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
    withdrawal, sensors = Withdrawal(sensor, searcher, start, end), [each.sensor for each in ledger.detectors]
    looks = [
        look.id
        for look in ledger.looks.values()
        if look.kind != "stretch" and withdrawal.covers(sensors[look.detector], look.searcher, look.time)
    ]
    tracks = [track for (index, name, _), track in search.tracks.items() if withdrawal.names(sensors[index], name)]
    if not search.withdraw_tracks(tracks, start, end) and not looks:
        raise refusal(f"nothing in the ledger matches {reprlib.repr(fields)}")
    for look_id in looks:
        ledger.remove(look_id)
    if "to" in fields:
        search.progress.withdrawals = [*search.progress.withdrawals, withdrawal][-_MOST_WITHDRAWALS:]


def _contact(search: Search, body: Any, *kinds: str) -> Look:
    """The one that is named, or else the newest of the first kind that there is."""
    contacts = search.ledger.contacts
    if fields := fields_of(body, "contact"):
        return _by_id(search, contacts, fields["contact"], "contact")
    for kind in kinds:
        for contact in reversed(contacts.values()):
            if contact.kind == kind:
                return contact
    raise refusal("there is no open contact")


def confirm(search: Search, body: Any) -> None:
    contact, ledger = _contact(search, body, "open"), search.ledger
    others = [look for look in ledger.contacts.values() if look.kind == "confirmed" and look is not contact]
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
    contact = _contact(search, body, "open", "confirmed")
    search.ledger.changed(contact)
    contact.kind = "dismissed"


CORRECTIONS = {"withdraw": withdraw, "confirm": confirm, "dismiss": dismiss}
