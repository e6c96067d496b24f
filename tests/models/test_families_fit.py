"""Fits of every family with no start: maxima, derivatives and invariances."""

import itertools
import warnings

import numpy as np
import pytest
import verosim as vs
from scipy import optimize, special, stats
from test_families_oracle import FAMILIES, each_family, each_of, make

LOCATIONS = ("mu", "loc", "low", "high")
# The decades that an argument is drawn from; by family first, then by name.
DECADES = {
    ("LogNormal", "sigma"): (-6, 1),
    ("Weibull", "shape"): (-1, 6),
    ("LogLogistic", "shape"): (-1, 6),
    ("StudentT", "df"): (-0.3, 3),
    ("NegativeBinomial", "mu"): (-1, 7),
    ("BetaBinomial", "n"): (1, 6),
    ("BetaBinomial", "p"): (-0.7, -0.1),
    ("Poisson", "rate"): (-2, 13),
    "shape": (-1.3, 10),
    "a": (-0.5, 9),
    "b": (-0.5, 9),
    "df": (-1, 10),
    "size": (-1.5, 5),
    "n": (0, 13),
    "p": (-6, 0),
}
# The range of a shape that may have either sign.
SHAPES = {"GenPareto": (-0.25, 2), "GEV": (-0.3, 1.5), "SkewNormal": (-2, 2)}
SCIPY_FITS = {
    "Gamma": lambda x: stats.gamma.fit(x, floc=0)[::2],
    "Weibull": lambda x: stats.weibull_min.fit(x, floc=0)[::2],
    "Beta": lambda x: stats.beta.fit(x, floc=0, fscale=1)[:2],
    "ChiSquared": lambda x: stats.chi2.fit(x, floc=0, fscale=1)[:1],
    "Exponential": lambda x: stats.expon.fit(x, floc=0)[1:],
    "LogNormal": lambda x: stats.norm.fit(np.log(x)),
    "Uniform": lambda x: (x.min(), x.max()),
    "Normal": stats.norm.fit,
    "StudentT": stats.t.fit,
    "Cauchy": stats.cauchy.fit,
    "Laplace": stats.laplace.fit,
    "Logistic": stats.logistic.fit,
    "Gumbel": stats.gumbel_r.fit,
}


def free(family, params):
    """The family with every argument free that can be."""
    return make(
        family, {name: value if name in family.given else vs.Param(name) for name, value in params.items()}
    )


def draw_params(family, rng):
    params = {}
    for name in family.arguments:
        decades = DECADES.get((family.name, name), DECADES.get(name, (-12, 12)))
        params[name] = 10 ** rng.uniform(*decades)
    if family.name in SHAPES:
        params["shape"] = rng.uniform(*SHAPES[family.name])
    width = params.get("scale", params[family.arguments[-1]])
    if family.is_angle:
        return {"mu": rng.normal() * 5, "kappa": 10 ** rng.uniform(-1, 12)}
    if family.name == "Uniform":
        return {"low": (low := width * rng.normal() * 100), "high": low + width}
    if family.name == "InverseGaussian":
        return {"mu": params["mu"], "shape": params["mu"] * 10 ** rng.uniform(-4, 10)}
    for name in set(LOCATIONS) & params.keys() if not family.discrete else []:
        params[name] = rng.normal() * (20 if family.name == "LogNormal" else width * 10 ** rng.uniform(-1, 6))
    return params | ({"n": np.ceil(params["n"])} if "n" in params else {})


def scipy_loglik(family, x):
    """The likelihood at SciPy's estimate, where it has one."""
    with warnings.catch_warnings(action="ignore"):
        try:
            values = list(SCIPY_FITS[family.name](x))
            if family.arguments[-1] == "rate":
                values[-1] = 1 / values[-1]
            return make(family, dict(zip(family.arguments, values, strict=True))).loglik(x)
        except (KeyError, ValueError, RuntimeError):
            return -np.inf


def check_random_fit(family, seed):
    rng = np.random.default_rng(seed)
    params = draw_params(family, rng)
    truth = make(family, params)
    x = truth.sample(int(rng.choice([30, 200, 2000])), seed=seed)
    if not np.isfinite(truth.loglik(x)):
        # A draw has rounded to an end of the support, and the likelihood has no maximum.
        with pytest.raises((vs.FitError, vs.DataError)):
            vs.fit(free(family, params), x)
        return
    if family.name == "NegativeBinomial" and not x.any():
        return
    fit = vs.fit(free(family, params), x)
    best = max(truth.loglik(x), scipy_loglik(family, x) if len(x) < 100 else -np.inf)
    assert fit.loglik >= best - 1e-7 - 1e-10 * abs(best), (params, len(x))
    assert fit.loglik == pytest.approx(fit.model.logpdf(x).sum(), rel=1e-9, abs=1e-7), (params, len(x))


@each_family
def test_a_fit_is_never_below_the_truth_or_scipy(family):
    for seed in range(30):
        check_random_fit(family, seed)


SMOOTH = [family for family in FAMILIES if family.name not in ("Uniform", "Laplace")]


