"""The proposal parameters of the Metropolis moves, from the model's structure and from earlier draws."""

import numpy as np

from corecalc.inference.fitting.problem import Problem
from corecalc.inference.kernels.metropolis import Posterior, Tuning
from corecalc.inference.kernels.moves import AMPLITUDES, ENERGY, GAPS, GEODESIC, MIX, MOVE_NAMES, REDRAW, RELOCATE, WALK
from corecalc.inference.kernels.moves.collapsed import EnergyProposals
from corecalc.inference.kernels.moves.coordinates import ReferencePrior
from corecalc.inference.kernels.terms import LEFT, RIGHT
from corecalc.inference.models.parameters import Parameters, Role
from corecalc.runtime.arrays import Floats, Ints

COLLAPSED_SCHEDULE = {GAPS: 12, ENERGY: 7, RELOCATE: 9, AMPLITUDES: 6, GEODESIC: 3, REDRAW: 1}
BILINEAR_SCHEDULE = {GEODESIC: 16, REDRAW: 4}
MATRIX_SCHEDULE = {**BILINEAR_SCHEDULE, MIX: 12}
PLAIN_SCHEDULE = {WALK: 64}
REFERENCE_PRIOR_WIDTH = 0.4  # times a product's largest shift for one prior width; more gives too many negative ones
RELAXED_PRIOR_WIDTH = 1.3  # times the root mean square of the draws
RELAXED_FRACTION = 0.35  # of geodesic runs; some modes connect only through zero, but other runs take longer steps


def _find_partners(problem: Problem) -> Ints | None:
    """Return each amplitude's cofactor slot in `problem`, or None if products cannot replace them, as in a matrix."""
    parameters = problem.parameters
    left, partner = np.unique(problem.terms.table[:, [LEFT, RIGHT]], axis=0).astype(np.int64).T
    if not np.array_equal(left, np.arange(parameters.amplitude_count)):
        return None
    solvable = [p == len(parameters) or partner[p] == p for p in partner]
    return np.ascontiguousarray(partner) if all(solvable) else None


def get_move_counts(problem: Problem, method: str) -> Ints:
    """Return how often a sweep of `method` makes each move, in the order of `MOVE_NAMES`."""
    parameters, schedule = problem.parameters, COLLAPSED_SCHEDULE
    if method == "plain":
        schedule = PLAIN_SCHEDULE
    elif parameters.amplitude_count == len(parameters) or _find_partners(problem) is None:
        is_matrix = any(len(slots) > 1 for slots in parameters.amplitude_indices)
        schedule = MATRIX_SCHEDULE if is_matrix else BILINEAR_SCHEDULE
    return np.array([schedule.get(move, 0) for move in range(len(MOVE_NAMES))], np.int64)


def _build_reference_prior(problem: Problem) -> ReferencePrior:
    """Return a Gaussian about as wide as the prior of each amplitude product in `problem`."""
    parameters, partner = problem.parameters, _find_partners(problem)
    n = parameters.amplitude_count
    partner = np.arange(n, dtype=np.int64) if partner is None else partner
    width = np.where(parameters.is_log, np.minimum(parameters.width, 1.5), parameters.width)
    values = np.ones((3, len(parameters) + 1))
    values[:, :-1] = parameters.to_natural(parameters.centre + np.array([[0], [1], [-1]]) * width)
    centre, extremes = values[0, :n] * values[0, partner], values[1:, None, :n] * values[None, 1:, partner]
    return ReferencePrior(partner, centre, (REFERENCE_PRIOR_WIDTH * np.abs(extremes - centre).max(axis=(0, 1))) ** -2)


def _compute_covariance_sqrt(x: Floats, width: Floats) -> Floats:
    """Return a Cholesky factor of the covariance of the draws `x`, regularised by the prior `width`."""
    deviations = x - x.mean(axis=0)
    covariance = deviations.T @ deviations / len(x)
    return np.linalg.cholesky(covariance + np.diag(1e-10 * np.diag(covariance) + 1e-24 * width**2))


def _build_energy_proposals(parameters: Parameters, x: Floats) -> EnergyProposals:
    n, states = parameters.amplitude_count, parameters.amplitude_indices
    energies = parameters.compute_values(x)[:, n:]
    towers = np.array([f"{energy.spectrum}.{energy.tower}" for energy in parameters.quantities[n:]])
    table = np.full((len(states), max(map(len, states), default=1)), -1, np.int64)
    ordered, (max_step, floor, centre, width) = np.zeros(len(states), bool), np.zeros((4, len(states)))
    for e, amplitudes in enumerate(states):
        table[e, : len(amplitudes)] = amplitudes
        tower = towers == towers[e]
        ordered[e] = parameters.is_stacked[n + e] and parameters.is_log[n:][tower].all()
        first = int(tower.sum() > 1)  # skip the ground state, which seldom moves far
        samples = energies[:, tower][:, first:]
        low, middle, high = np.quantile(samples, [0.02, 0.5, 0.9])
        max_step[e], floor[e] = (high - low) / 2 + 1e-12, low - 0.7 * (middle - low) - 1e-12
        logs = np.log(samples[samples > low - 1e-13] - floor[e])
        centre[e], width[e] = logs.mean(), 1.1 * logs.std() + 1e-6
    gap_sqrt = _compute_covariance_sqrt(x[:, n:], parameters.width[n:])
    return EnergyProposals(table, ordered, gap_sqrt, max_step, floor, centre, width)


def _relax_sign_priors(problem: Problem, surrogate: Posterior, x: Floats) -> Posterior:
    """Give `surrogate` a normal prior, about as wide as `x`, on each log-normal amplitude that only fixes a sign."""
    parameters = problem.parameters
    if parameters.correlation is not None or len(problem.terms.insertion_table):
        return surrogate
    relaxed = np.zeros(len(parameters), bool)
    for slots in parameters.amplitude_indices:
        is_log = parameters.is_log[slots]
        shared = len(slots) > 1 and all(parameters.quantities[a].role is Role.AMPLITUDE for a in slots)
        relaxed[slots] = is_log & shared & (is_log.sum() == 1) & (not parameters.centre[slots[~is_log]].any())
    variance = RELAXED_PRIOR_WIDTH**2 * np.mean(parameters.to_natural(x) ** 2, axis=0)
    return surrogate._replace(
        terms=surrogate.terms._replace(is_log=parameters.is_log & ~relaxed),
        centre=np.where(relaxed, 0, parameters.centre),
        precision=surrogate.precision._replace(diagonal=np.where(relaxed, 1 / variance, parameters.precision)),
    )


def tune_proposals(
    problem: Problem, method: str, x: Floats, walk_sqrt: Floats, steps: Floats, surrogate: Posterior
) -> Tuning:
    """Tune to approximate posterior draws `x` (n, k). `walk_sqrt` scales the plain walk, `steps` the geodesic moves."""
    proposals = _build_energy_proposals(problem.parameters, x)
    tmin = float(max(problem.points.time[-1], 0.5) * problem.terms.step)
    counts, walk_sqrt = get_move_counts(problem, method), np.ascontiguousarray(walk_sqrt)
    relaxed = _relax_sign_priors(problem, surrogate, x) if counts[MIX] else surrogate
    fraction = RELAXED_FRACTION * bool(np.any(relaxed.terms.is_log != surrogate.terms.is_log))
    reference_prior = _build_reference_prior(problem)
    return Tuning(counts, reference_prior, proposals, (surrogate, relaxed), steps, fraction, tmin, walk_sqrt)
