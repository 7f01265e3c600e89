"""Gaussian errors, the finite-N factor F, Q and logGBF at the minima of many windows at once."""

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from corecalc.data.fluctuations import Fluctuations
from corecalc.inference.fitting.problem import Problem
from corecalc.inference.kernels.least_squares import Minima
from corecalc.inference.models.derived import Quantities
from corecalc.runtime.arrays import Bools, Floats, Ints


class Gaussian(NamedTuple):
    """A mean (..., quantities) and its covariance (..., quantities, quantities)."""

    mean: Floats
    covariance: Floats

    @property
    def sdev(self) -> Floats:
        return np.sqrt(np.abs(np.diagonal(self.covariance, axis1=-2, axis2=-1)))

    def compute_sdev_ratio(self, other: Gaussian) -> Floats:
        """Return `self.sdev / other.sdev`, or 1 where `other` has no error."""
        return np.divide(self.sdev, other.sdev, out=np.ones_like(other.sdev), where=other.sdev > 0)

    def with_sdev(self, sdev: Floats) -> Gaussian:
        """Return a copy with the errors `sdev` and the same correlations."""
        ratio = np.divide(sdev, self.sdev, out=np.ones_like(sdev), where=self.sdev > 0)
        return Gaussian(self.mean, self.covariance * ratio[..., None] * ratio[..., None, :])


@dataclass(frozen=True, eq=False)
class Solution:
    """The minima of one problem, with one array entry per window. χ², Q and logGBF are of the fit without F."""

    problem: Problem
    point_counts: Ints
    x_unscaled: Floats  # the minimum without F
    chi2: Floats
    chi2_prior: Floats
    Q: Floats
    logGBF: Floats
    nu: Floats  # the data's degrees of freedom: uncut modes minus the parameters that they determine
    deflation: Floats  # the factor on the data's χ² in model weights
    factor: Floats
    x: Floats  # the minimum with F
    inverse_normal: Floats  # (JᵀJ + the prior precision)⁻¹ at x
    converged: Bools

    @property
    def dof(self) -> Ints:
        return self.point_counts - self.problem.points.covariance.dropped_count

    @property
    def chi2_data(self) -> Floats:
        return np.maximum(self.chi2 - self.chi2_prior, 0)

    @property
    def prior_variance_fraction(self) -> Floats:
        """The fraction of the primary parameter's variance that comes from its prior."""
        parameters = self.problem.parameters
        a = parameters.index[self.problem.model.primary_parameter]
        return self.inverse_normal[:, a, a] * parameters.precision[a]

    def select_window(self, window: int) -> Solution:
        """Return the solution of the window with index `window` alone, with a problem on only its points."""
        points = self.problem.points.take_first(self.point_counts[window])
        arrays = {f.name: getattr(self, f.name)[window : window + 1] for f in fields(self) if f.name != "problem"}
        return Solution(Problem.from_model(self.problem.model, points), **arrays)

    def compute_estimate(self, quantities: Quantities) -> Gaussian:
        """Return the mean and covariance of `quantities`, for a solution with one window."""
        return ErrorPropagation(self, quantities).estimate


