"""What the benchmarks share: options, timing and tables."""

import argparse
import re
import time
from pathlib import Path

import msgspec


def options(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that it works")
    return parser


def best_time(function, repeats=5):
    """The fastest of several calls, in seconds: the one that other work disturbed least."""
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - began)
    return min(seconds)


def readme_config():
    readme = (Path(__file__).parents[1] / "README.md").read_text()
    return re.search(r"^```yaml\n(.*?)^```", readme, re.MULTILINE | re.DOTALL)[1]


def print_table(headers, rows):
    """Prints Markdown."""
    for row in (headers, ["---"] * len(headers), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def as_json(value):
    """For payloads that are kept by the thousand. Each of orjson's own results holds on to 4 kB."""
    return msgspec.json.encode(value)
