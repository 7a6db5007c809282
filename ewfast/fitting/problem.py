"""One panel's fitting problem: which series can be fitted, from where, and within what bounds.

Every array here has the series' shape and then a last axis. Coordinates are those of
`ewfast_kernels.fitting.coordinates`: λ, ρ, the logarithms of constants, the anchor's offsets.
"""

from typing import Any, NamedTuple

import numpy as np

from ewfast_kernels.fitting import optimiser, steps, summary
from ewfast_kernels.fitting.scoring import fitted_constants
from ewfast_kernels.fitting.search import search_stage
from ewfast_kernels.recursion import CONSTANTS, MEAN, WEIGHT
from ewfast_kernels.stages.common import state_width

from ..core.observations import Observations, refuse_steady
from ..core.status import Status
from ..families import Family, Point
from ..families.arrays import stacked
from ..support.errors import InputError
from .large import Whole
from .request import Request

MOST_JOINT = 65  # free numbers in an anchor: the work per step grows with their cube
_STATIC = 1.0, 0.0  # λ and ρ
_ROUNDING = 2e-11  # of the score's terms, in the optimiser's units: it resolves about 1e-5 of one
_COARSEST = 3e4
_START = 0.1  # of ρ
BELOW_ONE = 1 - 1e-6  # ρ in a joint fit, where the anchor's offset is divided by 1 − ρ


class Common(NamedTuple):
    """What all series of a pooled fit start from."""

    mean: np.ndarray
    variance: np.ndarray
    pace: float
    n_observed: Any
    size: Any  # of all those observations
    n_series: Any
    alike: Any  # the variance within series over that between them


class Solution(NamedTuple):
    point: np.ndarray
    flags: np.ndarray  # the optimiser's
    evaluation: np.ndarray
    law: np.ndarray  # with the discount per pace
    anchor: np.ndarray
    base: np.ndarray  # the part of the score that no parameter changes


