"""`fit_many` and the studies by toys, beside loops over the fastest single fits."""

import math

import numba
import numpy as np
import verosim as vs
from harness import header, race, wanted
from iminuit import Minuit
from scipy import stats

kernel = numba.njit(fastmath=True)
LOOPED = 100


@numba.njit(parallel=True, fastmath=True)
def weibull_solver(data):
    """Newton's method on the profile equation of the shape, with both errors."""
    n, out = data.shape[1], np.empty((len(data), 4))
    for row in numba.prange(len(data)):
        logs = np.log(data[row])
        mean = logs.mean()
        logs -= mean
        shape = 1.2825 / math.sqrt((logs * logs).mean())
        s0 = s1 = s2 = 0.0
        for _ in range(50):
            s0 = s1 = s2 = 0.0
            for log in logs:
                power = math.exp(shape * log)
                s0, s1, s2 = s0 + power, s1 + power * log, s2 + power * log * log
            step = (s1 / s0 - 1 / shape) / (s2 / s0 - (s1 / s0) ** 2 + 1 / shape**2)
            shape -= step
            if abs(step) < 1e-8 * shape:
                break
        offset = math.log(s0 / n) / shape
        information, tilt = n * (s2 / s0 - (s1 / s0) ** 2 + 1 / shape**2), s1 / s0 - offset
        scale = math.exp(mean + offset)
        out[row] = shape, scale, information**-0.5, scale / shape * math.sqrt(1 / n + tilt**2 / information)
    return out


@kernel
def student_nll(x, df, mu, sigma):
    total = 0.0
    for value in x:
        total += math.log1p(((value - mu) / sigma) ** 2 / df)
    constant = math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - 0.5 * math.log(df * math.pi * sigma**2)
    return (df + 1) / 2 * total - len(x) * constant


@kernel
def weibull_nll(x, shape, scale):
    total = 0.0
    for value in x:
        z = shape * math.log(value / scale)
        total += math.exp(z) - z + math.log(value)
    return total - len(x) * math.log(shape)


@kernel
def gamma_nll(x, shape, rate):
    return (
        rate * x.sum()
        - (shape - 1) * np.log(x).sum()
        + len(x) * (math.lgamma(shape) - shape * math.log(rate))
    )


@kernel
def peak_nll(x, share, rate):
    total, norm = 0.0, rate / -math.expm1(-10 * rate)
    for value in x:
        peak = math.exp(-0.5 * ((value - 5) / 0.3) ** 2) / (0.3 * math.sqrt(2 * math.pi))
        total -= math.log(share * peak + (1 - share) * norm * math.exp(-rate * value))
    return total


def minuit(nll, x, start, limits=(1e-9, None), errors=True):
    fit = Minuit(lambda *params: nll(x, *params), *start)
    fit.errordef, fit.strategy, fit.limits = 0.5, 0, limits
    fit.migrad()
    return fit.hesse() if errors else fit


def many():
    lives = vs.Weibull(1.8, 50).sample(20_000 * 80, seed=1).reshape(-1, 80)
    if wanted(work := "`fit_many`: 20,000 Weibull fits of 80 rows"):
        fits = vs.fit_many(vs.Weibull(), lives)
        np.testing.assert_allclose(
            np.transpose([*fits.params.values(), *fits.errors.values()]), weibull_solver(lives), 1e-5
        )
        race(
            work, lambda: vs.fit_many(vs.Weibull(), lives), {"Numba solver": lambda: weibull_solver(lives)}, 2
        )
    returns, limits = (
        vs.StudentT(4, 1, 2).sample(4_000 * 250, seed=1).reshape(-1, 250),
        [(0.1, 1e3), None, (1e-9, None)],
    )
    loop = {
        "iminuit + Numba loop": lambda: [
            minuit(student_nll, x, (5, np.median(x), 0.8 * x.std()), limits) for x in returns[:LOOPED]
        ]
    }
    race(
        "`fit_many`: 4,000 Student-t fits of 250 rows",
        lambda: vs.fit_many(vs.StudentT(), returns),
        loop,
        50,
        LOOPED / 4_000,
    )
    table = {"life": lives.T.ravel(), "lot": np.tile(np.arange(20_000), 80)}
    loop = {
        "iminuit + Numba loop": lambda: [
            minuit(gamma_nll, x, (x.mean() ** 2 / x.var(), x.mean() / x.var())) for x in lives[:LOOPED]
        ]
    }
    model = vs.Model(life=vs.Gamma())
    race(
        "`fit_many`: 20,000 gamma fits, by a shuffled column",
        lambda: vs.fit_many(model, table, by="lot"),
        loop,
        50,
        LOOPED / 20_000,
    )


