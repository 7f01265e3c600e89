"""Generate a script that repeats the model average with only lsqfit and gvar. User text is inserted only via repr."""

import ast
import math
from collections.abc import Iterable
from itertools import groupby
from textwrap import indent

import numpy as np

from corecalc.config.expressions import to_python
from corecalc.inference.averaging.average import Average, WeightedScan
from corecalc.inference.averaging.criteria import CRITERIA, compute_uncorrected_ic
from corecalc.inference.models.model import Model
from corecalc.inference.models.parameters import Role
from corecalc.reporting.export import fit_script
from corecalc.runtime.arrays import Floats, Ints

# Models whose combined fraction of every quantity's weight and variance is below this change no quoted digit.
CONTRIBUTION_THRESHOLD = 1e-4
PER_FIT_NAMES = {"physical", "windows", "keep"}  # names in `Model.script` whose values differ between fits

_FIT_FUNCTION_TEMPLATE = '''\
def fit_one(number, size, svdcut):
    """One model's results, and what its weight is made from."""
    keep = stored["keep"][number]  # its points: those of its window, less any that were thinned out
    windows = [stored["time"][keep & (stored["correlator"] == c)] for c in range({channels})]
{data}
    # The fit's variables are unit Gaussians, so that it does not depend on the data's scale.
    formula, priors, predictions = SIZES[size]
    k = sum(map(len, priors.values()))
    correlation = stored["correlation " + size]  # of the priors
    variables, starts = iter(gv.gvar(np.zeros(k), correlation)), iter(stored["start"][number])
    prior = {{name: np.array([next(variables) for _ in rows]) for name, rows in priors.items()}}
    start = {{name: np.array([next(starts) for _ in rows]) for name, rows in priors.items()}}

    def physical(z):
        return {{name: np.array([natural(zn, *row[1:]) for zn, row in zip(z[name], priors[name])]) for name in priors}}

    model = formula(physical, windows, keep)
{fit}\
    chi2_prior = fit.pmean.buf @ np.linalg.solve(correlation, fit.pmean.buf)
    terms = dict(chi2_data=chi2 - chi2_prior, chi2_prior=chi2_prior, logGBF=logGBF, k=k, cut={shared} - fit.dof)
{finite}
    results = {{}}
    for name, values in physical(fit.p).items():
        results.update(zip((row[0] for row in priors[name]), np.cumsum(values) if name in GAPS else values))
{derived}{treatment}
    return {{name: parts(value, prior, data, keep) for name, value in results.items()}}, terms


'''

_HELPERS_TEMPLATE = '''\
def natural(z, family, mean, sdev):
    return mean * gv.exp(z * sdev / mean) if family == "lognormal" else mean + z * sdev


def parts(result, prior, data, keep):
    """Its mean, its variance, the part of that which is not the data's, and its shifts by errors from outside."""
    outside = {outside}
    return result.mean, result.var, result.partialvar(prior{inputs}), outside


'''

_DERIVED_CODE = """\
    for name, expression in (predictions | DERIVED).items():
        try:
            results[name] = gv.gvar(0, 0) + expression({**INPUTS, **results})
        except KeyError:  # this model has too few states for it
            pass
"""

_AVERAGE_TEMPLATE = """\
fits, information = [], []
for number, (label, size, svdcut{columns}) in enumerate(MODELS):
    results, terms = fit_one(number, size, svdcut)
    fits.append(results)
    information.append(criterion(**terms{arguments}))
information = np.array(information)


def weights(information):
    w = np.exp((information.min() - information) / 2)
    return w / w.sum()


print(f"{{'model':24}} weight")
for row, weight in zip(MODELS, weights(information)):
    print(f"{{row[0]:24}} {{weight:.4f}}")

# Each result has its own autocorrelation. The Gamma method on its fluctuations gave these factors for its data's part.
STRETCH = {stretch!r}
for name, stretch in STRETCH.items():
    have = [m for m, results in enumerate(fits) if name in results and np.isfinite(results[name][1])]
    w = weights(information[have])
    means, variances, settled, outside = (np.array(part) for part in zip(*(fits[m][name] for m in have)))
    mean = w @ means
    statistical = w @ (settled + stretch**2 * (variances - settled)) + np.sum((w @ outside) ** 2)
    result = gv.gvar(mean, np.sqrt(statistical + w @ (means - mean) ** 2))
    print(f"{{name}} = {{result}}  ({{result.mean:.9g}} +- {{result.sdev:.6g}})")
"""


