"""Classifiers of many correlated columns."""

import numpy as np
import pytest
import verosim as vs
from conftest import correlated, normal_of, table_of
from scipy import stats


def truth_of(cov, gap):
    """The means of two classes that lie `gap` sigmas apart, and their models."""
    means = [np.linalg.cholesky(cov) @ np.full(len(cov), shift / len(cov) ** 0.5) for shift in (0, gap)]
    return means, [normal_of(len(cov), mean=mean, cov=cov) for mean in means]


@pytest.mark.parametrize("gap", [3, 9])
def test_the_rates_of_known_classes_are_normal_tails(rng, gap):
    sorter = vs.Classifier(*truth_of(correlated(rng, 21), gap)[1], guard=0)
    rates = vs.simulate(sorter, rtol=0.03, seed=1)
    for rate in rates.alpha, rates.beta:
        assert rate.value == pytest.approx(stats.norm.sf(gap / 2), rel=4 * 0.03)


def test_rare_rates_of_a_core_and_its_halo_are_chi_squared_tails(rng):
    cov = correlated(rng, 90)
    classes = [normal_of(90, mean=np.zeros(90), cov=scale * cov) for scale in (1, 5)]
    # The ratio accepts squared distances up to 181, and this guard only those up to 169.
    for guard, reach in (0, 90 * np.log(5) / 0.8), (1e-6, stats.chi2.isf(1e-6, 90)):
        rates = vs.simulate(vs.Classifier(*classes, guard=guard), rtol=0.03, seed=1)
        want = [stats.chi2.sf(reach, 90), stats.chi2.cdf(reach / 5, 90)]
        assert [rates.alpha.value, rates.beta.value] == pytest.approx(want, rel=4 * 0.03)


@pytest.mark.parametrize(("width", "rows", "shrink"), [(14, 60, None), (14, 3000, None), (24, 20, "auto")])
def test_drawn_refits_make_the_models_intervals_cover(rng, width, rows, shrink):
    cov = np.eye(width) if shrink else correlated(rng, width)
    (means, truth), misses, widths = truth_of(cov, 4), 0, []
    for seed in range(12):
        tables = [table_of(rng.multivariate_normal(mean, cov, rows)) for mean in means]
        sorter = vs.Classifier(*(vs.fit(normal_of(width, shrink=shrink), table) for table in tables))
        stated, real = (
            vs.simulate(sorter, seed=seed, trust="model"),
            vs.simulate(sorter, 1e5, truth=truth, seed=seed),
        )
        for name in "alpha", "beta":
            (low, high), rate = getattr(stated, name).interval(), getattr(real, name).value
            misses += not low <= rate <= high
            widths.append(high / rate)
    # Of 24 intervals at 95%, six or more miss once in a thousand times.
    assert misses < 6 and np.median(widths) < (1.4 if rows > 1000 else 4)


def test_threads_change_no_bit_of_a_wide_rate(rng):
    fits = [vs.fit(normal_of(70), table_of(rng.normal(shift, 1, (1500, 70)))) for shift in (0, 0.4)]
    one, two = (vs.simulate(vs.Classifier(*fits), 2e4, seed=1, threads=n) for n in (1, 2))
    assert (one.alpha.interval(), one.beta.interval()) == (two.alpha.interval(), two.beta.interval())


@pytest.mark.parametrize("is_known", [False, True])
def test_leaving_out_a_wide_row_is_a_refit(rng, is_known):
    cov = correlated(rng, 15)
    good, bad = (rng.multivariate_normal(np.full(15, shift), cov, 40) for shift in (0, 0.3))
    model, other = normal_of(15, cov=cov if is_known else None), normal_of(15, mean=bad.mean(axis=0), cov=cov)
    counted = vs.simulate(vs.Classifier(vs.fit(model, table_of(good)), other, guard=0), 1000, seed=1).alpha

    def is_rejected(row):
        rest = np.delete(good, row, axis=0)
        own = stats.multivariate_normal(rest.mean(axis=0), cov if is_known else np.cov(rest.T, ddof=0))
        return own.logpdf(good[row]) <= stats.multivariate_normal.logpdf(good[row], bad.mean(axis=0), cov)

    assert counted.count.events == sum(map(is_rejected, range(40)))


def test_the_guard_of_a_shrunken_class_keeps_good_rows_and_stops_wild_ones(rng):
    cov = correlated(rng, 60) + 1
    good = vs.fit(normal_of(60, shrink="auto"), table_of(rng.multivariate_normal(np.zeros(60), cov, 40)))
    sorter = vs.Classifier(good, normal_of(60, mean=np.zeros(60), cov=cov), cut=-np.inf)
    fresh = rng.multivariate_normal(np.zeros(60), cov, 2000)
    assert sorter.predict(table_of(fresh)).mean() > 0.999
    assert not sorter.predict(table_of(5 * fresh)).any()
