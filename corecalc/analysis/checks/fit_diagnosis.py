"""Diagnose a bad fit. Each remedy is verified by a trial fit before it is suggested."""

from dataclasses import replace

import numpy as np

from corecalc.config import MAX_STATES
from corecalc.errors import Fix, InputError, Message
from corecalc.inference.fitting.search import find_best_fit
from corecalc.inference.fitting.solution import Solution, solve_windows
from corecalc.inference.models.model import Model

BAD_FIT_Q_THRESHOLD = 0.01
MIN_PRIOR_TENSION = 2.0  # in sdev; a prior in more tension with the data is widened in a trial fit
PRIOR_WIDENING_FACTOR = 30
EXTRA_TERMS = 3  # added in the trial of a larger model; further terms would stay at their priors
TRIAL_SEED = 1  # trials affect only messages, so they need not use the analysis's seed


def find_conflicting_prior(solution: Solution) -> str | None:
    """Return the prior whose widening alone makes `solution` acceptable, or None.

    Tension alone is insufficient, because too small a model also causes tension with correct priors.
    """
    problem, parameters = solution.problem, solution.problem.parameters
    shift_sdev = np.sqrt(np.maximum(1 - np.diag(solution.inverse_normal[0]) * parameters.precision, 1e-4))
    tension = np.abs(solution.x[0] - parameters.centre) / parameters.width / shift_sdev
    for a in (a for a in np.argsort(-tension) if tension[a] > MIN_PRIOR_TENSION):
        width = parameters.width * np.where(np.arange(len(parameters)) == a, PRIOR_WIDENING_FACTOR, 1)
        widened = replace(problem, parameters=replace(parameters, width=width))
        if solve_windows(widened, solution.x_unscaled, solution.point_counts).Q[0] >= BAD_FIT_Q_THRESHOLD:
            return parameters.quantities[a].prior_name
    return None


@np.errstate(all="ignore")
def diagnose_bad_fit(solution: Solution) -> Message:
    model = solution.problem.model
    if name := find_conflicting_prior(solution):
        return f"The prior on {name} conflicts with the data: widen or move it."
    larger = model.with_order(min(model.order + EXTRA_TERMS, MAX_STATES))
    trials: list[tuple[Model, Message]] = [(larger, model.labels.fit_hint)] if larger.order > model.order else []
    if model.alternative_model and len(model.alternative_model[1].parameters) > len(model.parameters):
        remedy = t"A constant term gives an acceptable fit: set {Fix('model.constant', True)}."
        trials.append((model.alternative_model[1], remedy))
    for other, hint in trials:
        try:
            if find_best_fit(other, solution.problem.points, TRIAL_SEED).Q[0] >= BAD_FIT_Q_THRESHOLD:
                return hint
        except InputError:
            continue
    larger_phrase = model.labels.order_phrase.format(larger.order)
    return f"Neither a wider prior nor a fit {larger_phrase} gives an acceptable Q. {model.labels.data_hint}"
