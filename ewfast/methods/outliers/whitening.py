"""Uncorrelated mixes of a panel's residuals, and the direction in which their kurtosis peaks."""

import numpy as np

_STEPS_PER_MIX = 3  # with fewer, the steps could not be told from the directions that they span
_FILLINGS, _FILL_RANK = 5, 40
_CLIMBS = 30


class Whitened:
    """`mixes` = `weights` @ residuals has orthonormal rows: the leading principal components."""

    def __init__(self, residuals: np.ndarray, freedom: int) -> None:
        """`residuals` has a row for each member, and NaN where one is missing."""
        steps = ~np.isnan(residuals).all(axis=0)
        # Each covariance is learnt only from the steps that both of its members have.
        self.evidence: float = max(freedom * np.mean(~np.isnan(residuals[:, steps])) ** 2, 2)
        most = max(int(self.evidence) // _STEPS_PER_MIX, 1)
        axes, spreads, mixes = np.linalg.svd(_filled(residuals[:, steps], most), False)
        rank = min(most, int(np.count_nonzero(spreads > 1e-7 * spreads[0])))
        self.freedom: int = freedom
        self.rank: int = rank
        self._axes = axes[:, :rank]
        self.weights = (self._axes / spreads[:rank]).T
        self.mixes = np.zeros((rank, len(steps)))
        self.mixes[:, steps] = mixes[:rank]
        # What a wide panel has beyond those components is taken to be independent noise.
        self._rest = (spreads[rank:] ** 2).sum() / max(len(residuals) - rank, 1) / freedom

    def distances(self, t_values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The squared Mahalanobis length of each row of t values, and that without each member."""
        pull = self.freedom * (t_values @ self.weights.T) @ self.weights
        own = self.freedom * (self.weights**2).sum(axis=0)
        if self._rest > 1e-9:
            pull += (t_values - (t_values @ self._axes) @ self._axes.T) / self._rest
            own += (1 - (self._axes**2).sum(axis=1)) / self._rest
        whole = (t_values * pull).sum(axis=1)
        return whole, whole[:, None] - pull**2 / np.maximum(own, 1e-300)

    def of_most_kurtosis(self) -> np.ndarray:
        """Σ z⁴ is convex in the direction, so each step along its gradient raises it."""
        starts = np.argsort(-(self.mixes**2).sum(axis=0))[:8]
        directions = self.mixes[:, starts].T
        for _ in range(_CLIMBS):
            directions = directions / np.linalg.norm(directions, axis=1, keepdims=True).clip(1e-300)
            z = directions @ self.mixes
            cubes = z * z * z  # a power would take 50 times as long
            best, directions = directions[(cubes * z).sum(axis=1).argmax()], cubes @ self.mixes.T
        return best


def _filled(residuals: np.ndarray, most: int) -> np.ndarray:
    """Each missing value is drawn from its law given the rest of its step, under a factor model.

    A mean in its place would be too tame, and would make the complete steps look extreme.
    """
    missing = np.isnan(residuals)
    if not missing.any():
        return residuals
    count, n = residuals.shape
    rank, rng = min(count - 1, most, _FILL_RANK), np.random.default_rng(0)
    order = np.lexsort(np.nan_to_num(residuals).T)  # the draws do not depend on the members' order
    residuals, missing = residuals[order], missing[order]
    filled, steps = np.where(missing, rng.normal(size=(count, n)), residuals), missing.any(axis=0)
    seen, known = ~missing[:, steps].T, np.nan_to_num(residuals[:, steps]).T
    for _ in range(_FILLINGS):
        axes, spreads, _ = np.linalg.svd(filled, False)
        noise = max((spreads[rank:] ** 2).sum() / (n * (count - rank)), 1e-6)
        loadings = axes[:, :rank] * np.sqrt(np.maximum(spreads[:rank] ** 2 / n - noise, 0))
        products = (loadings[:, :, None] * loadings[:, None]).reshape(count, -1)
        precision = (seen @ products).reshape(len(seen), rank, rank) + noise * np.eye(rank)
        # Solving for data with noise added gives a draw of the factors, and not their mean.
        jitter = np.sqrt(noise) * rng.normal(size=known.shape) * seen
        target = (known + jitter) @ loadings + noise * rng.normal(size=(len(seen), rank))
        factors = np.linalg.solve(precision, target[..., None])[..., 0]
        drawn = factors @ loadings.T + np.sqrt(noise) * rng.normal(size=known.shape)
        filled[:, steps] = np.where(seen, known, drawn).T
    return filled[np.argsort(order)]