@each_of(SMOOTH)
@pytest.mark.parametrize("form", ["plain", "censored", "truncated", "covariate"])
def test_exact_derivatives_agree_with_differences(family, form):
    params = family.cases[0]
    truth, model = make(family, params), free(family, params)
    data = x = truth.sample(1500, seed=4)
    low, high = truth.ppf([0.1, 0.85])
    if form == "censored" and family.name != "Bernoulli":
        data = vs.Censored(
            np.where(x < low, -np.inf, np.minimum(x, high)),
            np.where(x > high, np.inf, np.where(x < low, low - family.discrete, x)),
        )
    elif form == "truncated":
        model, data = model.truncate(low, x.max() if family.is_angle else None), x[x >= low]
    elif form == "covariate":
        args = {
            name: value if name in family.given else vs.Param(name) * vs.col("t")
            for name, value in params.items()
        }
        model, data = vs.Model(x=make(family, args)), {"x": x, "t": np.linspace(0.9, 1.1, len(x))}
    fit = vs.fit(model, data)
    names, centre = list(fit.params), np.array(list(fit.params.values()))
    # Along these steps the Hessian should be minus the identity.
    steps = np.linalg.cholesky(np.asarray(fit.cov)).T * 0.002

    def rise(step):
        return model.fix(dict(zip(names, centre + step, strict=True))).loglik(data) - fit.loglik

    for a, b in itertools.combinations_with_replacement(steps, 2):
        curvature = (rise(a + b) - rise(a - b) - rise(b - a) + rise(-a - b)) / 16e-6
        assert curvature == pytest.approx(-float(np.array_equal(a, b)), abs=1e-4)
        assert (rise(a) - rise(-a)) / 0.004 == pytest.approx(0, abs=1e-4)


@each_of([f for f in FAMILIES if f.name not in ("Beta", "ChiSquared", "VonMises") and not f.discrete])
def test_units_and_origin_change_only_what_they_should(family):
    params = family.cases[0]
    # Multiples of 2^-20 stay exact after the shift.
    x = np.ceil(make(family, params).sample(400, seed=6) * 2**20) / 2**20
    model = free(family, params)
    base, scaled = vs.fit(model, x), vs.fit(model, x * 1e-12)
    assert scaled.loglik == pytest.approx(base.loglik + len(x) * np.log(1e12), rel=1e-11)
    assert scaled.model.ppf([0.1, 0.5, 0.9]) * 1e12 == pytest.approx(
        base.model.ppf([0.1, 0.5, 0.9]), rel=1e-7
    )
    if set(base.params) & set(LOCATIONS) and family.name not in ("LogNormal", "InverseGaussian"):
        shifted = vs.fit(model, x + 1e9)
        for name, value in base.params.items():
            assert shifted.params[name] - 1e9 * (name in LOCATIONS) == pytest.approx(
                value, rel=1e-6, abs=3e-7
            )
            assert shifted.errors[name] == pytest.approx(base.errors[name], rel=1e-5, nan_ok=True)


@pytest.mark.parametrize("censored", [False, True])
@pytest.mark.parametrize(
    ("model", "name", "limit"),
    [(vs.StudentT(), "df", vs.Normal()), (vs.NegativeBinomial(), "size", vs.Poisson())],
    ids=repr,
)
def test_light_tails_reach_the_limiting_family(model, name, limit, censored):
    x = vs.Binomial(12, 0.5).ppf(np.linspace(0.05, 0.95, 200))
    data = vs.Censored.right(np.minimum(x, 7), censored=x > 7) if censored else x
    fit, expected = vs.fit(model, data), vs.fit(limit, data)
    assert fit.params[name] == np.inf and list(fit.at_bound) == [name]
    assert fit.loglik == pytest.approx(expected.loglik, rel=1e-12)


@each_of(
    [
        family
        for family in FAMILIES
        if family.name not in ("Beta", "Bernoulli", "SkewNormal") and "n" not in family.given
    ]
)
def test_a_wild_outlier_does_not_stop_a_fit(family):
    params = family.cases[0]
    x = np.append(make(family, params).sample(2000, seed=8), 1e9)
    fit = vs.fit(free(family, params), x)
    assert fit.loglik == pytest.approx(fit.model.logpdf(x).sum(), rel=1e-10)
    for name, value in fit.params.items():
        for step in (1 - 1e-3, 1 + 1e-3):
            assert make(family, params | fit.params | {name: value * step}).loglik(x) <= fit.loglik


def test_a_tiny_gamma_shape_is_fitted_from_limits_near_underflow():
    truth = vs.Gamma(0.012, rate=1e5)
    x, limit = truth.ppf(np.linspace(0.002, 0.998, 400)), truth.ppf([0.003, 0.5, 0.99, 0.9] * 100)
    data = vs.Censored.right(np.minimum(x, limit), censored=x > limit)
    assert 0 <= vs.fit(vs.Gamma(), data).loglik - truth.loglik(data) < 3


@each_of([family for family in FAMILIES if len(family.arguments) > 1 and not family.discrete])
def test_constant_data_is_refused_as_unbounded(family):
    with pytest.raises(vs.FitError, match="unbounded"):
        vs.fit(free(family, family.cases[0]), [0.3] * 10)


@pytest.mark.parametrize("rows", [5, 6, 8, 40])
def test_a_student_t_finds_the_highest_of_its_maxima(rows):
    def nll(p, y):
        df, z = np.exp(p[0]), (y - p[1]) / np.exp(p[2])
        return -np.sum(-special.betaln(0.5, df / 2) - p[0] / 2 - p[2] - (df + 1) / 2 * np.log1p(z * z / df))

    rng = np.random.default_rng(rows)
    for _ in range(12):
        y = np.sort(rng.standard_t(3, rows) + 15 * (rng.random(rows) < 0.4))
        best, width = stats.norm.logpdf(y, y.mean(), y.std()).sum(), rows // 2
        for first in range(0, rows - width + 1, 1 + rows // 8):
            cluster = y[first : first + width]
            start, box = [0, cluster.mean(), np.log(cluster.std())], [(-3, 9), (None, None), (-12, 9)]
            found = optimize.minimize(nll, start, y, bounds=box)
            # A spike on one value is no maximum.
            best = max(best, -found.fun) if abs(found.jac).max() < 1e-2 else best
        assert vs.fit(vs.StudentT(), y).loglik > best - 1e-6
