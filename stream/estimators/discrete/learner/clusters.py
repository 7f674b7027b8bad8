"""The distribution of the first input, as a few clusters in rising order, with what the other inputs were in each."""

import math

from stream.estimators.discrete.learner.memory import Learned
from stream.inference.jit.compiled import inlined, internal


@inlined
def root(value: float) -> float:
    """The scale on which levels are compared. Noise grows with the level, and this evens it out."""
    return math.copysign(math.sqrt(abs(value)), value)


@internal
def add_sample(own: Learned, slot: int, weight: float) -> None:
    """Adds `own.sample`, in which an input that has no value is NaN."""
    habits, clusters, value = own.habits[slot], own.clusters[slot], own.sample[0]
    at = 0
    while at < habits.clusters and clusters[at].mean < value:
        at += 1
    nearest = at - 1 if at == habits.clusters or (at and 2 * value < clusters[at - 1].mean + clusters[at].mean) else at
    if nearest < 0 or abs(root(value - habits.base) - root(clusters[nearest].mean - habits.base)) > habits.spacing:
        for index in range(habits.clusters, at, -1):
            _move(own, slot, index - 1, index, False)
        nearest = at
        habits.clusters += 1
        scale(own, slot, at, 0.0)
        clusters[at].mean = value
    _absorb(own, slot, nearest, weight, value, 0.0, habits.previous)
    for other in range(1, len(own.sample)):
        if not math.isnan(own.sample[other]):
            moments, said = own.moments[slot, nearest, other - 1], root(own.sample[other])
            moments[0] += weight
            moments[1] += weight * said
            moments[2] += weight * said * said
    if habits.clusters == len(clusters):
        _merge_closest(own, slot)


@internal
def scale(own: Learned, slot: int, index: int, factor: float) -> None:
    own.clusters[slot, index].weight *= factor
    for other in range(own.moments.shape[2]):
        for power in range(3):
            own.moments[slot, index, other, power] *= factor


@internal
def remove(own: Learned, slot: int, index: int) -> None:
    own.habits[slot].clusters -= 1
    for later in range(index, own.habits[slot].clusters):
        _move(own, slot, later + 1, later, False)


@internal
def _absorb(own: Learned, slot: int, index: int, weight: float, mean: float, variance: float, previous: float) -> None:
    cluster = own.clusters[slot, index]
    cluster.weight += weight
    share, apart = weight / cluster.weight, mean - cluster.mean
    cluster.mean += share * apart
    cluster.variance = (1 - share) * (cluster.variance + share * apart * apart) + share * variance
    cluster.previous = (1 - share) * cluster.previous + share * previous


@internal
def _move(own: Learned, slot: int, source: int, target: int, adding: bool) -> None:
    cluster, moments = own.clusters[slot, source], own.moments[slot]
    if adding:
        _absorb(own, slot, target, cluster.weight, cluster.mean, cluster.variance, cluster.previous)
    else:
        own.clusters[slot, target] = cluster
    for other in range(moments.shape[1]):
        for power in range(3):
            moments[target, other, power] = moments[source, other, power] + adding * moments[target, other, power]


@inlined
def _merge_closest(own: Learned, slot: int) -> None:
    habits, clusters, closest = own.habits[slot], own.clusters[slot], 0
    habits.spacing = math.inf
    for index in range(habits.clusters - 1):
        apart = root(clusters[index + 1].mean - habits.base) - root(clusters[index].mean - habits.base)
        if apart < habits.spacing:
            habits.spacing, closest = apart, index
    _move(own, slot, closest + 1, closest, True)
    remove(own, slot, closest + 1)


@internal
def weight_of(own: Learned, slot: int, first: int, end: int) -> float:
    total = 0.0
    for index in range(first, end):
        total += own.clusters[slot, index].weight
    return total


@internal
def quantile(own: Learned, slot: int, first: int, end: int, share: float) -> float:
    """Of the clusters from `first` to before `end`, each taken as evenly spread."""
    left, index = share * weight_of(own, slot, first, end), first
    while index < end - 1 and left > own.clusters[slot, index].weight:
        left -= own.clusters[slot, index].weight
        index += 1
    cluster = own.clusters[slot, index]
    return float(cluster.mean + (left / cluster.weight - 0.5) * math.sqrt(12 * cluster.variance))


@internal
def first_above(own: Learned, slot: int, value: float) -> int:
    index = 0
    while index < own.habits[slot].clusters and own.clusters[slot, index].mean <= value:
        index += 1
    return index
