"""The options of a fit, checked: which models compete, and what is fixed."""

import copy
import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ewfast_kernels.ets.recursion import (
    ALPHA,
    BETA,
    GAMMA,
    LEVEL,
    MOST_PERIODS,
    MULTIPLICATIVE,
    PHI,
    REVERTING,
    SLOPE,
    Structure,
)
from ewfast_kernels.families.base import LARGEST_ROOT

from ..core.per_series import LabelReader
from ..data import Batch
from ..effects import Columns, Design, seasons
from ..support import checks
from .structures import (
    MODELS,
    is_multiplicative,
    places_in_units,
    places_used,
    rings,
    structures_named,
    width_of,
)

LONGEST_PERIOD = 100_000
LONGEST_RING = 350  # by default, unless it is only a few of the period before
LONGEST_ESTIMATED = 1500  # a step's time grows with the square of the number of starting states

# The arguments that fix one place of a row, and those that fix something of every period.
PLACES = {
    "level_gain": ALPHA,
    "trend_gain": BETA,
    "damping": PHI,
    "initial_level": LEVEL,
    "initial_trend": SLOPE,
}


def read_periods(
    period: Any, batch: Batch, insist: bool
) -> tuple[tuple[int, ...], dict[Any, int | None]]:
    """The periods that get rings of states, and the others, which get fixed harmonics.

    A ring has a whole period that is a multiple of the one before. A long one has too many states
    to estimate from a few cycles, so it takes options that `insist` on rings.
    """
    waves = seasons.listed(period)
    steps = {one: _steps_in(one, batch) for one in waves}
    periods = [1]
    for one in sorted(steps, key=steps.__getitem__):
        length, last = steps[one], periods[-1]
        is_short = length <= min(max(LONGEST_RING, 12 * last), LONGEST_ESTIMATED)
        suits = waves[one] is None and length % last == 0 and len(periods) <= MOST_PERIODS
        if suits and (is_short or insist):
            del waves[one]
            periods += [checks.whole(int(length), "period", 1, LONGEST_PERIOD)] * (length > last)
    return tuple(periods[1:]), waves


def _steps_in(period: str | float, batch: Batch) -> float:
    if isinstance(period, str):
        return seasons.read_seasons(period, seasons.origin_of(batch))[0].period
    return period


class Fixed:
    """The values that a user fixes, as rows with NaN for the rest."""

    def __init__(self, batch: Batch, periods: tuple[int, ...], options: dict[str, Any]) -> None:
        self._periods, self._n_series = periods, math.prod(batch.grid.shape)
        self._parts: list[tuple[str, slice, np.ndarray]] = []
        for name, value in options.items():
            if value is None:
                continue
            if name in PLACES:
                self._add(batch, name, slice(PLACES[name], PLACES[name] + 1), value)
                continue
            if not periods:
                raise ValueError(f"{name} needs a period above 1, and a whole one")
            several = isinstance(value, list | tuple | np.ndarray) and np.iterable(value)
            if len(periods) > 1 and not (several and len(value) == len(periods)):
                raise ValueError(f"{name} must hold an entry for each of the periods {periods}")
            for k, part in enumerate(value if len(periods) > 1 else [value]):
                gain = slice(GAMMA + k, GAMMA + k + 1)
                self._add(batch, name, gain if name == "season_gain" else rings(periods)[k], part)

    def _add(self, batch: Batch, name: str, places: slice, value: Any) -> None:
        value = LabelReader(batch).series(value, name) if batch.grid.shape else value
        array, count = checks.floats(value, name), places.stop - places.start
        if name.endswith("gain"):
            checks.probability(array, name)
        elif name == "damping":
            checks.require((array > 0) & (array <= 1), array, name, "above 0 and at most 1")
        else:
            checks.require(abs(array) <= LARGEST_ROOT, array, name, f"within ±{LARGEST_ROOT}")
        if count > 1 and array.shape[-1:] != (count,):
            raise ValueError(f"{name} needs a last axis of {count}, but has shape {array.shape}")
        cells = batch.per_series(array if count > 1 else array[..., None], name)
        cells = np.broadcast_to(cells, (*batch.grid.shape, count)).reshape(self._n_series, count)
        self._parts.append((name, places, cells))

    def rows(self, series: slice) -> np.ndarray:
        rows = np.full((series.stop - series.start, width_of(self._periods)), np.nan)
        for _, places, cells in self._parts:
            rows[:, places] = cells[series] if len(cells) > 1 else cells
        return rows

    def of_series(self, numbers: np.ndarray) -> "Fixed":
        """For a part of the panel. A value that all series share is still held only once."""
        part = copy.copy(self)
        part._n_series = len(numbers)
        part._parts = [
            (name, places, cells[numbers] if cells.strides[0] else cells[:1])
            for name, places, cells in self._parts
        ]
        return part

    def gives(self, name: str) -> bool:
        return any(name == own for own, _, _ in self._parts)

    def suited(self, structures: list[Structure]) -> list[Structure]:
        """The structures that have every fixed part."""

        def marks(of: Callable[..., np.ndarray], places: slice) -> np.ndarray:
            return of(np.array(structures), self._periods)[:, places.start]

        for name, places, _ in self._parts:
            structures = list(itertools.compress(structures, marks(places_used, places)))
            if not structures:
                raise ValueError(f"{name} is given, but no model that was asked for has that part")
        for name, places, cells in self._parts:
            if name.startswith("initial"):
                in_units = marks(places_in_units, places)
                if in_units.any() != in_units.all():
                    raise ValueError(
                        f"{name} means different things in additive and multiplicative models; "
                        "name that part's kind in model, as in 'ZAA'"
                    )
                grows = all(structure.trend == MULTIPLICATIVE for structure in structures)
                if not in_units.any() or (name == "initial_level" and grows):
                    checks.require(cells > 0, cells, name, "positive in a multiplicative model")
        return structures


