"""A user's own shape, normalised and sampled numerically."""

import numpy as np
import pytest
import verosim as vs
from conftest import assert_matches_minuit, errors, values
from scipy import stats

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
    np.testing.assert_allclose(got.confint()["a"], want.confint()["a"], rtol=1e-6)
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
