"""Detect underestimated errors from the roughness of the mean: its scatter between neighbouring times."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtr

from corecalc.analysis.autoconfig.formula import FormulaSpec
from corecalc.analysis.autoconfig.three_point import ThreePointFeatures, ThreePointSpec
from corecalc.analysis.autoconfig.trial_fits import fit_largest_model, get_late_window
from corecalc.analysis.autoconfig.two_point import TwoPointFeatures, build_trial_space, refold_channel
from corecalc.analysis.autoconfig.two_point_spec import TwoPointSpec
from corecalc.analysis.validation import MIN_TOP_MODEL_Q, ROUGHNESS_HINT_THRESHOLD
from corecalc.config import DataSettings, ScanSettings
from corecalc.data.covariance_estimators import COVARIANCE_ESTIMATORS
from corecalc.data.curve import Curve
from corecalc.data.ensemble import Ensemble, Window
from corecalc.data.folding import find_mirror_pairs
from corecalc.inference.models.model_space import DataFeatures, ModelSpace, ModelSpec
from corecalc.inference.models.priors import Priors

MIN_TIMES = 6  # for third differences
SUFFICIENT_TIMES = 10  # any further times may be trimmed
MEDIAN_CHI2 = 0.455  # for one degree of freedom
MIN_MIRROR_PAIRS, MIRROR_TOLERANCE = 4, 0.1  # halves are symmetric if their median relative difference is within this


def _compute_residual_roughness(space: ModelSpace, window: Window) -> float:
    """Return the roughness in `window` from third differences of fit residuals, which suppress a smooth misfit."""
    curve = space.ensemble.get_curve(0)
    mask = (curve.times >= window[0]) & (curve.times <= window[1])
    if np.sum(mask) < MIN_TIMES or (fit := fit_largest_model(space, window)) is None:
        return 1.0
    model = fit.problem.with_full_channel(0).evaluate_model(fit.x)[0][0, ::-1]
    residuals = Curve(curve.times, curve.mean - model, curve.covariance).select_times(mask)
    differences = np.diff(np.diag(1 / (residuals.sdev + 1e-300)), 3, axis=0)
    pulls = residuals.apply_matrix(differences, residuals.times[3:], 0).significance
    # The median of few pulls, or of pulls from few samples, can be large by chance.
    correction = (1 + 25 / len(pulls) ** 2) * (1 + 6 / space.ensemble.effective_samples)
    return float(np.median(pulls**2) / MEDIAN_CHI2 / correction)


def _compute_mirror_roughness(curve: Curve) -> float:
    """Return the median χ² between the halves of `curve` if they agree within `MIRROR_TOLERANCE`, or else 0."""
    early, late = find_mirror_pairs(curve.times, int(curve.times[0] + curve.times[-1]) + 1)
    magnitude = np.abs(curve.mean)
    difference = np.abs(magnitude[early] - magnitude[late])
    if len(early) < MIN_MIRROR_PAIRS or np.median(difference / magnitude[early]) > MIRROR_TOLERANCE:
        return 0.0
    return float(np.median(difference**2 / (curve.sdev[early] ** 2 + curve.sdev[late] ** 2 + 1e-300)))


def _compute_channel_roughness(
    ensemble: Ensemble, channel: int, period: int, data: DataSettings, constant: bool
) -> float:
    space = build_trial_space(refold_channel(ensemble, channel, period, data), constant)
    first, last = space.signals[0].tmin, space.signals[0].tmax
    # Excited states and a backward state are worst at the ends, so trim the ends if enough times remain.
    margin = max(0, min((last - first) // 4, (last - first + 1 - SUFFICIENT_TIMES) // (1 if period else 2)))
    window = first + margin, last - (0 if period else margin)
    if (roughness := _compute_residual_roughness(space, window)) < ROUGHNESS_HINT_THRESHOLD:
        return roughness
    # With few samples, thinning may have left that fit too few points. An uncorrelated fit keeps them all.
    uncorrelated = replace(space.ensemble, estimator=COVARIANCE_ESTIMATORS["diagonal"])
    return min(roughness, _compute_residual_roughness(build_trial_space(uncorrelated, constant), window))


def compute_roughness(spec: ModelSpec, features: DataFeatures, data: DataSettings) -> float:
    """Return the largest ratio of point-to-point to expected variance in `features`. Correct errors give ≤ 1."""
    if isinstance(spec, ThreePointSpec) and isinstance(features, ThreePointFeatures):
        return max(compute_roughness(part, features.spectra[name], data) for name, part in spec.spectra)
    if isinstance(spec, FormulaSpec):  # a formula's misfit does not test the errors, and a table's rows are unordered
        return 0.0
    if not (isinstance(spec, TwoPointSpec) and isinstance(features, TwoPointFeatures)):
        return _compute_residual_roughness(features.build_space(Priors(), ScanSettings()), (-np.inf, np.inf))
    values, ensemble = [0.0], features.ensemble
    diagonal = [c for c, channel in enumerate(ensemble.channels) if channel.source == channel.sink]
    for c in diagonal or range(len(ensemble.channels)):
        curve, period = ensemble.get_curve(c), ensemble.periods[c]
        if spec.correlators[c].period is None and not period and (asymmetry := _compute_mirror_roughness(curve)):
            values.append(asymmetry)  # underestimated errors prevented period detection
            period = int(curve.times[0] + curve.times[-1]) + 1
        values.append(_compute_channel_roughness(ensemble, c, period, data, features.constant[1]))
    return max(values)


def has_raw_sample_scatter(features: DataFeatures, resampled: str) -> bool:
    """Return whether rows declared as `resampled` fit as raw samples, and would give far too low a χ² otherwise."""
    space = features.build_space(Priors(), ScanSettings())
    if space.signals:
        has_constant = isinstance(features, TwoPointFeatures) and features.constant[1]
        space = build_trial_space(space.ensemble.isolate_channel(0), has_constant)
    if (fit := fit_largest_model(space, get_late_window(space))) is None or fit.nu[0] < 1:
        return False
    count = len(space.ensemble.measurements.correlators[0].numbers)
    variance_factor = (count - 1) ** (2 if resampled == "jackknife" else 1)
    return bool(fit.Q[0] > MIN_TOP_MODEL_Q and chdtr(fit.nu[0], fit.chi2_data[0] / variance_factor) < MIN_TOP_MODEL_Q)
