"""What `ew.fit(y)` chooses: seasons from the dates, and the count model or ETS from the values."""

from collections.abc import Callable
from datetime import date
from functools import partial
from typing import Any

import numpy as np

from .. import ets
from ..core.blocks import Block, evenly_from, lengths_of, runs
from ..core.dispatch import runs_on
from ..core.status import Choice
from ..data import Batch, unwrap
from ..data.form import load_seasons
from ..effects import Design
from ..pooled import COUNTS, fit_pooled
from ..pooled.series import BLOCK_VALUES
from ..results.fit import Fit, note_choice
from ..support.errors import InputError

_CYCLES = 1.9  # of a season, that the data must span
_FRACTIONS = 0.1  # the share of a count's values that may not be whole, as filled-in ones are not
_FEW = 10  # a series with a lower mean is one of small counts, for which ETS is no match
_MANY = 300  # above this mean, ETS is taken unless it loses the trial clearly
_TRIAL_SERIES, _TRIAL_STEPS, _TRIAL_WINDOWS = 48, 1000, 4
_RETURN_STEPS = 100  # the fewest that can show a variance that moves
_CHANCES = np.arange(1, 10) / 10
FOR_ANY = {"period", "x"}  # the options that choose no model
FOR_ETS = ets.Options.__annotations__.keys() - FOR_ANY
Fetch = Callable[[np.ndarray], list[np.ndarray]]


@runs_on("dask")
def fit_chosen(y: Any, progress: bool | None, axis: Any, options: dict[str, Any]) -> Fit[Any]:
    """`options` are those of `ew.fit` that were given."""
    batch = unwrap(y, axis, False)
    if (
        axis is None
        and batch.labels
        and not batch.calendar
        and isinstance(batch.labels.keys[0], date)
    ):
        raise ValueError("the columns of y are dates, but time must run down its rows; give y.T")
    name, reason, options = choose(batch, options, survey(batch), partial(latest, batch))
    if name == "ets":
        return note_choice(ets.fit(batch, progress=progress, **options), reason)
    return note_choice(fit_pooled(batch, name, progress, **options), reason)


def choose(
    batch: Batch, given: dict[str, Any], found: tuple[np.ndarray, np.ndarray, bool], fetch: Fetch
) -> tuple[str, Choice, dict[str, Any]]:
    """The model, the reason for it, and its options. The values are known only by the `survey`
    that was `found`, and by the `latest` steps of some series.
    """
    means, lengths, are_counts = found
    period = given["period"] if "period" in given else seasons_of(batch, lengths.max(initial=0))
    if given.keys() & FOR_ETS:
        reason = Choice.ETS_OPTIONS
    elif given.keys() - FOR_ANY or batch.implied():
        reason = Choice.COUNTS if are_counts or "exposure" in given else Choice.REAL_POOLED
    elif not are_counts:
        reason = (
            Choice.RETURNS if _are_returns(fetch(_spanning(means, lengths > 0))) else Choice.REAL
        )
    elif (means >= _FEW).sum() <= (lengths > 0).sum() / 2:
        reason = Choice.COUNTS
    else:
        reason = _trial(batch, means, period, fetch)
    if reason in (Choice.ETS_OPTIONS, Choice.REAL, Choice.ETS_WON):
        names = np.ravel(given.get("candidates", given.get("model", "auto"))).tolist()
        period = () if all(str(name).endswith("N") for name in names) else period
        return "ets", reason, {"period": period or 1, "model": "combine"} | given
    own = {"period": _with_harmonics(period), "pool": "partial", "tries": "period" not in given}
    families = {Choice.REAL_POOLED: "gaussian_mean", Choice.RETURNS: "gaussian_variance"}
    return families.get(reason, COUNTS), reason, own | given


def seasons_of(batch: Batch, n_steps: int) -> tuple[str, ...]:
    """Those of the day, the week and the year that the dates have, and that the data repeat."""
    try:
        usual = load_seasons().usual_seasons(batch.calendar) if batch.calendar else {}
    except InputError:  # the times keep to no calendar
        return ()
    return tuple(name for name, steps in usual.items() if n_steps >= _CYCLES * steps)


def _with_harmonics(period: Any) -> Any:
    """Beside a shorter season, four harmonics of the year forecast as well as more."""
    if isinstance(period, tuple) and len(period) > 1 and "year" in period:
        return dict.fromkeys(period) | {"year": 4}
    return period or None


