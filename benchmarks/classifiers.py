"""What classifiers cost: training beside scikit-learn, cross-validation beside the fits, and default calls
beside 1e9 draws."""

from functools import partial

import numpy as np
import verosim as vs
from harness import best_time, header, race, show, wanted
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import PowerTransformer, StandardScaler

RNG = np.random.default_rng(1)
# Each family's model, and its rows when they are shifted by about so many sigmas.
FAMILIES = {
    "Normal": (vs.Normal, lambda shift, n: RNG.normal(shift, 1, n)),
    "Uniform": (vs.Uniform, lambda shift, n: RNG.uniform(shift, shift + 3.5, n)),
    "Poisson": (vs.Poisson, lambda shift, n: 1.0 * RNG.poisson((2 + shift / 2) ** 2, n)),
    "MultivariateNormal": (None, lambda shift, n: RNG.normal(shift, 1, n)),
    "Bernoulli": (vs.Bernoulli, lambda shift, n: 1.0 * (RNG.random(n) < min(0.02 + 0.35 * shift, 0.98))),
    "Gamma": (vs.Gamma, lambda shift, n: RNG.gamma(9, np.exp(shift / 3), n)),
    "StudentT": (vs.StudentT, lambda shift, n: shift + RNG.standard_t(6, n)),
    "two normals": (
        lambda: vs.Mixture(a=vs.Normal(), b=vs.Normal()),
        lambda shift, n: RNG.normal(shift + 4 * (RNG.random(n) < 0.4), 0.6),
    ),
}


def problem(name, columns, rows, gap):
    """A model, and the tables of two classes that lie `gap` sigmas apart."""
    (family, draw), names = FAMILIES[name], tuple(f"c{i}" for i in range(columns))
    model = vs.Model({own: family() for own in names} if family else {names: vs.MultivariateNormal()})
    return model, [{own: draw(shift, rows) for own in names} for shift in (0, gap / np.sqrt(columns))]


def training():
    """The peer tries six pipelines in ten folds. Unlike `train`, it does not cross-validate its choice."""
    models = [
        GaussianNB(),
        LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.1),
        QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=0.1),
    ]
    pipeline = Pipeline([("scale", StandardScaler()), ("model", models[0])])
    grid = {"scale": [StandardScaler(), PowerTransformer()], "model": models}
    header()
    for rows, columns in (150, 4), (6000, 20), (240, 200), (100_000, 10):
        if not wanted(work := f"`train`: {rows:,} rows of {columns} columns"):
            continue
        is_good = np.arange(rows) % 3 > 0
        x = (
            RNG.normal(size=(rows, columns))
            + RNG.normal(size=(rows, 1))
            + np.outer(is_good, RNG.normal(0, 0.5, columns))
        )
        x[:, ::2] = np.exp(x[:, ::2] / 2)
        table = {f"c{c}": x[:, c].copy() for c in range(columns)} | {"is_good": is_good}
        # On the large tables the peer is timed on one fold, and is spared its last fit.
        count = 10 if rows * columns < 1000 else 1
        options = {"cv": list(StratifiedKFold(10).split(x, is_good))[:count], "refit": count == 10}
        peers = {
            f"scikit-learn, {name}": partial(
                GridSearchCV(pipeline, grid, n_jobs=jobs, **options).fit, x, is_good
            )
            for name, jobs in (("one process", 1), ("all cores", -1))
        }
        race(work, lambda: vs.Classifier.train(table, "is_good", good=True, seed=1), peers, 10, count / 10)
    print()


def cross_validation():
    sizes = [(1, 100), (10, 1000), (1, 10**6), (10, 10**5)]
    print("| Cross-validation, in fits |", " | ".join(f"{n:,} x {d}" for d, n in sizes), "|")
    print("|---" * (1 + len(sizes)) + "|")
    for name in list(FAMILIES)[:4]:
        ratios = []
        for columns, rows in sizes:
            model, tables = problem(name, columns, rows, 3)
            fits = [vs.fit(model, table) for table in tables]
            fitting = best_time(lambda: [vs.fit(model, table) for table in tables])
            making = best_time(lambda: vs.Classifier(*fits))
            # The bad class comes second, and so needs both.
            both = best_time(lambda: vs.Classifier(*fits)._held_out(1, (None, None, None)))
            ratios.append(f"{(both - making) / fitting:.1f}")
        print(f"| {name} |", " | ".join(ratios), "|", flush=True)


def slowest(call, fits):
    """The time of a call on a new classifier, for the slower of the pairs. A refusal is an answer too."""

    def run(pair):
        try:
            call(vs.Classifier(*pair))
        except ValueError as refusal:
            assert any(word in str(refusal) for word in ("no cut", "contradict", "may be 0")), refusal

    return max(best_time(lambda: run(pair)) for pair in fits)


def default_calls():
    good = vs.Model(diam=vs.Normal(65, 0.7), weig=vs.Normal(57.5, 0.25))
    tennis = vs.Classifier(good, vs.Model(diam=vs.Uniform(55, 75), weig=vs.Normal(55, 1.5)))
    print(f"\n1e9 tennis-ball draws take {show(25 * best_time(lambda: vs.simulate(tennis, 2e7, seed=1)))}.\n")
    print(
        "| Classes | `simulate` | `purity` | `tuned(beta=0.05)` | `tuned(beta=1e-4)` |\n|---|---|---|---|---|"
    )
    for name in FAMILIES:
        for columns in 10, 60 if FAMILIES[name][0] else 20:
            if not wanted(work := f"{name}, {columns} columns"):
                continue
            problems = [problem(name, columns, 200, gap) for gap in (5, 12)]
            fits = [[vs.fit(model, table) for table in tables] for model, tables in problems]
            calls = [
                lambda sorter: vs.simulate(sorter, seed=1),
                lambda sorter: vs.purity(sorter, problems[0][1][0], seed=1),
                lambda sorter: sorter.tuned(beta=0.05, seed=1),
                lambda sorter: sorter.tuned(beta=1e-4, seed=1),
            ]
            print(f"| {work} |", " | ".join(show(slowest(call, fits)) for call in calls), "|", flush=True)


if __name__ == "__main__":
    training()
    if wanted("cross-validation"):
        cross_validation()
    default_calls()
