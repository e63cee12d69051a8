"""One description of a result, shown as text in a terminal and as HTML in a notebook."""

import html
from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

_MOST_ROWS = 60
NOT_MATHEMATICS = "tex2jax_ignore mathjax_ignore"
"""These classes stop a notebook from reading labels such as "$5-$10" as mathematics."""


class Description(NamedTuple):
    title: str
    facts: Mapping[str, str]
    """An empty one is left out, and one may have several lines."""
    table: pd.DataFrame | None = None

    def text(self) -> str:
        width = max(map(len, self.facts), default=0) + 4
        facts = (
            f"  {name}".ljust(width) + text.replace("\n", "\n" + " " * width) for name, text in self._shown_facts()
        )
        table = [] if self.table is None else ["", _as_text(self.table).to_string()]
        return "\n".join([self.title, *facts, *table])

    def html(self) -> str:
        cell = 'style="text-align: left; vertical-align: top; white-space: pre-line"'
        facts = "".join(
            f"<tr><th {cell}>{name}</th><td {cell}>{html.escape(text)}</td></tr>" for name, text in self._shown_facts()
        )
        table = "" if self.table is None else _as_text(self.table).to_html(border=0, escape=True)
        title = f"<p><strong>{html.escape(self.title)}</strong></p>"
        return f'<div class="{NOT_MATHEMATICS}">{title}<table>{facts}</table>{table}</div>'

    def _shown_facts(self) -> list[tuple[str, str]]:
        return [(name, text) for name, text in self.facts.items() if text]


class Described:
    """Gives a class both forms from its `_describe`."""

    def _describe(self) -> Description:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._describe().text()

    def _repr_html_(self) -> str:
        return self._describe().html()


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    """A long table keeps its last rows, where a summary has its coefficients."""
    if len(table) <= _MOST_ROWS:
        return table.apply(lambda column: column.map(lambda value: _number(column.name, value)))
    gap = pd.DataFrame("...", [f"({len(table) - _MOST_ROWS:,} more)"], table.columns)
    return pd.concat([_as_text(table[:10]), gap, _as_text(table[10 - _MOST_ROWS :])])


def _number(column: Any, value: Any) -> str:
    if pd.isna(value):
        return ""
    if column == "p":
        return "<0.0001" if value < 1e-4 else f"{value:.4f}"
    if column in ("ess_bulk", "ess_tail", "n") or isinstance(value, int) or 1000 <= abs(value) < 1e9:
        return f"{value:,.0f}"
    if column in ("z", "df"):
        return f"{value:.2f}"
    return f"{value:.3f}" if 0.1 <= abs(value) < 1000 or value == 0 else f"{value:#.3g}"
