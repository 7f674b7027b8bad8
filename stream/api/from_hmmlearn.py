"""A fitted hmmlearn model as an estimator's config. It goes by the model's attributes, and needs no hmmlearn."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream.api.fitting import column_names
from stream.errors import BeliefstreamError

_LEAST_MEAN = 1e-300


def from_hmmlearn(
    model: Any,
    states: Sequence[str] | None = None,
    fields: Sequence[str] | None = None,
    symbols: Sequence[str] | None = None,
    **keys: Any,
) -> dict[str, Any]:
    """For a `CategoricalHMM`, `GaussianHMM` or `PoissonHMM`. Nothing is rounded, so it decodes the same.

    States and symbols are numbered from 0, and the fields are x, or x0, x1 and so on, unless they are named here.
    Other `keys`, such as `topic`, go into the config.
    """
    classes = {kind.__name__ for kind in type(model).__mro__}
    if not classes & {"CategoricalHMM", "GaussianHMM", "PoissonHMM"}:
        raise BeliefstreamError(f"a {type(model).__name__} is not a CategoricalHMM, a GaussianHMM or a PoissonHMM")
    learned = "emissionprob_" if "CategoricalHMM" in classes else "means_" if "GaussianHMM" in classes else "lambdas_"
    if not all(hasattr(model, name) for name in ("startprob_", "transmat_", learned)):
        raise BeliefstreamError(f"the {type(model).__name__} has not been fitted")
    table = np.asarray(getattr(model, learned), float)
    names = _named("states", states, [str(state) for state in range(len(table))])
    columns = _named("fields", fields, column_names(1 if learned == "emissionprob_" else table.shape[1]))
    inputs: dict[str, Any]
    if learned == "emissionprob_":
        words = _named("symbols", symbols, [str(symbol) for symbol in range(table.shape[1])])
        inputs = {columns[0]: {"categorical": _keyed(names, [_keyed(words, row) for row in table.tolist()])}}
    elif learned == "lambdas_":
        means = np.maximum(table, _LEAST_MEAN).T.tolist()
        inputs = _keyed(columns, [{"poisson": _keyed(names, [{"mean": mean} for mean in own])} for own in means])
    else:
        inputs = _gaussians(names, columns, table, _covariances(model, *table.shape))
    rows = [{name: p for name, p in _keyed(names, row).items() if p} for row in np.asarray(model.transmat_).tolist()]
    return {
        "kind": "hmm",
        "topic": "readings/{entity}",
        "states": _keyed(names, np.asarray(model.startprob_).tolist()),
        # A state that training never left has a row of zeros.
        "transitions": {name: row or {name: 1.0} for name, row in _keyed(names, rows).items()},
        "inputs": inputs,
    } | keys


def _covariances(model: Any, states: int, fields: int) -> Any:
    if not hasattr(model, "n_features"):
        # hmmlearn needs it to give `covars_`, and sets it only when a model built by hand is first used.
        model.score(np.zeros((1, fields)))
    full = np.asarray(model.covars_)
    return full[:: len(full) // states]  # a fitted spherical model repeats each state's for every field


def _gaussians(names: list[str], columns: list[str], means: Any, covariances: Any) -> dict[str, Any]:
    sds = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
    correlations = covariances / sds[:, :, None] / sds[:, None, :]
    if not (correlations * (1 - np.eye(len(columns)))).any():
        by_column = np.stack([means.T, sds.T], axis=-1).tolist()
        return _keyed(
            columns, [{"gaussian": _keyed(names, [_keyed(("mean", "sd"), pair) for pair in own])} for own in by_column]
        )
    parameters = zip(means.tolist(), sds.tolist(), correlations.tolist(), strict=True)
    joint = [_keyed(("mean", "sd", "correlation"), own) for own in parameters]
    return {"together": {"fields": columns, "joint_gaussian": _keyed(names, joint)}}


def _named(what: str, given: Sequence[str] | None, default: list[str]) -> list[str]:
    if given is not None and not len(given) == len(set(given)) == len(default):
        raise BeliefstreamError(f"the model has {len(default)} {what}, so it needs as many different names")
    return default if given is None else [str(name) for name in given]


def _keyed(keys: Sequence[str], values: Sequence[Any]) -> dict[str, Any]:
    return dict(zip(keys, values, strict=True))
