"""The quantiles of future counts that need no paths. See `ewfast_kernels.count_chain`."""

from collections.abc import Sequence

import numpy as np

from ewfast_kernels import count_chain, threads
from ewfast_kernels.families import negative_binomial, poisson
from ewfast_kernels.families.spreads import FACTOR, TAIL
from ewfast_kernels.recursion import (
    CONSTANTS,
    DATA_WEIGHT,
    DISCOUNT,
    FULL_WEIGHT,
    LAST_SIZE,
    MEAN,
    WEIGHT,
)

from ..families import Family
from ..support.types import Arrays

MOST_PATHS = 20_000  # whoever asks for more wants more accuracy than the grid has
_BLOCK_STEPS = 1 << 13


def takes(family: Family, operands: Arrays) -> bool:
    """Whether every step has the same law, given its prediction."""
    is_count = family.kernel is poisson.FAMILY or family.kernel is negative_binomial.FAMILY
    return is_count and not operands.keys() & ("exposure", "times")


def quantiles(
    operands: Arrays, gaps: np.ndarray, horizon: int, chances: Sequence[float]
) -> np.ndarray:
    """As (chances, steps, series), for flat `operands`. NaN where only paths can tell."""
    law, state, spread = operands["law"].T, operands["state"].T, operands.get("spread_cells")
    has_anchor = "anchor" in operands
    columns = {
        count_chain.ANCHOR: operands["anchor"][:, 0] if has_anchor else 0.0,
        count_chain.DISCOUNT: law[DISCOUNT],
        count_chain.DATA_WEIGHT: law[DATA_WEIGHT],
        count_chain.FACTOR: 1.0 if spread is None else spread[:, FACTOR],
        count_chain.TAIL: 0.0 if spread is None else spread[:, TAIL],
        count_chain.INVERSE_R: 1 / law[CONSTANTS] if len(law) > CONSTANTS else 0.0,
        count_chain.MEAN: state[MEAN],
        count_chain.WEIGHT: state[WEIGHT],
        count_chain.FULL_WEIGHT: state[FULL_WEIGHT],
        count_chain.SIZE: state[LAST_SIZE],
        count_chain.GAP: gaps,
    }
    rows = np.empty((len(gaps), len(columns)))
    for place, column in columns.items():
        rows[:, place] = column
    inner = [k for k, chance in enumerate(chances) if 0 < chance < 1]
    found, size = (
        np.full((len(chances), horizon, len(rows)), np.nan),
        max(_BLOCK_STEPS // horizon, 1),
    )

    def task(number: int) -> None:
        some = slice(number * size, (number + 1) * size)
        out = np.full((horizon, len(rows[some]), len(inner)), np.nan)
        count_chain.quantiles(rows[some], np.take(chances, inner).astype(float), out)
        found[inner, :, some] = np.moveaxis(out, -1, 0)

    threads.for_each(task, -(-len(rows) // size) if inner else 0)
    return found
