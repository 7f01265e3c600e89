"""An interpreter for user formulas, so that a new formula needs no compilation.

Each instruction operates on all points, which amortises its dispatch. Derivatives use reverse-mode
differentiation, so those for all parameters together cost about as much as the formula itself.
"""

import math
from typing import NamedTuple

from corecalc.inference.kernels import lanes
from corecalc.inference.kernels.algebra import exp, fill_zeros, log
from corecalc.inference.kernels.jit import jit_allocator, jit_helper
from corecalc.inference.kernels.lanes import LANE_COUNT, Lanes, fabs, get_lane, splat, sqrt, where, with_lane
from corecalc.runtime.arrays import Floats, Ints

OPCODES = ["add", "sub", "mul", "div", "exp", "log", "sqrt", "abs", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
OPCODES += ["arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"]
ADD, SUB, MUL, DIV, EXP, LOG, SQRT, ABS, SIN, COS, TAN, SINH, COSH, TANH = range(14)
ARCSIN, ARCCOS, ARCTAN, ARCSINH, ARCCOSH, ARCTANH = range(14, len(OPCODES))


class Program(NamedTuple):
    """A compiled formula. Its rows are the k parameters, the columns, then each instruction's result, in order."""

    columns: Floats  # (columns, points): the subexpressions that depend on no parameter
    instructions: Ints  # (steps, 3): an opcode and two operand rows, equal if it is unary; the last gives the formula


class Tape(NamedTuple):
    """The intermediate results of a `Program`, each of shape (rows, points)."""

    value: Lanes
    slope: Lanes  # the derivative of a unary function with respect to its operand
    adjoint: Lanes  # the derivative of the formula with respect to the row


@jit_allocator
def allocate_tape(program: Program, k: int) -> Tape:
    count, points = program.columns.shape
    rows = k + count + len(program.instructions)
    value, slope = lanes.allocate_matrix(rows, points), lanes.allocate_matrix(rows, points)
    tape = Tape(value, slope, lanes.allocate_matrix(rows, points))
    for c in range(count):
        for i in range(points):
            tape.value[k + c, i] = splat(program.columns[c, i])
    return tape


@jit_helper
def _apply_scalar_function(opcode: int, x: float) -> tuple[float, float]:
    """Return the value and derivative at `x` of the function `opcode`, which has no SIMD implementation."""
    if opcode == SIN:
        return math.sin(x), math.cos(x)
    if opcode == COS:
        return math.cos(x), -math.sin(x)
    if opcode == TAN:
        return math.tan(x), 1 / math.cos(x) ** 2
    if opcode == SINH:
        return math.sinh(x), math.cosh(x)
    if opcode == TANH:
        return math.tanh(x), 1 / math.cosh(x) ** 2
    if opcode == ARCSIN:
        return math.asin(x), 1 / math.sqrt(1 - x * x)
    if opcode == ARCCOS:
        return math.acos(x), -1 / math.sqrt(1 - x * x)
    if opcode == ARCTAN:
        return math.atan(x), 1 / (1 + x * x)
    if opcode == ARCSINH:
        return math.asinh(x), 1 / math.sqrt(x * x + 1)
    if opcode == ARCCOSH:
        return math.acosh(x), 1 / math.sqrt(x * x - 1)
    return math.atanh(x), 1 / (1 - x * x)


@jit_helper
def _apply_function(opcode: int, x: Lanes) -> tuple[Lanes, Lanes]:
    if opcode == EXP:
        value = exp(x)
        return value, value
    if opcode == LOG:
        return log(x), 1.0 / x
    if opcode == SQRT:
        return sqrt(x), 0.5 / sqrt(x)
    if opcode == ABS:
        return fabs(x), where(x < 0.0, -1.0, 1.0)
    if opcode == COSH:
        half = 0.5 * exp(x)
        return half + 0.25 / half, half - 0.25 / half
    value = slope = x
    for lane in range(LANE_COUNT):
        lane_value, lane_slope = _apply_scalar_function(opcode, get_lane(x, lane))
        value, slope = with_lane(value, lane, lane_value), with_lane(slope, lane, lane_slope)
    return value, slope


@jit_helper
def run_forward(program: Program, tape: Tape, v: Lanes, f: Lanes) -> None:
    """Add the formula's value at the parameters `v` to `f` (points,)."""
    count, points = program.columns.shape
    first = len(tape.value) - len(program.instructions)
    for a in range(first - count):
        for i in range(points):
            tape.value[a, i] = v[a]
    for n in range(len(program.instructions)):
        opcode, out = program.instructions[n, 0], tape.value[first + n]
        x, y = tape.value[program.instructions[n, 1]], tape.value[program.instructions[n, 2]]
        if opcode == ADD:
            for i in range(points):
                out[i] = x[i] + y[i]
        elif opcode == SUB:
            for i in range(points):
                out[i] = x[i] - y[i]
        elif opcode == MUL:
            for i in range(points):
                out[i] = x[i] * y[i]
        elif opcode == DIV:
            for i in range(points):
                out[i] = x[i] / y[i]
        else:
            for i in range(points):
                out[i], tape.slope[first + n, i] = _apply_function(opcode, x[i])
    for i in range(points):
        f[i] += tape.value[len(tape.value) - 1, i]


@jit_helper
def run_backward(program: Program, tape: Tape, jacobian: Lanes) -> None:
    """Add the formula's parameter derivatives to `jacobian` (k, points). `run_forward` must have filled `tape`."""
    count, points = program.columns.shape
    first = len(tape.value) - len(program.instructions)
    for row in range(len(tape.adjoint)):
        fill_zeros(tape.adjoint[row])
    for i in range(points):
        tape.adjoint[len(tape.value) - 1, i] = splat(1.0)
    for n in range(len(program.instructions) - 1, -1, -1):
        opcode, left, right = program.instructions[n, 0], program.instructions[n, 1], program.instructions[n, 2]
        adjoint, x_adjoint, y_adjoint = tape.adjoint[first + n], tape.adjoint[left], tape.adjoint[right]
        x, y, out = tape.value[left], tape.value[right], tape.value[first + n]
        if opcode <= SUB:
            sign = 1.0 if opcode == ADD else -1.0
            for i in range(points):
                x_adjoint[i] += adjoint[i]
                y_adjoint[i] += sign * adjoint[i]
        elif opcode == MUL:
            for i in range(points):
                x_adjoint[i] += adjoint[i] * y[i]
                y_adjoint[i] += adjoint[i] * x[i]
        elif opcode == DIV:
            for i in range(points):
                ratio = adjoint[i] / y[i]
                x_adjoint[i] += ratio
                y_adjoint[i] -= ratio * out[i]
        else:
            for i in range(points):
                x_adjoint[i] += adjoint[i] * tape.slope[first + n, i]
    for a in range(first - count):
        for i in range(points):
            jacobian[a, i] += tape.adjoint[a, i]
