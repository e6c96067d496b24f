"""Pictures of results. This package is imported on first use, since it needs matplotlib."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

try:
    from matplotlib.axes import Axes
except ImportError as error:
    raise ImportError(
        'plots need matplotlib: run pip install ".[plot]" in a clone of verosim, or pip install matplotlib'
    ) from error

from verosim._classify._chart import Chart
from verosim._classify._classifier import Classifier
from verosim._classify._rates import Roc
from verosim._fits._batch import Fits
from verosim._fits._fitting import ModelFit
from verosim._fits._functions import FunctionFit, Minimum, Trace
from verosim._fits._profile import Contour, Profile, Surface
from verosim._inference._ratio import RatioTest
from verosim._plot import _chart, _classes, _fits, _likelihood, _regression, _search, _studies
from verosim._plot._search import animate
from verosim._regression._fit import RegressionFit

__all__ = ["animate", "draw"]

_PAINTERS: dict[type, Callable[..., Axes]] = {
    Chart: _chart.chart,
    Classifier: _classes.classifier,
    Contour: _likelihood.contour,
    Fits: _studies.fits,
    FunctionFit: _likelihood.profiles,
    Minimum: _search.minimum,
    ModelFit: _fits.fit,
    Profile: _likelihood.profile,
    RatioTest: _studies.ratio_test,
    RegressionFit: _regression.regression,
    Roc: _classes.roc,
    Surface: _likelihood.surface,
    Trace: _search.trace,
}


def draw(result: object, ax: Axes | None, **options: Any) -> Axes:
    painter = next(_PAINTERS[cls] for cls in type(result).__mro__ if cls in _PAINTERS)
    if not isinstance(ax, Axes | None):
        raise TypeError(f"ax is {ax!r:.80}; it must be matplotlib axes, and options such as kind= go by name")
    known = list(inspect.signature(painter).parameters)[2:]
    for name in options.keys() - set(known):
        raise TypeError(f"this plot has no option {name!r}; its options are {', '.join(known) or 'none'}")
    return painter(result, ax, **options)
