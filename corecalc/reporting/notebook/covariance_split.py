"""Split a covariance into the part that other results share and an independent residual."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from corecalc.inference.fitting.solution import Gaussian
from corecalc.inference.models.parameters import Parameter, Role
from corecalc.runtime.arrays import Floats

NORM_TOLERANCE = 1e-5  # in sdev; normalizing a shorter direction would amplify the covariance's rounding errors


class CovarianceSplit(NamedTuple):
    """The quantities are `adjustment` times their first-order fluctuation, plus `residual` times new unit noises."""

    adjustment: Floats
    residual: Floats


def mask_undefined(estimate: Gaussian) -> Gaussian:
    """Give the non-finite quantities of `estimate` a NaN mean and zero covariance, so that they affect no others."""
    finite = np.isfinite(estimate.mean) & np.isfinite(estimate.sdev)
    return Gaussian(np.where(finite, estimate.mean, np.nan), np.where(finite & finite[:, None], estimate.covariance, 0))


def sort_by_priority(quantities: Sequence[Parameter]) -> list[int]:
    """Return the indices of `quantities` by state, with each state's energy first and derived quantities last."""
    ranks = [(p.role is Role.DERIVED, p.state, not p.is_energy) for p in quantities]
    return sorted(range(len(quantities)), key=ranks.__getitem__)


def _compute_psd_sqrt(matrix: Floats, tolerance: float = 0.0) -> Floats:
    """Return L with L Lᵀ = `matrix`, without the eigenvalues up to `tolerance`²."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(np.where(values > tolerance**2, values, 0))


def _triangularize_factor(factor: Floats) -> Floats:
    """Return the Cholesky factor of `factor` `factor`ᵀ. A linearly dependent row contributes nothing to later rows."""
    residual, lower = factor.copy(), np.zeros_like(factor)
    for n in range(len(factor)):
        lower[n, n] = np.linalg.norm(residual[n])
        if lower[n, n] > NORM_TOLERANCE:
            lower[n + 1 :, n] = residual[n + 1 :] @ residual[n] / lower[n, n]
            residual[n + 1 :] -= np.outer(lower[n + 1 :, n], residual[n] / lower[n, n])
    return lower


def _project_to_unit_ball(basis: Floats, target: Floats) -> Floats:
    """Return the vector of norm ≤ 1, orthogonal to the rows of `basis`, whose first entries best match `target`."""
    projector = (np.eye(basis.shape[1]) - basis.T @ basis)[:, : len(target)]
    values, vectors = np.linalg.eigh(projector[: len(target)])
    values, vectors = values[values > NORM_TOLERANCE**2], vectors[:, values > NORM_TOLERANCE**2]
    weights = target @ vectors

    def compute_excess_norm(damping: float) -> float:
        return float(values @ (weights / (values + damping)) ** 2) - 1

    damping = 0.0
    if compute_excess_norm(0) > 0:
        damping = brentq(compute_excess_norm, 0, 2 * np.linalg.norm(weights), xtol=1e-18, maxiter=500)
    vector = projector @ vectors @ (weights / (values + damping))
    vector -= basis.T @ (basis @ vector)
    return vector / max(1.0, float(np.linalg.norm(vector)))


def split_covariance(covariance: Floats, shared: Floats, order: Sequence[int]) -> CovarianceSplit:
    """Split `covariance` exactly into the adjusted first-order covariance `shared` and a residual.

    If `covariance` − `shared` is positive semidefinite, the adjustment is the identity. Draws, bins and averages can
    violate that. Then each quantity in `order` keeps as much of its first-order fluctuation as its covariance with
    the preceding ones allows, so that a poorly determined state cannot distort a splitting of ground states.
    """
    count, sdev = len(order), np.sqrt(np.abs(np.diag(covariance)))
    inverse = np.divide(1, sdev, out=np.zeros_like(sdev), where=sdev > 0)
    scale = inverse / np.maximum(np.sqrt(np.abs(np.diag(shared))) * inverse, 1)
    linear = _compute_psd_sqrt(shared * scale * scale[:, None], NORM_TOLERANCE)
    target = _compute_psd_sqrt(covariance * inverse * inverse[:, None])
    target /= np.linalg.norm(target, axis=1, keepdims=True) + 1e-300  # restores each sdev after eigenvalue clipping
    # Each quantity adds one unit noise: a row of `noises`, with `count` shared and then `count` independent components.
    lower, noises = _triangularize_factor(target[list(order)]), np.zeros((count, 2 * count))
    for n, quantity in enumerate(order):
        if lower[n, n] > NORM_TOLERANCE:
            remainder = (linear[quantity] - lower[n, :n] @ noises[:n, :count]) / lower[n, n]
            noises[n] = _project_to_unit_ball(noises[:n], remainder)
        noises[n, count + n] = np.sqrt(max(0, 1 - noises[n] @ noises[n]))
    loadings = (lower @ noises)[np.argsort(order)]
    mixing = np.eye(count) + (loadings[:, :count] - linear) @ np.linalg.pinv(linear, NORM_TOLERANCE**2)
    return CovarianceSplit(sdev[:, None] * mixing * scale, sdev[:, None] * loadings[:, count:])
