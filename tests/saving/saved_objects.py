"""An object of every kind that can be saved. The files of format1/ and format2/ came from these, and never
change.
"""

import numpy as np
import verosim as vs

# Evenly spread numbers that owe nothing to a sampler, so that every release sees the same data.
U, V, W = ((np.arange(1, 61) * step % 61 - 0.25) / 60 for step in (1, 23, 37))
TABLE = {
    "x": U * 8,
    "y": 1 + 4 * U + V + (np.arange(60) % 5) * (0.5 + U / 2),
    "k": np.floor(3 * V + 4 * U),
    "won": (U + W > 1).astype(float),
    "g": ["é$<b>", "b", "c"] * 20,
    "lot": np.arange(60) % 5,
    "early": U < 0.3,
    "odd": np.arange(60) % 2 == 1,
}
GOOD, BAD = {"a": 64 + 2 * U, "b": 57 + V}, {"a": 55 + 20 * V, "b": 52 + 6 * W}


def models():
    a, width, x = vs.Param("a"), vs.Param("width", start=1, lower=0.1, upper=np.inf), vs.col("x")
    families = [
        *(vs.Bernoulli(0.1), vs.Beta(2, 3), vs.Binomial(10), vs.Cauchy(1, 2), vs.ChiSquared(3)),
        *(vs.Exponential(rate=2), vs.Exponential(scale=2), vs.Gamma(2, rate=3), vs.Gamma(2, scale=3)),
        *(vs.Gumbel(1, 2), vs.Laplace(1, 2), vs.LogNormal(1, 2), vs.Logistic(1, 2), vs.Normal(-0.0, 5e-300)),
        *(vs.NegativeBinomial(2, np.inf), vs.Poisson(0.1 + 0.2), vs.StudentT(3, 1, 2), vs.Uniform(1, 2)),
        vs.Weibull(1, 2),
    ]
    peak = vs.Mixture(peak=vs.Normal(sigma=width), rest=vs.Exponential(), extended=True)
    parts = {"near": vs.Model(u=vs.Normal(0, 1)), "far": vs.Model(u=vs.Normal(3, 1))}
    return {
        "families": vs.Model({f"c{i}": family for i, family in enumerate(families)}),
        "family": vs.Gamma(scale=2),
        "expression": vs.Model(y=vs.Normal(np.where(x > 1, np.exp(a * x), -(x**2)), width)).fix({"a": 1 / 3}),
        "density": vs.Density(lambda t: -(abs(t) ** 3), support=(-1, None)),
        "truncated": peak.truncate(0, vs.col("top")),
        "mixture": vs.Mixture(parts, weights={"far": 0.25}),
        "multivariate_normal": vs.MultivariateNormal([1, 2], [[2, 0.5], [0.5, 1]]),
        "multivariate_normal_unsized": vs.MultivariateNormal(),
    }


def fits():
    line = vs.Model(y=vs.Normal(vs.Param("a") + vs.Param("b") * vs.col("x")))
    two = vs.Mixture(low=vs.Normal(), high=vs.Normal(sigma=1), extended=True)
    return {
        "fit": vs.fit(line, TABLE),
        "fit_collinear": vs.fit(line, TABLE | {"x": TABLE["x"] + 1e9}),
        "fit_on_bound": vs.fit(vs.StudentT(), U),
        "fit_at_infinity": vs.fit(vs.Weibull(shape=2), vs.Censored.right(U, True)),
        "fit_edges": vs.fit(vs.Uniform(), U),
        "fit_weighted": vs.fit(vs.Normal(), U, weights=V),
        "fit_censored": vs.fit(vs.Weibull(), vs.Censored.right(np.minimum(U, 0.75), U > 0.75)),
        "fit_binned": vs.fit(two, vs.Histogram([5, 30, 70, 32, 9, 12, 25, 14, 3], np.arange(10))),
        "fit_constrained": vs.fit(vs.Normal(), U, constraints={"mu": vs.Normal(0.4, 0.05)}),
        "function_fit": vs.mle(
            lambda p, q: q * q - 57 * np.log(p) - 43 * np.log(1 - p), {"p": 0.5, "q": 1}, {"p": (0, 1)}, 100
        ),
    }


def regressions():
    return {
        "linear": vs.regress("y ~ poly(x, 2) + C(g, contr.sum) + center(k) + bs(np.sin(x), df=4)", TABLE),
        "logistic": vs.regress("won ~ scale(x) + C(lot)", TABLE, "binomial"),
        "poisson": vs.regress("k ~ x + offset(log(y))", TABLE, "poisson"),
        "multilevel": vs.regress("y ~ x + (1 + x | lot) + (1 | lot:g)", TABLE),
    }


def classifiers():
    good = vs.fit(vs.Model({("a", "b"): vs.MultivariateNormal()}), GOOD)
    bad = vs.fit(vs.Model(a=vs.Uniform(), b=vs.Normal()), BAD)
    return {
        "classifier": vs.Classifier(good, bad, guard=1e-5).tuned(beta=0.02, seed=2**64 - 1),
        "classifier_fixed": vs.Classifier(good.model, bad.model, cut=-0.5),
    }


