"""A belief on square cells: priors, looks, sweeps, and its peaks."""
