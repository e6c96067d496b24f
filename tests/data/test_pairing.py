"""Series whose indices differ are never paired by position."""

import numpy as np
import pandas as pd
import pytest
import verosim as vs

rng = np.random.default_rng(4)
TABLE = pd.DataFrame(
    {
        "x": rng.uniform(1, 2, 12),
        "y": rng.uniform(2, 3, 12),
        "n": np.arange(12) % 3 + 1,
        "out": np.arange(12) > 8,
    },
    index=list("abcdefghijkl"),
)
LINE, PAIR = vs.Model(y=vs.Normal(vs.Param("b") * vs.col("x"))), vs.Model(x=vs.Normal(), y=vs.Normal())
KNOWN, FAR = (vs.Model(x=vs.Normal(mu, 1), y=vs.Normal(mu, 1)) for mu in (1, 3))
SLOPE = vs.Model(y=vs.Normal(vs.col("x"), 1))
T = TABLE

# Each pairs columns of `T` with those of `other`.
CALLS = {
    "dict": lambda other: vs.fit(LINE, {"y": T.y, "x": other.x}).loglik,
    "counts": lambda other: vs.fit(vs.Normal(), T.y, counts=other.n).loglik,
    "weights": lambda other: vs.fit(LINE, T, weights=other.n).loglik,
    "named counts": lambda other: vs.fit(PAIR, {"x": T.x, "y": T.y, "n": other.n}, counts="n").loglik,
    "counts and weights": lambda other: vs.fit(vs.Normal(), T.y.values, counts=T.n, weights=other.x).loglik,
    "multivariate": lambda other: (
        vs.fit(vs.Model({("x", "y"): vs.MultivariateNormal()}), T, counts=other.n).loglik
    ),
    "limits": lambda other: vs.Censored(T.x, other.y).high,
    "flags": lambda other: vs.Censored.left(T.x, other.out).low,
    "mask": lambda other: vs.Censored(T.x, T.y)[other.out].low,
    "censored and counts": lambda other: (
        vs.fit(vs.Weibull(), vs.Censored.right(T.x, T.out), counts=other.n).loglik
    ),
    "censored in a dict": lambda other: (
        vs.fit(LINE, {"y": vs.Censored.right(T.y, T.out), "x": other.x}).loglik
    ),
    "by": lambda other: vs.fit_many(vs.Normal(), T.y, by=other.n).loglik,
    "by name": lambda other: vs.fit_many(vs.Normal(), {"y": T.y, "n": other.n}, by="n").loglik,
    "batch of frames": lambda other: (
        vs.fit_many(vs.Normal(), T[["x", "y"]], weights=other[["x", "y"]]).loglik
    ),
    "batch and a row": lambda other: vs.fit_many(vs.Normal(), T[["x", "y"]].T, counts=other.n).loglik,
    "batch of lists": lambda other: vs.fit_many(vs.Normal(), [T.x, T.y], counts=[T.n, other.n]).loglik,
    "bootstrap": lambda other: vs.fit(vs.Normal(), T.x).bootstrap(3, 1, censor=other.y).loglik,
    "toys": lambda other: vs.toys(SLOPE, 12, 3, LINE, given=T, censor=other.y, seed=1).loglik,
    "given": lambda other: vs.Model(y=vs.Normal(vs.col("x"), vs.col("n"))).sample(
        12, given={"x": T.x, "n": other.n}, seed=1
    )["y"],
    "logpdf": lambda other: KNOWN.logpdf({"x": T.x, "y": other.y}),
    "classifier": lambda other: vs.Classifier(KNOWN, FAR).log_ratio({"x": T.x, "y": other.y}),
    "regress": lambda other: vs.regress("y ~ x", {"y": T.y, "x": other.x}).loglik,
    "predict": lambda other: vs.regress("y ~ x + n", T).predict({"x": T.x, "n": other.n}),
    "mean and cov": lambda other: vs.MultivariateNormal(
        other.x, pd.DataFrame(np.eye(12), T.index, T.index)
    ).logpdf(np.ones(12)),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_unequal_indices_are_refused(call):
    assert np.size(call(TABLE.copy())) and not np.isnan(call(TABLE.copy())).any()
    for other in (TABLE[::-1], TABLE.reset_index(drop=True)):
        with pytest.raises(vs.DataError, match="different pandas indices"):
            call(other)


def test_an_array_or_an_unused_series_has_no_say():
    expected = vs.fit(LINE, T).params
    assert vs.fit(LINE, {"y": T.y, "x": T.x.to_numpy(), "n": T.n[::-1]}).params == expected


def test_counts_of_bins_out_of_order_are_refused():
    edges = [1, 1.1, 1.3, 2]
    counts = pd.cut(T.x, edges).value_counts()
    assert vs.Histogram(counts.sort_index(), edges).counts.tolist() == np.histogram(T.x, edges)[0].tolist()
    with pytest.raises(vs.DataError, match="out of order"):
        vs.Histogram(counts, edges)
