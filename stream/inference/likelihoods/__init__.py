"""How likely a value is in each state: arrays of values in, log likelihoods out, values by states."""
