"""The public face of each family. Its compiled mathematics is in `ewfast_kernels.families`."""

from .base import Family, family_of
from .counts import Bernoulli, Binomial, Categorical, Multinomial, NegativeBinomial, Poisson
from .gaussians import Gaussian, GaussianMean, GaussianVariance, Lognormal
from .multivariate import MultivariateGaussian
from .point import Point
from .positives import Exponential, Gamma, Pareto
from .product import Product
from .shares import Beta, Dirichlet
from .von_mises import VonMises

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Dirichlet",
    "Exponential",
    "Family",
    "Gamma",
    "Gaussian",
    "GaussianMean",
    "GaussianVariance",
    "Lognormal",
    "Multinomial",
    "MultivariateGaussian",
    "NegativeBinomial",
    "Pareto",
    "Point",
    "Poisson",
    "Product",
    "VonMises",
    "family_of",
]
