"""Heuristics that distinguish time axes from sample axes, independent of the scale and sign of the data.

The magnitude of a correlator changes smoothly along time, and only scatters along samples.
"""

import numpy as np

from corecalc.data.readers.contents import NumericArray
from corecalc.runtime.arrays import Floats, Ints

TREND_THRESHOLD = 0.05  # A `compute_trend` above this indicates time dependence.
WEAK_TREND_THRESHOLD = 0.004  # A `compute_trend` below this is no evidence of time dependence.
LARGE_SAMPLE_SIZE = 30  # This many unlabelled items of one kind count as samples, however noisy.
MIN_SAMPLE_SIZE = 8  # Fewer values share a sign or an order too often by chance.
MAX_LATTICE_EXTENT = 256  # Exclusive upper bound on lattice coordinates.
MONOTONIC_THRESHOLD = 0.95  # A Markov chain rarely has this rank correlation with its sample index.
MIN_TIME_FRACTION = 0.25  # Evidence at this fraction of the times suffices; noise may dominate the rest.
MAX_SOURCE_RATIO = 4  # An inner loop this many times longer than the outer loop runs over configurations.
MIN_MONOTONIC_LEVELS = 6  # This many samples are monotonic by chance with probability 1/360.
MIN_MONOTONIC_TIMES = 4  # Three flat rows of samples are too often monotonic by chance.


