"""Elementary functions and small linear algebra on lanes."""

import math
from typing import Any

from corecalc.inference.kernels.jit import jit_helper
from corecalc.inference.kernels.lanes import Lanes, exp2, logb, rint, splat, sqrt, where
from corecalc.runtime.arrays import Floats, Ints

BLOCK_SIZE = 4  # rows that are whitened together; whitening matrices and data vectors are padded to a multiple

_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(12, -1, -1))
_LOG_SERIES = tuple(2 / n for n in range(21, 0, -2))
# log 2 in two parts, the first with so few bits that its integer multiples are exact.
_LOG2_HIGH, _LOG2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10


@jit_helper
def exp(x: Lanes) -> Lanes:
    """Return eˣ = 2ⁿ eʳ with |r| ≤ ½ log 2, after clamping `x` to ±700."""
    x = where(x < -700.0, -700.0, where(x > 700.0, 700.0, x))
    n = rint(x * (1 / math.log(2)))
    r = x - n * _LOG2_HIGH - n * _LOG2_LOW
    total = splat(0.0)
    for coefficient in _EXP_SERIES:
        total = total * r + coefficient
    return total * exp2(n)


@jit_helper
def log(x: Lanes) -> Lanes:
    """Return log x = n log 2 + 2 artanh s, where x = 2ⁿ (1 + s)/(1 − s), or NaN unless `x` is positive and finite."""
    n = logb(x * math.sqrt(2))
    mantissa = x * exp2(0.0 - n)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    square, total = s * s, splat(0.0)
    for coefficient in _LOG_SERIES:
        total = total * square + coefficient
    return where((x > 1e-300) & (x < 1e300), n * math.log(2) + total * s, math.nan)


