"""Times `logpdf`, `cdf`, `ppf` and `sample` of every family beside the fastest of SciPy and NumPy.

    python benchmarks/families.py [WORD ...]

The peers are `scipy.stats`, and the bare formula in NumPy and `scipy.special`, which checks nothing.
"""

from functools import partial
from typing import Any

import numpy as np
import verosim as vs
from harness import header, race, wanted
from numpy import exp, expm1, log, log1p, pi
from scipy import special as sp
from scipy import stats

rng = np.random.Generator(np.random.SFC64(0))

# Ours, SciPy's, and then bare forms of logpdf, cdf, ppf and sample.
FAMILIES: dict[str, tuple[Any, ...]] = {
    "Normal": (
        vs.Normal(3, 2),
        stats.norm(3, 2),
        lambda x: (x - 3) ** 2 * -0.125 - 1.612085713764618,
        lambda x: sp.ndtr((x - 3) * 0.5),
        lambda p: sp.ndtri(p) * 2 + 3,
        partial(rng.normal, 3, 2),
    ),
    "Uniform": (
        vs.Uniform(55, 75),
        stats.uniform(55, 20),
        lambda x: np.where((x >= 55) & (x <= 75), -2.995732273553991, -np.inf),
        lambda x: np.clip((x - 55) * 0.05, 0, 1),
        lambda p: p * 20 + 55,
        partial(rng.uniform, 55, 75),
    ),
    "Exponential": (
        vs.Exponential(rate=0.5),
        stats.expon(0, 2),
        lambda x: x * -0.5 - 0.6931471805599453,
        lambda x: -expm1(x * -0.5),
        lambda p: log1p(-p) * -2,
        partial(rng.exponential, 2),
    ),
    "Gamma": (
        vs.Gamma(2.5, rate=0.5),
        stats.gamma(2.5, 0, 2),
        lambda x: 1.5 * log(x) - 0.5 * x - 2.0175508218727822,
        lambda x: sp.gammainc(2.5, x * 0.5),
        lambda p: sp.gammaincinv(2.5, p) * 2,
        partial(rng.gamma, 2.5, 2),
    ),
    "LogNormal": (
        vs.LogNormal(1, 0.5),
        stats.lognorm(0.5, 0, np.e),
        lambda x: ((y := log(x)) - 1) ** 2 * -2 - y - 0.22579135264472744,
        lambda x: sp.ndtr((log(x) - 1) * 2),
        lambda p: exp(sp.ndtri(p) * 0.5 + 1),
        lambda n: exp(rng.normal(1, 0.5, n)),
    ),
    "Weibull": (
        vs.Weibull(1.7, 10),
        stats.weibull_min(1.7, 0, 10),
        lambda x: 0.7 * (y := log(x * 0.1)) - exp(1.7 * y) - 1.7719568419318754,
        lambda x: -expm1(-((x * 0.1) ** 1.7)),
        lambda p: (-log1p(-p)) ** (1 / 1.7) * 10,
        lambda n: rng.standard_exponential(n) ** (1 / 1.7) * 10,
    ),
    "Beta": (
        vs.Beta(2.3, 5.1),
        stats.beta(2.3, 5.1),
        lambda x: 1.3 * log(x) + 4.1 * log1p(-x) - sp.betaln(2.3, 5.1),
        partial(sp.betainc, 2.3, 5.1),
        partial(sp.betaincinv, 2.3, 5.1),
        partial(rng.beta, 2.3, 5.1),
    ),
    "StudentT": (
        vs.StudentT(5, 1, 2),
        stats.t(5, 1, 2),
        lambda x: log1p((x - 1) ** 2 * 0.05) * -3 - 1.6617667696146695,
        lambda x: sp.stdtr(5, (x - 1) * 0.5),
        lambda p: sp.stdtrit(5, p) * 2 + 1,
        lambda n: rng.standard_t(5, n) * 2 + 1,
    ),
    "Cauchy": (
        vs.Cauchy(3, 2),
        stats.cauchy(3, 2),
        lambda x: -0.4515827052894548 - log((x - 3) ** 2 + 4),
        lambda x: np.arctan2(2, 3 - x) * (1 / pi),
        lambda p: 3 - 2 / np.tan(pi * p),
        lambda n: np.tan(rng.uniform(0, pi, n)) * 2 + 3,
    ),
    "Laplace": (
        vs.Laplace(3, 2),
        stats.laplace(3, 2),
        lambda x: abs(x - 3) * -0.5 - 1.3862943611198906,
        lambda x: np.where(x < 3, (t := exp(abs(x - 3) * -0.5) * 0.5), 1 - t),
        lambda p: np.copysign(log(2 * np.minimum(p, 1 - p)), p - 0.5) * 2 + 3,
        partial(rng.laplace, 3, 2),
    ),
    "Logistic": (
        vs.Logistic(3, 2),
        stats.logistic(3, 2),
        lambda x: (z := abs(x - 3) * -0.5) - 2 * log1p(exp(z)) - 0.6931471805599453,
        lambda x: 1 / (1 + exp((3 - x) * 0.5)),
        lambda p: log(p / (1 - p)) * 2 + 3,
        partial(rng.logistic, 3, 2),
    ),
    "Gumbel": (
        vs.Gumbel(3, 2),
        stats.gumbel_r(3, 2),
        lambda x: (w := (3 - x) * 0.5) - exp(w) - 0.6931471805599453,
        lambda x: exp(-exp((3 - x) * 0.5)),
        lambda p: log(-log(p)) * -2 + 3,
        lambda n: log(rng.standard_exponential(n)) * -2 + 3,
    ),
    "ChiSquared": (
        vs.ChiSquared(7),
        stats.chi2(7),
        lambda x: 2.5 * log(x) - 0.5 * x - 3.6269887343068827,
        partial(sp.chdtr, 7),
        lambda p: sp.gammaincinv(3.5, p) * 2,
        partial(rng.chisquare, 7),
    ),
    "Bernoulli": (
        vs.Bernoulli(0.3),
        stats.bernoulli(0.3),
        lambda x: x * -0.8472978603872037 - 0.35667494393873245,
        lambda x: x * 0.3 + 0.7,
        lambda p: p > 0.7,
        lambda n: rng.random(n) < 0.3,
    ),
    "Binomial": (
        vs.Binomial(40, 0.3),
        stats.binom(40, 0.3),
        lambda x: x * -0.8472978603872037 - sp.gammaln(x + 1) - sp.gammaln(41 - x) + 96.0536419572081,
        lambda x: sp.bdtr(x, 40, 0.3),
        None,
        partial(rng.binomial, 40, 0.3),
    ),
    "Poisson": (
        vs.Poisson(6.5),
        stats.poisson(6.5),
        lambda x: x * 1.8718021769015913 - sp.gammaln(x + 1) - 6.5,
        lambda x: sp.pdtr(x, 6.5),
        None,
        partial(rng.poisson, 6.5),
    ),
    "NegativeBinomial": (
        vs.NegativeBinomial(7.5, 2.5),
        stats.nbinom(2.5, 0.25),
        lambda x: sp.gammaln(x + 2.5) - sp.gammaln(x + 1) + x * -0.2876820724517809 - 3.750418773272646,
        lambda x: sp.betainc(2.5, x + 1, 0.25),
        None,
        partial(rng.negative_binomial, 2.5, 0.25),
    ),
    "GenPareto": (
        vs.GenPareto(0, 2, 0.2),
        stats.genpareto(0.2, 0, 2),
        lambda x: log1p(x * 0.1) * -6 - 0.6931471805599453,
        lambda x: -expm1(log1p(x * 0.1) * -5),
        lambda p: expm1(log1p(-p) * -0.2) * 10,
        lambda n: expm1(rng.standard_exponential(n) * 0.2) * 10,
    ),
    "GEV": (
        vs.GEV(3, 2, 0.2),
        stats.genextreme(-0.2, 3, 2),
        lambda x: (w := log(x * 0.1 + 0.7) * -5) * 1.2 - exp(w) - 0.6931471805599453,
        lambda x: exp(-exp(log(x * 0.1 + 0.7) * -5)),
        lambda p: expm1(log(-log(p)) * -0.2) * 10 + 3,
        lambda n: expm1(log(rng.standard_exponential(n)) * -0.2) * 10 + 3,
    ),
    "LogLogistic": (
        vs.LogLogistic(3, 10),
        stats.fisk(3, 0, 10),
        lambda x: 2 * log((y := x * 0.1) / (1 + y * y * y)) - 1.2039728043259361,
        lambda x: 1 / (1 + (x * 0.1) ** -3),
        lambda p: (p / (1 - p)) ** (1 / 3) * 10,
        lambda n: exp(rng.logistic(log(10), 1 / 3, n)),
    ),
    "InverseGaussian": (
        vs.InverseGaussian(2, 5),
        stats.invgauss(0.4, 0, 5),
        lambda x: (x - 2) ** 2 / x * -0.625 - 1.5 * log(x) - 0.11421957698762257,
        lambda x: sp.ndtr((h := (5 / x) ** 0.5) * (x * 0.5 - 1)) + exp(5) * sp.ndtr(h * (x * -0.5 - 1)),
        None,
        partial(rng.wald, 2, 5),
    ),
    "SkewNormal": (
        vs.SkewNormal(3, 2, 2),
        stats.skewnorm(2, 3, 2),
        lambda x: sp.log_ndtr(d := x - 3) - d * d * 0.125 - 0.9189385332046727,
        lambda x: sp.ndtr(z := (x - 3) * 0.5) - 2 * sp.owens_t(z, 2),
        None,
        lambda n: (abs(rng.standard_normal(n)) * 2 + rng.standard_normal(n)) * 0.8944271909999159 + 3,
    ),
    "BetaBinomial": (
        vs.BetaBinomial(40, 0.3, 10),
        stats.betabinom(40, 3, 7),
        lambda x: sp.betaln(x + 3, 47 - x) - sp.betaln(x + 1, 41 - x) - (sp.betaln(3, 7) + log(41)),
        None,
        None,
        lambda n: rng.binomial(40, rng.beta(3, 7, n)),
    ),
    "VonMises": (
        vs.VonMises(1, 3),
        stats.vonmises(3, 1),
        lambda x: 3 * np.cos(x - 1) - 3.4231846882227664,
        None,
        None,
        partial(rng.vonmises, 1, 3),
    ),
}


def compare(name: str, size: int) -> None:
    ours, scipy, *formulas = FAMILIES[name]
    density = scipy.logpmf if hasattr(scipy.dist, "pmf") else scipy.logpdf
    methods = {
        "logpdf": density,
        "cdf": scipy.cdf,
        "ppf": scipy.ppf,
        "sample": partial(scipy.rvs, random_state=rng),
    }
    for (method, theirs), formula in zip(methods.items(), formulas, strict=True):
        work = f"{name}.{method}, {size:,} values"
        if not wanted(work):
            continue
        argument = (
            size if method == "sample" else rng.random(size) if method == "ppf" else ours.sample(size, seed=1)
        )
        peers = {"scipy.stats": theirs} | ({"bare NumPy": formula} if formula else {})
        if isinstance(argument, np.ndarray):
            for peer in peers.values():
                np.testing.assert_allclose(
                    getattr(ours, method)(argument[:100]), peer(argument[:100]), rtol=1e-9
                )
        calls = {label: partial(peer, argument) for label, peer in peers.items()}
        race(work, partial(getattr(ours, method), argument), calls, goal=2)


if __name__ == "__main__":
    header()
    for size in (10, 1000, 100_000, 10_000_000):
        for name in FAMILIES:
            compare(name, size)
