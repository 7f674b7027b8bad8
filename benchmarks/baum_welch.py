"""One iteration of Baum-Welch on a Gaussian HMM, against both of hmmlearn's implementations, from the same start."""

from itertools import islice

import numpy as np
from hmmlearn.hmm import GaussianHMM
from threadpoolctl import threadpool_limits

from benchmarks.harness import best_time, options, print_table
from stream.inference.chains.baum_welch import baum_welch
from stream.inference.likelihoods.densities import Gaussian

ITERATIONS = 10


def sample(states, steps, rng):
    path = np.cumsum((rng.random(steps) < 0.05) * rng.integers(1, states, steps)) % states
    return 2.0 * path + rng.normal(size=steps)


def first_guess(states):
    matrix = 0.8 * np.eye(states) + 0.2 / states
    return np.full(states, 1 / states), matrix, 2.0 * np.arange(states) + 0.6, np.full(states, 1.5)


def ours(values, states):
    """The log likelihood of the last model but one, which is what hmmlearn reports too."""
    initial, matrix, mean, sd = first_guess(states)

    def relearn(smoothed):
        return Gaussian.estimate(values, smoothed, 1e-3).log_likelihoods(values)

    logs, bounds = Gaussian(mean, sd).log_likelihoods(values), np.array([0, len(values)])
    for iteration in islice(baum_welch(initial, matrix, logs, bounds, relearn), ITERATIONS):
        log_likelihood = iteration.log_likelihood
    relearn(iteration.smoothed)
    return log_likelihood


def theirs(values, states, implementation):
    model = GaussianHMM(states, n_iter=ITERATIONS, tol=-np.inf, init_params="", implementation=implementation)
    model.startprob_, model.transmat_, mean, sd = first_guess(states)
    model.means_, model.covars_ = mean[:, None], np.square(sd)[:, None]
    return model.fit(values[:, None]).monitor_.history[-1]


def compare(states, steps, repeats):
    values = sample(states, steps, np.random.default_rng(states))
    runs = [lambda: ours(values, states), *(lambda way=way: theirs(values, states, way) for way in ("log", "scaling"))]
    reached = [run() / steps for run in runs]
    assert np.ptp(reached) < 1e-3, reached
    own, *others = (1000 * best_time(run, repeats) / ITERATIONS for run in runs)
    times = (f"{other:.1f} ({other / own:.1f}x)" for other in others)
    return [states, f"{steps:,}", f"{own:.2f}", *times, f"{reached[0]:.5f}", f"{reached[1]:.5f}"]


def main():
    quick = options(__doc__).parse_args().quick
    sizes = [(2, 100_000), (4, 100_000), (8, 50_000), (16, 20_000)]
    with threadpool_limits(1):
        rows = [compare(states, steps // 5 if quick else steps, 1 if quick else 3) for states, steps in sizes]
    headers = ["states", "steps", "ms an iteration", "hmmlearn, log (its default)", "hmmlearn, scaling"]
    print_table([*headers, "log likelihood a step", "hmmlearn's"], rows)


if __name__ == "__main__":
    main()
