"""The data of a call, as checked series laid end to end."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ewfast_kernels import threads
from ewfast_kernels.effects import Compact
from ewfast_kernels.pooled.laws import BINARY, COUNT, LOCATION, RETURN
from ewfast_kernels.pooled.likelihood import LARGEST_EFFECT
from ewfast_kernels.pooled.survey import summarise

from ..core.blocks import Block, lengths_of, runs
from ..data import Batch
from ..data.subset import Subset
from ..effects import Columns
from ..support import checks
from ..support.errors import InputError

BLOCK_VALUES, BLOCK_SERIES = 1 << 16, 512
_LARGEST = 1e50
_SUPPORTS = {BINARY: "be 0 or 1"} | dict.fromkeys((LOCATION, RETURN), f"lie within ±{_LARGEST:g}")


def exposure_of(batch: Batch, kind: int, given: Any, name: str = "exposure") -> np.ndarray | None:
    """The one that is given or that y carries, in a form that broadcasts against y."""
    implied = {} if batch.ahead else batch.implied()
    for other in implied.keys() - {"exposure"}:
        raise ValueError(
            f"y carries {other}, but this fit takes evenly spaced, unweighted steps; name a "
            "family, with no seasons, covariates or partial pooling"
        )
    if given is not None and implied:
        raise ValueError("y carries its own exposure; do not give exposure as well")
    if given is None and not implied:
        return None
    if kind != COUNT:
        raise InputError("{exposure} is for counts")
    return implied["exposure"] if implied else checks.real_array(batch.per_step(given, name), name)


def outside(kind: int, values: np.ndarray) -> np.ndarray:
    """Which values a law of this kind cannot take."""
    if kind == BINARY:
        return (values != 0) & (values != 1) & ~np.isnan(values)
    return (values < (-_LARGEST if kind in (LOCATION, RETURN) else 0)) | (values > _LARGEST)


class Series(NamedTuple):
    """What the likelihood reads."""

    values: np.ndarray
    exposure: np.ndarray  # empty if there is none
    columns: Compact


class Data:
    """A panel with its effects' columns and its exposure. A row of `units` is a series' centre
    and scale, in which the kernels see a location. With `skips_negative`, a negative value counts
    as missing.
    """

    in_memory = True

    def __init__(
        self, kind: int, columns: Columns, exposure: np.ndarray | None, skips_negative: bool = False
    ) -> None:
        self.skips_negative = skips_negative
        self.kind, self.columns, self.exposure = kind, columns, exposure
        self.design, self.has_exposure = columns.design, exposure is not None
        self.batch, self.lengths = columns.batch, lengths_of(columns.batch)
        self.blocks = list(runs(self.lengths + BLOCK_VALUES // BLOCK_SERIES, BLOCK_VALUES))

    def read(self, block: Block, units: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The values, and the exposure or an empty array."""
        values, exposure = block.per_step(self.batch.values)[0], np.empty(0)
        if self.skips_negative:
            values[(values < 0) & (values > -np.inf)] = np.nan
        support = _SUPPORTS.get(self.kind, f"lie between 0 and {_LARGEST:g}")
        rule = f"it must {support}, or be NaN if missing"
        if self.kind == BINARY:  # which ew.fit(y) may have chosen, from data with no other value
            rule += ", as its model is bernoulli; for other counts, fit again with 'counts'"
        _refuse(block, outside(self.kind, values), "y", values, rule)
        if self.exposure is not None:
            exposure = block.per_step(self.exposure)[0]
            unknown = np.isnan(exposure)
            bad = (exposure < 0) | (exposure > _LARGEST)
            bad |= unknown & (self.batch.ahead | ~np.isnan(values))
            name = "future_exposure" if self.batch.ahead else "exposure"
            _refuse(block, bad, name, exposure, "it must be finite and not negative")
            _refuse(block, (exposure == 0) & (values > 0), "y", values, "its exposure is 0")
            values[exposure == 0], exposure[unknown] = np.nan, 0.0
        if self.kind == LOCATION and units is not None:
            values = (values - block.repeat(units[:, 0])) / block.repeat(units[:, 1])
        return values, exposure

    def series(self, series: slice, units: np.ndarray) -> Series:
        block = Block(self.batch, series)
        return Series(*self.read(block, units[series]), self.columns.of(block))

    def sample(self, numbers: np.ndarray, units: np.ndarray) -> Series:
        """These series, in this order."""
        subset = Subset(self.batch, numbers)
        exposure = None if self.exposure is None else subset.take(self.exposure)
        own = Data(self.kind, self.columns.of_subset(subset), exposure, self.skips_negative)
        return own.series(slice(0, len(numbers)), units[numbers])

    def map(
        self, function: Callable[..., Any], arrays: Sequence[np.ndarray], advance: Callable[[], Any]
    ) -> list[tuple[Any, Any]]:
        """Each block's series, and `function` of their `Series` and their rows of `arrays`.

        The first array holds the units, and is not passed on.
        """
        found: list[Any] = [None] * len(self.blocks)

        def task(number: int) -> None:
            part = self.blocks[number]
            with np.errstate(all="ignore"):
                rows = (array[part] for array in arrays[1:])
                found[number] = part, function(self.series(part, arrays[0]), *rows)
            advance()

        threads.for_each(task, len(found))
        return found

    def effects(self, block: Block, coefficients: np.ndarray, exposure: np.ndarray) -> np.ndarray:
        """What multiplies the level at each step, or adds to it."""
        effects = self.columns.effect(block, coefficients).clip(-LARGEST_EFFECT, LARGEST_EFFECT)
        if self.kind == LOCATION:
            return effects
        return np.exp(effects) * exposure if len(exposure) else np.exp(effects)

    def summary(self) -> "Summary":
        found = np.empty((len(self.lengths), len(Summary._fields)))
        for series in self.blocks:
            block = Block(self.batch, series)
            values, exposure = self.read(block)
            statistic = values**2 if self.kind == RETURN else values
            summarise(statistic, exposure, block.offsets.astype(np.int64), found[series])
        return Summary(*found.T)


class Summary(NamedTuple):
    """Of each series' statistic."""

    count: np.ndarray  # type: ignore[assignment]
    size: np.ndarray
    total: np.ndarray
    variance: np.ndarray
    roughness: np.ndarray  # half the mean square of its changes


def _refuse(block: Block, bad: np.ndarray, name: str, values: np.ndarray, rule: str) -> None:
    if bad.any():
        raise block.bad_value(int(bad.argmax()), name, values[bad.argmax()], rule)
