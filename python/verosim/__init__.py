"""Likelihood inference: write a model once, then fit it, test it, classify with it and simulate it."""

from verosim._base._errors import DataError, FitError, ModelError
from verosim._base._estimate import Estimate, Interval
from verosim._classify._chart import Chart
from verosim._classify._classifier import Classifier
from verosim._classify._rates import Purity, Rate, Rates, Roc
from verosim._classify._simulation import purity, roc, simulate
from verosim._classify._training import Training
from verosim._core import __version__
from verosim._data._observed import Censored, Histogram
from verosim._fits._batch import Fits
from verosim._fits._diagnostics import Diagnostics
from verosim._fits._fit import Fit, LocalMaximum
from verosim._fits._fitting import fit
from verosim._fits._functions import Minimum, Trace, minimize, mle
from verosim._fits._goodness import Goodness
from verosim._fits._many import fit_many
from verosim._fits._profile import Contour, Profile, Surface, surface
from verosim._fits._toys import toys
from verosim._inference._best import Ranking, fit_best
from verosim._inference._ratio import Comparison, RatioTest, compare, lr_test
from verosim._inference._summaries import BinomialTest, Description, binomtest, describe
from verosim._models import _families
from verosim._models._expression import Expression, Param, col
from verosim._models._families import *  # noqa: F403
from verosim._models._linear import linear
from verosim._models._model import (
    Asinh,
    Categorical,
    Density,
    Distribution,
    Mixture,
    Model,
    MultivariateNormal,
)
from verosim._models._simultaneous import Simultaneous
from verosim._regression._fit import RegressionFit
from verosim._regression._regress import regress
from verosim._saving._files import load, save

__all__ = [
    "Asinh",
    "BinomialTest",
    "Categorical",
    "Censored",
    "Chart",
    "Classifier",
    "Comparison",
    "Contour",
    "DataError",
    "Density",
    "Description",
    "Diagnostics",
    "Distribution",
    "Estimate",
    "Expression",
    "Fit",
    "FitError",
    "Fits",
    "Goodness",
    "Histogram",
    "Interval",
    "LocalMaximum",
    "Minimum",
    "Mixture",
    "Model",
    "ModelError",
    "MultivariateNormal",
    "Param",
    "Profile",
    "Purity",
    "Ranking",
    "Rate",
    "Rates",
    "RatioTest",
    "RegressionFit",
    "Roc",
    "Simultaneous",
    "Surface",
    "Trace",
    "Training",
    "__version__",
    "binomtest",
    "col",
    "compare",
    "describe",
    "fit",
    "fit_best",
    "fit_many",
    "linear",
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
