"""Times `fit` of every family, and the Student t `loglik`, beside the fastest peers.

    python benchmarks/family_fits.py [WORD ...]

The peers are SciPy's `fit`, which gives no errors, and iminuit on a Numba loop, started from the true
values. A peer counts only if it comes within 0.01 of our log-likelihood. Compilation is not timed.
"""

from collections.abc import Callable
from functools import partial
from math import cos, erfc, exp, inf, lgamma, log, log1p, pi
from typing import Any

import numba
import numpy as np
import verosim as vs
from families import FAMILIES
from harness import header, race, wanted
from iminuit import Minuit
from scipy import stats

REAL, POSITIVE, UNIT = (-inf, inf), (1e-9, inf), (1e-9, 1 - 1e-9)
# The arguments that are never fitted.
GIVEN = {"Binomial": [40], "BetaBinomial": [40], "GenPareto": [0]}
jit = partial(numba.njit, fastmath=True, error_model="numpy")

# True values, limits, a row's log-density less its constant, and that constant.
LOOPS: dict[str, tuple[Any, ...]] = {
    "Normal": (
        (3, 2),
        (REAL, POSITIVE),
        lambda x, p: -0.5 * ((x - p[0]) / p[1]) ** 2,
        lambda p: -log(p[1] * (2 * pi) ** 0.5),
    ),
    "Exponential": ((0.5,), (POSITIVE,), lambda x, p: -p[0] * x, lambda p: log(p[0])),
    "Gamma": (
        (2.5, 0.5),
        (POSITIVE,) * 2,
        lambda x, p: (p[0] - 1) * log(x) - p[1] * x,
        lambda p: p[0] * log(p[1]) - lgamma(p[0]),
    ),
    "LogNormal": (
        (1, 0.5),
        (REAL, POSITIVE),
        lambda x, p: -0.5 * ((log(x) - p[0]) / p[1]) ** 2 - log(x),
        lambda p: -log(p[1] * (2 * pi) ** 0.5),
    ),
    "Weibull": (
        (1.7, 10),
        (POSITIVE,) * 2,
        lambda x, p: (p[0] - 1) * log(x / p[1]) - exp(p[0] * log(x / p[1])),
        lambda p: log(p[0] / p[1]),
    ),
    "Beta": (
        (2.3, 5.1),
        (POSITIVE,) * 2,
        lambda x, p: (p[0] - 1) * log(x) + (p[1] - 1) * log(1 - x),
        lambda p: lgamma(p[0] + p[1]) - lgamma(p[0]) - lgamma(p[1]),
    ),
    "StudentT": (
        (5, 1, 2),
        (POSITIVE, REAL, POSITIVE),
        lambda x, p: -(p[0] + 1) / 2 * log(1 + ((x - p[1]) / p[2]) ** 2 / p[0]),
        lambda p: lgamma(p[0] / 2 + 0.5) - lgamma(p[0] / 2) - log(p[2] * (pi * p[0]) ** 0.5),
    ),
    "Cauchy": (
        (3, 2),
        (REAL, POSITIVE),
        lambda x, p: -log(1 + ((x - p[0]) / p[1]) ** 2),
        lambda p: -log(pi * p[1]),
    ),
    "Laplace": ((3, 2), (REAL, POSITIVE), lambda x, p: -abs(x - p[0]) / p[1], lambda p: -log(2 * p[1])),
    "Logistic": (
        (3, 2),
        (REAL, POSITIVE),
        lambda x, p: (x - p[0]) / p[1] - 2 * log(1 + exp((x - p[0]) / p[1])),
        lambda p: -log(p[1]),
    ),
    "Gumbel": (
        (3, 2),
        (REAL, POSITIVE),
        lambda x, p: (p[0] - x) / p[1] - exp((p[0] - x) / p[1]),
        lambda p: -log(p[1]),
    ),
    "ChiSquared": (
        (7,),
        (POSITIVE,),
        lambda x, p: (p[0] / 2 - 1) * log(x) - x / 2,
        lambda p: -p[0] / 2 * log(2) - lgamma(p[0] / 2),
    ),
    "Bernoulli": ((0.3,), (UNIT,), lambda x, p: x * log(p[0] / (1 - p[0])), lambda p: log1p(-p[0])),
    "Binomial": ((0.3,), (UNIT,), lambda x, p: x * log(p[0] / (1 - p[0])), lambda p: 40 * log1p(-p[0])),
    "Poisson": ((6.5,), (POSITIVE,), lambda x, p: x * log(p[0]), lambda p: -p[0]),
    "NegativeBinomial": (
        (7.5, 2.5),
        (POSITIVE,) * 2,
        lambda x, p: lgamma(x + p[1]) - x * log1p(p[1] / p[0]),
        lambda p: -p[1] * log1p(p[0] / p[1]) - lgamma(p[1]),
    ),
    "GenPareto": (
        (2, 0.2),
        (POSITIVE, REAL),
        lambda x, p: -(1 + 1 / p[1]) * log(max(1 + p[1] * x / p[0], 1e-300)),
        lambda p: -log(p[0]),
    ),
    "GEV": (
        (3, 2, 0.2),
        (REAL, POSITIVE, REAL),
        lambda x, p: (w := -log(max(1 + p[2] * (x - p[0]) / p[1], 1e-30)) / p[2]) * (1 + p[2]) - exp(w),
        lambda p: -log(p[1]),
    ),
    "LogLogistic": (
        (3, 10),
        (POSITIVE,) * 2,
        lambda x, p: (p[0] - 1) * (y := log(x / p[1])) - 2 * log(1 + exp(p[0] * y)),
        lambda p: log(p[0] / p[1]),
    ),
    "InverseGaussian": (
        (2, 5),
        (POSITIVE,) * 2,
        lambda x, p: -0.5 * p[1] * (x / p[0] - 1) ** 2 / x,
        lambda p: 0.5 * log(p[1]),
    ),
    "SkewNormal": (
        (3, 2, 2),
        (REAL, POSITIVE, REAL),
        lambda x, p: log(erfc((z := (x - p[0]) / p[1]) * p[2] * -(0.5**0.5)) + 1e-300) - 0.5 * z * z,
        lambda p: -log(p[1]),
    ),
    "BetaBinomial": (
        (0.3, 10),
        (UNIT, POSITIVE),
        lambda x, p: lgamma(x + p[0] * p[1]) + lgamma(40 - x + (1 - p[0]) * p[1]),
        lambda p: lgamma(p[1]) - lgamma(40 + p[1]) - lgamma(p[0] * p[1]) - lgamma((1 - p[0]) * p[1]),
    ),
    "VonMises": (
        (1, 3),
        (REAL, POSITIVE),
        lambda x, p: p[1] * cos(x - p[0]),
        lambda p: -log(sum([(p[1] / 2) ** (2 * k) / exp(2 * lgamma(k + 1)) for k in range(30)])),
    ),
}


