"""Fold and bin the channels into one Ensemble, choosing the bins and counting the independent samples."""

import math
from functools import partial

import numpy as np
from scipy.linalg import block_diag

from corecalc.config import DataSettings
from corecalc.data.autocorrelation import Binning, bin_samples, choose_binning, count_effective_samples
from corecalc.data.covariance import SINGULAR_TOLERANCE
from corecalc.data.covariance_estimators import COVARIANCE_ESTIMATORS, CovarianceEstimator
from corecalc.data.curve import Curve
from corecalc.data.ensemble import Channel, Ensemble
from corecalc.data.folding import find_mirror_pairs
from corecalc.data.loading import MAX_TIMES
from corecalc.data.measurements import Correlator, Measurements
from corecalc.data.sample_diagnostics import MIN_SAMPLES
from corecalc.errors import Diagnostic, InputError, Reset, Setting
from corecalc.inference.estimators.signal import MIN_SIGNAL_TO_NOISE
from corecalc.runtime import gvars
from corecalc.runtime.arrays import Floats
from corecalc.runtime.text import format_count

ZERO_EIGENVALUE_FACTOR = 10  # an eigenvalue below this multiple of the most negative one's magnitude counts as zero


def _is_mirrored(correlator: Correlator, channel: Channel) -> bool:
    early, late = find_mirror_pairs(channel.times, abs(channel.period))
    magnitude = np.abs(correlator.curve.mean)
    return len(early) > 0 and np.allclose(magnitude[early], magnitude[late], 1e-9, 0)


def _fold_mean_covariance(correlator: Correlator, channel: Channel, estimator: CovarianceEstimator) -> Floats:
    """Fold the covariance of `correlator`. If it has only errors, a bound fully correlates C(t) and C(T − t)."""
    curve, matrix = correlator.curve, channel.folding[1]
    if correlator.lacks_correlations and (estimator.is_worst_case or _is_mirrored(correlator, channel)):
        return np.diag((np.abs(matrix) @ curve.sdev) ** 2)
    return matrix @ curve.covariance @ matrix.T


def _compute_joint_covariance(pairs: list[tuple[Correlator, Channel]]) -> Floats | None:
    """Return the folded covariance across `pairs` if several hold gvars, which carry cross-correlations."""
    variables = [array for correlator, _ in pairs if (array := correlator.series.variables) is not None]
    if len(variables) < 2:
        return None
    matrix = block_diag(*(channel.folding[1] for _, channel in pairs))
    return matrix @ gvars.get_moments(np.concatenate(variables))[1] @ matrix.T


def _resolve_binning(data: DataSettings, samples: Floats, positions: Floats, diagnostics: list[Diagnostic]) -> Binning:
    if data.resampled == "bootstrap":
        if data.bin not in ("auto", 1):
            message = t"Bootstrap samples cannot be binned again, so {Setting('data.bin', data.bin)} is ignored."
            diagnostics.append(Diagnostic("bin-ignored", message, setting="data.bin"))
        return Binning(1, data.autocorrelation or 1.0)
    if data.bin != "auto":
        return Binning(data.bin, data.autocorrelation or 1.0)
    significant = np.abs(samples.mean(axis=0)) > MIN_SIGNAL_TO_NOISE * samples.std(axis=0) / math.sqrt(len(samples))
    selected = samples[:, significant] if 0 < np.sum(significant) < len(significant) else samples
    binning = choose_binning(selected, positions)
    return Binning(binning.size, data.autocorrelation or binning.factor)


def _infer_count_from_rank(covariances: list[Floats], max_count: float) -> float:
    """Return the sample count N < `max_count` that a singular covariance implies by rank ≤ N − 1, or else inf.

    Each of `covariances` must be free of duplicate points.
    """
    count = math.inf
    for covariance in covariances:
        scale = np.sqrt(np.abs(np.diag(covariance)))
        varies = np.flatnonzero(scale > 0)
        values = np.linalg.eigvalsh(covariance[np.ix_(varies, varies)] / scale[varies] / scale[varies, None])
        rounding_error = -np.min(values, initial=0)  # rounding shifts zero eigenvalues equally far up and down
        threshold = max(SINGULAR_TOLERANCE * np.max(values, initial=0), ZERO_EIGENVALUE_FACTOR * rounding_error)
        if (rank := int(np.sum(values > threshold))) < min(len(values), max_count - 1):
            count = min(count, rank + 1)
    return count


