"""One class, several kinds of defect, probabilities and cuts from costs."""

import pickle

import numpy as np
import pytest
import verosim as vs
from pytest import approx
from scipy import optimize, stats

KINDS = {"thin": vs.Normal(-4, 1), "thick": vs.Normal(3, 1)}
SHARES = {"thin": 0.25, "thick": 0.75}


def log_ratio(x):
    return stats.norm.logpdf(x) - np.log(0.25 * stats.norm.pdf(x, -4) + 0.75 * stats.norm.pdf(x, 3))


def true_rates(cut):
    """Alpha, and each kind's beta."""
    low, high = (optimize.brentq(lambda x: log_ratio(x) - cut, *ends) for ends in ((-9, -0.6), (-0.6, 9)))
    inside = [stats.norm.cdf(high, mu) - stats.norm.cdf(low, mu) for mu in (0, -4, 3)]
    return 1 - inside[0], np.array(inside[1:])


def test_the_bad_class_is_the_mixture_of_its_kinds():
    sorter, x = vs.Classifier(vs.Normal(0, 1), KINDS, shares={"thick": 3, "thin": 1}), np.linspace(-4, 4, 41)
    assert sorter.shares == SHARES and sorter.bad == KINDS
    assert sorter.log_ratio(x) == approx(log_ratio(x))
    assert (sorter.kind(x) == np.where(log_ratio(x) > 0, "good", np.where(x < 0, "thin", "thick"))).all()
    assert sorter.kind([np.nan], missing="reject").tolist() == ["thick"]
    assert sorter.probability(x, 0.1) == approx(1 / (1 + np.exp(-log_ratio(x)) / 9))
    assert sorter.probability([1e3], 0.1) == 0


@pytest.mark.parametrize("size", [{}, {"n": 400_000}])
def test_each_kind_has_its_own_rate(size):
    rates = vs.simulate(vs.Classifier(vs.Normal(0, 1), KINDS, guard=0, shares=SHARES), seed=1, **size)
    alpha, betas = true_rates(0)
    found = [rates.alpha, *rates.kinds.values(), rates.beta]
    for rate, true in zip(found, [alpha, *betas, betas @ [0.25, 0.75]], strict=True):
        low, high = rate.interval(0.9999)
        assert low < true < high and high - low < 0.12 * true
    assert "of thin" in repr(rates)


def test_kinds_are_tuned_and_ranked_as_their_mixture():
    sorter = vs.Classifier(vs.Normal(0, 1), KINDS, guard=0, shares=SHARES)
    assert true_rates(sorter.tuned(beta=0.005, seed=1).cut)[1] @ [0.25, 0.75] == approx(0.0049, rel=0.05)
    whole = vs.Classifier(vs.Normal(0, 1), vs.Mixture(KINDS, weights=SHARES), guard=0)
    assert vs.roc(sorter, seed=1).auc == approx(vs.roc(whole, seed=2).auc, abs=5e-4)


def test_rare_errors_of_kinds_are_found():
    sorter = vs.Classifier(vs.Normal(0, 1), {"low": vs.Normal(-12, 1), "high": vs.Normal(12, 1)}, guard=0)
    rates, edge = vs.simulate(sorter, rtol=0.02, seed=1), 6 + np.log(2) / 12
    assert rates.alpha.value == approx(2 * stats.norm.sf(edge), rel=0.08)
    assert rates.beta.value == approx(stats.norm.sf(12 - edge), rel=0.08)


def test_fitted_kinds_answer_to_their_own_rows(rng):
    rows = {"thin": rng.normal(-3, 1, 40), "thick": rng.normal(3, 1, 120)}
    fits = {name: vs.fit(vs.Normal(), x) for name, x in rows.items()}
    good = vs.fit(vs.Normal(), rng.normal(0, 1, 100))
    sorter = vs.Classifier(good, fits)
    rates = vs.simulate(sorter, seed=1)
    assert sorter.shares == SHARES and rates.beta.count.rows == 160
    assert rates.beta.count.events == sum(rate.count.events for rate in rates.kinds.values())
    x, errors = rows["thin"], 0
    for i in range(len(x)):
        without = fits | {"thin": vs.fit(vs.Normal(), np.delete(x, i))}
        errors += vs.Classifier(good, without, shares=SHARES).predict(x[i])
    assert rates.kinds["thin"].count.events == errors > 0
    even = vs.simulate(vs.Classifier(good, fits, shares={"thin": 1, "thick": 1}), seed=1)
    assert even.beta.count.rows == approx(120)
    assert even.beta.count.value == approx(np.mean([rate.count.value for rate in even.kinds.values()]))
    assert vs.simulate(pickle.loads(pickle.dumps(sorter)), seed=1).to_dict() == rates.to_dict()
    assert list(vs.simulate(sorter, truth=(good, fits), seed=1).kinds) == list(fits)


