"""What a Monte Carlo study returns."""

from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from ...core.status import WORDS, counts_of, tally
from ...fitting.estimates import cell_labels
from ...results.table import Table
from ...support import checks
from ...support.errors import InputError, Option
from ...support.types import Arrays, Frame
from . import precision
from .draws import P_VALUE, STATUS, Draws, named

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POSSIBLE = "converged", "boundary", "constant", "too short", "failed"  # for a family's fit
_WITH_ERRORS = "bias", "spread", "rmse", "coverage"
_INTERVALS = "interval_coverage", "interval_coverage_se", "interval_width"


class Cell(NamedTuple):
    model: str  # "" for a lone model
    length: int
    method: str  # or an estimator of the path
    truth: Arrays
    draws: Draws

    def keys(self) -> dict[str, Any]:
        """Its first columns in a table."""
        model = {"model": self.model} if self.model else {}
        return model | {"length": self.length, "method": self.method}

    def columns(self, kind: str) -> Iterator[tuple[str, str, int]]:
        """The label, the name and the cell of each single number of this kind."""
        for name, array in named(self.draws, kind).items():
            for k, label in enumerate(cell_labels(name, array.shape[-1])):
                yield label, name, k


class ByCell(dict[Any, Any]):
    """Keyed by the model if there is a grid, the length, and the method if there are several.

    A model may be given by its place. The method may always be given, and is the first if not.
    """

    def __init__(self, cells: Sequence[Cell], pick: Callable[[Draws], Any]) -> None:
        self._models = [name for name in dict.fromkeys(cell.model for cell in cells) if name]
        self._methods = list(dict.fromkeys(cell.method for cell in cells))
        super().__init__({self._key(*cell[:3]): pick(cell.draws) for cell in cells})

    def _key(self, model: str, length: int, method: str) -> Any:
        key = [model] * bool(self._models) + [length] + [method] * (len(self._methods) > 1)
        return tuple(key) if len(key) > 1 else length

    def __missing__(self, key: Any) -> Any:
        parts: Any = [""] * (not self._models) + list(key if isinstance(key, tuple) else [key])
        parts += self._methods[: len(parts) == 2]
        if len(parts) == 3 and parts[2] in self._methods:
            model = dict(enumerate(self._models)).get(parts[0], parts[0])
            if (full := self._key(model, *parts[1:])) in self:
                return self[full]
        raise KeyError(key)


def _shown(array: np.ndarray) -> np.ndarray:
    """Without the axes of series and of cells, where they have one place."""
    return array.squeeze(tuple(axis for axis in (1, 2) if array.shape[axis] == 1))


def _all_shown(draws: Draws, kind: str) -> Arrays:
    return {name: _shown(array) for name, array in named(draws, kind).items()}


def _as_table(title: str, rows: list[dict[str, Any]], names: Sequence[str], footer: str) -> Table:
    return Table(title, {name: [row.get(name, np.nan) for row in rows] for name in names}, footer)


