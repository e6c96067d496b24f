"""How often 95% intervals cover and 5% tests reject a true null, by default and by the textbook's method.

    python benchmarks/levels.py [REPEATS [WORD ...]]

Words pick the rows to run. Data sets with no fit are left out. The textbook's interval is the plain profile,
and its test takes the statistic to be chi-squared. Where a model has several parameters, the one whose
coverage is farthest from 95% is shown. The test is of the last one.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import verosim as vs
from scipy import special

REPEATS = 4000
A, B, X = vs.Param("a"), vs.Param("b"), vs.col("x")


class Trial(NamedTuple):
    fit: vs.Fit
    # The fit with the last parameter at its true value.
    null: vs.Fit
    truth: dict[str, float]


Case = Callable[[np.random.Generator, int], Trial]


def model(free, truth, observe=lambda rows: rows, given=lambda n: None) -> Case:
    """`truth` gives the parameters, or draws them: the level of counts holds only on average."""

    def trial(rng, n):
        values = truth(rng) if callable(truth) else truth
        rows = observe(free.fix(values).sample(n, int(rng.integers(2**62)), given=given(n)))
        last = list(values)[-1]
        return Trial(vs.fit(free, rows), vs.fit(free.fix({last: values[last]}), rows), values)

    return trial


def regression(family, draw, groups="") -> Case:
    """`draw` gives x, the true slope and the response."""

    def trial(rng, n):
        table, slope = draw(rng, n)
        table["known"] = slope * table["x"]
        fit, null = (vs.regress(f"y ~ {x}{groups}", table, family) for x in ("x", "offset(known)"))
        return Trial(fit, null, {"x": slope})

    return trial


def linear(rng, n):
    x = np.linspace(-1, 1, n)
    return {"x": x, "y": x + rng.normal(size=n)}, 1.0


def logistic(rng, n):
    x, slope = rng.normal(size=n), rng.uniform(0, 1.5)
    return {"x": x, "y": rng.random(n) < special.expit(slope * x)}, slope


def poisson(rng, n):
    x, slope = rng.normal(size=n), rng.uniform(0, 0.7)
    return {"x": x, "y": rng.poisson(np.exp(0.5 + slope * x))}, slope


def batches(sd):
    """Half of n batches are treated. Each has five to ten rows."""

    def draw(rng, n):
        g = np.repeat(np.arange(n), rng.integers(5, 11, n))
        return {"g": g, "x": g % 2, "y": sd * rng.normal(size=n)[g] + rng.normal(size=len(g))}, 0.0

    return draw


def subjects(rng, n):
    g, x = np.divmod(np.arange(6 * n), 6)
    effects = rng.normal(size=(2, n))[:, g]
    return {"g": g, "x": x, "y": 2 * effects[0] + (1 + effects[1]) * x + rng.normal(size=6 * n)}, 1.0


def stopped_at(limit):
    return lambda lives: vs.Censored.right(np.minimum(lives, limit), censored=lives > limit)


def inspected(lives):
    return vs.Censored(np.floor(lives / 2) * 2, np.floor(lives / 2) * 2 + 2)


def along(low, high):
    return lambda n: {"x": np.linspace(low, high, n)}


def curve(mean, truth, low, high) -> Case:
    return model(vs.Model(y=vs.Normal(mean, vs.Param("sigma"))), truth, given=along(low, high))


LIFE = {"scale": 10, "shape": 1.7}
SMALL = (5, 12)
CASES: dict[str, tuple[Case, tuple[int, ...]]] = {
    "Normal": (model(vs.Normal(), {"sigma": 2, "mu": 1}), SMALL),
    "LogNormal": (model(vs.LogNormal(), {"mu": 1, "sigma": 0.7}), SMALL),
    "Exponential": (model(vs.Exponential(), {"rate": 2}), (4,)),
    "Weibull": (model(vs.Weibull(), LIFE), (5, 12, 40)),
    "Gamma": (model(vs.Gamma(), {"rate": 0.3, "shape": 2.5}), SMALL),
    "ChiSquared": (model(vs.ChiSquared(), {"df": 3}), (4,)),
    "Beta": (model(vs.Beta(), {"a": 2, "b": 5}), SMALL),
    "Gumbel": (model(vs.Gumbel(), {"scale": 2, "loc": 1}), SMALL),
    "Logistic": (model(vs.Logistic(), {"scale": 2, "loc": 1}), SMALL),
    "Laplace": (model(vs.Laplace(), {"scale": 2, "loc": 1}), SMALL),
    "Cauchy": (model(vs.Cauchy(), {"scale": 2, "loc": 1}), SMALL),
    "StudentT of 4 df": (model(vs.StudentT(4), {"sigma": 2, "mu": 1}), SMALL),
    "Uniform": (model(vs.Uniform(), {"low": 1, "high": 3}), (5,)),
    "Poisson": (model(vs.Poisson(), lambda rng: {"rate": rng.uniform(1, 4)}), (5,)),
    "Binomial of 10": (model(vs.Binomial(10), lambda rng: {"p": rng.uniform(0.15, 0.85)}), (4,)),
    "NegativeBinomial": (
        model(vs.NegativeBinomial(), lambda rng: {"size": 2, "mu": rng.uniform(4, 12)}),
        (12,),
    ),
    "Weibull, 40% survive": (model(vs.Weibull(), LIFE, stopped_at(9.5)), (10, 25)),
    "LogNormal, 84% survive": (model(vs.LogNormal(), {"mu": 1, "sigma": 1}, stopped_at(1)), (40,)),
    "Weibull, inspected": (model(vs.Weibull(), LIFE, inspected), (10,)),
    "Normal, truncated": (model(vs.Normal().truncate(-2, None), {"mu": 0, "sigma": 1}), (12,)),
    "Weibull regression": (
        model(
            vs.Model(t=vs.Weibull(vs.Param("shape"), np.exp(A + B * X))),
            {"shape": 2, "a": 1, "b": -1},
            given=along(0, 1),
        ),
        (6, 15),
    ),
    "Decay curve": (curve(A * np.exp(-B * X), {"sigma": 0.5, "a": 10, "b": 0.6}, 0, 4), (6, 15)),
    "Saturation curve": (curve(A * X / (B + X), {"sigma": 0.4, "a": 10, "b": 2}, 0.5, 10), (8,)),
    "Linear regression": (regression("gaussian", linear), (6,)),
    "Logistic regression": (regression("binomial", logistic), (15, 30)),
    "Poisson regression": (regression("poisson", poisson), (8,)),
    "Batches, sd 2 sigma": (regression("gaussian", batches(2), " + (1 | g)"), (4, 8)),
    "Batches, sd sigma / 2": (regression("gaussian", batches(0.5), " + (1 | g)"), (4, 8)),
    "Subjects' slopes": (regression("gaussian", subjects, " + (x | g)"), (5,)),
}


def outcomes(trial):
    """By default and by the textbook: whether each interval is too low or too high, and the test errs."""
    fit, null, truth = trial
    found = []
    for method, df in (("auto", None), ("profile", 1)):
        intervals = fit.confint(method=method, names=list(truth), threads=1)
        sides = [(intervals[name][1] < value, intervals[name][0] > value) for name, value in truth.items()]
        found.append([*sides, [vs.lr_test(null, fit, df=df, threads=1).pvalue < 0.05] * 2])
    return found


def row(name, case, n, repeats):
    rng, found = np.random.default_rng([n, *name.encode()]), []
    while len(found) < repeats:
        try:
            trial = case(rng, n)
        except vs.FitError:
            continue
        found.append(outcomes(trial))
    shares = 100 * np.mean(found, axis=0)
    sizes, misses = shares[:, -1, 0], shares[:, :-1]
    worst = [own[np.argmax(np.abs(own.sum(axis=1) - 5))] for own in misses]
    cells = [f"{100 - worst[0].sum():.1f}", f"{worst[0][0]:.1f}, {worst[0][1]:.1f}", f"{sizes[0]:.1f}"]
    return [name, str(n), *cells, f"{100 - worst[1].sum():.1f}", f"{sizes[1]:.1f}"]


def main(repeats=REPEATS, *words):
    print(
        "| Model | Rows or groups | Coverage | Too low, too high | Size | Textbook coverage | Textbook size |"
    )
    print("|---" * 7 + "|")
    for name, (case, sizes) in CASES.items():
        if not words or any(word in name for word in words):
            for n in sizes:
                print("|", " | ".join(row(name, case, n, int(repeats))), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
