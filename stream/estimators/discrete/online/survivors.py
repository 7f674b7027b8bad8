"""The online Viterbi decoder.

Each substate's best path so far is a survivor. They are kept as a tree of runs, in which a node is a stretch of one
state and `leaves` points at each survivor's newest run. The `root` is the open segment, from which they all
descend. When nothing but one child refers to the root, every path has left it the same way, and it is settled.
So work and memory follow the changes of state on which paths disagree, and not the length of the window.

`oldest` is no later than the first undecided step. When that falls out of the window, the paths that disagree with
the best are dropped, and the decoder has `diverged` from true Viterbi, whose scores the track goes on keeping.
Once the two agree again, later steps are exact again: `inexact_until` is the last step that may not be. If instead the
decoder's best path comes to `lag` hopelessly, and no moves lead from its survivors to the true best, it starts
again: `broken` is the step where it did.

Late readings can send the decoder over the same steps twice. What has been `published` stands, so a segment that
reaches back into it is cut short, and is not exact. Nor is one that a reading came too late for, at `late_step`,
or one with time in it that was not observed.
"""

import math

from stream.estimators.discrete.online.cycles import follow_cycle
from stream.estimators.discrete.online.evidence import is_leaping
from stream.estimators.discrete.online.memory import Memory, copy, role_of, slot_of
from stream.estimators.discrete.online.records import CLOSED, NEVER, NO_STATE
from stream.estimators.discrete.online.recursion import step_scores
from stream.estimators.discrete.online.staleness import unobserved_by
from stream.inference.arrays import Floats
from stream.inference.chains.transitions import move, moves_into
from stream.inference.chains.viterbi import best_of
from stream.inference.jit.compiled import inlined, internal

_HOPELESS = math.log(1e20)
_ROUNDING = 5e-4
"""Less than this is published as no time at all."""


@internal
def same(old: Floats, new: Floats, relative: float, absolute: float) -> bool:
    for state in range(len(old)):
        if old[state] != new[state] and not abs(old[state] - new[state]) < absolute + relative * abs(old[state]):
            return False
    return True


@internal
def decode(m: Memory, track: int, start: float, gain: float) -> bool:
    """Follows the step in which the track's best score rose by `gain`. Returns whether ours stayed as they were."""
    decoder, kept, scores = m.tracks[track], m.kept[track], m.scores[track]
    step = decoder.steps
    unchanged, restart = True, decoder.root == 0
    if not decoder.diverged:
        copy(scores, kept)
    elif _follow_kept(m, track, gain):
        unchanged = same(kept, m.reached, 1e-11, 1e-11)
        copy(m.reached, kept)
        if same(scores, kept, 1e-11, 1e-9):
            decoder.diverged, decoder.inexact_until, decoder.lag = False, step, 0.0
    else:
        conclude(m, track, step - 1)
        forget(m, track)
        copy(scores, kept)
        decoder.inexact_until = decoder.broken = step
        unchanged, restart = False, True
    if restart:
        decoder.root = m.leaves[track, 0] = _open_run(m, track, 0, NO_STATE, start)
        m.runs[decoder.root].references, decoder.oldest = 1, step
        for state in range(len(kept)):
            m.origins[state] = 0
    _grow(m, track, start)
    if step - decoder.oldest >= m.rules[0].window and not is_leaping(m, track):
        narrow(m, track, step, m.rules[0].window)
    return unchanged


