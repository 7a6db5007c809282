"""Angles."""

from typing import Any

import numpy as np

from ewfast_kernels.families import spreads, von_mises

from ..support import checks
from .arrays import matrix, stacked
from .base import Family
from .laws import Law, normal, or_point, special, threaded
from .point import Params, Point
from .roots import where_tail_is
from .spreads import Loosened, Spread

_RADIANS = (
    "radians within ±3π (convert degrees with np.radians(y), and wrap radians of many turns with "
    "y % (2 * np.pi))"
)
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(20)


def turned_toward(centre: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """`angles`, moved by whole turns to within half a turn of `centre`, unless that is NaN."""
    return np.where(
        np.isnan(centre), angles, centre + (angles - centre + np.pi) % (2 * np.pi) - np.pi
    )


def _in_radians(angles: Any, name: str) -> Any:
    checks.require(~(abs(angles) > von_mises.LARGEST_ANGLE), angles, name, _RADIANS)
    return angles


def _far_side(offset: Any, kappa: Any, whole: Any) -> tuple[np.ndarray, ...]:
    """The chance of an offset below this negative one, the density, and its logarithm's slope.

    The density is exp(−2κ sin²(θ/2)) / `whole`. It is integrated until it has fallen by exp(−28).
    SciPy's cdf has no digits in the tails, and is Gaussian for κ above 50.
    """
    square = np.sin(offset / 2) ** 2
    half = np.arcsin(np.sqrt(np.minimum(square + 14 / kappa, 1))) + offset / 2
    total = sum(
        weight * np.exp(-2 * kappa * np.sin((half * (1 + node) - offset) / 2) ** 2)
        for node, weight in zip(_NODES, _WEIGHTS, strict=True)
    )
    density = np.exp(-2 * kappa * square) / whole
    return np.maximum(half, 0) * total / whole, density, -kappa * np.sin(offset)


def _about_zero(kappa: np.ndarray) -> Law:
    whole = 2 * np.pi * special().i0e(kappa)

    def cdf(offset: Any, kappa: Any, whole: Any) -> np.ndarray:
        tail = _far_side(-abs(offset), kappa, whole)[0]
        return np.where(offset > 0, 1 - tail, tail)

    def quantile(q: Any, kappa: Any, whole: Any) -> np.ndarray:
        tail = np.minimum(q, 1 - q)
        start = np.maximum(special().ndtri(tail) / np.sqrt(kappa), np.pi * (2 * tail - 1))
        offset = where_tail_is(tail, _far_side, start, -np.pi, 0.0, kappa, whole)
        return np.where(tail == 0, np.pi + 0 * kappa, -offset) * np.sign(q - 0.5)

    return Law(
        lambda offset: threaded(cdf, offset, kappa, whole),
        lambda offset: threaded(cdf, -offset, kappa, whole),
        lambda q: threaded(quantile, q, kappa, whole),
    )


class VonMises(Family):
    """Angles in radians, with a moving `direction` and `concentration`.

    Quantiles and bands lie within half a turn of the direction, so they may pass ±π.
    """

    name = "von_mises"
    support = _RADIANS
    space = "E[cos y] and E[sin y], as from ew.VonMises().anchor(direction=..., concentration=...)"
    is_additive = False
    needs_float64 = True
    picture = "angle"
    cell_range = (-1.0, 1.0)
    kernel = von_mises.FAMILY

    def cells_of(self, direction: Any, concentration: Any) -> np.ndarray:
        length = special().i1e(concentration) / special().i0e(concentration)
        length = np.where(concentration >= 0, np.where(concentration == np.inf, 1, length), np.nan)
        direction = np.where(concentration == 0, 0, _in_radians(direction, "direction"))
        return stacked(length * np.cos(direction), length * np.sin(direction))

    def params_at(self, point: Point) -> Params:
        solved = point.solved(2)
        return {"direction": solved[..., 0], "concentration": solved[..., 1]}

    def natural_at(self, point: Point) -> np.ndarray:
        scale = point.params["concentration"] / np.hypot(point[0], point[1])
        return np.where(point.cells == 0, 0, point.cells * scale[..., None])

    def params_of_natural(self, theta: np.ndarray) -> Params:
        east, north = theta[..., 0], theta[..., 1]
        return {"direction": np.arctan2(north, east), "concentration": np.hypot(east, north)}

    def mean_at(self, point: Point) -> np.ndarray:
        return point.params["direction"]

    def variance_at(self, point: Point) -> np.ndarray:
        return np.maximum(1 - np.hypot(point[0], point[1]), 0)

    def information_at(self, point: Point) -> np.ndarray:
        *_, cos, sin, along, across = np.moveaxis(point.solved(6), -1, 0)
        along, across = (
            np.where(point.params["concentration"] == np.inf, 0, 1 / x) for x in (along, across)
        )
        both = (along - across) * cos * sin
        return matrix(
            (along * cos**2 + across * sin**2, both), (both, along * sin**2 + across * cos**2)
        )

    def law_at(self, point: Point, n: np.ndarray, size: np.ndarray | None) -> Law:
        kappa = point.params["concentration"].clip(1e-300)
        centre = np.where(kappa == 1e-300, 0, point.params["direction"])
        about = or_point(_about_zero(kappa), kappa == np.inf, 0.0)

        def offset_of(y: Any) -> np.ndarray:
            return turned_toward(centre, _in_radians(y, "y")) - centre

        return Law(
            lambda y: about.cdf(offset_of(y)),
            lambda y: about.sf(offset_of(y)),
            lambda q: centre + about.quantile(q),
        )

    def band_at(self, point: Point, size: np.ndarray, q: float) -> np.ndarray:
        precision = size * point.params["concentration"] * np.hypot(point[0], point[1])
        return self.mean_at(point) + normal(0.0, 1 / precision).quantile(q).clip(-np.pi, np.pi)

    def as_drawn(self, y: np.ndarray) -> np.ndarray:
        return _in_radians(y, "y")

    def centres_at(self, point: Point) -> np.ndarray:
        return self.mean_at(point)[..., None]

    def contains(self, cells: np.ndarray) -> np.ndarray:
        return np.hypot(cells[..., 0], cells[..., 1]) <= 1 + 1e-12

    @property
    def spread(self) -> Spread:
        return Loosened(self.kernel, spreads.loosen_angle)

    def off_edge(self, cells: np.ndarray, size: Any, count: Any) -> tuple[Any, np.ndarray]:
        flat = np.hypot(cells[..., :1], cells[..., 1:]) > 1 - 1e-12
        return self, cells * (1 - flat * 0.5 / (count[..., None] + 1) ** 2)
