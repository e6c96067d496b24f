"""Regression from a formula. formulaic and pandas are imported on first use."""

from verosim._regression._fit import RegressionFit
from verosim._regression._regress import regress

__all__ = ["RegressionFit", "regress"]
