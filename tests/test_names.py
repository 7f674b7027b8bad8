"""A class can be found by its name, and says what it is."""

import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parent.parent
CLASSES = [
    (str(file.relative_to(ROOT)), node)
    for file in sorted(ROOT.glob("stream/**/*.py"))
    for node in ast.parse(file.read_text()).body
    if isinstance(node, ast.ClassDef)
]


def test_no_class_name_is_defined_twice():
    files = defaultdict(list)
    for file, node in CLASSES:
        files[node.name].append(file)
    assert "Engine" in files
    assert {name: found for name, found in files.items() if len(found) > 1} == {}


def test_every_public_class_has_a_docstring():
    assert [(file, node.name) for file, node in CLASSES if node.name[0] != "_" and not ast.get_docstring(node)] == []
