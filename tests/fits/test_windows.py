"""Fits and intervals of shapes that a window barely shows, whose likelihoods have ridges and plateaus."""

import numpy as np
import pytest
import verosim as vs
from scipy import optimize, special, stats

NODES, WEIGHTS = special.roots_legendre(120)
RISE = stats.chi2.ppf(0.95, 1)
REAL, POSITIVE = np.sinh, np.exp

# The family, the truth, its log-density up to a constant, and a map from the line onto each parameter.
SHAPES = {
    "normal": (vs.Normal, (1, 1), lambda x, m, s: x * (m - x / 2) / s**2, (REAL, POSITIVE)),
    "logistic": (vs.Logistic, (1, 0.6), lambda x, m, s: stats.logistic.logpdf((x - m) / s), (REAL, POSITIVE)),
    "cauchy": (vs.Cauchy, (1, 1), lambda x, m, s: -np.log(s**2 + (x - m) ** 2), (REAL, POSITIVE)),
    "lognormal": (
        vs.LogNormal,
        (0, 0.7),
        lambda x, m, s: np.log(x) * ((m - np.log(x) / 2) / s**2 - 1),
        (REAL, POSITIVE),
    ),
}


def window_loglik(kernel, y, low, high):
    """By Gauss-Legendre quadrature; -inf where the shape is too steep for that."""
    x, weights = low + (high - low) * (NODES + 1) / 2, WEIGHTS * (high - low) / 2

    def loglik(*params):
        params = [np.reshape(p, (-1, 1)) for p in params]
        logs = kernel(x, *params)
        top = logs.max(axis=1, keepdims=True)
        found = (kernel(y, *params) - top).sum(axis=1) - len(y) * np.log(np.exp(logs - top) @ weights)
        return np.where((np.ptp(logs, axis=1) < 200) & (abs(top[:, 0]) < 1e6), found, -np.inf)

    return loglik


def highest(function, chart):
    grid = np.linspace(-20, 20, 401)
    for _ in range(5):
        with np.errstate(all="ignore"):
            found = function(chart(grid))
        grid = grid[found.argmax()] + (grid[1] - grid[0]) * np.linspace(-1, 1, 21)
    return found.max()


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize(("rows", "seed"), [(25, 0), (25, 2), (150, 1), (150, 2)])
def test_interval_ends_match_a_profile_by_quadrature(name, rows, seed):
    family, truth, kernel, charts = SHAPES[name]
    y = family(*truth).truncate(1.5, 3).sample(rows, seed=seed)
    fit, loglik = vs.fit(family().truncate(1.5, 3), y), window_loglik(kernel, y, 1.5, 3)

    def rise(i, value):
        best = highest(lambda other: loglik(other, value) if i else loglik(value, other), charts[1 - i])
        return 2 * (fit.loglik - best)

    for i, (parameter, ends) in enumerate(fit.confint(method="profile").items()):
        for end in ends:
            if np.isfinite(end) and end != 0:
                assert rise(i, end) == pytest.approx(RISE, abs=1e-3), parameter
            else:
                value = fit.params[parameter]
                assert rise(i, value * (100 if end else 0.01) if i else value + 100 * np.sign(end)) < RISE


def test_a_weibulls_scale_is_bounded_though_a_power_law_lies_beyond():
    y = vs.Weibull(1.5, 1.5).truncate(1.5, 3).sample(150, seed=0)
    fit = vs.fit(vs.Weibull().truncate(1.5, 3), y)
    loglik = window_loglik(lambda x, k, s: (k - 1) * np.log(x) - (x / s) ** k, y, 1.5, 3)
    end = fit.confint(method="profile")["scale"][1]
    assert 2 * (fit.loglik - highest(lambda k: loglik(k, end), POSITIVE)) == pytest.approx(RISE, abs=1e-3)


