"""A linear Gaussian state behind Gaussian and Poisson channels."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag, solve_discrete_lyapunov

from ewfast_kernels.families.base import LARGEST_ROOT
from ewfast_kernels.observe import LARGEST_SIZE, SMALLEST_SIZE
from ewfast_kernels.stages import kalman
from ewfast_kernels.traversal import cpu

from ..core.blocks import Block, lengths_of, runs
from ..core.dispatch import runs_on
from ..data import Batch, Labels, unwrap
from ..results.score import Score, score_from
from ..support import checks
from ..support.types import Values, Y
from .states import States

MOST_STATES, MOST_CHANNELS = 64, 256
_BLOCK_STEPS = 1 << 16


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
        One for all Gaussian channels, one for each of them, or their covariance matrix.
    initial_mean, initial_covariance
        The law of the state at the first step. By default it is the stationary one.
    """

    def __init__(
        self,
        channels: str | Sequence[str] | Mapping[str, str],
        *,
        transition: ArrayLike,
        shock_covariance: ArrayLike,
        loadings: ArrayLike | None = None,
        intercept: ArrayLike = 0.0,
        noise_variance: ArrayLike | None = None,
        initial_mean: ArrayLike = 0.0,
        initial_covariance: ArrayLike | None = None,
    ) -> None:
        self._is_vector = not isinstance(channels, str)
        self._is_named = isinstance(channels, Mapping)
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
            initial = solve_discrete_lyapunov(moves, shocks)
        else:
            initial = _covariance(initial_covariance, "initial_covariance", m)
        mean = _shaped(initial_mean, "initial_mean", m)

        n_gaussian = int(self._gaussian.sum())
        if (noise_variance is None) == bool(n_gaussian):
            raise ValueError("give noise_variance if, and only if, a channel is Gaussian")
        if loadings is None and m > 1:
            raise ValueError(f"give loadings, with a column for each of the {m} states")
        rows = _shaped(np.ones(k) if loadings is None else loadings, "loadings", k, m)
        self._n_states, intercepts = m, _shaped(intercept, "intercept", k)

        # Correlated noises join the state; independent ones stay with their channels.
        noise, shared = np.where(self._gaussian, 0.0, np.nan), np.empty((0, 0))
        if n_gaussian > 1 and checks.floats(noise_variance, "noise_variance").squeeze().ndim == 2:
            given = shared = _covariance(noise_variance, "noise_variance", n_gaussian)
        elif n_gaussian:
            noise[self._gaussian] = given = _shaped(noise_variance, "noise_variance", n_gaussian)
            checks.require(given >= 0, given, "noise_variance", "0 or more")
        on_noises = np.eye(k)[:, self._gaussian][:, : len(shared)]
        self._stage_sizes = m, k, m + len(shared)
        self._start = np.append(np.pad(mean, (0, len(shared))), block_diag(initial, shared))
        self._system = {
            "dynamics": np.append(moves, block_diag(shocks, shared)),
            "channels": np.column_stack([intercepts, noise, rows, on_noises]).ravel(),
        }
        self._arguments: dict[str, Any] = {
            "transition": moves,
            "shock_covariance": shocks,
            "loadings": rows,
            "intercept": intercepts,
            "noise_variance": given if n_gaussian else None,
            "initial_mean": mean,
            "initial_covariance": None if initial_covariance is None else initial,
        }

    def __repr__(self) -> str:
        return f"<StateSpace of dimension {self._n_states}, with channels {list(self.channels)}>"

    @runs_on()
    def filter(self, y: Y, *, axis: Hashable = None, exposure: "Values | None" = None) -> States[Y]:
        """The state at each step, given the data up to and including it. See `score`."""
        return self._states(y, axis, exposure, "filtered")

    @runs_on()
    def predict(
        self, y: Y, *, axis: Hashable = None, exposure: "Values | None" = None
    ) -> States[Y]:
        """The state at each step, given the data before it."""
        return self._states(y, axis, exposure, "predicted")

    @runs_on()
    def score(
        self, y: Y, *, start: int = 0, axis: Hashable = None, exposure: "Values | None" = None
    ) -> Score[Y]:
        """The one-step predictive log-likelihood of the steps from `start` on.

        Gaussian channels are exact. A count is integrated over the state by Gauss-Hermite
        quadrature, and then the state's law is replaced by the Gaussian with the same moments.
        Each channel is scored given the step's earlier ones, the Gaussian ones first; any may be
        missing. `exposure` multiplies the rate of every Poisson channel.
        """
        batch, results = self._run(y, axis, exposure, {})
        return score_from(batch, results["out"], list(self.channels), start)

    def _states(self, y: Any, axis: Any, exposure: Any, result: str) -> States[Any]:
        m, own = self._n_states, self._arguments
        batch, results = self._run(y, axis, exposure, {result: m + m * m})
        channels = own["intercept"], own["loadings"], self._gaussian
        return States(batch, results[result], *channels, self._is_vector)

    def _run(
        self, y: Any, axis: Any, exposure: Any, widths: dict[str, int]
    ) -> tuple[Batch, dict[str, np.ndarray]]:
        """The log densities as "out", and the other results that have `widths`."""
        batch: Batch = unwrap(y, axis, self._is_vector)
        k = len(self.channels)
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
        results = {name: batch.empty(x, np.float64) for name, x in ({"out": k} | widths).items()}
        state = np.tile(self._start, (*batch.grid.shape, 1))
        operands = arrays | self._system | results | {"inside": np.ones(1), "state": state}
        if not cpu.scan(kalman.state_space_stage(*self._stage_sizes), batch.grid, operands):
            self._explain(batch, arrays.get("exposure", np.ones(1)))
        return batch, results

    def _explain(self, batch: Batch, exposure: np.ndarray) -> None:
        rule = "it must be finite, or NaN if missing, and a count must be 0 or more and exposed"
        for series in runs(lengths_of(batch), _BLOCK_STEPS):
            block = Block(batch, series)
            y, n = block.per_step(batch.values), block.per_step(exposure)
            exposed = ((n >= SMALLEST_SIZE) & (n <= LARGEST_SIZE)) | ((n == 0) & (y == 0))
            no_count = ~self._gaussian[:, None] & (y == y) & ((y < 0) | ~exposed)
            if (bad := (abs(y) > LARGEST_ROOT) | no_count).any():
                k, at = block.first_of(bad)
                value = f"{y[k, at]} with exposure {n[0, at]} in channel {list(self.channels)[k]}"
                raise block.bad_value(at, "y", value, rule)

    def __ewfast_save__(self) -> dict[str, Any]:
        kinds = list(self.channels.values())
        return {
            "channels": kinds if self._is_vector else kinds[0],
            "names": Labels(list(self.channels)) if self._is_named else None,
            "arguments": self._arguments,
        }

    @classmethod
    def __ewfast_load__(cls, record: dict[str, Any]) -> Self:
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
