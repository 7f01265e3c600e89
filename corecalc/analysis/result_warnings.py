"""The warnings of a result, and the description of its covariance treatment."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from corecalc.analysis.checks.fit_diagnosis import BAD_FIT_Q_THRESHOLD, diagnose_bad_fit
from corecalc.data.ensemble import Ensemble
from corecalc.errors import Diagnostic
from corecalc.inference.averaging.average import Average, WeightedScan
from corecalc.inference.fitting.solution import Solution
from corecalc.inference.models.derived import Quantities
from corecalc.inference.models.parameters import Role
from corecalc.runtime import gvars
from corecalc.runtime.text import format_count, format_list, format_percent

MIN_REPORTED_FACTOR = 1.01  # the smallest variance factor whose square root is visible at two decimals
PRIOR_DOMINANCE_THRESHOLD = 0.5  # posterior variance / prior variance, above which the prior outweighs the data
OFFSET_THRESHOLD = 2  # RMS residual, in sdev, from which a fit is tested for a common offset
MAX_UNCORRELATED_CHI2_FRACTION = 0.3  # an uncorrelated fit confirms the offset if it retains less of that χ²
FULL_WEIGHT_THRESHOLD = 0.95  # the data do not require a quantity whose models have less total weight
PRIOR_CONFLICT_THRESHOLD = 3.0  # in prior widths from the prior's centre
# Codes that report a normal choice and require no action.
INFO_CODES = {
    "default-key",
    "noise-cut",
    "time-step",
    "conditional",
    "partial-weight",
    "screened",
    "levels",
    "few-spare-states",
}
END_REASONS = {  # by `Signal.end_reason`
    "noise": "signal/noise falls below 3",
    "sign": "the sign changes",
    "minimum": "the correlator turns up",
    "slower": "a faint, slower term sets in",
    "backward": "a backward state sets in",
}
NO_PLATEAU_WARNING = Diagnostic(
    "no-plateau", "The effective mass reaches no plateau, so the energy depends on the model of excited states."
)


def describe_covariance(solution: Solution, window: int, primary_factor: float) -> str:
    """Describe the covariance treatment of `window`. `primary_factor` is the headline's autocorrelation factor."""
    points, count = solution.problem.points, int(solution.point_counts[window])
    ensemble, covariance = points.ensemble, points.covariance
    size, factor = ensemble.binning
    parts = list(filter(None, [ensemble.estimator.format_description(ensemble.samples is not None)]))
    if solution.factor[window] > MIN_REPORTED_FACTOR:
        unit = ("independent " if factor != 1 else "") + ("samples" if size == 1 else "bins")
        error_factor = math.sqrt(solution.factor[window])
        parts.append(f"errors × {error_factor:.2f} for {covariance.sample_count:.0f} {unit} and {count} points")
    if size != 1:
        parts.append(f"bins of {size}")
    if primary_factor != 1:
        name, error_factor = solution.problem.model.primary.name, primary_factor * math.sqrt(factor)
        parts.append(f"the statistical error of {name} × {error_factor:.2f} for its autocorrelation")
    elif factor > 1:
        parts.append(f"errors × {math.sqrt(factor):.2f} for autocorrelation")
    if ensemble.external_errors:
        parts.append(f"with the outside errors of {format_list(ensemble.external_errors)}")
    if (total := points.count_spanned_columns(count)) > count:
        parts.append(f"{total} times thinned to {count}")
    if covariance.cut_count:
        parts.append(f"SVD cut on {covariance.cut_count} of {count} modes")
    return "; ".join(parts) or "the covariance as given"


def collect_data_warnings(ensemble: Ensemble) -> list[Diagnostic]:
    warnings = (warning for correlator in ensemble.measurements.correlators for warning in correlator.warnings)
    return [*ensemble.measurements.warnings, *ensemble.warnings, *dict.fromkeys(warnings)]


def _check_singular_covariance(solution: Solution) -> list[Diagnostic]:
    if not solution.problem.points.covariance.is_singular:
        return []
    message = "The covariance is singular: points repeat one another, or outnumber the samples."
    return [Diagnostic("singular", f"{message} Its zero eigenvalues were raised by an SVD cut.")]


def _check_prior_dominance(solution: Solution, window: int) -> list[Diagnostic]:
    primary = solution.problem.model.primary
    if not primary.is_energy or solution.prior_variance_fraction[window] < PRIOR_DOMINANCE_THRESHOLD:
        return []
    message = f"{primary.name} is set more by its prior, {primary.prior_name}, than by the data."
    return [Diagnostic("prior-dominated", f"{message} Verify that prior, or widen it.", setting="prior")]


def _check_fit_offset(solution: Solution) -> list[Diagnostic]:
    """Warn if `solution` is offset from the data, which strong correlations allow for a slightly better shape."""
    problem, x = solution.problem, solution.x
    sdev = np.sqrt(np.diag(problem.points.covariance.regulated_matrix))
    pulls = (problem.evaluate_model(x)[0][0] - problem.points.mean) / sdev
    offset = math.sqrt(np.mean(pulls**2) / solution.factor[0])
    if offset < OFFSET_THRESHOLD:
        return []
    uncorrelated = replace(problem, whitening_override=np.diag(1 / sdev)).minimise_chi2(x)
    if uncorrelated.chi2[0] > MAX_UNCORRELATED_CHI2_FRACTION * offset**2 * len(sdev):
        return []
    quantities = Quantities(problem.parameters)
    i = quantities.entries.index(problem.model.primary)
    estimate = solution.compute_estimate(quantities)
    means = estimate.mean, quantities.compute_values(uncorrelated.x[0])
    values = [gvars.format_gvar(mean[i], estimate.sdev[i]) for mean in means]
    message = (
        f"The fit lies {offset:.1f} sdev off the data, and correlated and uncorrelated fits disagree: "
        f"{quantities.names[i]} = {values[0]} against {values[1]}. The model may lack a small, smooth term."
    )
    return [Diagnostic("off-the-data", message)]


