"""What a new series borrows from the fitted ones. See docs/method.md."""

import numpy as np

_MOST_PEERS = 40
LEAST_GAIN = 0.01  # so that a new series goes on learning, even in a panel with no dynamics


def panel_weight(means: np.ndarray, variances: np.ndarray) -> float:
    """The observations that the panel's mean is worth to a new series: the variance within series
    over that between them (Bühlmann). At most one, since a launch need not resemble the rest.
    """
    with np.errstate(all="ignore"):
        return float(np.fmax(np.fmin(variances.mean() / means.var(), 1.0), 1e-6))


def peers_of(levels: np.ndarray, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """A row for each level: of the series whose means are nearest to it, the more variable half.

    Their median is then the neighbours' upper quartile, which allows for not knowing which of them
    the new series is like.
    """
    order = np.argsort(means, kind="stable")
    count = min(max(len(order) // 4, 3), _MOST_PEERS, len(order))
    first = (means[order].searchsorted(levels) - count // 2).clip(0, len(order) - count)
    near = order[first[:, None] + np.arange(count)]
    ranks = np.argsort(variances[near], axis=1, kind="stable")
    return np.take_along_axis(near, ranks[:, count // 2 :], axis=1)
