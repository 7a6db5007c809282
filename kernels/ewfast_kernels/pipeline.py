"""Numba's compiler, less the work that a first call would wait for in vain.

Numba optimises every function fully and makes machine code of it, and does both again inside each
of its callers. Here a callee is only simplified, and the outermost function does the rest once.
"""

import copy
from collections.abc import Callable
from functools import cache
from types import BuiltinFunctionType
from typing import Any

from llvmlite import binding
from numba import types
from numba.core import codegen, compiler, compiler_machinery, config, registry
from numba.core import typed_passes as typed
from numba.core import untyped_passes as untyped
from numba.core.typing import templates
from numba.extending import models, register_model

from .cache import FOREIGN
from .light import TEMPLATES

CALLEE = "_as_callee"  # the attribute of our functions that holds their options when called
COMPACT = "_is_compact"  # the attribute of a kernel whose loops are not to be unrolled
_VARIANTS: dict[tuple[Any, str], Callable[..., Any]] = {}

# All that a function needs if it allocates nothing, and has no closure, `with` or `isinstance`.
_FEW_PASSES = (
    untyped.TranslateByteCode,
    untyped.FixupArgs,
    untyped.DeadBranchPrune,
    untyped.GenericRewrites,
    untyped.ReconstructSSA,
    typed.NopythonTypeInference,
    typed.PreLowerStripPhis,
    typed.NativeLowering,
    typed.NoPythonBackend,
)


class _Outermost(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:  # setting the passes up costs more than running them
                manager, builder = self._codegen._function_pass_manager()
                manager.run(function, builder)


class _Compact(_Outermost):
    def _optimize_final_module(self) -> None:
        options = binding.create_pipeline_tuning_options(speed_level=int(config.OPT))
        options.loop_unrolling = options.loop_interleaving = options.slp_vectorization = False
        builder = binding.create_pass_builder(self._codegen._tm, options)
        manager = builder.getModulePassManager()
        manager.add_refprune_pass()
        manager.run(self._final_module, builder)


class _Callee(_Outermost):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        state, flags = self.state, self.state.flags
        kind = _Compact if hasattr(state.func_id.func, COMPACT) else _Outermost
        kind = _Callee if flags.no_cpython_wrapper and flags.no_cfunc_wrapper else kind
        state.library = kind(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        state.typingctx = _typing_context()
        state.targetctx = state.targetctx.subtarget(typing_context=state.typingctx)
        if flags.nrt:
            return [compiler.DefaultPassBuilder.define_nopython_pipeline(state)]
        manager = compiler_machinery.PassManager("nopython")
        for each in _FEW_PASSES:
            manager.add_pass(each)
        manager.finalize()
        return [manager]


class _Operator(types.Function):
    """Numba tries dozens of templates for an operator, at each use and in several passes."""

    def __init__(self, usual: Any) -> None:
        super().__init__(usual.templates)
        typed, context = super().get_call_type, registry.cpu_target.typing_context
        self._typed = cache(lambda *operands: typed(context, operands, {}))

    def get_call_type(self, context: Any, args: Any, keywords: Any) -> Any:
        return self._typed(*args)


@cache
def _typing_context() -> Any:
    """Numba's, with our own types for callees, operators and a few built-in functions."""
    usual = registry.cpu_target.typing_context
    operator_for = cache(_Operator)

    def is_operator(value: Any) -> bool:
        return isinstance(value, BuiltinFunctionType) and value.__module__ == "_operator"

    def resolve_value_type(value: Any) -> Any:
        if hasattr(function := getattr(value, "py_func", value), CALLEE):
            return _callee(_first_of_its_name(function))
        kind = usual.resolve_value_type(value)
        if light := TEMPLATES.get(getattr(kind, "typing_key", None)):
            return types.Function((light, *kind.templates))
        return operator_for(kind) if is_operator(value) else kind

    def resolve_function_type(function: Any, args: Any, keywords: Any) -> Any:
        kind = resolve_value_type(function) if is_operator(function) else function
        return usual.resolve_function_type(kind, args, keywords)

    context = copy.copy(usual)
    context.resolve_value_type = resolve_value_type
    context.resolve_function_type = resolve_function_type
    return context


register_model(_Operator)(models.OpaqueModel)


def _first_of_its_name(function: Callable[..., Any]) -> Callable[..., Any]:
    """Factories often make the same variant again. Its name says so, unless it is foreign."""
    name = function.__qualname__
    return (
        function if FOREIGN in name else _VARIANTS.setdefault((function.__code__, name), function)
    )


@cache
def _callee(function: Callable[..., Any]) -> Any:
    """The type of `function` in compiled code. Typing a call compiles it."""
    target = registry.cpu_target

    @cache
    def compiled(*kinds: Any) -> Any:
        flags = target.options.parse_as_flags(compiler.Flags(), getattr(function, CALLEE))
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.enable_pyobject = False
        contexts = target.typing_context, target.target_context
        result = compiler.compile_extra(*contexts, function, kinds, None, flags, {}, None, Pipeline)
        target.target_context.insert_user_function(result.library, result.fndesc, [result.library])
        return result

    class Template(templates.AbstractTemplate):
        key = function

        def generic(self, args: Any, keywords: Any) -> Any:
            return None if keywords else compiled(*args).signature

        def get_impl_key(self, sig: Any) -> Any:
            return compiled(*sig.args).library

    return types.Function(Template)
