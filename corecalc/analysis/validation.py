"""Errors that prevent quoting an average, whose weights sum to 1 even for bad fits or pure noise."""

import numpy as np

from corecalc.config.three_point_keys import is_three_point
from corecalc.data.measurements import Measurements
from corecalc.errors import Diagnostic, Fix, Message, Reset, Setting
from corecalc.inference.averaging.average import WeightedScan
from corecalc.inference.estimators.signal import MIN_SIGNAL_TO_NOISE
from corecalc.inference.models.model_space import ModelSpace

MIN_TOP_MODEL_Q = 1e-4  # valid data fall below it far less often than once in 200
MAX_ROUGHNESS, ROUGHNESS_HINT_THRESHOLD = 8, 3  # to reject the data, and to suggest roughness as a bad fit's cause
MAX_PRIOR_VARIANCE_FRACTION = 1 / 3  # of the energy's variance; at this limit its relative error is 25%
EARLY_TIME_COUNT, MIN_SIGNAL_FRACTION = 8, 0.3  # data are noise if a smaller fraction of the first times is significant
# With fewer samples, one state fits the few points left after thinning for any data, and mocks deviate by many sdev.
MIN_AVERAGE_SAMPLES, MIN_OSCILLATING_SAMPLES = 8, 11


def check_signal(space: ModelSpace) -> Diagnostic | None:
    """Return an error if the data of `space` determine no energy, for a reason that is detectable without a fit."""
    ensemble, name = space.ensemble, space.ensemble.measurements.name
    correlators = ensemble.measurements.correlators
    if not space.signals:
        return None
    for key in (c.key for c in correlators[: len(space.signals)] if is_three_point(c.key, len(c.times))):
        remedy = t"Fit it as one, {Setting('three_point', text='with three_point')}, or choose another key."
        return Diagnostic("three-point", t"{key} looks like a three-point function. {remedy}")
    if any(signal.decays for signal in space.signals):
        return None
    for warning in (warning for c in correlators for warning in c.warnings if warning.code == "exceptional"):
        return Diagnostic("no-signal", t"No energy can be quoted, because outliers dominate the signal. {warning}")
    early = (ensemble.get_curve(channel).significance[:EARLY_TIME_COUNT] for channel in range(len(space.signals)))
    remedy = t"Check the key and {Setting('layout')}"
    if all(np.mean(np.abs(significance) > MIN_SIGNAL_TO_NOISE) < MIN_SIGNAL_FRACTION for significance in early):
        return Diagnostic("no-signal", t"{name} has no signal: its mean is noise about zero. {remedy}.")
    message = f"{name} does not decay significantly, so no energy can be quoted."
    return Diagnostic("no-decay", t"{message} {remedy}, or fit x–y data as a polynomial.")


def check_sample_count(space: ModelSpace) -> Diagnostic | None:
    """Return an error if `space` has too few independent samples for model selection."""
    ensemble, oscillates = space.ensemble, any(space.ranges.oscillating or ())
    min_samples = MIN_OSCILLATING_SAMPLES if oscillates else MIN_AVERAGE_SAMPLES
    if ensemble.effective_samples >= min_samples or not ensemble.estimator.allows_thinning:
        return None
    message = (
        f"{int(ensemble.effective_samples)} independent samples can weight too few points to test any model, so no "
        f"average is quoted. It takes {min_samples}{' with oscillating states' * oscillates}. "
        "Give more, or make one fit with a fixed window and number of states."
    )
    return Diagnostic("too-few-samples", message)


def make_not_resampled_error(name: str, resampled: str) -> Diagnostic:
    message = (
        t"The rows of {name} scatter as raw samples do, and far too much to be {resampled} samples: their errors would "
        t"come out many times too large. {Reset('data.resampled', text='Remove the setting resampled')}."
    )
    return Diagnostic("not-resampled", message)


def _format_resampling_hint(measurements: Measurements, roughness: float) -> Message:
    """Return a hint if `roughness` suggests undeclared resampled means, which scatter far less than raw samples."""
    samples = measurements.correlators[0].samples
    if samples is None or measurements.resampled or roughness < ROUGHNESS_HINT_THRESHOLD:
        return ""
    count = len(samples)
    # A bootstrap gives about N and a jackknife N², so the threshold is near their geometric mean.
    method = "jackknife" if roughness > 0.3 * (count - 1) ** 1.5 else "bootstrap"
    expected = f"(N − 1)² = {(count - 1) ** 2:,}" if method == "jackknife" else "the number of configurations"
    return (
        t" If the rows are jackknife or bootstrap samples, say so: χ²/ν is about {roughness:,.0f}, and {method} "
        t"samples give {expected}. Then set {Fix('data.resampled', method)}."
    )


def check_roughness(measurements: Measurements, roughness: float) -> Diagnostic | None:
    """Return an error if `roughness` shows underestimated errors, which a short or thinned window can hide."""
    if roughness < MAX_ROUGHNESS:
        return None
    message = f"{measurements.name} scatters between times {roughness**0.5:,.0f} times more than its errors allow."
    return Diagnostic("too-rough", t"{message}{_format_resampling_hint(measurements, roughness)}")


def _check_prior_variance(weighted: WeightedScan) -> Diagnostic | None:
    """Return an error if the automatic prior contributes at least `MAX_PRIOR_VARIANCE_FRACTION` of the variance.

    That prior is estimated from the data that it constrains, so its effect on the energy in `weighted` must be small.
    """
    scan, model = weighted.scan, weighted.best_candidate.model
    primary, automatic = model.primary, scan.space.automatic_priors
    prior_index = primary.prior_key, primary.state
    if not primary.is_energy or model.priors.get_prior(*prior_index) != automatic.get_prior(*prior_index):
        return None
    fraction = weighted.weights @ scan.gather_values([solution.prior_variance_fraction for solution in scan.solutions])
    if fraction < MAX_PRIOR_VARIANCE_FRACTION:
        return None
    message = (
        f"The data hardly determine {primary.name}: its automatic prior makes {fraction:.0%} of its variance, so no "
        f"average is quoted. Check the period, or give {primary.prior_key} a prior that you trust."
    )
    return Diagnostic("undetermined", message, setting="correlator.period")


def check_scan_quality(weighted: WeightedScan, roughness: float) -> Diagnostic | None:
    """Return an error if no model of `weighted` describes the data, or if `roughness` is too large."""
    space, quality = weighted.scan.space, float(weighted.scan.get_field("Q")[weighted.best_index])
    measurements = space.ensemble.measurements
    if error := check_roughness(measurements, roughness):
        return Diagnostic("no-fit", t"No model fits, so no average is quoted. {error}")
    if space.validation_error or quality >= MIN_TOP_MODEL_Q:
        return space.validation_error or _check_prior_variance(weighted)
    message = f"No model fits {measurements.name}, so no average is quoted: the best has Q = {quality:.1g}."
    hint = _format_resampling_hint(measurements, roughness)
    return Diagnostic("no-fit", t"{message} {space.largest_model.labels.scan_hint}{hint}")
