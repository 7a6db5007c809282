"""Exponential smoothing with a trend and seasons, chosen and fitted per series. See docs/ets.md."""

from .components import Components
from .fitting import Options, fit
from .result import EtsFit as Fit
from .structures import MODELS

__all__ = ["MODELS", "Components", "Fit", "Options", "fit"]
