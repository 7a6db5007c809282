"""The model: a family and three parameters."""

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np

from ..core.dispatch import runs_on
from ..core.observations import SMOOTH
from ..core.parameters import Discounted, Parameters
from ..families import Family, family_of
from ..results.estimate import Estimate, estimate
from ..results.forecast import DEFAULT_PATHS, Forecast
from ..results.score import Score, score_of
from ..support.types import DataOptions, Duration, Frame, Levels, PerSeriesResult, Values, Y
from .simulation import simulate
from .state import State
from .stream import Stream

if TYPE_CHECKING:
    from ..methods.outliers import Outliers, SharedOutliers


class Model(Discounted):
    """An exponentially weighted estimator for one family.

    Parameters
    ----------
    family
        A name such as ``"poisson"``, or a `Family` such as ``ew.NegativeBinomial(r=4)``.
    discount
        The weight kept per step, above 0 and at most 1.
    halflife
        In place of `discount`: the steps, the time or the duration in which a weight halves.
    data_weight
        The weight on the data, from 0 to 1. The rest goes to the anchor. By default it is 1.
    anchor
        The long-run mean of the family's statistic; see `Family.anchor`.
    time_unit
        With `times`, the stretch of time that `discount` is per. By default it is 1.
    steady_start
        Start as if the series had always been at its anchor, as GARCH packages do. By default the
        first observation gets all the weight on the data.

    Each of the first four is one value for all series, or an array with one per series. A
    pandas Series, a dict or a DataArray gives them by label, and they are matched by label.

    Every method that takes `y` also takes these keywords:

    axis
        The axis of time, 0 by default, or the name of an xarray dimension. The last axis of a
        vector family holds its components.
    exposure
        For counts, the size of each step, known in advance: trials, a population, a season.
    weights
        How many times each observation counts.
    times
        When each step happened, as numbers or dates. Discounting then follows elapsed time.
    device
        ``"cuda"`` runs an estimator or a score on a GPU, as does a `y` that lies on one.

    Examples
    --------
    >>> Model("poisson", discount=0.5).filter([9, np.nan, 0]).mean
    array([9. , 9. , 1.8])
    """

    def __init__(
        self,
        family: str | Family,
        *,
        discount: "Values | None" = None,
        halflife: "Values | None" = None,
        data_weight: "Values | None" = None,
        anchor: "Values | None" = None,
        time_unit: Duration | None = None,
        steady_start: bool = False,
    ) -> None:
        given = discount, halflife, data_weight, anchor, time_unit, steady_start
        self.parameters = Parameters.read(family_of(family), *given)

    @classmethod
    def of(cls, parameters: Parameters) -> Self:
        """The model with parameters that have been checked or fitted."""
        model = cls.__new__(cls)
        model.parameters = parameters
        return model

    def __repr__(self) -> str:
        return f"Model({self.family!r}, {self.parameters.listed()})"

    @property
    def family(self) -> Family:
        return self.parameters.family

    @property
    def persistence(self) -> PerSeriesResult:
        """The share of a forecast's distance from the anchor that is left after one more step."""
        return self.parameters.shown(self.parameters.dynamics.persistence)

    @property
    def steady_start(self) -> bool:
        """Whether the filter starts in its steady state, at the anchor."""
        return self.parameters.steady_start

    @property
    def labels(self) -> list[Any] | None:
        """The series that the parameters are for, in their order, if they have labels."""
        labels = self.parameters.labels
        return None if labels is None else list(labels.keys)

    def to_frame(self) -> Frame:
        """A table of the parameters, with a row for each series."""
        own, columns = self.parameters, {}
        for name, array in own.columns.items():
            full = np.broadcast_to(array, (*own.shape, array.shape[-1]))
            columns[name] = own.family.shown(full) if name == "anchor" else full[..., 0]
        return own.form.series_table(columns)

    @runs_on("cuda", "dask")
    def filter(self, y: Y, *, out: Any = None, **options: Unpack[DataOptions]) -> Estimate[Y]:
        """Estimate each step from the data up to and including it.

        `out` receives `moments` or, for a family with a free variance, the means and then the
        (co)variances. If the call raises, `out` may be partly written.
        """
        data = self.parameters.observe(y, options, out is None)
        return estimate(data, 0, self.parameters.operands(data.batch), out)

    @runs_on("cuda", "dask")
    def predict(
        self, y: Y, steps: int = 1, *, out: Any = None, **options: Unpack[DataOptions]
    ) -> Estimate[Y]:
        """Estimate each step from the data that end `steps` rows before it."""
        data = self.parameters.observe(y, options, out is None)
        return estimate(data, data.lag(steps), self.parameters.operands(data.batch), out)

    @runs_on("cuda", "dask")
    def smooth(self, y: Y, *, out: Any = None, **options: Unpack[DataOptions]) -> Estimate[Y]:
        """Estimate each step from all the data, earlier and later."""
        data = self.parameters.observe(y, options, out is None)
        return estimate(data, SMOOTH, self.parameters.operands(data.batch), out)

    @runs_on("cuda", "dask")
    def score(
        self, y: Y, *, start: int = 0, integrated: bool = False, **options: Unpack[DataOptions]
    ) -> Score[Y]:
        """The one-step predictive log-likelihood of the steps from `start` on.

        Earlier steps only warm the filter up. A negative `start` counts from the end. With
        `integrated`, the density is averaged over the uncertainty of the estimate.
        """
        data = self.parameters.observe(y, options)
        return score_of(data, self.parameters.operands(data.batch), start, integrated)

    @runs_on("dask")
    def forecast(
        self,
        y: Y,
        horizon: int = 1,
        *,
        level: Levels = (80, 95),
        cumulative: bool = False,
        future_exposure: "Values | None" = None,
        future_times: "Values | None" = None,
        n_paths: int = DEFAULT_PATHS,
        seed: int = 0,
        **options: Unpack[DataOptions],
    ) -> Forecast[Y]:
        """The law of the `horizon` steps after `y`. For the options, see `Stream.forecast`."""
        start = State.before_data(self.parameters)
        chunk = start.prepare(y, options)
        ahead = horizon, level, cumulative, future_exposure, future_times, n_paths, seed
        return start.through(chunk).forecast(*ahead, chunk.data.batch)

    @runs_on("cuda")
    def simulate(
        self,
        n_steps: int,
        n_series: int | None = None,
        *,
        seed: int | None = None,
        exposure: "Values | None" = None,
        times: "Values | None" = None,
        device: str | None = None,
    ) -> np.ndarray:
        """Draw paths from the model, starting at its anchor, with time on the first axis.

        Series i depends only on `seed` and i. Without `n_series` there is one path for each
        series that the parameters are given for. `exposure` also gives a multinomial's totals.
        """
        on_gpu = device == "cuda"
        return simulate(self.parameters, n_steps, n_series, seed, exposure, times, on_gpu=on_gpu)

    @runs_on()
    def outliers(
        self,
        y: Y,
        *,
        across: bool | None = None,
        threshold: float | None = None,
        kinds: str | Sequence[str] | None = None,
        decay: float = 0.7,
        max_outliers: int | None = None,
        refit: bool = True,
        **options: Unpack[DataOptions],
    ) -> "Outliers[Y] | SharedOutliers[Y]":
        """Find, classify and remove outliers, with their sizes estimated jointly with the model.

        A series that the model cannot describe is left as it is, and its `status` says why.

        Parameters
        ----------
        across
            Whether to look for shocks that the series of a `gaussian_mean` panel share, in
            projections of them. The components of a `multivariate_gaussian` are always searched so.
        threshold
            The least |t| that counts. By default it grows with the length, from 3.17 for 100
            steps, and a series' strongest outlier must pass a test that 5% of clean series pass.
        kinds
            Any of ``"additive"``, ``"level_shift"``, ``"temporary_change"`` and ``"innovational"``.
        decay
            The share of a temporary change that is left after each row.
        max_outliers
            Per series: only so many, the strongest, are listed and removed.
        refit
            Whether a series with outliers gets its dynamics fitted again, to the cleaned data. A
            `data_weight` of 0 stays, as does the lack of an anchor. An anchor becomes their mean.
        """
        find = import_module("ewfast.methods.outliers").find_outliers  # it fits, a layer above
        return find(self, y, across, threshold, kinds, decay, max_outliers, refit, options)

    def stream(self) -> Stream:
        """A filter that takes the data chunk by chunk."""
        return Stream(self)

    def __ewfast_save__(self) -> dict[str, Any]:
        return self.parameters.__ewfast_save__()

    @classmethod
    def __ewfast_load__(cls, record: dict[str, Any]) -> Self:
        return cls.of(Parameters.__ewfast_load__(record))
