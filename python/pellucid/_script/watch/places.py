"""Where in a script something happened, and how the script spells it."""

import linecache
import os
from typing import Any, NamedTuple

#: The first line and column, then the last. Columns count bytes, as in `ast`.
Span = tuple[int, int, int, int]
#: How the target of a loop or an assignment takes a value apart. None if it does not.
Unpacking = tuple["Unpacking", ...] | None
#: From a value to a part of it: "item", "key" or "field", and which.
Step = tuple[str, Any]

_LONGEST_NAME = 40


class Case(NamedTuple):
    """One alternative of a `match`."""

    #: The way to each part of the subject that it compares, and with what.
    tests: tuple[tuple[tuple[Step, ...], Any], ...]
    is_guarded: bool


class Place(NamedTuple):
    file: str
    function: str | None
    #: An operator's ufunc, or what the statement does with a value, such as "return".
    action: str
    span: Span
    #: None for a literal, which needs no name.
    operands: tuple[Span | None, ...] = ()
    receiver: Span | None = None
    unpacking: Unpacking = None
    #: Such as `a += b`.
    is_update: bool = False
    #: Its result goes to make one yes or no, as in an `if` or in `any`.
    is_tested: bool = False
    #: It is followed by a subscript that takes from so many of its result's last items.
    last_items: int = 0
    cases: tuple[Case, ...] = ()
    #: The operands that keep their value all through the loop that it is in.
    settings: tuple[Span, ...] = ()

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"

    @staticmethod
    def nowhere() -> "Place":
        return Place("", None, "", (0, 0, 0, 0))

    @property
    def indent(self) -> int:
        line = linecache.getline(self.file, self.line)
        return len(line) - len(line.lstrip())

    @property
    def line(self) -> int:
        return self.span[0]

    @property
    def code(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    @property
    def marked(self) -> tuple[int, ...]:
        """The characters of `code` that the operation takes. Empty if that is all of them."""
        line = linecache.getline(self.file, self.line).rstrip()
        indent = self.indent
        end = self.span[3] if self.span[2] == self.line else None
        marked = tuple(len(line.encode()[:at].decode(errors="ignore")) - indent for at in (self.span[1], end))
        return marked if 0 <= marked[0] < marked[1] and marked != (0, len(line) - indent) else ()

    def spelling(self, span: Span | None) -> str:
        if span is None:
            return ""
        lines = [linecache.getline(self.file, number).encode() for number in range(span[0], span[2] + 1)]
        lines[-1] = lines[-1][: span[3]]
        lines[0] = lines[0][span[1] :]
        text = " ".join(b" ".join(lines).decode(errors="ignore").split())
        return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 3]}..."
