"""`stream.viterbi`, `stream.forward` and `update()` beside hmmlearn, and dynamax if it is installed."""

import importlib.util
from collections import deque
from statistics import geometric_mean

import numpy as np
from hmmlearn import _hmmc
from hmmlearn.hmm import CategoricalHMM, GaussianHMM

import stream
from benchmarks.harness import best_time, options, print_table
from stream.inference.chains.forward import run_filter
from stream.inference.chains.transitions import dense_transitions, matrix_transitions
from stream.inference.chains.viterbi import run_viterbi

STEPS = {2: 300_000, 4: 200_000, 16: 50_000, 64: 10_000, 256: 1000}


def problem(rng, states, steps):
    matrix = 0.8 * np.eye(states) + 0.2 * rng.dirichlet(np.ones(states), states)
    return np.full(states, 1 / states), matrix, -rng.exponential(2, (steps, states))


def viterbi(rng, scale):
    rows, ratios = [], []
    for states, steps in STEPS.items():
        given = problem(rng, states, steps // scale)
        assert np.isclose(stream.viterbi(*given)[1], _hmmc.viterbi(*given)[0], rtol=1e-9)
        ours, theirs = (step_time(function, given) for function in (stream.viterbi, _hmmc.viterbi))
        ratios.append(theirs / ours)
        rows.append([states, f"{ours:,.1f}", f"{theirs:,.1f}", f"{ratios[-1]:.1f}x"])
    rows.append(["geometric mean", "", "", f"{geometric_mean(ratios):.1f}x"])
    print_table(["Viterbi, states", "ours, ns a step", "hmmlearn's kernel", "times faster"], rows)


def step_time(function, given):
    return best_time(lambda: function(*given)) / len(given[2]) * 1e9


def hmmlearn_forward(initial, transitions, log_likelihoods):
    """Its scaled form, which is much the faster of its two, though it can underflow."""
    return _hmmc.forward_scaling(initial, transitions, np.exp(log_likelihoods))[0]


def forward(rng, scale):
    peers = {"hmmlearn's kernel": (hmmlearn_forward, tuple)}
    if importlib.util.find_spec("dynamax"):
        import jax
        from dynamax.hidden_markov_model import hmm_filter

        jax.config.update("jax_enable_x64", True)
        jitted = jax.jit(hmm_filter)
        peers["dynamax, jitted"] = (
            lambda *given: float(jax.block_until_ready(jitted(*given)).marginal_loglik),
            jax.device_put,
        )
    rows, ratios = [], []
    for states, steps in STEPS.items():
        given = problem(rng, states, steps // scale)
        assert all(np.isclose(peer(*given), stream.forward(*given)[1], rtol=1e-9) for peer, _ in peers.values())
        ours, theirs = step_time(stream.forward, given), [step_time(peer, load(given)) for peer, load in peers.values()]
        ratios.append(min(theirs) / ours)
        rows.append([states, *(f"{each:,.1f}" for each in (ours, *theirs)), f"{ratios[-1]:.1f}x"])
    rows.append(["geometric mean", *[""] * (len(peers) + 1), f"{geometric_mean(ratios):.1f}x"])
    print_table(["forward, states", "ours, ns a step", *peers, "times faster"], rows)


def update(rng, scale):
    initial, matrix, _ = problem(rng, 4, 0)
    gaussian, categorical = GaussianHMM(4), CategoricalHMM(4, n_features=6)
    gaussian.means_, gaussian.covars_ = 2.0 * np.arange(4)[:, None], np.full((4, 1), 1.5**2)
    categorical.emissionprob_ = rng.dirichlet(np.ones(6), 4)
    cases = {
        "gaussian": (gaussian, {state: {"mean": 2 * state, "sd": 1.5} for state in range(4)}),
        "categorical": (
            categorical,
            dict(enumerate(dict(enumerate(row)) for row in categorical.emissionprob_.tolist())),
        ),
    }
    rows = []
    for family, (peer, likelihood) in cases.items():
        peer.startprob_, peer.transmat_ = initial, matrix
        values = peer.sample(5000 // scale, random_state=0)[0][:, 0].tolist()
        model = stream.HMM(range(4), matrix, **{family: likelihood})
        ours = call_time(model.update, values)
        assert np.allclose(list(model.probabilities.values()), peer.predict_proba(np.c_[values[-500:]])[-1])
        theirs = [
            call_time(on_window(*methods), values[:300])
            for methods in ([peer.predict], [peer.predict, peer.predict_proba])
        ]
        rows.append([family, f"{ours:.2f}", *(f"{each:.0f} ({each / ours:.0f}x)" for each in theirs)])
    print_table(["one update(), 4 states", "ours, µs", "hmmlearn on the last 64: path", "path and probabilities"], rows)


def call_time(function, values):
    return best_time(lambda: deque(map(function, values), 0)) / len(values) * 1e6


def on_window(*methods):
    window = deque(maxlen=64)

    def call(value):
        window.append(value)
        column = np.array(window)[:, None]
        return [method(column)[-1] for method in methods]

    return call


def sparse(rng, scale):
    initial, _, logs = problem(rng, 1000, 1000 // scale)
    rows = []
    for pattern in ("anywhere", "to neighbours"):
        matrix = np.zeros((1000, 1000))
        for state, row in enumerate(matrix):
            targets = rng.choice(1000, 8, replace=False) if pattern == "anywhere" else (state + np.arange(-4, 4)) % 1000
            row[targets] = rng.dirichlet(np.ones(8))
        layouts = [(layout(matrix), initial, logs) for layout in (matrix_transitions, dense_transitions)]
        for name, function in (("Viterbi", run_viterbi), ("forward", run_filter)):
            assert np.isclose(*(function(*given)[1] for given in layouts), rtol=1e-9)
            few, every = (step_time(function, given) / 1000 for given in layouts)
            rows.append([f"{name}, {pattern}", f"{few:.1f}", f"{every:.1f}", f"{every / few:.0f}x"])
    print_table(["1,000 states with 8 moves each", "sparse, µs a step", "our dense path", "times faster"], rows)


def main():
    scale = 10 if options(__doc__).parse_args().quick else 1
    for part in (viterbi, forward, update, sparse):
        part(np.random.default_rng(0), scale)


if __name__ == "__main__":
    main()
