"""A result's quantities as pyerrors Obs, on the ensemble of the Obs that were fitted."""

import uuid
from typing import Any

import numpy as np

from corecalc.data.measurements import Correlator
from corecalc.data.readers.formats.pyerrors import compute_external_modes
from corecalc.errors import InputError
from corecalc.inference.fitting.result import Result
from corecalc.reporting.notebook.covariance_split import mask_undefined, sort_by_priority, split_covariance
from corecalc.reporting.notebook.jacobians import LinearizedResult, get_all_correlators
from corecalc.runtime.arrays import Floats, Ints

MIN_REPLICA_LENGTH = 5  # the fewest configurations that pyerrors accepts in a replica


def _group_by_replica(correlators: list[Correlator], labels: Ints) -> dict[str, tuple[Ints, list[int]]]:
    """Return, by replica, the indices of its configurations in `labels`, and their numbers in ascending order."""
    by_label: dict[int, tuple[str, int]] = {}
    for correlator in correlators:
        series, rows = correlator.series, correlator.numbers - 1
        assert series.ids is not None
        chains = np.zeros(len(rows), int) if series.chains is None else series.chains[rows]
        by_label.update(zip(correlator.labels.tolist(), zip(np.array(series.replicas)[chains], series.ids[rows])))
    names, numbers = map(np.array, zip(*(by_label[label] for label in labels.tolist())))
    order = np.argsort(numbers, kind="stable")
    by_name = {str(name): order[names[order] == name] for name in np.unique(names)}
    for name in (name for name, indices in by_name.items() if len(indices) < MIN_REPLICA_LENGTH):
        message = f"Fewer than {MIN_REPLICA_LENGTH} configurations of {name} were fitted, which is too few for an Obs."
        raise InputError("too-few-samples", message)
    return {name: (indices, numbers[indices].tolist()) for name, indices in by_name.items()}


def _get_external_covariances(correlators: list[Correlator]) -> dict[str, Floats]:
    """Return, by name, the covariance of each external quantity that the Obs of `correlators` depend on."""
    observables = (obs for correlator in correlators for obs in np.asarray(correlator.series.objects))
    return {name: covobs.cov for obs in observables for name, covobs in obs.covobs.items()}


def to_obs(result: Result, base: LinearizedResult) -> dict[str, Any]:
    """Return the quantities of `result` as Obs, by name. `base` is the underlying fit or average.

    The errors from priors, inputs, models and level mixing become an external error that no other result shares.
    """
    correlators = get_all_correlators(base)
    if not all(correlator.series.replicas for correlator in correlators):
        raise InputError("inapplicable", "Only results of a pyerrors Corr or of a list of Obs have obs. Use params.")
    import pyerrors

    (mean, covariance), (labels, loadings) = mask_undefined(result.estimate), base.linearization.loadings
    loadings, covariances = np.nan_to_num(loadings), _get_external_covariances(correlators)
    external_errors = base.linearization.external_errors
    external = {name: np.nan_to_num(shifts) for name, shifts in external_errors.items() if name in covariances}
    shared = np.hstack([loadings, *external.values()])
    adjustment, residual = split_covariance(covariance, shared @ shared.T, sort_by_priority(result.listed))
    # The loadings allow for autocorrelation, which pyerrors will measure again.
    scale = np.sqrt(len(labels) * (len(labels) - 1) / (2 * np.nan_to_num(base.linearization.tau_int, nan=0.5) + 1e-300))
    deviations, replicas = adjustment @ (loadings * scale[:, None]), _group_by_replica(correlators, labels)
    sources: dict[str, Any] = {f"corecalc fit {uuid.uuid4().hex[:8]}": (np.eye(len(residual)), residual)}
    for name, shifts in external.items():
        modes = compute_external_modes(covariances[name])
        sources[name] = covariances[name], adjustment @ shifts @ np.linalg.pinv(modes).T

    def build_obs(i: int) -> Any:
        samples = [deviations[i, indices] for indices, _ in replicas.values()]
        obs = pyerrors.Obs(samples, list(replicas), idl=[numbers for _, numbers in replicas.values()])
        for name, (matrix, gradients) in sources.items():
            term = pyerrors.cov_Obs([0.0] * len(matrix), matrix, name, grad=gradients[i])
            obs = obs + (term[0] if len(matrix) > 1 else term)
        obs = obs - obs.value + float(mean[i])
        obs.reweighted = any(np.asarray(c.series.objects)[0].reweighted for c in correlators)
        obs.gamma_method()
        return obs

    return {name: build_obs(result.names.index(name)) for name in result.ordered_names}
