"""What all methods have in common: their verbs, their refusals, their errors and their names."""

import ast
import inspect
import pickle
import subprocess
import sys
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose as close

import ewfast as ew
from ewfast.baselines import LocalLevel, StateSpace
from ewfast.support.errors import BadArgument, BadValue

from .saved import CONTAINERS, COUNTS, FRAME, PAST, REST, X, _numbers

MODEL = ew.Model("poisson", discount=0.8, data_weight=0.7, anchor=3.0)
REGRESSION, ROBUST = ew.Regression("poisson", discount=0.9), ew.MEstimator(ew.Huber(1), halflife=9)
CHANNEL = StateSpace("poisson", transition=0.9, shock_covariance=0.1)
KINDS = pytest.mark.parametrize("family", ["poisson", "ets"])
ON_THE_CPU = {
    "regression": lambda y, **k: REGRESSION.filter(y, X, **k),
    "regression score": lambda y, **k: REGRESSION.score(y, X, **k),
    "robust": ROBUST.smooth,
    "outliers": MODEL.outliers,
    "local level": LocalLevel(1, 1).filter,
    "state space": CHANNEL.score,
    "stream": lambda y, **k: MODEL.stream().update(y, **k),
    "backtest": lambda y, **k: ew.backtest(y, "poisson", origins=[50], **k),
}
ON_DASK = {"forecast": MODEL.forecast, "ets": lambda y, **k: ew.fit(y, "ets", **k)}


@pytest.mark.parametrize("name", [*ON_THE_CPU, *ON_DASK])
def test_a_back_end_is_honoured_or_refused(name):
    call = (ON_THE_CPU | ON_DASK)[name]
    call(COUNTS, device="cpu")
    with pytest.raises(ValueError, match="not supported on a GPU"):
        call(COUNTS, device="cuda")
    if name in ON_THE_CPU:
        with pytest.raises(TypeError, match="held by Dask"):
            call(da.from_array(COUNTS))


@pytest.mark.parametrize("name", [*ON_THE_CPU, *ON_DASK])
def test_a_bad_value_has_the_same_fields_everywhere(name):
    y = FRAME.copy()
    y.iloc[7, 1] = np.inf
    with pytest.raises(BadValue, match=r"series 'south', position 7 \(2026-01-08\)") as caught:
        (ON_THE_CPU | ON_DASK)[name](y)
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        assert [error.fields[k] for k in ("name", "series", "position")] == ["y", "south", 7]


def test_a_bad_argument_has_fields():
    with pytest.raises(BadArgument) as caught:
        ew.Model("poisson", discount=[0.5, 2])
    assert (caught.value.fields["index"], caught.value.fields["value"]) == ((1,), 2)


def test_braces_in_a_label_are_not_a_template():
    with pytest.raises(ValueError, match=r"series '\{x\}'"):
        ew.Model("poisson", discount={"{": 0.5}).filter(pd.DataFrame({"{x}": [1.0]}))


def test_fit_takes_ets_and_refuses_the_options_of_the_other_kind():
    found, expected = ew.fit(FRAME, "ets", period=4, model="ANA"), ew.ets.fit(FRAME, 4, "ANA")
    assert isinstance(found, ew.Fit)
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame())
    for family, option in ("ets", {"pool": "all"}), ("poisson", {"damping": 0.9}):
        with pytest.raises(ValueError, match=f"{next(iter(option))} has no meaning for {family}"):
            ew.fit(FRAME, family, **option)
    with pytest.raises(TypeError, match="'pools'"):
        ew.fit(FRAME, "poisson", pools="all")


