"""Small stacks of information matrices, some of whose coordinates do not count."""

import numpy as np

from ewfast_kernels.fitting.scoring import GRADIENT, VALUE

_FEW = 4  # coordinates, up to which a call of BLAS per matrix costs more than it saves


def unpack(evaluation: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The value, the gradient and the information."""
    rows = evaluation[..., GRADIENT:].reshape(*evaluation.shape[:-1], count + 1, count)
    return evaluation[..., VALUE], rows[..., 0, :], rows[..., 1:, :]


def only(matrix: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """`matrix` with zeros in the rows and columns that are not kept."""
    return np.where(kept[..., :, None] & kept[..., None, :], matrix, 0.0)


def inverse(information: np.ndarray, free: np.ndarray) -> np.ndarray:
    """The inverse on the free coordinates that add any information, and 0 elsewhere.

    Gauss-Jordan sweeps over the whole stack at once; LAPACK would take the matrices one by one.
    """
    swept = only(information, free)
    for k in range(swept.shape[-1]):
        pivot, row = swept[..., k, k, None], swept[..., k, :].copy("K")
        usable = (pivot > 1e-14 * information[..., k, k, None]) & (pivot < np.inf)
        row, reciprocal = np.where(usable, row, 0), np.where(usable, 1 / pivot, 0)
        swept -= row[..., :, None] * (row * reciprocal)[..., None, :]
        swept[..., k, :] = swept[..., :, k] = row * reciprocal
        swept[..., k, k] = -reciprocal[..., 0]
    return -swept


def _product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a @ b if a.shape[-1] > _FEW else np.einsum("...ij,...jk->...ik", a, b)


def profiling(information: np.ndarray, own: np.ndarray) -> np.ndarray:
    """The matrix that turns scores into what is left of them once `own` coordinates adapt."""
    return np.eye(own.shape[-1]) - _product(information, inverse(information, own))


def sandwiched(bread: np.ndarray, meat: np.ndarray) -> np.ndarray:
    return _product(_product(bread, meat), bread.swapaxes(-1, -2))


def log_determinant(matrix: np.ndarray) -> np.ndarray:
    """Of symmetric matrices, without the coordinates that add no information."""
    rest, total = matrix, np.zeros(matrix.shape[:-2])
    for k in range(matrix.shape[-1]):
        pivot, row = rest[..., 0, 0], rest[..., 0, 1:]
        pivot = np.where(pivot > 1e-14 * matrix[..., k, k], pivot, np.inf)
        total += np.where(pivot < np.inf, np.log(pivot), 0)
        rest = rest[..., 1:, 1:] - row[..., :, None] * (row / pivot[..., None])[..., None, :]
    return total
