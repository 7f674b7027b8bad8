"""Imports follow the layers in docs/architecture.md."""

import ast
from pathlib import Path

ROOT = Path(__file__).parent.parent
LAYERS = [
    ["errors", "logs"],
    ["inference"],
    ["config"],
    ["readings"],
    ["estimators"],
    ["engine"],
    ["recordings"],
    ["mqtt"],
    ["store"],
    ["service", "recorder"],
    ["learning", "check", "integrations"],
    ["api"],
    ["dashboard"],
    ["cli"],
]
DEPTHS = {package: depth for depth, layer in enumerate(LAYERS) for package in layer}
ENTRY_POINTS = {"__init__", "__main__", "spark"}
IO_MODULES = {"asyncio", "socket", "sqlite3", "time", "aiomqtt", "paho"}


def imports(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def files_of(*packages):
    return [
        file for name in packages for file in (*ROOT.glob(f"stream/{name}.py"), *ROOT.glob(f"stream/{name}/**/*.py"))
    ]


def imported_by(files, forbidden):
    return sorted(
        {
            (str(file.relative_to(ROOT)), ".".join(name[:3]))
            for file in files
            for name in imports(file)
            if forbidden(name)
        }
    )


def test_every_package_has_a_layer():
    found = {path.stem for path in ROOT.glob("stream/*.py")} | {path.parent.name for path in ROOT.glob("stream/*/*.py")}
    assert found == DEPTHS.keys() | ENTRY_POINTS


def test_a_package_imports_only_earlier_layers():
    wrong = []
    for package, depth in DEPTHS.items():
        allowed = {package, *(other for other in DEPTHS if DEPTHS[other] < depth)}
        wrong += imported_by(
            files_of(package), lambda name, allowed=allowed: name[0] == "stream" and name[1] not in allowed
        )
    assert wrong == []


def test_mqtt_knows_nothing_of_estimators():
    assert imported_by(files_of("mqtt"), lambda name: name[0] == "stream" and name[1] in ("estimators", "engine")) == []


def test_the_engine_has_no_socket_store_or_clock():
    assert imported_by(files_of("engine", "estimators"), lambda name: name[0] in IO_MODULES) == []


def test_the_engine_and_the_service_know_no_kind():
    kinds = [["stream", package, kind] for package in ("estimators", "config") for kind in ("discrete", "search")]
    assert imported_by(files_of("engine", "service", "check"), lambda name: name[:3] in kinds) == []


def test_simulators_stand_alone_and_only_the_command_line_uses_them():
    assert imported_by(ROOT.glob("simulators/**/*.py"), lambda name: name[0] == "stream") == []
    assert imported_by(files_of(*DEPTHS.keys() - {"cli"}), lambda name: name[0] == "simulators") == []
