"""The parameters of one model: their names, priors and order, and the map from fitted x to values."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np

from corecalc.errors import InputError
from corecalc.inference.kernels.objective import Precision
from corecalc.inference.models.priors import Prior, Priors
from corecalc.runtime.arrays import Bools, Floats, Ints
from corecalc.runtime.text import format_list

SINGULAR_TOLERANCE = 1e-10  # below this eigenvalue of the prior correlation matrix, rounding affects the prior χ²


class Role(Enum):
    ENERGY = auto()  # fitted as the gap above the previous state, and reported as the sum of the gaps
    AMPLITUDE = auto()  # a state's overlap with one operator, which enters squared or multiplied by another
    PRODUCT = auto()  # a product of two amplitudes, fitted as one number of either sign
    COEFFICIENT = auto()  # any other linear parameter, such as a constant
    DERIVED = auto()


class Parameter(NamedTuple):
    """A quantity that a result reports. Use `role` and `state` rather than parsing `name`."""

    name: str
    role: Role
    prior_name: str = ""
    prior_key: str = ""  # the key in the [prior] table, such as a_l or dE
    state: int = 0
    tower: str | None = None  # the tower of its state, if any; each energy in a tower builds on the previous one
    spectrum: str = ""
    is_prediction: bool = False
    endpoints: tuple[tuple[str, str | None, int], ...] = ()  # a matrix element's initial and final `level`

    @property
    def level(self) -> tuple[str, str | None, int]:
        """The identifier of the parameter's state."""
        return self.spectrum, self.tower, self.state

    @property
    def is_target(self) -> bool:
        """Whether it takes precedence over the energies: a prediction, or a ground-state matrix element."""
        return self.is_prediction or (bool(self.endpoints) and not self.state)

    @property
    def is_energy(self) -> bool:
        return self.role is Role.ENERGY


def sort_display_names(parameters: Sequence[Parameter], spare: Container[str] = ()) -> list[str]:
    """Return the names of `parameters` in the order: targets, energies, others, derived quantities, and `spare`."""
    ordered = sorted(
        parameters, key=lambda p: (p.name in spare, not p.is_target, p.role is Role.DERIVED, not p.is_energy)
    )
    return [parameter.name for parameter in ordered]


def _build_prior_correlation(parameters: Sequence[Parameter], priors: Sequence[Prior]) -> Floats | None:
    if not (modes := max(len(prior.loadings) for prior in priors)):
        return None
    rows = np.array([np.pad(prior.loadings, (0, modes - len(prior.loadings))) for prior in priors])
    correlation = rows @ rows.T
    np.fill_diagonal(correlation, 1)
    values, vectors = np.linalg.eigh(correlation)
    if values[0] < SINGULAR_TOLERANCE:
        names = format_list(p.prior_name for p, v in zip(parameters, vectors[:, 0]) if v**2 > SINGULAR_TOLERANCE)
        cause = f"The priors of {names} are fully correlated, so one is determined by the others."
        raise InputError("bad-prior", f"{cause} Give each parameter a separate prior under its name.", setting="prior")
    return correlation


