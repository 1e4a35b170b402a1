"""Sends a module's operators, subscripts, calls and returns through sites that watch them.

Each operand is still evaluated once and in Python's order, and each new node has the position of the one it
replaces, so tracebacks and warnings do not change.
"""

import ast
import copy
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

from ..._sites import Site, monitor
from . import expected
from .callees import ESTIMATES, LENDING
from .matching import cases_of
from .places import Place, Span
from .syntax import (
    QUESTIONS,
    asked_about,
    is_literal,
    is_on_integers,
    is_text,
    last_items_of,
    line_of_hidden_eval,
    lists_literals,
    may_hold_values,
    name_of,
    settings_in_loops,
    span_of,
    spelled_number,
    unpacking_of,
)

_OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.Pow: "power",
    ast.FloorDiv: "floor_divide", ast.Mod: "remainder", ast.MatMult: "matmul", ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or", ast.BitXor: "bitwise_xor", ast.USub: "negative", ast.UAdd: "positive",
    ast.Invert: "invert", ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal",
    ast.LShift: "left_shift", ast.RShift: "right_shift", ast.Eq: "equal", ast.NotEq: "not_equal",
}  # fmt: skip
#: Functions that borrow an array's memory.
_BORROWING = ("memoryview", "as_ctypes", "from_buffer", "from_buffer_copy")
#: These may copy or compute values, or lend out the memory.
_ATTRIBUTES = frozenset({"T", "values", "real", "imag", "flat", "base", *LENDING, *ESTIMATES})
_ANNOTATIONS = frozenset({"annotation", "returns", "type_params", "pattern"})
_SUMMARIES = ("any", "all", "sum", "count_nonzero")
_APPLYING = ("map", "starmap", "reduce", "apply_along_axis", "fromfunction", "submit")
#: They give a bool.
_PREDICATES = (
    *QUESTIONS,
    "isinstance",
    "len",
    "any",
    "all",
    "hasattr",
    "callable",
    "startswith",
    "endswith",
)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class _Rewriter(ast.NodeTransformer):
    def __init__(
        self,
        constant: Callable[[object], ast.expr],
        file: str,
        evaluation: Callable[[Place, bool], object],
        sees_every_use: bool,
        within: Place | None,
        settings: set[Span],
    ) -> None:
        self._constant, self._file, self._sees_every_use = constant, file, sees_every_use
        self._evaluation, self._within, self._settings = evaluation, within, settings
        self._scopes: list[str] = []
        self._returns: Site | None = None
        self._is_complaining = False
        self._tested: dict[int, ast.AST] = {}
        #: The expressions whose truth is taken, those that a test for NaN stands beside, and pickled copies.
        self._truths: dict[int, ast.AST] = {}
        self._guarded: dict[int, ast.AST] = {}
        self._copied: dict[int, ast.AST] = {}
        self._cut: dict[int, tuple[ast.AST, int]] = {}

    def _site(self, action: str, node: ast.expr | ast.stmt, operands: Iterable[ast.expr] = ()) -> Site:
        spans = tuple(None if is_literal(each) else span_of(each) for each in operands)
        receiver = None
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            receiver = span_of(node.func.value)
        place = Place(self._file, ".".join(self._scopes) or None, action, span_of(node), spans, receiver)
        if self._within is not None:
            place = Place(self._within.file, f"line {node.lineno} of the text", action, self._within.span)
        last_items = self._cut.get(id(node), (node, 0))[1]
        settings = tuple(each for each in spans if each and each in self._settings)
        place = place._replace(is_tested=id(node) in self._tested, last_items=last_items, settings=settings)
        return Site(place, action)

    def _through(self, method: object, node: ast.AST, *arguments: ast.expr) -> ast.expr:
        return ast.copy_location(ast.Call(self._constant(method), list(arguments), []), node)

    def _noticed(self, action: str, node: ast.expr, target: ast.expr | None = None) -> ast.expr:
        if not may_hold_values(node) or isinstance(node, ast.Starred):
            return self._visited(node)
        site = Site(self._site(action, node).place._replace(unpacking=unpacking_of(target)), action)
        method = {"format": site.read, "test": site.test}.get(action, site.notice)
        return self._through(method, node, self._visited(node))

    def _searched(self, node: ast.expr) -> ast.expr:
        return self._noticed("search", node) if self._sees_every_use else self._visited(node)

    def _visited(self, node: ast.expr) -> ast.expr:
        visited = self.visit(node)
        assert isinstance(visited, ast.expr)
        return visited

    def _index(self, node: ast.expr) -> ast.expr:
        """Arithmetic that gives a subscript is on integers."""
        if self._sees_every_use:
            return self._visited(node)
        if isinstance(node, ast.Tuple):
            node.elts = [self._index(each) for each in node.elts]
        elif isinstance(node, ast.Slice):
            node.lower, node.upper, node.step = (
                each and self._index(each) for each in (node.lower, node.upper, node.step)
            )
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub | ast.Mult):
            node.left, node.right = self._index(node.left), self._index(node.right)
        else:
            return self._visited(node)
        return node

    def _note_tests(self, node: ast.AST) -> None:
        tested = node.value if isinstance(node, ast.Return) else getattr(node, "test", None)
        if isinstance(node, ast.Call) and name_of(node.func) in _SUMMARIES:
            tested = node
        if tested is not None and id(tested) not in self._tested:
            self._tested |= {id(each): each for each in ast.walk(tested)}

    def _note_truths(self, node: ast.AST) -> None:
        truths: list[Any] = [
            getattr(node, "test", None),
            getattr(node, "guard", None),
            *getattr(node, "ifs", ()),
        ]
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            truths = [node.operand]
        elif isinstance(node, ast.BoolOp):
            truths = node.values if id(node) in self._truths else node.values[:-1]
            asked = asked_about(node)
            for each in ast.walk(node) if asked else ():
                parts = [each.left, *each.comparators] if isinstance(each, ast.Compare) else [each]
                if any(isinstance(part, ast.expr) and ast.dump(part) in asked for part in parts):
                    self._guarded[id(each)] = each
        self._truths |= {id(each): each for each in truths if each is not None}

    def _may_be_nan(self, node: ast.AST) -> bool:
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return False
        if isinstance(node, ast.BinOp) and is_on_integers(node.op, node.left, node.right):
            return False
        is_predicate = isinstance(node, ast.Call) and name_of(node.func) in _PREDICATES
        is_bool = is_predicate or isinstance(node, ast.Compare | ast.BoolOp | ast.Constant)
        return not is_bool and id(node) not in self._guarded

    def visit(self, node: ast.AST) -> ast.AST:
        self._note_tests(node)
        is_ours = getattr(node, "is_ours", False)
        if not is_ours:
            self._note_truths(node)
        test = None
        if id(node) in self._truths and isinstance(node, ast.expr):
            written = node.orelse if is_ours and isinstance(node, ast.IfExp) else node
            test = self._site("test", node).test if self._may_be_nan(written) else None
        visited = self.generic_visit(node) if is_ours else super().visit(node)
        return self._through(test, node, visited) if test and isinstance(visited, ast.expr) else visited

    def generic_visit(self, node: ast.AST) -> ast.AST:
        kept = {name: getattr(node, name) for name in _ANNOTATIONS.intersection(node._fields)}
        vars(node).update(dict.fromkeys(kept))
        outer = self._returns
        if isinstance(node, _SCOPES):
            self._scopes.append(node.name)
            self._returns = self._site("return", node)
        super().generic_visit(node)
        if isinstance(node, _SCOPES):
            self._scopes.pop()
            self._returns = outer
        vars(node).update(kept)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if is_literal(node):
            return node
        if is_on_integers(node.op, node.left, node.right) and not self._sees_every_use:
            return self.generic_visit(node)
        site = self._site(_OPERATORS[type(node.op)], node, (node.left, node.right))
        if self._is_complaining and is_text(node.left):
            node.left, node.right = self._visited(node.left), self._noticed("complain", node.right)
            return node
        return self._through(site.operate, node, self._visited(node.left), self._visited(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if type(node.op) not in _OPERATORS or is_literal(node):
            return self.generic_visit(node)
        site = self._site(_OPERATORS[type(node.op)], node, [node.operand])
        return self._through(site.operate, node, self._visited(node.operand))

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        operands = [node.left, *node.comparators]
        if any(map(is_text, operands)) or all(isinstance(op, ast.Is | ast.IsNot) for op in node.ops):
            return self.generic_visit(node)
        if id(node) in self._guarded and not self._sees_every_use:
            return self.generic_visit(node)
        if len(node.ops) == 1 and type(node.ops[0]) in _OPERATORS:
            site = self._site(_OPERATORS[type(node.ops[0])], node, operands)
            return self._through(site.operate, node, *map(self._visited, operands))
        if isinstance(node.ops[0], ast.In | ast.NotIn):
            is_question = any(spelled_number(each) is not None for each in ast.walk(node.left))
            node.left = self._noticed("test", node.left)
            node.comparators = [
                self._searched(each) if is_question or lists_literals(each) else self._noticed("among", each)
                for each in node.comparators
            ]
        else:
            node.left, *node.comparators = (self._noticed("compare", each) for each in operands)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        site = self._site("subscript", node, [node.value])
        if count := last_items_of(node.slice):
            self._cut[id(node.value)] = node.value, count
        node.value, node.slice = self._visited(node.value), self._index(node.slice)
        if isinstance(node.ctx, ast.Load):
            return self._through(site.load, node, node.value, node.slice)
        if isinstance(node.ctx, ast.Store):
            node.value = self._through(site.target, node, node.value)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if node.attr not in _ATTRIBUTES:
            return self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            node.value = self._searched(node.value)
            return node
        site = self._site("attribute", node, [node.value])
        owner = self._noticed("lend", node.value) if node.attr in LENDING else self._visited(node.value)
        return self._through(site.attribute, node, owner, ast.Constant(node.attr))

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        target = node.target
        if (
            isinstance(target, ast.Name)
            and is_on_integers(node.op, target, node.value)
            and not self._sees_every_use
        ):
            return self.generic_visit(node)
        name = _OPERATORS[type(node.op)]
        site = Site(self._site(name, node, (target, node.value)).place._replace(is_update=True), name)
        if isinstance(target, ast.Subscript):
            target.slice = self._index(target.slice)
        node.value = self._visited(node.value)
        if not isinstance(target, ast.Name):
            target.value = self._visited(target.value)
        if isinstance(target, ast.Name):
            old = ast.copy_location(ast.Name(target.id, ast.Load()), target)
            return ast.copy_location(
                ast.Assign([target], self._through(site.update, node, old, node.value)), node
            )
        target.value = self._through(site.updated, target, target.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function = node.func
        if isinstance(function, ast.Name) and function.id in ("range", "len", "isinstance", "super"):
            node.args = [
                self._index(each) if function.id == "range" else self._visited(each) for each in node.args
            ]
            return node
        is_spread = any(isinstance(each, ast.Starred) for each in node.args)
        action = "complain" if self._is_complaining else "copy" if id(node) in self._copied else "call"
        # The site of `map(f, a)` is that of the calls to `f` too.
        has_own_operands = not is_spread and name_of(function) not in _APPLYING
        site = self._site(action, node, node.args if has_own_operands else ())
        if name_of(function) == "loads" and node.args:
            self._copied[id(node.args[0])] = node.args[0]
        lends = name_of(function) in _BORROWING
        node.args = [self._noticed("lend", each) if lends else self._visited(each) for each in node.args]
        if isinstance(function, ast.Name) and function.id in ("eval", "exec") and node.args and not is_spread:
            evaluation = self._evaluation(site.place, self._sees_every_use)
            node.args[0] = self._through(evaluation, node, copy.copy(function), node.args[0])
        for keyword in node.keywords:
            keyword.value = self._visited(keyword.value)
        if isinstance(function, ast.Attribute):
            function.value = self._visited(function.value)
            is_method_call = not is_spread and all(keyword.arg for keyword in node.keywords)
            if is_method_call and function.end_lineno and function.end_lineno != node.lineno:
                # Python puts a method's call on the line of its name.
                node.lineno = function.end_lineno
                node.col_offset = max(0, (function.end_col_offset or 0) - len(function.attr))
                site = Site(site.place._replace(span=span_of(node)), "")
        else:
            function = self._visited(function)
        node.func = self._through(site.callee, node, function)
        return node

    def visit_Match(self, node: ast.Match) -> ast.AST:
        site = Site(self._site("match", node.subject).place._replace(cases=cases_of(node)), "match")
        self.generic_visit(node)
        if site.place.cases:
            node.subject = self._through(site.notice, node.subject, node.subject)
        return node

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.AST:
        node.value = self._noticed("complain" if self._is_complaining else "format", node.value)
        return node

    def visit_Starred(self, node: ast.Starred) -> ast.AST:
        node.value = (
            self._noticed("iterate", node.value)
            if isinstance(node.ctx, ast.Load)
            else self._visited(node.value)
        )
        return node

    def visit_For(self, node: ast.For | ast.comprehension) -> ast.AST:
        source, node.iter = node.iter, ast.Constant(None)
        self.generic_visit(node)
        node.iter = self._noticed("iterate", source, node.target)
        return node

    visit_comprehension = visit_For

    def visit_YieldFrom(self, node: ast.YieldFrom) -> ast.AST:
        node.value = self._noticed("iterate", node.value)
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        target = node.targets[0]
        is_nested = any(each is not None for each in unpacking_of(target) or ())
        is_written_out = isinstance(node.value, ast.Tuple) and not is_nested
        if len(node.targets) > 1 or unpacking_of(target) is None or is_written_out:
            return self.generic_visit(node)
        node.value, node.targets = self._noticed("unpack", node.value, target), [self._visited(target)]
        return node

    def visit_Return(self, node: ast.Return) -> ast.AST:
        if node.value is not None and self._returns is not None:
            node.value = self._through(self._returns.leave, node, self._visited(node.value))
        return node

    def visit_Yield(self, node: ast.Yield) -> ast.AST:
        if node.value is not None:
            node.value = self._through(
                self._site("return", node).leave, node.value, self._visited(node.value)
            )
        return node

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.AST:
        site = self._site("return", node)
        self.generic_visit(node)
        if isinstance(node.elt, ast.Starred):  # From Python 3.15.
            node.elt.value = self._through(site.leave, node.elt, node.elt.value)
        else:
            node.elt = self._through(site.leave, node.elt, node.elt)
        return node

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        site = self._site("return", node)
        self.generic_visit(node)
        node.body = self._through(site.leave, node.body, node.body)
        return node

    def _complaint(self, node: ast.expr | None) -> ast.expr | None:
        """A value in an exception's message must not turn that exception into another."""
        self._is_complaining = True
        node = node and self._visited(node)
        self._is_complaining = False
        return node

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        node.exc = self._complaint(node.exc)
        return node

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        written = getattr(node.test, "orelse", None) if getattr(node.test, "is_ours", False) else node.test
        if sys.version_info < (3, 12) and isinstance(written, ast.Compare):
            ast.copy_location(node, written)  # Its traceback marks a comparison, and would not mark a call.
        node.test, node.msg = self._visited(node.test), self._complaint(node.msg)
        return node

    def visit_Try(self, node: ast.Try | ast.With) -> ast.AST:
        expected.note_block(self._file, node)
        return self.generic_visit(node)

    visit_With = visit_Try

    def visit_Interactive(self, node: ast.Interactive) -> ast.AST:
        """A notebook shows the value of a cell's last expression."""
        last = node.body[-1]
        if not isinstance(last, ast.Expr):
            return self.generic_visit(node)
        node.body.pop()
        self.generic_visit(node)
        node.body.append(ast.copy_location(ast.Expr(self._noticed("format", last.value)), last))
        return node

    def visit_TypeAlias(self, node: ast.AST) -> ast.AST:
        return node


def instrument(
    tree: ast.AST,
    constant: Callable[[object], ast.expr],
    file: str,
    evaluation: Callable[[Place, bool], object],
    sees_every_use: bool = False,
    within: Place | None = None,
) -> None:
    """`constant` gives an expression for an object. `sees_every_use` adds the uses that involve no float.

    `evaluation` makes what stands before each `eval` and `exec`. The tree is the text of the one `within`.
    """
    expected.forget(file)
    for number in set(map(spelled_number, ast.walk(tree))) - {None}:
        monitor().flow.strays.allow(number)
    if (line := line_of_hidden_eval(tree)) is not None:
        monitor().flow.strays.expect(unwatched=f"the eval or exec at {os.path.basename(file)}:{line}")
    _Rewriter(constant, file, evaluation, sees_every_use, within, settings_in_loops(tree)).visit(tree)
