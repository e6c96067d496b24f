"""Polynomials of NIST's Statistical Reference Datasets, against their certified values.

Filip was observed by A. Filippelli of NIST. The others are from R. H. Wampler (1970), Journal of the American
Statistical Association 65, 549-565.
"""

from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import verosim as vs
from conftest import errors, values
from numpy.testing import assert_allclose

# Each coefficient, and its error.
FILIP = [
    (-1467.48961422980, 298.084530995537),
    (-2772.17959193342, 559.779865474950),
    (-2316.37108160893, 466.477572127796),
    (-1127.97394098372, 227.204274477751),
    (-354.478233703349, 71.6478660875927),
    (-75.1242017393757, 15.2897178747400),
    (-10.8753180355343, 2.23691159816033),
    (-1.06221498588947, 0.221624321934227),
    (-0.670191154593408e-01, 0.142363763154724e-01),
    (-0.246781078275479e-02, 0.535617408889821e-03),
    (-0.402962525080404e-04, 0.896632837373868e-05),
]
STEPS = np.arange(21)
# Wampler 3 is Wampler 1 with these residuals; 4 and 5 have 100 and 10,000 times as much.
RESIDUALS = [759, -2048, 2048, -2048, 2523, -2048, 2048, -2048, 1838, -2048, 2048]
RESIDUALS = np.array(RESIDUALS + RESIDUALS[-2::-1])
WAMPLER_3_ERRORS = np.array(
    [
        2152.32624678170,
        2363.55173469681,
        779.343524331583,
        101.475507550350,
        5.64566512170752,
        0.112324854679312,
    ]
)


def powers(x, degree):
    # Each power is rounded once, whatever the platform's `pow`.
    return {f"x{k}": [float(Fraction(own) ** k) for own in x.tolist()] for k in range(1, degree + 1)}


def polynomial_fit(x, y, degree):
    return vs.regress("y ~ .", {"y": y} | powers(x, degree))


def quintic(ratio):
    return np.array([float(sum((ratio * x) ** k for k in range(6))) for x in STEPS.tolist()])


def test_filip():
    y, x = np.loadtxt(Path(__file__).parent / "filip.txt", unpack=True)
    fit = polynomial_fit(x, y, 10)
    # Rounding the powers to floats already costs the exact solution all but seven or eight digits.
    assert_allclose(np.transpose([values(fit), errors(fit)]), FILIP, rtol=1e-7)
    assert fit.sigma == pytest.approx(0.334801051324544e-02, rel=1e-8)
    assert fit.r_squared == pytest.approx(0.996727416185620, rel=1e-10)


@pytest.mark.parametrize("ratio", [1, Fraction(1, 10)], ids=["1", "2"])
def test_wampler_without_residuals(ratio):
    fit = polynomial_fit(STEPS, quintic(ratio), 5)
    assert_allclose(values(fit), [float(ratio**k) for k in range(6)], rtol=1e-12)
    assert_allclose(errors(fit), 0, atol=1e-14)


@pytest.mark.parametrize("scale", [1, 100, 10_000], ids=["3", "4", "5"])
def test_wampler_with_residuals(scale):
    fit = polynomial_fit(STEPS, quintic(1) + scale * RESIDUALS, 5)
    assert_allclose(values(fit), 1, rtol=1e-12)
    assert_allclose(errors(fit), scale * WAMPLER_3_ERRORS, rtol=1e-12)
    assert fit.sigma == pytest.approx(scale * 2360.14502379268, rel=1e-13)


def test_a_model_gets_the_same_digits():
    def model_fit(x, y, degree):
        mean = sum(vs.Param(f"b{k}") * vs.col(f"x{k}") for k in range(1, degree + 1))
        fit = vs.fit(vs.Model(y=vs.Normal(vs.Param("b0") + mean)), {"y": y} | powers(x, degree))
        return values(fit)[:-1], errors(fit)[:-1] * np.sqrt(len(y) / (len(y) - degree - 1))

    y, x = np.loadtxt(Path(__file__).parent / "filip.txt", unpack=True)
    assert_allclose(np.transpose(model_fit(x, y, 10)), FILIP, rtol=1e-7)
    for scale in (1, 100, 10_000):
        found = model_fit(STEPS, quintic(1) + scale * RESIDUALS, 5)
        assert_allclose(found, [np.ones(6), scale * WAMPLER_3_ERRORS], rtol=1e-12)
