"""Many fits at once: `fit_many`, toys and the bootstrap."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import verosim as vs
from conftest import assert_share, errors, values
from scipy import special, stats

a, b, x = vs.Param("a"), vs.Param("b"), vs.col("x")


def assert_each_is_its_own_fit(fits, fit_alone):
    assert fits.ok.mean() >= 0.5, "they would agree too if both refused everything"
    found = [figures(fits).reshape(-1, len(fits)).T for figures in (values, errors)]
    for row in range(len(fits)):
        try:
            want = fit_alone(row)
        except (vs.FitError, vs.DataError) as error:
            assert fits.status[row] == getattr(error, "cause", "bad data"), row
            assert np.isnan([*found[0][row], *found[1][row], fits.loglik[row]]).all()
            continue
        assert fits.status[row] == "ok", row
        assert fits.loglik[row] == pytest.approx(want.loglik, abs=1e-8), row
        np.testing.assert_allclose(found[0][row], values(want), rtol=1e-6, atol=1e-8, err_msg=str(row))
        np.testing.assert_allclose(found[1][row], errors(want), rtol=1e-5, err_msg=str(row))
        assert [name for name, flags in fits.at_bound.items() if flags[row]] == want.at_bound


TRUTHS = [
    vs.Normal(1e6, 2),
    vs.Uniform(1, 3),
    vs.Exponential(rate=3),
    vs.Gamma(0.4, rate=2),
    vs.LogNormal(1, 2),
    vs.Weibull(1.5, 100),
    vs.Beta(0.7, 3),
    vs.StudentT(4, 1, 2),
    vs.Cauchy(1, 2),
    vs.Laplace(1, 2),
    vs.Logistic(1, 2),
    vs.Gumbel(1, 2),
    vs.ChiSquared(3),
    vs.Bernoulli(0.1),
    vs.Poisson(0.2),
    vs.NegativeBinomial(3, 6),
]


@pytest.mark.parametrize("n", [5, 40])
@pytest.mark.parametrize("truth", TRUTHS, ids=repr)
def test_each_row_is_what_fit_gives(truth, n):
    law, rows = type(truth)(), truth.sample(61 * n, seed=1).reshape(61, n)
    rows[3], rows[9, 1], rows[17, 0], rows[20, 2] = rows[3, 0], np.nan, -1, np.inf
    assert_each_is_its_own_fit(vs.fit_many(law, rows), lambda row: vs.fit(law, rows[row]))


@pytest.mark.parametrize(
    "law",
    [
        vs.Normal().truncate(0, 30),
        vs.Normal(vs.Param("mu", lower=3.5)),
        vs.Mixture(peak=vs.Normal(3, 0.5), rest=vs.Exponential(), extended=True),
        vs.Mixture(u=vs.Normal(), v=vs.Normal()),
        vs.Density(lambda t: a * np.log(t) - t, (0, None)),
        vs.Gamma(3, rate=1),
    ],
    ids=repr,
)
def test_ragged_rows_of_composed_models(rng, law):
    rows = [rng.gamma(3, 1, n) for n in (0, 1, 2, 30, 31, 50, 50, 70, 300, 2500)]
    assert_each_is_its_own_fit(vs.fit_many(law, rows), lambda row: vs.fit(law, rows[row]))


@pytest.mark.parametrize("table", [dict, pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("option", [None, "counts", "weights"])
def test_groups_of_a_table(rng, table, option):
    lot, t, w = rng.choice(list("dbcaefghij"), 120), rng.normal(size=120), rng.integers(0, 4, 120)
    y = np.where(rng.random(120) < 0.05, np.nan, rng.random(120) < special.expit(2 * t))
    model, options = vs.Model(y=vs.Bernoulli(special.expit(a + b * x))), {option: "w"} if option else {}
    fits = vs.fit_many(
        model, table({"lot": lot, "x": t, "y": y, "w": w}), by="lot", missing="drop", **options
    )
    assert list(fits.keys) == list("abcdefghij")

    def alone(row):
        own = lot == fits.keys[row]
        return vs.fit(model, {"x": t[own], "y": y[own], "w": w[own]}, missing="drop", **options)

    assert_each_is_its_own_fit(fits, alone)


def test_censored_rows(rng):
    t = rng.weibull(2, (60, 6))
    lives = vs.Censored.right(t.clip(max=0.6), t > 0.6)
    assert_each_is_its_own_fit(vs.fit_many(vs.Weibull(), lives), lambda row: vs.fit(vs.Weibull(), lives[row]))


def test_toys_of_a_normal_have_the_exact_laws():
    study = vs.toys(vs.Normal(3, 2), 6, 20_000, seed=1)
    assert len(np.unique(study.loglik)) == 20_000
    assert stats.kstest(study.pulls["mu"] * np.sqrt(5 / 6), stats.t(5).cdf).pvalue > 1e-4
    assert stats.kstest(6 * study.params["sigma"] ** 2 / 4, stats.chi2(5).cdf).pvalue > 1e-4
    assert_share(
        round(20_000 * study.coverage()["mu"]), 20_000, 1 - 2 * stats.t.sf(1.959964 * np.sqrt(5 / 6), 5)
    )


@pytest.mark.parametrize("truth", TRUTHS, ids=repr)
def test_toys_cover_and_each_can_be_drawn_again(truth):
    study = vs.toys(truth, 1500, 400, seed=1)
    assert study.ok.all()
    for share in study.coverage(0.9).values():
        assert_share(round(400 * share), 400, 0.9)
    assert study.fit(399).loglik == pytest.approx(study.loglik[399])


def test_one_seed_gives_the_same_data_whatever_is_fitted():
    means = [
        vs.toys(vs.Gamma(3, rate=1), 25, repeats, model, seed=1).params[name][:50]
        for model, name, repeats in [(vs.Normal(), "mu", 50), (vs.Gamma(a, rate=a / b), "b", 999)]
    ]
    np.testing.assert_allclose(*means, rtol=1e-7)


def test_toys_with_covariates_and_limits():
    t, model = np.linspace(-1, 1, 30), vs.Model(y=vs.Normal(b * x, 1))
    slopes = vs.toys(model.fix({"b": 2}), 30, 4000, model, given={"x": t}, seed=1).params["b"]
    assert stats.kstest(slopes, stats.norm(2, (t @ t) ** -0.5).cdf).pvalue > 1e-4
    study = vs.toys(vs.Exponential(rate=1), 2, 4000, censor=[0.2, 0.5], seed=1)
    assert_share(study.at_bound["rate"].sum(), 4000, np.exp(-0.7))
    with pytest.raises(ValueError, match="'x'"):
        vs.toys(model.fix({"b": 2}), 30, 10, model)


def test_summaries_count_failed_and_bound_fits():
    text = str(vs.fit_many(vs.Poisson(), [[0, 0], [0, 0], [0, 0], [1, 2], [-1, 2], [-1, 2]]))
    assert "2 bad data" in text and text.splitlines()[2].endswith(" 3")


def test_the_bootstrap_repeats_the_design(rng):
    t = rng.normal(size=400)
    life = np.exp(t) * rng.weibull(2, 400)
    lives = vs.Censored.right(life.clip(max=1), life > 1)
    for fit in (
        vs.fit(vs.Model(y=vs.Weibull(scale=np.exp(b * x))), {"x": t, "y": lives}),
        vs.fit(vs.Normal(), vs.Censored.left(t.clip(0), t < 0)),
        vs.fit(vs.Normal(), vs.Histogram(*np.histogram(t, 6, (-2, 1.5)))),
        vs.fit(vs.Poisson(), [0, 1, 2, 3], counts=[100, 200, 150, 50]),
        vs.fit(vs.Model(y=vs.Normal(b * x)), {"x": t[:9], "y": life[:9]}, counts=np.arange(9) * 20),
        vs.fit(vs.Normal(), np.where(t > 0, life, np.nan), missing="drop"),
    ):
        np.testing.assert_allclose(values(fit.bootstrap(1500, seed=1)).std(axis=1), errors(fit), rtol=0.15)


def test_the_bootstrap_refuses_a_design_that_it_cannot_repeat(rng):
    life, limit = rng.exponential(size=(2, 300))
    fit = vs.fit(vs.Exponential(), vs.Censored.right(np.minimum(life, limit), life > limit))
    with pytest.raises(ValueError, match="intervals"):
        vs.fit(vs.Exponential(), vs.Censored(life, life + limit)).bootstrap(10)
    assert fit.bootstrap(2000, 1, censor=limit).params["rate"].std() == pytest.approx(
        fit.errors["rate"], rel=0.15
    )
    with pytest.raises(ValueError, match="weight"):
        vs.fit(vs.Exponential(), life, weights=limit).bootstrap(10)


def test_toys_of_an_extended_model_may_be_empty():
    parts = {"s": vs.Normal(0, 1), "b": vs.Uniform(-5, 5)}
    truth = vs.Mixture(parts, weights={"s": 1, "b": 1}, extended=True)
    study = vs.toys(truth, None, 1000, vs.Mixture(parts, extended=True), seed=1)
    assert study.ok.all() and min(study.coverage().values()) > 0.9
    assert_share(np.sum(values(study).sum(axis=0) == 0), 1000, np.exp(-2))


def test_toys_of_a_histogram_have_no_bias():
    for law, edges in [(vs.Normal(), np.arange(-3, 4)), (vs.Poisson(), np.arange(7))]:
        fit = vs.fit(law, vs.Histogram([21, 136, 341, 341, 136, 21], edges))
        for pulls in fit.bootstrap(1000, seed=1).pulls.values():
            assert abs(pulls.mean()) < 0.2


def test_what_is_missing_in_a_batch_stays_missing():
    row = np.ma.array([1.0, 2, 99], mask=[0, 0, 1])
    assert vs.fit_many(vs.Normal(), [row, row], missing="drop").params["mu"] == pytest.approx([1.5, 1.5])
    lots = pa.chunked_array([pa.array(["a", "a", "b", "b", None]).dictionary_encode()])
    with pytest.raises(vs.DataError, match=r"missing.*row 4"):
        vs.fit_many(vs.Normal(), np.arange(5), by=lots)


LABELS = {
    "numbers": lambda lot: np.char.str_len(lot) * 1e9,
    "zeros of either sign": lambda lot: (
        (np.char.str_len(lot) - 1) * np.where((lot == "a") & (np.arange(50) > 24), -1.0, 1)
    ),
    "dates": lambda lot: np.char.str_len(lot).astype("datetime64[D]"),
    "text": np.asarray,
    "strided": lambda lot: np.repeat(lot, 2)[::2],
    "list": np.ndarray.tolist,
    "pandas": lambda lot: pd.Series(lot, index=np.arange(len(lot))[::-1]),
    "pandas categories": lambda lot: pd.Series(pd.Categorical(lot, ["ccc", "unused", "a", "bb"])),
    "polars": pl.Series,
    "polars categories": lambda lot: pl.Series(lot).cast(pl.Enum(["ccc", "unused", "a", "bb"])),
    "arrow": lambda lot: pa.chunked_array([lot[:2], lot[2:]]),
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels_of_any_kind_give_the_same_groups(rng, kind):
    lot, y = rng.choice(["bb", "ccc", "a"], 50), rng.normal(size=50)
    fits = vs.fit_many(vs.Normal(), y, by=LABELS[kind](lot))
    assert fits.params["mu"] == pytest.approx(pd.Series(y).groupby(lot).mean().tolist())
    assert list(fits.keys) == sorted(fits.keys)


@pytest.mark.parametrize(
    "column", [list, pd.Series, pd.Categorical, pl.Series, lambda v: pa.chunked_array([v])]
)
def test_a_missing_label_is_refused(column):
    with pytest.raises(vs.DataError, match=r"missing.*row 2"):
        vs.fit_many(vs.Normal(), np.arange(5), by=column(["a", "a", None, "b", None]))


def test_several_columns_make_the_groups(rng):
    table = pd.DataFrame(
        {"u": rng.choice(list("cab"), 400), "v": rng.integers(-2, 2, 400), "y": rng.random(400)}
    )
    fits, want = vs.fit_many(vs.Normal(), table, by=["u", "v"]), table.groupby(["u", "v"]).y.mean()
    assert list(fits.keys) == list(want.index) and fits.params["mu"] == pytest.approx(want.tolist())


@pytest.mark.parametrize("law", [vs.Normal(a + b * x), vs.Bernoulli(special.expit(a + b * x))], ids=repr)
def test_lines_unlike_the_first_few_are_still_their_own_fits(rng, law):
    t, model = np.linspace(-1, 1, 20), vs.Model(y=law)
    y = rng.normal(rng.normal(0, 2, (60, 1)) * t) * np.where(np.arange(60) % 7 == 6, 1e6, 1)[:, None]
    y = y if isinstance(law, vs.Normal) else y > 0
    fits = vs.fit_many(model, {"x": t, "y": y})
    assert_each_is_its_own_fit(fits, lambda row: vs.fit(model, {"x": t, "y": y[row]}))


def test_toys_of_a_known_peak_follow_the_boundary_law():
    model = vs.Mixture(s=vs.Normal(5, 0.5), b=vs.Exponential(), extended=True).truncate(0, 10)
    y = model.fix({"s.yield": 10, "b.yield": 1000, "b.rate": 0.2}).sample(1000, seed=1)
    toys = vs.lr_test(vs.fit(model.fix({"s.yield": 0}), y), vs.fit(model, y), toys=2000, seed=1).toys
    for statistic in (0.1, 2.7):
        assert_share(np.sum(toys > statistic), 2000, stats.chi2.sf(statistic, 1) / 2)


def test_the_bins_of_a_toy_are_multinomial(rng):
    edges, law = np.linspace(-3, 3, 38), vs.Normal(0, 1)
    found = vs.fit(law, vs.Histogram(np.full(37, 200), edges)).goodness(999, seed=1)
    assert found.pvalue == 0.001
    counts = rng.multinomial(7400, (p := np.diff(law.cdf(edges))) / p.sum())
    found = vs.fit(law, vs.Histogram(counts, edges)).goodness(4000, seed=1)
    assert_share(round(4000 * found.pvalue), 4000, stats.chi2.sf(found.statistics["shape"], 36))


def test_a_fit_is_not_remade_from_data_that_have_changed():
    fits = vs.fit_many(vs.Normal(), rows := np.array([[1.0, 2, 4], [1, 5, 6]]))
    rows *= 2
    with pytest.raises(vs.DataError, match="changed in place"):
        fits.fit(0)


@pytest.mark.parametrize(
    "window", [(-20, 20), (-1, 2), (None, -6), (-7, -6), (6, None), (6, 7), (-30, None), (0.5, 0.5 + 1e-9)]
)
def test_a_window_is_drawn_rightly_wherever_it_lies(window):
    low, high = (far if end is None else end for end, far in zip(window, (-np.inf, np.inf), strict=True))
    y = vs.Normal(0, 1).truncate(*window).sample(20_000, seed=1)
    assert low <= y.min() and y.max() <= high
    assert stats.kstest(y, stats.truncnorm(low, high).cdf).pvalue > 1e-4


def test_rival_maxima_of_two_clusters_are_found_in_a_batch_too(rng):
    tight = rng.random((150, 60)) < rng.uniform(0.3, 0.6, (150, 1))
    rows = np.where(tight, rng.normal(0, 0.02, tight.shape), rng.normal(3, 1, tight.shape))
    fits = vs.fit_many(vs.StudentT(), rows)
    assert_each_is_its_own_fit(fits, lambda row: vs.fit(vs.StudentT(), rows[row]))
    assert (fits.params["df"] < 1).any()


def test_toys_of_a_cauchy_location_reach_the_highest_maximum():
    model = vs.Cauchy(scale=1)
    study = vs.toys(vs.Cauchy(0, 1), 3, 200, model, seed=1)
    rows = [study._sets.observed(row).columns[0] for row in range(200)]
    assert study.loglik == pytest.approx([vs.fit(model, y).loglik for y in rows])


@pytest.mark.parametrize("side", ["right", "left"])
def test_the_bootstrap_draws_the_limits_that_exact_rows_hide(rng, side):
    y, limit = rng.normal(0, 1, 600), rng.normal(-0.5 if side == "right" else 0.5, 1, 600)
    hidden = y > limit if side == "right" else y < limit
    fit = vs.fit(vs.Normal(), getattr(vs.Censored, side)(np.where(hidden, limit, y), hidden))
    study = fit.bootstrap(2000, seed=1)
    np.testing.assert_allclose(values(study).std(axis=1), errors(fit), rtol=0.1)
    assert all(abs(pulls.mean()) < 0.2 for pulls in study.pulls.values())


def frequency_tables(total):
    dose, age = np.repeat([0.0, 1, 2], 2), np.array([1.0, 2, 3, 4])
    lives = vs.Weibull(1.5, 1).truncate(None, 1).ppf(np.arange(0.5, 60) / 60) * np.resize(age, 60)
    field = vs.Censored.right(np.r_[age, lives], np.arange(64) < 4)
    pairs = {"u": [0, 0, 1, 1, 0], "v": [0, 1, 0, 1, 2]}
    return {
        "counts": (vs.NegativeBinomial(), np.arange(6), [40, 26, 15, 9, 6, 4]),
        "or more": (vs.Poisson(), vs.Censored.right([0, 1, 2, 2], [0, 0, 0, 1]), [30, 35, 20, 15]),
        "doses": (
            vs.Model(y=vs.Bernoulli(special.expit(a + b * x))),
            {"x": dose, "y": [0, 1] * 3},
            [25, 5, 20, 15, 10, 25],
        ),
        "pairs": (vs.Model(u=vs.Bernoulli(), v=vs.Poisson()), pairs, [30, 20, 25, 15, 10]),
        "survivors": (vs.Weibull(), field, np.r_[[25] * 4, [100 / total] * 60]),
    }


@pytest.mark.parametrize("total", [300, 1e10])
@pytest.mark.parametrize("name", frequency_tables(1))
def test_a_frequency_table_of_any_total_has_toys(name, total):
    model, data, shares = frequency_tables(total)[name]
    fit = vs.fit(model, data, counts=np.round(np.array(shares) * total / 100))
    study = fit.bootstrap(1000, seed=1)
    assert study.ok.all() and study.fit(5).n == fit.n
    assert study.fit(5).loglik == pytest.approx(study.loglik[5])
    # A scale far beyond every age has skewed pulls.
    for pulls in (pulls for own, pulls in study.pulls.items() if own != "scale"):
        assert abs(np.nanmedian(pulls)) < 0.25 and stats.iqr(pulls, scale="normal") == pytest.approx(
            1, abs=0.15
        )


def test_a_test_by_toys_of_a_huge_table():
    counts = np.round(1e9 * stats.poisson.pmf(np.arange(12), 1))
    null, alt = (vs.fit(law, np.arange(12), counts=counts) for law in (vs.Poisson(1), vs.Poisson()))
    assert stats.kstest(vs.lr_test(null, alt, toys=1000, seed=1).toys, stats.chi2(1).cdf).pvalue > 1e-4


def test_a_wide_model_is_fitted_by_parts_in_a_batch(rng):
    table = {f"c{i}": rng.gamma(3, size=(11, 40)) for i in range(20)}
    table["c7"][4] = 1.0
    fits = vs.fit_many(vs.Model({name: vs.Gamma() for name in table}), table)
    alone = {name: vs.fit_many(vs.Gamma(), rows) for name, rows in table.items()}
    assert fits.status.tolist() == alone["c7"].status.tolist() and not fits.ok[4]
    np.testing.assert_allclose(fits.loglik, sum(own.loglik for own in alone.values()))
    np.testing.assert_allclose(fits.errors["c13.rate"][fits.ok], alone["c13"].errors["rate"][fits.ok])
