import os

import pytest
import structlog
from hypothesis import HealthCheck, settings

# On a busy machine, threads that wait for each other make small matrix products far slower.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

pytest_plugins = ["tests.brokers", "tests.services"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def default_logging():
    """A command that an earlier test ran in this process may have raised the level."""
    structlog.reset_defaults()
