"""A matrix's effective energies, with bootstrap errors: a cross-check that needs no fit and no priors."""

import warnings
from typing import NamedTuple

import numpy as np

from corecalc.data.ensemble import Ensemble
from corecalc.inference.estimators.effective_mass import solve_mass_ratio
from corecalc.inference.estimators.gevp import CorrelatorMatrix
from corecalc.inference.estimators.signal import Signal
from corecalc.inference.resampling import draw_mean_deviations
from corecalc.runtime.arrays import Floats

REPLICA_COUNT = 200  # determines an error bar to 5%, the resolution of a chart
MIN_DEFINED_FRACTION = 0.9  # a level is drawn where it is defined in more than this fraction of the replicas


class EffectiveLevels(NamedTuple):
    times: Floats
    mean: Floats  # (times, states); NaN where noise dominates the state
    sdev: Floats


def compute_effective_levels(
    matrix: CorrelatorMatrix, ensemble: Ensemble, signals: tuple[Signal, ...], seed: int
) -> EffectiveLevels:
    """Return the effective masses of λ(t) in C(t) v = λ(t) C(t₀) v, over two steps if any of `signals` oscillates."""
    step = 2 if any(signal.oscillation for signal in signals) else 1
    points = ensemble.build_points(np.arange(len(ensemble.mean)))
    data = np.tile(ensemble.mean, (REPLICA_COUNT + 1, 1))
    data[1:, points.columns] += draw_mean_deviations(points, seed, 0, REPLICA_COUNT)
    # Noise soon makes C(t₀) indefinite, so t₀ is decreased from the first usable time if necessary.
    first = min(int(np.searchsorted(matrix.times, signals[0].tmin)), len(matrix.times) - step - 1)
    usable = (e for e in range(first, -1, -1) if np.isfinite(matrix.solve_gevp(data, e, e)[0]).all())
    t0_index = next(usable, first)
    principal = matrix.solve_gevp(data, t0_index, slice(t0_index, None))[0].swapaxes(0, 1)
    times = matrix.times[t0_index:, None, None]
    with np.errstate(all="ignore"):
        energies = solve_mass_ratio(principal[:-step] / principal[step:], times[:-step], times[step:], matrix.period)[0]
    with warnings.catch_warnings(action="ignore"):  # NaN is expected for a state that is undefined in every replica
        low, high = np.nanquantile(energies[:, 1:], [0.16, 0.84], axis=1)
    defined = np.isfinite(energies).mean(axis=1) > MIN_DEFINED_FRACTION
    mean = np.where(defined, energies[:, 0], np.nan) / ensemble.step
    return EffectiveLevels(matrix.times[t0_index:-step] + step / 2, mean, (high - low) / 2 / ensemble.step)
