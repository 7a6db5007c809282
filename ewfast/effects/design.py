"""Which columns a fit's effects have, and what it takes to continue them on new steps."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..data import Batch, Labels
from ..data.form import load_seasons
from ..data.variable import Variable, spans_of
from ..support.errors import InputError
from . import covariates, seasons
from .columns import Columns
from .covariates import Covariate, Survey
from .reading import read_variables
from .seasons import Season

if TYPE_CHECKING:
    from ..data.calendar import Calendar


class Term(NamedTuple):
    """A season or a covariate."""

    name: Any
    kind: str  # "season", "number" or "text"
    columns: slice
    period: float  # in steps; NaN for a covariate
    harmonics: tuple[int, ...]  # of each column; 0 for a covariate


@dataclass(frozen=True, eq=False)
class Design:
    """The seasons' columns come first, and then the covariates'. There is no intercept.

    A design knows its series by their labels or, if they have none, by position.
    """

    seasons: tuple[Season, ...]
    origin: "Calendar | None"  # the time of step 0
    ends: tuple[int, ...]  # for each season, the number of the step after the data so far
    covariates: tuple[Covariate, ...]
    labels: Labels | None
    centres: np.ndarray  # (series, covariates). NaN until a series has had a value.

    @classmethod
    def read(cls, batch: Batch, period: Any = None, x: Any = None) -> "Design":
        """`period` is a number of steps, "day", "week" or "year", or several of these.

        As a dict, it gives each period's number of harmonics.
        """
        return cls.with_columns(batch, period, x).design

    @classmethod
    def with_columns(
        cls, batch: Batch, period: Any = None, x: Any = None, besides: Sequence[int] = ()
    ) -> Columns:
        """``read(batch, period, x).columns(batch, x)``, which reads `x` only once.

        `besides` are periods that the model has in another way, so their harmonics are left out.
        """
        variables = _given(batch, x)
        surveys = {name: Survey.of(name, one, batch) for name, one in variables.items()}
        design = cls.of_parts(batch, period, [surveys], besides)
        own = [covariates.checked(one, variables.pop(one.name), batch) for one in design.covariates]
        return design._centred(batch, own, [survey.moments for survey in surveys.values()])

    @staticmethod
    def survey(batch: Batch, x: Any) -> dict[Any, Survey]:
        """What `of_parts` needs to know of one part of a panel."""
        return {name: Survey.of(name, one, batch) for name, one in _given(batch, x).items()}

    @classmethod
    def of_parts(
        cls,
        whole: Batch,
        period: Any,
        surveys: Sequence[dict[Any, Survey]],
        besides: Sequence[int] = (),
    ) -> "Design":
        """With the calendar of `whole`, and no series yet. Each part then takes `recentred`."""
        origin = seasons.origin_of(whole) if seasons.listed(period) else None
        found = seasons.read_seasons(period, origin, besides)
        known = tuple(
            covariates.covariate_from(name, [survey[name] for survey in surveys])
            for name in (surveys[0] if surveys else ())
        )
        return cls(found, origin, (0,) * len(found), known, None, np.empty((0, len(known))))

    def __bool__(self) -> bool:
        """Whether there is a season or a covariate."""
        return bool(self.seasons or self.covariates)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        parts = [(x.name, "season", x.period, [h for h, _ in x.waves]) for x in self.seasons]
        parts += [
            (x.name, "number" if x.levels is None else "text", math.nan, [0] * x.width)
            for x in self.covariates
        ]
        stops = np.cumsum([len(harmonics) for *_, harmonics in parts]).tolist()
        return tuple(
            Term(name, kind, slice(stop - len(harmonics), stop), period, tuple(harmonics))
            for (name, kind, period, harmonics), stop in zip(parts, stops, strict=True)
        )

    @cached_property
    def names(self) -> list[str]:
        """One for each column."""
        names = [f"{x.name}_{function}{h}" for x in self.seasons for h, function in x.waves]
        for name, levels, *_ in self.covariates:
            names += [str(name)] if levels is None else [f"{name}={level}" for level in levels]
        return names

    @property
    def wanted(self) -> dict[Any, bool]:
        """The names of the covariates, and whether each is text."""
        return {covariate.name: covariate.levels is not None for covariate in self.covariates}

    def scales_at(self, centres: np.ndarray) -> np.ndarray:
        """The covariates' scales, for series with these rows of centres."""
        scales = np.empty(centres.shape)
        for k, covariate in enumerate(self.covariates):
            scales[:, k] = covariate.scales(centres[:, k])
        return scales

    # On other steps

    def columns(self, batch: Batch, x: Any = None, follows: bool = False) -> Columns:
        """On a history from its start, on the steps that follow the data, or on a forecast's.

        Dated steps are placed by their dates, so only undated ones need `follows`.
        """
        return self._placed(batch, self._variables(batch, x), follows or batch.ahead)

    def future(self, form: Batch, horizon: int) -> Batch:
        """`form.future`. Effects need its dates, so here absent periods do not leave it undated."""
        batch = form.future(horizon)
        if self and form.calendar and batch.calendar is None:
            with suppress(InputError):  # the times keep to no calendar
                calendar = load_seasons().with_frequency(form.calendar)
                return form.replaced(calendar=calendar).future(horizon)
        return batch

    def recentred(self, batch: Batch, x: Any = None) -> Columns:
        """On the history of other series, which are centred as if they had been in the fit."""
        variables = self._variables(batch, x)
        moments = [covariates.moments_of(x, batch) if x.levels is None else None for x in variables]
        return self._centred(batch, variables, moments)

    def _centred(self, batch: Batch, variables: list[Variable], moments: list[Any]) -> Columns:
        centres = np.zeros((math.prod(batch.grid.shape), len(variables)))
        for k, own in enumerate(moments):
            centres[:, k] = own.mean if own else 0.0
        design = replace(self, labels=_labels_of(batch), centres=centres)
        return design._placed(batch, variables, False)

    def read_x(self, x: Any, batch: Batch) -> dict[Any, Variable]:
        """Those of its covariates that `x` has, on the steps of the batch. None is checked yet."""
        if x is not None and not self.covariates:
            raise InputError("the fit has no covariates, so it takes no {x}")
        return {} if x is None else read_variables(x, batch, self.wanted)[0]

    def _variables(self, batch: Batch, x: Any) -> list[Variable]:
        wanted, given = self.wanted, self.read_x(x, batch)
        for name in wanted:
            if name not in given:
                raise InputError(
                    "{x} lacks the column {name!r}, which is needed from {where} on; the fit has "
                    "the covariates {names}",
                    name=name,
                    where=_first_step(batch),
                    names=list(wanted),
                )
        return [
            covariates.checked(one, covariates.compacted(given.pop(one.name), batch), batch)
            for one in self.covariates
        ]

    def _placed(self, batch: Batch, variables: list[Variable], follows: bool) -> Columns:
        first, _, n_periods = spans_of(batch)
        waves, ends = [np.empty((n_periods, 0))], []
        if self.seasons:
            batch.refuse_ties()
        calendar = batch.calendar if self.origin else None
        for season, end in zip(self.seasons, self.ends, strict=True):
            start = end if follows else 0
            steps = start + np.arange(n_periods)
            if self.origin and calendar:
                steps = seasons.step_numbers(season, self.origin, calendar)
            waves.append(season.columns(seasons.phases(season, self.origin, calendar, steps)))
            ends.append(int(steps[-1]) + 1 if n_periods else start)

        design, places = self._knowing(batch)
        centres = design.centres.copy()
        for k, (covariate, variable) in enumerate(zip(self.covariates, variables, strict=True)):
            if (new := np.isnan(centres[places, k])).any():
                centres[places[new], k] = covariate.centre
                if math.isnan(covariate.centre):
                    centres[places[new], k] = covariates.moments_of(variable, batch).first[new]
        design = replace(design, ends=tuple(ends), centres=centres)
        all_waves = np.ascontiguousarray(np.concatenate(waves, axis=1))
        return Columns(design, batch, first, all_waves, variables, centres[places])

    # On other series

    def _knowing(self, batch: Batch) -> tuple["Design", np.ndarray]:
        """With any series that are new in `batch`, and the places of all of those of `batch`."""
        count = math.prod(batch.grid.shape)
        if not self.covariates:
            return replace(self, labels=None, centres=np.empty((count, 0))), np.arange(count)
        if self.labels is not None and batch.labels is not None:
            labels = self.labels.joined(batch.labels)
            new = np.full((len(labels) - len(self.labels), len(self.covariates)), np.nan)
            centres = np.concatenate([self.centres, new])
            return replace(self, labels=labels, centres=centres), labels.find(batch.labels)
        if count != len(self.centres):
            raise ValueError(f"y has {count} series, but the fit has {len(self.centres)}")
        return self, np.arange(count)

    def centres_of(self, form: Batch) -> np.ndarray:
        """A row for each series of `form`."""
        design, places = self._knowing(form)
        return design.centres[places]

    @staticmethod
    def regrouped(
        designs: Sequence["Design"], forms: Sequence[Batch], places: Any, form: Batch
    ) -> "Design":
        """As `results.fit.regrouped`, for the designs of fits that have these `forms`."""
        centres = [design.centres_of(own) for design, own in zip(designs, forms, strict=True)]
        return replace(designs[0], labels=_labels_of(form), centres=np.concatenate(centres)[places])

    def __ewfast_save__(self) -> dict[str, Any]:
        return {
            "seasons": [season._asdict() for season in self.seasons],
            "origin": self.origin,
            "ends": self.ends,
            "names": Labels([covariate.name for covariate in self.covariates]),
            "covariates": [covariate._asdict() | {"name": None} for covariate in self.covariates],
            "labels": self.labels,
            "centres": self.centres,
        }

    @classmethod
    def __ewfast_load__(cls, record: dict[str, Any]) -> "Design":
        def with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
            return {key: tuple(x) if isinstance(x, list) else x for key, x in fields.items()}

        named = zip(record["names"].keys, record["covariates"], strict=True)
        return cls(
            tuple(Season(**with_tuples(fields)) for fields in record["seasons"]),
            record["origin"],
            tuple(record["ends"]),
            tuple(Covariate(**with_tuples(fields) | {"name": name}) for name, fields in named),
            record["labels"],
            record["centres"],
        )


def _given(batch: Batch, x: Any) -> dict[Any, Variable]:
    """All the variables of a new fit's `x`."""
    given = {} if x is None else read_variables(x, batch)[0]
    for name in given.keys() & getattr(getattr(batch, "value_names", None), "keys", ()):
        raise InputError("{x} has the column {name!r}, which is y; leave it out", name=name)
    return {name: covariates.compacted(given.pop(name), batch) for name in list(given)}


def _labels_of(batch: Batch) -> Labels | None:
    """A lone series is the fit's, whatever its name."""
    return batch.labels if batch.grid.shape else None


def _first_step(batch: Batch) -> str:
    lengths = spans_of(batch)[1]
    return batch.describe(int((lengths > 0).argmax()), 0) if lengths.any() else "the first step"
