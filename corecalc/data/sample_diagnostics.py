"""Warnings about one correlator's samples: outliers, drift, an imaginary part and a low sample count."""

import numpy as np

from corecalc.data import autocorrelation
from corecalc.data.curve import Curve
from corecalc.errors import Diagnostic, Fix, Setting
from corecalc.runtime.arrays import Floats, Ints
from corecalc.runtime.text import format_list

MIN_SAMPLES = 6  # With fewer, the variance of an error estimate is infinite for any useful fit.
MIN_RELIABLE_SAMPLES = 20  # With fewer, the relative uncertainty of an error exceeds 16%.
SDEV_OVER_MAD = 1.4826  # For a Gaussian. MAD is the median absolute deviation.
OUTLIER_THRESHOLD, OUTLIER_TIME_FRACTION = 12, 0.3  # In robust sdev, at this fraction of times. Rare for skewed noise.
DRIFT_THRESHOLD = 5  # In sdev. High, because the maximum over N/2 prefix lengths is tested.
# An imaginary part is reported above this many sdev and this ratio to the real part, at this fraction of times.
IMAGINARY_THRESHOLD, IMAGINARY_RATIO, IMAGINARY_TIME_FRACTION = 5, 0.1, 0.2


def find_outliers(samples: Floats) -> Ints:
    """Return the indices of the rows of `samples` that lie far from the median and dominate the variance."""
    if len(samples) < MIN_SAMPLES:
        return np.zeros(0, int)
    samples = samples[:, :: -(-samples.shape[1] // 32)]
    subset = samples[:: autocorrelation.compute_min_bin_size(len(samples))]
    median = np.median(subset, axis=0)
    sdev = SDEV_OVER_MAD * np.median(np.abs(subset - median), axis=0)
    if not np.any(sdev > 0):
        return np.zeros(0, int)
    pull = np.abs(samples - median)[:, sdev > 0] / sdev[sdev > 0]
    limit = max(OUTLIER_THRESHOLD, np.sqrt(len(samples)))
    rows = np.flatnonzero(np.mean(pull > limit, axis=1) > OUTLIER_TIME_FRACTION)
    return rows if len(rows) <= max(1, len(samples) // 10) else rows[:0]


def count_unthermalised_samples(samples: Floats) -> int:
    """Return the number of leading `samples` whose mean differs significantly from the second half's, or 0."""
    size = autocorrelation.compute_min_bin_size(len(samples))
    z = autocorrelation.standardise_columns(autocorrelation.bin_samples(samples, size))
    if len(z) < MIN_RELIABLE_SAMPLES or not z.size:
        return 0
    history = z.mean(axis=1)
    late = history[len(z) // 2 :]
    positions = autocorrelation.build_uniform_positions(len(late))
    two_tau = autocorrelation.estimate_pooled_two_tau(autocorrelation.standardise_columns(late[:, None]), positions)
    variance = late.var(ddof=1) * two_tau + 1e-300
    counts = np.arange(2, len(z) // 2 + 1)
    pull = (np.cumsum(history)[counts - 1] / counts - late.mean()) / np.sqrt(variance * (1 / counts + 1 / len(late)))
    if np.max(np.abs(pull)) < DRIFT_THRESHOLD * (1 + MIN_SAMPLES / len(late)):
        return 0
    # A drift decays gradually, so it extends beyond the most significant prefix.
    return int(min(2 * counts[np.argmax(np.abs(pull))], len(z) // 2)) * size


def diagnose_samples(key: str, samples: Floats, numbers: Ints, imaginary: Floats | None) -> list[Diagnostic]:
    warnings = []
    if len(rows := find_outliers(samples)):
        subject = f"sample {numbers[rows[0]]} lies" if len(rows) == 1 else f"samples {format_list(numbers[rows])} lie"
        warning = t"In {key}, {subject} far from all the others. If faulty, set {Fix('data.exclude', numbers[rows])}."
        warnings.append(Diagnostic("exceptional", warning))
    elif count := count_unthermalised_samples(samples):
        message = f"In {key}, the first {count} samples or so drift, as before thermalisation. If so, exclude them."
        warnings.append(Diagnostic("drift", message, setting="data.exclude"))
    if imaginary is not None and len(imaginary) > 1:
        curve = Curve.from_samples(np.arange(imaginary.shape[1], dtype=float), np.nan_to_num(imaginary))
        threshold = np.maximum(IMAGINARY_THRESHOLD * curve.sdev, IMAGINARY_RATIO * np.abs(samples.mean(axis=0)))
        if np.mean(np.abs(curve.mean) > threshold) > IMAGINARY_TIME_FRACTION:
            message, part = f"{key} has a large imaginary part", Setting("layout.part", text="The layout's part")
            warnings.append(Diagnostic("imaginary", t"{message}, which the fit ignores. {part} chooses it."))
    if 1 < len(samples) < MIN_RELIABLE_SAMPLES:
        message = f"There are only {len(samples)} samples, so the errors are themselves uncertain."
        warnings.append(Diagnostic("few-samples", message))
    return warnings
