"""Likelihood inference: write a model once, then fit it, test it, classify with it and simulate it."""

from verosim._core import __version__
from verosim._errors import DataError, FitError, ModelError

__all__ = ["DataError", "FitError", "ModelError", "__version__"]
