"""Angles."""

from typing import Any

import numpy as np

from ewfast_kernels.families import von_mises

from .arrays import matrix, stacked
from .base import Family
from .definition import Params, Point
from .laws import Law, normal, or_point, scipy_law, special


def turned_toward(centre: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """`angles`, moved by whole turns to within half a turn of `centre`, unless that is NaN."""
    return np.where(
        np.isnan(centre), angles, centre + (angles - centre + np.pi) % (2 * np.pi) - np.pi
    )


class VonMises(Family):
    """Angles in radians, with a moving `direction` and `concentration`.

    Quantiles and bands lie within half a turn of the direction, so they may pass ±π.
    """

    name = "von_mises"
    support = f"radians within ±{von_mises.LARGEST_ANGLE:g}"
    space = "E[cos y] and E[sin y], as from ew.VonMises().anchor(direction=..., concentration=...)"
    is_additive = False
    needs_float64 = True
    picture = "angle"
    kernel = von_mises.FAMILY

    def cells_of(self, direction: Any, concentration: Any) -> np.ndarray:
        length = special().i1e(concentration) / special().i0e(concentration)
        length = np.where(concentration >= 0, np.where(concentration == np.inf, 1, length), np.nan)
        direction = np.where(concentration == 0, 0, direction)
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
        finite = np.where(kappa < np.inf, kappa, 1)
        below = scipy_law("vonmises", finite).cdf

        def quantile(q: Any) -> np.ndarray:
            offset = np.zeros(kappa.shape)
            for halving in range(1, 45):
                offset += np.where(below(offset) < q, np.pi, -np.pi) / 2**halving
            return offset

        about = or_point(Law(below, lambda offset: below(-offset), quantile), kappa == np.inf, 0.0)

        def offset_of(y: Any) -> np.ndarray:
            return turned_toward(centre, y) - centre

        return Law(
            lambda y: about.cdf(offset_of(y)),
            lambda y: about.sf(offset_of(y)),
            lambda q: centre + about.quantile(q),
        )

    def band_at(self, point: Point, size: np.ndarray, q: float) -> np.ndarray:
        precision = size * point.params["concentration"] * np.hypot(point[0], point[1])
        return self.mean_at(point) + normal(0.0, 1 / precision).quantile(q).clip(-np.pi, np.pi)

    def centres_at(self, point: Point) -> np.ndarray:
        return self.mean_at(point)[..., None]

    def contains(self, cells: np.ndarray) -> np.ndarray:
        return np.hypot(cells[..., 0], cells[..., 1]) <= 1 + 1e-12