@dataclass(frozen=True, eq=False)
class ErrorPropagation:
    """The first-order response of `quantities` to the data and the priors. All errors are propagated here."""

    solution: Solution
    quantities: Quantities

    @cached_property
    def _gradient(self) -> Floats:
        return self.quantities.compute_gradient(self.solution.x)

    @cached_property
    def _gradient_response(self) -> Floats:
        """(windows, quantities, k): the response to the gradient of χ²/2."""
        return self._gradient @ self.solution.inverse_normal

    @cached_property
    def data_response(self) -> Floats:
        """(windows, quantities, points): the response to one sdev of each whitened point."""
        solution = self.solution
        jacobian = compute_whitened_jacobian(solution.problem, solution.x, solution.point_counts)
        return self._gradient_response @ jacobian / np.sqrt(solution.factor)[:, None, None]

    @cached_property
    def prior_response(self) -> Floats:
        """(windows, quantities, k): the response to one width of each prior, or of each mode of correlated ones."""
        return self._gradient_response @ self.solution.problem.parameters.whitening_matrix.T

    @cached_property
    def input_response(self) -> Floats:
        """(windows, quantities, inputs): the response to one sdev of each input."""
        return self.quantities.compute_input_shifts(self.solution.x)

    @cached_property
    def _input_covariance(self) -> Floats:
        return self.input_response @ self.input_response.swapaxes(1, 2)

    @cached_property
    @np.errstate(over="ignore", invalid="ignore")  # the errors of a failed fit may be infinite
    def naive_estimate(self) -> Gaussian:
        """The Gaussian approximation of exp(−χ²/2), which is correct if χ² uses the true covariance."""
        covariance = self._gradient_response @ self._gradient.swapaxes(1, 2) + self._input_covariance
        return Gaussian(self.quantities.compute_values(self.solution.x), covariance)

    @cached_property
    def statistical_estimate(self) -> Gaussian:
        """The estimate with only the statistical covariance of the data."""
        points, response = self.solution.problem.points, self.data_response
        covariance = response @ points.covariance.whitened_covariance @ response.swapaxes(1, 2)
        estimate = Gaussian(self.naive_estimate.mean, covariance)
        return estimate.with_sdev(points.ensemble.estimator.compute_data_sdev(response, estimate.sdev))

    @cached_property
    def prior_covariance(self) -> Floats:
        """The covariance from the priors and the inputs, which is independent of the data's noise."""
        return self.prior_response @ self.prior_response.swapaxes(1, 2) + self._input_covariance

    @cached_property
    def base_estimate(self) -> Gaussian:
        """The estimate by window, with the autocorrelation that all quantities share and no external errors."""
        if not self.solution.problem.points.covariance.is_diagonal:
            return self.naive_estimate
        return Gaussian(self.naive_estimate.mean, self.statistical_estimate.covariance + self.prior_covariance)

    def compute_column_response(self, weights: Floats) -> Floats:
        """Return the response (quantities, columns) to the mean, summed with `weights` (windows, quantities)."""
        points = self.solution.problem.points
        response = np.zeros((weights.shape[1], len(points.ensemble.mean)))
        scaled_weights = weights / np.sqrt(self.solution.factor)[:, None]
        whitened = np.einsum("wq,wqp->qp", scaled_weights, np.nan_to_num(self.data_response))
        response[:, points.columns] = whitened @ points.covariance.whitening_matrix
        return response

    # The remaining properties refer to the first window.

    @cached_property
    def fluctuations(self) -> Fluctuations:
        ones, ensemble = np.ones_like(self.naive_estimate.mean), self.solution.problem.points.ensemble
        return Fluctuations(ensemble, self.compute_column_response(ones), np.sqrt(self.solution.factor[0]) * ones[0])

    @cached_property
    def estimate(self) -> Gaussian:
        mean, covariance = self.base_estimate
        return Gaussian(mean[0], self.fluctuations.correct_covariance(covariance[0], self.prior_covariance[0]))

    @cached_property
    def budget(self) -> dict[str, Floats]:
        """By source, the contribution to each quantity's sdev. Contributions add in quadrature."""
        covariance, scale = self.solution.problem.points.covariance, self.fluctuations.sdev_factor
        parts = {"statistics": scale * self.statistical_estimate.sdev[0]}
        if covariance.cut_count:
            svd_response = self.data_response[0] @ covariance.whitening_matrix @ covariance.svd_modes
            parts["SVD cut"] = scale * np.linalg.norm(svd_response, axis=1)
        for name, shift in self.fluctuations.external_errors.items():
            parts[f"outside: {name}"] = np.linalg.norm(shift, axis=1)
        for parameter, part in zip(self.quantities.parameters.quantities, np.abs(self.prior_response[0].T)):
            parts[f"prior {parameter.prior_name}"] = part
        for (name, _), part in zip(self.quantities.formulas.inputs, np.abs(self.input_response[0].T)):
            parts[f"input {name}"] = part
        return parts


def compute_whitened_jacobian(problem: Problem, x: Floats, counts: Ints) -> Floats:
    """Return the whitened Jacobian (windows, k, points) at `x`, zero beyond each window's first `counts` points."""
    in_window = np.arange(len(problem.points)) < counts[:, None, None]
    return np.nan_to_num(problem.evaluate_model(x)[1] @ problem.points.covariance.whitening_matrix.T) * in_window


