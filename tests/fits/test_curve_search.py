"""Lines, waves and bounds: the highest maximum is found with no start."""

import numpy as np
import pytest
import verosim as vs
from scipy import optimize, special, stats
from verosim import Param, col

X = col("x")
LEVEL, HEIGHT, PLACE, WIDTH = (Param(name) for name in ("level", "height", "place", "width"))


def bell(x, place, width):
    return np.exp(-0.5 * ((x - place) / width) ** 2)


def fit_curve(curve, truth, x, seed, noise=0.2):
    """The fit with no start, and the maximum that SciPy finds above the truth. No `noise` means counts."""
    rng, mean = np.random.default_rng(seed), curve(x, *truth)
    expression = curve(X, *(Param(f"p{k}") for k in range(len(truth))))
    y = rng.poisson(mean) if noise is None else rng.normal(mean, noise)

    def residuals(values):
        mean = curve(x, *values)
        return np.sign(y - mean) * np.sqrt(2 * special.kl_div(y, mean)) if noise is None else y - mean

    best = curve(x, *optimize.least_squares(residuals, truth, method="lm", x_scale="jac").x)
    law = vs.Poisson(expression) if noise is None else vs.Normal(expression, noise)
    terms = stats.poisson.logpmf(y, best) if noise is None else stats.norm.logpdf(y, best, noise)
    return vs.fit(vs.Model(y=law), {"x": x, "y": y}), terms.sum()


LINES = {
    "emission": (lambda x, a, h, c, w: a + h * bell(x, c, w), 1.2, 0.2),
    "absorption": (lambda x, a, h, c, w: a * (1 - h * np.exp(-((x - c) ** 2) / (2 * w**2))), 0.06, 0.2),
    "Lorentzian": (lambda x, a, h, c, w: a + h * w**2 / ((x - c) ** 2 + w**2), -1.2, 0.2),
    "counts": (lambda x, a, h, c, w: a + h / (1 + ((x - c) / w) ** 2), 30, None),
    "optical depth": (lambda x, a, h, c, w: a * np.exp(-h * bell(x, c, w)), 2, None),
    "channels": (
        lambda x, a, h, c, w: a + h * (special.ndtr((x + 0.2 - c) / w) - special.ndtr((x - 0.2 - c) / w)),
        150,
        None,
    ),
}


@pytest.mark.parametrize("name", LINES)
def test_a_narrow_line_far_from_the_origin(name):
    (curve, height, noise), x = LINES[name], np.arange(5000, 5400, 0.4)
    for seed, place in enumerate([5031.3, 5177.7, 5370.1]):
        fit, best = fit_curve(curve, [20, height, place, 0.8], x, seed, noise)
        assert fit.loglik == pytest.approx(best, abs=1e-4)
        assert fit.params["p3"] > 0


@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_a_line_in_any_unit(unit):
    x = np.arange(5000, 5400, 0.4)
    y = np.random.default_rng(1).normal(20 + 1.2 * bell(x, 5301, 0.8), 0.2)
    best, _ = optimize.curve_fit(LINES["emission"][0], x, y, [20, 1.2, 5301, 0.8])
    fit = vs.fit(vs.Model(y=vs.Normal(LEVEL + HEIGHT * bell(X, PLACE, WIDTH), 0.2)), {"x": unit * x, "y": y})
    assert [fit.params["place"] / unit, fit.params["width"] / unit] == pytest.approx(best[2:], abs=1e-3)


def test_several_lines_and_a_doublet_of_one_redshift():
    def three(x, a, *rest):
        return a + sum(rest[k] * bell(x, rest[k + 1], rest[k + 2]) for k in (0, 3, 6))

    def doublet(x, a, first, second, z, w):
        return a + first * bell(x, 4959 * (1 + z), w) + second * bell(x, 5007 * (1 + z), w)

    x = np.arange(5000, 5400, 0.4)
    for curve, truth in [
        (three, [5, 2, 5050, 1, -1.5, 5056, 2, 4, 5333, 0.6]),
        (doublet, [5, 1, 3, 0.051, 0.9]),
    ]:
        fit, best = fit_curve(curve, truth, x, seed=2)
        assert fit.loglik == pytest.approx(best, abs=1e-4)


def test_a_line_under_heavy_tails():
    x = np.arange(5000, 5400, 0.4)
    y = 3 * bell(x, 5123, 0.8) + 0.2 * np.random.default_rng(3).standard_t(3, len(x))
    fit = vs.fit(vs.Model(y=vs.StudentT(3, LEVEL + HEIGHT * bell(X, PLACE, WIDTH), 0.2)), {"x": x, "y": y})
    assert fit.params["place"] == pytest.approx(5123, abs=4 * fit.errors["place"])
    assert fit.errors["place"] < 0.2


