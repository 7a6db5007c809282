"""What each command does."""

import os
import stat
import warnings
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import ewfast as ew

from ..data import Batch, unwrap
from ..families import family_of
from ..results.fit import design_of
from ..support import checks
from ..support.writing import replacing
from . import judging
from .covariates import OF_FUTURE, check_future, wanted_of
from .data import Data
from .files.writing import check_destination, write_table
from .parser import UsageError, flag_of, given, refuse
from .saved import NoData, advanced, follows, new_rows, update
from .study import MARKUP, report, run_study
from .totals import check_totals, totalled

_PARAMETERS = "discount", "halflife", "data_weight", "anchor", "time_unit", "steady_start"
_OF_FAMILY = "constant", "categories"
_OF_FIT = "method", "pool", "groups"
_OF_EFFECTS = "period", "x"
_OF_ETS = "model", "criterion", "loss", "allow_negative"
_OF_LOADED = "history", "after"
_MODELS = "ets", "counts"  # that --family takes for a fit, beside the families
_TAILS = "upper_tail", "lower_tail"
_PLOT_FORMATS = ".png", ".svg", ".pdf"


def run(options: Namespace) -> None:
    _check_destinations(options)
    if not given(options, "load"):
        refuse(options, _OF_LOADED, "says what the file is to a saved fit, so it needs --load")
    if not given(options, "future"):
        refuse(options, OF_FUTURE, "needs --future")
    if given(options, "history"):
        refuse(options, ["after"], "cannot go with --history")
    commands = {"fit": _fit, "forecast": _forecast, "update": _update, "study": _study}
    commands |= {"backtest": _backtest, "alarms": _alarms}
    commands.get(options.command, _estimate)(options)


def _check_destinations(options: Namespace) -> None:
    """Before any work is done, and before anything is replaced."""
    read = given(options, "file", "load", "future", "ended_file")
    if options.command == "update":  # which is there to replace the fit
        del read["load"]
    inputs = [os.stat(0 if path == "-" else path) for path in read.values()]
    outputs = given(options, "output", "save", "plot")
    if len(set(map(os.path.realpath, outputs.values()))) < len(outputs):
        raise UsageError("each result needs a file of its own")
    for path in map(Path, outputs.values()):
        if not path.parent.is_dir():
            raise ValueError(f"cannot write {path}: the folder {path.parent} does not exist")
        if any(os.path.samestat(x.stat(), y) for x in path.resolve().parents for y in inputs):
            raise ValueError(f"{path} would be in the folder that is read; name another place")
        with suppress(FileNotFoundError):
            if any(os.path.samestat(path.stat(), source) for source in inputs):
                raise ValueError(f"{path} is an input, and is never written over; name another")
            if not stat.S_ISREG(path.stat().st_mode):
                raise ValueError(f"cannot write {path}, which is not a plain file")
    is_markup = options.command == "study" and Path(options.output or "").suffix.lower() in MARKUP
    if "output" in outputs and not is_markup:
        check_destination(options.output)
    if "plot" in outputs:
        if Path(options.plot).suffix.lower() not in _PLOT_FORMATS:
            raise UsageError(f"--plot takes a name that ends in {', '.join(_PLOT_FORMATS)}")
        os.environ["MPLBACKEND"] = "agg"  # no window
        import_module("ewfast.plots.drawing")  # which says so if matplotlib is absent


def _family(options: Namespace) -> ew.Family:
    if options.family is None:
        raise UsageError("give --family, such as poisson for counts or gaussian for measurements")
    if options.family in _MODELS:
        raise UsageError(f"--family {options.family} is for the commands fit and forecast")
    refuse(options, _OF_ETS, "is for --family ets")
    if options.family == "categorical":
        if options.categories is None:
            raise UsageError("--family categorical needs --categories")
        family: ew.Family = ew.Categorical(options.categories)
    else:
        refuse(options, ["categories"], "is for --family categorical")
        family = family_of(options.family)
    if not family.constants:
        refuse(options, ["constant"], f"has no meaning for {family.name}")
    return family if options.constant is None else type(family)(options.constant)  # type: ignore[call-arg]


