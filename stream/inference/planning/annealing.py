"""Simulated annealing of one route whose vertices lie on the corners of a raster's pixels.

The energy is the price of the route's length less the probability that it sweeps. The price is steered until the
length is the one asked for. A move replaces a few legs, and is costed by lifting their stamps off the raster and
pressing the new ones on. Exposure is held in integers, so that a refused move is undone exactly.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream.inference.arrays import Bools, Floats, Ints
from stream.inference.jit.compiled import inlined, internal, no_alloc
from stream.inference.planning.swaths import Swath

_ONE_PASS = 256
_EXPOSURES = 16 * _ONE_PASS
_TERRAINS = 16
# A pixel's terrain class is kept above its exposure, in the same integer.
_TERRAIN_SHIFT = 24
_EXPOSURE_MASK = (1 << _TERRAIN_SHIFT) - 1

_START, _END, _NOWHERE = 0, 1, -1
# The columns of the chain. The vertices in use fill the first slots, so that one can be picked at random.
_X, _Y, _PREVIOUS, _NEXT, _SLOT, _IN_SLOT = range(6)
_PRESS, _LIFT = 1, -1
_LONGEST_RUN = 6
_MOVES_A_PRICE = 256
_MOVES_TO_COOL = 2000
# Share by which a pitch of excess length raises the price of more, on a long route.
_STIFFNESS = 0.01
# The price of a pixel's length within a barrier, in pitches.
_TRESPASS = 8


@dataclass(frozen=True, slots=True)
class Schedule:
    """How one run cools, and how long it takes."""

    pitch: int
    """Pixels between neighbouring tracks."""
    hot: float
    cold: float
    """Temperatures, in the price of one pitch of length."""
    turning: float
    """The price of turning right round, in pitches of length. It keeps a route easy to follow."""
    work: float
    """Roughly, the pixels to visit. It stands in for time, so that a plan is the same on any machine."""


@dataclass(frozen=True, slots=True)
class Annealed:
    """The result of one run."""

    route: Floats
    worth: float
    """What it sweeps, less the price of its turns and of being a little too long."""
    price: float


class AnnealingRaster(NamedTuple):
    """The flat arrays on which legs are stamped."""

    values: Floats
    exposure: NDArray[np.int32]
    response: Floats
    stamp_starts: Ints
    offsets: Ints
    amounts: Ints
    columns: int
    longest: int


def margin(swath: Swath) -> int:
    """Pixels along a raster's edge that a route must keep out of."""
    return math.ceil(swath.radius) + 1


