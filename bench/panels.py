"""Public panels, from the folder that EWFAST_BENCH_DATA names. None is distributed."""

import os
from pathlib import Path
from typing import Any

from .harness import skip

# A CSV file has the time in its first column, and a column for each series.
SOURCES = {
    "hospital.csv": "`hospital` in R's expsmooth (Hyndman, Koehler, Ord and Snyder 2008)",
    "carparts.csv": "`carparts` in R's expsmooth (Hyndman, Koehler, Ord and Snyder 2008)",
    "m5_sample.parquet": "280 item-stores of Walmart's M5 competition, from R's m5",
    "pasta.csv.gz": "R's fable.intermittent (Mancuso, Piccialli and Sudoso 2021)",
    "pasta_promotion.csv.gz": "the same source's 0/1 promotion flags",
    "online_retail.csv.gz": "daily units by item, from R's onlineretail (Chen, Sain and Guo 2012)",
    "flu_bybw.csv": "`fluBYBW` in R's surveillance (Robert Koch Institute; Paul and Held 2011)",
    "dji30_returns.csv": "the daily returns of 30 stocks from Yahoo Finance, in R's rugarch",
}


def path_of(name: str) -> Path:
    """Without the file, the row is skipped."""
    folder = os.environ.get("EWFAST_BENCH_DATA")
    if not (folder and Path(folder, name).is_file()):
        skip(f"EWFAST_BENCH_DATA names no folder with {name}, which is {SOURCES[name]}")
    return Path(str(folder), name)


def wide(name: str) -> Any:
    """As a pandas frame. A series is missing before its first row."""
    import pandas as pd

    if name.endswith(".parquet"):
        table = pd.read_parquet(path_of(name))
        frame = table.pivot(index="date", columns="id", values="sold")
    else:
        frame = pd.read_csv(path_of(name), index_col=0)
    if frame.index.dtype.kind != "i":
        frame.index = pd.to_datetime(frame.index)
    return frame.astype(float)


def credit(*names: str) -> str:
    return " ".join(f"{name} is {SOURCES[name]}." for name in names)