@pytest.mark.parametrize("alpha", [0.05, 1e-5])
def test_one_fixed_class_rejects_its_least_likely_share(alpha):
    sorter = vs.Classifier(vs.Normal(0, 1), alpha=alpha, guard=0)
    edge = np.sqrt(-2 * sorter.cut - np.log(2 * np.pi))
    assert 2 * stats.norm.sf(edge) == approx(alpha, rel=0.05 if alpha < 1e-3 else 0.012)
    rates = vs.simulate(sorter, seed=1)
    assert rates.beta is None and rates.alpha.value == approx(alpha, rel=0.07) and "beta" not in repr(rates)
    beta = vs.simulate(sorter, truth=(sorter.good, vs.Normal(5, 1)), seed=1).beta
    assert beta.value == approx(stats.norm.cdf(edge, 5), rel=0.04)
    assert sorter.kind([0.0, 9.0]).tolist() == ["good", "bad"]


def test_tied_scores_never_take_one_class_past_its_share():
    accepted = vs.Classifier(vs.Poisson(3), alpha=0.05).predict(np.arange(40))
    assert accepted.tolist() == [True] * 7 + [False] * 33
    assert vs.Classifier(vs.Uniform(0, 1)).predict([0.01, 0.5, 1.1]).tolist() == [True, True, False]


@pytest.mark.parametrize("n, alpha", [(99, 0.05), (39, 0.001)])
def test_one_fitted_class_holds_its_share_under_a_wrong_model(rng, n, alpha):
    grid = stats.lognorm.ppf((np.arange(5000) + 0.5) / 5000, 1)
    sorters = [vs.Classifier(vs.fit(vs.Normal(), rng.lognormal(size=n)), alpha=alpha) for _ in range(100)]
    shares = np.array([1 - sorter.predict(grid).mean() for sorter in sorters])
    reach = 3.5 * shares.std() / np.sqrt(len(shares))
    assert alpha - reach < shares.mean() < max(alpha, 1 / (n + 1)) + reach


def test_costs_give_bayes_cut_unless_the_rows_show_a_better_one(rng):
    fits = [vs.fit(vs.Normal(), rng.normal(mu, 1, 3000)) for mu in (0, 3)]
    assert vs.Classifier(*fits).tuned(cost=200, bad_fraction=0.02).cut == approx(np.log(200 * 0.02 / 0.98))

    # Ten copies of one reading, taken as independent, give ten times the true log ratio.
    def rows(mu):
        return dict.fromkeys("abcdefghij", rng.normal(mu, 1, 3000))

    model = vs.Model({name: vs.Normal(sigma=1) for name in "abcdefghij"})
    sorter, bayes = vs.Classifier(vs.fit(model, rows(0)), vs.fit(model, rows(2))), np.log(10)
    assert sorter.tuned(cost=10, bad_fraction=0.5).cut == approx(10 * bayes, abs=5)
    assert sorter.tuned(cost=10, bad_fraction=0.5, trust="model").cut == approx(bayes)


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda one, two: vs.roc(one), "needs a bad class"),
        (lambda one, two: one.monitor(100), "needs a bad class"),
        (lambda one, two: one.probability([0.0], 0.1), "needs a bad class"),
        (lambda one, two: one.tuned(beta=0.1), "needs a bad class"),
        (lambda one, two: vs.purity(one, [0.0]), "needs a bad class"),
        (lambda one, two: vs.purity(one, [0.0], vs.simulate(one)), "no beta"),
        (lambda one, two: vs.Classifier(one.good, alpha=1), "alpha is 1"),
        (lambda one, two: vs.Classifier(one.good, KINDS, alpha=0.1), "one class"),
        (lambda one, two: vs.Classifier(one.good, {}), "empty"),
        (lambda one, two: vs.Classifier(one.good, {"good": one.good}), "named 'good'"),
        (lambda one, two: vs.Classifier(one.good, KINDS, shares={"thin": 1}), "dict of the kinds"),
        (lambda one, two: vs.Classifier(one.good, KINDS, shares={"thin": 1, "thick": -1}), "positive"),
        (lambda one, two: vs.Classifier(one.good, KINDS | {"odd": vs.Poisson(1)}), "discrete"),
        (lambda one, two: vs.Classifier(one.good, KINDS | {"a": vs.fit(vs.Normal(), [1, 2])}), "shares="),
        (lambda one, two: vs.simulate(two, truth=(one.good, {"thin": one.good})), "the classifier's"),
        (lambda one, two: two.probability([0.0], 1), "bad_fraction"),
        (lambda one, two: two.tuned(cost=5), "bad_fraction"),
        (lambda one, two: two.tuned(cost=0, bad_fraction=0.1), "cost is 0"),
        (lambda one, two: two.tuned(cost=5, beta=0.1), "one of"),
    ],
)
def test_bad_input_names_its_cause(call, words):
    with pytest.raises(ValueError, match=words):
        call(vs.Classifier(vs.Normal(0, 1), cut=-4), vs.Classifier(vs.Normal(0, 1), KINDS))
