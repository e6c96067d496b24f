"""Minimisation and fits of plain Python functions."""

from __future__ import annotations

import math
import pickle
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from verosim import _core
from verosim._base._errors import DataError, ModelError
from verosim._base._result import Plottable, Report, cell
from verosim._base._run import Options, choice, whole
from verosim._data._tables import Floats, floats
from verosim._fits._fit import EstimatedFit, Fit
from verosim._fits._questions import Answer, Party, Question
from verosim._models._expression import number
from verosim._models._model import named_numbers

if TYPE_CHECKING:
    from matplotlib.animation import FuncAnimation

MAX_VARIABLES = 2000


def _limits(name: str, pair: Any, start: float) -> tuple[float, float]:
    if pair is not None and not (hasattr(pair, "__len__") and len(pair) == 2):
        raise ValueError(
            f"the bounds of {name} are {pair!r}; they must be a pair (lower, upper), with None for open"
        )
    ends = zip((None, None) if pair is None else pair, (-math.inf, math.inf), strict=True)
    lower, upper = (far if end is None else number(end, f"a bound of {name}") for end, far in ends)
    if not (math.isfinite(start) and lower <= start <= upper):
        raise ValueError(
            f"the start of {name} is {start:g}; it must be finite and within its bounds "
            f"({lower:g}, {upper:g})"
        )
    return lower, upper


def _check_count(count: int, what: str) -> None:
    if not 0 < count <= MAX_VARIABLES:
        raise ValueError(f"{what} has {count} values; it must have from 1 to {MAX_VARIABLES}")


