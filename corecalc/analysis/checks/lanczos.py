"""The Lanczos estimate as a result, and its comparison with a fitted one."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from corecalc.config import Analysis
from corecalc.errors import Diagnostic, Fix
from corecalc.inference.estimators.lanczos import LanczosRecursion, LanczosStep
from corecalc.inference.fitting.result import Result, to_json_compatible
from corecalc.runtime import gvars

ENERGY_NAME = "E0"
MAX_CORRELATION = 0.8  # the bootstrap estimate is noisy, and the error of a difference vanishes as it approaches 1
IGNORED_CONSTANT_WARNING = Diagnostic(
    "constant",
    t"The data hint at a constant, which would make this too low. To allow for one, set {Fix('model.constant', True)}.",
)


class EnergyDifference(NamedTuple):
    """The difference between a fitted energy and the Lanczos estimate."""

    name: str  # the energy's name in the fit
    pull: float
    correlation: float


@dataclass(frozen=True, eq=False, repr=False)
class Lanczos:
    """What `lanczos` returns: the ground state's energy, with no priors and no window.

    Attributes:
        params: E0, as a gvar. It is independent of other results' gvars.
        steps: The `step`, `mean` and `sdev` after each step. NaN where no state was found.
        converged: Whether the last steps agree with those before them.
        warnings: Caveats on the estimate, each with a `code` and a `message`.
        analysis: The settings, with the choices that were made about the data.
    """

    recursion: LanczosRecursion
    analysis: Analysis
    diagnostics: tuple[Diagnostic, ...]

    @property
    def steps(self) -> list[LanczosStep]:
        return self.recursion.steps

    @property
    def converged(self) -> bool:
        return self.recursion.converged

    @cached_property
    def params(self) -> dict[str, Any]:
        mean, sdev = self.recursion.value
        return gvars.create_correlated([ENERGY_NAME], np.array([mean]), np.array([[sdev**2]]))

    def value(self, name: str = ENERGY_NAME) -> tuple[float, float]:
        """Return the mean and sdev of `name`, which must be E0."""
        return {ENERGY_NAME: self.recursion.value}[name]

    def text(self, name: str = ENERGY_NAME) -> str:
        """Return the value of `name` formatted as in 0.29351(42)."""
        return gvars.format_gvar(*self.value(name))

    @property
    def convergence_message(self) -> str:
        """The reason for non-convergence, or "" if converged."""
        drift = self.recursion.drift
        if self.converged:
            return ""
        if not math.isfinite(drift):
            return "Lanczos has not converged: only its last steps find a state."
        direction = "fall" if drift > 0 else "rise"
        return f"Lanczos has not converged: its last steps still {direction} by {abs(drift):.1f}σ."

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        if self.converged:
            return self.diagnostics
        return (*self.diagnostics, Diagnostic("not-converged", f"{self.convergence_message} Do not quote it."))

    @property
    def treatment(self) -> str:
        recursion = self.recursion
        block = f" in blocks of {recursion.operator_count}" if recursion.operator_count > 1 else ""
        stride = f", {recursion.stride} times to a step" if recursion.stride > 1 else ""
        pooled_count, step_count = recursion.pooled_count, len(self.steps)
        steps = f"the last {pooled_count} of {step_count} steps" if pooled_count > 1 else f"step {step_count}"
        return f"Lanczos{block}{stride}: the median at {steps}, with its error from a nested bootstrap"

    def compare_with(self, result: Result) -> EnergyDifference:
        """Return the difference from the energy of `result`. Only their statistical errors are correlated.

        If Lanczos has not converged, its remaining drift is added in quadrature to the error.
        """
        name = result.candidate.model.get_channel_primary(self.recursion.channel).name
        (mean, sdev), (energy, energy_sdev) = result.value(name), self.value()
        gradient = result.linearization.jacobian[result.names.index(name)]
        correlation, statistical_sdev = self.recursion.compute_correlation(gradient)
        correlation = min(correlation * min(1, statistical_sdev / sdev), MAX_CORRELATION)
        drift = 0 if self.converged else np.nan_to_num(self.recursion.drift) * energy_sdev
        variance = sdev**2 + energy_sdev**2 - 2 * correlation * sdev * energy_sdev + drift**2
        return EnergyDifference(name, abs(mean - energy) / math.sqrt(variance), correlation)

    def to_dict(self) -> dict[str, Any]:
        """Return the result as the command prints it with --json."""
        fields = {
            "params": {ENERGY_NAME: dict(zip(("mean", "sdev"), self.value()))},
            "steps": [step._asdict() for step in self.steps],
            "converged": self.converged,
            "treatment": self.treatment,
            "warnings": [warning.to_dict() for warning in self.warnings],
            "analysis": self.analysis.to_dict(),
        }
        return to_json_compatible(fields)

    def __repr__(self) -> str:
        return f"Lanczos({ENERGY_NAME} = {self.text()}{'' if self.converged else ', not converged'})"
