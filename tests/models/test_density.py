"""A user's own shape, normalised and sampled numerically."""

import numpy as np
import pytest
import verosim as vs
from conftest import assert_matches_minuit, errors, values
from scipy import special, stats

a, b = vs.Param("a"), vs.Param("b")
SHAPES = {
    "normal": (lambda x: 900 - x * x / 2, (None, None), stats.norm()),
    "far and narrow": (lambda x: -(((x - 5000) / 0.01) ** 2) / 2, (None, None), stats.norm(5000, 0.01)),
    "narrow in a window": (lambda x: -(((x - 0.37) / 1e-5) ** 2) / 2, (0, 1), stats.norm(0.37, 1e-5)),
    "tiny": (lambda x: -x * 1e12, (0, None), stats.expon(0, 1e-12)),
    "huge": (lambda x: -x / 1e12, (0, None), stats.expon(0, 1e12)),
    "heavy tails": (lambda x: -np.log1p(x * x), (None, None), stats.cauchy()),
    "pareto": (lambda x: -1.5 * np.log(x), (1, None), stats.pareto(0.5)),
    "a pole": (lambda x: -0.7 * np.log(x) - x, (0, None), stats.gamma(0.3)),
    "two poles": (lambda x: -np.log(x * (1 - x)) / 2, (0, 1), stats.arcsine()),
    "a kink": (lambda x: -abs(x - 0.3), (None, None), stats.laplace(0.3)),
    "a step": (
        lambda x: np.where(x < 1 / 3, np.log(2), 0),
        (0, 1),
        stats.rv_histogram(([2, 1], [0, 1 / 3, 1]), density=True),
    ),
    "a root": (lambda x: np.log(1 - x * x) / 2, (-1, 1), stats.semicircular()),
    "flat": (lambda x: 0, (2, 5), stats.uniform(2, 3)),
    "gumbel": (lambda x: -x - np.exp(-x), (None, None), stats.gumbel_r()),
    "crystal ball": (
        lambda x: np.where(x > -1, -x * x / 2, 3 * np.log(3 / (2 - x)) - 0.5),
        (None, None),
        stats.crystalball(1, 3),
    ),
}


@pytest.mark.parametrize("name", SHAPES)
def test_a_shape_is_normalised_and_sampled(name):
    shape, support, peer = SHAPES[name]
    law, levels = vs.Density(shape, support), np.array([1e-3, 0.2, 0.6, 0.99])
    points = peer.ppf(levels)
    for method in ("pdf", "cdf", "sf"):
        np.testing.assert_allclose(getattr(law, method)(points), getattr(peer, method)(points), rtol=1e-9)
    np.testing.assert_allclose(law.ppf(levels), points, rtol=1e-8)
    assert stats.kstest(law.sample(5000, seed=1), peer.cdf).pvalue > 1e-4


def test_far_tails():
    law = vs.Density(lambda x: -x * x / 2)
    np.testing.assert_allclose(law.logsf([6, 9, 20]), stats.norm.logsf([6, 9, 20]), rtol=1e-9)
    assert law.truncate(9, None).cdf(9.1) == pytest.approx(stats.truncnorm.cdf(9.1, 9, np.inf))


@pytest.mark.parametrize("form", ["plain", "censored", "binned", "window", "mixed"])
@pytest.mark.parametrize("scale", [1, 1e4])
def test_a_shape_fits_as_its_family_does(rng, form, scale):
    y = scale * rng.gamma(3, 1, 400)
    own, family = vs.Density(lambda x: (a - 1) * np.log(x) - b * x, (0, None)), vs.Gamma(a, rate=b)
    data = {
        "censored": vs.Censored.right(y.clip(max=4 * scale), y > 4 * scale),
        "binned": vs.Histogram(*np.histogram(y, 12)),
    }.get(form, y)
    if form == "window":
        own, family = (law.truncate(y.min(), y.max()) for law in (own, family))
    if form == "mixed":
        own, family = (
            vs.Mixture(u=law, v=vs.Uniform(0, 20 * scale), weights={"v": 0.1}) for law in (own, family)
        )
    got, want = vs.fit(own, data), vs.fit(family, data)
    np.testing.assert_allclose(values(got), values(want), rtol=1e-6)
    np.testing.assert_allclose(errors(got), errors(want), rtol=1e-6)
    np.testing.assert_allclose(
        got.confint(method="profile")["a"], want.confint(method="profile")["a"], rtol=1e-6
    )
    assert got.loglik == pytest.approx(want.loglik, abs=1e-7)


def test_a_location_far_from_the_start(rng):
    y = rng.normal(5280, 8, 300)
    fit = vs.fit(vs.Density(lambda x: -(((x - a) / b) ** 2) / 2, (5000, 5600)), y)
    np.testing.assert_allclose(abs(values(fit)), [y.mean(), y.std()], rtol=1e-7)