SHAPES = {
    "derivative": (lambda x, c, w, h, a: a + h * (x - c) / w * bell(x, c, w), [3, 4, 1]),
    "Fano": (lambda x, c, w, h, q: h * (q + (x - c) / w) ** 2 / (1 + ((x - c) / w) ** 2), [3, 2, -1.5]),
    "Moyal": (lambda x, c, w, h: h * np.exp(-0.5 * ((x - c) / w + np.exp((c - x) / w))), [4, 4]),
    "notch": (lambda x, c, w, h: h * (x - c) ** 2 / ((x - c) ** 2 + w**2), [3, 4]),
    "split": (lambda x, c, w, h, a, d: a - h * (bell(x, c - d, w) + bell(x, c + d, w)), [3, 2, 5, 45]),
}


@pytest.mark.parametrize("name", SHAPES)
def test_a_line_that_is_no_single_bump(name):
    curve, rest = SHAPES[name]
    for seed, place in enumerate([170, 610, 1333, 1720]):
        fit, best = fit_curve(curve, [place, *rest], np.arange(0, 1900, 2.0), seed)
        assert fit.loglik == pytest.approx(best, abs=1e-4)


SURFACES = {
    "drift": (lambda x, u, c, w, h, a, b: a + h * bell(x - b * u, c, w), [0.2, 2, 1, 0.25]),
    "drift after": (lambda x, u, c, w, h, a, b: a + h * bell(x, c + b * u, w), [0.2, 2, 1, -0.1]),
    "spot": (lambda x, u, c, w, h, a, b: a + h * bell(x, c, w) * bell(u, b, w), [1, 2, 1, 9]),
    "ratio": (lambda x, u, c, h, a: a - h * np.sin(c * x / (u + 40)) ** 2, [0.8, 1]),
}


@pytest.mark.parametrize("name", SURFACES)
def test_a_line_or_a_wave_in_two_covariates(name):
    curve, rest = SURFACES[name]
    expression = curve(X, col("u"), *(Param(f"p{k}") for k in range(1 + len(rest))))
    for seed, place in enumerate([9, 21, 44, 52]):
        rng = np.random.default_rng(seed)
        x, u = rng.uniform(0, 60, 3000), rng.uniform(-20, 20, 3000)
        y = rng.normal(curve(x, u, place, *rest), 0.3)
        best, _ = optimize.curve_fit(lambda xu, *p: curve(*xu, *p), (x, u), y, [place, *rest])
        fit = vs.fit(vs.Model(y=vs.Normal(expression, 0.3)), {"x": x, "u": u, "y": y})
        assert fit.loglik == pytest.approx(stats.norm.logpdf(y, curve(x, u, *best), 0.3).sum(), abs=1e-4)


UNEVEN_WAVES = {
    "fringes": (lambda x, w, h, a: a + h * np.cos(900 * w / (x + 20)), [0.5, 2]),
    "logarithmic": (lambda x, w, h, p: h * np.sin(30 * w * np.log(x + 5) + p), [0.5, 2]),
    "chirp": (lambda x, w, h, p, c: h * np.sin(w * x + c * x**2 + p), [1, 2, 0.002]),
    "rectified": (lambda x, w, h, p: h * abs(np.sin(w * x + p)), [2, 1]),
}


@pytest.mark.parametrize("name", UNEVEN_WAVES)
def test_a_wave_that_is_no_plain_sine(name):
    (curve, rest), x = UNEVEN_WAVES[name], np.random.default_rng(4).uniform(0, 100, 400)
    for seed, frequency in enumerate([0.9, 1.7, 3.1]):
        fit, best = fit_curve(curve, [frequency, *rest], x, seed)
        # A kink gives a lesser maximum beside each row, where SciPy may stop.
        assert best - 1e-4 < fit.loglik < best + (0.5 if name == "rectified" else 1e-4)


WAVES = {
    "phase": lambda x, a, h, w, p: a + h * np.sin(w * x + p),
    "period": lambda x, a, h, w, p: a + h * np.cos(2 * np.pi * (x - p) / w),
    "quadrature": lambda x, a, h, w, p: a + h * np.cos(w * x) + p * np.sin(w * x),
    "squared": lambda x, a, h, w, p: a + 2 * h * np.sin(w * x / 2 + p) ** 2,
    "damped": lambda x, a, h, w, p: a + 2 * h * np.exp(-x / p) * np.cos(w * x),
}


@pytest.mark.parametrize("is_even", [True, False])
@pytest.mark.parametrize("name", WAVES)
def test_a_wave_of_few_cycles_or_many(name, is_even):
    x = np.linspace(0, 20, 250) if is_even else np.random.default_rng(4).uniform(0, 20, 250)
    # Uneven times show frequencies past Nyquist's.
    for seed, cycles in enumerate([1.3, 7.4, 110.2] + [301.7] * (not is_even)):
        w = 20 / cycles if name == "period" else 2 * np.pi * cycles / 20
        fit, best = fit_curve(WAVES[name], [1, 0.7, w, 2.5], x, seed)
        assert fit.loglik == pytest.approx(best, abs=1e-4)
        assert fit.params["p2"] == pytest.approx(w, abs=5 * fit.errors["p2"])


