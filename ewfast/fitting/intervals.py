"""Confidence intervals for the parameters of a family's fit. See docs/method.md.

An interval holds the values that the parameter takes where the restricted likelihood L is within
q²/2 of its peak, with q Student's quantile. That region is traced as rows: for each of some
discounts, the range of data weights in it.
"""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ewfast_kernels import threads
from ewfast_kernels.fitting import surface
from ewfast_kernels.fitting.optimiser import LEAST_DISCOUNT

from ..core.blocks import of_like_length
from ..core.dynamics import Dynamics
from ..core.observations import EXTRAS, Observations
from ..core.per_series import taken
from ..core.status import Status
from ..families.laws import special
from ..support.types import Arrays
from .curves import Curves, around_top, at, between, span
from .dispersion import Dispersion, dispersion_of
from .estimates import Estimates
from .pooling import find_common, in_one_part
from .problem import Problem
from .request import Request
from .restricted import Part, Shared, Source, integrated

_N_ROWS = 16
_ROWS = (1 - np.cos(np.linspace(0, np.pi, _N_ROWS))) / 2  # closest at the tips of the region
_PART_CELLS = 1 << 18
_FEW_SPANS, _MOST_WEIGHT = 4.5, 6.0  # for the anchor; see docs/method.md
SHORT = 20  # a series is short if it spans fewer than this many times 1/(1 − φ)


class Intervals(NamedTuple):
    """For some series. Each array is (lower and upper, series, cells)."""

    ends: Arrays  # of every parameter, the persistence and the half-life
    is_short: np.ndarray  # for its persistence


def intervals_of(
    data: Observations, found: Estimates, pool: str, level: float, series: np.ndarray | None = None
) -> Intervals:
    """`found` are the estimates of these data. `series` are places in C order; by default all."""
    with np.errstate(all="ignore"):
        problem = _problem(data, found, pool)
        every = np.arange(len(found.figures["status"]))
        series = every if series is None else series
        fitted = found.figures["status"] <= Status.UNCONVERGED
        needed = series[fitted[series]] if pool == "none" else every[fitted]
        extra = _N_ROWS * surface.N_NODES * problem.family.width
        groups = of_like_length(data.batch, needed, _PART_CELLS, extra)
        estimates = _estimates(found, problem, every)
        ends = {name: _widest(name, x, found, problem) for name, x in estimates.items()}

        @np.errstate(all="ignore")  # each thread has its own
        def find(groups: Sequence[np.ndarray]) -> None:
            parts = [Part(problem, found.parameters, group) for group in groups]
            for name, (places, pair) in _Search(problem, parts, found, level).ends().items():
                ends[name][:, places] = pair

        if pool == "none":
            threads.for_each(lambda k: find(groups[k : k + 1]), len(groups))
        elif groups:
            find(groups)

        if not problem.free[:2].all():  # φ rises with λ and with α
            limits = Dynamics(ends["discount"], ends["data_weight"])
            ends["persistence"] = np.nan_to_num(limits.persistence, nan=1).clip(0, 1)

        # An estimate is biased, and L is not, so it can lie outside. No user expects that.
        for name, (low, high) in ends.items():
            pair = np.fmin(low, estimates[name]), np.fmax(high, estimates[name])
            ends[name] = np.stack(pair)[:, series]
        ends["halflife"] = Dynamics(ends["discount"], None).halflife
        step = np.reshape(problem.typical_gap * np.ones(problem.shape), (-1, 1))
        weight = estimates["data_weight"]
        persistence = Dynamics(estimates["discount"] ** step, weight).persistence[:, 0]
        is_short = fitted & (weight[:, 0] > 0) & problem.request.fits_anchor
        is_short &= problem.count.ravel() * (1 - persistence) < SHORT
        return Intervals(ends, is_short[series])


def check_fitted(data: Observations, found: Estimates, pool: str) -> None:
    """Refuse data that these are not the estimates of."""
    with np.errstate(all="ignore"):
        problem = _problem(data, found, pool)
        fitted = np.flatnonzero(found.figures["status"] <= Status.UNCONVERGED)
        for group in of_like_length(data.batch, fitted, _PART_CELLS, problem.family.width):
            Part(problem, found.parameters, group).measures(found.figures["loglik"])


