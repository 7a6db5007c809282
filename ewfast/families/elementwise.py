"""Running a stage that has no memory over arrays of any shape."""

import math

import numpy as np

from ewfast_kernels.traversal import cpu
from ewfast_kernels.traversal.stage import Grid, Stage

_ROW = 32  # the elements are laid out as a panel of series of so many steps


def apply(stage: Stage, inputs: dict[str, np.ndarray], *outputs: str) -> list[np.ndarray] | None:
    """The stage's `outputs`, or None for a bad value. All arrays have a last axis of cells."""
    shape = np.broadcast_shapes(*(array.shape[:-1] for array in inputs.values()))
    size, first = math.prod(shape), next(iter(inputs.values()))
    in_f_order = first[..., 0].flags.f_contiguous and first.shape[:-1] == shape
    order = (*range(len(shape))[:: -1 if in_f_order else 1], len(shape))  # its own inverse
    flat = {
        name: np.broadcast_to(array, (*shape, array.shape[-1]))
        .transpose(order)
        .reshape(size, array.shape[-1])
        for name, array in inputs.items()
    }
    flat |= {name: np.empty((stage.roles[name].width, size)).T for name in outputs}
    whole = size - size % _ROW
    for part, steps in (slice(whole), _ROW), (slice(whole, None), 1):
        panel = {
            name: array[part].reshape(-1, steps, array.shape[-1]).swapaxes(0, 1)
            for name, array in flat.items()
        }
        if not cpu.scan(stage, Grid(steps, panel[outputs[0]].shape[1:2]), panel):
            return None
    stored = [shape[axis] for axis in order[:-1]]
    return [flat[name].reshape(*stored, flat[name].shape[-1]).transpose(order) for name in outputs]
