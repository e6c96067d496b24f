"""Each family's textbook formulas in mpmath, and the parameters that the conformance suite tries."""

import mpmath as mp
import pytest
import verosim as vs
from scipy import stats

INF = float("inf")
DIGITS = 70


def complement(log_p):
    return mp.log(-mp.expm1(log_p)) if log_p > -1 else mp.log1p(-mp.exp(max(log_p, -1e4)))


def from_lower(log_p):
    return log_p, complement(log_p)


def from_upper(log_p):
    return complement(log_p), log_p


def symmetric(z, log_outer):
    return from_lower(log_outer) if z < 0 else from_upper(log_outer)


def log_beta(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def beta_tails(a, b, odds):
    """Both log-tails: by DLMF 8.17.22, or by quadrature where that fraction is too slow."""
    if odds * (b + 1) > a + 1:
        return beta_tails(b, a, 1 / odds)[::-1]
    x = odds / (1 + odds)
    front = -a * mp.log1p(1 / odds) - b * mp.log1p(odds) - log_beta(a, b)
    sd = mp.sqrt(1 / a + 1 / b)
    if min(a, b) > 1e5 and mp.log(a / b / odds) < 3 * sd:

        def density(s):
            return mp.exp(-a * s - (a + b) * mp.log1p(x * mp.expm1(-s)))

        area = mp.quad(density, [0, 4 * sd, 13 * sd], method="gauss-legendre", maxdegree=3)
        return from_lower(front + mp.log(area))
    c, d, m = 1, 1 / (1 - (a + b) * x / (a + 1)), 0
    fraction = d
    while m == 0 or abs(c * d - 1) > 1e-25 / max(a, 1):
        m += 1
        for top in (m * (b - m) / (a + 2 * m - 1), -(a + m) * (a + b + m) / (a + 2 * m + 1)):
            c, d = 1 + top * x / (a + 2 * m) / c, 1 / (1 + top * x / (a + 2 * m) * d)
            fraction *= c * d
    return from_lower(front + mp.log(fraction / a))


def gamma_tails(a, u):
    huge = mp.mpf(10) ** 35
    return beta_tails(a, huge, u / huge)


def xlogy(x, y):
    return x * mp.log(y) if x else 0


def shifted(standard):
    def law(x, loc, scale):
        log_density, *tails = standard((x - loc) / scale)
        return log_density - mp.log(scale), *tails

    return law


normal = shifted(lambda z: (-z * z / 2 - mp.log(2 * mp.pi) / 2, *symmetric(z, mp.log(mp.ncdf(-abs(z))))))


def uniform(x, low, high):
    return -mp.log(high - low), *from_lower(mp.log((x - low) / (high - low)))


def gamma(x, shape, rate=None, scale=None):
    rate = rate or 1 / scale
    return shape * mp.log(rate) + xlogy(shape - 1, x) - rate * x - mp.loggamma(shape), *gamma_tails(
        shape, rate * x
    )


def log_normal(x, mu, sigma):
    log_density, *tails = normal(mp.log(x), mu, sigma)
    return log_density - mp.log(x), *tails


def weibull(x, shape, scale):
    power = (x / scale) ** shape
    return mp.log(shape / scale) + xlogy(shape - 1, x / scale) - power, *from_upper(-power)


def beta(x, a, b):
    return xlogy(a - 1, x) + (b - 1) * mp.log1p(-x) - log_beta(a, b), *beta_tails(a, b, x / (1 - x))


def student_t(x, df, mu, sigma):
    if df == INF:
        return normal(x, mu, sigma)
    z = (x - mu) / sigma
    log_density = -(df + 1) / 2 * mp.log1p(z * z / df) - log_beta(df / 2, 0.5) - mp.log(sigma * mp.sqrt(df))
    return log_density, *symmetric(z, (beta_tails(mp.mpf(0.5), df / 2, z * z / df)[1] if z else 0) - mp.ln2)


def binomial(k, n, p):
    log_mass = xlogy(k, p) + (n - k) * mp.log1p(-p) - log_beta(k + 1, n - k + 1) - mp.log(n + 1)
    return log_mass, *(beta_tails(k + 1, n - k, p / (1 - p))[::-1] if k < n else (0, -INF))


def poisson(k, rate):
    return xlogy(k, rate) - rate - mp.loggamma(k + 1), *gamma_tails(k + 1, rate)[::-1]


def negative_binomial(k, mu, size):
    if size == INF:
        return poisson(k, mu)
    powers = -k * mp.log1p(size / mu) - size * mp.log1p(mu / size)
    return powers - log_beta(k + 1, size) - mp.log(k + size), *beta_tails(k + 1, size, mu / size)[::-1]


def gen_pareto(x, loc, scale, shape):
    z = (x - loc) / scale
    y = mp.log1p(shape * z) / shape if shape else z
    return -(1 + shape) * y - mp.log(scale), *from_upper(-y)


def gev(x, loc, scale, shape):
    z = (x - loc) / scale
    y = mp.log1p(shape * z) / shape if shape else z
    return -(1 + shape) * y - mp.exp(-y) - mp.log(scale), *from_lower(-mp.exp(-y))


def log_logistic(x, shape, scale):
    odds = (x / scale) ** shape
    return mp.log(shape * odds / x) - 2 * mp.log1p(odds), -mp.log1p(1 / odds), -mp.log1p(odds)


def inverse_gaussian(x, mu, shape):
    a, b = (mp.sqrt(shape / x) * (x / mu + sign) for sign in (-1, 1))
    mirrored = mp.exp(2 * shape / mu) * mp.ncdf(-b)
    tails = from_lower(mp.log(mp.ncdf(a) + mirrored)) if a < 0 else from_upper(mp.log(mp.ncdf(-a) - mirrored))
    return mp.log(shape / (2 * mp.pi * x**3)) / 2 - a * a / 2, *tails


def skew_normal(x, loc, scale, shape):
    z = (x - loc) / scale
    h, slope = abs(z), abs(shape)
    # Owen's integral, from the slope up.
    unit, front = 1 / (h * h * slope + h + 1 / (1 + slope)), mp.exp(-h * h * (1 + slope**2) / 2) / mp.pi
    with mp.workdps(20):
        steps = mp.quad(
            lambda t: (
                mp.exp(-h * h * t * unit * (slope + t * unit / 2))
                / (1 + (slope + t * unit) ** 2)
                * (1 + slope**2)
            ),
            [0, 3, mp.inf],
        )
    wedge = front * unit * steps / (1 + slope**2)
    outer = wedge if (shape > 0) == (z < 0) else 2 * mp.ncdf(-h) - wedge
    return mp.log(2 * mp.npdf(z) * mp.ncdf(shape * z) / scale), *symmetric(z, mp.log(outer))


def beta_binomial(k, n, p, size):
    if size == INF:
        return binomial(k, n, p)
    a, b = p * size, (1 - p) * size
    masses = [mp.exp(log_beta(a, n + b) - log_beta(a, b))]
    for j in range(int(n)):
        masses.append(masses[-1] * (n - j) * (a + j) / (j + 1) / (b + n - j - 1))
    below, above = mp.fsum(masses[: int(k) + 1]), mp.fsum(masses[int(k) + 1 :])
    return mp.log(masses[int(k)]), *(
        from_lower(mp.log(below)) if below < above else from_upper(mp.log(above))
    )


def von_mises(x, mu, kappa):
    angle = x - mu - 2 * mp.pi * mp.nint((x - mu) / (2 * mp.pi))
    size, gap = abs(angle), mp.pi - abs(angle)
    log_density = kappa * mp.cos(angle) - mp.log(2 * mp.pi * mp.besseli(0, kappa))
    width = min(gap, 150 / (kappa * mp.sin(size) + mp.sqrt(kappa) * 8 + 1e-30))
    with mp.workdps(18):
        area = mp.quad(
            lambda t: mp.exp(-2 * kappa * mp.sin(size + t * width / 2) * mp.sin(t * width / 2)),
            [0, 0.2, 1],
            method="gauss-legendre",
        )
    return log_density, *symmetric(angle, log_density + mp.log(area * width))


class Family:
    """`exact` gives the log-density and both log-tails. The first of `cases` is an everyday one.

    The `given` argument is never fitted.
    """

    def __init__(self, name, arguments, exact, scipy, cases, given="n"):
        self.name, self.arguments, self.exact, self.scipy = name, arguments.split(), exact, scipy
        self.cases = [dict(zip(self.arguments, map(float, case), strict=True)) for case in cases]
        self.given = {given} & set(self.arguments)
        self.is_angle = name == "VonMises"
        self.discrete = name in ("Bernoulli", "Poisson") or name.endswith("Binomial")

    def logs(self, x, params):
        with mp.workdps(DIGITS):
            args = dict(zip(params, map(mp.mpf, params.values()), strict=True))
            return self.exact(mp.mpf(float(x)), *args.values())


PLACES = [(3.0, 2.0), (0, 1), (1e6, 1e-3), (-2.5, 1e8), (0, 1e-9)]
GAMMAS = [(2.5, 0.5), (1, 1), (1e-3, 1e-3), (0.1, 7), (15.9, 3), (16, 1e9), (150, 3), (1e6, 0.7), (1e12, 0.3)]

FAMILIES = [
    Family("Normal", "mu sigma", normal, stats.norm, PLACES),
    Family("Uniform", "low high", uniform, lambda a, b: stats.uniform(a, b - a), [(55, 75), (0, 1e-9)]),
    Family(
        "Exponential",
        "rate",
        lambda x, rate: weibull(x, 1, 1 / rate),
        lambda r: stats.expon(0, 1 / r),
        [(0.37,), (1e-9,), (1e6,)],
    ),
    Family("Exponential", "scale", lambda x, s: weibull(x, 1, s), lambda s: stats.expon(0, s), [(3,)]),
    Family("Gamma", "shape rate", gamma, lambda a, rate: stats.gamma(a, 0, 1 / rate), GAMMAS),
    Family(
        "Gamma",
        "shape scale",
        lambda x, a, s: gamma(x, a, scale=s),
        lambda a, s: stats.gamma(a, 0, s),
        [(0.7, 3), (1e12, 0.3)],
    ),
    Family(
        "LogNormal",
        "mu sigma",
        log_normal,
        lambda mu, s: stats.lognorm(s, 0, float(mp.exp(mu))),
        [(1.5, 0.6), (-20, 10), (30, 1e-4)],
    ),
    Family(
        "Weibull",
        "shape scale",
        weibull,
        lambda k, s: stats.weibull_min(k, 0, s),
        [(1.5, 10), (1, 1), (1e-3, 1), (0.3, 70), (1e6, 3)],
    ),
    Family(
        "Beta",
        "a b",
        beta,
        stats.beta,
        [(2.3, 5), (1, 1), (0.5, 0.5), (1e-3, 2e-3), (3, 1e6), (200, 0.7), (300, 400), (1e12, 3e11)],
    ),
    Family(
        "StudentT",
        "df mu sigma",
        student_t,
        stats.t,
        [(4, 1, 2), (1, 0, 1), (0.05, 0, 1), (1.5332678, 0, 486), (30, 0, 1e-9), (1e8, 0, 1), (INF, 0, 1)],
    ),
    Family(
        "Cauchy",
        "loc scale",
        shifted(lambda z: (-mp.log(mp.pi * (1 + z * z)), *symmetric(z, mp.log(mp.atan2(1, abs(z)) / mp.pi)))),
        stats.cauchy,
        PLACES,
    ),
    Family(
        "Laplace",
        "loc scale",
        shifted(lambda z: (-abs(z) - mp.ln2, *symmetric(z, -abs(z) - mp.ln2))),
        stats.laplace,
        PLACES,
    ),
    Family(
        "Logistic",
        "loc scale",
        shifted(lambda z: (-2 * mp.log(2 * mp.cosh(z / 2)), -mp.log1p(mp.exp(-z)), -mp.log1p(mp.exp(z)))),
        stats.logistic,
        PLACES,
    ),
    Family(
        "Gumbel",
        "loc scale",
        shifted(lambda z: (-z - mp.exp(-z), *from_lower(-mp.exp(-z)))),
        stats.gumbel_r,
        PLACES,
    ),
    Family(
        "ChiSquared", "df", lambda x, df: gamma(x, df / 2, 0.5), stats.chi2, [(3,), (1,), (2e-3,), (1e8,)]
    ),
    Family("Bernoulli", "p", lambda k, p: binomial(k, 1, p), stats.bernoulli, [(0.3,), (0.999,), (1e-17,)]),
    Family(
        "Binomial",
        "n p",
        binomial,
        stats.binom,
        [(20, 0.3), (180, 1 / 6), (1e4, 0.999), (1e6, 0.71), (1e15, 0.3), (2e16, 6e-16)],
    ),
    Family("Poisson", "rate", poisson, stats.poisson, [(3.1,), (1e-9,), (24.9,), (25,), (1450,), (7e13,)]),
    Family(
        "NegativeBinomial",
        "mu size",
        negative_binomial,
        lambda mu, size: stats.nbinom(size, size / (size + mu)),
        [(8.7, 1.4), (5, 1e-3), (4, 1e8), (1e9, 300), (20, INF)],
    ),
    Family(
        "GenPareto",
        "loc scale shape",
        gen_pareto,
        lambda loc, scale, shape: stats.genpareto(shape, loc, scale),
        [
            (0, 2, 0.2),
            (0, 1, 0),
            (0, 1e-9, -1e-10),
            (10.1, 2.3, -0.3),
            (0, 3, -1),
            (0, 1, -1.7),
            (1e6, 1e8, 4),
        ],
        given="loc",
    ),
    Family(
        "GEV",
        "loc scale shape",
        gev,
        lambda loc, scale, shape: stats.genextreme(-shape, loc, scale),
        [
            (3, 2, 0.125),
            (0, 1, 0),
            (0, 1e-9, 1e-10),
            (1e6, 2.3, -0.3),
            (0, 3, -1),
            (0, 1, -1.7),
            (-2.5, 1e8, 1.5),
        ],
    ),
    Family(
        "LogLogistic",
        "shape scale",
        log_logistic,
        lambda k, s: stats.fisk(k, 0, s),
        [(3, 10), (1, 1), (0.01, 1e-9), (1e6, 3)],
    ),
    Family(
        "InverseGaussian",
        "mu shape",
        inverse_gaussian,
        lambda mu, shape: stats.invgauss(mu / shape, 0, shape),
        [(2, 5), (1, 500), (1e-9, 1e3), (1, 0.03), (1e6, 1e-6)],
    ),
    Family(
        "SkewNormal",
        "loc scale shape",
        skew_normal,
        lambda loc, scale, shape: stats.skewnorm(shape, loc, scale),
        [(3, 2, 2.5), (0, 1e-9, -0.6), (1e6, 1e8, -1e4)],
    ),
    Family(
        "BetaBinomial",
        "n p size",
        beta_binomial,
        lambda n, p, size: stats.betabinom(int(n), p * size, (1 - p) * size),
        [
            (40, 0.3, 12),
            (9, 0.5, 0.01),
            (100, 1e-4, 0.3),
            (300, 0.9, 2e3),
            (100, 0.4, 1e12),
            (1e6, 0.71, INF),
        ],
    ),
    Family(
        "VonMises",
        "mu kappa",
        von_mises,
        lambda mu, kappa: stats.vonmises(kappa, mu),
        [(1, 3), (0, 0), (-2, 1e-6), (0, 17), (100, 25), (0, 400), (3, 1e12)],
    ),
]


def make(family, params):
    return getattr(vs, family.name)(**params)


def each_of(families):
    return pytest.mark.parametrize("family", families, ids=lambda f: f"{f.name}-{f.arguments[-1]}")


each_family = each_of(FAMILIES)
each_case = pytest.mark.parametrize(
    ("family", "params"),
    [pytest.param(f, case, id=f"{f.name}{list(case.values())}") for f in FAMILIES for case in f.cases],
)


@each_family
def test_the_oracle_agrees_with_scipy(family):
    params = family.cases[0]
    peer = family.scipy(*params.values())
    x = peer.ppf(0.4)
    expected = [peer.logpmf(x) if family.discrete else peer.logpdf(x), peer.logcdf(x), peer.logsf(x)]
    assert [float(value) for value in family.logs(x, params)] == pytest.approx(expected, rel=1e-12)
