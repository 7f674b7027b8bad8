"""Fills numba's cache by running the start of every scenario, so that the service never waits for the compiler."""

import os
import sys
from contextlib import redirect_stdout
from tempfile import TemporaryDirectory

from simulators import SCENARIOS
from stream.cli.main import main
from stream.estimators.discrete import warm

warm()
with TemporaryDirectory() as folder, open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):
    for name, scenario in SCENARIOS.items():
        feed = f"{folder}/{name}.jsonl"
        simulate = ["simulate", name, "--duration", str(100 * scenario.interval), "--output", feed]
        if main(simulate) or main(["replay", str(scenario.config_file()), feed]):
            sys.exit(1)
