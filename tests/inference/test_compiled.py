import subprocess
import sys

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


def test_a_kernel_is_cached_until_a_callee_in_another_file_changes(tmp_path):
    def run(addend):
        (tmp_path / "callee.py").write_text(CALLEE.format(addend))
        command = [sys.executable, "-B", "-c", SCRIPT]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout.split()

    (tmp_path / "caller.py").write_text(CALLER)
    assert [run(1), run(1), run(2)] == [["compiling", "4"], ["4"], ["compiling", "6"]]


def test_nothing_is_left_to_load_after_warming():
    assert subprocess.run([sys.executable, "-c", WARMED], capture_output=True, text=True, check=True).stdout == "[]\n"
