"""From a panel to the curves of its chosen series."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..data import Batch, Labels
from ..families import Family, Product
from ..support import checks

_FIRST_SERIES = 4  # are drawn if none are chosen


class Curve(NamedTuple):
    """One component of one series."""

    name: str
    picture: str  # see `Family.picture`
    data_times: np.ndarray
    data: np.ndarray
    times: np.ndarray
    path: np.ndarray
    bands: dict[float, tuple[np.ndarray, np.ndarray]]


class Chart(NamedTuple):
    """What one axes shows."""

    title: str
    curves: list[Curve]
    label: str = ""  # of one of several results that a series has, each on its own axes
    marks: Sequence[tuple[str, np.ndarray, np.ndarray]] = ()  # the name, times and values of points
    ticks: dict[float, str] | None = None  # names along the horizontal axis, if that is not time
    unit: str = ""  # what the data measure. It labels the vertical axis, if there is no `label`.


def chosen_series(batch: Batch, series: Any) -> list[int]:
    """The numbers of the series that the user names."""
    shape = batch.grid.shape
    count = math.prod(shape)
    # A tuple is one series: a label in parts, or a position along several axes.
    wanted = [series] if isinstance(series, tuple) else checks.several(series)
    if not count or not wanted:
        raise ValueError("there is no series to draw")
    if series is None:
        return list(range(min(count, _FIRST_SERIES)))
    if batch.labels is not None:
        found = batch.labels.find(Labels(wanted, batch.labels.names))
        if (found < 0).any():
            raise ValueError(f"series {wanted[found.argmin()]!r} is not among {batch.labels}")
        return found.tolist()
    try:
        return [int(np.arange(count).reshape(shape or 1)[position]) for position in wanted]
    except (IndexError, TypeError):
        raise ValueError(
            f"series must be positions among series of shape {shape}, not {series!r}"
        ) from None


def place_in(history: Batch, batch: Batch, number: int) -> int:
    """Which series of `history` is series `number` of `batch`."""
    if history.labels is not None and batch.labels is not None:
        return int(history.labels.require(batch.labels.take(np.array([number])), "y")[0])
    if history.grid.shape != batch.grid.shape:
        raise ValueError(
            f"y has series of shape {history.grid.shape}, but the forecast has {batch.grid.shape}"
        )
    return number


def index_of(batch: Batch, number: int) -> Any:
    """Where one series is in the batch's values."""
    if (offsets := batch.grid.offsets) is not None:
        return slice(offsets[number], offsets[number + 1])
    return slice(None), *np.unravel_index(number, batch.grid.shape)


def of_series(batch: Batch, array: np.ndarray, number: int) -> np.ndarray:
    """One series' (steps, cells) of an array that broadcasts against the batch's values."""
    whole = np.broadcast_to(array, (*batch.values.shape[:-1], array.shape[-1]))
    return whole[index_of(batch, number)]


def as_columns(array: np.ndarray) -> np.ndarray:
    return array[:, None] if array.ndim == 1 else array


def comparable(family: Family | None, y: np.ndarray) -> np.ndarray:
    """Observations in the terms of the family's mean."""
    return y if family is None else as_columns(family.outcomes(family.as_drawn(y)))


def pictures_of(family: Family | None, count: int) -> list[str]:
    return ["mean"] * count if family is None else [f.picture for f in family.components(count)]


def times_of(batch: Batch, number: int, count: int, first_step: int = 0) -> np.ndarray:
    calendar = batch.calendar
    if calendar is None:
        return first_step + np.arange(count)
    own = calendar.at(calendar.times[batch.period_of(number, 0) + np.arange(count)])
    return plottable(own.wall)


def plottable(times: np.ndarray) -> np.ndarray:
    """Matplotlib has no axis of durations, so they become seconds."""
    return times / np.timedelta64(1, "s") if times.dtype.kind == "m" else times


def title_of(batch: Batch, number: int) -> str:
    if batch.labels is not None:
        key = batch.labels.keys[number]
        return ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)
    place = np.unravel_index(number, batch.grid.shape)
    return "series " + ", ".join(map(str, place)) if place else ""


def unit_of(batch: Batch, family: Family | None, per_exposure: bool = False) -> str:
    """The name of the data's values if they have one, or else what the family takes."""
    if family is not None and family.picture in ("share", "angle") and not family.has_totals:
        return "share" if family.picture == "share" else "angle in radians"
    columns = getattr(batch, "value_names", None)
    name = columns.keys[0] if columns and len(columns) == 1 else getattr(batch, "name", None)
    if name in (None, "y"):
        name = "count" if family is not None and family.is_discrete else "value"
    if per_exposure and family is not None:
        return f"{name} per {'trial' if family.needs_exposure else 'unit of exposure'}"
    return str(name)


def charts_of(
    batch: Batch,
    number: int,
    family: Family | None,
    data: Any,
    path: Any,
    bands: Any,
    unit: str | None = None,
    estimated: str = "mean",
) -> list[Chart]:
    """Shares of a whole go on one axes. Other components have their own units, and own axes."""
    count, title = path[1].shape[-1], title_of(batch, number)
    unit = unit or unit_of(batch, family)
    names: Sequence[Any] = [f"component {k}" for k in range(count)]
    if batch.components is not None and len(batch.components) == count:
        names = batch.components.keys
    elif isinstance(family, Product) and len(family.channels) == count:
        names = family.channel_names
    curves = []
    for k, (name, kind) in enumerate(zip(names, pictures_of(family, count), strict=True)):
        ends = {level: (low[:, k], high[:, k]) for level, (low, high) in bands.items()}
        curves.append(Curve(str(name), kind, data[0], data[1][:, k], path[0], path[1][:, k], ends))
    if count > 1 and family is not None and family.picture == "share":
        return [Chart(title, curves, unit=unit)]
    titles = [f"{title}: {c.name}" if title else c.name for c in curves] if count > 1 else [title]
    units = (
        [unit_of(batch, x) for x in family.components(count)]
        if isinstance(family, Product)
        else [unit] * count
    )
    return [
        Chart(x, [curve._replace(name=estimated)], unit=own)
        for x, curve, own in zip(titles, curves, units, strict=True)
    ]
