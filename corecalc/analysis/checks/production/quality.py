"""Goodness-of-fit checks."""

import numpy as np
from scipy.special import stdtr

from corecalc.analysis.checks import fit_diagnosis
from corecalc.analysis.checks.production.check import Check, select_status
from corecalc.errors import Message
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.solution import compute_whitened_jacobian
from corecalc.inference.resampling import draw_svd_noise
from corecalc.runtime.random_streams import Stream, create_rng

WARN_P_THRESHOLD, FAIL_P_THRESHOLD = 0.02, 0.001  # ten such checks fail valid data about once in 100
NOISY_FIT_COUNT = 200  # determines the median χ² to a tenth of its spread


def _make_p_value_check(name: str, p_value: float, summary: str, hint: Message, **plot_data: object) -> Check:
    status = select_status(warn=p_value < WARN_P_THRESHOLD, fail=p_value < FAIL_P_THRESHOLD)
    return Check(name, status, p_value, summary, hint, plot_data)


def _get_fit_hint(fit: Fit) -> Message:
    """Return a remedy for `fit`. Trial fits can identify one only if Q < `BAD_FIT_Q_THRESHOLD`."""
    if fit.Q < fit_diagnosis.BAD_FIT_Q_THRESHOLD:
        return fit_diagnosis.diagnose_bad_fit(fit.solution)
    return fit.problem.model.labels.fit_hint


def check_fit_quality(fit: Fit) -> Check:
    points = fit.problem.points
    pulls = (points.mean - fit.problem.evaluate_model(fit.x)[0][0]) / np.sqrt(np.diag(points.covariance.raw_matrix))
    summary = f"χ²/dof = {fit.chi2:.1f}/{fit.dof}, and Q = {fit.Q:.2g}."
    hint = t"{_get_fit_hint(fit)} Look at the residuals too."
    plot_data = {"times": points.time, "channels": points.channel, "pulls": pulls}
    return _make_p_value_check("fit quality", fit.Q, summary, hint, **plot_data)


def check_noisy_fit_quality(fit: Fit) -> Check:
    """Check Q of `fit` with prior and SVD noise added. Without it, wide priors and an SVD cut bias χ² low."""
    problem, parameters, covariance = fit.problem, fit.problem.parameters, fit.problem.points.covariance
    rng = create_rng(fit.analysis.seed, Stream.CHECKS, 0)
    centre = parameters.centre + rng.standard_normal((NOISY_FIT_COUNT, len(parameters))) @ parameters.covariance_sqrt.T
    data = problem.points.mean + draw_svd_noise(covariance, rng, NOISY_FIT_COUNT)
    starts = np.broadcast_to(fit.solution.x_unscaled, centre.shape)
    chi2 = problem.minimise_chi2(starts, data=data, centre=centre, tolerance=1e-3).chi2
    median_chi2, point_count = np.median(chi2), len(problem.points)
    quality = float(covariance.compute_p_value(np.array(median_chi2), np.array(point_count), fit.solution.nu[0]))
    summary = f"With prior and SVD noise, the median χ²/dof is {median_chi2 / fit.dof:.2f}, and Q = {quality:.2g}."
    hint = _get_fit_hint(fit)
    if fit.Q >= WARN_P_THRESHOLD:
        hint = t"Wide priors or the cut may be hiding a poor fit. {hint}"
    ratios = chi2[np.isfinite(chi2)] / fit.dof
    return _make_p_value_check("fit quality with noise", quality, summary, hint, ratios=ratios)


def check_residuals(fit: Fit) -> Check:
    """Check the leave-one-out residuals of `fit`: each point against the prediction from all the others."""
    points = fit.problem.points
    whitening, solution = points.covariance.whitening_matrix, fit.solution
    scale = np.sqrt(fit.factor)
    residual = whitening @ (points.mean - fit.problem.evaluate_model(fit.x)[0][0]) / scale
    jacobian = compute_whitened_jacobian(fit.problem, solution.x, solution.point_counts)[0] / scale
    projector = np.eye(len(points)) - jacobian.T @ solution.inverse_normal[0] @ jacobian
    variance = np.sum(whitening * (projector @ whitening), axis=0)
    pulls = whitening.T @ residual / np.sqrt(np.maximum(variance, 1e-12 * np.sum(whitening**2, axis=0)))
    worst = int(np.argmax(np.abs(pulls)))
    dof = min(max(points.ensemble.effective_samples - solution.nu[0] - 1, 2), 1e6)
    p_value = float(min(1, 2 * fit.dof * stdtr(dof, -abs(pulls[worst]))))
    key = points.ensemble.channels[points.channel[worst]].key
    labels = fit.problem.model.labels
    location = f"{labels.variable}{' =' * labels.has_windows} {points.time[worst]:g}"
    location += f" of {key}" if len(points.ensemble.channels) > 1 else ""
    hint = f"Look at that {'time' if labels.variable == 't' else 'point'} in the data, or "
    hint += "move the window off it." if labels.has_windows else "leave it out with a condition in the formula."
    summary = f"The largest residual is {abs(pulls[worst]):.1f}σ, at {location} (p = {p_value:.2g} among {fit.dof})."
    return _make_p_value_check("residuals", p_value, summary, hint, pulls=pulls)
