"""Numba's translation to LLVM, with fewer instructions for the same machine code.

Numba gives nearly every variable a slot in memory, counts the references to every array, and passes
one as seven or more numbers. A first call would wait while all that is written out, parsed and
optimised away again.
"""

from collections import Counter
from typing import Any

from numba.core import cgutils, imputils, ir, lowering, postproc, types

# Expressions whose result lies in the memory of their operands.
_BORROWING = {"getitem", "static_getitem", "getattr", "build_tuple", "exhaust_iter", "null"}
_BORROWING |= {"getiter", "iternext", "pair_first"}


class _WholeArguments:
    """In place of Numba's `ArgPacker`: each argument is one LLVM value."""

    def __init__(self, argument_types: list[Any]) -> None:
        self.argument_types = argument_types

    def as_arguments(self, builder: Any, values: Any) -> Any:
        return values

    from_arguments = as_arguments

    def assign_names(self, values: Any, names: Any) -> None:
        pass


def _convention(context: Any, function: Any) -> Any:
    """The context in which to declare and call `function`, which is Numba's unless it is inline."""
    if not function.inline:
        return context
    own = context.subtarget()
    own.get_arg_packer = lambda kinds: _WholeArguments([*map(own.get_value_type, kinds)])
    return own


def caller_of(function: Any, library: Any) -> Any:
    """What emits a call of a callee."""
    emit = imputils.user_function(function, [library])

    def call(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        context.add_linking_libs(emit.libs)
        return emit(_convention(context, function), builder, sig, args)

    return call


def _holders(context: Any, function: Any, func_ir: Any) -> tuple[set[str], set[str]]:
    """The variables that hold arrays, and those that may own one.

    The others hold arguments, or parts of them, which the caller keeps alive.
    """
    kinds, models = function.typemap, context.data_model_manager
    assignments = [
        statement
        for block in func_ir.blocks.values()
        for statement in block.find_insts(ir.Assign)
        if context.enable_nrt and models[kinds[statement.target.name]].contains_nrt_meminfo()
    ]
    holders, owners = {statement.target.name for statement in assignments}, set[str]()

    def borrows(value: Any) -> bool:
        if not isinstance(value, ir.Expr):
            return True
        if value.op == "call":
            return isinstance(kinds[value.func.name], types.NamedTupleClass)
        return value.op in _BORROWING and (value.op != "getitem" or value.index.name not in holders)

    while (
        found := {
            statement.target.name
            for statement in assignments
            if not borrows(statement.value) or owners & {x.name for x in statement.list_vars()}
        }
        - owners
    ):
        owners |= found
    return holders, owners


class Lower(lowering.Lower):
    """It counts references only to arrays that the function makes or returns."""

    context: Any

    def __init__(self, context: Any, library: Any, function: Any, func_ir: Any, metadata: Any):
        holders, self._owners = _holders(context, function, func_ir)
        self._borrowers = holders - self._owners
        if self._owners:  # an array is freed after its last use
            postproc.PostProcessor(func_ir).run(emit_dels=True)
        super().__init__(context, library, function, func_ir, metadata)

    def setup_function(self, function: Any) -> None:
        usual, self.context = self.context, _convention(self.context, function)
        super().setup_function(function)
        self.fnargs, self.context = super().extract_function_arguments(), usual

    def extract_function_arguments(self) -> Any:
        return self.fnargs  # from `setup_function`

    def lower_inst(self, statement: Any) -> None:
        if not isinstance(statement, ir.Assign):
            if not isinstance(statement, ir.Del) or statement.value in self._owners:
                super().lower_inst(statement)
            return
        name, counts = statement.target.name, self.context.enable_nrt
        self.context.enable_nrt = counts and name not in self._borrowers
        value = self.lower_assign(self.typeof(name), statement)
        self.context.enable_nrt = counts
        if name in self._singly_assigned_vars or name in self._owners:
            self.storevar(value, name)
        else:
            self.builder.store(value, self.getvar(name))

    def lower_binop(self, kind: Any, expression: Any, operator: Any) -> Any:
        """Without Numba's three attempts at a form for constants."""
        typing, sig = self.context.typing_context, self.fndesc.calltypes[expression]
        operator = typing.resolve_value_type(operator)
        emit = self.context.get_function(operator, operator.get_call_type(typing, sig.args, {}))
        operands = map(self._cast_var, (expression.lhs, expression.rhs), sig.args)
        return self.context.cast(
            self.builder, emit(self.builder, [*operands]), sig.return_type, kind
        )

    def _find_singly_assigned_variable(self) -> None:
        """Those that need no slot. In SSA form, a sole assignment comes before every use."""
        counts, used_early = Counter[str](), set[str]()
        for block in self.blocks.values():
            for statement in block.body:
                if isinstance(statement, ir.Assign):
                    counts[statement.target.name] += 1
                used_early.update(x.name for x in statement.list_vars() if x.name not in counts)
        once = {name for name, count in counts.items() if count == 1}
        self._singly_assigned_vars = once - used_early - self._owners
        self._blk_local_varmap: dict[str, Any] = {}

    def alloca(self, name: str, kind: Any) -> Any:
        return cgutils.alloca_once(self.builder, self.context.get_value_type(kind))
