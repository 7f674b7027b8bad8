"""The numbers in which one entity differs from its estimator."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field, ValidationError

from stream.config.base import Model, Name, Problem
from stream.config.inputs import FAMILIES, Input
from stream.errors import suggestion


class EntityNumbers(Model):
    """Each of `inputs` is a family with its numbers, which takes the place of that input's own."""

    inputs: dict[Name, dict[str, Any]] = Field(default_factory=dict)

    def applied_to(self, shared: Mapping[str, Input], *keys: str) -> dict[str, Input]:
        """The inputs that it changes. `keys` lead to it, for errors."""
        changed = {}
        for name, own in self.inputs.items():
            place = *keys, "inputs", name
            if name not in shared:
                raise Problem(f"unknown input {name!r}; {suggestion(name, shared)}", *place)
            if len(own) != 1 or not own.keys() <= set(FAMILIES) or not all(own.values()):
                raise Problem("give one family with its numbers, such as `gaussian`; other keys are shared", *place)
            try:
                changed[name] = Input.model_validate(
                    shared[name].model_dump(exclude_unset=True, exclude=set(FAMILIES)) | own
                )
            except ValidationError as error:
                first = error.errors()[0]
                inner = getattr(first.get("ctx", {}).get("error"), "keys", ())
                raise Problem(first["msg"].removeprefix("Value error, "), *place, *first["loc"], *inner) from None
            if changed[name].is_symbolic != shared[name].is_symbolic or shared[name].clock:
                cause = "a clock is the same for all" if shared[name].clock else "all send numbers, or all symbols"
                raise Problem(f"an entity cannot have this likelihood: {cause}", *place)
        return changed
