"""Reads a current or a wind from GRIB, with ecCodes."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from stream.errors import ConfigError
from stream.estimators.search.drift.mesh import Mesh, nodes_of
from stream.inference.arrays import Floats, Ints

_NAMES = {"current": ("ocu", "ocv"), "wind": ("10u", "10v")}
"""ECMWF numbers these in tables of its own."""


def read_grib(path: Path, cause: str) -> Mesh:
    try:
        import eccodes
    except ImportError:
        raise ConfigError("GRIB needs an extra: pip install 'beliefstream[grib]'") from None

    # For each time and component: its rank, and its message, which stays packed until it is read.
    found: dict[float, dict[int, tuple[tuple[int, ...], eccodes.Message]]] = {}
    names = set()
    try:
        for message in _messages(path, eccodes):
            names.add(name := message["shortName"])
            if (component := _component(name, message, cause)) is not None:
                written = f"{message['validityDate']:08}{message['validityTime']:04}"
                parts = found.setdefault(datetime.strptime(written, "%Y%m%d%H%M").replace(tzinfo=UTC).timestamp(), {})
                rank = message["level"], -message["dataDate"], -message["dataTime"]  # Shallowest, then newest.
                if component not in parts or rank < parts[component][0]:
                    parts[component] = rank, message
    except eccodes.CodesInternalError as error:
        raise ConfigError(f"it is damaged: {error}") from None
    if not (times := sorted(time for time, parts in found.items() if len(parts) == 2)):
        wanted = "wind at 10 m" if cause == "wind" else "current"
        raise ConfigError(f"it has no pair of components of the {wanted}; it has {', '.join(sorted(names)[:12])}")
    first = found[times[0]][0][1]
    if first["numberOfDataPoints"] != (first.get("Nj") or 0) * (first.get("Ni") or 0):
        raise ConfigError(f"its grid is {first['gridType']}, which has no rows and columns; ask for a regular one")

    if len({message["md5GridSection"] for time in times for _, message in found[time].values()}) > 1:
        raise ConfigError("its fields are not all on one grid; give each grid a file of its own")

    def shaped(values: Floats) -> Floats:
        return values.reshape(first["Nj"], first["Ni"], order="F" if first.get("jPointsAreConsecutive") else "C")

    def values_of(message: eccodes.Message) -> Floats:
        copy = message.copy()
        copy.set("missingValue", 1e30)
        values = shaped(copy.get_array("values"))
        if first.get("alternativeRowScanning"):  # ecCodes lists the places as if every row ran the same way.
            lines = values.T if first.get("jPointsAreConsecutive") else values
            lines[1::2] = lines[1::2, ::-1]
        return np.where(values > 1e29, np.nan, values)

    def read(rows: Ints, columns: Ints) -> Floats:
        pairs = [[nodes_of(values_of(found[time][part][1]), rows, columns) for part in (0, 1)] for time in times]
        return np.moveaxis(np.array(pairs), 1, -1)

    lat, lon = shaped(first.get_array("latitudes")), shaped(first.get_array("longitudes"))
    if first["gridType"] in ("regular_ll", "regular_gg"):
        return Mesh(lat[:, :1], lon[:1], np.array(times), None, read)
    signs = (-1.0 if first["iScansNegatively"] else 1.0, 1.0 if first["jScansPositively"] else -1.0)
    return Mesh(lat, lon, np.array(times), signs if first.get("uvRelativeToGrid") else None, read)


def _messages(path: Path, eccodes: Any) -> Iterator[Any]:
    """NCEP packs both components into one message. The switch that reads past the first is for the whole process."""
    with eccodes.FileReader(str(path)) as messages:
        eccodes.codes_grib_multi_support_on()
        try:
            yield from (message.copy() for message in messages)
        finally:
            eccodes.codes_grib_multi_support_reset_file(messages.file)
            eccodes.codes_grib_multi_support_off()


def _component(name: str, message: Any, cause: str) -> int | None:
    """0 for the first component of what is wanted, and 1 for the second. The formats' own numbers decide."""
    if message["edition"] == 1:
        number, first = message["indicatorOfParameter"], 33 if cause == "wind" else 49
        number = number - first if message["table2Version"] < 128 else -1
    else:
        group = message["discipline"], message["parameterCategory"]
        number = message["parameterNumber"] - 2 if group == ((0, 2) if cause == "wind" else (10, 1)) else -1
    if name in _NAMES[cause]:
        return _NAMES[cause].index(name)
    at_ten_metres = message["level"] == 10 and message["typeOfLevel"] == "heightAboveGround"
    return number if number in (0, 1) and (cause == "current" or at_ten_metres) else None
