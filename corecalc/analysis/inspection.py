"""Report how the data were read, and any problems with the samples."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import gvar
import numpy as np

from corecalc.analysis import result_warnings
from corecalc.analysis.analyzer import Analyzer
from corecalc.analysis.autoconfig.symmetry import resolve_channels
from corecalc.analysis.pipeline import Pipeline
from corecalc.config import Analysis
from corecalc.config.three_point_keys import is_three_point
from corecalc.data.autocorrelation import bin_samples, compute_error_by_bin, compute_min_bin_size, standardise_columns
from corecalc.data.curve import Curve
from corecalc.data.ensemble import Channel, Ensemble
from corecalc.data.key_selection import find_matrices
from corecalc.data.measurements import Correlator
from corecalc.data.readers.dataset import Dataset
from corecalc.data.sample_diagnostics import MIN_SAMPLES
from corecalc.errors import Diagnostic, Fix, InputError, Message
from corecalc.inference.estimators.effective_mass import compute_effective_mass
from corecalc.inference.fitting.result import to_json_compatible
from corecalc.runtime import gvars
from corecalc.runtime.arrays import Floats
from corecalc.runtime.text import format_list

MAX_INSPECTED_VALUES, MAX_INSPECTED_KEYS = 2e7, 2000  # if no key is named, further correlators are listed but not read
MAX_SVD_MODES = 400  # the diagnosis of a correlation matrix of this size takes under a second
MIN_TAU_INT_SAMPLES = 16  # two bins of eight
AUTOCORRELATION_THRESHOLD = 1.2  # the 2τ_int at which errors grow by 10%


class SvdDiagnosis(NamedTuple):
    """The eigenvalues of a correlation matrix, ascending and divided by the largest."""

    values: Floats
    bootstrap_values: Floats  # means over bootstrap copies; where they are lower, `values` are underestimated too
    suggested_svdcut: float


def diagnose_svd(ensemble: Ensemble, seed: int) -> SvdDiagnosis | None:
    """Return gvar's diagnosis of the correlation matrix of `ensemble`, or None if it has none or is too large."""
    z = None if ensemble.samples is None else standardise_columns(ensemble.samples)
    if z is None or not 1 < z.shape[1] <= MAX_SVD_MODES or len(z) < MIN_SAMPLES:
        return None
    # gvar warns of a singular matrix, which is an expected outcome of the diagnosis.
    with gvars.use_temporary_gvars(), np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        with gvars.seed_gvar_rng(seed):
            diagnosis = gvar.dataset.svd_diagnosis(z, nbstrap=20)
        largest = diagnosis.val[-1]
        return SvdDiagnosis(diagnosis.val / largest, gvar.mean(diagnosis.bsval) / largest, float(diagnosis.svdcut))


@dataclass(frozen=True, eq=False)
class CorrelatorSummary:
    correlator: Correlator
    channel: Channel
    bin_size: int

    @cached_property
    def curve(self) -> Curve:
        """The mean and covariance before folding, with the sign that the file has."""
        correlator, times = self.correlator, self.channel.times
        if correlator.samples is not None and len(correlator.samples) >= self.bin_size:
            return Curve.from_samples(times, bin_samples(correlator.samples, self.bin_size))
        return Curve(times, correlator.curve.mean, correlator.curve.covariance)

    @property
    def sample_count(self) -> int:
        return len(self.correlator.numbers)

    @property
    def is_three_point(self) -> bool:
        return is_three_point(self.correlator.key, len(self.correlator.times))

    @property
    def tau_int(self) -> float:
        """τ_int in samples, which is ½ for independent ones."""
        size, tau = compute_min_bin_size(self.sample_count), self.correlator.autocorrelation / 2
        if size == 1 or self.correlator.samples is None:
            return tau
        return tau * size * float(bin_samples(standardise_columns(self.correlator.samples), size).var(axis=0).mean())

    def to_dict(self) -> dict[str, Any]:
        curve, has_errors = self.curve, self.sample_count != 1
        is_integer = np.all(curve.times == np.round(curve.times))
        row: dict[str, Any] = {
            "samples": self.sample_count,
            "times": curve.times.astype(int) if is_integer else curve.times,
            "mean": curve.mean,
            "sdev": curve.sdev if has_errors else curve.sdev * np.nan,
            "period": self.channel.period,
            "sign": self.channel.sign,
            "understood": self.correlator.series.summary,
            "three_point": self.is_three_point,
        }
        if self.sample_count >= MIN_TAU_INT_SAMPLES and self.correlator.samples is not None:
            sizes, ratios = compute_error_by_bin(self.correlator.samples)
            row |= {"tau_int": self.tau_int, "error_by_bin": {"sizes": sizes, "ratios": ratios}}
        return row


