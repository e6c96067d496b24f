"""Models whose arguments hold long sums of coefficients times columns."""

import functools
import operator

import numpy as np
import pytest
import statsmodels.api as sm
import verosim as vs
from conftest import errors, values
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

WIDTH = 14
P, C = vs.Param, vs.col


def covariates(rng, rows=500, width=WIDTH):
    """A table, its matrix with a first column of ones, and a linear predictor."""
    x = np.column_stack([np.ones(rows), rng.normal(size=(rows, width))])
    eta = x @ np.r_[0.5, rng.normal(0, 0.7 / np.sqrt(width), width)]
    return {f"x{j}": x[:, j] for j in range(1, width + 1)}, x, eta


def predictor(name="b", width=WIDTH, **settings):
    return P(f"{name}0") + sum(P(f"{name}{j}", **settings) * C(f"x{j}") for j in range(1, width + 1))


def named(figures, name="b", width=WIDTH):
    return np.array([figures[f"{name}{j}"] for j in range(width + 1)])


def assert_maximum(fit, loglik):
    """A step of one error along each independent direction loses the same to either side, and about 1/2."""
    best, steps = values(fit), 1e-2 * np.linalg.cholesky(fit.cov).T
    at = lambda point: loglik(dict(zip(fit.params, point, strict=True)))  # noqa: E731
    assert at(best) == pytest.approx(fit.loglik, abs=1e-8)
    losses = fit.loglik - np.array([[at(best + step), at(best - step)] for step in steps])
    assert_allclose(losses, 0.5e-4, rtol=0.02)
    assert_allclose(losses.mean(axis=1), 0.5e-4, rtol=1e-3)


