"""Reads messages as far as the estimator's door."""

import json
from base64 import b64decode
from pathlib import Path

from stream import parse_config
from stream.estimators.output import Output
from stream.readings.router import Router
from tests.support import as_messages

_ENCODED = json.loads((Path(__file__).parent / "formats/encoded.json").read_text())
TAHU, MESHTASTIC = ({name: b64decode(text) for name, text in _ENCODED[key].items()} for key in ("tahu", "meshtastic"))
LEVELS = {"gaussian": {"off": {"mean": 0, "sd": 5}, "on": {"mean": 20, "sd": 5}}}


def config(inputs=None, limits=None, timezone="UTC", **keys):
    inputs = {name: LEVELS | each for name, each in (inputs or {"v": {}}).items()}
    estimator = {"kind": "posterior", "evidence": "latest", "states": ["off", "on"], "inputs": inputs} | keys
    return parse_config({"timezone": timezone, "limits": limits or {}, "estimators": {"m": estimator}})


def read(settings, feed):
    """The (entity, record) pairs, and the output."""
    found = Router(settings).read(as_messages(feed), 0, False, out := Output())
    return list(zip(found["m"].entities, found["m"].records, strict=True)) if found else [], out
