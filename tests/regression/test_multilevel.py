"""Multilevel models against the marginal normal likelihood written out in full, and closed forms."""

import numpy as np
import pandas as pd
import pytest
import verosim as vs
from numpy.testing import assert_allclose
from scipy import linalg, optimize, stats


def values(mapping):
    return np.array(list(mapping.values()))


def table(n=90, levels=11, seed=1, spread=1.0):
    rng = np.random.default_rng(seed)
    g, h, (x, z, w, v) = rng.integers(levels, size=n), rng.integers(6, size=n), rng.normal(size=(4, n))
    b = spread * rng.normal(size=(5, levels))[:, g]
    y = x + b[0] + 0.7 * b[1] * x + 0.5 * b[2] * z + spread * rng.normal(size=6)[h] + rng.normal(size=n)
    return pd.DataFrame(
        {
            "y": y,
            "x": x + 1,
            "z": z,
            "w": w,
            "v": v,
            "g": g,
            "h": h,
            "f": np.where(w > 0, "p", "q"),
            "a": z * w,
            "b": z * v,
            "c": w * v,
            "d": x * v,
        }
    )


class Marginal:
    """`y ~ x` with these terms: each is a grouping's name and its effects' columns."""

    def __init__(self, data, terms, reml):
        self.y, self.x, self.reml = data.y.to_numpy(), np.c_[np.ones(len(data)), data.x], reml
        data = data.assign(Intercept=1.0, **{"f[T.q]": data.f == "q"})
        self.terms = []
        for by, effects in terms:
            codes = data.groupby(by.split(":")).ngroup().to_numpy()
            self.terms.append((codes[:, None] == codes, data[effects].to_numpy(float)))

    def solve(self, sigma, covariances):
        parts = (same * (z @ cov @ z.T) for (same, z), cov in zip(self.terms, covariances, strict=True))
        root = linalg.cholesky(sum(parts) + sigma**2 * np.eye(len(self.y)), lower=True)
        x, y = (linalg.solve_triangular(root, m, lower=True) for m in (self.x, self.y))
        beta, n = np.linalg.solve(x.T @ x, x.T @ y), len(y) - self.x.shape[1] * self.reml
        deviance = n * np.log(2 * np.pi) + 2 * np.log(np.diag(root)).sum() + ((y - x @ beta) ** 2).sum()
        residuals = sigma**2 * linalg.cho_solve((root, True), self.y - self.x @ beta)
        return deviance + self.reml * np.linalg.slogdet(x.T @ x)[1], beta, np.linalg.inv(x.T @ x), residuals

    def least(self, adjust=lambda sigma, covariances: (sigma, covariances), start=1.0):
        def deviance(point):
            rest, covariances = list(point[1:]), []
            for _, z in self.terms:
                q = z.shape[1]
                root = np.array([[rest.pop() if j <= i else 0 for j in range(q)] for i in range(q)])
                covariances.append(root @ root.T)
            return self.solve(*adjust(np.exp(point[0]), covariances))[0]

        count = sum(z.shape[1] * (z.shape[1] + 1) // 2 for _, z in self.terms)
        return optimize.minimize(deviance, [0.0] + [start] * count, method="BFGS").fun


MODELS = {
    "(1 | g)": [("g", ["Intercept"])],
    "(0 + x | g)": [("g", ["x"])],
    "(x | g)": [("g", ["Intercept", "x"])],
    "(f | g)": [("g", ["Intercept", "f[T.q]"])],
    "(x || g)": [("g", ["Intercept"]), ("g", ["x"])],
    "(x + z | g)": [("g", ["Intercept", "x", "z"])],
    "(x | g) + (0 + z + w || g)": [("g", ["Intercept", "x"]), ("g", ["z"]), ("g", ["w"])],
    "(x + z + w + v || g)": [("g", [name]) for name in ("Intercept", "x", "z", "w", "v")],
    "(x + z + w + v + a + b + c + d || h)": [("h", [name]) for name in ("Intercept", *"xzwvabcd")],
    "(1 | g) + (1 | h)": [("g", ["Intercept"]), ("h", ["Intercept"])],
    "(1 | h / g)": [("h", ["Intercept"]), ("h:g", ["Intercept"])],
    "(z | h) + (x | g)": [("h", ["Intercept", "z"]), ("g", ["Intercept", "x"])],
    "(1 | f) + (x | g) + (z | h)": [
        ("f", ["Intercept"]),
        ("g", ["Intercept", "x"]),
        ("h", ["Intercept", "z"]),
    ],
}


@pytest.mark.parametrize("reml", [True, False])
@pytest.mark.parametrize("groups", MODELS)
def test_the_fit_maximises_the_marginal_likelihood(groups, reml):
    data = table()
    fit, marginal = vs.regress(f"y ~ x + {groups}", data, reml=reml), Marginal(data, MODELS[groups], reml)
    covariances = []
    for by, effects in MODELS[groups]:
        places = [list(fit.random[by].sd).index(name) for name in effects]
        covariances.append(fit.random[by].cov[np.ix_(places, places)])
    deviance, beta, cov, residuals = marginal.solve(fit.sigma, covariances)
    assert_allclose([fit.deviance, -2 * fit.loglik], deviance, rtol=1e-12)
    assert_allclose(values(fit.params), beta, rtol=1e-9)
    assert_allclose(fit.cov, cov, rtol=1e-9)
    assert_allclose(fit.residuals, residuals, atol=1e-9)
    assert_allclose(fit.predict(data[::-1]), (data.y - residuals)[::-1], atol=1e-9)
    assert fit.deviance < marginal.least() + 1e-7
    assert_allclose(fit.aic - fit.deviance, 6 + sum(len(e) * (len(e) + 1) for _, e in MODELS[groups]))


@pytest.mark.parametrize("spread", [0.8, 30, 1e4, 1e7])
def test_balanced_groups_give_the_analysis_of_variance(spread):
    rng = np.random.default_rng(4)
    y = spread * rng.normal(size=(13, 1)) + rng.normal(size=(13, 5))
    fit = vs.regress("y ~ (1 | g)", {"y": y.ravel(), "g": np.arange(65) // 5})
    within, between = y.var(axis=1, ddof=1).mean(), y.mean(axis=1).var(ddof=1)
    assert_allclose(
        [fit.sigma**2, fit.random["g"].sd["Intercept"] ** 2], [within, between - within / 5], 1e-6
    )
    variances = 2 * np.array([within**2 / 52, between**2 / 12 + (within / 5) ** 2 / 52])
    low, high = values(fit.confint(2 * stats.norm.cdf(1) - 1, "wald", names=["sigma", "g.Intercept.sd"])).T
    assert_allclose(high - low, np.sqrt(variances / [within, between - within / 5]), rtol=1e-3)
    shrunk = (1 - within / 5 / between) * (y.mean(axis=1) - y.mean())
    assert_allclose(fit.random["g"].effects["Intercept"], shrunk, rtol=1e-6)


@pytest.mark.parametrize(("rows", "columns", "spread"), [(7, 5, 2), (150, 120, 0.5), (20, 10, 1e3)])
def test_balanced_crossed_groups_give_the_analysis_of_variance(rows, columns, spread):
    rng = np.random.default_rng(4)
    y = spread * rng.normal(size=(rows, 1)) + rng.normal(size=columns) + rng.normal(size=(rows, columns))
    g, h = np.indices(y.shape).reshape(2, -1)
    fit = vs.regress("y ~ (1 | g) + (1 | h)", {"y": y.ravel(), "g": g, "h": h})
    noise = ((y - y.mean(0) - y.mean(1)[:, None] + y.mean()) ** 2).sum() / ((rows - 1) * (columns - 1))
    expected = [y.mean(1).var(ddof=1) - noise / columns, y.mean(0).var(ddof=1) - noise / rows, noise]
    found = [fit.random["g"].sd["Intercept"], fit.random["h"].sd["Intercept"], fit.sigma]
    assert_allclose(found, np.sqrt(expected), rtol=1e-4)


@pytest.mark.parametrize(("top", "depth"), [(2100, 2), (400, 4)])
def test_many_balanced_nested_groups_give_the_analysis_of_variance(top, depth):
    rng, shape = np.random.default_rng(4), (top, *[2] * depth)
    y = sum(rng.normal(size=shape[: k + 1] + (1,) * (depth - k)) for k in range(depth + 1))
    names = "abcd"[:depth]
    data = {"y": y.ravel(), **dict(zip(names, np.indices(shape).reshape(depth + 1, -1), strict=False))}
    fit = vs.regress(f"y ~ (1 | {'/'.join(names)})", data)
    spreads = [y.mean(tuple(range(k + 1, depth + 1))).var(axis=k, ddof=1).mean() for k in range(depth + 1)]
    expected = np.array(spreads) - np.array([*spreads[1:], 0]) / 2
    found = [*(effects.sd["Intercept"] for effects in fit.random.values()), fit.sigma]
    assert_allclose(found, np.sqrt(expected), rtol=1e-5)


def test_a_zero_variance_is_a_result_with_an_interval():
    data = table().assign(y=lambda d: d.y - d.groupby("g").y.transform("mean"))
    fit, plain = vs.regress("y ~ (1 | g)", data, reml=False), vs.regress("y ~ 1", data)
    assert fit.at_bound == ["g.Intercept.sd"]
    assert fit.random["g"].sd == {"Intercept": 0}
    assert_allclose(fit.loglik, plain.loglik, rtol=1e-13)
    low, high = fit.confint()["g.Intercept.sd"]
    assert low == 0 < high
    assert_allclose(
        fit.profile("g.Intercept.sd", [0, high]).statistic, [0, stats.chi2.isf(0.05, 1)], atol=1e-6
    )


def test_a_perfect_correlation_is_on_a_bound():
    x, g = np.tile([-1.0, 0, 1], 8), np.arange(24) // 3
    y = (g - 3.0) * (2 + x) + np.tile([1, -2, 1], 8) * np.repeat(np.linspace(-0.3, 0.4, 8), 3)
    fit = vs.regress("y ~ x + (x | g)", {"y": y, "x": x, "g": g})
    assert fit.at_bound == ["g.Intercept:x.corr"]
    assert_allclose(fit.random["g"].corr, 1, rtol=1e-15)


@pytest.mark.parametrize("groups", ["(x | g)", "(1 | g) + (1 | h)"])
def test_profile_intervals_end_where_the_deviance_has_risen(groups):
    data = table(60, 8)
    fit, marginal = vs.regress(f"y ~ x + {groups}", data), Marginal(data, MODELS[groups], reml=False)
    by, effects = MODELS[groups][-1]
    intervals = fit.confint(method="profile", names=["x", "sigma", f"{by}.{effects[-1]}.sd"])
    target = marginal.least() + stats.chi2.isf(0.05, 1)
    for end in intervals["sigma"]:
        assert_allclose(marginal.least(lambda _, covariances, end=end: (end, covariances)), target, atol=1e-4)
    for end in intervals[f"{by}.{effects[-1]}.sd"]:

        def hold(sigma, covariances, end=end):
            scale = np.r_[np.ones(len(effects) - 1), end / np.sqrt(covariances[-1][-1, -1])]
            return sigma, [*covariances[:-1], covariances[-1] * np.outer(scale, scale)]

        rise = marginal.least(hold) - target
        assert rise < 0 if end == 0 else abs(rise) < 1e-4
    marginal.x = marginal.x[:, :1]
    for end in intervals["x"]:
        marginal.y = (data.y - end * data.x).to_numpy()
        assert_allclose(marginal.least(), target, atol=1e-4)


@pytest.mark.parametrize("groups", ["(x | g)", "(x | g) + (1 | h)"])
def test_timestamps_and_scales_change_only_what_they_should(groups):
    data = table().assign(x=lambda d: np.round(d.x * 1024) / 1024)
    fit = vs.regress(f"y ~ x + {groups}", data, reml=False)
    moved = vs.regress(f"y ~ x + {groups}", data.assign(x=data.x * 64 + 1.7e9, y=data.y * 1e-12), reml=False)
    assert_allclose(moved.loglik, fit.loglik - 90 * np.log(1e-12), rtol=1e-11)
    found = [moved.params["x"], moved.errors["x"], moved.random["g"].sd["x"]]
    assert_allclose(
        np.array(found) * 64e12, [fit.params["x"], fit.errors["x"], fit.random["g"].sd["x"]], 1e-5
    )


def test_predictions_for_a_new_group():
    fit, x = vs.regress("y ~ x + (x | g)", table()), np.array([1.0, 2.5])
    with pytest.raises(
        vs.DataError, match="level 99 at row 0, which the fit has not seen; pass groups=False"
    ):
        fit.predict({"x": [2.5], "g": [99]})
    with pytest.raises(vs.ModelError, match="groups=False"):
        fit.predict({"x": [2.5], "g": [1]}, "confidence")
    mean, new = (fit.predict({"x": [2.5]}, kind, groups=False) for kind in ("confidence", "prediction"))
    assert_allclose(mean.value, x @ values(fit.params))
    # With x counted from 2.5, that mean is the intercept.
    moved = vs.regress("y ~ x + (x | g)", table().eval("x = x - 2.5"))
    reach = stats.t.isf(0.025, moved.df["Intercept"])
    assert_allclose(mean.upper - mean.value, reach * np.sqrt(x @ fit.cov @ x), rtol=1e-4)
    error = np.sqrt(x @ (fit.cov + fit.random["g"].cov) @ x + fit.sigma**2)
    assert stats.t.isf(0.025, 88) < (new.value - new.lower)[0] / error < reach


@pytest.mark.parametrize(
    ("formula", "cause", "message"),
    [
        ("y ~ (1 | x)", "not identified", "90 effects for 90 rows"),
        ("y ~ C(g) + (1 | g)", "not identified", "variances of 'g'"),
        (
            "y ~ (1 | h) + (1 | g) + (1 | I(g + 7))",
            "not identified",
            r"variances of 'g' and 'I\(g \+ 7\)' cannot",
        ),
        ("y ~ (I(g > 4) | g)", "not identified", "variances of 'g'"),
        ("y ~ (x + I(2 * x) | g)", "not identified", "collinear"),
        ("I(np.sin(g)) ~ (1 | g)", "unbounded", "no residual noise"),
        ("I(np.sin(g) + x) ~ x + (1 | g)", "unbounded", "no residual noise"),
        ("I(np.sin(g) + h) ~ (1 | g) + (1 | h)", "unbounded", "no residual noise"),
        ("I(2 * x) ~ x + (1 | g)", "unbounded", "no residual noise"),
    ],
)
def test_what_has_no_maximum(formula, cause, message):
    with pytest.raises(vs.FitError, match=message) as caught:
        vs.regress(formula, table())
    assert caught.value.cause == cause
