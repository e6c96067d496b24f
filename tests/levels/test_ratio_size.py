"""A likelihood-ratio test rejects a true null as often as it says, under each of its laws."""

import numpy as np
import pytest
import verosim as vs
from conftest import assert_share

a, b, c, x, z = *map(vs.Param, "abc"), vs.col("x"), vs.col("z")
up = vs.Param("up", lower=0)
BACKGROUND = vs.Exponential(rate=0.3).truncate(0, 10)
NULLS = {
    "regular": (vs.Exponential(rate=2), vs.Exponential(), vs.Weibull(), "chi2", 4000),
    "on a bound": (vs.Normal(0, 1), vs.Normal(0), vs.Normal(up), "boundary", 4000),
    "at a limit": (vs.Poisson(4), vs.Poisson(), vs.NegativeBinomial(), "boundary", 2000),
    "mixture": (
        BACKGROUND,
        vs.Exponential().truncate(0, 10),
        vs.Mixture(peak=vs.Normal(vs.Param("at", lower=1, upper=9), 0.5), rest=vs.Exponential()).truncate(
            0, 10
        ),
        "toys",
        600,
    ),
}


@pytest.mark.parametrize("name", NULLS)
def test_a_five_percent_test_rejects_five_percent(name):
    truth, *models, method, repeats = NULLS[name]
    test = vs.lr_test(*(vs.toys(truth, 400, repeats, model, seed=1) for model in models), seed=2)
    assert test.method == method
    assert not np.isnan(test.pvalue).any()
    assert_share(np.sum(test.pvalue <= 0.05), repeats, 0.05)


@pytest.mark.parametrize(
    ("null", "alt"),
    [
        (vs.Poisson(np.exp(a)), vs.Poisson(np.exp(a + b * x + c * z))),
        (vs.Poisson(np.exp(a)), vs.Poisson(np.exp(a + up * x))),
        (vs.Poisson(np.exp(a)), vs.Poisson(np.exp(a + up * x + c * z))),
    ],
)
def test_sandwich_tests_have_their_size(rng, null, alt):
    pvalues = []
    for _ in range(300):
        t, u = rng.uniform(-1, 1, (2, 500))
        table = {"x": t, "z": u, "k": rng.poisson(rng.gamma(1 / (0.1 + t * t), 0.1 + t * t) * 6)}
        fits = (vs.fit(vs.Model(k=law), table, errors="sandwich") for law in (null, alt))
        pvalues.append(vs.lr_test(*fits).pvalue)
    for size in (0.05, 0.3):
        assert_share(np.sum(np.array(pvalues) < size), 300, size)
