"""Building Dask graphs: one lazy object for each part of a panel, and arrays made of such parts."""

import itertools
import uuid
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Self

import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.core import flatten
from dask.optimization import cull
from dask.task_spec import Alias, DataNode, Task, TaskRef

from ewfast_kernels import threads

Graph = dict[Any, Any]
Node = Any  # a task without a key of its own, a reference to one with, or a plain value
Chunks = tuple[tuple[int, ...], ...]


def new_name(label: str) -> str:
    return f"ewfast-{label}-{uuid.uuid4().hex}"


def on_one_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    """Dask gives each core a task, so a task that started threads would oversubscribe them."""
    with threads.thread_limit(1):
        return function(*arguments)


def task(function: Callable[..., Any], *nodes: Node, key: Any = None) -> Task:
    return Task(key, on_one_thread, function, *nodes)


def add(graph: Graph, key: Any, node: Node) -> TaskRef:
    """Give `node` a key, so that several tasks share one run of it."""
    graph[key] = Task(key, _itself, node)
    return TaskRef(key)


def _itself(value: Any) -> Any:
    return value


class Reader:
    """The chunks of a Dask array as nodes, each read inside the task that uses it.

    As tasks of their own, reads would run far ahead of a recursion and fill the memory, and the
    smoother would hold every chunk from its forward sweep to its backward one. Only chunks that
    share work with others stay tasks.
    """

    def __init__(self, array: da.Array) -> None:
        self.name, self.graph = array.name, dict(array.__dask_graph__())
        keys = array.__dask_keys__()
        self._nodes = dict(array.__dask_optimize__(array.__dask_graph__(), keys))
        self._users: dict[Any, int] = dict.fromkeys(flatten(keys), 1)
        for node in self._nodes.values():
            for key in getattr(node, "dependencies", ()):
                self._users[key] = self._users.get(key, 0) + 1

    def __getitem__(self, index: tuple[int, ...]) -> Node:
        key = (self.name, *index)
        own, waiting = list[Any](), [key]
        while waiting:
            node = self._nodes.get(next_key := waiting.pop())
            alone = self._users[next_key] == 1
            if alone and type(node) in (Task, Alias):
                own.append(node)
                waiting.extend(node.dependencies)  # type: ignore[union-attr]
                continue
            is_data = isinstance(node, DataNode) or (alone and node is None)  # None: on a worker
            if not (is_data and next_key in self.graph):
                return TaskRef(key)
        return Task.fuse(*own) if own else TaskRef(key)


def leaves(tree: Any) -> Iterator[Any]:
    """The items of nested dicts, tuples and lists."""
    if isinstance(tree, dict | tuple | list):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from leaves(branch)
    else:
        yield tree


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """`tree` with `function` of each of its `leaves`, called in their order."""
    if isinstance(tree, dict):
        return {name: mapped(function, branch) for name, branch in tree.items()}
    if isinstance(tree, tuple | list):
        return type(tree)(mapped(function, branch) for branch in tree)
    return function(tree)


def _leaf(number: int, dtype: np.dtype, tree: Any) -> np.ndarray:
    return np.asarray(next(itertools.islice(leaves(tree), number, None)), dtype)


def _as_dict(names: tuple[str, ...], *values: Any) -> dict[str, Any]:
    return dict(zip(names, values, strict=True))


class Parts:
    """A lazy object for each part of a panel, in C order.

    `sample` is such an object, made at once from next to no data. Whatever is done to the parts is
    done to it too, which checks the arguments and shows the types and shapes of the results.
    """

    def __init__(self, graph: Graph, nodes: Sequence[Node], sample: Any) -> None:
        self.graph, self.nodes, self.sample = graph, nodes, sample

    @staticmethod
    def named(several: "dict[str, Parts]") -> "Parts":
        """Each part's dict of these, of which there is at least one."""
        first, *others = several.values()
        return first.map(partial(_as_dict, tuple(several)), *others)

    def map(self, function: Callable[..., Any], *others: "Parts") -> "Parts":
        """`function` of each part, and of the same part of `others`."""
        sample = function(*(parts.sample for parts in (self, *others)))
        return self._mapped(function, others, sample)

    def each(self, function: Callable[..., Any], *others: "Parts", label: str) -> list[Any]:
        """The same at once, with no sample."""
        return self._mapped(function, others, None).compute(label)

    def _mapped(self, function: Any, others: Sequence["Parts"], sample: Any) -> "Parts":
        every = self, *others
        graph = self.graph
        for other in others:
            graph = graph if other.graph is graph or not other.graph else graph | other.graph
        nodes = [task(function, *row) for row in zip(*(x.nodes for x in every), strict=True)]
        return Parts(graph, nodes, sample)

    def shared(self, label: str) -> "Parts":
        """As tasks of their own, which results that are computed together share."""
        graph, name = dict(self.graph), new_name(label)
        nodes = [add(graph, (name, number), node) for number, node in enumerate(self.nodes)]
        return Parts(graph, nodes, self.sample)

    def _as_blocks(self) -> da.Array:
        """`shared` parts as the chunks of an array of objects, a collection that Dask can run."""
        name, chunks = self.nodes[0].key[0], ((1,) * len(self.nodes),)
        return da.Array(self.graph, name, chunks, meta=np.empty(0, object))

    def persist(self, label: str, **options: Any) -> "Parts":
        """Computed and kept. A cluster computes again what it loses with a worker."""
        shared = self.shared(label)
        graph = dict(shared._as_blocks().persist(**options).__dask_graph__())
        # An object that is in this process would be searched for tasks if it were a tuple.
        graph = {k: x if isinstance(x, TaskRef) else DataNode(k, x) for k, x in graph.items()}
        return Parts(graph, shared.nodes, self.sample)

    def take(self, numbers: slice) -> "Parts":
        return Parts(self.graph, self.nodes[numbers], self.sample)

    def compute(self, label: str, scheduler: Any = None, **options: Any) -> list[Any]:
        """Straight from the workers. A collection would first gather all the parts on one."""
        shared, get = self.shared(label), get_scheduler(scheduler=scheduler, cls=da.Array)
        keys = [node.key for node in shared.nodes]
        return list(get(cull(shared.graph, keys)[0], keys, **options))

    def arrays(self, chunks: Chunks, label: str) -> Any:
        """Parts that are arrays, or trees of them, as Dask arrays with these leading chunks."""
        shared = self.shared(label) if len(list(leaves(self.sample))) > 1 else self
        places, numbers = list(np.ndindex(*map(len, chunks))), itertools.count()

        def joined(sample: Any) -> da.Array:
            sample, name, graph = np.asarray(sample), new_name(label), dict(shared.graph)
            pick, cells = partial(_leaf, next(numbers), sample.dtype), sample.shape[len(chunks) :]
            for place, node in zip(places, shared.nodes, strict=True):
                key = (name, *place, *(0,) * len(cells))
                graph[key] = Task(key, pick, node)
            return da.Array(graph, name, (*chunks, *((n,) for n in cells)), meta=sample)

        return mapped(joined, self.sample)

    def frame(self) -> Any:
        """Parts that are pandas tables or columns, as one of Dask's."""
        import dask.dataframe as dd

        parts = self.shared("table")._as_blocks().to_delayed().tolist()
        return dd.from_delayed(parts, meta=self.sample.iloc[:0], verify_meta=False)

    @classmethod
    def of_frame(cls, frame: Any, sample: Any) -> Self:
        """The partitions of a Dask DataFrame."""
        parts = frame.to_delayed()
        return cls(dict(parts[0].__dask_graph__()), [TaskRef(part.key) for part in parts], sample)