def _invert_normal(lower: Floats, problem: Problem) -> tuple[Floats, Floats]:
    """Return the inverses and log determinants of the normal matrices with lower triangles `lower` (windows, k, k)."""
    diagonal = np.arange(lower.shape[1])
    normal = lower + lower.swapaxes(1, 2)
    normal[:, diagonal, diagonal] = lower[:, diagonal, diagonal] * (1 + 4e-16 * len(diagonal))
    normal[~np.isfinite(normal).all(axis=(1, 2))] = problem.parameters.inverse_covariance
    scale = np.sqrt(normal[:, diagonal, diagonal])
    outer = scale[:, None] * scale[:, :, None]
    normal /= outer
    return np.linalg.inv(normal) / outer, np.linalg.slogdet(normal)[1] + 2 * np.log(scale).sum(axis=1)


def _compute_diagonal_q(problem: Problem, minima: Minima, inverse: Floats, counts: Ints) -> tuple[Floats, Floats]:
    """Return Q and the expected χ² at `minima`, for correlated data with diagonal weights, by matching two moments."""
    jacobian = compute_whitened_jacobian(problem, minima.x, counts)
    correlation, moments = problem.points.covariance.whitened_covariance, np.empty((2, len(minima.x)))
    for w, count in enumerate(counts):
        block = jacobian[w, :, :count]
        projected = (np.eye(count) - block.T @ inverse[w] @ block) @ correlation[:count, :count]
        moments[:, w] = np.trace(projected), np.sum(projected * projected.T)
    first, second = np.maximum(moments, 1e-12)
    return chdtrc(first**2 / second, (minima.chi2 - minima.chi2_prior) * first / second), first


def refit_with_factor(solution: Solution, factor: float) -> Solution:
    """Return `solution` with its minima and widths refitted for the covariance times `factor` instead of F."""
    problem, factors = solution.problem, np.full(len(solution.point_counts), factor)
    minima = problem.minimise_chi2(solution.x, counts=solution.point_counts, factor=factors, with_normal=True)
    return replace(solution, x=minima.x, inverse_normal=_invert_normal(minima.normal, problem)[0], factor=factors)


def solve_windows(problem: Problem, start: Floats, counts: Ints) -> Solution:
    """Minimise from `start` in each window of `counts` points, then refit with the covariance times that fit's F."""
    parameters, covariance = problem.parameters, problem.points.covariance
    unscaled = final = problem.minimise_chi2(start, counts=counts, with_normal=True)
    inverse, log_determinant = _invert_normal(unscaled.normal, problem)
    determined = len(parameters) - np.einsum("wab,ab->w", inverse, parameters.inverse_covariance)
    nu = np.clip(counts - covariance.cut_count - determined, 0, counts - covariance.cut_count)

    log_volume = np.cumsum(np.log(np.diag(covariance.whitening_matrix) / math.sqrt(2 * math.pi)))[counts - 1]
    log_volume += covariance.dropped_count * math.log(2 * math.pi * covariance.dropped_eigenvalue) / 2
    evidence = log_volume - parameters.log_volume - (unscaled.chi2 + log_determinant) / 2
    q = covariance.compute_p_value(unscaled.chi2, counts - covariance.dropped_count, nu)
    deflation = covariance.compute_chi2_scale(nu)
    if covariance.is_diagonal and problem.points.ensemble.samples is not None:
        q, expected = _compute_diagonal_q(problem, unscaled, inverse, counts)
        deflation = nu / expected

    factor = covariance.compute_finite_n_factor(nu)
    if covariance.sample_count < math.inf:
        final = problem.minimise_chi2(unscaled.x, counts=counts, factor=factor, with_normal=True)
        inverse = _invert_normal(final.normal, problem)[0]
    x = parameters.normalize_signs(final.x)
    flip = np.where(x == final.x, 1, -1)
    return Solution(
        problem=problem,
        point_counts=counts,
        x_unscaled=unscaled.x * flip,
        chi2=unscaled.chi2,
        chi2_prior=np.where(np.isfinite(unscaled.chi2), unscaled.chi2_prior, 0),
        Q=np.nan_to_num(q),
        logGBF=evidence,
        nu=nu,
        deflation=deflation,
        factor=factor,
        x=x,
        inverse_normal=inverse * flip[:, None] * flip[:, :, None],
        converged=final.converged,
    )