def test_bounds_choose_the_frequencies_that_are_scanned():
    x = np.arange(100.0)
    y = np.sin(8 * x + 1) + np.random.default_rng(5).normal(0, 0.2, 100)
    phase = Param("phase", lower=0, upper=2 * np.pi)
    for frequency, expected in [
        (Param("w"), 8 - 2 * np.pi),
        (Param("w", lower=0, upper=1e6), 8 - 2 * np.pi),
        (Param("w", lower=3), 4 * np.pi - 8),
        (Param("w", lower=7, upper=9), 8),
    ]:
        fit = vs.fit(vs.Model(y=vs.Normal(HEIGHT * np.sin(frequency * X + phase), 0.2)), {"x": x, "y": y})
        assert fit.params["w"] == pytest.approx(expected, abs=4 * fit.errors["w"])


def two_variances(seed):
    """Studies of very different precision, and the closed-form profile of the variance between them."""
    rng = np.random.default_rng(seed)
    v = np.exp(rng.normal(-1.5, 2, 5))
    y, grid = rng.standard_t(2, 5) * np.sqrt(v), np.r_[0, np.geomspace(1e-5, 1e3, 2000)]
    weights = 1 / (v + grid[:, None])
    means = weights @ y / weights.sum(1)
    return y, v, grid, stats.norm.logpdf(y, means[:, None], weights**-0.5).sum(1)


BIMODAL = [
    seed for seed in range(150) if (slopes := np.diff(two_variances(seed)[3]))[0] < 0 and slopes.max() > 1e-4
]
META = vs.Model(y=vs.Normal(Param("mu"), np.sqrt(col("v") + Param("between", lower=0))))


@pytest.mark.parametrize("unit", [1e-4, 1, 1e5])
def test_the_higher_of_a_maximum_on_a_bound_and_one_inside(unit):
    on_bound = 0
    for seed in BIMODAL:
        y, v, grid, profile = two_variances(seed)
        fit = vs.fit(META, {"y": y * unit, "v": v * unit**2})
        assert fit.loglik + 5 * np.log(unit) == pytest.approx(profile.max(), abs=1e-3)
        inside = grid[profile > profile.max() - stats.chi2.ppf(0.95, 1) / 2]
        interval = np.divide(fit.confint(method="profile")["between"], unit**2)
        np.testing.assert_allclose(interval, inside[[0, -1]], rtol=0.01, atol=1e-5)
        on_bound += fit.at_bound == ["between"]
    assert 0 < on_bound < len(BIMODAL)


def test_a_batch_and_a_function_try_the_bound_too():
    ys, vs_, _, profiles = map(np.array, zip(*map(two_variances, BIMODAL * 4), strict=True))
    table = {"y": ys.ravel(), "v": vs_.ravel(), "set": np.arange(len(ys)).repeat(5)}
    np.testing.assert_allclose(vs.fit_many(META, table, by="set").loglik, profiles.max(1), atol=1e-3)
    for y, v, _, profile in map(two_variances, BIMODAL):

        def nll(mu, between, y=y, v=v):
            return 0.5 * np.sum((y - mu) ** 2 / (v + between) + np.log(2 * np.pi * (v + between)))

        fit = vs.mle(nll, {"mu": y.mean(), "between": y.var()}, {"between": (0, None)})
        assert fit.loglik == pytest.approx(profile.max(), abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("skew", [0, 2])
def test_no_search_stops_where_the_skew_is_zero(skew, seed):
    x = stats.skewnorm(-5, 3, 2).rvs(150, random_state=seed)
    best = stats.skewnorm.logpdf(x, *stats.skewnorm.fit(x, -5, loc=3, scale=2)).sum()

    def shape(x, loc, scale, skew):
        return -0.5 * ((x - loc) / scale) ** 2 + np.log(special.ndtr(skew * (x - loc) / scale))

    def nll(loc, scale, skew):
        return len(x) * np.log(scale * np.sqrt(np.pi / 2)) - shape(x, loc, scale, skew).sum()

    start = {"loc": x.mean(), "scale": x.std(), "skew": skew}
    for method in ("auto", "bfgs"):
        assert vs.mle(nll, start, {"scale": (0, None)}, method=method).loglik == pytest.approx(best, abs=1e-4)
    with np.errstate(all="ignore"):
        found = vs.minimize(lambda p: nll(*p), list(start.values()), "bfgs", [None, (1e-9, None), None])
    assert -found.fun == pytest.approx(best, abs=1e-4)
    params = Param("loc"), Param("scale", lower=0), Param("skew")
    density = vs.Density(lambda x: shape(x, *params), (-np.inf, np.inf))
    assert vs.fit(density, x, start=start).loglik == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize(
    ("f", "start", "least"),
    [
        (lambda x, y: x * y + x**4 + y**4, [0, 0], -1 / 8),
        (lambda x, y: x * x + y * y + 3 * x * y + x**4 + y**4, [1, 1], -1 / 8),
        (lambda x, y: x * x * y + x**4 + y**4, [0, 0], -1 / 64),
    ],
)
def test_bfgs_leaves_a_saddle(f, start, least):
    assert vs.minimize(lambda p: f(*p), start, "bfgs").fun == pytest.approx(least, abs=1e-9)
