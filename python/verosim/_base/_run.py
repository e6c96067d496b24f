"""What long calls share: seeds, counts, progress bars and executors."""

from __future__ import annotations

import numbers
import os
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from verosim import _core

if TYPE_CHECKING:
    from concurrent.futures import Executor

Seed: TypeAlias = "int | np.random.Generator | None"
Progress: TypeAlias = bool | Callable[[int, int], object] | None
Options: TypeAlias = "tuple[int | None, Executor | None, Progress]"

# An encoded job, and the start and the stop of a range of its units.
Task: TypeAlias = tuple[bytes, int, int]

QUIET_SECONDS = 2.0
POLL_SECONDS = 0.1


def resolve_seed(seed: Seed) -> int:
    """The integer that `seed` stands for; a fresh one for None."""
    if seed is None:
        return int.from_bytes(os.urandom(8)) >> 1
    if isinstance(seed, int | np.integer):
        if 0 <= seed < 2**64:
            return int(seed)
    elif isinstance(seed, np.random.Generator):
        return int(seed.integers(2**63))
    raise ValueError(f"seed is {seed!r}; it must be a whole number from 0 to 2**64 - 1, a Generator or None")


def whole(name: str, value: Any, low: int, high: float) -> int:
    """`value` as an int. Floats such as 1e7 count, since people write sizes so."""
    is_number = type(value) is int or (isinstance(value, numbers.Real) and not isinstance(value, bool))
    if is_number and low <= value <= high and value == int(value):
        return int(value)
    raise ValueError(f"{name} is {value!r}; it must be a whole number from {low} to {int(high):,}")


def choice(name: str, value: Any, allowed: tuple[str, ...]) -> str:
    if isinstance(value, str) and value in allowed:
        return value
    raise ValueError(f"{name} is {value!r}; it must be one of {', '.join(map(repr, allowed))}")


def check_executor(executor: object) -> None:
    if not hasattr(executor, "submit"):
        raise TypeError(
            f"executor is {executor!r}; it must be a concurrent.futures.Executor or a Dask Client"
        )


def _run_task(job: bytes, start: int, stop: int, threads: int | None, call: bytes) -> bytes:
    """`call` sets this call's tasks apart. Dask takes tasks of equal arguments for one and the same."""
    # The executor decides how many tasks share a machine, so a task takes one thread unless told.
    return _core.run_units(job, start, stop, (threads or 1, None, False))


def _is_watched() -> bool:
    """Whether someone may be looking at stderr. A logger that stands in for it may only have `write`."""
    try:
        return "ipykernel" in sys.modules or sys.stderr.isatty()
    except (AttributeError, ValueError, OSError):
        return False


class Monitor:
    """The Python side of a call that has lasted. The core makes one and reports to it."""

    def __init__(self, progress: Progress) -> None:
        self._callback = progress if callable(progress) else None
        is_asked = _is_watched() if progress is None else bool(progress) and not callable(progress)
        self._wanted = is_asked and sys.stderr is not None
        self._show_at = time.monotonic() + (QUIET_SECONDS if progress is None else 0.0)
        self._bar: Any = None
        self._total = 0

    def update(self, done: int, total: int) -> None:
        if total == 0:
            return
        self._total = total
        if self._callback is not None:
            self._callback(done, total)
        if self._wanted and time.monotonic() >= self._show_at:
            if self._bar is None:
                from tqdm.auto import tqdm

                layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
                self._bar = tqdm(total=total, initial=done, leave=False, bar_format=layout)
            if total != self._bar.total or done < self._bar.n:
                self._bar.reset(total)
            self._bar.update(done - self._bar.n)

    def close(self, finished: bool) -> None:
        if finished:
            self.update(self._total, self._total)
        if self._bar is not None:
            self._bar.close()

    def scatter(self, executor: Any, tasks: list[Task], threads: int | None) -> list[bytes]:
        """Runs the tasks, and returns their results in order."""
        from concurrent.futures import wait

        if hasattr(executor, "get_executor"):
            executor = executor.get_executor()
        # The tasks of a Dask client that is closed stay pending for ever.
        client = getattr(executor, "_client", None)
        call, futures, results = os.urandom(16), [], list[bytes]()
        try:
            for task in tasks:
                futures.append(executor.submit(_run_task, *task, threads, call))
            for future in futures:
                # `wait` alone never hears of a task that a pool cancelled as it shut down.
                while not future.done() and getattr(client, "status", "running") == "running":
                    self.update(len(results), len(tasks))
                    wait([future], timeout=POLL_SECONDS)
                if future.cancelled() or not future.done():
                    raise RuntimeError("the executor was shut down, or cancelled a task")
                results.append(future.result())
                self.update(len(results), len(tasks))
            return results
        finally:
            for future in futures:
                if not future.done():
                    future.cancel()
