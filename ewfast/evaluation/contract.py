"""The tests that every family passes, for one that is written outside the project."""

import inspect
import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..families import Family, Point, family_of
from ..families.von_mises import turned_toward
from ..fitting.fit import fit
from ..model.model import Model

_DRAWS = 40_000
_MOST_ERRORS = 6  # standard errors by which an average of draws may miss
_TRIALS = 12.0  # in each draw of a binomial or a multinomial
_GUESSES = 3.0, 0.3, 8.0, -2.0  # for each parameter, until they name a member


def check_family(family: str | Family, **params: ArrayLike) -> None:
    """Check that a family's formulas, its compiled code and its sampler agree with each other.

    The checks run at the member with these `params` or, by default, at one found by trial. An
    `AssertionError` lists each check that failed, by the hooks and kernel fields that it covers.

    Examples
    --------
    >>> check_family("gamma", shape=3, rate=2)
    """
    family = family_of(family)
    for name in "name", "support", "space", "kernel", "cells_of":
        if not hasattr(family, name):
            raise AssertionError(f"the family has no {name}")
    family = family.with_constants({k: np.array(2.0) for k in family.constants if family.lacks(k)})
    member, failures = _Member(family.member(params) if params else _some_member(family)), []
    with np.errstate(all="ignore"):
        for hooks, agrees in member.checks():
            try:
                failures += [] if agrees() else [hooks]
            except Exception as error:
                failures.append(f"{hooks} ({type(error).__name__}: {error})")
    if failures:
        raise AssertionError("\n- ".join([f"these parts of {family.name} disagree:", *failures]))


def _some_member(family: Family) -> Point:
    names = list(inspect.signature(family.cells_of).parameters)
    for values in itertools.product(_GUESSES, repeat=len(names)):
        with suppress(ValueError, TypeError, IndexError):
            return family.member(dict(zip(names, values, strict=True)))
    raise ValueError(f"give check_family the parameters of a member of {family.name}: {names}")


def _close(found: Any, expected: Any, tolerance: float = 1e-6) -> bool:
    return bool(np.allclose(found, expected, tolerance, tolerance * np.max(np.abs(expected))))


def _averages_to(draws: np.ndarray, expected: Any) -> bool:
    """Whether the mean over the first axis is within chance of `expected`."""
    margin = _MOST_ERRORS * draws.std(axis=0) / np.sqrt(len(draws)) + 1e-9 * abs(draws).mean(axis=0)
    return bool((abs(draws.mean(axis=0) - expected) <= margin).all())


