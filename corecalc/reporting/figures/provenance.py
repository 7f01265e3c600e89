"""Provenance tables: each choice of an analysis with its evidence, and each factor in its error."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from corecalc.analysis.autoconfig.plan import USER_ORIGIN
from corecalc.analysis.pipeline import Pipeline
from corecalc.analysis.result_warnings import END_REASONS
from corecalc.inference.averaging.error_budget import compute_error_steps
from corecalc.reporting import summaries
from corecalc.reporting.tables import Table, format_number
from corecalc.runtime import gvars
from corecalc.runtime.text import format_count, format_list

MAX_CHANNELS = 3  # further elements of a matrix would repeat the same rows
USER_SETTING_TEXT = "Your setting."

ProvenanceRow = tuple[str, str, str]  # subject, chosen value, evidence


def is_user_set(pipeline: Pipeline, *names: str) -> bool:
    """Return whether the user set any setting in `names`, or any setting of a table in `names`."""
    user_paths = (choice.name.split(".") for choice in pipeline.choices if choice.origin == USER_ORIGIN)
    return any(name in path for path in user_paths for name in names)


def _iter_channel_rows(pipeline: Pipeline) -> Iterator[ProvenanceRow]:
    signals, ensemble = pipeline.setup.space.signals, pipeline.setup.ensemble
    for channel, signal in list(zip(ensemble.channels, signals))[:MAX_CHANNELS]:
        suffix = f" of {channel.key}" if len(signals) > 1 else ""
        if is_user_set(pipeline, "period"):
            evidence = USER_SETTING_TEXT
        elif not channel.period:
            evidence = "No period makes it symmetric within errors."
        elif len(channel.times) > len(channel.folding[0]):
            sign = "−" if channel.period < 0 else ""
            evidence = f"C(t) = {sign}C({abs(channel.period)} − t) within errors, so it is folded."
        else:
            evidence = "The last times bend as a folded correlator's do."
        yield f"Period{suffix}", summaries.describe_period(channel.period), evidence
        reason = signal.end_reason
        evidence = f"After that, {END_REASONS[reason]}." if reason else "The signal lasts to the last time."
        yield f"Usable times{suffix}", f"{signal.tmin:g} to {signal.tmax:g}", evidence
    if any(pipeline.setup.space.ranges.oscillating or ()):
        detected = any(signal.oscillation for signal in signals) and not is_user_set(pipeline, "oscillating")
        evidence = "The data alternate significantly, four times running." if detected else USER_SETTING_TEXT
        yield "Oscillating states", "included", evidence
    if any(pipeline.setup.space.ranges.constant or ()):
        weighted = pipeline.selection.weighted_scan
        fraction = sum(w for w, c in zip(weighted.weights, weighted.scan.candidates) if c.model.variant_suffix)
        evidence = f"A trial fit shows one, and models with it get {fraction:.0%} of the weight."
        yield "Constant", "included", USER_SETTING_TEXT if pipeline.settings.model.constant else evidence


def _iter_sample_rows(pipeline: Pipeline) -> Iterator[ProvenanceRow]:
    ensemble, average = pipeline.setup.ensemble, pipeline.average
    if ensemble.samples is not None:
        size, tau = ensemble.binning.size, average.linearization.tau_int[average.mixture.primary_index]
        choice = f"{len(ensemble.samples):,} " + (f"bins of {size}" if size > 1 else "samples, not binned")
        evidence = f"{average.headline} has τ_int = {tau:.2g}, where independent samples have 0.5."
        yield "Binning", choice, evidence if ensemble.gamma_method else f"{USER_SETTING_TEXT} No τ_int is measured."
    points = average.mixture.best_candidate.points
    if (total := points.count_spanned_columns(len(points))) > len(points):
        yield "Thinning", f"{len(points)} of {total} points", f"The samples are worth {ensemble.effective_samples:.0f}."
    if points.covariance.cut_count:
        evidence = USER_SETTING_TEXT if ensemble.svdcut else "The samples cannot determine the smallest eigenvalues."
        yield "SVD cut", f"{points.covariance.cut_count} of {len(points)} modes", evidence


def _iter_model_rows(pipeline: Pipeline) -> Iterator[ProvenanceRow]:
    average, weighted = pipeline.average, pipeline.selection.weighted_scan
    (solution, w), model = weighted.scan.locations[weighted.best_index], weighted.best_candidate.model
    primary = model.primary_parameter
    prior = model.parameters.priors[model.parameters.index[primary]]
    origin = USER_SETTING_TEXT if is_user_set(pipeline, primary.prior_key) else "Set wide, about what the data suggest."
    choice = gvars.format_gvar(*prior.parse_moments()) + ", log-normal" * prior.lognormal
    evidence = f"{origin} It makes {solution.prior_variance_fraction[w]:.1%} of its variance in the top model."
    yield f"Prior of {primary.name}", choice, evidence
    evidence = f"It has {weighted.weights[weighted.best_index]:.0%} of the weight, and Q = {solution.Q[w]:.2g}."
    yield "Top model", weighted.best_candidate.description, evidence
    reasons = [f"{count} {reason}" for reason, count in Counter(filter(None, weighted.exclusion_reasons)).items()]
    plain_aic = f"The plain AIC average over all is {gvars.format_gvar(*average.plain_aic(average.headline))}."
    choice = f"{weighted.included_count} of {format_count(len(weighted.weights), 'model')}"
    evidence = f"Left out: {format_list(reasons, len(reasons))}. {plain_aic}" if reasons else plain_aic
    yield "Models with weight", choice, evidence


def tabulate_choices(pipeline: Pipeline) -> Table:
    rows = [*_iter_channel_rows(pipeline), *_iter_sample_rows(pipeline), *_iter_model_rows(pipeline)]
    return Table(["choice", "made", "evidence"], rows)


def tabulate_error_factors(pipeline: Pipeline) -> Table:
    average = pipeline.average
    (first, *steps), total_sdev = compute_error_steps(average.mixture), average.value(average.headline)[1]
    total = "the quoted error, in all", total_sdev / first.sdev, total_sdev
    rows = [(first.cause, np.nan, first.sdev), *steps, total]
    return Table(
        ["from lsqfit's error to the quoted one", "factor", f"error of {average.headline}"],
        [[cause, format_number(factor, ".2f"), format_number(sdev, "#.3g")] for cause, factor, sdev in rows],
    )
