"""The filter on frames and long tables, against their own libraries' weighted means."""

from itertools import product
from typing import Any

import numpy as np

import ewfast as ew

from ..data import ALPHA, DISCOUNT, counts, spread
from ..harness import Contest, Faster, Peer, Shape, agree, row

MODEL = ew.Model("poisson", discount=DISCOUNT)


def same_columns(ours: Any, theirs: Any) -> None:
    assert type(ours) is type(theirs) and list(ours.columns) == list(theirs.columns)
    for place in spread(ours.shape[1]):
        agree(ours[ours.columns[place]], theirs[ours.columns[place]])


@row("frame/pandas", (2000, 10_000))
def wide_pandas(shape: Shape) -> Contest:
    import pandas as pd

    frame = pd.DataFrame(counts(shape), pd.date_range("2020", periods=shape[0], freq="h"))
    peer = Peer("pandas", lambda: frame.ewm(alpha=ALPHA).mean(), Faster(5), check=same_columns)
    return Contest(lambda: MODEL.filter(frame).mean, [peer])


def wide_polars(shape: Shape, target: float) -> Contest:
    import polars as pl

    # A buffer for each column, as a frame has that was read from a file.
    frame = pl.DataFrame({f"s{i}": column.copy() for i, column in enumerate(counts(shape).T)})
    mean = pl.all().ewm_mean(alpha=ALPHA)
    peer = Peer("polars", lambda: frame.select(mean), Faster(target), check=same_columns)
    return Contest(lambda: MODEL.filter(frame).mean, [peer])


row("frame/polars/tall", (200_000, 100), target=3)(wide_polars)
row("frame/polars/broad", (2000, 10_000), target=1.3)(wide_polars)


def long_table(shape: Shape, ids: str, order: str, building: bool) -> Contest:
    import polars as pl

    n_steps, n_series = shape
    step, series = np.indices(shape).reshape(2, *shape)
    layout: Any = "F" if order == "by_id" else "C"
    names = pl.Series(np.arange(n_series) if ids == "int" else [f"s{i}" for i in range(n_series)])
    columns = {
        "unique_id": names[series.ravel(layout)],
        "ds": np.datetime64("2020-01-01") + step.ravel(layout),
        "y": counts(shape).ravel(layout),
    }
    table = pl.DataFrame(columns)
    panel = ew.Panel.from_long(table)
    assert len(panel.times) == n_steps
    mean = pl.col("y").ewm_mean(alpha=ALPHA).over("unique_id")
    return Contest(
        lambda: MODEL.filter(ew.Panel.from_long(table) if building else panel).mean,
        [Peer("polars", lambda: table.select(mean)["y"], Faster(1 if building else 5))],
        note="Polars trusts that each id's rows are in order, with no gap and no duplicate.",
        max_rounds=7,
    )


for ids, order, building in product(["int", "text"], ["by_id", "by_time"], [False, True]):
    name = f"long/{'building' if building else 'built'}/{ids}/{order}"
    row(name, (1000, 10_000), ids=ids, order=order, building=building)(long_table)
