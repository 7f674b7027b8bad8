"""The online Viterbi decoder.

Each substate's best path so far is a survivor. They are kept as a tree of runs, in which a node is a stretch of one
state and `leaves` points at each survivor's newest run. The `root` is the open segment, from which they all
descend. When nothing but one child refers to the root, every path has left it the same way, and it is settled.
So work and memory follow the changes of state on which paths disagree, and not the length of the window.

`oldest` is no later than the first undecided step. When that falls out of the window, the paths that disagree with
the best are dropped, and the decoder has `diverged` from true Viterbi, whose scores the track goes on keeping.
Once the two agree again, later steps are exact again: `doubt` is the last step that may not be. If instead the
decoder's best path comes to `lag` hopelessly, and no moves lead from its survivors to the true best, it starts
again: `broken` is the step where it did.
"""

import math

from stream.estimators.discrete.online.evidence import is_leaping
from stream.estimators.discrete.online.memory import NEVER, Memory
from stream.inference.arrays import Floats
from stream.inference.chains.filtering import largest
from stream.inference.chains.transitions import move, moves_into
from stream.inference.chains.viterbi import best_moves, best_of
from stream.inference.jit.compiled import inlined, internal

NO_STATE = -1
"""That of the root before the first step, which is no segment."""

_HOPELESS = math.log(1e20)


@internal
def advance_scores(m: Memory, scores: Floats, moving: bool) -> float:
    """Takes one Viterbi step on `m.logs`, into `m.reached` and `m.origins`. Returns the maximum that it took off."""
    reached, logs, size = m.reached, m.logs, len(scores)
    if moving:
        best_moves(m.moves, scores, reached, m.origins, size)
    for state in range(size):
        reached[state] = (reached[state] if moving else scores[state]) + logs[state]
    top = largest(reached)
    for state in range(size):
        reached[state] -= top
    return top


@internal
def same(old: Floats, new: Floats, relative: float, absolute: float) -> bool:
    for state in range(len(old)):
        if old[state] != new[state] and not abs(old[state] - new[state]) < absolute + relative * abs(old[state]):
            return False
    return True


@inlined
def copy(source: Floats, target: Floats) -> None:
    for index in range(len(source)):
        target[index] = source[index]


@internal
def decode(m: Memory, slot: int, track: int, start: float, gain: float) -> bool:
    """Follows the step in which the track's best score rose by `gain`. Returns whether ours stayed as they were."""
    entity, kept, scores = m.entities[slot], m.kept[slot], m.scores[track]
    step, before = m.tracks[track].steps, m.tracks[track].ended
    unchanged, restart = True, entity.root == 0
    if not entity.diverged:
        copy(scores, kept)
    elif _follow_kept(m, slot, track, gain):
        unchanged = same(kept, m.reached, 1e-11, 1e-11)
        copy(m.reached, kept)
        if same(scores, kept, 1e-11, 1e-9):
            entity.diverged, entity.doubt, entity.lag = False, step, 0.0
    else:
        conclude(m, slot, step - 1, before)
        forget(m, slot)
        copy(scores, kept)
        entity.doubt = entity.broken = step
        unchanged, restart = False, True
    if restart:
        entity.root = m.leaves[slot, 0] = _open_run(m, slot, 0, NO_STATE, step, start, before)
        m.runs[entity.root].references, entity.oldest = 1, step
        for state in range(len(kept)):
            m.origins[state] = 0
    _grow(m, slot, step, start, before)
    if step - entity.oldest >= m.rules[0].window and not is_leaping(m, track):
        narrow(m, slot, step, m.rules[0].window)
    return unchanged


@internal
def _follow_kept(m: Memory, slot: int, track: int, gain: float) -> bool:
    """Steps the decoder's own scores. False if its forced choices have proved impossible, or as good as."""
    entity, within_reach = m.entities[slot], m.tops
    entity.lag += gain - advance_scores(m, m.kept[slot], True)
    if entity.lag < _HOPELESS or entity.lag == math.inf:
        return bool(entity.lag < _HOPELESS)
    entity.lag, spreading = 0.0, True
    for state in range(len(within_reach)):
        within_reach[state] = m.reached[state] > -math.inf
    while spreading:
        spreading = False
        for target in range(len(within_reach)):
            first, last = moves_into(m.moves, target)
            for number in range(first, first if within_reach[target] else last):
                source, log_chance = move(m.moves, target, number)
                if within_reach[source] and log_chance > -math.inf:
                    within_reach[target] = spreading = True
    return bool(within_reach[best_of(m.scores[track])])


@inlined
def _grow(m: Memory, slot: int, step: int, start: float, before: float) -> None:
    runs, leaves, kept, grown = m.runs, m.leaves[slot], m.kept[slot], m.tops
    opened = 0
    for state in range(len(kept)):
        leaf = 0
        if kept[state] > -math.inf:
            leaf = leaves[m.origins[state]]
            owner = m.owner[state]
            if runs[leaf].state != owner:
                if opened == 0 or runs[opened].parent != leaf or runs[opened].state != owner:
                    opened = _open_run(m, slot, leaf, owner, step, start, before)
                leaf = opened
            runs[leaf].references += 1
        grown[state] = leaf
    for state in range(len(kept)):
        _release(m, slot, leaves[state])
        leaves[state] = grown[state]
    _settle(m, slot)


