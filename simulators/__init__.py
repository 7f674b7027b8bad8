"""Seeded sensor feeds with their ground truth."""

from simulators.base import Scenario
from simulators.berries import Berries
from simulators.coins import Coins
from simulators.machines import Machines
from simulators.occupancy import Occupancy
from simulators.rooms import Rooms
from simulators.washer import Washer

_ALL: list[type[Scenario]] = [
    Berries,
    Coins,
    Machines,
    Washer,
    Occupancy,
    Rooms,
]
SCENARIOS = {scenario.name: scenario for scenario in _ALL}