class Request:
    def __init__(
        self,
        batch: Batch,
        period: Any = 1,
        model: Any = "auto",
        candidates: Any = None,
        criterion: str = "aicc",
        states: str = "estimated",
        search: str = "usual",
        allow_negative: bool = False,
        loss: str = "likelihood",
        **fixed: Any,
    ) -> None:
        checks.choice(criterion, "criterion", ("aicc", "aic", "bic"))
        checks.choice(states, "states", ("estimated", "heuristic"))
        checks.choice(search, "search", ("usual", "thorough"))
        self.criterion, self.search, self.guessed = criterion, search, states == "heuristic"
        self.allow_negative = checks.flag(allow_negative, "allow_negative")
        checks.choice(loss, "loss", ("likelihood", "squared_error"))
        self.loss = loss
        of_rings = [
            name for name in ("season_gain", "initial_season") if fixed.get(name) is not None
        ]
        if isinstance(candidates, Iterable) and not isinstance(candidates, str):
            candidates = list(candidates)
        names = [model, *(candidates if isinstance(candidates, list) else [candidates])]
        has_season = any(isinstance(name, str) and name.endswith(("A", "M")) for name in names)
        insist = self.guessed or has_season or bool(of_rings)
        self.periods, self.waves = read_periods(period, batch, insist)
        order = [one for one in seasons.listed(period) if one in self.periods]
        if of_rings and order != sorted(order):
            raise ValueError(f"with {of_rings[0]}, period must hold rising lengths, not {period}")
        self.fixed = Fixed(batch, self.periods, fixed)
        self.structures = self.fixed.suited(self._structures_asked(model, candidates))
        if self.waves and not (self.fixed.gives("trend_gain") or self.fixed.gives("damping")):
            # Under a level that wanders, a slow wave is mistaken for it. Errors may pass instead.
            self.structures += [
                structure._replace(damped=REVERTING)
                for structure in self.structures
                if structure.damped and not is_multiplicative(structure)
            ]
        self.n_members = len(self.structures) if model == "combine" else 1
        self.needs_positive = all(map(is_multiplicative, self.structures))
        if self.periods and not any(structure.depth for structure in self.structures):
            raise ValueError("period is given, but no model that was asked for has a season")
        estimated = not (self.guessed or self.fixed.gives("initial_season"))
        if estimated and max(self.periods, default=1) > LONGEST_ESTIMATED:
            raise ValueError(
                f"starting states are estimated for periods up to {LONGEST_ESTIMATED:,}, not "
                f"{self.periods[-1]:,}; pass states='heuristic'"
            )

    def columns(self, batch: Batch, x: Any, design: Design | None) -> Columns:
        """Those of the effects. For a part of a panel, the `design` is that of the whole."""
        if design is not None:
            return design.recentred(batch, x).unscaled()
        return Design.with_columns(batch, self.waves, x, self.periods).unscaled()

    def _structures_asked(self, model: Any, candidates: Any) -> list[Structure]:
        n_periods = len(self.periods)
        if not (isinstance(model, str) and model in ("auto", "combine")):
            if candidates is not None:
                raise ValueError("candidates needs model='auto' or model='combine'")
            return structures_named(model, n_periods, "model")
        if not isinstance(candidates, Iterable) or isinstance(candidates, str):
            candidates = ["ZZZ" if candidates is None else candidates]
        names = list(candidates)
        if names == ["all"]:
            names = [name for name in MODELS if n_periods or name.endswith("N")]
        if not names:
            raise ValueError("candidates is empty; name at least one model")
        return sorted(
            {structure for x in names for structure in structures_named(x, n_periods, "candidates")}
        )
