"""Maxima on a corner: a Laplace's location, and the kinks of a user's shape."""

import numpy as np
import pytest
import verosim as vs
from conftest import errors, values
from scipy import optimize, stats

a, b, c, x = *map(vs.Param, "abc"), vs.col("x")
INF = np.inf
# A window, and a limit of censoring.
CUTS = [(0, INF, 1.5), (0, INF, INF), (-INF, INF, 1.5), (-1, 3, 1)]


def cut_sample(low, high, limit, rows, seed):
    y = vs.Laplace(0.4, 1).truncate(low, high).sample(rows, seed=seed)
    return y, vs.Censored.right(y.clip(max=limit), y > limit)


def log_sf(z):
    return np.where(z > 0, -z - np.log(2), np.log1p(-np.exp(np.minimum(z, 0)) / 2))


def log_between(low, high):
    return log_sf(low) + np.log(-np.expm1(log_sf(high) - log_sf(low)))


@pytest.mark.parametrize(("low", "high", "limit"), CUTS)
@pytest.mark.parametrize("rows", [40, 100])
def test_a_cut_laplace_is_as_high_as_on_any_row(low, high, limit, rows):
    def loglik(seen, loc, scale):
        total = -abs(seen - loc[:, None]).sum(axis=1) / scale - len(seen) * np.log(2 * scale)
        total -= rows * log_between((low - loc) / scale, (high - loc) / scale)
        if len(seen) < rows:
            total += (rows - len(seen)) * log_between((limit - loc) / scale, (high - loc) / scale)
        return total.max()

    for seed in range(12):
        y, data = cut_sample(low, high, limit, rows, seed)
        fit, seen = vs.fit(vs.Laplace().truncate(low, high), data), y[y <= limit]
        assert fit.loglik == pytest.approx(loglik(seen, *values(fit)[:, None]))
        assert fit.loglik > loglik(seen, seen, np.geomspace(0.3, 5, 3000)[:, None]) - 1e-6


@pytest.mark.parametrize(("low", "high", "limit"), CUTS)
def test_a_cut_laplace_has_the_errors_of_its_information(low, high, limit):
    def log_cells(loc, scale):
        edges = np.append(np.linspace(max(low, -25), min(limit, 25), 20_001), high)
        cdf = stats.laplace.cdf(edges, loc, scale)
        return np.log(np.diff(cdf) / (cdf[-1] - cdf[0]))

    fit = vs.fit(vs.Laplace().truncate(low, high), cut_sample(low, high, limit, 30_001, 1)[1])
    top = values(fit)
    scores = np.array([log_cells(*top + step) - log_cells(*top - step) for step in 1e-4 * np.eye(2)]) / 2e-4
    information = fit.n * (scores * np.exp(log_cells(*top))) @ scores.T
    np.testing.assert_allclose(errors(fit), np.sqrt(np.diag(np.linalg.inv(information))), rtol=0.02)


def laplace_studies():
    line = vs.Model(y=vs.Laplace(a + b * x).truncate(0, None))
    peak = vs.Mixture(peak=vs.Laplace(), flat=vs.Uniform(0, 4)).truncate(0, 4)
    return [
        (
            line.fix({"a": 0.6, "b": 0.5, "y.scale": 0.7}),
            {"given": {"x": np.linspace(0, 2, 800)}, "censor": 2},
        ),
        (peak.fix({"peak.loc": 0.7, "peak.scale": 0.5, "peak.weight": 0.7}), {}),
    ]


@pytest.mark.parametrize(("truth", "design"), laplace_studies(), ids=["a line", "a mixture"])
def test_pulls_of_a_nested_laplace(truth, design):
    study = vs.toys(truth, 800, 150, seed=1, **design)
    assert study.ok.all()
    # Four standard errors. A median's variance nears its limit only as 1 / √n.
    assert all(abs(np.std(pulls) - 1.05) < 4 / np.sqrt(300) for pulls in study.pulls.values())


def test_a_binned_laplace_has_its_observed_information(rng):
    counts, edges = np.histogram(rng.laplace(0.43, 1, 2000), 15, (0, 3))
    got = vs.fit(vs.Laplace(), vs.Histogram(counts, edges))

    def nll(p):
        cdf = stats.laplace.cdf(edges, *p)
        return -counts @ np.log(np.diff(cdf) / (cdf[-1] - cdf[0]))

    want = optimize.minimize(nll, [0.45, 1], method="Nelder-Mead", tol=1e-10)
    steps = 1e-4 * np.eye(2)
    bend = [
        [nll(want.x + u + v) - nll(want.x + u - v) - nll(want.x - u + v) + nll(want.x - u - v) for u in steps]
        for v in steps
    ]
    np.testing.assert_allclose(values(got), want.x, rtol=1e-5)
    np.testing.assert_allclose(got.cov, np.linalg.inv(bend) * 4e-8, rtol=1e-3)


@pytest.mark.parametrize("rows", [11, 401])
def test_a_moving_kink_finds_the_median(rng, rows):
    y = rng.laplace(0.3, 2, rows)
    fit, scale = vs.fit(vs.Density(lambda t: -abs(t - a) / b), y), abs(y - np.median(y)).mean()
    np.testing.assert_allclose(values(fit), [np.median(y), scale], rtol=1e-6)
    np.testing.assert_allclose(errors(fit), scale / np.sqrt(rows), rtol=0.01)


TRIANGLE = vs.Density(lambda t: np.log(np.minimum(t / a, (1 - t) / (1 - a))), (0, 1))


