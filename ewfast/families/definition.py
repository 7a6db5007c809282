"""What the author of a family fills in, and what the rest of ewfast asks of one."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from ewfast_kernels.families import base as kernels
from ewfast_kernels.families import spreads as kernel_spreads
from ewfast_kernels.stages.solve import density_stage

from ..support import checks
from ..support.errors import FIT, InputError, Option
from ..support.libraries import library_of
from . import elementwise
from .laws import Law, normal
from .point import Params, Point
from .spreads import Spread


class Definition(ABC):
    """The side of a `Family` that its users do not see. docs/adding-a-family.md is its guide."""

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
    needs_float64 = False  # a parameter depends on a small difference between cells
    has_edge = True  # on the edge of the mean space, some observations are impossible
    moves_variance = False  # the variance is a parameter of its own, which the filter follows
    is_binary = False  # an observation is 0 or 1
    link: str | None = None  # of a regression: "identity", "log" or "logit"
    picture = "mean"  # how a plot shows it: "mean", "spread", "angle", "share" or a heavy "tail"
    cell_range = (-np.inf, np.inf)  # of each cell of the mean space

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

    @property
    def cell_ranges(self) -> np.ndarray:
        """A row for each cell, with the least and the greatest value that it can have."""
        return np.tile(np.array(self.cell_range, float), (self.width, 1))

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
        """Observations in the form whose mean is `mean_at`, such as labels one-hot."""
        return y if self.is_vector else y[..., 0]

    def errors_at(self, point: Point, y: np.ndarray, n: np.ndarray) -> np.ndarray:
        """(y − its mean) / its deviation at size n. All three have a last axis of inputs."""
        variance = self.variance_at(point) if point.spread is None else self.wide_variance_at(point)
        mean, variance = (
            x if self.is_vector else x[..., None] for x in (self.mean_at(point), variance)
        )
        return (y - n * mean) / np.sqrt(n * variance)

    def forecast_mean(self, plug_in: np.ndarray, of_paths: np.ndarray) -> np.ndarray:
        """Choose between `mean_at` the expected statistic and the average of simulated draws."""
        return of_paths if self.mean_needs_paths else plug_in

    def with_inputs(self, count: int) -> Any:
        """This family, for observations of `count` numbers."""
        return self

    def with_width(self, width: int) -> Any:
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

    def variance_terms(self, constants: np.ndarray) -> tuple[Any, Any] | None:
        """(a, b) if the scalar h has the variance a·mean + b·mean², and (0, 0) if that is constant.

        Otherwise None. By default they are solved from two means, and checked at a third.
        """
        low, high = np.clip(self.cell_range, -1, 1)
        means = low + (high - low) * np.array([0.625, 0.75, 0.875])
        at = (Point(self, np.array([mean]), constants) for mean in means)
        first, second, third = (self.information_at(point) for point in at)
        if np.all(first == third):
            return 0.0, 0.0
        square = (third / means[2] - first / means[0]) / (means[2] - means[0])
        linear = first / means[0] - square * means[0]
        holds = np.allclose(second, means[1] * (linear + square * means[1]))
        return (np.round(linear, 12), np.round(square, 12)) if holds else None

    def observed_as(self, statistic: np.ndarray, y: np.ndarray, constants: np.ndarray) -> Any:
        """The observations like `y` that have this scalar statistic, per unit of size.

        Unless h(y) = y, they are sought by bisection among the quantiles of the member whose mean
        statistic that is. If h falls and then rises, as |y| does, they stay on y's side.
        """
        if self.mean_is_moment:
            return statistic
        law = self.law_at(Point(self, statistic[..., None], constants), np.ones(()), None)

        def h(q: Any) -> np.ndarray:
            return self.densities(law.quantile(q)[..., None], None, constants, None)[0][..., 0]

        left, middle, right = h(0.25), h(0.5), h(0.75)
        folded = (middle < left) & (middle < right)
        low = np.where(folded, 0.5, right < left)
        high = np.where(folded, y >= law.quantile(0.5), 1 - low)
        for _ in range(50):
            q = (low + high) / 2
            short = h(q) < statistic
            low, high = np.where(short, q, low), np.where(short, high, q)
        return law.quantile(q)

    def log_density_at(self, y: np.ndarray, n: Any, theta: np.ndarray) -> np.ndarray:
        """At the natural parameter, which a regression models. All have a last axis."""
        cells = self.cells_of(**self.params_of_natural(theta))
        return self.densities(y, n, self.constant_cells, cells)[1]

    @property
    def spread(self) -> Spread:
        """The law with more spread or heavier tails that a fit's verbs use."""
        return Spread(self.kernel)

    def off_edge(self, cells: np.ndarray, size: Any, count: Any) -> tuple[Any, np.ndarray]:
        """This family and a fitted anchor, but moved off the edge of the mean space.

        They come from `count` observations of total `size`, so the move is about one observation.
        """
        return self, cells

    def components(self, count: int) -> list[Any]:
        """The family that each of the mean's `count` components belongs to."""
        return [self] * count

    @property
    def marginals(self) -> Any:
        """For a large covariance matrix, the family that has only its diagonal. Otherwise None."""
        return None

    def as_channel(self) -> Any:
        """This family, as part of a `Product`."""
        return self

    # Constants. One that is not given is NaN, and `ew.fit` estimates it.

    constants: Mapping[str, np.ndarray] = {}

    def _set_constant(self, name: str, value: Any) -> None:
        refuse_labels(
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

    def lacks(self, name: str) -> bool:
        return self.constants[name].ndim == 0 and bool(np.isnan(self.constants[name]))

    def check_constants(self) -> None:
        for name in filter(self.lacks, self.constants):
            raise InputError(
                "this needs the family's {name}; give it, as in {example}, or let {fit} find it",
                name=name,
                example=Option("constant", "2", f"ew.{type(self).__name__}({name}=...)"),
                fit=FIT,
            )

    # What follows from those hooks, for the rest of ewfast

    @property
    def width(self) -> int:
        return int(self.kernel.layout.width)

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

    @property
    def spreads(self) -> list[Spread]:
        """Of each channel."""
        return [self.spread]

    @property
    def spread_kernel(self) -> kernel_spreads.Spread:
        return self.spread.kernel

    def wide_law_at(self, point: Point, n: np.ndarray) -> Law:
        """As `law_at`, but under a fit's `spread`. So are the next two."""
        return self.spread.law(point, n)

    def wide_variance_at(self, point: Point) -> Any:
        return self.spread.variance(point)

    def wide_band_at(self, point: Point, size: np.ndarray, q: float) -> Any:
        return self.band_at(point, size / self.spread.factor(point), q)

    def shown(self, cells: np.ndarray) -> np.ndarray:
        """As users get them: a scalar family has no axis of cells."""
        return cells[..., 0] if self.is_scalar else cells

    def unfolded(self, cells: np.ndarray) -> np.ndarray:
        """The cells for a filter's state, which holds a chance p near 1 as p − 1."""
        if not self.kernel.chances:
            return cells
        return cells + (np.isin(np.arange(self.width), self.kernel.chances) & (cells < 0))

    def moments_at(self, point: Point) -> np.ndarray:
        return self.shown(self.uncentred(point.cells))

    def supports(self, y: np.ndarray, exposure: np.ndarray | None, constants: np.ndarray) -> bool:
        return self.densities(y, exposure, constants, None) is not None

    def densities(self, y: np.ndarray, exposure: Any, constants: np.ndarray, mean: Any) -> Any:
        """The statistic with its size and, given `mean`, the log density. None for a bad y."""
        inputs = {"y": y, "constants": constants if constants.size else np.zeros(1)}
        inputs |= {name: x for name, x in (("exposure", exposure), ("mean", mean)) if x is not None}
        outputs = ("statistic",) if mean is None else ("statistic", "density")
        return elementwise.apply(density_stage(self.kernel), inputs, *outputs)

    def _arguments(self) -> Params:
        """What the constructor takes, but for the constants."""
        return {}


def refuse_labels(value: Any, name: str, remedy: str) -> None:
    if library_of(value):
        raise TypeError(f"{name} would lose its labels here and be matched by position; {remedy}")