@jit_helper
def dot(a: Lanes, b: Lanes, size: int, first: int = 0) -> Lanes:
    """Return Σ aᵢ bᵢ for `first` ≤ i < `size`, with both bounds rounded down to a multiple of `BLOCK_SIZE`."""
    s0 = s1 = s2 = s3 = splat(0.0)
    for block in range(max(first, 0) // BLOCK_SIZE, size // BLOCK_SIZE):
        i = block * BLOCK_SIZE
        s0 += a[i] * b[i]
        s1 += a[i + 1] * b[i + 1]
        s2 += a[i + 2] * b[i + 2]
        s3 += a[i + 3] * b[i + 3]
    return (s0 + s1) + (s2 + s3)


@jit_helper
def whiten_vector(whitening: Floats, weight: Lanes, f: Lanes, size: int) -> None:
    """Set fᵢ ← weightᵢ Σⱼ Wᵢⱼ fⱼ for i < `size`, where W = `whitening` is lower triangular."""
    for block in range(size // BLOCK_SIZE):
        i = size - (block + 1) * BLOCK_SIZE
        w0, w1, w2, w3 = whitening[i], whitening[i + 1], whitening[i + 2], whitening[i + 3]
        # Eight independent sums keep the multiply-add units busy.
        s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = splat(0.0)
        for pair in range((i + BLOCK_SIZE) // 2):
            j = 2 * pair
            even, odd = f[j], f[j + 1]
            s0, t0 = s0 + w0[j] * even, t0 + w0[j + 1] * odd
            s1, t1 = s1 + w1[j] * even, t1 + w1[j + 1] * odd
            s2, t2 = s2 + w2[j] * even, t2 + w2[j + 1] * odd
            s3, t3 = s3 + w3[j] * even, t3 + w3[j + 1] * odd
        f[i], f[i + 1] = (s0 + t0) * weight[i], (s1 + t1) * weight[i + 1]
        f[i + 2], f[i + 3] = (s2 + t2) * weight[i + 2], (s3 + t3) * weight[i + 3]


@jit_helper
def _compute_four_dots(a: Lanes, rows: Lanes, b: int, start: int, stop: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return Σ aᵢ rows[b + n, i] over `start` ≤ i < `stop` for n = 0 to 3, loading each aᵢ only once."""
    r0, r1, r2, r3 = rows[b], rows[b + 1], rows[b + 2], rows[b + 3]
    s0 = s1 = s2 = s3 = splat(0.0)
    for i in range(max(start, 0), stop):
        s0, s1, s2, s3 = s0 + a[i] * r0[i], s1 + a[i] * r1[i], s2 + a[i] * r2[i], s3 + a[i] * r3[i]
    return s0, s1, s2, s3


@jit_helper
def multiply_tile(left: Any, a: int, right: Any, b: int, start: int, stop: int) -> tuple[tuple[Lanes, ...], ...]:
    """Return the 2 × 4 tile Σ left[a + m, i] right[b + n, i] over `start` ≤ i < `stop`, with row indices clamped.

    Eight independent sums keep the multiply-add units busy, and each loaded value is used at least twice.
    """
    last = len(right) - 1
    l0, l1 = left[a], left[min(a + 1, len(left) - 1)]
    r0, r1, r2, r3 = right[b], right[min(b + 1, last)], right[min(b + 2, last)], right[min(b + 3, last)]
    s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = splat(0.0)
    for i in range(max(start, 0), stop):
        s0, s1, s2, s3 = s0 + l0[i] * r0[i], s1 + l0[i] * r1[i], s2 + l0[i] * r2[i], s3 + l0[i] * r3[i]
        t0, t1, t2, t3 = t0 + l1[i] * r0[i], t1 + l1[i] * r1[i], t2 + l1[i] * r2[i], t3 + l1[i] * r3[i]
    return (s0, s1, s2, s3), (t0, t1, t2, t3)


@jit_helper
def whiten_rows(whitening: Floats, weight: Lanes, rows: Lanes, size: int, starts: Ints) -> None:
    """Apply `whiten_vector` to each of `rows`. Row a must be zero before index `starts[a]`."""
    for a in range(0, len(rows), 2):
        b = min(a + 1, len(rows) - 1)
        first = min(starts[a], starts[b])
        for block in range(size // BLOCK_SIZE - first // BLOCK_SIZE):
            i = size - (block + 1) * BLOCK_SIZE
            upper, lower = multiply_tile(rows, a, whitening, i, first, i + BLOCK_SIZE)
            for n in range(BLOCK_SIZE):
                rows[a, i + n], rows[b, i + n] = upper[n] * weight[i + n], lower[n] * weight[i + n]


@jit_helper
def compute_gram(rows: Lanes, size: int, starts: Ints, out: Lanes) -> None:
    """Set the lower triangle of `out` to rows · rowsᵀ. Row a must be zero before index `starts[a]`."""
    last = len(out) - 1
    for a in range(0, len(out), 2):
        next_row = min(a + 1, last)
        for b in range(0, next_row + 1, 4):
            right_start = min(starts[b], starts[min(b + 1, last)], starts[min(b + 2, last)], starts[min(b + 3, last)])
            start = max(min(starts[a], starts[next_row]), right_start)
            upper, lower = multiply_tile(rows[: last + 1], a, rows, b, start, size)
            for n in range(4):
                if b + n <= last:
                    out[a, b + n], out[next_row, b + n] = upper[n], lower[n]


@jit_helper
def solve_lower_rows(chol: Lanes, rows: Lanes) -> None:
    """Set rows ← L⁻¹ rows, where L = `chol`. The row length must be a multiple of `BLOCK_SIZE`."""
    for a in range(0, len(chol), 2):
        for i in range(0, rows.shape[1], BLOCK_SIZE):
            upper, lower = multiply_tile(chol, a, rows.T, i, 0, a)
            for n in range(BLOCK_SIZE):
                solved = rows[a, i + n] = (rows[a, i + n] - upper[n]) * chol[a, a]
                if a + 1 < len(chol):
                    rows[a + 1, i + n] = (rows[a + 1, i + n] - lower[n] - chol[a + 1, a] * solved) * chol[a + 1, a + 1]


@jit_helper
def cholesky(chol: Lanes) -> None:
    """Factorise A = L Lᵀ, overwriting the lower triangle of A in `chol`. The diagonal stores 1/Lᵢᵢ, or NaN."""
    k = len(chol)
    for j in range(k):
        block_end = j + (k - j) // 4 * 4
        for i in range(j, block_end, 4):
            sums = _compute_four_dots(chol[j], chol, i, 0, j)
            for n in range(4):
                chol[i + n, j] -= sums[n]
        for i in range(block_end, k):
            total = chol[i, j]
            for m in range(j):
                total -= chol[i, m] * chol[j, m]
            chol[i, j] = total
        chol[j, j] = inverse = 1.0 / sqrt(chol[j, j])
        for i in range(j + 1, k):
            chol[i, j] *= inverse


@jit_helper
def solve_lower(chol: Lanes, b: Lanes) -> None:
    """Set b ← L⁻¹ b, where L = `chol`. Blocks of four rows avoid the latency of a single running sum."""
    block_end = len(chol) // 4 * 4
    for i in range(len(chol)):
        start = i // 4 * 4 if i < block_end else 0
        if i == start and 0 < i < block_end:
            sums = _compute_four_dots(b, chol, i, 0, i)
            for n in range(4):
                b[i + n] -= sums[n]
        total = b[i]
        for m in range(start, i):
            total -= chol[i, m] * b[m]
        b[i] = total * chol[i, i]


@jit_helper
def solve_transposed(chol: Lanes, b: Lanes) -> None:
    """Set b ← L⁻ᵀ b, where L = `chol`."""
    for i in range(len(chol) - 1, -1, -1):
        solved = b[i] = b[i] * chol[i, i]
        for m in range(i):
            b[m] -= chol[i, m] * solved


@jit_helper
def multiply_transposed(chol: Lanes, b: Lanes) -> None:
    """Set b ← Lᵀ b, where L = `chol`."""
    for i in range(len(chol)):
        total = b[i] / chol[i, i]
        for m in range(i + 1, len(chol)):
            total += chol[m, i] * b[m]
        b[i] = total


@jit_helper
def fill_zeros(a: Lanes) -> None:
    for i in range(len(a)):
        a[i] = splat(0.0)


@jit_helper
def copy_vector(source: Lanes, target: Lanes) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@jit_helper
def copy_masked(mask: Lanes, source: Lanes, target: Lanes) -> None:
    """Copy `source` to `target` in the lanes where `mask` is set."""
    for i in range(len(target)):
        target[i] = where(mask, source[i], target[i])
