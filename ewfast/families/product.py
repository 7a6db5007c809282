"""Several families side by side."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial, reduce
from typing import Any, Self

import numpy as np

from ewfast_kernels.families import product
from ewfast_kernels.families import spreads as kernel_spreads

from .base import Family, family_of
from .laws import Law
from .point import Params, Point
from .spreads import Spread

_MOST_CHANNELS = 32


def _slices(widths: list[int]) -> list[slice]:
    ends = np.cumsum(widths).tolist()
    return [slice(end - width, end) for end, width in zip(ends, widths, strict=True)]


def _side_by_side(parts: list[np.ndarray]) -> np.ndarray:
    shape = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
    return np.concatenate([np.broadcast_to(x, (*shape, x.shape[-1])) for x in parts], axis=-1)


def _rest_of(point: Point, cells: slice) -> np.ndarray:
    return point.rest[..., cells]


def _with_cells(values: np.ndarray, has_them: bool) -> np.ndarray:
    return values if has_them else values[..., None]


def _block_diagonal(blocks: list[np.ndarray]) -> np.ndarray:
    rows, columns = (_slices([block.shape[axis] for block in blocks]) for axis in (-2, -1))
    shape = np.broadcast_shapes(*(block.shape[:-2] for block in blocks))
    whole = np.zeros((*shape, rows[-1].stop, columns[-1].stop))
    for block, row, column in zip(blocks, rows, columns, strict=True):
        whole[..., row, column] = block
    return whole


class Product(Family):
    """Independent channels that share a discount: ``Product(sales="poisson", price="gamma")``.

    The last axis of `y` holds the channels in order, and a step is missing if any of them is.
    Anchors and `params` are dicts by channel. Other results have the channels on a last axis.
    """

    name = "product"
    is_vector = True

    def __init__(self, **channels: str | Family) -> None:
        if not 2 <= len(channels) <= _MOST_CHANNELS:
            raise ValueError(f"a Product takes 2 to {_MOST_CHANNELS} channels, not {len(channels)}")
        self.channels = {name: family_of(own).as_channel() for name, own in channels.items()}
        members = self.channels.values()
        for name, family in self.channels.items():
            if family.needs_exposure or family.has_totals or isinstance(family, Product):
                raise ValueError(
                    f"channel {name} cannot be a {family.name}: channels are single families that "
                    "share one size per step"
                )
        self.support = "; ".join(f"for {name}, {f.support}" for name, f in self.channels.items())
        self.space = "; ".join(f"for {name}, {f.space}" for name, f in self.channels.items())
        self.is_additive = all(family.is_additive for family in members)
        self.moves_variance = any(family.moves_variance for family in members)
        self.is_discrete = all(family.is_discrete for family in members)
        self.needs_float64 = any(family.needs_float64 for family in members)
        self.mean_needs_paths = any(family.mean_needs_paths for family in members)
        self._inputs = _slices([family.kernel.inputs for family in members])
        self._cells = _slices([family.width for family in members])
        self._constants = _slices([len(family.constants) for family in members])

    @property
    def kernel(self) -> Any:  # type: ignore[override]
        kernels = [family.kernel for family in reversed(self.channels.values())]
        return reduce(lambda rest, first: product.pair(first, rest), kernels)

    @property
    def channel_names(self) -> tuple[str, ...]:
        return tuple(self.channels)

    @property
    def constants(self) -> Mapping[str, np.ndarray]:  # type: ignore[override]
        return {
            f"{channel}.{name}": value
            for channel, family in self.channels.items()
            for name, value in family.constants.items()
        }

    def with_constants(self, constants: Mapping[str, np.ndarray]) -> Self:
        merged = {**self.constants, **constants}
        return type(self)(
            **{
                channel: family.with_constants(
                    {name: merged[f"{channel}.{name}"] for name in family.constants}
                )
                for channel, family in self.channels.items()
            }
        )

    def check_constants(self) -> None:
        for family in self.channels.values():
            family.check_constants()

    def check_integrable(self) -> None:
        for family in self.channels.values():
            family.check_integrable()

    def with_inputs(self, count: int) -> Family:
        if count != self._inputs[-1].stop:
            raise ValueError(
                f"y has {count} components on its last axis, but the channels "
                f"{', '.join(self.channels)} take {self._inputs[-1].stop}"
            )
        return self

    def _each(self, cells: np.ndarray) -> Iterator[tuple[Family, np.ndarray]]:
        return zip(self.channels.values(), (cells[..., own] for own in self._cells), strict=True)

    def _points(self, point: Point) -> list[Point]:
        each = zip(self._each(point.cells), self._constants, strict=True)
        points = [
            Point(family, cells, point.constants[..., own], partial(_rest_of, point, places))
            for ((family, cells), own), places in zip(each, self._cells, strict=True)
        ]
        if point.spread is not None:
            for one, spread in zip(points, np.split(point.spread, len(points), -1), strict=True):
                one.spread = spread
        return points

    def _joined(self, point: Point, function: Callable[[Point], np.ndarray]) -> np.ndarray:
        parts = map(function, self._points(point))
        return _side_by_side([_with_cells(x, x.ndim == point.cells.ndim) for x in parts])

    def _by_channel(self, given: Mapping[str, Any], what: str) -> list[tuple[Family, Any]]:
        if given.keys() != self.channels.keys():
            raise ValueError(
                f"{what} must name the channels {list(self.channels)}, not {list(given)}"
            )
        return [(family, given[name]) for name, family in self.channels.items()]

    def read_anchor(self, anchor: Any) -> tuple[Family, np.ndarray]:
        if not isinstance(anchor, Mapping):
            return super().read_anchor(anchor)
        parts = self._by_channel(anchor, "anchor")
        return self, _side_by_side([family.read_anchor(part)[1] for family, part in parts])

    def _read_param(self, value: Any, name: str) -> Any:
        if not isinstance(value, Mapping):
            raise TypeError(f"{name} must be a dict of that channel's parameters")
        return dict(value)

    def cells_of(self, **params: Any) -> np.ndarray:
        parts = self._by_channel(params, "the parameters")
        return _side_by_side([family.member(own).cells for family, own in parts])

    def params_at(self, point: Point) -> Params:
        return {
            name: own.params for name, own in zip(self.channels, self._points(point), strict=True)
        }

    def params_of_natural(self, theta: np.ndarray) -> Params:
        parts = (family.params_of_natural(own) for family, own in self._each(theta))
        return dict(zip(self.channels, parts, strict=True))

    def natural_at(self, point: Point) -> np.ndarray:
        return self._joined(point, lambda own: own.family.natural_at(own))

    def mean_at(self, point: Point) -> np.ndarray:
        return self._joined(point, lambda own: own.family.mean_at(own))

    def variance_at(self, point: Point) -> np.ndarray:
        return self._joined(point, lambda own: own.family.variance_at(own))

    def band_at(self, point: Point, size: np.ndarray, q: float) -> np.ndarray:
        return self._joined(point, lambda own: own.family.band_at(own, size, q))

    def centres_at(self, point: Point) -> np.ndarray:
        def centres(own: Point) -> np.ndarray:
            found = own.family.centres_at(own)
            shape = (*own.cells.shape[:-1], own.family.kernel.inputs)
            return np.full(shape, np.nan) if found is None else found

        return self._joined(point, centres)

    def _each_input(self, y: np.ndarray) -> Iterator[tuple[Family, np.ndarray]]:
        return zip(self.channels.values(), (y[..., own] for own in self._inputs), strict=True)

    def as_drawn(self, y: np.ndarray) -> np.ndarray:
        return _side_by_side([family.as_drawn(own) for family, own in self._each_input(y)])

    def outcomes(self, y: np.ndarray) -> np.ndarray:
        parts = (family.outcomes(own) for family, own in self._each_input(y))
        return _side_by_side([_with_cells(part, part.ndim == y.ndim) for part in parts])

    def errors_at(self, point: Point, y: np.ndarray, n: np.ndarray) -> np.ndarray:
        each = zip(self._points(point), self._each_input(y), strict=True)
        return _side_by_side([family.errors_at(own, x, n) for own, (family, x) in each])

    def forecast_mean(self, plug_in: np.ndarray, of_paths: np.ndarray) -> np.ndarray:
        members = self.channels.values()
        widths = [family.outcomes(np.zeros(family.kernel.inputs)).size for family in members]
        each = zip(self._each_input(of_paths), _slices(widths), strict=True)
        return _side_by_side(
            [family.forecast_mean(plug_in[..., own], drawn) for (family, drawn), own in each]
        )

    def information_at(self, point: Point) -> np.ndarray:
        blocks = [(own.family, own.family.information_at(own)) for own in self._points(point)]
        return _block_diagonal([x[..., None, None] if f.is_scalar else x for f, x in blocks])

    def law_at(self, point: Point, n: np.ndarray, size: np.ndarray | None) -> Law:
        return self._joint([own.family.law_at(own, n, size) for own in self._points(point)])

    def wide_law_at(self, point: Point, n: np.ndarray) -> Law:
        return self._joint([own.family.wide_law_at(own, n) for own in self._points(point)])

    def wide_variance_at(self, point: Point) -> np.ndarray:
        return self._joined(point, lambda own: own.family.wide_variance_at(own))

    def wide_band_at(self, point: Point, size: np.ndarray, q: float) -> np.ndarray:
        return self._joined(point, lambda own: own.family.wide_band_at(own, size, q))

    @property
    def spreads(self) -> list[Spread]:
        return [family.spread for family in self.channels.values()]

    @property
    def spread_kernel(self) -> kernel_spreads.Spread:
        *heads, last = self.channels.values()
        joint = last.spread_kernel
        for head in reversed(heads):
            joint = kernel_spreads.side_by_side(head.kernel, head.spread_kernel, joint)
        return joint

    def off_edge(self, cells: np.ndarray, size: Any, count: Any) -> tuple[Any, np.ndarray]:
        moved = [family.off_edge(own, size, count) for family, own in self._each(cells)]
        families, parts = zip(*moved, strict=True)
        channels = dict(zip(self.channels, families, strict=True))
        return type(self)(**channels), _side_by_side([*parts])

    def _joint(self, each: list[Law]) -> Law:
        laws = list(zip((family.is_vector for family in self.channels.values()), each, strict=True))

        def chance(side: str, y: np.ndarray) -> np.ndarray:
            y = np.broadcast_to(y, (*np.shape(y)[:-1], self._inputs[-1].stop))
            return _side_by_side(
                [
                    _with_cells(getattr(law, side)(y[..., own if vector else own.start]), vector)
                    for (vector, law), own in zip(laws, self._inputs, strict=True)
                ]
            )

        return Law(
            lambda y: chance("cdf", y),
            lambda y: chance("sf", y),
            lambda q: _side_by_side([_with_cells(law.quantile(q), vector) for vector, law in laws]),
        )

    def contains(self, cells: np.ndarray) -> np.ndarray:
        return np.all([family.contains(own) for family, own in self._each(cells)], axis=0)

    @property
    def cell_ranges(self) -> np.ndarray:
        return np.vstack([family.cell_ranges for family in self.channels.values()])

    def centred(self, moments: np.ndarray) -> np.ndarray:
        return _side_by_side([family.centred(own) for family, own in self._each(moments)])

    def uncentred(self, cells: np.ndarray) -> np.ndarray:
        return _side_by_side([family.uncentred(own) for family, own in self._each(cells)])

    @property
    def rank(self) -> int:
        return sum(family.rank for family in self.channels.values())

    def free_directions(self, cells: np.ndarray) -> np.ndarray:
        return _block_diagonal([family.free_directions(own) for family, own in self._each(cells)])

    def guess_constants(self, mean: np.ndarray, variance: np.ndarray) -> Params:
        return {
            f"{channel}.{name}": guess
            for (channel, family), own in zip(self.channels.items(), self._cells, strict=True)
            for name, guess in family.guess_constants(mean[..., own], variance[..., own]).items()
        }

    def components(self, count: int) -> list[Any]:
        return [f for f in self.channels.values() for _ in range(getattr(f, "size", 1))]

    def _arguments(self) -> Params:
        return dict(self.channels)

    def __repr__(self) -> str:
        return f"Product({', '.join(f'{name}={f!r}' for name, f in self.channels.items())})"
