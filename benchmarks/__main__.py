"""Runs every timing in docs/performance.md, one after another. Each checks that the two sides' answers agree."""

import subprocess
import sys

from benchmarks.harness import options

TIMINGS = [
    "mqtt",
    "estimators",
    "latency",
    "formats",
    "replay",
    "kernels",
    "entities",
    "learning",
    "growth",
    "footprint",
    "startup",
    "pauses",
    "disk",
    "search_updates",
    "drift",
    "plan_latency",
    "routes",
    "baum_welch",
    "dashboard",
    "history",
    "memory",
]

quick = ["--quick"] * options(__doc__).parse_args().quick
failed = []
for name in TIMINGS:
    print(f"## {name}\n", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *quick]).returncode:
        failed.append(name)
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
