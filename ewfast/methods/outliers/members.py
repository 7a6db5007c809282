"""Gaussian series on one calendar, and the regression of each on the outliers of all."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ewfast_kernels.outliers import joint
from ewfast_kernels.outliers.filters import (
    ADDITIVE,
    FILTER_ROWS,
    INNOVATIONAL,
    LEVEL_SHIFT,
    N_KINDS,
    PRECISION,
    B,
    C,
    G,
    respond,
)
from ewfast_kernels.outliers.given import gaussian_filter
from ewfast_kernels.stages.rows import KNOWN, ROW_WIDTH, SIZE, TIME

from ..rows import in_tasks

SHARED: int = -1
_NS_PER_STEP = 500
_BRIDGINGS = 5  # rounds of filling the gaps in a mix


class Shock(NamedTuple):
    """At position 0, any kind but a spike stands for a start or a trend: fitted, not removed."""

    kind: int
    position: int
    t_value: float
    member: int = SHARED  # or the only one that it hits

    @property
    def is_outlier(self) -> bool:
        return self.position > 0 or self.kind == ADDITIVE


def places_of(shocks: Sequence[Shock]) -> np.ndarray:
    """A row of their kinds, and one of their positions."""
    return np.array([shock[:2] for shock in shocks], np.intp).reshape(-1, 2).T


class ShockFit(NamedTuple):
    """A regression of one series' errors. `score` and `variance` are by kind and position."""

    score: np.ndarray
    variance: np.ndarray
    residuals: np.ndarray
    marks: np.ndarray


class Filter:
    """The predictor of a series that has a value where `seen`, as a linear filter."""

    def __init__(
        self, seen: np.ndarray, times: np.ndarray, law: np.ndarray, anchored: bool, decay: float
    ) -> None:
        """`law` starts with the discount and the data weight."""
        rows, self.cells = np.zeros((ROW_WIDTH, len(seen))), np.zeros((FILTER_ROWS, len(seen)))
        rows[SIZE], rows[KNOWN], rows[TIME] = seen, np.nan, times
        gaussian_filter(rows, 0, abs(np.log(law[0])), law[1], anchored, self.cells)
        self.first, self._anchored, self._decay = int(seen.argmax()), anchored, decay
        self._gaps = np.diff(times, append=times[-1]) * len(times) / (np.ptp(times) or 1)

    def response(self, pulses: np.ndarray) -> np.ndarray:
        """The effects of pulses, by kind and position, on the data and on the residuals."""
        out = np.empty((2, pulses.shape[1]))
        respond(self.cells, self._decay, pulses, out)
        return out

    def lasting(self) -> np.ndarray:
        """The share of an innovation at each step that the last step still carries on."""
        kept = self.cells[C] + self.cells[G] * self.cells[B]
        return self.cells[G] * np.append(kept[:0:-1].cumprod()[::-1], 1) * self.cells[B, -1]

    def errors(self, y: np.ndarray) -> np.ndarray:
        """The one-step errors of a series whose anchor is 0."""
        pulses = np.zeros((N_KINDS, len(y)))
        pulses[ADDITIVE] = y
        return self.response(pulses)[1]

    def regress(self, errors: np.ndarray, places: np.ndarray, scans: bool = False) -> ShockFit:
        """On the anchor and the shocks at `places`. If it `scans`, other candidates get scores."""
        n, first, (kinds, positions) = len(errors), self.first, places
        marks = np.full((joint.N_PULSES, n), joint.OPEN if scans else joint.CLOSED, np.int8)
        marks[joint.TREND, first + 1 :] = joint.CLOSED
        is_felt = positions >= first + (kinds != ADDITIVE)
        marks[kinds[is_felt], positions[is_felt]] = joint.CHOSEN
        marks[kinds[(positions == 0) & (kinds != ADDITIVE)], first] = joint.CHOSEN  # no outliers
        if self._anchored:
            marks[LEVEL_SHIFT, first] = joint.CHOSEN
            if marks[ADDITIVE, first] != joint.CHOSEN:  # a series may start far from its anchor
                marks[INNOVATIONAL, first] = joint.CHOSEN
        pulses, residuals = np.zeros((joint.PLANES, joint.N_PULSES, n)), np.empty(n)
        pulses[joint.ALONE], ahead = 1, np.empty((n, joint.N_PULSES, joint.AHEAD_WIDTH))
        given = self.cells, self._gaps, self._decay, errors, marks, pulses, ahead
        joint.look_ahead(*given)
        joint.estimate(*given, residuals)
        return ShockFit(pulses[joint.SCORE], pulses[joint.GIVEN], residuals, marks)


