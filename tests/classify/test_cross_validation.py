"""Rates, cuts and purity bounds that answer to the labelled rows, under models that are wrong."""

import pickle

import numpy as np
import polars as pl
import pytest
import verosim as vs
from scipy import stats

FAR = vs.Uniform(-1e3, 1e3)
NAMES = ("a", "b", "c", "d")
APART, JOINT = vs.Model({name: vs.Normal() for name in NAMES}), vs.Model({NAMES: vs.MultivariateNormal()})


def held_out(sorter, side):
    return sorter._held_out(side, (None, None, None))


def parts(rng, n, shift):
    """Skewed, heavy-tailed columns that share a factor: nothing that a normal model describes."""
    common = rng.standard_t(4, n)
    return {name: shift + common + rng.lognormal(0, 0.7, n) for name in NAMES}


def trained(rng, model=APART, n=150, shift=3.0):
    return vs.Classifier(vs.fit(model, parts(rng, n, 0)), vs.fit(model, parts(rng, n, shift)))


def at_least(count, share):
    """The fewest successes that are no evidence against this share, at a false-alarm rate of 1e-3."""
    return stats.binom.ppf(1e-3, count, share)


CLOSED_FORMS = [
    (vs.Normal(), vs.Normal(3, 2)),
    (vs.Normal(mu=3), vs.Normal(3, 2)),
    (vs.Normal(sigma=2), vs.Normal(3, 2)),
    (vs.LogNormal(), vs.LogNormal(1, 0.5)),
    (vs.Exponential(), vs.Gamma(2, rate=1)),
    (vs.Exponential(scale=vs.Param("scale")), vs.Gamma(2, rate=1)),
    (vs.Uniform(), vs.Normal(3, 2)),
    (vs.Poisson(), vs.Poisson(4)),
    (vs.Bernoulli(), vs.Bernoulli(0.4)),
    (vs.Binomial(9), vs.Binomial(9, 0.4)),
    (
        vs.Model({("a", "b"): vs.MultivariateNormal()}),
        vs.Model(a=vs.Gamma(2, rate=1), b=vs.Normal(vs.col("a"), 1)),
    ),
    (
        vs.Model({("a", "b"): vs.MultivariateNormal([2, 2])}),
        vs.Model(a=vs.Gamma(2, rate=1), b=vs.Normal(vs.col("a"), 1)),
    ),
]


