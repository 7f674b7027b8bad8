"""How many cycles the washer and dishwasher examples find in real days of power readings.

The folder holds files of the tracebase data set (Reinhardt and others, SustainIT 2012; ODbL), whose names start with
Washingmachine or Dishwasher. Each row is a day-first time, the watts over 1 s and the watts over 8 s.
"""

import json
from datetime import datetime
from itertools import groupby
from pathlib import Path

from benchmarks.harness import options, print_table
from simulators.base import CONFIGS
from stream import Engine, load_config
from stream.recordings.feed import Feed
from stream.recordings.options import ReadOptions
from stream.recordings.replay import replayed

EXAMPLES = {"Washingmachine": "washer", "Dishwasher": "dishwasher"}
COLUMNS = {"1 s": ("time", "ENERGY.Power", ""), "8 s": ("time", "", "ENERGY.Power")}
PLAIN_THRESHOLD = 5


def runs(flags):
    return sum(on for on, _ in groupby(flags))


def cycles(segments):
    """The start and end of each unbroken run of states other than off."""
    groups = [list(group) for on, group in groupby(segments, lambda each: each["state"] != "off") if on]
    return [(datetime.fromisoformat(run[0]["start"]), datetime.fromisoformat(run[-1]["end"])) for run in groups]


def measure(path, example, columns):
    config = load_config(CONFIGS / f"{example}.yaml")
    batches = list(Feed([path], config, ReadOptions(columns=columns, date_order="dmy")))
    published = [each for output in replayed(Engine(config), batches) for each in output.publications]
    decoded = cycles(json.loads(each.payload) for each in published if each.kind == "segment")
    live = runs(json.loads(each.payload)["state"] != "off" for each in published if each.kind == "estimate")
    plain = runs(message.payload["ENERGY.Power"] >= PLAIN_THRESHOLD for batch in batches for message in batch)
    minutes = ", ".join(f"{(end - start).total_seconds() / 60:.0f}" for start, end in decoded)
    return [len(decoded), minutes, live, plain]


def main():
    parser = options(__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    args = parser.parse_args()
    if not args.folder:
        print("Appliances: skipped, for want of a folder of tracebase files.\n")
        return
    rows = [
        [path.name, watts, *measure(path, example, columns)]
        for start, example in EXAMPLES.items()
        for path in sorted(args.folder.glob(f"{start}*.csv"))
        for watts, columns in COLUMNS.items()
    ]
    if not rows:
        parser.error(f"{args.folder} has no file whose name starts with {' or '.join(EXAMPLES)}")
    headers = ["day", "watts over", "cycles in segments", "minutes", "cycles in live state"]
    print_table([*headers, f"cycles by a {PLAIN_THRESHOLD} W threshold"], rows)


if __name__ == "__main__":
    main()
