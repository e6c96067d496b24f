"""Each kind of search, the causes of refusal, intervals and tests, and the evaluations of a function."""

import math

import numpy as np
import verosim as vs
from figures import TOLERANCE, Near, censored_above, fitting, of_fit, relative, rounded, stream

a, b, c, d, x = *map(vs.Param, "abcd"), vs.col("x")
TWO_NORMALS = vs.Mixture(u=vs.Normal(), v=vs.Normal())
SPECTRUM = vs.Mixture(peak=vs.Normal(), rest=vs.Exponential(), extended=True).truncate(0, 10)


def joined(*parts):
    return rounded(np.concatenate(parts))


def mixtures():
    rng = stream("mixtures")
    two = joined(rng.normal(0, 1, 200), rng.normal(3.5, 0.7, 100))
    masses = joined(rng.exponential(4, 600), rng.normal(6, 0.25, 60))
    masses = masses[masses < 10]
    clouds = rounded(np.vstack([rng.normal(0, 1, (120, 2)), rng.normal([4, 2], 0.8, (80, 2))]))
    cloud = vs.Model({("p", "q"): vs.MultivariateNormal()})
    return {
        "two normals": fitting(TWO_NORMALS, two),
        "censored": fitting(TWO_NORMALS, censored_above(two, 4)),
        "three normals": fitting(
            vs.Mixture(u=vs.Normal(), v=vs.Normal(), w=vs.Normal()), joined(two, rng.normal(-5, 0.5, 50))
        ),
        "two normals of one": fitting(TWO_NORMALS, rounded(rng.normal(0, 1, 150))),
        "a peak on a background": fitting(SPECTRUM, masses),
        "a binned peak": fitting(SPECTRUM, vs.Histogram(*np.histogram(masses, 50, (0, 10)))),
        "two Poissons": fitting(
            vs.Mixture(u=vs.Poisson(), v=vs.Poisson()), joined(rng.poisson(2, 150), rng.poisson(9, 80))
        ),
        "two clouds": fitting(vs.Mixture(u=cloud, v=cloud), {"p": clouds[:, 0], "q": clouds[:, 1]}),
    }


def bell(x, place, width):
    return np.exp(-0.5 * ((x - place) / width) ** 2)


def curve(name, shape, truth, places, noise=0.2):
    """With no `noise`, the response is a count."""
    rng, mean, expression = (
        stream(name),
        rounded(shape(places, *truth)),
        shape(x, *(a, b, c, d)[: len(truth)]),
    )
    y = rng.poisson(mean) if noise is None else rounded(rng.normal(mean, noise))
    law = vs.Poisson(expression) if noise is None else vs.Normal(expression)
    return fitting(vs.Model(y=law), {"x": places, "y": y})


def curves():
    waves, times = np.arange(5000, 5200, 0.5), np.arange(0, 20, 0.125)
    uneven = rounded(stream("times").uniform(0, 20, 150))
    shapes = {
        "a line": (lambda x, a, b, c, d: a + b * bell(x, c, d), [20, 1.5, 5131, 1], waves),
        "a line of counts": (
            lambda x, a, b, c, d: a + b / (1 + ((x - c) / d) ** 2),
            [20, 40, 5042, 1],
            waves,
            None,
        ),
        "a wave": (lambda x, a, b, c, d: a + b * np.sin(c * x + d), [1, 0.7, 4.3, 1], times),
        "an uneven wave": (lambda x, a, b, c: a * np.cos(c * x) + b * np.sin(c * x), [0.5, 0.4, 31], uneven),
        "a decay": (lambda x, a, b, c: a + b * np.exp(-c * x), [1, 5, 0.4], times),
        "a sigmoid": (lambda x, a, b, c: a / (1 + np.exp(-(x - b) / c)), [5, 12, 1.5], times),
        "a saturation": (lambda x, a, b: a * x / (b + x), [8, 3], times),
        "a power": (lambda x, a, b: a * x**b, [2, 0.6], uneven),
        "growth over years": (lambda x, a, b: np.exp(a + b * x), [-197, 0.1], 2000 + times, None),
    }
    return {name: curve(name, *rest) for name, rest in shapes.items()}


def heavy_tails():
    rng, places = stream("heavy tails"), np.arange(60) / 6
    clusters = joined(rng.normal(0, 0.3, 9), rng.normal(12, 0.1, 8), [30, -25])
    line = rounded(1 + 0.5 * places + 0.3 * rng.standard_t(2, 60) + 8 * (places > 8.5))
    return {
        "a Cauchy on two clusters": fitting(vs.Cauchy(scale=0.5), clusters),
        "a t on two clusters": fitting(vs.StudentT(), clusters),
        "a t of light tails": fitting(vs.StudentT(), rounded(rng.uniform(0, 1, 100))),
        "a line with outliers": fitting(vs.Model(y=vs.StudentT(2, a + b * x)), {"x": places, "y": line}),
    }


def kinks():
    rng = stream("kinks")
    places = rounded(rng.uniform(0, 10, 101))
    line = {"x": places, "y": rounded(1 + 0.5 * places + rng.laplace(0, 0.7, 101))}
    peak = joined(rng.laplace(2, 0.2, 150).clip(0, 4), rng.uniform(0, 4, 100))
    return {
        "a median line": fitting(vs.Model(y=vs.Laplace(a + b * x)), line),
        "a Laplace in a mixture": fitting(
            vs.Mixture(u=vs.Laplace(), v=vs.Uniform(0, 4)).truncate(0, 4), peak
        ),
        "a broken stick": curve(
            "stick", lambda x, a, b, c: a + b * np.maximum(x - c, 0), [1, 0.8, 6], places
        ),
        "a cusp in a density": fitting(vs.Density(lambda t: -abs(t - a) * np.exp(b), (0, 4)), peak[:149]),
        "a uniform's half width": fitting(vs.Uniform(a - b, a + b), places),
    }


