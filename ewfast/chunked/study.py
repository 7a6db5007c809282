"""Running the blocks of a study on a cluster."""

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from distributed import Client, as_completed

from .graph import new_name, on_one_thread

if TYPE_CHECKING:
    from ..evaluation.studies.design import Block, Design

_AHEAD = 4  # blocks in flight for each thread, which bounds the scheduler's memory
_LEAST_AHEAD = 256  # a cluster that is still starting must see enough work to grow for


def check(client: Any, device: Any) -> None:
    if not isinstance(client, Client):
        raise TypeError(f"client must be a distributed.Client, not a {type(client).__name__}")
    if device not in (None, "cpu"):
        raise ValueError("a client's tasks run on the CPU; give client or device, not both")


def run_blocks(
    client: Client, design: "Design", blocks: Sequence["Block"], finish: Callable[..., None]
) -> None:
    """Call `finish` with each block and its results, here and in the order that they end."""
    name, waiting = new_name("study"), iter(blocks)
    running: dict[Any, Block] = {}
    ended = as_completed(loop=client.loop)

    def submit(count: int) -> None:
        some = list(itertools.islice(waiting, count))
        keys = [f"{name}-{x.model}-{x.length}-{x.first}" for x in some]
        futures = (
            client.map(on_one_thread, [design.run] * len(some), some, key=keys) if some else []
        )
        running.update(zip(futures, some, strict=True))
        ended.update(futures)

    try:
        submit(max(_AHEAD * sum(client.nthreads().values()), _LEAST_AHEAD))
        for futures in ended.batches():
            submit(len(futures))
            for future, results in zip(futures, client.gather(futures), strict=True):
                finish(running.pop(future), results)
                future.release()
    finally:
        client.cancel(list(running))
