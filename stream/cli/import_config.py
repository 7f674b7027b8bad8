"""`beliefstream import home-assistant FILE --base-topic T`"""

import argparse
import sys
from pathlib import Path
from typing import Any

from stream.errors import BeliefstreamError

_HINTS = """\
# broker: mqtt://user:password@host:1883    # Home Assistant's broker; the default is localhost
# home_assistant: true                      # announces the estimates to it
"""
_ADVICE = """\
Each estimate is stale until all of its inputs have been heard, and mqtt_statestream sends only changes.
Run this again with --automation for an automation that has Home Assistant send the present states."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", choices=["home-assistant"], help="what to convert from")
    parser.add_argument("file", type=Path, help="configuration.yaml, a package, or a file of binary sensors")
    parser.add_argument("--base-topic", required=True, help="the base_topic of Home Assistant's mqtt_statestream")
    parser.add_argument(
        "--automation", action="store_true", help="print instead an automation that sends the present states"
    )


def run(args: argparse.Namespace) -> None:
    from stream.config.loading import parse_config
    from stream.integrations.home_assistant.configuration import Configuration
    from stream.integrations.home_assistant.conversion import convert, sending_automation

    configuration = Configuration(args.file)
    sensors = convert(configuration, args.base_topic)
    notes = configuration.notes + [f"{sensor.name}: {note}" for sensor in sensors for note in sensor.left_out]
    for note in notes:
        print(note, file=sys.stderr)
    estimators = {sensor.name: sensor.estimator for sensor in sensors if sensor.estimator}
    if not estimators:
        raise BeliefstreamError(f"{args.file}: it has no bayesian sensor{' that can be converted' if sensors else ''}")
    # The user's own words must not be taken for an environment variable.
    body = _as_yaml({"estimators": estimators}).replace("${", "$${")
    written = "".join(f"# {' '.join(note.split())}\n" for note in notes) + _HINTS + body
    config = parse_config(written, name="the converted config")
    if args.automation:
        print(_as_yaml([sending_automation(sensors, args.base_topic, config.status_topic)]), end="")
    else:
        print(_ADVICE, file=sys.stderr)
        print(written, end="")


def _as_yaml(config: Any) -> str:
    from io import StringIO

    from ruamel.yaml import YAML

    yaml, written = YAML(typ="safe", pure=True), StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.width = 120
    yaml.dump(config, written)
    return written.getvalue()