@pytest.mark.parametrize(
    ("shape", "support"),
    [
        (lambda x: x, (0, None)),
        (lambda x: 0, (None, None)),
        (lambda x: -np.log(x), (0, 1)),
        (lambda x: -np.log(x), (1, None)),
        (lambda x: np.log(x), (-1, 1)),
        (lambda x: -x, (1, 0)),
        (lambda x: None, (0, 1)),
    ],
)
def test_what_is_no_density_is_refused(shape, support):
    with pytest.raises(vs.ModelError):
        vs.Density(shape, support).pdf(0.5)


@pytest.mark.parametrize("power", [0.7, 1.3])
@pytest.mark.parametrize("binned", [False, True])
def test_a_free_power_has_no_derivative_at_the_end_of_its_support(rng, power, binned):
    y = stats.halfgennorm.rvs(power, scale=3, size=1000, random_state=rng)
    counts, edges = np.histogram(y, 12, (0, 10))

    def nll(scale, power):
        law = stats.halfgennorm(power, scale=scale)
        return -counts @ np.log(np.diff(law.cdf(edges)) / law.cdf(10)) if binned else -law.logpdf(y).sum()

    law = vs.Density(lambda x: -((x / a) ** b), (0, None))
    assert_matches_minuit(vs.fit(law, vs.Histogram(counts, edges) if binned else y), nll)


@pytest.mark.parametrize("binned", [False, True])
def test_a_shape_that_is_a_curve_in_its_parameters_is_climbed_from_many_starts(rng, binned):
    y = stats.gompertz.rvs(0.0125, scale=12.5, size=300, random_state=rng)
    (counts, edges), limit = np.histogram(y, 25), np.quantile(y, 0.9)

    def nll(b, a):
        law = stats.gompertz(a / b, scale=1 / b)
        if binned:
            return -counts @ np.log(np.diff(law.cdf(edges)) / np.ptp(law.cdf(edges)))
        return -np.where(y > limit, law.logsf(limit), law.logpdf(y)).sum()

    data = vs.Histogram(counts, edges) if binned else vs.Censored.right(y.clip(max=limit), y > limit)
    fit = vs.fit(vs.Density(lambda x: b * x - a / b * np.expm1(b * x), (0, None)), data)
    assert fit.loglik == pytest.approx(-nll(*values(fit))) and fit.loglik > -nll(0.08, 1e-3)


@pytest.mark.parametrize("support", [(None, None), (-500, 500)])
def test_every_interval_keeps_its_digits(support):
    low = np.array([-400, -30, -30, -6, -1, 0.3, 0.3, 4, 4, 4.5, 9, 25, 25, 100, -np.inf, -np.inf, 7, 12])
    high = np.array(
        [-399, -29.9, 2, -5, 1, 0.3 + 1e-9, 0.31, 4.5, 4.5, 9, 9.01, 26, 70, 300, -8, -20, np.inf, np.inf]
    )
    own = vs.Model(y=vs.Density(lambda x: -x * x / 2, support)).logpdf({"y": vs.Censored(low, high)})
    outer, inner = (stats.norm.logsf(np.where(high > -low, u, -v)) for u, v in ((low, high), (high, low)))
    want = outer + np.log(-np.expm1(inner - outer))
    want[5] = stats.norm.logpdf(0.3 + 5e-10) + np.log(high[5] - low[5])
    np.testing.assert_allclose(own, want, rtol=1e-11)


@pytest.mark.parametrize("form", ["binned", "censored"])
def test_rows_far_in_a_tail_have_their_derivatives(rng, form):
    y = np.append(rng.normal(3, 1, 3000), [-9, -8.5, 12, 14, 15])
    bins = vs.Histogram(*np.histogram(y, 80))
    data = bins if form == "binned" else vs.Censored(np.where(y < 0, -np.inf, y), np.where(y > 5, np.inf, y))
    got = vs.fit(vs.Density(lambda x: -(((x - a) / b) ** 2) / 2), data, start={"a": 0, "b": 0.01})
    want = vs.fit(vs.Normal(a, b), data)
    np.testing.assert_allclose([abs(values(got)), errors(got)], [values(want), errors(want)], rtol=1e-7)


@pytest.mark.parametrize("width", [1e-2, 1e-4, 1e-7])
@pytest.mark.parametrize("height", [-0.5, 0.01, 3])
def test_a_low_narrow_bump_counts(width, height):
    law = vs.Density(lambda x: np.log(1 + 5 * x + height * np.exp(-(((x - 0.37) / width) ** 2) / 2)), (0, 1))
    assert 1 / law.pdf(0) == pytest.approx(3.5 + height * width * np.sqrt(2 * np.pi), rel=1e-12)


