"""Generate a script that repeats the current fit with only lsqfit and gvar. User text is inserted only via repr."""

import math
from collections import Counter
from itertools import groupby

import numpy as np

from corecalc.config.expressions import to_python
from corecalc.data.covariance import Covariance
from corecalc.data.ensemble import Ensemble, Points
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.models.priors import Prior
from corecalc.runtime.arrays import Floats

_HEADER_TEMPLATE = '''\
"""{title} with lsqfit, written by corecalc. Run it with Python, with its .npz beside it."""

from pathlib import Path

import gvar as gv
import lsqfit
import numpy as np

SOURCE = {source!r}
{load_statement}
'''

_SAMPLES_TEMPLATE = """\
# The samples are cleaned, folded and binned. Each column is one time of one correlator.
samples = stored["samples"][:, keep]
mean = samples.mean(axis=0)
covariance = np.atleast_2d(np.cov(samples, rowvar=False, ddof=0)) / {divisor}
"""

_MEANS_CODE = """\
mean, covariance = stored["mean"][keep], stored["covariance"][np.ix_(keep, keep)]
"""

_PRIORS_TEMPLATE = """\
# Each prior's family, centre and width, and where the search starts (in widths from the centre).
PRIORS = {{
{rows}}}
# The fit's variables are unit Gaussians, so that it does not depend on the data's scale.
prior = {{name: gv.gvar(np.zeros(len(rows)), np.ones(len(rows))) for name, rows in PRIORS.items()}}
start = {{name: np.array([row[3] for row in rows], float) for name, rows in PRIORS.items()}}
{correlation}

def physical(z):
    def value(z, family, mean, sdev, _):
        return mean * gv.exp(z * sdev / mean) if family == "lognormal" else mean + z * sdev

    return {{name: np.array([value(zn, *row) for zn, row in zip(z[name], rows)]) for name, rows in PRIORS.items()}}


"""

_FIT_TEMPLATE = """\
options = dict(fcn=model, prior=prior, p0=start, svdcut={svdcut}, tol=1e-10)
data = gv.gvar(mean, {errors})
fit = lsqfit.nonlinear_fit(data=data, **options)
chi2, logGBF = fit.chi2, fit.logGBF
"""

FINITE_SAMPLE_TEMPLATE = """\

# A covariance from N samples makes the errors too small. Fit again with it multiplied by F.
N = {samples!r}
nu = max(0, len(mean) - fit.svdn - np.sum(1 - np.diag(fit.cov)))
F = (N - 1) * (N - 2) / ((N - 1 - nu) * (N - 2 - nu))
data = gv.gvar(mean, F * covariance)
fit = lsqfit.nonlinear_fit(data=data, **options)
"""

_AUTOCORRELATION_TEMPLATE = """\

# Each result has its own autocorrelation. The Gamma method on its fluctuations gave these factors for its data's part.
STRETCH = {stretch!r}
pulls = np.append(gv.BufferDict(prior).buf, {inputs})
for name, value in results.items():
    settled = value.mean + gv.deriv(value, pulls).dot(pulls)
    results[name] = settled + STRETCH[name] * (value - settled)
"""

_EXTERNAL_ERROR_TEMPLATE = """\

# Errors from outside the ensemble shift the mean, and so each result.
shift = gv.gvar(np.zeros(len(stored["outside"])), np.ones(len(stored["outside"]))).dot(stored["outside"][:, keep])
for name, value in results.items():
    results[name] = value + gv.deriv(value, data).dot(shift){unstretch}
"""

_PRINT_CODE = """\

print(f"chi2 = {chi2:.4f}  dof = {fit.dof}  logGBF = {logGBF:.4f}")
for name, value in results.items():
    print(f"{name} = {value}  ({value.mean:.9g} +- {value.sdev:.6g})")
"""


def emit_load_statement(data_filename: str) -> str:
    return f"stored = np.load(Path(__file__).with_name({data_filename!r}))"


def emit_header(title: str, ensemble: Ensemble, data_filename: str) -> str:
    load_statement = emit_load_statement(data_filename)
    return _HEADER_TEMPLATE.format(title=title, source=ensemble.measurements.name, load_statement=load_statement)


def collect_ensemble_arrays(ensemble: Ensemble) -> dict[str, Floats]:
    means = {"mean": ensemble.mean, "covariance": ensemble.covariance}
    values = means if ensemble.samples is None else {"samples": ensemble.samples}
    if ensemble.external_errors:
        values["outside"] = np.concatenate(list(ensemble.external_errors.values()))
    return {**values, "time": ensemble.time, "correlator": ensemble.channel.astype(float)}


def _emit_data(fit: Fit) -> str:
    ensemble, lines = fit.problem.points.ensemble, ["windows = [  # the times that are fitted"]
    for channel, times in zip(ensemble.channels, map(np.ndarray.tolist, fit.candidate.times)):
        is_contiguous = times and times == list(range(int(times[0]), int(times[-1]) + 1))
        code = f"np.arange({times[0]:.0f}, {times[-1] + 1:.0f})" if is_contiguous else f"np.array({times})"
        lines.append(f"    {code},  # {channel.key!a}")
    mask = 'inside = [(stored["correlator"] == c) & np.isin(stored["time"], t) for c, t in enumerate(windows)]'
    return "\n".join([*lines, "]", mask, "keep = np.any(inside, axis=0)", "", emit_moments(ensemble)])


