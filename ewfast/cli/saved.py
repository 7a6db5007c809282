"""Going on from a saved fit: the command `update`, and what a file is to the fit of --load."""

import warnings
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

import ewfast as ew

from ..data import Batch, roster, tables, unwrap
from ..families import Family
from ..results.alarms import PATIENCE, has_tails
from ..results.fit import Fit, form_of
from ..support.text import first_few
from .covariates import read_planned, wanted_of
from .data import Data, ids_of, read_time
from .files import Style, read_table
from .parser import UsageError, given, refuse

_OF_A_FILE = (
    *("history", "after", "id", "time", "no_time", "value", "skip", "exposure", "weights"),
    *("transpose", "absent", "freq", "start", "end"),
)


class NoData:
    """Stands in for the `Data` of a forecast that starts where the saved fit ends."""

    monthly = False

    def __init__(self, options: Namespace, fit: Any) -> None:
        if not isinstance(fit, Fit):
            raise UsageError("give a file of data, or --load a fit to forecast from its end")
        refuse(options, _OF_A_FILE, "is for a file of data, and none is given")
        if not options.future:
            refuse(options, Style._fields, "is for a file, and none is given")
        self.y, self._fit, self._date_format = form_of(fit), fit, options.date_format

    def time(self, text: str) -> Any:
        calendar = self.y.calendar
        is_date = calendar is not None and calendar.times.dtype.kind == "M"
        return read_time(text, is_date, self._date_format)

    def planned(self, options: Namespace) -> dict[str, Any]:
        return _planned(options, self._fit, Style(**given(options, *Style._fields)))


def _planned(options: Namespace, fit: Fit[Any], style: Style) -> dict[str, Any]:
    """The `x` in --future, under the ids and the time of the fit."""
    if not (wanted := wanted_of(options, fit)):
        return {}
    form = form_of(fit)
    ids = ids_of(form)
    columns = tables.label_columns(form.labels, "pyarrow") if ids and form.labels else {}
    known = pa.table({name: columns[name].to_native() for name in ids})
    name = None if form.calendar is None else str(form.calendar.name or "time")
    time = None if name is None else (name, options.time or [name])
    is_text = {name: bool(flag) for name, flag in wanted.items()}
    return {"x": read_planned(options, style, known, is_text, ids, time)}


def _times(y: Batch, form: Batch) -> np.ndarray | None:
    """The file's, if they can be compared with the fit's."""
    if not y.calendar or form.calendar is None or form.began is None:
        return None
    return y.calendar.times if y.calendar.is_like(form.calendar) else None


def _shown(form: Batch, time: Any) -> str:
    assert form.calendar is not None
    return form.calendar.at(np.array([time])).show(0)


def follows(fit: Fit[Any], y: Batch, options: Namespace) -> bool:
    """Whether the file holds the steps after the fit's, and not the whole history."""
    form, is_update = form_of(fit), options.command == "update"
    if options.history:
        return False
    if options.after not in (None, fit.n_steps):
        raise ValueError(
            f"--after is {options.after}, but the fit has seen {fit.n_steps} steps; give only the "
            "next ones"
        )
    if options.after is not None or y.starts_after(form):
        return True
    if (times := _times(y, form)) is None:
        if is_update or y.n_periods < fit.n_steps:
            raise ValueError(
                f"nothing shows which steps {options.file} holds; give --after {fit.n_steps} if "
                f"they follow the fit's {fit.n_steps}, or --history if they are all"
            )
        return False
    if times.min() <= form.began and not is_update:
        return False
    if not form.calendar:  # irregular rows: each series knows its own last time
        return True
    without = "; to forecast from there, leave the file out" * (options.command == "forecast")
    raise ValueError(
        f"{options.file} starts at {_shown(y, times.min())}, but the fit has already seen the data "
        f"up to {form.calendar.show(-1)}{without}. Give only later rows, or all with --history"
    )


def advanced(fit: Fit[Any], data: Data, options: Namespace, **keywords: Any) -> Any:
    """The fit after the file, be that the next steps or the whole history."""
    if not follows(fit, data.y, options):
        return fit.apply(data.y, **data.keywords | keywords)
    form, y = form_of(fit), data.y
    if ids_of(form) and y.behind is None:
        raise ValueError(f"the fit is of a long table; give --id {' --id '.join(ids_of(form))}")
    is_wide = y.behind is None and y.labels and form.labels
    if is_wide and (form.labels.find(y.labels) < 0).all():  # type: ignore[union-attr, arg-type]
        raise ValueError(f"the file has the series {y.labels}, but the fit has {form.labels}")
    later = fit.update(y, **data.keywords | keywords)
    if not (y.calendar and form.calendar):
        return later
    if (skipped := later.n_steps - fit.n_steps - len(y.calendar)) > 0:
        meaning = "zeros" if getattr(form_of(later), "absent", None) == "zero" else "missing"
        _note(f"the {skipped:,} period(s) between the fit and the file count as {meaning}")
    elif (due := form.calendar.extended(1)) and due.times[-1] < y.calendar.times[0]:
        late = f"the file starts at {y.calendar.show(0)}, but {due.show(-1)} was due"
        if getattr(form_of(later), "absent", "") is None:  # a long table must say what that means
            raise ValueError(f"{late}; give those rows too, or else --absent zero or missing")
        _note(late)
    return later


