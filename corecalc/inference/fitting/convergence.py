"""Convergence diagnostics: rank-normalised split R-hat, effective sample size and binned errors.

The first two follow Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). Draws have shape (chains, draws).
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.special import ndtri

from corecalc.runtime import threads
from corecalc.runtime.arrays import Bools, Floats, Ints

MAX_RHAT = 1.01
MIN_CHAIN_LENGTH = 16  # shorter chains cannot be split into the bins of `error_growth`
MAX_ERROR_GROWTH = 1.3  # for fourfold larger bins; an error that has not saturated would double


class Convergence(NamedTuple):
    """The diagnostics of each quantity, which are NaN if it is undefined in some draws."""

    rhat: Floats
    ess: Floats
    error_growth: Floats  # the error from bins of a quarter chain, divided by that from bins a quarter as long

    def is_converged(self, ess: float, share: Floats | float = 1.0) -> Bools:
        """Test each quantity. One that is in only a `share` of the draws needs that share of `ess`.

        The limit on R-hat − 1, which falls as 1/draws, is scaled to match.
        """
        is_mixed = (self.rhat - 1) * share < MAX_RHAT - 1
        return is_mixed & (self.ess >= ess * share) & (self.error_growth < MAX_ERROR_GROWTH)


@lru_cache(maxsize=2)
def _compute_normal_scores(count: int) -> Floats:
    return ndtri((np.arange(1, count + 1) - 3 / 8) / (count + 1 / 4))


def _normalise_ranks(draws: Floats) -> tuple[Floats, float]:
    """Return the normal scores of `draws`, and their median."""
    flat = draws.ravel()
    order, scores = np.argsort(flat), np.empty(draws.size)
    scores[order] = _compute_normal_scores(draws.size)
    return scores.reshape(draws.shape), (flat[order[(len(flat) - 1) // 2]] + flat[order[len(flat) // 2]]) / 2


def _compute_variances(z: Floats) -> tuple[float, float]:
    """Return the within-chain variance of the scores `z`, and the estimate of their total variance."""
    length, within = z.shape[1], float(z.var(axis=1, ddof=1).mean())
    return within, within * (length - 1) / length + z.mean(axis=1).var(ddof=1)


def _compute_ess(z: Floats, within: float, total: float) -> float:
    """Return the effective sample size of `z`, from Geyer's initial monotone sequence of the pooled autocorrelation."""
    length = z.shape[1]
    size = next_fast_len(2 * length, real=True)
    spectrum = rfft((z - z.mean(axis=1, keepdims=True)).astype(np.float32), size)
    covariance = irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=0), size)[:length] / length
    rho = 1 - (within - covariance.astype(float)) / total
    rho[0] = 1
    pairs = rho[: length // 2 * 2].reshape(-1, 2).sum(axis=1)
    pairs = np.minimum.accumulate(pairs[: np.argmax(np.append(pairs, -1) < 0)])
    return float(z.size / max(2 * pairs.sum() - 1, 1 / np.log10(z.size)))


def compute_binned_error(draws: Floats, size: int) -> float:
    """Return the error of the mean of `draws`, from bins of `size` consecutive draws within each chain."""
    bins = draws[:, draws.shape[1] % size :].reshape(-1, size).mean(axis=1)
    return float(bins.std(ddof=1) / np.sqrt(len(bins)))


def _diagnose_quantity(draws: Floats) -> tuple[float, float, float]:
    half = draws.shape[1] // 2
    if draws.shape[1] < MIN_CHAIN_LENGTH or not np.isfinite(draws).all():
        return np.nan, np.nan, np.nan
    split = draws[:, -2 * half :].reshape(-1, half)
    if not np.ptp(split):
        return 1.0, float(split.size), 1.0
    z, median = _normalise_ranks(split)
    within, total = _compute_variances(z)
    tail_within, tail_total = _compute_variances(_normalise_ranks(np.abs(split - median))[0])
    rhat = np.sqrt(max(total / within, tail_total / tail_within))
    return rhat, _compute_ess(z, within, total), compute_binned_error(z, half // 2) / compute_binned_error(z, half // 8)


def diagnose_convergence(values: Floats) -> Convergence:
    """Return the diagnostics of `values` (chains, draws, quantities)."""
    groups = np.array_split(np.moveaxis(values, -1, 0), threads.THREAD_COUNT)
    parts = threads.map_parallel(lambda group: [_diagnose_quantity(np.ascontiguousarray(c)) for c in group], groups)
    return Convergence(*np.array([row for part in parts for row in part]).T)


def diagnose_mixture_convergence(values: Floats, components: Ints) -> Convergence:
    """Return the diagnostics of `values` (chains, draws, quantities), whose columns interleave several `components`.

    Each component's median is subtracted, since the spread between components would mask a chain that is stuck.
    Interleaving also masks autocorrelation, so the ESS is at most that of the draws sorted by component.
    A quantity is tested on the components in which it is not NaN throughout.
    """
    residuals, is_defined = np.empty_like(values), np.empty(values.shape[1:], bool)
    for component in np.unique(components):
        part = values[:, (mask := components == component)]
        with np.errstate(invalid="ignore"):
            residuals[:, mask] = part - np.median(part, axis=(0, 1))
        is_defined[mask] = ~np.isnan(part).all(axis=(0, 1))

    def diagnose_residuals(i: int) -> tuple[float, float, float]:
        draws = residuals[:, is_defined[:, i], i]
        rhat, ess, error_growth = _diagnose_quantity(draws)
        if np.isfinite(ess) and np.ptp(draws):
            _, labels, counts = np.unique(components[is_defined[:, i]], return_inverse=True, return_counts=True)
            z = _normalise_ranks(draws)[0]
            z -= (np.bincount(labels, z.mean(axis=0)) / counts)[labels]  # a skewed component's scores are off centre
            z = z[:, np.argsort(labels, kind="stable")]
            ess = min(ess, _compute_ess(z, *_compute_variances(z)))
        return rhat, ess, error_growth

    return Convergence(*np.array(threads.map_parallel(diagnose_residuals, range(values.shape[-1]))).T)
