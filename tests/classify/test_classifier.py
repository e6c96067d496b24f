"""The rule, its guard, and its simulated rates against exact ones."""

import numpy as np
import pytest
import verosim as vs
from conftest import BAD, GOOD, assert_share
from scipy import integrate, stats

SORTER = vs.Classifier(GOOD, BAD)
SHIFTED = vs.Classifier(vs.Normal(0, 1), vs.Normal(3, 1), guard=0)
norm = stats.norm


def assert_rate(rate, exact):
    assert abs(rate.value - exact) <= 4 * rate.mc_error + 1e-12 * exact, f"{rate} is not {exact}"


def test_the_log_ratio_and_the_cut(rng):
    diam, weig = rng.normal(65, 1.5, 1000), rng.normal(57, 0.5, 1000)
    want = (
        norm.logpdf(diam, 65, 0.7) + norm.logpdf(weig, 57.5, 0.25) + np.log(20) - norm.logpdf(weig, 55, 1.5)
    )
    balls = {"weig": weig, "diam": diam}
    swapped = vs.Classifier(GOOD, vs.Model(weig=vs.Normal(55, 1.5), diam=vs.Uniform(55, 75)), cut=2)
    np.testing.assert_allclose(SORTER.log_ratio(balls), want, atol=1e-12)
    np.testing.assert_array_equal(swapped.predict(balls), want > 2)


def test_the_guard():
    edge = norm.isf(1e-6)
    outside = vs.Classifier(vs.Normal(0, 1), vs.Uniform(-1, 1))
    assert outside.predict([2, edge - 0.01, -edge + 0.01]).all()
    assert not outside.predict([edge + 0.01, -6, 80, 1e300]).any()
    wide = vs.Classifier(vs.Normal(0, 2), vs.Normal(0, 1))
    assert wide.predict([2 * edge - 0.01, 2 * edge + 0.01, -16, 1e200]).tolist() == [
        True,
        False,
        False,
        False,
    ]
    assert vs.Classifier(wide.good, wide.bad, guard=0).predict([16, -1e100, 1e200]).tolist() == [
        True,
        True,
        False,
    ]
    neither = vs.Classifier(vs.Uniform(0, 1), vs.Uniform(2, 3))
    assert neither.predict([0.5, 1.5, 2.5]).tolist() == [True, False, False]
    assert not wide.predict([np.inf, np.nan], missing="reject").any()


def test_the_guard_of_each_kind_of_law():
    box = vs.Model(a=vs.Uniform(-1, 1), b=vs.Uniform(-1, 1))
    rows = {"a": [3.0, 3.0], "b": [3.0, 1.5]}
    joint = vs.Model({("a", "b"): vs.MultivariateNormal([0, 0], [[1, 0.99], [0.99, 1]])})
    chain = vs.Model(a=vs.Normal(0, 1), b=vs.Normal(vs.col("a"), 0.1))
    for good in (joint, chain):
        assert vs.Classifier(good, box).predict(rows).tolist() == [True, False]
    twin = vs.Mixture(a=vs.Normal(-20, 1), b=vs.Normal(20, 1), weights={"a": 0.5})
    assert vs.Classifier(twin, vs.Uniform(50, 60)).predict([-20, 0, 21]).tolist() == [True, False, True]


def test_the_guard_of_a_fitted_normal_is_its_prediction_interval():
    x = norm.ppf((np.arange(12) + 0.5) / 12)
    sorter = vs.Classifier(vs.fit(vs.Normal(), x), vs.Uniform(99, 100), guard=1e-3)
    edge = stats.t.isf(1e-3, 11) * x.std(ddof=1) * np.sqrt(1 + 1 / 12)
    assert sorter.predict(np.outer([1, -1], [0.9999, 1.0001]) * edge).tolist() == [[True, False]] * 2


def test_the_guard_of_a_fitted_multivariate_normal_rejects_its_share_of_new_rows(rng):
    names, rejected = tuple("abcdefgh"), 0
    far = vs.Model({name: vs.Uniform(99, 100) for name in names})
    for _ in range(1500):
        rows = rng.normal(size=(8, 21))
        fit = vs.fit(vs.Model({names: vs.MultivariateNormal()}), dict(zip(names, rows[:, 1:], strict=True)))
        # A loaded fit has no rows, so this is the allowance for its error alone.
        fit._observed = None
        rejected += not vs.Classifier(fit, far, guard=0.05).predict(
            dict(zip(names, rows[:, :1], strict=True))
        )[0]
    assert_share(rejected, 1500, 0.05)