@pytest.mark.parametrize("law", [vs.Weibull(1e-14, 1), vs.LogNormal(0, 1e14), vs.Gamma(1e-14, rate=1e-14)])
def test_a_window_on_a_vast_positive_law_is_uniform_in_the_logarithm(law):
    assert law.truncate(1, 20).pdf(3) == pytest.approx(1 / 3 / np.log(20), rel=1e-10)


def test_a_window_on_a_vanishing_beta_is_uniform_in_the_logit():
    width = special.logit(0.9) - special.logit(0.2)
    assert vs.Beta(1e-14, 1e-14).truncate(0.2, 0.9).pdf(0.5) == pytest.approx(4 / width, rel=1e-10)


@pytest.mark.parametrize("seed", range(40))
def test_a_beta_in_a_window_may_end_on_its_bounds(seed):
    y = vs.Beta(0.1, 0.1).truncate(0.2, 0.9).sample(60, seed=seed)
    counts, edges = np.histogram(y, 8, (0.2, 0.9))
    x = edges[:-1, None] + np.diff(edges)[:, None] * (NODES + 1) / 2

    def nll(p):
        masses = x ** (p[0] - 1) * (1 - x) ** (p[1] - 1) @ WEIGHTS
        return -counts @ np.log(masses / masses.sum())

    want = optimize.minimize(nll, [1, 1], bounds=[(0, None)] * 2, tol=1e-14)
    fit = vs.fit(vs.Beta().truncate(0.2, 0.9), vs.Histogram(counts, edges))
    assert fit.loglik == pytest.approx(-want.fun, abs=1e-6)
    assert fit.at_bound == [name for name, value in zip("ab", want.x, strict=True) if value == 0]


def test_a_weibull_that_slides_to_a_power_law_has_no_maximum():
    y = stats.truncpareto.ppf(np.linspace(0.01, 0.99, 60) ** 1.2, 2, 4)
    with pytest.raises(vs.FitError, match="no finite maximum"):
        vs.fit(vs.Weibull().truncate(1, 4), y)


def test_intervals_too_narrow_to_subtract_are_as_exact_values(rng):
    y = rng.gamma(3, 1, 50)
    got, want = vs.fit(vs.Gamma(), vs.Censored(y, y + 1e-13)), vs.fit(vs.Gamma(), y)
    assert got.params == pytest.approx(want.params, rel=1e-7)
    assert got.errors == pytest.approx(want.errors, rel=1e-6)


def test_every_slide_of_a_normal_is_named_as_one(rng):
    # The law is an exponential family, which has a maximum just where the fitted x² term is negative.
    x, slides = 2.5 + 1.5 * NODES, 0

    def mean(power, slope):
        return np.average(x**power, weights=WEIGHTS * np.exp(slope * x))

    for y in rng.uniform(1, 4, (150, 60)):
        # Its log L is concave, so the sign of that term is that of the score at the best exponential.
        slope = optimize.brentq(lambda slope, y=y: mean(1, slope) - y.mean(), -5, 5)
        if np.mean(y**2) > mean(2, slope):
            slides += 1
            with pytest.raises(vs.FitError, match="'sigma' goes to inf"):
                vs.fit(vs.Normal().truncate(1, 4), y)
        else:
            fit = vs.fit(vs.Normal().truncate(1, 4), y)
            masses = WEIGHTS * np.exp(x * (fit.params["mu"] - x / 2) / fit.params["sigma"] ** 2)
            assert np.average([x, x**2], 1, masses) == pytest.approx([y.mean(), np.mean(y**2)], rel=1e-5)
    assert 40 < slides < 110


def test_a_laplace_in_a_window_has_a_profile_interval():
    y = stats.laplace.ppf(np.linspace(0.25, 0.995, 150), 0.8)
    fit = vs.fit(vs.Laplace().truncate(0.1, None), y)
    for end in fit.confint(method="profile")["scale"]:
        on_rows = stats.laplace.logpdf(y, y[:, None], end).sum(axis=1) - 150 * stats.laplace.logsf(
            0.1, y, end
        )
        assert 2 * (fit.loglik - on_rows.max()) == pytest.approx(RISE, abs=1e-4)


