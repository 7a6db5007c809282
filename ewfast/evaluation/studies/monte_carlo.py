"""The call that runs a study."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ewfast_kernels import threads

from ...core.dispatch import runs_on
from ...families import Family
from ...model.model import Model
from ...support import checks
from ...support.errors import InputError, naming
from ...support.progress import progress_bar
from . import grid
from .checkpoint import Checkpoint
from .derived import Derived, derive, read_derived
from .design import Block, Design, Results
from .draws import joined
from .grid import Process, Rival, Source
from .study import Cell, Study


@runs_on("cuda")
def monte_carlo(
    model: Source | Iterable[Source] | Mapping[str, Source],
    lengths: int | Iterable[int],
    replications: int = 1000,
    *,
    seed: int | None = None,
    methods: str | Iterable[str] | Mapping[str, Mapping[str, Any]] | None = None,
    n_series: int = 1,
    family: str | Family | Mapping[str, str | Family] | None = None,
    truth: Mapping[str, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    exposure: ArrayLike | Mapping[str, ArrayLike | None] | None = None,
    derived: Derived | None = None,
    intervals: bool = False,
    test: bool = False,
    paths: bool = False,
    rivals: Mapping[str, Rival | Mapping[str, Rival]] | None = None,
    level: float = 95,
    device: str | None = None,
    client: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Study:
    """Measure the precision of fits, and of their filters, on simulated series.

    Parameters
    ----------
    model
        A `Model`, or your own function of ``(n_steps, n_series, rng)`` that returns an array with
        time on its first axis, or that array and the true path. A model's replication i is series
        i of its `simulate`. A list of them, or a dict by name, is a grid. `family`, `truth`,
        `exposure` and each rival may then be a dict by the models' names.
    lengths, replications
        Each model and length gets this many replications.
    seed
        It gives the same study at any thread count. All models share its random numbers.
    methods
        ``"two_step"`` (the default), ``"joint"`` or both; or options of `fit` by name, as in
        ``{"alone": {}, "pooled": {"pool": "all"}}``. They are fitted to the same series.
    n_series
        The series in a replication. A pooled fit needs several.
    family
        The family to fit; by default the model's, with its constants known. Name it, as in
        ``"negative_binomial"``, to have them estimated.
    truth
        The true parameters by name; by default the model's.
    fixed
        Parameters to hold in every method, such as ``{"data_weight": 1}``.
    exposure
        One size for all steps, or one for each step of the longest length.
    derived
        ``"persistence"``, ``"halflife"`` or both; or, by name, those or functions of a dict of
        the parameters.
    intervals, test
        Whether to follow `fit.interval` and `fit.test_dynamics`. Each costs many plain fits.
    paths
        Whether to measure each fit's filter, predictor and smoother against the true path, which
        for a `Model` is its own predictor. A simulator's path is followed in any case.
    rivals
        Other estimators of the path, by name: functions of y, such as `LocalLevel.smooth`.
    level
        Of the intervals and the bands, in percent.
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
    steps = tuple(checks.whole(x, "lengths", 1) for x in grid.distinct(lengths, "lengths"))
    members, formulas = checks.whole(n_series, "n_series", 1), read_derived(derived)
    intervals, test = checks.flag(intervals, "intervals"), checks.flag(test, "test")
    paths = checks.flag(paths, "paths") or bool(rivals)
    checks.tails(level)
    if device == "cuda" and (intervals or test or paths):
        raise ValueError("intervals, test, paths and rivals run on the CPU; leave device out")

    sources, processes = grid.read_sources(model), []
    ways = grid.read_methods("two_step" if methods is None else methods, fixed)
    if (intervals or test) and any(x.get("pool") == "partial" for x in ways.values()):
        raise InputError("a fit with {pool:partial} has neither {intervals} nor a {test}")
    asks_fits = methods or fixed or truth or formulas or intervals or test or not rivals
    for name, source in sources.items():
        with naming(name and f"model {name!r}"):
            grid.check_source(source)
            given = family, truth, exposure
            fitted, known, sizes = (grid.of_model(x, name, sources) for x in given)
            sizes = grid.read_exposure(sizes, max(steps))
            others = grid.by_name(rivals or {}, "rivals")
            others = {key: grid.of_model(x, name, sources) for key, x in others.items()}
        if known is None and not isinstance(source, Model) and (paths or test):
            known = {}
        own = {}
        for key, options in (
            ways.items() if asks_fits or fitted or isinstance(source, Model) else ()
        ):
            with naming(name and f"model {name!r}", f"method {key!r}" * (len(ways) > 1)):
                own[key] = grid.read_method(source, {"family": fitted} | options, known, members)
        processes.append(Process(name, source, sizes, own, others))

    design = Design(
        tuple(processes),
        steps,
        checks.whole(replications, "replications", 1),
        members,
        checks.whole(np.random.SeedSequence().entropy if seed is None else seed, "seed"),
        float(level),
        intervals,
        test,
        paths,
        device == "cuda",
    )
    count = design.replications * len(steps) * len(processes)
    checks.fits_in_memory(64.0 * count * members * len(ways), "the study's results")
    _try_out(design, formulas)

    blocks = design.blocks()
    results = folder.resume(design) if folder else {}
    waiting = [block for block in blocks if block not in results]
    with progress_bar(sum(block.size for block in waiting), "replications", progress) as advance:

        def finish(block: Block, found: Results) -> None:
            results[block] = found
            if folder:
                folder.save(block, found)
            if advance:
                advance(block.size)

        if client is not None:
            cluster.run_blocks(client, design, waiting, finish)
        else:
            with threads.thread_limit(1 if design.on_gpu else threads.get_num_threads()):
                threads.for_each(lambda k: finish(waiting[k], design.run(waiting[k])), len(waiting))
    return _assembled(design, {block: results.pop(block) for block in blocks}, formulas)


def _try_out(design: Design, formulas: Mapping[str, Any]) -> None:
    """Refuse an impossible cell before any work. A lone simulator's first block does as well."""
    first = design.processes[0]
    if first.name or isinstance(first.source, Model) or formulas:
        quick = replace(design, intervals=False, test=False)
        _assembled(quick, {block: quick.run(block) for block in design.trials()}, formulas)


def _assembled(
    design: Design, results: Mapping[Block, Results], formulas: Mapping[str, Any]
) -> Study:
    parts, cells = defaultdict(list), []
    for block, found in results.items():
        for name, draws in found.items():
            parts[block.model, block.length, name].append(draws)
    for (number, length, name), own in parts.items():
        process, truth, draws = design.processes[number], dict[str, np.ndarray](), joined(own)
        if name in process.methods:
            with naming(process.name and f"model {process.name!r}, method {name!r}"):
                truth, draws = derive(formulas, process.methods[name], draws)
        cells.append(Cell(process.name, length, name, truth, draws))
    return Study(cells, design.seed, design.level, design.members)
