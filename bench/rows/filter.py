"""The Poisson filter and predictor, against other libraries' exponentially weighted means.

Every peer starts from the same array, and may leave its result in its own container.
"""

from functools import partial
from itertools import product
from typing import Any

import numpy as np

import ewfast as ew

from ..data import ALPHA, DISCOUNT, counts, spread
from ..harness import CORES, Contest, Faster, Peer, Shape, agree, row

MODEL = ew.Model("poisson", discount=DISCOUNT)
TARGET = Faster(2)
# pandas and Polars are far behind on wide panels, so they get about this many values.
SAMPLED_VALUES = 1_000_000


def numbagg_mean(y: np.ndarray) -> np.ndarray:
    """It converts integers itself, which is faster than `astype` first."""
    import numbagg

    return numbagg.move_exp_nanmean(y, alpha=ALPHA, axis=0)


def coreforecast_mean(y: np.ndarray) -> np.ndarray:
    from coreforecast.grouped_array import GroupedArray
    from coreforecast.lag_transforms import ExponentiallyWeightedMean

    values = np.ascontiguousarray(y.T, y.dtype if y.dtype.kind == "f" else np.float64).ravel()
    groups = GroupedArray(
        values, np.arange(0, y.size + 1, len(y), dtype=np.int32), num_threads=CORES
    )
    return ExponentiallyWeightedMean(lag=0, alpha=ALPHA).transform(groups).reshape(y.T.shape).T


def polars_mean(y: np.ndarray, nan: bool) -> Any:
    """A panel goes in as one list per series, which is faster than one column per series."""
    import polars as pl

    values = pl.Series(y.ravel(order="F"), nan_to_null=nan)
    if y.shape[1] == 1:
        return values.ewm_mean(alpha=ALPHA, ignore_nulls=False)
    lists = values.reshape(y.T.shape).arr.to_list()
    return lists.list.eval(pl.element().ewm_mean(alpha=ALPHA, ignore_nulls=False))


def pandas_mean(y: np.ndarray) -> Any:
    import pandas as pd

    return pd.DataFrame(y, copy=False).ewm(alpha=ALPHA).mean()


def means(shape: Shape, method: str, dtype: str, order: Any, nan: bool) -> Contest:
    y = counts(shape, dtype, order, nan)
    n_steps, n_series = shape
    n_sampled = min(n_series, max(8 * CORES, SAMPLED_VALUES // n_steps))
    part = np.asarray(y[:, :n_sampled], order=order)
    start = part[:SAMPLED_VALUES]
    rtol, lag = 1e-4 if dtype == "float32" else 1e-9, int(method == "predict")

    def check(ours: np.ndarray, theirs: Any, first_is_heavier: bool = False) -> None:
        steps, series = np.ix_(spread(len(theirs) - lag, 5000), spread(theirs.shape[1]))
        theirs = np.asarray(theirs)[steps, series]
        if first_is_heavier:
            excess = DISCOUNT ** (steps + 1)
            theirs = (theirs - excess * y[0, series]) / (1 - excess)
        agree(ours[steps + lag, series], theirs, rtol, atol=rtol)

    def check_polars(ours: np.ndarray, theirs: Any) -> None:
        import polars as pl

        if n_sampled == 1:
            check(ours, theirs.forward_fill().to_numpy()[:, None])
        else:
            held = theirs.list.eval(pl.element().forward_fill())
            check(ours, held.list.to_array(n_steps).to_numpy().T)

    floor_only = n_series == 1 and nan
    # No peer can spread one series over cores.
    peer = partial(
        Peer, target=None if floor_only else TARGET, check=check, divide=n_series == 1 or None
    )
    peers = [
        peer("numbagg", lambda: numbagg_mean(y)),
        peer(
            "polars", lambda: polars_mean(part, nan), sample=(part.size, y.size), check=check_polars
        ),
        peer("pandas", lambda: pandas_mean(start), sample=(start.size, y.size)),
    ]
    left_out = {"coreforecast": "it does not discount across missing values"} if nan else {}
    if not nan:
        check_core = partial(check, first_is_heavier=True)
        peers.append(peer("coreforecast", lambda: coreforecast_mean(y), check=check_core))
    estimate = getattr(MODEL, method)
    return Contest(
        lambda: estimate(y).mean,
        peers,
        copy=partial(y.astype, np.float32 if dtype == "float32" else np.float64),
        steadily=floor_only,
        left_out=left_out,
        note="Peers are not charged for what makes their results equal ours: the predictor's "
        "shift by a step, coreforecast's heavier first value, Polars's nulls at missing steps.",
        max_rounds=9,
    )


LAYOUTS = [*product([(2000, 10_000), (100, 200_000)], "CF"), ((20_000_000, 1), "C")]
VALUES = [*product(["float64", "float32"], [False, True]), ("int32", False), ("int64", False)]
for method, (dtype, nan), (shape, order) in product(["filter", "predict"], VALUES, LAYOUTS):
    name = f"{method}/{dtype}/{'nan' if nan else 'complete'}/{order}"
    row(name, shape, method=method, dtype=dtype, order=order, nan=nan)(means)


@row("filter/tiny")
def one_series_of_100() -> Contest:
    from numbagg import move_exp_nanmean

    y = counts((100, 1))[:, 0]
    return Contest(
        lambda: MODEL.filter(y).mean,
        [Peer("numbagg", lambda: move_exp_nanmean(y, alpha=ALPHA), Faster(1))],
        note="One series of 100. This is the latency of a call, so no time is divided.",
        max_rounds=101,
    )
