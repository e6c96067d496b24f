"""Maxima that come close to a fit's own: in its report, its intervals and its toys."""

import json
import pickle

import numpy as np
import pytest
import verosim as vs
from scipy import optimize, stats
from verosim import Param, col

PEAK = vs.Mixture(peak=vs.Normal(sigma=0.2), rest=vs.Uniform(0, 20))
DROP = stats.chi2.ppf(0.95, 1) / 2


def twin_peaks(seed=0):
    """Rows that are symmetric about 10, so that two maxima are equally high."""
    rng = np.random.default_rng(seed)
    half = np.r_[rng.uniform(0, 10, 150), rng.normal(4, 0.2, 30)]
    return np.r_[half, 20 - half]


def peak_profile(x, place):
    density = stats.norm.pdf(x, place, 0.2)
    return -optimize.minimize_scalar(
        lambda share: -np.log(share * density + (1 - share) / 20).sum(),
        bounds=(0, 1),
        options={"xatol": 1e-9},
    ).fun


def test_an_equally_high_maximum_is_listed_printed_and_kept(tmp_path):
    fit = vs.fit(PEAK, twin_peaks())
    own, twin = fit.maxima
    assert own == (fit.params, fit.loglik)
    assert twin.loglik == pytest.approx(fit.loglik, abs=1e-7)
    assert twin.params["peak.mu"] == pytest.approx(20 - fit.params["peak.mu"], abs=1e-5)
    assert "Another maximum" in str(fit)
    vs.save(fit, tmp_path / "fit.json")
    for copy in (pickle.loads(pickle.dumps(fit)), vs.load(tmp_path / "fit.json")):
        assert copy.maxima == fit.maxima
        assert str(copy) == str(fit)


def test_a_file_with_a_malformed_maximum_is_refused(tmp_path):
    vs.save(vs.fit(PEAK, twin_peaks()), path := tmp_path / "fit.json")
    content = json.loads(path.read_text())
    content["object"]["fit"]["estimates"]["other_maxima"][0]["values"].pop()
    path.write_text(json.dumps(content))
    with pytest.raises(ValueError, match="other maxima"):
        vs.load(path)


def test_intervals_profiles_and_contours_span_it():
    fit = vs.fit(PEAK, x := twin_peaks())
    low, high = fit.confint()["peak.mu"]
    assert low < 5 < 15 < high
    assert [peak_profile(x, low), peak_profile(x, high)] == pytest.approx([fit.loglik - DROP] * 2, abs=1e-5)
    places = [3.9, 4.1, 15.9, 16.1]
    expected = [peak_profile(x, place) for place in places]
    np.testing.assert_allclose(fit.profile("peak.mu", places).loglik, expected, atol=1e-5)
    edge = fit.contour("peak.mu", "peak.weight")
    assert edge.x.min() < low < high < edge.x.max()
    assert edge.x.min() + edge.x.max() == pytest.approx(20, abs=0.01)


def test_an_interval_spans_only_the_maxima_within_its_level():
    x = np.array([-0.3, 0, 0.4, 5.9, 6.2])
    fit, grid = vs.fit(vs.Cauchy(scale=1), x), np.arange(-5, 12, 0.001)
    drops = fit.loglik - stats.cauchy.logpdf(x, grid[:, None]).sum(1)
    assert fit.confint(0.9)["loc"][1] < 3 < 6 < fit.confint(0.999)["loc"][1]
    for level in (0.9, 0.999):
        inside = grid[drops < stats.chi2.ppf(level, 1) / 2]
        np.testing.assert_allclose(fit.confint(level, method="profile")["loc"], inside[[0, -1]], atol=0.002)


def test_swapped_names_and_mirrored_signs_are_no_other_maximum():
    rng, x = np.random.default_rng(1), np.linspace(0, 10, 200)
    wave = vs.Model(y=vs.Normal(Param("a") * np.sin(Param("w") * col("x") + Param("p")), 0.5))
    for fit in (
        vs.fit(vs.Mixture(a=vs.Normal(), b=vs.Normal()), rng.normal(np.repeat([0, 6], 200))),
        vs.fit(wave, {"x": x, "y": rng.normal(np.sin(4 * x), 0.5)}),
    ):
        assert len(fit.maxima) == 1
        assert "maxim" not in str(fit)


def test_a_narrow_peak_that_is_passed_over_is_reported():
    model, passed_over = vs.Mixture(a=vs.Normal(), b=vs.Normal()), 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x = np.r_[rng.normal(0, 1, 800), rng.normal(1.2, 0.02, 18)]
        narrow = vs.fit(model, x, start={"a.mu": 0, "a.sigma": 1, "b.mu": 1.2, "b.sigma": 0.02})
        fit = vs.fit(model, x)
        assert max(each.loglik for each in fit.maxima) > narrow.loglik - 1e-6
        if fit.loglik < narrow.loglik - 0.01:
            assert "higher" in str(fit)
            passed_over += 1
    assert passed_over