def since_format_2():
    """One for each thing that format 1 could not hold."""
    by_level = vs.Model(y=vs.Normal(vs.linear("x + g + C(x > 4)", "mean"), vs.Param("sd", by="g")))
    labelled = {name: np.r_[GOOD[name], BAD[name]] for name in "ab"} | {
        "dead": np.zeros(len(GOOD["a"]) + len(BAD["a"]))
    }
    labelled["label"] = np.arange(len(labelled["a"])) < len(GOOD["a"])
    flat = vs.fit(vs.Model(a=vs.Uniform(), b=vs.Normal()), BAD)
    x, a, b = vs.col("x"), vs.Param("a"), vs.Param("b")
    pair = {("mu", "sigma"): vs.MultivariateNormal([0.4, 0.3], [[0.01, 0.002], [0.002, 0.01]])}
    shapes = {"peak": vs.Normal(0.5, 0.05), "flat": vs.Uniform(0, 1)}
    dip = vs.Mixture(shapes, weights={"peak": vs.Param("signal", lower=-50)}, extended=True)
    lives = vs.Mixture(frail=vs.Exponential(rate=1), sound=vs.Exponential(rate=0.1), weights={"frail": 0.4})
    levels = vs.Model(g=vs.Categorical(), early=vs.Categorical(), dose=vs.Categorical({0.5: 0.4, 2: 0.6}))
    gamma = vs.fit(vs.Model(a=vs.Gamma(), b=vs.Normal()), BAD, counts=1 + np.arange(60) % 3)
    return {
        "shifted": vs.Gamma(2, scale=3).shift(vs.Param("threshold")).fix({"threshold": -1}),
        "selected": vs.Model(life=lives.truncate(vs.col("entry"), None)),
        "fit_categorical": vs.fit(levels, TABLE | {"dose": [0.5, 2, 2] * 20}),
        "fit_simultaneous": vs.fit(
            vs.Simultaneous(line=vs.Model(y=vs.Normal(a * x)), whole=dip, cut=dip),
            {"line": TABLE, "whole": U, "cut": vs.Histogram([9, 12, 25, 14, 8], np.linspace(0.2, 0.8, 6))},
        ),
        "by_level": by_level.fix({"sd[b]": 2}),
        "fit_by_level": vs.fit(by_level, TABLE),
        "negative_yield": dip.fix({"signal": -2, "flat.yield": 60}),
        "fit_joint_constraint": vs.fit(vs.Normal(), U, constraints=pair),
        "fit_range": vs.fit(dip, vs.Histogram([9, 12, 25, 14, 8], np.linspace(0.2, 0.8, 6))),
        "fit_at_limit": vs.fit(vs.Model(k=vs.Poisson(a + b * x)), {"x": range(6), "k": [0, 0, 0, 4, 7, 12]}),
        "fit_shrunken": vs.fit(
            vs.Model({("a", "b"): vs.MultivariateNormal(shrink=0.25), "c": vs.Normal()}), BAD | {"c": U}
        ),
        "fit_diagnostics": vs.fit(vs.Gamma(), U),
        "regression_diagnostics": vs.regress("k ~ x", TABLE, "poisson"),
        "fit_maxima": vs.fit(vs.Cauchy(scale=1), [0, 0.1, 0.2, 9, 9.1]),
        "coding": vs.regress("y ~ 0 + early + I(early + odd) + I(x - x.mean())", TABLE),
        "classifier_trained": vs.Classifier.train(labelled, "label", good=True, seed=1),
        "transforms": vs.Model({("a", "b"): vs.MultivariateNormal(transforms=[vs.Asinh(60, 2, 55), None])}),
        "classifier_one_class": vs.Classifier(gamma, alpha=0.1),
        "classifier_kinds": vs.Classifier(gamma, {"flat": flat, 7: flat.model}, shares={"flat": 3, 7: 1}),
        "classifier_folds": vs.Classifier(gamma, vs.Model(a=vs.Normal(65, 1), b=vs.Normal(57, 1))),
    }


def everything():
    return models() | fits() | regressions() | classifiers() | since_format_2()


def use(saved):
    """Figures that come from using an object, and from no random draw."""
    if isinstance(saved, vs.Classifier):
        return [saved.cut, saved.guard, *saved.log_ratio(GOOD)[:3], *saved.predict(BAD)]
    if isinstance(saved, vs.RegressionFit):
        new = saved.predict(TABLE, "confidence", groups=False)
        return [saved.aic, *saved.errors.values(), *saved.predict(TABLE)[:3], *new.upper[:3]]
    if isinstance(saved, vs.Fit):
        return [saved.bic, *np.ravel(list(saved.confint(method="wald").values())), *saved.cov.ravel()]
    return []
