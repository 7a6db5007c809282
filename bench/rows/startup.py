"""From a new process to its first result."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from ..data import ALPHA, DISCOUNT
from ..harness import AtMost, Contest, Peer, row

SCRIPT = """
import numpy as np, {library}
y = np.arange(1000.0).reshape(100, 10) % 7
print({call}[-1].tolist())
"""
CALLS = {
    "ewfast": f"ewfast.Model('poisson', discount={DISCOUNT}).filter(y).mean",
    "numbagg": f"numbagg.move_exp_nanmean(y, alpha={ALPHA}, axis=0)",
}


@row("startup/empty", warm=False, times=2.5)
@row("startup/warm", warm=True, times=1.1)
def startup(warm: bool, times: float) -> Iterator[Contest]:
    import numbagg  # noqa: F401  (without it the row is skipped)

    def first_filter(library: str) -> list[float]:
        cache = folder if warm else tempfile.mkdtemp(dir=folder)
        command = [sys.executable, "-c", SCRIPT.format(library=library, call=CALLS[library])]
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        return json.loads(subprocess.check_output(command, env=environment))

    with tempfile.TemporaryDirectory() as folder:
        yield Contest(
            lambda: first_filter("ewfast"),
            [Peer("numbagg", lambda: first_filter("numbagg"), AtMost(times))],
            note="A new process imports the library and filters a 100x10 panel, with the cache "
            "of compiled code warm or empty. numbagg keeps no such cache.",
        )