@pytest.mark.parametrize(("model", "truth"), CLOSED_FORMS, ids=str)
@pytest.mark.parametrize("side", [0, 1])
def test_leaving_one_out_matches_refitting(model, truth, side):
    data = truth.sample(14, seed=1)

    def take(rows):
        return {name: x[rows] for name, x in data.items()} if isinstance(data, dict) else data[rows]

    def sorter(rows):
        return vs.Classifier(*[vs.fit(model, take(rows)), truth][:: 1 - 2 * side], guard=0)

    want = [sorter(np.arange(14) != i).log_ratio(take([i]))[0] for i in range(14)]
    found = held_out(sorter(slice(None)), side)
    assert found.folds is None
    np.testing.assert_allclose(found.scores, want, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("n", [14, 15])
def test_a_laplace_row_is_scored_at_a_median_of_the_others(rng, n):
    x = rng.normal(size=n)
    found = held_out(vs.Classifier(vs.fit(vs.Laplace(), x), FAR, guard=0), 0).scores - np.log(2e3)
    for i in range(n):
        rest = np.delete(x, i)
        loc = np.median(x if n % 2 else rest)
        assert found[i] == pytest.approx(stats.laplace.logpdf(x[i], loc, np.abs(rest - loc).mean()))


def test_folds_score_each_row_without_it(rng):
    # With as many folds as rows, they are the refits of leaving one out.
    x = rng.gamma(3, size=10)
    found = held_out(vs.Classifier(vs.fit(vs.Gamma(), x), FAR, guard=0), 0)
    want = [stats.gamma.logpdf(x[i], *stats.gamma.fit(np.delete(x, i), floc=0)) for i in range(10)]
    assert found.folds == 10
    np.testing.assert_allclose(np.sort(found.scores), np.sort(want) + np.log(2e3), rtol=1e-5)


@pytest.mark.parametrize("model", [APART, JOINT], ids=["independent", "joint"])
def test_rates_and_purity_hold_under_wrong_models(rng, model):
    good, bad, held = parts(rng, 40_000, 0), parts(rng, 40_000, 3.0), {"data": [], "model": []}
    for _ in range(120):
        sorter = trained(rng, model)
        alpha, beta = 1 - sorter.predict(good).mean(), sorter.predict(bad).mean()
        is_bad = rng.random(2000) < 0.1
        made = {
            name: np.where(is_bad, x, own)
            for (name, own), x in zip(
                parts(rng, 2000, 0).items(), parts(rng, 2000, 3.0).values(), strict=True
            )
        }
        for trust, hits in held.items():
            rates = vs.simulate(sorter, n=10_000, trust=trust, seed=1)
            (a, b), (c, d) = rates.alpha.interval(), rates.beta.interval()
            lower = vs.purity(sorter, made, rates, trust=trust, seed=1).lower
            hits.append(
                [a <= alpha <= b, c <= beta <= d, lower <= 1 / (1 + beta / (1 - alpha) / 9), b - a < 0.25]
            )
    assert np.sum(held["data"], axis=0).min() >= at_least(120, 0.95)
    assert np.sum(held["model"], axis=0).min() < at_least(120, 0.95)


def test_the_value_is_the_models_unless_the_count_contradicts_it(rng):
    true = vs.Classifier(*(vs.fit(vs.Normal(), rng.normal(mu, 1, 300)) for mu in (0, 3)))
    rates, alone = (vs.simulate(true, trust=trust, seed=1) for trust in ("data", "model"))
    assert (rates.trust, alone.trust, rates.beta.source, alone.beta.count) == ("data", "model", "model", None)
    assert rates.beta.value == alone.beta.value and rates.beta.model.interval() == alone.beta.interval()
    count = rates.beta.count
    assert count.interval() == pytest.approx(stats.binomtest(int(count.events), 300).proportion_ci())
    assert rates.beta.interval()[1] == max(count.interval()[1], alone.beta.interval()[1])
    assert f"{count.events:.0f} of 300" in str(rates) and "alone" in str(alone) and "alone" not in str(rates)

    wrong = vs.simulate(trained(rng, n=400), seed=1)
    assert wrong.alpha.source == "count" and "contradict" in str(wrong)
    assert wrong.alpha.value == wrong.alpha.count.value > wrong.alpha.model.interval()[1]


def test_rates_of_another_truth_and_of_fixed_models_are_the_models_alone(rng):
    sorter = trained(rng)
    assert vs.simulate(sorter, n=1000, truth=(sorter.good, sorter.bad), seed=1).trust == "model"
    half = vs.simulate(vs.Classifier(sorter.good.model, sorter.bad), n=1000, seed=1)
    assert (
        half.alpha.count is None and half.beta.count.rows == 150 and "alpha is the model's alone" in str(half)
    )


@pytest.mark.parametrize("name", ["alpha", "beta"])
def test_a_tuned_cut_holds_its_target_under_a_wrong_model(rng, name):
    rows, rates = parts(rng, 20_000, 3.0 * (name == "beta")), {"data": [], "model": []}
    for _ in range(60):
        sorter = trained(rng)
        for trust, found in rates.items():
            accepted = sorter.tuned(**{name: 0.05}, trust=trust, seed=1).predict(rows).mean()
            found.append(accepted if name == "beta" else 1 - accepted)
    assert (
        np.sum(np.less_equal(rates["data"], 0.05)) >= at_least(60, 0.95) and np.median(rates["data"]) > 0.005
    )
    assert np.sum(np.less_equal(rates["model"], 0.05)) < at_least(60, 0.95)


def test_a_target_below_the_rows_is_left_to_a_model_that_they_bear_out(rng):
    sorter = vs.Classifier(*(vs.fit(vs.Normal(), rng.normal(mu, 1, 200)) for mu in (0, 6)))
    assert sorter.tuned(beta=1e-5, seed=1).cut == sorter.tuned(beta=1e-5, trust="model", seed=1).cut


@pytest.mark.parametrize("why", ["errors", "goodness"])
def test_a_target_below_the_rows_is_refused_where_they_contradict_the_model(rng, why):
    # Weighted rows have no test of goodness, so there the counts must tell.
    bad = (
        np.r_[rng.normal(8, 1, 394), rng.normal(0, 1, 6)] if why == "errors" else 7 + rng.exponential(1, 400)
    )
    weights = np.ones(400) if why == "errors" else None
    sorter = vs.Classifier(vs.Normal(0, 1), vs.fit(vs.Normal(), bad, weights=weights))
    with pytest.raises(ValueError, match=f'{why}.*trust="model"'):
        sorter.tuned(beta=1e-4, seed=1)
    assert sorter.tuned(beta=1e-4, trust="model", seed=1).cut != 0


def test_the_roc_curve_is_that_of_the_rows_where_they_contradict_the_model(rng):
    sorter, good = trained(rng, n=2000), parts(rng, 50_000, 0)
    curve, alone = (vs.roc(sorter, 1e5, trust=trust, seed=1) for trust in ("data", "model"))
    ratios = np.sort(sorter.log_ratio(good))
    gaps = [
        np.abs(np.searchsorted(ratios, own.cuts) / len(ratios) - own.alpha).max() for own in (curve, alone)
    ]
    # The Dvoretzky-Kiefer-Wolfowitz bound for 2,000 rows, at a false-alarm rate of 1e-3.
    assert gaps[0] < 0.044 < gaps[1]
    assert curve.sources == {"alpha": "count", "beta": "count"} and curve.auc < alone.auc
    assert (np.diff(curve.alpha) >= 0).all() and (np.diff(curve.beta) <= 0).all()
    true = vs.Classifier(*(vs.fit(vs.Normal(), rng.normal(mu, 1, 2000)) for mu in (0, 2)))
    assert vs.roc(true, 1e5, seed=1).auc == vs.roc(true, 1e5, trust="model", seed=1).auc


@pytest.mark.parametrize("family", [vs.Poisson(), vs.NegativeBinomial()])
def test_counted_rows_count_as_the_rows_written_out(family):
    values, counts = np.arange(9), np.array([30, 60, 70, 50, 40, 25, 15, 7, 3])
    for fit in vs.fit(family, values, counts=counts), vs.fit(family, values.repeat(counts)):
        count = vs.simulate(vs.Classifier(fit, vs.Poisson(13)), n=1000, seed=1).alpha.count
        assert (count.events, count.rows) == pytest.approx((10, 300))


@pytest.mark.parametrize("kind", ["censored", "binned", "weighted", "gaps", "window", "mixture"])
def test_rows_of_every_kind_are_counted_as_exact_values(rng, kind):
    x, edges = rng.weibull(3, 4000), np.linspace(0, 2.7, 4)
    fit = {
        "censored": lambda: vs.fit(vs.Weibull(), vs.Censored.right(x.clip(max=1), x > 1)),
        "binned": lambda: vs.fit(vs.Weibull(), vs.Histogram(np.histogram(x, edges**0.8)[0], edges**0.8)),
        "weighted": lambda: vs.fit(vs.Weibull(), x, weights=rng.uniform(0.5, 1.5, 4000)),
        "gaps": lambda: vs.fit(vs.Weibull(), pl.Series([*x, None]), missing="drop"),
        "window": lambda: vs.fit(vs.Weibull().truncate(0, 3), x),
        "mixture": lambda: vs.fit(vs.Mixture(a=vs.Weibull(), b=vs.Uniform(0, 3)), x),
    }[kind]()
    alpha = vs.simulate(vs.Classifier(fit, vs.Normal(2, 0.5)), seed=1).alpha
    assert alpha.source == "model" and 3600 < alpha.count.rows <= 4000
    assert abs(alpha.count.value - alpha.value) < 4 * alpha.count.error < 0.3 * alpha.value


@pytest.mark.parametrize("family", [vs.Normal(), vs.Logistic(), vs.Uniform()])
def test_rows_too_few_to_cross_validate_say_nothing(family):
    rates = vs.simulate(vs.Classifier(vs.fit(family, [0.0, 1.0]), vs.Normal(50, 1)), n=1000, seed=1)
    assert rates.alpha.count.unknown == 2 and rates.alpha.interval() == (0, 1)
    assert "could not be cross-validated" in str(rates)


def test_a_row_without_which_there_is_no_fit_counts_against_the_upper_limit(rng):
    table = {"x": rng.normal(size=40), "flat": np.r_[1.0, np.zeros(39)]}
    bad = vs.Model(x=vs.Normal(50, 1), flat=vs.Normal(0, 1))
    sorter = vs.Classifier(vs.fit(vs.Model(x=vs.Normal(), flat=vs.Normal()), table), bad)
    count = vs.simulate(sorter, n=1000, seed=1).alpha.count
    assert count.unknown == 1 and sorter.predict(table).all()
    assert count.interval()[1] == pytest.approx(
        stats.binomtest(int(count.events) + 1, 40).proportion_ci().high
    )


def test_rows_changed_in_place_are_refused_unless_their_scores_were_kept(rng):
    good, bad = rng.normal(0, 1, 50), rng.normal(3, 1, 50)
    used, unused = (vs.Classifier(vs.fit(vs.Normal(), good), vs.fit(vs.Normal(), bad)) for _ in range(2))
    before = vs.simulate(used, seed=1).to_dict()
    bad += 10
    assert vs.simulate(used, seed=1).to_dict() == before
    with pytest.raises(vs.DataError, match="changed in place"):
        vs.simulate(unused, seed=1)


def test_classes_with_covariates_are_guarded_and_bounded(rng):
    t = rng.uniform(0, 1, 200)
    table = {"t": t, "y": 2 * t + rng.standard_t(2, 200)}
    good = vs.fit(vs.Model(y=vs.Normal(vs.Param("b") * vs.col("t"))), table)
    for bad in vs.Model(y=vs.Normal(500, 1)), vs.Model(y=vs.Normal(500 + vs.col("u"), 1)):
        assert vs.Classifier(good, bad).predict(table | {"u": t}).all()


@pytest.mark.parametrize("is_fitted", [True, False])
@pytest.mark.parametrize("shift", [[-4, 0, 0, 0], [2.2, -2.2, 2.2, -2.2]], ids=["one column", "all columns"])
def test_purity_counts_a_new_kind_of_defect(rng, shift, is_fitted):
    def rows(*groups):
        return dict(
            zip(NAMES, np.vstack([rng.normal(mu, sd, (n, 4)) for mu, sd, n in groups]).T, strict=True)
        )

    good, bad = (vs.fit(APART, rows((mu, 1, 400))) for mu in (0, 4))
    sorter = vs.Classifier(good if is_fitted else vs.Model({name: vs.Normal(0, 1) for name in NAMES}), bad)
    clean, made = rows((0, 1, 9400), (4, 1, 200)), rows((0, 1, 9400), (4, 1, 200), (shift, 0.2, 600))
    is_accepted = sorter.predict(made)
    true = is_accepted[:9400].sum() / is_accepted.sum()
    found = vs.purity(sorter, made, seed=1)
    assert true - 0.03 < found.lower < true + 0.005 < 0.96 and "new kind of defect" in str(found)
    assert vs.purity(sorter, made, trust="model", seed=1).lower > 0.99
    assert vs.purity(sorter, clean, seed=1).lower > 0.99


def test_purity_seldom_finds_a_defect_that_is_not_there(rng):
    made, quiet = parts(rng, 20_000, 0), 0
    rates = vs.simulate(trained(rng), seed=1)
    for _ in range(150):
        quiet += vs.purity(trained(rng), made, rates, seed=1).unexplained == 0
    assert quiet >= at_least(150, 0.95)


def test_rows_with_a_missing_value_say_nothing_of_the_bad_fraction(rng):
    sorter = vs.Classifier(vs.Normal(0, 1), vs.Normal(4, 1))
    made, good, bad = (
        np.r_[rng.normal(0, 1, 9500), rng.normal(4, 1, 500)],
        *rng.normal([[0], [4]], 1, (2, 900)),
    )
    gaps = [np.r_[x, np.full(300, np.nan), np.inf] for x in (made, good, bad)]
    for whole, gapped in (
        (None, None),
        (sorter.evaluate(good, bad), sorter.evaluate(*gaps[1:], missing="reject")),
    ):
        want, found = (
            vs.purity(sorter, made, whole, seed=1),
            vs.purity(sorter, gaps[0], gapped, missing="reject", seed=1),
        )
        assert (found.bad_fraction.value, found.lower) == (want.bad_fraction.value, want.lower)
        assert (found.missing, found.rejected) == (301, want.rejected + 301)
    with pytest.raises(vs.DataError, match="no complete row"):
        vs.purity(sorter, [np.nan], missing="reject")


@pytest.mark.parametrize("how", ["save", "pickle"])
def test_a_kept_classifier_keeps_what_its_rows_showed(rng, tmp_path, how):
    sorter, made = trained(rng, n=300).tuned(beta=0.1, seed=1), parts(rng, 3000, 0.5)
    vs.save(sorter, tmp_path / "sorter.json")
    kept = vs.load(tmp_path / "sorter.json") if how == "save" else pickle.loads(pickle.dumps(sorter))
    assert vs.purity(kept, made, seed=1).to_dict() == vs.purity(sorter, made, seed=1).to_dict()
    assert kept.tuned(alpha=0.05, seed=1).cut == sorter.tuned(alpha=0.05, seed=1).cut
    with pytest.raises(ValueError, match="goodness"):
        kept.tuned(beta=1e-6, seed=1)


def test_trust_must_be_one_of_its_two_words(rng):
    sorter = trained(rng)
    for call in vs.simulate, vs.roc, lambda own, trust: own.tuned(beta=0.1, trust=trust):
        with pytest.raises(ValueError, match="trust"):
            call(sorter, trust="rows")
