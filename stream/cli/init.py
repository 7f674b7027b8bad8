"""`init`: a config to start from."""

import argparse
import shlex
from pathlib import Path

from simulators import SCENARIOS
from simulators.base import CONFIGS
from stream.errors import BeliefstreamError

_HEADER = """\
broker: mqtt://localhost:1883        # or mqtts://user:password@host; also ws and wss
"""


def configure(parser: argparse.ArgumentParser) -> None:
    examples = sorted(path.stem for path in CONFIGS.glob("*.yaml"))
    parser.add_argument(
        "example", nargs="?", default="washer", choices=examples, metavar="EXAMPLE", help=f"{', '.join(examples)}"
    )
    parser.add_argument(
        "file", nargs="?", type=Path, metavar="FILE", help="default: EXAMPLE.yaml; - is standard output"
    )


def run(args: argparse.Namespace) -> None:
    text = _HEADER + (CONFIGS / f"{args.example}.yaml").read_text(encoding="utf-8")
    path: Path = args.file or Path(f"{args.example}.yaml")
    if path == Path("-"):
        print(text, end="")
        return
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        advice = f"give another name, as in `beliefstream init {args.example} new.yaml`"
        raise BeliefstreamError(f"{path} already exists, and was left as it is; {advice}") from None
    for data in sorted(CONFIGS.glob(f"{args.example}-*")):  # The files that the example names.
        if data.name in text and not (copy := path.with_name(data.name)).exists():
            copy.write_bytes(data.read_bytes())
            print(f"Wrote {copy}.")
    name = shlex.quote(str(path))
    print(f"Wrote {path}. Set its broker and topics, then:")
    print(f"  beliefstream check {name}")
    print(f"  beliefstream run {name}")
    if args.example in SCENARIOS:
        print("Or try it now, with no broker:")
        print(f"  beliefstream simulate {args.example} | beliefstream replay {name} -")
