"""Distribution functions over arrays of parameters, mostly SciPy's."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Law(NamedTuple):
    cdf: Callable[[Any], np.ndarray]
    sf: Callable[[Any], np.ndarray]
    quantile: Callable[[Any], np.ndarray]


def special() -> Any:
    """`scipy.special`, which is slow to import."""
    import scipy.special

    return scipy.special


def scipy_law(name: str, *shapes: Any, **placing: Any) -> Law:
    import scipy.stats

    law = getattr(scipy.stats, name)
    cdf, sf, ppf = (
        lambda x, method=method: np.asarray(method(x, *shapes, **placing))  # type: ignore[misc]
        for method in (law.cdf, law.sf, law.ppf)
    )
    if isinstance(law, scipy.stats.rv_discrete):  # SciPy puts the 0 quantile below the support
        return Law(cdf, sf, lambda q: np.maximum(ppf(q), 0))
    return Law(cdf, sf, ppf)


def or_point(law: Law, collapsed: Any, point: Any) -> Law:
    """`law`, but all mass on `point` where it has `collapsed`."""
    return Law(
        lambda y: np.where(collapsed & (y == y), y >= point, law.cdf(y)),
        lambda y: np.where(collapsed & (y == y), y < point, law.sf(y)),
        lambda q: np.where(collapsed, point, law.quantile(q)),
    )


def normal(mean: Any, variance: Any) -> Law:
    ndtr, deviation = special().ndtr, np.sqrt(variance)
    law = Law(
        lambda y: ndtr((y - mean) / deviation),
        lambda y: ndtr((mean - y) / deviation),
        lambda q: mean + deviation * special().ndtri(q),
    )
    return or_point(law, variance == 0, mean)


def of_logarithm(law: Law, scale: Any = 1.0) -> Law:
    """The law of Y, if `law` is that of log(Y / scale)."""
    return Law(
        lambda y: law.cdf(np.log(np.maximum(y, 0) / scale)),
        lambda y: law.sf(np.log(np.maximum(y, 0) / scale)),
        lambda q: scale * np.exp(law.quantile(q)),
    )


def beta_binomial(n: Any, a: Any, b: Any) -> Law:
    """SciPy's loops over elements in Python. This one walks up all supports at once."""
    n, a, b = np.broadcast_arrays(n, a, b)
    proper = (a > 0) & (b > 0) & (n == np.floor(n))

    def masses() -> Any:
        log_mass = special().betaln(a, n + b) - special().betaln(a, b)
        for k in range(int(n.max(initial=0, where=proper)) + 1):
            yield k, np.where(k <= n, np.exp(log_mass), 0)
            log_mass = log_mass + np.log((n - k) * (k + a) / ((k + 1) * (n - k - 1 + b)))

    def chance(y: Any, side: Any) -> np.ndarray:
        total = sum(mass * side(k, y) for k, mass in masses())
        return np.where(proper & (y == y), np.minimum(total, 1), np.nan)

    def quantile(q: Any) -> np.ndarray:
        below = total = np.zeros(n.shape)
        for _, mass in masses():
            total = total + mass
            below = below + (total < q - 1e-13)
        return np.where(proper, n if q == 1 else np.minimum(below, n), np.nan)

    return Law(lambda y: chance(y, np.less_equal), lambda y: chance(y, np.greater), quantile)
