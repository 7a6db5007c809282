"""Past the Python wrappers of pandas and Polars, which cost more than the filter of a short column.

These are the only uses of their private names. Each ends in the public call that does the same,
for a version that has renamed them.
"""

import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np


def pandas_arrays(frame: Any) -> list[Any]:
    """Each column's values, not copied."""
    with suppress(AttributeError):
        manager = frame._mgr
        blocks = [block.values for block in manager.blocks]
        places = zip(manager.blknos.tolist(), manager.blklocs.tolist(), strict=True)
        return [blocks[k] if blocks[k].ndim == 1 else blocks[k][row] for k, row in places]
    return [x.to_numpy() if _is_real(x.dtype) else x.array for _, x in frame.items()]


def pandas_column(frame: Any, place: int) -> Any:
    with suppress(AttributeError):
        return frame._ixs(place, axis=1)
    return frame.iloc[:, place]


def is_one_array(frame: Any) -> bool:
    """Whether `to_numpy` gives a pandas frame's numbers at once."""
    with suppress(AttributeError):
        blocks = frame._mgr.blocks
        return len(blocks) == 1 and _is_real(blocks[0].dtype)
    return frame.dtypes.nunique() == 1 and _is_real(frame.dtypes.iloc[0])


def _is_real(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def pandas_series(array: np.ndarray, index: Any, name: Any) -> Any:
    pandas = sys.modules["pandas"]
    if isinstance(index, pandas.Index) and array.dtype.kind == "f":
        try:  # `suppress` would add a tenth to the whole call
            manager = pandas.core.internals.managers.SingleBlockManager.from_array(array, index)
            series = pandas.Series._from_mgr(manager, manager.axes)
            object.__setattr__(series, "_name", name)
            return series
        except AttributeError:
            pass
    return pandas.Series(array, index, name=name, copy=False)


def pandas_dated(array: np.ndarray, index: Any, columns: Any, place: int, dates: Any) -> Any:
    """A frame on `array`, which is not copied, with `dates` as the column at `place`."""
    pandas = sys.modules["pandas"]
    if index is not None:
        with suppress(ImportError):  # before pandas 3
            from pandas.api.internals import create_dataframe_from_blocks

            others = np.arange(array.shape[1])
            others[place:] += 1
            in_numpy = type(dates) is pandas.arrays.NumpyExtensionArray
            own = np.array(dates, ndmin=2) if in_numpy else dates.copy()
            blocks = [(array.T, others), (own, np.array([place]))]
            return create_dataframe_from_blocks(blocks, index, columns)
    frame = pandas.DataFrame(array, index, columns.delete(place), copy=False)
    frame.insert(place, columns[place], dates)
    return frame


def polars_columns_joined(frame: Any, places: Iterable[int]) -> Any:
    """The columns at `places`, which have one dtype, end to end. They are not copied."""
    polars = sys.modules["polars"]
    with suppress(AttributeError):
        whole, *others = map(frame._df.get_columns().__getitem__, places)
        for column in others:
            whole.append(column)
        return polars.Series._from_pyseries(whole)
    return polars.concat(map(frame.to_series, places))


def polars_addresses(frame: Any, places: Iterable[int]) -> tuple[list[int], Any]:
    """Where the columns at `places` lie, and what keeps that memory alive.

    They hold numbers, and no nulls. A column in several chunks is copied.
    """
    with suppress(AttributeError):
        columns = list(map(frame._df.get_columns().__getitem__, places))
        return [column.as_single_ptr() for column in columns], columns
    arrays = [frame.to_series(place).to_numpy() for place in places]
    return [array.ctypes.data for array in arrays], arrays


def polars_frame(flat: np.ndarray, names: list[str]) -> Any:
    """With columns that are equal slices of `flat`, which is not copied."""
    polars, count = sys.modules["polars"], len(flat) // max(len(names), 1)
    whole = polars.Series(flat)
    with suppress(AttributeError):
        cut, frame = whole._s.slice, polars.DataFrame()
        columns = [cut(k * count, count) for k in range(len(names))]
        for column, name in zip(columns, names, strict=True):
            column.rename(name)
        return frame._from_pydf(type(frame._df)(columns))
    return polars.DataFrame({name: whole.slice(k * count, count) for k, name in enumerate(names)})
