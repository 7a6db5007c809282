"""What every family offers, and what a new one must fill in."""

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from ewfast_kernels.families import base as kernels
from ewfast_kernels.observe import LARGEST_SIZE, SMALLEST_SIZE
from ewfast_kernels.stages.solve import density_stage, solver_stage

from ..data.labels import library_of
from ..support import checks
from . import elementwise
from .laws import Law, normal

Params = dict[str, Any]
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


class Point:
    """Members of a family, as `cells` of its layout and `constants`, each on a last axis."""

    def __init__(self, family: "Family", cells: np.ndarray, constants: np.ndarray) -> None:
        self.family, self.cells, self.constants = family, cells, constants

    def __getitem__(self, cell: int) -> np.ndarray:
        return self.cells[..., cell]

    @property
    def constant(self) -> np.ndarray:
        self.family.check_constants()
        return self.constants[..., 0]

    @cached_property
    def params(self) -> Params:
        return self.family.params_at(self)

    def solved(self, count: int) -> np.ndarray:
        """The first cells that the family's compiled `solve` finds."""
        results = elementwise.apply(
            solver_stage(self.family.kernel, count), {"mean": self.cells}, "out"
        )
        assert results is not None
        return results[0]


class Family(ABC):
    """An exponential family, with log density θ·h(y) − n·ψ(θ) + log b(y, n).

    The methods that take `**params` take the usual parameters by name, as scalars or arrays.
    Where h has several components they lie on a last axis.
    """

    name: ClassVar[str]
    support: str  # for messages: "<name> takes <support>"
    space: str  # for messages: "anchor must be <space>"
    kernel: kernels.Family

    is_vector = False  # an observation has components
    takes_exposure = False
    needs_exposure = False
    has_totals = False  # an observation brings its own size
    is_additive = True  # a sum of observations means something
    mean_is_moment = False  # h(y) = y
    mean_needs_paths = False  # E[Y] is finite, but is not linear in E[h]
    is_discrete = False
    needs_float64 = False  # a parameter hangs on a small difference between cells
    cell_range = (-np.inf, np.inf)  # of each cell of the mean space

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            _BY_NAME[cls.name] = cls

    # The toolkit

    def anchor(self, **params: Any) -> Any:
        """The anchor of a model whose long-run law has these parameters.

        That is `moments`, but for a family with a free variance it is the mean and (co)variance.
        """
        for name, value in params.items():
            _refuse_labels(value, name, f"give the model anchor={{{name!r}: ...}}")
        point = self._point(params)
        return point.family.shown(point.cells)[()]

    def moments(self, **params: Any) -> Any:
        """The mean parameter E[h] = ψ'(θ)."""
        return self._at(params, "moments_at")

    def natural(self, **params: Any) -> Any:
        """The natural parameter θ."""
        return self._at(params, "natural_at")

    def information(self, **params: Any) -> Any:
        """The Fisher information for θ per unit of size, ψ''(θ) = Cov(h)."""
        return self._at(params, "information_at")

    def from_moments(self, moments: Any) -> Params:
        """The usual parameters at which E[h] is `moments`."""
        family, values = self._cells_like(moments, "moments")
        with np.errstate(all="ignore"):
            cells = family.centred(values)
            checks.require(family.contains(cells), values, "moments", f"those of {family.space}")
            return _scalars(Point(family, cells, family.constant_cells).params)

    def from_natural(self, natural: Any) -> Params:
        """The usual parameters at which θ is `natural`."""
        family, theta = self._cells_like(natural, "natural")
        with np.errstate(all="ignore"):
            params = family.params_of_natural(theta)
        family._point(params)
        return _scalars(params)

    def statistic(self, y: Any) -> Any:
        """h(y)."""
        family, _, h, _ = self._observe(y, None, None)
        return family.shown(h)[()]

    def log_density(self, y: Any, *, exposure: Any = None, **params: Any) -> Any:
        """The log density or log probability of y, constants included."""
        self.check_constants()
        return self._observe(y, exposure, self._point(params))[3][()]

    def score(self, y: Any, *, exposure: Any = None, **params: Any) -> Any:
        """The gradient of the log density in θ, which is h(y) − n·E[h]."""
        point = self._point(params)
        family, n, h, _ = self._observe(y, exposure, point)
        return family.shown(h - n * family.uncentred(point.cells))[()]

    # What a family must define. A `Point` holds any number of its members.

    cells_of: Callable[..., np.ndarray]
    """The cells for the usual parameters, outside the mean space if those are impossible."""

    @abstractmethod
    def params_at(self, point: Point) -> Params: ...

    @abstractmethod
    def natural_at(self, point: Point) -> np.ndarray: ...

    @abstractmethod
    def params_of_natural(self, theta: np.ndarray) -> Params: ...

    @abstractmethod
    def variance_at(self, point: Point) -> Any: ...

    @abstractmethod
    def law_at(self, point: Point, n: np.ndarray, size: np.ndarray | None) -> Law:
        """The law of Y, or of each component, at exposure n; integrated if `size` is given."""

    # What a family may define

    def mean_at(self, point: Point) -> Any:
        return self.shown(point.cells)

    def information_at(self, point: Point) -> np.ndarray:
        return self.variance_at(point)

    def band_at(self, point: Point, size: np.ndarray, q: float) -> Any:
        """The q quantile of the mean's law, given evidence `size`. By default it is Gaussian."""
        size = size[..., None] if self.is_vector else size
        return normal(self.mean_at(point), self.variance_at(point) / size).quantile(q)

    def contains(self, cells: np.ndarray) -> Any:
        """Whether the cells are in the mean space or on its edge."""
        low, high = self.cell_range
        return ((cells >= low) & (cells <= high) & (abs(cells) <= kernels.LARGEST)).all(axis=-1)

    def centred(self, moments: np.ndarray) -> np.ndarray:
        """The cells for E[h]."""
        return moments

    def uncentred(self, cells: np.ndarray) -> np.ndarray:
        """E[h] for the cells."""
        return cells

    def centres_at(self, point: Point) -> np.ndarray | None:
        """Per input, the direction of an angle, or NaN. None if there are no angles."""
        return None

    def as_drawn(self, y: np.ndarray) -> np.ndarray:
        """Observations, with a last axis of inputs, on the scale of the family's own draws."""
        return y

    def outcomes(self, y: np.ndarray) -> np.ndarray:
        """Such observations in the form that `mean_at` is the mean of."""
        return y if self.is_vector else y[..., 0]

    def forecast_mean(self, plug_in: np.ndarray, of_paths: np.ndarray) -> np.ndarray:
        """Choose between `mean_at` the expected statistic and the average of simulated draws."""
        return of_paths if self.mean_needs_paths else plug_in

    def with_inputs(self, count: int) -> "Family":
        """This family, for observations of `count` numbers."""
        return self

    def with_width(self, width: int) -> "Family":
        """This family, for a statistic of `width` cells, if its size is still open."""
        return self

    def free_directions(self, cells: np.ndarray) -> np.ndarray:
        """Rows that span the ways in which `cells` can move, on the last two axes."""
        return np.eye(self.width)

    def guess_constants(self, mean: np.ndarray, variance: np.ndarray) -> Params:
        """For each constant that a fit can estimate: a start, the least and the greatest value.

        `mean` and `variance` are the data's, for each cell.
        """
        return {}

    # Constants. One that is not given is NaN, and `ew.fit` estimates it.

    constants: Mapping[str, np.ndarray] = {}

    def _set_constant(self, name: str, value: Any) -> None:
        _refuse_labels(
            value, name, "give an array in the order of the series, or let ew.fit find it"
        )
        array = checks.floats(np.nan if value is None else value, name)
        if value is not None:
            checks.require(
                (array > 0) & (array < kernels.LARGEST), array, name, "positive and finite"
            )
        self.constants = {name: array}

    def with_constants(self, constants: Mapping[str, np.ndarray]) -> Self:
        changed = copy.copy(self)
        changed.constants = {**self.constants, **constants}
        return changed

    @property
    def constant_cells(self) -> np.ndarray:
        columns = np.broadcast_arrays(*self.constants.values())
        return np.stack(columns, axis=-1) if columns else np.empty(0)

    def check_constants(self) -> None:
        for name, value in self.constants.items():
            if value.ndim == 0 and np.isnan(value):
                raise ValueError(
                    f"this needs the family's {name}; give it, as in "
                    f"ew.{type(self).__name__}({name}=...), or let ew.fit estimate it"
                )

    # For the rest of ewfast

    @property
    def width(self) -> int:
        return self.kernel.layout.width

    @property
    def rank(self) -> int:
        """The number of free parameters."""
        return self.width

    @property
    def is_scalar(self) -> bool:
        """Whether results have no axis of components."""
        return self.width == 1 and not self.is_vector

    @property
    def channel_names(self) -> tuple[str, ...]:
        return (self.name,)

    def shown(self, cells: np.ndarray) -> np.ndarray:
        return cells[..., 0] if self.is_scalar else cells

    def moments_at(self, point: Point) -> np.ndarray:
        return self.shown(self.uncentred(point.cells))

    def check_exposure(self, given: bool) -> None:
        if given and not self.takes_exposure:
            raise ValueError(
                f"{self.name} takes no exposure, which is for poisson, negative_binomial and "
                "binomial; weights count an observation several times"
            )
        if self.needs_exposure and not given:
            raise ValueError(f"{self.name} needs its number of trials as exposure")

    def read_sizes(self, sizes: np.ndarray, name: str, missing: bool = False) -> np.ndarray:
        """A checked copy of the exposures or totals of steps that are yet to be drawn."""
        if not self.has_totals:
            self.check_exposure(True)
        sizes, shown = sizes.astype(np.float64), sizes.squeeze()
        absent = np.isnan(shown) & missing
        in_range = (shown == 0) | ((shown >= SMALLEST_SIZE) & (shown <= LARGEST_SIZE))
        checks.require(
            in_range | absent, shown, name, f"0 or from {SMALLEST_SIZE} to {LARGEST_SIZE}"
        )
        if self.needs_exposure or self.has_totals:
            checks.require(
                (shown == np.floor(shown)) | absent, shown, name, "a whole number of trials"
            )
        return sizes

    def check_integrable(self) -> None:
        if self.kernel.log_marginal is None:
            raise ValueError(f"{self.name} has no integrated form; use integrated=False")

    def read_anchor(self, anchor: Any) -> tuple["Family", np.ndarray]:
        """The checked cells of an anchor, and the family of their size."""
        if isinstance(anchor, Mapping):
            point = self._point(dict(anchor))
            return point.family, point.cells
        family, cells = self._cells_like(anchor, "anchor")
        with np.errstate(all="ignore"):
            checks.require(family.contains(cells), cells, "anchor", family.space)
        return family, cells

    def supports(self, y: np.ndarray, exposure: np.ndarray | None, constants: np.ndarray) -> bool:
        return self._densities(y, exposure, constants, None) is not None

    def _cells_like(self, value: Any, name: str) -> tuple["Family", np.ndarray]:
        array = checks.floats(value, name)
        family = self.with_width(array.shape[-1] if array.ndim else 1)
        if family.is_scalar:
            return family, array[..., None]
        if array.shape[-1:] != (family.width,):
            raise ValueError(
                f"{name} must be {family.space}, with {family.width} values on its last axis, "
                f"but has shape {array.shape}"
            )
        return family, array

    def _point(self, params: Params) -> Point:
        signature = inspect.signature(self.cells_of)
        try:
            signature.bind(**params)
        except TypeError:
            raise TypeError(
                f"{self.name} has the parameters {list(signature.parameters)}, not {list(params)}"
            ) from None
        with np.errstate(all="ignore"):
            cells = self.cells_of(
                **{name: self._read_param(value, name) for name, value in params.items()}
            )
            family = self.with_width(cells.shape[-1])
            if cells.shape[-1] != family.width or not family.contains(cells).all():
                raise ValueError(f"{self.name} has no member with the parameters {params}")
        return Point(family, cells, family.constant_cells)

    def _read_param(self, value: Any, name: str) -> Any:
        return checks.floats(value, name)

    def _at(self, params: Params, method: str) -> Any:
        point = self._point(params)
        with np.errstate(all="ignore"):
            return np.asarray(getattr(point.family, method)(point))[()]

    def _densities(self, y: np.ndarray, exposure: Any, constants: np.ndarray, mean: Any) -> Any:
        inputs = {"y": y, "constants": constants if constants.size else np.zeros(1)}
        inputs |= {name: x for name, x in (("exposure", exposure), ("mean", mean)) if x is not None}
        outputs = ("statistic",) if mean is None else ("statistic", "density")
        return elementwise.apply(density_stage(self.kernel), inputs, *outputs)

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
        results = family._densities(values, n, family.constant_cells, point and point.cells)
        if results is None:
            raise ValueError(f"y or its exposure is impossible: {self.name} takes {self.support}")
        x, size = results[0][..., :-1], results[0][..., -1:]
        return family, size, size * family.uncentred(x), results[-1][..., 0]

    def _arguments(self) -> Params:
        """What the constructor takes, but for the constants."""
        return {}

    def __repr__(self) -> str:
        given = {name: value for name, value in self.constants.items() if not np.isnan(value).all()}
        arguments = {name: value for name, value in self._arguments().items() if value is not None}
        with np.printoptions(threshold=6, precision=5):
            shown = ", ".join(f"{name}={value}" for name, value in (arguments | given).items())
        return f"{type(self).__name__}({shown})"

    def _to_record(self) -> Params:
        return {
            "name": self.name,
            "arguments": self._arguments(),
            "constants": dict(self.constants),
        }

    @classmethod
    def _from_record(cls, record: Params) -> "Family":
        return _BY_NAME[record["name"]](**record["arguments"]).with_constants(record["constants"])


def _refuse_labels(value: Any, name: str, remedy: str) -> None:
    if library_of(value):
        raise TypeError(f"{name} would lose its labels here and be matched by position; {remedy}")


def _scalars(params: Params) -> Params:
    return {
        name: _scalars(value) if isinstance(value, dict) else np.asarray(value)[()]
        for name, value in params.items()
    }
