"""`regress` beside the fastest Python peers, from a data frame to estimates.

Each peer is first checked to reach the same answer. Those that give no errors are let off them.
"""

import warnings

import glum
import mixedlm
import numpy as np
import pandas as pd
import statsmodels.api as sm
import verosim as vs
from harness import header, race, wanted
from scipy import sparse
from sklearn import linear_model, preprocessing

STATSMODELS = {"binomial": sm.Logit, "poisson": sm.Poisson}


def draw(rng, family, eta):
    if family == "gaussian":
        return eta + rng.normal(size=len(eta))
    return (
        rng.binomial(1, 1 / (1 + np.exp(-eta))) if family == "binomial" else rng.poisson(np.exp(eta))
    ) * 1.0


def peers(family, data, columns, factor):
    """Calls that each return the slope of the first column."""

    def matrix():
        x = data[columns].to_numpy()
        if not factor:
            return x
        return sparse.hstack([x, preprocessing.OneHotEncoder(drop="first").fit_transform(data[["f"]])], "csr")

    def with_constant():
        x = matrix()
        return np.column_stack([x.toarray() if factor else x, np.ones(len(data))])

    def by_glum():
        model = glum.GeneralizedLinearRegressor(family=family, alpha=0, drop_first=True, gradient_tol=1e-6)
        return model.fit(data[columns + ["f"] * factor], data["y"]).coef_[0]

    def by_scikit_learn():
        model = {
            "gaussian": linear_model.Ridge(alpha=0, solver="sparse_cg" if factor else "cholesky", tol=1e-8),
            "binomial": linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-6),
            "poisson": linear_model.PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-6),
        }[family]
        return model.fit(matrix(), data["y"].to_numpy()).coef_.flat[0]

    def by_statsmodels():
        y, x = data["y"].to_numpy(), with_constant()
        fit = sm.OLS(y, x).fit() if family == "gaussian" else STATSMODELS[family](y, x).fit(disp=False)
        return fit.params[0] + 0 * fit.bse[0]

    found = {"glum": by_glum, "scikit-learn": by_scikit_learn}
    # Dense dummies take statsmodels seconds.
    return found if factor else found | {"statsmodels": by_statsmodels}


def single_level(work, family, rows, width, goal, levels=0):
    if not wanted(work):
        return
    rng, columns = np.random.default_rng(1), [f"x{j}" for j in range(width)]
    data = pd.DataFrame(dict(zip(columns, rng.normal(size=(width, rows)), strict=True)))
    eta = data.to_numpy() @ rng.normal(0, 0.25, width)
    if levels:
        codes = rng.integers(levels, size=rows)
        data["f"] = pd.Categorical.from_codes(codes, [f"level {i:03}" for i in range(levels)])
        eta += rng.normal(0, 0.5, levels)[codes]
    data["y"] = draw(rng, family, eta)
    formula, others = (
        "y ~ " + " + ".join(columns + ["f"] * bool(levels)),
        peers(family, data, columns, bool(levels)),
    )
    fit = vs.regress(formula, data, family)
    for name, peer in others.items():
        assert abs(peer() - fit.params["x0"]) < 0.01 * fit.errors["x0"], name
    race(work, lambda: vs.regress(formula, data, family), others, goal)


def multilevel(work, groups, rows, levels, goal, others=0):
    if not wanted(work):
        return
    rng = np.random.default_rng(1)
    x, g = rng.normal(size=rows), rng.integers(levels, size=rows)
    data = pd.DataFrame({"x": x, "g": g, "h": rng.integers(others, size=rows) if others else g // 10})
    slopes = 1 + 0.5 * rng.normal(size=levels)[g] * ("x |" in groups)
    effects = rng.normal(size=levels)[g] + 0.7 * rng.normal(size=levels)[data["h"]] * ("h" in groups)
    slopes = slopes + 0.5 * rng.normal(size=levels)[data["h"]] * ("x | h" in groups)
    data["y"] = slopes * x + effects + rng.normal(size=rows)
    formula = f"y ~ x + {groups}"
    assert abs(mixedlm.lmer(formula, data).deviance - vs.regress(formula, data).deviance) < 0.01
    race(work, lambda: vs.regress(formula, data), {"mixedlm": lambda: mixedlm.lmer(formula, data)}, goal)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header()
    single_level("linear, 6e5 x 14", "gaussian", 600_000, 14, 3)
    single_level("logistic, 6e5 x 14", "binomial", 600_000, 14, 3)
    single_level("Poisson, 6e5 x 14", "poisson", 600_000, 14, 3)
    single_level("linear, 100 rows", "gaussian", 100, 3, 1)
    single_level("logistic, 100 rows", "binomial", 100, 3, 1)
    single_level("linear, 2e5 x 3 and a 200-level factor", "gaussian", 200_000, 3, 1, levels=200)
    single_level("logistic, 2e5 x 3 and a 200-level factor", "binomial", 200_000, 3, 1, levels=200)
    multilevel("random slopes, 1.2e5 rows, 1,500 groups", "(x | g)", 120_000, 1500, 2)
    multilevel("random slopes, 100 rows, 10 groups", "(x | g)", 100, 10, 1)
    multilevel("random slopes, 6e5 rows, 100,000 groups", "(x | g)", 600_000, 100_000, 1)
    multilevel("nested, 1e5 rows, 10,000 in 1,000 groups", "(1 | h) + (1 | g)", 100_000, 10_000, 1)
    multilevel("nested slopes, 6e4 rows, 5,000 in 500 groups", "(x | h) + (x | g)", 60_000, 5000, 1)
    multilevel("crossed slopes, 5,000 rows, 100 by 50 groups", "(x | g) + (x | h)", 5000, 100, 1, others=50)
    multilevel("crossed, 1e5 rows, 2,000 by 300 groups", "(1 | g) + (1 | h)", 100_000, 2000, 1, others=300)
    multilevel("crossed, 1e4 rows, 200 by 50 groups", "(1 | g) + (1 | h)", 10_000, 200, 1, others=50)
