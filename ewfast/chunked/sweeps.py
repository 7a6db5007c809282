"""Running a recursion along each column of pieces, with its state handed from one to the next."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

from dask.task_spec import List, Task

from ewfast_kernels.stages.smooth import smoother_stage
from ewfast_kernels.traversal.stage import Stage

from ..support.types import Arrays
from .graph import Node, Parts, add, new_name, task
from .pieces import PieceData, with_carry
from .tiling import LazyData, Tiling


class Sweep:
    """A model and the data of a call."""

    def __init__(self, data: LazyData, operands: Arrays, lead: int = 0) -> None:
        self.data, self.tiling = data, Tiling(data.batch, lead=lead)
        self.pieces = self.tiling.data(data)
        named = {name: self.tiling.per_series(array) for name, array in operands.items()}
        self.operands = self.tiling.named(
            named | ({"lead": self.tiling.same(lead)} if lead else {})
        )

    def results(self, verb: Callable[[PieceData, Arrays], Any], two_way: bool = False) -> "Swept":
        """What `verb` makes of each piece. A `two_way` verb runs from the last to the first."""
        return Swept(self, verb, self.states(smoother_stage) if two_way else None)

    def states(self, stage_for: Callable[..., Stage]) -> Parts:
        """The carry at the end of each piece, with nothing written."""
        return self.run(partial(_advance, stage_for), (), "state")[1]

    def ends(self, parts: Parts) -> Parts:
        """The last of each column."""
        return parts.take(slice(-self.tiling.n_columns, None))

    def run(
        self, function: Callable[..., Any], others: Any, label: str, states: Parts | None = None
    ) -> tuple[Parts, Parts]:
        """`function` of each piece's data, operands and `others`; and the carries."""
        inputs = self.pieces, self.operands, *others
        graph = {} if states is None else dict(states.graph)
        for parts in inputs:
            graph |= parts.graph
        call, width = partial(with_carry, function), self.tiling.n_columns
        count, name, carry_name = len(self.pieces.nodes), new_name(label), new_name("carry")
        results: list[Node] = [None] * count
        carries: list[Node] = [None] * count
        order = range(count) if states is None else reversed(range(count))
        for done, number in enumerate(order):
            before = [(states.nodes if states else carries)[number - width]] * (number >= width)
            if states is not None and number + width < count:
                before.append(carries[number + width])
            data, *arguments = (parts.nodes[number] for parts in inputs)
            both: Node = task(call, data, List(*before), *arguments)
            is_followed = done + width < count  # if not, one task will do: each costs a millisecond
            both = add(graph, (name, number), both) if is_followed else both
            carry: Node = Task(None, partial(_handed, states is not None), both)
            carries[number] = add(graph, (carry_name, number), carry) if is_followed else carry
            results[number] = Task(None, itemgetter(0), both)
        data, *arguments = (parts.sample for parts in inputs)
        result, carry = call(data, [], *arguments)
        return Parts(graph, results, result), Parts(graph, carries, carry)


class Swept:
    """Like `Parts`, but each `map` is a sweep of its own, so that no result outlives its task."""

    def __init__(self, sweep: Sweep, verb: Callable[..., Any], states: Parts | None) -> None:
        self._sweep, self._verb, self._states = sweep, verb, states
        self.sample = with_carry(verb, sweep.pieces.sample, [], sweep.operands.sample)[0]

    def map(self, function: Callable[..., Any], *others: Parts) -> Parts:
        derived = partial(_derived, self._verb, function)
        return self._sweep.run(derived, others, "sweep", self._states)[0]


def _derived(verb: Any, function: Any, data: PieceData, operands: Arrays, *others: Any) -> Any:
    return function(verb(data, operands), *others)


def _handed(backward: bool, both: tuple[Any, Arrays]) -> Arrays:
    return {name: array for name, array in both[1].items() if (name == "back") == backward}


def _advance(stage_for: Callable[..., Stage], data: PieceData, operands: Arrays) -> None:
    data.run(stage_for(data.family.kernel, data.timed), operands)
