"""Second and third derivatives of χ², as finite differences of the model's exact Jacobian."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from corecalc.inference.fitting.problem import Problem
from corecalc.runtime.arrays import Floats


@dataclass(frozen=True, eq=False)
class Curvature:
    """The derivatives at `x`, in the variables in which the prior χ² is |pull|²."""

    problem: Problem
    x: Floats
    point_count: int
    factor: float = 1.0

    @cached_property
    def whitening(self) -> Floats:
        count = self.point_count
        return self.problem.points.covariance.whitening_matrix[:count, :count] / np.sqrt(self.factor)

    @cached_property
    def pull(self) -> Floats:
        return self.problem.parameters.whitening_matrix @ (self.x - self.problem.parameters.centre)

    @cached_property
    def residual(self) -> Floats:
        difference = self.problem.evaluate_model(self.x)[0][0] - self.problem.points.mean
        return self.whitening @ difference[: self.point_count]

    def _compute_jacobians(self, offsets: Floats) -> Floats:
        prior_sqrt = self.problem.parameters.covariance_sqrt
        jacobians = self.problem.evaluate_model(self.x + offsets @ prior_sqrt.T)[1]
        return prior_sqrt.T @ (jacobians[..., : self.point_count] @ self.whitening.T)

    @cached_property
    def jacobian(self) -> Floats:
        """(k, points): the residual's first derivatives."""
        return self._compute_jacobians(0 * self.x)[0]

    @cached_property
    def second_derivatives(self) -> Floats:
        """(k, k, points): the residual's second derivatives."""
        steps = 1e-5 * np.minimum(1, 1 / self.problem.parameters.width)
        difference = self._compute_jacobians(np.diag(steps)) - self._compute_jacobians(-np.diag(steps))
        return difference / (2 * steps[:, None, None])

    @cached_property
    def hessian(self) -> Floats:
        """½ ∂²χ²."""
        residual_term = self.second_derivatives @ self.residual
        return self.jacobian @ self.jacobian.T + (residual_term + residual_term.T) / 2 + np.eye(len(self.x))

    @cached_property
    def sigma(self) -> Floats:
        """Σ, the inverse of `hessian`. NaN unless x is a minimum."""
        scale = np.outer(*[np.abs(np.diag(self.hessian)) ** -0.5] * 2)
        values, vectors = np.linalg.eigh(np.nan_to_num(self.hessian * scale))
        return (vectors / values) @ vectors.T * scale if values[0] > 0 else scale * np.nan

    @cached_property
    def skew(self) -> Floats:
        """v = 3 Σ · (T : Σ), where T = ∂³χ²/6."""
        sigma, jacobian, second = self.sigma, self.jacobian, self.second_derivatives
        values, vectors = np.linalg.eigh(np.nan_to_num(sigma))
        step = 1e-3
        axes = step * (vectors * np.sqrt(np.abs(values))).T
        third = (self._compute_jacobians(axes) + self._compute_jacobians(-axes) - 2 * jacobian).sum(axis=0) / step**2
        mixed = np.einsum("abi,bi->a", second, sigma @ jacobian)
        return sigma @ (third @ self.residual + 2 * mixed + jacobian @ np.einsum("bci,bc->i", second, sigma))
