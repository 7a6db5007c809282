"""From the columns of a long table to a panel."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np

from ewfast_kernels import grouping

from ..support.errors import InputError, Option, RepeatedRow
from ..support.libraries import is_table, library_of
from . import numbering, tables
from .absent import ABSENT_ADVICE, NO_EXPOSURE, Bound, with_absent
from .calendar import Calendar
from .events import Events
from .frequency import Frequency
from .labelled import by_label
from .labels import Labels
from .ragged import Ragged
from .staggered import filler, grid_of, stored
from .traits import Traits

MOST_ROWS = 2**31 - 1


def _listed(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def _with_index_columns(frame: nw.DataFrame[Any], names: list[Any]) -> nw.DataFrame[Any]:
    """With a column for each of these names that is a level of a pandas index."""
    index = nw.maybe_get_index(frame)
    levels = set(getattr(index, "names", ())) - {None, *frame.columns}
    if index is None or not (used := [n for n in names if isinstance(n, str) and n in levels]):
        return frame
    columns = {name: index.get_level_values(name) for name in used}
    return tables.frame_of(frame.to_native().assign(**columns), "table")


class LongTable:
    """The checked columns of `Panel.from_long`, with each row's series numbered."""

    def __init__(
        self, table: Any, id: Any, time: Any, value: Any, exposure: Any, weights: Any
    ) -> None:
        frame = tables.frame_of(table, "table")
        self.library = tables.chosen(library_of(table))
        self.frame = frame = _with_index_columns(frame, [*_listed(id), time])
        self.ids, values = self._columns(id, "id"), self._columns(value, "value")
        if not values:
            raise ValueError("value must name at least one column")
        if len(frame) > MOST_ROWS:
            raise ValueError(f"table has {len(frame):,} rows, and the limit is {MOST_ROWS:,}")
        sizes = {"exposure": exposure, "weights": weights}
        self.sizes = {
            role: self._numbers(self._one(name, role), role)
            for role, name in sizes.items()
            if name is not None
        }
        if len(self.sizes) > 1:
            raise ValueError("give exposure or weights, not both")
        self.value_names = Labels(values, library=self.library)
        self.values = [self._numbers(name, "value") for name in values]
        self.stamps = Calendar.of_column(
            frame.get_column(self._one(time, "time")), time, self.library
        )
        self.series, self.n_series = numbering.numbered_rows(frame, self.ids)
        used = {*self.ids, *values, *_listed(time), *_listed(exposure), *_listed(weights)}
        self.others = [name for name in frame.columns if name not in used and self.ids]

    def _columns(self, given: Any, role: str) -> list[Any]:
        names = _listed(given)
        for name in names:
            if library_of(name) or isinstance(name, np.ndarray):
                raise TypeError(f"{role} takes the name of a column, not its values")
            if name not in self.frame.columns:
                raise ValueError(
                    f"{role} names the column {name!r}, but the table has {self.frame.columns[:20]}"
                )
        if len(set(names)) < len(names):
            raise ValueError(f"{role} names a column twice: {names}")
        return names

    def _one(self, given: Any, role: str) -> Any:
        names = self._columns(given, role)
        if len(names) != 1:
            raise ValueError(f"{role} must name one column, not {given!r}")
        return names[0]

    def _numbers(self, name: Any, role: str) -> np.ndarray:
        column = tables.decoded(self.frame.get_column(name))
        return tables.numbers(column, f"the {role} column {name!r}")

    def _survey(self, codes: np.ndarray, periods: np.ndarray) -> np.ndarray:
        """Order the series and label them. Returns `grouping.survey` in that order.

        Series whose rows lie together keep their order, which can save a copy. Others are sorted.
        """
        found, together = grouping.survey(self.series, self.n_series, codes, periods)
        self.order, self.examples = np.arange(self.n_series), found[3]
        if not self.ids:
            self.labels = Labels([()] * self.n_series, (), self.library)
            return found
        columns = {str(k): self.frame.get_column(name)[found[3]] for k, name in enumerate(self.ids)}
        keys = nw.from_native(tables.build(self.library, columns), eager_only=True)
        if not together:
            with suppress(TypeError, NotImplementedError):  # ids that cannot be compared
                plain = {name: tables.comparable(column) for name, column in columns.items()}
                rows = nw.from_native(tables.build(self.library, plain), eager_only=True)
                self.order = rows.with_row_index("row").sort(list(columns))["row"].to_numpy()
        self.labels = Labels(keys[self.order], self.ids, self.library)
        return found[:, self.order]

    def _by_code(self, array: np.ndarray) -> np.ndarray:
        """From the order of the labels to that of `self.series`."""
        moved = np.empty_like(array)
        moved[self.order] = array
        return moved

    def on_calendar(self, freq: Any, absent: Any, start: Any, end: Any) -> Ragged:
        times = self.stamps.times
        as_keys = times.astype(np.float64) + 0.0 if times.dtype.kind == "f" else times
        if as_keys.itemsize != 8:
            as_keys = as_keys.astype(np.int64)
        codes, keys, _ = grouping.factorize(as_keys.view(np.int64))
        distinct = keys.view(as_keys.dtype).astype(times.dtype)
        bounds = self.bound(start, "start"), self.bound(end, "end")
        is_later = bounds[1] and len(distinct) and bounds[1].times.max() > distinct.max()
        end = None if is_later and self.goes_on(bounds[1]) else bounds[1]
        calendar = self._calendar(np.sort(distinct), freq, absent, bounds[0], end)
        periods = np.searchsorted(calendar.times, distinct)

        low, high, counts, _ = self._survey(codes, periods)
        first = bounds[0].periods(calendar, self.labels, "left", low) if bounds[0] else low
        stop = np.full_like(high, len(calendar)) if absent == "zero" else high
        stop = bounds[1].periods(calendar, self.labels, "right", stop) if bounds[1] else stop
        for outside, period, side in (low < first, low, "start"), (high > stop, high - 1, "end"):
            if outside.any():
                i = outside.argmax()
                raise ValueError(
                    f"series {self.labels.keys[i]!r} has a row at {calendar.show(period[i])}, "
                    f"beyond its {side}; drop the row, or move the {side}"
                )

        grid = grid_of(stop - first)
        offsets: Any = grid.offsets
        bases = self._by_code(offsets[:-1] - first)
        places = grouping.places(self.series, codes, periods, bases, offsets[-1])
        if places is not None and (row := grouping.first_repeat(places, offsets[-1])) >= 0:
            label = self.labels.keys[np.flatnonzero(self.order == self.series[row])[0]]
            rows = int((places == places[row]).argmax()), row
            raise RepeatedRow(
                "series {key!r} has two rows at {when}, {where}; combine them, or use "
                "{absent:irregular}",
                key=label,
                when=self.stamps.show(row),
                rows=rows,
                where="rows {} and {} of the table".format(*rows),
            )
        if (skips := counts < stop - first).any():
            if absent is None:
                i = skips.argmax()
                own = periods[codes[self.series == self.order[i]]]
                gap = np.setdiff1d(np.arange(first[i], stop[i]), own)[0]
                message = "series {key!r} has no row at {when}; " + ABSENT_ADVICE
                raise InputError(message, key=self.labels.keys[i], when=calendar.show(gap))
            if absent == "zero" and "exposure" in self.sizes:
                key = self.labels.keys[skips.argmax()]
                raise InputError("series {key!r}: " + NO_EXPOSURE, key=key)
        panel = self._panel(Ragged, grid, places, absent)
        return panel.replaced(calendar=calendar, first=first, start=bounds[0], end=bounds[1])

    def goes_on(self, end: Bound | None) -> bool:
        """Whether ends are by id, and some series has none. A later one is then only a plan, which
        must not lengthen the table.
        """
        if end is None or end.labels is None:
            return False
        self._survey(np.zeros_like(self.series), np.zeros(1, np.int64))
        return bool((end.labels.find(self.labels) < 0).any())

    def bound(self, given: Any, name: str) -> Bound | None:
        if given is None:
            return None
        if isinstance(given, str) and given in self.frame.columns:
            pairs = self.frame.select(*self.ids, given).drop_nulls().unique()
            if not self.ids or pairs.select(self.ids).is_duplicated().any():
                raise ValueError(f"the {name} column {given!r} must hold one time for each id")
            given = pairs.to_native()
        if library_of(given) and is_table(given):
            pairs = tables.frame_of(given, name).drop_nulls()
            others = [column for column in pairs.columns if column not in self.ids]
            if len(others) != 1 or len(pairs.columns) != len(self.ids) + 1:
                raise ValueError(
                    f"a table of {name} times needs the columns {self.ids} and one more"
                )
            labels: Any = Labels(pairs.select(self.ids), self.ids)
            times = pairs.get_column(others[0]).to_native()
        elif hasattr(given, "items"):
            times = {key: time for key, time in given.items() if time is not None and time == time}
            labels, times = by_label(times)
            if len(labels.names) == len(self.ids):  # to match the series of each value column too
                labels = Labels(labels.keys, self.ids)
        elif np.ndim(given):
            raise TypeError(f"{name} must be one time, times by id, or the name of a column")
        else:
            labels, times = None, [given]
        return Bound(labels, self.stamps.read(times, name)) if len(times) else None

    def _calendar(
        self, times: np.ndarray, freq: Any, absent: Any, *bounds: Bound | None
    ) -> Calendar:
        """The table's times and, with a frequency, all periods from the first start to the end."""
        frequency = self.stamps.frequency if freq is None else Frequency.read(freq)
        if self.stamps.period and freq is not None:
            raise ValueError("the time column holds periods, which have their own freq")
        for bound, name, extreme in zip(bounds, ("start", "end"), (np.min, np.max), strict=True):
            if bound is None:
                continue
            edge = extreme(bound.times)
            if not len(times) or (edge < times[0] if name == "start" else edge > times[-1]):
                if frequency is None:
                    message = "{name} lies outside the table's times, so give {freq}"
                    raise InputError(message, name=Option(name))
                times = np.union1d(times, [edge])
        return with_absent(replace(self.stamps, times=times, frequency=frequency), absent)[0]

    def as_events(self) -> Ragged:
        if self.stamps.period:
            raise ValueError("periods are not irregular; convert them with to_timestamp()")
        counts = self._survey(np.zeros_like(self.series), np.zeros(1, np.int64))[2]
        grid, times = grid_of(counts), self.stamps.times
        offsets: Any = grid.offsets
        starts = self._by_code(offsets[:-1])
        places: Any = grouping.stable_places(self.series, starts)
        ordered = stored([times], places, len(times), 0)
        backward = ordered[1:, 0] < ordered[:-1, 0]
        backward[offsets[1:-1] - 1] = False
        if backward.any():
            order = np.argsort(times, kind="stable")
            places[order] = grouping.stable_places(self.series[order], starts)
            ordered = stored([times], places, len(times), 0)
        elif (places[1:] > places[:-1]).all():
            places = None
        panel = self._panel(Events, grid, places, "irregular")
        panel.carried = {**panel.carried, "times": ordered}
        return panel.replaced(calendar=self.stamps.at(ordered[:, 0]), first=offsets[:-1])

    def _panel(self, kind: type[Ragged], grid: Any, places: Any, absent: Any) -> Ragged:
        n_rows = int(grid.offsets[-1])
        panel = kind(stored(self.values, places, n_rows, filler("y", absent)), grid)
        panel.carried = {
            name: stored([column], places, n_rows, filler(name, absent))
            for name, column in self.sizes.items()
        }
        panel.labels, panel.library, panel.time_name = self.labels, self.library, self.stamps.name
        panel.value_names, panel.places, panel.absent = self.value_names, places, absent
        others = {name: self.frame.get_column(name) for name in self.others}
        panel.traits = Traits.of_table(others, self.labels, self.series, self.examples, self.order)
        panel.index = nw.maybe_get_index(self.frame)
        return panel
