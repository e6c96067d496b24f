"""The families. An argument is a number (fixed), left out (free) or an expression."""

from __future__ import annotations

from typing import Self

from verosim._base._errors import ModelError
from verosim._models._expression import Argument
from verosim._models._model import Distribution

__all__ = [
    "GEV",
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Cauchy",
    "ChiSquared",
    "Exponential",
    "Gamma",
    "GenPareto",
    "Gumbel",
    "InverseGaussian",
    "Laplace",
    "LogLogistic",
    "LogNormal",
    "Logistic",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "SkewNormal",
    "StudentT",
    "Uniform",
    "VonMises",
    "Weibull",
]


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


def _pace(family: str, rate: Argument, scale: Argument) -> tuple[str, dict[str, Argument]]:
    """The variant of a family that takes a rate or a scale, and that argument."""
    if scale is None:
        return family, {"rate": rate}
    if rate is not None:
        raise ModelError(f"{family} was given both rate and scale; give one, since scale is 1 / rate")
    return f"{family}/scale", {"scale": scale}


class Exponential(Distribution):
    """The exponential law of mean `1 / rate`. `scale` may stand for `1 / rate`.

    >>> vs.Exponential(rate=2).logsf(3), vs.Exponential(scale=2).logsf(3)
    (-6.0, -1.5)
    """

    __slots__ = ()

    def __new__(cls, *, rate: Argument = None, scale: Argument = None) -> Self:
        family, pace = _pace("Exponential", rate, scale)
        return cls._of(family, **pace)


class Gamma(Distribution):
    """The gamma law of mean `shape / rate`. `scale` may stand for `1 / rate`.

    >>> round(vs.Gamma(3, rate=2).cdf(1.5), 6)
    0.57681
    """

    __slots__ = ()

    def __new__(cls, shape: Argument = None, *, rate: Argument = None, scale: Argument = None) -> Self:
        family, pace = _pace("Gamma", rate, scale)
        return cls._of(family, shape=shape, **pace)


class LogNormal(Distribution):
    """The law of `exp(y)`, where `y` is normal with mean `mu` and standard deviation `sigma`.

    >>> round(vs.LogNormal(1, 0.5).ppf(0.5), 6)
    2.718282
    """

    __slots__ = ()

    def __new__(cls, mu: Argument = None, sigma: Argument = None) -> Self:
        return cls._of("LogNormal", mu=mu, sigma=sigma)


class Weibull(Distribution):
    """The Weibull law, whose upper tail is `exp(-(x / scale) ** shape)`.

    >>> round(vs.Weibull(2, 10).logsf(30), 10)
    -9.0
    """

    __slots__ = ()

    def __new__(cls, shape: Argument = None, scale: Argument = None) -> Self:
        return cls._of("Weibull", shape=shape, scale=scale)


class Beta(Distribution):
    """The beta law on [0, 1], of mean `a / (a + b)`.

    >>> round(vs.Beta(2, 1).cdf(0.5), 10)
    0.25
    """

    __slots__ = ()

    def __new__(cls, a: Argument = None, b: Argument = None) -> Self:
        return cls._of("Beta", a=a, b=b)


class StudentT(Distribution):
    """Student's t law, shifted by `mu` and scaled by `sigma`. At `df=inf` it is normal.

    >>> round(vs.StudentT(8, 0, 1).isf(0.025), 4)
    2.306
    """

    __slots__ = ()

    def __new__(cls, df: Argument = None, mu: Argument = None, sigma: Argument = None) -> Self:
        return cls._of("StudentT", df=df, mu=mu, sigma=sigma)


class Cauchy(Distribution):
    """The Cauchy law, whose quartiles are `loc - scale` and `loc + scale`.

    >>> round(vs.Cauchy(10, 2).ppf(0.75), 10)
    12.0
    """

    __slots__ = ()

    def __new__(cls, loc: Argument = None, scale: Argument = None) -> Self:
        return cls._of("Cauchy", loc=loc, scale=scale)


class Laplace(Distribution):
    """The Laplace law, whose density falls as `exp(-abs(x - loc) / scale)`.

    >>> vs.Laplace(3, 2).pdf(3)
    0.25
    """

    __slots__ = ()

    def __new__(cls, loc: Argument = None, scale: Argument = None) -> Self:
        return cls._of("Laplace", loc=loc, scale=scale)


class Logistic(Distribution):
    """The logistic law, whose lower tail is `1 / (1 + exp(-(x - loc) / scale))`.

    >>> round(vs.Logistic(0, 1).cdf(np.log(3)), 10)
    0.75
    """

    __slots__ = ()

    def __new__(cls, loc: Argument = None, scale: Argument = None) -> Self:
        return cls._of("Logistic", loc=loc, scale=scale)


class Gumbel(Distribution):
    """The Gumbel law of maxima, whose lower tail is `exp(-exp(-(x - loc) / scale))`.

    >>> vs.Gumbel(5, 2).logcdf(5)
    -1.0
    """

    __slots__ = ()

    def __new__(cls, loc: Argument = None, scale: Argument = None) -> Self:
        return cls._of("Gumbel", loc=loc, scale=scale)


