"""Each family fitted to plain, censored, truncated and binned rows, and to rows that are all equal."""

import numpy as np
import verosim as vs
from figures import censored_above, fitting, rounded, stream

ROWS = 201  # Odd, so that there is one median.
# The model, and how NumPy draws its rows.
FAMILIES = {
    "Normal": (vs.Normal(), lambda rng, n: rng.normal(10, 2, n)),
    "Uniform": (vs.Uniform(), lambda rng, n: rng.uniform(2, 7, n)),
    "Exponential": (vs.Exponential(), lambda rng, n: rng.exponential(3, n)),
    "Gamma": (vs.Gamma(), lambda rng, n: rng.gamma(2.5, 2, n)),
    "LogNormal": (vs.LogNormal(), lambda rng, n: rng.lognormal(1, 0.6, n)),
    "Weibull": (vs.Weibull(), lambda rng, n: 100 * rng.weibull(1.8, n)),
    "Beta": (vs.Beta(), lambda rng, n: rng.beta(2, 5, n)),
    "StudentT": (vs.StudentT(), lambda rng, n: 5 + 2 * rng.standard_t(3, n)),
    "Cauchy": (vs.Cauchy(), lambda rng, n: 1 + 3 * rng.standard_cauchy(n)),
    "Laplace": (vs.Laplace(), lambda rng, n: rng.laplace(-2, 1.5, n)),
    "Logistic": (vs.Logistic(), lambda rng, n: rng.logistic(4, 0.5, n)),
    "Gumbel": (vs.Gumbel(), lambda rng, n: rng.gumbel(30, 4, n)),
    "ChiSquared": (vs.ChiSquared(), lambda rng, n: rng.chisquare(4, n)),
    "Bernoulli": (vs.Bernoulli(), lambda rng, n: rng.binomial(1, 0.3, n)),
    "Binomial": (vs.Binomial(40), lambda rng, n: rng.binomial(40, 0.35, n)),
    "Poisson": (vs.Poisson(), lambda rng, n: rng.poisson(12, n)),
    "NegativeBinomial": (vs.NegativeBinomial(), lambda rng, n: rng.negative_binomial(4, 0.25, n)),
    "GenPareto": (vs.GenPareto(0), lambda rng, n: 10 * rng.pareto(5, n)),
    "GEV": (vs.GEV(), lambda rng, n: 10 + 20 * rng.exponential(1, n) ** -0.15),
    "LogLogistic": (vs.LogLogistic(), lambda rng, n: np.exp(rng.logistic(2, 0.4, n))),
    "InverseGaussian": (vs.InverseGaussian(), lambda rng, n: rng.wald(3, 8, n)),
    "SkewNormal": (
        vs.SkewNormal(),
        lambda rng, n: 4 + 3 * abs(rng.normal(size=n)) + 1.5 * rng.normal(size=n),
    ),
    "BetaBinomial": (vs.BetaBinomial(40), lambda rng, n: rng.binomial(40, rng.beta(4, 8, n))),
    "VonMises": (vs.VonMises(), lambda rng, n: rng.vonmises(0.3, 6, n)),
}


def cases_of(name):
    model, draw = FAMILIES[name]
    y = rounded(draw(stream(name), ROWS))
    cases = {"plain": fitting(model, y), "all equal": fitting(model, np.full(5, y[0]))}
    if name == "Bernoulli":  # Two values leave nothing to cut or bin.
        return cases
    first, low, high, last = np.quantile(y, [0.02, 0.1, 0.8, 0.98], method="lower")
    edges = np.linspace(first, last, 9)
    if y.dtype.kind == "i":
        edges = np.unique(np.floor(edges)) + 0.5
    cut = model.truncate(low, np.pi if name == "VonMises" else None)  # An arc has two ends.
    return cases | {
        "censored": fitting(model, censored_above(y, high)),
        "left-censored": fitting(model, vs.Censored.left(np.maximum(y, low), y < low)),
        "truncated": fitting(cut, y[y >= low]),
        "truncated and censored": fitting(cut, censored_above(y[y >= low], high)),
        "binned": fitting(model, vs.Histogram(*np.histogram(y, edges))),
        "weighted": fitting(model, y, weights=rounded(stream("weights").uniform(0.5, 2, len(y)))),
    }


CASES = {f"{name}, {kind}": case for name in FAMILIES for kind, case in cases_of(name).items()}
CASES["Uniform, binned past its ends"] = fitting(vs.Uniform(), vs.Histogram([0, 12, 31, 28, 9, 0], range(7)))
