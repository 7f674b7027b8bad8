"""Live Bayesian posteriors, Viterbi decoding and search grids."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream.api.discrete import HMM as HMM
    from stream.api.discrete import Posterior as Posterior
    from stream.api.fitting import fit as fit
    from stream.api.fitting import model_arrays as model_arrays
    from stream.api.from_hmmlearn import from_hmmlearn as from_hmmlearn
    from stream.api.search import SearchGrid as SearchGrid
    from stream.config.loading import load_config as load_config
    from stream.config.loading import parse_config as parse_config
    from stream.engine.engine import Engine as Engine
    from stream.errors import BeliefstreamError as BeliefstreamError
    from stream.errors import ConfigError as ConfigError
    from stream.inference.chains.sequences import forward as forward
    from stream.inference.chains.sequences import viterbi as viterbi
    from stream.inference.chains.smoothing import smooth as smooth
    from stream.readings.messages import Message as Message

# Names load on first use, so that the command starts without numba.
_HOMES = {
    "BeliefstreamError": "stream.errors",
    "ConfigError": "stream.errors",
    "Engine": "stream.engine.engine",
    "HMM": "stream.api.discrete",
    "Message": "stream.readings.messages",
    "Posterior": "stream.api.discrete",
    "SearchGrid": "stream.api.search",
    "fit": "stream.api.fitting",
    "forward": "stream.inference.chains.sequences",
    "from_hmmlearn": "stream.api.from_hmmlearn",
    "load_config": "stream.config.loading",
    "model_arrays": "stream.api.fitting",
    "parse_config": "stream.config.loading",
    "smooth": "stream.inference.chains.smoothing",
    "viterbi": "stream.inference.chains.sequences",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'stream' has no attribute {name!r}")
    globals()[name] = getattr(import_module(_HOMES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
