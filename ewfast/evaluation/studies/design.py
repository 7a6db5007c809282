"""Simulating and fitting in blocks, so that the paths are never all in memory."""

import threading
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ewfast_kernels.simd import LANES

from ...core.observations import observe
from ...families import Family
from ...fitting.family import estimates_of
from ...fitting.fit import fit
from ...fitting.result import FamilyFit
from ...fitting.units import unit_for
from ...model.model import Model
from ...model.simulation import simulate
from ...pooled.result import PooledFit
from ...support import checks
from ...support.errors import naming
from .draws import P_VALUE, Draws, followed, joined, of_estimates, of_intervals, of_path, of_pooled
from .grid import Method, Process

Results = dict[str, Draws]  # by the name of a method, of one of its verbs, or of a rival

VERBS = "filter", "predict", "smooth"
_BLOCK_WORK = 1 << 20  # steps of a scalar family
_GPU_BLOCK_WORK = 1 << 28
_MOST_IN_BLOCK = 4096
_LEAST_BLOCKS = 16
_COSTLY = 16  # times fewer steps in a block with intervals or tests, so that Ctrl-C is heard
_one_at_a_time = threading.RLock()  # a user's function need not be thread-safe


class Block(NamedTuple):
    model: int  # its place in the grid
    length: int
    first: int  # the number of its first replication
    size: int


@dataclass(frozen=True)
class Design:
    """All that decides a study's results. Nothing in it depends on the machine."""

    processes: tuple[Process, ...]
    lengths: tuple[int, ...]
    replications: int
    members: int  # the series in a replication
    seed: int
    level: float
    intervals: bool
    test: bool
    paths: bool
    on_gpu: bool

    def _block_size(self, process: Process, length: int) -> int:
        """A simulator is seeded by block, so the size of its blocks must depend on no option."""
        source, cost = process.source, 1.0
        if isinstance(source, Model):
            if self.on_gpu:
                per_series = length * source.family.width + 256
                return max(_GPU_BLOCK_WORK // per_series // self.members, 1)
            cost = source.family.kernel.cost * (_COSTLY if self.intervals or self.test else 1)
        count = self.replications * self.members
        size = min(_BLOCK_WORK / (length * cost), _MOST_IN_BLOCK, count / _LEAST_BLOCKS)
        return max(LANES * max(int(size / LANES), 1) // self.members, 1)

    def blocks(self) -> list[Block]:
        return [
            Block(number, length, first, min(size, self.replications - first))
            for number, process in enumerate(self.processes)
            for length in self.lengths
            for size in [self._block_size(process, length)]
            for first in range(0, self.replications, size)
        ]

    def trials(self) -> list[Block]:
        """A small block of each model, to show that its cells can run."""
        size = max(min(LANES // self.members, self.replications), 1)
        return [Block(k, min(self.lengths), 0, size) for k in range(len(self.processes))]

    def _exposure(self, block: Block) -> Any:
        exposure = self.processes[block.model].exposure
        return exposure if np.ndim(exposure) == 0 else exposure[: block.length, None]

    def _options(self, block: Block, family: Family | None) -> dict[str, Any]:
        """Those that go with the data. A multinomial's rows hold their own totals."""
        exposure = None if family and family.has_totals else self._exposure(block)
        options = {} if exposure is None else {"exposure": exposure}
        return options | ({"device": "cuda"} if self.on_gpu else {})

    def draw(self, block: Block) -> tuple[Any, np.ndarray | None]:
        """One block's series, and their true path if there is one to follow.

        Every model gets the same random numbers, so that their differences are measured closely.
        """
        source, count = self.processes[block.model].source, block.size * self.members
        if isinstance(source, Model):
            where: Any = self._exposure(block), None, block.first * self.members, *[self.on_gpu] * 2
            y = simulate(source.parameters, block.length, count, self.seed, *where)
            options = self._options(block, source.family)
            return y, followed(source.predict(y, **options)) if self.paths else None
        rng = np.random.default_rng([self.seed, block.length, block.first])
        with _one_at_a_time:
            drawn = source(block.length, count, rng)
        y, path = drawn if isinstance(drawn, tuple) and len(drawn) == 2 else (drawn, None)
        if path is None and self.paths:
            raise ValueError("to follow paths, the simulator must return (y, the true path)")
        methods = self.processes[block.model].methods.values()
        has_axes = all(np.ndim(y) == 2 + method.request.family.is_vector for method in methods)
        shapes = [np.shape(y), *([] if path is None else [np.shape(path)])]
        if not has_axes or any(shape[:2] != (block.length, count) for shape in shapes):
            raise ValueError(
                f"the simulator returned shape {' and '.join(map(str, shapes))} when asked for "
                f"{block.length} steps of {count} series; time goes on the first axis"
            )
        y = checks.real_array(y, "the simulator's y").view()
        y.flags.writeable = False  # every method and rival gets these same series
        return y, None if path is None else checks.real_array(path, "the true path")

    def run(self, block: Block) -> Results:
        process, results = self.processes[block.model], Results()
        model = process.name and f"model {process.name!r}"
        with naming(model):
            y, path = self.draw(block)
        for name, method in process.methods.items():
            several = len(process.methods) > 1
            with naming(model, f"method {name!r}" * bool(model or several)):
                own = self._fitted(method, y, path, self._options(block, method.request.family))
            results[name] = own.pop("")
            results |= {f"{name} {verb}" if several else verb: x for verb, x in own.items()}
        family = process.source.family if isinstance(process.source, Model) else None
        for name, rival in process.rivals.items():
            assert path is not None
            with naming(model, f"rival {name!r}"):
                if name in results:
                    raise ValueError("the study has that name already; give the rival another")
                with _one_at_a_time:
                    result = rival(y, **self._options(block, family))
                results[name] = of_path(result, path, self.level, self.members)
        return results

    def _fitted(self, method: Method, y: Any, path: Any, options: dict[str, Any]) -> Results:
        """The fit's draws under the name "", and its verbs'. Each pooled panel is fitted alone."""
        if method.request.pool == "none":
            return self._of_one_fit(method, y, path, options)
        panels = (slice(k, k + self.members) for k in range(0, y.shape[1], self.members))
        parts = [
            self._of_one_fit(method, y[:, own], None if path is None else path[:, own], options)
            for own in panels
        ]
        return {name: joined(part[name] for part in parts) for name in parts[0]}

    def _of_one_fit(self, method: Method, y: Any, path: Any, options: dict[str, Any]) -> Results:
        request, found = method.request, None
        # A plain study needs only the estimates, which cost less than a whole fit.
        if request.pool == "partial" or self.intervals or self.test or path is not None:
            given: Any = {k: x for k, x in method.settings._asdict().items() if x is not False}
            found = fit(y, request.family, progress=False, **given, **options)
        if isinstance(found, PooledFit):
            draws = of_pooled(found)
        else:
            data = observe(y, request.family, unit_for(request), **options)
            draws = of_estimates(estimates_of(data, request), self.members)
        if isinstance(found, FamilyFit) and self.intervals:
            draws |= of_intervals(found.interval(self.level), draws, self.members)
        if isinstance(found, FamilyFit) and self.test:
            draws[P_VALUE] = np.reshape(found.test_dynamics(), (-1, self.members, 1))
        results = {"": draws}
        for verb in VERBS if path is not None else ():
            result = getattr(found, verb)(y, **options)
            results[verb] = of_path(result, path, self.level, self.members)
        return results
