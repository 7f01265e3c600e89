"""Estimate wide priors for a formula's parameters from an unconstrained fit, and detect degenerate parameters."""

from dataclasses import replace
from difflib import get_close_matches

import numpy as np

from corecalc.data.ensemble import Points
from corecalc.errors import Diagnostic, InputError
from corecalc.inference.fitting.problem import Problem
from corecalc.inference.models.formula import FormulaModel
from corecalc.inference.models.priors import Prior, Priors
from corecalc.runtime import gvars
from corecalc.runtime.arrays import Floats
from corecalc.runtime.text import format_list

PRIOR_WIDTH_FACTOR = 10  # prior width / (|value| + error), which reduces that error by under 0.5%
START_COUNT, ROUND_COUNT, MAX_STEPS = 96, 3, 80  # each round takes its scales from the previous minimum
SEARCH_SEED = 1  # fixed, so that the priors do not depend on the user's seed
SEARCH_WIDTH_FACTOR = 100  # prior width / parameter scale, during the search
CHI2_TOLERANCE = 0.1  # among minima this close, such as mirror images, the one with most positive parameters is chosen
DEGENERACY_TOLERANCE = 1e-9  # a smaller singular value of the unit Jacobian marks a flat direction


def _format_subject(model: FormulaModel) -> str:
    return f'The formula "{model.settings.y}"'


def _validate_finite(model: FormulaModel, points: Points, values: Floats, context: str) -> None:
    if np.isfinite(values).all():
        return
    column, variables = points.columns[~np.isfinite(values)][-1], model.variables.columns
    location = ", ".join(f"{name} = {variable[column]:g}" for name, variable in variables.items())
    message = f"{_format_subject(model)} is not finite at {location}, {context}."
    raise InputError("not-finite", f"{message} Exclude that point, or set other priors.", setting="prior")


def _compute_unit_jacobian(problem: Problem, x: Floats, mask: np.ndarray) -> tuple[Floats, Floats]:
    """Return the whitened Jacobian at `x` with its rows in `mask` normalised, and their original norms."""
    jacobian = np.nan_to_num(problem.evaluate_model(x)[1][0][mask] @ problem.points.covariance.whitening_matrix.T)
    norms = np.linalg.norm(jacobian, axis=1) + 1e-300
    return jacobian / norms[:, None], norms


def _describe_degeneracy(problem: Problem, x: Floats, mask: np.ndarray) -> str:
    """Describe the parameters in `mask` that the data do not determine, or return "" if there are none."""
    if not mask.any():
        return ""
    # Perturb x, because the minimum itself may be a singular point.
    scale = np.where(x == 0, problem.parameters.width, x)
    offset = np.random.default_rng(SEARCH_SEED).uniform(0.01, 0.03, len(x)) * scale
    jacobian = _compute_unit_jacobian(problem, x + offset, mask)[0]
    vectors, values, _ = np.linalg.svd(np.pad(jacobian, ((0, 0), (0, len(jacobian)))), full_matrices=False)
    is_degenerate = np.any(np.abs(vectors[:, values < DEGENERACY_TOLERANCE]) > 1e-4, axis=1)
    if not (names := np.array(problem.parameters.names)[mask][is_degenerate].tolist()):
        return ""
    assert isinstance(problem.model, FormulaModel)
    variables = problem.model.variables.available_names
    typos = [f" Is {name} meant to be {v}?" for name in names for v in get_close_matches(name, variables, 1, 0.75)]
    detail = f"cannot tell {format_list(names)} apart" if names[1:] else f"do not constrain {names[0]}"
    subject = _format_subject(problem.model)
    return f"{subject} has parameters that the data do not determine: they {detail}.{''.join(typos)}"


