"""Moves that preserve a correlator matrix at its first time, the only time that constrains its highest states.

There C = Σ w wᵀ, with w = a e^(−Et/2) for each state. So two states can be rotated into each other, which moves a
chain between modes that differ in relative signs, and one state can change its energy at constant w.
"""

from numpy.random import Generator

from corecalc.inference.kernels.algebra import copy_masked, copy_vector, exp, log
from corecalc.inference.kernels.jit import jit_allocator, jit_helper
from corecalc.inference.kernels.lanes import Lanes, splat, where
from corecalc.inference.kernels.moves.acceptance import accept_proposal, draw_normal, draw_step_size
from corecalc.inference.kernels.objective import Objective, compute_chi2
from corecalc.inference.kernels.terms import Terms, update_cache
from corecalc.runtime.arrays import Floats, Ints


@jit_helper
def _set_slot(terms: Terms, a: int, value: Lanes, x: Lanes) -> Lanes:
    """Set slot `a` of `x` to the amplitude or gap `value`. Return the Jacobian's contribution to −2 log(density)."""
    before = x[a]
    x[a] = log(value) if terms.is_log[a] else value
    return 2.0 * (x[a] - before) if terms.is_log[a] else splat(0.0)


@jit_helper
def _set_state(terms: Terms, slots: Ints, v: Lanes, x: Lanes) -> Lanes:
    """Set a state's `slots` in `x` to its amplitudes in `v`, with the overall sign that a log-normal prior requires."""
    sign, correction = splat(1.0), splat(0.0)
    for a in slots:
        if a >= 0 and terms.is_log[a]:
            sign = where(v[a] < 0.0, -1.0, 1.0)
    for a in slots:
        if a >= 0:
            correction += _set_slot(terms, a, sign * v[a], x)
    return correction


@jit_allocator
def _propose_rotation(
    rng: Generator, terms: Terms, state_amplitudes: Ints, e: int, tmin: float, v: Lanes, x: Lanes
) -> Lanes:
    """Propose a rotation between state `e` and one of the two states below it."""
    other = e - 2 if terms.is_stacked[terms.amplitude_count + e - 1] and rng.random() < 0.3 else e - 1
    tangent = 2.0 * draw_step_size(rng, 2.0) * draw_normal(rng)  # of half the angle
    cos, sin = (1.0 - tangent * tangent) / (1.0 + tangent * tangent), 2.0 * tangent / (1.0 + tangent * tangent)
    ratio = exp(0.5 * tmin * (v[terms.amplitude_count + e] - v[terms.amplitude_count + other]))
    for m in range(state_amplitudes.shape[1]):
        a, b = state_amplitudes[e, m], state_amplitudes[other, m]
        if a >= 0:
            v[a], v[b] = cos * v[a] + sin * ratio * v[b], cos * v[b] - sin / ratio * v[a]
    return _set_state(terms, state_amplitudes[e], v, x) + _set_state(terms, state_amplitudes[other], v, x)


@jit_allocator
def _propose_energy_shift(
    rng: Generator, terms: Terms, state_amplitudes: Ints, e: int, tmin: float, v: Lanes, x: Lanes
) -> Lanes:
    """Propose a shift of the energy of state `e`, with the other energies fixed."""
    slot, shift = terms.amplitude_count + e, 1.5 / tmin * draw_step_size(rng, 2.0) * draw_normal(rng)
    correction = _set_slot(terms, slot, v[slot] + shift - v[slot - 1], x)
    if slot + 1 < len(x) and terms.is_stacked[slot + 1]:
        correction += _set_slot(terms, slot + 1, v[slot + 1] - v[slot] - shift, x)
    growth = exp(0.5 * tmin * shift)
    for a in state_amplitudes[e]:
        if a >= 0:
            correction += _set_slot(terms, a, v[a] * growth, x) - tmin * shift
    return correction


@jit_allocator
def run_mixing_moves(
    rng: Generator,
    objective: Objective,
    state_amplitudes: Ints,
    tmin: float,
    count: int,
    x: Lanes,
    trial: Lanes,
    residual: Lanes,
    tally: Floats,
) -> None:
    """Make up to `count` rotations or energy shifts on `x`. `tmin` is the window's first time, and must be positive."""
    terms, chi2 = objective.terms, compute_chi2(objective, x, residual)
    for _ in range(count):
        e = len(state_amplitudes) - 1 - int(rng.random() ** 2 * len(state_amplitudes))  # mostly the highest states
        if not terms.is_stacked[terms.amplitude_count + e]:
            continue
        copy_vector(x, trial)
        update_cache(terms, x, objective.cache)
        if rng.random() < 0.6:
            correction = _propose_rotation(rng, terms, state_amplitudes, e, tmin, objective.cache.v, trial)
        else:
            correction = _propose_energy_shift(rng, terms, state_amplitudes, e, tmin, objective.cache.v, trial)
        new_chi2 = compute_chi2(objective, trial, residual)
        accepted = accept_proposal(rng, new_chi2 - chi2 + correction, tally)
        chi2 = where(accepted, new_chi2, chi2)
        copy_masked(accepted, trial, x)