def nearly_level(seed):
    rng, rows = np.random.default_rng(seed), [30, 60, 200, 1000][seed % 4]
    y = rng.uniform(1, 4, rows) if seed % 3 else 1 + 3 * rng.beta(1.1, 1.2, rows)
    return vs.Histogram(*np.histogram(y, 8, (1, 4))) if seed % 5 == 4 else y


# Each supremum was found with SciPy, in coordinates whose bounds are the family's limiting laws.
@pytest.mark.parametrize(
    ("family", "seed", "way"),
    [
        *((vs.Gumbel, seed, "'loc' goes to -inf") for seed in (14, 134, 239, 271, 307, 751)),
        (vs.Logistic, 419, "'loc' goes to inf"),
        (vs.LogNormal, 718, "'sigma' goes to inf"),
        *((vs.StudentT, seed, "'df' goes to 0") for seed in (4, 5, 14, 26, 41, 48, 213, 357)),
    ],
)
def test_a_likelihood_that_rises_toward_a_limiting_law_has_no_maximum(family, seed, way):
    with pytest.raises(vs.FitError, match=f"no finite maximum.*{way}"):
        vs.fit(family().truncate(1, 4), nearly_level(seed))


@pytest.mark.parametrize("family", [vs.Normal, vs.Cauchy, vs.Logistic, vs.Gumbel])
def test_a_level_histogram_has_no_location(family):
    with pytest.raises(vs.FitError, match="no finite maximum"):
        vs.fit(family(), vs.Histogram([7] * 8, np.linspace(1, 4, 9)))


@pytest.mark.parametrize("seed", [20, 295, 497, 652])
def test_a_maximum_barely_above_its_plateau_is_found(seed):
    y = nearly_level(seed)
    loglik = window_loglik(SHAPES["cauchy"][2], y, 1, 4)
    fit = vs.fit(vs.Cauchy().truncate(1, 4), y)
    assert fit.loglik == pytest.approx(loglik(*fit.params.values())[0], abs=1e-9)
    for scale in (0, 0.7 * fit.params["scale"], 1.4 * fit.params["scale"]):
        assert highest(lambda loc, s=scale: loglik(loc, s), REAL) < fit.loglik - 1e-7


def test_a_profile_that_changes_its_maximum_on_the_way_still_ends():
    law = vs.Laplace(10, 2)
    low, high = law.ppf([0.15, 0.9])
    y = law.truncate(low, high).sample(100, seed=3)
    fit = vs.fit(vs.Laplace().truncate(low, high), y)
    end = fit.confint(method="profile")["scale"][1]
    inside = stats.laplace.cdf(high, y, end) - stats.laplace.cdf(low, y, end)
    on_rows = stats.laplace.logpdf(y, y[:, None], end).sum(axis=1) - 100 * np.log(inside)
    assert 2 * (fit.loglik - on_rows.max()) == pytest.approx(RISE, abs=1e-4)


def test_a_uniform_reaches_past_one_survivor_among_many_rows():
    # With low at 0, log L = log(high - 2) - (n + 1) log(high).
    n = 2000
    data = vs.Censored.right(np.r_[np.linspace(0.001, 1, n), 2], censored=np.arange(n + 1) == n)
    fit, high = vs.fit(vs.Uniform(0), data), 2 * (n + 1) / n
    assert fit.params["high"] == pytest.approx(high, rel=1e-8)
    assert fit.loglik == pytest.approx(np.log(high - 2) - (n + 1) * np.log(high), abs=1e-6)


@pytest.mark.parametrize("rows", [30, 80, 3000])
def test_a_uniform_with_late_entry_starts_at_its_first_value(rows, rng):
    y = rng.uniform(4, 16, rows)
    table = {"entry": rng.uniform(4, y), "y": y}
    fit = vs.fit(vs.Model(y=vs.Uniform().truncate(vs.col("entry"), None)), table)
    assert list(fit.params.values()) == pytest.approx([y.min(), y.max()], rel=1e-8)


