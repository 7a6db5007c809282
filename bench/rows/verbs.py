"""A survey of the verbs: each through every container, and with ten times the series."""

import os
import tempfile
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import ewfast as ew
from ewfast import cli

from ..data import DISCOUNT
from ..harness import AtMost, Contest, Fact, Peer, agree, row, yardstick
from ..panels import credit, wide
from ..stopwatch import seconds
from .night import sales

FILE, SHAPE, HORIZON = "pasta.csv.gz", (1825, 118), 28
MODEL = ew.Model("poisson", discount=0.9, data_weight=0.8, anchor=3.0)


def is_real() -> bool:
    folder = os.environ.get("EWFAST_BENCH_DATA")
    return bool(folder and Path(folder, FILE).is_file())


def daily_sales(n_steps: int, n_series: int, copies: int) -> pd.DataFrame:
    """The latest steps of the first series, several times side by side."""
    frame = _all_sales().iloc[-n_steps:, :n_series]
    names = [f"{name}_{k}" for k in range(copies) for name in frame.columns]
    return pd.DataFrame(np.tile(frame.to_numpy(float), copies), frame.index.rename("ds"), names)


@lru_cache(maxsize=1)
def _all_sales() -> pd.DataFrame:
    return wide(FILE) if is_real() else sales(SHAPE)


def source() -> str:
    return credit(FILE) if is_real() else "The sales are made up."


