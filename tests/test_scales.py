"""Data in extreme units, or far from their origin, give the fit that plain data give."""

import numpy as np
import pytest
import verosim as vs
from conftest import errors, values

mean, width = vs.Param("mean"), vs.Param("width", lower=0)
# Each model, and the power of the unit in each of its parameters.
MODELS = {
    "normal": (vs.Normal(), [1, 1]),
    "student": (vs.StudentT(df=4), [1, 1]),
    "cauchy": (vs.Cauchy(), [1, 1]),
    "laplace": (vs.Laplace(), [1, 1]),
    "logistic": (vs.Logistic(), [1, 1]),
    "gumbel": (vs.Gumbel(), [1, 1]),
    "exponential": (vs.Exponential(scale=width), [1]),
    "gamma": (vs.Gamma(), [0, -1]),
    "weibull": (vs.Weibull(), [0, 1]),
    "mixture": (vs.Mixture(a=vs.Normal(), b=vs.Normal()), [1, 1, 0, 1, 1, 0]),
    "density": (vs.Density(lambda x: -(((x - mean) / width) ** 2), (None, None)), [1, 1]),
}


@pytest.mark.parametrize("unit", [1e-150, 1e150])
@pytest.mark.parametrize("is_censored", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_estimates_follow_the_unit(name, is_censored, unit, rng):
    (model, powers), x = MODELS[name], np.r_[rng.normal(5, 1, 101), rng.normal(11, 1, 50)]

    def fit(unit):
        return vs.fit(model, vs.Censored.right(np.minimum(x, 12) * unit, x > 12) if is_censored else x * unit)

    plain, scaled, factors = fit(1), fit(unit), unit ** np.array(powers)
    np.testing.assert_allclose(values(scaled) / factors, values(plain), rtol=1e-5)
    np.testing.assert_allclose(errors(scaled) / factors, errors(plain), rtol=1e-4)
