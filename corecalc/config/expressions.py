"""Parse, validate and evaluate user expressions, which are restricted to arithmetic on named numbers."""

import ast
import copy
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, reduce
from operator import add, and_, eq, ge, gt, le, lt, mul, ne, neg, or_, pos, sub, truediv
from typing import Any

import numpy as np

from corecalc.errors import InputError
from corecalc.runtime.text import format_list, format_suggestion

MAX_LENGTH = 1000  # characters; keeps the parser below Python's recursion limit
MAX_DEPTH = 150  # nested operations, as in a sum of that many terms
COMPLEX_STEP = 1e-20  # an imaginary step has no cancellation error, unlike a finite difference
CONSTANTS = {"pi": np.float64(np.pi), "hbarc": np.float64(197.3269804)}  # ħc in MeV fm
_DOT_PLACEHOLDER = "·"  # valid in identifiers, so etab.E0 parses as one name, even for a spectrum called lambda
_NUMPY_FUNCTION_NAMES = "sqrt exp log sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh"
_FUNCTIONS: dict[str, Callable[[Any], Any]] = {name: getattr(np, name) for name in _NUMPY_FUNCTION_NAMES.split()}
_FUNCTIONS["abs"] = lambda x: x * np.sign(np.real(x))  # unlike abs, this preserves a complex step
_BINARY_OPERATORS: dict[type, Any] = {ast.Add: add, ast.Sub: sub, ast.Mult: mul, ast.Div: truediv, ast.Pow: pow}
_UNARY_OPERATORS: dict[type, Any] = {ast.USub: neg, ast.UAdd: pos}
_COMPARISONS: dict[type, Any] = {ast.Lt: lt, ast.LtE: le, ast.Gt: gt, ast.GtE: ge, ast.Eq: eq, ast.NotEq: ne}


def evaluate_arithmetic(node: ast.expr, values: Mapping[str, Any]) -> Any:
    """Evaluate `node` with `values`. Raise KeyError for an unknown name, and ValueError for anything but arithmetic."""
    match node:
        case ast.Constant(value=int() | float() as number):
            return np.float64(number if abs(number) < 1e308 else np.inf)
        case ast.Name(id=name):
            return CONSTANTS[name] if name in CONSTANTS else values[name.replace(_DOT_PLACEHOLDER, ".")]
        case ast.BinOp(left, op, right) if type(op) in _BINARY_OPERATORS:
            return _BINARY_OPERATORS[type(op)](evaluate_arithmetic(left, values), evaluate_arithmetic(right, values))
        case ast.UnaryOp(op, operand) if type(op) in _UNARY_OPERATORS:
            return _UNARY_OPERATORS[type(op)](evaluate_arithmetic(operand, values))
        case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in _FUNCTIONS:
            return _FUNCTIONS[name](evaluate_arithmetic(argument, values))
    raise ValueError(ast.unparse(node.func) if isinstance(node, ast.Call) else "")


@lru_cache(maxsize=256)
def parse_expression(text: str) -> ast.expr:
    text = re.sub(r"(?<![\w.])([^\W\d]\w*)\.(?=[^\W\d])", rf"\1{_DOT_PLACEHOLDER}", text.strip())
    return ast.parse(text.replace("^", "**").replace("−", "-"), mode="eval").body


def to_python(text: str, table: str) -> str:
    """Return the validated expression `text` as Python that uses numpy and looks names up in the dict `table`."""

    def qualify_name(match: re.Match[str]) -> str:
        name, call = match.groups()
        if name in CONSTANTS:
            return repr(float(CONSTANTS[name]))
        key = name.replace(_DOT_PLACEHOLDER, ".")
        return f"np.{name.replace('abs', 'fabs')}{call}" if call else f"{table}[{key!r}]"

    return re.sub(r"(?<![\w.])([^\W\d][\w·]*)(\(?)", qualify_name, ast.unparse(parse_expression(text)))


def evaluate_condition(node: ast.expr, values: Mapping[str, Any]) -> Any:
    """Evaluate `node`, which consists of comparisons joined by and, or and not, with `values`."""
    match node:
        case ast.Compare(left, ops, comparators) if all(type(op) in _COMPARISONS for op in ops):
            sides = [evaluate_arithmetic(side, values) for side in (left, *comparators)]
            return reduce(and_, (_COMPARISONS[type(op)](*pair) for op, *pair in zip(ops, sides, sides[1:])))
        case ast.BoolOp(op, operands):
            combine = and_ if isinstance(op, ast.And) else or_
            return reduce(combine, (evaluate_condition(operand, values) for operand in operands))
        case ast.UnaryOp(ast.Not(), operand):
            return ~evaluate_condition(operand, values)
    raise ValueError("")


def list_names(node: ast.AST) -> list[str]:
    """Return the distinct variable names in `node`, in source order."""
    if isinstance(node, ast.Name):
        return [] if node.id in CONSTANTS else [node.id.replace(_DOT_PLACEHOLDER, ".")]
    children = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    return list(dict.fromkeys(name for child in children for name in list_names(child)))


def substitute_names(text: str, replacements: Mapping[str, str]) -> ast.expr:
    """Return a new tree of `text` in which each name in `replacements` is replaced by its expression."""

    class NameReplacer(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return parse_expression(replacements[node.id]) if node.id in replacements else node

    return NameReplacer().visit(copy.deepcopy(parse_expression(text)))


def _measure_depth(node: ast.AST) -> int:
    return 1 + max(map(_measure_depth, ast.iter_child_nodes(node)), default=0)


def validate_expression(
    context: str,
    text: str,
    valid_names: Iterable[str] | None = None,
    evaluator: Callable[..., Any] = evaluate_arithmetic,
) -> None:
    """Raise InputError if `evaluator` cannot evaluate `text`. If `valid_names` is None, any name is valid."""
    try:
        if len(text) > MAX_LENGTH or _measure_depth(parse_expression(text)) > MAX_DEPTH:
            raise RecursionError
        names = list_names(parse_expression(text)) if valid_names is None else valid_names
        values = dict.fromkeys(names, np.float64(1))
        for factor, name in re.findall(r"(?<![\w.])([\d.]+)(E\d+)\b", text):
            if name in values:  # Python would read 2E0 as the number 2
                message = f"{context} is ambiguous. Write {factor}*{name}, or {factor}{name.lower()}."
                raise InputError("bad-expression", message)
        with np.errstate(all="ignore"):
            evaluator(parse_expression(text), values)
    except InputError:
        raise
    except RecursionError, MemoryError:
        message = f"{context} is longer than {MAX_LENGTH:,} characters or {MAX_DEPTH} terms. Shorten it."
        raise InputError("bad-expression", message) from None
    except KeyError as error:
        message = f"{context} has the unknown name {error.args[0]}. {format_suggestion(error.args[0], values)}"
        raise InputError("unknown-name", message) from None
    except (SyntaxError, ValueError) as error:
        expected = "a comparison, such as a < 0.1 and t > 2" if evaluator is evaluate_condition else "arithmetic"
        cause = f": {error.msg.partition('.')[0]}" if isinstance(error, SyntaxError) else ""
        cause = f": {error} is no function of one number" if not cause and str(error) else cause
        functions = format_list(_FUNCTIONS, len(_FUNCTIONS))
        message = f"{context} is not {expected}{cause}. Use names, numbers, + - * / **, {functions}."
        raise InputError("bad-expression", message) from None
