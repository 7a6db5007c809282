"""What a forecast asks of a model, and the answers that simulated paths give."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from ewfast_kernels import threads

from ..data import Batch
from ..families import Family
from ..support import checks
from ..support.errors import InputError
from .recent import RecentErrors

BLOCK_VALUES = 1 << 18  # simulated at once by one thread
_FAR = 0.005  # a smaller tail needs five paths in it; a larger one need only lie within them

Summary = Callable[[np.ndarray, np.ndarray], np.ndarray]


def check_tails(chances: Sequence[float], n_paths: int) -> None:
    """Refuse quantiles that lie further out than the paths can resolve, but for 0 and 1."""
    for chance in chances:
        tail = min(chance, 1 - chance)
        beyond = 5 if tail < 0.999 * _FAR else 0.5
        if tail > 0 and tail * n_paths < beyond * (1 - 1e-6):
            raise InputError(
                "the {chance} quantile is simulated, and lies further out than {count:,} paths "
                "can tell; raise {n_paths} to at least {needed:,.0f}",
                chance=f"{chance:.12g}",
                count=n_paths,
                needed=np.ceil(beyond / tail * (1 - 1e-7)),
            )


def empirical_quantiles(paths: np.ndarray, chances: Sequence[float]) -> np.ndarray:
    """The smallest draws that at least these shares of draws do not exceed. It sorts `paths`."""
    count = paths.shape[-1]
    paths.sort(axis=-1)
    ranks = np.ceil(np.multiply(chances, count) - 1e-9).astype(int) - 1
    return paths[..., ranks.clip(0, count - 1)]


def empirical_shortfall(paths: np.ndarray, chance: float) -> np.ndarray:
    """The mean of the draws in the nearer tail, on a last axis of 1. It sorts `paths`."""
    paths.sort(axis=-1)
    count = min(chance, 1 - chance) * paths.shape[-1]
    shares = np.minimum(count - np.arange(math.ceil(count - 1e-9)), 1)
    tail = (paths if chance <= 0.5 else paths[..., ::-1])[..., : len(shares)]
    return (tail * shares).sum(axis=-1, keepdims=True) / shares.sum()


def empirical_variance(paths: np.ndarray, _: object) -> np.ndarray:
    """On a last axis of 1. Like any `Summary`, it is given a second argument."""
    return paths.var(axis=-1, keepdims=True)


def log_mean_exp(logs: np.ndarray) -> np.ndarray:
    """The log density of the mixture of the paths' laws, on a last axis of 1."""
    top = logs.max(axis=-1, keepdims=True)
    shift = np.where(np.isfinite(top), top, 0)
    return shift + np.log(np.exp(logs - shift).mean(axis=-1, keepdims=True))


def apart(ends: np.ndarray, possible: np.ndarray) -> np.ndarray:
    """A fit's interval for a count holds at least two values: one would claim certainty."""
    single = (ends[::2] == ends[1::2]) & (ends[::2] % 1 == 0) & possible
    ends[1::2] += single & (ends[::2] == 0)
    ends[::2] -= single & (ends[::2] > 0)
    return ends