@KINDS
@pytest.mark.parametrize("container", [name for name in CONTAINERS if name != "events"])
def test_the_verbs_of_a_fit_agree_with_each_other(family, container, tmp_path):
    y = CONTAINERS[container]
    fit, whole = ew.fit(y(PAST), family), y(slice(None))
    before = _numbers(fit.forecast(3).to_frame())
    close(_numbers(fit.apply(y(PAST)).forecast(3).to_frame()), before)
    ew.save(fit, tmp_path / "fit")
    for own in fit, ew.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit)):
        updated, applied = own.update(y(REST)), own.apply(whole)
        close(*(_numbers(x.forecast(3).to_frame()) for x in (updated, applied)), rtol=1e-6)
        close(_numbers(updated.to_frame()), _numbers(fit.to_frame()))
        totals = own.score(y(REST), follows=True).total, own.score(whole, start=48).total
        close(*map(_numbers, totals), rtol=1e-6)
    close(_numbers(fit.forecast(3).to_frame()), before)


@KINDS
def test_a_fit_matches_series_by_label(family):
    fit, two = ew.fit(FRAME[PAST], family), ["west", "north"]
    close(fit.apply(FRAME[two]).forecast(2).mean, fit.apply(FRAME).forecast(2).mean[two])
    assert list(fit.apply(FRAME[two]).loglik) == list(fit.loglik[two])
    absent = fit.update(FRAME[two][REST]).forecast(2).mean
    close(absent, fit.update(FRAME[REST].assign(south=np.nan)).forecast(2).mean)
    with pytest.raises(ValueError, match="no parameters for series 'east'"):
        fit.filter(FRAME.assign(east=1.0))
    with pytest.raises(ValueError, match="use update or follows=True"):
        fit.apply(FRAME[REST])
    with pytest.raises(ValueError, match="already consumed"):
        fit.update(FRAME[40:])


def test_a_fit_goes_on_with_exposure_and_times():
    given = {"exposure": np.linspace(1, 2, 60), "times": np.arange(60.0) ** 1.2}
    fit = ew.fit(COUNTS[PAST], "poisson", **{k: x[PAST] for k, x in given.items()})
    updated = fit.update(COUNTS[REST], **{k: x[REST] for k, x in given.items()})
    ahead = {"future_exposure": 2.0, "future_times": [140, 141]}
    close(*(x.forecast(2, **ahead).mean for x in (updated, fit.apply(COUNTS, **given))))
    later = fit.smooth(COUNTS[REST], follows=True, **{k: x[REST] for k, x in given.items()})
    close(later.mean, fit.smooth(COUNTS, **given).mean[REST], 2e-3)  # but for the start


def test_a_fit_of_format_version_1_says_to_call_apply():
    fit = ew.load(Path(__file__).parent / "data" / "v1" / "fit_pandas.ewf")
    for call in fit.forecast, lambda: fit.update(FRAME[REST]):
        with pytest.raises(ValueError, match=r"call fit\.apply\(y\)"):
            call()
    assert fit.apply(FRAME).forecast(2).mean.index[0] == pd.Timestamp("2026-03-02")


@KINDS
@pytest.mark.parametrize("container", ["array", "one_series", "xarray"])
def test_the_verbs_of_a_fit_on_dask(family, container):
    def lazy(steps):
        y = CONTAINERS[container](steps)
        return y.chunk(time=20, item=2) if container == "xarray" else da.from_array(y, 2)

    y = CONTAINERS[container]
    expected = ew.fit(y(PAST), family)
    for fit in ew.fit(lazy(PAST), family), expected:
        updated = fit.update(lazy(REST))
        wanted = expected.update(y(REST)).forecast(3)
        close(updated.forecast(3).upper[95].compute(), wanted.upper[95], 1e-6)
        close(fit.apply(lazy(slice(None))).forecast(3).mean.compute(), wanted.mean, 1e-6)
        close(updated.compute().forecast(3).mean, wanted.mean, 1e-6)
        table = updated.forecast(3).to_frame().compute()
        assert list(table.columns) == list(wanted.to_frame().columns)
        assert set(table.iloc[:, -6]) == set(wanted.to_frame().iloc[:, -6])  # the dates
        close(fit.score(lazy(PAST)).total.compute(), expected.score(y(PAST)).total, 1e-6)
        name = "fitted" if family == "ets" else "mean"
        found, wanted = (
            getattr(x, name) for x in (fit.filter(lazy(PAST)), expected.filter(y(PAST)))
        )
        close(found.compute(), wanted, 1e-6)


