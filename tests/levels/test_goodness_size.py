"""Goodness of fit rejects a true model as often as it says."""

import numpy as np
import pytest
import verosim as vs
from conftest import assert_share

b, x = vs.Param("b"), vs.col("x")


AGES = np.linspace(0.1, 1.3, 60)
GOOD_FITS = {
    "plain": (vs.Gamma(2, rate=1), vs.Gamma(), None),
    "counts": (vs.Poisson(1.5), vs.Poisson(), None),
    "rounded": (vs.Normal(0, 2), vs.Normal(), lambda y: vs.Histogram(*np.histogram(y, np.arange(-5, 6)))),
    "censored": (vs.Weibull(2, 1), vs.Weibull(), lambda y: vs.Censored.right(y.clip(max=1), y > 1)),
    "known": (vs.Normal(0, 1), vs.Normal(sigma=1), None),
    "centred": (vs.Normal(0, 1), vs.Normal(mu=0, sigma=2 * vs.Param("half", lower=0)), None),
    "field": (vs.Weibull(2, 1), vs.Weibull(), lambda y: vs.Censored.right(np.minimum(y, AGES), y > AGES)),
    "chain": (
        vs.Model(x=vs.Normal(0, 1), y=vs.Poisson(np.exp(x))),
        vs.Model(x=vs.Normal(), y=vs.Poisson(np.exp(b * x))),
        None,
    ),
}


@pytest.mark.parametrize("name", GOOD_FITS)
def test_goodness_has_its_size(name):
    truth, model, observe = GOOD_FITS[name]
    samples = (truth.sample(60, seed=seed) for seed in range(300))
    pvalues = np.array(
        [
            vs.fit(model, observe(y) if observe else y).goodness(199, seed).pvalue
            for seed, y in enumerate(samples)
        ]
    )
    for size in (0.05, 0.5):
        assert_share(np.sum(pvalues <= size), 300, size)
