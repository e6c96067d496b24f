"""`minimize` and `mle` of Python functions."""

import nlopt
import numpy as np
import verosim as vs
from harness import header, race
from iminuit import Minuit
from scipy import optimize


def bowl(x, _=None):
    a, b, c, d = x.tolist()
    return (a - 1) ** 2 + 2 * (b + a - 2) ** 2 + 3 * (c - b + 0.5) ** 2 + 4 * (d - 3) ** 2 + 1


def valley(x, _=None):
    a, b, c, d = x.tolist()
    return (
        100 * ((b - a * a) ** 2 + (c - b * b) ** 2 + (d - c * c) ** 2)
        + (1 - a) ** 2
        + (1 - b) ** 2
        + (1 - c) ** 2
    )


def simplex(f, start):
    search = nlopt.opt(nlopt.LN_NELDERMEAD, len(start))
    search.set_min_objective(f)
    search.set_xtol_rel(1e-8)
    return search.optimize(start)


if __name__ == "__main__":
    header()
    start = [0.5, 0.5, 0.5, 0.5]
    for f in (bowl, valley):
        np.testing.assert_allclose(vs.minimize(f, start).x, simplex(f, start), 1e-6)
        race(
            f"`minimize`: Nelder-Mead on a {f.__name__}, 4 variables",
            lambda: vs.minimize(f, start),
            {"NLopt": lambda: simplex(f, start)},
            1,
        )
    race(
        "`minimize`: BFGS on the valley",
        lambda: vs.minimize(valley, start, "bfgs"),
        {"SciPy": lambda: optimize.minimize(valley, start)},
        1,
    )
    x = vs.Normal(3, 2).sample(100, seed=1)

    def nll(mu, sigma):
        return len(x) * np.log(sigma) + 0.5 * np.square((x - mu) / sigma).sum()

    def by_minuit():
        fit = Minuit(nll, mu=1, sigma=1)
        fit.errordef, fit.tol, fit.limits["sigma"] = 0.5, 1e-6, (1e-9, None)
        return fit.migrad().hesse()

    race(
        "`mle`: 2 parameters, 100 rows", lambda: vs.mle(nll, {"mu": 1, "sigma": 1}), {"iminuit": by_minuit}, 1
    )
