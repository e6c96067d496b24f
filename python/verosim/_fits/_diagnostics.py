"""How a fit was reached, and how well its estimates can be told apart."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from verosim._base._result import Report, Result, cell

if TYPE_CHECKING:
    from verosim._fits._fit import Fit

# The core's record of a search: its method, starts, evaluations and distance.
Search = tuple[str, int, int, float]

# With more estimates, the condition number would cost more than most fits do.
MAX_CONDITIONED = 2000
# Estimates that must add up to 1, or keep to a limit, vary less than this share across that tie.
TIED = 1e-2


def _condition(fit: Fit) -> float:
    """That of the correlations of the estimates that have errors, but for any exact ties between them."""
    if (root := fit._root()) is None:
        covariance = fit.cov
        errors = np.sqrt(np.diag(covariance))
        kept = np.flatnonzero((errors > 0) & (errors < math.inf))
        correlations = covariance[np.ix_(kept, kept)] / errors[kept] / errors[kept, None]
        sizes = np.sqrt(np.linalg.svd(correlations, compute_uv=False, hermitian=True))
    else:
        errors = np.hypot.reduce(root, axis=1, keepdims=True)
        kept = np.flatnonzero((errors > 0) & (errors < math.inf))
        sizes = np.linalg.svd(root[kept] / errors[kept], compute_uv=False)
    if not sizes.size:
        return 1.0
    ties = max(len(fit.params) - fit.dof, 0) + len(getattr(fit, "at_limit", ()))
    least = sizes[-1 - min(ties, int(np.count_nonzero(sizes < TIED * sizes[0])))]
    return float(sizes[0] / least) ** 2 if least > 1e-150 else math.inf


class Diagnostics(Result):
    """How a fit was reached.

    `method` is "closed form", "newton", "bfgs" or "nelder-mead"; Newton's method verifies the last two.
    `starts` counts the points that searches set out from, and `evaluations` those of the likelihood.
    `distance` is how far the last evaluation lay from the maximum, in standard errors. These four are None
    for a fit from a file that did not keep them.

    `condition` is the condition number of the estimates' correlations: 1 if they are independent, and
    large if the data can barely tell some apart. It is None for more than 2,000 estimates.

    >>> found = vs.fit(vs.Gamma(), [1.0, 2.0, 3.0, 5.0]).diagnostics
    >>> found.method, found.starts, found.distance < 1e-4, round(found.condition)
    ('newton', 1, True, 26)
    """

    _fields = ("method", "starts", "evaluations", "distance", "condition")

    method: str | None
    starts: int | None
    evaluations: int | None
    distance: float | None

    def __init__(self, search: Search | None, condition: float | None) -> None:
        self.method, self.starts, self.evaluations, self.distance = search or (None, None, None, None)
        self.condition = condition

    def _report(self) -> Report:
        labels = ("method", "starts", "evaluations", "distance, in errors", "condition number")
        values = self.to_dict().values()
        rows = [
            [label, cell(value, 3)] for label, value in zip(labels, values, strict=True) if value is not None
        ]
        notes = ["This fit has no record of the search."] * (self.method is None)
        return Report("How the fit was reached", (), rows, notes)


def diagnose(fit: Fit) -> Diagnostics:
    return Diagnostics(fit._search(), _condition(fit) if len(fit.params) <= MAX_CONDITIONED else None)
