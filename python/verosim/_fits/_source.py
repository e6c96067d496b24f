"""What a fit was made from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from verosim import _core
from verosim._data._observed import Observed
from verosim._models._model import ModelSpec


class Source(NamedTuple):
    """All that the core needs to go back to a fit."""

    law: ModelSpec
    estimates: _core.Estimates
    observed: Observed
    digests: list[int]
    start: Sequence[tuple[str, float]]
