"""Fits with seasons, covariates or partial pooling, the count model of `ew.fit(y)` among them."""

from .models import COUNTS
from .request import POOLS, fit_pooled, is_count_model
from .result import PooledFit

__all__ = ["COUNTS", "POOLS", "PooledFit", "fit_pooled", "is_count_model"]