FAMILIES = {
    "gaussian": (lambda rng, eta: rng.normal(eta), vs.Normal),
    "binomial": (
        lambda rng, eta: rng.binomial(1, special.expit(eta)),
        lambda eta: vs.Bernoulli(special.expit(eta)),
    ),
    "poisson": (lambda rng, eta: rng.poisson(np.exp(eta)), lambda eta: vs.Poisson(np.exp(eta))),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_model_agrees_with_the_same_regression(rng, family):
    (table, _, eta), (draw, distribution), width = covariates(rng, 1500, 60), FAMILIES[family], 60
    table["y"] = draw(rng, eta)
    models = [vs.fit(vs.Model(y=distribution(predictor(width=own))), table) for own in (width - 2, width)]
    terms = [" + ".join(f"x{j}" for j in range(1, own + 1)) for own in (width - 2, width)]
    regressions = [vs.regress(f"y ~ {own}", table, family) for own in terms]
    assert_allclose(named(models[1].params, width=width), values(regressions[1]), atol=1e-8)
    unbiased = np.sqrt(1500 / (1500 - 61)) if family == "gaussian" else 1
    assert_allclose(named(models[1].errors, width=width) * unbiased, errors(regressions[1]), rtol=1e-5)
    tests = vs.lr_test(*models), vs.lr_test(*regressions)
    assert (tests[0].df, tests[0].statistic) == (2, pytest.approx(tests[1].statistic, abs=1e-7))


def test_a_sum_may_be_written_in_any_way(rng):
    table, x, eta = covariates(rng)
    table |= {"y": rng.poisson(np.exp(eta)), "time": rng.uniform(1, 2, 500)}
    b, c = [P(f"b{j}") for j in range(WIDTH + 1)], [None, *(C(f"x{j}") for j in range(1, WIDTH + 1))]
    total = (
        c[1] * b[1] - b[2] * c[2] + np.log(C("time")) - (b[3] * c[3] - (b[4] + b[5] * c[5]) * c[4])
        + -b[6] * (c[6] - 3) / 7 + np.where(c[7] > 0, b[7], b[8] * c[8]) + b[0] + 0.25
        + 2 * (b[9] * c[9] + b[10] * c[10] ** 2) + b[11] * c[11] + b[11] * c[12] + b[12] * (c[12] > 1)
        + b[13] * np.sin(c[13]) + b[14] / (1 + c[14] ** 2)
    )  # fmt: skip
    c = x.T
    matrix = np.column_stack([
        c[0], c[1], -c[2], -c[3], c[4], c[4] * c[5], -(c[6] - 3) / 7, c[7] > 0, c[8] * (c[7] <= 0), 2 * c[9],
        2 * c[10] ** 2, c[11] + c[12], c[12] > 1, np.sin(c[13]), 1 / (1 + c[14] ** 2),
    ])  # fmt: skip
    peer = sm.GLM(table["y"], matrix, sm.families.Poisson(), offset=np.log(table["time"]) + 0.25)
    fit, hessian = vs.fit(vs.Model(y=vs.Poisson(np.exp(total))), table), peer.fit(tol=1e-13)
    assert_allclose([named(fit.params), named(fit.errors)], [hessian.params, hessian.bse], rtol=1e-5)
    robust = vs.fit(vs.Model(y=vs.Poisson(np.exp(total))), table, errors="sandwich")
    assert_allclose(named(robust.errors), peer.fit(tol=1e-13, cov_type="HC0").bse, rtol=1e-5)


def test_censored_and_truncated_lives_with_two_predictors(rng):
    table, x, eta = covariates(rng, 900)
    life, counts = np.exp(eta) * rng.weibull(2, 900), rng.integers(1, 4, 900)
    entry, is_censored = life * rng.uniform(0, 0.5, 900), life > 2.5
    time = np.where(is_censored, np.maximum(2.5, 1.1 * entry), life)
    table |= {"time": vs.Censored.right(time, is_censored), "entry": entry}
    lives = vs.Weibull(np.exp(predictor("s")), np.exp(predictor())).truncate(C("entry"), None)

    def loglik(p):
        law = stats.weibull_min(np.exp(x @ named(p, "s")), scale=np.exp(x @ named(p)))
        return counts @ (np.where(is_censored, law.logsf(time), law.logpdf(time)) - law.logsf(entry))

    assert_maximum(vs.fit(vs.Model(time=lives), table, counts=counts), loglik)


def test_a_mixture_of_regressions_that_cross(rng):
    table, x, eta = covariates(rng, 800)
    table["y"] = y = rng.normal(np.where(rng.random(800) < 0.4, 3 * (eta - 0.5), 3 * (0.5 - eta)), 0.3)
    fit = vs.fit(vs.Model(y=vs.Mixture(u=vs.Normal(predictor("u")), v=vs.Normal(predictor("v")))), table)
    density = sum(
        fit.params[f"y.{k}.weight"] * stats.norm.pdf(y, x @ named(fit.params, k), fit.params[f"y.{k}.sigma"])
        for k in "uv"
    )
    assert fit.loglik == pytest.approx(np.log(density).sum())
    assert [fit.params["y.u.sigma"], fit.params["y.v.sigma"]] == pytest.approx([0.3, 0.3], rel=0.15)


def test_constrained_and_fixed_coefficients_beside_a_curve(rng):
    table, x, eta = covariates(rng)
    table["y"] = y = rng.normal(eta + 2 * np.exp(-0.5 * x[:, 1] ** 2), 0.5)
    mean = predictor() + P("height") * np.exp(-((C("x1") / P("width", lower=0.1)) ** 2))
    model = vs.Model(y=vs.Logistic(mean)).fix({"b2": 0.1})

    def loglik(p):
        centre = x @ named(p | {"b2": 0.1}) + p["height"] * np.exp(-((x[:, 1] / p["width"]) ** 2))
        return stats.logistic.logpdf(y, centre, p["y.scale"]).sum() + stats.norm.logpdf(0, p["b3"], 0.01)

    assert_maximum(vs.fit(model, table, constraints={"b3": vs.Normal(0, 0.01)}), loglik)


def test_coefficients_may_rest_on_their_bounds(rng):

    table, x, eta = covariates(rng)
    fit = vs.fit(vs.Model(y=vs.Normal(predictor(lower=0))), table | {"y": (y := rng.normal(eta))})
    peer = optimize.lsq_linear(x, y, (np.r_[-np.inf, np.zeros(WIDTH)], np.inf), method="bvls").x
    assert_allclose(named(fit.params), peer, atol=1e-8)
    assert fit.at_bound == [f"b{j}" for j in np.flatnonzero(np.abs(peer) < 1e-12)] != []


def test_a_rate_may_rest_on_zero(rng):
    groups = np.repeat(np.arange(WIDTH), 5)
    y = rng.poisson(4, len(groups)) * (groups != 3)
    rate = sum(P(f"b{k}") * (C("group") == k) for k in range(WIDTH))
    fit = vs.fit(vs.Model(y=vs.Poisson(rate)), {"y": y, "group": groups})
    assert_allclose(values(fit), y.reshape(WIDTH, 5).mean(axis=1), atol=1e-6)
    assert fit.at_limit == ["in column 'y', Poisson's rate is 0 where group = 3"]


def test_nearly_collinear_columns_keep_their_digits(rng):
    table, _, eta = covariates(rng)
    year = rng.integers(1990, 2020, 500) * 1.0
    table |= {"x1": year, "x2": year**2, "x3": year**3, "y": rng.poisson(np.exp(eta))}
    fit, peer = (
        vs.fit(vs.Model(y=vs.Poisson(np.exp(predictor()))), table),
        vs.regress("y ~ .", table, "poisson"),
    )
    assert_allclose((named(fit.params) - values(peer)) / errors(peer), 0, atol=1e-5)
    assert_allclose(named(fit.errors), errors(peer), rtol=1e-5)


def test_the_logarithm_of_a_dose_of_zero(rng):
    table, _, eta = covariates(rng)
    dose = rng.choice([0, 0.5, 1, 2, 4], 500)
    table |= {"dose": dose, "y": (rng.random(500) < dose / (dose + np.exp(-eta))) * 1.0}
    model = vs.Model(y=vs.Bernoulli(special.expit(predictor() + P("slope") * np.log(C("dose")))))
    dosed = {name: column[dose > 0] for name, column in table.items()}
    assert_allclose(values(vs.fit(model, table)), values(vs.fit(model, dosed)), atol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("column", "error", "message"),
    [
        (lambda t: t["x1"] - 2 * t["x2"], vs.FitError, "cannot tell apart 'b1', 'b2', 'b5':"),
        (lambda t: 0 * t["x1"], vs.FitError, "cannot determine 'b5'"),
        (lambda t: np.r_[t["x5"][:-1], np.nan], vs.DataError, "'x5' has a missing value at row 499"),
        (lambda t: np.r_[-np.inf, t["x5"][1:]], vs.DataError, "'x5' has -inf at row 0"),
    ],
)
def test_bad_columns_are_named(rng, family, column, error, message):
    (table, _, eta), (draw, distribution) = covariates(rng), FAMILIES[family]
    with pytest.raises(error, match=message):
        vs.fit(vs.Model(y=distribution(predictor())), table | {"y": draw(rng, eta), "x5": column(table)})


def test_separation_is_named(rng):
    table, _, eta = covariates(rng)
    table["y"] = rng.poisson(np.exp(eta))
    table["x5"] = (table["y"] == 0) & (table["x5"] > 1)
    with pytest.raises(vs.FitError, match=r"separation.*: 'b5' goes to -inf$"):
        vs.fit(vs.Model(y=vs.Poisson(np.exp(predictor()))), table)


def test_threads_change_nothing(rng):
    table, _, eta = covariates(rng, 20_000)
    model, table["y"] = vs.Model(y=vs.Gamma(scale=np.exp(predictor()))), rng.gamma(2, np.exp(eta))
    one, three = (vs.fit(model, table, threads=threads) for threads in (1, 3))
    assert one.params == three.params and (one.cov == three.cov).all()


def test_more_parameters_than_a_tape_could_take(rng):
    table, x, eta = covariates(rng, 1500, 450)
    table["y"] = y = rng.poisson(np.exp(2 + eta))
    fit = vs.fit(vs.Model(y=vs.Poisson(np.exp(predictor(width=450)))), table)
    mean = np.exp(x @ named(fit.params, width=450))
    assert_allclose(x.T @ (y - mean), 0, atol=1e-6)
    assert_allclose(named(fit.errors, width=450) ** 2, np.diag(np.linalg.inv(x.T * mean @ x)), rtol=1e-5)
    product = functools.reduce(operator.mul, (1 + P(f"b{j}") * C(f"x{j}") for j in range(1, 451)))
    with pytest.raises(ValueError, match=r"450 parameters .* the limit is 400"):
        vs.fit(vs.Model(y=vs.Poisson(product)), table)


def test_columns_that_share_a_parameter_may_have_many_of_their_own(rng):
    x = rng.normal(size=(500, 6))
    model = vs.Model({f"c{k}": vs.Normal(sigma=P("sigma")) for k in range(500)})
    fit = vs.fit(model, {f"c{k}": column for k, column in enumerate(x)})
    assert fit.params["sigma"] == pytest.approx(np.sqrt(x.var(axis=1).mean()))
    assert fit.params["c499.mu"] == pytest.approx(x[-1].mean())
