"""The covariance that weights a fit, and its finite-sample corrections."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.special import chdtrc, fdtrc

from corecalc.runtime.arrays import Floats, Ints

SINGULAR_TOLERANCE = 1e-12  # Correlation eigenvalues below this fraction of the largest count as zero, as in lsqfit.
DROPPED_MODE_FACTOR = 1e6  # A mode raised to this multiple of the largest eigenvalue has negligible weight.


def compute_max_points(sample_count: float, parameter_count: int = 2) -> int:
    """Return the number of points that N = `sample_count` samples can weight: about N/2 + `parameter_count`."""
    return int(max(1, min(sample_count / 2 + parameter_count, sample_count - 4, 1e6)))


def compute_max_modes(sample_count: float) -> int:
    """Return the number of eigenvalues to keep if there are too many points for `sample_count` samples."""
    return max(1, int(sample_count / 3))


def compute_matrix_sqrt(covariance: Floats) -> Floats:
    """Return R with R Rᵀ = `covariance`, which may be singular or span many orders of magnitude."""
    scale = np.sqrt(np.abs(np.diag(covariance))) + 1e-300
    values, vectors = np.linalg.eigh(covariance / scale / scale[:, None])
    return scale[:, None] * vectors * np.sqrt(np.maximum(values, 0))


@dataclass(frozen=True, eq=False)
class Covariance:
    raw_matrix: Floats  # Covariance of the mean, before any SVD cut.
    svd_modes: Floats  # M, shape (points, modes). The SVD cut adds M Mᵀ.
    sample_count: float  # N for the finite-N correction, or infinity for no correction.
    is_diagonal: bool = False  # Whether the fit's weights ignore correlations.
    is_singular: bool = False
    dropped_count: int = 0  # Cut modes with no weight, which do not count as points.
    dropped_eigenvalue: float = 1.0  # The eigenvalue to which dropped modes were raised.

    @cached_property
    def regulated_matrix(self) -> Floats:
        """The matrix that χ² inverts."""
        if self.is_diagonal:
            return np.diag(np.diag(self.raw_matrix))
        return self.raw_matrix + self.svd_modes @ self.svd_modes.T

    @cached_property
    def whitening_matrix(self) -> Floats:
        """Lower triangular W with WᵀW = `regulated_matrix`⁻¹. Its leading block whitens the leading points."""
        scale = np.sqrt(np.diag(self.regulated_matrix))
        lower = dpotrf(self.regulated_matrix / scale / scale[:, None], lower=True)[0]
        return dtrtri(lower, lower=True)[0] / scale

    @cached_property
    def whitened_covariance(self) -> Floats:
        """The covariance of the whitened mean: the identity, unless the weights are SVD-cut or diagonal."""
        return self.whitening_matrix @ self.raw_matrix @ self.whitening_matrix.T

    @property
    def cut_count(self) -> int:
        """The number of eigenvalues that the SVD cut raised."""
        return self.svd_modes.shape[1]

    def compute_finite_n_factor(self, nu: Floats) -> Floats:
        """Return the factor by which a fit with `nu` degrees of freedom in the data underestimates its variance."""
        n = self.sample_count
        return np.ones_like(nu) if n == math.inf else (n - 1) * (n - 2) / ((n - 1 - nu) * (n - 2 - nu))

    def compute_chi2_scale(self, nu: Floats) -> Floats:
        """Return the factor that scales the data's χ² to an expectation value of `nu`."""
        n = self.sample_count
        return np.ones_like(nu) if n == math.inf else (n - nu - 2) / (n - 1)

    def compute_p_value(self, chi2: Floats, dof: Ints, nu: Floats) -> Floats:
        """Return Q of the augmented `chi2`. Only ν = `nu` of the `dof` degrees of freedom use the estimated covariance.

        The distribution, Hotelling's T²(ν, N − 1) + χ²(dof − ν), is approximated by an F with the same two moments.
        """
        if self.sample_count == math.inf:
            return chdtrc(dof, chi2)
        n = self.sample_count
        hotelling = nu * (n - 1) / (n - nu - 2)
        mean = hotelling + dof - nu
        variance = 2 * hotelling * (n - 1) * (n - 2) / (n - nu - 2) / np.maximum(n - nu - 4, 0.01) + 2 * (dof - nu)
        ratio = variance / mean**2 * dof
        dof2 = (2 * dof - 4 + 4 * ratio) / np.maximum(ratio - 2, 1e-7)
        return fdtrc(dof, dof2, chi2 / mean * dof2 / (dof2 - 2))


def apply_svdcut(matrix: Floats, sample_count: float, svdcut: float, max_modes: int) -> Covariance:
    """Raise the small correlation eigenvalues of `matrix`, as lsqfit does. A negative `svdcut` drops their modes.

    A non-negative cut is increased until at most `max_modes` eigenvalues, all nonzero, remain unchanged.
    """
    scale = np.sqrt(np.diag(matrix))
    correlation = matrix / scale / scale[:, None]
    if not svdcut and len(scale) <= max_modes:
        lower, failed = dpotrf(correlation - SINGULAR_TOLERANCE * len(scale) * np.eye(len(scale)), lower=True)
        if not failed:
            return Covariance(matrix, lower[:, :0], sample_count)
    values, vectors = np.linalg.eigh(correlation)
    if svdcut < 0:
        is_cut, floor = values < -svdcut * values[-1], DROPPED_MODE_FACTOR * values[-1]
        svd_modes = scale[:, None] * vectors[:, is_cut] * np.sqrt(floor - values[is_cut])
        return Covariance(matrix, svd_modes, sample_count, dropped_count=int(is_cut.sum()), dropped_eigenvalue=floor)
    rank = int(np.sum(values > SINGULAR_TOLERANCE * values[-1]))
    floor = max(svdcut * values[-1], values[-min(rank, max_modes)])
    is_cut = values < floor
    svd_modes = scale[:, None] * vectors[:, is_cut] * np.sqrt(floor - values[is_cut])
    return Covariance(matrix, svd_modes, sample_count, is_singular=rank < len(scale) and floor > svdcut * values[-1])
