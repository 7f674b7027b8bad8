"""What a posterior or an HMM reports on `/events`: cycles and alerts."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from stream.config.base import Duration, DurationOrZero, Model, Name, Problem
from stream.config.likelihoods import check_states


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


_States = Annotated[list[Name], BeforeValidator(_as_list), Field(min_length=1)]


class Cycle(Model):
    """A cycle is a stay away from the states of `rest`."""

    rest: _States

    def check(self, states: Sequence[str]) -> None:
        check_states(self.rest, states, "cycle", "rest", complete=False)
        if set(self.rest) == set(states):
            raise Problem("it lists every state, so no cycle could start", "cycle", "rest")


class Alert(Model):
    """A condition, and how long it must hold before the alert is raised."""

    state: _States | None = None
    stale: bool = False
    abnormal: bool = False
    wait: Annotated[DurationOrZero, Field(alias="for")] = 0.0
    false_alarm_every: Duration = 30 * 86_400.0

    @model_validator(mode="after")
    def _has_one_condition(self) -> Self:
        if (self.state is not None) + self.stale + self.abnormal != 1:
            raise Problem("an alert has one condition: `state: NAME`, `stale: true` or `abnormal: true`")
        if "false_alarm_every" in self.model_fields_set and not self.abnormal:
            raise Problem("it goes with `abnormal: true`", "false_alarm_every")
        return self
