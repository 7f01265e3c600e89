"""Delayed acceptance: a run of geodesic steps on a surrogate posterior, then one test that corrects for its error.

That is exact because the run as a whole is reversible. Besides having fewer points, a surrogate may have a normal
prior on an amplitude whose true prior is log-normal. A chain can then pass through zero, where the true prior
separates the modes, and returns with the sign of the whole state flipped.
"""

from numpy.random import Generator

from corecalc.inference.kernels.algebra import copy_masked, copy_vector, exp, log
from corecalc.inference.kernels.jit import jit_allocator, jit_helper
from corecalc.inference.kernels.lanes import Lanes, where
from corecalc.inference.kernels.moves.acceptance import accept_proposal
from corecalc.inference.kernels.moves.geodesic import Scratch, Tangent, run_geodesic_moves
from corecalc.inference.kernels.objective import Objective, compute_chi2
from corecalc.runtime.arrays import Floats, Ints


@jit_helper
def _is_relaxed(objective: Objective, surrogate: Objective, a: int) -> bool:
    return bool(a >= 0 and objective.terms.is_log[a] and not surrogate.terms.is_log[a])


@jit_helper
def _compute_density_mismatch(
    objective: Objective, surrogate: Objective, x: Lanes, y: Lanes, residual: Lanes, y_residual: Lanes
) -> Lanes:
    """Return −2 log(true density / surrogate density) at one point: `x` for `objective`, and `y` for `surrogate`."""
    total = compute_chi2(objective, x, residual) - compute_chi2(surrogate, y, y_residual)
    for a in range(len(x)):
        if _is_relaxed(objective, surrogate, a):
            total += 2.0 * x[a]
    return total


@jit_allocator
def run_surrogate_moves(
    rng: Generator,
    objective: Objective,
    surrogate: Objective,
    state_amplitudes: Ints,
    count: int,
    max_step: float,
    x: Lanes,
    trial: Lanes,
    residual: Lanes,
    tangents: tuple[Tangent, Tangent],
    scratch: Scratch,
    tallies: tuple[Floats, Floats],
) -> None:
    """Make `count` geodesic steps on `surrogate`, and test the run. `tallies` counts the steps, then the runs."""
    (current, proposed), (step_tally, run_tally) = tangents, tallies
    y = current.x
    for a in range(len(x)):
        y[a] = exp(x[a]) if _is_relaxed(objective, surrogate, a) else x[a]
    before = _compute_density_mismatch(objective, surrogate, x, y, residual, scratch.residual)
    run_geodesic_moves(rng, surrogate, count, max_step, current, proposed, scratch, step_tally)
    copy_vector(y, trial)
    for slots in state_amplitudes:
        for anchor in slots:
            if _is_relaxed(objective, surrogate, anchor):
                sign = where(y[anchor] < 0.0, -1.0, 1.0)
                for a in slots:
                    if a >= 0:
                        trial[a] = log(sign * y[a]) if a == anchor else sign * y[a]
    after = _compute_density_mismatch(objective, surrogate, trial, y, residual, scratch.residual)
    copy_masked(accept_proposal(rng, after - before, run_tally), trial, x)
