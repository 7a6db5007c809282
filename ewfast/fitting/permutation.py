"""The test against no dynamics. Without them, steps of like size could have come in any order."""

import math

import numpy as np

from ewfast_kernels import threads
from ewfast_kernels.fitting.permutations import p_value

from ..core.blocks import of_like_length, side_by_side
from ..core.observations import Observations
from ..core.per_series import taken
from ..families import Family
from ..families.arrays import stacked
from ..model.simulation import seed_cell

N_PERMUTATIONS = 999
_PART_CELLS = 1 << 15  # a task's, which takes about a tenth of a second
_LIKE = math.log(1.25)  # sizes within this ratio may be exchanged
_FEWEST = 4


def dynamics_p_values(
    data: Observations, n_permutations: int = N_PERMUTATIONS, seed: int = 0
) -> np.ndarray:
    """One for each series, in C order. NaN if it is constant or has under four observations."""
    batch, family, key = data.batch, data.family, seed_cell(seed)[0]
    found = np.full(math.prod(batch.grid.shape), np.nan)
    groups = of_like_length(batch, np.arange(len(found)), _PART_CELLS / family.width)
    constants = np.ones(len(family.constants))  # no statistic depends on those that are fitted
    if family.constants:
        constants = np.nan_to_num(stacked(*family.constants.values()), nan=1.0)

    def test(number: int) -> None:
        series = groups[number]
        own = {name: side_by_side(batch, x, series) for name, x in data.arrays.items()}
        given = taken(constants, batch.grid.shape, series) if family.constants else constants
        results = family.densities(own["y"], own.get("exposure"), given, None)
        if results is None:
            data.explain(stacked(1.0, 1.0, *np.moveaxis(constants, -1, 0)))
        x, sizes = (
            results[0][..., :-1],
            results[0][..., -1] * own.get("weights", np.ones(1))[..., 0],
        )
        for k, place in enumerate(series):
            seen = (sizes[:, k] > 0) & ~np.isnan(x[:, k, 0])
            if seen.sum() >= _FEWEST and len(z := _errors(family, x[seen, k], sizes[seen, k])):
                classes = np.floor(np.log(sizes[seen, k]) / _LIKE)
                slots = classes.argsort(kind="stable")
                firsts = classes[slots].searchsorted(classes[slots])
                found[place] = p_value(z, slots, firsts, n_permutations, key)

    threads.for_each(test, len(groups))
    return found


def _errors(family: Family, x: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A row of standardised errors for each cell of the statistic that varies.

    They are compressed, so that a few huge ones do not decide the test.
    """
    shares = (sizes / sizes.sum())[:, None]
    x = x - x[0]  # a constant cell becomes exactly 0
    x = family.uncentred(x - (shares * x).sum(axis=0))  # with any squares about the mean
    varies = (x != x[0]).any(axis=0)
    z = ((x - (shares * x).sum(axis=0)) * np.sqrt(shares)).T[varies]
    z = np.arcsinh(_standardised(z / abs(z).max(axis=1, keepdims=True)) / 2)
    return np.ascontiguousarray(_standardised(z))


def _standardised(rows: np.ndarray) -> np.ndarray:
    rows = rows - rows.mean(axis=1, keepdims=True)
    return rows / np.sqrt((rows * rows).mean(axis=1, keepdims=True))