class ChiSquared(Distribution):
    """The chi-squared law. `df` need not be whole.

    >>> round(vs.ChiSquared(1).isf(0.05), 4)
    3.8415
    """

    __slots__ = ()

    def __new__(cls, df: Argument = None) -> Self:
        return cls._of("ChiSquared", df=df)


class Bernoulli(Distribution):
    """The law that gives 1 with probability `p`, and else 0.

    >>> vs.Bernoulli(0.25).cdf(0)
    0.75
    """

    __slots__ = ()

    def __new__(cls, p: Argument = None) -> Self:
        return cls._of("Bernoulli", p=p)


class Binomial(Distribution):
    """The number of successes in `n` trials. `n` is a number or a column, and is never fitted.

    >>> round(vs.Binomial(100, 0.5).sf(56), 5)
    0.09667
    """

    __slots__ = ()

    def __new__(cls, n: Argument = None, p: Argument = None) -> Self:
        return cls._of("Binomial", n=n, p=p)


class Poisson(Distribution):
    """The Poisson law of mean `rate`.

    >>> vs.Poisson(3.1).ppf([0.05, 0.5, 0.95])
    array([1., 3., 6.])
    """

    __slots__ = ()

    def __new__(cls, rate: Argument = None) -> Self:
        return cls._of("Poisson", rate=rate)


class NegativeBinomial(Distribution):
    """Counts of mean `mu` and variance `mu + mu**2 / size`. At `size=inf` it is Poisson's law.

    >>> round(vs.NegativeBinomial(mu=3, size=1).pmf(0), 10)
    0.25
    """

    __slots__ = ()

    def __new__(cls, mu: Argument = None, size: Argument = None) -> Self:
        return cls._of("NegativeBinomial", mu=mu, size=size)


class GenPareto(Distribution):
    """The generalised Pareto law of values over the threshold `loc`, which must be given.

    The upper tail is `(1 + shape * (x - loc) / scale) ** (-1 / shape)`, so a positive shape is a heavy one.

    >>> round(vs.GenPareto(30, 5, 0.5).sf(40), 10)
    0.25
    """

    __slots__ = ()

    def __new__(cls, loc: Argument = None, scale: Argument = None, shape: Argument = None) -> Self:
        return cls._of("GenPareto", loc=loc, scale=scale, shape=shape)


class GEV(Distribution):
    """The generalised extreme value law of maxima. At `shape=0` it is Gumbel's.

    A positive shape is a heavy tail, so SciPy's `c` is `-shape`.

    >>> round(vs.GEV(10, 2, 0.5).logcdf(14), 10)
    -0.25
    """

    __slots__ = ()

    def __new__(cls, loc: Argument = None, scale: Argument = None, shape: Argument = None) -> Self:
        return cls._of("GEV", loc=loc, scale=scale, shape=shape)


class LogLogistic(Distribution):
    """The log-logistic law, whose lower tail is `1 / (1 + (x / scale) ** -shape)`.

    >>> round(vs.LogLogistic(2, 10).cdf(30), 10)
    0.9
    """

    __slots__ = ()

    def __new__(cls, shape: Argument = None, scale: Argument = None) -> Self:
        return cls._of("LogLogistic", shape=shape, scale=scale)


class InverseGaussian(Distribution):
    """Wald's law of first passage times, of mean `mu` and variance `mu**3 / shape`.

    >>> round(vs.InverseGaussian(1, 1).cdf(1), 6)
    0.668102
    """

    __slots__ = ()

    def __new__(cls, mu: Argument = None, shape: Argument = None) -> Self:
        return cls._of("InverseGaussian", mu=mu, shape=shape)


class SkewNormal(Distribution):
    """Azzalini's skew-normal law. A positive `shape` leans to the right, and at 0 it is normal.

    >>> round(vs.SkewNormal(0, 1, 1).cdf(0), 10)
    0.25
    """

    __slots__ = ()

    def __new__(cls, loc: Argument = None, scale: Argument = None, shape: Argument = None) -> Self:
        return cls._of("SkewNormal", loc=loc, scale=scale, shape=shape)


class BetaBinomial(Distribution):
    """Successes in `n` trials whose probability is beta, with `a = p * size` and `b = (1 - p) * size`.

    `n` is a number or a column, up to a million, and is never fitted. At `size=inf` it is binomial.

    >>> round(vs.BetaBinomial(9, 0.5, 2).pmf(3), 10)
    0.1
    """

    __slots__ = ()

    def __new__(cls, n: Argument = None, p: Argument = None, size: Argument = None) -> Self:
        return cls._of("BetaBinomial", n=n, p=p, size=size)


class VonMises(Distribution):
    """Von Mises's law of an angle in radians, about `mu` and with concentration `kappa`.

    Any real angle will do. Its tails, quantiles and draws are those of the turn from `mu - pi` to `mu + pi`.

    >>> round(vs.VonMises(0, 2).cdf(2 * np.pi), 10)
    0.5
    """

    __slots__ = ()

    def __new__(cls, mu: Argument = None, kappa: Argument = None) -> Self:
        return cls._of("VonMises", mu=mu, kappa=kappa)