def anneal(
    values: Floats,
    terrain: Floats,
    swath: Swath,
    route: Floats,
    fixed_end: bool,
    length: float,
    price: float,
    least_price: float,
    schedule: Schedule,
    seed: int,
    blocked: Bools | None = None,
) -> Annealed:
    """Improves a route, in pixels, whose first vertex stays where it is.

    `price` is a guess at what one more pixel of length would sweep. Rather than go below `least_price`, it ends early.
    `blocked` marks the corners of pixels that are in a barrier.
    """
    longest = 2 * schedule.pitch
    starts, rows, columns, amounts = _stamps(swath, longest)
    exposure = np.rint(np.minimum(terrain.ravel(), 1) * _TERRAINS).astype(np.int32) << _TERRAIN_SHIFT

    edge = margin(swath)
    bounds = np.array([edge, values.shape[1] - edge, values.shape[0] - edge])
    points = np.clip(np.rint(route), edge, bounds[1:]).astype(np.int64)
    chain = _chain(points, fixed_end, capacity=2 * len(points) + int(4 * length / schedule.pitch) + 16)
    stamp_size = int(np.diff(starts)[longest * (2 * longest + 1) + longest + schedule.pitch])
    moves = max(int(schedule.work / (stamp_size + 12)), 1)
    # Heat that there is no time to cool from would only spoil the route.
    hot = max(schedule.hot * min(moves * schedule.pitch / (length + 1) / _MOVES_TO_COOL, 1) ** 0.5, schedule.cold)
    offsets = rows * values.shape[1] + columns
    board = AnnealingRaster(
        values.ravel(), exposure, _responses(swath), starts, offsets, amounts, values.shape[1], longest
    )
    legs = np.zeros((2 * _LONGEST_RUN + 2, 5), np.int64)
    # The vertex last seen in each square a pitch wide, to find a neighbour without a search.
    squares = np.zeros(bounds[:0:-1] // schedule.pitch + 3, np.int64)
    swept, reached, price = _anneal(
        board, np.zeros((0, 0), np.bool_) if blocked is None else blocked, legs, squares,
        chain, len(points) + (not fixed_end), bounds, schedule.pitch,
        float(length), float(price), float(least_price), hot, schedule.cold, schedule.turning,
        moves, seed,
    )  # fmt: skip
    order, onward = [_START], chain[:, _NEXT].tolist()
    while order[-1] != _END:
        order.append(onward[order[-1]])
    vertices = chain[order if fixed_end else order[:-1], :2].astype(np.float64)
    headings = np.angle(np.diff(vertices, axis=0) @ [1, 1j])
    turns = schedule.turning * schedule.pitch * np.abs(np.sin(np.diff(headings) / 2)).sum()
    return Annealed(vertices, swept - price * (max(reached - length, -schedule.pitch) + turns), price)


def _chain(points: Ints, fixed_end: bool, capacity: int) -> Ints:
    """The vertices as a linked list. A free end is one more vertex, which lies nowhere."""
    order = np.array([_START, *range(2, len(points) + (not fixed_end)), _END])
    chain = np.full((capacity, 6), _NOWHERE)
    chain[:, _SLOT] = chain[:, _IN_SLOT] = np.arange(capacity)
    chain[order[: len(points)], :2] = points
    chain[order[1:], _PREVIOUS], chain[order[:-1], _NEXT] = order[:-1], order[1:]
    return chain


@lru_cache(16)
def _responses(swath: Swath) -> Floats:
    """The chance of detection by terrain class and exposure. A stamp cannot narrow, so poor terrain thins it."""
    passes, terrain = np.arange(_EXPOSURES) / _ONE_PASS, np.linspace(0, 1, _TERRAINS + 1)[:, None]
    if swath.sharp:
        return np.ravel(1 - (1 - terrain) ** np.floor(passes) * (1 - terrain * (passes % 1)))
    return np.ravel(swath.response(passes * terrain))


@lru_cache(16)
def _stamps(swath: Swath, longest: int) -> tuple[Ints, Ints, Ints, Ints]:
    """For each leg of up to `longest` pixels along both axes, the pixels that it exposes and by how much."""
    middle = longest + math.ceil(swath.radius)
    open_ground = np.ones((2 * middle, 2 * middle))
    per_pixel = swath.exposure(np.array([[middle, middle], [middle + 1, middle]]), open_ground).sum()
    stamps = []
    for dy in range(-longest, longest + 1):
        for dx in range(-longest, longest + 1):
            stamp = swath.exposure(np.array([[middle, middle], [middle + dx, middle + dy]]), open_ground)
            # Else the annealer would find the directions that sampling happens to flatter.
            stamp *= _ONE_PASS * per_pixel * math.hypot(dx, dy) / max(stamp.sum(), 1e-12)
            rows, columns = np.nonzero(stamp >= 0.5)
            stamps.append((rows - middle, columns - middle, np.rint(stamp[rows, columns]).astype(np.int64)))
    rows, columns, amounts = (np.concatenate(part) for part in zip(*stamps, strict=True))
    return np.cumsum([0] + [len(stamp[0]) for stamp in stamps]), rows, columns, amounts


@inlined
def _next_random(state: int) -> int:
    return state * 6364136223846793005 + 1442695040888963407


@inlined
def _put_leg(legs: Ints, leg: int, chain: Ints, one: int, other: int, sign: int) -> int:
    """Lists a leg to lift or to press, unless it leads to a free end. Returns the number listed."""
    if chain[one, _X] == _NOWHERE or chain[other, _X] == _NOWHERE:
        return leg
    legs[leg, 0], legs[leg, 1], legs[leg, 4] = chain[one, _X], chain[one, _Y], sign
    legs[leg, 2], legs[leg, 3] = chain[other, _X] - chain[one, _X], chain[other, _Y] - chain[one, _Y]
    return leg + 1


@inlined
def _press(board: AnnealingRaster, legs: Ints, count: int, undo: bool) -> float:
    """The probability gained. A leg too long to have a stamp sweeps nothing."""
    values, exposure, response, starts, offsets, amounts, columns, longest = board
    gained = 0.0
    for leg in range(count):
        dx, dy, sign = legs[leg, 2], legs[leg, 3], legs[leg, 4]
        if abs(dx) > longest or abs(dy) > longest:
            continue
        origin, stamp = legs[leg, 1] * columns + legs[leg, 0], (dy + longest) * (2 * longest + 1) + dx + longest
        # Unsigned indices spare numba's test for negative ones.
        first, last = np.uint64(starts[stamp]), np.uint64(starts[stamp + 1])
        if undo:
            for i in range(first, last):
                exposure[np.uint64(origin + offsets[i])] -= sign * amounts[i]
            continue
        for i in range(first, last):
            pixel = np.uint64(origin + offsets[i])
            before = exposure[pixel] & _EXPOSURE_MASK
            terrain = (exposure[pixel] >> _TERRAIN_SHIFT) * _EXPOSURES
            exposure[pixel] += sign * amounts[i]
            now = response[np.uint64(terrain + min(before + sign * amounts[i], _EXPOSURES - 1))]
            gained += values[pixel] * (now - response[np.uint64(terrain + min(before, _EXPOSURES - 1))])
    return gained


@inlined
def _added_length(legs: Ints, count: int) -> float:
    length = 0.0
    for leg in range(count):
        length += legs[leg, 4] * math.sqrt(legs[leg, 2] * legs[leg, 2] + legs[leg, 3] * legs[leg, 3])
    return length


@internal
def _added_trespass(blocked: Bools, legs: Ints, count: int) -> int:
    """The steps within barriers."""
    trespass = 0
    for leg in range(count):
        steps = max(abs(legs[leg, 2]), abs(legs[leg, 3]), 1)
        for step in range(steps + 1):
            x, y = legs[leg, 0] + legs[leg, 2] * step / steps, legs[leg, 1] + legs[leg, 3] * step / steps
            trespass += legs[leg, 4] * blocked[int(y + 0.5), int(x + 0.5)]
    return trespass


@inlined
def _turn(chain: Ints, before: int, at: int, after: int) -> float:
    """From 0 for straight on to 1 for right round."""
    if min(before, after) == _NOWHERE or min(chain[before, _X], chain[at, _X], chain[after, _X]) == _NOWHERE:
        return 0.0
    ux, uy = chain[at, _X] - chain[before, _X], chain[at, _Y] - chain[before, _Y]
    vx, vy = chain[after, _X] - chain[at, _X], chain[after, _Y] - chain[at, _Y]
    cosine = (ux * vx + uy * vy) / math.sqrt((ux * ux + uy * uy) * (vx * vx + vy * vy) + 1e-12)
    return math.sqrt(max(1 - cosine, 0.0) / 2)


@internal
def _reconnect(chain: Ints, one: int, other: int) -> None:
    """Joins two vertices to each other, and their successors likewise, by reversing what lies between."""
    from_one, from_other = one, other
    while from_one != other and from_other != _END:
        if from_other == one or from_one == _END:
            one, other = other, one
            break
        from_one, from_other = chain[from_one, _NEXT], chain[from_other, _NEXT]
    first, after = chain[one, _NEXT], chain[other, _NEXT]
    vertex = first
    while vertex != after:
        chain[vertex, _NEXT], chain[vertex, _PREVIOUS] = chain[vertex, _PREVIOUS], chain[vertex, _NEXT]
        vertex = chain[vertex, _PREVIOUS]
    chain[one, _NEXT], chain[other, _PREVIOUS], chain[first, _NEXT], chain[after, _PREVIOUS] = other, one, after, first


@internal
def _splice(chain: Ints, used: int, first: int, last: int, side: int, added: int) -> int:
    """Puts the vertices of the next free slots between two others, and frees those that were there."""
    gone, vertex = chain[first, side], first
    for i in range(added + 1):
        onward = chain[used + i, _IN_SLOT] if i < added else last
        chain[vertex, side], chain[onward, _PREVIOUS + _NEXT - side] = onward, vertex
        vertex = onward
    used += added
    while gone != last:
        used -= 1
        slot, moved = chain[gone, _SLOT], chain[used, _IN_SLOT]
        chain[slot, _IN_SLOT], chain[moved, _SLOT], chain[used, _IN_SLOT], chain[gone, _SLOT] = moved, slot, gone, used
        gone = chain[gone, side]
    return used


@no_alloc
def _anneal(
    board: AnnealingRaster, blocked: Bools, legs: Ints, squares: Ints, chain: Ints, used: int, bounds: Ints, pitch: int,
    wanted: float, price: float, least_price: float, hot: float, cold: float, turning: float, moves: int, random: int,
) -> tuple[float, float, float]:  # fmt: skip
    swept = length = temperature = 0.0
    stiffness = _STIFFNESS + 0.5 * pitch / (wanted + pitch)
    for vertex in range(used):
        if vertex != _END:
            count = _put_leg(legs, 0, chain, vertex, chain[vertex, _NEXT], _PRESS)
            swept += _press(board, legs, count, False)
            length += _added_length(legs, count)

    for move in range(moves):
        if move % _MOVES_A_PRICE == 0:
            excess = min(max((length - wanted) / pitch, -8.0), 8.0)
            price = max(price * (1 + excess * min(0.005, 0.1 / used + 1000 / moves)), least_price)
            temperature = price * pitch * hot * math.exp(math.log(cold / hot) * move / moves)
        random = _next_random(random)
        a = chain[(((random >> 33) & 0x7FFFFFFF) * used) >> 31, _IN_SLOT]
        chance = ((random >> 12) & 0x1FFFFF) + 0.5
        random = _next_random(random)
        kind, side = (random >> 58) & 63, _PREVIOUS + ((random >> 57) & 1)
        direction = (random >> 54) & 7
        direction += direction >= 4
        step_x, step_y = direction % 3 - 1, direction // 3 - 1
        if a == _END or (random >> 49) & 31 == 0:
            a, side = chain[_END, _PREVIOUS], _NEXT
        elif a == _START:
            side = _NEXT
        x, y, b = chain[a, _X], chain[a, _Y], chain[a, side]
        squares[y // pitch + 1, x // pitch + 1] = a
        count = _put_leg(legs, 0, chain, a, b, _LIFT)
        back = _PREVIOUS + _NEXT - side
        partner, added, behind = _NOWHERE, 0, chain[a, back]
        turned = -_turn(chain, behind, a, b) - _turn(chain, a, b, chain[b, side])

        if kind < 12:
            partner = squares[y // pitch + 1 + step_y, x // pitch + 1 + step_x]
            beyond = chain[partner, side]
            if chain[partner, _SLOT] >= used or partner in (a, b) or beyond in (a, _NOWHERE):
                continue
            count = _put_leg(legs, count, chain, partner, beyond, _LIFT)
            count = _put_leg(legs, count, chain, a, partner, _PRESS)
            count = _put_leg(legs, count, chain, b, beyond, _PRESS)
            turned += _turn(chain, behind, a, partner) + _turn(chain, chain[b, side], b, beyond)
            turned += _turn(chain, chain[partner, back], partner, a) + _turn(chain, b, beyond, chain[beyond, side])
            turned -= _turn(chain, chain[partner, back], partner, beyond)
            turned -= _turn(chain, partner, beyond, chain[beyond, side])
            if side == _PREVIOUS:
                a, partner = b, beyond
        else:
            if kind < 40:  # Shift a run of vertices.
                removed = added = 1 if kind < 28 else 2 if kind < 37 else 3 + ((random >> 40) & 3)
            elif kind < 50:  # Cut one or two out.
                removed = 1 + (kind & 1)
            else:  # Put one in, or push a leg out sideways.
                removed, added = 0, 1 + (kind & 1)
            if used + added > len(chain):
                continue
            if removed == 0 and chain[b, _X] == _NOWHERE:
                added, step_x, step_y = 1, step_x * pitch, step_y * pitch
            elif removed == 0:
                dx, dy = chain[b, _X] - x, chain[b, _Y] - y
                span = math.sqrt(dx * dx + dy * dy) + 1e-9
                if added == 2:
                    scale = (pitch if direction & 1 else -pitch) / span
                    step_x, step_y = round(dy * scale), round(-dx * scale)
                else:
                    scale = min(0.5, pitch / span)
                    jitter = (random >> 40) & 1
                    step_x = step_x * jitter + round(dx * scale)
                    step_y = step_y * jitter + round(dy * scale)
            allowed, tip = True, a
            for i in range(max(removed, added)):
                if i < removed:
                    if b <= _END:
                        allowed = False
                        break
                    x, y = chain[b, _X], chain[b, _Y]
                    gone, b = b, chain[b, side]
                    count = _put_leg(legs, count, chain, gone, b, _LIFT)
                    turned -= _turn(chain, gone, b, chain[b, side])
                elif i == 1:
                    x, y = chain[b, _X], chain[b, _Y]
                if i < added:
                    new = chain[used + i, _IN_SLOT]
                    chain[new, _X], chain[new, _Y] = x + step_x, y + step_y
                    allowed &= bounds[0] <= x + step_x <= bounds[1] and bounds[0] <= y + step_y <= bounds[2]
                    turned += _turn(chain, behind, tip, new)
                    count, behind, tip = _put_leg(legs, count, chain, tip, new, _PRESS), tip, new
            count = _put_leg(legs, count, chain, tip, b, _PRESS)
            turned += _turn(chain, behind, tip, b) + _turn(chain, tip, b, chain[b, side])
            for leg in range(count):
                allowed &= legs[leg, 4] < 0 or legs[leg, 2] != 0 or legs[leg, 3] != 0
            if not allowed:
                continue

        longer = _added_length(legs, count)
        excess = min(max((length + longer / 2 - wanted) / pitch * stiffness, -0.5), 0.5)
        trespass = _added_trespass(blocked, legs, count) if len(blocked) else 0
        if trespass > 0:
            continue
        gained = _press(board, legs, count, False)
        loss = price * ((1 + excess) * longer + pitch * (turning * turned + _TRESPASS * trespass)) - gained
        if loss > 0 and (loss > 14 * temperature or chance > 0x200000 * math.exp(-loss / temperature)):
            _press(board, legs, count, True)
            continue
        swept, length = swept + gained, length + longer
        if partner != _NOWHERE:
            _reconnect(chain, a, partner)
        else:
            used = _splice(chain, used, a, b, side, added)
    return swept, length, price
