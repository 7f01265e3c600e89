"""Compilation of a formula to a program for the kernel interpreter."""

import ast
from collections.abc import Mapping, Sequence

import numpy as np

from corecalc.config import expressions
from corecalc.inference.kernels.interpreter import OPCODES, Program
from corecalc.runtime.arrays import Floats

_BINARY_OPCODES: dict[type, str] = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div"}
MAX_INTEGER_POWER = 64  # integer powers up to this compile to products, which are valid for a negative base
Operand = tuple[int, int]  # the section (0 for parameters, 1 for columns, 2 for steps), and the index within it


class _Compiler:
    def __init__(self, parameters: Sequence[str], variables: Mapping[str, Floats], point_count: int) -> None:
        self.parameters, self.variables, self.point_count = list(parameters), variables, point_count
        self.columns: list[Floats] = []
        self.steps: dict[tuple[str, Operand, Operand], Operand] = {}

    def add_column(self, values: Floats | float) -> Operand:
        self.columns.append(np.broadcast_to(values, self.point_count))
        return 1, len(self.columns) - 1

    def emit_step(self, name: str, left: Operand, right: Operand | None = None) -> Operand:
        return self.steps.setdefault((name, left, right or left), (2, len(self.steps)))

    def fold_constant(self, node: ast.expr) -> Floats | None:
        """Return the values of `node`, or None if it depends on a parameter."""
        is_constant = self.variables.keys() >= set(expressions.list_names(node))
        return expressions.evaluate_arithmetic(node, self.variables) if is_constant else None

    def emit_integer_power(self, base: Operand, power: int) -> Operand:
        if power < 1:
            one = self.add_column(1.0)
            return self.emit_step("div", one, self.emit_integer_power(base, -power)) if power else one
        if power == 1:
            return base
        half = self.emit_integer_power(base, power // 2)
        square = self.emit_step("mul", half, half)
        return self.emit_step("mul", square, base) if power % 2 else square

    def emit_power(self, base: ast.expr, power: ast.expr) -> Operand:
        exponent, values = self.fold_constant(power), self.fold_constant(base)
        if exponent is not None and np.ndim(exponent) == 0 and abs(exponent) <= MAX_INTEGER_POWER and exponent % 1 == 0:
            return self.emit_integer_power(self.compile_node(base), int(exponent))
        if values is None:
            logarithm = self.emit_step("log", self.compile_node(base))
        else:  # a finite log(0) makes both 0 to a positive power and its derivative zero
            logarithm = self.add_column(np.maximum(np.log(values), -1e30))
        return self.emit_step("exp", self.emit_step("mul", self.compile_node(power), logarithm))

    def compile_node(self, node: ast.expr) -> Operand:
        if (values := self.fold_constant(node)) is not None:
            return self.add_column(values)
        match node:
            case ast.BinOp(left, ast.Pow(), right):
                return self.emit_power(left, right)
            case ast.BinOp(left, op, right):
                return self.emit_step(_BINARY_OPCODES[type(op)], self.compile_node(left), self.compile_node(right))
            case ast.UnaryOp(op, operand):
                sign = self.add_column(-1.0 if isinstance(op, ast.USub) else 1.0)
                return self.emit_step("mul", sign, self.compile_node(operand))
            case ast.Call(ast.Name(name), [argument]):
                return self.emit_step(name, self.compile_node(argument))
        return 0, self.parameters.index(expressions.list_names(node)[0])


@np.errstate(all="ignore")
def compile_program(
    node: ast.expr, parameters: Sequence[str], variables: Mapping[str, Floats], point_count: int
) -> Program:
    """Compile `node`, a validated expression of `parameters` and of `variables`, which have one value per point."""
    compiler = _Compiler(parameters, variables, point_count)
    if (result := compiler.compile_node(node)) != (2, len(compiler.steps) - 1):
        compiler.emit_step("add", result, compiler.add_column(0.0))
    offsets = np.cumsum([0, len(parameters), len(compiler.columns)])
    steps = [[OPCODES.index(name), *(offsets[section] + n for section, n in args)] for name, *args in compiler.steps]
    return Program(np.array(compiler.columns, float).reshape(-1, point_count), np.array(steps, np.uint32))
