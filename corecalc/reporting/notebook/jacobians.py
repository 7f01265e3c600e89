"""The Jacobians of a result with respect to the priors, inputs and means that other results may share."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from corecalc.analysis.spectra.results import JointResult
from corecalc.data.measurements import Correlator
from corecalc.inference.averaging.average import Average
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.result import Result
from corecalc.inference.fitting.solution import ErrorPropagation
from corecalc.inference.models.derived import DerivedFormulas
from corecalc.reporting.notebook import shared_gvars
from corecalc.runtime import gvars
from corecalc.runtime.arrays import Floats, Variables

LinearizedResult = Fit | Average | JointResult  # draws and reports use the Jacobians of their fit or average
PriorVariables = Mapping[tuple[str, int], Any]  # gvars, by prior key and state
MIN_MODEL_WEIGHT = 1e-8  # lighter models do not affect a Jacobian


class GvarJacobian(NamedTuple):
    matrix: Floats  # (quantities, variables)
    variables: Variables


def _iter_spectra(result: Result) -> Iterator[tuple[str, Any, Floats]]:
    """Yield each spectrum's prefix, its result, and the Jacobian of `result` with respect to its quantities."""
    if not isinstance(result, JointResult):
        yield "", result, np.eye(len(result.names))
        return
    for name, part in result.parts.items():
        indices = [result.names.index(f"{name}.{parameter}") for parameter in part.names]
        yield f"{name}.", part, result.joint.gradient[:, indices]


def get_first_correlators(result: Result) -> list[Correlator]:
    """Return the first correlator of each spectrum of `result`. The others have the same configurations."""
    return [part.linearization.ensemble.measurements.correlators[0] for _, part, _ in _iter_spectra(result)]


def get_all_correlators(result: Result) -> list[Correlator]:
    return [c for _, part, _ in _iter_spectra(result) for c in part.linearization.ensemble.measurements.correlators]


def _iter_fits(result: Fit | Average) -> Iterator[tuple[ErrorPropagation, int, Floats]]:
    """Yield each fit's propagation, its window index, and the matrix that weights its quantities in `result`."""
    if isinstance(result, Fit):
        yield result.propagation, 0, np.eye(len(result.names))
        return
    scan, weights = result.mixture.scan, result.mixture.conditional_weights
    for m in np.flatnonzero(weights.max(axis=1) > MIN_MODEL_WEIGHT):
        solution, window = scan.locations[m]
        indices = [scan.names.index(name) for name in scan.propagations[solution].quantities.names]
        yield scan.propagations[solution], window, np.diag(weights[m])[:, indices]


def iter_mean_jacobians(result: LinearizedResult) -> Iterator[GvarJacobian]:
    for _, part, gradient in _iter_spectra(result):
        for channel, correlator in enumerate(part.linearization.ensemble.measurements.correlators):
            if correlator.samples is None:
                jacobian = gradient @ np.nan_to_num(part.linearization.compute_mean_jacobian(channel))
                yield GvarJacobian(jacobian, shared_gvars.get_mean_gvars(correlator))


def iter_prior_jacobians(result: LinearizedResult, variables: PriorVariables) -> Iterator[GvarJacobian]:
    """Yield the Jacobian for `variables`. Parameters that fall back on one gvar use independent copies of it."""
    if not variables:
        return
    keys, prior_keys, spectra = list(variables), {prior_key for prior_key, _ in variables}, list(_iter_spectra(result))
    jacobian = np.zeros((len(result.names), len(keys)))
    for prefix, part, gradient in spectra:
        for propagation, window, weights in _iter_fits(part):
            problem = propagation.solution.problem
            parameters, priors = problem.parameters, problem.model.priors
            block = gradient @ weights @ np.nan_to_num(propagation.prior_response[window]) @ parameters.whitening_matrix
            used = [(str(priors.resolve_key(p.prior_key)), p.state) for p in parameters.quantities]
            counts = Counter(used)
            for (prior_key, state), column in zip(used, (block * parameters.width).T):
                is_common = len(spectra) == 1 and prefix + prior_key not in prior_keys
                key = prior_key if is_common else prefix + prior_key, state
                if counts[prior_key, state] == 1 and key in variables:
                    jacobian[:, keys.index(key)] += column / variables[key].sdev
    yield GvarJacobian(jacobian, np.array(list(variables.values()), object))


def iter_input_jacobians(result: LinearizedResult, variables: Mapping[str, Any]) -> Iterator[GvarJacobian]:
    """Yield the Jacobian for each input. Inputs that are not in `variables` are identified by name and text."""
    if not (inputs := DerivedFormulas.from_settings(result.analysis).inputs):
        return
    if isinstance(result, JointResult):
        shifts = result.joint.input_shifts
    else:
        terms = [weights @ np.nan_to_num(p.input_response[window]) for p, window, weights in _iter_fits(result)]
        shifts = np.sum(terms, axis=0)
    for (name, text), shift in zip(inputs, shifts.T):
        variable: Any = variables.get(name)
        if not gvars.is_gvar(variable):
            variable = shared_gvars.get_named_noises([(name, text)], "inputs")[0]
        if variable.sdev:
            yield GvarJacobian(shift[:, None] / variable.sdev, np.array([variable], object))
