"""Detect the source time of data whose times are absolute lattice coordinates."""

from dataclasses import replace

import numpy as np

from corecalc.analysis.autoconfig.signals import MIN_SIGNAL_TIMES, find_signal
from corecalc.analysis.autoconfig.two_point import get_positive_curve
from corecalc.data.ensemble import Ensemble
from corecalc.inference.estimators.effective_mass import compute_effective_mass
from corecalc.inference.estimators.signal import MIN_SIGNAL_TO_NOISE

MAX_EXCITED_RATIO = 300  # excited states / ground state at t = 0; even point sources stay under a tenth of this


@np.errstate(all="ignore")
def detect_source_time(ensemble: Ensemble, channel: int) -> int:
    """Return the first time of `channel` if its excited states exceed `MAX_EXCITED_RATIO` at t = 0, or else 0."""
    curve = get_positive_curve(ensemble, channel)
    start = int(curve.times[0])
    if start <= 1 or len(curve.times) < MIN_SIGNAL_TIMES:
        return 0
    period = curve.period - 2 * start * int(np.sign(curve.period))
    curve = replace(curve, times=curve.times - start, period=period)
    signal = find_signal(curve)
    mass = compute_effective_mass(curve.select_times(curve.times >= signal.tmin), 2)
    if not (signal.decays and len(mass.mass)):
        return 0
    excess = abs(mass.mass[0] - signal.energy) - MIN_SIGNAL_TO_NOISE * mass.sdev[0]
    return start if np.log(excess / signal.gap) + signal.gap * (start + signal.tmin) > np.log(MAX_EXCITED_RATIO) else 0
