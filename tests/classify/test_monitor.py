"""CUSUM charts, against a Markov chain of their sums (Brook and Evans 1972) and against plain runs."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import verosim as vs
from pytest import approx
from scipy import stats


def run_length(increment, threshold, states=600):
    """The mean rows to an alarm, from the distribution of an `increment`."""
    width = threshold / (states - 0.5)
    below = increment.cdf(width * (np.arange(states) + 0.5 - np.arange(states)[:, None]))
    return np.linalg.solve(np.eye(states) - np.diff(below, prepend=0), np.ones(states))[0]


def plain_run_length(chart, rows):
    return len(chart.sums(rows)) / max(len(chart.alarms(rows)), 1)


@pytest.mark.parametrize("shift, rows", [(1, 335.37), (0.2, 500), (3, 1000), (1, 1e8)])
def test_a_shift_of_a_normal_mean(shift, rows):
    chart = vs.Classifier(vs.Normal(0, 1), vs.Normal(shift, 1)).monitor(rows, seed=1)
    good, bad = (stats.norm(sign * shift**2 / 2, shift) for sign in (-1, 1))
    assert run_length(good, chart.threshold) == approx(rows, rel=0.03)
    assert run_length(bad, chart.threshold) == approx(chart.delay.value, abs=4 * chart.delay.error)
    assert chart.guarded == (rows < 1e5) and chart.trust == "model"


@pytest.mark.parametrize(
    "good, bad, is_continuous",
    [
        (vs.Weibull(2, 10), {"early": vs.Weibull(1, 6), "late": vs.Gamma(9, rate=0.7)}, True),
        (vs.Normal(0, 1), {"flat": vs.Uniform(-1, 4)}, True),
        (vs.Uniform(0, 1), {"wide": vs.Normal(0.7, 0.3)}, True),
        (vs.Poisson(2), {"more": vs.Poisson(4)}, False),
    ],
)
def test_any_pair_of_models(good, bad, is_continuous):
    chart = vs.Classifier(good, bad).monitor(200, seed=1)
    found = plain_run_length(chart, good.sample(2_000_000, seed=2))
    # A count's run length moves in steps.
    assert found == approx(200, rel=0.045) if is_continuous else 191 < found < 400
    made = vs.Mixture(bad, weights=dict.fromkeys(bad, 0.5)) if len(bad) > 1 else next(iter(bad.values()))
    assert plain_run_length(chart, made.sample(300_000, seed=3)) == approx(chart.delay.value, rel=0.025)


def test_alarms_restart_the_sum_and_heed_the_guard():
    chart = vs.Classifier(vs.Normal(0, 1), vs.Normal(1, 1)).monitor(335, seed=1)
    assert chart.sums([2, 2, 2, 2, -3, 1]) == approx([1.5, 3, 4.5, 1.5, 0, 0.5])
    assert chart.alarms([2, 2, 2, 2, -9, np.nan], missing="reject").tolist() == [2, 4, 5]
    assert pickle.loads(pickle.dumps(chart)).alarms([9.0]).tolist() == [0] and chart.alarms([]).size == 0


def test_the_threshold_answers_to_the_rows(rng):
    sorter = vs.Classifier(*(vs.fit(vs.Normal(), mu + rng.lognormal(0, 0.6, 20_000)) for mu in (0, 0.7)))
    chart, trusting = sorter.monitor(300, seed=1), sorter.monitor(300, seed=1, trust="model")
    good = rng.lognormal(0, 0.6, 1_000_000)
    assert plain_run_length(trusting, good) < 150 and plain_run_length(chart, good) == approx(300, rel=0.3)
    assert plain_run_length(chart, good + 0.7) == approx(chart.delay.value, abs=4 * chart.delay.error)
    assert chart.sources["threshold"] == "count" and not chart.guarded


def test_threads_and_executors_change_nothing():
    sorter = vs.Classifier(vs.Normal(0, 1), {"low": vs.Normal(-1, 1), "high": vs.Normal(1, 2)})
    with ThreadPoolExecutor(2) as pool:
        found = [
            sorter.monitor(100, seed=1, **how) for how in ({"threads": 1}, {"threads": 3}, {"executor": pool})
        ]
    assert found[0].to_dict() == found[1].to_dict() == found[2].to_dict()


def test_extremes_get_an_answer_or_a_reason():
    far = vs.Classifier(vs.Normal(0, 1), vs.Normal(30, 1)).monitor(1000, seed=1)
    assert (far.threshold, far.delay.value) == (0, 1) and "rarer" in repr(far)
    with pytest.raises(ValueError, match="too alike"):
        vs.Classifier(vs.Normal(0, 1), vs.Normal(0, 1)).monitor(1000)
    for rows in 1, np.nan, np.inf:
        with pytest.raises(ValueError, match="run_length"):
            vs.Classifier(vs.Normal(0, 1), vs.Normal(1, 1)).monitor(rows)
