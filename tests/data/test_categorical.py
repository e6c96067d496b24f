"""`Categorical`, and the columns of levels that it reads."""

import pickle
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import verosim as vs
from conftest import assert_matches_minuit, assert_share, errors, values
from pytest import approx
from scipy import special, stats

FAULTS = ["ok"] * 14 + ["dent"] * 5 + ["rust"] * 3 + ["ok"] * 8
COUNTS = np.array([5, 22, 3])
SHARES = {"ok": 0.7, "dent": 0.2, "rust": 0.1}


@pytest.mark.parametrize(
    "column",
    [
        list,
        tuple,
        np.array,
        lambda own: np.array(own, object),
        lambda own: np.repeat(own, 2)[::2],
        pd.Series,
        pd.Categorical,
        lambda own: pd.Series(own, dtype="string"),
        pl.Series,
        lambda own: pl.Series(own, dtype=pl.Categorical),
        pa.array,
        lambda own: pa.array(own).dictionary_encode(),
    ],
)
def test_the_fit_is_the_multinomial_one_from_any_column(column):
    fit, p = vs.fit(vs.Categorical(), column(FAULTS)), COUNTS / 30
    assert (list(fit.params), fit.dof, fit.n) == (["p[dent]", "p[ok]", "p[rust]"], 2, 30)
    assert (values(fit), fit.loglik) == (approx(p), approx(COUNTS @ np.log(p)))
    np.testing.assert_allclose(fit.cov, (np.diag(p) - np.outer(p, p)) / 30)


@pytest.mark.parametrize(
    ("column", "names"),
    [
        ([True, False, True, None], ["False", "True"]),
        (pd.Series([True, False, True, None], dtype="boolean"), ["False", "True"]),
        (pl.Series([7, 3, 7, None]), ["3", "7"]),
        (np.array([7.0, 3.0, 7.0, np.nan]), ["3", "7"]),
        (np.array([2.0, 0.5, 2.0, np.nan]), ["0.5", "2"]),
        ([2**62 + 2, 2**62 + 1, 2**62 + 2, None], [str(2**62 + 1), str(2**62 + 2)]),
        (pd.Categorical(["low", "top", "low", None], ["top", "unused", "low"]), ["top", "low"]),
        (pd.cut([2, 1, 2, 9], [0, 1, 2]), ["(0, 1]", "(1, 2]"]),
    ],
)
def test_levels_keep_their_names_and_gaps_are_missing(column, names):
    with pytest.raises(vs.DataError, match="missing value at row 3"):
        vs.fit(vs.Categorical(), column)
    fit = vs.fit(vs.Categorical(), column, missing="drop")
    assert fit.params == approx({f"p[{names[0]}]": 1 / 3, f"p[{names[1]}]": 2 / 3})
    assert fit.model.pmf(column[:3]) == approx([2 / 3, 1 / 3, 2 / 3])
    assert set(map(str, fit.model.sample(50, seed=1))) <= {*names, "2.0"}


def test_counts_weights_and_given_probabilities():
    levels = ["dent", "ok", "rust"]
    assert values(vs.fit(vs.Categorical(), levels, counts=COUNTS)) == approx(COUNTS / 30)
    weighted = vs.fit(vs.Categorical(), FAULTS, weights=np.full(30, 0.1))
    assert errors(weighted) == approx(errors(vs.fit(vs.Categorical(), FAULTS)), rel=1e-5)
    part = vs.fit(vs.Categorical({"ok": 0.6, "dent": None, "rust": None, "bent": None}), FAULTS)
    assert part.params == approx({"p[dent]": 0.25, "p[rust]": 0.15, "p[bent]": 0})
    assert (part.at_bound, part.errors["p[dent]"]) == (["p[bent]"], approx(0.4 * np.sqrt(5 * 3 / 8**3)))


def test_one_level_left_out_takes_the_rest():
    coin = vs.Categorical({"heads": None, "tails": None}).fix({"p[heads]": 0.3})
    assert (coin.free, coin.pmf("tails")) == ([], approx(0.7))


def test_a_profile_is_the_binomial_one():
    low, high = vs.fit(vs.Categorical(), FAULTS).confint(method="profile")["p[dent]"]
    drops = stats.binom.logpmf(5, 30, 1 / 6) - stats.binom.logpmf(5, 30, [low, high])
    assert 2 * drops == approx([stats.chi2.ppf(0.95, 1)] * 2, rel=1e-4)


def test_the_ratio_to_given_shares_is_the_g_test():
    rows = FAULTS * 20
    test = vs.lr_test(vs.fit(vs.Categorical(SHARES), rows), vs.fit(vs.Categorical(), rows[::-1]), seed=1)
    expected = stats.power_divergence(20 * COUNTS, [120, 420, 60], lambda_=0)
    assert (test.statistic, test.df) == (approx(expected.statistic), 2)
    assert test.pvalue == approx(expected.pvalue, rel=0.1)
    with pytest.raises(vs.DataError, match="different rows"):
        vs.lr_test(vs.fit(vs.Categorical(SHARES), ["ok"] * 30), vs.fit(vs.Categorical(), FAULTS))


