"""Autocorrelation along the Markov chain, and binning."""

from typing import NamedTuple

import numpy as np

from corecalc.data.covariance import SINGULAR_TOLERANCE, compute_max_modes
from corecalc.runtime.arrays import Floats

MAX_BINS = 4000  # More bins do not improve the covariance, and slow the bootstrap.
MIN_BINS, MIN_BINS_PER_POINT = 200, 8  # For automatic binning: keeps the finite-N correction below 15% of an error.
BINNING_THRESHOLD = 1.5  # Below this 2τ_int, bins of two lose more in sample count than they gain in independence.
MIN_CHAIN_LENGTH = 8  # Autocorrelation is not measurable with fewer samples.
MAX_LAG_FRACTION, BLOCK_GROWTH = 1 / 4, 1.5  # Fraction of the chain length; width ratio of successive lag blocks.
BLOCK_THRESHOLD, ANY_BLOCK_THRESHOLD = 2.5, 3  # In sdev, for one given block and for any: 1% false positives.
WINDOW_THRESHOLD, RESULT_WINDOW_THRESHOLD = 1, 0.5  # In sdev, to end the lag sum. Lower for results: keeps slow tails.
WHITENING_BIAS = 0.75  # Whitening hides this × modes × (2τ − 1/2τ)/N of 2τ, as measured on AR(1) chains.
ABSORBED_MODE_COUNT, MAX_MODES = 3, 96  # Principal components that two states absorb, and the limit on those measured.


class Binning(NamedTuple):
    size: int
    factor: float  # 2τ_int of the bins, which multiplies their covariance.


def bin_samples(samples: Floats, size: int) -> Floats:
    """Return the means of `size` consecutive `samples`. As in gvar, an incomplete last bin is dropped."""
    count = len(samples) // size
    return samples if size == 1 else samples[: count * size].reshape(count, size, -1).mean(axis=1)


