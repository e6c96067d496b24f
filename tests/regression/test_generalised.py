"""Logistic and Poisson models against statsmodels, and separation against linear programming."""

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import verosim as vs
from formulaic import model_matrix
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

FAMILIES = {"binomial": sm.families.Binomial, "poisson": sm.families.Poisson}


def values(mapping):
    return np.array(list(mapping.values()))


def table(n, seed=1):
    rng = np.random.default_rng(seed)
    x, g, t, trials = (
        rng.normal(size=n),
        rng.integers(3, size=n),
        rng.uniform(1, 9, n),
        rng.integers(1, 30, n),
    )
    p = special.expit(x + 0.4 * g - 1)
    wins = rng.binomial(trials, p)
    counts = {"hit": rng.binomial(1, p), "wins": wins, "losses": trials - wins, "count": rng.poisson(t * p)}
    return pd.DataFrame({"x": x, "g": np.array(list("abc"))[g], "t": t, **counts})


@pytest.mark.parametrize("n", [61, 70_001])
@pytest.mark.parametrize(
    ("response", "family", "offset"),
    [
        ("hit", "binomial", False),
        ("hit", "binomial", True),
        ("cbind(wins, losses)", "binomial", False),
        ("wins + losses", "binomial", True),
        ("count", "poisson", True),
    ],
)
def test_the_fit_is_statsmodels(response, family, offset, n):
    data = table(n)
    fit = vs.regress(f"{response} ~ x + g" + " + offset(log(t))" * offset, data, family)
    y = data[["wins", "losses"] if "wins" in response else response].to_numpy(float)
    x, shift = np.asarray(model_matrix("x + g", data), float), np.log(data.t.to_numpy()) * offset
    model = sm.GLM(y, x, FAMILIES[family](), offset=shift)
    peer = model.fit(values(fit.params).round(2), method="newton", tol=1e-13)
    assert_allclose(values(fit.params), peer.params, rtol=1e-9)
    assert_allclose(values(fit.errors), peer.bse, rtol=1e-7)
    assert_allclose(values(fit.pvalues), peer.pvalues, rtol=1e-5, atol=1e-300)
    assert_allclose([fit.loglik, fit.deviance, fit.aic], [peer.llf, peer.deviance, peer.aic], rtol=1e-10)
    assert_allclose(fit.residuals, model.endog - peer.mu, atol=1e-8)
    found, expected = fit.predict(data[:9], "confidence"), peer.get_prediction(x[:9], offset=shift[:9])
    assert_allclose(np.c_[found.lower, found.upper], expected.conf_int(), rtol=1e-7)
    assert fit.sigma is fit.r_squared is None


@pytest.mark.parametrize(("response", "family"), [("hit", "binomial"), ("count", "poisson")])
def test_profile_intervals_end_where_the_deviance_has_risen(response, family):
    data = table(30).assign(t=lambda d: d.t + 1000)
    fit, x = vs.regress(f"{response} ~ x + t", data, family), np.c_[np.ones(30), data.x, data.t]
    for j, ends in enumerate(fit.confint(0.99, method="profile").values()):
        assert ends[0] < values(fit.params)[j] < ends[1]
        for end in ends:
            held = sm.GLM(data[response], np.delete(x, j, 1), FAMILIES[family](), offset=end * x[:, j]).fit()
            assert_allclose(held.deviance - fit.deviance, stats.chi2.isf(0.01, 1), rtol=1e-5)


def test_profile_intervals_of_nearly_separated_rows():
    rng, checked = np.random.default_rng(1), 0
    while checked < 60:
        x = rng.standard_t(2, (15, 2))
        y = rng.random(15) < special.expit(x @ [3, 1])
        wrong = np.where(y, -1, 1)[:, None] * x
        is_separated = optimize.linprog(wrong.sum(0), wrong, np.zeros(15), bounds=(-1, 1)).fun < -1e-7
        if is_separated:
            continue
        fit = vs.regress("y ~ 0 + a + b", {"y": y, "a": x[:, 0], "b": x[:, 1]}, "binomial")
        checked += 1
        for end in fit.confint(0.9999, method="profile")["a"]:
            least = optimize.minimize_scalar(
                lambda b, a=end, w=wrong: 2 * np.logaddexp(0, w @ [a, b]).sum()
            ).fun
            assert_allclose(least - fit.deviance, stats.chi2.isf(1e-4, 1), rtol=1e-4)


def test_a_text_response_counts_its_second_level():
    data = table(40)
    named = vs.regress("fate ~ x", data.assign(fate=np.where(data.hit, "yes", "no")), "binomial")
    assert named.params == vs.regress("hit ~ x", data, "binomial").params


def test_quasi_separation_is_refused_by_name():
    data = {"y": [0, 1, 0, 0, 1, 0, 1, 1, 1, 1], "x": [0, 0, 0, 0, 0, 0, 1, 1, 1, 1]}
    with pytest.raises(
        vs.FitError, match=r"^'x' separates the outcome 'y': it predicts 4 of 10 rows"
    ) as caught:
        vs.regress("y ~ x", data, "binomial")
    assert caught.value.cause == "separation"