def _get_distinct_covariance(correlator: Correlator, channel: Channel) -> Floats:
    """Return the unfolded covariance of `correlator`, whose size exposes its rank, unless its halves are copies."""
    covariance, matrix = correlator.curve.covariance, channel.folding[1]
    return matrix @ covariance @ matrix.T if _is_mirrored(correlator, channel) else covariance


def _count_configurations(
    data: DataSettings, pairs: list[tuple[Correlator, Channel]], row_count: float, diagnostics: list[Diagnostic]
) -> float:
    """Return the number of configurations behind `row_count` bootstrap samples, or behind means if that is inf."""
    if data.configurations:
        return min(data.configurations, row_count)
    covariances = [_get_distinct_covariance(*pair) for pair in pairs if not pair[0].lacks_correlations]
    count = _infer_count_from_rank(covariances, row_count)
    if count == math.inf and row_count < math.inf:
        message = "Bootstrap samples do not record the number of configurations."
        remedy = t"If it is under 200, set {Setting('data.configurations')}."
        diagnostics.append(Diagnostic("configurations-unknown", t"{message} {remedy}"))
    return min(count, row_count)


def assemble_ensemble(measurements: Measurements, channels: tuple[Channel, ...], data: DataSettings) -> Ensemble:
    estimator, pairs = COVARIANCE_ESTIMATORS[data.covariance], list(zip(measurements.correlators, channels))
    lengths, diagnostics = [len(channel.folding[0]) for channel in channels], list[Diagnostic]()
    if sum(lengths) > MAX_TIMES or not all(lengths):
        message = f"An analysis needs 1 to {MAX_TIMES} times at t ≥ 0 in total, and at least one for each key."
        raise InputError("bad-times", t"{message} Check the keys and {Setting('correlator.t0')}.")
    make_ensemble = partial(
        Ensemble, measurements=measurements, channels=channels, estimator=estimator, svdcut=data.svdcut or 0
    )
    if measurements.correlators[0].samples is None:
        if data.bin not in ("auto", 1) or data.autocorrelation not in (None, 1):
            remedy = t"{Reset('data.bin', text='Remove bin')} and autocorrelation."
            raise InputError(
                "needs-samples", t"{measurements.name} holds means, which have no samples to bin. {remedy}"
            )
        joint, known_count = _compute_joint_covariance(pairs), _count_configurations(data, pairs, math.inf, diagnostics)
        if joint is not None and not data.configurations:
            known_count = min(known_count, _infer_count_from_rank([joint], math.inf))
        blocks = (_fold_mean_covariance(*pair, estimator) for pair in pairs)
        return make_ensemble(
            mean=np.concatenate([channel.folding[1] @ correlator.curve.mean for correlator, channel in pairs]),
            covariance=block_diag(*blocks) if joint is None else joint,
            samples=None,
            binning=Binning(1, 1.0),
            gamma_method=False,
            effective_samples=max(known_count, MIN_SAMPLES),
            warnings=(),
        )

    samples = np.hstack([np.asarray(correlator.samples) @ channel.folding[1].T for correlator, channel in pairs])
    size, factor = binning = _resolve_binning(data, samples, measurements.correlators[0].positions, diagnostics)
    count = len(samples) // size
    if count < estimator.min_bins:
        in_bins = f", or {format_count(count, 'bin')} of {size}" if size > 1 else ""
        subject = f"{measurements.name} has only {format_count(len(samples), 'sample')}{in_bins}"
        unit = "bins" if size > 1 else "configurations, or means with their errors"
        message = f"{subject}: too few to estimate an error. It takes at least {MIN_SAMPLES} {unit}."
        raise InputError("too-few-samples", message)
    bins = bin_samples(samples, size)
    curve = Curve.from_samples(np.arange(sum(lengths), dtype=float), bins)
    is_bootstrap, is_automatic = data.resampled == "bootstrap", data.bin == "auto" and data.autocorrelation is None
    if is_bootstrap:
        independent = _count_configurations(data, pairs, count, diagnostics)
    else:
        independent = count_effective_samples(count, factor)
    return make_ensemble(
        mean=curve.mean,
        covariance=curve.covariance * factor * (count - 1) / estimator.compute_divisor(count, factor),
        samples=bins,
        binning=binning,
        gamma_method=not is_bootstrap and (is_automatic if data.gamma_method is None else data.gamma_method),
        effective_samples=max(independent, min(count, MIN_SAMPLES)),
        warnings=tuple(diagnostics),
    )
