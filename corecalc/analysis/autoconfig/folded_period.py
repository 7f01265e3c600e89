"""Detect the period of already folded data from the curvature at their last times."""

import numpy as np

from corecalc.analysis.autoconfig.signals import MIN_SIGNAL_TIMES, find_signal
from corecalc.analysis.autoconfig.trial_fits import fit_largest_model
from corecalc.analysis.autoconfig.two_point import build_trial_space, get_positive_curve, refold_channel
from corecalc.config import DataSettings
from corecalc.data.curve import Curve
from corecalc.data.ensemble import Ensemble
from corecalc.inference.estimators.effective_mass import compute_effective_mass
from corecalc.inference.estimators.signal import Signal

MIN_MASS_CHANGE = 0.05  # relative change of the last effective mass, beyond 2 sdev, that suggests a period
MIN_CHI2_GAIN, ODD_PERIOD_PENALTY = 12, 4  # in χ²; odd periods are rare
MAX_CHI2_BASE, MAX_CHI2_PER_TIME = 30, 3  # even the best fit is rejected above χ² = base + per_time × window length


def _list_candidate_periods(full_curve: Curve, signal: Signal) -> list[int]:
    """Return trial periods if the log effective mass of `full_curve` ends by falling (cosh) or rising (sinh)."""
    curve = full_curve.select_times(full_curve.times <= signal.tmax)
    if not signal.decays or len(curve.times) < MIN_SIGNAL_TIMES or signal.tmax < full_curve.times[-2]:
        return []
    end = int(signal.tmax)
    cosh, sinh = [2 * end, 2 * end + 2, 2 * end + 1], [-2 * end - 2, -2 * end - 1]
    if signal.oscillation:  # an oscillation can hide the curvature of the effective mass
        return cosh + sinh
    effective = compute_effective_mass(curve)
    earlier = -max(3, len(effective.mass) // 3)
    change = effective.mass[-1] - effective.mass[earlier]
    threshold = 2 * np.hypot(effective.sdev[-1], effective.sdev[earlier]) + MIN_MASS_CHANGE * effective.mass[earlier]
    return (cosh if change < 0 else sinh) if abs(change) > threshold else []


@np.errstate(all="ignore")
def detect_folded_period(ensemble: Ensemble, channel: int, data: DataSettings, constant: bool) -> int:
    """Return the period for which `channel` is the first half of the lattice, or 0."""
    curve = get_positive_curve(ensemble, channel)
    signal = find_signal(curve)
    if not (periods := _list_candidate_periods(curve, signal)):
        return 0
    chi2 = {}
    first, last = signal.tmin + (signal.tmax - signal.tmin) // 4, signal.tmax
    for period in (0, *periods):
        space = build_trial_space(refold_channel(ensemble, channel, period, data), constant)
        if (fit := fit_largest_model(space, (first, last))) is None:
            return 0
        penalty = ODD_PERIOD_PENALTY * (period % 2)
        chi2[period] = float(fit.chi2_data[0] * fit.deflation[0] + fit.chi2_prior[0]) + penalty
    best = min(chi2, key=chi2.__getitem__)
    return best if chi2[best] < min(chi2[0] - MIN_CHI2_GAIN, MAX_CHI2_BASE + MAX_CHI2_PER_TIME * (last - first)) else 0
