"""Detection of real and imaginary parts stored as real numbers, and selection of the part with the signal."""

from dataclasses import replace

import numpy as np

from corecalc.config.layout import Layout
from corecalc.data.readers import heuristics
from corecalc.data.readers.contents import NumericArray, select_samples, with_note
from corecalc.data.readers.dataset import Series
from corecalc.data.readers.heuristics import MIN_SAMPLE_SIZE, MIN_TIME_FRACTION, compute_median, thin_axis
from corecalc.errors import InputError, Reset
from corecalc.runtime.arrays import Floats

# By the value of `layout.columns`.
PAIRING_NOTES = {"complex": "real and imaginary parts alternate", "halves": "real parts come before imaginary parts"}
MIN_BOUNDARY_JUMP = 1.0  # In log magnitude, between two blocks. A signal that decays into noise has no jump.
MAX_NOISE_RATIOS = (0.5, 0.2)  # Vanishing part over signal, for many and for few samples. Weak samples are as large.
MIN_PAIRS = 3  # Fewer pairs cannot show that one part changes sign between samples.
SIGNAL_TO_NOISE_THRESHOLD = 6  # Median over median deviation. Such a signal cannot vanish in one time step.


def get_part_slices(count: int, pairing: str) -> tuple[slice, slice]:
    """Return the slices of the real and the imaginary parts among `count` values with the given `pairing`."""
    if count % 2:
        fix = Reset("layout.columns", text=f'Remove layout columns = "{pairing}"')
        raise InputError("bad-layout", t"an odd number of columns ({count}) cannot be pairs. {fix}.")
    if pairing == "halves":
        return slice(count // 2), slice(count // 2, None)
    return slice(0, None, 2), slice(1, None, 2)


def pair_complex_parts(series: Series, pairing: str, axis: int) -> Series:
    """Split the real `series` into real and imaginary parts along `axis` (0 for samples, 1 for times)."""
    real, imaginary = get_part_slices(series.values.shape[axis], pairing)
    if axis == 0:
        return with_note(select_samples(series, real), PAIRING_NOTES[pairing], imaginary=series.values[imaginary])
    times = series.times[real] if series.times is not None and pairing == "halves" else None
    values, imaginary_values = (np.ascontiguousarray(series.values[:, part]) for part in (real, imaginary))
    return with_note(series, PAIRING_NOTES[pairing], values=values, imaginary=imaginary_values, times=times)


def find_pairing(values: NumericArray, axis: int) -> str | None:
    """Return the pairing of complex parts along `axis` of `values` (samples, times), or None unless one is noise."""
    count = values.shape[axis]
    if count % 2 or count < (MIN_SAMPLE_SIZE if axis else 2 * MIN_PAIRS) or np.iscomplexobj(values):
        return None
    values = values if axis else thin_axis(values, axis=1)
    for pairing in PAIRING_NOTES:
        parts = get_part_slices(count, pairing)
        first, second = (thin_axis(values[:, part] if axis else values[part]) for part in parts)
        signal = first if is_noise(second, first) else second if is_noise(first, second) else None
        if signal is None or (axis == 0 and not heuristics.are_rows_similar(signal)):
            continue
        is_testable = axis and len(signal) >= MIN_SAMPLE_SIZE and signal.any()
        if is_testable and np.count_nonzero(heuristics.has_definite_sign(signal)) < MIN_PAIRS:
            continue  # A rapidly decaying signal, as in a rotated matrix, can alternate by chance.
        if (pairing, axis) != ("halves", 1) or _has_discontinuity(first, second):
            return pairing
    return None


def compute_signal_trend(values: NumericArray, axis: int) -> float:
    """Return the trend of `values` along `axis`, excluding the step between real and imaginary parts."""
    rows = values.T if axis else values
    if (pairing := find_pairing(rows, 0)) is None:
        return heuristics.compute_axis_trend(values, axis)
    first, second = (rows[part] for part in get_part_slices(len(rows), pairing))
    return heuristics.compute_axis_trend(first if is_noise(second, first) else second, 0)


def is_noise(part: Floats, signal: Floats) -> bool:
    """Return whether `part` is consistent with zero, and much smaller than `signal` where that is significant."""
    if np.isnan(part).all() or not heuristics.is_consistent_with_zero(part, signal):
        return False
    part, signal = thin_axis(part), thin_axis(signal)
    significant = heuristics.has_definite_sign(signal) & np.any(signal != 0, axis=0)
    ratios = compute_median(np.abs(part[:, significant]).T) / compute_median(np.abs(signal[:, significant]).T)
    max_ratio = MAX_NOISE_RATIOS[len(part) < MIN_SAMPLE_SIZE]
    return bool(significant.any() and np.mean(ratios < max_ratio) > MIN_TIME_FRACTION)


def _has_discontinuity(first: Floats, second: Floats) -> bool:
    if not (first.any() and second.any()):
        return True
    if len(first) < MIN_PAIRS:
        return False
    boundary = np.hstack([first[:, -3:], second[:, :3]])
    steps = np.abs(np.diff(compute_median(heuristics.compute_log_abs(boundary).T)))
    # The parts may have equal magnitudes at the boundary, but the signal-to-noise ratio still drops abruptly.
    snr = np.abs(compute_median(boundary.T)) / compute_median(np.abs(boundary - compute_median(boundary.T)).T)
    worse, better = sorted([snr[:3], snr[3:]], key=np.sum)
    is_abrupt = better.min() > SIGNAL_TO_NOISE_THRESHOLD and worse.max() < SIGNAL_TO_NOISE_THRESHOLD / 4
    has_jump = steps[2] > MIN_BOUNDARY_JUMP + 2 * compute_median(np.delete(steps, 2))
    return bool((len(boundary) >= MIN_SAMPLE_SIZE and is_abrupt) or has_jump)


def select_signal_part(series: Series, layout: Layout) -> Series:
    """Return `series` with the part that `layout` names in `values`, or by default the part that is not noise."""
    if series.imaginary is None and series.errors is None and layout.columns is None:
        for axis in (1, 0):
            if pairing := find_pairing(series.values, axis):
                series = pair_complex_parts(series, pairing, axis)
                break
    if series.imaginary is None:
        if layout.part == "imaginary":
            fix = Reset("layout.part", text='Remove layout part = "imaginary"')
            raise InputError("bad-layout", t"the values have no imaginary part. {fix}.")
        return series
    swapped = replace(series, values=series.imaginary, imaginary=series.values)
    if layout.part is None and series.errors is None and is_noise(series.values, series.imaginary):
        return with_note(swapped, "imaginary part, since the real part vanishes")
    return with_note(swapped, "imaginary part") if layout.part == "imaginary" else with_note(series, "real part")
