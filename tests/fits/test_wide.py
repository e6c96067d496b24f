"""Models of hundreds of columns, whose independent parts are fitted one by one."""

import numpy as np
import pytest
import verosim as vs
from conftest import errors, values
from scipy import linalg, stats


def test_each_part_has_the_fit_that_it_has_alone(rng):
    shared, slope = vs.Param("shared"), vs.Param("slope")
    parts = [{f"g{i}": vs.Gamma()} for i in range(250)] + [
        {"a": vs.Normal(sigma=shared), "between": vs.Poisson(), "b": vs.Normal(sigma=shared)},
        {"c": vs.Normal(), "d": vs.Normal(slope * vs.col("c") + vs.col("load"))},
        {"life": vs.Weibull()},
        {"none": vs.Poisson()},
        {"mixed": vs.Mixture(u=vs.Normal(0, 1), v=vs.Normal())},
    ]
    table = {name: rng.gamma(3, 1, 90) for part in parts for name in [*part, "load"]}
    table |= {"between": rng.poisson(3, 90), "none": np.zeros(90), "mixed": rng.normal([0, 9] * 45)}
    table["life"] = vs.Censored.right(np.minimum(table["life"], 4), table["life"] > 4)
    counts = rng.integers(1, 4, 90)
    whole = vs.fit(vs.Model({k: v for part in parts for k, v in part.items()}), table, counts=counts)
    each = [vs.fit(vs.Model(part), table, counts=counts) for part in parts]
    assert list(whole.params) == [name for fit in each for name in fit.params]
    np.testing.assert_allclose(values(whole), np.concatenate([values(fit) for fit in each]), rtol=1e-7)
    np.testing.assert_allclose(errors(whole), np.concatenate([errors(fit) for fit in each]), rtol=1e-5)
    blocks = linalg.block_diag(*(fit.cov for fit in each))
    np.testing.assert_allclose(np.nan_to_num(whole.cov), np.nan_to_num(blocks), rtol=1e-4, atol=1e-9)
    assert whole.loglik == pytest.approx(sum(fit.loglik for fit in each))
    assert (whole.at_bound, whole.n) == (["none.rate"], counts.sum())


def test_a_bad_column_among_many_is_named(rng):
    table = {f"x{i}": rng.normal(size=20) for i in range(40)} | {"x31": np.full(20, 2.0)}
    with pytest.raises(vs.FitError, match="x31"):
        vs.fit(vs.Model(dict.fromkeys(table, vs.Normal())), table)


def test_the_rates_of_a_wide_classifier_carry_its_fits_errors(rng):
    width, rows, shift = 410, 3000, 0.15
    model = vs.Model({f"x{i}": vs.Normal(sigma=1) for i in range(width)})
    good, bad = (vs.fit(model, {f"x{i}": rng.normal(mu, 1, rows) for i in range(width)}) for mu in (0, shift))
    alpha = vs.simulate(vs.Classifier(good, bad), n=1e5, seed=1).alpha
    # The rule is linear, and the good class's mean along its normal has an error of 1 / sqrt(rows).
    half = np.linalg.norm(values(bad) - values(good)) / 2
    assert abs(alpha.value - stats.norm.sf(half)) < 4 * alpha.mc_error
    assert alpha.param_error == pytest.approx(stats.norm.pdf(half) / np.sqrt(rows), rel=0.15)
