"""What the learner keeps, as arrays. Slots and tracks are those of the online kernel. Times are in seconds."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream.inference.arrays import Bools, Floats, Ints
from stream.inference.jit.pinning import layout_of, pinning, tuple_type

Records = NDArray[Any]

SIZES = {"clusters": 32, "bursts": 112, "scratch": 113, "pieces": 352, "cycles": 16, "three": 3, "two": 2, "one": 1}

CYCLES_TO_TRUST, CYCLES_TO_JUDGE = 2, 4
"""How many it takes for an entity to stop saying `learning`, and to know what is abnormal."""
LONGEST_PROGRAMME = 5 * 3600.0
DIPS_IN_A_ROW = 3
"""So many samples running may each have caught a moment's dip."""

RESTING, STARTING, WORKING, PAUSING = range(4)
"""In STARTING a burst may yet prove a blip, and in PAUSING a quiet spell may yet prove the end."""
END, BLIP = 0.0, -1.0
"""What a burst has for `pause`, if none follows it."""


def _record(**kinds: str) -> np.dtype[Any]:
    return np.dtype([(name, kind) for kind, names in kinds.items() for name in names.split()], align=True)


HABITS = _record(
    f8="steps readings pace first_seen last_seen unfitted unusual value previous stamp resolution spacing unheard "
    "sampled_every base span first_boundary longest_pause longest_blip usual_cycle usual_rest overdue "
    "rest_fitted pause_at_least pause_at_most blip_at_least blip_at_most "
    "block_start block_total block_seen compared began median low high",
    i4="clusters levels bursts pieces cycles cycles_seen blips level only_state",
    b1="given faulty in_cycle partial",
)
"""An entity's own numbers, and how full its summaries are.

`pace` is the time between steps. `levels` is how many distinct ones have been found, the lowest at `base` and the
highest `span` above it. `given` says that the config has numbers to use until all are found. The limits that end in
`at_least` and `at_most` come from labels; 0 is no limit. `median`, `low` and `high` are the expected length of the
cycle that `began`, which is `partial` if its start was not seen. While there is one level, it is taken for
`only_state`. `unheard` is the length of all outages so far. `sampled_every` is the pace of a device that reports by the
clock, and otherwise 0.
"""

LEVEL = _record(
    f8="boundary slope usual low high stay alarm at_least at_most accepted_low accepted_high",
    b1="seen has_least has_most accepted",
)
"""A state on the first input. Its `boundary` is with the state below, and its mean `stay` is in steps. `alarm` sums the
evidence of a fault. Labels give the limits of the boundary, and a range that is accepted as no fault."""

CLUSTER = _record(f8="weight mean variance previous")
"""Like values of the first input. `previous` is the mean of the readings that came just before them."""

BURST = _record(f8="start end unheard", f4="active peak pause elapsed longest", b1="partial")
"""`active` is its length without the dips that were merged into it. It ended `elapsed` into a cycle whose `longest`
pause until then is given. It is `partial` if the start or the end of its cycle was not seen. `unheard` is the
entity's at the time."""

CYCLE = _record(f8="start length mismatch")

PROGRESS = _record(
    f8="activity since began credit peak longest last_active last_seen",
    i4="mode",
    b1="active started trailing partial blind stale lost",
)
"""Where a track is in a cycle. `activity` is the probability that the level is above rest, and `active` has been as it
is `since` then. `credit` is how long a possible start has been active, less a share of the quiet in it.
A step is `blind` if nothing was heard in it, or if it is `stale` and so has at most a value from before an outage.
The track is `lost` at its first step and after many blind ones."""

TIMES = {
    "habits": ("first_seen", "last_seen", "stamp", "block_start", "began"),
    "bursts": ("start", "end"),
    "cycles": ("start",),
    "progress": ("since", "began", "last_active", "last_seen"),
}
"""The fields that are moments, as `piece_ends` are."""


class Learned(NamedTuple):
    """Each array is marked with its type and the names of its dimensions."""

    sources: Annotated[Ints, "i8", "learned"]
    """The inputs that are learned."""
    weightings: Annotated[Floats, "f8", "learned"]
    rests: Annotated[Bools, "b1", "states"]
    custom: Annotated[Bools, "b1", "one"]
    """Whether `cycle` rests in other states than the first alone. Its cycles are then not those of the bursts."""
    first_moves: Annotated[Floats, "f8", "states states"]

    habits: Annotated[Records, HABITS, "slots"]
    levels: Annotated[Records, LEVEL, "slots states"]
    spreads: Annotated[Floats, "f8", "slots others states three"]
    """The mean, sd and log sd of each further input's square root. An sd of 0 says nothing."""
    counts: Annotated[Floats, "f8", "slots states states"]
    moves: Annotated[Floats, "f8", "slots two states states"]
    """The chances of a step from one level to another, and their logarithms."""
    clusters: Annotated[Records, CLUSTER, "slots clusters"]
    moments: Annotated[Floats, "f8", "slots clusters others three"]
    """The weight, sum and sum of squares of each further input's square root."""
    bursts: Annotated[Records, BURST, "slots bursts"]
    piece_ends: Annotated[Floats, "f8", "slots pieces"]
    piece_roots: Annotated[NDArray[np.float32], "f4", "slots pieces"]
    """The trace: the mean square root of the first input, from the end of the piece before."""
    cycles: Annotated[Records, CYCLE, "slots cycles"]
    progress: Annotated[Records, PROGRESS, "slots tracks"]

    # Scratch.
    trial: Annotated[Records, PROGRESS, "one"]
    """The progress after the step that was last weighed."""
    sample: Annotated[Floats, "f8", "learned"]
    sizes: Annotated[Floats, "f8", "scratch"]
    weights: Annotated[Floats, "f8", "scratch"]
    costs: Annotated[Floats, "f8", "states scratch"]
    cuts: Annotated[Ints, "i8", "states scratch"]
    edges: Annotated[Ints, "i8", "scratch"]


LAYOUT = layout_of(Learned)
pin_learned, pinned_learned, LEARNED_BYTES = pinning(tuple_type(Learned))
