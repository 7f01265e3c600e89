"""How a fit responds to its priors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.solution import Gaussian, solve_windows
from corecalc.inference.models.parameters import Parameter, Parameters
from corecalc.runtime.arrays import Floats

PriorField = Literal["centre", "width"]
CENTRE_SHIFTS = np.linspace(-3, 3, 25)  # in prior widths
WIDTH_FACTORS = np.geomspace(1 / 32, 32, 31)


@dataclass(frozen=True, eq=False)
class PriorSweep:
    """Refits in which the priors of `swept_parameters` vary together."""

    prior_field: PriorField
    swept_parameters: tuple[Parameter, ...]
    steps: Floats  # CENTRE_SHIFTS or WIDTH_FACTORS
    priors: list[Parameters]
    results: Gaussian
    logGBF: Floats

    @property
    def best_index(self) -> int:
        """The index of the step with the largest logGBF: for a width, the empirical-Bayes choice."""
        return int(np.nanargmax(self.logGBF))


def perturb_priors(
    parameters: Parameters, swept: Sequence[Parameter], prior_field: PriorField, step: float
) -> Parameters:
    mask = np.array([parameter in swept for parameter in parameters.quantities])
    if prior_field == "centre":
        return replace(parameters, centre=parameters.centre + mask * step * parameters.width)
    return replace(parameters, width=parameters.width * step**mask)


def sweep_priors(fit: Fit, swept: Sequence[Parameter], prior_field: PriorField) -> PriorSweep:
    """Refit while varying `prior_field` of the priors `swept`, outwards from `fit`, each from the previous minimum."""
    steps = CENTRE_SHIFTS if prior_field == "centre" else WIDTH_FACTORS
    priors = [perturb_priors(fit.problem.parameters, swept, prior_field, step) for step in steps]
    middle, solutions = len(steps) // 2, {}
    for side in (range(middle, len(steps)), range(middle - 1, -1, -1)):
        start = fit.solution.x_unscaled
        for i in side:
            solutions[i] = solve_windows(replace(fit.problem, parameters=priors[i]), start, fit.solution.point_counts)
            start = solutions[i].x_unscaled
    ordered = [solutions[i] for i in range(len(steps))]
    results = Gaussian(*map(np.array, zip(*(solution.compute_estimate(fit.quantities) for solution in ordered))))
    return PriorSweep(prior_field, tuple(swept), steps, priors, results, np.concatenate([s.logGBF for s in ordered]))


def compute_prior_shifts(fit: Fit) -> Floats:
    """Return the shifts (priors, quantities) of `fit`, in its sdev, when each prior's centre rises by its width."""
    parameters = fit.problem.parameters
    centre = parameters.centre + np.diag(parameters.width)
    minima = fit.problem.minimise_chi2(np.broadcast_to(fit.x, centre.shape), centre=centre, factor=fit.factor)
    values = fit.quantities.compute_values(parameters.align_signs(minima.x, fit.x, fit.x_sdev))
    return (values - fit.estimate.mean) / np.where(fit.estimate.sdev > 0, fit.estimate.sdev, np.nan)


def compare_posterior_to_prior(fit: Fit) -> tuple[Floats, Floats]:
    """Return each posterior width of `fit`, and its centre's offset from the prior's, both in prior widths."""
    parameters = fit.problem.parameters
    return fit.x_sdev / parameters.width, (fit.x - parameters.centre) / parameters.width
