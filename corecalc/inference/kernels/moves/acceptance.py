"""Random numbers on lanes, and the Metropolis–Hastings acceptance test.

The lanes share the choice of move and of its scale, which does not depend on their positions. Each draws its
steps and acceptances separately, so they remain independent chains.
"""

import math

from numpy.random import Generator

from corecalc.inference.kernels.jit import jit_allocator, jit_helper
from corecalc.inference.kernels.lanes import LANE_COUNT, Lanes, get_lane, splat, where, with_lane
from corecalc.runtime.arrays import Floats


@jit_allocator
def draw_normal(rng: Generator) -> Lanes:
    z = splat(0.0)
    for lane in range(LANE_COUNT):
        z = with_lane(z, lane, rng.standard_normal())
    return z


@jit_allocator
def draw_index(rng: Generator, count: int) -> int:
    return int(rng.random() * count)


@jit_allocator
def draw_step_size(rng: Generator, e_folds: float) -> float:
    """Draw a log-uniform step size from exp(−`e_folds`) to 1, since no single size suits a whole ridge."""
    return math.exp(-e_folds * rng.random())


@jit_helper
def _count_acceptances(accepted: Lanes, tally: Floats) -> None:
    ones = where(accepted, 1.0, 0.0)
    tally[0] += LANE_COUNT
    for lane in range(LANE_COUNT):
        tally[1] += get_lane(ones, lane)


@jit_allocator
def accept_proposal(rng: Generator, delta: Lanes, tally: Floats) -> Lanes:
    """Return the lanes that accept the change `delta` in −2 log(density × proposal ratio). NaN is rejected.

    `tally` accumulates the proposal and acceptance counts.
    """
    threshold = splat(0.0)
    for lane in range(LANE_COUNT):
        threshold = with_lane(threshold, lane, 2.0 * rng.standard_exponential())
    accepted = delta < threshold
    _count_acceptances(accepted, tally)
    return accepted
