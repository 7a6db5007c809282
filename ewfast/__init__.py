"""Exponentially weighted filtering, prediction and smoothing for the exponential family."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ewfast_kernels.threads import get_num_threads, set_num_threads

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
from .model.model import Model
from .model.stream import Stream
from .results.estimate import Estimate
from .results.forecast import Forecast
from .results.score import Score

if TYPE_CHECKING:
    from . import baselines, chunked, ets, reference
    from .data.panel import Panel
    from .evaluation.backtest import Backtest, backtest
    from .evaluation.contract import check_family
    from .evaluation.studies.monte_carlo import monte_carlo
    from .evaluation.studies.study import Study
    from .fitting.fit import fit
    from .fitting.mixed import MixedFit
    from .fitting.result import FamilyFit
    from .methods.outliers import Outliers, SharedOutliers
    from .methods.regression import Regression
    from .methods.robust import Huber, MEstimator, PseudoHuber, Quantile
    from .pooled import PooledFit
    from .results.fit import Fit
    from .storage.archive import load, save

__version__ = "0.2.0"

# Imported on first use, to keep start-up short. A name that maps to itself is a submodule.
_LAZY = {
    "Huber": "methods.robust",
    "MEstimator": "methods.robust",
    "Outliers": "methods.outliers",
    "PseudoHuber": "methods.robust",
    "Quantile": "methods.robust",
    "Regression": "methods.regression",
    "SharedOutliers": "methods.outliers",
    "baselines": "baselines",
    "chunked": "chunked",
    "Backtest": "evaluation.backtest",
    "backtest": "evaluation.backtest",
    "Fit": "results.fit",
    "FamilyFit": "fitting.result",
    "MixedFit": "fitting.mixed",
    "PooledFit": "pooled",
    "check_family": "evaluation.contract",
    "Study": "evaluation.studies.study",
    "ets": "ets",
    "fit": "fitting.fit",
    "monte_carlo": "evaluation.studies.monte_carlo",
    "Panel": "data.panel",
    "load": "storage.archive",
    "reference": "reference",
    "save": "storage.archive",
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
    "FamilyFit",
    "Fit",
    "Forecast",
    "Gamma",
    "Gaussian",
    "GaussianMean",
    "GaussianVariance",
    "Huber",
    "Lognormal",
    "MEstimator",
    "MixedFit",
    "Model",
    "Multinomial",
    "MultivariateGaussian",
    "NegativeBinomial",
    "Outliers",
    "Panel",
    "Pareto",
    "Poisson",
    "PooledFit",
    "Product",
    "PseudoHuber",
    "Quantile",
    "Regression",
    "Score",
    "SharedOutliers",
    "Stream",
    "Study",
    "VonMises",
    "backtest",
    "baselines",
    "check_family",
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
