"""Four moves in the collapsed coordinates. Each proposal returns −2 log(reverse/forward density)."""

import math
from typing import NamedTuple

from numpy.random import Generator

from corecalc.inference.kernels.algebra import copy_masked, copy_vector, exp, log
from corecalc.inference.kernels.jit import jit_allocator, jit_helper
from corecalc.inference.kernels.lanes import Lanes, allocate_vector, splat, where
from corecalc.inference.kernels.moves import AMPLITUDES, ENERGY, GAPS, RELOCATE
from corecalc.inference.kernels.moves.acceptance import accept_proposal, draw_index, draw_normal, draw_step_size
from corecalc.inference.kernels.moves.coordinates import LinearProblem, compute_action, set_energies, to_collapsed
from corecalc.inference.kernels.objective import Objective
from corecalc.inference.kernels.terms import Terms
from corecalc.runtime.arrays import Bools, Floats, Ints


class EnergyProposals(NamedTuple):
    """The proposal parameters of each energy. The step and relocation parameters are constant within a tower."""

    state_amplitudes: Ints  # (energies, m): the amplitude slots of each state, padded with −1
    is_ordered: Bools  # whether the prior keeps this energy above the preceding one
    gap_sqrt: Floats  # a Cholesky factor of the covariance of the gaps' x
    max_step: Floats  # the maximum step of one energy
    floor: Floats
    centre: Floats
    width: Floats  # a relocated state is drawn from log(E − floor) ~ Normal(centre, width)


class Position(NamedTuple):
    energy: Lanes
    u: Lanes


@jit_allocator
def allocate_position(terms: Terms) -> Position:
    return Position(allocate_vector(len(terms.is_log) - terms.amplitude_count), allocate_vector(terms.amplitude_count))


@jit_helper
def _swap_masked(mask: Lanes, values: Lanes, i: int, j: int) -> None:
    values[i], values[j] = where(mask, values[j], values[i]), where(mask, values[i], values[j])


@jit_helper
def _sort_states(proposals: EnergyProposals, position: Position) -> None:
    """Sort one displaced state of `position`, with its u, by an upward and then a downward bubble pass."""
    n = len(position.energy)
    for i in range(1, 2 * n - 2):
        e = i if i < n else 2 * n - 2 - i
        if proposals.is_ordered[e]:
            inverted = position.energy[e] < position.energy[e - 1]
            _swap_masked(inverted, position.energy, e, e - 1)
            for m in range(proposals.state_amplitudes.shape[1]):
                a, b = proposals.state_amplitudes[e, m], proposals.state_amplitudes[e - 1, m]
                if a >= 0:
                    _swap_masked(inverted, position.u, a, b)


@jit_allocator
def _propose_gaps(rng: Generator, terms: Terms, proposals: EnergyProposals, x: Lanes, position: Position) -> Lanes:
    """Propose a correlated random walk of the gaps in `x`. It is asymmetric in E where x is a logarithm."""
    energy, n = position.energy, len(position.energy)
    size = 3.0 / math.sqrt(n) * draw_step_size(rng, 2.0)
    for e in range(n):
        energy[e] = size * draw_normal(rng)
    for e in range(n - 1, -1, -1):
        step = splat(0.0)
        for m in range(e + 1):
            step += proposals.gap_sqrt[e, m] * energy[m]
        energy[e] = step
    correction = splat(0.0)
    for e in range(n):
        a = terms.amplitude_count + e
        gap = x[a] + energy[e]
        if terms.is_log[a]:
            correction -= 2.0 * energy[e]
            gap = exp(gap)
        energy[e] = gap + energy[e - 1] if terms.is_stacked[a] else gap
    return correction


@jit_allocator
def _propose_energy(rng: Generator, proposals: EnergyProposals, position: Position) -> Lanes:
    """Propose a symmetric step of one energy in `position`, which may cross its neighbours."""
    e = draw_index(rng, len(position.energy))
    position.energy[e] += proposals.max_step[e] * draw_step_size(rng, 3.0) * draw_normal(rng)
    _sort_states(proposals, position)
    return splat(0.0)


@jit_allocator
def _propose_relocation(rng: Generator, proposals: EnergyProposals, position: Position) -> Lanes:
    """Redraw one state of `position` independently, anywhere in its tower."""
    e = draw_index(rng, len(position.energy))
    z = draw_normal(rng)
    old = log(position.energy[e] - proposals.floor[e])
    new = proposals.centre[e] + proposals.width[e] * z
    pull = (old - proposals.centre[e]) / proposals.width[e]
    position.energy[e] = proposals.floor[e] + exp(new)
    correction = pull * pull - z * z + 2.0 * (old - new)
    for a in proposals.state_amplitudes[e]:
        if a >= 0:
            z = draw_normal(rng)
            correction += position.u[a] * position.u[a] - z * z
            position.u[a] = z
    _sort_states(proposals, position)
    return correction


@jit_allocator
def _propose_amplitudes(rng: Generator, u: Lanes) -> Lanes:
    """Propose a Crank–Nicolson step, which leaves a unit Gaussian in `u` invariant."""
    size, correction = draw_step_size(rng, 2.0), splat(0.0)
    for a in range(len(u)):
        new = math.sqrt(1.0 - size * size) * u[a] + size * draw_normal(rng)
        correction += u[a] * u[a] - new * new
        u[a] = new
    return correction


@jit_allocator
def run_collapsed_moves(
    rng: Generator,
    objective: Objective,
    linear: LinearProblem,
    proposals: EnergyProposals,
    counts: Ints,
    x: Lanes,
    trial: Lanes,
    current: Position,
    proposed: Position,
    tally: Floats,
) -> None:
    """Make `counts[move]` of each move. Amplitude moves go first, while `linear` still has the energies of `x`."""
    to_collapsed(objective, linear, x, current.energy, current.u)
    action = compute_action(objective, linear, current.u, trial)
    for move in (AMPLITUDES, GAPS, ENERGY, RELOCATE):
        for _ in range(counts[move]):
            copy_vector(current.energy, proposed.energy)
            copy_vector(current.u, proposed.u)
            if move == AMPLITUDES:
                correction = _propose_amplitudes(rng, proposed.u)
            elif move == GAPS:
                correction = _propose_gaps(rng, objective.terms, proposals, x, proposed)
            elif move == ENERGY:
                correction = _propose_energy(rng, proposals, proposed)
            else:
                correction = _propose_relocation(rng, proposals, proposed)
            if move != AMPLITUDES:
                set_energies(objective, linear, proposed.energy)
            new_action = compute_action(objective, linear, proposed.u, trial)
            accepted = accept_proposal(rng, new_action - action + correction, tally[move])
            action = where(accepted, new_action, action)
            copy_masked(accepted, proposed.energy, current.energy)
            copy_masked(accepted, proposed.u, current.u)
            copy_masked(accepted, trial, x)