def long_table(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.melt(var_name="unique_id", value_name="y", ignore_index=False).reset_index()


def containers() -> dict[str, Callable[[pd.DataFrame], Any]]:
    import dask.array as da
    import polars as pl
    import pyarrow as pa
    import xarray as xr

    return {
        "pandas": lambda frame: frame,
        "Polars": lambda frame: pl.from_pandas(frame.reset_index()),
        "xarray": xr.DataArray,
        "long pandas": lambda frame: ew.Panel.from_long(long_table(frame)),
        "long Polars": lambda frame: ew.Panel.from_long(pl.from_pandas(long_table(frame))),
        "long Arrow": lambda frame: ew.Panel.from_long(pa.table(long_table(frame))),
        "Dask": lambda frame: da.from_array(frame.to_numpy(), (-1, -(-frame.shape[1] // 4))),
    }


class Given:
    """What a verb may start from, in one container. Each is made when it is first used."""

    def __init__(self, frame: pd.DataFrame, held: Callable[[pd.DataFrame], Any]) -> None:
        self.shape, self._frame, self._held = frame.shape, frame, held

    @cached_property
    def y(self) -> Any:
        return self._held(self._frame)

    @cached_property
    def week(self) -> Any:
        return self._held(self._frame[-7:])

    @cached_property
    def fit(self) -> Any:
        return ew.fit(self.y, "poisson", progress=False)

    @cached_property
    def earlier(self) -> Any:
        """The fit of all but the last week."""
        return ew.fit(self._held(self._frame[:-7]), "poisson", progress=False)


class Verb(NamedTuple):
    call: Callable[[Given], Any]
    tenth: tuple[int, int]  # the steps and the series of the smaller panel
    on_dask: bool = False
    is_judged: bool = True  # not if the smaller panel is read from the cache, and so more quickly


def streamed(given: Given) -> Any:
    return MODEL.stream().update(given.y).mean


def saved(given: Given) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        ew.save(given.fit, path := Path(folder, "fit.ewf"))
        return ew.load(path).loglik


def fitted(family: str | None, **options: Any) -> Callable[[Given], Any]:
    return lambda given: ew.fit(given.y, family, progress=False, **options).loglik


def backtest(given: Given) -> Any:
    return ew.backtest(given.y, "poisson", horizon=7, rivals=["naive"]).quantile_loss


def forecast(given: Given) -> Any:
    return MODEL.forecast(given.y, HORIZON).to_frame(quantile=0.98)["quantile_0.98"]


def summary(given: Given) -> Any:
    str(table := given.fit.summary())  # printing computes the intervals
    return table.columns["loglik"]


def regression(given: Given) -> Any:
    return ew.Regression("poisson", halflife=5).filter(given.y, {"level": 1.0}).coef


YEAR, FEW = (365, 118), (365, 8)
VERBS = {
    "filter": Verb(lambda x: MODEL.filter(x.y).mean, SHAPE, True, False),
    "predict": Verb(lambda x: MODEL.predict(x.y).mean, SHAPE, True, False),
    "smooth": Verb(lambda x: MODEL.smooth(x.y).mean, SHAPE, True, False),
    "stream": Verb(streamed, SHAPE, is_judged=False),
    "score": Verb(lambda x: MODEL.score(x.y).total, YEAR, True),
    "interval": Verb(lambda x: MODEL.filter(x.y).interval(95)[1], YEAR, True, False),
    "to_frame": Verb(lambda x: MODEL.filter(x.y).to_frame()["mean"], YEAR, True, False),
    "forecast": Verb(forecast, YEAR, True),
    "total": Verb(lambda x: x.fit.forecast(7).total().to_frame()["upper_95"], FEW),
    "fit/poisson": Verb(fitted("poisson"), YEAR, True),
    "fit/automatic": Verb(fitted(None, period=7), FEW, True),
    "fit/ets": Verb(fitted("ets", model="ANN"), FEW, True),
    "update": Verb(lambda x: x.earlier.update(x.week).loglik, YEAR),
    "apply": Verb(lambda x: x.fit.apply(x.y).loglik, YEAR),
    "save": Verb(saved, YEAR),
    "cdf": Verb(lambda x: MODEL.predict(x.y).cdf(x.y), YEAR, True, False),
    "summary": Verb(summary, FEW),
    "fit/interval": Verb(lambda x: x.fit.interval(95)["discount"][0], (365, 4)),
    "test_dynamics": Verb(lambda x: x.fit.test_dynamics(), (365, 2)),
    "backtest": Verb(backtest, (365, 4)),
    "alarms": Verb(lambda x: x.earlier.alarms(x.week)["probability"], YEAR),
    "outliers": Verb(lambda x: MODEL.outliers(x.y).cleaned, FEW),
    "regression": Verb(regression, FEW),
    "robust": Verb(lambda x: ew.MEstimator(ew.Huber(1), halflife=5).filter(x.y).location, FEW),
    "baseline": Verb(lambda x: ew.baselines.LocalLevel.fit(x.y).noise_variance, FEW),
}


def numbers(result: Any) -> np.ndarray:
    """Sorted, since the containers differ in their layouts."""
    import polars as pl
    import pyarrow as pa

    if isinstance(result, pl.DataFrame | pa.Table):
        result = pl.DataFrame(result).select(pl.col(pl.Float64))
    values = list(result.values()) if isinstance(result, dict) else result
    return np.sort(np.asarray(values, float), axis=None)


def in_containers(verb: Verb) -> Contest:
    """Our call takes an array."""

    def call(held: Callable[[pd.DataFrame], Any], copies: int = 10) -> Callable[[], Any]:
        given = Given(daily_sales(*verb.tenth, copies), held)
        return lambda: verb.call(given)

    def least(call: Callable[[], Any]) -> float:
        return min(seconds(call) for _ in range(3))

    def facts(results: Any) -> list[Fact]:
        calls = {name: call(held) for name, held in containers().items()}
        lazy = calls.pop("Dask")
        calls |= {"Dask": lambda: lazy().compute()} if verb.on_dask else {}
        for each in calls.values():
            agree(numbers(results["ewfast"]), numbers(each()), rtol=1e-6)
        floor = least(ours)
        ratios = {name: round(least(each) / floor, 1) for name, each in calls.items()}
        return [Fact(name, ratio, "×") for name, ratio in ratios.items()]

    ours, target = call(np.ascontiguousarray), AtMost(11) if verb.is_judged else None
    label = "a tenth of the series"
    return Contest(
        ours,
        [Peer("ewfast", call(np.ascontiguousarray, 1), target, check=yardstick, label=label)],
        facts=facts,
        note="The verb takes an array of daily sales, with each series ten times over. The other "
        "figures are its time in each container over that, each the least of three runs. Long "
        f"tables are panels already, and Dask has four chunks on its threads. {source()}",
        max_rounds=7,
    )


for _name, _verb in VERBS.items():
    row(f"verbs/{_name}", verb=_verb)(in_containers)


def from_file_to_file(is_long: bool, kind: str) -> Iterator[Contest]:
    """Polars reads the file and writes the result, and ewfast filters the bare array between."""
    import polars as pl

    frame, model = daily_sales(*SHAPE, 10), ew.Model("poisson", discount=DISCOUNT)
    table = pl.from_pandas(long_table(frame) if is_long else frame.reset_index())
    table = table.cast({pl.Datetime: pl.Date, pl.Float64: pl.Int32})
    keys = ["ds", "unique_id"][: 1 + is_long]
    read, write = getattr(pl, f"read_{kind}"), getattr(pl.DataFrame, f"write_{kind}")

    def ours() -> None:
        options = ["--family", "poisson", "--discount", str(DISCOUNT), "-o", str(result)]
        assert cli.main(["filter", str(path), *options]) == 0

    def floor() -> None:
        given = read(path)
        values = given.drop(keys)
        means = model.filter(values.to_numpy().reshape(frame.shape, order="F")).mean
        found = pl.DataFrame(means.reshape(values.shape, order="F"), values.columns)
        write(given.select(keys).hstack(found), theirs)

    def check(*_: Any) -> None:
        agree(*(read(x).drop(keys).cast(pl.Float64)[::50] for x in (result, theirs)))

    with tempfile.TemporaryDirectory() as folder:
        path, result, theirs = (Path(folder, f"{x}.{kind}") for x in ("in", "ours", "theirs"))
        write(table, path)
        yield Contest(
            ours,
            [Peer("ewfast", floor, None, check=check, label="between Polars' reader and writer")],
            note="`ewfast filter` on 2.2 million values, in a process that is already running. "
            f"The other call is told the file's layout. {source()}",
            max_rounds=3,
        )


for _layout in "wide", "long":
    for _kind in "csv", "parquet":
        row(f"verbs/command/{_layout}/{_kind}", is_long=_layout == "long", kind=_kind)(
            from_file_to_file
        )