@pytest.mark.parametrize("weighted", [False, True])
def test_tied_limits_fit_as_if_they_were_apart(weighted, rng):
    y, nudges = 10 * rng.weibull(2, 3000), 1 + 1e-13 * np.arange(3000)
    low, high = np.where(y < 5, y, np.floor(y).clip(max=12)), np.where(y < 5, y, np.ceil(y))
    high[y > 12], weights = np.inf, rng.exponential(1, 3000) if weighted else None
    tied, apart = (
        vs.fit(vs.Weibull(), vs.Censored(low * by, high * by), weights=weights) for by in (1, nudges)
    )
    assert tied.params == pytest.approx(apart.params, rel=1e-7)
    assert tied.errors == pytest.approx(apart.errors, rel=1e-6)
    assert (tied.n, tied.loglik) == pytest.approx((apart.n, apart.loglik))
    assert tied.confint(method="profile")["shape"] == pytest.approx(
        apart.confint(method="profile")["shape"], rel=1e-7
    )


def test_an_impossible_row_among_tied_ones_keeps_its_number():
    y = np.r_[np.full(900, 3.0), 1, 2, -1]
    with pytest.raises(vs.DataError, match="row 902"):
        vs.fit(vs.Weibull(), vs.Censored.right(y, censored=y == 3))


@pytest.mark.parametrize("family", [vs.Weibull, vs.LogNormal, vs.Gamma])
@pytest.mark.parametrize(
    ("cause", "low", "high"),
    [
        pytest.param("unbounded", [5] * 20, [np.inf] * 20, id="no failure"),
        pytest.param("unbounded", [2] * 9, [5] * 9, id="all in one interval"),
        pytest.param("unbounded", [0, 0, 0, 1, 2, 3], [4, 5, 6] + [np.inf] * 3, id="all agree"),
        pytest.param("not identified", [0] * 3 + [5] * 17, [5] * 3 + [np.inf] * 17, id="one inspection"),
    ],
)
def test_a_life_test_that_cannot_give_two_parameters_says_why(family, cause, low, high):
    with pytest.raises(vs.FitError) as caught:
        vs.fit(family(), vs.Censored(low, high))
    assert caught.value.cause == cause, caught.value


def test_a_students_t_keeps_a_maximum_that_lies_beside_a_spike():
    # SciPy's SLSQP, from every cluster of the rows.
    fit = vs.fit(vs.StudentT(), np.random.default_rng(542).standard_t(5, 4))
    assert fit.loglik == pytest.approx(-6.9049792853, abs=1e-8)


def test_the_profile_of_a_sloping_end_is_not_stopped_by_its_rows():
    rng = np.random.default_rng(8)
    x = rng.uniform(-1, 1, 40)
    y = rng.uniform(0, 10 + 2 * x)
    model = vs.Model(y=vs.Uniform(0, vs.Param("a") + vs.Param("b") * vs.col("x")))
    fit = vs.fit(model, {"x": x, "y": y})
    for b in fit.confint(method="profile")["b"]:
        # The best intercept for a slope is the least that covers the rows.
        rise = 2 * (fit.loglik + np.log((y - b * x).max() + b * x).sum())
        assert rise == pytest.approx(stats.chi2.ppf(0.95, 2), abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_a_power_that_tends_to_an_exponential_has_no_maximum(seed):
    # These data have a lighter tail than any power, and than the exponential.
    n, s = vs.Param("n", start=5, lower=1.5), vs.Param("s", start=1, lower=0)
    shape = vs.Density(lambda x: -n * np.log(1 + x / (n * s)), support=(0, 20))
    with pytest.raises(vs.FitError, match="'n' goes to inf"):
        vs.fit(shape, np.random.default_rng(seed).gamma(1.5, 1, 300))


def test_zeros_and_nonzeros_cannot_fit_two_parameters():
    with pytest.raises(vs.FitError) as caught:
        vs.fit(vs.NegativeBinomial(), vs.Censored.right(np.zeros(30), np.arange(30) >= 10))
    assert caught.value.cause == "not identified"
