"""Exponential smoothing with trend and seasons (ETS), at given parameters."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from .families import Array


def ets(
    y: ArrayLike,
    model: str,
    period: tuple[int, ...] = (),
    effect: ArrayLike = 0.0,
    damping: float = 1.0,
    trend_gain: float = 0.0,
    **p: Any,
) -> Array:
    """Table 2.1 of Hyndman et al. (2008), as weighted averages: mean, level, slope, season.

    `p` has the other gains and the starting states, by the names of `ewfast.ets.fit`. `effect` is
    xᵀβ. It adds to y or, if the model has a multiplicative part, to log y.
    """
    trend, season, effect = model[1:-1], model[-1], np.broadcast_to(effect, np.shape(y))
    alpha, level, slope = p["level_gain"], p["initial_level"], p.get("initial_trend", 0.0)
    gains, rings = p.get("season_gain", ()), p.get("initial_season", ())
    gains, rings = ([gains], [rings]) if len(period) == 1 else (gains, rings)
    rings = [list(ring) for ring in rings]
    join, remove = (np.multiply, np.divide) if season == "M" else (np.add, np.subtract)
    factor, shift = (np.exp(effect), 0.0) if "M" in model else (1.0, effect)
    rows = []
    for value in (np.asarray(y) - shift) / factor:
        carried = slope**damping if "M" in trend else damping * slope
        base = level * carried if "M" in trend else level + carried
        states = [ring.pop(0) for ring in rings]
        mean = join(base, join.reduce(states))
        value = mean if np.isnan(value) else value
        new = alpha * remove(value, join.reduce(states)) + (1 - alpha) * base
        change = new / level if "M" in trend else new - level
        level, slope = new, trend_gain / alpha * change + (1 - trend_gain / alpha) * carried
        for ring, gain, state in zip(rings, gains, states, strict=True):
            ring.append(gain * remove(value, remove(mean, state)) + (1 - gain) * state)
        rows.append((mean, level, slope, join.reduce([ring[-1] for ring in rings])))
    means, *others = np.array(rows).T
    return np.array([means * factor + shift, *others])


def ets_effects(y: Array, x: Array, model: str, **options: Any) -> tuple[Array, Array]:
    """Least squares on the one-step errors, given the gains: β for the columns of `x`, and its
    standard errors. A multiplicative model's errors are log(y / mean).

    `options` are those of `ets`. Its starting states are estimated again, with β.
    """
    states = [name for name in options if name.startswith("initial")]
    edges = np.cumsum([x.shape[1], *(np.size(options[name]) for name in states)])
    seen, link = ~np.isnan(y), np.log if "M" in model else np.asarray

    def errors(point: Array) -> Array:
        beta, *parts = np.split(point, edges[:-1])
        own: dict[str, Any] = {
            k: part.reshape(np.shape(options[k]))[()] for k, part in zip(states, parts, strict=True)
        }
        return (link(y) - link(ets(y, model, effect=x @ beta, **options | own)[0]))[seen]

    start = np.concatenate([np.zeros(x.shape[1]), *(np.ravel(options[name]) for name in states)])
    found = optimize.least_squares(errors, start, x_scale="jac")
    covariance = np.linalg.pinv(found.jac.T @ found.jac, 1e-12) * np.mean(found.fun**2)
    return found.x[: edges[0]], np.sqrt(np.diag(covariance)[: edges[0]])
