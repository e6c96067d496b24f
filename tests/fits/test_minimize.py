"""`minimize` and `mle`: searches over plain Python functions."""

import math

import numpy as np
import pytest
import verosim as vs
from conftest import errors, values
from scipy import optimize, special, stats


@pytest.fixture(params=["nelder-mead", "bfgs"])
def method(request):
    return request.param


def assert_found(best, want, atol=1e-5):
    assert best.success, best
    np.testing.assert_allclose(best.x, want, atol=atol)


@pytest.mark.parametrize("size", [1, 2, 3, 5, 10, 20])
def test_a_rotated_bowl(rng, method, size):
    shape, centre = rng.normal(size=(2 * size, size)) * np.logspace(0, 2, size), rng.normal(0, 3, size)
    assert_found(vs.minimize(lambda x: np.sum((shape @ (x - centre)) ** 2), np.zeros(size), method), centre)


CLASSICS = {
    "rosenbrock": (optimize.rosen, [-1.2, 1], [1, 1]),
    "rosenbrock 8": (optimize.rosen, np.zeros(8), np.ones(8)),
    "beale": (
        lambda x: sum((c - x[0] + x[0] * x[1] ** k) ** 2 for k, c in [(1, 1.5), (2, 2.25), (3, 2.625)]),
        [1, 1],
        [3, 0.5],
    ),
    "brown": (lambda x: (x[0] - 1e6) ** 2 + (x[1] - 2e-6) ** 2 + (x[0] * x[1] - 2) ** 2, [1, 1], [1e6, 2e-6]),
    "far away": (lambda x: (x[0] - 1e9) ** 2 + (x[1] + 1) ** 2, [0, 0], [1e9, -1]),
    "tiny values": (lambda x: 1e-30 * optimize.rosen(x), [-1.2, 1], [1, 1]),
    "huge values": (lambda x: 1e100 * optimize.rosen(x), [-1.2, 1], [1, 1]),
    "tiny start": (lambda x: (x[0] - 2) ** 2 + 1, [1e-30], [2]),
    "starts on a maximum": (lambda x: (x[0] ** 2 - 1) ** 2 + (x[0] < 0) * x[0] ** 4 * 9, [0], [1]),
    "kinks": (lambda x: abs(x[0] - 1) + 3 * abs(x[1] - x[0]) + abs(x[2] + 2), [5, -3, 0], [1, 1, -2]),
}


@pytest.mark.parametrize("name", CLASSICS)
def test_classic_problems(method, name):
    f, start, want = CLASSICS[name]
    best = vs.minimize(f, start, method)
    if (name, method) == ("kinks", "bfgs") and not best.success:
        return
    assert best.success, best
    np.testing.assert_allclose(best.x, want, rtol=1e-5)


@pytest.mark.parametrize(("tau", "theta", "phi"), [(1, 15, 10), (2, 6, 60), (3, 6, 400)])
@pytest.mark.parametrize("start", [[0, 0], [1, 1], [0.843, -0.593]])
def test_mckinnons_function_does_not_trap_the_simplex(tau, theta, phi, start):
    best = vs.minimize(
        lambda x: theta * (phi if x[0] <= 0 else 1) * abs(x[0]) ** tau + x[1] + x[1] ** 2, start
    )
    assert best.success and best.fun == pytest.approx(-0.25, abs=1e-9)


@pytest.mark.parametrize("size", [1, 2, 4, 8])
def test_bounded_least_squares(rng, method, size):
    for start in (0, 0.5, 1):
        shape, y = rng.normal(size=(size + 2, size)), rng.normal(0, 2, size + 2)
        best = vs.minimize(
            lambda x, shape=shape, y=y: np.sum((shape @ x - y) ** 2),
            [start] * size,
            method,
            [(0, 1)] * size,
            True,
        )
        assert_found(best, optimize.lsq_linear(shape, y, (0, 1), "bvls").x)
        assert best.trace.x.min() >= 0 and best.trace.x.max() <= 1


def test_equal_and_huge_bounds(method):
    assert_found(vs.minimize(optimize.rosen, [2, 0], method, [(2, 2), (-1e300, 1e300)]), [2, 4])


@pytest.mark.parametrize("hole", [np.nan, np.inf])
def test_a_region_with_no_value(method, hole):
    assert_found(vs.minimize(lambda x: 50 * x[0] - math.log(x[0]) if x[0] > 0 else hole, [3], method), [0.02])


@pytest.mark.parametrize(
    "f", [lambda x: x[0], lambda x: -(x @ x), lambda x: x[0] ** 2 - x[1] ** 2, lambda x: -np.inf]
)
def test_no_minimum_is_no_success(method, f):
    with np.errstate(all="ignore"):
        assert not vs.minimize(f, [1, 0], method).success


def test_a_function_with_no_value_anywhere(method):
    assert not vs.minimize(lambda x: np.nan, [1, 2], method).success