def compute_min_bin_size(count: int) -> int:
    """Return the smallest bin size that reduces `count` samples to at most `MAX_BINS` bins."""
    return max(1, -(-count // MAX_BINS))


def standardise_columns(samples: Floats) -> Floats:
    """Return the non-constant columns of `samples`, scaled to mean 0 and variance 1."""
    deviations = samples - samples.mean(axis=0)
    sdev = np.sqrt(np.mean(deviations**2, axis=0))
    varying = sdev > 1e-14 * np.abs(samples[0])
    return deviations[:, varying] / sdev[varying]


def build_uniform_positions(count: int) -> Floats:
    """Return the positions of `count` samples along one chain without gaps."""
    return np.arange(count, dtype=float)


def bin_positions(positions: Floats, size: int) -> Floats:
    """Return the `positions` of bins of `size` samples, in units of one bin."""
    return positions[: len(positions) // size * size : size] / size


def _compute_block_autocorrelation(deviations: Floats, positions: Floats, max_lag: float) -> tuple[Floats, Floats]:
    """Return Σρ per lag block up to `max_lag`, shape (blocks, columns), and its variance for independent samples."""
    count, edges = len(deviations), [1]
    while edges[-1] < max_lag:  # Blocks widen with the lag, so that a weak but slow mode exceeds the noise.
        edges.append(max(edges[-1] + 1, int(edges[-1] * BLOCK_GROWTH + 0.5)))
    # Samples are paired by position, so no pair spans a gap or a chain boundary.
    ends = np.searchsorted(positions, positions + np.array(edges)[:, None] - 0.5)
    cumulative = np.concatenate([np.zeros((1, deviations.shape[1])), np.cumsum(deviations, axis=0)])
    sums = np.diff([np.einsum("ij,ij->j", deviations, cumulative[end]) for end in ends], axis=0)
    variance = np.diff(ends.sum(axis=1)) / count**2
    return sums / (np.einsum("ij,ij->j", deviations, deviations) + 1e-300), variance


def _integrate_autocorrelation(rho: Floats, variance: Floats, pairs: Floats, threshold: float) -> tuple[Floats, Floats]:
    """Return 2τ_int per column and its relative error, summing `rho` through the first block below `threshold` sdev."""
    totals = 1 + 2 * np.cumsum(rho, axis=0)
    is_noise = rho < threshold * np.sqrt(variance[:, None] * np.maximum(totals - 2 * rho, 1))
    is_noise[:-1] &= is_noise[1:] | (rho[:-1] < 0)  # One insignificant block does not end a continuing tail.
    is_noise[-1] = True
    last = np.argmax(is_noise, axis=0)
    # Subtracting the mean lowers every lag (Wolff, Comput. Phys. Commun. 156 (2004) 143, section 3.2).
    unbiased = totals[last, np.arange(rho.shape[1])] * (1 + 2 * np.cumsum(pairs)[last])
    return np.maximum(unbiased, 1), 2 * np.sqrt(np.cumsum(variance))[last]


def estimate_pooled_two_tau(z: Floats, positions: Floats) -> float:
    """Return 2τ_int pooled over the standardised columns `z`, or 1 if the first lag shows no autocorrelation."""
    if len(z) < MIN_CHAIN_LENGTH or not z.size:
        return 1.0
    redundancy, (rho, pairs) = np.mean((z.T @ z / len(z)) ** 2), _compute_block_autocorrelation(z, positions, 2)
    if rho.mean() + pairs[0] <= BLOCK_THRESHOLD * np.sqrt(pairs[0] * redundancy):
        return 1.0
    rho, pairs = _compute_block_autocorrelation(z, positions, len(z) * MAX_LAG_FRACTION)
    rho, variance = rho.mean(axis=1, keepdims=True), pairs * redundancy
    two_tau = _integrate_autocorrelation(rho, variance, pairs, WINDOW_THRESHOLD)[0][0]
    return float(min(two_tau, len(z) * MAX_LAG_FRACTION))


def estimate_column_two_tau(deviations: Floats, positions: Floats, default: float | Floats) -> Floats:
    """Return 2τ_int per column of `deviations` by the Γ-method, or `default` where it does not differ significantly."""
    if len(deviations) < MIN_CHAIN_LENGTH:
        return np.full(deviations.shape[1], default)
    rho, variance = _compute_block_autocorrelation(deviations, positions, len(deviations) * MAX_LAG_FRACTION)
    two_tau, error = _integrate_autocorrelation(rho, variance, variance, RESULT_WINDOW_THRESHOLD)
    excess = 1 + 2 * np.cumsum(rho + variance[:, None], axis=0) - default
    slower = np.any(excess > ANY_BLOCK_THRESHOLD * default * 2 * np.sqrt(np.cumsum(variance) + 1e-300)[:, None], axis=0)
    faster = two_tau < default * (1 - BLOCK_THRESHOLD * np.maximum(error, 2 * np.sqrt(2 * default / len(deviations))))
    return np.where((slower & (two_tau > default)) | faster, two_tau, default)


def compute_residual_modes(samples: Floats) -> Floats:
    """Return the principal components of `samples` that enter χ²: all well-determined ones except the first few."""
    z = standardise_columns(samples[:, :: -(-samples.shape[1] // MAX_MODES)])
    values, vectors = np.linalg.eigh(z.T @ z / len(z))
    indices = np.flatnonzero(values > SINGULAR_TOLERANCE * np.max(values, initial=0))[::-1]
    indices = indices[: ABSORBED_MODE_COUNT + compute_max_modes(len(z))]
    # Fit parameters absorb the first few, which are the normalisation and slopes, and are often far slower.
    indices = indices[min(ABSORBED_MODE_COUNT, len(indices) // 2) :]
    return z @ (vectors[:, indices] / np.sqrt(values[indices]))


def choose_binning(samples: Floats, positions: Floats) -> Binning:
    """Return a bin size that leaves enough bins of `samples`, and the factor for the remaining autocorrelation."""
    min_size = compute_min_bin_size(len(samples))
    modes = compute_residual_modes(bin_samples(samples, min_size))
    factor = estimate_pooled_two_tau(modes, bin_positions(positions, min_size))
    # Whitening with the covariance of the same samples removes part of the slowest noise.
    factor *= 1 + min(modes.shape[1] * (factor - 1 / factor) * WHITENING_BIAS / len(modes), 1)
    max_size = len(modes) // max(MIN_BINS, MIN_BINS_PER_POINT * samples.shape[1])
    size = max(1, min(int(2 * factor), max_size)) if factor > BINNING_THRESHOLD else 1
    if size > 1:
        factor /= size * float(bin_samples(modes, size).var(axis=0, ddof=1).mean())
    return Binning(min_size * size, round(max(float(factor), 1.0), 2))


def count_effective_samples(count: int, factor: float) -> float:
    """Return the number of independent samples equivalent to `count` with 2τ_int = `factor`, for exponential ρ."""
    return count * 2 * factor / (factor**2 + 1)


def compute_error_by_bin(samples: Floats) -> tuple[Floats, Floats]:
    """Return bin sizes, and for each the column-averaged ratio of the binned to the unbinned error of `samples`."""
    z = standardise_columns(samples)
    sizes = np.unique(np.geomspace(1, max(1, len(z) // 8), 14).round().astype(int))
    variances = np.array([bin_samples(z, size).var(axis=0, ddof=1).mean() / (len(z) // size) for size in sizes])
    return sizes, np.sqrt(variances / variances[0])
