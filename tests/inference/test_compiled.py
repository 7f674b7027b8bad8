import os
import subprocess
import sys

import pytest

from stream.inference.jit.compiled import inlined, internal, no_alloc

SCRIPT = """
import stream.inference
from stream.inference.jit.compiled import on_first_compile

stream.inference.__path__.append(".")
on_first_compile(lambda: print("compiling"))
from stream.inference.caller import doubled

print(doubled(1))
"""
WARMED = """
import gc
from numba.core.dispatcher import Dispatcher
from stream.estimators.discrete import warm
from tests.examples import OVEN, config_of
from tests.support import replay

def loaded():
    kernels = [each for each in gc.get_objects() if isinstance(each, Dispatcher)]
    return {(kernel.__name__, kinds) for kernel in kernels for kinds in kernel.signatures}

warm()
before = loaded()
rate = OVEN["inputs"]["load"] | {"field": "load", "rate": {}}
for model in (OVEN, OVEN | {"inputs": {"rise": rate}, "availability": "up/{entity}"}):
    assert replay(config_of(model), [("oven/a", {"load": 1})] * 9).on("e/a/segments")
print(sorted(name for name, _ in loaded() - before))
"""
CALLER = """
from stream.inference.callee import plus
from stream.inference.jit.compiled import no_alloc

@no_alloc
def doubled(x):
    return 2 * plus(x)
"""
CALLEE = """
from stream.inference.jit.compiled import internal

@internal
def plus(x):
    return x + {}
"""
OVERRUN = """
import numpy as np
from stream.inference.jit.compiled import inlined, no_alloc

@inlined
def fourth(values):
    return values[3]

@no_alloc
def outer(values):
    return fourth(values)

outer(np.zeros(3))
"""
READ_ONLY = """
import tempfile

def refuse(*_, **__):
    raise PermissionError

tempfile.TemporaryFile = refuse  # numba's test of a folder; permissions would not stop root
"""
HELPER = """
import stream.inference

stream.inference.__path__.append(".")
from stream.inference.caller import doubled

def warm_up():
    doubled(1)
"""
ELSEWHERE = """
import helper
from stream.inference.jit.elsewhere import warm_up_elsewhere

warm_up_elsewhere(helper.warm_up)
print("loaded" if helper.doubled.stats.cache_hits else "compiled")
"""
UNMAPPED = """
import psutil
from stream.inference.jit.compiled import kernel
from stream.inference.jit.paging import unmap_compiler

def resident():
    return sum(each.rss for each in psutil.Process().memory_maps() if "libllvmlite" in each.path)

before = resident()
unmap_compiler()
print(resident() / before, kernel(lambda x: x + 2)(1))
"""
NO_PROCESSES = "import sys; sys.executable = 'missing'\n"
NEWER_NUMBA = """
from numba.core import caching, cpu
from stream.inference.jit import compiled, pipeline

pipeline._LIBRARY_INTERNALS = ("_renamed",)
compiled.resolve_name = lambda _: object()
caching.IndexDataCacheFile.__init__ = lambda *_, **__: None
"""


@pytest.fixture
def run(tmp_path):
    def run(addend=1, before="", after=""):
        (tmp_path / "callee.py").write_text(CALLEE.format(addend))
        command = [sys.executable, "-B", "-c", before + SCRIPT + after]
        environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    (tmp_path / "caller.py").write_text(CALLER)
    return run


def test_a_kernel_is_cached_until_its_files_are_damaged_or_a_callee_in_another_file_changes(tmp_path, run):
    assert run() == ["compiling", "4"]
    for suffix in "nbi", "nbc":
        (file,) = tmp_path.glob(f"__pycache__/*.{suffix}")
        file.write_bytes(b"")
        assert run() == ["compiling", "4"]
    assert [run(), run(2)] == [["4"], ["compiling", "6"]]


@pytest.mark.parametrize("before", [READ_ONLY, NEWER_NUMBA], ids=["read-only", "newer numba"])
def test_a_kernel_runs_without_a_cache(tmp_path, run, before):
    assert run(before=before) == ["compiling", "4"]
    assert not list(tmp_path.glob("**/*.nbi"))


def test_a_function_is_not_inlined_just_because_its_caller_is():
    """Whole trees of calls would be copied into each other, and take several times as long to compile."""
    callee = internal(lambda x: x + 1)
    caller = inlined(lambda x: 2 * callee(x))
    assert no_alloc(lambda x: caller(x))(1) == 4
    (compiled,) = callee.overloads.values()
    assert "alwaysinline" not in str(compiled.library._get_module_for_linking())


@pytest.mark.parametrize(("before", "how"), [("", "loaded"), (NO_PROCESSES, "compiled"), (READ_ONLY, "compiled")])
def test_another_process_compiles_if_it_can(tmp_path, run, before, how):
    (tmp_path / "helper.py").write_text(HELPER)
    assert run(before=before + ELSEWHERE) == [how, "4"]
    assert bool(list(tmp_path.glob("**/*.nbi"))) == (before != READ_ONLY)


def test_bounds_checking_reaches_internal_functions(tmp_path):
    """Or `make test-bounds` would pass whatever the kernels did."""
    (tmp_path / "overrun.py").write_text(OVERRUN)
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "0"}
    assert (
        "IndexError"
        in subprocess.run(
            [sys.executable, "overrun.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
        ).stderr
    )


def test_nothing_is_left_to_load_after_warming():
    assert subprocess.run([sys.executable, "-c", WARMED], capture_output=True, text=True, check=True).stdout == "[]\n"


def test_a_cached_kernel_can_be_compiled_into_a_new_caller(tmp_path, run):
    """Its bitcode is parsed only then."""
    run()
    calling = "from stream.inference.jit.compiled import no_alloc\nprint(no_alloc(lambda x: 1 + doubled(x))(1))"
    assert run(after=calling) == ["4", "compiling", "5"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_compiler_leaves_memory_and_comes_back_when_it_is_needed(run):
    *_, share, compiled = run(after=UNMAPPED)
    assert float(share) < 0.2
    assert compiled == "3"
