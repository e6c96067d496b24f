"""`fit_best`."""

import pickle

import numpy as np
import pandas as pd
import pytest
import verosim as vs


@pytest.mark.parametrize(
    "truth",
    [
        vs.Weibull(1.5, 3),
        vs.Gumbel(-3, 1),
        vs.Beta(0.7, 3),
        vs.Poisson(4),
        vs.NegativeBinomial(3, 1),
        vs.Bernoulli(0.2),
    ],
    ids=repr,
)
def test_the_true_family_is_among_the_best(truth):
    found = vs.fit_best(truth.sample(2000, seed=1))
    # A family that nests the truth gains 3 once in 70 times, which leaves its AICc 4 lower.
    assert found.aicc[found.names.index(f"{type(truth).__name__}()")] < found.aicc[0] + 4
    assert list(found.aicc) == sorted(found.aicc) and found.best is found.fits[0]


def test_given_families_keep_their_own_fits_and_reasons():
    x, families = [1.2, 3.4, 0.7, 2.2, 9.1, 4.0], [vs.Normal(), vs.Beta(), vs.Gamma(), vs.Exponential()]
    found = vs.fit_best(x, iter(families))
    table = vs.compare(*(vs.fit(families[k], x) for k in (3, 2, 0)))
    assert isinstance(found, vs.Comparison) and found.names == table.names
    assert list(found.aicc) == list(table.aicc)
    assert "outside the support" in found.failures["Beta()"] and "No fit of Beta()" in str(found)
    assert pickle.loads(pickle.dumps(found)).to_dict() == found.to_dict()


def test_whole_numbers_are_counts_unless_they_are_finely_spread():
    assert set(vs.fit_best([0, 3, 1, 8, 2, 2]).names) == {"Poisson()", "NegativeBinomial()"}
    with pytest.raises(vs.ModelError, match="a mass and a density"):
        vs.fit_best([0, 3, 1, 8, 2, 2], [vs.Poisson(), vs.Normal()])
    found = vs.fit_best(np.round(vs.LogNormal(6, 1).sample(500, seed=2)))
    assert found.names[0] == "LogNormal()" and "NegativeBinomial()" in found.names and found.notes


def test_any_kind_of_column_is_taken():
    x = vs.Weibull(1.3, 10).sample(3000, seed=3)
    counts, edges = np.histogram(x, np.arange(0, 40, 2))
    for data, options in [
        (vs.Censored.right(np.minimum(x, 20), x > 20), {}),
        (vs.Histogram(counts, edges), {}),
        (vs.Censored(edges[:-1] + 0.001, edges[1:] + 0.001), {"counts": counts}),
        (pd.Series([*x, None], dtype="Float64"), {"missing": "drop"}),
    ]:
        assert "Weibull()" in vs.fit_best(data, **options).names[:3]


@pytest.mark.parametrize(
    ("data", "families", "error", "message"),
    [
        ([], None, vs.DataError, "empty"),
        ([1.5, np.nan, 2.0], None, vs.DataError, "row 1"),
        ([1.5, 2.0], [], vs.ModelError, "empty"),
        ([1.5, 2.0], vs.Normal(), vs.ModelError, "must be a list"),
        ([1.5, 2.0], [vs.Normal], vs.ModelError, r"write Normal\(\)"),
        ([1.5, 1.5], [vs.Normal(), vs.Gamma()], vs.FitError, "unbounded"),
    ],
)
def test_bad_input_is_named(data, families, error, message):
    with pytest.raises(error, match=message):
        vs.fit_best(data, families)
