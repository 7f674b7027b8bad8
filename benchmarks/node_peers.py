"""The peers in JavaScript: a Node.js script, and a Node-RED flow with the same step in a function node.

Their packages are installed into this Python environment's folder at first use, unless NODE_PATH says where they are.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.scripts import MEANS, RESULT, SD, SOURCE, STATES, STATUS, TRANSITIONS, WINDOW

AVAILABLE = bool(shutil.which("node") and shutil.which("npm"))
SOURCES = Path(__file__).parent / "node"
MODULES = Path(os.environ.get("NODE_PATH") or Path(sys.prefix, "node", "node_modules"))
MODEL = {"states": STATES, "means": MEANS.tolist(), "sd": SD, "transitions": TRANSITIONS.tolist(), "window": WINDOW}


def install():
    if not (MODULES / "node-red").exists():
        subprocess.run(["npm", "install", "--silent", "--prefix", MODULES.parent, "mqtt@5", "node-red@4"], check=True)
    os.environ["NODE_PATH"] = str(MODULES)


def script(port, _folder):
    """The command that runs it."""
    install()
    settings = {"port": port, "source": SOURCE, "result": RESULT, "status": STATUS, "model": MODEL}
    return ["node", SOURCES / "script.js", json.dumps(settings)]


def node_red(port, folder):
    """Writes the flow, and returns the command that runs it."""
    install()
    broker = {"id": "broker", "type": "mqtt-broker", "broker": "127.0.0.1", "port": port, "cleansession": True}
    broker |= {"birthTopic": STATUS, "birthPayload": "online", "birthQos": "1"}
    step = f"""const name = msg.topic.slice({len(SOURCE)});
        return {{topic: "{RESULT}" + name, payload: global.get("step")(name, msg.payload.load)}};"""
    nodes = [
        {"id": "in", "type": "mqtt in", "topic": SOURCE + "+", "qos": "1", "datatype": "json", "wires": [["step"]]},
        {"id": "step", "type": "function", "func": step, "outputs": 1, "wires": [["out"]]},
        {"id": "out", "type": "mqtt out", "qos": "0", "wires": []},
    ]
    flow = [{"id": "tab", "type": "tab"}, broker, *(node | {"z": "tab", "broker": "broker"} for node in nodes)]
    (folder / "flows.json").write_text(json.dumps(flow))
    (folder / "settings.js").write_text(
        f"""module.exports = {{
            flowFile: "flows.json", httpAdminRoot: false, httpNodeRoot: false, telemetry: {{enabled: false}},
            logging: {{console: {{level: "error"}}}},
            functionGlobalContext: {{step: require({json.dumps(str(SOURCES / "machines.js"))})({json.dumps(MODEL)})}},
        }};"""
    )
    return ["node", MODULES / "node-red" / "red.js", "--userDir", folder]


PEERS = {"Node.js script": script, "Node-RED": node_red}