def thin_axis(values: NumericArray, target_count: int = 256, axis: int = 0) -> NumericArray:
    """Return about `target_count` evenly spaced slices of `values` along `axis`, to bound the cost of a heuristic."""
    # An odd step keeps both parities of alternating data.
    step = (values.shape[axis] // target_count) | 1
    return values[(slice(None),) * axis + (slice(None, None, step),)]


def compute_log_abs(values: NumericArray) -> Floats:
    log_abs = np.log(np.abs(values).astype(float))
    return np.where(np.isfinite(log_abs), log_abs, np.nan)


def compute_median(values: Floats) -> Floats:
    """Return the median along the last axis of `values`, ignoring NaN. np.nanmedian is slow to import, and warns."""
    ordered = np.sort(values, axis=-1)
    count = np.sum(~np.isnan(ordered), axis=-1, keepdims=True)
    low, high = (np.take_along_axis(ordered, index, -1) for index in (np.maximum(count - 1, 0) // 2, count // 2))
    return (low / 2 + high / 2)[..., 0]


def compute_trend(profile: Floats) -> float:
    """Return the smooth variation of the log magnitudes `profile`: their sdev times the fraction that is not noise."""
    profile = profile[np.isfinite(profile)]
    count = len(profile)
    if count < 3 or not profile.var():
        return 0.0
    if count >= 8:  # Staggered correlators alternate about their trend.
        sign = (-1.0) ** np.arange(count)
        profile = profile - sign * compute_median(sign[1:-1] * -np.diff(profile, 2) / 4)
    # Second differences have six times the variance of independent values. Short profiles can be smooth by chance.
    roughness = np.mean(np.diff(profile, 2) ** 2) / (6 * profile.var(ddof=1))
    smooth_sdev = profile.std() * max(1 - roughness - 1.5 / np.sqrt(count), 0.0)
    # A short sinh fails the smoothness test, but samples rarely differ so much, so report an inconclusive trend.
    has_large_steps = count >= 8 and compute_median(np.abs(np.diff(profile))) > 0.5 and profile.std() > 1
    return float(max(smooth_sdev, has_large_steps * TREND_THRESHOLD / 2))


def compute_axis_trend(values: NumericArray, axis: int) -> float:
    slices = np.moveaxis(values, axis, 0).reshape(values.shape[axis], -1)[:512]
    log_abs = compute_log_abs(thin_axis(slices, 64, axis=1))
    profile = compute_median(log_abs)
    # Subtract the statistical noise of the medians, which can mimic a trend.
    residual = log_abs - profile[:, None]
    residual -= compute_median(residual.T)
    noise = float(compute_median(np.abs(residual).ravel())) / np.sqrt(log_abs.shape[1])
    return float(np.nan_to_num(max(compute_trend(profile) - noise, 0.0)))


def are_rows_similar(rows: NumericArray) -> bool:
    """Return whether `rows`, shape (rows, times), agree at their largest values, like samples of one correlator."""
    rows = thin_axis(rows).real.astype(float)
    median = compute_median(rows.T)
    largest = np.argsort(-np.nan_to_num(np.abs(median)))[: max(3, rows.shape[1] // 4)]
    ratio = rows[:, largest] / median[largest]
    factor = 1.7 if len(rows) < 8 else 3
    close = ((ratio > 1 / factor) & (ratio < factor)) | np.isnan(rows[:, largest])
    return bool(np.mean(close.mean(axis=1) > 0.5) >= 0.8)


def compute_row_magnitudes(values: NumericArray) -> Floats:
    """Return the mean log magnitude of each row of `values`."""
    log_abs = compute_log_abs(thin_axis(values, 16, axis=1))
    return np.nansum(log_abs, axis=1) / np.sum(np.isfinite(log_abs), axis=1)


def compute_group_means(values: Floats, codes: Ints, count: int = 0) -> Floats:
    finite = np.isfinite(values)
    return np.bincount(codes, np.where(finite, values, 0), count) / np.bincount(codes, finite, count)


def are_groups_separated(magnitudes: Floats, codes: Ints, min_spread: float = 0.0) -> bool:
    """Return whether `magnitudes` differ more between the groups in `codes` than within them, ignoring outliers."""
    finite = np.isfinite(magnitudes)
    magnitudes, codes = magnitudes[finite], np.unique(codes[finite], return_inverse=True)[1]
    counts = np.bincount(codes)
    if len(magnitudes) < 3 * len(counts) or len(counts) < 2:
        return False
    ordered, starts = magnitudes[np.lexsort((magnitudes, codes))], np.cumsum(counts) - counts
    medians = (ordered[starts + (counts - 1) // 2] + ordered[starts + counts // 2]) / 2
    # The median of a few rows is close to them by construction.
    within = compute_median(np.abs(magnitudes - medians[codes])) / (1 - 2 * len(counts) / len(magnitudes))
    return bool(np.ptp(medians) > min_spread and medians.std() > 2 * within)


def are_means_different(rows: Floats, codes: Ints) -> bool:
    """Return whether the groups in `codes` have different means of `rows`, shape (samples, times), by an F-test."""
    rows = thin_axis(rows, 32, axis=1)
    complete = np.isfinite(rows[:, np.isfinite(rows).any(axis=0)]).all(axis=1)
    rows, codes = rows[complete], np.unique(codes[complete], return_inverse=True)[1]
    dof_between = int(codes.max(initial=0))
    dof_within = len(rows) - dof_between - 1
    if dof_between < 1 or dof_within < 1:
        return False
    means = (np.array([np.bincount(codes, column) for column in rows.T]) / np.bincount(codes)).T[codes]
    between = np.sum((means - rows.mean(axis=0)) ** 2, axis=0) / dof_between
    ratios = between / (np.sum((rows - means) ** 2, axis=0) / dof_within)
    # About four sdev of F, widened for the long tail that it has with few groups or few rows.
    bound = (1 + 4 * np.sqrt(2 / dof_between + 2 / dof_within) + 12 / dof_between) * (1 + 8 / dof_within)
    return bool(np.mean(ratios[~np.isnan(ratios)] > bound) > MIN_TIME_FRACTION) if np.any(ratios > bound) else False


def is_monotonic(magnitudes: Floats, min_count: int = MIN_MONOTONIC_LEVELS) -> bool:
    """Return whether `magnitudes` rise or fall with their index, as with a momentum or distance, unlike samples."""
    magnitudes = magnitudes[np.isfinite(magnitudes)]
    if len(magnitudes) < min_count or not np.ptp(magnitudes):
        return False
    ranks = np.argsort(np.argsort(magnitudes))
    return bool(abs(np.corrcoef(ranks, np.arange(len(magnitudes)))[0, 1]) > MONOTONIC_THRESHOLD)


def are_trajectory_ids(numbers: NumericArray) -> bool:
    """Return whether `numbers` are too large for lattice coordinates, and regularly spaced like trajectory IDs."""
    levels = np.unique(numbers)
    if len(levels) < MIN_SAMPLE_SIZE or levels[-1] < MAX_LATTICE_EXTENT or levels[0] < 0 or np.any(levels % 1):
        return False
    return bool(np.ptp(levels) <= 3 * len(levels) * np.diff(levels).min())


def is_plausible_sample_axis(rows: NumericArray, outer_count: int, inner_count: int) -> bool:
    """Return whether an outer loop of `outer_count` levels may be configurations, each with `inner_count` sources."""
    has_plausible_counts = MIN_SAMPLE_SIZE <= outer_count < inner_count < MAX_SOURCE_RATIO * outer_count
    return has_plausible_counts and are_rows_similar(rows) and not is_monotonic(compute_row_magnitudes(rows))


def could_rows_be_times(values: NumericArray) -> bool:
    """Return whether the rows of a wide table `values` may be times that are too few or too flat to show a trend."""
    count, width = values.shape
    is_wide = count > 1 and width >= max(LARGE_SAMPLE_SIZE, 2 * count)
    return is_wide and compute_axis_trend(values, 1) < TREND_THRESHOLD and are_rows_similar(values.T)


def is_consistent_with_zero(rows: Floats, reference: Floats) -> bool:
    """Return whether `rows`, shape (samples, times), are zero up to noise or rounding, relative to `reference`."""
    rows, reference = thin_axis(rows), thin_axis(reference)
    if not compute_median(np.abs(rows / reference).ravel()) > 1e-6:
        return True
    if len(rows) < MIN_SAMPLE_SIZE:
        signs = np.sign(rows * reference)
        # A sinh changes its sign too, but in all samples at once.
        axis = 0 if len(rows) > 2 else None
        mixed_fractions = (np.mean(np.any(part > 0, axis) & np.any(part < 0, axis)) for part in (signs, rows))
        mixed = all(fraction > MIN_TIME_FRACTION for fraction in mixed_fractions)
        return bool(mixed and compute_median(np.abs(rows).ravel()) < compute_median(np.abs(reference).ravel()) / 2)
    return not np.any(has_definite_sign(rows)) and bool(np.any(has_definite_sign(reference)))


def has_definite_sign(rows: Floats) -> NumericArray:
    """Return, per time, whether significantly more of the samples in `rows` have one sign than the other."""
    excess = np.abs(np.nansum(np.sign(rows), axis=0))
    return excess >= min(len(rows), 4.5 * np.sqrt(len(rows)))


def is_covariance(matrix: NumericArray) -> bool:
    if matrix.shape[0] != matrix.shape[1] or len(matrix) < 2 or np.iscomplexobj(matrix):
        return False
    sdev = np.sqrt(np.diag(matrix))
    correlation = matrix / sdev / sdev[:, None]
    return bool(np.all(np.abs(correlation - correlation.T) < 1e-4) and np.all(np.abs(correlation) < 1.001))


def to_complex(real: NumericArray, imaginary: NumericArray) -> NumericArray:
    """Return `real` + i `imaginary`. Unlike complex arithmetic, this does not propagate a NaN to the other part."""
    return np.stack([real.real, imaginary.real], axis=-1).astype(float, order="C").view(complex)[..., 0]