class Source(ABC):
    """A model gives `step_means` and `draw`, and overrides whatever else it knows exactly.

    Results have the steps, the series, then any components. Paths are drawn a block of series at
    a time, on all threads, and each block is summarised and dropped.
    """

    family: Family | None = None
    components: tuple[int, ...] = ()  # the shape of one observation

    def __init__(
        self,
        batch: Batch,
        cumulative: bool,
        n_paths: int,
        seed: float,
        errors: RecentErrors | None = None,
    ) -> None:
        """`batch` comes from `Batch.future`, and `seed` from `seed_cell`. Totals need `errors`."""
        self.batch, self.cumulative, self.n_paths, self.seed = batch, cumulative, n_paths, seed
        self.horizon, self.n_series = batch.grid.n_steps, math.prod(batch.grid.shape)
        self.errors = errors

    @abstractmethod
    def step_means(self) -> np.ndarray:
        """The mean of each step by itself. A series with no forecast has NaN."""

    @abstractmethod
    def draw(self, series: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Each step by itself, in a new array of shape (steps, series, *components, paths).

        `series` are whole numbers that count in C order, and there is a whole number in `keys`
        for each. A draw may depend only on its series' model and key, the seed, the path and the
        step. Series with one key share their random numbers; other keys are independent.
        """

    def log_densities(self, actual: np.ndarray) -> np.ndarray:
        """Of each step's value alone. `actual` has a last axis of inputs."""
        return np.full(actual.shape[:-1], np.nan)

    # What a `Forecast` asks

    def mean(self) -> np.ndarray:
        return self.running(self.step_means())

    def moments(self) -> np.ndarray:
        return self.mean()

    def covariance(self) -> np.ndarray:
        raise ValueError("only a forecast of multivariate_gaussian has a covariance")

    def variance(self) -> np.ndarray:
        return self.summarise(1, empirical_variance)[0]

    def quantiles(self, chances: Sequence[float]) -> np.ndarray:
        """With one more axis in front, for the chances."""
        check_tails(chances, self.n_paths)
        return self.summarise(len(chances), lambda paths, _: empirical_quantiles(paths, chances))

    def bounds(self, ends: Sequence[float], chances: Sequence[float] = ()) -> list[np.ndarray]:
        """The ends of intervals, whose chances come in pairs; and quantiles from the same paths."""
        if not (ends or chances):
            return [np.empty((0, self.horizon, *self.batch.grid.shape, *self.components))] * 2
        bounds, quantiles = np.split(self.quantiles([*ends, *chances]), [len(ends)])
        return [self.widened(bounds), quantiles]

    def widened(self, ends: np.ndarray) -> np.ndarray:
        """The ends of intervals, given those quantiles."""
        return ends

    def shortfall(self, chance: float) -> np.ndarray:
        """The mean of the quantiles beyond `chance`, which lies strictly between 0 and 1."""
        check_tails([chance], self.n_paths)
        return self.summarise(1, lambda paths, _: empirical_shortfall(paths, chance))[0]

    def paths(self) -> np.ndarray:
        """With one more axis in front, for the paths. The series are independent."""
        numbers = self.batch.numbers()
        return self.gather(self.n_paths, lambda series: self.paths_of(series, numbers[series]))

    def compared(self, actual: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What came, given with a last axis of inputs: in the terms of the quantiles, in those of
        the mean, and as each step's log density.
        """
        y = actual if self.components else actual[..., 0]
        return y, y, self.log_densities(actual)

    # Drawing paths in blocks

    def running(self, steps: np.ndarray) -> np.ndarray:
        """These values of single steps or, if the forecast is cumulative, their running totals."""
        return steps.cumsum(axis=0) if self.cumulative else steps

    @property
    def n_draws(self) -> int:
        """The most values that its intervals need to simulate."""
        return self.n_series * self.horizon * self.n_paths

    def has_forecast(self, means: np.ndarray) -> np.ndarray:
        """For each series in C order, whether any of its means is known."""
        width = math.prod(means.shape[1 + len(self.batch.grid.shape) :])
        return ~np.isnan(means).reshape(self.horizon, self.n_series, width).all(axis=(0, 2))

    def paths_of(self, series: np.ndarray, keys: np.ndarray | None = None) -> np.ndarray:
        """As `draw`, but cumulative if the forecast is.

        By default all series have one key, so a series' results do not depend on its panel.
        """
        paths = self.draw(series, np.zeros_like(series) if keys is None else keys)
        if self.cumulative:
            for step in range(1, len(paths)):  # several times quicker than cumsum
                paths[step] += paths[step - 1]
        return paths

    def summarise(
        self, count: int, summary: Summary, series: np.ndarray | None = None
    ) -> np.ndarray:
        """`gather` what `summary(paths, series)` makes of each block's paths."""
        return self.gather(count, lambda some: summary(self.paths_of(some), some), series)

    def block_size(self, width: int | None = None) -> int:
        """How many series to take at once, with `width` values a step: by default, the paths."""
        each = self.horizon * math.prod(self.components) * (width or self.n_paths)
        checks.fits_in_memory(8 * each, "the paths")
        return max(BLOCK_VALUES // each, 1)

    def gather(
        self,
        count: int,
        of_block: Callable[[np.ndarray], np.ndarray],
        series: np.ndarray | None = None,
        width: int | None = None,
    ) -> np.ndarray:
        """Run `of_block` on blocks of `series`, by default all. The others get zeros.

        It returns (steps, series, *components, count), and the count comes back on a first axis.
        """
        wanted = np.arange(self.n_series) if series is None else series
        shape, size = (count, self.horizon, self.n_series, *self.components), self.block_size(width)
        checks.fits_in_memory(
            8 * math.prod(shape), "the paths" if count == self.n_paths else "the forecast"
        )
        result = np.zeros(shape)

        def task(number: int) -> None:
            block = slice(number * size, (number + 1) * size)
            with np.errstate(all="ignore"):  # a growth rate can overflow, far ahead
                found = np.moveaxis(of_block(wanted[block]), -1, 0)
            result[:, :, block if series is None else series[block]] = found

        threads.for_each(task, -(-len(wanted) // size))
        return result.reshape(count, self.horizon, *self.batch.grid.shape, *self.components)
