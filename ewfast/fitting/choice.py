"""What `ew.fit(y)` chooses: seasons from the dates, and each series' model from its values."""

from datetime import date
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import ets
from ..core.dispatch import runs_on
from ..core.status import Choice
from ..data import Batch, unwrap
from ..data.form import load_seasons
from ..data.subset import Subset
from ..effects import Design, seasons
from ..effects.reading import read_variables
from ..ets.fitting import fit_request
from ..ets.request import Request as EtsRequest
from ..pooled import COUNTS, PooledFit, fit_pooled
from ..pooled.fitting import estimate
from ..pooled.request import request_of
from ..pooled.series import Data
from ..results.fit import Fit, note_choice
from ..support.errors import InputError
from .mixed import ETS, MixedFit
from .survey import Survey, survey
from .trial import CYCLES, Fetch, ets_wins, latest, variance_moves

_FEW = 10  # a series with a lower mean is one of small counts, for which ETS is no match
FOR_ANY = {"period", "x"}  # the options that choose no model
FOR_ETS = ets.Options.__annotations__.keys() - FOR_ANY
_POOLED = {
    Choice.COUNTS: COUNTS,
    Choice.COUNTS_WON: COUNTS,
    Choice.BINARY: "bernoulli",
    Choice.REAL_POOLED: "gaussian_mean",
    Choice.RETURNS: "gaussian_variance",
}
_KINDS = np.array([_POOLED.get(reason, ETS) for reason in Choice])


class Plan(NamedTuple):
    reasons: np.ndarray  # each series' `Choice`
    options: dict[str, dict[str, Any]]  # of each kind of model that is needed. ETS comes last.

    @property
    def kinds(self) -> np.ndarray:
        return _KINDS[self.reasons]


@runs_on("dask")
def fit_chosen(y: Any, progress: bool | None, axis: Any, options: dict[str, Any]) -> Fit[Any]:
    """`options` are those of `ew.fit` that were given."""
    batch = unwrap(y, axis, False)
    is_undated = axis is None and batch.labels and not batch.calendar
    if is_undated and all(isinstance(key, date) for key in batch.labels.keys):  # type: ignore[union-attr]
        raise ValueError("the columns of y are dates, but time must run down its rows; give y.T")
    found = Survey(*survey(batch, shortest_period(batch, options)))
    plan = choose(batch, options, found, partial(latest, batch))
    (kind, own), *others = plan.options.items()
    if others:
        return _fit_mixed(batch.to_end(), plan, options.get("x"), progress)
    if kind == ETS:
        return note_choice(ets.fit(batch, progress=progress, **own), plan.reasons)
    return note_choice(fit_pooled(batch, kind, progress, **own), plan.reasons)


def _fit_mixed(batch: Batch, plan: Plan, x: Any, progress: bool | None) -> MixedFit[Any]:
    """The covariates' levels and scales are the whole panel's, so that one `x` suits every kind."""
    batch.refuse_ties()
    x = None if x is None else read_variables(x, batch)[0]
    surveys, fits = [Design.survey(batch, x)], dict[str, Fit[Any]]()
    for kind, options in plan.options.items():
        subset = Subset(batch, np.flatnonzero(plan.kinds == kind))
        own = {name: value for name, value in options.items() if name != "x"}
        if kind == ETS:
            asked = EtsRequest(subset.batch, **own)
            design = Design.of_parts(batch, asked.waves, surveys, asked.periods)
            fits[kind] = fit_request(subset.batch, asked, subset.x(x), progress, design)
        else:
            design, skips = (
                Design.of_parts(batch, own.pop("period"), surveys),
                own.pop("skips_negative"),
            )
            request = request_of(batch, kind, **own).taken(subset.series)
            columns = design.recentred(subset.batch, subset.x(x))
            data = Data(request.specification.kind, columns, None, skips)
            fits[kind] = PooledFit.of(*estimate(data, request, progress), data)
    return MixedFit.of(batch, plan.kinds, plan.reasons, fits)


