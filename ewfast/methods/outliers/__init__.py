"""Finding, classifying and removing outliers, after Chen and Liu (1993)."""

from .procedure import find_outliers
from .result import Outliers

__all__ = ["Outliers", "find_outliers"]
