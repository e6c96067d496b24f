"""`Fit.diagnostics`."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import verosim as vs

RNG = np.random.default_rng(1)
X = RNG.gamma(3, 2, 200)
PAIR = np.concatenate([RNG.normal(0, 1, 150), RNG.normal(5, 1, 100)])
TABLE = {
    "x": X,
    "g": np.arange(200) % 10,
    "k": RNG.poisson(X),
    "y": X + RNG.normal(size=200) + np.arange(200) % 10,
}
LINE = vs.Param("a") + vs.Param("b") * vs.col("x")


def bowl(a, b):
    return (a - 1) ** 2 + (a - b) ** 2 + a**4


FITS = {
    "family": (lambda: vs.fit(vs.Gamma(), X), "newton"),
    "bfgs": (lambda: vs.fit(vs.Gamma(), X, method="bfgs"), "bfgs"),
    "simplex": (lambda: vs.fit(vs.Gamma(), X, method="nelder-mead"), "nelder-mead"),
    "ends": (lambda: vs.fit(vs.Uniform(), X), "closed form"),
    "moments": (lambda: vs.fit(vs.Model({("x", "y"): vs.MultivariateNormal()}), TABLE), "closed form"),
    "nothing free": (lambda: vs.fit(vs.Gamma(3, scale=2), X), "closed form"),
    "bound": (lambda: vs.fit(vs.Poisson(), [0, 0]), "newton"),
    "limit": (lambda: vs.fit(vs.Model(y=vs.Poisson(LINE)), {"x": [1, 2, 3], "y": [0, 1, 8]}), "newton"),
    "corner": (lambda: vs.fit(vs.Model(y=vs.Laplace(LINE)), TABLE), "newton"),
    "kink": (lambda: vs.fit(vs.Model(y=vs.Normal(np.maximum(LINE, vs.Param("floor")))), TABLE), "newton"),
    "mixture": (lambda: vs.fit(vs.Mixture(u=vs.Normal(), v=vs.Normal()), PAIR), "newton"),
    "batch": (lambda: vs.fit_many(vs.Gamma(), X.reshape(4, 50)).fit(2), "newton"),
    "function": (lambda: vs.mle(bowl, {"a": 0, "b": 0}), "bfgs"),
    "linear": (lambda: vs.regress("y ~ x", TABLE), "closed form"),
    "poisson": (lambda: vs.regress("k ~ x", TABLE, family="poisson"), "newton"),
    "multilevel": (lambda: vs.regress("y ~ x + (1 | g)", TABLE), "newton"),
}


@pytest.mark.parametrize("kind", FITS)
def test_every_fit_says_how_it_was_reached(kind, tmp_path):
    make, method = FITS[kind]
    fit = make()
    found = fit.diagnostics
    assert found.method == method and (found.starts == 0) == (method == "closed form")
    assert found.evaluations >= found.starts and 0 <= found.distance < 2e-3 and 1 <= found.condition < 1e3
    assert method in str(found) and "<table>" in found._repr_html_()
    vs.save(fit, tmp_path / "fit.json")
    for copy in (vs.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert copy.diagnostics.to_dict() == found.to_dict()


def test_evaluations_are_the_calls_of_a_function():
    calls = []
    fit = vs.mle(lambda a, b: calls.append(a) or bowl(a, b), {"a": 0, "b": 0})
    assert fit.diagnostics.evaluations == len(calls)


def test_a_search_counts_its_starts_on_any_threads():
    model, x = vs.Mixture(u=vs.Normal(), v=vs.Normal(), w=vs.Normal()), np.append(np.tile(PAIR, 8), X + 9)
    one, two = (vs.fit(model, x, threads=threads).diagnostics for threads in (1, 2))
    assert one.to_dict() == two.to_dict() and one.starts > 3


def test_the_parts_of_a_wide_model_add_up():
    names = [f"x{k}" for k in range(20)]
    whole = vs.fit(vs.Model(dict.fromkeys(names, vs.Gamma())), dict.fromkeys(names, X)).diagnostics
    part = vs.fit(vs.Gamma(), X).diagnostics
    assert (whole.starts, whole.evaluations) == (20, 20 * part.evaluations)
    assert whole.condition == pytest.approx(part.condition)


@pytest.mark.parametrize("origin", [0, 1e3, 1e9])
def test_a_line_has_the_condition_number_of_its_design(origin):
    table = {"x": X + origin, "y": TABLE["y"]}
    # Two columns at an angle with this cosine have (1 + cosine) / (1 - cosine).
    sine = X.std() / np.hypot(X.std(), X.mean() + origin)
    wanted = ((1 + np.sqrt(1 - sine**2)) / sine) ** 2
    for fit in (vs.regress("y ~ x", table), vs.fit(vs.Model(y=vs.Normal(LINE)), table)):
        assert fit.diagnostics.condition == pytest.approx(wanted, rel=1e-4)


@pytest.mark.parametrize("name", ["fit", "function_fit", "linear"])
def test_an_older_file_says_that_it_has_no_record(name):
    found = vs.load(Path(__file__).parents[1] / "format1" / f"{name}.json").diagnostics
    assert (found.method, found.starts, found.evaluations, found.distance) == (None,) * 4
    assert found.condition >= 1 and "no record of the search" in str(found)


def test_a_file_with_an_unknown_method_is_refused(tmp_path):
    vs.save(vs.fit(vs.Gamma(), X), path := tmp_path / "fit.json")
    path.write_text(json.dumps(json.loads(path.read_text())).replace('"newton"', '"guess"'))
    with pytest.raises(ValueError, match="no method 'guess'"):
        vs.load(path)
