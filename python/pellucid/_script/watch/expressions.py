"""What a NaN decides in the text of pandas' `query` and `eval`."""

import re
import sys
from types import FrameType
from typing import Any

from .events import Event, nans_of
from .flow import Flow

_COMPARISON = re.compile(r"[<>]|[!=]=|\b(in|isin|between)\b")
_QUESTION = re.compile(r"\b(isna|notna|isnull|notnull)\b|\b(\w+) *[!=]= *\2\b")
_NAME = re.compile(r"(@?)(\w+)|`([^`]*)`")


def _variables(event: Event) -> dict[str, Any]:
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename != event.place.file:
        frame = frame.f_back
    return {**frame.f_globals, **frame.f_locals} if frame else {}


def names_in(text: str) -> list[tuple[str, bool]]:
    """Each with whether it is marked as a variable."""
    found = _NAME.findall(re.sub(r"'[^']*'|\"[^\"]*\"", "", text))
    return [(name or quoted, bool(at)) for at, name, quoted in found]


def _named(event: Event, text: str) -> list[Any]:
    table, variables = event.table(event.receiver), _variables(event)
    columns = table.by_label if table else variables
    return [(variables if is_marked else columns).get(name) for name, is_marked in names_in(text)]


def decide(flow: Flow, event: Event) -> None:
    whole = event.arguments[0] if event.arguments else event.keywords.get("expr")
    for text in whole.splitlines() if isinstance(whole, str) else ():
        if event.callee.word == "eval":
            text = re.sub(r"^\s*\w+\s*=(?!=)", "", text)
        if (event.callee.word == "query" or _COMPARISON.search(text)) and not _QUESTION.search(text):
            found = map(nans_of, filter(None, map(event.operand, _named(event, text))))
            flow.ledger.stop(filter(None, found), f"decides {event.callee.name} at {event.place}")
