"""Random streams: their law, their independence and their seeds."""

import pickle

import numpy as np
import pytest
import verosim as vs
from conftest import GOOD, assert_share
from scipy import fft, stats

NORMAL = vs.Normal(0, 1)


def test_the_body_of_the_normal_sampler():
    x = NORMAL.sample(4_000_000, seed=1)
    counts = np.bincount((stats.norm.cdf(x) * 4096).astype(int))
    assert 1e-4 < stats.chisquare(counts).pvalue < 1 - 1e-4


def test_both_tails_of_the_normal_sampler():
    tails = np.concatenate([(x := NORMAL.sample(10**7, seed=seed))[abs(x) > 3] for seed in range(5)])
    for edge in (3, 3.5, 4, 4.5, 5):
        for side in (tails, -tails):
            assert_share((side > edge).sum(), 5 * 10**7, stats.norm.sf(edge))


def test_the_normal_sampler_at_five_and_a_half_sigma():
    # Each class errs beyond 5.5 sigma on its own side, about 28 times.
    rates = vs.simulate(vs.Classifier(NORMAL, vs.Normal(11, 1), guard=0), n=1.5e9, seed=1)
    for rate in (rates.alpha, rates.beta):
        assert_share(rate.events, rate.draws, stats.norm.sf(5.5))


@pytest.mark.parametrize("law", [NORMAL, vs.Uniform(-1, 1)], ids=repr)
@pytest.mark.parametrize("power", [1, 2])
def test_no_correlation_at_any_lag_within_or_between_seeds(law, power):
    n = 2**19
    spectra = [fft.rfft(stats.zscore(law.sample(n, seed=seed) ** power)) for seed in (0, 1, 2**32)]
    limit = stats.norm.isf(1e-5 / n) * np.sqrt(n)
    assert abs(fft.irfft(abs(spectra[0]) ** 2)[1 : n // 2]).max() < limit
    for other in spectra[1:]:
        assert abs(fft.irfft(spectra[0] * other.conj())).max() < limit


def test_first_draws_of_neighbouring_seeds_are_independent():
    first = np.array([NORMAL.sample(16, seed=seed) for seed in range(20_000)])
    assert len(np.unique(first)) == first.size
    assert stats.kstest(first[:, 0], "norm").pvalue > 1e-4
    assert abs(np.corrcoef(first[:-1].T, first[1:].T) - np.eye(32)).max() < 5.3 / np.sqrt(20_000)


def test_columns_are_independent():
    table = np.array(list(vs.Model({f"x{i}": NORMAL for i in range(9)}).sample(10**5, seed=1).values()))
    for power in (1, 2):
        assert abs(np.corrcoef(table**power) - np.eye(9)).max() < 5 / np.sqrt(10**5)


def test_unseeded_copies_draw_different_values():
    frozen = pickle.dumps(vs.Gamma(2.5, rate=1))
    assert len({value for _ in range(100) for value in pickle.loads(frozen).sample(2)}) == 200


def test_a_generator_is_a_seed_and_a_fresh_seed_is_recorded():
    one, twin = np.random.default_rng(1), np.random.default_rng(1)
    assert NORMAL.sample(1, seed=one) == NORMAL.sample(1, seed=twin) != NORMAL.sample(1, seed=one)
    sorter = vs.Classifier(NORMAL, vs.Normal(1, 1))
    for call in (
        lambda seed: vs.simulate(sorter, n=10**5, seed=seed),
        lambda seed: vs.roc(sorter, 1000, seed=seed),
        lambda seed: vs.toys(NORMAL, 10, 10, seed=seed),
        lambda seed: vs.purity(vs.Classifier(NORMAL, vs.Normal(4, 1)), [0, 1, 5], seed=seed),
    ):
        fresh = call(None)
        assert call(fresh.seed).to_dict() == fresh.to_dict()
        assert call(None).seed != fresh.seed


@pytest.mark.parametrize("seed", [-1, 2**64, 1.5, "1"])
def test_a_bad_seed_is_refused(seed):
    for call in (lambda: GOOD.sample(1, seed=seed), lambda: vs.toys(NORMAL, 5, 5, seed=seed)):
        with pytest.raises(ValueError, match="seed"):
            call()


@pytest.mark.parametrize(
    "law",
    [
        vs.Gamma(2.5, rate=1).truncate(None, 4),
        vs.Beta(0.2, 3).truncate(0, 0.5),
        vs.StudentT(1.5, 1e6, 1).truncate(1e6 - 2, None),
        vs.Density(lambda t: -abs(t - 1) - 30 * np.exp(-100 * t**2), (-3, None)),
        vs.Density(lambda t: -1.5 * np.log(t), (1, None)),
    ],
    ids=repr,
)
def test_tabulated_draws_are_the_quantiles_of_the_normal_ones(law):
    x, z = law.sample(200_000, seed=1), NORMAL.sample(200_000, seed=1)
    tail, spacing = stats.norm.sf(abs(z)), 40 * np.spacing(abs(x)) * law.pdf(x)
    assert (abs(np.where(z < 0, law.cdf(x), law.sf(x)) - tail) <= 1e-10 * tail + spacing + 1e-15).all()
    assert (law.sample(200_000, seed=1, threads=1) == x).all()