@internal
def _follow_kept(m: Memory, track: int, gain: float) -> bool:
    """Steps the decoder's own scores. False if its forced choices have proved impossible, or as good as."""
    decoder, within_reach = m.tracks[track], m.tops
    decoder.lag += gain - step_scores(m, m.kept[track], True)
    if decoder.lag < _HOPELESS or decoder.lag == math.inf:
        return bool(decoder.lag < _HOPELESS)
    decoder.lag, spreading = 0.0, True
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
def _grow(m: Memory, track: int, start: float) -> None:
    runs, leaves, kept, grown = m.runs, m.leaves[track], m.kept[track], m.tops
    opened = 0
    for state in range(len(kept)):
        leaf = 0
        if kept[state] > -math.inf:
            leaf = leaves[m.origins[state]]
            owner = m.owner[state]
            if runs[leaf].state != owner:
                if opened == 0 or runs[opened].parent != leaf or runs[opened].state != owner:
                    opened = _open_run(m, track, leaf, owner, start)
                leaf = opened
            runs[leaf].references += 1
        grown[state] = leaf
    for state in range(len(kept)):
        _release(m, track, leaves[state])
        leaves[state] = grown[state]
    _settle(m, track)


@internal
def _open_run(m: Memory, track: int, parent: int, state: int, start: float) -> int:
    tally = m.tally[0]
    number: int = tally.free_run
    if number:
        tally.free_run = m.runs[number].parent
    else:
        number = tally.used_runs = tally.used_runs + 1
    tally.live_runs += 1
    decoder, run = m.tracks[track], m.runs[number]
    decoder.runs += 1
    run.parent, run.state, run.first, run.start, run.before = parent, state, decoder.steps, start, decoder.ended
    run.unobserved_before, run.references, run.child_sum = decoder.unobserved_ended, 0, 0
    run.unobserved_start = decoder.unobserved_ended if m.rules[0].step else unobserved_by(m, track, start)
    m.runs[parent].references += 1
    m.runs[parent].child_sum += number
    return number


@inlined
def _free_run(m: Memory, track: int, number: int) -> None:
    tally = m.tally[0]
    m.runs[number].parent, tally.free_run = tally.free_run, number
    tally.live_runs -= 1
    m.tracks[track].runs -= 1


@inlined
def _release(m: Memory, track: int, leaf: int) -> None:
    number = leaf
    while number:
        run = m.runs[number]
        run.references -= 1
        if run.references:
            return
        parent = run.parent
        m.runs[parent].child_sum -= number
        _free_run(m, track, number)
        number = parent


@internal
def _settle(m: Memory, track: int) -> None:
    decoder = m.tracks[track]
    while m.runs[decoder.root].references == 1 and m.runs[decoder.root].child_sum:
        number = m.runs[decoder.root].child_sum
        heir = m.runs[number]
        _emit_root(m, track, heir.first - 1, heir.before, heir.unobserved_before)
        _free_run(m, track, decoder.root)
        decoder.root, heir.parent = number, 0
        if m.rules[0].cycling:
            follow_cycle(m, track, True)


@internal
def _emit_root(m: Memory, track: int, last: int, end: float, unobserved: float) -> None:
    slot, decoder = slot_of(m, track), m.tracks[track]
    entity, run = m.entities[slot], m.runs[decoder.root]
    if run.state == NO_STATE or last <= entity.published or role_of(m, track) != CLOSED:
        return
    segment = m.segments[m.tally[0].settled]
    m.tally[0].settled += 1
    segment.slot, segment.epoch, segment.clock = slot, m.estimates[slot].epoch, entity.clock
    segment.state, segment.first, segment.last, segment.start, segment.end = run.state, run.first, last, run.start, end
    segment.exact, segment.broken = (
        run.first > max(decoder.inexact_until, entity.late_step),
        run.first == decoder.broken,
    )
    before = run.unobserved_start
    if run.first <= entity.published:
        segment.first, segment.start, before = entity.published + 1, entity.published_end, entity.published_unobserved
        segment.exact, segment.broken = False, run.state != entity.published_state
    segment.unobserved = max(0.0, min(unobserved - before, end - segment.start))
    segment.exact &= segment.unobserved < _ROUNDING
    entity.published, entity.published_end, entity.published_unobserved = last, end, unobserved
    entity.published_state = run.state