def test_the_trace_holds_every_call(method):
    calls = []

    def f(x):
        calls.append(x)
        return optimize.rosen(x)

    best = vs.minimize(f, [0, 0], method, trace=True)
    np.testing.assert_array_equal(best.trace.x, calls)
    np.testing.assert_array_equal(best.trace.fun, list(map(optimize.rosen, calls)))
    assert (best.nfev, best.fun) == (len(calls), optimize.rosen(best.x))


def test_a_function_may_overwrite_its_argument(method):
    def f(x):
        x -= 3
        return x @ x

    assert_found(vs.minimize(f, [0, 0], method), [3, 3])


@pytest.mark.parametrize("after", [0, 7])
@pytest.mark.parametrize("error", [KeyError("mine"), KeyboardInterrupt()])
def test_an_exception_reaches_the_caller_unchanged(method, after, error):
    def f(x):
        calls.append(x)
        if len(calls) > after:
            raise error
        return np.sum(np.square(x))

    for search in (lambda: vs.minimize(f, [1, 2], method), lambda: vs.mle(f, {"x": 1}, method=method)):
        calls = []
        with pytest.raises(type(error)) as caught:
            search()
        assert caught.value is error and len(calls) == after + 1


def test_a_value_may_be_any_single_number():
    for wrap in (np.float32, np.array, np.atleast_1d):
        assert_found(vs.minimize(lambda x, wrap=wrap: wrap((x[0] - 2) ** 2), 0), [2], 1e-3)
    for value in (None, "1", np.ones(2), 1j):
        with pytest.raises((TypeError, ValueError)):
            vs.minimize(lambda x, value=value: value, [0])


@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (1e6, 1), (0, 1e-9), (0, 1e9)])
@pytest.mark.parametrize("n", [20, 20_000])
def test_mle_errors_at_any_scale(rng, shift, scale, n):
    y = shift + scale * rng.normal(size=n)
    fit = vs.mle(
        lambda mu, sigma: np.sum(np.log(sigma) + ((y - mu) / sigma) ** 2 / 2),
        {"mu": shift + scale, "sigma": 3 * scale},
        n=n,
    )
    np.testing.assert_allclose((values(fit) - [y.mean(), y.std()]) / errors(fit), 0, atol=1e-4)
    np.testing.assert_allclose(errors(fit), y.std() / np.sqrt([n, 2 * n]), rtol=1e-5)
    reach = y.std() * np.sqrt(np.expm1(stats.chi2.ppf(0.95, 1) / n))
    np.testing.assert_allclose((np.array(fit.confint()["mu"]) - y.mean()) / reach, [-1, 1], rtol=1e-4)


def test_mle_of_a_gamma_has_the_exact_information(rng):
    y = rng.gamma(300, 0.01, 200)
    fit = vs.mle(lambda k, r: -np.sum(k * np.log(r * y) - r * y - special.gammaln(k)), {"k": 1, "r": 1})
    k, r = values(fit)
    assert k == pytest.approx(stats.gamma.fit(y, floc=0)[0], rel=1e-5)
    information = 200 * np.array([[special.polygamma(1, k), -1 / r], [-1 / r, k / r**2]])
    np.testing.assert_allclose(fit.cov, np.linalg.inv(information), rtol=1e-3)


def test_mle_on_a_bound_and_just_inside_one():
    fit = vs.mle(
        lambda a, b: ((a + 1) ** 2 + (b - 1e-4) ** 2) / 2, {"a": 1, "b": 1}, {"a": (0, None), "b": (0, 5)}
    )
    assert (fit.at_bound, fit.params["a"], fit.errors["b"]) == (["a"], 0, pytest.approx(1, rel=1e-3))
    assert fit.confint()["a"] == pytest.approx((0, np.sqrt(1 + stats.chi2.ppf(0.95, 1)) - 1))


@pytest.mark.parametrize(
    ("nll", "causes"),
    [
        (lambda a, b: (a + b - 1) ** 2, {"not identified"}),
        (lambda a, b: (a * b - 3) ** 2 + 100, {"not identified"}),
        (lambda a, b: (a - 3) ** 2, {"not identified"}),
        (lambda a, b: a * a + b, {"unbounded"}),
        (lambda a, b: np.log(b) + np.divide(a, b) ** 2, {"unbounded"}),
        (
            lambda a, b: a * a + np.logaddexp(0, -b),
            {"separation", "unbounded", "no convergence", "not identified"},
        ),
    ],
)
def test_mle_with_no_maximum_says_why(nll, causes):
    with pytest.raises(vs.FitError) as caught:
        vs.mle(nll, {"a": 1, "b": 1})
    assert caught.value.cause in causes, caught.value


def test_mle_refuses_what_needs_a_sampler():
    fit = vs.mle(lambda a: a * a, {"a": 1})
    for call in (fit.bootstrap, fit.goodness, lambda: vs.Classifier(fit, fit), lambda: vs.toys(fit, 5, 5)):
        with pytest.raises(vs.ModelError, match="draw"):
            call()
