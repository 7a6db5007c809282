"""The restricted likelihood of the dynamics, from which the anchor is integrated out.

Measured about an estimated anchor, a persistent series seems to revert too fast. Laplace's
approximation to the integral removes that bias (Cox and Reid's adjustment; REML). With ℓ the score,
D its dispersion, â the best anchor and I the information about it,

    L(λ, α) = ℓ(λ, α, â) / D − ½ log det I V(â)

Arrays of nodes have the axes (series, discounts, data weights), and then any cells.
"""

from typing import NamedTuple, Protocol

import numpy as np

from ewfast_kernels.fitting import steps, surface
from ewfast_kernels.traversal import cpu
from ewfast_kernels.traversal.stage import Grid

from ..core.blocks import side_by_side
from ..core.dynamics import Dynamics
from ..core.parameters import Parameters
from ..core.per_series import taken
from ..families import Family
from ..support.types import Arrays
from . import algebra
from .problem import Problem

MOST_DIRECTIONS = 9  # an anchor with more free numbers is wide
_PRIOR = 0.1  # observations at the sample mean, which keep the best anchor off the edge
_CLOSE = 0.03  # a gain in log-likelihood that is trusted to the quadratic model
_MOST_STEPS = 12


class OtherData(ValueError):
    """These are not the data that were fitted."""


