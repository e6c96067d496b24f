"""Any model with hostile numbers gives a result or a clear error: no panic, hang or silent NaN."""

import contextlib
import sys
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import verosim as vs
from conftest import errors, run_python, values
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

MAX_ROUNDS = 4
SETTINGS = settings(
    max_examples=100, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


def sweep(*strategies, **floors):
    """Runs a check on examples. It yields the name of each stage that it has passed, and may be refused.

    A refusal of everything would be clear too, so each stage must be passed a number of times. That takes
    one round or two, since what Hypothesis draws depends on the modules that are loaded.
    """

    def decorate(check):
        def test():
            passed = Counter()
            for number in range(MAX_ROUNDS):

                @seed(number)
                @SETTINGS
                @given(st.tuples(*strategies))
                def each(example):
                    with contextlib.suppress(vs.DataError, vs.ModelError, vs.FitError):
                        for stage in check(*example):
                            passed[stage] += 1

                each()
                if passed >= Counter(floors):
                    return
            pytest.fail(f"too many were refused: {passed}")

        return test

    return decorate


EXTREME = [
    0.0,
    -0.0,
    1e-300,
    5e-324,
    1e-17,
    1e9,
    2.0**53,
    1e154,
    1e300,
    -1e300,
    1.7e308,
    np.inf,
    -np.inf,
    np.nan,
]
ordinary = st.sampled_from([0.5, 1.0, 2.0, 0.1, 3.0, 7.0, 0.9, 40.0])
numbers = st.one_of(ordinary, st.floats(-10, 10), st.sampled_from(EXTREME))
columns = st.one_of(
    st.lists(kind, min_size=1, max_size=12)
    for kind in (st.floats(0.01, 0.99), st.integers(0, 4), ordinary, numbers)
)
expressions = st.recursive(
    st.sampled_from([vs.Param("a"), vs.Param("b", lower=0, upper=1), vs.col("x")]),
    lambda inner: st.one_of(
        st.builds(
            lambda f, e: f(e), st.sampled_from([np.exp, np.log, np.sqrt, np.abs, np.sin, np.floor]), inner
        ),
        st.builds(
            lambda f, e, other: f(e, other),
            st.sampled_from([np.add, np.multiply, np.divide, np.power, np.maximum]),
            inner,
            inner | ordinary,
        ),
    ),
    max_leaves=3,
)
FAMILIES = {
    name: arguments.split()
    for names, arguments in {
        "Normal LogNormal": "mu sigma",
        "Cauchy Laplace Logistic Gumbel": "loc scale",
        "Uniform": "low high",
        "Exponential Poisson": "rate",
        "Gamma": "shape rate",
        "Weibull": "shape scale",
        "Beta": "a b",
        "StudentT": "df mu sigma",
        "ChiSquared": "df",
        "Bernoulli": "p",
        "Binomial": "n p",
        "NegativeBinomial": "mu size",
    }.items()
    for name in names.split()
}


def recipes(arguments):
    """Laws as plain data, which a failure prints and `build` makes."""
    plain = st.one_of(
        st.tuples(st.just(name), st.fixed_dictionaries(dict.fromkeys(keys, arguments)))
        for name, keys in FAMILIES.items()
    )
    shape = st.tuples(st.just("Density"), arguments.filter(lambda k: k is not None), st.none() | numbers)
    limit = st.none() | numbers
    return st.recursive(
        plain | shape,
        lambda inner: (
            st.tuples(st.just("truncate"), inner, limit, limit)
            | st.tuples(st.just("Mixture"), inner, inner, arguments, st.booleans())
        ),
        max_leaves=2,
    )


def build(recipe):
    match recipe:
        case ("truncate", inner, low, high):
            return build(inner).truncate(low, high)
        case ("Mixture", u, v, weight, extended):
            return vs.Mixture(u=build(u), v=build(v), weights={"u": weight}, extended=extended)
        case ("Density", power, low):
            return vs.Density(lambda x: -(abs(x) ** power), (low, None))
        case (family, arguments):
            return getattr(vs, family)(**arguments)


fixed = recipes(ordinary | numbers)
free = recipes(st.one_of(st.none(), st.none(), ordinary, expressions))


@sweep(fixed, st.lists(numbers.filter(lambda x: x == x), min_size=1, max_size=8), tails=25, draws=25)
def test_a_fixed_law_is_a_distribution(recipe, points):
    law, x = build(recipe), np.sort(points)
    cdf, sf = law.cdf(x), law.sf(x)
    assert not np.isnan([law.logpdf(x), law.logcdf(x), law.logsf(x)]).any()
    assert np.allclose(cdf + sf, 1) and cdf.min() >= 0 and (np.diff(cdf) > -1e-9).all()
    yield "tails"
    quantiles = law.ppf([0, 1e-12, 0.3, 0.9, 1])
    assert (quantiles[1:] >= quantiles[:-1]).all()
    draws = law.sample(20, seed=1)
    assert (quantiles[0] <= draws).all() and (draws <= quantiles[-1]).all()
    yield "draws"


def test_no_family_refuses_its_own_ordinary_draws():
    for family, names in FAMILIES.items():
        arguments = dict(zip(names, (2.0, 3.0, 1.5), strict=False))
        arguments |= {"p": 0.4} if "p" in names else {}
        y = build((family, arguments)).sample(200, seed=1)
        unknown = {name: value if name == "n" else None for name, value in arguments.items()}
        assert list(check_fit((family, unknown), y, "plain")) == ["fit", "intervals", "toys"], family


def test_a_window_too_far_out_for_any_digits_is_refused():
    assert vs.Normal(0, 1).truncate(1e4, None).sf(1e4 + 1e-4) == pytest.approx(np.exp(-1), rel=1e-6)
    with pytest.raises(vs.ModelError, match="window"):
        vs.Laplace(-1e300, 0.5).truncate(0.5, None).cdf(1.0)


def observed(y, form):
    y = np.array(y, dtype=float)
    if form == "binned":
        return vs.Histogram(np.arange(len(edges := np.unique(y)) - 1) % 3 + 1, edges)
    return y if form == "plain" else getattr(vs.Censored, form)(y, np.arange(len(y)) % 3 == 0)


FORMS = ["plain", "right", "left", "binned"]


@sweep(free, columns, st.sampled_from(["plain", *FORMS]), fit=10, intervals=10, toys=10)
def test_a_fit_is_a_result_or_a_refusal(recipe, y, form):
    yield from check_fit(recipe, y, form)


@sweep(
    recipes(st.none() | ordinary), st.integers(1, 30), st.sampled_from(FORMS), fit=25, intervals=25, toys=10
)
def test_a_fit_of_a_models_own_draws_is_a_result_or_a_refusal(recipe, n, form):
    law = build(recipe)
    truth = law.fix({name: 2.0 if "high" in name else 0.5 for name in law.free if name[-8:] != "v.weight"})
    yield from check_fit(recipe, truth.sample(n, seed=1), form)


def check_fit(recipe, y, form):
    table = {"y": observed(y, form), "x": np.arange(1.0, len(y) + 1)}
    fit = vs.fit(vs.Model(y=build(recipe)), table)
    assert np.isfinite(fit.loglik) and not np.isnan(values(fit)).any()
    assert np.isnan(errors(fit)).tolist() == [name in fit.at_bound for name in fit.params]
    assert str(fit)
    yield "fit"
    for name, (low, high) in fit.confint().items():
        assert low <= fit.params[name] <= high
    yield "intervals"
    study = fit.bootstrap(3, seed=1)
    assert np.isfinite(study.loglik).tolist() == study.ok.tolist() and str(study)
    assert 0 < fit.goodness(3, seed=1).pvalue <= 1
    yield "toys"


@sweep(fixed, fixed, ordinary | numbers.filter(lambda x: x == x), columns, rates=15, ratios=15)
def test_a_classifier_has_rates(good, bad, cut, rows):
    sorter = vs.Classifier(build(good), build(bad), cut)
    rates, curve = vs.simulate(sorter, n=300, seed=1), vs.roc(sorter, 300, seed=1)
    assert 0 <= rates.alpha.value <= 1 and 0 <= rates.beta.value <= 1 and 0 <= curve.auc <= 1
    assert str(rates) and str(curve)
    yield "rates"
    assert not np.isnan(sorter.log_ratio(rows)).any()
    yield "ratios"


@sweep(
    st.one_of(
        st.lists(kind | st.none(), max_size=5)
        for kind in (
            numbers,
            st.integers(-(2**63), 2**63 - 1),
            st.booleans(),
            st.text("1a", max_size=2),
            st.dates(),
        )
    ),
    st.sampled_from([dict, pd.DataFrame, pl.DataFrame, pa.table]),
    fitted=10,
    refused=30,
)
def test_every_kind_of_table_agrees(column, table):
    def outcome(data):
        try:
            figures = vs.describe(data, missing="drop")["y"].to_dict()
            assert not np.isnan([figures["mean"], figures["median"], figures["trimmed"]]).any()
            return repr(figures), vs.fit(vs.Model(y=vs.Normal()), data, missing="drop").params
        except (vs.DataError, vs.FitError) as error:
            return type(error)

    expected = outcome({"y": column})
    assert outcome(table({"y": column})) == expected
    yield "fitted" if isinstance(expected, tuple) else "refused"


@SETTINGS
@given(
    st.lists(numbers, min_size=1, max_size=6),
    numbers.filter(np.isfinite),
    st.sampled_from(["nelder-mead", "bfgs"]),
)
def test_minimize_survives_any_values(answers, start, method):
    best = vs.minimize(lambda x: answers[sum(x.tobytes()) % len(answers)], [start], method)
    assert not np.isnan(best.x).any() and (np.isfinite([*best.x, best.fun]).all() or not best.success)


TOO_MUCH = """
import functools, resource
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
a, law, x = vs.Param("a"), vs.Normal(0, 1), np.arange(9.0)
def grow(step, start, times):
    return functools.reduce(lambda value, _: step(value), range(times), start)
for call, cause in {
    "grow(np.sin, a, 10**6)": "limit is 20000",
    "vs.fit(vs.Normal(grow(lambda e: e * e + e, a, 10**4)), x)": "limit is 20000",
    "grow(lambda d: vs.Mixture(a=d, b=d), vs.Normal(), 100)": "limit is 2000",
    "vs.fit(vs.Mixture({str(i): vs.Normal() for i in range(10**4)}), x)": "limit is 2000",
    "vs.fit(vs.Normal(sum(vs.Param(str(i)) for i in range(10**4))), x)": "limit is 20000",
    "vs.Model({tuple(map(str, range(10**4))): vs.MultivariateNormal()})": "limit is 2000",
    "vs.minimize(sum, np.zeros(10**6))": "to 2000",
    "law.sample(1e15)": "n is",
    "law.sample(1e9)": "allocate",
    "vs.toys(law, 10, 1e12)": "repeats is",
    "vs.toys(law, 10, 3e8)": "repeats is",
    "vs.toys(law, 1e9, 1)": "limit is 1e8",
    "vs.toys(vs.Mixture(a=law, b=law, weights={'a': 1e15, 'b': 1}, extended=True), None, 1)": "1e8",
    "vs.fit(vs.Normal(), x).bootstrap(1e9)": "repeats is",
    "vs.fit(vs.Normal(), x).goodness(1e9)": "toys is",
    "vs.lr_test(vs.fit(law, x), vs.fit(vs.Normal(), x), toys=1e9)": "toys is",
    "vs.fit(vs.Normal(), x, counts=x * 1e12).bootstrap(9)": "limit is 1e8",
    "vs.surface(vs.Normal(), x, dict.fromkeys(['mu', 'sigma'], np.arange(1, 1e6)))": "the grid has",
    "vs.simulate(vs.Classifier(law, law), n=1e18)": "n is",
}.items():
    try:
        eval(call)
        print("accepted", call)
    except (ValueError, MemoryError) as error:
        if cause not in str(error):
            print(call, error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with RLIMIT_DATA")
def test_what_is_too_large_is_refused_by_a_stated_limit_in_little_memory():
    assert run_python(TOO_MUCH, OPENBLAS_NUM_THREADS="1") == ""