@pytest.mark.parametrize("family", [vs.Normal(), vs.Logistic(), vs.Gamma()])
def test_the_guard_never_rejects_the_rows_that_it_was_fitted_to(rng, family):
    x = 100 + np.r_[rng.normal(0, 1, 3000), 60, -45]
    sorter = vs.Classifier(vs.fit(family, x), vs.Uniform(900, 901))
    assert sorter.predict(x).all() and not sorter.predict([200, 20]).any()


def test_simulated_rates_include_the_guard():
    sorter = vs.Classifier(vs.Normal(0, 1), vs.Uniform(-0.01, 0.01), guard=0.02)
    rejected = ~sorter.predict(norm.ppf((np.arange(10**6) + 0.5) / 10**6))
    assert rejected.mean() > 0.02
    assert_rate(vs.simulate(sorter, n=10**6, seed=1).alpha, rejected.mean())


def test_the_tennis_rates_match_quadrature():
    weig = np.linspace(55, 60, 200_001)
    room = norm.logpdf(weig, 57.5, 0.25) - norm.logpdf(weig, 55, 1.5) + np.log(20) + norm.logpdf(0, 0, 0.7)
    reach = np.sqrt(2 * room.clip(0))
    rates = vs.simulate(SORTER, n=10**7, seed=1)
    assert_rate(
        rates.alpha, 1 - integrate.trapezoid(norm.pdf(weig, 57.5, 0.25) * (1 - 2 * norm.sf(reach)), weig)
    )
    assert_rate(rates.beta, integrate.trapezoid(norm.pdf(weig, 55, 1.5) * 0.07 * reach, weig))


PAIRS = {
    "gamma": (vs.Gamma(9, rate=2), stats.gamma(9, scale=0.5), vs.Exponential(rate=0.2), stats.expon(0, 5)),
    "weibull": (vs.Weibull(5, 3), stats.weibull_min(5, 0, 3), vs.LogNormal(0, 1), stats.lognorm(1)),
    "beta": (vs.Beta(8, 2), stats.beta(8, 2), vs.Beta(0.5, 0.7), stats.beta(0.5, 0.7)),
    "t": (vs.StudentT(4, 0, 1), stats.t(4), vs.Cauchy(3, 2), stats.cauchy(3, 2)),
    "laplace": (vs.Laplace(0, 1), stats.laplace(), vs.Gumbel(2, 1), stats.gumbel_r(2)),
    "logistic": (vs.Logistic(0, 1), stats.logistic(), vs.ChiSquared(3), stats.chi2(3)),
    "counts": (vs.Poisson(3), stats.poisson(3), vs.NegativeBinomial(8, 2), stats.nbinom(2, 0.2)),
    "trials": (vs.Binomial(20, 0.2), stats.binom(20, 0.2), vs.Bernoulli(0.3), stats.bernoulli(0.3)),
    "window": (
        vs.Normal(0, 1).truncate(-1, 2),
        stats.truncnorm(-1, 2),
        vs.Uniform(0, 4),
        stats.uniform(0, 4),
    ),
    "density": (vs.Density(lambda x: -abs(x)), stats.laplace(), vs.Normal(2, 1), norm(2)),
}


@pytest.mark.parametrize("name", PAIRS)
def test_every_family_simulates_its_rates(rng, name):
    good, good_peer, bad, bad_peer = PAIRS[name]
    sorter = vs.Classifier(good, bad)
    seen = sorter.evaluate(good_peer.rvs(200_000, rng), bad_peer.rvs(200_000, rng))
    for size in ({"n": 200_000}, {"rtol": 0.01}):
        rates = vs.simulate(sorter, seed=1, **size)
        for got, want in [(rates.alpha, seen.alpha), (rates.beta, seen.beta)]:
            assert abs(got.value - want.value) < 4 * np.hypot(got.error, want.error)


@pytest.mark.parametrize("n", [1, 7, 257, 65_537])
def test_exactly_n_are_drawn(n):
    rates = vs.simulate(vs.Classifier(vs.Normal(0, 1), vs.Normal(1, 1), cut=1e9), n=n, seed=1)
    assert (rates.alpha.events, rates.alpha.draws, rates.beta.events) == (n, n, 0)
    assert rates.beta.interval() == pytest.approx((0, 1 - 0.025 ** (1 / n)))


