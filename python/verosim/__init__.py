"""Likelihood inference: write a model once, then fit it, test it, classify with it and simulate it."""

from verosim import _families
from verosim._core import __version__
from verosim._errors import DataError, FitError, ModelError
from verosim._estimate import Estimate
from verosim._expression import Expression, Param, col
from verosim._families import *  # noqa: F403
from verosim._fit import Fit
from verosim._fitting import fit
from verosim._functions import Minimum, Trace, minimize, mle
from verosim._model import Density, Distribution, Mixture, Model, MultivariateNormal
from verosim._observed import Censored, Histogram
from verosim._profile import Contour, Profile, Surface, surface
from verosim._ratio import Comparison, RatioTest, compare, lr_test
from verosim._regression import RegressionFit, regress
from verosim._summaries import BinomialTest, Description, binomtest, describe

__all__ = [
    "BinomialTest",
    "Censored",
    "Comparison",
    "Contour",
    "DataError",
    "Density",
    "Description",
    "Distribution",
    "Estimate",
    "Expression",
    "Fit",
    "FitError",
    "Histogram",
    "Minimum",
    "Mixture",
    "Model",
    "ModelError",
    "MultivariateNormal",
    "Param",
    "Profile",
    "RatioTest",
    "RegressionFit",
    "Surface",
    "Trace",
    "__version__",
    "binomtest",
    "col",
    "compare",
    "describe",
    "fit",
    "lr_test",
    "minimize",
    "mle",
    "regress",
    "surface",
]
__all__ += _families.__all__
