"""Every kind of object and container that can be saved, and the results that it must give again.

`python -m tests.saved FOLDER` writes the files and their results. That is done once for each format
version, with the release that introduced it, and never again.
"""

import datetime
import decimal
import sys
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import xarray as xr

import ewfast as ew
from ewfast.baselines import LocalLevel, StateSpace

from .cases import CASES

_STEP = np.arange(60)[:, None]
COUNTS = ((_STEP * [7, 5, 11]) % [5, 7, 3] + _STEP // [9, 20, 30] + 3 * (_STEP % 4 == 0) + 1) * 1.0
NAMES = ["north", "south", "west"]
DAYS = pd.date_range("2026-01-01", periods=60, name="day")
FRAME = pd.DataFrame(COUNTS, DAYS, NAMES)
X = {"const": 1, "wave": np.sin(np.arange(60.0))}
PAST, REST = slice(48), slice(48, None)


def _long(steps, **options):
    table = FRAME[steps].melt(var_name="unique_id", value_name="y", ignore_index=False)
    return ew.Panel.from_long(table.reset_index(), time="day", **options)


def _cube(steps):
    values = np.stack([COUNTS, COUNTS[::-1]], axis=1)
    coords = {"time": DAYS.values, "shop": ["a", "b"], "item": NAMES}
    return xr.DataArray(values, coords, list(coords), "sales")[steps].transpose("shop", ...)


def _labelled(labels):
    return lambda steps: pd.DataFrame(COUNTS, columns=pd.Index(labels, tupleize_cols=False))[steps]


CONTAINERS = {
    "array": lambda steps: COUNTS[steps],
    "one_series": lambda steps: COUNTS[steps, 0],
    "float32": lambda steps: COUNTS[steps].astype(np.float32),
    "pandas": lambda steps: FRAME[steps],
    "pandas_series": lambda steps: FRAME["south"][steps],
    "pandas_zoned": lambda steps: FRAME.tz_localize("Europe/London")[steps],
    "pandas_periods": lambda steps: FRAME.set_axis(
        pd.period_range("2020-01", periods=60, freq="M")
    )[steps],
    "polars": lambda steps: pl.from_pandas(FRAME.reset_index())[steps],
    "arrow": lambda steps: pa.table(FRAME.reset_index()[steps].to_dict("list")),
    "xarray": _cube,
    "panel": _long,
    "panel_zero": lambda steps: _long(steps, freq="D", absent="zero"),
    "events": lambda steps: _long(steps, absent="irregular"),
    "odd_labels": _labelled([datetime.date(2020, 1, 1), decimal.Decimal("1.5"), uuid.UUID(int=7)]),
}


def _numbers(*results):
    """All the numbers in these results, in one row."""
    found = []
    for result in results:
        if isinstance(result, pl.DataFrame | pa.Table):
            result = result.to_pandas()
        if isinstance(result, pd.DataFrame):
            result = result.select_dtypes("number")
        found.append(np.asarray(result, float).ravel())
    return np.concatenate(found)


def _text(table):
    """A table's columns of labels, dates and words."""
    table = table if isinstance(table, pd.DataFrame) else table.to_pandas()
    return table.select_dtypes(exclude="number").astype(str).to_numpy().astype(str)


def _of_container(name, y):
    unit = {"time_unit": np.timedelta64(1, "D")} if name == "events" else {}
    ahead = {"future_times": pd.date_range("2026-04-01", periods=2).values} if unit else {}

    def stream():
        stream = ew.Model("poisson", discount=0.8, data_weight=0.7, anchor=3.0, **unit).stream()
        stream.advance(y(PAST))
        return stream

    def goes_on(stream):
        means, table = stream.update(y(REST)).mean, stream.forecast(2, **ahead).to_frame()
        return _numbers(means, table, stream.n_steps), _text(table)

    def of_fit(fit):
        table = fit.to_frame()
        return _numbers(table, fit.model.filter(y(REST)).mean), _text(table)

    def of_ets(fit):
        table = fit.update(y(REST)).forecast(3, level=()).to_frame()
        levels = fit.filter(y(PAST)).level
        return _numbers(fit.to_frame(), table, levels), _text(fit.to_frame()), _text(table)

    yield f"stream_{name}", (stream, goes_on)
    yield f"fit_{name}", (lambda: ew.fit(y(PAST), "poisson"), of_fit)
    if not unit:
        yield f"ets_{name}", (lambda: ew.ets.fit(y(PAST), 4), of_ets)


def _of_family(case):
    def use(model):
        y = model.simulate(12, seed=1, **case.draw_sizes)
        return (
            _numbers(model.filter(y, **case.sizes).moments, model.score(y, **case.sizes).total),
        )

    return f"model_{case.name}", (case.model, use)


def _table(item):
    return _numbers(item.to_frame()), _text(item.to_frame())


def _shares_stream():
    stream = ew.Model("dirichlet", discount=0.9).stream()
    stream.advance(FRAME[:20])
    stream.advance(FRAME[NAMES[::-1]][20:48])
    return stream


def _exposed_stream():
    stream = ew.Model("poisson", discount=[0.5, 0.7, 0.9]).stream()
    stream.advance(COUNTS[PAST].T, axis=1, exposure=2.0)
    return stream


_BY_NAME = dict(zip(NAMES[::-1], [0.7, 0.8, 0.9], strict=True))
_CONSTANT = np.column_stack([COUNTS[:, 0], np.full(60, 2.0), np.full(60, np.nan)])
SAVED = {
    **dict(pair for name, y in CONTAINERS.items() for pair in _of_container(name, y)),
    **dict(map(_of_family, CASES)),
    "model_labelled": (
        lambda: ew.Model("poisson", discount=_BY_NAME, data_weight=0.5, anchor=_BY_NAME),
        lambda model: (_numbers(model.filter(FRAME).mean), *_table(model)),
    ),
    "model_product": (
        lambda: ew.Model(ew.Product(a="poisson", b=ew.GaussianMean(2.0), c="gamma"), halflife=4),
        lambda model: (_numbers(model.filter(COUNTS).mean),),
    ),
    "stream_new": (
        lambda: ew.Model("poisson", discount=0.8).stream(),
        lambda stream: (_numbers(stream.update(FRAME).mean),),
    ),
    "stream_components": (_shares_stream, lambda x: (_numbers(x.forecast(1).mean), *_table(x))),
    "stream_exposure": (
        _exposed_stream,
        lambda stream: (_numbers(stream.forecast(2, future_exposure=3.0).mean),),
    ),
    "fit_pooled": (lambda: ew.fit(FRAME, "negative_binomial", pool="all"), _table),
    "fit_joint": (lambda: ew.fit(FRAME, "gaussian", method="joint", pool="dynamics"), _table),
    "fit_components": (lambda: ew.fit(FRAME, "dirichlet"), _table),
    "fit_statuses": (lambda: ew.fit(_CONSTANT, "poisson"), _table),
    "ets_statuses": (lambda: ew.ets.fit(_CONSTANT), _table),
    "ets_simplified": (lambda: ew.ets.fit(COUNTS[:9], 12, "AAA"), _table),
    "ets_too_short": (lambda: ew.ets.fit(COUNTS[:2]), _table),
    "ets_unstable": (lambda: ew.ets.fit(COUNTS, 12, "AAA", **_RESTLESS), _table),
    "ets_combined": (
        lambda: ew.ets.fit(FRAME, (2, 4), "combine"),
        lambda fit: (_numbers(fit.forecast(5).mean), *_table(fit)),
    ),
    "regression": (
        lambda: ew.Regression("poisson", discount=0.9, data_weight=0.8, anchor=[1.0, 0.0]),
        lambda model: (_numbers(model.filter(COUNTS, X).coef),),
    ),
    "regression_labelled": (
        lambda: ew.Regression(
            "gaussian", discount=_BY_NAME, data_weight=0.8, anchor={"wave": 0, "const": _BY_NAME}
        ),
        lambda model: (_numbers(model.filter(FRAME, X).coef),),
    ),
    "huber": (
        lambda: ew.MEstimator(ew.Huber(_BY_NAME), halflife=5, data_weight=0.9, anchor=2),
        lambda model: (_numbers(model.filter(FRAME).location),),
    ),
    "pseudo_huber": (
        lambda: ew.MEstimator(ew.PseudoHuber(1.0), discount=_BY_NAME),
        lambda model: (_numbers(model.smooth(FRAME).location),),
    ),
    "quantile": (
        lambda: ew.MEstimator(ew.Quantile(0.3), halflife=np.timedelta64(3, "D")),
        lambda model: (_numbers(model.predict(FRAME, times=DAYS).location),),
    ),
    "local_level": (
        lambda: LocalLevel(_BY_NAME, 0.2),
        lambda model: (_numbers(model.filter(FRAME).mean, model.score(FRAME).total),),
    ),
    "state_space": (
        lambda: StateSpace(
            {"west": "poisson", "north": "gaussian"},
            transition=0.9,
            shock_covariance=0.1,
            noise_variance=2.0,
        ),
        lambda model: (_numbers(model.score(FRAME[["north", "west"]]).total),),
    ),
}
_RESTLESS = {"level_gain": 0.2, "trend_gain": 0.19, "season_gain": 0.7}

if __name__ == "__main__":
    folder, results = Path(sys.argv[1]), {}
    for name, (make, use) in SAVED.items():
        ew.save(make(), folder / f"{name}.ewf")
        results |= {f"{name} {k}": x for k, x in enumerate(use(ew.load(folder / f"{name}.ewf")))}
    np.savez_compressed(folder / "results.npz", **results)
