"""Dask on chunks of 100 MB, against the same call in memory on the same cores."""

import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import ewfast as ew

from ..data import DISCOUNT
from ..families import CASES
from ..harness import CORES, AtMost, Contest, Fact, Peer, Shape, agree, row, skip
from ..harness.scaling import MB

CHUNK_VALUES = 12_500_000
WORKER_LIMIT = 1000 * MB
_CHECKED = 16  # series that are compared with the call in memory
_CUTS = {"series": 1, "time": 4}  # the chunks into which each series is cut


@contextmanager
def cluster() -> Iterator[Any]:
    """A process for each core. With no limit nothing spills, so a peak of memory is real."""
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": None}
    with (
        LocalCluster(n_workers=CORES, threads_per_worker=1, **options) as own,
        Client(own) as client,
    ):
        yield client


def chunks_of(shape: Shape, cuts: int) -> Shape:
    n_steps = -(-shape[0] // cuts)
    return n_steps, max(CHUNK_VALUES // n_steps, 1)


def held(array: Any) -> Any:
    """Computed, and left on the workers, as a result in memory is left in memory."""
    from distributed import wait

    wait(array := array.persist())
    return array


def on_workers(y: np.ndarray, cuts: int) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "y.npy"), y)
        return held(ew.chunked.from_npy(path, chunks_of(y.shape, cuts)))


def same_last(lazy: Any, whole: np.ndarray) -> None:
    agree(lazy[..., -_CHECKED:].compute(), whole[..., -_CHECKED:], rtol=1e-6)


def in_memory(call: Any) -> Peer:
    return Peer("ewfast", call, AtMost(1.5), check=same_last, label="in memory")


def filter_row(shape: Shape, cuts: int) -> Iterator[Contest]:
    y = CASES["poisson"].repeating(shape)
    model = ew.Model("poisson", discount=DISCOUNT)
    with cluster():
        lazy = on_workers(y, cuts)
        peer = in_memory(lambda: model.filter(y).mean)
        yield Contest(lambda: held(model.filter(lazy).mean), [peer], max_rounds=7)


def fit_row(shape: Shape, pool: str) -> Iterator[Contest]:
    y = CASES["poisson"].simulate(shape)
    with cluster():
        lazy = on_workers(y, 1)
        peer = in_memory(lambda: ew.fit(y, "poisson", pool=pool, progress=False).loglik)
        yield Contest(lambda: held(ew.fit(lazy, "poisson", pool=pool).loglik), [peer])


def peak_resident_bytes() -> int:
    """The most memory that this process has had resident, mapped files included."""
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(status["VmHWM"].split()[0])


def disk_row(shape: Shape, cuts: int) -> Iterator[Contest]:
    import dask.array as da

    if sys.platform != "linux":
        skip("the peak of memory is read from Linux")
    model, chunks = ew.Model("poisson", discount=DISCOUNT), chunks_of(shape, cuts)
    with tempfile.TemporaryDirectory() as folder, cluster() as client:
        source, target = Path(folder, "y.npy"), Path(folder, "mean.npy")
        ew.chunked.to_npy(da.random.default_rng(0).random(shape, chunks=chunks) * 6 // 1, source)

        def smooth(n_steps: int) -> None:
            y = ew.chunked.from_npy(source, chunks)[:n_steps]
            ew.chunked.to_npy(model.smooth(y).mean, target)

        def facts(_: Any) -> list[Fact]:
            start = time.perf_counter()
            smooth(shape[0])
            taken, peak = time.perf_counter() - start, max(client.run(peak_resident_bytes).values())
            y, mean = (np.load(path, mmap_mode="r")[:, -_CHECKED:] for path in (source, target))
            agree(mean, model.smooth(y).mean)
            return [
                Fact("a worker's peak", peak / MB, "MB", at_most=WORKER_LIMIT / MB),
                Fact("the whole panel", taken, "s"),
            ]

        note = (
            f"A file of {8 * shape[0] * shape[1] / 1e9:g} GB is smoothed into another, once. The "
            f"repeated timing is of its first {chunks[0]:,} steps."
        )
        yield Contest(lambda: smooth(chunks[0]), facts=facts, note=note)


for _name, _cuts in _CUTS.items():
    row(f"dask/filter/{_name}", (2000, 100_000), cuts=_cuts)(filter_row)
for _pool in "none", "all":
    row(f"dask/fit/{_pool}", (2000, 50_000), pool=_pool)(fit_row)
row("dask/disk", (80_000, 12_500), cuts=40)(disk_row)