def limits():
    steps, doses = np.arange(2.0, 9), np.arange(1, 10) / 3
    angles = rounded(2 * np.sqrt(stream("limits").uniform(0.05, 1, 60)) - 1)
    return {
        "a rate of 0 in one row": fitting(
            vs.Model(y=vs.Poisson(a + b * x)), {"x": steps, "y": [0, 0, 1, 4, 7, 8, 13]}
        ),
        "a probability of 1": fitting(
            vs.Model(y=vs.Binomial(30, a + b * x)), {"x": doses, "y": [4, 9, 11, 17, 22, 27, 30, 30, 30]}
        ),
        "a density of 0": fitting(vs.Density(lambda t: np.log(1 + a * t), (-1, 1)), angles),
        "a bound": fitting(vs.Normal(vs.Param("mu", lower=1)), angles),
        "a size at infinity": fitting(vs.NegativeBinomial(), [4, 5, 5, 6, 4, 5, 6, 5]),
    }


def refusals():
    table = {"x": [1, 2, 3, 4, 5, 6], "y": [0, 0, 0, 1, 1, 1]}
    return {
        "no failure": fitting(vs.Weibull(), vs.Censored.right([3, 4, 5], [True] * 3)),
        "two values": fitting(TWO_NORMALS, [1.0] * 10 + [2.0] * 10),
        "a perfect predictor": fitting(vs.Model(y=vs.Bernoulli(1 / (1 + np.exp(-a - b * x)))), table),
        "a sum of parameters": fitting(vs.Model(y=vs.Normal(a + b)), table),
        "an exact line": fitting(vs.Model(y=vs.Normal(a + b * x)), table | {"y": table["x"]}),
    }


LIVES = rounded(100 * stream("lives").weibull(1.8, 40))


def intervals(model, data):
    def case():
        fit = vs.fit(model, data)
        # An end is the root of a profile, which is found less closely than a maximum.
        return {
            f"{side} {name}": Near(end, 100 * TOLERANCE * fit.errors[name])
            for name, ends in fit.confint(method="profile").items()
            for side, end in zip(("lowest", "highest"), ends, strict=True)
        }

    return case


def ratio(null, alt, data):
    def case():
        test = vs.lr_test(vs.fit(null, data), vs.fit(alt, data))
        return {"method": test.method, "df": test.df, "statistic": Near(test.statistic, 4 * TOLERANCE)}

    return case


def options_and_inference():
    stopped, counts = censored_above(LIVES, 110), stream("counts").negative_binomial(5, 0.5, 60)
    return {
        "by BFGS": fitting(vs.Weibull(), stopped, method="bfgs"),
        "by Nelder-Mead": fitting(vs.Weibull(), stopped, method="nelder-mead"),
        "from a far start": fitting(vs.Weibull(), stopped, start={"shape": 30, "scale": 1}),
        "with a constraint": fitting(vs.Weibull(), stopped, constraints={"shape": vs.Normal(2, 0.1)}),
        "with sandwich errors": fitting(vs.Gamma(), LIVES, errors="sandwich"),
        "profile intervals": intervals(vs.Weibull(), stopped),
        "intervals over two maxima": intervals(vs.Cauchy(scale=1), [0, 0.1, 0.2, 9, 9.1]),
        "a regular test": ratio(vs.Exponential(), vs.Weibull(), LIVES),
        "a test on a bound": ratio(vs.Poisson(), vs.NegativeBinomial(), counts),
    }


# These functions use arithmetic alone, so that every platform takes the same steps.


def valley(p):
    across, along = p[1] - p[0] * p[0], 1 - p[0]
    return 100 * across * across + along * along


def minimizing(method, bounds):
    def case():
        found = vs.minimize(valley, [-1.2, 1], method, bounds)
        point = {f"x{i}": relative(value) for i, value in enumerate(found.x)}
        return point | {"success": found.success, "evaluations": found.nfev}

    return case


def by_mle(method):
    def case():
        calls = []

        def nll(top, half):
            calls.append((top, half))
            gaps = [y - top * t / (half + t) for t, y in enumerate([2.1, 3.1, 4.2, 4.4, 5.1, 5.3], start=1)]
            return math.fsum(gap * gap for gap in gaps) / 0.08

        fit = vs.mle(nll, {"top": 1, "half": 1}, {"half": (0, None)}, method=method)
        figures = of_fit(fit) | {"evaluations": len(calls)}
        fit.confint()
        return figures | {"evaluations with intervals": len(calls)}

    return case


def functions():
    methods = ("bfgs", "nelder-mead")
    return (
        {f"minimize by {method}": minimizing(method, None) for method in methods}
        | {f"minimize by {method} to a bound": minimizing(method, [(None, 0.5), None]) for method in methods}
        | {f"mle by {method}": by_mle(method) for method in ("auto", *methods)}
    )


KINDS = (mixtures, curves, heavy_tails, kinks, limits, refusals, options_and_inference, functions)
CASES = {
    f"{kind.__name__.replace('_', ' ')}, {name}": case for kind in KINDS for name, case in kind().items()
}
