"""How many of a batch of hard samples are fitted, why the rest are not, and how high the maxima are."""

import math
from collections import Counter

import numpy as np
import verosim as vs
from figures import TOLERANCE, Near, censored_above, rounded, stream
from search_cases import SPECTRUM, TWO_NORMALS, a, b, bell, c, d, x

SAMPLES = 60
PLACES = np.arange(1, 25) / 4


def tally(outcomes):
    """`outcomes` holds each fit's log L, or the cause of its refusal. A lesser maximum lowers the sum."""
    logliks = [own for own in outcomes if not isinstance(own, str)]
    causes = Counter(own for own in outcomes if isinstance(own, str))
    total = Near(math.fsum(logliks), TOLERANCE * len(logliks))
    return {"fitted": len(logliks), "refused": dict(sorted(causes.items())), "sum of log L": total}


def tally_of(fits):
    return tally(
        [own if status == "ok" else status for own, status in zip(fits.loglik, fits.status, strict=True)]
    )


def one_by_one(fit, samples):
    def attempt(sample):
        try:
            return fit(sample).loglik
        except vs.FitError as error:
            return error.cause

    return tally([attempt(sample) for sample in samples])


def within(values, low, high, rows):
    return values[(low < values) & (values < high)][:rows]


# The model, how NumPy draws one sample, and any limit of censoring.
COLUMNS = {
    "few Weibull failures": (vs.Weibull(), lambda rng: rng.weibull(1.5, 12), 0.3),
    "a censored gamma": (vs.Gamma(), lambda rng: rng.gamma(0.7, 1, 8) + 1e-5, 0.5),
    "a censored Laplace": (vs.Laplace(), lambda rng: rng.laplace(0, 1, 15), 0.2),
    "a t of eight rows": (vs.StudentT(), lambda rng: rng.standard_t(2, 8), None),
    "a Cauchy of five rows": (vs.Cauchy(), lambda rng: rng.standard_cauchy(5), None),
    "a U-shaped beta": (vs.Beta(), lambda rng: rng.beta(0.3, 0.3, 4).clip(1e-6, 1 - 1e-6), None),
    "sparse counts": (vs.NegativeBinomial(), lambda rng: rng.negative_binomial(0.5, 0.5, 10), None),
    "a normal's tail": (
        vs.Normal().truncate(1, None),
        lambda rng: within(rng.normal(0, 1, 500), 1, 9, 20),
        None,
    ),
    "a narrow window": (vs.Gamma().truncate(2, 4), lambda rng: within(rng.gamma(3, 1, 300), 2, 4, 30), None),
    "overlapping normals": (TWO_NORMALS, lambda rng: rng.normal(2 * (rng.uniform(size=30) < 0.4), 1), None),
    "a faint peak": (
        SPECTRUM,
        lambda rng: np.append(within(rng.exponential(4, 200), 0, 10, 70), rng.normal(6, 0.3, 8)),
        None,
    ),
}
# The law of y, and how NumPy draws it at `PLACES`.
RESPONSES = {
    "a weak decay": (
        vs.Normal(a + b * np.exp(-c * x)),
        lambda rng: rng.normal(1 + np.exp(-0.4 * PLACES), 0.25),
    ),
    "a weak line": (
        vs.Normal(a + b * bell(x, c, d), 0.3),
        lambda rng: rng.normal(1.5 * bell(PLACES, 4, 0.4), 0.3),
    ),
    "a weak wave": (vs.Normal(a * np.sin(b * x + c), 0.7), lambda rng: rng.normal(np.sin(5 * PLACES), 0.7)),
    "a broken stick": (
        vs.Normal(a + b * np.maximum(x - c, 0)),
        lambda rng: rng.normal(np.maximum(PLACES - 3, 0), 0.5),
    ),
    "a median line": (vs.Laplace(a + b * x), lambda rng: rng.laplace(PLACES, 1)),
    "a rate near 0": (vs.Poisson(a + b * x), lambda rng: rng.poisson(0.4 * PLACES)),
    "a steep logistic": (
        vs.Bernoulli(1 / (1 + np.exp(-a - b * x))),
        lambda rng: 1.0 * (rng.logistic(3, 0.3, len(PLACES)) < PLACES),
    ),
}


def samples_of(name, draw):
    rng = stream(name)
    return [rounded(draw(rng)) for _ in range(SAMPLES)]


def both_ways(name, model, samples, batch):
    """Single fits and batches take different paths."""
    return {
        f"{name}, singly": lambda: one_by_one(lambda sample: vs.fit(model, sample), samples),
        f"{name}, at once": lambda: tally_of(vs.fit_many(model, batch)),
    }


def column_cases(name, model, draw, limit):
    samples = samples_of(name, draw)
    if limit is not None:
        samples = [censored_above(sample, limit) for sample in samples]
    return both_ways(name, model, samples, samples)


def response_cases(name, law, draw):
    samples = samples_of(name, draw)
    batch = {"x": np.tile(PLACES, (SAMPLES, 1)), "y": np.array(samples)}
    return both_ways(name, vs.Model(y=law), [{"x": PLACES, "y": y} for y in samples], batch)


CASES = {}
for name, problem in COLUMNS.items():
    CASES |= column_cases(name, *problem)
for name, problem in RESPONSES.items():
    CASES |= response_cases(name, *problem)
