"""What devices' own names for things usually mean. Behaviour decides wherever enough of it was seen."""

import re

POWER = ["power", "apower", "watts", "watt", "w", "current", "amps", "load", "vibration", "rpm", "speed"]
"""Numbers that show whether something is running, the most telling first."""
HOUSEKEEPING = {"battery", "batt", "linkquality", "lqi", "rssi", "snr", "signal", "uptime", "heap", "wifi", "seq"}
HOUSEKEEPING |= {"version", "firmware", "update", "cnt", "count", "total", "today", "yesterday", "period", "behavior"}
MEASURES = {*POWER, *HOUSEKEEPING, "temperature", "temp", "humidity", "pressure", "voltage", "energy", "co2", "lux"}
MEASURES |= {"illuminance", "motion", "occupancy", "contact", "door", "level", "flow", "frequency", "mode", "factor"}
UNNAMED = {"", "v", "val", "value", "state", "status", "reading", "data"}
"""These say nothing about what is measured, so something else must."""
TIMES = ["time", "timestamp", "ts", "t", "tst", "datetime", "date", "received_at", "last_seen"]
TAGS = ["tag", "tagname", "id", "name", "n", "key", "nodeid", "address", "metric", "sensor", "device", "channel"]
"""The fields that may say what an item of a list is."""
DEVICES = ["model", "machine", "device", "device_id", "deviceid", "devicename", "sensor", "sensor_id", "serial"]
DEVICES += ["mac", "node", "host", "name", "id", "channel", "entity_id"]
"""The fields that may tell apart the devices on one topic."""
QUALITY = ["q", "quality"]
AVAILABILITY = {"lwt", "availability", "available", "status", "online", "connected", "$state"}
SWITCHES = [("off", "on"), ("false", "true"), ("closed", "open"), ("0", "1")]
SWITCH_NAMES = [[word] for word in ("occupancy", "motion", "presence", "contact", "door", "running")]
"""Switches that are worth following even if they were not seen to change."""
DEVICE_AFTER = {"tele", "stat", "zigbee2mqtt", "shellies"}
"""The first levels of topics whose next level is a device's name."""


def last_key(path: str) -> str:
    return path.rpartition(".")[2].casefold()


def words_of(name: str) -> list[str]:
    """`ApparentPower` and `apparent_power` are both two words."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
