"""The commands that correct the evidence: withdraw, confirm and dismiss."""

import math
import reprlib
from typing import Any

from stream.errors import refusal
from stream.estimators.search.command_bodies import Answer, fields_of, moment
from stream.estimators.search.looks import CERTAIN, CLUES, CONTACTS, Detector, Look
from stream.estimators.search.search import Search, Withdrawal
from stream.readings.fields import text
from stream.readings.times import iso_time

_LEAST_CREDIBLE = 1e-15
_MOST_WITHDRAWALS = 100


def _by_id(search: Search, looks: dict[int, Look], written: Any, what: str) -> Look:
    name = text(written)
    look = looks.get(int(name)) if name.isdecimal() and len(name) < 20 else None
    if look is None or look.kind == "stretch":
        sealed = search.progress.sealed
        older = "" if sealed is None else f", which reaches back to {iso_time(sealed)}"
        raise refusal(f"there is no {what} {reprlib.repr(written)} in the ledger{older}")
    return look


def withdraw(search: Search, body: Any, now: float) -> Answer:
    fields, ledger = fields_of(body, "look", "track", "searcher", "sensor", "from", "to"), search.ledger
    if len(fields) > 1 and fields.keys() & {"look", "track"}:
        raise refusal("a look or a loaded track is withdrawn by its id alone")
    if "look" in fields:
        ledger.remove(look_id := _by_id(search, ledger.looks, fields["look"], "look").id)
        return {"text": f"Look {look_id} is withdrawn.", "look": look_id}
    if "track" in fields:
        return _unload(search, text(fields["track"]))
    if not fields.keys() & {"searcher", "sensor"}:
        raise refusal('say what to withdraw: {"look": ID}, {"track": ID}, {"searcher": NAME} or {"sensor": NAME}')
    searcher, sensor = (text(fields[key]) if key in fields else None for key in ("searcher", "sensor"))
    start = moment(fields["from"]) if "from" in fields else -math.inf
    end = moment(fields["to"]) if "to" in fields else math.inf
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
    whose = " with ".join(filter(None, [searcher, sensor]))
    period = "in that period" if fields.keys() & {"from", "to"} else "so far"
    return {"text": f"What {whose} reported {period} is withdrawn.", "searcher": searcher, "sensor": sensor}


def _unload(search: Search, name: str) -> Answer:
    """The parts of a long track with no times have names that go on after a slash."""
    tracks = [track for key, track in search.tracks.items() if name and name in (key[2], key[2].partition("/")[0])]
    if not tracks:
        raise refusal(f"there is no loaded track {reprlib.repr(name)} in the ledger")
    search.erase_tracks(tracks)
    sealed = search.progress.sealed
    kept = "" if sealed is None else f" The ledger is full, so any part from before {iso_time(sealed)} stays."
    return {"text": f"The track of {tracks[0].key[1]} is withdrawn, and can be loaded again.{kept}", "track": name}


def _lead(search: Search, body: Any, *kinds: str) -> Look:
    """The contact or clue that is named, or else the newest contact of the first kind that there is."""
    leads, fields = search.ledger.contacts, fields_of(body, "contact", "clue")
    if len(fields) > 1:
        raise refusal("name either a contact or a clue")
    for what, written in fields.items():
        wanted = CLUES if what == "clue" else CONTACTS
        return _by_id(search, {key: look for key, look in leads.items() if look.kind in wanted}, written, what)
    for kind in kinds:
        for contact in reversed(leads.values()):
            if contact.kind == kind:
                return contact
    raise refusal("there is no open contact")


def check_same_target(search: Search, contact: Look, detector: Detector) -> None:
    others = [look for look in search.ledger.contacts.values() if look.kind == "confirmed" and look is not contact]
    if others and not search.moves and search.chance_of(contact, detector) < _LEAST_CREDIBLE:
        raise refusal(f"this contact cannot be the same target as contact {others[0].id}; dismiss that first")


def confirm(search: Search, body: Any, now: float) -> Answer:
    lead = _lead(search, body, "open")
    if lead.kind in CLUES:
        lead.strength *= CERTAIN / (1 - CERTAIN) * (1 - lead.probability) / lead.probability
        lead.kind, lead.probability = "clue", CERTAIN
        search.ledger.changed(lead)
        return {"text": f"Clue {lead.id} is taken as true.", "clue": lead.id}
    check_same_target(search, lead, search.ledger.detectors[lead.detector])
    lead.kind = "confirmed"
    search.ledger.changed(lead)
    unplaced = " Its position is the sensor's, so add a confirmed contact where it really is." * (not lead.error)
    return {"text": f"Contact {lead.id} is the target.{unplaced}", "contact": lead.id}


def dismiss(search: Search, body: Any, now: float) -> Answer:
    lead = _lead(search, body, "open", "confirmed")
    search.ledger.changed(lead)
    if lead.kind in CLUES:
        lead.kind = "ruled_out"
        return {"text": f"Clue {lead.id} is ruled out, and the map is as it would be without it.", "clue": lead.id}
    lead.kind = "dismissed"
    return {"text": f"Contact {lead.id} is dismissed, and the map is as it would be without it.", "contact": lead.id}