def _problem(data: Observations, found: Estimates, pool: str) -> Problem:
    """That of the fit, but with two steps whatever its method, since L has no use for either."""
    own = found.parameters
    if own.family.marginals:
        raise ValueError(
            "a large covariance matrix is fitted by a composite likelihood, which gives no "
            "intervals or tests; use stderr"
        )
    unknown = {name: np.array(np.nan) for name in own.family.constants if name in found.errors}
    data = copy.copy(data)
    data.family = own.family.with_constants(unknown)
    problem = Problem(
        data, replace(Request.of(own, found.errors, "two_step", pool), family=data.family)
    )
    common = None if pool == "none" else find_common(in_one_part(problem), data.family)
    problem.begin(common)
    return problem


def _estimates(found: Estimates, problem: Problem, series: np.ndarray) -> Arrays:
    own = found.parameters
    columns = own.columns | {"persistence": own.dynamics.persistence[..., None]}
    return {
        name: taken(x, problem.shape, series) for name, x in columns.items() if name not in EXTRAS
    }


def _widest(name: str, estimate: np.ndarray, found: Estimates, problem: Problem) -> np.ndarray:
    """The ends for a series that says nothing: the whole range, unless the parameter was fixed."""
    low, high = {"anchor": problem.family.cell_ranges.T}.get(name, (0.0, np.inf))
    if name not in found.errors and name != "persistence":
        return np.stack([estimate, estimate])
    high = 1.0 if name in ("discount", "data_weight", "persistence") else high
    return np.stack([np.broadcast_to(x, estimate.shape) for x in (low, high)])


def _quantile(level: float, freedom: np.ndarray) -> np.ndarray:
    return special().stdtrit(np.maximum(freedom, 1), 0.5 + level / 200)


