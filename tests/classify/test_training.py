"""Classifiers that are trained on one table."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import verosim as vs
from pytest import approx
from scipy import stats
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def labelled(good, bad):
    frames = [pd.DataFrame(rows).assign(label=name) for rows, name in ((good, "ok"), (bad, "scrap"))]
    return pd.concat(frames, ignore_index=True)


def train(table, **options):
    return vs.Classifier.train(table, "label", good="ok", seed=1, **options)


def error(accepted, is_good):
    return (np.mean(~accepted[is_good]) + np.mean(accepted[~is_good])) / 2


def error_on(sorter, table):
    return error(sorter.predict(table, missing="ignore"), (table.label == "ok").to_numpy())


def parts(rng, n, shift=2.0):
    """A skewed column, a normal one and a machine, of which the first and the last tell the classes apart."""

    def rows(shift, share):
        machine = np.where(rng.random(n) < share, "<old>", "$new$")
        return {"wear": rng.lognormal(shift, 1, n), "size": rng.normal(10, 1, n), "machine": machine}

    return labelled(rows(0, 0.2), rows(shift, 0.8))


def twins(rng, n):
    """Two columns that are nearly the same, and whose difference alone tells the classes apart."""
    sizes = rng.normal(50, 10, (2, n))
    return labelled(
        *({"a": x, "b": x + rng.normal(gap, 0.3, n)} for x, gap in zip(sizes, (0, 1.5), strict=True))
    )


def test_real_tables_are_sorted_as_well_as_by_logistic_regression():
    errors = []
    for load in datasets.load_breast_cancer, datasets.load_wine, datasets.load_iris:
        table = load(as_frame=True).frame
        for seed in range(3):
            seen = table.groupby("target").sample(frac=0.5, random_state=seed)
            rest = table.drop(seen.index)
            peer = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
            theirs = peer.fit(seen.iloc[:, :-1], seen.target == 1).predict(rest.iloc[:, :-1])
            ours = vs.Classifier.train(seen, "target", good=1, seed=seed).predict(rest)
            errors.append([error(accepted, (rest.target == 1).to_numpy()) for accepted in (ours, theirs)])
    ours, theirs = np.mean(errors, axis=0)
    assert ours < min(theirs, 0.05)


def test_it_finds_the_structure_that_is_there(rng):
    sorter, fresh = train(parts(rng, 1000)), parts(rng, 20_000)
    assert sorter.training.transformed == ["wear"] and "By level: machine" in repr(sorter)
    best = (1 - np.log(fresh.wear)) * 2 + np.where(fresh.machine == "<old>", -1, 1) * np.log(4) > 0
    assert error_on(sorter, fresh) < error(best.to_numpy(), (fresh.label == "ok").to_numpy()) + 0.005
    assert train(twins(rng, 200)).training.shrinkage < 0.01
    spreads = labelled(*({"x": rng.normal(0, sd, 300), "y": rng.normal(0, sd, 300)} for sd in (1, 4)))
    assert train(spreads).training.pooling < 0.5


def test_its_classes_are_ordinary_fits(rng, tmp_path):
    table = parts(rng, 300)
    sorter, good_rows = train(table), table[table.label == "ok"]
    assert isinstance(sorter.good, vs.Fit) and sorter.good.n == sorter.bad.n == 300
    assert sorter.good.params["machine.p[<old>]"] == approx(np.mean(good_rows.machine == "<old>"))
    assert sorter.good.loglik == approx(sorter.good.model.loglik(good_rows))
    assert sorter.log_ratio(table) == approx(sorter.good.model.logpdf(table) - sorter.bad.model.logpdf(table))
    drawn = sorter.good.model.sample(20_000, seed=1)
    assert stats.ks_2samp(drawn["wear"], good_rows.wear).pvalue > 0.001
    rates = vs.simulate(sorter, seed=1)
    assert 1 - sorter.predict(drawn).mean() == approx(rates.alpha.model.value, abs=0.015)
    vs.save(sorter, tmp_path / "sorter.json")
    for copy in vs.load(tmp_path / "sorter.json"), pickle.loads(pickle.dumps(sorter)):
        assert repr(copy) == repr(sorter) and (copy.kind(table) == sorter.kind(table)).all()
        assert vs.simulate(copy, seed=1).to_dict() == rates.to_dict()
    assert vs.simulate(vs.Classifier(sorter.good, sorter.bad), seed=1).beta.to_dict() == rates.beta.to_dict()


def test_the_rates_allow_for_the_choice(rng):
    """Noise in many columns can always be sorted in the rows at hand, and never in others."""
    totals = []
    for _ in range(20):
        table = pd.DataFrame(rng.normal(size=(40, 10))).add_prefix("x").assign(label=["ok", "scrap"] * 20)
        table = table.assign(**{f"f{k}": rng.choice(["a", "b", "c"], 40) for k in range(10)})
        rates = vs.simulate(train(table), n=1000, seed=1)
        totals.append(rates.alpha.count.value + rates.beta.count.value)
    assert 1 - 3 * stats.sem(totals) < np.mean(totals) < 1.2


def test_gaps_do_not_break_the_correlations(rng):
    table = twins(rng, 300)
    table[["a", "b"]] = table[["a", "b"]].mask(rng.random((600, 2)) < 0.2)
    sorter = train(table)
    assert error_on(sorter, twins(rng, 5000)) < 2 * stats.norm.sf(2.5)
    assert sorter.good.n + sorter.bad.n == table[["a", "b"]].notna().any(axis=1).sum()
    assert not sorter.predict({"a": [np.nan], "b": [np.nan]}, missing="ignore")[0]


def test_more_columns_than_rows(rng):
    def table(n):
        return labelled(*(pd.DataFrame(rng.normal(mu, 1, (n, 80))).add_prefix("x") for mu in (0, 0.6)))

    sorter, fresh = train(table(30)), table(2000)
    rates, passed = vs.simulate(sorter, seed=1), sorter.predict(fresh[fresh.label == "scrap"]).mean()
    assert error_on(sorter, fresh) < 0.05 and passed < rates.beta.interval(0.99)[1]


def test_idle_columns_never_pass_a_part(rng):
    table = parts(rng, 100)
    idle = {
        "serial": np.arange(200) + 7000,
        "shuffled": np.r_[rng.permutation(150)[:100], 900 + rng.permutation(150)[:100]],
        "clock": 1.7e9 + np.cumsum(rng.uniform(1, 9, 200)),
        "tag": [f"part {k}" for k in range(200)],
        "dead": 0.0,
        "site": "north",
        "blank": np.nan,
        "day": pd.date_range("2020-01-01", periods=200),
    }
    sorter = train(table.assign(**idle))
    reasons = ["identifier"] * 4 + ["constant"] * 2 + ["empty", "date"]
    assert sorter.training.left_out == dict(zip(idle, reasons, strict=True))
    assert (sorter.log_ratio(table) == train(table).log_ratio(table)).all()
    assert train(table.assign(**idle), columns=["serial", "dead"]).columns == ["serial"]


def test_a_table_sorted_by_a_measurement_seldom_loses_it(rng):
    tables = (parts(rng, 100).eval("size = size + 20 * (label == 'ok')") for _ in range(40))
    kept = sum("size" in train(table.sort_values("size")).columns for table in tables)
    # A few in a hundred thin out so little toward their ends that they pass for a clock.
    assert kept >= stats.binom.ppf(1e-4, 40, 0.97)


def test_what_training_never_saw_is_rejected(rng):
    sorter = train(parts(rng, 300))
    rows = {
        "wear": [0.5, -50, 1e9, 0.5, 0.5],
        "size": [10, 10, 10, 1e6, 10],
        "machine": ["$new$"] * 4 + ["unheard of"],
    }
    assert sorter.predict(rows).tolist() == [True, False, False, False, False]


@pytest.mark.parametrize("n", [100, 3000])
def test_one_slip_of_the_pen_does_not_spoil_a_column(rng, n):
    def table(n):
        return labelled({"x": rng.normal(0, 1, n)}, {"x": rng.normal(3, 1, n)})

    seen = table(n)
    seen.loc[0, "x"] = 99999
    assert error_on(train(seen), table(5000)) < stats.norm.sf(1.5) + 0.025


def test_measurements_held_as_text_are_refused(rng):
    table = parts(rng, 50)
    for size in table["size"].map("{:.3f}".format), [*table["size"][1:], "n/a"]:
        with pytest.raises(vs.DataError, match="'size' holds measurements as text"):
            train(table.assign(size=size))


def test_a_column_that_is_constant_in_one_class(rng):
    table = parts(rng, 100).assign(
        cracks=np.r_[np.zeros(100), rng.poisson(3, 100)], flag=[0] * 100 + [1] * 100
    )
    assert error_on(train(table), table) == 0


def test_kinds_keep_their_labels(rng):
    table = pl.DataFrame(
        {"x": rng.normal(np.repeat([0, -8, 8], [60, 30, 10])), "code": np.repeat([7, 3, 9], [60, 30, 10])}
    )
    sorter = vs.Classifier.train(table, "code", good=7, seed=1)
    assert sorter.kind(table).tolist() == table["code"].to_list() and sorter.shares == {3: 0.75, 9: 0.25}
    assert {name: rate.count.rows for name, rate in vs.simulate(sorter, seed=1).kinds.items()} == {
        3: 30,
        9: 10,
    }


def test_text_alone_and_the_fewest_rows(rng):
    assert train(parts(rng, 100), columns="machine").predict({"machine": ["$new$", "<old>"]}).tolist() == [
        True,
        False,
    ]
    assert train(labelled({"x": [1.0, 1.1]}, {"x": [5.0, 5.2]})).predict({"x": [1.05, 5.1]}).tolist() == [
        True,
        False,
    ]


def test_with_no_label_it_holds_its_share_of_false_rejects(rng):
    def rows(n):
        return {"a": rng.lognormal(size=n), "b": rng.standard_t(3, n), "c": rng.choice(["x", "y"], n)}

    fresh = rows(5000)
    shares = [1 - vs.Classifier.train(rows(199), alpha=0.05, seed=k).predict(fresh).mean() for k in range(40)]
    assert np.mean(shares) == approx(0.05, abs=3.5 * stats.sem(shares) + 0.003)


def test_a_seed_decides_it_all(rng):
    table = parts(rng, 400)
    one, other = (train(own, threads=threads) for own, threads in ((table, 1), (table.to_dict("list"), 3)))
    assert one.to_dict() == other.to_dict()
    assert vs.simulate(one, n=1000, seed=1).to_dict() == vs.simulate(other, n=1000, seed=1).to_dict()
    assert train(table, alpha=0.02).cut == one.tuned(alpha=0.02, seed=1).cut


@pytest.mark.parametrize(
    "change, options, words",
    [
        ({}, {"label": "verdict"}, "no column 'verdict'"),
        ({}, {"good": "fine"}, "no row has good='fine'.*'ok', 'scrap'"),
        ({}, {"good": None}, "which label is the good one"),
        ({}, {"label": None}, "there is no label"),
        ({}, {"columns": ["x", "label"]}, "has the label"),
        ({}, {"columns": ["y"]}, "no column 'y'"),
        ({}, {"alpha": 2}, "alpha is 2"),
        ({"label": ["ok", "ok", "scrap", "scrap", "dent"]}, {}, "class 'dent' has only one row"),
        ({"label": ["ok", "ok", None, "scrap", "scrap"]}, {}, "no label at row 2"),
        ({"label": ["ok", "ok", "scrap", "scrap"]}, {}, "equal length"),
        ({"x": [1, 1.5, 2, np.inf, 3]}, {}, "'x' has inf at row 3"),
        ({"x": [1, 1.5, 2, None, None]}, {}, "class 'scrap' has no row with a reading"),
        ({"x": [2] * 5}, {}, "no column to learn from.*'x': constant"),
        ({"x": np.zeros((5, 2))}, {}, "one-dimensional"),
        ({"x": vs.Censored(np.zeros(5), np.ones(5))}, {}, "censored"),
        ({5: np.arange(5.0)}, {}, "names that are text"),
    ],
)
def test_bad_input_names_its_cause(change, options, words):
    table = {"x": [1.0, 1.5, 2.0, 5.0, 6.5], "label": ["ok"] * 3 + ["scrap"] * 2} | change
    with pytest.raises(ValueError, match=words):
        vs.Classifier.train(table, **{"label": "label", "good": "ok"} | options)
