"""The search for shocks that several series share, after Galeano, Peña and Tsay (2006).

A shock w in noise of covariance Σ stands out most in the projection on Σ⁻¹w. Each round looks in:

- the common direction, in which all the members move alike. Nothing in it is estimated, so it is
  searched as one series is;
- each candidate's own direction. For p mixes and n steps, the share R² that a candidate explains
  of its best projection is Beta(p/2, (n − p)/2) in clean data;
- the direction of most kurtosis, where shocks of one pattern show though they hide each other in Σ.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ewfast_kernels.outliers.filters import ADDITIVE, INNOVATIONAL, LEVEL_SHIFT, N_KINDS, TEMPORARY
from ewfast_kernels.outliers.joint import OPEN, TREND

from ...families.laws import special
from .findings import Options
from .members import SHARED, Members, Shock, places_of
from .whitening import Whitened

# The shares of clean panels that may raise a false alarm in each way. Together: under 5%.
COMMON, OWN, GROUP = 0.02, 0.02, 0.01
ALONE = 0.002  # which gives about 1%, since the test of one series is loose so far out
_TESTS = 3.0  # a step's four candidates act as about so many independent ones
_REACH = 8  # steps within which two candidates of one round may be the same shock
_MOST_INFLATION = 3.0  # of the level shifts' scores, by fits that understate the persistence
_MARGIN = 4.0  # of t², by which an innovation must beat the other kinds
_FADED = 0.05  # of an innovation's size
_DOUBT = 0.01  # the level at which a shock is still taken to be there, or to be shared

Search = Callable[[np.ndarray], tuple[list[Shock], str]]  # of one series; it also gives a status


class Proposal(NamedTuple):
    evidence: float  # of the strongest shock: a likelihood ratio, less 2 for each free number
    shocks: list[Shock]


def chance_of(share: float, n_steps: int, threshold: float | None) -> float:
    """The level of each single test."""
    return share / (_TESTS * n_steps) if threshold is None else 2 * special().ndtr(-threshold)


def least_t(share: float, n_steps: int, threshold: float | None) -> float:
    """In a direction that is fixed in advance."""
    return threshold or -special().stdtrit(n_steps - 2, chance_of(share, n_steps, None) / 2)


class Round:
    """The candidates that are left beside the `shocks` which the members have been fitted to."""

    def __init__(
        self, members: Members, shocks: list[Shock], options: Options, volatile: bool
    ) -> None:
        """If `volatile`, the model's covariance moves too."""
        self._members, self._options, self._volatile = members, options, volatile
        self._shocks = [shock for shock in shocks if shock.member == SHARED]
        self._places, self._seen = places_of(self._shocks), members.seen.any(axis=0)
        self._filter, self._n_steps = members.typical(), members.n_steps
        freedom = max(self._n_steps - len(self._shocks) - 2, 2)
        self.white = white = Whitened(members.residuals, freedom)
        # An innovation that has not faded by the end is left to a level shift.
        self._unfaded = (self._filter.lasting() > _FADED) & options.allowed[LEVEL_SHIFT]
        self._least_t = least_t(COMMON, self._n_steps, options.threshold)
        chance = chance_of(OWN, self._n_steps, options.threshold)
        rest = special().betaincinv((white.evidence - white.rank) / 2, white.rank / 2, chance)
        # Of R² / (1 − R²), which is t² / freedom in the projection.
        self._least_ratio = (1 - rest) / max(rest, 1e-300) * white.evidence / white.freedom

    def _scan(self, series: np.ndarray, *more: Shock) -> tuple[np.ndarray, np.ndarray]:
        """Each open candidate's score in units of its deviation, or else 0; and the residuals."""
        fit = self._filter.regress(series, np.hstack([self._places, places_of(more)]), scans=True)
        is_open = (fit.marks == OPEN) & (fit.variance > 1e-6) & self._seen
        is_open[:N_KINDS, self._filter.first + 1 :] &= self._options.allowed[:, None]
        is_open[ADDITIVE] &= self._options.allowed[ADDITIVE]
        is_open[INNOVATIONAL, self._filter.first + 1 :] &= ~self._unfaded[self._filter.first + 1 :]
        scores = fit.score / np.sqrt(np.where(is_open, fit.variance, np.inf))
        return scores, fit.residuals * self._seen

    def common(self, search: Search) -> tuple[Proposal, str]:
        found, status = search(self._members.projected(np.ones(len(self._members.y))))
        for k, shock in enumerate(found):
            if shock.kind == INNOVATIONAL and self._unfaded[shock.position]:
                scores = self._scan(np.nansum(self._members.residuals, axis=0))[0]
                found[k] = shock._replace(kind=int(abs(scores[:N_KINDS, shock.position]).argmax()))
        old = {shock[:2] for shock in self._shocks}
        found = [x for x in found if abs(x.t_value) >= self._least_t and x[:2] not in old]
        strongest = max((shock.t_value**2 for shock in found), default=0)
        return Proposal(self._n_steps * np.log1p(strongest / self._n_steps) - 2, found), status

    def free(self, search: Search) -> Proposal:
        """In the candidates' own directions or, failing that, in the direction of most kurtosis."""
        white = self.white
        scores = np.array([self._scan(mix)[0] for mix in white.mixes])
        explained = np.minimum((scores**2).sum(axis=0), 1 - 1e-15)
        ratios, found = explained / (1 - explained), list[Shock]()
        lasting = np.zeros(ratios.shape, bool)
        lasting[[LEVEL_SHIFT, TREND]] = True
        lasting[TEMPORARY, self._filter.first] = True
        # A lasting shock distorts all other scores, so it is taken alone and before weaker ones.
        kind, at = np.unravel_index(np.where(lasting, ratios, 0).argmax(), ratios.shape)
        rival = ratios[kind, at] * (ratios[kind, at] >= self._least_ratio)
        fading = np.where(lasting, 0, ratios)
        for least in max(rival, self._least_ratio), self._least_ratio:
            peaks = _peaks(fading, least, _MARGIN / white.freedom)
            found = [x for k, t in peaks if (x := self._fading(k, t, scores[:, k, t]))]
            if not found and least == rival:
                found = self._lasting(int(kind), int(at), scores[:, kind, at], search)
            if found or not rival:
                break
        found = found or self._group()
        strongest = max((shock.t_value**2 for shock in found), default=0)
        return Proposal(self._n_steps * np.log1p(strongest / white.freedom) - 2 * white.rank, found)

    def _unit(self, residuals: np.ndarray) -> float:
        return max(residuals @ residuals / self.white.freedom, 1e-30)

    def _inflation(self, scores: np.ndarray, residuals: np.ndarray, kind: int, at: int) -> float:
        """How much more than the model says this kind's scores vary, in one projection."""
        others, unit = scores[kind][scores[kind] != 0], self._unit(residuals)
        inflation = max(others @ others / max(len(others), 1) / unit, 1)
        if self._volatile:  # the predictor of the squares is that of the variance
            squares = residuals**2 / unit - 1
            inflation *= max(1 + squares[at] - self._members.given.errors(squares)[at], 1)
        return inflation

    def _fading(self, kind: int, at: int, own: np.ndarray) -> Shock | None:
        """A candidate that fades, if it stands out among its own kind in its projection."""
        scores, residuals = self._scan(own @ self.white.mixes, Shock(kind, at, 0))
        square = (own @ own) ** 2 / self._unit(residuals)
        square /= self._inflation(scores, residuals, kind, at)
        enough = square >= self._least_ratio * self.white.freedom
        return Shock(kind, at, np.sqrt(square)) if enough else None

    def _lasting(self, kind: int, at: int, own: np.ndarray, search: Search) -> list[Shock]:
        """A shift must also stand in its projection with dynamics of its own, which may wander."""
        white, explained = self.white, min(own @ own, 1 - 1e-15)
        shock = Shock(kind, at, np.sqrt(white.freedom * explained / (1 - explained)))
        if at == self._filter.first:
            return [shock._replace(position=0)]
        others = np.array([self._scan(mix, shock)[0][LEVEL_SHIFT] for mix in white.mixes])
        across = (others**2).sum() - ((own @ others) ** 2).sum() / explained
        inflation = white.freedom * across / (max(white.rank - 1, 1) * self._n_steps)
        square = shock.t_value**2 / np.clip(inflation, 1, _MOST_INFLATION)
        if square < self._least_ratio * white.freedom:
            return []
        found, _ = search(self._members.projected(own @ white.weights))
        stands = any(x.kind == LEVEL_SHIFT and abs(x.position - at) <= _REACH for x in found)
        return [shock._replace(t_value=np.sqrt(square))] if stands else []

    def _group(self) -> list[Shock]:
        """The g highest peaks count as one candidate, among all the ways to choose and sign g."""
        white, functions = self.white, special()
        z = white.of_most_kurtosis() @ white.mixes
        steps = [t for _, t in _peaks(z[None] ** 2, 1 / white.freedom, 0, 2)][: self._n_steps // 5]
        g = np.arange(1, len(steps) + 1)
        sums = (white.mixes[:, steps] * np.sign(z[steps])).cumsum(axis=1)
        rest = np.clip(1 - (sums**2).sum(axis=0) / g, 0, 1)
        chances = functions.betainc((white.evidence - white.rank) / 2, white.rank / 2, rest)
        ways = (np.log(2 * (self._n_steps + 1 - g) / g)).cumsum() + 2 * np.log(g)
        costs = (np.log(np.maximum(chances, 1e-300)) + ways)[1:]
        level = chance_of(GROUP, self._n_steps, self._options.threshold) * _TESTS * self._n_steps
        if not len(costs) or costs.min() > np.log(max(level, 1e-300)):
            return []
        group = np.array(steps[: costs.argmin() + 2])
        scores = self._scan(z)[0]
        scores[[LEVEL_SHIFT, TREND]], scores[TEMPORARY, self._filter.first] = 0, 0
        unit = (np.median(abs(z[z != 0])) / 0.6745) ** 2
        peaks = _peaks(scores**2, self._least_t**2 * unit, _MARGIN * unit)
        found = [Shock(k, t, scores[k, t]) for k, t in peaks if abs(group - t).min() <= 1]
        scores, residuals = self._scan(z, *found)
        units = (self._unit(residuals) * self._inflation(scores, residuals, *x[:2]) for x in found)
        found = [
            x._replace(t_value=abs(x.t_value) / np.sqrt(unit))
            for x, unit in zip(found, units, strict=True)
        ]
        return [shock for shock in found if shock.t_value >= self._least_t]

    def reviewed(self, shocks: list[Shock]) -> list[Shock]:
        """Drop those that others have made needless, and mark those that only one member has."""
        kept, white, count = [], self.white, len(self._members.y)
        deviation = np.sqrt(self._unit(np.nansum(self._members.residuals, axis=0)))
        most_sum = -special().ndtri(_DOUBT / 2) * deviation
        most = special().chdtri(max(count - 1, 1), _DOUBT) / (1 - white.rank / white.freedom)
        t_values = np.nan_to_num(self._members.t_values)
        distances = white.distances(t_values)
        for shock, own, whole, without in zip(shocks, t_values, *distances, strict=True):
            if shock.member != SHARED or not shock.is_outlier:
                kept.append(shock)
                continue
            one = int(without.argmin())
            in_others = without[one] > most or abs(own.sum() - own[one]) > most_sum
            if not in_others and whole - without[one] >= self._least_t**2:
                t_value = np.copysign(np.sqrt(whole - without[one]), own[one])
                kept.append(shock._replace(member=one, t_value=t_value))
            elif whole > most or abs(own.sum()) > most_sum:
                kept.append(shock)
        return kept


def _peaks(
    values: np.ndarray, least: float, margin: float, reach: int = _REACH
) -> Iterator[tuple[int, int]]:
    """The kinds and positions that are best within `reach`, from the highest down to `least`.

    With little weight on the data an innovation is all but a spike, so it must win by `margin`.
    """
    ranked = values * (1 - 1e-7 * np.arange(len(values)))[:, None]  # ties go to the first kind
    if len(values) > INNOVATIONAL:
        ranked[INNOVATIONAL] -= margin * (1 + values[INNOVATIONAL])
    kinds = ranked.argmax(axis=0)
    best, taken = values[kinds, np.arange(len(kinds))], np.zeros(len(kinds), bool)
    for t in np.argsort(-best, kind="stable")[: np.count_nonzero(best >= least)].tolist():
        if not taken[t]:
            yield int(kinds[t]), t
        taken[max(t - reach, 0) : t + reach + 1] = True