class Source(Protocol):
    """What has one anchor for each entry on the first axis."""

    family: Family
    origin: np.ndarray  # the sample mean, or the anchor that was fixed
    basis: np.ndarray
    count: np.ndarray
    bounds: tuple[np.ndarray, np.ndarray]  # of the optimiser's coordinates
    fits_anchor: bool

    def measures(self, loglik: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...

    def sums(self, *nodes: np.ndarray, constants: Arrays | None = None) -> np.ndarray: ...

    def spans(self, discount: np.ndarray, data_weight: np.ndarray) -> np.ndarray: ...


def n_directions(family: Family) -> int:
    return family.rank if family.rank <= MOST_DIRECTIONS else 0


class Part:
    """Some series of a fitted problem, copied side by side. Discounts are per its pace."""

    def __init__(self, problem: Problem, found: Parameters, series: np.ndarray) -> None:
        def own(array: np.ndarray) -> np.ndarray:
            return taken(np.asarray(array), problem.shape, series)

        self.series, self.family, self._problem = series, problem.family, problem
        data, self.pace = problem.data, own(np.asarray(problem.pace)[..., None])[:, 0]
        self._data = {
            k: side_by_side(data.batch, x, series)[:, :, None] for k, x in data.arrays.items()
        }
        self._gap = own(np.asarray(problem.typical_gap)[..., None])[:, 0]
        self.fitted = {name: own(x) for name, x in found.columns.items()}
        self.fitted["discount"] = self.fitted["discount"] ** self.pace[:, None]
        self.origin, self.count = own(problem.origin), own(problem.count[..., None])[:, 0]
        self.fits_anchor = problem.request.fits_anchor
        self.bounds = own(problem.low), own(problem.high)
        self.basis = np.zeros((1, 1, 1))
        if rank := n_directions(self.family):
            directions = self.family.free_directions(self.origin)
            self.basis = np.broadcast_to(directions, (len(series), rank, self.family.width))
        self._setup = own(problem.setup)[:, None]
        self._setup[..., steps.FITS_CONSTANTS] = 0
        count = self.count[:, None, None]
        if problem.common and problem.request.pool == "all":
            count = problem.common.n_observed
        elif problem.common:  # each prior biases the dynamics a little, and the biases add up
            count = count * np.sqrt(problem.common.n_series)
        self._prior = np.atleast_1d(self.fits_anchor * _PRIOR / count)

    def measures(self, loglik: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The stage's sums and measures at the estimates, which must give the fit's `loglik`."""
        fitted = self.fitted
        anchor = fitted.get("anchor", self.origin)[:, None, None]
        nodes = fitted["discount"], fitted["data_weight"][..., None], anchor
        sums, measures = self._run(*nodes, {}, -np.ones(1))
        value, base = sums[:, 0, 0, surface.VALUE], sums[:, 0, 0, surface.BASE]
        rounding = 1e-6 * self.count + 1e-11 * (abs(value) + abs(base))
        if (wrong := ~(abs(value + base - loglik[self.series]) <= rounding)).any():
            where = self._problem.data.batch.describe(int(self.series[wrong.argmax()]), 0)
            raise OtherData(
                f"the series that starts at {where} is not the one that was fitted, or has changed "
                "since; pass the fitted y, with the same exposure, weights and times, or fit again"
            )
        measures[..., surface.COUNT] = (measures[..., surface.COUNT] - surface.N_FIRST).clip(0)
        return sums[:, 0, 0], measures[:, 0]

    def sums(self, *nodes: np.ndarray, constants: Arrays | None = None) -> np.ndarray:
        """At a discount, data weights and anchors. What the fit held fixed stays at its value.

        With other `constants`, one for each discount, all else stays at the estimates.
        """
        discount, data_weight, anchor = nodes
        dynamics = self._with_fixed(discount, data_weight, self._problem.free & (not constants))
        if constants or not self.fits_anchor:
            anchor = self.fitted.get("anchor", self.origin)[:, None, None]
        return self._run(*dynamics, anchor, constants or {}, self._prior)[0]

    def spans(self, discount: np.ndarray, data_weight: np.ndarray) -> np.ndarray:
        """n (1 − φ): how many times each series is as long as the memory of these nodes."""
        discount, data_weight = self._with_fixed(discount, data_weight, self._problem.free)
        per_step = discount ** (self._gap / self.pace)[:, None]
        persistence = Dynamics(per_step[..., None], data_weight).persistence
        return self.count[:, None, None] * np.maximum(1 - persistence, 0)

    def _with_fixed(
        self, discount: np.ndarray, data_weight: np.ndarray, moves: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        held = 0 * data_weight + self.fitted["data_weight"][..., None]  # NaN where not asked for
        return discount if moves[0] else self.fitted["discount"], data_weight if moves[1] else held

    def _run(
        self,
        discount: np.ndarray,
        data_weight: np.ndarray,
        anchor: np.ndarray,
        constants: Arrays,
        prior: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        (_, n_rows, n_nodes), family = data_weight.shape, self.family
        stage = surface.surface_stage(family.kernel, self._problem.data.timed, n_directions(family))
        grid = Grid(len(self._data["y"]), (len(self.series), n_rows))
        setup = np.repeat(self._setup, n_rows if constants else 1, axis=1)
        for k, name in enumerate(family.constants, steps.SETUP_CONSTANTS):
            setup[..., k] = constants.get(name, self.fitted[name])
        weights = np.full((*data_weight.shape[:2], surface.N_NODES), np.nan)
        anchors = np.zeros((*anchor.shape[:2], surface.N_NODES, family.width))
        weights[..., :n_nodes], anchors[:, :, :n_nodes] = data_weight, anchor
        found, measures = (
            np.empty((*grid.shape, stage.roles[k].width)) for k in ("found", "measures")
        )
        operands = {"setup": setup, "basis": self.basis.reshape(len(self.basis), 1, -1)}
        operands |= {"discount": discount[..., None], "data_weights": weights, "prior": prior}
        operands |= {"anchors": anchors.reshape(*anchors.shape[:2], -1)}
        cpu.scan(stage, grid, self._data | operands | {"found": found, "measures": measures})
        return found.reshape(*grid.shape, surface.N_NODES, -1)[:, :, :n_nodes], measures


class Shared:
    """Parts whose series share one anchor."""

    def __init__(self, parts: list[Part]) -> None:
        self._parts, self.family = parts, parts[0].family
        self.origin, self.basis = parts[0].origin[:1], parts[0].basis[:1]
        self.count = np.array([sum(part.count.sum() for part in parts)])
        low, high = parts[0].bounds
        self.bounds, self.fits_anchor = (low[:1], high[:1]), parts[0].fits_anchor

    def measures(self, loglik: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sums, measures = zip(*(part.measures(loglik) for part in self._parts), strict=True)
        return np.vstack(sums).sum(0, keepdims=True), np.vstack(measures).sum(0, keepdims=True)

    def sums(self, *nodes: np.ndarray, constants: Arrays | None = None) -> np.ndarray:
        each = (part.sums(*nodes, constants=constants) for part in self._parts)
        return sum(x.sum(axis=0, keepdims=True) for x in each)  # type: ignore[return-value]

    def spans(self, discount: np.ndarray, data_weight: np.ndarray) -> np.ndarray:
        each = (
            part.spans(discount, data_weight).sum(axis=0, keepdims=True) for part in self._parts
        )
        return sum(each)  # type: ignore[return-value]


class Integral(NamedTuple):
    """At each node."""

    value: np.ndarray  # D times L
    log_size: np.ndarray  # log det I V
    anchor: np.ndarray  # near the best
    step: np.ndarray  # from there to the best
    variance: np.ndarray  # of each of its cells, if the family's variance is right


def in_directions(sums: np.ndarray, start: int, basis: np.ndarray) -> np.ndarray:
    """The matrix among the sums that starts at `start`, by the directions of `basis`."""
    rank, width = basis.shape[-2:]
    rows = sums[..., start : start + rank * width].reshape(*sums.shape[:-1], rank, 1, width)
    return (rows * basis[..., None, :, :]).sum(axis=-1)


def by_cell(matrix: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The cells' variances, from the covariance of the directions."""
    return (basis[..., :, None, :] * matrix[..., None] * basis[..., None, :, :]).sum(axis=(-3, -2))


def _quadratic(family: Family, sums: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, ...]:
    """The gain and the step to the peak of the quadratic model, log det I V, and the variances."""
    rank, width = n_directions(family), family.width
    places, gradient = (
        surface.places(family.kernel, rank),
        sums[..., surface.GRADIENT :][..., :width],
    )
    if not rank:  # I = V⁻¹ Σ n s², and the caller knows V
        size = sums[..., surface.SHARES, None]
        step = gradient / size
        gain = (step * sums[..., places.information : places.unit]).sum(axis=-1) / 2
        return gain, step, family.rank * np.log(size[..., 0]), np.broadcast_to(1 / size, step.shape)
    information, unit = (in_directions(sums, k, basis) for k in (places.information, places.unit))
    covariance = algebra.inverse(information, np.ones(rank, bool))
    slope = (basis * gradient[..., None, :]).sum(axis=-1)
    move = (covariance * slope[..., None, :]).sum(axis=-1)
    log_size = algebra.log_determinant(information) - algebra.log_determinant(unit)
    step = (move[..., None] * basis).sum(axis=-2)
    return (move * slope).sum(axis=-1) / 2, step, log_size, by_cell(covariance, basis)


def integrated(
    source: Source, dispersion: np.ndarray, discount: np.ndarray, data_weight: np.ndarray
) -> Integral:
    """Find the best anchor at each node, by Fisher scoring. A NaN data weight has the value −∞."""
    family, shape = source.family, (len(source.origin), *data_weight.shape[1:])
    trial = np.array(np.broadcast_to(source.origin[:, None, None], (*shape, family.width)))
    found = Integral(
        np.full(shape, -np.inf), np.zeros(shape), trial.copy(), *np.zeros((2, *trial.shape))
    )
    basis = np.broadcast_to(source.basis, (shape[0], *source.basis.shape[1:]))
    best, asked = np.full(shape, -np.inf), np.array(np.broadcast_to(data_weight, shape))
    if not source.fits_anchor:
        value = source.sums(discount, asked, trial)[..., surface.VALUE]
        return found._replace(value=np.where((asked == asked) & (value < np.inf), value, -np.inf))
    for _ in range(_MOST_STEPS if n_directions(family) else 1):
        live = np.nonzero(asked == asked)
        if not len(live[0]):
            break
        sums = source.sums(discount, asked, trial)[live]
        value = sums[:, surface.VALUE] + sums[:, surface.PRIOR]
        rose = (value > best[live]) & (value < np.inf)
        up, down = (tuple(k[chosen] for k in live) for chosen in (rose, ~rose))

        gain, step, log_size, variance = _quadratic(family, sums[rose], basis[up[0]])
        scale = dispersion[up[0]]
        near = (gain < _CLOSE * scale) | (not n_directions(family))
        best[up], found.anchor[up], found.variance[up] = value[rose], trial[up], variance
        found.value[up] = value[rose] + np.where(near, gain, 0) - scale * log_size / 2
        found.step[up], found.log_size[up] = np.where(near[:, None], step, 0), log_size
        trial[up] += _inside(family, trial[up], np.where(near[:, None], 0, step))
        asked[up] = np.where(near, np.nan, asked[up])

        trial[down] = found.anchor[down] + 0.3 * (trial[down] - found.anchor[down])
        asked[down] = np.where(best[down] > -np.inf, asked[down], np.nan)
    found.value[np.isnan(found.value)] = -np.inf
    return found


def _inside(family: Family, anchor: np.ndarray, step: np.ndarray) -> np.ndarray:
    """The step, shortened so that it goes at most nine tenths of the way to the edge."""
    step = np.nan_to_num(step)
    outside = np.flatnonzero(step.any(axis=-1))
    for _ in range(30):
        if not len(outside := outside[~family.contains(anchor[outside] + step[outside] / 0.9)]):
            break
        step[outside] *= 0.6
    return step
