"""Fits of mixtures, windows, censored and binned data and users' shapes, with errors."""

import math

import jax
import jax.numpy as jnp
import numba
import numpy as np
import verosim as vs
from harness import header, race, wanted
from iminuit import Minuit
from scipy import special
from sklearn.mixture import GaussianMixture

jax.config.update("jax_enable_x64", True)
POSITIVE = (1e-9, None)


def both(function):
    """A kernel compiled for one thread and for all; the faster is the peer."""
    return {
        "Numba": numba.njit(fastmath=True)(function),
        "threaded Numba": numba.njit(fastmath=True, parallel=True)(function),
    }


def minuit(nll, start, limits, gradient=None):
    fit = Minuit(nll, start, grad=gradient)
    fit.errordef, fit.strategy, fit.limits = 0.5, 0, limits
    return fit.migrad().hesse()


def compete(work, model, data, fits, goal):
    """`fits` maps each peer's name to a call that gives its log-likelihood, which must be ours."""
    if wanted(work):
        loglik = vs.fit(model, data).loglik
        for name, fit in fits.items():
            assert abs(fit() - loglik) < 0.01, f"{work}: {name} has {fit()}, and we have {loglik}"
        race(work, lambda: vs.fit(model, data), fits, goal)


def by_numba(function, make_nll, start, limits):
    return {
        f"iminuit + {name}": (lambda kernel=kernel: -minuit(make_nll(kernel), start, limits).fval)
        for name, kernel in both(function).items()
    }


def peak_on_background(n):
    model = vs.Mixture(peak=vs.Normal(), rest=vs.Exponential()).truncate(0, 10)
    x = model.fix({"peak.mu": 5, "peak.sigma": 0.3, "rest.rate": 0.3, "peak.weight": 0.1}).sample(n, seed=1)

    def kernel(x, mu, sigma, rate, share):
        inside = 0.5 * (math.erf((10 - mu) / sigma / math.sqrt(2)) + math.erf(mu / sigma / math.sqrt(2)))
        a, b = share / (sigma * math.sqrt(2 * math.pi) * inside), (1 - share) * rate / -math.expm1(-10 * rate)
        total = 0.0
        for i in numba.prange(len(x)):
            total -= math.log(a * math.exp(-0.5 * ((x[i] - mu) / sigma) ** 2) + b * math.exp(-rate * x[i]))
        return total

    def nll(params, x):
        mu, sigma, rate, share = params
        peak = jax.scipy.stats.norm.pdf(x, mu, sigma) / (
            jax.scipy.special.ndtr((10 - mu) / sigma) - jax.scipy.special.ndtr(-mu / sigma)
        )
        return -jnp.log(share * peak + (1 - share) * rate * jnp.exp(-rate * x) / -jnp.expm1(-10 * rate)).sum()

    start, limits, held = [4.8, 0.5, 0.25, 0.2], [None, POSITIVE, POSITIVE, (0, 1)], jnp.asarray(x)
    value, gradient = jax.jit(nll), jax.jit(jax.grad(nll))
    fits = by_numba(kernel, lambda f: lambda p: f(x, *p), start, limits)
    fits["iminuit + JAX gradient"] = lambda: (
        -minuit(lambda p: value(p, held), start, limits, lambda p: np.asarray(gradient(p, held))).fval
    )
    compete(f"`fit`: normal peak on an exponential, {n:,} rows", model, x, fits, 10 if n > 1e5 else 1)


def censored_weibull(n):
    lives = vs.Weibull(1.8, 50).sample(n, seed=1)
    limits = vs.Uniform(20, 100).sample(n, seed=2)
    x, failed = np.minimum(lives, limits), lives <= limits

    def kernel(logs, shape, log_scale):
        total = 0.0
        for i in numba.prange(len(logs)):
            total += math.exp(shape * (logs[i] - log_scale))
        return total

    def make_nll(f):
        logs, count = np.log(x), failed.sum()
        seen = logs[failed].sum()
        return lambda p: (
            f(logs, p[0], math.log(p[1]))
            - count * (math.log(p[0]) - p[0] * math.log(p[1]))
            - (p[0] - 1) * seen
        )

    fits = by_numba(kernel, make_nll, [1.5, x.mean()], POSITIVE)
    compete(f"`fit`: censored Weibull, {n:,} rows", vs.Weibull(), vs.Censored.right(x, ~failed), fits, 2)


def truncated_gamma(n):
    x = vs.Gamma(3, rate=0.5).truncate(2, 12).sample(n, seed=1)

    def fit():
        total, logs = x.sum(), np.log(x).sum()

        def nll(p):
            inside = special.gammainc(p[0], 12 * p[1]) - special.gammainc(p[0], 2 * p[1])
            return (
                p[1] * total
                - (p[0] - 1) * logs
                + n * (math.lgamma(p[0]) - p[0] * math.log(p[1]) + math.log(inside))
            )

        return -minuit(nll, [3.5, 0.6], POSITIVE).fval

    compete(
        f"`fit`: truncated gamma, {n:,} rows",
        vs.Gamma().truncate(2, 12),
        x,
        {"iminuit on sufficient statistics": fit},
        2,
    )


