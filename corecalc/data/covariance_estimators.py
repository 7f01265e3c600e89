"""Covariance estimators: one class for each value of the `covariance` setting."""

import math

import numpy as np

from corecalc.data.covariance import Covariance, apply_svdcut, compute_max_modes, compute_max_points
from corecalc.data.sample_diagnostics import MIN_SAMPLES
from corecalc.runtime.arrays import Floats


class CovarianceEstimator:
    """The base class and default estimator, "auto", which corrects for the sampling error of the covariance."""

    name = "auto"
    min_bins = MIN_SAMPLES
    allows_thinning = True  # Whether points are dropped if there are too few samples to weight them all.
    screens_models = True  # Whether an average screens its models by default.
    is_correlated = True  # Whether χ² includes the correlations.
    is_worst_case = False  # Whether unknown correlations are assumed to maximise the errors.
    script = ""  # Code that an exported script applies to lsqfit's results.

    def format_description(self, has_samples: bool) -> str:
        return ""

    def compute_divisor(self, count: int, factor: float) -> float:
        """Return the unbiased divisor of the variance of `count` bins: N − 2τ_int, where 2τ_int = `factor`."""
        return max(count - factor, count / 2)

    def format_divisor_code(self, factor: float) -> str:
        return "(len(samples) - 1)" if factor == 1 else f"max(len(samples) - {factor:g}, len(samples) / 2)"

    def build_covariance(self, matrix: Floats, sample_count: float, svdcut: float, parameter_count: int) -> Covariance:
        """Regulate `matrix`, from `sample_count` samples, for a fit with `parameter_count` or more parameters."""
        limit = compute_max_points(sample_count, parameter_count)
        max_modes = limit if len(matrix) <= limit else compute_max_modes(sample_count)
        return apply_svdcut(matrix, sample_count, svdcut, max_modes)

    def compute_data_sdev(self, jacobian: Floats, propagated: Floats) -> Floats:
        """Return the data's part of each error, from the `jacobian` to whitened points or the `propagated` sdev."""
        return propagated


class SampleEstimator(CovarianceEstimator):
    name, min_bins, allows_thinning, screens_models = "sample", 2, False, False

    def format_description(self, has_samples: bool) -> str:
        return "lsqfit's convention: the sample covariance, with no finite-N factor"

    def compute_divisor(self, count: int, factor: float) -> float:
        return count

    def format_divisor_code(self, factor: float) -> str:
        return "len(samples)"

    def build_covariance(self, matrix: Floats, sample_count: float, svdcut: float, parameter_count: int) -> Covariance:
        is_singular = len(matrix) >= sample_count and not svdcut
        return apply_svdcut(matrix, math.inf, svdcut, compute_max_modes(sample_count) if is_singular else len(matrix))


class DiagonalEstimator(CovarianceEstimator):
    name, min_bins, allows_thinning, is_correlated = "diagonal", 2, False, False
    script = """
# The weights ignore correlations but the errors must not, so the correlated data take the others' place.
correlated = gv.gvar(mean, covariance)
for name, value in results.items():
    results[name] = value + gv.deriv(value, data).dot(correlated - data)
data = correlated
"""

    def format_description(self, has_samples: bool) -> str:
        return "uncorrelated weights" + (", full covariance in the errors" if has_samples else "")

    def build_covariance(self, matrix: Floats, sample_count: float, svdcut: float, parameter_count: int) -> Covariance:
        return Covariance(matrix, matrix[:, :0], math.inf, is_diagonal=True)


class BoundEstimator(DiagonalEstimator):
    name, is_worst_case = "bound", True
    script = """
# The correlations are unknown, so the data's errors are added linearly: a bound that holds for any.
for name, value in results.items():
    linear = sum(abs(value.deriv(y)) * y.sdev for y in data)
    results[name] = gv.gvar(value.mean, np.hypot(linear, value.partialsdev(prior)))
"""

    def format_description(self, has_samples: bool) -> str:
        return "errors are a bound that holds for any correlations, since the file gives none"

    def compute_data_sdev(self, jacobian: Floats, propagated: Floats) -> Floats:
        return np.abs(jacobian).sum(axis=-1)


_ESTIMATOR_CLASSES = (CovarianceEstimator, SampleEstimator, DiagonalEstimator, BoundEstimator)
COVARIANCE_ESTIMATORS = {cls.name: cls() for cls in _ESTIMATOR_CLASSES}
