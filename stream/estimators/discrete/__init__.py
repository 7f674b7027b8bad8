"""What posteriors and HMMs share, which is nearly everything: a posterior is the chain that does not move."""


def warm() -> None:
    """Loads every kernel that a posterior or HMM may need, or compiles those that are not in the cache."""
    from stream.estimators.discrete.warmup import warm_up

    warm_up()
