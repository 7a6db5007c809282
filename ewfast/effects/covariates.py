"""What a fit remembers of a covariate, and the covariate's checked values on a batch."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ewfast_kernels.families.base import LARGEST_ROOT

from ..core.blocks import Block, runs
from ..data import Batch
from ..data.variable import ABSENT, Variable, spans_of
from ..support.errors import InputError

MOST_LEVELS = 200
_BLOCK_ROWS = 1 << 18


class Covariate(NamedTuple):
    """Text has an indicator for each of its `levels`. A number's column is (x − centre) / scale.

    Each series has its own centre, the mean of its values in the fitted data. The scale is the
    panel's standard deviation about those centres, or 1 for a number that is only ever 0 or 1. For
    a positive number that differs by series, such as a price, it is in proportion to the centre,
    so that coefficients are alike across series if elasticities are.
    """

    name: Any
    levels: tuple[str, ...] | None = None
    centre: float = 0.0  # of a series new to the fit. NaN stands for the series' first value.
    scale: float = 1.0
    relative_scale: float = 0.0  # per unit of the centre, if the scale is in proportion to that

    @property
    def width(self) -> int:
        return 1 if self.levels is None else len(self.levels)

    def scales(self, centres: np.ndarray) -> np.ndarray:
        proportional = self.relative_scale * centres
        return np.where(proportional > 0, proportional, self.scale)


def blocks_of(batch: Batch) -> Iterator[Block]:
    return (Block(batch, series) for series in runs(spans_of(batch)[1], _BLOCK_ROWS))


def periods_of(block: Block, first: np.ndarray) -> np.ndarray:
    """The period of each row. `first` is as from `spans_of`."""
    return np.arange(block.n_rows) + block.repeat(first[block.series] - block.offsets[:-1])


def _by_block(variable: Variable, batch: Batch) -> Iterator[tuple[Block, np.ndarray]]:
    first, values = spans_of(batch)[0], variable.values
    for block in blocks_of(batch):
        own = values[periods_of(block, first)] if variable.shared else block.per_step(values)[0]
        yield block, own.astype(np.float64, copy=False)


def _observed(block: Block) -> np.ndarray:
    return ~np.isnan(block.per_step(block.batch.values)).any(axis=0)


def compacted(variable: Variable, batch: Batch) -> Variable:
    """With one value for each period, if all series agree on it."""
    if variable.shared:
        return variable
    first, _, n_periods = spans_of(batch)
    common = np.full(n_periods, np.nan if variable.levels is None else ABSENT, np.float64)
    known = np.zeros(n_periods, bool)
    for block, values in _by_block(variable, batch):
        periods = periods_of(block, first)
        new = ~known[periods]
        common[periods[new]], known[periods] = values[new], True
        if not np.array_equal(common[periods], values, equal_nan=True):
            return variable
    return Variable(
        common if variable.levels is None else common.astype(int), variable.levels, True
    )


def _values_in_use(variable: Variable, batch: Batch) -> Iterator[np.ndarray]:
    if not variable.shared:
        yield from (values for _, values in _by_block(variable, batch))
        return
    first, lengths, n_periods = spans_of(batch)
    entries, exits = (np.bincount(x, minlength=n_periods + 1) for x in (first, first + lengths))
    yield variable.values[(entries - exits).cumsum()[:n_periods] > 0]


def levels_in(variable: Variable, batch: Batch) -> set[str]:
    """The levels of text that occur at the batch's steps."""
    assert variable.levels is not None
    used = np.zeros(len(variable.levels) + 2, bool)  # by code, so the last is for ABSENT
    for codes in _values_in_use(variable, batch):
        used[codes.astype(np.intp)] = True
    return {level for level, seen in zip(variable.levels, used[1:], strict=False) if seen}


