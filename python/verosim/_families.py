"""The families. An argument is a number (fixed), left out (free) or an expression."""

from __future__ import annotations

from typing import Self

from verosim._expression import Argument
from verosim._model import Distribution

__all__ = ["Normal", "Uniform"]


class Normal(Distribution):
    """The normal law of mean `mu` and standard deviation `sigma`.

    >>> round(vs.Normal(100, 15).sf(130), 5)
    0.02275
    """

    __slots__ = ()

    def __new__(cls, mu: Argument = None, sigma: Argument = None) -> Self:
        return cls._of("Normal", mu=mu, sigma=sigma)


class Uniform(Distribution):
    """The uniform law from `low` to `high`, ends included.

    >>> vs.Uniform(55, 75).ppf(0.25)
    60.0
    """

    __slots__ = ()

    def __new__(cls, low: Argument = None, high: Argument = None) -> Self:
        return cls._of("Uniform", low=low, high=high)
