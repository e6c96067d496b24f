"""Supports with an end that moves: an interior maximum, or word that there is none."""

import numpy as np
import pytest
import verosim as vs
from scipy import stats


def highest_peak(profile):
    is_peak = (profile[1:-1] > profile[:-2]) & (profile[1:-1] > profile[2:])
    return profile[1:-1][is_peak].max(initial=-np.inf)


def pareto_peak(y):
    """Grimshaw's profile in shape / scale, on a fine grid."""
    ratios = np.concatenate([np.logspace(-12, -1e-4, 900) - 1, np.logspace(-4, 14, 900)]) / y.max()
    shapes = np.log1p(ratios[:, None] * y).mean(axis=1)
    return highest_peak(-len(y) * (np.log(shapes / ratios) + shapes + 1))


def loglik_or_none(model, data, start=None):
    """Minus infinity where the fit says that there is no interior maximum."""
    try:
        return vs.fit(model, data, start).loglik
    except vs.FitError as error:
        assert error.cause == "unbounded" and "no interior maximum" in str(error)
        return -np.inf


@pytest.mark.parametrize(("shape", "rows"), [(-1.4, 30), (-0.8, 40), (-0.3, 10), (0, 6), (0.5, 5), (3, 8)])
def test_a_pareto_fit_is_the_highest_peak_of_its_profile(shape, rows):
    samples = vs.GenPareto(0, 2, shape).sample(25 * rows, seed=1).reshape(25, rows)
    peaks = [pareto_peak(y) for y in samples]
    assert [loglik_or_none(vs.GenPareto(0), y) for y in samples] == pytest.approx(peaks, abs=2e-3)
    batch = vs.fit_many(vs.GenPareto(0), samples)
    assert np.nan_to_num(batch.loglik, nan=-np.inf) == pytest.approx(peaks, abs=2e-3)


def test_a_shape_below_minus_one_has_no_maximum_but_on_a_bound():
    y = vs.GenPareto(0, 2, -1.5).sample(200, seed=2)
    with pytest.raises(vs.FitError, match=r"no interior maximum.*'shape' takes an end"):
        vs.fit(vs.GenPareto(0), y)
    bounded = vs.fit(vs.GenPareto(0, shape=vs.Param("shape", lower=-0.5)), y)
    assert bounded.at_bound == ["shape"]
    assert bounded.params["scale"] == pytest.approx(stats.genpareto.fit(y, fc=-0.5, floc=0)[2], rel=1e-3)
    with pytest.raises(vs.FitError, match="no interior maximum"):
        vs.fit(vs.GenPareto(0, shape=-1.5), y)


def test_a_start_that_leaves_rows_outside_is_mended():
    y = vs.GenPareto(0, 2, -0.2).sample(300, seed=3)
    started = vs.fit(vs.GenPareto(0), y, start={"scale": 0.01, "shape": -0.9})
    assert started.loglik == pytest.approx(vs.fit(vs.GenPareto(0), y).loglik, abs=1e-8)


def test_the_threshold_is_given_and_no_value_lies_below_it():
    for loc in (None, vs.Param("u")):
        with pytest.raises(vs.ModelError, match="loc cannot be fitted"):
            vs.GenPareto(loc)
    with pytest.raises(vs.DataError, match="29 at row 2"):
        vs.fit(vs.GenPareto(30), [31, 35, 29, 50, 33])


def test_a_profile_that_passes_a_shape_of_zero_is_scipys():
    y = vs.GenPareto(0, 2, 0).sample(80, seed=4)
    fit, shapes = vs.fit(vs.GenPareto(0), y), [-0.6, -1e-9, 0, 1e-9, 0.7]
    scales = [stats.genpareto.fit(y, fc=shape, floc=0, scale=y.max())[2] for shape in shapes]
    wanted = [stats.genpareto.logpdf(y, c, 0, scale).sum() for c, scale in zip(shapes, scales, strict=True)]
    assert fit.loglik - fit.profile("shape", shapes).statistic / 2 == pytest.approx(wanted, abs=1e-5)


def test_a_scale_may_follow_a_covariate_and_the_threshold_a_column():
    given = {"t": np.linspace(-1, 1, 60_000), "u": np.tile([10.0, 20.0], 30_000)}
    model = vs.Model(y=vs.GenPareto(vs.col("u"), np.exp(vs.Param("a") + vs.Param("b") * vs.col("t"))))
    truth = {"a": 1, "b": 0.5, "y.shape": -0.3}
    fit = vs.fit(model, model.fix(truth).sample(60_000, seed=5, given=given))
    assert all(abs(fit.params[name] - value) < 4 * fit.errors[name] for name, value in truth.items())


@pytest.mark.parametrize("shape", [-0.7, 0, 2.5])
def test_no_start_leads_above_the_fit_of_maxima(shape):
    for x in vs.GEV(5, 2, shape).sample(4 * 25, seed=6).reshape(4, 25):
        best = loglik_or_none(vs.GEV(), x)
        for other in (-0.8, 0.2, 2):
            start = vs.fit(vs.GEV(shape=other), x).params | {"shape": other}
            assert loglik_or_none(vs.GEV(), x, start) < best + 1e-6 or best == -np.inf == loglik_or_none(
                vs.GEV(), x, start
            )


def test_maxima_may_have_a_trend_in_calendar_years():
    year = np.arange(1900.0, 2000.0)
    x = vs.GEV(1.5, 0.12, -0.15).sample(100, seed=7) + 0.002 * (year - 1900)
    fit = vs.fit(vs.Model(x=vs.GEV(vs.Param("a") + vs.Param("b") * vs.col("year"))), {"x": x, "year": year})
    a, b, scale, shape = fit.params.values()
    assert fit.loglik == pytest.approx(stats.genextreme.logpdf(x, -shape, a + b * year, scale).sum())
    assert (-shape, a, scale) == pytest.approx(stats.genextreme.fit(x - b * year), abs=1e-3)
