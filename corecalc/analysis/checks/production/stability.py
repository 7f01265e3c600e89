"""Checks that the result is stable under changes of the window, the model, the method and the samples."""

import numpy as np

from corecalc.analysis.checks.method_comparison import compare_methods
from corecalc.analysis.checks.production.check import Check, make_untested_check, select_status
from corecalc.errors import Fix
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.result import Draws
from corecalc.inference.fitting.sampler import Chains
from corecalc.inference.fitting.variants import FitVariant, fit_other_model, fit_other_orders, fit_shorter_windows
from corecalc.runtime import gvars

SHIFT_THRESHOLDS = (2, 3)  # to warn and to fail, in sdev; fits to the same data scatter by less than 1
SPLIT_HALF_THRESHOLDS = (2.3, 3.5)  # to warn and to fail for independent halves: p = 2% and 0.05%
MAX_METHOD_DISCREPANCY = 2  # the error ratio, or shift in sdev, above which the Gaussian approximation fails


def _compare_fits(fit: Fit, name: str, others: list[FitVariant], template: str, hint: str) -> Check:
    """Check that `others`, which share the data of `fit`, agree with it within the larger of the two errors."""
    if not others:
        fallback_hint = "Widen the window." if fit.problem.model.labels.has_windows else "Give more points."
        return Check(name, "warn", np.nan, "There is no other fit to compare with.", fallback_hint)
    mean, sdev = fit.value(fit.headline)
    pulls = [abs(other.mean - mean) / max(other.sdev, sdev) for other in others]
    worst = int(np.argmax(pulls))
    summary = f"{fit.headline} moves by at most {pulls[worst]:.1f}σ, {template.format(others[worst].label)}."
    plot_data = {"fits": [FitVariant("this fit", mean, sdev, fit.Q), *others]}
    status = select_status(warn=pulls[worst] > SHIFT_THRESHOLDS[0], fail=pulls[worst] > SHIFT_THRESHOLDS[1])
    return Check(name, status, pulls[worst], summary, hint, plot_data)


def check_window_stability(fit: Fit) -> Check:
    labels = fit.problem.model.labels
    template = "in the window {}" if labels.has_windows else "with only rows {}"
    hint = "Shorten the window, or add a state." if labels.order == "states" else labels.fit_hint
    return _compare_fits(fit, "stability in window", fit_shorter_windows(fit), template, hint)


def check_size_stability(fit: Fit) -> Check:
    name, model = "stability in states", fit.problem.model
    if not (others := fit_other_orders(fit, model.larger_orders)):
        plot_data = {"fits": [FitVariant("this fit", *fit.value(fit.headline), fit.Q)]}
        return Check(name, "warn", np.nan, "No model has more terms than this.", "Add a larger model.", plot_data)
    hint = "Add terms until the result is stable, or quote the average."
    return _compare_fits(fit, name, others, model.labels.order_phrase, hint)


def check_term_stability(fit: Fit) -> Check:
    """Check the effect on `fit` of adding or removing a constant. Data can rarely exclude a small one."""
    name, baseline = "stability in terms", FitVariant("this fit", *fit.value(fit.headline), fit.Q)
    if (alternative := fit.problem.model.alternative_model) is None:
        return Check(name, "pass", 0, "This model has no optional term.", "", {"fits": [baseline]})
    label, model = alternative
    other = fit_other_model(fit, label, model)
    pull = abs(other.mean - baseline.mean) / max(other.sdev, baseline.sdev)
    summary = f"With {label}, {fit.headline} would be {gvars.format_gvar(other.mean, other.sdev)}: {pull:.1f}σ away."
    # Removing a required term always shifts the result, so only an added term affects the status.
    omission_pull = pull * (len(model.parameters) > len(fit.problem.parameters))
    status = select_status(warn=omission_pull > SHIFT_THRESHOLDS[0], fail=omission_pull > SPLIT_HALF_THRESHOLDS[1])
    return Check(name, status, pull, summary, t"Set {Fix('model.constant', True)}.", {"fits": [baseline, other]})


def check_method_agreement(fit: Fit, chains: Chains, replicas: Draws | None) -> Check:
    name, methods = fit.headline, dict[str, Draws]()
    if chains.converged_mask[chains.names.index(name)]:
        methods["Metropolis"] = chains
    if replicas:
        methods["the bootstrap"] = replicas
    comparison = compare_methods(fit, methods, name)
    error_ratio = max(comparison.ratio, 1 / max(comparison.ratio, 1e-9))
    status = select_status(
        warn=not comparison.agree or "Metropolis" not in methods,
        fail=error_ratio > MAX_METHOD_DISCREPANCY or abs(comparison.shift) > MAX_METHOD_DISCREPANCY,
    )
    summary = t"{name}: {comparison.message}{'' if 'Metropolis' in methods else ' Metropolis did not converge.'}"
    fits = [FitVariant("Gaussian", *fit.value(name), np.nan)]
    fits += [FitVariant(label.removeprefix("the "), *draws.median(name), np.nan) for label, draws in methods.items()]
    hint = "Quote medians and intervals from the draws, or use a smaller model or firmer priors."
    return Check("agreement of methods", status, error_ratio, summary, hint, {"fits": fits})


def check_split_half_agreement(fit: Fit) -> Check:
    """Fit each half of the samples with the weights of `fit`, so that only the data differ, and compare them."""
    points = fit.problem.points
    if points.ensemble.samples is None or fit.analysis.data.resampled == "bootstrap":
        return make_untested_check("agreement of halves", fit)
    halves = [half.mean(axis=0) for half in np.array_split(points.ensemble.samples[:, points.columns], 2)]
    minima = fit.problem.minimise_chi2(np.array([fit.x, fit.x]), data=np.array(halves), factor=fit.factor)
    i = fit.names.index(fit.headline)
    values, sdev = fit.quantities.compute_values(minima.x)[:, i], float(np.sqrt(2) * fit.budget["statistics"][i])
    pull = float(abs(values[0] - values[1]) / (np.sqrt(2) * sdev + 1e-300))
    fits = [FitVariant("whole", *fit.value(fit.headline), np.nan)]
    fits += [FitVariant(label, value, sdev, np.nan) for label, value in zip(("first half", "second half"), values)]
    summary = f"{fit.headline} differs by {pull:.1f}σ between the halves of the ensemble."
    hint = "Look at the history on the Data page for a drift, or for streams that differ."
    status = select_status(warn=pull > SPLIT_HALF_THRESHOLDS[0], fail=pull > SPLIT_HALF_THRESHOLDS[1])
    return Check("agreement of halves", status, pull, summary, hint, {"fits": fits})