class _Search:
    """The intervals of one part or, in a pooled fit, of all. A unit has dynamics of its own."""

    def __init__(self, problem: Problem, parts: list[Part], found: Estimates, level: float) -> None:
        self._problem, self._level, request = problem, level, problem.request
        self._pooled = bool(problem.shared[:2].any()) or request.pool == "all"
        self._sources: Sequence[Source] = [Shared(parts)] if request.pool == "all" else parts
        self._series = np.concatenate([part.series for part in parts])
        loglik = found.figures["loglik"]
        self._dispersions = [dispersion_of(source, loglik) for source in self._sources]
        self._whole = Dispersion.joined(self._dispersions, self._pooled)
        self._quantile = _quantile(level, self._whole.n_observed - problem.free.sum() - 1)
        self._drop = self._quantile**2 / 2
        # Both coordinates are logarithmic, down to what so many steps can resolve.
        self._steps = np.concatenate([part.count for part in parts])
        self._pace = np.concatenate([part.pace for part in parts])
        if self._pooled:
            self._steps, self._pace = self._steps.max(keepdims=True), self._pace[:1]
        self._range = np.zeros(len(self._steps)), np.ones(len(self._steps))  # of v, so far

    def _discount(self, u: np.ndarray) -> np.ndarray:
        n = self._steps[:, None]
        return np.clip(1 - np.expm1((1 - u) * np.log1p(n)) / n, LEAST_DISCOUNT, 1)

    def _data_weight(self, discount: np.ndarray, v: np.ndarray) -> np.ndarray:
        """By way of the optimiser's ρ, whose logit is about linear in v."""
        n, discount = self._steps[:, None, None] + 1, discount[..., None]
        odds = n ** (1.5 * v - 0.5)
        share = (odds - n**-0.5) / (odds + 1) * ((n + 1) / (n - n**-0.5))
        share = np.where(v >= 1, 1, np.where(v <= 0, 0, share)) + 0 * discount
        return share / (share + discount * (1 - share)) if self._problem.free[0] else share

    def _own(self, array: np.ndarray) -> list[np.ndarray]:
        """An array over the units, for each source."""
        if self._pooled:
            return [array] * len(self._sources)
        return np.split(array, np.cumsum([len(source.count) for source in self._sources[:-1]]))

    def _value(self, discount: np.ndarray, v: np.ndarray) -> np.ndarray:
        nodes = self._own(discount), self._own(self._data_weight(discount, v))
        values = (
            integrated(source, spread.dynamics, *own).value
            for source, spread, *own in zip(self._sources, self._dispersions, *nodes, strict=True)
        )
        return self._total(values)

    def _total(self, values: Iterable[np.ndarray]) -> np.ndarray:
        """L for each unit, from the sources' values."""
        total = (
            sum(x.sum(0, keepdims=True) for x in values) if self._pooled else np.vstack([*values])
        )
        return total / self._whole.dynamics[:, None, None]

    def _rows(self, u: np.ndarray) -> Curves:
        """L along the data weight, at each of these discounts. Later rows lie between the best of
        these, so they are scanned only where those were high.
        """
        discount, zero = self._discount(u), np.zeros(u.shape)
        count = surface.N_NODES if self._problem.free[1] else 1
        drop = self._drop[:, None]
        low, high = (zero + x[:, None] for x in self._range)
        rows = Curves.scan(lambda v: self._value(discount, v), low, high, count, drop)
        first, last = around_top(rows.peak(), self._drop)
        near = (np.arange(u.shape[1]) >= first[:, None]) & (np.arange(u.shape[1]) <= last[:, None])
        low, high = (at(rows.nodes, x) for x in around_top(rows.values, drop))
        near &= rows.values.max(axis=-1) > -np.inf  # the units that are done have no values
        moves = near.any(axis=-1)
        self._range[0][moves] = low.min(axis=-1, where=near, initial=1)[moves]
        self._range[1][moves] = high.max(axis=-1, where=near, initial=0)[moves]
        return rows

    def ends(self) -> dict[str, tuple[np.ndarray | slice, np.ndarray]]:
        """For each estimated parameter, the series that it is found for, and its two ends."""
        free, zero = self._problem.free, np.zeros(len(self._steps))
        count = _N_ROWS if free[0] else 1
        profile = Curves.scan(lambda u: self._rows(u).peak(), zero, zero + 1, count, self._drop)
        peak = profile.peak()
        u = between(*profile.ends(peak, peak - self._drop), _ROWS[:count])
        rows = self._rows(u)
        tops = rows.peak()
        peak = np.maximum(peak, tops.max(axis=-1))
        floor = (peak - self._drop)[:, None]
        inside = tops >= floor  # between two peaks, a row may be outside
        inside[:, [0, -1]] = True
        v = between(
            *rows.ends(tops, np.minimum(floor, tops)), np.linspace(0, 1, rows.nodes.shape[-1])
        )
        discount = self._discount(u)
        data_weight = self._data_weight(discount, np.where(inside[..., None], v, np.nan))

        known = peak > -np.inf
        ends = self._dynamics(discount, data_weight)
        places = slice(None) if self._pooled else self._series[known]
        found = {name: (places, x[:, known | self._pooled, None]) for name, x in ends.items()}
        places = slice(None) if self._problem.request.pool == "all" else self._series
        if self._problem.request.fits_anchor:
            found["anchor"] = places, self._anchor(discount, data_weight)
        for name in self._problem.request.free_constants:
            each = map(
                self._constant, [name] * len(self._sources), self._sources, self._dispersions
            )
            found[name] = places, np.concatenate([*each], axis=1)[..., None]
        return found

    def _dynamics(self, discount: np.ndarray, data_weight: np.ndarray) -> Arrays:
        free, per_unit = self._problem.free, discount ** (1 / self._pace[:, None])
        persistence = Dynamics(per_unit[..., None].clip(1e-300), data_weight).persistence
        persistence = persistence.clip(0, 1) * (persistence > 2 * LEAST_DISCOUNT)
        nodes = {"discount": (per_unit * (discount > LEAST_DISCOUNT))[..., None]} if free[0] else {}
        nodes |= {"data_weight": data_weight} if free[1] else {}
        nodes |= {"persistence": persistence} if free[:2].all() else {}
        return {name: _extremes(x, x) for name, x in nodes.items()}

    def _anchor(self, discount: np.ndarray, data_weight: np.ndarray) -> np.ndarray:
        """The union, over the region, of the anchor's intervals at known dynamics."""
        nodes = self._own(discount), self._own(data_weight)
        each = list(zip(self._sources, self._dispersions, *nodes, strict=True))
        integrals = [integrated(source, spread.dynamics, *own) for source, spread, *own in each]
        values = self._own(self._total([x.value for x in integrals]))
        (low, high), found = self._problem.family.cell_ranges.T, []
        for (source, spread, *own), value, integral in zip(each, values, integrals, strict=True):
            quantile = _quantile(self._level, spread.n_observed - 1)[:, None, None]
            log_size = integral.log_size / source.family.rank
            squares = _squared_errors(quantile, value, log_size, source.spans(*own))
            reach = np.sqrt(squares[..., None] * spread.anchor[:, None, None] * integral.variance)
            moved = (_moved(integral.anchor, integral.step + x, low, high) for x in (-reach, reach))
            ends = _extremes(*moved)
            found.append(np.where(ends == ends, ends, np.stack([low, high])[:, None]))
        return np.concatenate(found, axis=1)

    def _constant(self, name: str, source: Source, spread: Dispersion) -> np.ndarray:
        """It shares no information with the rest, which stays at the estimates."""
        k = self._problem.constants.index(name)
        drop = spread.constants[:, k] * _quantile(self._level, spread.freedom[:, k]) ** 2 / 2

        def value(logs: np.ndarray) -> np.ndarray:
            asked = 0 * logs[..., None]
            sums = source.sums(asked, asked, asked, constants={name: np.exp(logs)})[:, :, 0]
            return np.nan_to_num(sums[..., surface.VALUE] + sums[..., surface.BASE], nan=-np.inf)

        low, high = (x[:, 2 + k] for x in source.bounds)
        coarse = Curves.scan(value, low, high, _N_ROWS, drop)
        peak = np.maximum(coarse.values.max(axis=-1), spread.loglik)
        first, last = span(coarse.values >= np.minimum(peak - drop, coarse.values.max(-1))[:, None])
        sides = [
            between(at(coarse.nodes, i), at(coarse.nodes, i + 1), np.linspace(0, 1, _N_ROWS // 2))
            for i in np.clip([first - 1, last], 0, _N_ROWS - 2)
        ]
        lower, upper = Curves(np.hstack(sides), value(np.hstack(sides))).ends(peak, peak - drop)
        return np.exp(
            [np.where(lower > low, lower, -np.inf), np.where(upper < high, upper, np.inf)]
        )


def _squared_errors(
    quantile: np.ndarray, value: np.ndarray, log_size: np.ndarray, spans: np.ndarray
) -> np.ndarray:
    """How many of its own standard errors a node's anchor may be off, squared; negative for none.

    With d the node's deviance, a profile likelihood gives q² − d. That is too little where the
    series spans few memories, and far more than is needed where it spans many.
    """
    value = value + log_size / 2  # the anchor's cell is of interest here, so it is not integrated
    best = value.reshape(len(value), -1).argmax(axis=-1)
    peak, size = (at(x.reshape(len(x), -1), best)[:, None, None] for x in (value, log_size))
    deviance, weight = 2 * (peak - value), np.minimum(spans / _FEW_SPANS, _MOST_WEIGHT)
    at_peak_error = (quantile**2 - deviance) * np.exp(np.minimum(log_size - size, 0))
    return np.maximum(quantile**2 - weight * deviance, at_peak_error)


def _extremes(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Over the nodes that are not NaN."""
    return np.stack([np.fmin.reduce(lower, axis=(1, 2)), np.fmax.reduce(upper, axis=(1, 2))])


def _moved(cells: np.ndarray, move: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """`cells` + `move`, to first order, but on the scale log(x − low) − log(high − x)."""
    below, above = cells - low, high - cells
    growth = np.exp(np.clip(move * (1 / below + 1 / above), -700, 700))
    inside = low + (high - low) / (1 + above / (below * growth))
    one_sided = np.where(low > -np.inf, low + below * growth, high - above / growth)
    moved = np.where(high - low < np.inf, inside, one_sided)
    return np.where((low > -np.inf) | (high < np.inf), moved, cells + move)
