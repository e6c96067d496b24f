"""`simulate`, the normal `loglik`, classification and charts, beside hand-written threaded Numba."""

import math
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import verosim as vs
from harness import header, race, wanted

THREADS = numba.get_num_threads()
POOL = ThreadPoolExecutor(THREADS)
# The guard's edges, in sigmas.
GUARD = 4.753424308822899
kernel = numba.njit(nogil=True, fastmath=True)


def threaded(count_errors, n):
    """Both rates from a kernel that draws `n` rows of each class, with an SFC64 generator a thread."""

    def run():
        generators = [np.random.Generator(np.random.SFC64(seed)) for seed in range(THREADS)]
        counts = POOL.map(lambda generator: count_errors(generator, n // THREADS), generators)
        return np.sum(list(counts), axis=0) / n

    return run


@kernel
def tennis_ratio(diam, weig):
    good = (
        -0.5 * ((diam - 65) / 0.7) ** 2
        - 0.5 * ((weig - 57.5) / 0.25) ** 2
        - math.log(0.7 * 0.25 * 2 * math.pi)
    )
    return good + 0.5 * ((weig - 55) / 1.5) ** 2 + math.log(20 * 1.5 * math.sqrt(2 * math.pi))


@kernel
def tennis(generator, n):
    alpha = beta = 0
    for _ in range(n):
        alpha += (
            tennis_ratio(65 + 0.7 * generator.standard_normal(), 57.5 + 0.25 * generator.standard_normal())
            <= 0
        )
        beta += tennis_ratio(55 + 20 * generator.random(), 55 + 1.5 * generator.standard_normal()) > 0
    return alpha, beta


MU, SIGMA = np.linspace(0.2, 1.0, 10), np.linspace(1.2, 2.0, 10)


@kernel
def ten_columns(generator, n):
    alpha = beta = 0
    constant, inverse = np.log(SIGMA).sum(), 1 / SIGMA
    for _ in range(n):
        good = bad = constant
        for c in range(10):
            x, z = generator.standard_normal(), generator.standard_normal()
            good += 0.5 * (((x - MU[c]) * inverse[c]) ** 2 - x * x)
            bad += 0.5 * (z * z - (MU[c] + SIGMA[c] * z) ** 2)
        alpha += good <= 0
        beta += bad > 0
    return alpha, beta


@kernel
def correlated_ratio(a, b):
    return 0.5 * (
        ((a - 3) / 1.2) ** 2 - a * a + ((b - 1 - 0.6 * a) / 0.7) ** 2 - ((b - 0.8 * a) / 0.5) ** 2
    ) + math.log(1.2 * 0.7 / 0.5)


@kernel
def correlated(generator, n):
    alpha = beta = 0
    for _ in range(n):
        a = generator.standard_normal()
        alpha += correlated_ratio(a, 0.8 * a + 0.5 * generator.standard_normal()) <= 0
        a = 3 + 1.2 * generator.standard_normal()
        beta += correlated_ratio(a, 1 + 0.6 * a + 0.7 * generator.standard_normal()) > 0
    return alpha, beta


@kernel
def lives_ratio(x):
    log = math.log(x)
    good = math.log(3 / 100) + 2 * (log - math.log(100)) - (x / 100) ** 3
    return good - (2 * log - x / 10 - math.log(2 * 10**3))


@kernel
def lives(generator, n):
    alpha = beta = 0
    for _ in range(n):
        alpha += lives_ratio(100 * generator.weibull(3.0)) <= 0
        beta += lives_ratio(10 * generator.standard_gamma(3.0)) > 0
    return alpha, beta


@numba.njit(parallel=True, fastmath=True)
def normal_loglik(x, mu, sigma):
    total = 0.0
    for i in numba.prange(len(x)):
        total += ((x[i] - mu) / sigma) ** 2
    return -0.5 * total - len(x) * math.log(sigma * math.sqrt(2 * math.pi))


@numba.njit(parallel=True, fastmath=True)
def table_loglik(columns):
    total = 0.0
    for c in range(10):
        x, inverse, mu, part = columns[c], 1 / SIGMA[c], MU[c], 0.0
        for i in numba.prange(len(x)):
            part += ((x[i] - mu) * inverse) ** 2
        total += -0.5 * part - len(x) * math.log(SIGMA[c] * math.sqrt(2 * math.pi))
    return total


@numba.njit(parallel=True, fastmath=True)
def correlated_loglik(a, b):
    total = 0.0
    for i in numba.prange(len(a)):
        total += a[i] ** 2 + ((b[i] - 0.8 * a[i]) / 0.5) ** 2
    return -0.5 * total - len(a) * math.log(math.pi)


@numba.njit(parallel=True, fastmath=True)
def tennis_predict(diam, weig):
    accepted = np.empty(len(diam), np.bool_)
    for i in numba.prange(len(diam)):
        accepted[i] = (tennis_ratio(diam[i], weig[i]) > 0) & (diam[i] >= 55) & (diam[i] <= 75)
    return accepted


# Without the flags that would let it assume that every value is finite.
@numba.njit(parallel=True, fastmath={"arcp", "contract", "reassoc", "nsz"})
def checked_predict(diam, weig):
    """The whole rule, as `predict` applies it: with the guard, and refusing a value that is not finite."""
    accepted, faults = np.empty(len(diam), np.bool_), 0
    for i in numba.prange(len(diam)):
        x, y = diam[i], weig[i]
        faults += not (abs(x) < np.inf) & (abs(y) < np.inf)
        is_inside = (abs(x - 65) <= GUARD * 0.7) & (abs(y - 57.5) <= GUARD * 0.25)
        accepted[i] = is_inside & ((tennis_ratio(x, y) > 0) | (x < 55) | (x > 75))
    if faults:
        raise ValueError("a value is not finite")
    return accepted


@kernel
def cusum_rows(generator, mean, threshold, runs):
    """The rows that so many runs of a chart take, for a shift of one sigma."""
    rows = 0
    for _ in range(runs):
        total = 0.0
        while total <= threshold:
            total = max(0.0, total + mean + generator.standard_normal() - 0.5)
            rows += 1
    return rows


GOOD = vs.Model(diam=vs.Normal(65, 0.7), weig=vs.Normal(57.5, 0.25))
BAD = vs.Model(diam=vs.Uniform(55, 75), weig=vs.Normal(55, 1.5))
WIDE = vs.Model({f"x{c}": vs.Normal(MU[c], SIGMA[c]) for c in range(10)})
LINKED = vs.Model(a=vs.Normal(0, 1), b=vs.Normal(0.8 * vs.col("a"), 0.5))
CASES = {
    "tennis balls": (vs.Classifier(GOOD, BAD), tennis, 20_000_000),
    "10 columns": (
        vs.Classifier(vs.Model({f"x{c}": vs.Normal(0, 1) for c in range(10)}), WIDE),
        ten_columns,
        4_000_000,
    ),
    "correlated columns": (
        vs.Classifier(LINKED, vs.Model(a=vs.Normal(3, 1.2), b=vs.Normal(1 + 0.6 * vs.col("a"), 0.7))),
        correlated,
        20_000_000,
    ),
    "Weibull against gamma": (vs.Classifier(vs.Weibull(3, 100), vs.Gamma(3, scale=10)), lives, 4_000_000),
}


def simulations():
    for name, (classifier, count_errors, n) in CASES.items():
        if wanted(work := f"`simulate`: {name}, {n:.0e} a class"):
            peer, rates = threaded(count_errors, n), vs.simulate(classifier, n, seed=1)
            np.testing.assert_allclose(peer(), [rates.alpha.value, rates.beta.value], rtol=0.03)
            race(work, lambda: vs.simulate(classifier, n, seed=1), {"Numba": peer}, 3)
    good = vs.fit(vs.Model(diam=vs.Normal(), weig=vs.Normal()), GOOD.sample(400, seed=1))
    bad = vs.fit(vs.Model(diam=vs.Uniform(55, 75), weig=vs.Normal()), BAD.sample(400, seed=2))
    fitted, peers = vs.Classifier(good, bad), {"Numba, no propagation": threaded(tennis, 20_000_000)}
    race("`simulate`: fitted tennis balls, 2e+07 a class", lambda: vs.simulate(fitted, 2e7, seed=1), peers, 2)
    sorter, generator = CASES["tennis balls"][0], np.random.Generator(np.random.SFC64(1))
    race(
        "`simulate`: tennis balls, 1e+04 a class",
        lambda: vs.simulate(sorter, 1e4, seed=1),
        {"Numba": lambda: tennis(generator, 10_000)},
        1,
    )
    race(
        "`roc`: tennis balls, 2e+07 a class",
        lambda: vs.roc(sorter, 2e7, seed=1),
        {"Numba, one cut": threaded(tennis, 20_000_000)},
        1,
    )


def likelihoods():
    normal = vs.Normal(1, 2)
    x, wide, linked = normal.sample(1.2e7, seed=1), WIDE.sample(1.2e6, seed=1), LINKED.sample(6e6, seed=1)
    columns, balls = tuple(wide.values()), GOOD.sample(2e6, seed=1)
    for work, ours, peer in [
        ("`loglik`: normal, 1.2e7 rows", lambda: normal.loglik(x), lambda: normal_loglik(x, 1.0, 2.0)),
        ("`loglik`: 10 columns, 1.2e6 rows", lambda: WIDE.loglik(wide), lambda: table_loglik(columns)),
        (
            "`loglik`: correlated columns, 6e6 rows",
            lambda: LINKED.loglik(linked),
            lambda: correlated_loglik(*linked.values()),
        ),
        (
            "`predict`: tennis balls, 2e6 rows",
            lambda: CASES["tennis balls"][0].predict(balls),
            lambda: tennis_predict(*balls.values()),
        ),
    ]:
        if wanted(work):
            np.testing.assert_allclose(ours(), peer(), rtol=1e-9)
            race(work, ours, {"Numba": peer}, 1)


def predictions():
    sorter, wild = CASES["tennis balls"][0], vs.Model(diam=vs.Normal(65, 8), weig=vs.Normal(55, 1.5))
    for name, bad, n in ("3e6 rows", BAD, 3e6), ("3e4 rows", BAD, 3e4), ("3e6 rows, 1% wild", wild, 3e6):
        if wanted(work := f"`predict`: tennis balls, {name}"):
            balls = vs.Mixture(good=GOOD, bad=bad, weights={"bad": 0.04}).sample(n, seed=1)
            ours, peer = (lambda: sorter.predict(balls)), (lambda: checked_predict(*balls.values()))
            np.testing.assert_array_equal(ours(), peer())
            race(work, ours, {"Numba that checks its rows": peer}, 1)


def charts():
    """The peer is told the threshold, and only finds its two run lengths, to the same 0.5%."""
    sorter, runs = vs.Classifier(vs.Normal(0, 1), vs.Normal(1, 1)), 40_000
    for run_length in 100, 1000, 10_000:
        if wanted(work := f"`monitor`: a shift of one sigma, a run length of {run_length:,}"):
            chart = sorter.monitor(run_length, seed=1)

            def both(generator, n):
                return cusum_rows(generator, 0.0, chart.threshold, n), cusum_rows(
                    generator, 1.0, chart.threshold, n // 2
                )

            peer = threaded(both, runs)
            np.testing.assert_allclose(peer() * [1, 2], [run_length, chart.delay.value], rtol=0.03)
            race(work, lambda: sorter.monitor(run_length, seed=1), {"Numba": peer}, 3)


def rare_rates():
    shell = [vs.Model({f"x{i}": vs.Normal(0, sigma) for i in range(20)}) for sigma in (1, 7)]
    for name, classifier in {
        "tennis balls, 1e-11": vs.Classifier(GOOD, BAD, cut=-20, guard=0),
        "two normals, 1e-12": vs.Classifier(vs.Normal(0, 1), vs.Normal(14, 1), guard=0),
        "20 columns, 1e-9": vs.Classifier(*shell, guard=0),
        "Poisson counts, 1e-9": vs.Classifier(vs.Poisson(3), vs.Poisson(55), guard=0),
        "gamma lives, 1e-10": vs.Classifier(vs.Gamma(30, rate=1), vs.Gamma(140, rate=1), guard=0),
    }.items():
        ours, plain = (
            (lambda: vs.simulate(classifier, rtol=0.01, seed=1)),
            (lambda: vs.simulate(classifier, 5e6, seed=1)),
        )
        race(f"`simulate(rtol=0.01)`: {name}", ours, {"1e9 plain draws of our own": plain}, 1, share=0.01)


if __name__ == "__main__":
    header()
    simulations()
    likelihoods()
    predictions()
    charts()
    rare_rates()
