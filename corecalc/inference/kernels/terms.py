"""The model and its derivatives. Every model type is a different `Terms` table for the same kernel."""

from typing import NamedTuple

import numpy as np

from corecalc.inference.kernels import lanes
from corecalc.inference.kernels.algebra import exp, fill_zeros
from corecalc.inference.kernels.interpreter import Program, Tape, allocate_tape, run_backward, run_forward
from corecalc.inference.kernels.jit import jit_allocator, jit_helper, jit_kernel
from corecalc.inference.kernels.lanes import LANE_COUNT, Lanes, get_lane, splat, where, with_lane
from corecalc.runtime.arrays import Bools, Floats, Ints

POINT, LEFT, RIGHT, ENERGY, TIME = range(5)
MIDDLE, LATER_ENERGY, LATER_TIME = range(5, 8)


class Terms(NamedTuple):
    """f[point] = Σ coefficient · v[left] · v[right] · exp(−v[energy] · time · step).

    v holds the k physical values, amplitudes first and then energies. Slot k stands for "no factor".
    The fitted x are the amplitudes and the gaps, or their logarithms.
    """

    table: Ints  # (terms, 5): the columns POINT, LEFT, RIGHT, ENERGY and TIME; unsigned, to avoid index checks
    coefficient: Floats
    is_log: Bools  # (k,): whether x is the logarithm
    is_stacked: Bools  # (k,): whether x is a gap above the preceding slot
    is_squared: Bools  # (k,): whether x is an amplitude that appears squared, and is not a logarithm
    amplitude_count: int
    point_count: int
    time_span: int  # an even number above the largest time
    step: float
    insertion_table: Ints  # (terms, 8): terms with the extra factor v[MIDDLE] exp(−v[LATER_ENERGY] · LATER_TIME · step)
    insertion_coefficient: Floats
    program: Program  # a user formula that is added to the terms; it has no instructions if there is none


class ModelCache(NamedTuple):
    """The model's intermediate results at one x."""

    v: Lanes
    slope: Lanes  # d(amplitude or gap)/dx
    decay: Lanes  # (k + 1, time_span): exp(−v t) in the rows of energies
    tape: Tape


@jit_allocator
def allocate_cache(terms: Terms) -> ModelCache:
    k = len(terms.is_log)
    v, slope = lanes.allocate_vector(k + 1), lanes.allocate_vector(k)
    cache = ModelCache(v, slope, lanes.allocate_matrix(k + 1, terms.time_span), allocate_tape(terms.program, k))
    cache.v[k] = cache.decay[k, 0] = splat(1.0)
    return cache


@jit_allocator
def find_start_points(terms: Terms) -> Ints:
    """Return, for each slot of `terms`, the index of the first point that depends on it."""
    starts = np.full(len(terms.is_log) + 1, 0 if len(terms.program.instructions) else terms.point_count, np.int64)
    for table in (terms.table, terms.insertion_table):
        for row in table:
            for column in range(LEFT, len(row) - 1):
                if column != TIME:
                    starts[row[column]] = min(starts[row[column]], np.int64(row[POINT]))
    for a in range(len(terms.is_log) - 1, 0, -1):
        if terms.is_stacked[a]:
            starts[a - 1] = min(starts[a - 1], starts[a])
    return starts


