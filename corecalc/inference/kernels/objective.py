"""The augmented χ² and its Gauss–Newton expansion, shared by the minimiser and the sampler."""

from typing import NamedTuple

import numpy as np

from corecalc.inference.kernels import terms as model
from corecalc.inference.kernels.algebra import compute_gram, dot, whiten_rows, whiten_vector
from corecalc.inference.kernels.jit import jit_allocator, jit_helper
from corecalc.inference.kernels.lanes import Lanes, allocate_matrix, allocate_vector, splat
from corecalc.inference.kernels.terms import ModelCache, Terms
from corecalc.runtime.arrays import Floats, Ints


class Precision(NamedTuple):
    """The inverse of the prior covariance, split so that independent priors need only the diagonal."""

    diagonal: Floats
    coupling: Floats  # the off-diagonal part: (k, k), or (0, 0) for independent priors


class Objective(NamedTuple):
    """χ²(x) = |weight · whitening (f(x) − data)|² + (x − centre)·P·(x − centre), with its work arrays.

    Each lane has separate data, weight and centre. As `whitening` is lower triangular, a weight that is zero
    from some row on leaves exactly the χ² of the preceding points, so lanes can also differ in window.
    """

    terms: Terms
    whitening: Floats
    precision: Floats  # the diagonal of P
    coupling: Floats  # the off-diagonal part of P
    data: Lanes
    weight: Lanes
    centre: Lanes
    cache: ModelCache
    jacobian: Lanes
    starts: Ints  # by parameter, the index of the first point that depends on it
    is_diagonal: bool  # whether `whitening` is diagonal


@jit_allocator
def allocate_objective(terms: Terms, whitening: Floats, precision: Precision) -> Objective:
    diagonal, coupling = precision
    k, size = len(diagonal), len(whitening)
    data, weight, centre = allocate_vector(size), allocate_vector(size), allocate_vector(k)
    cache, jacobian = model.allocate_cache(terms), allocate_matrix(k + 1, size)
    starts = model.find_start_points(terms)
    is_diagonal = np.count_nonzero(whitening) == np.count_nonzero(np.diag(whitening))
    return Objective(terms, whitening, diagonal, coupling, data, weight, centre, cache, jacobian, starts, is_diagonal)


@jit_helper
def _apply_whitening(objective: Objective, f: Lanes, size: int) -> None:
    if objective.is_diagonal:
        for i in range(size):
            f[i] *= objective.whitening[i, i] * objective.weight[i]
    else:
        whiten_vector(objective.whitening, objective.weight, f, size)


@jit_helper
def compute_coupling(objective: Objective, x: Lanes, origin: Lanes, a: int) -> Lanes:
    """Return the off-diagonal contribution to row `a` of P (x − origin)."""
    total = splat(0.0)
    for b in range(len(objective.coupling)):
        total += objective.coupling[a, b] * (x[b] - origin[b])
    return total


@jit_helper
def compute_prior_chi2(objective: Objective, x: Lanes) -> Lanes:
    total = splat(0.0)
    for a in range(len(objective.precision)):
        pull = x[a] - objective.centre[a]
        total += objective.precision[a] * pull * pull
    for a in range(len(objective.coupling)):
        total += (x[a] - objective.centre[a]) * compute_coupling(objective, x, objective.centre, a)
    return total


@jit_helper
def compute_chi2(objective: Objective, x: Lanes, residual: Lanes) -> Lanes:
    """Return the augmented χ² at `x`, and fill `residual` with the first `len(residual)` whitened residuals."""
    size = len(residual)
    prediction = objective.jacobian[len(objective.precision)]
    model.update_cache(objective.terms, x, objective.cache)
    model.compute_model(objective.terms, objective.cache, prediction)
    for i in range(size):
        residual[i] = prediction[i] - objective.data[i]
    _apply_whitening(objective, residual, size)
    return dot(residual, residual, size) + compute_prior_chi2(objective, x)


@jit_helper
def expand_chi2(objective: Objective, x: Lanes, residual: Lanes, gradient: Lanes, normal: Lanes) -> Lanes:
    """Return χ² at `x`. Set `gradient` to ½ ∇χ², and the lower triangle of `normal` to JᵀJ + P."""
    total, jacobian, size = compute_chi2(objective, x, residual), objective.jacobian, len(residual)
    model.compute_jacobian(objective.terms, objective.cache, jacobian)
    if not objective.is_diagonal:
        whiten_rows(objective.whitening, objective.weight, jacobian[: len(normal)], size, objective.starts)
    for a in range(len(normal)):
        if objective.is_diagonal:
            _apply_whitening(objective, jacobian[a], size)
        first = objective.starts[a]
        gradient[a] = dot(jacobian[a], residual, size, first) + objective.precision[a] * (x[a] - objective.centre[a])
    compute_gram(jacobian, size, objective.starts, normal)
    for a in range(len(normal)):
        normal[a, a] += objective.precision[a]
    for a in range(len(objective.coupling)):
        gradient[a] += compute_coupling(objective, x, objective.centre, a)
        for b in range(a):
            normal[a, b] += objective.coupling[a, b]
    return total
