"""Imports follow the layers in docs/architecture.md."""

import ast
from pathlib import Path

ROOT = Path(__file__).parent.parent
LAYERS = ["errors", "inference", "config", "readings", "estimators", "engine"]
IO_MODULES = {"asyncio", "socket", "sqlite3", "time", "aiomqtt", "paho"}


def imports(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.split(".")


def files_of(layer):
    return [*ROOT.glob(f"stream/{layer}.py"), *ROOT.glob(f"stream/{layer}/**/*.py")]


def test_no_layer_imports_a_later_one():
    wrong = [
        (file.name, name)
        for depth, layer in enumerate(LAYERS)
        for file in files_of(layer)
        for name in imports(file)
        if name[0] == "simulators" or (name[0] == "stream" and (name[1:] or [""])[0] not in LAYERS[: depth + 1])
    ]
    assert wrong == []


def test_the_engine_has_no_socket_store_or_clock():
    files = files_of("engine") + files_of("estimators")
    assert [(file.name, name) for file in files for name in imports(file) if name[0] in IO_MODULES] == []


def test_simulators_stand_alone():
    assert [
        file.name for file in ROOT.glob("simulators/**/*.py") for name in imports(file) if name[0] == "stream"
    ] == []