class _Member:
    """One member of a family, and many independent draws from it."""

    def __init__(self, point: Point) -> None:
        self.point, self.family = point, (family := point.family)
        self.n = _TRIALS if family.needs_exposure or family.has_totals else 1.0
        self.sizes: Any = {"exposure": self.n} if family.needs_exposure else {}
        self.anchor = family.shown(point.cells)

    def _draws(self, data_weight: float, *shape: int) -> np.ndarray:
        model = Model(self.family, discount=0.8, data_weight=data_weight, anchor=self.anchor)
        return model.simulate(*shape, seed=0, exposure=self.n if self.n > 1 else None)

    @cached_property
    def y(self) -> np.ndarray:
        return self._draws(0, _DRAWS)

    @cached_property
    def h(self) -> np.ndarray:
        """Per unit of size."""
        return self.family.statistic(self.y).reshape(_DRAWS, -1) / self.n

    def checks(self) -> Iterator[tuple[str, Callable[[], bool]]]:
        family, point = self.family, self.point
        yield "cells_of and params_at", lambda: _close(family.anchor(**point.params), self.anchor)
        yield "natural_at and params_of_natural", self._natural
        yield "contains or cell_range, and params_at: an impossible anchor passes", self._anchors
        yield "draw, rejects and statistic, and cells_of", self._moments
        yield "draw and information_at", self._information
        yield "draw, mean_at and variance_at", self._mean_and_variance
        yield "draw and law_at", self._law
        yield "solve and log_kernel, and natural_at", self._exponent
        yield "log_kernel and log_base, and law_at", self._density
        yield "precision and information_at", self._precision
        yield "a missing value does not pass through", self._gaps

    def _natural(self) -> bool:
        params = self.family.from_natural(self.family.natural_at(self.point))
        return _close(self.family.anchor(**params), self.anchor)

    def _anchors(self) -> bool:
        """Every anchor that is let in must give parameters that lead back to it, and draws."""
        family = self.family
        for cells in self.point.cells * np.random.default_rng(0).normal(0, 2, (40, family.width)):
            if family.contains(cells):
                point = Point(family, cells, self.point.constants)
                information = np.atleast_2d(family.information_at(point))
                back = family.member(point.params).cells
                if not (_close(back, cells, 1e-4) and (information.diagonal() >= 0).all()):
                    return False
        return True

    def _moments(self) -> bool:
        return _averages_to(self.h, self.family.moments_at(self.point))

    def _information(self) -> bool:
        error = self.h - self.family.moments_at(self.point)
        squares = self.n * error[:, :, None] * error[:, None, :]
        return _averages_to(squares, self.family.information_at(self.point))

    def _mean_and_variance(self) -> bool:
        family, point = self.family, self.point
        mean, variance = family.mean_at(point), family.variance_at(point)
        if family.centres_at(point) is not None or not np.isfinite(variance).all():
            return True  # an angle has neither in the usual sense, and a heavy tail no variance
        y = family.outcomes(self.y.reshape(_DRAWS, -1)) / self.n
        return _averages_to(y, mean) and _averages_to(self.n * (y - mean) ** 2, variance)

    def _law(self) -> bool:
        law = self.family.law_at(self.point, np.array(self.n), None)
        centre = self.family.centres_at(self.point)
        y = self.y if centre is None else turned_toward(self.family.shown(centre).squeeze(), self.y)
        for q in map(np.float64, (0.1, 0.5, 0.9)):
            at = law.quantile(q)
            below = law.cdf(at)
            if not (_averages_to(1.0 * (y <= at), below) and np.all(below > q - 1e-6)):
                return False
        return _close(law.sf(at), 1 - below)

    def _exponent(self) -> bool:
        """Two members' log densities differ by Δθ·h − n·Δψ, and the ratio averages to 1."""
        family = self.family
        near = family.from_moments(family.shown(self.h[:500].mean(0)))
        own, other = (
            family.log_density(self.y, **self.sizes, **x) for x in (self.point.params, near)
        )
        shift = np.atleast_1d(family.natural(**near) - family.natural_at(self.point))
        rest = other - own - self.n * self.h @ shift
        return np.ptp(rest) < 1e-6 * (1 + abs(own).max()) and _averages_to(np.exp(other - own), 1)

    def _density(self) -> bool:
        """The slope of the distribution function, or its jump."""
        family = self.family
        if family.is_vector:
            return True  # its law is that of each component alone
        law, y = family.law_at(self.point, np.array(self.n), None), self.y[:50]
        step = 0.5 if family.is_discrete else 1e-6 * np.median(abs(y))
        slope = (law.cdf(y + step) - law.cdf(y - step)) / (2 * step)
        return _close(np.exp(family.log_density(y, **self.sizes, **self.point.params)), slope, 1e-3)

    def _precision(self) -> bool:
        """Pearson's statistic is 1 for each free parameter, if the precision is right."""
        y = self.y.reshape(_DRAWS // 40, 40, *self.y.shape[1:])
        found = fit(y, self.family, data_weight=0, anchor=self.anchor, **self.sizes)
        return _averages_to(found.dispersion, 1)

    def _gaps(self) -> bool:
        y = self.y[:20].copy()
        y[5] = np.nan
        model = Model(self.family, discount=0.8, data_weight=0.5, anchor=self.anchor)
        return bool(np.isfinite(model.score(y, **self.sizes).per_step).sum() == len(y) - 1)
