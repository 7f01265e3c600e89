"""Information criteria. A model's weight is proportional to exp(−IC/2)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from corecalc.errors import InputError
from corecalc.inference.averaging.scan import Scan
from corecalc.inference.fitting.curvature import Curvature
from corecalc.runtime.arrays import Floats

MAX_CORRECTED_DELTA_IC = 60  # beyond this ΔIC, a model has no weight, so its correction is skipped


def _compute_sample_derivatives(curvature: Curvature) -> tuple[Floats, Floats]:
    """Return each sample's whitened residual over √N, and the gradient gᵢ of its χ², at `curvature`'s minimum."""
    points = curvature.problem.points
    if points.ensemble.samples is None:
        message = "PPIC and the full bias term need samples, but this file holds means. Use AIC, BAIC or BPIC."
        raise InputError("needs-samples", message, setting="average.criterion")
    deviations = points.ensemble.deviations[:, points.columns[: curvature.point_count]]
    residuals = (curvature.residual - deviations @ curvature.whitening.T) / len(deviations)
    return residuals, 2 * residuals @ curvature.jacobian.T


def _compute_bpic_correction(curvature: Curvature) -> float:
    """Return −½ tr(H̃Σ) + ½ g̃·v from `curvature`, or 0 if that exceeds the prior χ² that it expands."""
    correction = -np.trace(curvature.sigma) + curvature.pull @ curvature.skew
    return float(correction) if abs(correction) <= curvature.pull @ curvature.pull else 0.0


def _compute_ppic_correction(curvature: Curvature) -> float:
    """Return −2 Σ log(1 + sᵢ) from `curvature`, with sᵢ = ⅛ gᵢ·Σ·gᵢ − ¼ tr(HᵢΣ) + ¼ gᵢ·v."""
    (residuals, g), sigma = _compute_sample_derivatives(curvature), curvature.sigma
    common = np.sum(curvature.jacobian * (sigma @ curvature.jacobian)) / len(g)
    traces = 2 * (common + residuals @ np.einsum("bci,bc->i", curvature.second_derivatives, sigma))
    s = np.sum(g @ sigma * g, axis=1) / 8 - traces / 4 + g @ curvature.skew / 4
    return float(-2 * np.sum(np.log1p(np.where(np.abs(s) < 1, s, 0))))


def _compute_full_bias(curvature: Curvature) -> float:
    """Return 2 tr(J⁻¹I) − 2k from `curvature`."""
    g = _compute_sample_derivatives(curvature)[1]
    g = g + 2 * curvature.pull / len(g)
    bias = 2 * np.sum(g @ curvature.sigma * g) * len(g) / (4 * (len(g) - 1))
    return float(bias - 2 * len(curvature.x)) if np.isfinite(bias) else 0.0


class Criterion(NamedTuple):
    """IC = χ²_data + prior · χ²_prior + penalty · (k + N_cut) + correction."""

    prior: int
    penalty: int
    correction: Callable[[Curvature], float] | None = None


CRITERIA = {
    "AIC": Criterion(1, 2),
    "BAIC": Criterion(0, 2),
    "BPIC": Criterion(0, 3, _compute_bpic_correction),
    "PPIC": Criterion(0, 2, _compute_ppic_correction),
}


def compute_uncorrected_ic(scan: Scan, formula: Criterion) -> Floats:
    penalty_count = scan.gather_values([len(s.problem.parameters) + len(scan.columns) - s.dof for s in scan.solutions])
    values = scan.get_field("chi2_data") * scan.get_field("deflation") + formula.penalty * penalty_count
    return np.nan_to_num(values + formula.prior * scan.get_field("chi2_prior"), nan=np.inf, posinf=np.inf)


def compute_ic(scan: Scan, criterion: str, full_bias: bool = False) -> Floats:
    """Return the value of `criterion` for each model of `scan`."""
    if criterion == "logGBF":
        if len(set(zip(*scan.window_bounds))) > 1:
            cause = "logGBF compares only models of the same data, but these have different windows."
            remedy = "Use AIC, or narrow the ranges of tmin and tmax to one window."
            raise InputError("inapplicable", f"{cause} {remedy}", setting="average.criterion")
        return -2 * scan.get_field("logGBF")
    formula = CRITERIA[criterion]
    values = compute_uncorrected_ic(scan, formula)
    corrections = [c for c in (formula.correction, full_bias and _compute_full_bias) if c]
    with np.errstate(all="ignore"):
        for m in np.flatnonzero(values < values.min() + MAX_CORRECTED_DELTA_IC) if corrections else ():
            solution, w = scan.locations[m]
            curvature = Curvature(solution.problem, solution.x_unscaled[w], solution.point_counts[w])
            values[m] += sum(correction(curvature) for correction in corrections)
    return values


def compute_weights(ic: Floats, axis: int = 0) -> Floats:
    """Return weights normalised along `axis`. An infinite `ic` has weight zero, even if all are infinite."""
    with np.errstate(invalid="ignore"):
        weights = np.nan_to_num(np.exp((ic.min(axis=axis, keepdims=True) - ic) / 2))
    return weights / np.maximum(weights.sum(axis=axis, keepdims=True), 1)
