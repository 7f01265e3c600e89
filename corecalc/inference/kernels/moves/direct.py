"""Moves that need only χ²: Clark's plain random walk, and redrawing parameters from their priors."""

import math

from numpy.random import Generator

from corecalc.inference.kernels.algebra import copy_masked, copy_vector
from corecalc.inference.kernels.jit import jit_allocator
from corecalc.inference.kernels.lanes import Lanes, splat, where
from corecalc.inference.kernels.moves import REDRAW, WALK
from corecalc.inference.kernels.moves.acceptance import accept_proposal, draw_index, draw_normal
from corecalc.inference.kernels.objective import Objective, compute_chi2, compute_coupling
from corecalc.runtime.arrays import Floats, Ints


@jit_allocator
def _propose_walk(rng: Generator, walk_sqrt: Floats, trial: Lanes) -> Lanes:
    for b in range(len(trial)):
        z = draw_normal(rng)
        for a in range(len(trial)):
            trial[a] += walk_sqrt[a, b] * z
    return splat(0.0)


@jit_allocator
def _propose_redraw(rng: Generator, objective: Objective, state_amplitudes: Ints, trial: Lanes) -> Lanes:
    """Flip a state's sign in `trial`, which other moves cannot do, or draw a parameter from its conditional prior."""
    if len(state_amplitudes) and rng.random() < 0.3:
        for a in state_amplitudes[draw_index(rng, len(state_amplitudes))]:
            if a >= 0 and not objective.terms.is_log[a]:
                trial[a] = 0.0 - trial[a]
        return splat(0.0)
    a, z = draw_index(rng, len(trial)), draw_normal(rng)
    centre = objective.centre[a] - compute_coupling(objective, trial, objective.centre, a) / objective.precision[a]
    pull = trial[a] - centre
    trial[a] = centre + z / math.sqrt(objective.precision[a])
    return objective.precision[a] * pull * pull - z * z


@jit_allocator
def run_direct_moves(
    rng: Generator,
    objective: Objective,
    walk_sqrt: Floats,
    state_amplitudes: Ints,
    counts: Ints,
    x: Lanes,
    trial: Lanes,
    residual: Lanes,
    tally: Floats,
) -> None:
    """Make `counts[move]` of each move on `x`. `walk_sqrt` is a square root of the covariance of the walk's step."""
    chi2 = compute_chi2(objective, x, residual)
    for move in (REDRAW, WALK):
        for _ in range(counts[move]):
            copy_vector(x, trial)
            if move == WALK:
                correction = _propose_walk(rng, walk_sqrt, trial)
            else:
                correction = _propose_redraw(rng, objective, state_amplitudes, trial)
            new_chi2 = compute_chi2(objective, trial, residual)
            accepted = accept_proposal(rng, new_chi2 - chi2 + correction, tally[move])
            chi2 = where(accepted, new_chi2, chi2)
            copy_masked(accepted, trial, x)
