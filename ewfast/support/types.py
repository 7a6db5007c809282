"""The types of public arguments. Frame libraries are optional, so only a type checker sees them."""

from collections.abc import Hashable, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, TypeVar

import numpy as np

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa
    import xarray as xr
    from numpy.typing import ArrayLike

# Results per step come in the container of y, so an editor can tell theirs from y's.
Y = TypeVar("Y", np.ndarray, "pd.DataFrame", "pd.Series", "pl.DataFrame", "xr.DataArray", Any)
Frame: TypeAlias = "pd.DataFrame | pl.DataFrame | pa.Table"
Values: TypeAlias = "ArrayLike | Mapping[Any, Any] | Frame | timedelta"  # by position or by label
PerSeriesResult: TypeAlias = Any  # a number, an array, or a column under the series' labels
Duration: TypeAlias = float | timedelta | np.timedelta64
# Steps, or "day", "week" or "year". A dict gives the number of harmonics of each.
Period: TypeAlias = float | str | Sequence[float | str] | Mapping[float | str, int | None] | None
Levels: TypeAlias = float | Sequence[float] | None  # percentages
Arrays: TypeAlias = dict[str, Any]  # the operands of a stage, by name


class DataOptions(TypedDict, total=False):
    """What every call that takes `y` also takes. See `Model`."""

    axis: Hashable
    exposure: "Values | None"
    weights: "Values | None"
    times: "Values | None"
    device: str | None


class FitDataOptions(DataOptions, total=False):
    """What a fit's `update` and `apply` take with `y`, where that kind of fit has a use for it."""

    x: Any


class EffectOptions(TypedDict, total=False):
    """What the verbs of a fit with effects take with `y`."""

    axis: Hashable
    x: Any
    exposure: "Values | None"
