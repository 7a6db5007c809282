"""The filter of a Gaussian series, for a regression on outliers that were found elsewhere."""

import numpy as np

from ..jit import kernel
from .filters import COUNT, PRECISION, linearise


@kernel
def gaussian_filter(
    rows: np.ndarray, start: int, rate: float, share: float, anchored: bool, f: np.ndarray
) -> None:
    linearise(rows, start, rate, share, anchored, f)
    for t in range(f.shape[1]):
        f[PRECISION, t] = f[COUNT, t]
