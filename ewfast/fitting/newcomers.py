"""A new series in the fit of a family: where it starts, and the spread that it borrows."""

import numpy as np

from ewfast_kernels.recursion import LAST_SIZE, MEAN

from ..core.parameters import Parameters
from ..core.peers import panel_weight, peers_of
from ..core.per_series import taken
from ..core.status import Status
from ..data import Batch
from ..model.newcomers import half_an_event, typical, unknown
from ..results.fit import blank_figures
from ..support.types import Arrays
from .estimates import Estimates
from .pooling import average


def donors_of(estimates: Estimates, shape: tuple[int, ...]) -> np.ndarray:
    """The series with a proper fit or, if there are none, those that have any parameters."""
    own, usable = estimates.in_use, ~unknown(estimates.in_use, shape)
    if own.shape:  # a new series has only what it borrowed
        usable &= np.isfinite(estimates.figures.get("mean", np.nan))
    fitted = usable & (estimates.figures["status"] <= Status.UNCONVERGED)
    return np.flatnonzero(fitted if fitted.any() else usable)


def estimates_for(form: Batch, estimates: Estimates, donors: np.ndarray) -> Estimates:
    """The estimates of the series of `form`, before their first values."""
    own, figures, count = estimates.in_use, estimates.figures, form.grid.shape[0]
    cells = typical(own, donors)
    if "anchor" in cells:
        if "discount" not in estimates.errors and estimates.parameters.dynamics.discount.ndim == 0:
            cells["discount"] = own.columns["discount"]  # the user fixed it
        anchors = taken(own.columns["anchor"], own.shape, donors)
        cells["anchor"] = average(own.family, np.insert(anchors, 0, 1.0, axis=1))[1:]
        weight = panel_weight(figures["mean"][donors], figures["variance"][donors])
        start = weight * np.median(figures["size"][donors])
        cells["start"] = np.maximum(start, half_an_event(own, cells["anchor"]))
        cells["band"] = np.array([1.0, 0.0, 1 - cells["discount"][0]])
        # Until its first value, a series may be anywhere in the panel.
        scaling = np.concatenate([spread.scaling for spread in own.family.spreads])
        spread = cells.get("spread_cells", own.columns["spread_cells"])
        cells["spread_cells"] = spread * (1 + scaling / weight)

    def each(known: Parameters, names: list[str]) -> Parameters:
        shared = {name: x for name, x in known.columns.items() if x.ndim == 1}
        return known.with_columns(shared | {k: np.tile(cells[k], (count, 1)) for k in names}, form)

    point = estimates.parameters
    return Estimates(
        each(point, [k for k, x in point.columns.items() if x.ndim > 1 and k in cells]),
        {
            k: np.full((count, x.shape[-1]), np.nan) if x.ndim > 1 else x
            for k, x in estimates.errors.items()
        },
        blank_figures(figures, count),
        each(own, list(cells)),
    )


def borrowed(estimates: Estimates, donors: np.ndarray, cells: np.ndarray) -> Arrays:
    """The constants and the spread of the donors that are at the level of these states."""
    own, figures = estimates.in_use, estimates.figures
    levels = own.family.unfolded(cells[:, MEAN : MEAN + own.family.width])[:, 0]
    peers = donors[peers_of(levels, figures["mean"][donors], figures["variance"][donors])]
    return {
        name: np.median(taken(own.columns[name], own.shape, peers), axis=1)
        for name in (*own.family.constants, "spread_cells")
        if own.columns[name].ndim > 1
    }


def have_begun(estimates: Estimates, cells: np.ndarray) -> np.ndarray:
    """The new series that have had a value."""
    return np.flatnonzero((estimates.figures["status"] == Status.NEW) & (cells[:, LAST_SIZE] > 0))


def with_rows(own: Parameters, series: np.ndarray, rows: Arrays, form: Batch) -> Parameters:
    """With other cells for these series, in the parameters that are not shared."""
    columns = {}
    for name in rows.keys() & {name for name, x in own.columns.items() if x.ndim > 1}:
        cells = taken(own.columns[name], form.grid.shape, slice(None)).copy()
        cells[series] = rows[name]
        columns[name] = cells.reshape(*form.grid.shape, -1)
    return own.with_columns(columns, form)
