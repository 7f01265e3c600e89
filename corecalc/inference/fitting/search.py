"""The search for global minima: add one state at a time, from several starts, in many windows at once."""

from dataclasses import dataclass, field

import numpy as np

from corecalc.data.ensemble import Points
from corecalc.errors import InputError
from corecalc.inference.fitting.problem import Problem
from corecalc.inference.fitting.solution import Solution, solve_windows
from corecalc.inference.models.model import Model
from corecalc.runtime.arrays import Floats, Ints
from corecalc.runtime.random_streams import Stream, create_rng

COARSE_TOLERANCE, COARSE_MAX_STEPS = 1e-2, 60  # enough to distinguish minima; the tolerance is in χ²
START_LOG_SDEV = 0.7  # scatters random starts by a factor of two
FIT_RANDOM_STARTS = 30  # for a reported fit; more gave no lower minimum on the reference problems
MIN_GAIN, MIN_RELATIVE_GAIN = 0.1, 0.01  # the decrease in χ² that marks a distinct minimum, not a more precise one


@dataclass(eq=False)
class MinimumSearch:
    """The best minima of related models, in windows that each keep a leading subset of `points`."""

    points: Points
    random_starts: int
    seed: int
    _cache: dict[tuple[int, ...], tuple[Problem, Floats]] = field(default_factory=dict)

    def find_minima(self, model: Model, counts: Ints) -> tuple[Problem, Floats]:
        """Return the problem and coarse minima (windows, k). Calls must agree on the leading entries of `counts`."""
        if model.size not in self._cache or len(self._cache[model.size][1]) < len(counts):
            problem = Problem.from_model(model, self.points)
            x, chi2 = _minimise_multistart(problem, self._build_starts(model, counts), counts)
            self._cache[model.size] = problem, _restart_from_neighbours(problem, x, chi2, counts)
        problem, x = self._cache[model.size]
        return problem, x[: len(counts)]

    def _build_starts(self, model: Model, counts: Ints) -> Floats:
        """Return the starting points (starts, windows, k) for `model`."""
        parameters, guess = model.parameters, model.initial_guess
        shape = (len(counts), len(parameters))
        if guess is None:
            return np.broadcast_to(parameters.centre, (1, *shape))
        centre = np.where(parameters.is_log | (parameters.centre != 0), parameters.centre, guess)
        # Random starts scatter about the guess and the priors' centres in turn.
        noise = create_rng(self.seed, Stream.STARTS, *model.size).standard_normal((self.random_starts, *shape))
        origins = np.array([guess, centre])[np.arange(self.random_starts) % 2, None]
        is_gap = np.arange(len(parameters)) >= parameters.amplitude_count
        linear = origins * np.where(is_gap, np.exp(noise), noise)
        scattered = np.where(parameters.is_log, origins + START_LOG_SDEV * noise, linear)
        starts = np.concatenate([np.broadcast_to(guess, (2, *shape)), scattered])
        if (simpler := model.reduced_model) is None:
            starts[1] = centre
            return starts
        # Half of the starts keep the states of the next smaller fit.
        parent, x = self.find_minima(simpler, counts)
        indices = [parameters.index[parameter] for parameter in parent.parameters.quantities]
        starts[1, :, indices] = x.T
        for start in (*starts[4::4], *starts[5::4]):
            start[:, indices] = x
        return starts


def find_best_fit(model: Model, points: Points, seed: int) -> Solution:
    counts = np.array([len(points)])
    solution = solve_windows(*MinimumSearch(points, FIT_RANDOM_STARTS, seed).find_minima(model, counts), counts)
    if not solution.chi2[0] < 1e100:
        message = "The model overflows at every start. Bring the priors nearer the data."
        raise InputError("not-finite", message, setting="prior")
    return solution


def _minimise_multistart(problem: Problem, starts: Floats, counts: Ints) -> tuple[Floats, Floats]:
    start_count, count, k = starts.shape
    flat = starts.swapaxes(0, 1).reshape(-1, k)
    flat_counts = np.repeat(counts, start_count)
    minima = problem.minimise_chi2(flat, counts=flat_counts, tolerance=COARSE_TOLERANCE, max_steps=COARSE_MAX_STEPS)
    best = np.argmin(minima.chi2.reshape(count, start_count), axis=1) + start_count * np.arange(count)
    return minima.x[best], minima.chi2[best]


def _restart_from_neighbours(problem: Problem, x: Floats, chi2: Floats, counts: Ints) -> Floats:
    """Restart each window from its neighbours' minima in `x`, until `chi2` no longer improves."""
    count = len(x)
    windows = np.arange(count if count > 1 else 0)
    while len(windows):
        neighbours = np.abs(np.array([windows - 1, count - 1 - np.abs(count - 2 - windows)]))
        new_x, new_chi2 = _minimise_multistart(problem, x[neighbours], counts[windows])
        improved = new_chi2 < chi2[windows] - MIN_GAIN - MIN_RELATIVE_GAIN * new_chi2
        windows = windows[improved]
        x[windows], chi2[windows] = new_x[improved], new_chi2[improved]
        windows = np.intersect1d(np.concatenate([windows - 1, windows + 1]), np.arange(count))
    return x
