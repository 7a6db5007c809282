"""Whether to believe what the search found in a series."""

import numpy as np

from ewfast_kernels.outliers import search
from ewfast_kernels.outliers.filters import ADDITIVE, LEVEL_SHIFT
from ewfast_kernels.outliers.selection import GAVE_UP

from ...core.status import WORDS, Status
from ...families.laws import special
from .findings import Findings, default_threshold

# The next three are set by simulation. A step's candidates act as so many independent one-sided
# tests where the scale is estimated, and as fewer where the family's own variance is a floor to it.
_TESTS, _TESTS_AT_FLOOR = 7.0, 1.5
_SHIFT_COST = 3.0  # of likelihood ratio: a fit can trade slow swings for level shifts
MOST_SHARE = 0.2  # of the steps: what happens more often is no outlier
# Level shifts trace a curve if there are more than a few, and they lie this close on average.
_FEW_SHIFTS, _SHORTEST_LEVEL = 4, 25


def is_chance(found: Findings, without: Findings, refitted: np.ndarray) -> np.ndarray:
    """Whether clean data would often show as much.

    The evidence is a likelihood ratio: that of the strongest outlier or, if it is less, that of
    all of them over the account `without` any, each further one paying its threshold. The second
    is what keeps a fit to the cleaned data from confirming its own outliers.
    """
    family, reports = found.data.family, found.reports.T
    n, count, sigma = reports[search.N_SEEN], reports[search.N_FOUND], reports[search.SIGMA]
    shifts = found.count_of(found.table[:, search.KIND] == LEVEL_SHIFT)

    def ratio(t_squared: np.ndarray) -> np.ndarray:
        return (n - count - 1) * np.log1p(np.maximum(t_squared, 0) / (n - count - 1))

    with np.errstate(all="ignore"):  # where nothing was found
        gain = (without.reports[:, search.DEVIANCE] - reports[search.DEVIANCE]) / sigma**2
        cost = (count - 1) * default_threshold(n) ** 2 + _SHIFT_COST * shifts * refitted
        evidence = np.minimum(ratio(reports[search.STRONGEST] ** 2), ratio(gain) - cost)
    tests: np.ndarray | float = _TESTS
    if np.any(family.variance_terms(np.ones(len(family.constants)))):
        # The floor helps less in a long or overdispersed series. Skewed data have one tail.
        at_floor = _TESTS_AT_FLOOR / np.minimum(1 + reports[search.SKEWED], 2.5)
        tests = np.minimum(at_floor * (n / 100) ** 0.25 * sigma**4, _TESTS)
    chance = tests * n * special().ndtr(-np.sqrt(np.maximum(evidence, 0)))
    return (found.count > 0) & (chance > found.options.false_alarms)


def statuses(found: Findings, refit: bool) -> np.ndarray:
    """Each series' status. All but "converged" mean that its findings are not to be used."""
    reports, count = found.reports.T, found.count
    kinds, positions = found.table[:, search.KIND], found.table[:, search.POSITION]
    n, inside, n_found = reports[search.N_SEEN], reports[search.N_INSIDE], reports[search.N_FOUND]
    gave_up, shifts = reports[search.END] == GAVE_UP, found.count_of(kinds == LEVEL_SHIFT)
    # The few sales of a sparse series are no outliers: without them, a refit would forecast none.
    removable = np.maximum(MOST_SHARE * inside, np.where(refit & (inside < 3), 0, 1))
    fading = count - shifts - found.count_of(kinds == ADDITIVE)  # each may remove a second sale
    # A run of errors of one sign can pass for any outlier but a spike with steps after it.
    spikes = found.count_of((kinds == ADDITIVE) & (positions < reports[search.LAST][found.series]))
    wanders = (reports[search.WANDERS] > 0) & ((spikes < count) | (count == 0))
    words = {
        WORDS[Status.EMPTY]: n == 0,
        WORDS[Status.TOO_SHORT]: n < search.FEWEST,
        WORDS[Status.CONSTANT]: reports[search.LOW] == reports[search.HIGH],
        "too many": (n_found > MOST_SHARE * n) & ((count > 0) | gave_up),
        WORDS[Status.FAILED]: gave_up,
        "too sparse": count - shifts + fading * (inside < search.FEWEST) > removable,
        "seasonal": reports[search.SEASONAL] > 0,
        "wandering": wanders | (shifts > np.maximum(n / _SHORTEST_LEVEL, _FEW_SHIFTS)),
    }
    return np.select(list(words.values()), list(words), WORDS[Status.CONVERGED])
