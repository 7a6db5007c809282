"""State-space models with given parameters, scored as ewfast scores its own."""

from collections.abc import Mapping, Sequence
from typing import Any, Self, Unpack

import numpy as np

from ewfast_kernels.families.base import LARGEST_ROOT
from ewfast_kernels.observe import LARGEST_SIZE, SMALLEST_SIZE
from ewfast_kernels.stages import kalman
from ewfast_kernels.traversal import cpu

from ..core.observations import DataOptions, Observations
from ..core.old_per_series import PerSeries
from ..data import Batch, Labels, unwrap
from ..families import Gaussian
from ..model.model import read_dynamics
from ..results.score import Score
from ..results.scoring import score_from
from ..support import checks

__all__ = ["Level", "LocalLevel", "StateSpace"]
MOST_STATES, MOST_CHANNELS = 64, 256


class Level:
    """The Kalman filter's `mean` and `variance` of the level, and its `gain`, in the form of y."""

    def __init__(self, batch: Batch, cells: np.ndarray) -> None:
        places = {"mean": kalman.LEVEL, "variance": kalman.VARIANCE, "gain": kalman.GAIN}
        self._batch, self._columns = batch, {name: cells[..., k] for name, k in places.items()}
        self.mean, self.variance, self.gain = map(batch.wrap, self._columns.values())

    def to_frame(self) -> Any:
        """A long table of the series, the time and the three results."""
        return self._batch.step_table(self._columns)


class LocalLevel:
    """A random walk seen through noise, with a diffuse start.

    The variances are one value for all series, or one per series. With `times`, that of the level
    is per `time_unit`. The methods take `axis` and `times` as those of `Model` do.

    Examples
    --------
    >>> LocalLevel(noise_variance=1, level_variance=2).filter([0, 4]).mean
    array([0., 3.])
    """

    def __init__(self, noise_variance: Any, level_variance: Any, *, time_unit: Any = None) -> None:
        self._variances = noise, level = (
            PerSeries(noise_variance, "noise_variance"),
            PerSeries(level_variance, "level_variance"),
        )
        noise.require((noise.values > 0) & (noise.values < np.inf), "positive and finite")
        level.require((level.values >= 0) & (level.values < np.inf), "finite and 0 or more")
        self.time_unit = read_dynamics(None, None, time_unit)[1]
        shapes = {each.name: each.values.shape for each in self._variances}
        try:
            np.broadcast_shapes(*shapes.values())
        except ValueError:
            raise ValueError(
                f"the variances are for different numbers of series: {shapes}"
            ) from None

    def __repr__(self) -> str:
        with np.printoptions(threshold=6, precision=5):
            shown = [f"{each.name}={each.values}" for each in self._variances]
        shown += [f"time_unit={self.time_unit}"] * (self.time_unit is not None)
        return f"LocalLevel({', '.join(shown)})"

    @property
    def discount(self) -> Any:
        """The discount at which ewfast's filter has this one's steady-state gain."""
        noise, level = self._variances
        ratio = level.ordered(noise.labels) / noise.values
        return 2 / (2 + ratio + np.sqrt(ratio) * np.sqrt(ratio + 4))

    def filter(self, y: Any, **options: Unpack[DataOptions]) -> Level:
        """The level at each step, given the data up to and including it."""
        return Level(*self._run(y, options, None))

    def score(self, y: Any, *, start: int = 0, **options: Unpack[DataOptions]) -> Score:
        """The one-step predictive log-likelihood. A series' first observation has none."""
        batch, cells = self._run(y, options, np.float64)
        return score_from(batch, cells[..., kalman.DENSITY, None], ["gaussian"], start)

    def _run(self, y: Any, options: Any, dtype: Any) -> tuple[Batch, np.ndarray]:
        data = Observations(y, Gaussian(), self.time_unit, **options)
        if "weights" in data.arrays:
            raise ValueError("a LocalLevel takes no weights")
        batch, first = data.batch, self._variances[0].labels
        columns = [each.of(batch, first) for each in self._variances]
        variances = np.concatenate(np.broadcast_arrays(*columns), axis=-1)
        out = batch.empty(kalman.LEVEL_WIDTH, dtype)
        arrays = data.arrays | {"variances": variances, "out": out}
        if not cpu.scan(kalman.local_level_stage(data.timed), batch.grid, arrays):
            data.explain(np.ones(2))
        return batch, out

    def _to_record(self) -> dict[str, Any]:
        return {each.name: each for each in self._variances} | {"time_unit": self.time_unit}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        return cls(**record)


