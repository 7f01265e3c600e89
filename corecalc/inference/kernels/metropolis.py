"""The kernel that advances one group of Metropolis chains, with one chain per lane."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from corecalc.inference.kernels.jit import jit_allocator, jit_kernel
from corecalc.inference.kernels.lanes import LANE_COUNT, allocate_vector, splat
from corecalc.inference.kernels.moves import AMPLITUDES, DELAYED_ACCEPT, GEODESIC, MIX, REDRAW, WALK
from corecalc.inference.kernels.moves.collapsed import EnergyProposals, allocate_position, run_collapsed_moves
from corecalc.inference.kernels.moves.coordinates import ReferencePrior, allocate_linear_problem
from corecalc.inference.kernels.moves.direct import run_direct_moves
from corecalc.inference.kernels.moves.geodesic import allocate_scratch, allocate_tangent
from corecalc.inference.kernels.moves.mixing import run_mixing_moves
from corecalc.inference.kernels.moves.surrogate import run_surrogate_moves
from corecalc.inference.kernels.objective import Objective, Precision, allocate_objective
from corecalc.inference.kernels.terms import Terms, load_lane, store_lane
from corecalc.runtime.arrays import Floats, Ints


class Posterior(NamedTuple):
    """The density exp(−χ²/2), where χ² = |whitening (f(x) − data)|² + (x − centre)·precision·(x − centre)."""

    terms: Terms
    whitening: Floats
    data: Floats
    centre: Floats
    precision: Precision


class Tuning(NamedTuple):
    """The proposal parameters. They affect how fast a chain mixes, never its stationary distribution."""

    move_counts: Ints  # the number of moves per sweep, in the order of MOVE_NAMES
    reference_prior: ReferencePrior
    energy_proposals: EnergyProposals
    surrogates: tuple[Posterior, Posterior]  # cheaper approximations for geodesic steps; the second lets signs change
    geodesic_steps: Floats  # the maximum step size on each surrogate
    relaxed_fraction: float  # the fraction of geodesic runs that use the second surrogate
    tmin: float
    walk_sqrt: Floats


@jit_allocator
def _build_objective(posterior: Posterior) -> Objective:
    objective = allocate_objective(posterior.terms, posterior.whitening, posterior.precision)
    for lane in range(LANE_COUNT):
        load_lane(posterior.data, lane, objective.data)
        load_lane(posterior.centre, lane, objective.centre)
    for i in range(len(objective.weight)):
        objective.weight[i] = splat(1.0)
    return objective


@jit_kernel
def advance_chains(
    rng: Generator, posterior: Posterior, tuning: Tuning, start: Floats, draws: int, sweeps: int
) -> tuple[Floats, Floats]:
    """Advance the chains from `start` (LANE_COUNT, k), keeping a draw after every `sweeps` sweeps.

    Return the draws (LANE_COUNT, draws, k), and the proposal and acceptance counts of each move (moves, 2).
    """
    terms, counts, proposals = posterior.terms, tuning.move_counts, tuning.energy_proposals
    k, surrogate_size = len(posterior.centre), len(tuning.surrogates[0].whitening)
    objective = _build_objective(posterior)
    surrogates = _build_objective(tuning.surrogates[0]), _build_objective(tuning.surrogates[1])
    x, trial, residual = allocate_vector(k), allocate_vector(k), allocate_vector(len(posterior.whitening))
    for lane in range(LANE_COUNT):
        load_lane(start[lane], lane, x)
    linear = allocate_linear_problem(objective, tuning.reference_prior)
    current, proposed = allocate_position(terms), allocate_position(terms)
    tangents = allocate_tangent(k, surrogate_size), allocate_tangent(k, surrogate_size)
    scratch, slots = allocate_scratch(k, surrogate_size), proposals.state_amplitudes

    samples, tally = np.empty((LANE_COUNT, draws, k)), np.zeros((len(counts), 2))
    for draw in range(draws):
        for _ in range(sweeps):
            if counts[AMPLITUDES]:
                run_collapsed_moves(rng, objective, linear, proposals, counts, x, trial, current, proposed, tally)
            if counts[GEODESIC]:
                relaxed = int(rng.random() < tuning.relaxed_fraction)
                surrogate, max_step = surrogates[relaxed], tuning.geodesic_steps[relaxed]
                count, tallies = counts[GEODESIC], (tally[GEODESIC + relaxed], tally[DELAYED_ACCEPT])
                run_surrogate_moves(
                    rng, objective, surrogate, slots, count, max_step, x, trial, residual, tangents, scratch, tallies
                )
            if counts[MIX]:
                run_mixing_moves(rng, objective, slots, tuning.tmin, counts[MIX], x, trial, residual, tally[MIX])
            if counts[REDRAW] or counts[WALK]:
                run_direct_moves(rng, objective, tuning.walk_sqrt, slots, counts, x, trial, residual, tally)
        for lane in range(LANE_COUNT):
            store_lane(x, lane, samples[lane, draw])
    return samples, tally