def test_held_out_rates_have_exact_intervals():
    rates = SHIFTED.evaluate([0] * 47 + [2] * 3, [3] * 20)
    assert rates.alpha.interval() == pytest.approx(stats.binomtest(3, 50).proportion_ci())
    assert rates.beta.interval() == pytest.approx(stats.binomtest(0, 20).proportion_ci())


def test_another_truth_leaves_the_rule_as_it_is():
    rates = vs.simulate(SHIFTED, n=10**6, truth=(vs.Logistic(0.5, 0.5), vs.Normal(4, 2)), seed=1)
    assert_rate(rates.alpha, stats.logistic.sf(2))
    assert_rate(rates.beta, norm.cdf(-1.25))


def test_the_fits_error_and_the_pessimistic_scenario(rng):
    good, bad = vs.fit(vs.Normal(), rng.normal(0, 1, 400)), vs.fit(vs.Normal(), rng.normal(4, 1, 400))
    sorter, grid = vs.Classifier(good, bad), np.linspace(0, 4, 400_001)
    edge = grid[sorter.predict(grid)].max()
    rates, worst = (vs.simulate(sorter, n=10**7, truth=truth, seed=1) for truth in (None, "pessimistic"))
    for fit, rate, raised in [(good, rates.alpha, worst.alpha), (bad, rates.beta, worst.beta)]:
        gap, sigma = abs(fit.params["mu"] - edge), fit.params["sigma"]
        assert rate.param_error == pytest.approx(
            norm.pdf(gap / sigma) * np.sqrt((1 + (gap / sigma) ** 2 / 2) / 400), rel=0.05
        )
        assert rate.error == pytest.approx(np.hypot(rate.mc_error, rate.param_error))
        assert_rate(raised, norm.sf((gap - fit.errors["mu"]) / (sigma + fit.errors["sigma"])))


def test_a_rate_beyond_the_training_rows_says_so(rng):
    fits = [vs.fit(vs.Normal(), rng.normal(mu, 1, 50)) for mu in (0, 8)]
    assert "tails" in str(vs.simulate(vs.Classifier(*fits), seed=1))


@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e-12), (0, 1e100)])
def test_rates_do_not_depend_on_units(rng, shift, scale):
    good, bad = rng.normal(0, 1, 100), rng.normal(3, 2, 100)
    plain, moved = (
        vs.simulate(vs.Classifier(*(vs.fit(vs.Normal(), s + k * x) for x in (good, bad))), n=10**5, seed=1)
        for s, k in [(0, 1), (shift, scale)]
    )
    assert moved.alpha.to_dict() == pytest.approx(plain.alpha.to_dict(), rel=1e-3)
    assert moved.beta.to_dict() == pytest.approx(plain.beta.to_dict(), rel=1e-3)


@pytest.mark.parametrize("gap", [0.01, 1, 3, 6])
def test_roc_of_two_normals(gap):
    curve = vs.roc(vs.Classifier(vs.Normal(0, 1), vs.Normal(gap, 1), guard=0), 10**6, seed=1)
    # The Dvoretzky-Kiefer-Wolfowitz bound, with a false-alarm rate below 1e-5.
    np.testing.assert_allclose(curve.alpha, norm.cdf(curve.cuts / gap - gap / 2), atol=2.5e-3)
    np.testing.assert_allclose(curve.beta, norm.sf(curve.cuts / gap + gap / 2), atol=2.5e-3)
    assert curve.auc == pytest.approx(norm.cdf(gap / np.sqrt(2)), abs=1.6e-3)


def test_roc_counts_a_tie_as_half():
    assert vs.roc(vs.Classifier(vs.Bernoulli(0.9), vs.Bernoulli(0.2)), seed=1).auc == pytest.approx(
        0.85, abs=2e-3
    )
    assert vs.roc(vs.Classifier(vs.Uniform(0, 2), vs.Uniform(1, 3)), seed=1).auc == pytest.approx(
        0.875, abs=2e-3
    )