def _stated_model(options: Namespace) -> ew.Model:
    family = _family(options)
    if not given(options, "discount", "halflife"):
        saved = ", or --load what `ewfast fit --save` wrote" * (options.command != "study")
        raise UsageError(f"give --discount or --halflife{saved}")
    return ew.Model(family, **given(options, *_PARAMETERS))


def _loaded(options: Namespace) -> Any:
    """A model or a fit."""
    others = "family", "save", *_PARAMETERS, *_OF_FAMILY, *_OF_FIT, "period", *_OF_ETS
    if options.command != "update":
        refuse(options, others, "cannot go with --load, which brings its own model")
    saved = ew.load(options.load)
    if not isinstance(saved, ew.Fit | ew.Model):
        kind = type(saved).__name__.lower()
        raise ValueError(f"--load takes a model or a fit, and {options.load} holds a {kind}")
    if isinstance(saved, ew.ets.Fit) and options.command not in ("forecast", "update", "alarms"):
        raise ValueError(f"{options.load} holds an ETS fit, which is for the command forecast")
    if not isinstance(saved, ew.Fit):
        refuse(options, _OF_LOADED, f"is for a fit, and {options.load} holds a model")
    return saved


def _family_of(owner: Any) -> ew.Family | None:
    """Of a model or a fit. None stands for any with one number per step."""
    if isinstance(owner, ew.Model):  # asked first, as loading ETS would slow a short run
        return owner.family
    return owner.model.family if design_of(owner) is None else None


def _settings(options: Namespace) -> tuple[dict[str, Any], Data]:
    """The arguments of `ew.fit` that say what the model is, and the data."""
    if options.family == "ets":
        others = *_PARAMETERS, *_OF_FAMILY, *_OF_FIT, "exposure", "weights"
        refuse(options, others, "has no meaning for ets")
    if options.family in (None, *_MODELS):
        refuse(options, _OF_FAMILY, "needs a --family that has it")
    family = None if options.family in (None, *_MODELS) else _family(options)
    data = Data(options, family)
    settings: Any = given(options, *_PARAMETERS, *_OF_FIT, "period", *_OF_ETS) | data.groups
    return settings | {"family": family or options.family}, data


def _fitting(options: Namespace) -> tuple[Callable[[], Any], Data]:
    """The call that fits the data, and the data."""
    settings, data = _settings(options)

    def fitted() -> Any:
        fit: Any = ew.fit(data.y, **settings, **data.keywords)
        if options.family is None:
            warnings.warn(fit.summary().footer, stacklevel=1)  # what was chosen, and why
        return fit

    return fitted, data


def _draw(options: Namespace, result: Any, **keywords: Any) -> None:
    if options.plot:
        with replacing(options.plot) as draft:
            result.plot(**keywords).savefig(draft)


def _estimate(options: Namespace) -> None:
    model = _loaded(options) if options.load else _stated_model(options)
    data = Data(options, _family_of(model), compact=True, saved=model if options.load else None)
    keywords = given(options, "steps") | data.keywords
    if isinstance(model, ew.Fit) and follows(model, data.y, options):
        keywords["follows"] = True
    estimate = getattr(model, options.command)(data.y, **keywords)
    family = getattr(estimate, "family", None)
    if family is None:
        refuse(options, ["level", "integrated"], "has no meaning for a fit of this kind")
    usual = "variance" if family and family.picture == "spread" else "mean"
    batch = unwrap(data.y, None, family is not None and family.is_vector)
    integrated = given(options, "integrated")
    results = {name: _shown(estimate, batch, name, integrated) for name in options.show or [usual]}
    if not options.quantile and not results.keys() & _TAILS:
        refuse(options, ["integrated"], "is for --quantile, and --show upper_tail or lower_tail")
    for level in options.level or ():
        results[f"lower_{level:g}"], results[f"upper_{level:g}"] = estimate.interval(level)
    for q in options.quantile or ():
        results[f"quantile_{q:g}"] = estimate.quantile(q, **integrated)
    _draw(options, estimate, **given(options, "level"))
    table, monthly = data.in_kind(results), data.monthly
    del data, batch, estimate
    pa.default_memory_pool().release_unused()
    write_table(table, options.output, monthly)


