"""From a new process to its first result."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from ..data import ALPHA, DISCOUNT
from ..harness import AtMost, Contest, Peer, agree, row, yardstick

SCRIPT = """
import numpy as np, {library}
y = np.random.default_rng(0).poisson(5.0, (100, 10)) + 1.0
print({call}[-1].tolist())
"""
THEIRS = f"numbagg.move_exp_nanmean(y, alpha={ALPHA}, axis=0)"
MODEL = f"ew.Model('poisson', discount={DISCOUNT})"
ANCHORED = f"ew.Model('poisson', discount={DISCOUNT}, data_weight=0.7, anchor=6)"
# Each call, and the most that it may take with an empty cache, in numbagg's first calls.
CALLS = {
    "filter": (f"{MODEL}.filter(y).mean", 2.5),
    "fit": ("ew.fit(y, 'poisson').loglik", 4),
    "ets": ("ew.fit(y, 'ets', period=12).forecast(3).mean", 7),
    "smooth": (f"{MODEL}.smooth(y).mean", 7),
    "forecast": (f"{ANCHORED}.forecast(y, 3).upper[95]", 7),
    "outliers": (f"{ANCHORED}.outliers(y).cleaned", 7),
    "regression": ("ew.Regression('poisson', halflife=9).filter(y, y[..., None]).coef", 7),
    "robust": ("ew.MEstimator(ew.Huber(1.0), halflife=9).filter(y).location", 7),
}


def startup(verb: str, times: float, warm: bool = False) -> Iterator[Contest]:
    import numbagg  # noqa: F401  (without it the row is skipped)

    def first(library: str, call: str) -> list[float]:
        cache = folder if warm else tempfile.mkdtemp(dir=folder)
        command = [sys.executable, "-c", SCRIPT.format(library=library, call=call)]
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        return json.loads(subprocess.check_output(command, env=environment))

    is_filter = verb == "filter"
    check = agree if is_filter else yardstick
    with tempfile.TemporaryDirectory() as folder:
        yield Contest(
            lambda: first("ewfast as ew", CALLS[verb][0]),
            [Peer("numbagg", lambda: first("numbagg", THEIRS), AtMost(times), check=check)],
            check=lambda ours: agree(ours, ours),
            note="A new process imports the library and makes one call on a 100x10 panel, with the "
            "cache of compiled code warm or empty. numbagg filters, and keeps no such cache.",
            max_rounds=3 if is_filter else 1,
            warms_up=warm,
        )


row("startup/warm", verb="filter", times=1.1, warm=True)(startup)
for _name, (_, _times) in CALLS.items():
    row(f"startup/empty/{_name}", verb=_name, times=_times)(startup)