class StateSpace:
    """A linear Gaussian state, seen through Gaussian and Poisson channels.

    The state moves as s′ = transition·s + shock. With η = intercept + loadings·s, a Gaussian
    channel is η plus noise and a Poisson channel has the rate exp(η). All series share it.

    Parameters
    ----------
    channels
        ``"gaussian"`` or ``"poisson"`` for each, in a list or a dict by name. They are the last
        axis of `y`. One name alone means that `y` has no such axis.
    transition, shock_covariance
        Square matrices or, for one state, numbers.
    loadings
        A row per channel. For one state, they are 1 by default.
    intercept
        One for all channels, or one for each.
    noise_variance
        One for all Gaussian channels, or one for each of them.
    initial_mean, initial_covariance
        The law of the state at the first step. By default it is the stationary one.
    """

    def __init__(
        self,
        channels: str | Sequence[str] | Mapping[str, str],
        *,
        transition: Any,
        shock_covariance: Any,
        loadings: Any = None,
        intercept: Any = 0.0,
        noise_variance: Any = None,
        initial_mean: Any = 0.0,
        initial_covariance: Any = None,
    ) -> None:
        self._is_vector, self._is_named = (
            not isinstance(channels, str),
            isinstance(channels, Mapping),
        )
        if isinstance(channels, str):
            channels = {channels: channels}
        if not isinstance(channels, Mapping):
            channels = {f"{kind}_{number}": kind for number, kind in enumerate(channels)}
        self.channels = dict(channels)
        for kind in self.channels.values():
            checks.choice(kind, "a channel", ("gaussian", "poisson"))
        k = checks.whole(len(channels), "the number of channels", 1, MOST_CHANNELS)
        m = checks.whole(len(np.atleast_1d(transition)), "the number of states", 1, MOST_STATES)
        self._gaussian = np.array([kind == "gaussian" for kind in self.channels.values()])

        moves = _shaped(transition, "transition", m, m)
        shocks = _covariance(shock_covariance, "shock_covariance", m)
        if initial_covariance is None:
            if abs(np.linalg.eigvals(moves)).max() > 1 - 1e-12:
                raise ValueError("the state is not stationary, so give initial_covariance")
            from scipy.linalg import solve_discrete_lyapunov

            spread = solve_discrete_lyapunov(moves, shocks)
        else:
            spread = _covariance(initial_covariance, "initial_covariance", m)
        mean = _shaped(initial_mean, "initial_mean", m)
        self._start = np.append(mean, spread)

        noise, n_gaussian = np.full(k, np.nan), int(self._gaussian.sum())
        if (noise_variance is None) == bool(n_gaussian):
            raise ValueError("give noise_variance if, and only if, a channel is Gaussian")
        if n_gaussian:
            noise[self._gaussian] = given = _shaped(noise_variance, "noise_variance", n_gaussian)
            checks.require(given >= 0, given, "noise_variance", "0 or more")
        if loadings is None and m > 1:
            raise ValueError(f"give loadings, with a column for each of the {m} states")
        rows = _shaped(np.ones(k) if loadings is None else loadings, "loadings", k, m)
        self._n_states, intercepts = m, _shaped(intercept, "intercept", k)
        self._system = {
            "dynamics": np.append(moves, shocks),
            "channels": np.column_stack([intercepts, noise, rows]).ravel(),
        }
        self._arguments = {
            "transition": moves,
            "shock_covariance": shocks,
            "loadings": rows,
            "intercept": intercepts,
            "noise_variance": noise[self._gaussian] if n_gaussian else None,
            "initial_mean": mean,
            "initial_covariance": None if initial_covariance is None else spread,
        }

    def __repr__(self) -> str:
        return f"<StateSpace of dimension {self._n_states}, with channels {list(self.channels)}>"

    def score(self, y: Any, *, start: int = 0, axis: Any = None, exposure: Any = None) -> Score:
        """The one-step predictive log-likelihood of the steps from `start` on.

        Gaussian channels are exact. A count is integrated over the state by Gauss-Hermite
        quadrature, and then the state's law is replaced by the Gaussian with the same moments.
        Each channel is scored given the step's earlier ones, the Gaussian ones first; any may be
        missing. `exposure` multiplies the rate of every Poisson channel.
        """
        batch, k = unwrap(y, axis, self._is_vector), len(self.channels)
        if self._is_named:
            batch = batch.with_components(Labels(list(self.channels)))
        if batch.values.shape[-1] != k:
            raise ValueError(
                f"y has {batch.values.shape[-1]} components on its last axis, but the model has "
                f"{k} channels"
            )
        arrays = {"y": batch.values, **batch.implied()}
        if exposure is not None:
            if "exposure" in arrays:
                raise ValueError("y carries its own exposure; do not give exposure as well")
            arrays["exposure"] = checks.real_array(batch.per_step(exposure, "exposure"), "exposure")
        if refused := arrays.keys() - {"y", *["exposure"] * (not self._gaussian.all())}:
            raise ValueError(f"this StateSpace takes no {refused.pop()}")
        out, state = batch.empty(k, np.float64), np.tile(self._start, (*batch.grid.shape, 1))
        operands = self._system | {"inside": np.ones(1), "state": state, "out": out}
        if not cpu.scan(kalman.state_space_stage(self._n_states, k), batch.grid, arrays | operands):
            self._explain(batch, arrays.get("exposure", np.ones(1)))
        return score_from(batch, out, list(self.channels), start)

    def _explain(self, batch: Batch, n: np.ndarray) -> None:
        y, n = np.broadcast_arrays(batch.values.astype(np.float64), n.astype(np.float64))
        exposed = ((n >= SMALLEST_SIZE) & (n <= LARGEST_SIZE)) | ((n == 0) & (y == 0))
        bad = (abs(y) > LARGEST_ROOT) | (~self._gaussian & (y == y) & ((y < 0) | ~exposed))
        at = step, *series, channel = np.unravel_index(bad.argmax(), bad.shape)
        number = int(np.ravel_multi_index(series, batch.grid.shape)) if series else 0
        if (offsets := batch.grid.offsets) is not None:
            number = int(np.searchsorted(offsets, step, "right")) - 1
            step -= offsets[number]
        raise ValueError(
            f"y is {y[at]} with exposure {n[at]} in channel {list(self.channels)[channel]} at "
            f"{batch.describe(number, int(step))}; it must be finite, or NaN if missing, and a "
            "count must be 0 or more and have a positive exposure"
        )

    def _to_record(self) -> dict[str, Any]:
        kinds = list(self.channels.values())
        return {
            "channels": kinds if self._is_vector else kinds[0],
            "names": Labels(list(self.channels)) if self._is_named else None,
            "arguments": self._arguments,
        }

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        kinds, names = record["channels"], record["names"]
        channels = kinds if names is None else dict(zip(names.keys, kinds, strict=True))
        return cls(channels, **record["arguments"])


def _shaped(value: Any, name: str, *shape: int) -> np.ndarray:
    """A finite array of this shape. Axes of length 1 may be left out; a number fills a vector."""
    array = checks.floats(value, name)
    checks.require(np.isfinite(array), array, name, "finite")
    if not array.ndim and len(shape) == 1:
        return np.full(shape, array)
    if array.squeeze().shape != tuple(length for length in shape if length != 1):
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}")
    return array.reshape(shape)


def _covariance(value: Any, name: str, m: int) -> np.ndarray:
    matrix = _shaped(value, name, m, m)
    rounding = 1e-10 * abs(matrix).max()
    if abs(matrix - matrix.T).max() > rounding or np.linalg.eigvalsh(matrix)[0] < -rounding:
        raise ValueError(f"{name} must be symmetric, with no negative eigenvalue")
    return matrix
