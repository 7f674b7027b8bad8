"""One kind of estimator a module, behind the interface in `base`."""
