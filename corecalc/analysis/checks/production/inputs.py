"""Checks of the samples, their covariance and the priors."""

import math
from dataclasses import replace

import numpy as np

from corecalc.analysis.checks import fit_diagnosis
from corecalc.analysis.checks.production.check import Check, make_untested_check, select_status
from corecalc.analysis.result_warnings import PRIOR_CONFLICT_THRESHOLD, PRIOR_DOMINANCE_THRESHOLD
from corecalc.data.autocorrelation import compute_error_by_bin
from corecalc.data.sample_diagnostics import MIN_RELIABLE_SAMPLES
from corecalc.errors import Fix, Message, join_messages
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.sensitivity import compare_posterior_to_prior

UNDERESTIMATE_WARN_FACTOR, UNDERESTIMATE_FAIL_FACTOR = 1.1, 1.3  # true error / quoted error; at 1.3, 1σ covers only 56%
AUTOCORRELATION_WARN_FACTOR = 1.15  # higher, because the estimate of τ_int is noisier
MIN_CHAIN_LENGTH = 50  # in units of 2τ_int; a shorter chain gives τ_int an error of at least 50%
SAMPLE_WARNING_CODES = ("exceptional", "drift", "imaginary", "data-changed", "also-differs")


def check_samples(fit: Fit) -> Check:
    warnings = [warning for warning in fit.warnings if warning.code in SAMPLE_WARNING_CODES]
    if not warnings and fit.problem.points.ensemble.samples is None:
        return make_untested_check("samples", fit)
    status = select_status(warn=warnings, fail=any(warning.code == "exceptional" for warning in warnings))
    summary = join_messages(warnings) or "No exceptional sample, drift or imaginary part."
    return Check("samples", status, len(warnings), summary, "The Data page shows them.")


def check_autocorrelation(fit: Fit) -> Check:
    points, data = fit.problem.points, fit.analysis.data
    if points.ensemble.samples is None or data.resampled == "bootstrap":
        return make_untested_check("autocorrelation", fit)
    columns = np.sort(points.columns)
    bins, fluctuations = points.ensemble.samples[:, columns], fit.linearization
    i, bin_factor = fit.names.index(fit.headline), points.ensemble.binning.factor
    measured = replace(fluctuations, ensemble=replace(points.ensemble, gamma_method=True))
    assumed, factor = (bin_factor * float(source.sdev_factor[i]) ** 2 for source in (fluctuations, measured))
    underestimate, effective_count = math.sqrt(factor / assumed), len(bins) / max(factor, assumed)
    summary = f"{fit.headline} has 2τ_int = {factor:.1f} in units of bins, and its error allows for {assumed:.1f}."
    hint = "Use wider bins." if points.ensemble.gamma_method else t"Use wider bins, or set {Fix('data.bin', 'auto')}."
    is_short = assumed > 1 and effective_count < MIN_CHAIN_LENGTH
    if is_short:
        summary += f" The chain is only {effective_count:.0f} times that long, so the estimate is rough."
        hint = "Run a longer chain."
    sizes, ratios = compute_error_by_bin((bins - bins.mean(axis=0)) @ fluctuations.jacobian[i, columns, None])
    # With few samples the estimate itself can reach 1.5.
    status = select_status(
        warn=underestimate > AUTOCORRELATION_WARN_FACTOR or is_short,
        fail=underestimate > UNDERESTIMATE_FAIL_FACTOR + 3 / math.sqrt(len(bins)),
    )
    plot_data = {"sizes": sizes, "ratios": ratios, "allowed": assumed, "count": len(bins)}
    return Check("autocorrelation", status, underestimate, summary, hint, plot_data)


def check_covariance(fit: Fit) -> Check:
    points, nu = fit.problem.points, fit.solution.nu[:1]
    matrix, count = points.covariance, points.ensemble.effective_samples
    underestimate = 1.0
    if not matrix.is_diagonal and matrix.sample_count == math.inf:
        finite = replace(matrix, sample_count=count)
        underestimate = math.sqrt(finite.compute_finite_n_factor(nu)[0]) if nu[0] < count - 2 else math.inf
    scale = np.sqrt(np.diag(matrix.raw_matrix))
    values = np.linalg.eigvalsh(matrix.raw_matrix / scale / scale[:, None])[::-1]
    regulated = np.linalg.eigvalsh(matrix.regulated_matrix / scale / scale[:, None])[::-1]
    summary = f"{fit.treatment[0].upper()}{fit.treatment[1:]}."
    hint: Message = "Gather more configurations."
    if underestimate > UNDERESTIMATE_WARN_FACTOR:
        summary += f" With {count:.0f} samples, the errors are too small by a factor {underestimate:.2f}."
        hint = hint if fit.analysis.data.covariance == "auto" else t"Set {Fix('data.covariance', 'auto')}."
    if matrix.is_singular:
        summary += " The covariance is singular."
    status = select_status(
        warn=underestimate > UNDERESTIMATE_WARN_FACTOR or matrix.is_singular or count < MIN_RELIABLE_SAMPLES,
        fail=underestimate > UNDERESTIMATE_FAIL_FACTOR,
    )
    plot_data = {"values": values, "raised": regulated if matrix.cut_count else None}
    return Check("covariance", status, underestimate, summary, hint, plot_data)


def check_prior_conflict(fit: Fit) -> Check:
    """Check each prior's pull in `fit` against its expected sdev, which is small for a narrow prior."""
    widths, pulls = compare_posterior_to_prior(fit)
    tension = pulls / np.sqrt(np.maximum(1 - widths**2, 1e-4))
    names = [parameter.prior_name for parameter in fit.problem.parameters.quantities]
    worst = int(np.argmax(np.abs(tension)))
    max_tension = float(abs(tension[worst]))
    summary = f"The data differ most from the prior on {names[worst]}, by {max_tension:.1f}σ."
    status = select_status(
        warn=max_tension > PRIOR_CONFLICT_THRESHOLD - 0.5, fail=max_tension > PRIOR_CONFLICT_THRESHOLD + 0.5
    )
    hint = "Widen or move that prior."
    if fit.Q < fit_diagnosis.BAD_FIT_Q_THRESHOLD and fit_diagnosis.find_conflicting_prior(fit.solution) != names[worst]:
        hint = "Widening it does not fix the fit, and a bad fit also pulls on correct priors. Fix the fit first."
    return Check("prior conflict", status, max_tension, summary, hint, {"names": names, "pulls": tension})


def check_prior_dominance(fit: Fit) -> Check:
    """Check the priors' part of the headline's variance in `fit`. Only the headline's prior can fail the check."""
    i = fit.names.index(fit.headline)
    fractions = {source: float(errors[i] / fit.estimate.sdev[i]) ** 2 for source, errors in fit.budget.items()}
    primary_fraction = fractions[f"prior {fit.problem.model.primary_parameter.prior_name}"]
    total = sum(fraction for source, fraction in fractions.items() if source.startswith("prior"))
    summary = f"Priors make {total:.0%} of the variance of {fit.headline}, and its own prior {primary_fraction:.0%}."
    action = "lengthen the window" if fit.problem.model.labels.has_windows else "give more points"
    hint = f"Verify those priors, or widen them and {action}."
    # Priors on excited states may legitimately limit the ground state's precision, so they only warn.
    status = select_status(warn=total > PRIOR_DOMINANCE_THRESHOLD, fail=primary_fraction > PRIOR_DOMINANCE_THRESHOLD)
    return Check("prior dominance", status, total, summary, hint, {"shares": fractions})
