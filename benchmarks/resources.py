"""Threads, memory, import time, and what an executor adds. Memory is read as Linux reports it."""

import subprocess
import sys
import time

import verosim as vs
from harness import best_time, show, wanted

SETUP = """
import verosim as vs
good = vs.Model(diam=vs.Normal(65, 0.7), weig=vs.Normal(57.5, 0.25))
sorter = vs.Classifier(good, vs.Model(diam=vs.Uniform(55, 75), weig=vs.Normal(55, 1.5)))
peak = vs.Mixture(peak=vs.Normal(), rest=vs.Exponential()).truncate(0, 10)
peaked = peak.fix({"peak.mu": 5, "peak.sigma": 0.3, "rest.rate": 0.3, "peak.weight": 0.1})
"""
MEASURE = """
import re, time
def megabytes(field):
    return int(re.search(field + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1024
open("/proc/self/clear_refs", "w").write("5")
before, began = megabytes("VmRSS"), time.perf_counter()
result = {call}
print(megabytes("VmHWM") - before, time.perf_counter() - began)
"""


def row(work, figure, goal):
    print(f"| {work} | {figure} | {goal} |", flush=True)


def in_new_process(code):
    return subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout


def threads(names):
    lives, events, sorter = vs.Weibull(1.8, 50), names["peaked"].sample(2e6, seed=1), names["sorter"]
    for work, call in {
        "`simulate`, 2e7 a class": lambda n: vs.simulate(sorter, 2e7, seed=1, threads=n),
        "`toys`, 1e5 Weibull fits": lambda n: vs.toys(lives, 80, 1e5, seed=1, threads=n),
        "`fit` of a peak, 2e6 rows": lambda n: vs.fit(names["peak"], events, threads=n),
        "`fit` of a Weibull, 30 rows": lambda n: vs.fit(vs.Weibull(), events[:30], threads=n),
    }.items():
        if wanted(title := f"Two threads over one: {work}"):
            ratio = best_time(lambda: call(1)) / best_time(lambda: call(2))
            row(title, f"{ratio:.2f}x", "level" if "30 rows" in work else "1.8x")


def memory():
    lives = "x = vs.Weibull(1.8, 50).sample(1e7, seed=1)\n"
    for work, setup, call, goal in [
        ("`simulate`, 1e6 draws", "", "vs.simulate(sorter, 5e5, seed=1)", "constant"),
        ("`simulate`, 1e10 draws", "", "vs.simulate(sorter, 5e9, seed=1)", "constant"),
        ("1e7 toys of 80 rows", "", "vs.toys(vs.Weibull(1.8, 50), 80, 1e7, seed=1)", "391 MB of results"),
        ("Weibull `fit` of 76 MB", lives, "vs.fit(vs.Weibull(), x)", "153 MB"),
        (
            "censored `fit` of 153 MB",
            lives + "x = vs.Censored.right(x, x > 60)\n",
            "vs.fit(vs.Weibull(), x)",
            "305 MB",
        ),
        ("peak `fit` of 76 MB", "x = peaked.sample(1e7, seed=1)\n", "vs.fit(peak, x)", "153 MB"),
    ]:
        if wanted(title := f"Memory added: {work}"):
            added, seconds = map(float, in_new_process(SETUP + setup + MEASURE.format(call=call)).split())
            row(title, f"{added:.0f} MB, in {show(seconds)}", goal)


def importing():
    if wanted(title := "`import verosim`, after NumPy"):
        code = "import numpy, time; t = time.perf_counter(); import verosim; print(time.perf_counter() - t)"
        row(title, show(min(float(in_new_process(code)) for _ in range(5))), "50 ms")


def cluster(sorter):
    if not wanted(title := "Dask's two workers over two threads: `simulate`, 4.6e10 draws"):
        return
    from dask.distributed import Client

    def seconds(**options):
        began = time.perf_counter()
        vs.simulate(sorter, 2.3e10, seed=1, **options)
        return time.perf_counter() - began

    alone = seconds(threads=2)
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        vs.simulate(sorter, 1e6, seed=1, executor=client)
        row(title, f"{seconds(executor=client) / alone - 1:+.1%} on {show(alone)}", "+10%")


if __name__ == "__main__":
    print("| Work | verosim | Goal |\n|---|---|---|")
    exec(SETUP, models := {})
    threads(models)
    memory()
    importing()
    cluster(models["sorter"])
