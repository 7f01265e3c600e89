"""Hamiltonian steps that follow the posterior's curved ridges.

The points (x, r(x)), with r the whitened residual, form a surface on which a ridge is as wide as it is long.
Its metric is the Gauss–Newton matrix H = JᵀJ + precision = L Lᵀ. Each step is a RATTLE step on that
surface: along the tangent, then back along the normal. This needs no linear structure, so it applies to matrix
fits, and it crosses the directions that only the priors constrain, where collapsed moves are slow.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from corecalc.inference.kernels import algebra
from corecalc.inference.kernels.algebra import copy_masked, copy_vector, dot, log
from corecalc.inference.kernels.jit import jit_allocator, jit_helper
from corecalc.inference.kernels.lanes import Lanes, allocate_matrix, allocate_vector, is_any_set, splat, where
from corecalc.inference.kernels.moves.acceptance import accept_proposal, draw_normal
from corecalc.inference.kernels.objective import Objective, compute_chi2, compute_coupling, expand_chi2
from corecalc.inference.kernels.terms import contract_hessians
from corecalc.runtime.arrays import Floats, Ints

CONSTRAINT_TOLERANCE = 1e-6  # the squared distance from the surface, in step sizes, for forward and reverse steps
MAX_ITERATIONS = 16
FRICTION = 0.2  # the momentum's decay rate, per sdev of distance


class Tangent(NamedTuple):
    """The surface at one point, and a momentum there in units of L."""

    x: Lanes
    residual: Lanes
    jacobian: Lanes
    chol: Lanes
    drift: Lanes  # L⁻¹ ½∇(χ² + log det H)
    momentum: Lanes


class Scratch(NamedTuple):
    residual: Lanes
    chord: Lanes
    error: Lanes
    x_reverse: Lanes
    weights: Lanes
    force: Lanes
    zero_starts: Ints  # all zero: the `starts` of dense rows


@jit_allocator
def allocate_tangent(k: int, size: int) -> Tangent:
    x, drift, momentum = allocate_vector(k), allocate_vector(k), allocate_vector(k)
    return Tangent(x, allocate_vector(size), allocate_matrix(k, size), allocate_matrix(k, k), drift, momentum)


@jit_allocator
def allocate_scratch(k: int, size: int) -> Scratch:
    chord, error, x_reverse = allocate_vector(k), allocate_vector(k), allocate_vector(k)
    weights, force = allocate_matrix(k + 1, size), allocate_vector(k + 1)
    return Scratch(allocate_vector(size), chord, error, x_reverse, weights, force, np.zeros(k, np.int64))


@jit_helper
def _sum_squares(a: Lanes) -> Lanes:
    total = splat(0.0)
    for i in range(len(a)):
        total += a[i] * a[i]
    return total


@jit_helper
def _add_volume_force(objective: Objective, tangent: Tangent, scratch: Scratch) -> None:
    """Add ½∇ log det H = tr(H⁻¹ Jᵀ ∂J) to `tangent.drift`. Steps are exact without it, but many are rejected."""
    k, size = tangent.jacobian.shape
    weights = scratch.weights[:k]
    for a in range(k):
        copy_vector(tangent.jacobian[a], weights[a])
    # With both axes reversed, the transpose of a lower triangular matrix is lower triangular.
    algebra.solve_lower_rows(tangent.chol, weights)
    algebra.solve_lower_rows(tangent.chol.T[::-1, ::-1], weights[::-1])
    for a in range(k):
        if objective.terms.is_log[a]:
            tangent.drift[a] += dot(weights[a], tangent.jacobian[a], size)
    transposed = objective.whitening.T[::-1, ::-1]
    algebra.whiten_rows(transposed, objective.weight, weights[:, ::-1], size, scratch.zero_starts)
    contract_hessians(objective.terms, objective.cache, scratch.weights, scratch.force)
    for a in range(k):
        tangent.drift[a] += scratch.force[a]


@jit_helper
def _update_tangent(objective: Objective, tangent: Tangent, scratch: Scratch) -> Lanes:
    """Fill `tangent` at `tangent.x`, and return χ² + log det H."""
    total = expand_chi2(objective, tangent.x, tangent.residual, tangent.drift, tangent.chol)
    algebra.cholesky(tangent.chol)
    for a in range(len(tangent.x)):
        copy_vector(objective.jacobian[a], tangent.jacobian[a])
        total -= 2.0 * log(tangent.chol[a, a])
    if not len(objective.terms.program.instructions):  # a formula's interpreter has no second derivatives
        _add_volume_force(objective, tangent, scratch)
    algebra.solve_lower(tangent.chol, tangent.drift)
    return total


@jit_helper
def _project_chord(objective: Objective, tangent: Tangent, x: Lanes, residual: Lanes, out: Lanes) -> None:
    """Set `out` to the tangential part L⁻¹ (precision Δx + Jᵀ Δr) of the chord to `x`. Overwrites `residual`."""
    for i in range(len(residual)):
        residual[i] -= tangent.residual[i]
    for a in range(len(x)):
        data_part = dot(tangent.jacobian[a], residual, len(residual), objective.starts[a])
        out[a] = objective.precision[a] * (x[a] - tangent.x[a]) + data_part
    for a in range(len(objective.coupling)):
        out[a] += compute_coupling(objective, x, tangent.x, a)
    algebra.solve_lower(tangent.chol, out)


@jit_helper
def _solve_constraint(objective: Objective, tangent: Tangent, scratch: Scratch, x: Lanes, tolerance: float) -> Lanes:
    """Set `x` to the point whose chord has the tangential part `scratch.chord`. Return the lanes that converged."""
    error, last_norm = scratch.error, splat(math.inf)
    copy_vector(tangent.x, x)
    for a in range(len(x)):
        error[a] = 0.0 - scratch.chord[a]
    for _ in range(MAX_ITERATIONS):
        algebra.solve_transposed(tangent.chol, error)
        for a in range(len(x)):
            x[a] -= error[a]
        compute_chi2(objective, x, scratch.residual)
        _project_chord(objective, tangent, x, scratch.residual, error)
        for a in range(len(x)):
            error[a] -= scratch.chord[a]
        # A converged lane stays converged, and a diverging one fails, so no lane's outcome depends on the others.
        norm = _sum_squares(error)
        last_norm = where(last_norm < tolerance, last_norm, where(norm < 4.0 * last_norm, norm, math.nan))
        if not is_any_set(last_norm > tolerance):
            break
    return last_norm < tolerance


@jit_helper
def _integrate_step(objective: Objective, current: Tangent, proposed: Tangent, scratch: Scratch, size: float) -> Lanes:
    """Fill `proposed`, and return its χ² + log det H, or NaN unless the step is reversible, as exactness requires."""
    chord, x_reverse, tolerance = scratch.chord, scratch.x_reverse, CONSTRAINT_TOLERANCE * size * size
    for a in range(len(chord)):
        chord[a] = size * (current.momentum[a] - 0.5 * size * current.drift[a])
    converged = _solve_constraint(objective, current, scratch, proposed.x, tolerance)
    potential = _update_tangent(objective, proposed, scratch)
    copy_vector(current.residual, scratch.residual)
    _project_chord(objective, proposed, current.x, scratch.residual, chord)
    for a in range(len(chord)):
        proposed.momentum[a] = chord[a] * (-1 / size) - 0.5 * size * proposed.drift[a]
        chord[a] = where(converged, chord[a], 0.0)
    reversible = _solve_constraint(objective, proposed, scratch, x_reverse, tolerance)
    for a in range(len(chord)):
        x_reverse[a] -= current.x[a]
    algebra.multiply_transposed(proposed.chol, x_reverse)
    return where(converged & reversible & (_sum_squares(x_reverse) < 1e4 * tolerance), potential, math.nan)


@jit_allocator
def run_geodesic_moves(
    rng: Generator,
    objective: Objective,
    count: int,
    max_step: float,
    current: Tangent,
    proposed: Tangent,
    scratch: Scratch,
    tally: Floats,
) -> None:
    """Move `current.x` by `count` steps of one size. The momentum persists between them; a rejection reverses it."""
    x = current.x
    potential = _update_tangent(objective, current, scratch)
    size = max_step * math.exp(-0.6 * rng.standard_exponential())  # occasionally much shorter, for high curvature
    for step in range(count):
        persistence = math.exp(-FRICTION * size) if step else 0.0
        for a in range(len(x)):
            retained = persistence * current.momentum[a]
            current.momentum[a] = retained + math.sqrt(1.0 - persistence * persistence) * draw_normal(rng)
        new_potential = _integrate_step(objective, current, proposed, scratch, size)
        delta = new_potential + _sum_squares(proposed.momentum) - potential - _sum_squares(current.momentum)
        accepted = accept_proposal(rng, delta, tally)
        potential = where(accepted, new_potential, potential)
        copy_masked(accepted, proposed.x, current.x)
        copy_masked(accepted, proposed.residual, current.residual)
        copy_masked(accepted, proposed.drift, current.drift)
        for a in range(len(x)):
            current.momentum[a] = where(accepted, proposed.momentum[a], 0.0 - current.momentum[a])
            copy_masked(accepted, proposed.jacobian[a], current.jacobian[a])
            copy_masked(accepted, proposed.chol[a], current.chol[a])
