"""`Param(by=)` and `linear`: parameters that the data's levels and a formula list."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import verosim as vs
from conftest import errors, values
from numpy.testing import assert_allclose
from scipy import special, stats


def table(rng, rows=240):
    data = pd.DataFrame(
        {
            "x": rng.uniform(1, 9, rows),
            "z": rng.normal(size=rows),
            "shift": rng.choice(["day", "late", "night"], rows),
            "line": pd.Categorical(rng.choice(list("dcba"), rows), list("dcba")),
            "dose": rng.choice([0.5, 1.0, 2.0], rows),
            "lot": rng.integers(3, 15, rows),
            "wet": rng.random(rows) < 0.4,
        }
    )
    return data.assign(y=rng.poisson(np.exp(0.8 + 0.1 * data.x + 0.3 * (data["shift"] == "night"))))


def counts(formula):
    return vs.Model(y=vs.Poisson(np.exp(vs.linear(formula, "rate"))))


FORMULAS = [
    "1",
    "~ x + shift",
    "0 + shift + x",
    "shift * line + wet * z",
    "C(lot) + line:x + offset(log(x))",
    "C(dose) + C(shift, contr.sum) * z + 0 + wet",
    "I(x**2) + np.where(z > 0, z, 0) + C(x > 5) + I(shift == 'late') + I(z - z.mean())",
    "center(x) + scale(z) + poly(lot, 3) + poly(dose, 2, raw=True)",
    "bs(x, df=6) + cr(z, df=4)",
    "cc(x, df=4) + bs(z, df=3, degree=1, extrapolation='extend'):wet",
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_linear_is_coded_as_a_regression_is(rng, formula, tmp_path):
    data = table(rng)
    fit, peer = vs.fit(counts(formula), data), vs.regress("y ~ " + formula.lstrip("~"), data, "poisson")
    names = [f"rate.{name}" for name in peer.params]
    assert sorted(fit.params) == sorted(names)
    assert_allclose([fit.params[name] for name in names], values(peer), atol=1e-6)
    assert_allclose([fit.errors[name] for name in names], errors(peer), rtol=1e-5)
    # A few new rows keep the fit's coding, also once it is loaded.
    new = data[:5].assign(z=data.z[:5] * 0.9)
    vs.save(fit, tmp_path / "fit.json")
    expected = stats.poisson.logpmf(new.y, peer.predict(new))
    assert_allclose(vs.load(tmp_path / "fit.json").model.logpdf(new), expected, rtol=1e-6)


@pytest.mark.parametrize("lots", [3, 300])
@pytest.mark.parametrize("label", [lambda k: 7 * k, lambda k: f"lot {k:03}", lambda k: k + 0.5])
def test_a_scale_for_each_lot(rng, lots, label):
    lot = rng.permutation(np.arange(lots * 8) % lots)
    life = rng.weibull(2, len(lot)) * rng.uniform(1, 50, lots)[lot]
    data = {"life": life, "lot": [label(k) for k in lot.tolist()]}
    fit = vs.fit(vs.Model(life=vs.Weibull(scale=vs.Param("scale", by="lot"))), data)
    assert list(fit.params) == ["life.shape", *(f"scale[{label(k)}]" for k in range(lots))]
    shape, *scales = values(fit)
    assert_allclose(scales, (np.bincount(lot, life**shape) / 8) ** (1 / shape), rtol=1e-7)
    z = np.log(life / np.take(scales, lot))
    assert len(lot) / shape + z @ (1 - np.exp(shape * z)) == pytest.approx(0, abs=1e-5)
    assert fit.model.loglik(pl.DataFrame(data)) == pytest.approx(fit.loglik)


@pytest.mark.parametrize("lots", [4, 60])
def test_lots_without_events_rest_at_zero(rng, lots):
    lot = np.arange(lots * 5) % lots
    y = (1 + rng.poisson(3, len(lot))) * (lot % 3 > 0)
    fit = vs.fit(vs.Model(y=vs.Poisson(vs.Param("rate", by="lot"))), {"y": y, "lot": lot})
    assert_allclose(values(fit), np.bincount(lot, y) / 5, rtol=1e-7)
    assert fit.at_bound == [f"rate[{k}]" for k in range(0, lots, 3)]


def test_degrees_of_freedom_by_level_may_be_infinite(rng):
    data = {"x": np.r_[rng.uniform(-1, 1, 200), rng.standard_t(2, 200)], "kind": [True] * 200 + [False] * 200}
    fit = vs.fit(vs.Model(x=vs.StudentT(vs.Param("df", by="kind"), 0, 1)), data)
    assert fit.params["df[True]"] == np.inf
    assert fit.params["df[False]"] == pytest.approx(
        vs.fit(vs.StudentT(None, 0, 1), data["x"][200:]).params["df"]
    )


def test_names_stand_for_all_levels_or_for_one(rng):
    data = table(rng)
    model, means = vs.Model(z=vs.Normal(vs.Param("mu", by="shift"))), data.groupby("shift").z.mean()
    assert (model.free, repr(model)) == (["mu", "z.sigma"], "Model(z=Normal(mu=Param('mu', by='shift')))")
    one = pickle.loads(pickle.dumps(model.fix({"mu[late]": 0.25})))
    assert values(vs.fit(one, data))[:2] == pytest.approx(means[["day", "night"]].tolist())
    assert vs.fit(model.fix({"mu": 0}), data).dof == 1
    rest = vs.fit(model.fix({"mu": 0, "mu[day]": 1}), data)
    assert rest.params["z.sigma"] == pytest.approx(np.sqrt(np.mean((data.z - (data["shift"] == "day")) ** 2)))
    # The sign of a root is whichever the start has.
    roots = vs.Model(x=vs.Normal(vs.Param("root", by="shift") ** 2))
    assert np.sign(values(vs.fit(roots, data, start={"root[late]": 2, "root": -2}))).tolist() == [
        -1,
        1,
        -1,
        1,
    ]
    with pytest.raises(vs.ModelError, match=r"'mu\[dusk\]' is fixed, but .* only 'mu\[day\]'"):
        vs.fit(model.fix({"mu[dusk]": 0}), data)
    null = vs.fit(counts("x + shift").fix({"rate.x": 0}), data)
    assert null.loglik == pytest.approx(vs.fit(counts("shift"), data).loglik)
    assert vs.lr_test(null, vs.fit(counts("x + shift"), data)).df == 1


def test_dropped_rows_leave_no_level_behind(rng):
    data = table(rng)
    gappy = data.assign(y=data.y.where(data["shift"] != "late"), x=data.x.where(data.line != "a"))
    by_level = vs.Model(y=vs.Poisson(vs.Param("rate", by="shift") * vs.col("x")))
    for model in (counts("x + shift + line"), by_level):
        whole = gappy.dropna().assign(line=lambda own: own.line.cat.remove_unused_categories())
        assert vs.fit(model, gappy, missing="drop").params == pytest.approx(vs.fit(model, whole).params)


def test_a_zero_inflated_count(rng):
    data = table(rng, 600)
    data["y"] *= rng.random(600) > special.expit(data.z - 1)
    some, weights = (
        vs.Poisson(np.exp(vs.linear("x + C(lot)", "n"))),
        {"none": special.expit(vs.linear("z", "zero"))},
    )
    fit = vs.fit(vs.Model(y=vs.Mixture(none=vs.Poisson(0), some=some, weights=weights)), data)
    for name, truth in {"zero.Intercept": -1, "zero.z": 1, "n.x": 0.1}.items():
        assert abs(fit.params[name] - truth) < 3.5 * fit.errors[name]


def test_they_are_drawn_and_fitted_in_batches(rng):
    given = {"shift": ["day", "night"] * 20, "x": np.linspace(0, 1, 40)}
    model = vs.Model(y=vs.Normal(vs.linear("x + shift", "m"), vs.Param("sd", by="shift")))
    known = {"m.Intercept": 1, "m.x": 2, "m.shift[T.night]": 5, "sd[day]": 0.1, "sd[night]": 0.3}
    truth = model.fix(known)
    drawn = truth.sample(40, seed=1, given=given)
    assert drawn["shift"].tolist() == given["shift"]
    fit = vs.fit(model, drawn)
    for study in (vs.toys(truth, 40, 200, model, given, seed=1), vs.toys(fit, None, 200, model, seed=1)):
        assert np.mean(study.params["m.shift[T.night]"]) == pytest.approx(5, abs=0.25)
        assert np.median(study.params["sd[night]"] / study.params["sd[day]"]) > 1.5
    sets = np.array([truth.sample(40, seed=seed, given=given)["y"] for seed in (1, 2, 3)])
    many = vs.fit_many(model, given | {"y": sets})
    assert {name: own[0] for name, own in many.params.items()} == pytest.approx(fit.params, rel=1e-6)


def test_parts_share_parameters_by_level(rng):
    data = table(rng)
    model = vs.Model(y=vs.Poisson(vs.Param("k", by="line") * np.exp(vs.linear("0 + bs(x, df=3):wet", "r"))))
    parts = {"a": data[data.line != "d"], "b": data[data.line == "d"]}
    fit = vs.fit(vs.Simultaneous(a=model, b=model), parts)
    assert fit.params == pytest.approx(vs.fit(model, data).params, abs=1e-5)


def test_a_quantile_is_given_a_level(rng):
    fit = vs.fit(vs.Model(x=vs.Normal(vs.linear("z + shift", "m"))), table(rng))
    median = fit.params["m.Intercept"] + 2 * fit.params["m.z"] + fit.params["m.shift[T.night]"]
    assert fit.quantile(0.5, given={"z": 2, "shift": "night"}).value == pytest.approx(median)
    with pytest.raises(vs.DataError, match="'shift' has the level 'dusk'"):
        fit.quantile(0.5, given={"z": 2, "shift": "dusk"})


def test_a_classifier_reads_levels(rng):
    given = {"shift": ["day", "night"] * 100}
    model = vs.Model(w=vs.Normal(vs.Param("mu", by="shift"), 1))
    made = (
        model.fix({"mu[day]": mu, "mu[night]": 10 - mu}).sample(200, seed=1, given=given) for mu in (0, 10)
    )
    sorter = vs.Classifier(*(vs.fit(model, rows) for rows in made))
    assert sorter.predict({"w": [0.0, 0.0], "shift": ["day", "night"]}).tolist() == [True, False]
    with pytest.raises(vs.DataError, match="the level 'dusk'"):
        sorter.predict({"w": [0.0], "shift": ["dusk"]})


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda d: vs.linear("y ~ x", "b"), vs.ModelError, "no response"),
        (lambda d: vs.linear("1 + (1 | lot)", "b"), vs.ModelError, "only `regress` fits random effects"),
        (lambda d: vs.linear(3, "b"), vs.ModelError, "must be text"),
        (lambda d: vs.fit(counts("0"), d), vs.ModelError, "has no terms"),
        (lambda d: vs.fit(counts("age"), d), vs.DataError, "no column 'age'"),
        (lambda d: vs.fit(counts("x.rank()"), d), vs.ModelError, r"x.rank\(\).*compute it as a column"),
        (lambda d: vs.fit(counts("shift"), d[d["shift"] == "day"]), vs.DataError, "the one level 'day'"),
        (
            lambda d: vs.fit(counts("x"), d.assign(x=d.x.shift())),
            vs.DataError,
            "'x' has a missing value at row 0",
        ),
        (lambda d: counts("x").sample(3), vs.ModelError, r"linear\('x', 'rate'\) needs a table"),
        (
            lambda d: vs.fit(counts("shift"), d).model.logpdf({"y": [1, 2], "shift": ["day", "dusk"]}),
            vs.DataError,
            "column 'shift' has the level 'dusk' at row 1",
        ),
        (
            lambda d: vs.fit(vs.Model(z=vs.Normal(vs.Param("m", by="dose") * vs.col("dose"))), d),
            vs.ModelError,
            r"col\('dose'\) needs numbers",
        ),
        (
            lambda d: vs.fit(vs.Model(z=vs.Normal(vs.Param("m", by="lot"))), d.assign(lot=d.lot.shift())),
            vs.DataError,
            "'lot' has a missing value at row 0",
        ),
        (
            lambda d: vs.fit(
                vs.Model(z=vs.Normal(vs.Param("m", by="id"))), {"z": np.ones(3000), "id": np.arange(3000)}
            ),
            vs.ModelError,
            "column 'id' has 3000 levels, and the limit is 2000",
        ),
    ],
)
def test_refusals(rng, call, error, message):
    with pytest.raises(error, match=message):
        call(table(rng))
