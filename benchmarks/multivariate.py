"""The multivariate normal: clusters and classes beside their peers, growth with the columns, and coverage."""

import os
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import verosim as vs
from harness import best_time, header, race, show, wanted
from resources import MEASURE, in_new_process
from scipy import linalg
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

CORES = len(os.sched_getaffinity(0))


def heading(*names):
    print("\n|", " | ".join(names), "|\n" + "|---" * len(names) + "|")


def normal(columns, **options):
    return vs.Model({tuple(f"x{c}" for c in range(columns)): vs.MultivariateNormal(**options)})


def table(rows):
    return {f"x{c}": np.ascontiguousarray(column) for c, column in enumerate(rows.T)}


def root(rng, columns):
    """The factor of a covariance with some strong correlations, and a unit diagonal."""
    mixed = np.eye(columns) + rng.normal(size=(columns, columns)) * 0.6 / np.sqrt(columns)
    return mixed / np.linalg.norm(mixed, axis=1, keepdims=True)


def clusters():
    for count, columns, rows, apart in [
        (4, 10, 5000, 3),
        (3, 4, 50_000, 3),
        (6, 20, 10_000, 2),
        (2, 200, 4000, 1),
    ]:
        rng = np.random.default_rng(1)
        parts = [
            rng.normal(0, apart, columns) + rng.normal(size=(rows // count, columns)) @ root(rng, columns).T
            for _ in range(count)
        ]
        x = rng.permutation(np.concatenate(parts))
        model, data = vs.Mixture(**{f"c{k}": normal(columns) for k in range(count)}), table(x)
        work = f"`fit`: {count} normal clusters in {columns} columns, {rows:,} rows"
        if wanted(work):
            # With its defaults the peer makes one start, stops far sooner, and gives no errors.
            peer = GaussianMixture(count, random_state=0)
            assert vs.fit(model, data).loglik > len(x) * peer.fit(x).score(x) - 1e-3
            race(work, lambda: vs.fit(model, data), {"scikit-learn": lambda: peer.fit(x)}, 2)


def by_numpy(classes, draws, pool):
    """Both error rates of two known normals, with one product a block and no allowance for their fits."""
    (size,), block = classes[0][0].shape, 4096
    inverses = [linalg.solve_triangular(lower, np.eye(size), lower=True) for _, lower in classes]
    volumes = [np.log(np.diag(lower)).sum() for _, lower in classes]

    def errors(task):
        side, part = task
        (mean, lower), other, rng = classes[side], 1 - side, np.random.default_rng(task)
        # A row is whitened for the other class straight from its own normals.
        product, offset = (inverses[other] @ lower).T.copy(), inverses[other] @ (mean - classes[other][0])
        found = 0
        for first in range(part * block, draws, CORES * block):
            z = rng.standard_normal((min(block, draws - first), size))
            w = z @ product + offset
            gap = np.einsum("ij,ij->i", w, w) - np.einsum("ij,ij->i", z, z)
            found += np.count_nonzero(gap < 2 * (volumes[side] - volumes[other]))
        return found

    with threadpool_limits(1):
        return [sum(pool.map(errors, [(side, part) for part in range(CORES)])) / draws for side in (0, 1)]


def classes():
    for columns, draws in [(30, 400_000), (15, 1_000_000), (100, 100_000)]:
        rng, work = (
            np.random.default_rng(2),
            f"`simulate`: two fitted {columns}-column normals, {draws:,} a class",
        )
        if not wanted(work):
            continue
        mixed = root(rng, columns)
        samples = [
            (rng.normal(size=(100 * columns, columns)) + gap / columns**0.5) @ mixed.T for gap in (0, 4)
        ]
        sorter = vs.Classifier(*(vs.fit(normal(columns), table(x)) for x in samples))
        known = [(x.mean(axis=0), np.linalg.cholesky(np.cov(x.T, ddof=0))) for x in samples]
        with ThreadPoolExecutor(CORES) as pool:
            ours, theirs = vs.simulate(sorter, draws, seed=1, trust="model"), by_numpy(known, draws, pool)
            assert abs(ours.beta.value - theirs[1]) < 6 * (theirs[1] / draws) ** 0.5
            race(
                work,
                lambda: vs.simulate(sorter, draws, seed=1),
                {"threaded NumPy": lambda: by_numpy(known, draws, pool)},
                3,
            )


GROWTH_SETUP = """
import numpy as np, verosim as vs
rng, names = np.random.default_rng(3), tuple(f"x{{c}}" for c in range({columns}))
tables = [{{name: rng.normal(gap / len(names) ** 0.5, 1, {rows}) for name in names}} for gap in (0, 4)]
def both():
    model = vs.Model({model})
    return vs.simulate(vs.Classifier(*(vs.fit(model, table) for table in tables)), seed=1)
"""


def growth():
    heading("Fit and `simulate`, in a new process", "Columns", "Rows a class", "Time", "Memory")
    for work, model, sizes in [
        ("Growth: independent columns", "{name: vs.Normal() for name in names}", [(100, 2000), (1000, 2000)]),
        ("Growth: a normal", "{names: vs.MultivariateNormal()}", [(6, 2000), (60, 2000), (200, 2000)]),
        ("Growth: shrunken", "{names: vs.MultivariateNormal(shrink='auto')}", [(200, 120), (1000, 120)]),
    ]:
        for columns, rows in sizes if wanted(work) else []:
            setup = GROWTH_SETUP.format(columns=columns, rows=rows, model=model)
            megabytes, seconds = map(float, in_new_process(setup + MEASURE.format(call="both()")).split())
            print(f"| {work} | {columns} | {rows} | {show(seconds)} | {megabytes:.0f} MB |", flush=True)


def default_calls():
    heading("Default calls", "`simulate`", "`purity`", "`tuned(beta=0.05)`", "`tuned(beta=1e-4)`")
    for columns, rows, gap in [(30, 3000, 4), (60, 200, 5), (60, 5000, 5), (60, 5000, 12), (200, 5000, 8)]:
        if not wanted(work := f"Calls: {columns} columns, {rows} rows, {gap} sigmas apart"):
            continue
        rng = np.random.default_rng(4)
        tables = [table(rng.normal(shift / columns**0.5, 1, (rows, columns))) for shift in (0, gap)]
        fits = [vs.fit(normal(columns), own) for own in tables]

        def timed(call):
            def run():
                try:
                    call(vs.Classifier(*fits))
                except ValueError as refusal:
                    assert any(word in str(refusal) for word in ("no cut", "contradict", "may be 0")), refusal

            return show(best_time(run))

        calls = [
            lambda sorter: vs.simulate(sorter, seed=1),
            lambda sorter: vs.purity(sorter, tables[0], seed=1),
            lambda sorter: sorter.tuned(beta=0.05, seed=1),
            lambda sorter: sorter.tuned(beta=1e-4, seed=1),
        ]
        print(f"| {work} |", " | ".join(map(timed, calls)), "|", flush=True)


def coverage(repeats=100):
    """How often a rate's 95% interval, by the model alone, holds the rate of the true classes."""
    heading("Coverage with trust='model'", "Median true rate", "Above the interval", "Below it")
    for columns, rows, gap, shrink in [
        (15, 100, 4, None),
        (15, 2000, 7, None),
        (30, 300, 5, None),
        (30, 5000, 4, None),
        (60, 200, 6, None),
        (60, 40, 5, "auto"),
    ]:
        if not wanted(
            work := f"Coverage: {columns} columns, {rows} rows, {gap} sigmas apart, shrink={shrink}"
        ):
            continue
        rng, found = np.random.default_rng(5), []
        mixed = np.eye(columns) if shrink else root(rng, columns)
        means = [mixed @ np.full(columns, shift / columns**0.5) for shift in (0, gap)]
        truth = [normal(columns, mean=mean, cov=mixed @ mixed.T) for mean in means]
        for seed in range(repeats):
            samples = [mean + rng.normal(size=(rows, columns)) @ mixed.T for mean in means]
            sorter = vs.Classifier(*(vs.fit(normal(columns, shrink=shrink), table(x)) for x in samples))
            stated = vs.simulate(sorter, seed=seed, trust="model")
            real = vs.simulate(sorter, rtol=0.03, truth=truth, seed=seed)
            found += [
                [real.alpha.value, *stated.alpha.interval()],
                [real.beta.value, *stated.beta.interval()],
            ]
        real, low, high = np.transpose(found)
        print(
            f"| {work} | {np.median(real):.2g} | {np.mean(real > high):.1%} | {np.mean(real < low):.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header()
    clusters()
    classes()
    growth()
    default_calls()
    coverage()
