"""An average's error budget, and the steps from lsqfit's error to the reported one."""

from typing import NamedTuple

import numpy as np

from corecalc.inference.averaging.average import WeightedScan
from corecalc.inference.fitting.solution import ErrorPropagation, refit_with_factor
from corecalc.runtime.arrays import Floats

FACTOR_TOLERANCE = 0.005  # a factor this close to 1 rounds to 1.00


class ErrorStep(NamedTuple):
    cause: str
    factor: float
    sdev: float  # after this and all earlier steps


def compute_budget(weighted: WeightedScan) -> dict[str, Floats]:
    """Return each source's contribution to the sdev of each quantity in `weighted`. They add in quadrature."""
    statistical, model = weighted.error_components
    priors = np.einsum("mi,mii->i", weighted.conditional_weights, weighted.scan.prior_covariance)
    external = {f"outside: {name}": np.sum(s**2, axis=1) for name, s in weighted.fluctuations.external_errors.items()}
    variances = {
        "statistics": np.maximum(statistical.sdev**2 - priors - sum(external.values()), 0),
        "priors and inputs" if weighted.scan.formulas.inputs else "priors": priors,
        **external,
        "choice of model": model.sdev**2,
    }
    return {source: np.sqrt(variance) for source, variance in variances.items()}


def compute_error_steps(weighted: WeightedScan) -> list[ErrorStep]:
    """Return lsqfit's error on the primary quantity in the top model of `weighted`, then each significant change."""
    scan, best, i = weighted.scan, weighted.best_index, weighted.primary_index
    (solution, w), ensemble = scan.locations[best], scan.space.ensemble
    quantities, bin_factor = scan.get_quantities(solution), ensemble.binning.factor

    index = quantities.names.index(scan.names[i])

    def compute_scaled_sdev(factor: float) -> float:
        return ErrorPropagation(refit_with_factor(solution, factor), quantities).naive_estimate.sdev[w, index]

    bins = 0 if ensemble.samples is None else len(ensemble.samples)
    divisor = ensemble.estimator.compute_divisor(bins, bin_factor) / bins if bins else 1
    bin_suffix = f", on bins of {ensemble.binning.size}" if ensemble.binning.size > 1 else ""
    top_model = f"the top model ({weighted.best_candidate.description}){bin_suffix}"
    external_suffix = ", and outside errors" if ensemble.external_errors else ""
    naive_sdev = scan.propagations[solution].naive_estimate.sdev[w, index]
    steps = {
        f"lsqfit's error in {top_model}": compute_scaled_sdev(divisor / bin_factor),
        "the autocorrelation that all results share": compute_scaled_sdev(divisor),
        "a covariance that is estimated from the samples that it weights": naive_sdev,
        "the correlations that the fit's weights ignore": scan.estimates.sdev[best, i],
        f"this result's own autocorrelation{external_suffix}": weighted.estimates.sdev[best, i],
        "the errors of the other models that carry weight": weighted.error_components[0].sdev[i],
        "the spread between the models": weighted.estimate.sdev[i],
    }
    sdevs = np.array(list(steps.values()))
    all_steps = map(ErrorStep, steps, (sdevs / np.append(sdevs[0], sdevs[:-1])).tolist(), sdevs.tolist())
    return [step for n, step in enumerate(all_steps) if n == 0 or abs(step.factor - 1) > FACTOR_TOLERANCE]
