"""What a Monte Carlo study returns."""

from collections.abc import Callable, Iterator
from importlib import import_module
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..core.status import WORDS, counts_of, tally
from ..fitting.estimates import Estimates, cell_labels
from ..results.table import Table
from ..support import checks
from ..support.types import Frame

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POSSIBLE = "converged", "boundary", "constant", "too short", "failed"  # for a family's fit
Cell = tuple[int, str]  # a length and a method


class Draws(NamedTuple):
    """The fits of some replications. Replications are on the first axis of every array."""

    estimates: dict[str, np.ndarray]
    stderr: dict[str, np.ndarray]
    status: np.ndarray

    @classmethod
    def of(cls, found: Estimates) -> "Draws":
        shown = (found.shown(x) for x in (found.parameters.columns, found.errors))
        return cls(next(shown), next(shown), found.figures["status"])

    @classmethod
    def joined(cls, parts: list["Draws"]) -> "Draws":
        estimates, stderr, status = zip(*parts, strict=True)
        named = (
            {name: np.concatenate([part[name] for part in x]) for name in x[0]}
            for x in (estimates, stderr)
        )
        return cls(next(named), next(named), np.concatenate(status))


class ByCell(dict[Any, Any]):
    """Keyed by length or, with several methods, by (length, method). Either form always works,
    and a length alone means the first method.
    """

    def __init__(self, cells: dict[Cell, Draws], pick: Callable[[Draws], Any]) -> None:
        self._methods = list(dict.fromkeys(method for _, method in cells))
        several = len(self._methods) > 1
        super().__init__(
            {cell if several else cell[0]: pick(draws) for cell, draws in cells.items()}
        )

    def __missing__(self, key: Any) -> Any:
        other = (key, self._methods[0])
        if isinstance(key, tuple) and key[1:] == (self._methods[0],):
            other = key[0]
        if other not in self:
            raise KeyError(key)
        return self[other]


def _mean_and_error(values: np.ndarray) -> tuple[float, float]:
    count = np.float64(len(values))
    mean = values.sum() / count
    return mean, np.sqrt(((values - mean) ** 2).sum() / (count - 1) / count)


class Study:
    """Every replication's fit, and the precision that they show.

    Attributes
    ----------
    estimates, stderr
        As in ``study.estimates[250]["discount"]`` or ``study.estimates[250, "joint"]["anchor"]``.
    status, status_counts
        Each replication's status, and how many have each, keyed in the same way.
    truth, seed
        The true parameters, and the seed that repeats the study.
    """

    def __init__(self, cells: dict[Cell, Draws], truth: dict[str, np.ndarray], seed: int) -> None:
        self._cells, self.truth, self.seed = cells, truth, seed
        self.lengths, self.methods = (
            tuple(dict.fromkeys(keys)) for keys in zip(*cells, strict=True)
        )
        self.replications = len(next(iter(cells.values())).status)
        self.estimates = ByCell(cells, lambda draws: draws.estimates)
        self.stderr = ByCell(cells, lambda draws: draws.stderr)
        self.status_counts = ByCell(cells, _count_statuses)

    @property
    def status(self) -> ByCell:
        return ByCell(self._cells, lambda draws: WORDS[draws.status])

    def __repr__(self) -> str:
        return f"<Study of {self.replications:,} replications at lengths {self.lengths}>"

    def _columns(self, draws: Draws) -> Iterator[tuple[str, float, np.ndarray, np.ndarray]]:
        """Each single parameter's label, truth, estimates and standard errors."""
        for name, values in draws.estimates.items():
            estimates, errors = (x.reshape(len(x), -1).T for x in (values, draws.stderr[name]))
            truths = np.broadcast_to(self.truth.get(name, np.nan), len(estimates))
            yield from zip(
                cell_labels(name, len(estimates)), truths, estimates, errors, strict=True
            )

    def summary(self, level: float = 95) -> Table:
        """Bias, spread, RMSE and the coverage of `level` percent Wald intervals, as a share.

        Each ``_se`` column is a Monte Carlo error. Every replication with a finite estimate counts
        (`n`), whatever its status; coverage is among those that have an interval (`n_intervals`).
        """
        z, rows = NormalDist().inv_cdf(checks.tails(level)[1]), []
        for (length, method), draws in self._cells.items():
            for label, truth, values, errors in self._columns(draws):
                with np.errstate(all="ignore"):
                    figures = _precision(truth, values, z * errors)
                rows.append({"length": length, "method": method, "parameter": label} | figures)
        columns = {name: [row[name] for row in rows] for name in (rows[0] if rows else ["length"])}
        statuses = (
            f"length {length}, {method}: {tally(draws.status)}"
            for (length, method), draws in self._cells.items()
        )
        title = f"{self.replications:,} replications, seed {self.seed}, {level:g}% intervals"
        return Table(title, columns, "\n".join(statuses))

    def to_frame(self) -> Frame:
        """A table with a row for each length, method and replication: its status and estimates."""
        parts = []
        for (length, method), draws in self._cells.items():
            count = len(draws.status)
            part = {"length": np.full(count, length), "method": np.full(count, method)}
            part |= {"replication": np.arange(count), "status": WORDS[draws.status]}
            for label, _, values, errors in self._columns(draws):
                part |= {label: values, f"{label}_se": errors}
            parts.append(part)
        return Table(
            "", {name: np.concatenate([x[name] for x in parts]) for name in parts[0]}
        ).to_frame()

    def plot(self, measure: str = "rmse", *, ax: Any = None) -> "Figure":
        """Draw each parameter's precision against the series' length, with a line for each method.

        `measure` is ``"rmse"``, ``"spread"``, ``"bias"`` or ``"coverage"`` (of 95% intervals). The
        bars reach two Monte Carlo errors each way.
        """
        checks.choice(measure, "measure", ("rmse", "spread", "bias", "coverage"))
        if not len(table := self.summary()):
            raise ValueError("the study estimates no parameter, so there is nothing to draw")
        return import_module("ewfast.plots.studies").plot_precision(table.columns, measure, ax)


def _count_statuses(draws: Draws) -> dict[str, int]:
    return {word: n for word, n in counts_of(draws.status).items() if word in _POSSIBLE}


def _precision(truth: float, values: np.ndarray, margins: np.ndarray) -> dict[str, Any]:
    finite, bounded = values[np.isfinite(values)], np.isfinite(values + margins)
    mean, mean_error = _mean_and_error(finite)
    variance, variance_error = _mean_and_error(
        (finite - mean) ** 2 * len(finite) / (len(finite) - 1)
    )
    square, square_error = _mean_and_error((finite - truth) ** 2)
    covered = (abs(values - truth) <= margins)[bounded] + 0 * truth
    coverage, coverage_error = _mean_and_error(covered)
    return {
        "truth": truth,
        "bias": mean - truth,
        "bias_se": mean_error,
        "spread": np.sqrt(variance),
        "spread_se": variance_error / (2 * np.sqrt(variance)),
        "rmse": np.sqrt(square),
        "rmse_se": square_error / (2 * np.sqrt(square)),
        "coverage": coverage,
        "coverage_se": coverage_error,
        "n": len(finite),
        "n_intervals": len(covered),
    }
