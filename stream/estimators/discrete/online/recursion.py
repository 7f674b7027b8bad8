"""One step of a track: predict, weigh by the likelihood of the step's evidence, normalise.

The filter sums over the states that each one may be reached from, and Viterbi takes the best of them. Both write to
scratch arrays, so the same step serves to show an estimate in mid-step and, once it is kept, to close the step.
"""

import math

from stream.estimators.discrete.online.evidence import EACH, LATEST, add_standing, add_weighted
from stream.estimators.discrete.online.learning import PREDICT, learn
from stream.estimators.discrete.online.memory import Memory
from stream.estimators.discrete.online.records import HELD, NO_VALUE, VALUE
from stream.inference.arrays import Floats
from stream.inference.chains.filtering import filter_step, largest
from stream.inference.chains.viterbi import best_moves
from stream.inference.jit.compiled import inlined, internal


@inlined
def is_moving(m: Memory, track: int) -> bool:
    """The prior applies at the first step, with no move before it."""
    return bool(m.rules[0].moving and m.tracks[track].steps > 0)


@internal
def step_belief(m: Memory, track: int) -> bool:
    """One step of the filter on `m.evidence`, into `m.fresh`, with `m.logs` to match. False if it is impossible."""
    if not _spread_evidence(m):
        return False
    moving, belief = is_moving(m, track), m.beliefs[track]
    return filter_step(m.moves, moving, belief, m.likelihoods, m.logs, m.fresh, len(belief)) > -math.inf


@internal
def step_scores(m: Memory, scores: Floats, moving: bool) -> float:
    """One step of Viterbi on `m.logs`, into `m.reached` and `m.origins`. Returns the maximum that it took off."""
    reached, logs, size = m.reached, m.logs, len(scores)
    if moving:  # predict
        best_moves(m.moves, scores, reached, m.origins, size)
    for state in range(size):  # weigh
        reached[state] = (reached[state] if moving else scores[state]) + logs[state]
    top = largest(reached)
    for state in range(size):  # normalise
        reached[state] -= top
    return top


@inlined
def _spread_evidence(m: Memory) -> bool:
    """Gives each substate the likelihood of its state, scaled so that the largest is 1. False if all are 0."""
    top = largest(m.evidence)
    owner, log, likelihood = -1, 0.0, 1.0
    for substate in range(len(m.owner) if top > -math.inf else 0):
        if m.owner[substate] != owner:
            owner = m.owner[substate]
            log = m.evidence[owner] - top
            likelihood = math.exp(log) if log > -700 else 0.0
        m.logs[substate], m.likelihoods[substate] = log, likelihood
    return top > -math.inf


@internal
def weigh_open_step(m: Memory, track: int, remaining: float) -> None:
    """Steps the belief on all that the open step has, as though the held values lasted for the `remaining` seconds.

    Values that each rule out some states can together rule out all, as when a sure sensor changes in mid-step.
    Then the values now held count alone; failing that, only the `each` readings; failing that, nothing.
    """
    evidence, gathered = m.evidence, m.gathered[track]
    for attempt in range(4):
        for state in range(len(evidence)):
            evidence[state] = gathered[EACH, state] if attempt < 3 else 0.0
            if attempt == 0:
                evidence[state] += gathered[LATEST, state]
        if attempt == 1 or (attempt == 0 and (remaining > 0 or not m.rules[0].step)):
            add_standing(m, track, evidence, m.rules[0].step if attempt else remaining, False)
        if m.rules[0].learning:
            learn(m, PREDICT, track, 0)
        if step_belief(m, track):
            return


@internal
def is_possible(m: Memory, track: int) -> bool:
    """Whether the reading in hand leaves any state possible, beside the values that it does not replace."""
    evidence, sure = m.evidence, False
    for state in range(len(evidence)):
        evidence[state] = 0.0
    for source in range(len(m.inputs)):
        if m.entry_statuses[0, source] == VALUE:
            add_weighted(evidence, m.entry_logs[0, source], 1.0)
    for state in range(len(evidence)):
        sure |= evidence[state] == -math.inf
    if not sure:
        return True
    add_weighted(evidence, m.gathered[track, EACH], 1.0)
    for source in range(len(m.inputs)):
        replaced = m.entry_statuses[0, source] == VALUE or m.entry_statuses[0, source] == NO_VALUE
        if m.inputs[source].latest and m.holds[track, source].status == HELD and not replaced:
            add_weighted(evidence, m.said[track, source], 1.0)
    return step_belief(m, track)
