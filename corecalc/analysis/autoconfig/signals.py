"""Estimate a correlator's features from its effective mass, for automatic windows and priors.

All estimates use ratios of the data, so rescaling the data changes no energy.
"""

from dataclasses import replace

import numpy as np

from corecalc.data.curve import Curve, compute_decay
from corecalc.inference.estimators.effective_mass import compute_effective_mass
from corecalc.inference.estimators.signal import MIN_SIGNAL_TO_NOISE, Oscillation, Signal
from corecalc.runtime.arrays import Bools, Floats

# These affect only windows and the centres of wide priors. All were tuned on the calibration mocks.
DECAY_SIGNIFICANCE = 4.5  # in sdev; flat noise exceeds it about once in 3,000, even with 100 times
BACKWARD_STATE_THRESHOLD = 0.15  # the usable times end where a backward state reaches this fraction of the error
MIN_SIGNAL_SPAN = 5  # truncation keeps at least this many times
MAX_SIGN_SIGNIFICANCE = 10  # in sdev; caps one time's weight, so that a contact term cannot determine the sign
OSCILLATION_RUN_LENGTH, OSCILLATION_MIN_PULL = 4, 3.5  # consecutive times, and sdev of each; a kink affects at most 3
MIN_SIGNAL_TIMES = 6  # needed to detect an oscillation or a plateau
BASELINE_DIVISOR = 6  # usable time count / step of the effective mass that locates the plateau
PARTNER_ENERGY_RATIO = 1.2  # assumed Eo0 / E0 if Eo0 cannot be measured, as is typical of parity partners
MAX_PARTNER_DEFICIT = 0.3  # limit on (E0 − Eo0) / E0
MAX_GAP = 1.5  # a state with a larger gap decays too fast to resolve
EXCESS_THRESHOLD, RISE_THRESHOLD = 0.002, 0.01  # minimum relative deviation of m_eff above and below its plateau
MIN_GAP_FRACTION = 0.6  # lower limit on gap / mean rate at which the effective mass converges
EXCITED_RANGE = (0.003, 10)  # limits on excited amplitude / ground amplitude
WEAK_EXCITED_RATIO = 0.3  # below this amplitude ratio an excited state is weak, as after smearing
PLATEAU_TOLERANCE = 0.02  # a smaller relative change of the effective mass is a plateau, regardless of its errors