@inlined
def _open_run(m: Memory, slot: int, parent: int, state: int, first: int, start: float, before: float) -> int:
    tally = m.tally[0]
    number: int = tally.free_run
    if number:
        tally.free_run = m.runs[number].parent
    else:
        number = tally.used_runs = tally.used_runs + 1
    tally.live_runs += 1
    m.entities[slot].runs += 1
    run = m.runs[number]
    run.parent, run.state, run.first, run.start, run.before = parent, state, first, start, before
    run.references = run.child_sum = 0
    m.runs[parent].references += 1
    m.runs[parent].child_sum += number
    return number


@inlined
def _free_run(m: Memory, slot: int, number: int) -> None:
    tally = m.tally[0]
    m.runs[number].parent, tally.free_run = tally.free_run, number
    tally.live_runs -= 1
    m.entities[slot].runs -= 1


@inlined
def _release(m: Memory, slot: int, leaf: int) -> None:
    number = leaf
    while number:
        run = m.runs[number]
        run.references -= 1
        if run.references:
            return
        parent = run.parent
        m.runs[parent].child_sum -= number
        _free_run(m, slot, number)
        number = parent


@internal
def _settle(m: Memory, slot: int) -> None:
    entity = m.entities[slot]
    while m.runs[entity.root].references == 1 and m.runs[entity.root].child_sum:
        heir = m.runs[entity.root].child_sum
        _emit_root(m, slot, m.runs[heir].first - 1, m.runs[heir].before)
        _free_run(m, slot, entity.root)
        entity.root, m.runs[heir].parent = heir, 0


@internal
def _emit_root(m: Memory, slot: int, last: int, end: float) -> None:
    entity = m.entities[slot]
    run = m.runs[entity.root]
    if run.state != NO_STATE:
        segment = m.segments[m.tally[0].settled]
        m.tally[0].settled += 1
        segment.slot, segment.epoch, segment.clock = slot, m.estimates[slot].epoch, entity.clock
        segment.state, segment.first, segment.last, segment.start, segment.end = (
            run.state,
            run.first,
            last,
            run.start,
            end,
        )
        segment.exact, segment.broken = run.first > entity.doubt, run.first == entity.broken


@internal
def narrow(m: Memory, slot: int, step: int, window: int) -> None:
    """Brings `oldest` up to date, and forces choices until no more than `window` steps are undecided."""
    entity, runs, leaves, kept, tops = m.entities[slot], m.runs, m.leaves[slot], m.kept[slot], m.tops
    while True:
        entity.oldest = step + 1
        for state in range(len(leaves)):
            top = leaves[state]
            while runs[top].parent and runs[top].parent != entity.root:
                top = runs[top].parent
            tops[state] = top if top != entity.root else 0
            if tops[state]:
                entity.oldest = min(entity.oldest, runs[top].first)
        if step - entity.oldest < window:
            return
        for state in range(len(leaves)):
            if runs[tops[state]].first != entity.oldest:
                tops[state] = 0  # at the oldest step, this path is still in the open segment
        choice = tops[best_of(kept)]
        for state in range(len(leaves)):
            if tops[state] != choice:
                _drop(m, slot, state)
        entity.diverged, entity.doubt = True, NEVER
        m.tally[0].forced += 1
        _settle(m, slot)


@internal
def _drop(m: Memory, slot: int, state: int) -> None:
    _release(m, slot, m.leaves[slot, state])
    m.leaves[slot, state], m.kept[slot, state] = 0, -math.inf


@internal
def conclude(m: Memory, slot: int, last: int, end: float) -> None:
    """Settles everything along the best path. If steps follow all the same, they continue that path."""
    entity = m.entities[slot]
    if entity.root:
        best = best_of(m.kept[slot])
        for state in range(m.kept.shape[1]):
            if state != best:
                _drop(m, slot, state)
        _settle(m, slot)
        _emit_root(m, slot, last, end)
        m.runs[entity.root].state = NO_STATE
        entity.diverged, entity.doubt = True, NEVER


@internal
def forget(m: Memory, slot: int) -> None:
    for state in range(m.kept.shape[1]):
        _drop(m, slot, state)
    entity = m.entities[slot]
    entity.diverged, entity.lag = False, 0.0
    entity.root = entity.doubt = entity.broken = 0


@internal
def slide(m: Memory, slot: int, steps: int) -> None:
    """Lengthens the open segment, and moves all that is undecided on by as much."""
    entity, runs, leaves = m.entities[slot], m.runs, m.leaves[slot]
    length = m.rules[0].step
    entity.oldest += steps
    # Paths share runs, so the first pass marks each by negating `first`, and the second moves it as it unmarks.
    for marking in (True, False):
        for state in range(len(leaves)):
            run = runs[leaves[state]]
            while run.parent and (run.first > 0) == marking:
                run.first = -run.first
                if not marking:
                    run.first += steps
                    run.start = run.before = (math.floor(run.start / length + 0.5) + steps) * length
                run = runs[run.parent]
