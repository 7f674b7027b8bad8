"""Sparkplug B's protobuf payload, and the values of its metrics."""

from collections.abc import Iterator
from typing import Any

from stream.readings.formats.protobuf import as_text, as_written, decode, message_classes

_Payload = message_classes(
    {
        "Payload": "1 timestamp uint64, 2 metrics Metric[], 3 seq uint64",
        "Metric": "1 name string, 2 alias uint64, 3 timestamp uint64, 4 datatype uint32, 5 is_historical bool, "
        "7 is_null bool, 9 properties Properties, 10 int uint32, 11 long uint64, 12 float float, 13 double double, "
        "14 boolean bool, 15 text string, 18 template Template",
        "Properties": "1 keys string[], 2 values Property[]",
        "Property": "3 int uint32",
        "Template": "2 metrics Metric[], 5 is_definition bool",
    }
)["Payload"]

_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}
_BOOLEAN = 11
_GOOD_QUALITY = range(192, 256)
"""The standard has 192, and Ignition adds kinds of good above it."""

Metric = dict[str, Any]
"""The fields that a metric has set."""


def decode_payload(payload: bytes) -> Any:
    return decode(_Payload, payload, "Sparkplug B")


def metrics_of(holder: Any) -> Iterator[Metric]:
    """Those of a payload, or the members of a template."""
    for metric in holder.metrics:
        yield {field.name: value for field, value in metric.ListFields()}


def value_of(metric: Metric, datatype: int) -> Any:
    """None if it is missing, or of a type that no input can read, such as a file or a data set."""
    if metric.get("is_null") or ("properties" in metric and not _is_good(metric["properties"])):
        return None
    if "float" in metric:
        return as_written(metric["float"])
    if (whole := metric.get("int", metric.get("long"))) is not None:
        if not (bits := _SIGNED_BITS.get(datatype)):
            return whole
        # Signed numbers travel as unsigned, and some encoders extend the sign past the type's width.
        half = 1 << bits - 1
        return (whole + half) % (2 * half) - half
    return as_text(metric["text"]) if "text" in metric else metric.get("double", metric.get("boolean"))


def _is_good(properties: Any) -> bool:
    pairs = zip(properties.keys, properties.values, strict=False)
    return all(value.int in _GOOD_QUALITY for key, value in pairs if key == "Quality")


def rebirth_request(now: float) -> bytes:
    payload = _Payload(timestamp=round(now * 1000))
    payload.metrics.add(name="Node Control/Rebirth", timestamp=payload.timestamp, datatype=_BOOLEAN, boolean=True)
    return bytes(payload.SerializeToString())