def test_a_subsample_does_not_choose_between_like_peaks():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x = rng.permutation(np.r_[rng.uniform(0, 20, 40_000), rng.normal(np.repeat([4, 16], 3000), 0.2)])
        best = max(vs.fit(PEAK, x, start={"peak.mu": place}).loglik for place in (4, 16))
        assert vs.fit(PEAK, x).loglik == pytest.approx(best, abs=1e-5)


def test_a_part_of_a_table_has_the_intervals_that_it_has_alone():
    rng = np.random.default_rng(2)
    columns = {"twin": twin_peaks()} | {f"x{k}": rng.gamma(3, size=360) for k in range(17)}
    laws = {name: PEAK if name == "twin" else vs.Gamma() for name in columns}
    whole = vs.fit(vs.Model(laws), columns)
    intervals = whole.confint()
    for column in ("twin", "x16"):
        for name, alone in vs.fit(laws[column], columns[column]).confint().items():
            assert intervals[f"{column}.{name}"] == pytest.approx(alone, rel=1e-7)
    edge = whole.contour("x0.shape", "x1.shape", points=8)
    rises = [
        whole.profile(name, side).statistic for name, side in zip(edge.names, (edge.x, edge.y), strict=True)
    ]
    np.testing.assert_allclose(sum(rises), stats.chi2.ppf(0.95, 2), rtol=1e-6)


def searched_again(study, model):
    """The log-likelihoods that `fit` gives on the rows of some toys."""
    toys = [study._sets.observed(k).columns for k in range(len(study))]
    tables = [dict(zip(model._columns, columns, strict=True)) for columns in toys]
    return [vs.fit(model, table.get("", table)).loglik for table in tables]


@pytest.mark.parametrize("weight", [0.02, 0.3])
def test_toys_of_a_peak_end_where_fit_does(weight):
    study = vs.toys(PEAK.fix({"peak.mu": 7, "peak.weight": weight}), 200, 40, PEAK, seed=1)
    np.testing.assert_allclose(study.loglik, searched_again(study, PEAK), atol=1e-4)
    assert (np.abs(study.params["peak.mu"] - 7) > 1).any() == (weight < 0.1)


WAVE = vs.Model(y=vs.Normal(Param("a") * np.sin(Param("w") * col("x") + Param("p")), 1))
TIMES = {"x": np.linspace(0, 10, 100)}


def test_toys_of_a_faint_wave_end_where_fit_does_in_the_form_of_the_truth():
    study = vs.toys(WAVE.fix({"a": -0.55, "w": 5, "p": 4}), 100, 40, WAVE, given=TIMES, seed=1)
    np.testing.assert_allclose(study.loglik, searched_again(study, WAVE), atol=1e-4)
    is_found = np.abs(study.params["w"] - 5) < 0.2
    assert 10 < is_found.sum() < 40
    assert (study.params["a"][is_found] < 0).all()


def test_searched_toys_keep_the_names_of_the_truth():
    truth = vs.Mixture(high=vs.Normal(2.5, 1), low=vs.Normal(0, 1), weights={"high": 0.5})
    study = vs.toys(truth, 100, 50, seed=1)
    assert (study.params["high.mu"] > study.params["low.mu"])[study.ok].all()


def test_the_bootstrap_of_a_started_fit_begins_where_that_did():
    table = TIMES | {"y": np.random.default_rng(3).normal(0.4 * np.sin(5 * TIMES["x"]))}
    started = vs.fit(WAVE, table, start={"a": 0.4, "w": 5, "p": 0})
    spreads = [np.nanstd(fit.bootstrap(60, seed=1).params["w"]) for fit in (started, vs.fit(WAVE, table))]
    assert spreads[0] < 0.5 < spreads[1]


def test_a_test_by_toys_allows_for_looking_at_every_frequency():
    table = TIMES | {"y": np.random.default_rng(4).normal(size=100)}
    test = vs.lr_test(vs.fit(vs.Model(y=vs.Normal(0, 1)), table), vs.fit(WAVE, table), toys=99, seed=1)
    # The 49 Fourier frequencies give independent chi-squareds with 2 df, and a search finds at least their
    # greatest. Half of that lies above 8.5, and fewer than 1 in 1e4 sets of 99 have their median below 7.7.
    assert test.critical(0.5) > 7.7


def test_one_fit_of_a_batch_knows_its_other_maxima():
    assert len(vs.fit_many(PEAK, [twin_peaks()]).fit(0).maxima) == 2
