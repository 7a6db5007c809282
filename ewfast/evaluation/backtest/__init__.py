"""Forecasting the past: at each origin, fit on earlier data only and compare with what came."""

from .result import Backtest
from .run import backtest

__all__ = ["Backtest", "backtest"]
