"""`Simultaneous`: parts with rows of their own."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import verosim as vs
from conftest import assert_matches_minuit, assert_share, errors, values
from pytest import approx
from scipy import special, stats

mass, s, b, x = vs.Param("mass"), vs.Param("s"), vs.Param("b"), vs.col("x")
RUNS = vs.Simultaneous(run1=vs.Normal(mass), run2=vs.Normal(mass))
DATA = {"run1": [5.3, 4.8, 5.6, 5.1, 4.7, 5.4], "run2": [6.4, 3.6, 5.9, 4.2]}
ON_OFF = vs.Simultaneous(on=vs.Poisson(s + b), off=vs.Poisson(3 * b))


def test_parts_share_named_parameters_and_name_the_others_by_path():
    fit = vs.fit(RUNS, DATA)
    assert (list(fit.params), fit.n) == (["mass", "run1.sigma", "run2.sigma"], 10)

    def nll(mass, first, second):
        return (
            -stats.norm.logpdf(DATA["run1"], mass, first).sum()
            - stats.norm.logpdf(DATA["run2"], mass, second).sum()
        )

    assert_matches_minuit(fit, nll)
    assert fit.model.loglik(DATA) == approx(fit.loglik)
    assert sum(own.sum() for own in fit.model.logpdf(DATA).values()) == approx(fit.loglik)


def test_each_part_has_its_own_covariates_censoring_bins_and_counts(rng):
    shape, a = vs.Param("shape"), vs.Param("a")
    model = vs.Simultaneous(
        lab=vs.Model(x=vs.LogNormal(), life=vs.Weibull(shape, a * x)),
        field=vs.Model(life=vs.Weibull(shape, b / np.sqrt(x))),
        returns=vs.Weibull(shape, a),
        tally=vs.Poisson(b),
    )
    loads, stress = rng.lognormal(size=30), rng.uniform(1, 4, 20)
    lab, field = 2 * loads * rng.weibull(2, 30), np.minimum(3 * rng.weibull(2, 20) / np.sqrt(stress), 2)
    bins, edges, seen, counts = (
        np.array([9, 16, 11]),
        np.arange(4.0),
        np.array([1, 3, 5]),
        np.array([4, 6, 2]),
    )
    data = {
        "lab": pd.DataFrame({"x": loads, "life": lab}),
        "field": {"x": stress, "life": vs.Censored.right(field, field == 2)},
        "returns": vs.Histogram(bins, edges),
        "tally": seen,
    }

    def nll(mu, sigma, shape, a, b):
        lives, below = (
            stats.weibull_min(shape, scale=b / np.sqrt(stress)),
            stats.weibull_min.cdf(edges, shape, scale=a),
        )
        return -(
            stats.lognorm.logpdf(loads, sigma, scale=np.exp(mu)).sum()
            + stats.weibull_min.logpdf(lab, shape, scale=a * loads).sum()
            + np.where(field == 2, lives.logsf(field), lives.logpdf(field)).sum()
            + bins @ np.log(np.diff(below) / below[-1])
            + counts @ stats.poisson.logpmf(seen, b)
        )

    fit = vs.fit(model, data, counts={"tally": counts})
    assert (list(fit.params)[:2], fit.n) == (["lab.x.mu", "lab.x.sigma"], 30 + 20 + 36 + 12)
    assert_matches_minuit(fit, nll)
    study = fit.bootstrap(400, seed=1)
    assert [np.nanstd(own) for own in study.params.values()] == approx(errors(fit), rel=0.25)
    assert values(study.fit(5)) == approx([own[5] for own in study.params.values()], rel=1e-5)
    assert fit.goodness(99, seed=1).pvalues.keys() >= {
        "lab.x",
        "lab dependence",
        "field.life",
        "returns",
        "tally",
    }


def test_each_extended_part_counts_its_own_rows():
    def region(signal, background):
        parts = {"peak": vs.Normal(5, 1), "flat": vs.Uniform(0, 10)}
        return vs.Mixture(parts, weights={"peak": signal, "flat": background}, extended=True)

    model = vs.Simultaneous(near=region(s, b), far=region(s / 4, 2 * b), none=region(s / 100, b / 100))
    near, bins, edges = (
        np.r_[np.linspace(0.2, 9.8, 20), np.linspace(4, 6, 12)],
        np.array([9, 13, 7]),
        [2, 4, 6, 8],
    )

    def nll(s, b):
        means = s / 4 * np.diff(stats.norm.cdf(edges, 5)) + 2 * b * 0.2
        rates = s * stats.norm.pdf(near, 5) + b / 10
        constants = special.gammaln(33) + special.gammaln(30)
        return 1.01 * (s + b) + means.sum() - np.log(rates).sum() - bins @ np.log(means) + constants

    fit = vs.fit(model, {"near": near, "far": vs.Histogram(bins, edges), "none": []})
    assert_matches_minuit(fit, nll)
    assert pickle.loads(pickle.dumps(fit)).confint(method="profile") == fit.confint(method="profile")
    study = fit.bootstrap(1000, seed=1)
    assert np.nanmean(study.params["b"]) == approx(fit.params["b"], abs=4 * fit.errors["b"] / np.sqrt(1000))


@pytest.mark.parametrize("seed", range(4))
def test_a_shared_peak_is_found_with_no_start(seed):
    def region(**peak):
        return vs.Mixture(peak=vs.Normal(**peak), rest=vs.Exponential()).truncate(0, 10)

    shared = {"mu": mass, "sigma": vs.Param("width")}
    model = vs.Simultaneous(a=region(**shared), b=region(**shared))
    truth = {"mass": 2.0 + 2 * seed, "width": 0.1, "a.rest.rate": 0.2, "b.rest.rate": 0.4}
    truth |= {"a.peak.weight": 0.02, "b.peak.weight": 0.04}
    data = model.fix(truth).sample({"a": 900, "b": 1500}, seed)
    assert vs.fit(model, data).loglik == approx(vs.fit(model, data, start=truth).loglik, abs=1e-5)


def test_a_collapse_in_any_part_is_no_maximum():
    for data in ({"run1": [5.0, 5.0], "run2": DATA["run2"]}, {"run1": DATA["run1"], "run2": [5.0, 5.0]}):
        with pytest.raises(vs.FitError, match="is constant at 5"):
            vs.fit(vs.Simultaneous(run1=vs.Normal(), run2=vs.Normal()), data)


@pytest.mark.parametrize(
    ("constraint", "part", "row"),
    [
        (vs.Normal(40, 3), vs.Normal(b, 3), 40),
        (vs.Gamma(120 + 1, rate=3), vs.Poisson(3 * b), 120),
        (vs.LogNormal(np.log(40), 0.1), vs.Normal(np.log(b), 0.1), np.log(40)),
    ],
)
def test_a_constraint_is_short_for_a_part_of_one_row(constraint, part, row):
    short = vs.fit(vs.Poisson(s + b), [70], constraints={"b": constraint})
    full = vs.fit(vs.Simultaneous(on=vs.Poisson(s + b), off=part), {"on": [70], "off": [row]})
    assert [*values(full), *errors(full), full.loglik] == approx(
        [*values(short), *errors(short), short.loglik], rel=1e-5
    )
    spreads = [np.std(own.bootstrap(2000, seed=1).params["b"]) for own in (short, full)]
    assert spreads[0] == approx(spreads[1], rel=4 / np.sqrt(2000))


def test_a_test_of_a_shared_parameter_is_li_and_ma():
    on, off = 1190, 3300
    data = {"on": [on], "off": [off]}
    test = vs.lr_test(vs.fit(ON_OFF.fix({"s": 0}), data), vs.fit(ON_OFF, data), seed=1)
    statistic = 2 * (on * np.log(4 * on / (on + off)) + off * np.log(4 * off / 3 / (on + off)))
    assert (test.statistic, test.df) == (approx(statistic), 1)
    assert test.pvalue == approx(stats.chi2.sf(statistic, 1), rel=0.1)
    with pytest.raises(vs.DataError, match="different rows"):
        vs.lr_test(vs.fit(ON_OFF.fix({"s": 0}), data | {"off": [off + 1]}), vs.fit(ON_OFF, data))


def test_a_small_part_beside_a_large_one_gets_its_t_interval(rng):
    data = {"large": rng.normal(size=1500), "small": np.array(DATA["run2"])}
    fit = vs.fit(vs.Simultaneous(large=vs.Normal(), small=vs.Normal()), data)
    exact = stats.t.interval(0.95, 3, data["small"].mean(), stats.sem(data["small"]))
    # The uncalibrated profile is two thirds as wide.
    assert np.diff(fit.confint()["small.mu"]) == approx(np.diff(exact), rel=0.12)


def test_the_order_of_the_parts_does_not_matter():
    null = vs.fit(RUNS, DATA)
    apart = [vs.Simultaneous(dict.fromkeys(names, vs.Normal())) for names in (DATA, reversed(DATA))]
    for toys in (None, 200):
        first, second = (vs.lr_test(null, vs.fit(own, DATA), toys=toys, seed=1) for own in apart)
        assert (first.df, first.pvalue) == (1, approx(second.pvalue, abs=0.01))


def test_an_invalid_argument_is_found_in_its_own_part():
    model = vs.Simultaneous(a=vs.Model(y=vs.Normal(x, 1)), b=vs.Model(y=vs.Normal(0, x)))
    with pytest.raises(vs.ModelError, match=r"'b\.y', Normal's sigma is -1 at row 2"):
        model.loglik({"a": {"x": [-1], "y": [0]}, "b": {"x": [1, 2, -1], "y": [0, 0, 0]}})


def test_toys_take_each_part_s_size_and_covariates():
    model = vs.Simultaneous(line=vs.Model(y=vs.Normal(b * x, 1)), many=vs.Poisson(b))
    sizes, given = {"line": 4, "many": 10**8}, {"line": {"x": [1e3, 2e3, 3e3, 4e3]}}
    study = vs.toys(model.fix({"b": 2}), sizes, 1000, model, given, seed=1)
    assert np.std(study.params["b"]) == approx((3e7 + 1e8 / 2) ** -0.5, rel=4 / np.sqrt(2000))
    assert study.fit(0).n == 10**8 + 4
    with ThreadPoolExecutor(2) as pool:
        again = vs.toys(model.fix({"b": 2}), sizes, 1000, model, given, seed=1, executor=pool)
    np.testing.assert_array_equal(again.params["b"], study.params["b"])


def test_goodness_blames_the_part_that_disagrees():
    model = vs.Simultaneous(run1=vs.Normal(mass, 0.4), run2=vs.Normal(mass, 0.4))
    pvalues = vs.fit(model, DATA).goodness(199, seed=1).pvalues
    assert pvalues["run2 spread"] <= 0.01 < min(pvalues["run1"], pvalues["run1 spread"])
    truth = model.fix({"mass": 0})
    found = [
        vs.fit(model, truth.sample({"run1": 6, "run2": 1}, k)).goodness(19, seed=k).pvalue for k in range(300)
    ]
    assert_share(np.sum(np.array(found) <= 0.2), 300, 0.2)


def test_batches_are_the_single_fits(rng):
    data = {"run1": rng.normal(size=(20, 6)), "run2": [rng.normal(size=4 + k % 3) for k in range(20)]}
    counts = {"run1": rng.integers(1, 4, (20, 6))}
    with ThreadPoolExecutor(2) as pool:
        fits = vs.fit_many(RUNS, data, counts=counts, executor=pool)
    for k in (0, 13, 19):
        single = vs.fit(
            RUNS, {name: own[k] for name, own in data.items()}, counts={"run1": counts["run1"][k]}
        )
        assert [fits.loglik[k], fits.fit(k).loglik] == approx([single.loglik] * 2)
    tables = {"on": {"day": [1, 2], "n": [9, 7]}, "off": {"day": [2, 1, 2], "n": [5, 12, 7]}}
    assert vs.fit_many(ON_OFF, tables, by="day").params["s"] == approx([5, 5], abs=1e-5)


def test_levels_are_learnt_part_by_part():
    model = vs.Simultaneous(day=vs.Categorical(), night=vs.Model(look=vs.Categorical()))
    fit = vs.fit(model, {"day": ["a", "b"], "night": {"look": ["c", "c", "c", "a"]}})
    assert fit.params == {"day.p[a]": 0.5, "day.p[b]": 0.5, "night.look.p[a]": 0.25, "night.look.p[c]": 0.75}
    assert fit.errors["day.p[a]"] == approx(np.sqrt(0.25 / 2))


def test_a_plot_shows_one_part():
    from matplotlib.figure import Figure

    ax = vs.fit(RUNS, DATA).plot(Figure().subplots(), column="run2", bins=[3, 5, 7])
    assert ax.containers[0].lines[0].get_ydata().tolist() == [2, 2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: vs.Simultaneous(), "at least one part"),
        (lambda: vs.Simultaneous({"a.b": vs.Normal()}), "hold a dot"),
        (lambda: vs.Simultaneous(a=vs.Normal), "write Normal"),
        (lambda: vs.Simultaneous(a=RUNS), "inside another model"),
        (lambda: vs.Mixture(a=RUNS, b=RUNS), "inside another model"),
        (lambda: vs.fit(RUNS, [1.0, 2.0]), "must be a dict by the parts' names"),
        (lambda: vs.fit(RUNS, {"run1": [1.0], "run3": [2.0]}), r"\['run1', 'run3'\], and the parts are"),
        (lambda: vs.fit(RUNS, {"run1": [1.0]}), "must match"),
        (lambda: vs.fit(RUNS, DATA | {"run2": []}), "part 'run2' is empty"),
        (lambda: vs.fit(RUNS, DATA | {"run2": ["a"]}), "in part 'run2', the data holds text"),
        (lambda: vs.fit(RUNS, DATA | {"run2": [1, None, 2]}), "'run2' has a missing value at row 1"),
        (lambda: vs.fit(RUNS, DATA, counts={"run2": [1, 2]}), "part 'run2', counts has 2 values"),
        (lambda: vs.fit(RUNS, DATA, counts={"run2": [1, 2, -1, 1]}), "part 'run2', counts has -1 at row 2"),
        (lambda: vs.fit(ON_OFF, {"on": [3], "off": [2.5]}), "'off' has 2.5 at row 0"),
        (lambda: vs.fit(vs.Simultaneous(a=vs.Normal(x)), {"a": [1.0]}), "put it in a Model"),
        (lambda: vs.toys(vs.fit(RUNS, DATA).model, 10, 5), "n is a int"),
        (lambda: vs.toys(vs.fit(RUNS, DATA).model, {"run1": 5}, 5), "part 'run2', n is None"),
        (lambda: vs.toys(vs.fit(RUNS, DATA), None, 5, vs.Normal()), "must have the same"),
        (lambda: vs.fit_many(RUNS, {"run1": np.eye(3), "run2": np.eye(4)}), "different data sets"),
        (lambda: vs.Classifier(*[vs.fit(RUNS, DATA)] * 2), "one of its .parts"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
