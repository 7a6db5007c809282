"""Numba's compiler, less the work that a first call would wait for in vain.

Numba optimises every function fully and makes machine code of it, and does both again inside each
of its callers. Here a callee is only simplified, and the outermost function does the rest once.
"""

import copy
import gc
from collections.abc import Callable
from functools import cache
from types import BuiltinFunctionType
from typing import Any

from llvmlite import binding
from numba import types
from numba.core import (
    analysis,
    codegen,
    compiler,
    compiler_machinery,
    config,
    interpreter,
    ir_utils,
    registry,
    rewrites,
    ssa,
)
from numba.core import typed_passes as typed
from numba.core import untyped_passes as untyped
from numba.core.typing import templates
from numba.extending import models, register_model

from .cache import FOREIGN
from .light import TEMPLATES
from .lowering import Lower, caller_of

CALLEE = "_as_callee"  # the attribute of our functions that holds their options when called
COMPACT = "_is_compact"  # the attribute of a kernel whose loops are not to be unrolled
_VARIANTS: dict[tuple[Any, str], Callable[..., Any]] = {}


def _rewrite(state: Any, stage: str) -> None:
    blocks = state.func_ir.blocks
    for kind in rewrites.rewrite_registry.rewrites[stage]:
        rewrite = kind(state)
        for label in blocks:
            while rewrite.match(state.func_ir, blocks[label], state.typemap, state.calltypes):
                blocks[label] = rewrite.apply()


class _Interpreter(interpreter.Interpreter):
    def post_process(self, peepholes: Any, func_ir: Any) -> Any:
        unused = interpreter.peep_hole_delete_with_exit, interpreter.peep_hole_fuse_dict_add_updates
        return super().post_process([x for x in peepholes if x not in unused], func_ir)


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Passes(typed.NativeLowering):
    """All that a function needs if it has no closure, `with` or `isinstance`.

    Numba's own passes each end by working out where every variable is alive, which none needs.
    """

    _name = "ewfast_passes"
    lowering_class = Lower

    def run_pass(self, state: Any) -> bool:
        state.func_ir = _Interpreter(state.func_id).interpret(state.bc)
        untyped.FixupArgs().run_pass(state)
        analysis.dead_branch_prune(state.func_ir, state.args)
        _rewrite(state, "before-inference")
        state.func_ir = ssa.reconstruct_ssa(state.func_ir)
        state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
        typed.NopythonTypeInference().run_pass(state)
        state.func_ir = typed.PreLowerStripPhis()._strip_phi_nodes(state.func_ir)
        state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
        super().run_pass(state)
        return typed.NoPythonBackend().run_pass(state)


class _Outermost(codegen.JITCodeLibrary):
    def finalize(self) -> None:
        """Link each callee once. LLVM takes only what is called already, so callers go first."""
        found: dict[Any, None] = {}

        def visit(libraries: list[Any]) -> None:
            for library in libraries:
                if library not in found:
                    visit(library._linking_libraries if isinstance(library, _Callee) else [])
                    found[library] = None

        visit(self._linking_libraries)
        self._linking_libraries: list[Any] = [*reversed(found)]
        super().finalize()

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration:  # or else a spilled vector may straddle cache lines
                function.attributes.add("nounwind")  # llvmlite prints no alignment on its own
                function.attributes.alignstack = 64
        super().add_ir_module(module)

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
    def finalize(self) -> None:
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
        manager = compiler_machinery.PassManager("nopython")
        manager.add_pass(_Passes)
        manager.finalize()
        return [manager]


class _Operator(types.Function):
    """Numba tries dozens of templates for an operator, at each use and in several passes."""

    def __init__(self, usual: Any) -> None:
        # An overload is slow to say that it does not suit.
        super().__init__(sorted(usual.templates, key=lambda x: hasattr(x, "_overload_func")))
        typed, context = super().get_call_type, registry.cpu_target.typing_context
        self._typed = cache(lambda *operands: typed(context, operands, {}))

    def get_call_type(self, context: Any, args: Any, keywords: Any) -> Any:
        return self._typed(*args)


@cache
def _typing_context() -> Any:
    """Numba's, with our own types for callees, operators and a few built-in functions."""
    usual = registry.cpu_target.typing_context

    def is_operator(value: Any) -> bool:
        return isinstance(value, BuiltinFunctionType) and value.__module__ == "_operator"

    def with_light(value: Any) -> Any:
        kind = usual.resolve_value_type(value)
        light = TEMPLATES.get(getattr(kind, "typing_key", None))
        return types.Function((light, *kind.templates)) if light else kind

    operator_for = cache(lambda value: _Operator(with_light(value)))

    def resolve_value_type(value: Any) -> Any:
        if hasattr(function := getattr(value, "py_func", value), CALLEE):
            return _callee(_first_of_its_name(function))
        return operator_for(value) if is_operator(value) else with_light(value)

    def resolve_function_type(function: Any, args: Any, keywords: Any) -> Any:
        kind = operator_for(function) if is_operator(function) else function
        if isinstance(kind, types.Function):
            return kind.get_call_type(usual, args, keywords)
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


def _compile_callee(function: Callable[..., Any], kinds: tuple[Any, ...]) -> tuple[Any, Any]:
    """Its signature, and the key under which Numba finds how to call it."""
    target = registry.cpu_target
    flags = target.options.parse_as_flags(compiler.Flags(), getattr(function, CALLEE))
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.enable_pyobject = False
    contexts = target.typing_context, target.target_context
    result = compiler.compile_extra(*contexts, function, kinds, None, flags, {}, None, Pipeline)
    result.fndesc.typemap = result.fndesc.calltypes = None  # they would keep its whole IR alive
    call = caller_of(result.fndesc, result.library)
    target.target_context.insert_func_defn([(call, call, kinds)])
    return result.signature, call


@cache
def _callee(function: Callable[..., Any]) -> Any:
    """The type of `function` in compiled code. Typing a call compiles it."""

    @cache
    def compiled(*kinds: Any) -> tuple[Any, Any]:
        found = _compile_callee(function, kinds)
        gc.collect(0)  # the collector is paused, and this garbage is still in the CPU's cache
        return found

    class Template(templates.AbstractTemplate):
        key = function

        def generic(self, args: Any, keywords: Any) -> Any:
            return None if keywords else compiled(*args)[0]

        def get_impl_key(self, sig: Any) -> Any:
            return compiled(*sig.args)[1]

    return types.Function(Template)
