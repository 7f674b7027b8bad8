"""What is remembered, for how long, and how a day is cut into shifts."""

import re
from collections import Counter
from datetime import time
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator

from stream.config.base import Duration, DurationOrZero, Model, Name, Problem, parse_size

_DAY = 86_400.0


class History(Model):
    """`keep` is for segments, events and thinned detail, and `readings` for every reading and estimate."""

    keep: Duration = 400 * _DAY
    readings: DurationOrZero = 7 * _DAY
    size: Annotated[float, BeforeValidator(parse_size)] = 1e9

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.size < 1e6:
            raise Problem("history needs at least 1MB; `history: false` keeps none", "size")
        if "readings" in self.model_fields_set and self.readings > self.keep:
            raise Problem("readings cannot be kept for longer than `keep`; raise that too", "readings")
        return self


def _time_of_day(value: Any) -> time:
    found = re.fullmatch(r"(\d{1,2}):(\d\d)(?::(\d\d))?", str(value).strip())
    hour, minute, second = map(int, found.groups("0")) if found else (99, 0, 0)
    if (hour, minute, second) > (24, 0, 0) or minute > 59 or second > 59:
        raise Problem(f'{value!r} is not a time of day such as "06:00" or "22:30"')
    return time(hour % 24, minute, second)


def _distinct(shifts: dict[str, time]) -> dict[str, time]:
    for start, count in Counter(shifts.values()).items():
        if count > 1:
            first, second, *_ = (name for name in shifts if shifts[name] == start)
            raise Problem(f"{first} and {second} both start at {start:%H:%M}", second)
    return shifts


Shifts = Annotated[
    dict[Name, Annotated[time, PlainValidator(_time_of_day)]], AfterValidator(_distinct), Field(max_length=96)
]
"""When each shift starts, in local time. It lasts until the next one does."""
