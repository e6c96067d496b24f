"""Times verosim beside its peers in one run, and prints a Markdown table."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Mapping

BATCH_SECONDS = 0.01
ROUNDS = 5


def best_time(call: Callable[[], object]) -> float:
    """Seconds for one call: the best of several batches, after one that compiles and warms."""
    call()
    began = time.perf_counter()
    call()
    best = time.perf_counter() - began
    repeats = max(1, int(BATCH_SECONDS / best))
    for _ in range(ROUNDS if best < 0.3 else 0):
        began = time.perf_counter()
        for _ in range(repeats):
            call()
        best = min(best, (time.perf_counter() - began) / repeats)
    return best


def show(seconds: float) -> str:
    unit, size = next(
        (u, s) for u, s in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6), ("ns", 0.0)) if seconds >= s
    )
    return f"{float(f'{seconds / (size or 1e-9):.3g}'):g} {unit}"


def wanted(work: str) -> bool:
    """Words on the command line pick the rows to run."""
    return not sys.argv[1:] or any(word in work for word in sys.argv[1:])


def header() -> None:
    print("| Work | verosim | Fastest peer | Ratio | Goal |\n|---|---|---|---|---|")


def race(
    work: str,
    ours: Callable[[], object],
    peers: Mapping[str, Callable[[], object]],
    goal: float,
    share: float = 1.0,
) -> None:
    """Prints one row. `share` is the part of the work that a slow peer is timed on."""
    if not wanted(work):
        return
    times = {}
    for name, call in {"verosim": ours, **peers}.items():
        # Thread pools spin for a while after their work, and would slow whoever comes next.
        time.sleep(0.05)
        times[name] = best_time(call)
    own = times.pop("verosim")
    name = min(times, key=times.__getitem__)
    theirs = times[name] / share
    missed = "" if theirs / own >= goal else " (missed)"
    print(
        f"| {work} | {show(own)} | {name}: {show(theirs)} | {theirs / own:.3g}x | {goal:g}x{missed} |",
        flush=True,
    )
