"""Whether two models give likelihoods of the same thing."""

from __future__ import annotations

from verosim import _core
from verosim._base._errors import ModelError
from verosim._models._model import ModelSpec
from verosim._models._simultaneous import Simultaneous


def _extended(law: ModelSpec) -> set[str]:
    """The parts whose rows it counts. A model that has no parts is one with no name."""
    parts = law.parts if isinstance(law, Simultaneous) else {"": law}
    return {name for name, own in parts.items() if _core.Traits(own).is_extended}


def check_comparable(a: ModelSpec, b: ModelSpec) -> None:
    """Refuses two models whose likelihoods are not of the same thing."""
    ours, theirs = (
        {name: law._is_discrete(c) for c, name in enumerate(law._columns[: law._modelled])} for law in (a, b)
    )
    if ours.keys() != theirs.keys() and not (len(ours) == len(theirs) == 1):
        raise ModelError(f"the fits model different columns: {list(ours)} and {list(theirs)}")
    if sorted(ours.values()) != sorted(theirs.values()) or any(
        ours[name] != theirs[name] for name in ours.keys() & theirs.keys()
    ):
        raise ModelError(
            "one model is discrete where the other is continuous; a mass and a density cannot be compared"
        )
    if _extended(a) != _extended(b):
        raise ModelError(
            "one model is extended and the other is not; only one of the likelihoods counts the rows"
        )
    if sorted(a.to_dict()["constraints"], key=str) != sorted(b.to_dict()["constraints"], key=str):
        raise ModelError(
            "the fits have different constraints, which are part of their data; give both the same"
        )
