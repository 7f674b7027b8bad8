"""Seeded sensor feeds with their ground truth."""

from simulators.base import Scenario
from simulators.berries import Berries
from simulators.coins import Coins
from simulators.machines import Machines
from simulators.occupancy import Occupancy
from simulators.plugs import Plugs
from simulators.raft import Raft
from simulators.rooms import Rooms
from simulators.sonar import Sonar
from simulators.sparkplug import Sparkplug
from simulators.walker import Walker
from simulators.washer import Washer

# In this order, the first screen of the demo shows all three kinds.
_ALL: list[type[Scenario]] = [Plugs, Walker, Berries, Washer, Rooms, Raft, Occupancy, Machines, Sonar, Coins, Sparkplug]
SCENARIOS = {scenario.name: scenario for scenario in _ALL}
