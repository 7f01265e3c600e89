"""Forecast the error of the current fit with more configurations."""

import math
from dataclasses import dataclass

import numpy as np

from corecalc.analysis.result_warnings import PRIOR_DOMINANCE_THRESHOLD
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.solution import compute_whitened_jacobian
from corecalc.runtime.arrays import Floats

SAMPLE_MULTIPLIERS = 2.0 ** (np.arange(81) / 8)  # 1 to 1,024 times the current number of configurations


@dataclass(frozen=True, eq=False)
class Forecast:
    name: str
    configurations: Floats
    sdev: Floats
    target: float
    prior_fraction: float  # of the variance, at the last of `configurations`

    @property
    def required_count(self) -> float:
        """The number of configurations that reaches `target`, or NaN if it is beyond the forecast range."""
        monotonic = np.minimum.accumulate(self.sdev)
        log_count = np.interp(-math.log(self.target), -np.log(monotonic), np.log(self.configurations), right=np.nan)
        return float(np.ceil(np.exp(log_count) - 1e-9))

    @property
    def message(self) -> str:
        goal = f"an error of {self.target:.2g} on {self.name}"
        if math.isnan(self.required_count):
            prefix = f"Not even {self.configurations[-1]:,.0f} configurations give {goal}"
            if self.prior_fraction > PRIOR_DOMINANCE_THRESHOLD:
                return f"{prefix}: the priors would then make {self.prior_fraction:.0%} of the variance."
            required = self.configurations[-1] * (self.sdev[-1] / max(self.target, 1e-100 * self.sdev[-1])) ** 2
            return f"{prefix}. Statistics still set the error there, and 1/√N would take about {required:.1g}."
        if self.target >= self.sdev[0]:
            return f"The present configurations already give {goal}."
        return f"About {self.required_count:,.0f} configurations would give {goal}, if this model still fits then."

    def to_dict(self) -> dict[str, object]:
        curve = {"configurations": self.configurations[::8], "sdev": self.sdev[::8]}
        return {"name": self.name, "target": self.target, "needed": self.required_count, **curve}


def forecast_error(fit: Fit) -> Forecast | None:
    """Forecast the headline error of `fit`, or return None if the number of configurations N is unknown.

    The data's weight grows as N, the priors' weight is constant, and the finite-N factor tends to 1.
    """
    data, correlator = fit.analysis.data, fit.problem.points.ensemble.measurements.correlators[0]
    count = data.configurations or (0 if data.resampled == "bootstrap" else len(correlator.numbers))
    if not count:
        return None
    samples, nu = fit.problem.points.covariance.sample_count, fit.solution.nu[0]
    factor = fit.factor / SAMPLE_MULTIPLIERS
    if samples < math.inf:  # only the part of F due to noisy weights decays; the rest corrects the current estimate
        noise_factor = (samples * SAMPLE_MULTIPLIERS - 2) / (samples * SAMPLE_MULTIPLIERS - 2 - nu)
        factor = factor * noise_factor / noise_factor[0]
    prior_sqrt, i = fit.problem.parameters.covariance_sqrt, fit.names.index(fit.headline)
    jacobian = prior_sqrt.T @ compute_whitened_jacobian(fit.problem, fit.solution.x, fit.solution.point_counts)[0]
    values, vectors = np.linalg.eigh(jacobian @ jacobian.T)
    weights = (fit.quantities.compute_gradient(fit.x)[i] @ prior_sqrt @ vectors) ** 2
    remaining = 1 / (1 + np.maximum(values, 0)[:, None] / factor)  # of the prior's variance, in each direction
    sdev, fraction = np.sqrt(weights @ remaining), float(weights @ remaining[:, -1] ** 2 / (weights @ remaining[:, -1]))
    sdev *= fit.estimate.sdev[i] / sdev[0]
    target = fit.analysis.check.target or float(sdev[0] / 2)
    return Forecast(fit.headline, count * SAMPLE_MULTIPLIERS, sdev, target, fraction)