def by_scipy(law: Any, convert: Callable[..., Any] | None = None, **fixed: float) -> Callable[[Any], Any]:
    """SciPy's fit, giving our arguments."""
    return lambda x: convert(*law.fit(x, **fixed)) if convert else law.fit(x)


SCIPY = {
    "Normal": by_scipy(stats.norm),
    "Uniform": by_scipy(stats.uniform, lambda low, width: (low, low + width * (1 + 1e-15))),
    "Exponential": by_scipy(stats.expon, lambda _, scale: [1 / scale], floc=0),
    "Gamma": by_scipy(stats.gamma, lambda a, _, scale: (a, 1 / scale), floc=0),
    "LogNormal": by_scipy(stats.lognorm, lambda s, _, scale: (log(scale), s), floc=0),
    "Weibull": by_scipy(stats.weibull_min, lambda k, _, scale: (k, scale), floc=0),
    "Beta": by_scipy(stats.beta, lambda a, b, *_: (a, b), floc=0, fscale=1),
    "Laplace": by_scipy(stats.laplace),
    "Logistic": by_scipy(stats.logistic),
    "Gumbel": by_scipy(stats.gumbel_r),
    "GenPareto": by_scipy(stats.genpareto, lambda shape, _, scale: (scale, shape), floc=0),
    "GEV": by_scipy(stats.genextreme, lambda c, loc, scale: (loc, scale, -c)),
    "LogLogistic": by_scipy(stats.fisk, lambda k, _, scale: (k, scale), floc=0),
    "InverseGaussian": by_scipy(stats.invgauss, lambda mu, _, scale: (mu * scale, scale), floc=0),
    "SkewNormal": by_scipy(stats.skewnorm, lambda shape, loc, scale: (loc, scale, shape)),
    "VonMises": by_scipy(stats.vonmises, lambda kappa, mu, _: (mu, kappa), fscale=1),
}


