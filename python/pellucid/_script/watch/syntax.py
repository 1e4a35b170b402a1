"""What the text of an expression shows, before it runs."""

import ast
import math

from .places import Span, Unpacking

QUESTIONS = ("isnan", "isfinite", "isna", "notna", "isnull", "notnull")
_SPELLINGS = {"nan": math.nan, "inf": math.inf, "infinity": math.inf}
_SHARING = (ast.Global, ast.Nonlocal)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_LOOPS = (ast.For, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def span_of(node: ast.expr | ast.stmt) -> Span:
    return node.lineno, node.col_offset, node.end_lineno or node.lineno, node.end_col_offset or 0


def is_literal(node: ast.AST) -> bool:
    if isinstance(node, ast.BinOp):
        return is_literal(node.right) and is_literal(node.left)
    return is_literal(node.operand) if isinstance(node, ast.UnaryOp) else isinstance(node, ast.Constant)


def lists_literals(node: ast.expr) -> bool:
    return isinstance(node, ast.Tuple | ast.List | ast.Set) and all(map(is_literal, node.elts))


def is_text(node: ast.expr) -> bool:
    return isinstance(node, ast.JoinedStr) or (
        isinstance(node, ast.Constant) and isinstance(node.value, str | bytes | None)
    )


def is_on_integers(operator: ast.operator, *operands: ast.expr) -> bool:
    """A shift, or some bits of a variable. Any other `&` or `|` may join a mask to its guard."""
    if isinstance(operator, ast.BitAnd | ast.BitOr | ast.BitXor):
        is_number = [isinstance(each, ast.Constant) and type(each.value) is int for each in operands]
        return any(is_number) and any(isinstance(each, ast.Name) for each in operands)
    return isinstance(operator, ast.LShift | ast.RShift)


def may_hold_values(node: ast.expr) -> bool:
    is_range = isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "range"
    return not (is_range or is_literal(node) or is_text(node))


def unpacking_of(target: ast.expr | None) -> Unpacking:
    if not isinstance(target, ast.Tuple | ast.List):
        return None
    has_star = any(isinstance(each, ast.Starred) for each in target.elts)
    return () if has_star else tuple(map(unpacking_of, target.elts))


def name_of(function: ast.expr) -> str:
    return str(getattr(function, "attr", getattr(function, "id", "")))


def spelled_number(node: ast.AST) -> float | None:
    """The NaN or the Inf that it names, if it does."""
    word = node.value if isinstance(node, ast.Constant) else getattr(node, "attr", getattr(node, "id", None))
    return _SPELLINGS.get(str(word).lower().lstrip("+-")) if isinstance(word, str | float) else None


def line_of_hidden_eval(tree: ast.AST) -> int | None:
    """As in `map(eval, texts)`, where the text cannot be rewritten."""
    called = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    for node in ast.walk(tree):
        match node:
            case ast.Name("eval" | "exec", ast.Load()) if id(node) not in called:
                return node.lineno
            case ast.Attribute(ast.Name("builtins"), "eval" | "exec"):
                return node.lineno
    return None


def settings_in_loops(tree: ast.AST) -> set[Span]:
    """The operands that keep their value all through a loop, as `k` does in `[c * k for c in data]`."""
    shared = {name for each in ast.walk(tree) if isinstance(each, _SHARING) for name in each.names}
    found: set[Span] = set()
    pending: list[tuple[ast.AST, set[str] | None]] = [(tree, None)]
    while pending:
        node, changing = pending.pop()
        if isinstance(node, _FUNCTIONS):
            changing = None
        elif isinstance(node, _LOOPS) and changing is None:
            names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
            changing = shared | {each.id for each in names if isinstance(each.ctx, ast.Store)}
        elif isinstance(node, ast.BinOp) and changing is not None:
            sides = (node.left, node.right)
            found |= {
                span_of(each) for each in sides if isinstance(each, ast.Name) and each.id not in changing
            }
        pending += [(child, changing) for child in ast.iter_child_nodes(node)]
    return found


def last_items_of(node: ast.expr) -> int:
    """How far a subscript such as `-1` or `-3:` reaches back from the end. Otherwise 0."""
    match node.lower if isinstance(node, ast.Slice) else node:
        case ast.UnaryOp(ast.USub(), ast.Constant(int(count))):
            return count
    return 0


def asked_about(node: ast.BoolOp) -> set[str]:
    """What its members test for NaN, as in `v > 0 and np.isfinite(v)`."""
    calls = (each for each in ast.walk(node) if isinstance(each, ast.Call) and each.args)
    return {ast.dump(each.args[0]) for each in calls if name_of(each.func) in QUESTIONS}
