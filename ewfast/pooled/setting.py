"""What all the series of a fit have in common."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data import Labels


class Setting(NamedTuple):
    model: str
    pool: str
    estimated: Sequence[str]  # the parameters that follow the coefficients in ψ
    absent: Sequence[str]  # the seasons that were tried, and that the data do not have
    has_exposure: bool
    mean: np.ndarray  # of the prior of ψ
    deviation: np.ndarray
    groups: Labels | None
    skips_negative: bool = False  # as `Data` does
