"""Variants of a fit: in other windows, and with other numbers of states."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from corecalc.config import MAX_STATES
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.problem import Problem
from corecalc.inference.fitting.search import find_best_fit
from corecalc.inference.fitting.solution import Solution, solve_windows
from corecalc.inference.models.derived import Quantities
from corecalc.inference.models.model import Model


class FitVariant(NamedTuple):
    label: str
    mean: float
    sdev: float
    Q: float


def _summarise_variant(label: str, solution: Solution, name: str) -> FitVariant:
    quantities = Quantities(solution.problem.parameters)
    estimate, i = solution.compute_estimate(quantities), quantities.names.index(name)
    return FitVariant(label, float(estimate.mean[i]), float(estimate.sdev[i]), float(solution.Q[0]))


def fit_shorter_windows(fit: Fit) -> list[FitVariant]:
    """Return the headline quantity of `fit`, refitted with a few times cut from either end of the window."""
    points, variants = fit.problem.points, []
    times = np.unique(points.time)
    stride = max(1, len(times) // 12)
    cuts = [(n * stride, 0) for n in (1, 2, 3)] + [(0, n * 2 * stride) for n in (1, 2)]
    for early, late in (cut for cut in cuts if len(times) - sum(cut) >= 3):
        tmin, tmax = times[early], times[-1 - late]
        subset = points.with_columns(points.columns[(points.time >= tmin) & (points.time <= tmax)])
        problem = Problem.from_model(fit.problem.model, subset)
        solution = solve_windows(problem, fit.solution.x_unscaled, np.array([len(subset)]))
        variants.append(_summarise_variant(f"{tmin:g}–{tmax:g}", solution, fit.headline))
    return variants


def fit_other_model(fit: Fit, label: str, model: Model) -> FitVariant:
    """Return the headline quantity of `model` on the points of `fit`."""
    return _summarise_variant(label, find_best_fit(model, fit.problem.points, fit.analysis.seed), fit.headline)


def fit_other_orders(fit: Fit, orders: Iterable[int]) -> list[FitVariant]:
    """Return the headline quantity for each of `orders`, which are state counts or polynomial degrees."""
    models = {n: fit.problem.model.with_order(n) for n in orders if n <= MAX_STATES}
    return [fit_other_model(fit, str(n), model) for n, model in models.items() if model.order == n]