@dataclass(frozen=True, eq=False)
class Inspection:
    """How the data were read, and any problems with the samples.

    Attributes:
        correlators: By key, the samples' mean, period and autocorrelation.
        unread: Keys that exceeded the limits on size, or could not be read.
        warnings: Diagnostics, each with a `code` and a `message`.
        analysis: The settings, with as many choices filled in as could be made.
    """

    dataset: Dataset
    analysis: Analysis
    warnings: tuple[Diagnostic, ...]
    correlators: dict[str, CorrelatorSummary]
    unread: tuple[str, ...]
    curve: Curve | None  # the first correlator that would be fitted, folded if it is periodic
    step: float
    eigenvalues: SvdDiagnosis | None

    @property
    def summary_lines(self) -> list[str]:
        lines = [f"Matrices, by key: {format_list(names)}"] if (names := find_matrices(self.dataset.shapes)) else []
        if svd := self.eigenvalues:
            summary = f"The correlation matrix's eigenvalues fall to {max(svd.values[0], 0):.1g} of the largest"
            lines.append(f"{summary}; gvar's diagnosis is svdcut = {svd.suggested_svdcut:.1g}")
        return lines

    def to_dict(self) -> dict[str, Any]:
        """Return what the command prints with --json."""
        shapes = self.dataset.shapes
        content: dict[str, Any] = {
            "correlators": {key: summary.to_dict() for key, summary in self.correlators.items()},
            "unread": {key: {"samples": shapes[key][0], "count": shapes[key][1]} for key in self.unread},
            "matrices": list(find_matrices(shapes)),
        }
        if self.curve:
            effective = compute_effective_mass(self.curve).with_time_step(self.step)
            content["effective_mass"] = {"times": effective.time, "mean": effective.mass, "sdev": effective.sdev}
        if self.eigenvalues:
            content |= {"eigenvalues": self.eigenvalues.values, "suggested_svdcut": self.eigenvalues.suggested_svdcut}
        content |= {"warnings": [warning.to_dict() for warning in self.warnings], "analysis": self.analysis.to_dict()}
        return to_json_compatible(content)


def summarize_correlators(pipeline: Pipeline) -> tuple[list[CorrelatorSummary], list[Diagnostic]]:
    """Summarize the correlators of `pipeline`. Errors that would stop a fit are returned as diagnostics."""
    setup, data = pipeline.setup, pipeline.settings.data
    measurements, correlators = setup.measurements, setup.measurements.correlators
    diagnostics = [*measurements.warnings, *(warning for correlator in correlators for warning in correlator.warnings)]
    try:
        channels, diagnostics = setup.space.ensemble.channels, list(setup.warnings)
        if validation_error := setup.validation_error:
            diagnostics.append(validation_error)
        elif setup.space.lacks_plateau:
            diagnostics.append(result_warnings.NO_PLATEAU_WARNING)
        if any(correlator.autocorrelation > AUTOCORRELATION_THRESHOLD for correlator in correlators):
            hint: Message = t"Use bins, or set {Fix('data.bin', 'auto')}."
            if data.bin == "auto" or setup.ensemble.binning.factor > 1:
                hint = "The errors of fits allow for it."
            diagnostics.append(Diagnostic("autocorrelation", t"The samples are autocorrelated. {hint}"))
    except InputError as error:
        diagnostics.append(Diagnostic("cannot-fit", error))
        channels = tuple(Channel(correlator.key, correlator.times) for correlator in correlators)
        with suppress(InputError):
            channels = resolve_channels(setup.keyed_settings.correlator, measurements) or channels
    size = data.bin if isinstance(data.bin, int) and data.resampled != "bootstrap" else 1
    return [CorrelatorSummary(*pair, size) for pair in zip(correlators, channels)], diagnostics


def inspect_data(analyzer: Analyzer) -> Inspection:
    """Report on the correlators that `analyzer` names, or on all if it names none. No model is scanned or averaged."""
    parts = {name: _inspect_spectrum(pipeline) for name, pipeline in analyzer.pipelines.items()}
    return replace(
        next(iter(parts.values())),
        analysis=analyzer.join_settings({name: part.analysis for name, part in parts.items()}),
        warnings=tuple(dict.fromkeys(warning for part in parts.values() for warning in part.warnings)),
        correlators={key: summary for part in parts.values() for key, summary in part.correlators.items()},
    )


def _inspect_spectrum(pipeline: Pipeline) -> Inspection:
    summaries, diagnostics = summarize_correlators(pipeline)
    setup, settings, dataset = pipeline.setup, pipeline.settings, pipeline.dataset
    correlators, unread = {summary.correlator.key: summary for summary in summaries}, []
    if all(part.key is None for part in settings.data_tables):
        budget = MAX_INSPECTED_VALUES
        for key, (samples, times) in dataset.shapes.items():
            budget -= samples * times
            if key in correlators:
                continue
            if budget < 0 or len(correlators) >= MAX_INSPECTED_KEYS:
                unread.append(key)
                continue
            try:
                other = Pipeline(settings.edit_data_tables(key=key).edit(prior={}), dataset)
                correlators[key] = summarize_correlators(other)[0][0]
                measurements = other.setup.measurements
                for warning in measurements.warnings:
                    is_prefixed = warning.code != "also-differs"
                    diagnostics.append(Diagnostic(warning.code, t"{key}: {warning}") if is_prefixed else warning)
                diagnostics += [w for w in measurements.correlators[0].warnings if w.code != "few-samples"]
            except InputError as error:
                unread.append(key)
                diagnostics.append(Diagnostic("unreadable", error))
        correlators = {key: correlators[key] for key in dataset.shapes if key in correlators}

    analysis = setup.keyed_settings
    curve = eigenvalues = None
    try:
        analysis, ensemble = setup.plan.settings, setup.ensemble
        curve, eigenvalues = ensemble.get_curve(0), diagnose_svd(ensemble, analysis.seed)
    except InputError as error:
        if not any(diagnostic.parts == error.diagnostic.parts for diagnostic in diagnostics):
            diagnostics.append(Diagnostic("cannot-fit", error))
    step = summaries[0].channel.step
    return Inspection(dataset, analysis, tuple(diagnostics), correlators, tuple(unread), curve, step, eigenvalues)
