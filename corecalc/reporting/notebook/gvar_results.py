"""Convert a result's quantities to gvars that are correlated with its data, priors and inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from corecalc.inference.fitting.result import Replicas, Result
from corecalc.reporting.notebook import shared_gvars
from corecalc.reporting.notebook.covariance_split import mask_undefined, sort_by_priority, split_covariance
from corecalc.reporting.notebook.jacobians import GvarJacobian, LinearizedResult, get_first_correlators
from corecalc.reporting.notebook.shared_gvars import EnsembleIdentity
from corecalc.runtime import gvars


def _collect_noise_jacobians(result: Result, base: LinearizedResult, identity: EnsembleIdentity) -> list[GvarJacobian]:
    """Return the Jacobians of `base` for the configurations, an average's model choice, and external errors."""
    (labels, matrix), correlators = base.linearization.loadings, get_first_correlators(base)
    jacobians = [GvarJacobian(matrix, shared_gvars.get_configuration_noises(identity, correlators, labels))]
    # The replicas of an average include the fluctuation of its weights, but not the spread of its models.
    if base.linearization.get_model_loadings and not isinstance(result, Replicas):
        models, matrix = base.linearization.get_model_loadings()
        jacobians.append(GvarJacobian(matrix, shared_gvars.get_model_noises(identity, correlators[0], models)))
    for name, shifts in base.linearization.external_errors.items():
        jacobians.append(GvarJacobian(shifts, shared_gvars.get_external_noises(name, shifts.shape[1])))
    return jacobians


def to_gvars(
    result: Result, base: LinearizedResult, identity: EnsembleIdentity, others: Sequence[GvarJacobian]
) -> dict[str, Any]:
    """Return gvars, by name, with exactly the means and covariance of `result`.

    `base` is the underlying fit or average, and `others` are its Jacobians for means, priors and inputs.
    """
    mean, covariance = mask_undefined(result.estimate)
    noises = _collect_noise_jacobians(result, base, identity)
    jacobian = np.nan_to_num(np.hstack([part.matrix for part in (*noises, *others)]), posinf=0, neginf=0)
    variables = np.concatenate([part.variables for part in (*noises, *others)])
    count = sum(len(part.variables) for part in noises)
    shared = jacobian[:, :count] @ jacobian[:, :count].T
    if others:
        shared += jacobian[:, count:] @ gvars.get_moments(variables[count:])[1] @ jacobian[:, count:].T
    adjustment, residual = split_covariance(covariance, shared, sort_by_priority(result.listed))
    variables = np.concatenate([variables, gvars.create_unit_noises(len(mean))])
    jacobian = np.hstack([adjustment @ jacobian, residual])
    params = dict(zip(result.names, gvars.combine_linearly(mean, jacobian, variables)))
    return {name: params[name] for name in result.ordered_names}