class Study:
    """Every replication's fit, and the precision that they show.

    Attributes
    ----------
    estimates, stderr
        As in ``study.estimates[250]["discount"]`` or ``study.estimates[250, "joint"]["anchor"]``.
        In a grid the model's name or place comes first. Replications are on the first axis, and
        the series of a panel on the second, unless they share the parameter.
    intervals, p_values
        The ends of `fit.interval` and the result of `fit.test_dynamics`, if they were asked for.
    status, status_counts
        Each replication's status, and how many have each.
    models, lengths, methods
        The grid. A lone model has no name, so `models` is then empty.
    truth, seed
        The true parameters, in a grid by model; and the seed that repeats the study.
    """

    def __init__(self, cells: Sequence[Cell], seed: int, level: float, n_series: int) -> None:
        self._cells, self.seed, self.level, self.n_series = list(cells), seed, level, n_series
        self._fits = fits = [cell for cell in cells if STATUS in cell.draws]
        self.models = tuple(dict.fromkeys(cell.model for cell in cells if cell.model))
        self.lengths = tuple(dict.fromkeys(cell.length for cell in cells))
        self.methods = tuple(dict.fromkeys(cell.method for cell in fits))
        self.replications = len(next(iter(cells[0].draws.values())))
        first = {cell.model: cell.truth for cell in fits if cell.method == self.methods[0]}
        self.truth: dict[str, Any] = first.get("", first)
        self.estimates = ByCell(fits, lambda draws: _all_shown(draws, "estimate"))
        self.stderr = ByCell(fits, lambda draws: _all_shown(draws, "stderr"))
        self.status_counts = ByCell(fits, _count_statuses)

    @property
    def status(self) -> ByCell:
        return ByCell(self._fits, lambda draws: WORDS[_shown(draws[STATUS])])

    @property
    def intervals(self) -> ByCell:
        def ends(draws: Draws) -> dict[str, tuple[np.ndarray, np.ndarray]]:
            lower, upper = _all_shown(draws, "lower"), _all_shown(draws, "upper")
            return {name: (lower[name], upper[name]) for name in lower}

        self._require("lower", "intervals")
        return ByCell(self._fits, ends)

    @property
    def p_values(self) -> ByCell:
        self._require("p_value", "test")
        return ByCell(self._fits, lambda draws: _shown(draws[P_VALUE]))

    def _has(self, kind: str) -> bool:
        return any(named(cell.draws, kind) for cell in self._cells)

    def _require(self, kind: str, option: str) -> None:
        if not self._has(kind):
            asked = Option(option, spelling=f"{option}=True")
            raise InputError("this needs a study that was run with {asked}", asked=asked)

    def __repr__(self) -> str:
        models = f" of {len(self.models):,} models" * (len(self.models) > 1)
        return f"<Study of {self.replications:,} replications{models} at lengths {self.lengths}>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _title(self, what: str) -> str:
        panels = f" of {self.n_series:,} series" * (self.n_series > 1)
        return f"{self.replications:,} replications{panels}, seed {self.seed}, {what}"

    def summary(self, level: float | None = None) -> Table:
        """Bias, spread and RMSE, and the coverage and width of `level` percent intervals.

        `coverage` is the share of Wald intervals, or of a path's bands, that hold the truth, and
        `interval_coverage` that of `fit.interval`. The test's `rejections` are in the row of the
        data weight. Each ``_se`` column is a Monte Carlo error.

        Every finite estimate counts (`n`), whatever its status; `coverage` is among those that
        have an interval (`n_intervals`). By default `level` is the study's.
        """
        level = self.level if level is None else level
        z, rows = checks.deviations(level), []
        if level != self.level and (self._has("lower") or self._has("bands")):
            raise ValueError(
                f"the study kept intervals of {self.level:g}%; run it again with level={level:g}"
            )
        for cell in self._cells:
            with np.errstate(all="ignore"):
                for label, figures in _figures(cell, z):
                    if label == "data_weight" and P_VALUE in cell.draws:  # it tests for 0 there
                        figures = _rejections(cell, (100 - level) / 100) | figures
                    rows.append(cell.keys() | {"parameter": label} | figures)
        names = [*self._cells[0].keys(), "parameter", "truth"]
        names += [name + end for name in _WITH_ERRORS for end in ("", "_se")]
        names += ["n", "n_intervals", "width", *_INTERVALS * self._has("lower")]
        names += ["rejections", "rejections_se"] * self._has("p_value")
        statuses = (
            f"{x.model and x.model + ', '}length {x.length}, {x.method}: {tally(x.draws[STATUS])}"
            for x in self._fits
        )
        return _as_table(self._title(f"{level:g}% intervals"), rows, names, "\n".join(statuses))

    def rejections(self, significance: float | None = None) -> Table:
        """The share of series in which the test against no dynamics rejects.

        That is its size where the true data weight is 0, and its power elsewhere. By default
        `significance` is what the study's `level` leaves: 0.05.
        """
        self._require("p_value", "test")
        most = (100 - self.level) / 100 if significance is None else significance
        most, rows = float(checks.probability(most, "significance")), []
        for cell in self._fits:
            weight = cell.truth.get("data_weight", np.nan)
            kind = "size" if weight == 0 else "power" if weight > 0 else ""
            rows.append(cell.keys() | {"kind": kind} | _rejections(cell, most))
        return _as_table(self._title(f"significance {most:g}"), rows, list(rows[0]), "")

    def _measured(self, measure: str) -> Arrays:
        """A table that has this measure, and a column of parameters."""
        if measure in ("rejections", "rejections_se"):
            columns = self.rejections().columns
            return columns | {"parameter": np.full(len(columns["n"]), "test")}
        if measure in _INTERVALS:
            self._require("lower", "intervals")
        columns = self.summary().columns
        measures = list(columns)[list(columns).index("truth") :]
        checks.choice(measure, "measure", dict.fromkeys([*measures, "rejections"]))
        if not len(columns["parameter"]):
            raise ValueError("the study estimates no parameter, so there is nothing to show")
        return columns

    def table(self, *measures: str) -> Table:
        """A row for each cell of the grid, and a column for each measure of each parameter.

        A measure is a column of `summary`, or "rejections". By default it is "rmse".
        """
        keys, rows = list(self._cells[0].keys()), dict[tuple[Any, ...], dict[str, Any]]()
        names = {}
        for measure in measures or ["rmse"]:
            columns = _known(self._measured(measure), measure)
            for k, parameter in enumerate(columns["parameter"].tolist()):
                cell = {key: columns[key][k] for key in keys}
                name = f"{parameter} {measure}" if len(measures) > 1 else parameter
                rows.setdefault(tuple(cell.values()), cell)[name] = columns[measure][k]
                names[name] = measure, parameter
        title = self._title(", ".join(measures or ["rmse"]))
        table = _as_table(title, list(rows.values()), [*keys, *names], "")
        table.headings = names
        return table

    def to_frame(self) -> Frame:
        """A table with a row for each cell of the grid and each replication, or series of one."""
        shape = self.replications, self.n_series
        replication, series = np.indices(shape)
        parts = [
            cell.keys()
            | {"replication": replication}
            | ({"series": series} if self.n_series > 1 else {})
            | _results(cell)
            for cell in self._cells
        ]
        columns = {}
        for name in dict.fromkeys(name for part in parts for name in part):
            absent = "" if name == "status" else np.nan
            columns[name] = np.ravel([np.broadcast_to(x.get(name, absent), shape) for x in parts])
        return Table("", columns).to_frame()

    def plot(self, measure: str | Sequence[str] = "rmse", *, ax: Any = None) -> "Figure":
        """Draw each parameter's precision across the grid, with a line for each model and method.

        `measure` is "rmse", "spread", "bias", "coverage", "interval_coverage", a width or
        "rejections", or several of them. The bars reach two Monte Carlo errors each way.
        """
        measures = checks.several(measure) or [""]
        drawn = *_WITH_ERRORS, "width", "interval_coverage", "interval_width", "rejections"
        for name in measures:
            checks.choice(name, "measure", drawn)
        tables = {name: self._measured(name) for name in measures}
        if ax is None:  # given axes are one for each parameter
            tables = {name: _known(columns, name) for name, columns in tables.items()}
        return import_module("ewfast.plots.studies").plot_precision(tables, self.level, ax)

    def __ewfast_save__(self) -> dict[str, Any]:
        cells = [[*cell[:3], cell.truth, list(cell.draws.items())] for cell in self._cells]
        return {"cells": cells, "seed": self.seed, "level": self.level, "n_series": self.n_series}

    @classmethod
    def __ewfast_load__(cls, record: dict[str, Any]) -> Self:
        cells = [
            Cell(model, length, method, truth, {tuple(key): array for key, array in draws})
            for model, length, method, truth, draws in record["cells"]
        ]
        return cls(cells, record["seed"], record["level"], record["n_series"])


