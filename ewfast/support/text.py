"""Long values, shortened for a repr or a message."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np


def as_keywords(values: Mapping[str, Any]) -> str:
    """Those that are not None, as in ``discount=0.9, anchor=[1. 2. 3. ... 7. 8. 9.]``."""
    with np.printoptions(threshold=6, precision=5):
        return ", ".join(f"{name}={value}" for name, value in values.items() if value is not None)


def first_few(items: Sequence[Any], show: Callable[[Any], str] = str, most: int = 5) -> str:
    """As in "a, b, c, d, e and 1,200 more"."""
    more = f" and {len(items) - most:,} more" * (len(items) > most)
    return ", ".join(map(show, items[:most])) + more
