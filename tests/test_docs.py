"""Runs the examples in the manual, each page in an empty folder.

- A block whose first line is `# file: NAME` is written to that file.
- A `yaml` block with `estimators:` must be a valid config.
- A `python` block is run. Those on one page share their names.
- In a `console` block each `$ ` line is run, and the lines after it must be in its output. `...` stands for any text.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from stream import parse_config

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def run_console(block):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for example in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
        command, *expected = example.replace("\\\n", "").splitlines()
        done = subprocess.run(
            ["bash", "-c", command], env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        refusal = any(line.startswith("beliefstream: ") for line in expected)
        assert done.returncode == (2 if refusal else 0), done.stdout
        printed = " ".join(done.stdout.split())
        for line in expected:
            pattern = ".*?".join(re.escape(" ".join(part.split())) for part in line.split("..."))
            assert re.search(pattern, printed), f"{command}\ndid not print: {line}\n{done.stdout[:3000]}"


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, block in BLOCK.findall(page.read_text()):
        if file := re.match(r"# file: (\S+)\n", block):
            Path(file[1]).write_text(block[file.end() :])
        if language == "yaml" and re.search(r"^estimators:", block, re.MULTILINE):
            for variable in re.findall(r"\$\{(\w+)\}", block):
                monkeypatch.setenv(variable, "a-long-example-secret")
            assert parse_config(block, tmp_path, name=page.name).estimators
        elif language == "python":
            exec(compile(block, page.name, "exec"), names)
        elif language == "console":
            run_console(block)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
