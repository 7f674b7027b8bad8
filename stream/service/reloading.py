"""Whether a new config can take the place of the running one."""

from stream.config.packed import PackedConfig
from stream.config.root import Config
from stream.engine.engine import Engine
from stream.errors import ConfigError
from stream.estimators.kinds import kind_of
from stream.inference.jit.paging import unmap_compiler

_FIXED = ("broker", "store", "prefix", "instance")
"""The connection, with its will, and the open store outlast a reload."""


def prepare(running: Config, kept: PackedConfig, config: Config) -> PackedConfig:
    """Does all that can fail or take long while the old config still runs. Raises `ConfigError`."""
    if changed := [key for key in _FIXED if getattr(running, key) != getattr(config, key)]:
        raise ConfigError(f"a change of {' and '.join(changed)} needs a restart")
    keeping = PackedConfig.of(config)
    if keeping != kept:
        Engine(config)
        for estimator in config.estimators.values():
            kind_of(estimator).warm_up()
        unmap_compiler()
    return keeping
