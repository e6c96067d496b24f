"""Likelihood inference: write a model once, then fit it, test it, classify with it and simulate it."""

from verosim import _families
from verosim._core import __version__
from verosim._errors import DataError, FitError, ModelError
from verosim._expression import Expression, Param, col
from verosim._families import *  # noqa: F403
from verosim._model import Density, Distribution, Mixture, Model, MultivariateNormal
from verosim._observed import Censored, Histogram

__all__ = [
    "Censored",
    "DataError",
    "Density",
    "Distribution",
    "Expression",
    "FitError",
    "Histogram",
    "Mixture",
    "Model",
    "ModelError",
    "MultivariateNormal",
    "Param",
    "__version__",
    "col",
]
__all__ += _families.__all__
