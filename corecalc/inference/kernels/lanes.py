"""A numba SIMD type that holds `LANE_COUNT` floats and operates on all of them with one vector instruction.

A single fit is too small to fill a processor's vector units, but replicas and chains all do the same
arithmetic. Kernels are therefore written as for one problem, on `Lanes` instead of floats. A comparison
returns a mask, and `where` replaces `if`. This module is independent of fitting.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numba.np.arrayobj import populate_array

from corecalc.inference.kernels.jit import jit_allocator

LANE_COUNT = 8
Lanes = Any  # for annotations: LANE_COUNT floats, or an array of such vectors
type Emitter = Callable[..., Any]
intrinsic: Any = extending.intrinsic  # untyped, because callers omit an intrinsic's first argument

_FLOAT_VECTOR = ir.VectorType(ir.DoubleType(), LANE_COUNT)
_INT_VECTOR = ir.VectorType(ir.IntType(64), LANE_COUNT)


class _VectorType(types.Type):
    def __init__(self, name: str, bits: int) -> None:
        super().__init__(name)
        self.bits = bits


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        element_type = ir.DoubleType() if vector_type.bits == 64 else ir.IntType(1)
        super().__init__(manager, vector_type, ir.VectorType(element_type, LANE_COUNT))


_lanes_type, _mask_type = _VectorType("Lanes", 64), _VectorType("Mask", 1)


def _broadcast_value(context: Any, builder: Any, value: Any, value_type: Any) -> Any:
    """Broadcast a scalar `value` to every lane. Return a vector unchanged."""
    if isinstance(value_type, _VectorType):
        return value
    number = context.cast(builder, value, value_type, types.float64)
    first = builder.insert_element(_FLOAT_VECTOR(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANE_COUNT)(None))


def _build_codegen(emit: Emitter) -> Emitter:
    """Return a numba code generator that calls `emit` with its scalar arguments broadcast to every lane."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, *(_broadcast_value(context, builder, *pair) for pair in zip(args, signature.args)))

    return emit_code


def _register_operator(function: Any, result: _VectorType, emit: Emitter, operand: _VectorType = _lanes_type) -> None:
    """Define the binary operator `function` between two vectors, and between a vector and a scalar."""

    @type_callable(function)
    def _build_typer(context: Any) -> Any:
        def infer_type(a: Any, b: Any) -> Any:
            supported = all(x == operand or isinstance(x, types.Number) for x in (a, b))
            return result if supported and operand in (a, b) else None

        return infer_type

    for arg_types in ((operand, operand), (operand, types.Number), (types.Number, operand)):
        lower_builtin(function, *arg_types)(_build_codegen(emit))


# "contract" allows fused multiply-adds and nothing else, so NaN and infinity keep their meaning.
for _name, _code in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    for _function in (getattr(operator, _name), getattr(operator, "i" + _name)):
        _register_operator(_function, _lanes_type, lambda b, x, y, op=_code: getattr(b, op)(x, y, flags=("contract",)))
for _function, _code in ((operator.lt, "<"), (operator.le, "<="), (operator.gt, ">")):
    _register_operator(_function, _mask_type, lambda b, x, y, code=_code: b.fcmp_ordered(code, x, y))
_register_operator(operator.and_, _mask_type, lambda b, x, y: b.and_(x, y), _mask_type)
_register_operator(operator.or_, _mask_type, lambda b, x, y: b.or_(x, y), _mask_type)


def _build_intrinsic(result: Any, emit: Emitter, *arg_types: Any) -> tuple[Any, Emitter]:
    """Return the signature and code generator of an intrinsic from `arg_types` to `result`."""
    return result(*arg_types), _build_codegen(emit)


def _build_llvm_emitter(name: str) -> Emitter:
    def emit_call(builder: Any, x: Any) -> Any:
        function_type = ir.FunctionType(_FLOAT_VECTOR, [_FLOAT_VECTOR])
        function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}.v{LANE_COUNT}f64")
        return builder.call(function, [x])

    return emit_call


def _build_int_vector(value: int) -> Any:
    return _INT_VECTOR([value] * LANE_COUNT)


@intrinsic
def splat(typing: Any, x: Any) -> Any:
    """Broadcast the scalar `x` to every lane."""
    return _build_intrinsic(_lanes_type, lambda builder, x: x, x)