def test_probabilities_may_be_expressions(rng):
    x, a, b = rng.normal(size=300), vs.Param("a"), vs.Param("b")
    odds = [np.exp(a * vs.col("x")), np.exp(b + 0 * vs.col("x"))]
    total = 1 + odds[0] + odds[1]
    model = vs.Model(grade=vs.Categorical({"A": odds[0] / total, "B": odds[1] / total, "C": None}))
    table = model.fix({"a": 1, "b": -0.5}).sample(300, seed=1, given={"x": x})
    picked = np.searchsorted(["A", "B", "C"], table["grade"])

    def nll(a, b):
        logs = special.log_softmax(np.column_stack([a * x, b + 0 * x, 0 * x]), axis=1)
        return -logs[np.arange(300), picked].sum()

    assert_matches_minuit(vs.fit(model, table), nll)


def test_samples_follow_the_probabilities():
    drawn = vs.Categorical({"never": 0} | SHARES | {"nor": 0}).sample(100_000, seed=1)
    counts = Counter(drawn.tolist())
    assert counts.keys() == SHARES.keys()
    for level, share in SHARES.items():
        assert_share(counts[level], 100_000, share)
    assert vs.Categorical({True: 0.5, False: 0.5}).sample(3, seed=1).dtype == bool


def test_a_latent_class_fit_reaches_the_maximum_of_em():
    kinds = {
        "a": vs.Model(size=vs.Normal(0, 1), look=vs.Categorical({"x": 0.7, "y": 0.3, "z": 0})),
        "b": vs.Model(size=vs.Normal(3, 1), look=vs.Categorical({"x": 0.1, "y": 0.3, "z": 0.6})),
    }
    table = vs.Mixture(kinds, weights={"a": 0.6}).sample(400, seed=3)
    kind = vs.Model(size=vs.Normal(sigma=1), look=vs.Categorical())
    fit = vs.fit(vs.Mixture(a=kind, b=kind), table)
    size, looks = table["size"][:, None], table["look"][:, None] == np.array(["x", "y", "z"])
    chances = np.column_stack([size < 1.5, size >= 1.5]) * 0.9 + 0.05
    for _ in range(2000):
        rows = chances.sum(0)
        joint = rows / 400 * stats.norm.pdf(size, (chances * size).sum(0) / rows)
        joint *= looks @ (looks.T @ chances / rows)
        chances = joint / joint.sum(1, keepdims=True)
    assert (fit.loglik, fit.dof) == (approx(np.log(joint.sum(1)).sum(), abs=1e-5), 7)


@pytest.mark.parametrize("n", [200, 10**9])
def test_toys_scatter_as_multinomial_shares(n):
    study = vs.toys(vs.Categorical(SHARES), n, 2000, model=vs.Categorical(), seed=1)
    for level, p in SHARES.items():
        pulls = (study.params[f"p[{level}]"] - p) / np.sqrt(p * (1 - p) / n)
        assert (pulls.mean(), pulls.std()) == approx((0, 1), abs=4 / np.sqrt(2000))
    assert study.fit(3).params["p[ok]"] == approx(study.params["p[ok]"][3])


def test_goodness_sees_wrong_shares_and_a_tie_to_another_column():
    assert vs.fit(vs.Categorical(SHARES), FAULTS).goodness(199, seed=1).pvalue > 0.05
    assert vs.fit(vs.Categorical(SHARES), ["rust"] * 12 + FAULTS).goodness(199, seed=1).pvalue < 0.02
    table = {"look": FAULTS * 3, "size": (np.array(FAULTS * 3) == "ok") + np.linspace(0, 1, 90)}
    tied = vs.fit(vs.Model(look=vs.Categorical(), size=vs.Normal()), table).goodness(199, seed=1)
    assert tied.pvalues["dependence"] < 0.02


def test_batches_share_the_levels_of_all_their_rows():
    sets = [["a", "b", "a", "a"], ["c", "a", "c", "c"]]
    table = {"look": sets[0] + sets[1], "day": [1] * 4 + [2] * 4}
    for data, by in [(sets, None), (np.array(sets), None), ([sets[0] * 2, sets[1]], None), (table, "day")]:
        found = vs.fit_many(vs.Categorical(), data, by=by).params
        np.testing.assert_allclose(list(found.values()), [[0.75, 0.25], [0.25, 0], [0, 0.75]], atol=1e-8)


@pytest.fixture(scope="module")
def sorter():
    model = vs.Model(size=vs.Normal(), look=vs.Categorical())
    noise = stats.norm.ppf((np.arange(30) + 0.5) / 30)
    good = vs.fit(model, {"size": noise, "look": ["ok"] * 27 + ["dull"] * 3})
    return vs.Classifier(good, vs.fit(model, {"size": noise + 4, "look": FAULTS}))


