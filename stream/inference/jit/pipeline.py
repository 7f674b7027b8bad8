"""numba's compiler, less the work that our kernels do not need."""

from types import SimpleNamespace
from typing import Any

from numba.core import codegen, compiler

# They serve closures, `with`, array expressions and reference counts.
_PASSES_FOR_ALLOCATING = {"with_lifting", "inline_closure_likes", "nopython_rewrites", "ir_legalization"}
_LIBRARY_INTERNALS = ("_optimize_final_module", "_finalize_final_module")


class Compiler(compiler.Compiler):  # type: ignore[misc]
    """For any kernel."""

    def compile_extra(self, function: Any) -> Any:
        return super().compile_extra(function)

    # CPython maps and unmaps a block of its stack at each call across the block's end, which costs numba's deep
    # recursion a sixth of its time. A frame that claims to be large brings a block with room to spare.
    compile_extra.__code__ = compile_extra.__code__.replace(co_stacksize=2**14)


class NoAllocCompiler(Compiler):
    """For a kernel that makes no arrays."""

    def define_pipelines(self) -> list[Any]:
        pipelines: list[Any] = super().define_pipelines()
        for pipeline in pipelines:
            pipeline.passes = [each for each in pipeline.passes if each[0].name() not in _PASSES_FOR_ALLOCATING]
            pipeline.finalize()
        return pipelines


class InternalCompiler(NoAllocCompiler):
    """Leaves optimising and machine code to the kernel that a function ends up in.

    numba would do both for each one, together with all that it calls, and then again for each of its callers.
    """

    def compile_extra(self, function: Any) -> Any:
        if all(hasattr(_Library, name) for name in _LIBRARY_INTERNALS):
            self.state.library = _LibraryForLinking(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


_Library: Any = getattr(codegen, "JITCodeLibrary", object)


class _LibraryForLinking(_Library):  # type: ignore[misc]
    codegen = SimpleNamespace(set_env=lambda *_: None)

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
