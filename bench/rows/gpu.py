"""The CUDA back end, on CuPy arrays that are already on the device."""

from typing import Any

import numpy as np

import ewfast as ew

from ..data import DISCOUNT
from ..harness import AtMost, Contest, Peer, Shape, agree, row, skip, yardstick

_CHECKED = 200  # series that are compared with the CPU


def on_gpu() -> tuple[Any, str]:
    """CuPy, and a note that names the card."""
    import cupy

    if not cupy.cuda.is_available():
        skip("there is no GPU")
    return cupy, f"On one {cupy.cuda.runtime.getDeviceProperties(0)['name'].decode()}."


def filter_row(shape: Shape, order: str) -> Contest:
    cupy, note = on_gpu()
    cupy.random.seed(0)
    y = cupy.asarray(cupy.random.poisson(3.0, shape), np.float64, order)
    model = ew.Model("poisson", discount=DISCOUNT)

    def copy() -> Any:
        copied = y.copy(order)
        cupy.cuda.get_current_stream().synchronize()
        return copied

    def check(mean: Any) -> None:
        agree(mean[:, -_CHECKED:].get(), model.filter(y[:, -_CHECKED:].get()).mean, rtol=1e-12)

    peer = Peer("numba-cuda", copy, AtMost(1.4), check=yardstick, label="device copy")
    return Contest(lambda: model.filter(y).mean, [peer], check=check, note=note)


for _order, _name in ("C", "rows"), ("F", "contiguous"):
    row(f"gpu/filter/{_name}", (1000, 1_000_000), order=_order)(filter_row)


@row("gpu/fit", shape=(2000, 100_000))
def fit_row(shape: Shape) -> Contest:
    cupy, note = on_gpu()
    model = ew.Model("gaussian_variance", discount=0.93, data_weight=0.7, anchor=1.0)
    host = model.simulate(*shape, seed=0)
    y = cupy.asarray(host)

    def check(fit: Any) -> None:
        agree(fit.loglik[:_CHECKED], ew.fit(host[:, :_CHECKED], model.family).loglik, rtol=1e-9)

    return Contest(
        lambda: ew.fit(y, model.family, progress=False),
        seconds=0.1,
        check=check,
        note=f"{note} The target is for an H100, and the time includes standard errors.",
    )
