"""Models, fits and classifiers in files. The core reads and writes the format."""

from __future__ import annotations

import contextlib
import os
from typing import Any

from verosim._base._estimate import Interval
from verosim._classify._classifier import Classifier
from verosim._core import Definition, saving
from verosim._fits._fit import Fit
from verosim._fits._fitting import ModelFit
from verosim._fits._functions import Function, FunctionFit
from verosim._models import _families
from verosim._models._model import (
    Categorical,
    Density,
    Distribution,
    Mixture,
    Model,
    ModelSpec,
    MultivariateNormal,
    make,
)
from verosim._models._simultaneous import Simultaneous
from verosim._regression._fit import RegressionFit
from verosim._saving import _classifiers, _record

MAX_BYTES = 2**28

_CLASSES: dict[str, type[ModelSpec]] = {
    "categorical": Categorical,
    "density": Density,
    "joint": Model,
    "mixture": Mixture,
    "multivariate_normal": MultivariateNormal,
    "selected": Distribution,
    "simultaneous": Simultaneous,
    "truncated": Distribution,
}


def _parts(saved: object, is_alone: bool = False) -> tuple[str, Any]:
    if isinstance(saved, ModelSpec):
        return "model", saved
    if isinstance(saved, ModelFit):
        # A classifier's fits are seldom printed, and would make it slow to save.
        intervals = saved._profiled_intervals if is_alone else saved._saved_intervals
        return "fit", (
            saved._law,
            saved._estimates,
            saved._digests,
            saved._is_weighted(),
            saved._is_incomplete(),
            [(ends, ends.method, ends.note) for ends in intervals or ()],
        )
    if isinstance(saved, FunctionFit):
        return "function_fit", (saved._function.parameters, saved._estimates)
    if isinstance(saved, RegressionFit):
        return "regression", _record.record(saved._recipe, saved._figures)
    if isinstance(saved, Classifier):
        return "classifier", _classifiers.record(saved, _parts)
    raise TypeError(
        f"save(obj, path) keeps a model, a fit or a classifier, and obj is a {type(saved).__name__}; "
        "any other result has to_dict(), and pickles"
    )


def _law(definition: Definition) -> ModelSpec:
    """Of the class that would have made it."""
    ((kind, content),) = make(ModelSpec, definition).to_dict()["law"].items()
    if kind != "family":
        return make(_CLASSES[kind], definition)
    name, *variants = content["name"].split("/")
    return make(Distribution if "shifted" in variants else getattr(_families, name), definition)


def _assembled(kind: str, content: Any) -> Any:
    if kind == "model":
        return _law(content)
    if kind == "fit":
        definition, estimates, digests, weighted, incomplete, intervals = content
        fit = ModelFit(_law(definition), estimates, digests, None)
        fit._lost = frozenset(["weighted"] * weighted + ["incomplete"] * incomplete)
        fit._saved_intervals = [Interval.of(*own) for own in intervals]
        return fit
    if kind == "function_fit":
        return FunctionFit(Function(None, content[0]), content[1])
    if kind == "regression":
        return RegressionFit(*_record.restore(content), None)
    return _classifiers.restore(content, _assembled)


def _replace(path: str, content: bytes) -> None:
    """Whatever happens, `path` holds either what it held or all of `content`."""
    target = os.path.realpath(path)
    if os.path.exists(target) and not os.path.isfile(target):
        raise ValueError(f"cannot save to {path!r}: it is a folder or a device, not a file")
    draft = os.path.join(os.path.dirname(target), f".verosim-{os.urandom(8).hex()}")
    try:
        # A rename asks only the folder's permission, so the file's own is asked first.
        with contextlib.suppress(FileNotFoundError):
            os.close(os.open(target, os.O_WRONLY))
        with open(draft, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                os.chmod(draft, os.stat(target).st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)


def save(obj: ModelSpec | Fit | Classifier, path: str | os.PathLike[str]) -> None:
    """Writes a model, a fit (without its data) or a classifier as JSON, exact to the bit.

    An earlier file of that name is replaced only once the new one is complete, and never if it is read-only.

    >>> vs.save(vs.Normal(mu=65), "model.json")
    >>> vs.load("model.json")
    Normal(mu=65)
    """
    content = saving.write(_parts(obj, is_alone=True)) + b"\n"
    if len(content) > MAX_BYTES:
        raise ValueError(f"the file would have {len(content):,} bytes, and load takes up to {MAX_BYTES:,}")
    _replace(os.fsdecode(path), content)


def load(path: str | os.PathLike[str]) -> Any:
    """Reads what `save` wrote, in this release or an earlier one. It runs no code from the file.

    A file that is cut off, damaged, foreign or of a newer format raises `ValueError`.

    >>> vs.save(vs.Classifier(vs.Normal(0, 1), vs.Normal(4, 1)), "sorter.json")
    >>> vs.load("sorter.json").predict([1.0, 3.0])
    array([ True, False])
    """
    name = os.fsdecode(path)
    with open(name, "rb") as file:
        content = file.read(MAX_BYTES + 1)
    try:
        if len(content) > MAX_BYTES:
            raise ValueError(f"it has more than the {MAX_BYTES:,} bytes that save can write")
        return _assembled(*saving.read(content))
    except ValueError as error:
        raise ValueError(f"cannot load {name!r}: {error!s:.500}") from None