def bump(x, place=a, width=b):
    return np.exp(-0.5 * ((x - place) / width) ** 2)


def crystal_ball(x):
    t, knee, power = (x - a) / b, vs.Param("knee", lower=0), vs.Param("power", lower=1)
    return np.where(t > -knee, -t * t / 2, -knee * knee / 2 - power * np.log(1 - knee / power * (t + knee)))


c, d, WINDOW = vs.Param("c"), vs.Param("d"), (5000, 5600)
UNAIDED = {
    "a narrow bump": (lambda x: np.log(1 + c * bump(x)), {"a": 5070, "b": 3, "c": 2}),
    "a dip": (lambda x: np.log(1 - 0.8 * bump(x)), {"a": 5480, "b": 4}),
    "a bump on a slope": (
        lambda x: np.log(np.exp(d * (x - 5000)) + c * np.exp(-(x - a) * (x - a) / (2 * b * b))),
        {"a": 5510, "b": 4, "c": 0.5, "d": -0.004},
    ),
    "a resonance": (lambda x: -np.log((x**2 - a**2) ** 2 + (a * b) ** 2), {"a": 5400, "b": 20}),
    "a turn-on": (lambda x: -c * x - np.logaddexp(0, (a - x) / b), {"a": 5150, "b": 12, "c": 0.01}),
    "a crystal ball": (crystal_ball, {"a": 5300, "b": 15, "knee": 1, "power": 3}),
}


@pytest.mark.parametrize("binned", [False, True])
@pytest.mark.parametrize("name", [*UNAIDED, "a mixture"])
def test_a_fit_with_no_start_is_as_high_as_one_from_the_truth(name, binned):
    shape, truth = UNAIDED.get(name, UNAIDED["a crystal ball"])
    law = vs.Density(shape, WINDOW)
    if name == "a mixture":
        law = vs.Mixture(peak=law, rest=vs.Density(lambda x: np.log1p(c * (x - 5300) / 300), WINDOW))
        truth = {**truth, "c": -0.4, "peak.weight": 0.5}
    for seed in range(2):
        y = law.fix(truth).sample(8000, seed=seed)
        data = vs.Histogram(*np.histogram(y, 120, WINDOW)) if binned else y
        assert vs.fit(law, data).loglik > vs.fit(law, data, start=truth).loglik - 1e-5


@pytest.mark.parametrize("binned", [False, True])
def test_a_tail_that_is_no_power_law_is_named(binned):
    law = vs.Density(crystal_ball, (60, 120))
    y = law.fix({"a": 100, "b": 2, "knee": 1, "power": 300}).sample(2000, seed=0)
    with pytest.raises(vs.FitError, match="'power' goes to inf"):
        vs.fit(law, vs.Histogram(*np.histogram(y, 60, (60, 120))) if binned else y)


def test_a_narrow_bump_that_is_absent_has_its_height_on_the_bound():
    y = np.random.default_rng(4).random(20_000)
    assert bump(y, 0.37, 1e-3).mean() < 1e-3 * np.sqrt(2 * np.pi)
    height = vs.Param("height", lower=0, start=0.5)
    fit = vs.fit(vs.Density(lambda x: np.log(1 + height * bump(x, 0.37, 1e-3)), (0, 1)), y)
    assert fit.params == {"height": 0} and fit.at_bound == ["height"]


def test_a_mixture_of_shapes_in_a_censored_window_fits_as_its_families_do(rng):
    y, limits = np.append(rng.normal(50, 2, 600), rng.uniform(30, 70, 600)), rng.uniform(52, 62, 1200)
    data, start = vs.Censored.right(np.minimum(y, limits), y > limits), {"a": 49, "b": 1}
    got, want = (
        vs.fit(vs.Mixture(peak=law, rest=vs.Uniform(30, 70)).truncate(30, 70), data, start=start)
        for law in (vs.Density(lambda x: -(((x - a) / b) ** 2) / 2), vs.Normal(a, b))
    )
    np.testing.assert_allclose([values(got), errors(got)], [values(want), errors(want)], rtol=1e-5)


# A spike's standardised distance, and its width. None of its places is a number in its formula.
SPIKES = {
    "a line": (lambda x: (x / 7 - 0.6) / 1e-5, 7e-5),
    "zero": (lambda x: x * 1e6, 1e-6),
    "a logarithm": (lambda x: (np.log(x + 4) - 2) / 1e-6, np.exp(2) * 1e-6),
    "a polynomial": (lambda x: (x * x + 9 * x - 7) / 1e-5, 1e-5 / np.sqrt(109)),
    "a sine": (lambda x: (np.sin(x / 9) - 0.28) / 1e-6, 9e-6 / 0.96),
}


