"""Covariates that are given for all of the data, as those of a fit and of its forecast."""

from typing import Any

import numpy as np

from ...data import Aligned, Batch
from ...data.variable import ABSENT, NO_EVENT, Variable
from ...effects.covariates import levels_in
from ...effects.reading import read_variables
from .rules import average
from .windows import Timeline, Window


class Covariates:
    def __init__(self, x: Any, batch: Batch) -> None:
        self._variables = read_variables(x, batch)[0]

    def split(
        self, timeline: Timeline, window: Window, past: Batch, judged: np.ndarray
    ) -> tuple[dict[Any, Variable], dict[Any, Variable]]:
        """On the steps of `past`, and on those ahead, which need a value only where `judged`."""
        batch, known, planned = timeline.batch, {}, {}
        for name, variable in self._variables.items():
            values, levels, is_shared = variable
            if is_shared:
                own = values[window.start : window.origin]
                dense = values.reshape(-1, *(1,) * (timeline.values.ndim - 1))
            else:
                own = batch.cut(Aligned(values), name, window.origin, window.start).array
                dense = batch.dense(values)
            known[name], ahead = Variable(own, levels, is_shared), timeline.ahead(dense, window)
            if levels is None:
                usual = average(dense[window.start : window.origin])
                spare = np.nan_to_num(np.where(np.isnan(usual), average(ahead), usual))
                planned[name] = Variable(np.where(np.isnan(ahead) & ~judged, spare, ahead))
                continue
            # Of an event that first comes after the origin, a fit knows no more than of no event.
            seen = levels_in(known[name], past)
            codes = [code * (level in seen) for code, level in enumerate(levels, 1)]
            ahead = np.array([NO_EVENT, *codes, ABSENT])[
                np.nan_to_num(ahead, nan=ABSENT).astype(int)
            ]
            planned[name] = Variable(np.where((ahead == ABSENT) & ~judged, NO_EVENT, ahead), levels)
        return known, planned
