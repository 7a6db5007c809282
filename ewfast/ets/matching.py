"""Lining new data up with a fit: steps by date, where both have dates."""

import numpy as np

from ..core.blocks import lengths_of, runs
from ..data import Batch
from .blocks import BLOCK_VALUES, Series


def _first_steps(batch: Batch) -> np.ndarray:
    """Each series' first observed step, or −1."""
    lengths = lengths_of(batch)
    steps = np.empty(len(lengths), np.int64)
    for series in runs(lengths, BLOCK_VALUES):
        block = Series(batch, series)
        first, end = block.spans().T
        steps[series] = np.where(end > first, first - block.offsets[:-1], -1)
    return steps


def origins_of(batch: Batch) -> np.ndarray | None:
    """The time of each series' first observation. It means nothing for an empty one."""
    if not batch.calendar:
        return None
    periods = _first_steps(batch) + getattr(batch, "first", 0)
    return batch.calendar.times.take(periods, mode="clip")


def check_origins(batch: Batch, origins: np.ndarray, fitted: np.ndarray) -> None:
    """Starting states, and with them the seasons, would be wrong at any other time."""
    found = origins_of(batch)
    if found is None or (found.dtype.kind in "mM") != (origins.dtype.kind in "mM"):
        return
    if (moved := fitted & (found != origins)).any():
        steps = _first_steps(batch)
        if (moved := moved & (steps >= 0)).any():
            series = int(moved.argmax())
            raise ValueError(
                f"y starts at {batch.describe(series, int(steps[series]))}, but the fitted data "
                "did not; pass the whole history or, for the steps that follow, use update or "
                "follows=True"
            )


def continuation(form: Batch, batch: Batch) -> tuple[Batch, np.ndarray | int]:
    """`batch` as what follows the fit's data, and each fitted series' missing steps between."""
    if (batch.grid.offsets is None) != (form.behind is None):
        raise ValueError("a fit goes on with a Panel if and only if it was fitted to one")
    batch = batch.after(form)
    if form.behind is None:
        expected = form.future(1).calendar if batch.calendar else None
        if expected and batch.calendar and expected.times[0] != batch.calendar.times[0]:
            raise ValueError(
                f"y starts at {batch.calendar.show(0)}, but the fit's next step is at "
                f"{expected.show(0)}; add rows of NaN for the steps between"
            )
        return batch, 0
    if form.behind.any() and getattr(batch, "absent", None) != "missing":
        assert form.labels is not None
        raise ValueError(
            f"series {form.labels.keys[form.behind.argmax()]!r} ended before the fitted data did; "
            "give from_long absent='missing' for y, or absent='zero' for the fitted data"
        )
    return batch, form.behind