@pytest.mark.parametrize("target", [0.5, 0.01, 1e-6, 1e-10])
def test_a_tuned_cut_keeps_its_rate_just_under_the_target(target):
    alpha = norm.cdf(SHIFTED.tuned(alpha=target, seed=1).cut / 3 - 1.5)
    beta = norm.sf(SHIFTED.tuned(beta=target, seed=1).cut / 3 + 1.5)
    assert 0.9 < alpha / target < 1.01
    assert 0.9 < beta / target < 1.01


def test_a_tuned_cut_of_counts_errs_on_the_safe_side():
    kept = vs.Classifier(vs.Poisson(2), vs.Poisson(12)).tuned(beta=0.01, seed=1).predict(np.arange(30))
    assert kept.sum() == stats.poisson.ppf(0.01, 12)


def test_a_target_that_no_cut_reaches_is_refused():
    with pytest.raises(ValueError, match=r"alpha|target"):
        vs.Classifier(vs.Normal(0, 1), vs.Uniform(-1, 1), guard=0.01).tuned(alpha=1e-4, seed=1)


def test_purity_corrects_for_misclassification(rng):
    made = np.concatenate([rng.normal(0, 1, 90_000), rng.normal(3, 1, 10_000)])
    got, miss = vs.purity(SHIFTED, made, seed=1), norm.sf(1.5)
    assert abs(got.bad_fraction.value - 0.1) < 4 * got.bad_fraction.error < 0.01
    assert (
        got.lower < got.value == pytest.approx(0.9 * (1 - miss) / (0.9 * (1 - miss) + 0.1 * miss), abs=1e-3)
    )
    assert_share(got.rejected, got.n, 0.9 * miss + 0.1 * (1 - miss))


def test_purity_of_a_clean_production_stays_in_range():
    got = vs.purity(SHIFTED, np.zeros(1000), seed=1)
    assert 0.99 < got.lower < got.value <= 1
    assert got.bad_fraction.value == 0


def test_purity_is_refused_where_the_rule_may_tell_nothing():
    with pytest.raises(ValueError, match="alpha"):
        vs.purity(SHIFTED, np.zeros(100), rates=SHIFTED.evaluate([0, 0, 3], [3, 3, 0]), seed=1)


def test_a_parameter_on_a_bound_still_widens_the_interval():
    # Twenty bad rows, all flagged, leave room for one in ten to go unflagged.
    sorter = vs.Classifier(vs.fit(vs.Bernoulli(), [0] * 50), vs.fit(vs.Bernoulli(), [1] * 20))
    assert vs.simulate(sorter, n=10**5, seed=1, trust="model").beta.interval()[1] > 0.08


@pytest.mark.parametrize(
    ("family", "seen", "half"),
    [(vs.Bernoulli(), 1, 0.5 / 41), (vs.Poisson(), 1, 0.5 / 41), (vs.Binomial(5), 1, 5 * 0.5 / 201)],
)
def test_an_event_that_one_class_never_showed_gets_half_a_count(family, seen, half):
    sorter = vs.Classifier(vs.fit(family, [seen] + [0] * 39), vs.fit(family, [0] * 40))
    assert sorter.log_ratio([1])[0] == pytest.approx(np.log(1 / 40 / half), abs=0.03)


def test_a_target_that_the_guard_alone_meets_needs_no_cut(rng):
    sorter = vs.Classifier(*(vs.fit(vs.Normal(), rng.normal(mu, 1, 200)) for mu in (0, 12)))
    assert sorter.tuned(beta=0.05, seed=1).predict([4, 6]).tolist() == [True, False]


@pytest.mark.parametrize("width", [1, 2, 5])
def test_predict_agrees_with_the_scores_on_wild_rows(rng, width):
    names = [f"c{k}" for k in range(width)]
    good = vs.Model({name: vs.Normal(0, 1) for name in names})
    sorter = vs.Classifier(good, vs.Model({name: vs.Uniform(-2, 9) for name in names}), guard=1e-3)
    x = rng.standard_t(3, (width, 40_003))
    is_impossible = ((x < -2) | (x > 9)).any(axis=0)
    is_likelier = is_impossible | (stats.norm.logpdf(x).sum(axis=0) > -width * np.log(11))
    expected = is_likelier & (np.abs(x) <= stats.norm.isf(1e-3)).all(axis=0)
    np.testing.assert_array_equal(sorter.predict(dict(zip(names, x, strict=True))), expected)
