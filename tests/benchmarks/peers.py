"""The same fits in idiomatic lsqfit, corrfitter and emcee."""

import corrfitter
import emcee
import gvar
import lsqfit
import numpy as np

from corecalc.inference.fitting.convergence import diagnose_convergence


def build_gvar_prior(parameters, centre=None):
    """Return the priors of `parameters` in gvar's convention for log-normal priors."""
    centre, prior = parameters.centre if centre is None else centre, gvar.BufferDict()
    for key in dict.fromkeys(parameter.prior_key for parameter in parameters.quantities):
        indices = [a for a, parameter in enumerate(parameters.quantities) if parameter.prior_key == key]
        prior[f"log({key})" if parameters.is_log[indices[0]] else key] = gvar.gvar(
            centre[indices], parameters.width[indices]
        )
    return prior


def build_start(prior, x):
    return gvar.BufferDict(gvar.mean(prior), buf=np.array(x))


def build_exponential_model(times, period):
    def evaluate_model(p):
        energy = np.cumsum(p["dE"])
        shape = gvar.exp(-np.outer(times, energy))
        if period:
            shape = shape + np.sign(period) * gvar.exp(-np.outer(abs(period) - times, energy))
        return shape.dot(p["a"] ** 2)

    return evaluate_model


def build_corrfitter_models(fit):
    """Return the Corr2 models for `fit`, in the order of its points."""
    analysis, points, models = fit.analysis, fit.problem.points, []
    for c, correlator in enumerate(analysis.correlator):
        a, b = (f"a_{label}" if label else "a" for label in (correlator.source, correlator.sink))
        staggered = {"a": (a, "ao"), "b": (b, "ao"), "dE": ("dE", "dEo"), "s": (1, -1)}
        names = staggered if analysis.model.oscillating else {"a": a, "b": b, "dE": "dE"}
        times = np.sort(points.time[points.channel == c]).astype(int).tolist()
        models.append(corrfitter.Corr2(str(c), tdata=times, tfit=times, tp=correlator.period or None, **names))
    return models


def refit_replicas(fit, data, centres, use_corrfitter=False):
    """Refit each row of `data` from `fit` and return χ². The covariance is fixed, as in bootstrapped_fit_iter."""
    points, parameters = fit.problem.points, fit.problem.parameters
    noise = gvar.gvar(np.zeros(fit.dof), fit.factor * points.covariance.regulated_matrix)
    model = build_exponential_model(points.time, fit.analysis.correlator[0].period)
    fitter = corrfitter.CorrFitter(models=build_corrfitter_models(fit)) if use_corrfitter else None
    chi2 = []
    for mean, centre in zip(data, centres):
        prior = build_gvar_prior(parameters, centre)
        options = {"prior": prior, "p0": build_start(prior, fit.x)}
        if fitter:
            pdata = {str(c): (mean + noise)[points.channel == c][::-1] for c in range(len(fit.analysis.correlator))}
            chi2.append(fitter.lsqfit(pdata=pdata, **options).chi2)
        else:
            chi2.append(lsqfit.nonlinear_fit(data=mean + noise, fcn=model, **options).chi2)
    return np.array(chi2)


def scan_with_lsqfit(scan):
    """Return χ² of the models of `scan`, starting each fit from the previous one."""
    ensemble, chi2, start = scan.space.ensemble, [], None
    data = gvar.gvar(ensemble.mean, ensemble.covariance)
    for candidate in scan.candidates:
        tmin, tmax = candidate.window
        in_window = (ensemble.time >= tmin) & (ensemble.time <= tmax)
        model = build_exponential_model(ensemble.time[in_window], ensemble.periods[0])
        fit = lsqfit.nonlinear_fit(
            data=data[in_window], fcn=model, prior=build_gvar_prior(candidate.model.parameters), p0=start
        )
        start = fit.pmean
        chi2.append(fit.chi2)
    return np.array(chi2)


def sample_with_emcee(fit, steps):
    problem, parameters = fit.problem, fit.problem.parameters

    def compute_log_density(x):
        residual = (problem.evaluate_model(x)[0] - problem.points.mean) @ problem.points.covariance.whitening_matrix.T
        chi2 = np.sum(residual**2, axis=1) + np.sum(((x - parameters.centre) / parameters.width) ** 2, axis=1)
        return np.where(np.isfinite(chi2), -chi2 / 2, -np.inf)

    start = np.random.default_rng(0).multivariate_normal(fit.x, 1e-4 * fit.solution.inverse_normal[0], 64)
    sampler = emcee.EnsembleSampler(*start.shape, compute_log_density, vectorize=True)
    sampler.random_state = np.random.RandomState(0).get_state()
    with np.errstate(all="ignore"):
        sampler.run_mcmc(start, steps, skip_initial_state_check=True)
    return diagnose_convergence(
        parameters.compute_values(sampler.get_chain(discard=steps // 5, thin=10).swapaxes(0, 1))
    )
