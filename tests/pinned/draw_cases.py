"""Seeded draws of every sampler, in each of its regimes. A change here belongs in the changelog."""

import math

import numpy as np
import verosim as vs
from figures import TOLERANCE, Near, relative
from regression_cases import TABLE

# More than one block of a stream.
ROWS = 100_001
DRAW_TOLERANCE = 1e-12
x = vs.col("x")

LAWS = [
    vs.Normal(1, 2),
    vs.Uniform(2, 7),
    vs.Exponential(rate=3),
    *(vs.Gamma(shape, rate=2) for shape in (0.05, 1, 2.5, 1e6)),
    vs.LogNormal(1, 0.6),
    vs.Weibull(1.8, 100),
    *(vs.Beta(*shapes) for shapes in [(0.2, 0.3), (0.5, 4), (2, 5)]),
    *(vs.StudentT(df, 5, 2) for df in (0.8, 4, math.inf)),
    vs.Cauchy(1, 3),
    vs.Laplace(-2, 1.5),
    vs.Logistic(4, 0.5),
    vs.Gumbel(30, 4),
    *(vs.ChiSquared(df) for df in (1, 7)),
    vs.Bernoulli(0.3),
    *(vs.Binomial(*args) for args in [(10, 0.3), (1000, 0.4), (1000, 0.998), (10**9, 0.7)]),
    *(vs.Poisson(rate) for rate in (0.5, 8, 60, 1e9)),
    *(vs.NegativeBinomial(*args) for args in [(3, 0.5), (200, 4), (5, math.inf)]),
    *(vs.GenPareto(1, 2, shape) for shape in (-0.3, 0, 0.5)),
    *(vs.GEV(1, 2, shape) for shape in (-0.3, 0.5)),
    vs.LogLogistic(3, 10),
    *(vs.InverseGaussian(2, shape) for shape in (0.01, 5)),
    vs.SkewNormal(1, 2, -3),
    *(vs.BetaBinomial(30, 0.3, size) for size in (0.5, math.inf)),
    *(vs.VonMises(1, kappa) for kappa in (0, 2, 1e9)),
    vs.Normal(0, 1).truncate(5, None),
    vs.Exponential(rate=1).truncate(1, 2),
    vs.Gamma(2.5, rate=1).truncate(None, 4),
    vs.Poisson(3).truncate(1, None),
]
MODELS = {
    "a density": vs.Density(lambda t: -(t**4) + t, (-3, None)),
    "a mixture": vs.Mixture(u=vs.Normal(0, 1), v=vs.Gamma(3, rate=1), weights={"u": 0.3}),
    "a multivariate normal": vs.Model({("p", "q"): vs.MultivariateNormal([1, 2], [[1, 0.6], [0.6, 2]])}),
    "arguments that vary by row": vs.Model(
        x=vs.Uniform(0.1, 30),
        gamma=vs.Gamma(x, rate=1),
        t=vs.StudentT(x + 1, 0, 1),
        poisson=vs.Poisson(x),
        binomial=vs.Binomial(80, x / 31),
        truncated=vs.Normal(10, 8).truncate(x, None),
    ),
}


def of_column(name, values):
    """The first and last draws, and a sum that any other draw would move, as would their order."""
    figures = {f"{name}[{row}]": relative(values[row], DRAW_TOLERANCE) for row in (0, 1, 2, -1)}
    terms = np.arcsinh(values) * np.linspace(1, 2, len(values))
    return figures | {f"{name} sum": Near(math.fsum(terms), DRAW_TOLERANCE * math.fsum(abs(terms)))}


def drawing(law):
    def case():
        drawn = law.sample(ROWS, seed=1)
        columns = drawn if isinstance(drawn, dict) else {"draws": drawn}
        return {key: own for name in columns for key, own in of_column(name, columns[name]).items()}

    return case


def studying(study):
    """Each toy's log L tells which data set was drawn."""

    def case():
        fits = study()
        return {f"log L {toy}": Near(float(fits.loglik[toy]), TOLERANCE) for toy in (0, 1, -1)}

    return case


def bootstrap_of(formula, **options):
    return studying(lambda: vs.regress(formula, TABLE, **options).bootstrap(20, seed=1))


def simulation():
    rates = vs.simulate(vs.Classifier(vs.Normal(0, 1), vs.Normal(2, 1), guard=0), n=1e6, seed=1)
    return {"alpha events": rates.alpha.events, "beta events": rates.beta.events}


YIELDS = vs.Mixture(u=vs.Normal(0, 1), v=vs.Normal(5, 1), extended=True)
BINS = vs.Histogram([3, 14, 31, 22, 7], range(6))
STUDIES = {
    "toys": studying(lambda: vs.toys(vs.Poisson(5), 8, 20, seed=1)),
    "censored toys": studying(lambda: vs.toys(vs.Weibull(2, 100), 30, 20, censor=120, seed=1)),
    "extended toys": studying(
        lambda: vs.toys(YIELDS.fix({"u.yield": 30, "v.yield": 20}), None, 20, YIELDS, seed=1)
    ),
    "a binned bootstrap": studying(lambda: vs.fit(vs.Normal(), BINS).bootstrap(20, seed=1)),
    "a constrained bootstrap": studying(
        lambda: vs.fit(vs.Poisson(), [3, 5], constraints={"rate": vs.Normal(4, 1)}).bootstrap(20, seed=1)
    ),
    "a linear bootstrap": bootstrap_of("y ~ x"),
    "a logistic bootstrap": bootstrap_of("cbind(wins, losses) ~ x", family="binomial"),
    "a Poisson bootstrap": bootstrap_of("claims ~ x", family="poisson"),
    "a multilevel bootstrap": bootstrap_of("grouped ~ x + (1 | g)"),
    "a simulation": simulation,
}

CASES = (
    {repr(law): drawing(law) for law in LAWS} | {name: drawing(law) for name, law in MODELS.items()} | STUDIES
)