@intrinsic
def where(typing: Any, mask: Any, a: Any, b: Any) -> Any:
    """Return `a` in the lanes where `mask` is set, and `b` in the others."""
    return _build_intrinsic(_lanes_type, lambda builder, *args: builder.select(*args), mask, a, b)


@intrinsic
def sqrt(typing: Any, x: Any) -> Any:
    return _build_intrinsic(_lanes_type, _build_llvm_emitter("sqrt"), x)


@intrinsic
def fabs(typing: Any, x: Any) -> Any:
    return _build_intrinsic(_lanes_type, _build_llvm_emitter("fabs"), x)


@intrinsic
def rint(typing: Any, x: Any) -> Any:
    """Round `x` to the nearest integer."""
    return _build_intrinsic(_lanes_type, _build_llvm_emitter("rint"), x)


@intrinsic
def exp2(typing: Any, n: Any) -> Any:
    """Return 2ⁿ for an integer `n` from −1022 to 1023."""

    def emit_code(builder: Any, n: Any) -> Any:
        # Adding 2⁵² leaves n + 1023 in the lowest bits, from where it is shifted into the exponent.
        low = builder.bitcast(builder.fadd(n, _FLOAT_VECTOR([2.0**52 + 1023] * LANE_COUNT)), _INT_VECTOR)
        return builder.bitcast(builder.shl(low, _build_int_vector(52)), _FLOAT_VECTOR)

    return _build_intrinsic(_lanes_type, emit_code, n)


@intrinsic
def logb(typing: Any, x: Any) -> Any:
    """Return ⌊log₂ x⌋ for positive `x`."""

    def emit_code(builder: Any, x: Any) -> Any:
        biased = builder.lshr(builder.bitcast(x, _INT_VECTOR), _build_int_vector(52))
        return builder.sitofp(builder.sub(biased, _build_int_vector(1023)), _FLOAT_VECTOR)

    return _build_intrinsic(_lanes_type, emit_code, x)


@intrinsic
def is_any_set(typing: Any, mask: Any) -> Any:
    """Return whether `mask` is set in any lane."""
    bits = ir.IntType(LANE_COUNT)

    def emit_code(builder: Any, mask: Any) -> Any:
        return builder.icmp_unsigned("!=", builder.bitcast(mask, bits), bits(0))

    return _build_intrinsic(types.boolean, emit_code, mask)


@intrinsic
def get_lane(typing: Any, x: Any, lane: Any) -> Any:
    """Return the float at index `lane` of `x`."""
    return types.float64(x, types.intp), lambda context, builder, _, args: builder.extract_element(*args)


@intrinsic
def with_lane(typing: Any, x: Any, lane: Any, value: Any) -> Any:
    """Return `x` with `value` at index `lane`."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.insert_element(args[0], args[2], args[1])

    return _lanes_type(x, types.intp, types.float64), emit_code


@intrinsic
def _view_as_lanes(typing: Any, floats: Any, shape: Any) -> Any:
    """Return a view of the aligned array `floats` as an array of lanes with `shape`."""
    array_type = types.Array(_lanes_type, len(shape), "C")

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = context.make_array(floats)(context, builder, args[0])
        view = context.make_array(array_type)(context, builder)
        sizes = cgutils.unpack_tuple(builder, args[1])
        strides = [context.get_constant(types.intp, 8 * LANE_COUNT)]
        for size in sizes[:0:-1]:
            strides.insert(0, builder.mul(strides[0], size))
        data = builder.bitcast(source.data, view.data.type)
        populate_array(view, data, sizes, strides, strides[-1], source.meminfo)
        context.nrt.incref(builder, array_type, view._getvalue())
        return view._getvalue()

    return array_type(floats, shape), emit_code


@jit_allocator
def _allocate_aligned(count: int) -> Any:
    floats = np.zeros((count + 1) * LANE_COUNT)
    return floats[-(np.intp(floats.ctypes.data) // 8) % LANE_COUNT :]


@jit_allocator
def allocate_vector(size: int) -> Lanes:
    """Return an array (`size`,) of zeros in every lane."""
    return _view_as_lanes(_allocate_aligned(size), (size,))


@jit_allocator
def allocate_matrix(rows: int, columns: int) -> Lanes:
    """Return an array (`rows`, `columns`) of zeros in every lane."""
    return _view_as_lanes(_allocate_aligned(rows * columns), (rows, columns))
