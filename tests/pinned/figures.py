"""What is pinned of a result, how closely, and the data that cases are made from."""

import math
import zlib
from typing import NamedTuple

import numpy as np
import verosim as vs

# The share of its error by which an estimate or an error may move, and how far log L may.
TOLERANCE = 1e-6


class Near(NamedTuple):
    """A figure that may move a little. Any other must stay equal."""

    value: float
    tolerance: float


def stream(name):
    """NumPy's legacy generator, whose draws no release changes. So fits stay pinned if our samplers move."""
    return np.random.RandomState(zlib.crc32(name.encode()))


def rounded(values):
    """Without the last bits, which depend on the platform's `exp` and `log`."""
    return np.round(values, 6)


def relative(value, tolerance=TOLERANCE):
    return Near(float(value), tolerance * abs(value))


def of_fit(fit, tolerance=TOLERANCE):
    figures = {"log L": Near(fit.loglik, tolerance), "at bound": fit.at_bound, "maxima": len(fit.maxima)}
    # A fit that gives the same answer for much more work has also changed.
    figures["evaluations"] = relative(fit.diagnostics.evaluations, 0.1)
    for name, value in fit.params.items():
        error = fit.errors[name]
        unit = error if math.isfinite(error) else max(abs(value), 1)
        figures |= {name: Near(value, tolerance * unit), f"error of {name}": Near(error, tolerance * unit)}
    return figures


def fitting(model, data, **options):
    """The case of one fit."""

    def case():
        fit = vs.fit(model, data, **options)
        return of_fit(fit) | {"limits": len(fit.at_limit)}

    return case


def censored_above(values, limit):
    return vs.Censored.right(np.minimum(values, limit), values > limit)