def _select_models(weighted: WeightedScan) -> Ints:
    """Return the indices of the models in `weighted` that the script fits, by descending weight."""
    estimates, total = weighted.estimates, weighted.estimate
    with np.errstate(all="ignore"):
        variance_ratio = np.nan_to_num((estimates.sdev**2 + (estimates.mean - total.mean) ** 2) / total.sdev**2)
    fractions = np.max(weighted.conditional_weights * np.maximum(variance_ratio, 1), axis=1)
    order = np.argsort(fractions)
    selected = order[np.cumsum(fractions[order]) > CONTRIBUTION_THRESHOLD]
    return selected[np.argsort(weighted.ic[selected], kind="stable")]


def _assign_model_labels(weighted: WeightedScan, selected: Ints) -> dict[Model, str]:
    """Return a unique label for each distinct model in `selected`, independent of its windows."""
    models = sorted({weighted.scan.get_candidate(m).model for m in selected}, key=lambda model: model.size)
    unique = len({model.label for model in models}) == len(models)
    return {model: model.label if unique else f"{model.label} ({n})" for n, model in enumerate(models, 1)}


def collect_average_arrays(average: Average) -> dict[str, Floats]:
    scan, selected = average.mixture.scan, _select_models(average.mixture)
    ensemble = scan.space.ensemble
    keep = np.zeros((len(selected), len(ensemble.mean)), bool)
    start = np.zeros((len(selected), max(len(solution.problem.parameters) for solution in scan.solutions)))
    for row, m in enumerate(selected):
        (solution, w), parameters = scan.locations[m], scan.get_candidate(m).model.parameters
        keep[row, scan.get_candidate(m).points.columns] = True
        start[row, : len(parameters)] = (solution.x_unscaled[w] - parameters.centre) / parameters.width
    arrays = {**fit_script.collect_ensemble_arrays(ensemble), "keep": keep, "start": start}
    for model, label in _assign_model_labels(average.mixture, selected).items():
        correlation = model.parameters.correlation
        arrays[f"correlation {label}"] = np.eye(len(model.parameters)) if correlation is None else correlation
    return arrays


def _emit_lambdas(expressions: Iterable[tuple[str, str]], indentation: str = "") -> str:
    rows = "".join(f"{indentation}    {name!r}: lambda p: {to_python(text, 'p')},\n" for name, text in expressions)
    return f"{{\n{rows}{indentation}}}" if rows else "{}"


def _has_derived(average: Average) -> bool:
    return any(parameter.role is Role.DERIVED for parameter in average.listed)


def _emit_formulas(labels: dict[Model, str]) -> str:
    """Return code for the models in `labels`: shared functions, each distinct formula once, and the prior table."""
    shared: dict[str, None] = {}
    bodies: dict[str, str] = {}
    table = [
        "# By size: the formula, each parameter with its prior's family, centre and width, and any predictions.",
        "SIZES = {",
    ]
    for model, label in labels.items():
        statements, text = [], model.script
        for node in ast.parse(text).body:
            names = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
            source = str(ast.get_source_segment(text, node))
            if isinstance(node, ast.FunctionDef) and not names & PER_FIT_NAMES:
                shared[source] = None
            else:
                statements.append(source)
        formula = bodies.setdefault("\n\n".join(statements), f"formula_{len(bodies) + 1}")
        table.append(f"    {label!r}: ({formula}, {{  # {model.description!a}")
        priors = zip(model.parameters.quantities, model.parameters.priors)
        for prior_key, members in groupby(priors, lambda row: row[0].prior_key):
            rows = "".join(f"            ({p.name!r}, {fit_script.emit_prior(prior)}),\n" for p, prior in members)
            table.append(f"        {prior_key!r}: [\n{rows}        ],")
        table.append(f"    }}, {_emit_lambdas(model.parameters.predictions, '    ')}),")
    gaps = sorted({p.prior_key for model in labels for p in model.parameters.quantities if p.is_energy})
    table += ["}", f"GAPS = {gaps!r}  # whose sums are the energies"]
    definitions = [
        f"def {name}(physical, windows, keep):\n{indent(body, '    ')}\n\n    return model"
        for body, name in bodies.items()
    ]
    return "\n\n\n".join([*shared, *definitions, "\n".join(table)]) + "\n"


def _emit_derived(average: Average) -> str:
    formulas = average.mixture.scan.formulas
    if not _has_derived(average):
        return ""
    numbers = zip(dict(formulas.inputs), formulas.input_moments.T.tolist())
    inputs = ", ".join(f"{name!r}: gv.gvar({mean!r}, {sdev!r})" for name, (mean, sdev) in numbers)
    return f"INPUTS = {{{inputs}}}\nDERIVED = {_emit_lambdas(formulas.derived)}\n"


