"""Which NaNs a `match` statement compares with the values in its patterns."""

import ast
import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

from .places import Case, Step
from .records import is_number

_MOST_ALTERNATIVES = 64
_ABSENT = object()


def _tests_of(pattern: ast.pattern, path: tuple[Step, ...]) -> list[list[tuple[tuple[Step, ...], Any]]]:
    """For each alternative, its paths and their values. `...` stands for one that is not a literal."""
    inner: list[tuple[Step, ast.pattern]]
    match pattern:
        case ast.MatchValue(value):
            return [[(path, ... if isinstance(value, ast.Attribute) else ast.literal_eval(value))]]
        case ast.MatchSingleton(constant):
            return [[(path, constant)]]
        case ast.MatchAs(ast.pattern() as named):
            return _tests_of(named, path)
        case ast.MatchOr(choices):
            return [tests for each in choices for tests in _tests_of(each, path)]
        case ast.MatchSequence(items):
            star = next((at for at, each in enumerate(items) if isinstance(each, ast.MatchStar)), len(items))
            inner = [(("item", at - len(items) * (at > star)), each) for at, each in enumerate(items)]
        case ast.MatchMapping(keys, items):
            pairs = zip(keys, items, strict=True)
            inner = [(("key", key.value), each) for key, each in pairs if isinstance(key, ast.Constant)]
        case ast.MatchClass(_, items, names, named_items):
            inner = [(("field", at), each) for at, each in enumerate(items)]
            inner += [(("field", name), each) for name, each in zip(names, named_items, strict=True)]
        case _:
            return [[]]
    ways = itertools.product(*(_tests_of(each, (*path, step)) for step, each in inner))
    return [list(itertools.chain(*way)) for way in itertools.islice(ways, _MOST_ALTERNATIVES)]


def cases_of(statement: ast.Match) -> tuple[Case, ...]:
    """Those that compare something."""
    return tuple(
        Case(tuple(tests), case.guard is not None)
        for case in statement.cases
        for tests in _tests_of(case.pattern, ())
        if tests
    )


def _followed(value: Any, path: tuple[Step, ...]) -> Any:
    """It runs none of the script's own code."""
    for kind, key in path:
        if kind == "item" and isinstance(value, list | tuple) and -len(value) <= key < len(value):
            value = value[key]
        elif kind == "key" and isinstance(value, dict):
            value = dict.get(value, key, _ABSENT)
        elif kind == "field" and (dataclasses.is_dataclass(value) or isinstance(value, tuple)):
            fields = dict(enumerate(getattr(type(value), "__match_args__", ())))
            name = str(fields.get(key, key))
            value = getattr(value, name) if name in fields.values() else _ABSENT
        elif not (kind == "field" and key == 0 and is_number(value)):  # As in `case float(0)`.
            return _ABSENT
    return value


def compared_by(subject: Any, cases: tuple[Case, ...]) -> Iterator[Any]:
    """The NaNs of each case that no other difference settles, until one matches."""
    for case in cases:
        nans, is_sure = [], not case.is_guarded
        for path, wanted in case.tests:
            value = _followed(subject, path)
            if is_number(value) and value != value:
                if isinstance(wanted, str | bytes | bool | None):
                    break
                nans.append(value)
            elif wanted is ... or not (is_number(value) or isinstance(value, int | str | bytes | None)):
                is_sure = False
                if value is _ABSENT:
                    break
            elif value != wanted:
                break
        else:
            yield from nans
            if is_sure:
                return
