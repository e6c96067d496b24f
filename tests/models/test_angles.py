"""`VonMises` on any turn: values, arcs, mixtures and classifiers."""

import numpy as np
import pytest
import verosim as vs
from scipy import integrate, stats

TURN = 2 * np.pi
LAW = vs.VonMises(0.2, 2)
ANGLES = LAW.sample(2000, seed=1)


def arc(mu, kappa, low, high):
    """SciPy's cdf counts whole turns."""
    return stats.vonmises.cdf(high, kappa, mu) - stats.vonmises.cdf(low, kappa, mu)


def test_whole_turns_change_nothing():
    turned = ANGLES + TURN * np.random.default_rng(2).integers(-3, 4, len(ANGLES))
    for name in ("logpdf", "cdf", "logsf"):
        assert getattr(LAW, name)(turned) == pytest.approx(getattr(LAW, name)(ANGLES), rel=1e-9)
    fit, (kappa, mu, _) = vs.fit(vs.VonMises(), turned), stats.vonmises.fit(ANGLES, fscale=1)
    assert [np.cos(fit.params["mu"] - mu), fit.params["kappa"]] == pytest.approx([1, kappa], rel=1e-9)
    assert fit.goodness(toys=99, seed=1).pvalue > 0.05


def test_toys_keep_to_the_turn_of_their_truth():
    assert abs(vs.toys(vs.VonMises(3.1, 2), 100, 400, seed=3).coverage(0.9)["mu"] - 0.9) < 0.068


def test_bins_and_intervals_are_arcs():
    counts, edges = np.histogram(ANGLES % TURN, np.linspace(0, TURN, 13))
    binned = vs.fit(vs.VonMises(), vs.Histogram(counts, edges))
    censored = vs.fit(vs.VonMises(), vs.Censored(edges[:-1], edges[1:]), counts=counts)
    mu, kappa = censored.params.values()
    assert censored.loglik == pytest.approx(counts @ np.log(arc(mu, kappa, edges[:-1], edges[1:])))
    assert [np.cos(binned.params["mu"] - mu), binned.params["kappa"]] == pytest.approx([1, kappa], rel=1e-6)
    assert np.cos(mu - 0.2) > 0.995 and kappa == pytest.approx(2, abs=0.2)
    assert binned.goodness(toys=99, seed=1).pvalue > 0.05


@pytest.mark.parametrize("limits", [(2, 5), (0, TURN), (6, 7)])
def test_truncation_is_to_an_arc(limits):
    cut, mass = LAW.truncate(*limits), arc(0.2, 2, *limits)
    x = cut.ppf([0.1, 0.5, 0.9])
    assert arc(0.2, 2, limits[0], x) / mass == pytest.approx([0.1, 0.5, 0.9])
    assert cut.pdf(x) == pytest.approx(LAW.pdf(x) / mass)
    assert stats.kstest(cut.sample(500, seed=4), cut.cdf).pvalue > 1e-3


@pytest.mark.parametrize("limits", [(0, None), (0, 360)])
def test_other_limits_are_refused(limits):
    with pytest.raises(vs.ModelError, match="only to an arc"):
        LAW.truncate(*limits)


def test_a_mixture_has_the_tails_of_the_turn_about_zero():
    mixture = vs.Mixture(a=vs.VonMises(3, 8), b=vs.VonMises(-1, 5), weights={"a": 0.4})
    x = mixture.ppf([0.05, 0.5, 0.9])
    assert [integrate.quad(mixture.pdf, -np.pi, end)[0] for end in x] == pytest.approx([0.05, 0.5, 0.9])
    assert mixture.cdf(x + TURN) == pytest.approx([0.05, 0.5, 0.9])
    angles = mixture.sample(500, seed=5) % TURN
    fit = vs.fit(vs.Mixture(a=vs.VonMises(), b=vs.VonMises()), angles)
    assert 0 < fit.loglik - mixture.loglik(angles) < 10


def test_a_classifier_accepts_a_good_angle_on_any_turn():
    sorter = vs.Classifier(vs.VonMises(0, 50), vs.VonMises(2, 1))
    assert list(sorter.predict([0.1, TURN - 0.1, -2 * TURN, 2, TURN + 2])) == [True] * 3 + [False] * 2
