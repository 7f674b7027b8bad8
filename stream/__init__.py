"""Live Bayesian posteriors, Viterbi decoding and search grids."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream.config.loading import load_config as load_config
    from stream.config.loading import parse_config as parse_config
    from stream.engine import Engine as Engine
    from stream.errors import BeliefstreamError as BeliefstreamError
    from stream.errors import ConfigError as ConfigError
    from stream.estimators.discrete.library import HMM as HMM
    from stream.estimators.discrete.library import Posterior as Posterior
    from stream.estimators.search.library import SearchGrid as SearchGrid
    from stream.inference.sequences import forward as forward
    from stream.inference.sequences import viterbi as viterbi
    from stream.inference.smoothing import smooth as smooth
    from stream.learning.from_hmmlearn import from_hmmlearn as from_hmmlearn
    from stream.learning.library import fit as fit
    from stream.learning.library import model_arrays as model_arrays
    from stream.readings.messages import Message as Message

# Names load on first use, so that the command starts without numba.
_HOMES = {
    "BeliefstreamError": "stream.errors",
    "ConfigError": "stream.errors",
    "Engine": "stream.engine",
    "HMM": "stream.estimators.discrete.library",
    "Message": "stream.readings.messages",
    "Posterior": "stream.estimators.discrete.library",
    "SearchGrid": "stream.estimators.search.library",
    "fit": "stream.learning.library",
    "forward": "stream.inference.sequences",
    "from_hmmlearn": "stream.learning.from_hmmlearn",
    "load_config": "stream.config.loading",
    "model_arrays": "stream.learning.library",
    "parse_config": "stream.config.loading",
    "smooth": "stream.inference.smoothing",
    "viterbi": "stream.inference.sequences",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'stream' has no attribute {name!r}")
    globals()[name] = getattr(import_module(_HOMES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
