import os
import subprocess
import sys

import pytest

SCRIPT = """
from contextlib import suppress
from stream.cli.main import main

with suppress(SystemExit):
    main(["check", "--help"])
import numpy
from threadpoolctl import threadpool_info

print(max(pool["num_threads"] for pool in threadpool_info()))
"""


@pytest.mark.skipif(os.cpu_count() < 2, reason="it takes two cores")
@pytest.mark.parametrize(("settings", "threads"), [({}, "1"), ({"OPENBLAS_NUM_THREADS": "2"}, "2")])
def test_the_command_keeps_blas_to_one_thread_unless_told_otherwise(settings, threads):
    environment = {key: value for key, value in os.environ.items() if not key.endswith("_NUM_THREADS")} | settings
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment, text=True).split()[-1] == threads
