"""Likelihood inference: write a model once, then fit it, test it, classify with it and simulate it."""

from verosim import _families
from verosim._batch import Fits
from verosim._classifier import Classifier
from verosim._core import __version__
from verosim._errors import DataError, FitError, ModelError
from verosim._estimate import Estimate
from verosim._expression import Expression, Param, col
from verosim._families import *  # noqa: F403
from verosim._fit import Fit, LocalMaximum
from verosim._fitting import fit
from verosim._functions import Minimum, Trace, minimize, mle
from verosim._goodness import Goodness
from verosim._many import fit_many
from verosim._model import Density, Distribution, Mixture, Model, MultivariateNormal
from verosim._observed import Censored, Histogram
from verosim._profile import Contour, Profile, Surface, surface
from verosim._rates import Purity, Rate, Rates, Roc
from verosim._ratio import Comparison, RatioTest, compare, lr_test
from verosim._regression import RegressionFit, regress
from verosim._saving import load, save
from verosim._simulation import purity, roc, simulate
from verosim._summaries import BinomialTest, Description, binomtest, describe
from verosim._toys import toys

__all__ = [
    "BinomialTest",
    "Censored",
    "Classifier",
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
    "Fits",
    "Goodness",
    "Histogram",
    "LocalMaximum",
    "Minimum",
    "Mixture",
    "Model",
    "ModelError",
    "MultivariateNormal",
    "Param",
    "Profile",
    "Purity",
    "Rate",
    "Rates",
    "RatioTest",
    "RegressionFit",
    "Roc",
    "Surface",
    "Trace",
    "__version__",
    "binomtest",
    "col",
    "compare",
    "describe",
    "fit",
    "fit_many",
    "load",
    "lr_test",
    "minimize",
    "mle",
    "purity",
    "regress",
    "roc",
    "save",
    "simulate",
    "surface",
    "toys",
]
__all__ += _families.__all__
