"""A covariate that is given for all of the data, as the plan of a forecast."""

import numpy as np

from ...data.variable import ABSENT, NO_EVENT, Variable
from .rules import average
from .windows import Timeline, Window


def planned_values(
    variable: Variable, timeline: Timeline, window: Window, judged: np.ndarray
) -> Variable:
    """On the steps ahead. Those that are not `judged`, as after a series' end, may lack a value."""
    values, levels, is_shared = variable
    by_period = values.reshape(-1, *(1,) * (timeline.values.ndim - 1))
    dense = timeline.batch.dense(variable.per_step(timeline.batch) if is_shared else values)
    past = dense[window.start : window.origin]
    ahead = timeline.ahead(by_period if is_shared else dense, window)
    if levels is None:
        stand_in = np.nan_to_num(np.where(np.isnan(usual := average(past)), average(ahead), usual))
        return Variable(np.where(np.isnan(ahead) & ~judged, stand_in, ahead))
    # A fit has no effect for an event that first comes after the origin, so it counts as none.
    ahead = np.nan_to_num(ahead, nan=ABSENT).astype(np.int32)
    has_no_event = np.where(ahead == ABSENT, ~judged, ~np.isin(ahead, np.unique(past)))
    return Variable(np.where(has_no_event, NO_EVENT, ahead), levels)
