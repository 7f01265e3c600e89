"""Levenberg–Marquardt with geodesic acceleration, on a queue of fits that share one model."""

import math
from typing import NamedTuple

import numpy as np

from corecalc.inference.kernels import lanes
from corecalc.inference.kernels import objective as objectives
from corecalc.inference.kernels.algebra import BLOCK_SIZE, cholesky, copy_masked, dot, solve_lower, solve_transposed
from corecalc.inference.kernels.jit import jit_helper, jit_kernel
from corecalc.inference.kernels.lanes import LANE_COUNT, Lanes, get_lane, splat, where, with_lane
from corecalc.inference.kernels.objective import Objective, Precision, compute_chi2, compute_coupling, expand_chi2
from corecalc.inference.kernels.terms import Terms, load_lane, store_lane
from corecalc.runtime.arrays import Bools, Floats, Ints

PROBE_FRACTION = 0.1  # the fraction of a step over which the residual's curvature is measured
INITIAL_DAMPING = 1.0  # in units of the prior precision, a metric that is independent of the data's scale
MAX_DAMPING = 1e13  # beyond this, no step lowers χ², however short


class FitQueue(NamedTuple):
    """A queue of n fits. `data` and `centre` have one row per fit, or a single row for all."""

    start: Floats
    data: Floats
    centre: Floats
    point_counts: Ints  # (n,): the number of leading points that each fit uses
    weight: Floats  # (n,): a factor on each fit's whitened residual
    tolerance: float  # a fit ends when χ² can decrease by less than this, times χ²/200 where χ² > 200
    max_steps: int


class Minima(NamedTuple):
    x: Floats
    chi2: Floats
    chi2_prior: Floats
    converged: Bools
    steps: Ints
    normal: Floats  # (n, k, k): the lower triangle of JᵀJ + the prior precision, if `with_normal`


@jit_helper
def _load_fit(objective: Objective, queue: FitQueue, fit: int, lane: int, x: Lanes) -> None:
    load_lane(queue.start[fit], lane, x)
    load_lane(queue.data[fit % len(queue.data)], lane, objective.data)
    load_lane(queue.centre[fit % len(queue.centre)], lane, objective.centre)
    for i in range(len(objective.weight)):
        weight = queue.weight[fit] if i < queue.point_counts[fit] else 0.0
        objective.weight[i] = with_lane(objective.weight[i], lane, weight)


@jit_helper
def _solve_damped_step(
    objective: Objective, x: Lanes, normal: Lanes, gradient: Lanes, damping: Lanes, chol: Lanes, velocity: Lanes
) -> Lanes:
    """Solve (normal + damping · precision) velocity = −gradient for `velocity`. Return the predicted decrease in χ²."""
    for a in range(len(chol)):
        for b in range(a):
            chol[a, b] = normal[a, b]
        chol[a, a] = normal[a, a] + damping * objective.precision[a]
        if objective.terms.is_squared[a]:
            # JᵀJ omits the curvature of a², the only term that confines an amplitude at 0: r·∂²r/∂a² = r·∂r/∂a / a.
            data_gradient = gradient[a] - objective.precision[a] * (x[a] - objective.centre[a])
            curvature = (data_gradient - compute_coupling(objective, x, objective.centre, a)) / x[a]
            chol[a, a] += where((curvature > normal[a, a]) & (curvature < 1e300), curvature, 0.0)
        velocity[a] = 0.0 - gradient[a]
    for a in range(len(objective.coupling)):
        for b in range(a):
            chol[a, b] += damping * objective.coupling[a, b]
    cholesky(chol)
    solve_lower(chol, velocity)
    predicted = splat(0.0)
    for a in range(len(chol)):
        predicted += velocity[a] * velocity[a]
    solve_transposed(chol, velocity)
    return predicted


@jit_helper
def _add_geodesic_acceleration(
    objective: Objective, x: Lanes, velocity: Lanes, residual: Lanes, chol: Lanes, probe: Lanes, trial: Lanes
) -> None:
    """Set `trial` to x + v + ½ a, where v = `velocity` and a = −(L Lᵀ)⁻¹ Jᵀ ∂²r/∂v² follows a curved valley."""
    jacobian, k = objective.jacobian, len(chol)
    for a in range(k):
        trial[a] = x[a] + PROBE_FRACTION * velocity[a]
    compute_chi2(objective, trial, probe)
    for i in range(len(probe)):
        probe[i] = (residual[i] - probe[i]) * (1 / PROBE_FRACTION**2)
    for a in range(k):
        row, speed = jacobian[a], velocity[a] * (1 / PROBE_FRACTION)
        for i in range(max(objective.starts[a], 0), len(probe)):
            probe[i] += row[i] * speed
    for a in range(k):
        trial[a] = dot(jacobian[a], probe, len(probe), objective.starts[a])
    solve_lower(chol, trial)
    solve_transposed(chol, trial)
    for a in range(k):
        trial[a] += x[a] + velocity[a]