def _emit_criterion(average: Average) -> tuple[str, dict[str, Floats]]:
    """Return the code of the criterion of `average`, and its per-model arguments that lsqfit cannot compute."""
    scan, name, columns = average.mixture.scan, average.analysis.average.criterion, {}
    if name == "logGBF":
        return "def criterion(logGBF, **others):\n    return -2 * logGBF\n\n\n", {}
    formula, sentences = CRITERIA[name], [f"{name}. `cut` counts the points that a window leaves out."]
    if scan.space.ensemble.estimator.name == "diagonal":
        columns["deflation"] = scan.get_field("deflation")
        sentences.append("`deflation` is nu over the chi2 that correlated data are expected to give.")
    if formula.correction or average.analysis.average.full_bias:
        with np.errstate(invalid="ignore"):
            columns["correction"] = average.mixture.ic - compute_uncorrected_ic(scan, formula)
        sentences.append("`correction` needs derivatives that lsqfit lacks, so it is corecalc's number.")
    terms = ["deflation * chi2_data", *["chi2_prior"] * formula.prior, f"{formula.penalty} * (k + cut)", "correction"]
    signature = "def criterion(chi2_data, chi2_prior, logGBF, k, cut, deflation=1, correction=0):"
    return f'{signature}\n    """{" ".join(sentences)}"""\n    return {" + ".join(terms)}\n\n\n', columns


def _emit_models(weighted: WeightedScan, selected: Ints, labels: dict[Model, str], columns: dict[str, Floats]) -> str:
    counts = f"Of {len(weighted.weights)} models, {weighted.included_count} carry weight."
    lines = [
        f"# {counts} These {len(selected)} are the ones that",
        f"# affect any digit: name, size, svdcut{''.join(f', {name}' for name in columns)}.",
        "MODELS = [",
    ]
    for m in selected:
        candidate, points = weighted.scan.get_candidate(m), weighted.scan.locations[m][0].problem.points
        svdcut = fit_script.compute_lsqfit_svdcut(points)
        row = candidate.label, labels[candidate.model], svdcut, *(float(values[m]) for values in columns.values())
        lines.append(f"    {row!r},  # weight {weighted.weights[m]:.2g}")
    return "\n".join([*lines, "]\n\n"])


def _emit_fit_function(average: Average) -> str:
    scan = average.mixture.scan
    ensemble, covariance = scan.space.ensemble, scan.solutions[0].problem.points.covariance
    correction = ""
    if covariance.sample_count < math.inf:
        correction = fit_script.FINITE_SAMPLE_TEMPLATE.format(samples=covariance.sample_count)
        correction += 'terms["deflation"] = (N - nu - 2) / (N - 1)\n'
    external = 'stored["outside"][:, keep] @ gv.deriv(result, data)' if ensemble.external_errors else "0"
    inputs = ", *INPUTS.values()" * _has_derived(average)
    return _HELPERS_TEMPLATE.format(outside=external, inputs=inputs) + _FIT_FUNCTION_TEMPLATE.format(
        channels=len(ensemble.channels),
        data=indent(fit_script.emit_moments(ensemble), "    "),
        fit=indent(fit_script.emit_initial_fit(covariance, "svdcut"), "    "),
        shared=len(scan.columns),
        finite=indent(correction, "    "),
        derived=_DERIVED_CODE * _has_derived(average),
        treatment=indent(ensemble.estimator.script, "    "),
    )


def build_average_script(average: Average, data_filename: str) -> str:
    """Return the script for `average`. It loads the arrays of `collect_average_arrays` from `data_filename`."""
    weighted, selected = average.mixture, _select_models(average.mixture)
    labels, (criterion, columns) = _assign_model_labels(weighted, selected), _emit_criterion(average)
    factors = dict(zip(average.names, average.linearization.sdev_factor.round(6).tolist()))
    parts = [
        fit_script.emit_header("A Bayesian model average", weighted.scan.space.ensemble, data_filename),
        _emit_models(weighted, selected, labels, columns) + "\n",
        _emit_formulas(labels) + _emit_derived(average) + "\n\n",
        _emit_fit_function(average),
        criterion,
        _AVERAGE_TEMPLATE.format(
            columns="".join(f", {name}" for name in columns),
            arguments="".join(f", {name}={name}" for name in columns),
            stretch={name: factors[name] for name in average.ordered_names if math.isfinite(average.value(name)[0])},
        ),
    ]
    return "".join(parts)