def test_a_triangle_has_the_error_of_its_information(rng):
    fit = vs.fit(TRIANGLE, rng.triangular(0, 0.3, 1, 200))
    assert fit.errors["a"] == pytest.approx(np.sqrt(fit.params["a"] * (1 - fit.params["a"]) / 200), rel=0.2)


@pytest.mark.parametrize("rows", [50, 400])
def test_a_triangle_peaks_on_its_best_row(rows):
    for seed in range(10):
        y = np.random.default_rng(seed).triangular(0, 0.3, 1, rows)
        best = stats.triang.logpdf(y, y[:, None]).sum(axis=1).max()
        assert vs.fit(TRIANGLE, y, start={"a": 0.3}).loglik == pytest.approx(best, abs=1e-7)


@pytest.mark.parametrize("seed", [3, 11, 18])
def test_a_kink_in_a_window_peaks_on_its_best_row(seed):
    y = vs.Laplace(0.7, 1).truncate(0, 4).sample(50, seed=np.random.default_rng(seed))
    scale = np.geomspace(0.1, 50, 4000)[:, None]
    area = scale * (2 - np.exp(-y / scale) - np.exp((y - 4) / scale))
    best = (-abs(y - y[:, None]).sum(axis=1) / scale - 50 * np.log(area)).max()
    fit = vs.fit(vs.Density(lambda t: -abs(t - a) / b, (0, 4)), y, start={"a": 0.7, "b": 1})
    assert best <= fit.loglik < best + 1e-4


@pytest.mark.parametrize("seed", [4, 11, 14, 16, 18])
def test_a_broken_line_breaks_at_its_best_place(seed):
    rng = np.random.default_rng(seed)
    t = rng.uniform(0, 10, 50)
    y = 1 + 0.2 * t + 0.6 * np.maximum(t - 6, 0) + rng.normal(0, 0.4, 50)
    line = np.linalg.qr(np.c_[np.ones(50), t])[0]
    columns = np.c_[y, np.maximum(t[:, None] - np.append(t[abs(t - 5) < 3], np.linspace(2, 8, 3000)), 0)]
    rest, *bends = (columns - line @ (line.T @ columns)).T
    squares = rest @ rest - ((bends @ rest) ** 2 / np.square(bends).sum(axis=1)).max()
    model = vs.Model(y=vs.Normal(a + b * x + c * np.maximum(x - vs.Param("knee", start=6), 0)))
    fit = vs.fit(model, {"x": t, "y": y}, start={"a": 1, "b": 0.2, "c": 0.6})
    assert fit.loglik == pytest.approx(-25 * (np.log(2 * np.pi * squares / 50) + 1), abs=1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_a_cusps_error_is_not_that_of_the_nearest_row(seed):
    y = stats.gennorm.rvs(1.15, size=500, random_state=seed)
    fit = vs.fit(vs.Density(lambda t: -(abs((t - a) / b) ** c)), y)
    _, scale, power = values(fit)
    information = power**2 * stats.gamma(1 / power).expect(lambda u: u ** (2 - 2 / power)) / scale**2
    assert 0.68 < fit.errors["a"] * np.sqrt(500 * information) < 1.45


@pytest.mark.parametrize(
    "shape", [lambda t: np.where(t < a, b, 0), lambda t: np.where(t < a, 1, 0) - (t - a) ** 2]
)
def test_a_moving_jump_has_no_false_error(rng, shape):
    with pytest.raises(vs.FitError):
        vs.fit(vs.Density(shape, (0, 1)), np.append(rng.uniform(0, 0.3, 200), rng.uniform(0, 1, 200)))


@pytest.mark.parametrize(("rows", "shift"), [(100, 0), (20_000, 0), (3000, 1e4), (3000, 1e9)])
def test_a_censored_uniform_has_one_end_on_the_data(rng, rows, shift):
    for _ in range(4):
        y, limits = rng.uniform(1, 9, (2, rows)) + shift
        seen, low = np.minimum(y, limits), y[y <= limits].min()
        survived = seen[(y > limits) & (seen > low)] - low

        def slope(width, survived, informative):
            return np.sum(1 / (width - survived)) - informative / width

        least, given = max(seen.max() - low, survived.max() + 1e-12), (survived, np.sum(seen >= low))
        width = least if slope(least, *given) < 0 else optimize.brentq(slope, least, 30, given)
        fit = vs.fit(vs.Uniform(), vs.Censored.right(seen, y > limits))
        np.testing.assert_allclose(values(fit) - low, [0, width], atol=1e-8 + 3e-14 * shift)
        assert fit.at_bound == ["low"] + ["high"] * int(width == least)


def test_a_binned_uniform_ends_inside_a_bin_or_on_its_edge():
    # A part of a bin holds its share of the 20 that a whole one does. The last bin is overfull.
    fit = vs.fit(vs.Uniform(), vs.Histogram([0, 5, 18, 19, 23, 0], range(7)))
    np.testing.assert_allclose(values(fit), [2 - 5 / 20, 5], atol=1e-8)
    assert fit.at_bound == ["high"]


def test_a_uniforms_end_is_found_only_inside_a_histogram_or_a_window():
    fit = vs.fit(vs.Uniform(), vs.Histogram([19, 22, 18, 15], range(5)))
    np.testing.assert_allclose(values(fit), [1 - 19 / 20, 3 + 15 / 20], atol=1e-8)
    with pytest.raises(vs.FitError, match="cannot determine 'low'"):
        vs.fit(vs.Uniform(), vs.Histogram([23, 22, 18, 15], range(5)))
    y = np.linspace(1.01, 8.9, 50)
    np.testing.assert_allclose(values(vs.fit(vs.Uniform().truncate(1, 9), y)), [1.01, 8.9], atol=1e-8)
