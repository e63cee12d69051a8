"""Columns whose names Python cannot read, such as `pain score`, exposure.time or class.

While a formula is parsed, each stands behind a placeholder, so nothing in a name is ever read as syntax.
"""

import keyword
import re
from collections.abc import Iterable
from typing import Any

STRING = r"""'[^']*'|"[^"]*\""""
_STRING_OR_NAME = re.compile(rf"{STRING}|`(?P<quoted>[^`]*)`|(?<![\w.])(?P<bare>[^\W\d][\w.]*)(?![\w.(])")
_PLACEHOLDER = re.compile(r"_quoted_(\d+)_")


class Names:
    def __init__(self, columns: Iterable[Any] = ()) -> None:
        """`columns` are the names that are recognised without backticks."""
        self._columns = {name for name in columns if isinstance(name, str)} - {"True", "False", "None"}
        self._hidden: list[str] = []

    def hide(self, text: str) -> str:
        def placeholder(match: re.Match[str]) -> str:
            name = match["bare"] if match["bare"] in self._columns else match["quoted"]
            if name is None:
                return match[0]
            if name.isidentifier() and not keyword.iskeyword(name):
                return name
            if name not in self._hidden:
                self._hidden.append(name)
            return f"_quoted_{self._hidden.index(name)}_"

        return _STRING_OR_NAME.sub(placeholder, text)

    def restore(self, text: str, quote: str = "`") -> str:
        def name(match: re.Match[str]) -> str:
            known = int(match[1]) < len(self._hidden)
            return f"{quote}{self._hidden[int(match[1])]}{quote}" if known else match[0]

        return _PLACEHOLDER.sub(name, text)
