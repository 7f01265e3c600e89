"""The results of an analysis of several spectra."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from corecalc.analysis.checks.production.report import Report
from corecalc.analysis.spectra.joint import JointFluctuations
from corecalc.inference.averaging.average import Average
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.result import Draws, Replicas, Result
from corecalc.inference.fitting.sampler import Chains
from corecalc.inference.fitting.solution import Gaussian
from corecalc.inference.models.parameters import Role
from corecalc.runtime.arrays import Floats

_JOINT_JSON_KEYS = ("params", "tau_int", "budget", "formula", "warnings", "analysis", "models", "checks")
MAX_DETAILED_SPECTRA = 3  # beyond this, a summary has one line for each spectrum


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class JointResult(Result):
    """The correlated results of several spectra, whose parameters are named as in etab.E0: a Result.

    Attributes:
        parts: By name, the result of each spectrum.
        budget: Each source's contribution to the sdev of each quantity.
    """

    parts: Mapping[str, Result]
    joint: JointFluctuations

    @property
    def estimate(self) -> Gaussian:
        return self.joint.estimate

    @property
    def budget(self) -> dict[str, Floats]:
        return self.joint.budget

    @property
    def headline(self) -> str:
        """The first derived quantity, or else the first spectrum's headline."""
        name, first = next(iter(self.parts.items()))
        return next((p.name for p in self.listed if p.role is Role.DERIVED), f"{name}.{first.headline}")

    @property
    def formula(self) -> list[str]:
        return [f"{name}: {line}" for name, part in self.parts.items() for line in part.formula]

    @property
    def has_many_spectra(self) -> bool:
        return len(self.parts) > MAX_DETAILED_SPECTRA

    @property
    def passed(self) -> bool:
        """Whether no check of any spectrum failed."""
        return all(part.passed for part in self.parts.values() if isinstance(part, Report))

    @property
    def converged(self) -> bool:
        """Whether the chains of every spectrum converged."""
        return all(part.converged for part in self.parts.values() if isinstance(part, Chains))

    def _get_summary_fields(self) -> dict[str, Any]:
        parts = {name: part.to_dict() for name, part in self.parts.items()}
        summary: dict[str, Any] = {"budget": self._serialize_budget(self.budget)}
        for key in ("models", "checks"):
            if entries := [{"spectrum": name, **row} for name, part in parts.items() for row in part.get(key, ())]:
                summary[key] = entries
        if fits := [part for part in self.parts.values() if isinstance(part, Fit)]:
            summary |= {key: sum(getattr(fit, key) for fit in fits) for key in ("chi2", "dof", "logGBF")}
            summary["Q"] = min(fit.Q for fit in fits)
        if chains := [part for part in self.parts.values() if isinstance(part, Chains)]:
            summary |= {"converged": self.converged, "steps": sum(part.steps for part in chains)}
            summary |= {"ess_min": min(c.ess_min for c in chains), "rhat_max": max(c.rhat_max for c in chains)}
        spectra = {name: {k: v for k, v in part.items() if k not in _JOINT_JSON_KEYS} for name, part in parts.items()}
        return summary | {"spectra": spectra}

    def _get_parameter_fields(self) -> dict[str, Floats]:
        averages = [part for part in self.parts.values() if isinstance(part, Average)]
        if not averages:
            return {}
        model = self.budget["choice of model"]
        statistical = np.sqrt(np.maximum(self.estimate.sdev**2 - model**2, 0))
        fractions = self.joint.propagate_minimum(np.concatenate([part.mixture.weight_fraction for part in averages]))
        return {"sdev_stat": statistical, "sdev_model": model, "share": fractions}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class JointDraws(Draws, JointResult):
    variance_scale: float = 1.0

    @property
    def variance_factor(self) -> float:
        return self.variance_scale

    def _get_parameter_fields(self) -> dict[str, Floats]:
        return super()._get_parameter_fields() if self.variance_scale == 1 else {}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class JointReplicas(Replicas, JointDraws):
    def _get_summary_fields(self) -> dict[str, Any]:
        return {"replicas": self.replicas, "dropped": self.dropped, **super()._get_summary_fields()}
