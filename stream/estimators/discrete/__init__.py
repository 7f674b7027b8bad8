"""What posteriors and HMMs share, which is nearly everything: a posterior is the chain that does not move."""


def warm() -> None:
    """Loads the kernels of every posterior and HMM, or compiles them if they are not in the cache."""
    import numpy as np

    from stream.inference.online.driver import TICK
    from stream.inference.online.models import plain_model
    from stream.inference.online.store import Store

    Store(plain_model(np.ones(1)), lambda: None).run(TICK, np.zeros(0, np.int64), 0)