def survey(batch: Batch) -> tuple[np.ndarray, np.ndarray, bool]:
    """Each series' mean and its steps from the first value on; and whether all are counts."""
    means, spans, n_fractions, n_others = np.zeros((4, len(lengths_of(batch))))
    least = 0.0
    for series in runs(lengths_of(batch), 16 * BLOCK_VALUES):
        block = Block(batch, series)
        values = block.per_step(batch.values)[0]
        seen = np.isfinite(values)
        values[~seen] = 0.0
        least = values.min(initial=least)
        n_fractions[block.series] = block.reduce(np.add, values != np.floor(values), 0)
        n_others[block.series] = block.reduce(np.add, values != 0, 0)
        counts = block.reduce(np.add, seen, 0)
        means[block.series] = block.reduce(np.add, values, 0.0) / np.maximum(counts, 1)
        first = block.reduce(np.minimum, np.where(seen, np.arange(len(seen)), len(seen)), len(seen))
        spans[block.series] = (block.offsets[1:] - first).clip(0)
    surplus = n_fractions - _FRACTIONS * n_others
    return means, spans, bool(least >= 0 and surplus.sum() <= 0 and surplus.max(initial=0) <= 2)


def _spanning(means: np.ndarray, among: np.ndarray) -> np.ndarray:
    """A sample of the series that are marked `among`, from the least mean to the greatest."""
    order = np.flatnonzero(among)[np.argsort(means[among], kind="stable")]
    return evenly_from(order, _TRIAL_SERIES)


def _are_returns(sample: list[np.ndarray]) -> bool:
    """Whether the series scatter about 0 with no memory, but large values follow large ones."""
    series = [x[np.isfinite(x)] for x in sample]
    series = [x for x in series if len(x) >= _RETURN_STEPS and abs(x).std() > 0]
    if 2 * len(series) <= len(sample):
        return False

    def memory(x: np.ndarray, lag: int) -> float:
        return np.mean((x[lag:] - x.mean()) * (x[:-lag] - x.mean())) / x.var()

    flat = np.mean([abs(x.mean()) < 0.2 * x.std() and abs(memory(x, 1)) < 0.2 for x in series])
    clustering = np.mean([memory(abs(x), lag) for x in series for lag in range(1, 6)])
    return bool(flat >= 0.9 and clustering > max(0.04, 3 / np.sqrt(5 * sum(map(len, series)))))


def _trial(batch: Batch, means: np.ndarray, period: Any, fetch: Fetch) -> Choice:
    """Both models forecast the last steps of a sample of the series, from the steps before.

    The trial is noisy, so the model that suits counts of this size stays unless the other one's
    quantile loss is clearly lower: by one standard error for the count model, and two for ETS.
    """
    chosen = _spanning(means, means != 0)
    count = len(chosen)
    steps = [season.period for season in Design.read(batch, period or None).seasons]
    sample = _side_by_side(fetch(chosen))
    typical = int(np.median((~np.isnan(sample)).sum(axis=0)))
    horizon = min(int(np.clip(min(steps, default=6), 6, 24)), typical // 4)
    n_windows = min(-(-16 // count), _TRIAL_WINDOWS, typical // 3 // max(horizon, 1))
    favours_ets = np.median(means[chosen]) > _MANY
    gains = []
    for window in range(n_windows if typical >= 8 else 0):
        stop = len(sample) - (window + 1) * horizon
        past, actual = sample[:stop], sample[stop : stop + horizon]
        own = [one for one in steps if stop >= _CYCLES * one] or 1
        fits = (
            fit_pooled(
                unwrap(past, 0, False), COUNTS, False, period=own, pool="partial", tries=True
            ),
            ets.fit(past, own, "combine", progress=False),
        )
        of_counts, of_ets = (_loss(fit, actual) for fit in fits)
        with np.errstate(invalid="ignore"):
            gains += ((of_counts - of_ets) / (of_counts + of_ets)).tolist()
    found = np.array(gains)[np.isfinite(gains)]
    if len(found):
        error = found.std(ddof=1) / np.sqrt(len(found)) if len(found) > 2 else 0.15
        favours_ets = found.mean() > (-error if favours_ets else 2 * error)
    return Choice.ETS_WON if favours_ets else Choice.COUNTS_WON


def latest(batch: Batch, chosen: np.ndarray) -> list[np.ndarray]:
    """The last steps of each of these series, up to its last value."""
    own = (Block(batch, slice(i, i + 1)).per_step(batch.values)[0] for i in chosen)
    return [x[: np.flatnonzero(~np.isnan(x))[-1] + 1][-_TRIAL_STEPS:].copy() for x in own]


def _side_by_side(series: list[np.ndarray]) -> np.ndarray:
    """Unequal ones are lined up at their ends."""
    sample = np.full((max(map(len, series)), len(series)), np.nan)
    for k, values in enumerate(series):
        sample[len(sample) - len(values) :, k] = np.where(np.isinf(values), np.nan, values)
    return sample


def _loss(fit: Fit[Any], actual: np.ndarray) -> np.ndarray:
    errors = actual - np.array(fit.forecast(len(actual), level=None).quantile(_CHANCES))
    chances = _CHANCES[:, None, None]
    return np.nansum(np.maximum(chances * errors, (chances - 1) * errors), axis=(0, 1))