class Members:
    """The series as the rows of `y`, less the shocks that `fit` was last given.

    Attributes
    ----------
    cleaned, residuals
        Like `y`. The residuals are in units of each member's `scale`, and NaN where there is none.
    sizes, t_values
        By shock and member. NaN where the shock leaves no trace, or is another member's.
    """

    def __init__(
        self, y: np.ndarray, times: np.ndarray, laws: np.ndarray, anchored: bool, decay: float
    ) -> None:
        self.y, self.times, self.laws = y, times, laws
        self.anchored, self.decay, self.seen = anchored, decay, ~np.isnan(y)
        self.n_steps = int(self.seen.any(axis=0).sum())
        self.given = self.typical()  # of the laws as given, which a refit replaces
        self.cleaned, self.residuals, self.scale = y.copy(), np.empty_like(y), np.empty(len(y))

    def typical(self) -> Filter:
        """The filter with the members' median law, for a mix of them."""
        seen, law = self.seen.any(axis=0), np.median(self.laws, axis=0)
        return Filter(seen, self.times, law, self.anchored, self.decay)

    def fit(self, shocks: list[Shock]) -> None:
        count, n = self.y.shape
        places, owners = places_of(shocks), np.array([shock.member for shock in shocks])
        self.sizes, self.t_values = found = np.full((2, len(shocks), count), np.nan)

        def fit_some(first: int, stop: int) -> None:
            for member in range(first, stop):
                own = (owners == SHARED) | (owners == member)
                found[:, own, member] = self._fit_one(member, *places[:, own])

        in_tasks(count, _NS_PER_STEP * count * n, fit_some)

    def _fit_one(self, member: int, kinds: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """A row of the shocks' sizes, and one of their t values."""
        y, seen = self.y[member], self.seen[member]
        own = Filter(seen, self.times, self.laws[member], self.anchored, self.decay)
        if (is_innovation := (kinds == INNOVATIONAL) & (positions > 0)).any():
            # Removing one that stays in this member would take it from its latest level.
            kinds = np.where(is_innovation & (own.lasting()[positions] > 0.5), LEVEL_SHIFT, kinds)
        unit = np.nanmax(y) - np.nanmin(y)
        raw = own.errors(np.where(seen, y - y[own.first], 0) / unit)
        fit = own.regress(raw, np.array([kinds, positions]))
        weight = np.sqrt(own.cells[PRECISION])
        errors = np.where(weight > 0, weight * fit.residuals, np.nan)
        freedom = max(np.count_nonzero(weight) - np.sum(fit.marks == joint.CHOSEN), 1)
        scale = max(np.sqrt(np.nansum(errors**2) / freedom), 1e-12)
        self.residuals[member], self.scale[member] = errors / scale, unit * scale

        is_fitted = (fit.marks[kinds, positions] == joint.CHOSEN) & (kinds < N_KINDS)
        is_fitted &= positions >= own.first + (kinds != ADDITIVE)
        variance = np.where(is_fitted, fit.variance[kinds, positions], np.nan)
        sizes, pulses = fit.score[kinds, positions] / variance, np.zeros((N_KINDS, len(y)))
        pulses[kinds[is_fitted], positions[is_fitted]] = unit * sizes[is_fitted]
        # The steps before a level shift move to the level after it, and later ones keep their bits.
        to_come = np.append(pulses[LEVEL_SHIFT, :0:-1].cumsum()[::-1], 0)
        pulses[LEVEL_SHIFT] = 0
        self.cleaned[member] = y - own.response(pulses)[0] + to_come
        return np.array([unit * sizes, sizes * np.sqrt(variance) / scale])

    def standardised(self) -> np.ndarray:
        """The cleaned members about their means, in units of their scales."""
        means = np.nanmean(self.cleaned, axis=1, keepdims=True)
        return (self.cleaned - means) / self.scale[:, None]

    def projected(self, weights: np.ndarray) -> np.ndarray:
        """A mix of the cleaned members, in units of their scales.

        In a gap a member follows the average of the others, so that the mix keeps its spread.
        """
        y = self.standardised()
        gappy, average = np.flatnonzero(~self.seen.all(axis=1)), np.zeros(len(self.times))
        for _ in range(_BRIDGINGS if len(gappy) else 0):
            for member, seen in zip(gappy, self.seen[gappy], strict=True):
                apart = np.interp(self.times[~seen], self.times[seen], (y[member] - average)[seen])
                y[member, ~seen] = average[~seen] + apart
            average = y.mean(axis=0)
        return np.where(self.seen.any(axis=0), weights @ y, np.nan)
