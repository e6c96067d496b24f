"""A regression as the core takes it. The arrays are the user's own wherever they can be."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from verosim._data._labels import Codes
from verosim._data._tables import Floats

NO_COLUMN = 2**32 - 1


class Block(NamedTuple):
    """Columns of which at most one is non-zero in a row: `values` (or 1) stands in `columns[code]`."""

    values: Floats | None
    codes: Codes | None
    columns: list[int]


class Design(NamedTuple):
    rows: int
    names: list[str]
    blocks: list[Block]

    def only(self, j: int) -> Design:
        """Column `j` alone."""
        block = next(block for block in self.blocks if j in block.columns)
        columns = [0 if column == j else NO_COLUMN for column in block.columns]
        return Design(self.rows, [self.names[j]], [block._replace(columns=columns)])

    def by_level(self, codes: Codes, levels: int) -> Design:
        """A copy of these columns for each level, zero outside that level's rows."""
        width, blocks = len(self.names), []
        for values, own, columns in self.blocks:
            both = codes if own is None else own + codes * np.uint32(len(columns))
            moved = np.minimum(np.add.outer(np.arange(levels) * width, columns), NO_COLUMN)
            blocks.append(Block(values, both, moved.ravel().tolist()))
        return Design(self.rows, self.names * levels, blocks)


def beside(designs: list[Design]) -> Design:
    """The columns of all `designs`."""
    joined = Design(designs[0].rows, [], [])
    for _, names, blocks in designs:
        first = len(joined.names)
        joined.blocks.extend(
            b._replace(columns=[min(c + first, NO_COLUMN) for c in b.columns]) for b in blocks
        )
        joined.names.extend(names)
    return joined


class Grouping(NamedTuple):
    name: str
    codes: Codes
    levels: int
    terms: list[Design]


class Problem(NamedTuple):
    family: str
    response_name: str
    response: Floats
    trials: Floats | None
    offset: Floats | None
    design: Design
    groupings: list[Grouping]
    reml: bool
