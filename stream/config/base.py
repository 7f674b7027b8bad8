"""What every part of the config shares: strictness, units, names and located problems."""

import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from stream.errors import suggestion

_OTHER_NAMES = {"normal": "gaussian"}


class Problem(ValueError):
    """Raised by a validator. `keys` lead from the model being validated to the culprit, so that its line is shown."""

    def __init__(self, cause: str, *keys: str | int) -> None:
        super().__init__(cause)
        self.keys = keys


class Model(BaseModel):
    """The base of every section, which refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, Mapping):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in data:
                if key not in known:
                    raise Problem(f"unknown key {key!r}; {_advice(str(key), data[key], known)}", key)
        return data


def _advice(key: str, value: Any, known: list[str]) -> str:
    if _OTHER_NAMES.get(key) in known:
        return f"did you mean {_OTHER_NAMES[key]!r}?"
    if "broker" in known and key in ("username", "user", "password", "host", "port", "url", "tls"):
        return "it belongs under `broker`, as in `broker: mqtt://user:password@host:1883`"
    if isinstance(value, Mapping) and value.keys() & {"mean", "sd", "median", "df"}:
        return "if it is a state, indent it under the likelihood's name"
    return suggestion(key, known)


def first_problem(error: ValidationError) -> str:
    """One line, for a message or command that does not fit its model."""
    first = error.errors()[0]
    cause = "it must be a JSON object" if first["type"] == "model_type" else first["msg"].removeprefix("Value error, ")
    return ": ".join(filter(None, [".".join(map(str, first["loc"])), cause]))[:300]


def as_name(value: Any) -> Any:
    """Names are text, however YAML typed them: 0 is "0" and true is "true"."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


_SECONDS = {"ms": 1e-3, "s": 1, "sec": 1, "min": 60, "h": 3600, "hr": 3600, "d": 86_400, "w": 604_800}
_SECONDS |= {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
_SECONDS |= {f"{unit}s": size for unit, size in _SECONDS.items() if len(unit) > 2}
_METRES = {"m": 1, "km": 1000, "cm": 0.01, "ft": 0.3048, "mi": 1609.344, "nmi": 1852, "nm": 1852}
_METRES_A_SECOND = {"m/s": 1, "km/h": 1 / 3.6, "kn": 1852 / 3600, "kt": 1852 / 3600, "mph": 0.44704}
_METRES_A_SECOND |= {"kph": 1 / 3.6, "kmh": 1 / 3.6, "kts": 1852 / 3600, "knots": 1852 / 3600}
_BYTES = {f"{prefix}b": 1000**power for power, prefix in enumerate(["", *"kmgt"])}
_BYTES |= {f"{prefix}ib": 1024**power for power, prefix in enumerate("kmgt", 1)}
_TERM = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([a-z/]*)\s*"


def _quantity(what: str, units: Mapping[str, float]) -> Callable[[Any], float]:
    def parse(value: Any) -> float:
        text = str(value).strip().lower()
        terms = re.findall(_TERM, text)
        if re.search(r"\d,\d", text):
            raise Problem(f"{value!r} is not {what}: write a decimal point, and no commas")
        if not terms or re.sub(_TERM, "", text) or (len(terms) > 1 and not all(unit for _, unit in terms)):
            raise Problem(f"{value!r} is not {what}")
        for _, unit in terms:
            if unit and unit not in units:
                meant = "min" if unit == "m" and "min" in units else unit  # and not ms
                raise Problem(f"{value!r} is not {what}: unknown unit {unit!r}; {suggestion(meant, units)}")
        return math.fsum(float(number) * units.get(unit, 1) for number, unit in terms)

    return parse


parse_duration = _quantity("a duration such as 10s, 5min or 1h30min", _SECONDS)
parse_distance = _quantity("a distance such as 40m or 4km", _METRES)
parse_size = _quantity("a size such as 500MB or 2GB", _BYTES)
parse_speed = _quantity("a speed such as 3m/s, 10km/h or 2kn", _METRES_A_SECOND)


def _reads_well(count: float) -> bool:
    return count >= 2 or math.isclose(count, 1)


def format_duration(seconds: float) -> str:
    """A duration as a person would write it in the config, to three or four figures."""
    fitting = (unit for unit in ("d", "h", "min") if _reads_well(seconds / _SECONDS[unit]))
    unit = next(fitting, "s")
    return f"{seconds / _SECONDS[unit]:.4g}{unit}"


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return folder / path.expanduser()


def _existing_file(path: Path, info: ValidationInfo) -> Path:
    if not path.is_file():
        raise Problem(f"there is no file {path}")
    (info.context or {}).get("files", []).append(path)
    return path


Name = Annotated[str, BeforeValidator(as_name), Field(min_length=1)]
Probability = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Duration = Annotated[float, BeforeValidator(parse_duration), Field(gt=0)]
DurationOrZero = Annotated[float, BeforeValidator(parse_duration), Field(ge=0)]
Distance = Annotated[float, BeforeValidator(parse_distance), Field(gt=0)]
Speed = Annotated[float, BeforeValidator(parse_speed), Field(ge=0)]
RelativePath = Annotated[Path, AfterValidator(_beside_config)]
ExistingFile = Annotated[RelativePath, AfterValidator(_existing_file)]