def studies():
    generator, truth = np.random.default_rng(1), vs.Weibull(1.8, 50)
    fit, share = vs.fit(vs.Weibull(), lives := truth.sample(80, seed=1)), LOOPED / 20_000
    loop = {
        "iminuit + Numba loop": lambda: [
            minuit(weibull_nll, 50 * generator.weibull(1.8, 80), (1.8, 50)) for _ in range(LOOPED)
        ]
    }
    race(
        "`toys`: 20,000 Weibull fits of 80 rows", lambda: vs.toys(truth, 80, 20_000, seed=1), loop, 50, share
    )
    race("`bootstrap`: the same", lambda: fit.bootstrap(20_000, seed=1), loop, 50, share)

    def ratios():
        for x in generator.exponential(45, (LOOPED, 80)):
            yield 2 * (
                80 * (math.log(x.mean()) + 1) - minuit(weibull_nll, x, (1, x.mean()), errors=False).fval
            )

    null = vs.fit(vs.Exponential(), lives)
    race(
        "`lr_test(toys=20_000)`: exponential against Weibull",
        lambda: vs.lr_test(null, fit, toys=20_000, seed=1),
        {"iminuit + Numba loop": lambda: list(ratios())},
        50,
        share,
    )

    def events():
        background = -np.log1p(generator.random(500) * math.expm1(-3)) / 0.3
        return np.where(generator.random(500) < 0.1, generator.normal(5, 0.3, 500), background)

    model = vs.Mixture(peak=vs.Normal(5, 0.3), rest=vs.Exponential()).truncate(0, 10)
    peaked = model.fix({"peak.weight": 0.1, "rest.rate": 0.3})
    loop = {
        "iminuit + Numba loop": lambda: [
            minuit(peak_nll, events(), (0.1, 0.3), [(0, 1), (1e-9, None)]) for _ in range(LOOPED)
        ]
    }
    race(
        "`toys`: 4,000 peaks on a background, 500 rows",
        lambda: vs.toys(peaked, 500, 4_000, model, seed=1),
        loop,
        50,
        LOOPED / 4_000,
    )

    def searches():
        for x in -np.log1p(generator.random((LOOPED, 500)) * math.expm1(-3)) / 0.3:
            null = minuit(lambda x, rate: peak_nll(x, 0.0, rate), x, (0.3,), errors=False)
            yield null.fval - minuit(peak_nll, x, (0.01, 0.3), [(0, 1), (1e-9, None)], errors=False).fval

    pair = [vs.fit(law, peaked.sample(500, seed=1)) for law in (vs.Exponential().truncate(0, 10), model)]
    race(
        "`lr_test(toys=4_000)`: a background against a peak on it, 500 rows",
        lambda: vs.lr_test(*pair, toys=4_000, seed=1),
        {"iminuit + Numba loop": lambda: list(searches())},
        50,
        LOOPED / 4_000,
    )
    for family, theirs, known, toys in [
        (vs.Normal, stats.norm, {}, 9_999),
        (vs.Weibull, stats.weibull_min, {"loc": 0}, LOOPED),
    ]:
        own = vs.fit(family(), lives)
        peer = {"SciPy": lambda: stats.goodness_of_fit(theirs, lives, known_params=known, n_mc_samples=toys)}
        race(
            f"`goodness`: {family.__name__}, 80 rows, 9,999 toys",
            lambda: own.goodness(9_999, seed=1),
            peer,
            20,
            toys / 9_999,
        )


if __name__ == "__main__":
    header()
    many()
    studies()
