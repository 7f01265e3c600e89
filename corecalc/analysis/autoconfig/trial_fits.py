"""Trial fits that characterise the data. They always use automatic priors, and ignore the user's."""

from collections.abc import Iterable

import numpy as np

from corecalc.data.ensemble import Window
from corecalc.inference.fitting.search import MinimumSearch
from corecalc.inference.fitting.solution import Solution, solve_windows
from corecalc.inference.models.model import Model
from corecalc.inference.models.model_space import ModelSpace
from corecalc.runtime.arrays import Ints

MIN_POINTS = 4
RANDOM_STARTS, TRIAL_SEED = 6, 1  # the seed is fixed, so that automatic settings do not depend on the user's seed
MIN_DOF, MIN_REDUCED_CHI2, MIN_TRIAL_Q = 6, 0.5, 1e-3  # lower limits on ν, χ²/ν and Q for independent means


def select_window_columns(space: ModelSpace, window: Window) -> Ints:
    return space.thin_columns(space.ensemble.find_window_columns([window] * len(space.ensemble.channels)))


def _fit_models(space: ModelSpace, columns: Ints, models: Iterable[Model]) -> list[Solution]:
    if len(columns) < MIN_POINTS:
        return []
    search, counts = MinimumSearch(space.select_points(columns), RANDOM_STARTS, TRIAL_SEED), np.array([len(columns)])
    return [solve_windows(*search.find_minima(model, counts), counts) for model in models]


def fit_largest_model(space: ModelSpace, window: Window) -> Solution | None:
    """Fit the largest model of `space` in `window`. Return None if it has fewer than `MIN_POINTS` points."""
    return next(iter(_fit_models(space, select_window_columns(space, window), [space.largest_model])), None)


def compute_aic(fit: Solution) -> float:
    value = fit.chi2_data[0] * fit.deflation[0] + fit.chi2_prior[0] + 2 * len(fit.problem.parameters)
    return float(value) if np.isfinite(value) else np.inf


def fit_min_aic_model(space: ModelSpace, columns: Ints, max_states: int) -> Solution | None:
    """Return the fit to `columns` with the lowest AIC, among models with 1 to `max_states` states."""
    models = map(space.largest_model.with_order, range(1, max_states + 1))
    return min(_fit_models(space, columns, models), key=compute_aic, default=None)


def get_late_window(space: ModelSpace, channel: int = 0) -> Window:
    """Return the usable times of `channel` without the first quarter, where excited states are strongest."""
    if space.default_window:
        return space.default_window
    if not space.signals:
        return float(np.quantile(space.ensemble.time, 1 / 4)), np.inf
    signal = space.signals[channel]
    return signal.tmin + (signal.tmax - signal.tmin) / 4, signal.tmax


def has_independent_means(space: ModelSpace) -> bool:
    """Return whether the means of `space` scatter about a fit as their errors imply. Correlated ones scatter less.

    With too few points to test, a correlator's times count as correlated, and x–y points as independent.
    """
    fit = fit_largest_model(space, get_late_window(space))
    if fit is None or fit.nu[0] < MIN_DOF:
        return bool(space.default_window)
    return bool(fit.chi2_data[0] / fit.nu[0] > MIN_REDUCED_CHI2 and fit.Q[0] > MIN_TRIAL_Q)
