"""The filter on wide tables of everyday sizes, as each library's `read_csv` gives them.

The tables are made up in the shapes of public ones. To use the wide CSV files of a folder in their
place, name it in EWFAST_BENCH_DATA. The first column of a file must be its time.
"""

import gzip
import io
import os
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import ewfast as ew

from ..data import ALPHA, DISCOUNT, counts, spread
from ..harness import Contest, Faster, Peer, agree, row

MODEL = ew.Model("gaussian_mean", discount=DISCOUNT)
_LEAST_COLUMNS = 16
# Steps, series, the unit of the dates, the share of series that have gaps, and the decimals.
SHAPES = {
    "carparts": (51, 2674, "M", 0.06, 0),
    "hospital": (84, 767, "M", 0, 0),
    "flu": (416, 140, None, 0, 0),
    "dji30_returns": (5521, 30, "D", 0, 8),
    "pasta": (1825, 118, "D", 1, 0),
    "retail": (374, 3922, "D", 0, 0),
}

Source = Callable[[], bytes]


@lru_cache(maxsize=1)
def made_up(name: str) -> bytes:
    n_steps, n_series, unit, gappy, decimals = SHAPES[name]
    y = counts((n_steps, n_series)) / (97 if decimals else 1)
    cells = np.char.mod(f"%.{decimals}f", y)
    cells[n_steps // 3 :: 60, : round(gappy * n_series)] = ""
    times = np.arange(n_steps) + (np.datetime64("2001-01", unit) if unit else 1)
    lines = [["date" if unit else "t", *(f"s{i}" for i in range(n_series))]]
    lines += np.column_stack([times.astype(str), cells]).tolist()
    return "\n".join(map(",".join, lines)).encode()


def from_file(path: Path) -> bytes:
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def sources() -> dict[str, Source]:
    folder = os.environ.get("EWFAST_BENCH_DATA")
    paths = sorted([*Path(folder).glob("*.csv"), *Path(folder).glob("*.csv.gz")]) if folder else []
    wide = [x for x in paths if from_file(x).partition(b"\n")[0].count(b",") >= _LEAST_COLUMNS]
    if not wide:
        return {name: partial(made_up, name) for name in SHAPES}
    return {path.name.partition(".")[0]: partial(from_file, path) for path in wide}


def same_where_observed(ours: Any, theirs: Any) -> None:
    """Polars leaves a gap empty, and pandas drops a column of text."""
    for place in spread(theirs.shape[1] - 1) + 1:
        own, other = (np.asarray(x[theirs.columns[place]], float) for x in (ours, theirs))
        agree(own[~np.isnan(other)], other[~np.isnan(other)])


def in_pandas(source: Source, **options: Any) -> Contest:
    import pandas as pd

    frame = pd.read_csv(io.BytesIO(source()), **options)
    mean = lambda: frame.ewm(alpha=ALPHA).mean(numeric_only=not options)  # noqa: E731
    peer = Peer("pandas", mean, Faster(2), check=same_where_observed)
    return Contest(lambda: MODEL.filter(frame).mean, [peer], max_rounds=50)


def in_polars(source: Source, **options: Any) -> Contest:
    import polars as pl

    frame = pl.read_csv(source(), infer_schema_length=None, **options)
    mean = pl.exclude(frame.columns[0]).ewm_mean(alpha=ALPHA)
    peer = Peer("polars", lambda: frame.with_columns(mean), Faster(1.5), check=same_where_observed)
    return Contest(lambda: MODEL.filter(frame).mean, [peer], max_rounds=50)


def as_array(source: Source) -> Contest:
    import numbagg
    import pandas as pd

    y = pd.read_csv(io.BytesIO(source()), index_col=0).to_numpy(float)
    peer = Peer("numbagg", lambda: numbagg.move_exp_nanmean(y, alpha=ALPHA, axis=0), Faster(2))
    return Contest(
        lambda: MODEL.filter(y).mean, [peer], copy=lambda: y.astype(float), max_rounds=50
    )


FORMS: dict[str, Callable[[Source], Contest]] = {
    "pandas/text": in_pandas,
    "pandas/index": partial(in_pandas, index_col=0),
    "pandas/parsed": partial(in_pandas, index_col=0, parse_dates=True, date_format="ISO8601"),
    "polars/text": in_polars,
    "polars/parsed": partial(in_polars, try_parse_dates=True),
    "array": as_array,
}
for _name, _source in sources().items():
    for _form, _build in FORMS.items():
        row(f"table/{_name}/{_form}", source=_source)(_build)


@row("table/series")
def one_dated_series() -> Contest:
    import pandas as pd

    y = pd.Series(counts((250, 1))[:, 0], pd.date_range("2024-01-01", periods=250))
    peer = Peer("pandas", lambda: y.ewm(alpha=ALPHA).mean(), Faster(1), divide=False)
    return Contest(lambda: MODEL.filter(y).mean, [peer], max_rounds=200)