@pytest.mark.parametrize("n", [50, 100_000])
@pytest.mark.parametrize(
    ("formula", "family", "subject"),
    [
        ("I(x > 0.3) ~ x + t", "binomial", "'x'"),
        ("I(t > 4) ~ I(t + 1.7e9)", "binomial", r"'I\(t "),
        ("I(x > t - 5) ~ x + t", "binomial", "a combination of 't' and 'x'"),
        ("I(0 * hit) ~ x", "binomial", "the intercept"),
        ("I(count * (g != 'b')) ~ x + g", "poisson", r"'g\[T.b\]'"),
        ("I(count * (g != 'a')) ~ x + g", "poisson", r"a combination of 'g\[T..\]' and 'g\[T..\]'"),
        ("hit ~ x + I(hit * (hit.cumsum() == 1))", "binomial", r"'I\(hit"),
    ],
)
def test_kinds_of_separation(formula, family, subject, n):
    with pytest.raises(vs.FitError, match=f"^{subject}.* separates"):
        vs.regress(formula, table(n), family)


@pytest.mark.parametrize("size", [1e6, 1e12])
@pytest.mark.parametrize(("response", "family"), [("y", "poisson"), ("y + rest", "binomial")])
def test_separation_beside_huge_counts(response, family, size):
    data = table(60).assign(y=lambda d: np.round(d.t * size) * (d.g != "a"), rest=size)
    with pytest.raises(vs.FitError, match="separates"):
        vs.regress(f"{response} ~ x * g", data, family)


def test_separation_is_reported_exactly_when_it_exists():
    rng, refused = np.random.default_rng(2), 0
    for trial in range(300):
        x = rng.integers(-2, 3, (14, 3)) if trial % 2 else rng.standard_t(1, (14, 3))
        y = rng.random(14) < special.expit(x @ rng.normal(size=3))
        signed = np.c_[np.ones(14), x] * np.where(y, 1, -1)[:, None]
        best = optimize.linprog(-signed.sum(0), -signed, np.zeros(14), bounds=(-1, 1))
        try:
            vs.regress("y ~ a + b + c", {"y": y, **dict(zip("abc", x.T, strict=True))}, "binomial")
            cause = None
        except vs.FitError as error:
            cause, refused = error.cause, refused + 1
        assert cause == ("separation" if best.fun < -1e-7 else None), trial
    assert 50 < refused < 250


@pytest.mark.parametrize("far", [1e3, 1e6, 1e9])
def test_a_far_row_that_agrees_is_no_separation(far):
    data = table(50)
    longer = {"x": [*data.x, far], "hit": [*data.hit, 1]}
    fit, plain = (vs.regress("hit ~ x", rows, "binomial") for rows in (longer, data))
    assert_allclose(
        [values(fit.params), values(fit.errors)], [values(plain.params), values(plain.errors)], 1e-7
    )


@pytest.mark.parametrize("size", [1e3, 1e9, 1e14])
def test_huge_counts_have_their_closed_form(size):
    y = np.round(size * np.array([1, 1, 3, 3]) + np.sqrt(size) * np.array([1, -1, 2, -1]))
    data, means = {"y": y, "rest": 4 * size - y, "x": [0, 0, 1, 1]}, np.array([y[:2].mean(), y[2:].mean()])
    fit = vs.regress("y ~ x", data, "poisson")
    assert_allclose(fit.params["x"], np.log(means[1] / means[0]), rtol=1e-13)
    assert_allclose(fit.errors["x"], np.sqrt((0.5 / means).sum()), rtol=1e-8)
    with mpmath.workdps(40):
        terms = [
            k * mpmath.log(m) - m - mpmath.loggamma(k + 1) for k, m in zip(y, means.repeat(2), strict=True)
        ]
        assert_allclose(fit.loglik, float(sum(terms)), rtol=1e-8)
    fit = vs.regress("y + rest ~ x", data, "binomial")
    assert_allclose(fit.params["x"], np.diff(special.logit(means / (4 * size)))[0], rtol=1e-13)


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("y ~ x", "binomial", "'y' is 2 at row 2; a binomial response must be 0 or 1"),
        ("x ~ y", "poisson", "'x' is 0.5 at row 1"),
        ("I(-y) ~ x", "poisson", "is -1 at row 1"),
        ("cbind(y, 1 - y) ~ x", "binomial", "is 2 out of 1 at row 2"),
        ("cbind(y, y) ~ x", "binomial", "is 0 out of 0 at row 0"),
        ("y ~ offset(log(x))", "poisson", "'offset' is -inf at row 0"),
    ],
)
def test_bad_responses(formula, family, message):
    with pytest.raises(vs.DataError, match=message):
        vs.regress(formula, {"y": [0, 1, 2, 1], "x": [0, 0.5, 1, 2]}, family)
