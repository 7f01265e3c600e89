"""The joint covariance of separately fitted spectra, and of quantities that are derived from several."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy.linalg import block_diag

from corecalc.data.autocorrelation import build_uniform_positions, estimate_column_two_tau
from corecalc.data.fluctuations import Loadings
from corecalc.inference.fitting.result import Result
from corecalc.inference.fitting.solution import Gaussian
from corecalc.inference.models.derived import DerivedFormulas
from corecalc.inference.models.parameters import Parameter, Role
from corecalc.runtime import gvars
from corecalc.runtime.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class JointFluctuations:
    """The Fluctuations of several spectra. They share configurations and external errors, but not priors or models."""

    parts: Mapping[str, Result]
    formulas: DerivedFormulas

    @cached_property
    def _parameters(self) -> list[Parameter]:
        """The parameters of all spectra, named as in etab.E0."""
        return [p._replace(name=f"{name}.{p.name}", spectrum=name) for name, r in self.parts.items() for p in r.listed]

    @cached_property
    def parameter_names(self) -> list[str]:
        return [parameter.name for parameter in self._parameters]

    @cached_property
    def _mean(self) -> Floats:
        return np.concatenate([part.estimate.mean for part in self.parts.values()])

    @cached_property
    def quantities(self) -> tuple[Parameter, ...]:
        derived = self.formulas.evaluate_derived(self.parameter_names, self._mean)
        return (*self._parameters, *(Parameter(name, Role.DERIVED) for name in derived))

    @cached_property
    def gradient(self) -> Floats:
        """(quantities, parameters): the derivatives with respect to the spectra's parameters."""
        scale = np.nan_to_num(np.concatenate([part.estimate.sdev for part in self.parts.values()])) + 1e-300
        jacobian = self.formulas.compute_derivatives(self.parameter_names, self._mean, np.diag(scale)) / scale
        return np.vstack([np.eye(len(scale)), np.nan_to_num(jacobian[len(scale) :])])

    @cached_property
    def _labels(self) -> Ints:
        by_part = [part.linearization.loadings.labels for part in self.parts.values()]
        are_equal = all(np.array_equal(labels, by_part[0]) for labels in by_part)
        return by_part[0] if are_equal else reduce(np.union1d, by_part)

    def _align_to_labels(self, part: Result, matrix: Floats) -> Floats:
        """Extend the columns of `matrix` to all configurations, with zeros where `part` was not measured."""
        return part.linearization.loadings._replace(matrix=matrix).align_to_labels(self._labels)

    @cached_property
    def values(self) -> Floats:
        """(configurations, quantities), as in Fluctuations."""
        count, pairs = len(self._labels), ((part, part.linearization.values) for part in self.parts.values())
        return (self.gradient @ np.vstack([self._align_to_labels(p, v.T) * count / max(len(v), 1) for p, v in pairs])).T

    @cached_property
    def _loadings_and_two_tau(self) -> tuple[Floats, Floats]:
        """The loadings, and 2τ_int by quantity."""
        parts, gradient = list(self.parts.values()), self.gradient
        stacked = np.vstack([self._align_to_labels(part, part.linearization.loadings.matrix) for part in parts])
        factors = np.nan_to_num(2 * np.concatenate([part.linearization.tau_int for part in parts]), nan=1)
        loadings, naive = gradient @ stacked, gradient @ (stacked / np.sqrt(factors + 1e-300)[:, None])
        two_tau = np.sum(loadings**2, axis=1) / (np.sum(naive**2, axis=1) + 1e-300)
        # Slow modes that two spectra share cancel in their difference, so its autocorrelation is measured again.
        spectra = np.array([parameter.spectrum for parameter in self._parameters])
        mixed = np.flatnonzero([len(set(spectra[row != 0])) > 1 for row in gradient])
        ensembles = [part.linearization.ensemble for part in parts]
        if len(mixed) and all(ensemble.gamma_method for ensemble in ensembles):
            positions = ensembles[0].measurements.correlators[0].positions
            positions = positions if len(positions) == len(self._labels) else build_uniform_positions(len(self._labels))
            two_tau[mixed] = estimate_column_two_tau(naive[mixed].T, positions, np.maximum(two_tau[mixed], 1))
            loadings[mixed] = naive[mixed] * np.sqrt(two_tau[mixed])[:, None]
        return loadings, two_tau

    @property
    def loadings(self) -> Loadings:
        return Loadings(self._labels, self._loadings_and_two_tau[0])

    @property
    def tau_int(self) -> Floats:
        return self._loadings_and_two_tau[1] / 2 if len(self._labels) else np.full(len(self.quantities), np.nan)

    @cached_property
    def external_errors(self) -> dict[str, Floats]:
        """(quantities, modes) for each error source outside the ensemble. Sources with equal names are identical."""
        parts = [(len(part.names), part.linearization.external_errors) for part in self.parts.values()]
        modes = {name: shift.shape[1] for _, errors in parts for name, shift in errors.items()}
        return {
            name: self.gradient @ np.vstack([errors.get(name, np.zeros((size, count))) for size, errors in parts])
            for name, count in modes.items()
        }

    def get_model_loadings(self) -> Loadings:
        """Return the loadings of the model choice. Shared noise makes spectra prefer equal windows and shift alike."""
        by_part = []
        for part in self.parts.values():
            getter = part.linearization.get_model_loadings
            by_part.append(getter() if getter else Loadings(np.zeros(0, int), np.zeros((len(part.names), 0))))
        labels = reduce(np.union1d, (loadings.labels for loadings in by_part))
        return Loadings(labels, self.gradient @ np.vstack([loadings.align_to_labels(labels) for loadings in by_part]))

    @cached_property
    def _gvar_covariance(self) -> Floats:
        """The covariance of the spectra's parameters that is due to gvar data."""
        blocks, variables = zip(*(part.linearization.gvar_jacobian for part in self.parts.values()))
        if not len(flat := np.concatenate(variables)):
            return np.zeros((len(self._parameters),) * 2)
        matrix = np.nan_to_num(block_diag(*blocks))
        return matrix @ gvars.get_moments(flat)[1] @ matrix.T

    @cached_property
    def input_shifts(self) -> Floats:
        """(quantities, inputs): the shift when each input moves by one sdev."""
        return np.nan_to_num(self.formulas.compute_input_shifts(self.parameter_names, self._mean))

    @cached_property
    def _covariance_by_source(self) -> dict[str, Floats]:
        """The terms of the total covariance."""
        sources = {"statistics": self._loadings_and_two_tau[0] @ self._loadings_and_two_tau[0].T}
        sources["statistics"] += self.gradient @ self._gvar_covariance @ self.gradient.T
        sources |= {f"outside: {name}": shift @ shift.T for name, shift in self.external_errors.items()}
        if (choice := self.get_model_loadings().matrix).size:
            sources["choice of model"] = choice @ choice.T
        for name, part in self.parts.items():
            linear = part.linearization
            models = [linear.get_model_loadings().matrix] if linear.get_model_loadings else []
            shared = np.nan_to_num(np.hstack([linear.loadings.matrix, *models, *linear.external_errors.values()]))
            mask = np.array([parameter.spectrum == name for parameter in self._parameters])
            gvar_covariance = self._gvar_covariance[np.ix_(mask, mask)]
            residual = np.nan_to_num(part.estimate.covariance) - shared @ shared.T - gvar_covariance
            blocks = [residual if other is part else np.zeros((len(other.names),) * 2) for other in self.parts.values()]
            label = "priors" if len(self._labels) else "errors"
            sources[f"{label} of {name}"] = self.gradient @ block_diag(*blocks) @ self.gradient.T
        shifts = zip(self.formulas.inputs, self.input_shifts.T)
        return sources | {f"input {name}": np.outer(shift, shift) for (name, _), shift in shifts}

    @cached_property
    def estimate(self) -> Gaussian:
        mean = self.formulas.append_derived(self.parameter_names, self._mean)
        return Gaussian(mean, np.sum(list(self._covariance_by_source.values()), axis=0))

    def propagate_minimum(self, values: Floats) -> Floats:
        """Return for each quantity the minimum of `values` over the parameters that it depends on, capped at 1."""
        return np.min(np.where(self.gradient != 0, values, 1), axis=1)

    @property
    def budget(self) -> dict[str, Floats]:
        """Each source's contribution to the sdev of each quantity."""
        return {source: np.sqrt(np.maximum(np.diag(part), 0)) for source, part in self._covariance_by_source.items()}
