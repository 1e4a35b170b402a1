"""Which of the NaNs from a method of pandas come from arithmetic, and so are no missing values."""

import re
from typing import Any

import numpy as np

from .events import Event, Operand
from .values import Table, is_inexact, package_of, plain

_CORRELATING = ("corr", "corrwith", "cov")


def works_by_element(event: Event) -> bool:
    """As `apply(np.log)`, `transform("log")` and `eval("a / b")` do."""
    word, first = event.callee.word, event.arguments[0] if event.arguments else None
    if word == "eval":  # A call in the expression, such as `shift`, may make gaps.
        return re.search(r"\.\w+\(", str(first)) is None
    function = getattr(np, first, None) if isinstance(first, str) else first
    return word in ("apply", "map", "transform", "pipe") and isinstance(function, np.ufunc)


def _applies_scipy(event: Event) -> bool:
    function = event.arguments[0] if event.arguments else None
    return event.callee.word in ("apply", "transform", "agg", "aggregate") and package_of(function) == "scipy"


def may_give_birth(event: Event) -> bool:
    is_listed = event.callee.word in (*_CORRELATING, "eval", "pct_change")
    return is_listed or works_by_element(event) or _applies_scipy(event)


def _zeros_after_zeros(event: Event, result: Table, at: int) -> Any:
    if event.receiver is None or event.keywords.get("freq") is not None:
        return False
    periods = event.arguments[0] if event.arguments else event.keywords.get("periods", 1)
    pair = [Table.of(event.receiver.shift(each)) for each in (0, periods)]
    return all(each and each.labels == result.labels for each in pair) and np.logical_and(
        *(plain(each.columns[at]) == 0 for each in pair if each)
    )


def _beyond_gaps(event: Event, result: Table, sources: list[Operand]) -> Any:
    """For a function that is applied to each column or group: the rows that no gap accounts for."""
    gappy = [gaps for each in sources if (gaps := np.isnan(each.values)).any()]
    if not gappy:
        return bool(sources)
    gaps, skips = np.any(gappy, axis=0), event.keywords.get("nan_policy") == "omit"
    keeps_rows = len(result.index) == len(gaps) and result.index.equals(
        getattr(event.receiver, "obj", event.receiver).index
    )
    if skips and keeps_rows:
        return ~gaps
    if not hasattr(type(event.receiver), "ngroup"):
        return False
    groups = event.receiver.ngroup().to_numpy()
    sound = np.unique(groups[~gaps]) if skips else np.setdiff1d(groups, groups[gaps])
    if keeps_rows:
        return np.isin(groups, sound)
    return len(result.index) == event.receiver.ngroups and np.isin(np.arange(len(result.index)), sound)


def _lacks_variance(event: Event, result: Table, at: int) -> Any:
    """Where a correlation had data enough."""
    tables = list(filter(None, map(event.table, event.values)))
    pairs = [pair for table in tables for pair in zip(table.labels, table.columns, strict=True)]
    gappy = [(label, np.isnan(column)) for label, column in pairs if is_inexact(column)]
    gappy = [(label, gaps) for label, gaps in gappy if gaps.any()]
    if not hasattr(event.receiver, "obj"):  # A column of next to nothing but gaps has no correlation.
        empty = [label for label, gaps in gappy if (~gaps).sum() < 2]
        return ~result.index.isin(empty) & (result.labels[at] not in empty)
    if type(event.receiver).__name__.endswith("GroupBy"):
        return not gappy and event.callee.word == "corr" and not hasattr(event.receiver, "window")
    window, rows = getattr(event.receiver, "window", None), len(result.index)
    if not result.is_series or type(window) is not int or event.receiver.center:
        return False
    if not all(table.index.equals(result.index) for table in tables):
        return False
    gaps = np.any([np.zeros(rows, bool), *(gaps for _, gaps in gappy)], axis=0)
    return np.convolve(~gaps, np.ones(window))[:rows] == window


def new_nans(event: Event, result: Table, at: int, sources: list[Operand]) -> Any:
    """Where a NaN in this column of the result is new. `sources` are the columns that it may come from."""
    if event.callee.word == "pct_change":
        return _zeros_after_zeros(event, result, at)
    if _applies_scipy(event):
        return _beyond_gaps(event, result, sources)
    if event.callee.word in _CORRELATING:
        return _lacks_variance(event, result, at)
    return works_by_element(event)
