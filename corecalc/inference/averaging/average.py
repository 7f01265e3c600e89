"""The model average."""

import zlib
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from corecalc.config import AverageSettings
from corecalc.data.fluctuations import Fluctuations, Loadings
from corecalc.errors import InputError
from corecalc.inference.averaging.criteria import compute_ic, compute_weights
from corecalc.inference.averaging.scan import Scan
from corecalc.inference.averaging.screening import screen_models
from corecalc.inference.fitting.candidate import Candidate
from corecalc.inference.fitting.result import Result
from corecalc.inference.fitting.solution import Gaussian
from corecalc.runtime.arrays import Bools, Floats


@dataclass(frozen=True, eq=False)
class WeightedScan:
    """The models of a scan under one criterion."""

    scan: Scan
    ic: Floats  # infinite for an excluded model
    exclusion_reasons: np.ndarray  # by model; "" for an included one

    @classmethod
    def from_scan(cls, scan: Scan, settings: AverageSettings) -> WeightedScan:
        reasons = screen_models(scan, settings.exclude)
        values = np.where(reasons == "", compute_ic(scan, settings.criterion, settings.full_bias), np.inf)
        if not np.isfinite(values).any():
            message = "No model is left to average. Exclude fewer models, or move the priors closer to the data."
            raise InputError("empty-scan", message, setting="average.exclude")
        return cls(scan, values, reasons)

    @cached_property
    def weights(self) -> Floats:
        return compute_weights(self.ic)

    @property
    def included_count(self) -> int:
        return int(np.isfinite(self.ic).sum())

    @cached_property
    def unscreened(self) -> WeightedScan:
        """The same scan under AIC, with no model excluded."""
        values = compute_ic(self.scan, "AIC")
        same = np.array_equal(values, self.ic)
        return self if same else WeightedScan(self.scan, values, np.full(len(values), "", object))

    @property
    def best_index(self) -> int:
        return int(np.argmin(self.ic))

    @cached_property
    def best_candidate(self) -> Candidate:
        return self.scan.get_candidate(self.best_index)

    @property
    def primary_index(self) -> int:
        """The index of the primary quantity in `scan.names`."""
        return self.scan.parameters.index(self.best_candidate.model.primary)

    @cached_property
    def is_defined(self) -> Bools:
        """(models, names): whether each model has each quantity."""
        return np.isfinite(self.scan.estimates.mean)

    @cached_property
    def conditional_weights(self) -> Floats:
        """The weights (models, names), normalised over the models that define each quantity."""
        return compute_weights(np.where(self.is_defined, self.ic[:, None], np.inf))

    @cached_property
    def weight_fraction(self) -> Floats:
        """The total weight of the models that define each quantity."""
        return np.minimum(self.weights @ self.is_defined, 1)

    @cached_property
    def _model_loadings(self) -> Loadings:
        """The model spread as one unit noise per model, which is shared between averages that contain that model."""
        mean = np.nan_to_num(self.scan.estimates.mean - self.base_estimate.mean)
        indices = np.flatnonzero(self.conditional_weights.max(axis=1) > 0)
        labels = [-1 - zlib.crc32(self.scan.get_candidate(m).label.encode()) for m in indices.tolist()]
        return Loadings(np.array(labels, int), (np.sqrt(self.conditional_weights) * mean)[indices].T)

    @cached_property
    def fluctuations(self) -> Fluctuations:
        get_loadings = partial(getattr, self, "_model_loadings")  # a lambda cannot be pickled
        return replace(self.scan.compute_fluctuations(self.conditional_weights), get_model_loadings=get_loadings)

    @cached_property
    def estimates(self) -> Gaussian:
        """Each model's result, with the autocorrelation that each quantity has in the average."""
        mean, covariance = self.scan.estimates
        defined = self.is_defined[:, None] & self.is_defined[:, :, None]
        return Gaussian(mean, self.fluctuations.correct_covariance(covariance, self.scan.prior_covariance) * defined)

    def _decompose_covariance(self, estimates: Gaussian) -> tuple[Gaussian, Gaussian]:
        sqrt_weights = np.sqrt(self.conditional_weights)
        mean = np.sum(self.conditional_weights * np.nan_to_num(estimates.mean), axis=0)
        mean[~self.conditional_weights.any(axis=0)] = np.nan
        offsets = sqrt_weights * np.nan_to_num(estimates.mean - mean)
        statistical = np.einsum("mi,mij,mj->ij", sqrt_weights, estimates.covariance, sqrt_weights)
        return Gaussian(mean, statistical), Gaussian(mean, offsets.T @ offsets)

    @cached_property
    def error_components(self) -> tuple[Gaussian, Gaussian]:
        """The statistical part, Σ w σ², and the model part, Σ w μ² − (Σ w μ)²."""
        return self._decompose_covariance(self.estimates)

    @cached_property
    def base_estimate(self) -> Gaussian:
        """The estimate without the per-quantity autocorrelation correction and without external errors."""
        statistical, model = self._decompose_covariance(self.scan.estimates)
        return Gaussian(model.mean, statistical.covariance + model.covariance)

    @cached_property
    def estimate(self) -> Gaussian:
        statistical, model = self.error_components
        return Gaussian(model.mean, statistical.covariance + model.covariance)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Average(Result):
    """The weighted average over windows and models: a Result.

    Attributes:
        models: One dict for each model, with its window, χ², weight and parameters.
        mixture: The same as arrays, with the statistical and the model part of the error.
    """

    mixture: WeightedScan

    @property
    def estimate(self) -> Gaussian:
        return self.mixture.estimate

    def plain_aic(self, name: str) -> tuple[float, float]:
        """Return the mean and sdev of the quantity `name` in the AIC average over all models, with no screening."""
        estimate, i = self.mixture.unscreened.estimate, self.names.index(name)
        return float(estimate.mean[i]), float(estimate.sdev[i])

    @property
    def models(self) -> list[dict[str, Any]]:
        """One row per model, as in the JSON."""
        scan, estimates, rows = self.mixture.scan, self.mixture.estimates, []
        columns = {name: scan.get_field(name).tolist() for name in ("chi2", "dof", "Q", "logGBF")}
        columns["weight"] = self.mixture.weights.tolist()
        results = zip(scan.candidates, estimates.mean.tolist(), estimates.sdev.tolist(), self.mixture.exclusion_reasons)
        for i, (candidate, means, sdevs, reason) in enumerate(results):
            row = candidate.model.to_dict(candidate.window) | candidate.cuts | {n: c[i] for n, c in columns.items()}
            row["params"] = {n: {"mean": m, "sdev": s} for n, m, s in zip(self.names, means, sdevs) if m == m}
            rows.append(row | {"left_out": reason} if reason else row)
        return rows

    def _get_parameter_fields(self) -> dict[str, Floats]:
        statistical, model = self.mixture.error_components
        return {"sdev_stat": statistical.sdev, "sdev_model": model.sdev, "share": self.mixture.weight_fraction}

    def _get_summary_fields(self) -> dict[str, Any]:
        unscreened = {name: dict(zip(("mean", "sdev"), self.plain_aic(name))) for name in self.ordered_names}
        return {"models": self.models, "models_with_weight": self.mixture.included_count, "plain_aic": unscreened}
