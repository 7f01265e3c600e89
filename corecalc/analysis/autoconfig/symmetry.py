"""Infer each correlator's first time, period and sign from its symmetry."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from corecalc.analysis.autoconfig.signals import detect_sign
from corecalc.config import ChannelSettings
from corecalc.config.tables import MAX_TIME
from corecalc.data.curve import Curve
from corecalc.data.ensemble import Channel
from corecalc.data.folding import find_mirror_pairs
from corecalc.data.key_selection import find_coupled_operators
from corecalc.data.measurements import Correlator, Measurements
from corecalc.errors import InputError, Setting
from corecalc.runtime.arrays import Floats

FALSE_POSITIVE_RATE = 1e-5  # probability that one symmetric pair of times is classified as asymmetric
MAX_MISSING_TIMES = 4  # at the ends of a full lattice; a longer T implies truncated data
MIN_SIGNIFICANCE, MIN_RISE_SIGNIFICANCE = 4, 3  # in sdev: the second half must differ from 0, and rise above its start
ROUNDING_TOLERANCE = 1e-7  # relative precision of a text file; closer halves are equal regardless of their errors
ASYMMETRY_SIGNIFICANCE, MAX_RELATIVE_ASYMMETRY = 6, 0.1  # halves are asymmetric if most pairs differ by more than both
TIME_STEP_TOLERANCE = 0.02  # rounding error of a printed time, in steps
OTHER_PERIOD_PENALTY, ODD_PERIOD_PENALTY = 6, 3  # in χ² per pair, for T ≠ the file's length and for odd T (rare)


def detect_mirror_period(curve: Curve, sample_count: float) -> int:
    """Return T if `curve` has C(t) = C(T − t) within errors, −T if C(t) = −C(T − t), or else 0."""
    times, mean, sdev = curve.times, curve.mean, curve.sdev
    limit = -stdtrit(min(max(sample_count - 1, 4), 1e6), FALSE_POSITIVE_RATE / 2)
    file_length, scores = int(times[0] + times[-1]) + 1, {0: np.inf}
    lengths = np.arange(max(file_length - MAX_MISSING_TIMES, 4), int(2 * times[-1]) - 3)
    # The last time alone rules out most lengths, which avoids testing each in full.
    partner = np.minimum(np.searchsorted(times, lengths - times[-1]), len(times) - 1)
    tolerance = limit * (sdev[partner] + sdev[-1] + ROUNDING_TOLERANCE * abs(mean[-1]))
    mismatch = np.abs(np.abs(mean[partner]) - abs(mean[-1])) > tolerance
    for length in lengths[~(mismatch & (times[partner] == lengths - times[-1]) & (times[partner] > 0))].tolist():
        early, late = find_mirror_pairs(times, length)
        early, late = early[times[early] > 0], late[times[early] > 0]
        # Noise and constants match any period, so the second half must rise significantly.
        magnitude = np.abs(mean[late])
        is_noise = np.sum(magnitude > MIN_SIGNIFICANCE * sdev[late]) < 2
        if is_noise or np.max(magnitude - magnitude[-1] - MIN_RISE_SIGNIFICANCE * sdev[late]) <= 0:
            continue
        variance = sdev[early] ** 2 + sdev[late] ** 2 + (ROUNDING_TOLERANCE * magnitude) ** 2 + 1e-300
        for sign in (1, -1):
            squares = (mean[early] - sign * mean[late]) ** 2
            paired_variance = np.maximum(variance - 2 * sign * curve.covariance[early, late], 1e-4 * variance)
            # Correlations distinguish neighbouring lengths. If they cannot, the penalty selects `file_length`.
            if np.max(squares / np.maximum(variance, paired_variance)) < limit**2:
                penalty = 0 if length == file_length else OTHER_PERIOD_PENALTY + ODD_PERIOD_PENALTY * (length % 2)
                scores[sign * length] = np.mean(squares / paired_variance) + penalty
    return min(scores, key=scores.__getitem__)


def infer_time_origin(curve: Curve, period: int) -> tuple[int, int]:
    """Return t0 and the period of a `curve` without a time column, given the `period` detected with t0 = 0."""
    count, length, magnitude = len(curve.times), abs(period), np.abs(curve.mean)
    if length == count - 2 or (length == count - 1 and magnitude[0] != magnitude[-1]):  # t = 1 … T, or 1 … T − 1
        shift = -1
    else:  # the source may lie inside the lattice
        shift = (length - count) // 2
        if length <= count or (length - count) % 2 or abs(int(np.argmax(magnitude[: count // 2 + 1])) - shift) > 1:
            shift = 0
    return -shift, int(np.sign(period)) * (length - 2 * shift)


def _normalize_times(correlator: Correlator, t0: int | None) -> tuple[Floats, float]:
    """Return the times of `correlator` as integer multiples of a step, and that step, which may be in any unit."""
    times, step = correlator.times, 1.0
    if np.any(times != np.round(times)) and len(times) > 1:
        steps = np.round((times - times[0]) / np.diff(times).min())
        step = float(f"{(times[-1] - times[0]) / steps[-1]:.6g}")
        scaled = times / step if t0 is None else (times - times[0]) / step
        times = np.round(scaled) if np.allclose(scaled, np.round(scaled), 0, TIME_STEP_TOLERANCE) else scaled
    times = times if t0 is None else times - times[0] + t0
    if np.any(times != np.round(times)) or np.max(np.abs(times)) > MAX_TIME:
        message = f"The times of {correlator.key} are not whole multiples of one step, up to {MAX_TIME:,} of them."
        raise InputError("bad-times", f"{message} Correct them, or fit x–y data as a polynomial.")
    return times, step


def _validate_period(key: str, curve: Curve, period: int, sample_count: float) -> None:
    """Raise an InputError if `curve` is asymmetric under `period`, which would otherwise only cause a bad fit."""
    early, late = find_mirror_pairs(curve.times, abs(period))
    early, late = early[curve.times[early] > 0], late[curve.times[early] > 0]
    difference = np.abs(curve.mean[early] - np.sign(period) * curve.mean[late])
    significant = difference > ASYMMETRY_SIGNIFICANCE * np.hypot(curve.sdev[early], curve.sdev[late])
    if len(early) < 2 or np.mean(significant) < 1 / 2:
        return
    detected = detect_mirror_period(curve, sample_count)
    # Underestimated errors also make the halves differ significantly, but by a small fraction.
    if detected or np.median(difference / np.abs(curve.mean[early])) > MAX_RELATIVE_ASYMMETRY:
        message = t"{key} is not symmetric under {Setting('correlator.period', period)}."
        suggestion = t"It mirrors itself with {Setting('correlator.period', int(detected))}."
        detail = suggestion if detected else "No period was detected."
        raise InputError("bad-period", t"{message} {detail} Correct the period, or remove it.")


def _resolve_channel(settings: ChannelSettings, correlator: Correlator, validate: bool) -> Channel:
    (times, step), period = _normalize_times(correlator, settings.t0), settings.period
    curve = Curve(times, correlator.curve.mean, correlator.curve.covariance * correlator.autocorrelation)
    if period is None:
        period = detect_mirror_period(curve, correlator.effective_samples)
        if period and settings.t0 is None and correlator.series.times is None:
            t0, period = infer_time_origin(curve, period)
            times = times + t0
        period = 0 if times[-1] > abs(period) else period
    elif period and times[-1] > abs(period):
        message = t"{correlator.key} runs to t = {times[-1]:g}, beyond {Setting('correlator.period', period)}."
        raise InputError("bad-period", t"{message} Correct the period or {Setting('correlator.t0')}.")
    elif period and settings.source == settings.sink and validate:
        _validate_period(correlator.key, curve, period, correlator.effective_samples)
    sign = settings.sign or detect_sign(correlator.curve.select_times(slice(max(0, -int(times[0])), None)))
    return Channel(correlator.key, times, period, sign, settings.source, settings.sink, min_time=0, step=step)


def resolve_channels(
    settings: Sequence[ChannelSettings], measurements: Measurements, validate: bool = True
) -> tuple[Channel, ...]:
    """Return the channels with their automatic `settings` resolved. Disable `validate` for a trial period."""
    channels = [_resolve_channel(*pair, validate) for pair in zip(settings, measurements.correlators)]
    # A period detected for one operator applies to the others of its matrix, which may be too noisy to show it.
    coupled = find_coupled_operators(channels)
    members = [i for i, c in enumerate(channels) if c.source == c.sink and c.source in coupled]
    for i in (i for i in members if settings[i].period is None and not channels[i].period):
        periods = [channels[j].period for j in members if np.array_equal(channels[j].times, channels[i].times)]
        channels[i] = replace(channels[i], period=max(periods))
    # Amplitudes carry an off-diagonal element's sign, and it inherits the period of the diagonal.
    diagonal = {c.source: c for c in channels if c.source == c.sink}
    for i, (entry, c) in enumerate(zip(settings, channels)):
        if c.source != c.sink and (reference := diagonal.get(c.source) or diagonal.get(c.sink)):
            period = c.period or (entry.period is None and reference.period) or 0
            channels[i] = replace(c, sign=entry.sign or reference.sign, period=period)
    return tuple(channels)
