"""Exponentially weighted filtering, prediction and smoothing for the exponential family."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ewfast_kernels.threads import get_num_threads, set_num_threads

from .estimate import Estimate
from .families import (
    Bernoulli,
    Beta,
    Binomial,
    Categorical,
    Dirichlet,
    Exponential,
    Family,
    Gamma,
    Gaussian,
    GaussianMean,
    GaussianVariance,
    Lognormal,
    Multinomial,
    MultivariateGaussian,
    NegativeBinomial,
    Pareto,
    Poisson,
    Product,
    VonMises,
)
from .forecast import Forecast
from .model import Model
from .score import Score
from .stream import Stream

if TYPE_CHECKING:
    from . import baselines, chunked, ets, reference
    from .containers.panel import Panel
    from .fitting.backtest import Backtest, backtest
    from .fitting.fit import fit
    from .fitting.monte_carlo import monte_carlo
    from .fitting.result import Fit
    from .fitting.study import Study
    from .outliers import Outliers
    from .regression import Regression
    from .robust import Huber, MEstimator, PseudoHuber, Quantile
    from .storage import load, save

__version__ = "0.1.0"

# Imported on first use, to keep start-up short. A name that maps to itself is a submodule.
_LAZY = {
    "Huber": "robust",
    "MEstimator": "robust",
    "Outliers": "outliers",
    "PseudoHuber": "robust",
    "Quantile": "robust",
    "Regression": "regression",
    "baselines": "baselines",
    "chunked": "chunked",
    "Backtest": "fitting.backtest",
    "backtest": "fitting.backtest",
    "Fit": "fitting.result",
    "Study": "fitting.study",
    "ets": "ets",
    "fit": "fitting.fit",
    "monte_carlo": "fitting.monte_carlo",
    "Panel": "containers.panel",
    "load": "storage",
    "reference": "reference",
    "save": "storage",
}

__all__ = [
    "Backtest",
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Dirichlet",
    "Estimate",
    "Exponential",
    "Family",
    "Fit",
    "Forecast",
    "Gamma",
    "Gaussian",
    "GaussianMean",
    "GaussianVariance",
    "Huber",
    "Lognormal",
    "MEstimator",
    "Model",
    "Multinomial",
    "MultivariateGaussian",
    "NegativeBinomial",
    "Outliers",
    "Panel",
    "Pareto",
    "Poisson",
    "Product",
    "PseudoHuber",
    "Quantile",
    "Regression",
    "Score",
    "Stream",
    "Study",
    "VonMises",
    "backtest",
    "baselines",
    "chunked",
    "ets",
    "fit",
    "get_num_threads",
    "load",
    "monte_carlo",
    "reference",
    "save",
    "set_num_threads",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'ewfast' has no attribute {name!r}")
    module = import_module(f".{_LAZY[name]}", __name__)
    return module if _LAZY[name] == name else getattr(module, name)


def __dir__() -> list[str]:
    return __all__
