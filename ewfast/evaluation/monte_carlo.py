"""Simulating and fitting in blocks, so that the paths are never all in memory."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ewfast_kernels import threads
from ewfast_kernels.simd import LANES

from ..core.dispatch import runs_on
from ..core.observations import observe
from ..families import Family
from ..fitting.family import estimates_of
from ..fitting.request import Request
from ..fitting.units import unit_for
from ..model.model import Model
from ..model.simulation import simulate
from ..support import checks
from ..support.progress import progress_bar
from .checkpoint import Checkpoint
from .study import Draws, Study

Simulator = Callable[[int, int, np.random.Generator], Any]
Block = tuple[int, int]  # a length, and the number of a block's first replication

_BLOCK_WORK = 1 << 20  # steps of a scalar family
_GPU_BLOCK_WORK = 1 << 28
_MOST_IN_BLOCK = 4096
_LEAST_BLOCKS = 16
_one_at_a_time = threading.Lock()  # a user's simulator need not be thread-safe


@dataclass(frozen=True)
class Design:
    """All that decides a study's results. Nothing in it depends on the machine."""

    source: Model | Simulator
    requests: tuple[Request, ...]
    truth: dict[str, np.ndarray]
    lengths: tuple[int, ...]
    replications: int
    seed: int
    exposure: Any
    on_gpu: bool = False

    def block_size(self, length: int) -> int:
        cost = self.source.family.kernel.cost if isinstance(self.source, Model) else 1
        if self.on_gpu and isinstance(self.source, Model):  # a simulator's blocks decide its draws
            return max(_GPU_BLOCK_WORK // (length * self.source.family.width + 256), 1)
        size = min(_BLOCK_WORK / (length * cost), _MOST_IN_BLOCK, self.replications / _LEAST_BLOCKS)
        return LANES * max(int(size / LANES), 1)

    def blocks(self) -> list[Block]:
        return [
            (length, first)
            for length in self.lengths
            for first in range(0, self.replications, self.block_size(length))
        ]

    def _exposure(self, length: int) -> Any:
        return self.exposure if np.ndim(self.exposure) == 0 else self.exposure[:length, None]

    def draw(self, block: Block) -> Any:
        """One block's series."""
        length, first = block
        count = min(self.block_size(length), self.replications - first)
        if isinstance(self.source, Model):
            exposure = self._exposure(length)
            y = simulate(
                self.source.parameters,
                length,
                count,
                self.seed,
                exposure,
                None,
                first,
                *[self.on_gpu] * 2,
            )
        else:
            with _one_at_a_time:
                y = self.source(length, count, np.random.default_rng([self.seed, length, first]))
            if (
                np.shape(y)[:2] != (length, count)
                or np.ndim(y) != 2 + self.requests[0].family.is_vector
            ):
                raise ValueError(
                    f"the simulator returned shape {np.shape(y)} when asked for {length} steps of "
                    f"{count} series; time goes on the first axis"
                )
        return y

    def run(self, block: Block) -> list[Draws]:
        """One block's results, for each method."""
        y, exposure = self.draw(block), self._exposure(block[0])
        options = {} if self.requests[0].family.has_totals else {"exposure": exposure}
        options |= {"device": "cuda"} if self.on_gpu else {}
        data = observe(y, self.requests[0].family, unit_for(self.requests[0]), **options)
        return [Draws.of(estimates_of(data, request)) for request in self.requests]


def _distinct(values: Any, name: str) -> tuple[Any, ...]:
    values = (
        tuple(values) if isinstance(values, Iterable) and not isinstance(values, str) else (values,)
    )
    if not values or len(set(values)) < len(values):
        raise ValueError(f"{name} must hold at least one value and none twice, not {values}")
    return values


def _read_truth(
    source: Any, family: Family, truth: Mapping[str, Any] | None
) -> dict[str, np.ndarray]:
    if isinstance(source, Model):
        if source.parameters.shape:
            raise ValueError("a study needs a model with one value of each parameter")
        if truth is None:
            names = "discount", "data_weight", "anchor"
            same = type(family) is type(source.family)
            truth = {name: getattr(source, name) for name in names} | dict(
                source.family.constants if same else {}
            )
            if not (same or (family.mean_is_moment and source.family.mean_is_moment)):
                del truth["anchor"]  # it is the mean of another statistic
    elif not callable(source):
        raise TypeError(
            f"model must be a Model or a function of (n_steps, n_series, rng), not {source!r}"
        )
    elif truth is None:
        raise ValueError("a simulator needs a truth, such as truth={'discount': 0.9}")
    read = {}
    for name, value in truth.items():
        checks.choice(
            name, "a key of truth", ["discount", "data_weight", "anchor", *family.constants]
        )
        if name == "anchor" and value is not None:
            value = family.shown(family.read_anchor(value)[1])
        read[name] = checks.floats(value, f"truth[{name!r}]")
    return read


@runs_on("cuda")
def monte_carlo(
    model: Model | Simulator,
    lengths: int | Iterable[int],
    replications: int = 1000,
    *,
    seed: int | None = None,
    methods: str | Iterable[str] = "two_step",
    family: str | Family | None = None,
    truth: Mapping[str, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    exposure: ArrayLike | None = None,
    device: str | None = None,
    client: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Study:
    """Measure the estimator's precision by fitting simulated series.

    Parameters
    ----------
    model
        A `Model`, or your own function of ``(n_steps, n_series, rng)`` that returns an array with
        time on its first axis. A model's replication i is series i of its `simulate`.
    lengths, replications
        Each length gets this many series.
    seed
        It gives the same study at any thread count.
    methods
        ``"two_step"``, ``"joint"`` or both; they are fitted to the same series.
    family
        The family to fit; by default the model's, with its constants known. Name it, as in
        ``"negative_binomial"``, to have them estimated.
    truth
        The true parameters by name; by default the model's.
    fixed
        Parameters to hold, such as ``{"data_weight": 1}``.
    exposure
        One size for all steps, or one for each step of the longest length.
    device
        ``"cuda"`` simulates and fits on a GPU.
    client
        A `distributed.Client`, whose workers then run the study. No bit of it changes.
    checkpoint
        A folder for finished blocks. The same call resumes from it, and takes its seed if none is
        given.
    """
    if client is not None:
        cluster = import_module("ewfast.chunked.study")
        cluster.check(client, device)
    folder = None if checkpoint is None else Checkpoint(checkpoint)
    seed = folder.seed if folder and seed is None else seed
    if family is None:
        if not isinstance(model, Model):
            raise ValueError("a simulator needs the family to fit, such as family='poisson'")
        family = model.family
    for name, value in (fixed or {}).items():
        checks.choice(name, "a key of fixed", ["discount", "halflife", "data_weight", "anchor"])
        if name != "anchor" and np.ndim(value):
            raise ValueError(f"fixed[{name!r}] must be one number")
    requests = tuple(
        Request.read(family, each, **(fixed or {})) for each in _distinct(methods, "methods")
    )
    steps = tuple(checks.whole(length, "lengths", 1) for length in _distinct(lengths, "lengths"))
    if np.iterable(exposure):
        exposure = checks.floats(exposure, "exposure")
        if exposure.shape != (max(steps),):
            raise ValueError(
                f"exposure must be one number or {max(steps)}, not shape {exposure.shape}"
            )
    design = Design(
        model,
        requests,
        _read_truth(model, requests[0].family, truth),
        steps,
        checks.whole(replications, "replications", 1),
        checks.whole(np.random.SeedSequence().entropy if seed is None else seed, "seed"),
        exposure,
        device == "cuda",
    )
    checks.fits_in_memory(64.0 * replications * len(steps) * len(requests), "the study's results")

    results = folder.resume(design) if folder else {}
    blocks = [block for block in design.blocks() if block not in results]
    left = replications * len(steps) - sum(len(draws[0].status) for draws in results.values())
    with progress_bar(left, "replications", progress) as advance:

        def finish(block: Block, draws: list[Draws]) -> None:
            results[block] = draws
            if folder:
                folder.save(block, draws)
            if advance:
                advance(len(draws[0].status))

        if client is not None:
            cluster.run_blocks(client, design, blocks, finish)
        else:
            with threads.thread_limit(1 if design.on_gpu else threads.get_num_threads()):
                threads.for_each(lambda k: finish(blocks[k], design.run(blocks[k])), len(blocks))
    return assemble(design, results)


def assemble(design: Design, results: Mapping[Block, list[Draws]]) -> Study:
    blocks = design.blocks()
    cells = {
        (length, request.method): Draws.joined(
            [results[b][number] for b in blocks if b[0] == length]
        )
        for length in design.lengths
        for number, request in enumerate(design.requests)
    }
    return Study(cells, design.truth, design.seed)