@jit_helper
def update_decay(terms: Terms, cache: ModelCache) -> None:
    """Tabulate exp(−E t) in `cache.decay` by recurrence, with one multiplication per time and no exponential."""
    for e in range(terms.amplitude_count, len(terms.is_log)):
        row, step = cache.decay[e], exp(0.0 - terms.step * cache.v[e])
        even, odd, stride = splat(1.0), step, step * step
        for pair in range(terms.time_span // 2):
            row[2 * pair], row[2 * pair + 1] = even, odd
            # Subnormal numbers are slow, so negligible values are flushed to zero.
            stride = where(even < 1e-120, 0.0, stride)
            even, odd = even * stride, odd * stride


@jit_helper
def update_cache(terms: Terms, x: Lanes, cache: ModelCache) -> None:
    for a in range(len(terms.is_log)):
        value = exp(x[a]) if terms.is_log[a] else x[a]
        cache.slope[a] = value if terms.is_log[a] else splat(1.0)
        cache.v[a] = value + cache.v[a - 1] if terms.is_stacked[a] else value
    update_decay(terms, cache)


@jit_helper
def get_time_factor(terms: Terms, cache: ModelCache, n: int) -> Lanes:
    """Return coefficient · exp(−E t) of term `n`, which is the term without its amplitudes."""
    return terms.coefficient[n] * cache.decay[terms.table[n, ENERGY], terms.table[n, TIME]]


@jit_helper
def _get_insertion_factor(terms: Terms, cache: ModelCache, n: int) -> Lanes:
    decay, table = cache.decay, terms.insertion_table
    later = decay[table[n, LATER_ENERGY], table[n, LATER_TIME]]
    return terms.insertion_coefficient[n] * decay[table[n, ENERGY], table[n, TIME]] * later


@jit_helper
def compute_model(terms: Terms, cache: ModelCache, f: Lanes) -> None:
    """Set `f` (points,) to the model at the parameters in `cache`."""
    v, table = cache.v, terms.table
    fill_zeros(f)
    for n in range(len(table)):
        factor = get_time_factor(terms, cache, n)
        f[table[n, POINT]] += v[table[n, LEFT]] * v[table[n, RIGHT]] * factor
    table = terms.insertion_table
    for n in range(len(table)):
        product = v[table[n, LEFT]] * v[table[n, RIGHT]]
        f[table[n, POINT]] += product * v[table[n, MIDDLE]] * _get_insertion_factor(terms, cache, n)
    if len(terms.program.instructions):
        run_forward(terms.program, cache.tape, v, f)


@jit_helper
def compute_jacobian(terms: Terms, cache: ModelCache, jacobian: Lanes) -> None:
    """Set `jacobian[a, point]` to ∂f[point]/∂x[a], after `compute_model`. Row k is scratch space."""
    v, table = cache.v, terms.table
    for a in range(len(jacobian)):
        fill_zeros(jacobian[a])
    for n in range(len(table)):
        point, left, right = table[n, POINT], table[n, LEFT], table[n, RIGHT]
        factor = get_time_factor(terms, cache, n)
        jacobian[left, point] += factor * v[right]
        jacobian[right, point] += factor * v[left]
        jacobian[table[n, ENERGY], point] -= factor * v[left] * v[right] * (terms.step * table[n, TIME])
    table = terms.insertion_table
    for n in range(len(table)):
        point, left, right, middle = table[n, POINT], table[n, LEFT], table[n, RIGHT], table[n, MIDDLE]
        factor = _get_insertion_factor(terms, cache, n)
        jacobian[middle, point] += factor * v[left] * v[right]
        factor *= v[middle]
        jacobian[left, point] += factor * v[right]
        jacobian[right, point] += factor * v[left]
        factor *= v[left] * v[right]
        jacobian[table[n, ENERGY], point] -= factor * (terms.step * table[n, TIME])
        jacobian[table[n, LATER_ENERGY], point] -= factor * (terms.step * table[n, LATER_TIME])
    if len(terms.program.instructions):
        run_backward(terms.program, cache.tape, jacobian)
    for a in range(len(terms.is_log) - 1, -1, -1):
        row = jacobian[a]
        if terms.is_stacked[a]:  # this energy also depends on the preceding gap
            previous_row = jacobian[a - 1]
            for i in range(terms.point_count):
                previous_row[i] += row[i]
        for i in range(terms.point_count):
            row[i] *= cache.slope[a]


@jit_helper
def contract_hessians(terms: Terms, cache: ModelCache, weights: Lanes, out: Lanes) -> None:
    """Set out[b] ← Σ weights[a, point] ∂²f[point]/∂x[a]∂x[b], omitting the formula and the curvature of logarithms.

    `weights` and `out` have k + 1 rows. Row k of `weights` must be zero, and its other rows are overwritten.
    """
    v, g, k = cache.v, weights, len(terms.is_log)
    for a in range(k):
        for i in range(terms.point_count):
            g[a, i] = g[a, i] * cache.slope[a] + g[a - 1 if terms.is_stacked[a] else k, i]
    fill_zeros(out)
    table = terms.table
    for n in range(len(table)):
        point, left, right, energy = table[n, POINT], table[n, LEFT], table[n, RIGHT], table[n, ENERGY]
        factor, time = get_time_factor(terms, cache, n), terms.step * table[n, TIME]
        rate = g[energy, point] * time
        d_right = factor * (g[right, point] - rate * v[right])
        out[left] += d_right
        out[right] += factor * (g[left, point] - rate * v[left])
        out[energy] -= time * (d_right * v[left] + factor * g[left, point] * v[right])
    table = terms.insertion_table
    for n in range(len(table)):
        point, left, right, middle = table[n, POINT], table[n, LEFT], table[n, RIGHT], table[n, MIDDLE]
        time, later = terms.step * table[n, TIME], terms.step * table[n, LATER_TIME]
        factor = _get_insertion_factor(terms, cache, n)
        rate = g[table[n, ENERGY], point] * time + g[table[n, LATER_ENERGY], point] * later
        inner, d_inner = factor * v[middle], factor * (g[middle, point] - rate * v[middle])
        d_product = g[left, point] * v[right] + v[left] * g[right, point]
        out[left] += g[right, point] * inner + v[right] * d_inner
        out[right] += g[left, point] * inner + v[left] * d_inner
        out[middle] += factor * (d_product - rate * v[left] * v[right])
        d_term = d_product * inner + v[left] * v[right] * d_inner
        out[table[n, ENERGY]] -= time * d_term
        out[table[n, LATER_ENERGY]] -= later * d_term
    for a in range(k - 1, -1, -1):
        if terms.is_stacked[a]:
            out[a - 1] += out[a]
        out[a] *= cache.slope[a]


@jit_helper
def load_lane(source: Floats, lane: int, target: Lanes) -> None:
    """Copy the floats `source` into one `lane` of `target`."""
    for i in range(len(source)):
        target[i] = with_lane(target[i], lane, source[i])


@jit_helper
def store_lane(source: Lanes, lane: int, target: Floats) -> None:
    """Copy one `lane` of `source` into the floats `target`."""
    for i in range(len(target)):
        target[i] = get_lane(source[i], lane)


@jit_kernel
def evaluate_terms(terms: Terms, xs: Floats) -> tuple[Floats, Floats]:
    """Return the model (n, points) and its Jacobian (n, k, points) at each row of `xs` (n, k)."""
    count, k = xs.shape
    models, jacobians = np.empty((count, terms.point_count)), np.empty((count, k, terms.point_count))
    cache, x = allocate_cache(terms), lanes.allocate_vector(k)
    f, jacobian = lanes.allocate_vector(terms.point_count), lanes.allocate_matrix(k + 1, terms.point_count)
    for first in range(0, count, LANE_COUNT):
        active = min(LANE_COUNT, count - first)
        for lane in range(active):
            load_lane(xs[first + lane], lane, x)
        update_cache(terms, x, cache)
        compute_model(terms, cache, f)
        compute_jacobian(terms, cache, jacobian)
        for lane in range(active):
            store_lane(f, lane, models[first + lane])
            for a in range(k):
                store_lane(jacobian[a], lane, jacobians[first + lane, a])
    return models, jacobians
