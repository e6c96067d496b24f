"""Histograms of boost-histogram, and so of whatever follows its protocol, stand where a `Histogram` does."""

import boost_histogram as bh
import numpy as np
import pytest
import verosim as vs
from conftest import assert_matches_minuit
from scipy import stats

rng = np.random.default_rng(6)
X, K = rng.normal(0.3, 1, 500), rng.poisson(4, 500)
AXIS = bh.axis.Regular(8, -1, 2)


@pytest.mark.parametrize("axis", [AXIS, bh.axis.Variable([-1, 0, 0.2, 1, 2])])
@pytest.mark.parametrize("storage", [bh.storage.Double(), bh.storage.Int64(), bh.storage.Weight()])
def test_the_bins_are_fitted_without_the_flow(axis, storage):
    binned, counts = bh.Histogram(axis, storage=storage).fill(X), np.histogram(X, axis.edges)[0]

    def nll(mu, sigma):
        masses = np.diff(stats.norm.cdf(axis.edges, mu, sigma))
        return -counts @ np.log(masses / masses.sum())

    fit = vs.fit(vs.Normal(), binned)
    assert_matches_minuit(fit, nll)
    assert vs.fit(vs.Model(x=vs.Normal()), {"x": binned}).loglik == fit.loglik
    assert fit.model.loglik(binned) == pytest.approx(fit.loglik)


@pytest.mark.parametrize(
    "axis", [bh.axis.Integer(1, 6), bh.axis.Regular(5, 1, 6), bh.axis.IntCategory(range(1, 6))]
)
def test_the_last_bin_of_counts_lacks_its_right_edge(axis):
    def nll(rate):
        masses = stats.poisson.pmf(np.arange(1, 6), rate)
        return -np.bincount(K)[1:6] @ np.log(masses / masses.sum())

    fit = vs.fit(vs.Poisson(), bh.Histogram(axis).fill(K))
    assert_matches_minuit(fit, nll)
    assert fit.bootstrap(500, seed=1).params["rate"].mean() == pytest.approx(
        fit.params["rate"], abs=4 * fit.errors["rate"] / 500**0.5
    )


@pytest.mark.parametrize(
    ("binned", "message"),
    [
        (bh.Histogram(AXIS, storage=bh.storage.Weight()).fill(X, weight=2), "weighted"),
        (bh.Histogram(AXIS).fill(X, weight=2), "weighted"),
        (bh.Histogram(AXIS).fill(X) * 2, "scaled"),
        (bh.Histogram(AXIS, AXIS).fill(X, X), "2 axes"),
        (bh.Histogram(AXIS, storage=bh.storage.Mean()).fill(X, sample=X), "profile"),
        (bh.Histogram(bh.axis.StrCategory(["a", "b"])).fill(["a"]), "categories"),
        (bh.Histogram(bh.axis.IntCategory([1, 5])).fill(K), "categories"),
    ],
)
def test_what_holds_no_plain_counts_is_refused(binned, message):
    with pytest.raises(vs.DataError, match=message):
        vs.fit(vs.Normal(), binned)


def test_its_counts_are_never_taken_for_rows():
    binned = bh.Histogram(AXIS).fill(X)
    for call in (
        lambda: vs.describe(binned),
        lambda: vs.describe({"x": binned, "y": X}),
        lambda: vs.fit_many(vs.Normal(), [binned, binned]),
        lambda: vs.fit_many(vs.Normal(), binned),
        lambda: vs.regress("y ~ 1", {"y": binned}),
        lambda: vs.Normal(0, 1).pdf(binned),
        lambda: vs.Classifier(vs.Normal(0, 1), vs.Normal(3, 1)).predict(binned),
    ):
        with pytest.raises(vs.DataError, match=r"(?i)histogram"):
            call()