@jit_helper
def _is_step_too_large(objective: Objective, x: Lanes, trial: Lanes) -> Lanes:
    """Return the lanes where `trial` changes a logarithm by over 1, which can lose a state and switch minima."""
    max_square = splat(0.0)
    for a in range(len(x)):
        if objective.terms.is_log[a]:
            square = (trial[a] - x[a]) * (trial[a] - x[a])
            max_square = where(square > max_square, square, max_square)
    return max_square > 1.0


@jit_kernel
def minimise_queue(terms: Terms, whitening: Floats, precision: Precision, queue: FitQueue, with_normal: bool) -> Minima:
    """Minimise every fit in `queue`. A lane whose fit has ended loads the next one."""
    count, k = queue.start.shape
    normals = np.zeros((count if with_normal else 0, k, k))
    is_converged, steps = np.empty(count, np.bool_), np.zeros(count, np.int64)
    minima = Minima(np.empty((count, k)), np.empty(count), np.empty(count), is_converged, steps, normals)
    objective = objectives.allocate_objective(terms, whitening, precision)
    x, trial = lanes.allocate_vector(k), lanes.allocate_vector(k)
    gradient, velocity = lanes.allocate_vector(k), lanes.allocate_vector(k)
    normal, chol = lanes.allocate_matrix(k, k), lanes.allocate_matrix(k, k)
    residuals, probes = lanes.allocate_vector(len(whitening)), lanes.allocate_vector(len(whitening))
    damping, gain = splat(INITIAL_DAMPING), splat(math.inf)
    fits = np.zeros(LANE_COUNT, np.int64)  # each lane's fit, counted from 1; 0 when it has none
    started = 0
    while True:
        size = 0
        for lane in range(LANE_COUNT):
            if fits[lane] == 0 and started < count:
                _load_fit(objective, queue, started, lane, x)
                damping, gain = with_lane(damping, lane, INITIAL_DAMPING), with_lane(gain, lane, math.inf)
                started = fits[lane] = started + 1
            if fits[lane]:
                size = max(size, -(-queue.point_counts[fits[lane] - 1] // BLOCK_SIZE) * BLOCK_SIZE)
        if size == 0:
            return minima

        residual, probe = residuals[:size], probes[:size]
        chi2 = expand_chi2(objective, x, residual, gradient, normal)
        predicted = _solve_damped_step(objective, x, normal, gradient, damping, chol, velocity)
        # The undamped step gains at most (1 + damping) · predicted. A fit's final step is not evaluated.
        tolerances = queue.tolerance * where(chi2 > 200.0, chi2 * (1 / 200), 1.0)
        converged = predicted * (1.0 + damping) < tolerances
        final_step = converged & (predicted < (-1.0 if with_normal else math.inf))  # `normal` must match the final x
        for a in range(k):
            trial[a] = where(final_step, x[a] + velocity[a], x[a])
        min_chi2, prior = where(final_step, chi2 - predicted, chi2), objectives.compute_prior_chi2(objective, trial)
        stop_flags = where(converged | (gain < 0.01 * tolerances) | (damping > MAX_DAMPING), 1.0, 0.0)
        for lane in range(LANE_COUNT):
            fit = fits[lane] - 1
            if fit < 0:
                continue
            ended, finite = get_lane(stop_flags, lane) > 0, get_lane(chi2, lane) < math.inf
            minima.steps[fit] += 1
            if ended or not finite or minima.steps[fit] >= queue.max_steps:
                store_lane(trial, lane, minima.x[fit])
                minima.chi2[fit] = max(get_lane(min_chi2, lane), 0.0) if finite else math.inf
                minima.chi2_prior[fit] = get_lane(prior, lane)
                minima.converged[fit] = finite and ended and get_lane(predicted, lane) < math.inf
                for a in range(k if with_normal else 0):
                    store_lane(normal[a], lane, minima.normal[fit, a, : a + 1])
                fits[lane] = 0

        _add_geodesic_acceleration(objective, x, velocity, residual, chol, probe, trial)
        decrease = where(_is_step_too_large(objective, x, trial), -1.0, chi2 - compute_chi2(objective, trial, probe))
        improved = decrease > 0.0
        copy_masked(improved, trial, x)
        gain = where(improved, decrease, math.inf)
        increased = where(damping < 0.1, 0.4, 4.0 * damping)
        fallback = where(decrease > 0.3 * predicted, damping, increased)
        damping = where(decrease > 0.7 * predicted, 0.2 * damping, fallback)