def checked(covariate: Covariate, variable: Variable, batch: Batch) -> Variable:
    """With text in the codes of `covariate`. A value may be unknown only where y is missing."""
    name, levels = f"x[{covariate.name!r}]", covariate.levels
    codes = {level: code for code, level in enumerate(levels or (), 1)}
    recoded = np.array([0, *(codes.get(x, -1) for x in variable.levels or ()), 0], np.int16)

    def faults(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which are unknown, and which cannot be used."""
        if levels is None:
            return np.isnan(values), abs(values) > np.float64(LARGEST_ROOT)
        return values == ABSENT, recoded[values.astype(np.intp)] < 0

    if any(np.any(faults(values)) for values in _values_in_use(variable, batch)):
        for block, values in _by_block(variable, batch):
            unknown, bad = faults(values)
            if not (bad := bad | (unknown & (batch.ahead or _observed(block)))).any():
                continue
            row = int(bad.argmax())
            if unknown[row]:
                raise lacking(covariate.name, block, row)
            if levels is None:
                rule = f"it must be finite and within ±{LARGEST_ROOT}"
                raise block.bad_value(row, name, values[row], rule)
            rule = "the fitted data never had this level; leave it empty for no event, or fit again"
            raise block.bad_value(row, name, repr(variable.levels[int(values[row]) - 1]), rule)  # type: ignore[index]
    if levels is None:
        return variable
    return Variable(recoded.clip(0)[variable.values], list(levels), variable.shared)


def lacking(name: Any, block: Block, row: int) -> InputError:
    rule = (
        "a forecast needs the planned value at each of its steps"
        if block.batch.ahead
        else "fill it in, or make y missing there"
    )
    return block.bad_value(row, f"x[{name!r}]", "missing", rule)


class Moments(NamedTuple):
    """Of each series' values at its observed steps. They are NaN if it has none."""

    first: np.ndarray
    mean: np.ndarray
    squares: np.ndarray  # about the mean
    n_steps: np.ndarray
    least: np.ndarray
    is_flag: np.ndarray  # all are 0 or 1


def moments_of(variable: Variable, batch: Batch) -> Moments:
    parts = [np.empty((len(Moments._fields), 0))]
    for block, values in _by_block(variable, batch):
        used = _observed(block) | batch.ahead
        rows = np.where(used, np.arange(block.n_rows), block.n_rows)
        first = np.append(values, np.nan)[block.reduce(np.minimum, rows, block.n_rows)]
        moves = np.where(used, values - block.repeat(first), 0)  # a constant's are exactly 0
        count = block.reduce(np.add, used, 0.0)
        mean = block.reduce(np.add, moves, 0.0) / count.clip(1)
        squares = block.reduce(np.add, used * (moves - block.repeat(mean)) ** 2, 0.0)
        least = block.reduce(np.minimum, np.where(used, values, np.inf), np.inf)
        is_flag = block.reduce(np.logical_and, ~used | (values == 0) | (values == 1), True)
        parts.append(np.array([first, first + mean, squares, count, least, is_flag]))
    return Moments(*np.concatenate(parts, axis=1))


class Survey(NamedTuple):
    """What some series show of a covariate."""

    levels: set[str] | None  # of text
    moments: Moments | None = None  # of a number
    common: np.ndarray | None = None  # its value in each period, if these series agree on it

    @classmethod
    def of(cls, name: Any, variable: Variable, batch: Batch) -> "Survey":
        if variable.levels is not None:
            return cls(levels_in(variable, batch))
        moments = moments_of(checked(Covariate(name), variable, batch), batch)
        return cls(None, moments, variable.values if variable.shared else None)


def covariate_from(name: Any, surveys: Sequence[Survey]) -> Covariate:
    """From the surveys of all the series."""
    numbers = [survey.moments for survey in surveys if survey.moments]
    levels = sorted({level for survey in surveys for level in survey.levels or ()})
    if len(levels) > MOST_LEVELS:
        raise ValueError(
            f"x[{name!r}] has {len(levels):,} levels, such as {levels[0]!r}, and the limit is "
            f"{MOST_LEVELS}; merge some, or leave the column out"
        )
    if levels or not numbers:
        return Covariate(name, tuple(levels))
    common: Any = [survey.common for survey in surveys]
    shared = all(values is not None for values in common)
    shared = shared and not (np.fmin.reduce(common) < np.fmax.reduce(common)).any()
    return _number(name, Moments(*np.concatenate(numbers, axis=1)), shared)


def _number(name: Any, moments: Moments, shared: bool) -> Covariate:
    """See `Covariate`."""
    seen = moments.n_steps > 0
    means, squares, count = moments.mean[seen], moments.squares[seen], moments.n_steps.sum()
    if not count:
        return Covariate(name, None, np.nan)
    centre = float(np.average(means, weights=moments.n_steps[seen]))
    if moments.is_flag.all():
        return Covariate(name, None, centre)
    scale = float(np.sqrt(squares.sum() / count)) or abs(centre) or 1.0
    if shared and len(means) > 1:
        return Covariate(name, None, centre, scale)
    relative = 0.0
    if moments.least.min() > 0:
        relative = float(np.sqrt((squares / means**2).sum() / count)) or 1.0
    return Covariate(name, None, np.nan, scale, relative)
