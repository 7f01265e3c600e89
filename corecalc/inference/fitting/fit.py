"""The single fit, with Gaussian errors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from corecalc.inference.fitting.curvature import Curvature
from corecalc.inference.fitting.problem import Problem
from corecalc.inference.fitting.result import Result
from corecalc.inference.fitting.solution import ErrorPropagation, Gaussian, Solution
from corecalc.inference.models.derived import Quantities
from corecalc.runtime.arrays import Floats


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Result):
    """One fit: a Result, with its quality and its error budget.

    Attributes:
        chi2, dof, Q, logGBF: As lsqfit defines them.
        budget: By source, the contribution to each quantity's sdev.
        average: The model average that chose its window, if one did.
    """

    propagation: ErrorPropagation
    average: Result | None

    @property
    def solution(self) -> Solution:
        return self.propagation.solution

    @property
    def quantities(self) -> Quantities:
        return self.propagation.quantities

    @property
    def problem(self) -> Problem:
        return self.solution.problem

    @property
    def x(self) -> Floats:
        """The minimum, in the variables whose priors are Gaussian."""
        return self.solution.x[0]

    @property
    def x_sdev(self) -> Floats:
        return Gaussian(self.x, self.solution.inverse_normal[0]).sdev

    @property
    def factor(self) -> float:
        """The finite-N factor F on the covariance, which corrects for its estimation from finitely many samples."""
        return float(self.solution.factor[0])

    @property
    def dof(self) -> int:
        """The number of points, since each prior counts as one more point."""
        return int(self.solution.dof[0])

    @property
    def Q(self) -> float:
        """The probability of a larger χ², if the model is correct."""
        return float(self.solution.Q[0])

    @property
    def chi2(self) -> float:
        """The augmented χ², of the data and the priors together."""
        return float(self.solution.chi2[0])

    @property
    def logGBF(self) -> float:
        """The logarithm of the evidence for the model and its priors, in the Gaussian approximation."""
        return float(self.solution.logGBF[0])

    @property
    def estimate(self) -> Gaussian:
        return self.propagation.estimate

    @cached_property
    def error_inflation(self) -> Floats:
        """By quantity, the quoted error divided by that of exp(−χ²/2). It is 1 if χ² uses the true covariance."""
        return self.estimate.compute_sdev_ratio(self.propagation.naive_estimate)[0]

    @cached_property
    def hessian_estimate(self) -> Gaussian:
        """Clark's Gaussian approximation from the full Hessian, or `estimate` if that is not positive definite."""
        with np.errstate(all="ignore"):
            sigma = Curvature(self.problem, self.x, len(self.problem.points), self.factor).sigma
        if not np.isfinite(sigma).all():
            return self.estimate
        gradient = self.quantities.compute_gradient(self.x) @ self.problem.parameters.covariance_sqrt
        inputs = self.propagation.input_response[0]
        gaussian = Gaussian(self.estimate.mean, gradient @ sigma @ gradient.T + inputs @ inputs.T)
        return gaussian.with_sdev(gaussian.sdev * self.error_inflation)

    @cached_property
    def budget(self) -> dict[str, Floats]:
        """By source, the contribution to each quantity's sdev, in the order of `names`. They add in quadrature."""
        with np.errstate(all="ignore"):
            return {source: np.nan_to_num(part) for source, part in self.propagation.budget.items()}

    def _get_parameter_fields(self) -> dict[str, Floats]:
        return {"sdev_hessian": self.hessian_estimate.sdev}

    def _get_summary_fields(self) -> dict[str, Any]:
        summary: dict[str, Any] = {"chi2": self.chi2, "dof": self.dof, "Q": self.Q, "logGBF": self.logGBF}
        summary["budget"] = self._serialize_budget(self.budget)
        if average := self.average:
            summary["average"] = {n: dict(zip(("mean", "sdev"), average.value(n))) for n in average.ordered_names}
        return summary
