"""A frame of results that prints under a caption."""

import html
from typing import Any

import pandas as pd

from jaxord.report.display import NOT_MATHEMATICS

_IN_WORDS = ["estimand", "error"]
_NEGLIGIBLE = 1e-6


class Table(pd.DataFrame):  # type: ignore[misc]
    """In print, its `estimand` column is a caption and its integration `error` a footnote, if that is worth one.

    A frame that is made from it without its estimand, or from several, prints as any other does.
    """

    @property
    def _constructor(self) -> type["Table"]:
        return Table

    def __repr__(self) -> str:
        caption, numbers, notes = self._parts()
        # In a narrow terminal pandas would leave out the middle columns, where the interval is.
        with pd.option_context("display.max_columns", max(pd.get_option("display.max_columns") or 0, self.shape[1])):
            return "\n".join([*caption, repr(numbers), *notes])

    def _repr_html_(self) -> Any:
        caption, numbers, notes = self._parts()
        if (body := numbers._repr_html_()) is None:
            return None
        above, below = ("".join(f"<p>{html.escape(line)}</p>" for line in lines) for lines in (caption, notes))
        return f'<div class="{NOT_MATHEMATICS}">{above}{body}{below}</div>'

    def _parts(self) -> tuple[list[str], pd.DataFrame, list[str]]:
        if "caption" not in self.attrs or "estimand" not in list(self.columns):
            return [], pd.DataFrame(self), []
        notes = list(self.attrs.get("notes", ()))
        if "error" in self and (error := self["error"].max()) > _NEGLIGIBLE:
            notes.append(f"The integral over the random effects is accurate to {error:.1g}.")
        return [self.attrs["caption"]], pd.DataFrame(self).drop(columns=_IN_WORDS, errors="ignore"), notes
