"""Dates written as 2024-01-31, which is how most tables hold them."""

import numpy as np

from .jit import inline, kernel
from .traversal.memory import start_of, words

WIDTH = 10
_ZERO, _DASH = ord("0"), ord("-")


@inline
def _number(text: np.ndarray, start: int, stop: int) -> int:
    """The number that these digits spell, or −1 if they are not all digits."""
    number = 0
    for place in range(start, stop):
        digit = text[place] - _ZERO
        if digit < 0 or digit > 9:
            return -1
        number = 10 * number + digit
    return number


@inline
def _first_day(months: int) -> int:
    """Of the month that is so many after January of the year 0, in days since 1970."""
    # Years that begin in March end with their leap day, and have 153 days in every five months.
    year, month = (months - 2) // 12, (months - 2) % 12
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - 719_468


@kernel
def read(text: np.ndarray, stride: int, days: np.ndarray) -> bool:
    """Days since 1970 from `WIDTH` bytes at every `stride`. False unless all are such dates."""
    known, first, length = 0, 0, 0
    for row in range(len(days)):
        at = row * stride
        # Most rows are in the month of the row before, and its eight bytes are one word.
        if words(start_of(text) + at)[0] != known:
            year, month = _number(text, at, at + 4), _number(text, at + 5, at + 7)
            if year < 0 or not 1 <= month <= 12 or text[at + 4] != _DASH or text[at + 7] != _DASH:
                return False
            known, first = words(start_of(text) + at)[0], _first_day(12 * year + month - 1)
            length = _first_day(12 * year + month) - first
        day = _number(text, at + 8, at + WIDTH)
        if not 1 <= day <= length:
            return False
        days[row] = first + day - 1
    return True
