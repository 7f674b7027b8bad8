"""Meshtastic's protobuf packets, as records with the fields that its firmware's JSON had."""

import base64
import struct
from typing import Any

import orjson
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from stream.config.limits import Limits
from stream.readings.formats import as_bytes
from stream.readings.formats.protobuf import as_text, as_written, decode, message_classes
from stream.readings.messages import Message

# The numbers are Meshtastic's, and the names are those of the JSON.
_CLASSES = message_classes(
    {
        "Envelope": "1 packet Packet, 3 gateway string",
        "Packet": "1 from fixed32, 2 to fixed32, 3 channel uint32, 4 decoded Data, 5 encrypted bytes, 6 id fixed32, "
        "7 timestamp fixed32, 8 snr float, 9 hop_limit uint32, 12 rssi int32, 15 hop_start uint32, 17 direct bool",
        "Data": "1 port uint32, 2 payload bytes",
        "position": "1 latitude_i sfixed32, 2 longitude_i sfixed32, 3 altitude int32, 4 time fixed32, "
        "7 timestamp fixed32, 11 PDOP uint32, 12 HDOP uint32, 13 VDOP uint32, 15 ground_speed uint32, "
        "16 ground_track uint32, 19 sats_in_view uint32, 23 precision_bits uint32",
        "waypoint": "1 id uint32, 2 latitude_i sfixed32, 3 longitude_i sfixed32, 4 expire uint32, "
        "5 locked_to uint32, 6 name string, 7 description string",
        "nodeinfo": "1 id string, 2 longname string, 3 shortname string, 5 hardware uint32, 7 role uint32",
        "paxcounter": "1 wifi_count uint32, 2 ble_count uint32, 3 uptime uint32",
        "telemetry": "1 time fixed32, 2 device Device, 3 environment Environment, 4 air Air, 5 power Power",
        "Device": "1 battery_level uint32, 2 voltage float, 3 channel_utilization float, 4 air_util_tx float, "
        "5 uptime_seconds uint32",
        "Environment": "1 temperature float, 2 relative_humidity float, 3 barometric_pressure float, "
        "4 gas_resistance float, 5 voltage float, 6 current float, 7 iaq uint32, 8 distance float, 9 lux float, "
        "10 white_lux float, 13 wind_direction uint32, 14 wind_speed float, 15 weight float, 16 wind_gust float, "
        "17 wind_lull float, 18 radiation float, 19 rainfall_1h float, 20 rainfall_24h float, "
        "21 soil_moisture uint32, 22 soil_temperature float",
        "Air": "1 pm10 uint32, 2 pm25 uint32, 3 pm100 uint32, 4 pm10_e uint32, 5 pm25_e uint32, 6 pm100_e uint32, "
        "13 co2 uint32",
        "Power": "1 voltage_ch1 float, 2 current_ch1 float, 3 voltage_ch2 float, 4 current_ch2 float, "
        "5 voltage_ch3 float, 6 current_ch3 float",
    }
)
_PORTS = {1: "text", 3: "position", 4: "nodeinfo", 8: "waypoint", 10: "detection", 34: "paxcounter", 67: "telemetry"}
_PUBLIC_KEY = base64.b64decode("1PG7OiApB1nwvP+rz05pAQ==")
"""What the default channel's key, AQ==, stands for."""
_PRIVATE = "a packet of the default channel; for a private channel, turn off encryption in the gateway's MQTT settings"


def parse(message: Message, _: Limits) -> list[Any]:
    # A gateway's status, and the JSON of older firmware, share the root with its packets.
    if "/2/stat/" in message.topic or "/2/json/" in message.topic:
        return []
    envelope = decode(_CLASSES["Envelope"], as_bytes(message.payload), "a Meshtastic packet")
    packet = envelope.packet
    if packet.direct or not (packet.HasField("decoded") or packet.encrypted):
        return []
    data = packet.decoded if packet.HasField("decoded") else _decrypt(packet)
    record = {key: getattr(packet, key) for key in ("id", "from", "to", "channel")}
    record |= {key: getattr(packet, key) for key in ("timestamp", "rssi", "snr", "hop_start") if getattr(packet, key)}
    if 0 < packet.hop_start >= packet.hop_limit:
        record["hops_away"] = packet.hop_start - packet.hop_limit
    record |= {"sender": as_text(envelope.gateway), "type": _PORTS.get(data.port, "")}
    if record["type"]:
        record["payload"] = _content(record["type"], data.payload)
    return [record]


def _decrypt(packet: Any) -> Any:
    nonce = struct.pack("<QI4x", packet.id, getattr(packet, "from"))
    plain = Cipher(algorithms.AES(_PUBLIC_KEY), modes.CTR(nonce)).decryptor().update(packet.encrypted)
    return decode(_CLASSES["Data"], plain, _PRIVATE)


def _content(kind: str, payload: bytes) -> Any:
    if kind not in _CLASSES:
        try:
            return orjson.loads(payload)
        except orjson.JSONDecodeError:
            return {"text": as_text(payload)}
    fields = _fields(decode(_CLASSES[kind], payload, f"a Meshtastic {kind}"))
    if kind == "position":  # A node with no fix, or no clock, sends zeros.
        placed = fields.get("latitude_i") or fields.get("longitude_i")
        fields = {key: value for key, value in fields.items() if value or (placed and key.endswith("_i"))}
    return fields


def _fields(message: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for field, value in message.ListFields():
        if field.message_type:
            found |= _fields(value)
        elif type(value) is float:
            found[field.name] = as_written(value)
        else:
            found[field.name] = as_text(value) if type(value) is bytes else value
    return found