def _known(columns: Arrays, measure: str) -> Arrays:
    """Without the parameters that have no such measure, as when their truth is not known."""
    names = columns["parameter"]
    kept = np.isin(names, names[~np.isnan(columns[measure])])
    return {name: x[kept] for name, x in columns.items()} if kept.any() else columns


def _count_statuses(draws: Draws) -> dict[str, int]:
    return {word: n for word, n in counts_of(draws[STATUS]).items() if n or word in _POSSIBLE}


def _rejections(cell: Cell, significance: float) -> precision.Figures:
    p = cell.draws[P_VALUE][..., 0]
    with np.errstate(all="ignore"):
        share, error = precision.share(p <= significance, p == p)
    return {"rejections": share, "rejections_se": error, "n": int((p == p).sum())}


def _figures(cell: Cell, z: float) -> Iterator[tuple[str, precision.Figures]]:
    draws = cell.draws
    for label, name, k in cell.columns("estimate"):
        truth = np.broadcast_to(cell.truth.get(name, np.nan), draws["estimate", name].shape[-1])[k]
        kinds = "estimate", "stderr", "lower", "upper"
        values, errors, *ends = (draws[x, name][..., k] for x in kinds if (x, name) in draws)
        yield label, precision.of_parameter(truth, values, z * errors, ends)
    for label, _, k in cell.columns("steps"):
        yield label, precision.of_path({kind: x[:, 0, k] for (kind, _), x in draws.items()})


def _results(cell: Cell) -> Arrays:
    """Columns by replication and series."""
    draws = cell.draws
    columns = {"status": WORDS[draws[STATUS][..., 0]]} if STATUS in draws else {}
    ends = {"estimate": "", "stderr": "_se", "lower": "_lower", "upper": "_upper"}
    for label, name, k in cell.columns("estimate"):
        columns |= {label + ends[x]: draws[x, name][..., k] for x in ends if (x, name) in draws}
    if P_VALUE in draws:
        columns["p_value"] = draws[P_VALUE][..., 0]
    for label, _, k in cell.columns("steps"):
        own = {kind: x[..., k] for (kind, _), x in draws.items()}
        with np.errstate(all="ignore"):
            columns[f"{label}_bias"] = own["errors"] / own["steps"]
            columns[f"{label}_rmse"] = np.sqrt(own["squares"] / own["steps"])
            columns[f"{label}_coverage"] = own["covered"] / own["bands"]
    return columns
