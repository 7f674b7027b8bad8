from itertools import product

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import minimize

from stream.estimators.search.maps.effort import allocate_effort
from stream.inference.planning.allocation import allocate, allocate_moving
from tests.inference.planning.maps import bell, snapshot


def success(probability, effort, rate=1.0):
    return (probability * -np.expm1(-rate * effort)).sum()


def best_by_optimiser(objective, size, constraints):
    equalities = [{"type": "eq", "fun": constraint} for constraint in constraints]
    start, bounds = np.full(size, 0.1), [(0, None)] * size
    return -minimize(lambda x: -objective(x), start, bounds=bounds, constraints=equalities, tol=1e-13).fun


def test_two_cells():
    probability = np.array([2 / 3, 1 / 3])
    effort = allocate(probability, 4)
    assert effort == approx([2.346574, 1.653426], abs=1e-6)
    assert success(probability, effort) == approx(0.872405, abs=1e-6)


@pytest.mark.parametrize("length", [2_000, 50_000])
def test_circular_normal(length):
    belief = snapshot(bell(200, sigma=300))
    spread = np.sqrt(length * 40 / (np.pi * 300**2))
    allocation = allocate_effort(belief, belief.sweepers["eye"], length, 0, 1)
    assert allocation.success == approx(1 - (1 + spread) * np.exp(-spread), rel=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_no_optimiser_does_better_with_uneven_rates(seed):
    rng = np.random.default_rng(seed)
    probability, rate = rng.dirichlet(np.ones(7)), rng.uniform(0.1, 2, 7)
    probability[0] = rate[1] = 0
    effort = allocate(probability, 3, rate)
    best = best_by_optimiser(lambda x: success(probability, x, rate), 7, [lambda x: x.sum() - 3])
    assert effort.sum() == approx(3) and effort.min() == 0
    assert success(probability, effort, rate) == approx(best, abs=1e-7)


def test_no_effort_or_nothing_to_find():
    assert not allocate(np.array([0.5, 0.5]), 0).any()
    assert not allocate(np.zeros(3), 5).any()


def by_matrix(probability, efforts, moves, **options):
    """Each way through the cells is a hypothesis. The last cell, -1, is for a target that has escaped."""
    count = len(probability)
    moves = np.pad(moves, (0, 1))
    moves[:, -1] = 1 - moves.sum(1)
    ways = np.array(list(product([*range(count), -1], repeat=len(efforts)))).T
    weights = np.append(probability, 0)[ways[0]] * moves[ways[:-1], ways[1:]].prod(0)
    return allocate_moving(weights, list(ways), efforts, np.ones(count), **options)


def test_browns_iteration_beats_the_myopic_plan():
    probability, moves = np.array([0.4, 0.3, 0.3]), np.array([[0, 1, 0], [0, 1, 0], [0, 0, 1.0]])
    assert by_matrix(probability, [1, 1], moves, rounds=1)[1] == approx(0.594117, abs=1e-6)
    assert by_matrix(probability, [1, 1], moves)[1] == approx(0.634762, abs=1e-6)


def test_browns_iteration_is_optimal_when_the_target_can_escape():
    rng = np.random.default_rng(1)
    probability, moves = rng.dirichlet(np.ones(4)), rng.dirichlet(np.ones(5) / 2, 4)[:, :4]

    def found(efforts):
        unfound, total = probability, 0
        for effort in efforts.reshape(3, 4):
            total += success(unfound, effort)
            unfound = unfound * np.exp(-effort) @ moves
        return total

    plan, reported = by_matrix(probability, [1, 1, 1], moves, tolerance=1e-13, rounds=1000)
    best = best_by_optimiser(found, 12, [lambda x: x.reshape(3, 4).sum(1) - 1])
    assert reported == approx(found(np.array(plan))) == approx(best, abs=1e-6)
