"""What `ew.fit(y)` chooses: seasons from the dates, and each series' model from its values."""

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
    options: dict[str, dict[str, Any]]  # but x, of each kind of model that is needed; ETS's last

    @property
    def kinds(self) -> np.ndarray:
        return _KINDS[self.reasons]


@runs_on("dask")
def fit_chosen(y: Any, progress: bool | None, axis: Any, options: dict[str, Any]) -> Fit[Any]:
    """`options` are those of `ew.fit` that were given."""
    batch = unwrap(y, axis, False)
    found = Survey(*survey(batch, shortest_period(batch, options)))
    plan = choose(batch, options, found, partial(latest, batch))
    ((kind, own), *others), x = plan.options.items(), options.get("x")
    if others:
        return _fit_mixed(batch.to_end(), plan, x, progress)
    if kind == ETS:
        return note_choice(ets.fit(batch, x=x, progress=progress, **own), plan.reasons)
    return note_choice(fit_pooled(batch, kind, progress, x=x, **own), plan.reasons)


def _fit_mixed(batch: Batch, plan: Plan, x: Any, progress: bool | None) -> MixedFit[Any]:
    """The covariates' levels and scales are the whole panel's, so that one `x` suits every kind."""
    batch.refuse_ties()
    x = None if x is None else read_variables(x, batch)[0]
    surveys, fits = [Design.survey(batch, x)], dict[str, Fit[Any]]()
    for kind, options in plan.options.items():
        subset = Subset(batch, np.flatnonzero(plan.kinds == kind))
        own = dict(options)
        if kind == ETS:
            asked = EtsRequest(subset.batch, **own)
            design = Design.of_parts(batch, asked.waves, surveys, asked.periods)
            fits[kind] = fit_request(subset.batch, asked, subset.x(x), progress, design)
        else:
            period, skips = own.pop("period"), own.pop("skips_negative")
            request = request_of(batch, kind, **own).taken(subset.series)
            columns = Design.of_parts(batch, period, surveys).recentred(subset.batch, subset.x(x))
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
    kinds = np.unique(_KINDS[reasons]).tolist() or [_KINDS[usual].item()]
    options = {kind: _pooled_options(given, period) for kind in kinds if kind != ETS}
    if COUNTS in options:
        signed = (_KINDS[reasons] == COUNTS) & (found.n_negative > 0)
        options[COUNTS]["skips_negative"] = bool(signed.any() and found.are_counts()[signed].all())
    if ETS in kinds:
        options[ETS] = _ets_options(given, period)
    others = {name: value for name, value in given.items() if name != "x"}
    return Plan(reasons, {kind: own | others for kind, own in options.items()})


def _pooled_options(given: dict[str, Any], period: Any) -> dict[str, Any]:
    """Beside a shorter season, four harmonics of the year forecast as well as more."""
    tries = "period" not in given
    if tries and len(period) > 1 and "year" in period:
        period = dict.fromkeys(period) | {"year": 4}
    return {"period": period, "pool": "partial", "tries": tries, "skips_negative": False}


def _ets_options(given: dict[str, Any], period: Any) -> dict[str, Any]:
    names = np.ravel(given.get("candidates", given.get("model", "auto"))).tolist()
    has_season = not all(str(name).endswith("N") for name in names)
    return {"period": period if has_season else 1, "model": "combine"}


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
        undecided = large & (reasons == Choice.COUNTS)
        if undecided.any() and 2 * large.sum() > counts.sum():
            won = ets_wins(found.mean, large, periods, fetch)
            reasons[undecided] = Choice.ETS_WON if won else Choice.COUNTS_WON

    # An empty series gets the commonest kind. So does one of zeros, unless that is ETS for counts.
    if (blank := found.n_nonzero == 0).any() and not blank.all():
        usual = np.bincount(reasons[~blank]).argmax()
        if usual in (Choice.ETS_WON, Choice.TREND, Choice.STEADY):
            blank = found.n_values == 0
        reasons[blank] = usual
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
