"""A family as its users see it."""

from abc import ABCMeta
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..support import checks
from ..support.errors import UnknownFamily
from ..support.text import as_keywords
from .arguments import ArgumentReader
from .definition import refuse_labels
from .point import Params, Point

_BY_NAME: dict[str, type["Family"]] = {}


def family_of(family: "str | Family") -> "Family":
    if isinstance(family, Family):
        return family
    if not isinstance(family, str):
        raise TypeError(f"family must be a name or a Family such as ew.Poisson(), not {family!r}")
    if family == "categorical":
        raise ValueError("family categorical needs its number of labels: ew.Categorical(k)")
    checks.choice(family, "family", sorted(_BY_NAME.keys() - {"categorical", "product"}))
    return _BY_NAME[family]()


class _ForUsers(ABCMeta):
    def __dir__(cls) -> list[str]:
        """Completion offers the toolkit, and not the hooks of a `Definition`."""
        return ["name", "constants", *(name for name in vars(Family) if name[0] != "_")]


class Family(ArgumentReader, metaclass=_ForUsers):
    """An exponential family, with log density θ·h(y) − n·ψ(θ) + log b(y, n).

    The methods that take `**params` take the usual parameters by name, as scalars or arrays.
    Where h has several components they lie on a last axis.
    """

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            _BY_NAME[cls.name] = cls

    def __dir__(self) -> list[str]:
        return dir(type(self))

    def anchor(self, **params: ArrayLike) -> np.ndarray:
        """The anchor of a model whose long-run law has these parameters.

        That is `moments`, but for a family with a free variance it is the mean and (co)variance.
        """
        for name, value in params.items():
            refuse_labels(value, name, f"give the model anchor={{{name!r}: ...}}")
        point = self.member(params)
        return point.family.shown(point.cells)[()]

    def moments(self, **params: ArrayLike) -> np.ndarray:
        """The mean parameter E[h] = ψ'(θ)."""
        return self._at(params, "moments_at")

    def natural(self, **params: ArrayLike) -> np.ndarray:
        """The natural parameter θ."""
        return self._at(params, "natural_at")

    def information(self, **params: ArrayLike) -> np.ndarray:
        """The Fisher information for θ per unit of size, ψ''(θ) = Cov(h)."""
        return self._at(params, "information_at")

    def from_moments(self, moments: ArrayLike) -> Params:
        """The usual parameters at which E[h] is `moments`."""
        family, values = self.cells_like(moments, "moments")
        with np.errstate(all="ignore"):
            cells = family.centred(values)
            checks.require(family.contains(cells), values, "moments", f"those of {family.space}")
            return _scalars(Point(family, cells, family.constant_cells).params)

    def from_natural(self, natural: ArrayLike) -> Params:
        """The usual parameters at which θ is `natural`."""
        family, theta = self.cells_like(natural, "natural")
        with np.errstate(all="ignore"):
            params = family.params_of_natural(theta)
        family.member(params)
        return _scalars(params)

    def statistic(self, y: ArrayLike) -> np.ndarray:
        """h(y)."""
        family, _, h, _ = self._observe(y, None, None)
        return family.shown(h)[()]

    def log_density(
        self, y: ArrayLike, *, exposure: ArrayLike | None = None, **params: ArrayLike
    ) -> np.ndarray:
        """The log density or log probability of y, constants included."""
        self.check_constants()
        return self._observe(y, exposure, self.member(params))[3][()]

    def score(
        self, y: ArrayLike, *, exposure: ArrayLike | None = None, **params: ArrayLike
    ) -> np.ndarray:
        """The gradient of the log density in θ, which is h(y) − n·E[h]."""
        point = self.member(params)
        family, n, h, _ = self._observe(y, exposure, point)
        return family.shown(h - n * family.uncentred(point.cells))[()]

    def _at(self, params: Params, method: str) -> Any:
        point = self.member(params)
        with np.errstate(all="ignore"):
            return np.asarray(getattr(point.family, method)(point))[()]

    def _observe(
        self, y: Any, exposure: Any, point: Point | None
    ) -> tuple["Family", Any, Any, Any]:
        """The family of y's size, then y's size, h(y) and, given a point, the log density."""
        values = checks.real_array(y, "y")
        values = np.atleast_1d(values) if self.is_vector else values[..., None]
        family = (point.family if point else self).with_inputs(values.shape[-1])
        if point is not None:
            family.check_exposure(exposure is not None)
        elif family.needs_exposure:
            exposure = np.maximum(values[..., 0], 1)
        n = None if exposure is None else checks.real_array(exposure, "exposure")[..., None]
        results = family.densities(values, n, family.constant_cells, point and point.cells)
        if results is None:
            raise ValueError(f"y or its exposure is impossible: {self.name} takes {self.support}")
        x, size = results[0][..., :-1], results[0][..., -1:]
        return family, size, size * family.uncentred(x), results[-1][..., 0]

    def __repr__(self) -> str:
        given = {name: value for name, value in self.constants.items() if not np.isnan(value).all()}
        return f"{type(self).__name__}({as_keywords(self._arguments() | given)})"

    def __ewfast_save__(self) -> Params:
        return {
            "name": self.name,
            "arguments": self._arguments(),
            "constants": dict(self.constants),
        }

    @classmethod
    def __ewfast_load__(cls, record: Params) -> "Family":
        if record["name"] not in _BY_NAME:
            raise UnknownFamily(
                "the file holds the family {name!r}, whose class has not been imported; import the "
                "module that defines it, and load the file again",
                name=record["name"],
            )
        return _BY_NAME[record["name"]](**record["arguments"]).with_constants(record["constants"])


def _scalars(params: Params) -> Params:
    return {
        name: _scalars(value) if isinstance(value, dict) else np.asarray(value)[()]
        for name, value in params.items()
    }