@KINDS
def test_the_verbs_of_a_fit_on_a_partitioned_table(family):
    table = FRAME.melt(var_name="unique_id", value_name="y", ignore_index=False).reset_index()
    lazy = ew.chunked.from_long(dd.from_pandas(table, npartitions=3), time="day")
    panel = ew.Panel.from_long(table, time="day")
    expected = ew.fit(panel, family)
    for fit in ew.fit(lazy, family), expected:
        close(fit.apply(lazy).forecast(2).mean.compute(), expected.forecast(2).mean, 1e-6)
        close(fit.score(lazy).total.compute(), expected.score(panel).total, 1e-6)
    found = ew.fit(lazy, family).compute().forecast(2).to_frame()
    pd.testing.assert_frame_equal(found, expected.forecast(2).to_frame(), False, rtol=1e-6)


@pytest.mark.parametrize(
    "make, path",
    [
        (lambda: REGRESSION.smooth(FRAME, X), "mean"),
        (lambda: ROBUST.filter(FRAME), "location"),
        (lambda: LocalLevel(1, 1).filter(FRAME), "mean"),
        (lambda: MODEL.score(FRAME), "per_step"),
        (lambda: MODEL.filter(FRAME), "mean"),
        (lambda: ew.fit(FRAME, "ets").filter(FRAME), "fitted"),
    ],
)
def test_every_result_per_step_has_a_picture(make, path):
    plt.switch_backend("agg")
    result = make()
    figure = result.plot("west")
    figure.canvas.draw()
    close(figure.axes[0].lines[-1].get_ydata(), getattr(result, path)["west"])
    assert result.plot().axes[0].get_title("left") == "north"
    plt.close("all")


def test_panels_and_families_show_only_what_users_call():
    def shown(item):
        return {name for name in dir(item) if not name.startswith("_")}

    panel = CONTAINERS["panel"](PAST)
    assert shown(panel) == {"from_long", "ids", "offsets", "times", "to_frame", "values"}
    assert shown(ew.Family) == shown(ew.Gamma()) and len(shown(ew.Family)) == 11


@pytest.mark.parametrize(
    "verb",
    [ew.fit, ew.backtest, MODEL.forecast, MODEL.outliers, ROBUST.filter, ew.FamilyFit.update],
)
def test_help_shows_every_keyword(verb):
    parameters = inspect.signature(verb).parameters
    assert "times" in parameters and all(x.kind != x.VAR_KEYWORD for x in parameters.values())


def test_no_module_uses_the_private_names_of_another():
    strangers = []
    for path in Path(ew.__file__).parent.rglob("*.py"):
        if path.name == "shortcuts.py":  # into pandas and Polars, each with a public way round
            continue
        nodes = list(ast.walk(ast.parse(path.read_text())))
        own = {x.name for x in nodes if isinstance(x, ast.FunctionDef)}
        own |= {x.id for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)}
        uses = [x for x in nodes if isinstance(x, ast.Attribute)]
        own |= {x.attr for x in uses if ast.unparse(x.value) in ("self", "cls", "super()")}
        own |= {"_replace", "_asdict", "_fields", "_field_defaults"}  # of a named tuple
        own |= {"_filename"}  # of a dateutil zone
        used = {x.attr for x in uses} - own
        used |= {y.name for x in nodes if isinstance(x, ast.ImportFrom) for y in x.names}
        strangers += [(path.name, x) for x in used if x.startswith("_") and not x.endswith("__")]
    assert not strangers


def test_a_file_whose_family_has_not_been_imported_says_so(tmp_path):
    class Own(ew.Poisson):
        name = "own_counts"

    ew.save(ew.Model(Own(), discount=0.9), tmp_path / "own")
    assert type(ew.load(tmp_path / "own").family) is Own
    script = f"import ewfast; ewfast.load({str(tmp_path / 'own')!r})"
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "'own_counts', whose class has not been imported" in error and "damaged" not in error