def summed(row: Any, constant: Any, size: int) -> Any:
    """A compiled log-likelihood, threaded where that pays."""
    row, constant = jit(row), jit(constant)

    def total(x: Any, p: Any) -> Any:
        value = 0.0
        for i in numba.prange(len(x)):
            value += row(x[i], p)
        return value + len(x) * constant(p)

    return jit(total, parallel=size > 1000)


def by_minuit(name: str, x: Any) -> Callable[[], Any]:
    start, limits, row, constant = LOOPS[name]
    loglik = summed(row, constant, len(x))

    def fit() -> Any:
        minuit = Minuit(lambda p: -loglik(x, tuple(p)), start)
        minuit.errordef, minuit.limits, minuit.strategy = 0.5, limits, 0
        return minuit.migrad().hesse().values

    return fit


def compare_fits(name: str, size: int) -> None:
    work = f"fit {name}, {size:,} rows"
    if not wanted(work):
        return
    x = FAMILIES[name][0].sample(size, seed=1)
    model = getattr(vs, name)(*GIVEN.get(name, []))
    fit = vs.fit(model, x)
    peers = {"iminuit + Numba": by_minuit(name, x)} if name in LOOPS else {}
    peers |= {"SciPy": partial(SCIPY[name], x)} if name in SCIPY else {}
    agreeing = {
        label: peer
        for label, peer in peers.items()
        if model.fix(dict(zip(fit.params, peer(), strict=True))).loglik(x) > fit.loglik - 0.01
    }
    race(
        work,
        lambda: vs.fit(model, x).errors,
        agreeing or peers,
        goal=10 if (name, size) == ("Weibull", 300_000) else 1,
    )


def compare_loglik(size: int, goal: float) -> None:
    work = f"loglik StudentT, {size:,} rows"
    if not wanted(work):
        return
    import jax

    jax.config.update("jax_enable_x64", True)
    dist, (_, _, row, constant), truth = FAMILIES["StudentT"][0], LOOPS["StudentT"], (5.0, 1.0, 2.0)
    x = dist.sample(size, seed=1)
    on_device, offset = jax.numpy.asarray(x), size * constant(truth)
    traced = jax.jit(lambda x: -3 * jax.numpy.log(1 + (x - 1) ** 2 * 0.05).sum())
    peers = {
        "Numba": partial(summed(row, constant, size), x, truth),
        "JAX": lambda: float(traced(on_device)) + offset,
        "NumPy": lambda: -3 * np.log1p((x - 1) ** 2 * 0.05).sum() + offset,
    }
    for peer in peers.values():
        np.testing.assert_allclose(peer(), dist.loglik(x), rtol=1e-11)
    race(work, partial(dist.loglik, x), peers, goal)


if __name__ == "__main__":
    header()
    compare_loglik(700, goal=2)
    compare_loglik(1_300_000, goal=3)
    for name in FAMILIES:
        for size in (30, 3000, 300_000):
            compare_fits(name, size)