def binned(bins):
    counts, edges = np.histogram(vs.Normal(1, 2).sample(200 * bins, seed=1), bins, (-4, 6))

    def kernel(counts, edges, mu, sigma):
        below = np.empty(len(edges))
        for i in numba.prange(len(edges)):
            below[i] = math.erf((edges[i] - mu) / (sigma * math.sqrt(2)))
        return -(counts * np.log(below[1:] - below[:-1])).sum() + counts.sum() * math.log(
            below[-1] - below[0]
        )

    fits = by_numba(kernel, lambda f: lambda p: f(counts, edges, *p), [0.8, 1.8], [None, POSITIVE])
    compete(
        f"`fit`: normal in a histogram of {bins:,} bins", vs.Normal(), vs.Histogram(counts, edges), fits, 2
    )


def own_shape(n):
    a, b = vs.Param("a", start=1), vs.Param("b", start=1)
    model = vs.Density(lambda x: np.log1p(a * x * x) - b * x, (0, 5))
    x, (nodes, weights) = model.fix({"a": 2, "b": 1.2}).sample(n, seed=1), special.roots_legendre(40)

    def kernel(x, nodes, weights, a, b):
        total = 0.0
        for i in numba.prange(len(x)):
            total += b * x[i] - math.log1p(a * x[i] * x[i])
        return total + len(x) * math.log((weights * (1 + a * nodes**2) * np.exp(-b * nodes)).sum())

    rule = 2.5 * (nodes + 1), 2.5 * weights
    fits = by_numba(kernel, lambda f: lambda p: f(x, *rule, *p), [1, 1], [(0, None), None])
    compete(f"`fit`: a `Density`, {n:,} rows", model, x, fits, 2)


def three_normals(n):
    truth = vs.Mixture(
        a=vs.Normal(0, 1), b=vs.Normal(4, 0.7), c=vs.Normal(8, 1.5), weights={"a": 0.5, "b": 0.2}
    )
    x = truth.sample(n, seed=1)

    def kernel(x, p):
        w = np.array([p[6], (1 - p[6]) * p[7], (1 - p[6]) * (1 - p[7])]) / (p[3:6] * math.sqrt(2 * math.pi))
        total = 0.0
        for i in numba.prange(len(x)):
            density = 0.0
            for k in range(3):
                density += w[k] * math.exp(-0.5 * ((x[i] - p[k]) / p[3 + k]) ** 2)
            total -= math.log(density + 1e-300)
        return total

    start = [*np.quantile(x, [0.25, 0.6, 0.85]), 1, 1, 1, 0.4, 0.5]
    fits = by_numba(kernel, lambda f: lambda p: f(x, p), start, [None] * 3 + [POSITIVE] * 3 + [(0, 1)] * 2)
    mixture = GaussianMixture(
        3, covariance_type="spherical", tol=1e-3 / n, reg_covar=0, max_iter=1000, random_state=0
    )
    fits["scikit-learn"] = lambda: n * mixture.fit(x[:, None]).lower_bound_
    compete(
        f"`fit`: three normals, {n:,} rows",
        vs.Mixture(a=vs.Normal(), b=vs.Normal(), c=vs.Normal()),
        x,
        fits,
        2,
    )


def three_clusters(n):
    rng, names = np.random.default_rng(1), ("a", "b", "c")
    centres, shapes, owners = (
        rng.normal(0, 2.5, (3, 3)),
        rng.normal(np.eye(3), 0.4, (3, 3, 3)),
        rng.integers(3, size=n),
    )
    x = centres[owners] + np.einsum("nij,nj->ni", shapes[owners], rng.normal(size=(n, 3)))
    mixture = GaussianMixture(3, tol=1e-4 / n, reg_covar=0, max_iter=1000, random_state=0)
    compete(
        f"`fit`: three normal clusters in three columns, {n:,} rows",
        vs.Mixture(**{name: vs.Model({names: vs.MultivariateNormal()}) for name in "pqr"}),
        dict(zip(names, x.T.copy(), strict=True)),
        {"scikit-learn": lambda: n * mixture.fit(x).lower_bound_},
        2,
    )


if __name__ == "__main__":
    header()
    for benchmark, sizes in {
        peak_on_background: (580_000, 2_000),
        censored_weibull: (100, 300_000),
        truncated_gamma: (100, 300_000),
        binned: (30, 10_000),
        own_shape: (200, 300_000),
        three_normals: (300, 100_000),
        three_clusters: (300, 100_000),
    }.items():
        for size in sizes:
            benchmark(size)
