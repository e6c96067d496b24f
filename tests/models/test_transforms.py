"""Columns that are normal under an asinh transform, against SciPy's Johnson SU."""

import pickle

import numpy as np
import pytest
import verosim as vs
from pytest import approx
from scipy import integrate, stats

SKEW = vs.Asinh(1, 0.5)
# asinh((x - 1) / 0.5) is normal with mean 2 and sigma 0.8.
JOHNSON = stats.johnsonsu(-2 / 0.8, 1 / 0.8, 1, 0.5)


def pair(transform=SKEW, mean=(2, 5), cov=((0.64, 0.4), (0.4, 1))):
    return vs.Model({("a", "b"): vs.MultivariateNormal(mean, cov, transforms=[transform, None])})


def test_the_density_and_the_draws_are_johnsons():
    a, b = np.array([-3, 0.9, 4, 70]), np.array([4, 5, 6, 7.0])
    given = stats.norm(5 + 0.4 / 0.64 * (np.arcsinh((a - 1) / 0.5) - 2), np.sqrt(1 - 0.4**2 / 0.64))
    assert pair().logpdf({"a": a, "b": b}) == approx(JOHNSON.logpdf(a) + given.logpdf(b))
    assert stats.kstest(pair().sample(20_000, seed=1)["a"], JOHNSON.cdf).pvalue > 1e-3
    assert pickle.loads(pickle.dumps(pair())) == pair() != pair(None)
    assert "transforms=[Asinh(1, 0.5, -inf, inf), None]" in repr(pair())


def test_it_is_still_a_density_where_it_goes_on_straight():
    model = vs.Model({("a",): vs.MultivariateNormal([2], [[0.64]], transforms=[vs.Asinh(1, 0.5, 2, 5)])})
    ends = [-np.inf, 2, 5, np.inf]
    masses = [integrate.quad(lambda a: model.pdf({"a": a}), *ends[k : k + 2])[0] for k in range(3)]
    assert sum(masses) == approx(1) and masses[1] == approx(JOHNSON.cdf(5) - JOHNSON.cdf(2))
    drawn = model.sample(20_000, seed=1)["a"]
    assert stats.chisquare(np.histogram(drawn, ends)[0], np.multiply(masses, 20_000)).pvalue > 1e-3


@pytest.mark.parametrize("width, options", [(2, {}), (2, {"errors": "sandwich"}), (14, {})])
def test_a_fit_is_that_of_the_transformed_columns(rng, width, options):
    names, x = tuple(f"c{k}" for k in range(width)), JOHNSON.rvs((width, 200), random_state=rng)
    y = np.arcsinh((x - 1) / 0.5)
    ours, plain = (
        vs.fit(
            vs.Model({names: vs.MultivariateNormal(transforms=own)}),
            dict(zip(names, z, strict=True)),
            **options,
        )
        for own, z in (([SKEW] * width, x), ((), y))
    )
    assert ours.params == approx(plain.params, abs=1e-6) and ours.errors == approx(plain.errors, rel=1e-5)
    assert ours.loglik == approx(plain.loglik - np.log(np.hypot(x - 1, 0.5)).sum())


def test_a_missing_reading_takes_its_jacobian_with_it():
    sorter = vs.Classifier(pair(), pair(None))
    found = sorter.log_ratio({"a": [3, np.nan], "b": [np.nan, 4]}, missing="ignore")
    assert found == approx([JOHNSON.logpdf(3) - stats.norm.logpdf(3, 2, 0.8), 0])


def test_goodness_accepts_the_right_transform_alone():
    rows = pair().sample(300, seed=1)
    right, wrong = (vs.fit(pair(own, None, None), rows).goodness(200, seed=1) for own in (SKEW, None))
    assert wrong.pvalue < 0.02 < right.pvalue


@pytest.mark.parametrize(
    "transforms, words",
    [
        ([vs.Asinh(0, 0), None], "positive scale"),
        ([vs.Asinh(0, 1, 2, 1), None], "low below"),
        ([SKEW], "column"),
        ("log", "list an Asinh"),
    ],
)
def test_bad_transforms_are_refused(transforms, words):
    with pytest.raises(vs.ModelError, match=words):
        vs.Model({("a", "b"): vs.MultivariateNormal(transforms=transforms)})
