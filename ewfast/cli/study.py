"""The command `study`: a grid of true models, from lists of their parameters."""

import itertools
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import ewfast as ew

from ..support.errors import naming
from ..support.writing import replacing
from .files.writing import write_table
from .parser import UsageError, given, refuse

MARKUP = {".tex": "to_latex", ".md": "to_markdown"}
_GRID = "discount", "halflife", "data_weight", "constant", "anchor"
_PASSED = "lengths", "replications", "seed", "exposure", "n_series", "derived", "level"
_NEEDS = {"interval_coverage": "intervals", "interval_width": "intervals", "rejections": "test"}


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return " ".join(f"{name}={_text(x)}" for name, x in value.items())
    return " ".join(f"{x:.12g}" if x.dtype.kind == "f" else str(x) for x in np.ravel(value))


def _models(options: Namespace, model_of: Callable[[Namespace], "ew.Model"]) -> Any:
    """One for each combination of the values, named by those that vary."""
    lists, models = given(options, *_GRID), {}
    for values in itertools.product(*lists.values()):
        cell = dict(zip(lists, values, strict=True))
        name = ", ".join(f"{key}={_text(x)}" for key, x in cell.items() if len(lists[key]) > 1)
        if name in models:
            raise UsageError(f"the grid has the cell ({name}) twice")
        with naming(name):
            models[name] = model_of(Namespace(**vars(options) | cell))
    return models.get("", models)


def _methods(options: Namespace) -> Any:
    methods = options.methods or ["two_step", "joint"]
    if not options.pool:
        return methods
    return {
        f"{method}, pool={pool}": {"method": method, "pool": pool}
        for pool in options.pool
        for method in (["joint"] if pool == "partial" and not options.methods else methods)
    }


def run_study(options: Namespace, model_of: Callable[[Namespace], "ew.Model"]) -> "ew.Study":
    for measure in options.measure or ():
        if measure in _NEEDS and not getattr(options, _NEEDS[measure]):
            raise UsageError(f"--measure {measure} needs --{_NEEDS[measure]}")
    if Path(options.output or "").suffix.lower() not in MARKUP:
        refuse(options, ["decimals"], f"is for an output that ends in {' or '.join(MARKUP)}")
    models, passed = _models(options, model_of), given(options, *_PASSED, "checkpoint")
    passed |= given(options, "intervals", "test", "paths")
    if not (options.checkpoint and any(Path(options.checkpoint).glob("study.json"))):
        passed.setdefault("seed", 0)
    address = options.scheduler
    with import_module("distributed").Client(address) if address else nullcontext() as client:
        return ew.monte_carlo(models, methods=_methods(options), client=client, **passed)


def report(study: "ew.Study", options: Namespace) -> None:
    table = study.table(*options.measure) if options.measure else study.summary()
    if not options.output:
        print(table)
        sys.stdout.flush()
    elif writer := MARKUP.get(Path(options.output).suffix.lower()):
        with replacing(options.output) as draft:
            draft.write_text(getattr(table, writer)(options.decimals), encoding="utf-8")
    else:
        write_table(pa.table(table.columns), options.output)
