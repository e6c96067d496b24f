"""Models with many coefficients, from a dict of columns to estimates and errors.

Writing the model is timed too. Each peer is first checked to reach the same answer. Peers get their matrix
ready made, and scikit-learn, which gives no errors, is let off them.
"""

import warnings

import numpy as np
import verosim as vs
from harness import header, race, wanted
from scipy import linalg, special
from sklearn import linear_model


def covariates(rng, rows, width):
    """A table of columns, their matrix, and a linear predictor."""
    x = rng.normal(size=(width, rows))
    eta = 0.5 + rng.normal(0, 0.7 / np.sqrt(width), width) @ x
    return {f"x{j}": column for j, column in enumerate(x)}, np.ascontiguousarray(x.T), eta


def predictor(width):
    return vs.Param("a") + sum(vs.Param(f"b{j}") * vs.col(f"x{j}") for j in range(width))


def weibull_by_newton(x, time, failed):
    """Newton's method in the coefficients of z = shape log(time) - x b, in which log L is concave."""
    log_time, failures = np.log(time), failed.sum()
    columns = np.asfortranarray(np.column_stack([log_time, -np.ones(len(time)), -x]))
    observed, theta = failed @ columns, np.zeros(columns.shape[1])
    theta[:2] = 1, np.log(time.sum() / failures)
    while True:
        root = np.exp(0.5 * (columns @ theta))
        scaled = columns * root[:, None]
        gradient, information = observed - root @ scaled, scaled.T @ scaled
        gradient[0] += failures / theta[0]
        information[0, 0] += failures / theta[0] ** 2
        step = linalg.solve(information, gradient, assume_a="pos")
        theta += step
        if step @ gradient < 1e-8:
            return theta[2] / theta[0], np.linalg.inv(information)


def life_regression(rows, width, goal):
    work = f"`fit`: a Weibull with {width} covariates, censored, {rows:,} rows"
    if not wanted(work):
        return
    rng = np.random.default_rng(1)
    table, x, eta = covariates(rng, rows, width)
    life, stop = np.exp(eta) * rng.weibull(1.5, rows), rng.exponential(4, rows)
    time, censored = np.minimum(life, stop), life > stop
    failed = 1.0 - censored

    def ours():
        model = vs.Model(time=vs.Weibull(scale=np.exp(predictor(width))))
        return vs.fit(model, {**table, "time": vs.Censored.right(time, censored=censored)})

    assert abs(weibull_by_newton(x, time, failed)[0] - ours().params["b0"]) < 1e-7
    race(work, ours, {"Newton's method in NumPy": lambda: weibull_by_newton(x, time, failed)}, goal)


def counts(rows, width, goal):
    work = f"`fit`: a Poisson `Model` of {width + 1} coefficients, {rows:,} rows"
    if not wanted(work):
        return
    rng = np.random.default_rng(2)
    table, x, eta = covariates(rng, rows, width)
    table["y"] = y = rng.poisson(np.exp(eta)) * 1.0

    def ours():
        return vs.fit(vs.Model(y=vs.Poisson(np.exp(predictor(width)))), table)

    def by(solver):
        return lambda: linear_model.PoissonRegressor(alpha=0, solver=solver, tol=1e-6).fit(x, y).coef_[0]

    fit, peers = ours(), {f"scikit-learn ({solver})": by(solver) for solver in ("lbfgs", "newton-cholesky")}
    assert all(abs(peer() - fit.params["b0"]) < 1e-3 * fit.errors["b0"] for peer in peers.values())
    race(work, ours, peers, goal)


def lots_by_profile(life, lot, lots):
    """Each scale has a closed form, which leaves Newton's method only the shape. It gives no covariance."""
    logs, sizes, shape = np.log(life), np.bincount(lot, minlength=lots), 1.0
    total = logs.sum()
    while True:
        powers = np.exp(shape * logs)
        sums, first, second = (
            np.bincount(lot, own, lots) for own in (powers, powers * logs, powers * logs**2)
        )
        slope = len(life) / shape + total - sizes @ (first / sums)
        information = len(life) / shape**2 + sizes @ (second / sums - (first / sums) ** 2)
        if slope**2 < 1e-8 * information:
            return shape, (sums / sizes) ** (1 / shape)
        shape += slope / information


def many_lots(rows, lots, goal):
    work = f"`fit`: a Weibull scale for each of {lots:,} lots, {rows:,} rows"
    if not wanted(work):
        return
    rng, lot = np.random.default_rng(4), np.arange(rows) % lots
    life = rng.weibull(1.5, rows) * rng.lognormal(0, 0.5, lots)[lot]

    def ours():
        model = vs.Model(life=vs.Weibull(scale=vs.Param("scale", by="lot")))
        return vs.fit(model, {"life": life, "lot": lot})

    assert abs(lots_by_profile(life, lot, lots)[0] - ours().params["life.shape"]) < 1e-5
    race(work, ours, {"the profile, in NumPy": lambda: lots_by_profile(life, lot, lots)}, goal)


def beside_regress(family, rows, width):
    work = f"`fit`: a {family} regression of {width} columns as a `Model`, {rows:,} rows"
    if not wanted(work):
        return
    rng = np.random.default_rng(3)
    table, _, eta = covariates(rng, rows, width)
    formula = "y ~ " + " + ".join(table)
    table["y"], distribution = {
        "gaussian": (rng.normal(eta), vs.Normal),
        "binomial": (rng.binomial(1, special.expit(eta)) * 1.0, lambda eta: vs.Bernoulli(special.expit(eta))),
        "poisson": (rng.poisson(np.exp(eta)) * 1.0, lambda eta: vs.Poisson(np.exp(eta))),
    }[family]

    def ours():
        return vs.fit(vs.Model(y=distribution(predictor(width))), table)

    def regress():
        return vs.regress(formula, table, family)

    assert abs(regress().params["x0"] - ours().params["b0"]) < 1e-8
    race(work, ours, {"`regress`": regress}, 0.5)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header()
    life_regression(100_000, 20, 3)
    life_regression(5_000, 60, 3)
    counts(20_000, 99, 2)
    counts(300_000, 14, 2)
    many_lots(100_000, 1_000, 2)
    for name in ("gaussian", "binomial", "poisson"):
        beside_regress(name, 20_000, 200)
