"""The collapsed coordinates (E, u), in which the posterior's thin curved ridges are straight and wide.

At fixed energies the model is linear in the products A = v · partner of its amplitudes. Under a Gaussian
reference prior, A has mean μ(E) and precision L Lᵀ, and u is defined by A = μ(E) + L⁻ᵀ u. The
reference prior only defines coordinates: the density is the true posterior, with every Jacobian.
"""

from typing import NamedTuple

from corecalc.inference.kernels import algebra
from corecalc.inference.kernels.algebra import dot, log
from corecalc.inference.kernels.jit import jit_allocator, jit_helper
from corecalc.inference.kernels.lanes import Lanes, allocate_matrix, allocate_vector, fabs, splat, sqrt, where
from corecalc.inference.kernels.objective import Objective, compute_prior_chi2
from corecalc.inference.kernels.terms import LEFT, POINT, get_time_factor, update_cache, update_decay
from corecalc.runtime.arrays import Floats, Ints


class ReferencePrior(NamedTuple):
    """The Gaussian reference prior of the products A, with one entry per amplitude."""

    partner: Ints  # the same slot for a square, slot k for a linear amplitude, or an earlier slot that is a square
    mean: Floats
    precision: Floats


class LinearProblem(NamedTuple):
    """The linear problem at one set of energies."""

    reference_prior: ReferencePrior
    target: Lanes  # the whitened data
    basis: Lanes  # (amplitudes, points): the whitened ∂f/∂A
    chol: Lanes
    origin: Lanes  # Lᵀ μ
    sign: Lanes  # the sign of each square's root, which collapsed moves preserve
    products: Lanes
    residual: Lanes


@jit_allocator
def allocate_linear_problem(objective: Objective, reference_prior: ReferencePrior) -> LinearProblem:
    n, size = len(reference_prior.partner), len(objective.whitening)
    target = allocate_vector(size)
    for i in range(size):
        target[i] = objective.data[i]
    algebra.whiten_vector(objective.whitening, objective.weight, target, size)
    basis, chol = allocate_matrix(n, size), allocate_matrix(n, n)
    origin, sign, products = allocate_vector(n), allocate_vector(n), allocate_vector(n)
    return LinearProblem(reference_prior, target, basis, chol, origin, sign, products, allocate_vector(size))


@jit_helper
def set_energies(objective: Objective, linear: LinearProblem, energy: Lanes) -> None:
    """Update `linear` with L(E) and Lᵀ μ(E) at E = `energy`."""
    terms, cache, basis, size = objective.terms, objective.cache, linear.basis, len(linear.target)
    for e in range(len(energy)):
        cache.v[terms.amplitude_count + e] = energy[e]
    update_decay(terms, cache)
    table = terms.table
    for a in range(len(basis)):
        algebra.fill_zeros(basis[a])
    for n in range(len(table)):
        basis[table[n, LEFT], table[n, POINT]] += get_time_factor(terms, cache, n)
    algebra.whiten_rows(objective.whitening, objective.weight, basis, size, objective.starts)
    algebra.compute_gram(basis, size, objective.starts, linear.chol)
    for a in range(len(basis)):
        precision = linear.reference_prior.precision[a]
        linear.chol[a, a] += precision
        linear.origin[a] = dot(basis[a], linear.target, size) + precision * linear.reference_prior.mean[a]
    algebra.cholesky(linear.chol)
    algebra.solve_lower(linear.chol, linear.origin)


@jit_helper
def to_collapsed(objective: Objective, linear: LinearProblem, x: Lanes, energy: Lanes, u: Lanes) -> None:
    """Set `energy` and `u` to the collapsed coordinates of `x`."""
    update_cache(objective.terms, x, objective.cache)
    v = objective.cache.v
    for a in range(len(u)):
        u[a] = v[a] * v[linear.reference_prior.partner[a]]
        linear.sign[a] = where(v[a] < 0.0, -1.0, 1.0)
    for e in range(len(energy)):
        energy[e] = v[len(u) + e]
    set_energies(objective, linear, energy)
    algebra.multiply_transposed(linear.chol, u)
    for a in range(len(u)):
        u[a] -= linear.origin[a]


@jit_helper
def compute_action(objective: Objective, linear: LinearProblem, u: Lanes, x: Lanes) -> Lanes:
    """Return −2 log(density of (E, `u`)) at the energies of `linear`, or NaN where the prior excludes it. Fill `x`."""
    terms, v, products, residual = objective.terms, objective.cache.v, linear.products, linear.residual
    for a in range(len(u)):
        products[a] = linear.origin[a] + u[a]
    algebra.solve_transposed(linear.chol, products)

    log_jacobian = splat(0.0)  # log |∂(E, u)/∂x|, up to a constant
    for a in range(len(u)):
        partner = linear.reference_prior.partner[a]
        v[a] = linear.sign[a] * sqrt(products[a]) if partner == a else products[a] / v[partner]
        x[a] = log(v[a]) if terms.is_log[a] else v[a]
        slope = v[partner] * v[a] if terms.is_log[a] else v[partner]
        log_jacobian += log(fabs(slope / linear.chol[a, a]))
    for a in range(len(u), len(x)):
        x[a] = v[a] - v[a - 1] if terms.is_stacked[a] else v[a]
        if terms.is_log[a]:
            x[a] = log(x[a])
            log_jacobian += x[a]

    for i in range(len(residual)):
        residual[i] = linear.target[i]
    for a in range(len(u)):
        product, row = products[a], linear.basis[a]
        for i in range(len(residual)):
            residual[i] -= product * row[i]
    return dot(residual, residual, len(residual)) + compute_prior_chi2(objective, x) + 2.0 * log_jacobian
