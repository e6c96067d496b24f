"""Every result prints, renders with its names escaped, pickles and converts to a dict."""

import copy
import json
import pickle
from functools import cache

import numpy as np
import pytest
import verosim as vs

NAME = "<i>&é"
MODEL = vs.Model({NAME: vs.Normal()})
MU, SIGMA = MODEL.free
DATA = {NAME: np.random.default_rng(1).normal(size=40)}


@cache
def fit():
    return vs.fit(MODEL, DATA)


def null():
    return vs.fit(MODEL.fix({MU: 0}), DATA)


def sorter():
    return vs.Classifier(fit(), vs.Model({NAME: vs.Normal(4, 1)}))


RESULTS = {
    "fit": fit,
    "fit on a bound": lambda: vs.fit(vs.StudentT(), np.arange(9)),
    "fit of nothing": lambda: vs.fit(fit().model, DATA),
    "censored fit": lambda: vs.fit(vs.Weibull(), vs.Censored.right([1, 2, 3, 4], [0, 0, 0, 1])),
    "mle": lambda: vs.mle(lambda **p: p[NAME] ** 2, {NAME: 1}),
    "minimum": lambda: vs.minimize(lambda x: x @ x, [1, 2], trace=True),
    "trace": lambda: vs.minimize(lambda x: x @ x, [1, 2], trace=True).trace,
    "estimate": lambda: fit().derive(vs.Param(MU) * 2),
    "profile": lambda: fit().profile(MU),
    "contour": lambda: fit().contour(MU, SIGMA),
    "surface": lambda: vs.surface(MODEL, DATA, {MU: [0, 1]}),
    "test": lambda: vs.lr_test(null(), fit()),
    "test by toys": lambda: vs.lr_test(null(), fit(), toys=5, seed=1),
    "tests": lambda: vs.lr_test(*(vs.toys(fit().model, 9, 9, m, seed=1) for m in (fit().model, MODEL))),
    "comparison": lambda: vs.compare(null(), fit()),
    "binomtest": lambda: vs.binomtest(3, 9),
    "description": lambda: vs.describe(DATA),
    "classifier": sorter,
    "rates": lambda: vs.simulate(sorter(), n=1000, seed=1),
    "rate": lambda: vs.simulate(sorter(), n=1, seed=1).beta,
    "roc": lambda: vs.roc(sorter(), 1000, seed=1),
    "purity": lambda: vs.purity(sorter(), DATA, seed=1),
    "groups": lambda: vs.fit_many(MODEL, DATA, by=[NAME] * 39 + ["alone"]),
    "failures": lambda: vs.fit_many(vs.Normal(), np.ones((2, 3))),
    "toys": lambda: fit().bootstrap(9, seed=1),
    "toys of a uniform": lambda: vs.toys(vs.Uniform(0, 1), 9, 9, seed=1),
    "goodness": lambda: fit().goodness(9, seed=1),
}


@pytest.mark.parametrize("kind", RESULTS)
def test_a_result_prints_renders_and_travels(kind):
    result = RESULTS[kind]()
    text, page, figures = str(result), result._repr_html_(), json.dumps(result.to_dict())
    assert " at 0x" not in text and "nan" not in text
    assert "<i>" not in page
    assert ("&lt;i&gt;&amp;é" in page) == (NAME in text)
    for twin in (pickle.loads(pickle.dumps(result)), copy.deepcopy(result)):
        assert (str(twin), json.dumps(twin.to_dict())) == (text, figures)


def test_a_pickled_fit_and_classifier_still_work():
    twin = pickle.loads(pickle.dumps(sorter()))
    assert twin.good.confint() == fit().confint()
    assert vs.simulate(twin, seed=1).to_dict() == vs.simulate(sorter(), seed=1).to_dict()


def test_a_printed_estimate_keeps_the_digits_that_matter():
    assert "1000000002.5" in str(vs.fit(vs.Normal(), 1e9 + np.arange(6)))


@pytest.mark.parametrize(
    "law",
    [
        MODEL,
        vs.Gamma(np.exp(vs.Param("a", start=0.1, upper=3)), scale=1 / 3).truncate(1, None),
        vs.Mixture(a=vs.Normal(), b=vs.Uniform(0, 1), extended=True),
        vs.Density(lambda x: -vs.Param("k") * x, (0, None)),
        vs.Model({("a", "b"): vs.MultivariateNormal([0, None])}),
        vs.StudentT(np.inf),
    ],
    ids=repr,
)
def test_a_model_pickles_and_is_immutable(law):
    twin = pickle.loads(pickle.dumps(law))
    assert (twin, hash(twin), type(twin), twin.free) == (law, hash(law), type(law), law.free)
    with pytest.raises(AttributeError):
        law.mu = 1


def test_an_expression_pickles():
    for expression in (vs.Param("a", lower=0), np.exp(vs.col("x"))):
        assert repr(pickle.loads(pickle.dumps(expression))) == repr(expression)