class Problem:
    fitted: Any  # a pooled fit leaves its `inference.Fitted` here

    def __init__(self, data: Observations, request: Request) -> None:
        self.whole = Whole(data.family, request)
        data, request = self.whole.searched(data, request)
        self.data, self.request, self.family = data, request, data.family
        self.shape, self.zeros = data.batch.grid.shape, data.batch.grid.zeros
        for name in ("discount", "data_weight"):
            if (value := getattr(request, name)) is not None:
                data.batch.per_series(value[..., None], name)
        for name, value in self.family.constants.items():
            data.batch.per_series(value[..., None], name)
        if request.anchor is not None:
            data.batch.per_series(request.anchor, "anchor")

        if request.steady_start:
            refuse_steady(data.timed)
        self.rank = self.family.rank
        self.n_free = self.rank if request.method == "joint" and request.fits_anchor else 0
        if self.n_free > MOST_JOINT:
            raise InputError(
                f"{{method:joint}} takes anchors of up to {MOST_JOINT} free numbers, and this one "
                f"has {self.n_free}; use {{method:two_step}}"
            )
        self.constants = list(self.family.constants)[: fitted_constants(self.family.kernel)]
        dynamics = [request.discount is None and not request.is_static, request.data_weight is None]
        constants = [name in request.free_constants for name in self.constants]
        self.free = np.array([*dynamics, *constants, *[True] * self.n_free])
        n_shared = {"none": 0, "dynamics": 2, "all": len(self.free)}[request.pool]
        self.shared = self.free & (np.arange(len(self.free)) < n_shared)
        self.direct = not all(dynamics)
        self._summarise()

    def _summarise(self) -> None:
        """Read the data once: check them, and find each series' mean, spread and status."""
        request, kernel = self.request, self.family.kernel
        unanchored = np.equal(0 if request.data_weight is None else request.data_weight, 1)
        unanchored = unanchored & (not request.steady_start)
        state = self.zeros(state_width(kernel))
        self.totals = totals = self.zeros(summary.SQUARES + self.family.width)
        constants = [np.nan_to_num(value, nan=1.0) for value in self.family.constants.values()]
        operands = {"law": stacked(1.0, 1.0, *constants), "state": state, "totals": totals}
        self.data.run(
            summary.summary_stage(kernel, self.data.timed, bool(unanchored.any())), operands
        )

        self.count, self.size = totals[..., summary.COUNT], state[..., WEIGHT]
        self.mean = np.where(
            self.count[..., None] > 0, self.family.unfolded(state[..., MEAN:]), np.nan
        )
        self.left_out = np.where(unanchored, totals[..., summary.ON_EDGE], 0)
        constant = totals[..., summary.VARIES] == 0
        if request.pool == "all":  # a short series, or a run of zero counts, is evidence too
            short, constant = (
                self.count == 0,
                constant & (self.count > 2) & (not self.family.is_discrete),
            )
        else:
            short = self.count <= self.free[: 2 + len(self.constants)].sum() + request.fits_anchor
        short = short | (~constant & (self.count == self.left_out))
        self.status = np.select(
            [short, constant], [Status.TOO_SHORT, Status.CONSTANT], Status.CONVERGED
        )

    def outline(self) -> dict[str, np.ndarray]:
        """For new series to start from: the statistic's first cell, and the size of a step."""
        variance = self.totals[..., summary.SQUARES] / self.size
        return {"mean": self.mean[..., 0], "variance": variance, "size": self.size / self.count}

    @property
    def active(self) -> np.ndarray:
        return self.status <= Status.BOUNDARY

    def total(self, values: np.ndarray) -> np.ndarray:
        """Over the active series. Indexing would mix the planes, and `@` leave BLAS spinning."""
        active, axes = self.active, tuple(range(len(self.shape)))
        if not active.all():
            values = np.where(
                np.expand_dims(active, tuple(range(len(axes), values.ndim))), values, 0
            )
        return values.sum(axis=axes)

    def begin(self, common: Common | None = None) -> None:
        """Set the start, the bounds and the kernels' operands."""
        request, family, totals = self.request, self.family, self.totals
        mean, variance = (
            self.mean,
            totals[..., summary.SQUARES :] / totals[..., summary.TOTAL_WEIGHT, None],
        )
        unit = totals[..., summary.TOTAL_WEIGHT] / self.count
        pace: Any = pace_of(totals)
        if common is not None:
            pace = common.pace
            if request.pool == "all":
                mean, variance = common.mean, common.variance
        self.common, self.typical_gap, self.pace = common, pace, pace if self.free[0] else 1.0
        self.origin = mean if request.anchor is None else request.anchor

        guesses = family.guess_constants(mean, variance)
        rows: list[Any] = []
        top = BELOW_ONE if self.n_free and not self.direct else 1.0
        fixed = (1.0 if request.discount is None else request.discount), request.data_weight
        first = optimiser.LEAST_DISCOUNT
        for free, value, row in zip(
            self.free, fixed, [(first, first, 1.0), (_START, 0.0, top)], strict=False
        ):
            rows.append(row if free else (value,) * 3)
        constants = dict(family.constants)
        for name in self.constants:
            guess = guesses[name] if name in request.free_constants else (constants[name],) * 3
            constants[name] = guess[0]
            rows.append(tuple(map(np.log, guess)))
        rows += [(0.0, -np.inf, np.inf)] * self.n_free
        shape = (*self.shape, len(rows))
        self.start, self.low, self.high = (
            np.broadcast_to(stacked(*x), shape) for x in zip(*rows, strict=True)
        )

        if family.is_scalar:  # data far tighter than their law make every difference small
            known = family.with_constants(dict.fromkeys(constants, np.ones(())))
            information = known.information_at(
                Point(known, mean, stacked(*constants.values(), 1.0))
            )
            unit = unit * np.clip(np.nan_to_num(variance[..., 0] / information, nan=1.0), 1e-100, 1)
        if family.is_discrete:  # huge counts make the score a small difference of large terms
            counts = np.minimum(mean, 1 - mean) if family.cell_range == (0, 1) else mean
            terms = self.size * np.nansum(counts * (1 + abs(np.log(counts))), axis=-1)
            unit = np.clip(_ROUNDING * terms, unit, _COARSEST * unit)
        setup: list[Any] = [0.0] * steps.SETUP_CONSTANTS
        setup[steps.PACE], setup[steps.LEFT_OUT], setup[steps.UNIT] = (
            self.pace,
            self.left_out,
            unit,
        )
        setup[steps.DIRECT], setup[steps.FITS_CONSTANTS] = (
            self.direct,
            bool(request.free_constants),
        )
        setup[steps.STEADY] = request.steady_start
        self.setup = stacked(*setup, *constants.values())
        self.basis = family.free_directions(self.origin) if self.n_free else np.zeros((1, 1))

    def operands(self) -> dict[str, np.ndarray]:
        basis = self.basis.reshape(
            *self.basis.shape[:-2], self.basis.shape[-2] * self.basis.shape[-1]
        )
        return {"setup": self.setup.copy("K"), "anchor": self.origin, "basis": basis}

    def nested_parts(self) -> tuple[np.ndarray, np.ndarray]:
        """The coordinates that a nested model holds: the anchor's at 0, and a count's r at most."""
        place, first = np.arange(len(self.free)), 2 + len(self.constants)
        return place >= first, self.free & (place >= 2) & (place < first) & self.family.is_discrete

    def search(
        self,
        shared: np.ndarray | None = None,
        progress: Any = None,
        *,
        held: np.ndarray | None = None,
        start: np.ndarray | None = None,
        among: np.ndarray | None = None,
    ) -> Solution:
        """Find each series' best point, with the shared coordinates held at `shared`.

        What is `held` stays at its upper bound or, for the anchor, at the sample mean. From a
        `start`, it climbs only to the nearest peak. A series that is not active is left at the
        static model. `among` chooses some series, whose values are then exact enough to compare.
        """
        count = len(self.free)
        point, bounds = self.zeros(count), self.zeros(2 * count)
        inactive, operands = ~self.active, self.operands()
        if among is not None:
            inactive |= ~among
            operands["setup"][..., steps.SKIPPED], operands["setup"][..., steps.VERIFIES] = (
                ~among,
                1,
            )
        for i, free in enumerate(self.free):
            first, high, stays = self.start[..., i], self.high[..., i], inactive
            if shared is not None and self.shared[i]:
                first, stays = shared[i], np.array(True)
            elif held is not None and held[i]:
                first, stays = first if i >= count - self.n_free else high, np.array(True)
            elif start is not None:
                first = np.minimum(start[..., i], high)
            elif free and i < 2:
                first = np.where(inactive, _STATIC[i], first)
                if held is not None and held[-1] and self.n_free:  # as in a two-step fit
                    high = np.ones(())
            point[..., i] = first
            bounds[..., i] = np.where(stays, first, self.low[..., i])
            bounds[..., count + i] = np.where(stays, first, high)
        explores = (bounds[..., 0] < bounds[..., count]) & (start is None)
        operands["setup"][..., steps.EXPLORES] = explores
        stage = search_stage(self.family.kernel, self.data.timed, self.n_free)
        found, model, base = (self.zeros(stage.roles[x].width) for x in ("found", "model", "base"))
        results = {"bounds": bounds, "point": point, "found": found, "model": model, "base": base}
        self.data.scan(stage, operands | results, progress)
        n_law = CONSTANTS + len(self.family.constants)
        flags, evaluation = np.split(found, [optimiser.N_FLAGS], -1)
        return Solution(point, flags, evaluation, model[..., :n_law], model[..., n_law:], base)

    def evaluate(self, shared: np.ndarray) -> np.ndarray:
        """Each series' evaluation at `shared`, when none has free coordinates of its own."""
        point = stacked(
            *(shared[i] if x else self.start[..., i] for i, x in enumerate(self.shared))
        )
        stage = search_stage(self.family.kernel, self.data.timed, self.n_free)
        results = {
            "point": self.zeros(len(shared)),
            "found": self.zeros(stage.roles["found"].width),
        }
        results["point"][...] = point
        self.data.scan(stage, self.operands() | results)
        return results["found"][..., optimiser.N_FLAGS :]

    def settle(self, solution: Solution, failed: np.ndarray, shared: np.ndarray | None) -> None:
        """Move the series that have just `failed` to the static model."""
        status = self.status
        self.status = np.full(self.shape, Status.FAILED)
        for old, new in zip(solution, self.search(shared), strict=True):
            old[failed] = new[failed]
        self.status = status

    def on_boundary(self, point: np.ndarray) -> np.ndarray:
        """Which free coordinates are at a bound. A constant creeps up on its, so near will do."""
        slack = np.where(np.arange(len(self.free)) < 2, 0, np.log(1e3))
        return self.free & ((point - self.low <= slack) | (self.high - point <= slack))


def pace_of(totals: np.ndarray) -> np.ndarray:
    """A typical time between rows. In cube roots, neither long pauses nor bursts sway the mean."""
    roots, count = totals[..., summary.INNER_GAP_ROOTS], totals[..., summary.N_INNER_GAPS]
    return np.where(count > 0, roots / count, 1.0) ** 3


def with_fitted(family: Family, law: np.ndarray, names: list[str]) -> Family:
    """The family with the constants `names` taken from a law."""
    columns = dict(zip(family.constants, np.moveaxis(law[..., CONSTANTS:], -1, 0), strict=True))
    if law.ndim == 1:  # a lone NaN, from an empty series, would read as a constant not yet given
        columns = {name: np.nan_to_num(value, nan=1.0) for name, value in columns.items()}
    return family.with_constants({name: np.array(columns[name]) for name in names})
