"""What a scenario is: a small world that sends what its sensors would, and knows the truth."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

CONFIGS = Path(__file__).parent / "configs"


class Sent(NamedTuple):
    topic: str
    payload: Any
    """Text goes out as it is, and any other value as JSON."""
    entity: str | None = None
    """Whose reading it is, so that it can be labelled with the truth. None for a command, which is never spoilt."""
    encode: Callable[[Any], bytes] | None = None
    """For a format other than JSON."""


class Scenario(ABC):
    """All chance comes from `rng`, so a seed fixes the feed. Payloads carry no time: it is the time of arrival."""

    name: ClassVar[str]
    """Also the name of its config file, and of the one estimator in that file."""
    summary: ClassVar[str]
    interval: ClassVar[float] = 1.0
    """Seconds of the scenario's own time from one `step` to the next."""
    duration: ClassVar[float] = 600.0
    """How much of its own time makes a useful recording."""
    usual_entities: ClassVar[int] = 1
    demo_speed: ClassVar[float] = 1.0
    """How many times faster than life the demo runs it."""
    listens: ClassVar[tuple[str, ...]] = ()
    """Filters for the publications that it acts on, such as `beliefs/sonar/+`."""
    binary: ClassVar[bool] = False
    """Whether it hears them as bytes."""
    in_demo: ClassVar[bool] = True

    def __init__(self, rng: np.random.Generator, entities: int) -> None:
        self.rng = rng
        self.entities = entities

    @classmethod
    def config_file(cls) -> Path:
        return CONFIGS / f"{cls.name}.yaml"

    @abstractmethod
    def step(self, elapsed: float) -> list[Sent]:
        """Moves the world on to `elapsed` seconds from the start, and returns what is sent then."""

    @abstractmethod
    def truth(self) -> dict[str, dict[str, Any]]:
        """By entity: `state`; or for a search `x` and `y`, or `lat` and `lon`, and `found`."""

    def hear(self, topic: str, payload: Any) -> None:  # noqa: B027 - only closed loops need it
        """Takes a publication that matches `listens`, as parsed JSON. On a broker it may come late, or twice."""

    @property
    def finished(self) -> bool:
        """Whether a recording should end here. Live, `step` is still called, and may start afresh."""
        return False