def collect_fit_warnings(
    solution: Solution, derived: Mapping[str, str], names: tuple[str, ...], spare_count: int
) -> list[Diagnostic]:
    """Return the warnings of `solution`. Its `spare_count` automatic spare parameters need no data points."""
    parameters, count = solution.problem.parameters, int(solution.point_counts[0])
    warnings = _check_singular_covariance(solution) + _check_fit_offset(solution) + _check_prior_dominance(solution, 0)
    if not solution.converged[0]:
        message = "The fit has not converged. Centre the priors closer to the data."
        warnings.append(Diagnostic("not-converged", message, setting="prior"))
    if solution.Q[0] < BAD_FIT_Q_THRESHOLD:
        message = f"The fit is bad (Q = {solution.Q[0]:.1g}), so its errors are unreliable."
        warnings.append(Diagnostic("bad-fit", t"{message} {diagnose_bad_fit(solution)}"))
    if count <= len(parameters) - spare_count:
        message = f"The window has only {format_count(count, 'point')} for {len(parameters)} parameters."
        warnings.append(Diagnostic("underdetermined", f"{message} The priors determine the fit, and χ² tests nothing."))
    pulls = np.abs(solution.x[0] - parameters.centre) / parameters.width
    if conflicts := [p.prior_name for p, pull in zip(parameters.quantities, pulls) if pull > PRIOR_CONFLICT_THRESHOLD]:
        message = f"The fit pulls {format_list(conflicts)} up to {pulls.max():.1f} widths from the prior's centre."
        warnings.append(Diagnostic("prior-conflict", message, setting="prior"))
    if missing := set(derived) - set(names):
        message = f"This fit has too few states for {format_list(sorted(missing))}."
        warnings.append(Diagnostic("derived-missing", message, setting="derived"))
    return warnings


def build_conditional_warnings(average: Average | None) -> list[Diagnostic]:
    """Return the warning for a fit whose window was selected by `average`, if there is one."""
    if average is None:
        return []
    message = (
        "The window was chosen by weight, and this fit's errors are conditional on that choice. "
        f"Quote the model average: {average.headline} = {average.text(average.headline)}."
    )
    return [Diagnostic("conditional", message)]


def describe_spare_state_effect(solution: Solution, reference: Solution) -> Diagnostic:
    """Compare the lowest energies of `solution` with those of `reference`, the same fit with spare states."""
    texts = []
    for fit in (solution, reference):
        quantities = Quantities(fit.problem.parameters)
        estimate, count = fit.compute_estimate(quantities), min(2, solution.problem.model.order)
        values = [(p, *v) for p, *v in zip(quantities.entries, estimate.mean, estimate.sdev) if p.is_energy][:count]
        texts.append(format_list(f"{p.name} = {gvars.format_gvar(mean, sdev)}" for p, mean, sdev in values))
    model = reference.problem.model
    message = f"This fit has few spare states. {model.labels.format_order(model.order)} would give {texts[1]}"
    return Diagnostic("few-spare-states", t"{message}, in place of {texts[0]}.", setting="model.states")


def collect_average_warnings(weighted: WeightedScan) -> list[Diagnostic]:
    scan, space = weighted.scan, weighted.scan.space
    solution, window = scan.locations[weighted.best_index]
    warnings = _check_singular_covariance(solution) + _check_prior_dominance(solution, window)
    tmax = scan.window_bounds[1].max()
    for end_reason in sorted({signal.end_reason for signal in space.signals if signal.tmax == tmax} - {""}):
        warnings.append(Diagnostic("noise-cut", f"Times after {tmax:g} are cut, where {END_REASONS[end_reason]}."))
    if screened := Counter(filter(None, weighted.exclusion_reasons)):
        counts = format_list(f"{count} {reason}" for reason, count in screened.items())
        warnings.append(Diagnostic("screened", f"Of {len(scan.orders)} models, some get no weight: {counts}."))
    if solution.Q[window] < BAD_FIT_Q_THRESHOLD:
        warnings.append(Diagnostic("bad-fit", f"Even the top model fits poorly (Q = {solution.Q[window]:.1g})."))
    # An amplitude has the same weight as its state's energy, so only the energy is listed.
    partial = [
        f"{p.name} ({format_percent(fraction)})"
        for p, fraction in zip(scan.parameters, weighted.weight_fraction)
        if fraction < FULL_WEIGHT_THRESHOLD and p.role not in (Role.AMPLITUDE, Role.PRODUCT)
    ]
    if partial:
        message = f"Only some models have {format_list(partial)}. Each is averaged over that fraction of the weight."
        warnings.append(Diagnostic("partial-weight", message))
    if weighted.best_candidate.model.variant_suffix:
        message = (
            "The data favour a constant, such as a thermal or vacuum term, and most of the weight has one. "
            "A term that decays slowly instead, as in a moving frame, can mimic it and would lower the energy."
        )
        warnings.append(Diagnostic("constant", message))
    if space.lacks_plateau:
        warnings.append(NO_PLATEAU_WARNING)
    return warnings
