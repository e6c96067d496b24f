"""Times the public calls that no other script does, small and large, beside the fastest peers.

python benchmarks/calls.py [WORD ...]
"""

import pickle
import tempfile
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import polars as pl
import verosim as vs
from harness import header, race
from iminuit import Minuit
from scipy import special, stats
from scipy.stats import sampling
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.mixture import GaussianMixture

rng = np.random.Generator(np.random.SFC64(0))
SIZES = (100, 1_000_000)


def summaries(n):
    x = rng.gamma(3, 2, n)

    def by_numpy():
        ordered = np.sort(x)
        middle, centred = (ordered[(n - 1) // 2] + ordered[n // 2]) / 2, x - x.mean()
        square = centred * centred
        moments = square.sum(), square @ centred, square @ square
        return moments, ordered[n // 10 : n - n // 10].mean(), np.median(abs(x - middle))

    race(f"`describe`, {n:,} rows", lambda: vs.describe(x), {"NumPy": by_numpy}, 1)
    k = int(0.5 * n + n**0.5)
    race(
        f"`binomtest` with its interval, {n:,} trials",
        lambda: vs.binomtest(k, n, 0.49).interval(),
        {"SciPy": lambda: stats.binomtest(k, n, 0.49).proportion_ci()},
        1,
    )


def composed(n):
    u = rng.random(n)
    window, theirs = vs.Normal(1, 2).truncate(0, 5), stats.truncnorm(-0.5, 2, 1, 2)
    low, mass = special.ndtr(-0.5), special.ndtr(2) - special.ndtr(-0.5)
    x = window.sample(n, seed=1)
    race(
        f"truncated normal `cdf`, {n:,} values",
        lambda: window.cdf(x),
        {"SciPy": lambda: theirs.cdf(x), "NumPy": lambda: (special.ndtr((x - 1) / 2) - low) / mass},
        1,
    )
    race(
        f"truncated normal `sample`, {n:,} values",
        lambda: window.sample(n),
        {"NumPy": lambda: special.ndtri(rng.uniform(low, low + mass, n)) * 2 + 1},
        1,
    )
    lives, top = vs.Gamma(2.5, rate=1).truncate(None, 4), special.gammainc(2.5, 4)
    race(
        f"truncated gamma `sample`, {n:,} values",
        lambda: lives.sample(n),
        {
            "inversion": lambda: special.gammaincinv(2.5, rng.uniform(0, top, n)),
            "NumPy rejection": lambda: (y := rng.gamma(2.5, 1, int(1.25 * n) + 30))[y <= 4][:n],
        },
        1,
    )

    mixture = vs.Mixture(a=vs.Normal(0, 1), b=vs.Normal(4, 2), weights={"a": 0.3})
    blend = stats.Mixture([stats.Normal(mu=0, sigma=1), stats.Normal(mu=4, sigma=2)], weights=[0.3, 0.7])
    race(
        f"`Mixture.logpdf`, {n:,} values",
        lambda: mixture.logpdf(x),
        {"NumPy": lambda: np.logaddexp(-2.1229113 - 0.5 * x * x, -1.9687607 - 0.125 * (x - 4) ** 2)},
        1,
    )
    few = u[:20_000]
    race(
        f"`Mixture.ppf`, {n:,} values",
        lambda: mixture.ppf(u),
        {"SciPy": lambda: blend.icdf(few)},
        1,
        share=len(few) / n,
    )
    race(
        f"`Mixture.sample`, {n:,} values",
        lambda: mixture.sample(n),
        {"NumPy": lambda: np.where(rng.random(n) < 0.3, z := rng.standard_normal(n), 4 + 2 * z)},
        1,
    )

    class Shape:
        def pdf(self, t):
            return np.exp(-(t**4) + t)

    shape = vs.Density(lambda t: -(t**4) + t, (-3, 3))
    inverse = sampling.NumericalInversePolynomial(Shape(), domain=(-3, 3), random_state=rng)
    race(f"`Density.sample`, {n:,} values", lambda: shape.sample(n), {"UNU.RAN": lambda: inverse.rvs(n)}, 1)
    race(f"`Density.cdf`, {n:,} values", lambda: shape.cdf(u), {"UNU.RAN": lambda: inverse.cdf(u)}, 1)


def multivariate(n, width=6):
    cov = 0.5 * np.eye(width) + 0.5
    law, theirs = vs.MultivariateNormal(np.zeros(width), cov), stats.multivariate_normal(None, cov)
    x, root, names = law.sample(n, seed=1), np.linalg.cholesky(cov).T, tuple("abcdef")
    race(
        f"`MultivariateNormal.logpdf`, {n:,} x 6",
        lambda: law.logpdf(x),
        {"SciPy": lambda: theirs.logpdf(x)},
        1,
    )
    race(
        f"`MultivariateNormal.sample`, {n:,} x 6",
        lambda: law.sample(n),
        {"NumPy": lambda: rng.standard_normal((n, width)) @ root},
        1,
    )
    free, table = vs.Model({names: vs.MultivariateNormal()}), pd.DataFrame(x, columns=names)
    race(
        f"`fit` of a `MultivariateNormal`, {n:,} x 6",
        lambda: vs.fit(free, table),
        {
            "scikit-learn": lambda: GaussianMixture(init_params="random").fit(x),
            "SciPy": lambda: stats.multivariate_normal.fit(table),
        },
        1,
    )
    sorter = vs.Classifier(vs.fit(free, table), vs.fit(free, table * 1.5 + 1))
    qda = QuadraticDiscriminantAnalysis().fit(np.vstack([x, x * 1.5 + 1]), np.repeat([1, 0], n))
    for call in (sorter.predict, sorter.log_ratio):
        race(
            f"`{call.__name__}`, {n:,} x 6 correlated columns",
            lambda: call(table),
            {"scikit-learn": lambda: qda.decision_function(x)},
            1,
        )


def inference(n):
    x = vs.Logistic(3, 2).sample(n, seed=1)

    @numba.njit(fastmath=True, parallel=n > 1000)
    def nll(loc, scale):
        total = 0.0
        for i in numba.prange(len(x)):
            z = (x[i] - loc) / scale
            total += 2 * np.log(1 + np.exp(z)) - z
        return total + len(x) * np.log(scale)

    theirs = Minuit(nll, loc=3, scale=2)
    theirs.errordef = 0.5
    theirs.migrad()

    fit = vs.fit(vs.Logistic(), x)
    grid = {name: np.linspace(-3, 3, 12) * fit.errors[name] + value for name, value in fit.params.items()}
    for name, ours, peer in [
        ("confint", fit.confint, lambda: theirs.minos(cl=0.95)),
        ("profile", lambda: fit.profile("loc", points=20), lambda: theirs.mnprofile("loc", size=20)),
        (
            "contour",
            lambda: fit.contour("loc", "scale", points=20),
            lambda: theirs.mncontour("loc", "scale", size=20, cl=0.95),
        ),
        (
            "surface",
            lambda: vs.surface(vs.Logistic(), x, grid),
            lambda: [nll(a, b) for a in grid["loc"] for b in grid["scale"]],
        ),
    ]:
        race(f"`{name}`, {n:,} logistic rows", ours, {"iminuit + Numba": peer}, 1)


def ten_lives():
    x = vs.Weibull(2, 1000).sample(10, seed=1)

    @numba.njit(fastmath=True)
    def nll(shape, scale):
        total = 0.0
        for life in x:
            z = np.log(life / scale)
            total += np.exp(shape * z) - (shape - 1) * z
        return total - len(x) * np.log(shape / scale)

    def minos():
        theirs = Minuit(nll, shape=2, scale=1000)
        theirs.errordef = 0.5
        return theirs.migrad().minos(cl=0.95)

    race(
        "`fit` and calibrated `confint`, ten Weibull lives",
        lambda: vs.fit(vs.Weibull(), x).confint(),
        {"iminuit + Numba, not calibrated": minos},
        0.1,
    )


def containers(n):
    x, model = rng.gamma(3, 2, n), vs.Model(x=vs.Gamma())
    for name, table in {
        "a list": {"x": x.tolist()},
        "float32": {"x": x.astype("f4")},
        "pandas": pd.DataFrame({"x": x}),
        "nullable pandas": pd.DataFrame({"x": x}, dtype="Float64"),
        "Polars": pl.DataFrame({"x": x}),
    }.items():
        race(
            f"`fit` of a gamma to {name}, {n:,} rows",
            lambda: vs.fit(model, table),
            {"SciPy": lambda: stats.gamma.fit(np.asarray(table["x"], float), floc=0)},
            1,
        )


def files(folder):
    fit, path = vs.fit(vs.Weibull(), rng.weibull(2, 100)), Path(folder) / "fit.json"

    def by_pickle():
        path.write_bytes(pickle.dumps(fit))
        return pickle.loads(path.read_bytes())

    race("`save` and `load` of a fit", lambda: (vs.save(fit, path), vs.load(path)), {"pickle": by_pickle}, 1)


if __name__ == "__main__":
    header()
    for group in (summaries, composed, multivariate, inference, containers):
        for size in SIZES:
            group(size)
    ten_lives()
    with tempfile.TemporaryDirectory() as scratch:
        files(scratch)