@dataclass(frozen=True, eq=False)
class Parameters:
    """A model's parameters, energies last, with their Gaussian priors in the fitted x."""

    quantities: tuple[Parameter, ...]
    priors: tuple[Prior, ...]
    centre: Floats
    width: Floats
    is_log: Bools  # whether x is the logarithm of the parameter
    correlation: Floats | None = None  # the prior correlation matrix in x, or None for independent priors
    predictions: tuple[tuple[str, str], ...] = ()  # (name, expression) of each quantity that the model derives
    even_indices: tuple[int, ...] = ()  # the parameters whose sign does not affect the formula

    @classmethod
    def from_priors(cls, quantities: Sequence[Parameter], table: Priors) -> Parameters:
        priors = tuple(table.get_prior(p.prior_key, p.state) for p in quantities)
        centre, width = np.array([prior.to_gaussian(p.prior_key) for p, prior in zip(quantities, priors)]).T.copy()
        is_log = np.array([prior.lognormal for prior in priors])
        return cls(tuple(quantities), priors, centre, width, is_log, _build_prior_correlation(quantities, priors))

    def __len__(self) -> int:
        return len(self.quantities)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.quantities)

    @cached_property
    def index(self) -> dict[Parameter, int]:
        return {parameter: a for a, parameter in enumerate(self.quantities)}

    def _compute_correlation_power(self, power: float) -> Floats:
        """Return the correlation matrix raised to `power`. A symmetric root keeps each mode closest to one prior."""
        if self.correlation is None:
            return np.eye(len(self))
        values, vectors = np.linalg.eigh(self.correlation)
        return vectors * values**power @ vectors.T

    @cached_property
    def covariance_sqrt(self) -> Floats:
        """The matrix L for which the prior covariance is L Lᵀ."""
        return self.width[:, None] * self._compute_correlation_power(0.5)

    @cached_property
    def whitening_matrix(self) -> Floats:
        """The inverse of `covariance_sqrt`."""
        return self._compute_correlation_power(-0.5) / self.width

    @cached_property
    def log_volume(self) -> float:
        """log det `covariance_sqrt`."""
        half_log_det = 0 if self.correlation is None else np.linalg.slogdet(self.correlation)[1] / 2
        return float(np.sum(np.log(self.width)) + half_log_det)

    @cached_property
    def inverse_covariance(self) -> Floats:
        return self.whitening_matrix.T @ self.whitening_matrix

    @cached_property
    def precision(self) -> Floats:
        """The inverse variance of each prior, ignoring correlations."""
        return self.width**-2

    @cached_property
    def joint_precision(self) -> Precision:
        """`inverse_covariance` in the kernels' format."""
        if self.correlation is None:
            return Precision(self.precision, np.zeros((0, 0)))
        diagonal = self.inverse_covariance.diagonal().copy()
        return Precision(diagonal, self.inverse_covariance - np.diag(diagonal))

    @cached_property
    def amplitude_count(self) -> int:
        return sum(not parameter.is_energy for parameter in self.quantities)

    @cached_property
    def is_stacked(self) -> Bools:
        return np.array([parameter.is_energy and parameter.state > 0 for parameter in self.quantities])

    @cached_property
    def amplitude_indices(self) -> list[Ints]:
        """For each energy, the indices of its amplitudes."""
        states = [parameter.level for parameter in self.quantities]
        amplitudes = states[: self.amplitude_count]
        return [np.flatnonzero([level == state for level in amplitudes]) for state in states[self.amplitude_count :]]

    @cached_property
    def _gap_sum_matrix(self) -> Floats:
        """The matrix that sums gaps to energies."""
        sums = np.eye(len(self))
        for a in np.flatnonzero(self.is_stacked):
            sums[a] += sums[a - 1]
        return sums

    def to_natural(self, x: Floats) -> Floats:
        """Convert `x` to amplitudes and gaps, along the last axis."""
        return np.where(self.is_log, np.exp(np.minimum(x, 700)), x)

    def compute_values(self, x: Floats) -> Floats:
        """Convert `x` to amplitudes and energies, along the last axis."""
        return self.to_natural(x) @ self._gap_sum_matrix.T

    def compute_gradient(self, x: Floats) -> Floats:
        """Return ∂values/∂x at `x`, along the last two axes."""
        return self._gap_sum_matrix * np.where(self.is_log, self.to_natural(x), 1.0)[..., None, :]

    @cached_property
    def sign_groups(self) -> list[Ints]:
        """For each state with an undetermined overall sign, the indices of its amplitudes, then its matrix elements."""
        groups = []
        for energy, indices in zip(self.quantities[self.amplitude_count :], self.amplitude_indices):
            group = [a for a in indices if self.quantities[a].role is Role.AMPLITUDE]
            elements = [a for a, p in enumerate(self.quantities) if p.endpoints.count(energy.level) == 1]
            if group and not self.is_log[group + elements].any():
                groups.append(np.array(group + elements))
        return groups

    def normalize_signs(self, x: Floats) -> Floats:
        """Return `x` with each state's first amplitude positive, where the priors leave that sign free."""
        x = x.copy()
        for group in self.sign_groups:
            cross = 0 if self.correlation is None else np.delete(self.correlation[group], group, 1)
            if not (np.any(np.abs(cross) > SINGULAR_TOLERANCE) or self.centre[group].any()):
                x[..., group] *= np.where(x[..., group[:1]] < 0, -1, 1)
        return x

    def align_signs(self, x: Floats, fit: Floats, sdev: Floats) -> Floats:
        """Return the draws `x` with each state's best-determined amplitude given the sign that it has in `fit`."""
        x = x.copy()
        for a in self.even_indices:
            x[..., a] = np.copysign(x[..., a], fit[a])
        for group in self.sign_groups:
            amplitudes = [a for a in group if not self.quantities[a].endpoints]
            reference = amplitudes[np.argmax(np.abs(fit[amplitudes]) / sdev[amplitudes])]
            x[..., group] *= np.where(x[..., [reference]] * (fit[reference] or 1) < 0, -1, 1)
        return x
