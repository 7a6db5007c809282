"""From a forecast of each series to the table that the options ask for."""

from argparse import Namespace
from typing import Any

import numpy as np

from ..data import Batch
from ..results.forecast import Forecast
from .parser import UsageError, given, refuse

_TOTALS = "total", "total_by", "total_weights"


def named_columns(options: Namespace) -> list[str]:
    """Those that describe a series, and so hold none."""
    names = given(options, "total_weights", "lead_time").values()
    return [*(getattr(options, "total_by", None) or ()), *names]


def check_totals(options: Namespace, has_fit: bool) -> None:
    if given(options, "total"):
        refuse(options, ["total_by"], "cannot go with --total")
    elif given(options, "total_weights") and not given(options, "total_by"):
        raise UsageError("--total-weights needs --total or --total-by")
    if given(options, *_TOTALS):
        refuse(options, ["lead_time"], "is that of single series, so it cannot go with a total")
    if given(options, "lead_time"):
        refuse(options, ["plot"], "draws every step, so it cannot go with --lead-time")
    if not has_fit:
        refuse(options, _TOTALS, "needs a fit's recent errors; add --pool none to make one")


def totalled(forecast: Forecast[Any], options: Namespace) -> Forecast[Any]:
    """The forecast of the totals or at the lead times, if the options ask for either."""
    batch = forecast.source.batch
    if given(options, "lead_time"):
        return forecast.at(_numbers(batch, options.lead_time, "--lead-time"))
    if not given(options, *_TOTALS):
        return forecast
    by = options.total_by and [_name(batch, name, "--total-by") for name in options.total_by]
    weights = options.total_weights and _numbers(batch, options.total_weights, "--total-weights")
    return forecast.total(by, weights=weights)


def _name(batch: Batch, name: str, flag: str) -> str:
    known = batch.trait_names()
    found = [own for own in known if str(own).casefold() == name.casefold()]
    if not found:
        remedy = f"those are {known}" if known else "it needs a long file, with --id"
        raise ValueError(
            f"{flag} names {name!r}, which is no id and no column that holds one value for each "
            f"series; {remedy}"
        )
    return name if name in found else found[0]


def _numbers(batch: Batch, name: str, flag: str) -> np.ndarray:
    values = batch.trait(_name(batch, name, flag))
    try:
        return np.array(values, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{flag} needs a column of numbers ({error})") from None