def choose(batch: Batch, given: dict[str, Any], found: Survey, fetch: Fetch) -> Plan:
    """The values are known only by what was `found`, and by the `latest` steps of some series."""
    period = _period(batch, given, found.span.max(initial=0))
    usual = Choice.ETS_OPTIONS if given.keys() & FOR_ETS else Choice.COUNTS
    reasons = np.full(len(found.span), usual, np.int8)
    if usual == Choice.COUNTS and "exposure" not in given and not batch.implied():
        reasons = _reasons(found, _steps_in(batch, period), fetch, bool(given.keys() - FOR_ANY))
    kinds, options = _KINDS[reasons], dict[str, dict[str, Any]]()
    for kind in sorted(np.unique(kinds).tolist() or [_KINDS[usual].item()], key=ETS.__eq__):
        if kind == ETS:
            names = np.ravel(given.get("candidates", given.get("model", "auto"))).tolist()
            is_plain = all(str(name).endswith("N") for name in names)
            own = {"period": 1 if is_plain else period or 1, "model": "combine"}
        else:
            own = {
                "period": _with_harmonics(period),
                "pool": "partial",
                "tries": "period" not in given,
            }
            signed = (kinds == kind) & (found.n_negative > 0)
            own["skips_negative"] = kind == COUNTS and bool(
                signed.any() and found.are_counts()[signed].all()
            )
        options[kind] = own | given
    return Plan(reasons, options)


def _reasons(found: Survey, periods: list[float], fetch: Fetch, must_pool: bool) -> np.ndarray:
    """Each series' `Choice`. With `must_pool`, an option rules ETS out."""
    binary, real = found.are_binary(), ~found.are_counts()
    reasons = np.select([binary, real], [Choice.BINARY, Choice.REAL_POOLED], Choice.COUNTS)
    if not must_pool:
        large, counts = found.mean >= _FEW, ~(binary | real) & (found.n_values > 0)
        if (large & real).sum() >= max(10, 0.1 * large.sum()):  # so whole ones are only rounded
            real, counts = real | large, counts & ~large
        reasons[real] = Choice.REAL
        if (noise := real & found.are_noise()).any() and variance_moves(found.mean, noise, fetch):
            reasons[noise] = Choice.RETURNS
        reasons[counts & found.are_steady()] = Choice.STEADY
        reasons[counts & found.have_trends()] = Choice.TREND
        large &= counts
        if (open_ := large & (reasons == Choice.COUNTS)).any() and 2 * large.sum() > counts.sum():
            won = ets_wins(found.mean, large, periods, fetch)
            reasons[open_] = Choice.ETS_WON if won else Choice.COUNTS_WON

    # Series that say nothing go with most others, and zeros do unless those are counts.
    if (silent := found.n_nonzero == 0).any() and not silent.all():
        usual = np.bincount(reasons[~silent]).argmax()
        are_counts = usual in (Choice.ETS_WON, Choice.TREND, Choice.STEADY)
        reasons[found.n_values == 0 if are_counts else silent] = usual
    return reasons.astype(np.int8)


def shortest_period(batch: Batch, given: dict[str, Any]) -> int:
    """For the `survey`, which comes before the choice of the seasons."""
    return round(min(_steps_in(batch, _period(batch, given, np.inf)), default=1))


def _period(batch: Batch, given: dict[str, Any], n_steps: float) -> Any:
    """The given one, or those of the day, the week and the year that the dates have and repeat."""
    if "period" in given:
        return given["period"]
    try:
        usual = load_seasons().usual_seasons(batch.calendar) if batch.calendar else {}
    except InputError:  # the times keep to no calendar
        return ()
    return tuple(name for name, steps in usual.items() if n_steps >= CYCLES * steps)


def _steps_in(batch: Batch, period: Any) -> list[float]:
    origin = seasons.origin_of(batch) if seasons.listed(period) else None
    return [season.period for season in seasons.read_seasons(period, origin)]


def _with_harmonics(period: Any) -> Any:
    """Beside a shorter season, four harmonics of the year forecast as well as more."""
    if isinstance(period, tuple) and len(period) > 1 and "year" in period:
        return dict.fromkeys(period) | {"year": 4}
    return period or None