def new_rows(options: Namespace, fit: Any, family: Family | None) -> tuple[Data, dict[str, Any]]:
    """The file and, if the covariates are in --future, the keyword for those."""
    if not isinstance(fit, Fit):
        raise ValueError(
            f"{options.load} holds a model with no state; save a fit with `ewfast fit`"
        )
    if options.future and not wanted_of(options, fit):
        raise UsageError("--future holds the values of covariates, and the fit has none")
    data = Data(options, family, saved=fit, with_x=not options.future)
    return data, _planned(options, fit, data.style) if options.future else {}


def update(options: Namespace, fit: Any, family: Family | None) -> None:
    data, keywords = new_rows(options, fit, family)
    if options.history:
        refuse(options, ["patience"], "cannot go with --history")
    elif options.patience is not None or (has_tails(family) and not fit.watch):
        # The command `alarms` writes no fit, so this one keeps its baseline in any case.
        keywords["patience"] = PATIENCE if options.patience is None else options.patience
    y = unwrap(data.y, None, family is not None and family.is_vector)
    ended = _ended(options, fit, y)
    if options.history:
        _check_whole(fit, y, ended or [])
        if ended and y.labels:
            present = set(y.labels.keys)
            ended = [key for key in ended if key in present]
    later = advanced(fit, data, options, **keywords, ended=ended)
    ew.save(later, options.save or options.load)
    _report(fit, later)


def _check_whole(fit: Fit[Any], y: Batch, ended: list[Any]) -> None:
    """A history replaces the saved one, so whatever it lacks would be lost."""
    form, remedy = form_of(fit), "--history takes the whole of it, corrections included"
    if (times := _times(y, form)) is None:
        if y.n_periods < fit.n_steps:
            raise ValueError(
                f"the file has {y.n_periods} steps, and the fit {fit.n_steps}; {remedy}"
            )
    elif times.min() > form.began:
        given, known = _shown(y, times.min()), _shown(form, form.began)
        raise ValueError(f"the file starts at {given}, and the fit's data at {known}; {remedy}")
    elif form.calendar and times.max() < form.calendar.times[-1]:
        given, known = _shown(y, times.max()), form.calendar.show(-1)
        raise ValueError(f"the file ends at {given}, and the fit's data at {known}; {remedy}")
    if form.labels and y.labels and form.grid.shape:
        lacking = form.labels.take(np.flatnonzero(y.labels.find(form.labels) < 0)).keys
        over = {*fit.ended, *ended}
        if lacking := [key for key in lacking if key not in over]:
            raise ValueError(f"the file lacks {_listed(lacking)}; {remedy}")


def _ended(options: Namespace, fit: Fit[Any], y: Batch) -> list[Any] | None:
    """The labels that --ended and --ended-file name. Several ids are joined by commas."""
    if not given(options, "ended", "ended_file"):
        return None
    form, known = form_of(fit), dict[str, list[Any]]()
    n_ids = len(ids_of(form)) or None
    for key in dict.fromkeys(key for x in (form, y) if x.labels for key in x.labels.keys):
        known.setdefault(_text(key, n_ids), []).append(key)
    named = [text for text in options.ended or () if text]
    for text in named:
        if text not in known:
            raise ValueError(f"--ended {text}: there is no such series; the fit has {form.labels}")
    if options.ended_file:
        listed = _read_ids(options.ended_file, ids_of(form))
        if unknown := [text for text in listed if text not in known]:
            _note(f"{options.ended_file} lists {_listed(unknown)}, which the fit does not have")
        named += listed
    return [key for text in dict.fromkeys(named) for key in known.get(text, ())]


def _read_ids(path: str, ids: list[str]) -> list[str]:
    """From the columns with these names, under a header; for a wide fit, from the first."""
    try:
        table = read_table(path, Style(header=None if path.endswith(".parquet") else [1]))
        columns = [table.find(name, "--id") for name in ids] or [0]
        parts = [labels.take(codes).to_pylist() for labels, codes in map(table.labels, columns)]
    except ValueError as error:
        raise ValueError(f"in {path}, {error}") from None
    return list(map(_text, zip(*parts, strict=True)))


def _text(key: Any, n_parts: int | None = None) -> str:
    return ",".join(map(str, key[:n_parts])) if isinstance(key, tuple) else str(key)


def _listed(keys: Sequence[Any]) -> str:
    return first_few(keys, lambda key: repr(_text(key)))


def _note(text: str) -> None:
    warnings.warn(text, stacklevel=3)


def _report(before: Fit[Any], after: Fit[Any]) -> None:
    old, new = form_of(before), form_of(after)
    was_ended, ended = set(before.ended), set(after.ended)
    keys = new.labels.keys if new.labels else []
    known = set(old.labels.keys) if old.labels else set(keys)
    changes = {
        "new": [key for key in keys if key not in known],
        "ended": [key for key in after.ended if key not in was_ended],
        "back": [key for key in keys if key in was_ended and key not in ended],
    }
    last = f", up to {new.calendar.show(-1)}" if new.calendar else ""
    told = "".join(f"; {word}: {_listed(own)}" for word, own in changes.items() if own)
    print(f"{(~roster.have_ended(new)).sum():,} series, {after.n_steps:,} steps{last}{told}")
