"""A belief on square cells: priors, looks, sweeps, drift, and its peaks."""
