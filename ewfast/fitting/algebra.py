"""Small stacks of information matrices, some of whose coordinates do not count."""

import numpy as np

from ewfast_kernels.fitting.objective import GRADIENT, VALUE


def unpack(evaluation: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The value, the gradient and the information."""
    rows = evaluation[..., GRADIENT:].reshape(*evaluation.shape[:-1], count + 1, count)
    return evaluation[..., VALUE], rows[..., 0, :], rows[..., 1:, :]


def only(matrix: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """`matrix` with zeros in the rows and columns that are not kept."""
    return np.where(kept[..., :, None] & kept[..., None, :], matrix, 0.0)


def inverse(information: np.ndarray, free: np.ndarray) -> np.ndarray:
    """The inverse on the free coordinates that have any information, and 0 elsewhere."""
    scale = np.sqrt(np.diagonal(information, axis1=-2, axis2=-1))
    free = free & (scale > 0) & (scale < np.inf)
    scales = np.where(free, scale, 1)[..., :, None] * np.where(free, scale, 1)[..., None, :]
    correlation = np.nan_to_num(only(information / scales, free)).clip(-1, 1)
    diagonal = np.arange(free.shape[-1])
    correlation[..., diagonal, diagonal] = 1 + 1e-14  # keeps an exactly singular one invertible
    return only(np.linalg.inv(correlation) / scales, free)


def profiling(information: np.ndarray, own: np.ndarray) -> np.ndarray:
    """The matrix that turns scores into what is left of them once `own` coordinates adapt."""
    return np.eye(own.shape[-1]) - information @ inverse(information, own)


def sandwiched(bread: np.ndarray, meat: np.ndarray) -> np.ndarray:
    return bread @ meat @ bread.swapaxes(-1, -2)
