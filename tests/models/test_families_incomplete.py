"""Every family truncated, censored and binned."""

import mpmath as mp
import numpy as np
import pytest
import verosim as vs
from scipy import stats
from test_families import assert_follows
from test_families_fit import free
from test_families_oracle import DIGITS, FAMILIES, each_of, make

WIDE = [family for family in FAMILIES if family.name != "Bernoulli"]


def log_mass(family, params, low, high):
    """The log of P(low < X <= high), from the tail that holds its digits."""
    (_, below, above), (_, below_end, above_end) = (
        (0, -mp.inf, 0) if x < 0 and family.discrete else family.logs(x, params) for x in (low, high)
    )
    outer, inner = (below_end, below) if below < above else (above, above_end)
    with mp.workdps(DIGITS):
        return outer + mp.log(-mp.expm1(inner - outer))


@each_of(WIDE)
@pytest.mark.parametrize("where", ["middle", "low", "high", "far"])
def test_windows_match_mpmath(family, where):
    params = family.cases[0]
    whole = make(family, params)
    windows = {
        "middle": whole.ppf([0.2, 0.7]),
        "low": whole.ppf([1e-12, 0.1 if family.discrete else 1e-9]),
        "high": whole.isf([1e-3, 1e-9]),
        "far": whole.isf([1e-200, 1e-205]),
    }
    low, high = windows[where]
    if low == high or high == whole.ppf(1.0):
        return
    dist, before = whole.truncate(low, high), low - family.discrete
    total = log_mass(family, params, before, high)
    x = dist.ppf(0.4)
    assert dist.logpdf(x) == pytest.approx(float(family.logs(x, params)[0] - total), rel=1e-9, abs=1e-10)
    assert dist.cdf(x) == pytest.approx(float(mp.exp(log_mass(family, params, before, x) - total)), rel=1e-9)
    assert dist.cdf(x) + dist.sf(x) == pytest.approx(1, rel=1e-10)
    if family.discrete:
        assert dist.cdf(x - 1) < 0.4 <= dist.cdf(x)
    elif high - low > 1e-5 * abs(x):
        assert dist.cdf(x) == pytest.approx(0.4, rel=1e-8)
        assert_follows(dist, dist.sample(50_000, seed=1))
    draws = dist.sample(2000, seed=2)
    assert low <= draws.min() <= draws.max() <= high


def observed(family, kind, seed=7):
    """Draws in one of the incomplete forms, and the intervals that they stand for."""
    truth = make(family, family.cases[0])
    x, limit = truth.sample(400, seed=seed), truth.sample(400, seed=seed + 1)
    if kind == "right":
        return np.minimum(x, limit), np.where(x > limit, np.inf, x)
    if kind == "left":
        return np.where(x <= limit, -np.inf, x), np.maximum(x, limit)
    edges = np.unique([-np.inf, *truth.ppf(np.linspace(0.05, 0.95, 9)), np.inf])
    cell = np.searchsorted(edges, x)
    return edges[cell - 1], edges[cell]


def assert_is_the_maximum(family, fit, loglik):
    """`loglik` takes SciPy's distribution. It must fall on every side of the fit."""
    names, centre = list(fit.params), np.array(list(fit.params.values()))
    scale = np.array([error if np.isfinite(error) else 0.01 for error in fit.errors.values()])

    def nll(step):
        params = family.cases[0] | dict(zip(names, centre + step * scale, strict=True))
        return -loglik(family.scipy(*params.values()))

    assert fit.loglik == pytest.approx(-nll(0 * centre), rel=1e-10)
    steps = np.vstack([np.eye(len(names)), -np.eye(len(names))]) * 1e-3
    assert all(nll(step) > -fit.loglik for step in steps)


@each_of(WIDE)
@pytest.mark.parametrize("kind", ["right", "left", "interval"])
def test_censored_fits_maximise_scipys_likelihood(family, kind):
    low, high = observed(family, kind)
    fit, exact = vs.fit(free(family, family.cases[0]), vs.Censored(low, high)), low == high

    def loglik(peer):
        density = (peer.logpmf if family.discrete else peer.logpdf)(low[exact]).sum()
        with np.errstate(divide="ignore"):
            return density + np.log(peer.sf(low[~exact]) - peer.sf(high[~exact])).sum()

    assert_is_the_maximum(family, fit, loglik)


@pytest.mark.parametrize(
    ("name", "peer", "fixed"),
    [
        ("Weibull", stats.weibull_min, {"floc": 0}),
        ("Gamma", stats.gamma, {"floc": 0}),
        ("Logistic", stats.logistic, {}),
        ("Gumbel", stats.gumbel_r, {}),
    ],
)
def test_censored_fits_match_scipys(name, peer, fixed):
    family = next(f for f in FAMILIES if f.name == name and f.arguments[-1] == "scale")
    low, high = observed(family, "right")
    theirs = peer.fit(stats.CensoredData.right_censored(low, high == np.inf), **fixed)
    fit = vs.fit(free(family, family.cases[0]), vs.Censored(low, high))
    assert list(fit.params.values()) == pytest.approx(theirs[::2] if fixed else theirs, rel=1e-3)


@each_of([family for family in WIDE if family.name != "Uniform"])
def test_binned_and_truncated_fits_maximise_scipys_likelihood(family):
    params = family.cases[0]
    truth = make(family, params)
    x = truth.sample(5000, seed=9)
    edges = np.unique(truth.ppf(np.linspace(0.03, 0.97, 12))) + 0.5 * family.discrete
    counts, inside = np.histogram(x, edges)[0], x[(edges[0] <= x) & (x <= edges[-1])]

    def log_window(peer):
        return np.log(peer.cdf(edges[-1]) - peer.cdf(edges[0]))

    fit = vs.fit(free(family, params), vs.Histogram(counts, edges))
    peak = family.scipy(*(params | fit.params).values())
    constant = fit.loglik - counts @ (np.log(np.diff(peak.cdf(edges))) - log_window(peak))
    assert_is_the_maximum(
        family, fit, lambda peer: constant + counts @ (np.log(np.diff(peer.cdf(edges))) - log_window(peer))
    )
    fit = vs.fit(free(family, params).truncate(edges[0], edges[-1]), inside)
    assert_is_the_maximum(
        family,
        fit,
        lambda peer: ((peer.logpmf if family.discrete else peer.logpdf)(inside) - log_window(peer)).sum(),
    )