def _shown(estimate: Any, batch: Batch, name: str, integrated: dict[str, bool]) -> Any:
    family = getattr(estimate, "family", None)  # a fit with effects or partial pooling has none
    own = "mean", "variance", "size" if family else "level"
    if name in own:
        return getattr(estimate, name)
    if name == "observed":
        return batch.wrap(batch.values if family and family.is_vector else batch.values[..., 0])
    if name == "lower_tail":
        return estimate.cdf(batch, **integrated)
    if name == "upper_tail":  # P(Y ≥ y), which for a count includes y itself
        below = batch.replaced(values=np.nextafter(batch.values, -np.inf, dtype=float))
        return estimate.sf(below, **integrated)
    params = estimate.params if family else {}
    checks.choice(name, "--show", dict.fromkeys([*own, *params, "observed", *_TAILS]))
    return params[name]


def _fit(options: Namespace) -> None:
    fit = _fitting(options)[0]()
    if options.save:
        ew.save(fit, options.save)
    write_table(fit.to_frame(), options.output)


def _forecast(options: Namespace) -> None:
    ahead = given(options, "horizon", "level", "cumulative", "n_paths", "seed")
    if options.load:
        owner = _loaded(options)
    elif given(options, "discount", "halflife") and not given(options, *_OF_FIT, *_OF_EFFECTS):
        refuse(options, ["save"], "keeps a fit, and with --discount or --halflife there is none")
        owner = _stated_model(options)
    else:
        owner = None
    check_totals(options, not isinstance(owner, ew.Model))
    check_future(options, list(wanted_of(options, owner)))
    if options.load:
        _check_future_steps(options, owner)
    data: Any
    if options.file is None:
        data = NoData(options, owner)
    elif owner is None:
        fit, data = _fitting(options)
    else:
        data = Data(options, _family_of(owner), saved=owner)
    ahead |= _future(options, data) | data.planned(options)  # before a long fit
    if owner is None:
        _check_future_steps(options, owner := fit())
    if isinstance(owner, ew.Model):
        forecast = owner.forecast(data.y, **ahead, **data.sizes)
    else:
        if options.load and options.file:
            owner = advanced(owner, data, options)
        forecast = owner.forecast(**ahead)
    forecast = totalled(forecast, options)
    table = forecast.to_frame(**given(options, "quantile", "shortfall"))
    _draw(options, forecast)
    if options.save:
        ew.save(owner, options.save)
    write_table(table, options.output, data.monthly)


def _check_future_steps(options: Namespace, owner: Any) -> None:
    if design_of(owner) is not None:
        if isinstance(owner, ew.ets.Fit | ew.MixedFit):
            refuse(options, ["exposure", "weights", "future_exposure"], "has no meaning for ets")
        refuse(options, ["future_times"], "has no meaning for a fit whose steps are even")


def _update(options: Namespace) -> None:
    fit = _loaded(options)
    if isinstance(fit, ew.ets.Fit):
        refuse(options, ["exposure", "weights"], "has no meaning for ets")
    update(options, fit, _family_of(fit))


def _future(options: Namespace, data: Data | NoData) -> dict[str, Any]:
    """The exposure and the times of the forecast's steps, which all series share."""
    future = {}
    for name, values in given(options, "future_exposure", "future_times").items():
        if len(values) != options.horizon and (len(values) > 1 or name == "future_times"):
            flag = flag_of(name)
            raise UsageError(f"{flag} has {len(values)} values for --horizon {options.horizon}")
        if name == "future_times":
            values = list(map(data.time, values))
        array = np.resize(values, options.horizon)
        future[name] = array[:, None] if data.y.grid.shape else array
    return future


def _backtest(options: Namespace) -> None:
    settings, data = _settings(options)
    result, table = judging.backtest(options, settings, data)
    _draw(options, result)
    write_table(table, options.output, data.monthly)


def _alarms(options: Namespace) -> None:
    if options.load:
        fit, settings = _loaded(options), None
        data, planned = new_rows(options, fit, _family_of(fit))
    else:
        refuse(options, ["future"], "needs --load; here the file holds all the covariates")
        fit, planned, (settings, data) = None, {}, _settings(options)
    table = judging.alarms(options, data.y, data.keywords | planned, fit, settings)
    write_table(table, options.output, data.monthly)


def _study(options: Namespace) -> None:
    study = run_study(options, _stated_model)
    _draw(options, study, **given(options, "measure"))
    report(study, options)