@pytest.mark.parametrize("name", SPIKES)
def test_a_narrow_spike_on_a_broad_base_is_found(name):
    distance, width = SPIKES[name]
    law = vs.Density(lambda x: np.log(1 + np.exp(-(distance(x) ** 2) / 2) / width), (-3, 8))
    assert law.sf(6) == pytest.approx(2 / (11 + np.sqrt(2 * np.pi)), rel=1e-8)


def test_a_far_spike_and_a_spike_a_period_away_are_found():
    far = vs.Density(
        lambda x: np.logaddexp(-x * x / 2, np.log(1e4) - ((x / 10 - 40) / 1e-5) ** 2 / 2), (None, None)
    )
    assert far.sf(100) == pytest.approx(0.5, rel=1e-8)
    periodic = vs.Density(lambda x: np.log(1 + 1e4 * np.exp(1e8 * (np.cos(x - 1) - 1))), (2, 12))
    assert periodic.cdf(4) == pytest.approx(2 / (10 + np.sqrt(2 * np.pi)), rel=1e-6)


@pytest.mark.parametrize("start", [None, {"a": 52}])
def test_a_threshold_is_moved_clear_of_the_rows(start, rng):
    x, shape = 50 + 3 * rng.weibull(3.5, 300), vs.Param("shape", lower=1)
    law = vs.Density(
        lambda x: np.where(x > a, (shape - 1) * np.log((x - a) / b) - ((x - a) / b) ** shape, -np.inf),
        (None, None),
    )
    peer = stats.weibull_min(*stats.weibull_min.fit(x, 3.5, loc=50, scale=3))
    assert vs.fit(law, x, start=start).loglik == pytest.approx(peer.logpdf(x).sum(), abs=1e-5)


def test_a_bad_start_of_any_threshold_is_mended_or_named(rng):
    x = rng.uniform(3, 5, 40)
    ends = vs.fit(vs.Uniform(a - b, a + b), x, start={"a": 4, "b": 0.2})
    assert ends.params["b"] == pytest.approx(np.ptp(x) / 2, rel=1e-6)
    low = vs.Param("low", lower=4)
    with pytest.raises(vs.FitError, match="start= with values of 'low'"):
        vs.fit(vs.Density(lambda x: np.where(x > low, np.log(x - low) - x, -np.inf), (0, None)), x)
    with pytest.raises(vs.DataError, match="outside the support"):
        vs.fit(vs.Density(lambda x: np.where(x > a, np.log(x - a) - x, -np.inf), (4, None)), x)


@pytest.mark.parametrize("shape", [1.6, 2.0])
@pytest.mark.parametrize("kind", ["whole", "window", "bins"])
def test_the_errors_at_a_threshold_are_those_of_the_likelihood(kind, shape, rng):
    x, power = 5 + 3 * rng.weibull(shape, 400), vs.Param("power", lower=1)
    law = vs.Density(
        lambda x: np.where(x > a, (power - 1) * np.log((x - a) / b) - ((x - a) / b) ** power, -np.inf),
        (0, None),
    )
    counts, edges = np.histogram(x, np.r_[4.75:10:0.5, np.inf])
    model, data, loglik = {
        "whole": (law, x, lambda peer: peer.logpdf(x).sum()),
        "window": (law.truncate(1, 9), x[x < 9], lambda peer: (peer.logpdf(x[x < 9]) - peer.logcdf(9)).sum()),
        "bins": (
            law,
            vs.Histogram(counts, edges),
            lambda peer: counts @ np.log(np.diff(peer.cdf(edges)) / peer.sf(4.75)),
        ),
    }[kind]
    fit = vs.fit(model, data)

    def at(step):
        found = dict(zip(fit.params, values(fit) + 1e-3 * errors(fit) * step, strict=True))
        return loglik(stats.weibull_min(found["power"], found["a"], found["b"]))

    curvature = [
        [(at(i - j) + at(j - i) - at(i + j) - at(-i - j)) / 4e-6 for i in np.eye(3)] for j in np.eye(3)
    ]
    assert fit.loglik == pytest.approx(at(0), abs=1e-6)
    np.testing.assert_allclose(np.diag(np.linalg.inv(curvature)), 1, rtol=1e-2)


def test_a_gaussian_times_erfcx_is_an_exponentially_modified_normal():
    law = vs.Density(lambda x: np.log(special.erfcx((0.4 - x) / np.sqrt(2))) - x * x / 2, (None, None))
    np.testing.assert_allclose(law.logpdf([-9, 0, 80]), stats.exponnorm(2.5).logpdf([-9, 0, 80]), rtol=1e-9)