@internal
def narrow(m: Memory, track: int, step: int, window: int) -> None:
    """Brings `oldest` up to date, and forces choices until no more than `window` steps are undecided."""
    decoder, runs, leaves, kept, tops = m.tracks[track], m.runs, m.leaves[track], m.kept[track], m.tops
    while True:
        decoder.oldest = step + 1
        for state in range(len(leaves)):
            top = leaves[state]
            while runs[top].parent and runs[top].parent != decoder.root:
                top = runs[top].parent
            tops[state] = top if top != decoder.root else 0
            if tops[state]:
                decoder.oldest = min(decoder.oldest, runs[top].first)
        if step - decoder.oldest < window:
            return
        for state in range(len(leaves)):
            if runs[tops[state]].first != decoder.oldest:
                tops[state] = 0  # at the oldest step, this path is still in the open segment
        choice = tops[best_of(kept)]
        for state in range(len(leaves)):
            if tops[state] != choice:
                _drop(m, track, state)
        decoder.diverged, decoder.inexact_until = True, NEVER
        m.tally[0].forced += 1
        _settle(m, track)


@internal
def _drop(m: Memory, track: int, state: int) -> None:
    _release(m, track, m.leaves[track, state])
    m.leaves[track, state], m.kept[track, state] = 0, -math.inf


@internal
def conclude(m: Memory, track: int, last: int) -> None:
    """Settles everything along the best path. If steps follow all the same, they continue that path."""
    decoder = m.tracks[track]
    if decoder.root:
        best = best_of(m.kept[track])
        for state in range(m.kept.shape[1]):
            if state != best:
                _drop(m, track, state)
        _settle(m, track)
        _emit_root(m, track, last, decoder.ended, decoder.unobserved_ended)
        m.runs[decoder.root].state = NO_STATE
        decoder.diverged, decoder.inexact_until = True, NEVER


@internal
def forget(m: Memory, track: int) -> None:
    for state in range(m.kept.shape[1]):
        _drop(m, track, state)
    decoder = m.tracks[track]
    decoder.diverged, decoder.lag = False, 0.0
    decoder.root = decoder.inexact_until = decoder.broken = 0


@internal
def copy_paths(m: Memory, source: int, target: int) -> None:
    """Gives a track that has no runs a tree like another's. Their other fields must be the same already."""
    runs, decoder = m.runs, m.tracks[target]
    decoder.runs = 0
    copy(m.kept[source], m.kept[target])
    for state in range(m.leaves.shape[1]):
        number, child = m.leaves[source, state], 0
        while number:
            run = runs[number]
            new = run.twin == 0
            if new:
                twin = _open_run(m, target, 0, 0, 0.0)
                runs[twin] = run
                runs[twin].child_sum, run.twin = 0, twin
            if child:
                runs[child].parent = run.twin
                runs[run.twin].child_sum += child
            else:
                m.leaves[target, state] = run.twin
            number, child = run.parent if new else 0, run.twin
    decoder.root = runs[decoder.root].twin
    for state in range(m.leaves.shape[1]):
        run = runs[m.leaves[source, state]]
        while run.twin:
            run.twin = 0
            run = runs[run.parent]


@internal
def slide(m: Memory, track: int, steps: int) -> None:
    """Lengthens the open segment, and moves all that is undecided on by as much."""
    decoder, runs, leaves = m.tracks[track], m.runs, m.leaves[track]
    length = m.rules[0].step
    decoder.oldest += steps
    # Paths share runs, so the first pass marks each by negating `first`, and the second moves it as it unmarks.
    for marking in (True, False):
        for state in range(len(leaves)):
            run = runs[leaves[state]]
            while run.parent and (run.first > 0) == marking:
                run.first = -run.first
                if not marking:
                    run.first += steps
                    run.start = run.before = (math.floor(run.start / length + 0.5) + steps) * length
                    run.unobserved_start = run.unobserved_before = unobserved_by(m, track, run.start)
                run = runs[run.parent]