def test_a_level_that_one_class_lacks_overrules_no_measurement(sorter):
    rows = {"size": [2.0] * 4, "look": ["ok", "dull", "rust", "new"]}
    half = 0.5 / 31
    assert sorter.log_ratio(rows) == approx([*np.log([27 / 22, 0.1 / half, half / 0.1]), -np.inf])
    rows = {"size": [4.0, -1.0, -1.0, -1.0, -1.0], "look": ["dull", "rust", "dent", "new", None]}
    assert sorter.predict(rows, missing="reject").tolist() == [False, True, True, False, False]


@pytest.mark.parametrize("family", [vs.Normal(), vs.Logistic()], ids=["one by one", "in folds"])
def test_rows_of_rare_levels_count_as_the_rejects_that_new_levels_are(family):
    model, noise = vs.Model(size=family, lot=vs.Categorical()), stats.norm.ppf((np.arange(100) + 0.5) / 100)
    good = vs.fit(model, {"size": noise, "lot": ["usual"] * 80 + [f"lot {i}" for i in range(20)]})
    bad = vs.fit(model, {"size": noise + 20, "lot": ["usual"] * 99 + ["lot 0"]})
    alpha = vs.simulate(vs.Classifier(good, bad, guard=0), n=1e4, seed=1).alpha
    assert alpha.value == approx(0.19)


def test_simulated_rates_are_those_of_the_sum_over_levels():
    good, bad = {"ok": 0.9, "dent": 0.1}, {"dent": 0.6, "ok": 0.4}
    classes = [vs.Model(size=vs.Normal(mu, 1), look=vs.Categorical(p)) for mu, p in ((0, good), (8, bad))]
    rates = vs.simulate(vs.Classifier(*classes, guard=0), seed=1)
    alpha = sum(good[k] * stats.norm.sf(4 + np.log(good[k] / bad[k]) / 8) for k in good)
    assert rates.alpha.value == approx(alpha, abs=4 * rates.alpha.mc_error)


def test_a_sorter_with_levels_is_kept_whole(sorter, tmp_path):
    vs.save(sorter, tmp_path / "sorter.json")
    expected = vs.simulate(sorter, n=1e4, seed=1).to_dict()
    for copy in (vs.load(tmp_path / "sorter.json"), pickle.loads(pickle.dumps(sorter))):
        assert vs.simulate(copy, n=1e4, seed=1).to_dict() == expected


def test_plots_name_the_levels(sorter):
    from matplotlib.figure import Figure

    fit = vs.fit(vs.Categorical(), ["$a_$", "<b>", "<b>"])
    ax = fit.plot(Figure().subplots())
    assert [bar.get_height() for bar in ax.patches] == approx([1, 2])
    assert [text.get_text() for text in ax.get_xticklabels()] == ["$a_$", "<b>"]
    ax.figure.draw_without_rendering()
    ax = sorter.plot(Figure().subplots(), kind="columns", columns="look")
    assert [text.get_text() for text in ax.get_xticklabels()] == ["dull", "ok", "dent", "rust"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: vs.Categorical({"a": 0.5, "b": 0.6}), "add up to 1.1"),
        (lambda: vs.Categorical({"a": 0.5, "b": 0.2}), "add up to 0.7"),
        (lambda: vs.Categorical({"a": -0.5, "b": None}), r"'p\[a\]' is -0.5"),
        (lambda: vs.Categorical({"1": 0.5, 1: 0.5}), "level '1' twice"),
        (lambda: vs.Categorical([0.5, 0.5]), "must be a dict"),
        (lambda: vs.Categorical({None: 1}), "missing value"),
        (lambda: vs.Categorical().sample(3), "no levels yet"),
        (lambda: vs.Categorical(SHARES).cdf("ok"), "no order"),
        (lambda: vs.Categorical(SHARES).truncate(0, 1), "no order"),
        (lambda: vs.Mixture(a=vs.Categorical(), b=vs.Poisson()), "distribution of numbers"),
        (lambda: vs.Model(a=vs.Categorical(SHARES), b=vs.Normal(vs.col("a"))), "needs numbers"),
        (lambda: vs.fit(vs.Categorical(SHARES), ["ok", "bent"]), "level at row 1 that is not among"),
        (lambda: vs.fit(vs.Categorical({"a": 1, "b": 0}), ["a", "b"]), "'b' at row 1, which has no prob"),
        (lambda: vs.fit(vs.Categorical(), np.arange(5000) / 7), "5000 levels; the limit is 1000"),
        (lambda: vs.fit(vs.Categorical(), []), "empty"),
        (lambda: vs.fit(vs.Categorical(), [None, None]), "missing value"),
        (lambda: vs.fit(vs.Categorical(), [["a"], ["b"]]), "one-dimensional"),
        (lambda: vs.fit(vs.Categorical(), vs.Histogram([1, 2], [0, 1, 2])), "needs each row's level"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((vs.DataError, vs.ModelError), match=message):
        call()