def emit_moments(ensemble: Ensemble) -> str:
    """Return code that computes the mean and covariance of the columns of `ensemble` in the script's mask `keep`."""
    if ensemble.samples is None:
        return _MEANS_CODE
    factor = ensemble.binning.factor
    scaling = f"covariance *= {factor!r}  # 2 tau_int\n" if factor != 1 else ""
    return _SAMPLES_TEMPLATE.format(divisor=ensemble.estimator.format_divisor_code(factor)) + scaling


def emit_prior(prior: Prior) -> str:
    distribution, (mean, sdev) = "lognormal" if prior.lognormal else "normal", prior.parse_moments()
    return f"{distribution!r}, {mean:.12g}, {sdev:.12g}"


def compute_lsqfit_svdcut(points: Points) -> float:
    """Return the svdcut with which lsqfit regulates the same eigenvalues as `points.covariance`."""
    covariance = points.covariance
    if covariance.dropped_count:
        return points.ensemble.svdcut
    scale = np.sqrt(np.diag(covariance.raw_matrix))
    eigenvalues = np.linalg.eigvalsh(covariance.regulated_matrix / scale / scale[:, None])
    return float(f"{eigenvalues[0] / eigenvalues[-1] * (1 - 1e-8):.11g}") if covariance.cut_count else 1e-15


def emit_initial_fit(covariance: Covariance, svdcut_code: str) -> str:
    errors = "np.sqrt(np.diag(covariance))" if covariance.is_diagonal else "covariance"
    return _FIT_TEMPLATE.format(errors=errors, svdcut=svdcut_code)


def _emit_prior_correlation(correlation: Floats | None) -> str:
    if correlation is None:
        return ""
    rows = "".join(f"    {row},\n" for row in correlation.tolist())
    return (
        f"CORRELATION = np.array([  # of the priors, in their order\n{rows}])\n"
        "variables = iter(gv.gvar(np.zeros(len(CORRELATION)), CORRELATION))\n"
        "prior = {name: np.array([next(variables) for _ in rows]) for name, rows in PRIORS.items()}\n"
    )


def _emit_priors(fit: Fit) -> str:
    parameters = fit.problem.parameters
    starts = (fit.solution.x_unscaled[0] - parameters.centre) / parameters.width
    priors, rows = zip(parameters.quantities, parameters.priors, starts), ""
    for prior_key, members in groupby(priors, lambda row: row[0].prior_key):
        entries = "".join(f"        ({emit_prior(prior)}, {start:.8g}),\n" for _, prior, start in members)
        rows += f"    {prior_key!r}: [\n{entries}    ],\n"
    return _PRIORS_TEMPLATE.format(rows=rows, correlation=_emit_prior_correlation(parameters.correlation))


def _emit_results(fit: Fit) -> str:
    lines = ["\np = physical(fit.p)", "results = {"]
    counts = Counter[str]()
    for parameter in fit.problem.parameters.quantities:
        key, n = parameter.prior_key, counts[parameter.prior_key]
        counts[key] += 1
        value = f"sum(p[{key!r}][:{n + 1}])" if parameter.is_energy else f"p[{key!r}][{n}]"
        lines.append(f"    {parameter.name!r}: {value},")
    derived = {name: text for name, text in fit.quantities.formulas.derived if name in fit.names}
    lines += ["}"]
    inputs = dict(zip(dict(fit.quantities.formulas.inputs), fit.quantities.formulas.input_moments.T.tolist()))
    lines += [f"results[{name!r}] = gv.gvar({mean!r}, {sdev!r})  # an input" for name, (mean, sdev) in inputs.items()]
    lines += [f"results[{n!r}] = gv.gvar(0, 0) + ({to_python(text, 'results')})" for n, text in derived.items()]
    if inputs:
        lines.append(f"inputs = [results.pop(name) for name in {list(inputs)!r}]")
    return "\n".join(lines) + "\n"


def build_fit_script(fit: Fit, data_filename: str) -> str:
    """Return the script for `fit`. It loads the arrays of `collect_ensemble_arrays` from `data_filename`."""
    covariance, ensemble = fit.problem.points.covariance, fit.problem.points.ensemble
    factors = fit.linearization.sdev_factor
    has_autocorrelation = bool(np.any(factors != 1))
    stretch = dict(zip(fit.names, factors.round(6).tolist()))
    inputs = "inputs" if fit.quantities.formulas.inputs else "[]"
    unstretch = " / STRETCH[name]" if has_autocorrelation else ""
    parts = [
        emit_header("A Bayesian fit", ensemble, data_filename),
        _emit_data(fit) + "\n",
        _emit_priors(fit),
        fit.problem.model.script + "\n\n",
        emit_initial_fit(covariance, repr(compute_lsqfit_svdcut(fit.problem.points))),
        FINITE_SAMPLE_TEMPLATE.format(samples=covariance.sample_count) if covariance.sample_count < math.inf else "",
        _emit_results(fit),
        ensemble.estimator.script,
        _AUTOCORRELATION_TEMPLATE.format(stretch=stretch, inputs=inputs) if has_autocorrelation else "",
        _EXTERNAL_ERROR_TEMPLATE.format(unstretch=unstretch) if ensemble.external_errors else "",
        _PRINT_CODE,
    ]
    return "".join(parts)
