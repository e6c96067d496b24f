"""Each kind of regression, its refusals, and batches of hard tables."""

from functools import partial

import numpy as np
import verosim as vs
from batch_cases import SAMPLES, one_by_one
from figures import TOLERANCE, Near, of_fit, relative, rounded, stream

# The sparse solver's last bits depend on the CPU, and so does the step at which its search stops.
SPARSE_TOLERANCE = 1e-4


def table_of(rng, rows, groups):
    x, z, years = rounded(rng.uniform(0.5, 3, (3, rows)))
    g, h, kind = np.arange(rows) % groups, rng.randint(6, size=rows), rng.randint(3, size=rows)
    mean = 1 + 0.5 * x - z + 0.4 * kind
    between = rng.normal(0, 1, groups)[g] + rng.normal(0, 0.5, groups)[g] * x + rng.normal(0, 0.7, 6)[h]
    chance = rounded(1 / (1 + np.exp(-mean)))
    wins = rng.binomial(12, chance)
    return {
        **{"x": x, "z": z, "years": years, "g": g, "h": h, "kind": np.array(["a", "b", "c"])[kind]},
        "y": rounded(rng.normal(mean, 0.8)),
        "grouped": rounded(rng.normal(mean + between, 0.8)),
        "passed": rng.binomial(1, chance),
        "wins": wins,
        "losses": 12 - wins,
        "claims": rng.poisson(rounded(years * np.exp(mean))),
    }


TABLE = table_of(stream("regressions"), 240, 15)


def regressing(formula, tolerance=TOLERANCE, **options):
    def case():
        fit = vs.regress(formula, TABLE, **options)
        figures = of_fit(fit, tolerance) | {"deviance": relative(fit.deviance, tolerance)}
        if fit.sigma is not None:
            figures["sigma"] = relative(fit.sigma, tolerance)
        for grouping, effects in fit.random.items():
            figures |= {f"{grouping}.{name}.sd": Near(sd, tolerance) for name, sd in effects.sd.items()}
        return figures | {"prediction": relative(fit.predict(TABLE)[0], tolerance)}

    return case


def small_tables(formula, rows, **options):
    def case():
        rng = stream(formula)
        tables = [table_of(rng, rows, 4) for _ in range(SAMPLES)]
        return one_by_one(partial(vs.regress, formula, **options), tables)

    return case


CASES = {
    "linear": regressing("y ~ x + z"),
    "linear, through the origin": regressing("y ~ 0 + x"),
    "linear, interactions": regressing("y ~ kind * x + C(h, contr.sum)"),
    "linear, transforms": regressing("y ~ bs(x, df=4) + poly(z, 2) + offset(years)"),
    "linear, a far origin": regressing("y ~ I(x + 1e9) * kind"),
    "logistic": regressing("passed ~ x + z + kind", family="binomial"),
    "logistic, counts": regressing("cbind(wins, losses) ~ x + z + kind", family="binomial"),
    "Poisson": regressing("claims ~ x + z + kind + offset(log(years))", family="poisson"),
    "multilevel": regressing("grouped ~ x + z + (1 | g)"),
    "multilevel, by ML": regressing("grouped ~ x + z + (1 | g)", reml=False),
    "multilevel, slopes": regressing("grouped ~ x + z + (1 + x | g)"),
    "multilevel, uncorrelated slopes": regressing("grouped ~ x + z + (1 + x || g)"),
    "multilevel, no variation": regressing("y ~ x + z + kind + (1 | g)"),
    "multilevel, nested": regressing("grouped ~ x + z + (1 | g / h)", SPARSE_TOLERANCE),
    "multilevel, crossed": regressing("grouped ~ x + z + (1 | g) + (1 | h)", SPARSE_TOLERANCE),
    "refusals, aliased columns": regressing("y ~ x + z + I(x - z)"),
    "refusals, a perfect predictor": regressing("I(x > 2) ~ x", family="binomial"),
    "refusals, a level with no counts": regressing("I(claims * (h > 0)) ~ C(h)", family="poisson"),
    "refusals, a grouping that is also fixed": regressing("grouped ~ C(g) + (1 | g)"),
    "refusals, a constant response": regressing("I(0 * y + 1) ~ x"),
    "small tables, logistic": small_tables("passed ~ x + z", 12, family="binomial"),
    "small tables, Poisson": small_tables("claims ~ z + C(g)", 8, family="poisson"),
    "small tables, intercepts": small_tables("y ~ x + (1 | g)", 12),
    "small tables, slopes": small_tables("grouped ~ x + (1 + x | g)", 16),
}
