"""Finding, classifying and removing outliers, in each series or across them."""

from .call import find_outliers
from .result import Outliers
from .shared import SharedOutliers

__all__ = ["Outliers", "SharedOutliers", "find_outliers"]