def detect_sign(curve: Curve) -> int:
    """Return the sign of `curve` at early times, excluding the first, which may be a contact term."""
    early = curve.select_times(slice(1, max(3, len(curve.times) // 3)))
    significance, mean = np.clip(early.significance, -MAX_SIGN_SIGNIFICANCE, MAX_SIGN_SIGNIFICANCE), early.mean
    if np.sum(significance[1:] * significance[:-1] < -(MIN_SIGNAL_TO_NOISE**2)) > len(mean) / 2:
        # If the sign alternates, the non-oscillating states have the sign of the times with larger |C|.
        significance = significance[1:-1] * np.sign(mean[1:-1] ** 2 - np.abs(mean[:-2] * mean[2:]))
    return -1 if np.sum(significance) < 0 else 1


def _count_leading_true(flags: Bools) -> int:
    return int(np.argmin(np.append(flags, False)))


def _compute_alternation(curve: Curve) -> tuple[Floats, Floats, Floats]:
    """Return times, the fraction of `curve` that goes as −(−1)^t, and its sdev, from a 4th difference of log C."""
    count = len(curve.times) - 4
    if count < 1 or np.any(np.diff(curve.times) != 1):
        return np.zeros(0), np.zeros(0), np.zeros(0)
    stencil = sum(weight / 16 * np.eye(count, count + 4, k) for k, weight in enumerate((1, -4, 6, -4, 1)))
    logs = Curve(curve.times, np.log(curve.mean), curve.covariance / curve.mean / curve.mean[:, None])
    smooth = logs.apply_matrix(np.asarray(stencil), curve.times[2:-2], 0)
    return smooth.times, -((-1.0) ** smooth.times) * smooth.mean, smooth.sdev


def _has_significant_run(pull: Floats) -> bool:
    """Return whether `pull` has `OSCILLATION_RUN_LENGTH` consecutive significant values of one sign."""
    padded = np.append(pull, np.zeros(OSCILLATION_RUN_LENGTH))
    runs = np.lib.stride_tricks.sliding_window_view(padded, OSCILLATION_RUN_LENGTH)
    return bool(np.any(np.all(runs > OSCILLATION_MIN_PULL, axis=1) | np.all(runs < -OSCILLATION_MIN_PULL, axis=1)))


def _is_oscillating(curve: Curve) -> bool:
    """Test `curve` for alternation in C(t)² − C(t − 1) C(t + 1) (strong) or in the curvature of log C (weak)."""
    if len(curve.times) < MIN_SIGNAL_TIMES:
        return False
    previous, current, following = curve.mean[:-2], curve.mean[1:-1], curve.mean[2:]
    noise = np.hypot(2 * current * curve.sdev[1:-1], np.hypot(previous * curve.sdev[2:], following * curve.sdev[:-2]))
    if _has_significant_run((current**2 - previous * following) / noise * (-1.0) ** curve.times[1:-1]):
        return True
    significant_count = _count_leading_true(curve.significance > MIN_SIGNAL_TO_NOISE)
    _, fraction, sdev = _compute_alternation(curve.select_times(slice(significant_count)))
    return _has_significant_run(fraction / (sdev + 1e-300))


def _find_usable_range(curve: Curve, oscillating: bool) -> tuple[int, int, str]:
    """Return the start and stop indices of the usable times of `curve`, and the end reason."""
    magnitude = np.abs(curve.mean) if oscillating else curve.mean
    significant = (np.abs(curve.significance) if oscillating else curve.significance) > MIN_SIGNAL_TO_NOISE
    if oscillating:  # every other time may nearly cancel
        magnitude = np.maximum(magnitude, np.append(magnitude[1:], 0))
        significant = significant | np.append(significant[1:], False)
    start = min(int(np.sum(curve.times < 1)), len(magnitude) - 1)
    early = slice(start, start + max(2, len(magnitude) // 4))
    # One corrupt early time, such as a GEVP's reference time, must not end the usable range.
    runs = [_count_leading_true(significant[i:]) for i in range(*early.indices(len(magnitude)))]
    sustained = significant[early] & (2 * np.array(runs) >= max(runs))
    first = start + int(np.argmax(np.where(sustained, magnitude[early], -np.inf)))
    end = first + max(1, _count_leading_true(significant[first:]))
    end_reason = "" if end == len(magnitude) else "sign" if curve.significance[end] < -MIN_SIGNAL_TO_NOISE else "noise"
    minimum = first + int(np.argmin(magnitude[first:end]))
    if not curve.period and magnitude[end - 1] - magnitude[minimum] > curve.sdev[end - 1]:
        return first, minimum + 1, "minimum"
    return first, end, end_reason


def _is_decaying(curve: Curve) -> bool:
    variance = np.diag(curve.covariance)
    noise = np.sqrt(np.abs(variance[0] + variance - 2 * curve.covariance[0]))
    return len(curve.times) > 2 and bool(np.any(abs(curve.mean[0]) - abs(curve.mean) > DECAY_SIGNIFICANCE * noise))


def _estimate_decay_rate(times: Floats, magnitude: Floats) -> float:
    """Return the exponential decay rate of the positive `magnitude` over the later half of `times`."""
    middle = (len(times) - 1) // 2
    return float(np.log(magnitude[middle] / magnitude[-1]) / (times[-1] - times[middle]))


def _estimate_oscillation(curve: Curve, energy: float, amplitude: float) -> Oscillation:
    if np.any(curve.mean <= 0):  # the oscillating state is the larger one
        return Oscillation(energy, 0.0)
    times, fraction, sdev = _compute_alternation(curve)
    significant = np.abs(fraction) > MIN_SIGNAL_TO_NOISE * sdev
    if np.sum(significant) < 3:
        return Oscillation(PARTNER_ENERGY_RATIO * energy, 0.0)
    times, fraction = times[significant], fraction[significant]
    excess = float(np.clip(_estimate_decay_rate(times, np.abs(fraction)), -MAX_PARTNER_DEFICIT * energy, MAX_GAP))
    middle = len(times) // 2
    return Oscillation(energy + excess, amplitude * float(fraction[middle] * np.exp(excess * times[middle])))


def find_signal(curve: Curve, oscillating: bool | None = None) -> Signal:
    """Return the features of a folded, positive `curve`. If `oscillating` is None, it is detected."""
    signal = _find_forward_signal(curve, oscillating)
    tail = curve.select_times(curve.times > signal.tmax)
    if curve.period or not signal.decays or len(tail.times) < 4:
        return signal
    # Extrapolate a backward state from the last time to earlier ones, until it is negligible against the errors.
    end = curve.times[-1] + 1
    reverse = tail.select_times(slice(None, None, -1))
    reverse = Curve(end - reverse.times, reverse.mean * np.sign(reverse.mean[0]), reverse.covariance)
    backward = _find_forward_signal(reverse, bool(signal.oscillation))
    if not backward.decays or backward.tmin > 2:
        return signal
    backward_term = backward.amplitude * np.exp(-backward.energy * (end - curve.times))
    contaminated = backward_term > BACKWARD_STATE_THRESHOLD * curve.sdev
    last_usable = curve.times[_count_leading_true(~contaminated | (curve.times <= signal.tmin + MIN_SIGNAL_SPAN)) - 1]
    if last_usable >= signal.tmax:
        return signal
    truncated = curve.select_times(curve.times <= last_usable)
    return replace(_find_forward_signal(truncated, bool(signal.oscillation)), end_reason="backward")


def _find_forward_signal(curve: Curve, oscillating: bool | None) -> Signal:
    if oscillating is None:
        oscillating = _is_oscillating(curve.select_times(curve.times >= 1))
    first, end, end_reason = _find_usable_range(curve, oscillating)
    usable = curve.select_times(slice(first, end))
    times, span = usable.times, max(float(usable.times[-1] - usable.times[0]), 1.0)
    magnitude = float(np.max(np.abs(usable.mean) + usable.sdev)) or 1.0
    gap = min(1.0, 4 / span)
    signal = Signal(times[0], times[-1], end_reason, _is_decaying(usable), 1 / span, magnitude, gap, magnitude)

    # The plateau is where a long-baseline effective mass is both precise and flat.
    unit = 2 if oscillating else 1
    step = unit * max(1, len(times) // (BASELINE_DIVISOR * unit))
    if len(times) <= step:
        return signal
    wide_mass = compute_effective_mass(usable, step)
    ahead = np.minimum(np.arange(len(wide_mass.mass)) + step, len(wide_mass.mass) - 1)
    behind = np.maximum(ahead - step, 0)
    drift = np.abs(wide_mass.mass[ahead] - wide_mass.mass[behind])
    score = np.where(wide_mass.mass > 0, drift + 2 * wide_mass.sdev, np.nan)
    if np.all(np.isnan(score)):
        return signal
    index = int(np.nanargmin(score))
    energy = float(np.clip(wide_mass.mass[index], 0.1 / span, 500 / max(times[-1], 1)))
    pair, error = slice(index, index + unit), wide_mass.sdev[index]
    amplitude = float(np.mean(np.abs(usable.mean[pair]) / compute_decay(energy, times[pair], curve.period)))

    # Before the plateau, the effective mass's excess falls at the rate of the first gap.
    local_mass = compute_effective_mass(usable, 2).average_adjacent() if oscillating else compute_effective_mass(usable)
    index = min(index, len(local_mass.mass))
    excess, noise = (local_mass.mass - energy)[:index], np.hypot(local_mass.sdev[:index], error)
    significant = np.abs(excess) > MIN_SIGNAL_TO_NOISE * noise + EXCESS_THRESHOLD * energy
    count = _count_leading_true(significant & (excess * np.sum(excess[:1]) > 0))
    gap, excited = float(np.clip(energy, signal.gap, 1.0)), amplitude
    if count >= 2:
        mean_rate = np.log(excess[0] / excess[count - 1]) / (times[count - 1] - times[0])
        rate = max(_estimate_decay_rate(times[:count], np.abs(excess[:count])), MIN_GAP_FRACTION * mean_rate)
        gap = float(np.clip(rate, 2 / span, MAX_GAP))
        middle = (count - 1) // 2
        relative = abs(excess[middle]) / -np.expm1(-gap) * np.exp(min(gap * times[middle], 50))
        excited = amplitude * float(np.clip(relative, *EXCITED_RANGE))
    elif len(local_mass.mass):  # no excited state is resolved, but the first effective mass bounds its amplitude
        late_mass = np.nanmedian(np.append(wide_mass.mass[: len(wide_mass.mass) // 2 + 2], energy))
        deviation = max(abs(local_mass.mass[0] - energy), abs(local_mass.mass[0] - late_mass))
        max_excess = deviation + 2 * np.hypot(local_mass.sdev[0], error)
        if (relative := max_excess / -np.expm1(-gap) * np.exp(min(gap * times[0], 50))) < WEAK_EXCITED_RATIO:
            # Cancel the priors' correction for higher states, which are absent here.
            gap, excited = gap / MIN_GAP_FRACTION, amplitude * max(float(relative), EXCITED_RANGE[0])
    rises = bool(np.any(excess < -((MIN_SIGNAL_TO_NOISE + 1) * noise + RISE_THRESHOLD * energy))) and not oscillating
    oscillation = _estimate_oscillation(usable, energy, amplitude) if oscillating else None
    signal = replace(signal, energy=energy, amplitude=amplitude, gap=gap, excited_amplitude=excited)
    return replace(signal, rises=rises, oscillation=oscillation)


def has_plateau(curve: Curve, signal: Signal) -> bool:
    """Return whether m_eff of `curve` is constant within errors, or 2%, over a quarter of the usable times."""
    curve = curve.select_times((curve.times >= signal.tmin) & (curve.times <= signal.tmax))
    if len(curve.times) < MIN_SIGNAL_TIMES:
        return False
    effective = compute_effective_mass(curve, 2)
    effective = effective.average_adjacent() if signal.oscillation else effective
    lag, mass, variance = max(2, len(effective.mass) // 4), effective.mass, effective.sdev**2
    noise = np.sqrt(np.abs(variance[lag:] + variance[:-lag] - 2 * np.diag(effective.covariance, lag)))
    return bool(np.any(np.abs(mass[lag:] - mass[:-lag]) < np.maximum(2 * noise, PLATEAU_TOLERANCE * mass[lag:])))


def compute_differences(curve: Curve) -> Curve:
    """Return C(t) − C(t + 1) of `curve`, which cancels a constant and turns a cosh into a sinh of period T − 1."""
    count = len(curve.times) - 1
    difference = np.eye(count, count + 1) - np.eye(count, count + 1, 1)
    return curve.apply_matrix(difference, curve.times[:-1], -max(curve.period - 1, 0))


def find_signal_with_constant(curve: Curve, oscillating: bool | None) -> Signal:
    """Return the features of a `curve` that may contain a constant, estimated from its differences.

    Even a small constant tilts the plateau, and priors estimated from that would imply a weak, low excited state.
    """
    direct = find_signal(curve, oscillating)
    if len(curve.times) < MIN_SIGNAL_TIMES or curve.period < 0 or np.ptp(np.diff(curve.times)):
        return direct
    differenced = find_signal(compute_differences(curve), oscillating or bool(direct.oscillation))
    if not differenced.decays or direct.end_reason == "backward":
        return direct
    attenuation = -np.expm1(-differenced.energy)
    amplitude, excited = differenced.amplitude / attenuation, differenced.excited_amplitude / attenuation
    last, end_reason = (direct.tmax, direct.end_reason) if direct.tmax >= differenced.tmax else (curve.times[-1], "")
    return replace(differenced, tmax=last, end_reason=end_reason, amplitude=amplitude, excited_amplitude=excited)
