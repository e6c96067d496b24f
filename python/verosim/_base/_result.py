"""What every result shares: it prints as a table, renders in a notebook and converts to a dict."""

from __future__ import annotations

import html
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Report(NamedTuple):
    """A result as people read it. Cells are text or numbers."""

    title: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()
    notes: Sequence[str] = ()


def cell(value: object, digits: int = 6) -> str:
    """A value as a table shows it."""
    if isinstance(value, float | np.floating):
        return "-" if value != value else f"{value:.{digits}g}"
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return f"{value:,}"
    return str(value)


def precise(value: float, error: float, least: int = 6) -> str:
    """A value with enough digits to show what its error leaves of it."""
    ratio = abs(value) / error if error > 0 else 0.0
    return cell(
        value, min(17, max(least, math.ceil(math.log10(ratio)) + 3)) if 0 < ratio < math.inf else least
    )


def probability(value: float, digits: int = 3) -> str:
    return "< 1e-300" if value < 1e-300 else cell(value, digits)


def _plain(value: Any) -> Any:
    if hasattr(value, "to_dict"):
        return value.to_dict()
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value


class Result:
    """Subclasses list their public figures in `_fields`, and describe themselves in `_report`."""

    _fields: tuple[str, ...] = ()

    def _report(self) -> Report:
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain dicts, lists, numbers and text.

        >>> vs.binomtest(57, 100).to_dict()["estimate"]
        0.57
        """
        return {name: _plain(getattr(self, name)) for name in self._fields}

    def __repr__(self) -> str:
        title, header, rows, notes = self._report()
        table = [[cell(value) for value in row] for row in ([header, *rows] if header else rows)]
        widths = [max(map(len, cells)) for cells in zip(*table, strict=True)]
        lines = [
            "  ".join(
                c.rjust(w) if i else c.ljust(w) for i, (c, w) in enumerate(zip(row, widths, strict=True))
            )
            for row in table
        ]
        return "\n".join([title, *(line.rstrip() for line in lines), *notes])

    def _repr_html_(self) -> str:
        title, header, rows, notes = self._report()

        def line(tag: str, values: Sequence[object]) -> str:
            return (
                "<tr>" + "".join(f"<{tag}>{html.escape(cell(value))}</{tag}>" for value in values) + "</tr>"
            )

        head = f"<thead>{line('th', header)}</thead>" if header else ""
        table = (
            f"<table>{head}<tbody>{''.join(line('td', row) for row in rows)}</tbody></table>" if rows else ""
        )
        below = "".join(f"<p>{html.escape(note)}</p>" for note in notes)
        # The classes keep MathJax from reading a pair of dollar signs in a name as a formula.
        opening = '<div class="tex2jax_ignore mathjax_ignore">'
        return f"{opening}<p><b>{html.escape(title)}</b></p>{table}{below}</div>"


class Plottable(Result):
    """A result worth a picture."""

    def plot(self, ax: Axes | None = None, **options: Any) -> Axes:
        """Draws it on `ax`, or on a new figure, and returns the axes. It needs the `plot` extra.

        The manual's page on plots lists each result's `kind`s and options.

        >>> vs.fit(vs.Normal(), vs.Normal(0, 1).sample(500, seed=1)).plot(kind="qq").has_data()
        True
        """
        from verosim._plot import draw

        return draw(self, ax, **options)
