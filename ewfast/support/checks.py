"""Checks of arguments, with errors that name the argument, the place and the remedy."""

import math
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from ewfast_kernels import limits

from .errors import BadArgument, InputError, Option
from .libraries import is_chunked, is_resident


def in_memory(value: Any, name: str) -> None:
    """Refuse to load silently what may not fit in memory, or to copy it from a GPU."""
    if is_chunked(value):
        raise TypeError(
            f"{name} is held by Dask, which this call does not support; only ew.fit and the verbs "
            "of a Model or of a lazy fit do. If the data fit in memory, compute them first"
        )
    if is_resident(value):
        raise ValueError(
            f"{name} is on a GPU, which this call does not support; copy it to the host"
        )


def real_array(value: Any, name: str) -> np.ndarray:
    """`value` as an array that the kernels can read, with NaN for None and masked entries.

    Native floats, integers and booleans are not copied.
    """
    if type(value) is not np.ndarray:
        if isinstance(value, np.ma.MaskedArray):
            return np.where(np.ma.getmaskarray(value), np.nan, real_array(value.data, name))
        in_memory(value, name)
        try:
            value = np.asarray(value)
        except ValueError:
            raise ValueError(f"{name} has rows of different lengths; pad them with NaN") from None
    dtype = value.dtype
    if dtype.kind in "biuf":
        if dtype.kind == "f" and dtype.itemsize not in (4, 8):
            return value.astype(np.float64)
        return value if dtype.isnative else value.astype(dtype.newbyteorder("="))
    if dtype.kind == "O":
        odd = (x for x in value.flat if not (x is None or isinstance(x, numbers.Number | np.bool_)))
        odd_one = next(odd, None)
        if odd_one is None and not any(isinstance(x, complex) for x in value.flat):
            return value.astype(np.float64)
        dtype = type(odd_one or 1j).__name__
    raise TypeError(f"{name} must hold real numbers, not {dtype}")


def floats(value: Any, name: str) -> np.ndarray:
    """A private, read-only float64 copy."""
    array = real_array(value, name).astype(np.float64)
    array.flags.writeable = False
    return array


def require(holds: Any, values: Any, name: str, rule: str) -> None:
    """Raise unless `holds` everywhere. `values` has its shape, and perhaps a last axis more."""
    if not np.all(holds):
        index = tuple(int(i) for i in np.unravel_index(np.argmin(holds), np.shape(holds)))
        place = f" at index {index[0] if len(index) == 1 else index}" if index else ""
        fields = {"name": Option(name), "rule": rule, "value": np.squeeze(values[index])}
        raise BadArgument("{name} must be {rule}, but is {value}" + place, index=index, **fields)


def whole(value: Any, name: str, least: float = 0, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not least <= int(value) <= most:
        limit = f"at least {least}" if int(value) < least else f"at most {most:,}"
        raise InputError(f"{{name}} must be {limit}, not {value}", name=Option(name))
    return int(value)


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(value: Any, name: str, allowed: Iterable[str]) -> None:
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")


def probability(value: Any, name: str) -> np.ndarray:
    array = floats(value, name)
    require((array >= 0) & (array <= 1), array, name, "between 0 and 1")
    return array


def tails(level: Any) -> tuple[float, float]:
    """The two probabilities that bound a central interval of `level` percent."""
    if not isinstance(level, numbers.Real):
        raise TypeError(f"level must be a number, not {level!r}")
    if not 1 <= float(level) < 100:
        raise ValueError(f"level is a percentage from 1 to below 100, such as 95, not {level}")
    return (100 - float(level)) / 200, (100 + float(level)) / 200


def deviations(level: Any) -> float:
    """How many standard deviations a Gaussian interval of `level` percent reaches each way."""
    from statistics import NormalDist  # slow to import

    return NormalDist().inv_cdf(tails(level)[1])


def several(value: Any) -> list[Any]:
    """The items of an argument that may also be a single one. Text is single."""
    return list(value) if np.iterable(value) and not isinstance(value, str) else [value]


def levels(level: Any) -> tuple[Any, ...]:
    """None, one percentage or several, as a tuple."""
    if isinstance(level, numbers.Real | str):
        return (level,)
    return tuple(() if level is None else level)


def fits_in_memory(n_bytes: float, what: str) -> None:
    """Refuse at once what the system would grant on credit and kill the process for later."""
    if n_bytes > limits.memory():
        raise MemoryError(
            f"{what} would take {n_bytes / 1e9:,.1f} GB, and this machine or container has "
            f"{limits.memory() / 1e9:,.1f} GB; work on fewer series or steps at a time"
        )
