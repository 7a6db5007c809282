"""Keeping an array's memory while only views of it are in use."""

import numpy as np
from numba import types

from .lanes import register


def keep_alive(arrays: tuple[np.ndarray, ...]) -> None:
    """Numba frees an array after the last use of its name, and our views hold no reference.

    This is a use that costs nothing. In a loop, it holds the arrays until the loop ends.
    """


register(
    keep_alive,
    lambda _: types.none,
    lambda context, *_: context.get_dummy_value(),
    (types.BaseTuple,),
)