class Trace(Plottable):
    """Every point `x` that a search tried, in order, and the value `fun` there.

    >>> trace = vs.minimize(lambda x: x[0] ** 2, [1.0], trace=True).trace
    >>> trace[0]
    (array([1.]), 1.0)
    """

    _fields = ("x", "fun")

    def __init__(self, x: Floats, fun: Floats) -> None:
        self.x, self.fun = x, fun

    def __len__(self) -> int:
        return len(self.fun)

    def __getitem__(self, step: int) -> tuple[Floats, float]:
        return self.x[step], float(self.fun[step])

    def animate(
        self, curve: Callable[[Floats, Floats], Any], x: Any, y: Any, frames: int | None = None
    ) -> FuncAnimation:
        """Animates `curve(x, point)` over the data `x`, `y`, at every point tried or `frames` of them.

        >>> trace = vs.minimize(lambda p: (p[0] - 2) ** 2, [0.0], trace=True).trace
        >>> movie = trace.animate(lambda x, p: p[0] * x, [1, 2], [2, 4], frames=3)
        >>> movie.save("steps.gif", writer="pillow")
        """
        from verosim._plot import animate

        return animate(self, curve, x, y, frames)

    def _report(self) -> Report:
        steps = range(0, len(self), len(self) // 10 + 1)
        rows = [[step, self.fun[step], ", ".join(map(cell, self.x[step, :8]))] for step in steps]
        return Report(f"{len(self):,} points tried", ["step", "value", "point"], rows)


class Minimum(Plottable):
    """The best point `x` and its value `fun`, after `nfev` evaluations.

    `success` is true only if a check around it found nothing better; `message` says why not.

    >>> vs.minimize(lambda x: -x[0], [1.0]).message
    'the function has no minimum: it keeps falling'
    """

    _fields = ("x", "fun", "nfev", "success", "message", "trace")

    def __init__(self, x: Floats, fun: float, nfev: int, failure: str | None, trace: Trace | None) -> None:
        self.x, self.fun, self.nfev, self.trace = x, fun, nfev, trace
        self.success, self.message = failure is None, failure or "a minimum was found and checked"

    def _report(self) -> Report:
        rows = [[f"x[{i}]", cell(x, 8)] for i, x in enumerate(self.x)]
        title = f"{self.message.capitalize()} ({self.nfev:,} evaluations)"
        return Report(title, (), [*rows, ["value", cell(self.fun, 10)]])


def minimize(
    f: Callable[[Floats], Any], x0: Any, method: str = "nelder-mead", bounds: Any = None, trace: bool = False
) -> Minimum:
    """Minimises a function of an array, by "nelder-mead" or "bfgs".

    `bounds` holds a pair for each variable, with None for an open side; the function is never called
    outside them. It may return NaN or infinity where it has no value.

    >>> vs.minimize(lambda x: (x[0] - 3) ** 2 + (x[1] + 1) ** 2, [0, 0], bounds=[(0, 2), None]).x.round(6)
    array([ 2., -1.])
    """
    array = floats(x0, "x0")
    if array.ndim > 1:
        raise ValueError(f"x0 has shape {array.shape}; it must be one-dimensional")
    start = array.ravel().tolist()
    _check_count(len(start), "x0")
    if bounds is not None and not (hasattr(bounds, "__len__") and len(bounds) == len(start)):
        raise ValueError(f"bounds must hold a pair (lower, upper) for each of the {len(start)} variables")
    limits = [_limits(f"x[{i}]", None if bounds is None else bounds[i], x) for i, x in enumerate(start)]
    x, fun, nfev, failure, steps = _core.minimize(
        f, start, choice("method", method, ("nelder-mead", "bfgs")), limits, bool(trace)
    )
    steps = steps.reshape(-1, len(start) + 1)
    return Minimum(x, fun, nfev, failure, Trace(steps[:, :-1], steps[:, -1]) if trace else None)


class Function(NamedTuple):
    nll: Callable[..., Any] | None
    # Each parameter's name and bounds.
    parameters: list[tuple[str, float, float]]


class FunctionFit(EstimatedFit):
    """The fit of a Python function. A saved one goes without the function."""

    def __init__(self, function: Function, estimates: _core.Estimates) -> None:
        super().__init__([name for name, *_ in function.parameters], estimates)
        self._function, self.dof = function, len(function.parameters)

    @property
    def model(self) -> Any:
        """Refused: a function is not a model.

        >>> vs.mle(lambda a: a * a, {"a": 1}).model
        Traceback (most recent call last):
        verosim.ModelError: this needs a model to draw from, and this fit has none; write one and use vs.fit
        """
        self._refuse_sampling("this")

    def __getstate__(self) -> dict[str, Any]:
        try:
            pickle.dumps(self._function)
        except (pickle.PicklingError, AttributeError, TypeError):
            # A lambda cannot travel, but the figures can.
            return {**vars(self), "_function": self._function._replace(nll=None)}
        return vars(self)

    def _name(self) -> str:
        return f"a function of {', '.join(self.params)}"

    def _nll(self) -> Callable[..., Any]:
        if self._function.nll is None:
            raise ModelError("this needs the function, which a saved or pickled fit has lost; run mle again")
        return self._function.nll

    def _ask(self, question: Question, options: Options) -> Answer:
        self._nll()
        with np.errstate(all="ignore"):
            return _core.mle_profile(self._function, self._estimates, question)

    def _aligned(self, others: Sequence[Self]) -> tuple[Sequence[Self], list[str]]:
        for other in others:
            if self.n and other.n and other.n != self.n:
                raise DataError(
                    f"the fits are of different rows: {other.n} and {self.n}; fit both to the same rows"
                )
        return others, []

    def _lack(self) -> str | None:
        return "a saved or pickled fit has lost its function" if self._function.nll is None else None

    def _party(self, other: Fit, with_rows: bool) -> Party:
        # Only the bounds of the parameters that are tested call for the function.
        tested = [ends for name, *ends in self._function.parameters if name not in other.params]
        if with_rows and self.dof > other.dof and np.isfinite(tested).any():
            self._nll()
        return super()._party(other, with_rows)._replace(function=(self._function, self._estimates))


def mle(
    nll: Callable[..., Any],
    start: Mapping[str, float],
    bounds: Mapping[str, Any] | None = None,
    n: int | None = None,
    *,
    method: str = "auto",
) -> FunctionFit:
    """The fit of any function that takes the parameters by keyword and returns -log L.

    `bounds` maps names to pairs. `n`, the number of observations, is needed only for BIC. The errors
    come from a numerical Hessian. `method` may be "bfgs" or "nelder-mead"; by default it is the first
    and then, if need be, the second.

    >>> fit = vs.mle(lambda p: -57 * np.log(p) - 43 * np.log(1 - p), {"p": 0.5}, {"p": (0, 1)})
    >>> round(fit.params["p"], 6), round(fit.errors["p"], 6)
    (0.57, 0.049508)
    """
    starts, bounds = dict(named_numbers(start, "start")), bounds or {}
    _check_count(len(starts), "start")
    if not isinstance(bounds, Mapping) or bounds.keys() - starts.keys():
        raise ValueError(
            f"bounds is {bounds!r}; it must be a dict with names from start ({', '.join(starts)})"
        )
    function = Function(
        nll, [(name, *_limits(repr(name), bounds.get(name), x)) for name, x in starts.items()]
    )
    size = 0 if n is None else whole("n", n, 1, 2**53)
    with np.errstate(all="ignore"):
        estimates = _core.mle(
            function, list(starts.values()), choice("method", method, ("auto", "bfgs", "nelder-mead")), size
        )
    return FunctionFit(function, estimates)
