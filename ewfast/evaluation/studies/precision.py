"""Bias, spread and coverage, with their Monte Carlo errors.

Replications are independent, but the series and the steps within one need not be. So each figure is
a ratio of sums over replications, r = Σ s / Σ n, and its variance is Σ (s − r n)² / (Σ n)².
"""

from typing import Any

import numpy as np

Figures = dict[str, Any]


def ratio(sums: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """And its error. Each argument has a number for each replication."""
    total, used = counts.sum(dtype=float), np.float64(np.count_nonzero(counts))
    mean = sums.sum() / total
    return mean, np.sqrt(((sums - mean * counts) ** 2).sum() * used / (used - 1)) / total


def share(hits: np.ndarray, among: np.ndarray) -> tuple[float, float]:
    """Of arrays by replication and series."""
    return ratio((hits & among).sum(axis=1), among.sum(axis=1))


def _accuracy(n: np.ndarray, sums: np.ndarray, squares: np.ndarray, offset: float) -> Figures:
    """From each replication's count, sum and sum of squares of the errors less `offset`."""
    total, (mean, mean_error) = n.sum(dtype=float), ratio(sums, n)
    about_mean = squares - 2 * mean * sums + mean**2 * n
    variance, variance_error = ratio(about_mean * total / (total - 1), n)
    square, square_error = ratio(squares + 2 * offset * sums + offset**2 * n, n)
    return {
        "bias": mean + offset,
        "bias_se": mean_error,
        "spread": np.sqrt(variance),
        "spread_se": variance_error / (2 * np.sqrt(variance)),
        "rmse": np.sqrt(square),
        "rmse_se": square_error / (2 * np.sqrt(square)),
    }


def _coverage(truth: float, lower: np.ndarray, upper: np.ndarray) -> tuple[Figures, int]:
    """Among the intervals that exist, and their number. The width is the median."""
    given = lower <= upper
    covered, error = share((lower <= truth) & (truth <= upper), given)
    widths = np.where(lower == upper, 0, upper - lower)[given]
    figures = {"coverage": covered, "coverage_se": error} if truth == truth else {}
    return figures | {"width": np.median(widths) if len(widths) else np.nan}, len(widths)


def of_parameter(
    truth: float, values: np.ndarray, margins: np.ndarray, ends: list[np.ndarray]
) -> Figures:
    """Arrays are by replication and series. `ends` are those of the fit's intervals, if any."""
    finite = np.isfinite(values)
    centre = values.sum(where=finite) / finite.sum()
    errors, n = np.where(finite, values - centre, 0), finite.sum(axis=1)
    figures = _accuracy(n, errors.sum(axis=1), (errors**2).sum(axis=1), centre - truth)
    margins = np.where(np.isfinite(values + margins), margins, np.nan)
    wald, n_intervals = _coverage(truth, values - margins, values + margins)
    own = _coverage(truth, *ends)[0] if ends else {}
    figures |= wald | {f"interval_{name}": x for name, x in own.items()}
    return figures | {"truth": truth, "n": int(n.sum()), "n_intervals": n_intervals}


def of_path(sums: dict[str, np.ndarray]) -> Figures:
    """From the sums of `draws.of_path`, by replication. Its counts are of steps."""
    steps, bands = sums["steps"], sums["bands"]
    figures = _accuracy(steps, sums["errors"], sums["squares"], 0)
    figures["coverage"], figures["coverage_se"] = ratio(sums["covered"], bands)
    figures["width"] = sums["widths"].sum() / bands.sum()
    return figures | {"n": int(steps.sum()), "n_intervals": int(bands.sum())}