@np.errstate(all="ignore")
def _search_minimum(model: FormulaModel, points: Points, lacks_prior: np.ndarray) -> tuple[Problem, Floats]:
    """Minimise χ² from random starts at the data's and variables' scales where `lacks_prior`, else at the priors."""
    rng, problem = np.random.default_rng(SEARCH_SEED), Problem.from_model(model, points)
    parameters, columns = problem.parameters, [column[points.columns] for column in model.variables.columns.values()]
    extents = [size for c in columns for size in (np.abs(c).max(), np.abs(np.median(c)), np.ptp(c) / 5) if size]
    y_scale = np.abs(points.mean).max() or 1.0
    scales = np.array([1, 1, y_scale, y_scale, np.sqrt(y_scale), *extents, *(1 / size for size in extents)])
    shape = START_COUNT, len(parameters)
    starts = rng.choice(scales, shape) * np.exp(rng.normal(0, 0.7, shape)) * rng.choice([1, 1, 1, -1], shape)
    starts[0], width = 1, np.full(len(parameters), SEARCH_WIDTH_FACTOR * scales.max())
    for _ in range(ROUND_COUNT):
        widened = replace(parameters, width=np.where(lacks_prior, width, parameters.width))
        problem, starts = replace(problem, parameters=widened), np.where(lacks_prior, starts, parameters.centre)
        minima = problem.minimise_chi2(starts, tolerance=1e-3, max_steps=MAX_STEPS)
        best = np.flatnonzero(minima.chi2 <= minima.chi2.min() + CHI2_TOLERANCE)
        x = minima.x[best[np.argmax(np.sum(minima.x[best] > 0, axis=1))]]
        _validate_finite(model, points, problem.evaluate_model(x)[0][0], "for any parameter values")
        estimated_width = SEARCH_WIDTH_FACTOR * (np.abs(x) + _estimate_errors(problem, x))
        width = np.maximum(width * (np.abs(x) > width / SEARCH_WIDTH_FACTOR), estimated_width)
        width = np.clip(np.maximum(width, SEARCH_WIDTH_FACTOR * np.abs(x)), 1e-100, 1e100)
        starts = np.vstack([x, x * np.exp(rng.normal(0, 0.7, (START_COUNT // 6 - 1, len(x))))])
    return problem, x


def _estimate_errors(problem: Problem, x: Floats) -> Floats:
    jacobian, norms = _compute_unit_jacobian(problem, x, np.ones(len(x), bool))
    normal = jacobian @ jacobian.T + np.diag(np.minimum(problem.parameters.precision / norms / norms, 1e200) + 1e-15)
    return np.sqrt(np.abs(np.diag(np.linalg.inv(normal)))) / norms


def estimate_formula_priors(
    models: list[FormulaModel], points: Points, user_priors: Priors
) -> tuple[Priors, list[Diagnostic]]:
    """Return priors for parameters not in `user_priors`. A shared one is centred by the first of its `models`."""
    centres, sizes, diagnostics = dict[str, float](), dict[str, float](), []
    for model in models:
        names = [parameter.name for parameter in model.list_parameters()]
        lacks_prior = np.array([name not in user_priors for name in names])
        subset = points.with_columns(model.filter_columns(points.columns))
        model = replace(model, priors=Priors.from_states({name: [Prior.from_scale(1)] for name in names}) | user_priors)
        if lacks_prior.any():
            problem, x = _search_minimum(model, subset, lacks_prior)
            if degeneracy := _describe_degeneracy(problem, x, lacks_prior):
                raise InputError("degenerate", f"{degeneracy} Remove one, or give them priors.", setting="prior")
            for name, value, error in zip(names, x.tolist(), _estimate_errors(problem, x).tolist()):
                centre = centres.setdefault(name, value)
                sizes[name] = max(sizes.get(name, 0), abs(value) + error, abs(value - centre))
        else:
            problem, x = Problem.from_model(model, subset), model.parameters.centre
            _validate_finite(model, subset, problem.evaluate_model(x)[0][0], "with the priors' centres as parameters")
        if degeneracy := _describe_degeneracy(problem, x, np.isin(names, model.formula_parameters)):
            diagnostics.append(Diagnostic("degenerate", f"{degeneracy} Their priors fix them.", setting="prior"))
    priors = {}
    for name in (name for name in centres if name not in user_priors):
        # Fits start from the centres, so these keep more digits than their widths imply.
        text = gvars.format_full_precision(f"{centres[name]:.4g}", f"{PRIOR_WIDTH_FACTOR * sizes[name]:.2g}")
        priors[name] = [Prior(False, text)]
    return Priors.from_states(priors), diagnostics
