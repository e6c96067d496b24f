"""How time and peak memory grow with the size of a job. Each size runs in a fresh process, on Linux."""

import subprocess
import sys

from harness import show, wanted

SETUP = """
import re, time
import numpy as np
import verosim as vs

rng = np.random.default_rng(1)

def megabytes(field):
    return int(re.search(field + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1024

def columns(size, family, rows=200):
    table = {f"c{i}": rng.gamma(9, size=rows) for i in range(size)}
    return vs.fit(vs.Model(dict.fromkeys(table, family)), table)
"""
MEASURE = """
open("/proc/self/clear_refs", "w").write("5")
before, began = megabytes("VmRSS"), time.perf_counter()
result = {call}
print(time.perf_counter() - began, megabytes("VmHWM") - before)
"""

# A name, the small and the large `size`, the set-up, the call that is measured, and the growth that it needs.
JOBS = [
    (
        "`confint`, independent columns",
        (15, 150),
        "fit = columns(size, vs.Gamma())",
        "fit.confint()",
        "linear",
    ),
    (
        "`goodness`, five counted rows, by their total",
        (10**4, 10**6),
        "fit = vs.fit(vs.Normal(), np.arange(5), counts=np.array([1, 2, 4, 2, 1]) * size // 10)",
        "fit.goodness(seed=1)",
        "none",
    ),
    (
        "`goodness`, columns",
        (10, 100),
        "fit = columns(size, vs.Normal())",
        "fit.goodness(seed=1)",
        "linear, and a product for each pair",
    ),
    (
        "`fit` of a mixture's weights alone, components",
        (10, 100),
        "model = vs.Mixture({f'c{i}': vs.Normal(2 * i, 1) for i in range(size)})\n"
        "x = rng.normal(2 * rng.integers(size, size=5000))",
        "vs.fit(model, x)",
        "as the Hessian",
    ),
    (
        "`fit` of a `Categorical`, levels",
        (100, 1000),
        "lots = np.char.add('lot ', rng.integers(size, size=100_000).astype(str))",
        "vs.fit(vs.Categorical(), lots)",
        "as the covariance",
    ),
    (
        "`fit` of a `Simultaneous` with a shared mean, parts",
        (10, 100),
        "data = {f'run{i}': rng.normal(size=200) for i in range(size)}\n"
        "model = vs.Simultaneous(dict.fromkeys(data, vs.Normal(vs.Param('mean'))))",
        "vs.fit(model, data)",
        "as the Hessian",
    ),
    (
        "`regress` on one factor, levels",
        (300, 3000),
        "table = {'lot': np.arange(30_000) % size, 'y': rng.normal(size=30_000)}\n"
        "vs.regress('y ~ C(lot)', {'lot': [0, 1, 0], 'y': [1, 2, 4]})",
        "vs.regress('y ~ C(lot)', table)",
        "as the covariance",
    ),
]


def measure(size, setup, call):
    """Seconds, and the megabytes that the call adds at its peak."""
    code = f"{SETUP}\nsize = {size}\n{setup}\n{MEASURE.format(call=call)}"
    printed = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    return [float(figure) for figure in printed.split()]


if __name__ == "__main__":
    print("| Job | Small | Large | Ratio of times | Growth needed |\n|---|---|---|---|---|")
    for job, sizes, setup, call, needed in JOBS:
        if wanted(job):
            found = [measure(size, setup, call) for size in sizes]
            cells = [
                f"{size:,}: {show(seconds)}, {added:.0f} MB"
                for size, (seconds, added) in zip(sizes, found, strict=True)
            ]
            print(
                f"| {job} | {' | '.join(cells)} | {found[1][0] / found[0][0]:.1f}x | {needed} |", flush=True
            )
