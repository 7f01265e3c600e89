"""Fit every model of a range of windows and sizes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from corecalc.data.ensemble import THREE_POINT_OFFSET, Points
from corecalc.data.fluctuations import Fluctuations
from corecalc.errors import InputError, Setting
from corecalc.inference.fitting.candidate import Candidate
from corecalc.inference.fitting.search import MinimumSearch
from corecalc.inference.fitting.solution import ErrorPropagation, Gaussian, Solution, solve_windows
from corecalc.inference.models.derived import DerivedFormulas, Quantities
from corecalc.inference.models.model import Model
from corecalc.inference.models.model_space import ModelSpace, WindowGrid
from corecalc.inference.models.parameters import Parameter
from corecalc.runtime import progress
from corecalc.runtime.arrays import Floats, Ints
from corecalc.runtime.threads import map_parallel

MAX_MODELS = 20_000  # a table of this many models takes seconds to render
RANDOM_STARTS = 1  # sufficient, because each window also starts from its neighbours' minima
MIN_WEIGHT = 1e-4  # smaller weights do not affect the fluctuations


@dataclass(frozen=True, eq=False)
class Scan:
    """Candidates in ascending order of size, then tmin, then tmax."""

    space: ModelSpace
    columns: Ints  # the columns that the candidates share; each fits a subset and cuts the rest
    solutions: tuple[Solution, ...]
    formulas: DerivedFormulas

    @cached_property
    def _order(self) -> Ints:
        keys = []
        for solution in self.solutions:
            size, time = solution.problem.model.size, solution.problem.points.time.tolist()
            keys += [(size, time[count - 1], solution.problem.points.tmax) for count in solution.point_counts.tolist()]
        return np.array(sorted(range(len(keys)), key=keys.__getitem__))

    def get_candidate(self, m: int) -> Candidate:
        solution, w = self.locations[m]
        return Candidate(solution.problem.model, solution.problem.points.take_first(solution.point_counts[w]))

    @cached_property
    def candidates(self) -> list[Candidate]:
        return [self.get_candidate(m) for m in range(len(self.locations))]

    @cached_property
    def orders(self) -> Floats:
        return self.gather_values([solution.problem.model.order for solution in self.solutions])

    @cached_property
    def window_bounds(self) -> tuple[Floats, Floats]:
        """The first and the last time of each candidate."""
        tmins = self.gather_values([s.problem.points.time[s.point_counts - 1] for s in self.solutions])
        return tmins, self.gather_values([s.problem.points.tmax for s in self.solutions])

    @cached_property
    def locations(self) -> list[tuple[Solution, int]]:
        """Each model's solution, and the index of its window in that solution."""
        locations = [(solution, w) for solution in self.solutions for w in range(len(solution.point_counts))]
        return [locations[m] for m in self._order]

    def gather_values(self, values: Sequence[Any]) -> Floats:
        """Return one array by model from `values`, which has a scalar or an array for each solution."""
        pairs = zip(values, self.solutions)
        parts = [np.broadcast_to(v, s.point_counts.shape) if np.ndim(v) == 0 else v for v, s in pairs]
        return np.concatenate(parts)[self._order]

    def get_field(self, name: str) -> Floats:
        """Return the Solution field `name`, by model."""
        return self.gather_values([getattr(solution, name) for solution in self.solutions])

    def get_quantities(self, solution: Solution) -> Quantities:
        return Quantities(solution.problem.parameters, self.formulas)

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        largest = max(self.solutions, key=lambda solution: len(solution.problem.parameters))
        return tuple(dict.fromkeys(p for s in (largest, *self.solutions) for p in self.get_quantities(s).entries))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    @cached_property
    def propagations(self) -> dict[Solution, ErrorPropagation]:
        return {solution: ErrorPropagation(solution, self.get_quantities(solution)) for solution in self.solutions}

    @cached_property
    def _indexed_propagations(self) -> list[tuple[ErrorPropagation, Ints]]:
        """Each solution's error propagation, with the indices of its quantities in `names`."""
        return [(p, np.array([self.names.index(n) for n in p.quantities.names])) for p in self.propagations.values()]

    def _gather_covariances(self, matrices: list[Floats]) -> Floats:
        """Return the solutions' `matrices` as one array (models, names, names), with zeros for undefined quantities."""
        parts = [np.zeros((len(matrix), len(self.names), len(self.names))) for matrix in matrices]
        for part, matrix, (_, indices) in zip(parts, matrices, self._indexed_propagations):
            part[:, indices[:, None], indices] = np.where(np.isfinite(matrix), matrix, 0)
        return self.gather_values(parts)

    @cached_property
    def estimates(self) -> Gaussian:
        """Each model's result without the per-quantity autocorrelation correction. An undefined mean is NaN."""
        means = [np.full((len(solution.point_counts), len(self.names)), np.nan) for solution in self.solutions]
        for mean, (propagation, indices) in zip(means, self._indexed_propagations):
            estimate = propagation.base_estimate
            mean[:, indices] = np.where(np.isfinite(estimate.sdev), estimate.mean, np.nan)
        covariances = [propagation.base_estimate.covariance for propagation in self.propagations.values()]
        return Gaussian(self.gather_values(means), self._gather_covariances(covariances))

    @cached_property
    def prior_covariance(self) -> Floats:
        """The priors' part of each model's covariance."""
        return self._gather_covariances([propagation.prior_covariance for propagation in self.propagations.values()])

    def compute_fluctuations(self, weights: Floats) -> Fluctuations:
        """Return the fluctuations of the mean over the models with `weights` (models, names)."""
        ensemble, ends = self.space.ensemble, np.cumsum([len(solution.point_counts) for solution in self.solutions])
        total, variance = np.zeros((len(self.names), len(ensemble.mean))), np.zeros(len(self.names))
        parts = np.split(weights[np.argsort(self._order)], ends)
        for (propagation, indices), part in zip(self._indexed_propagations, parts):
            if part[:, indices].max() > MIN_WEIGHT:
                total[indices] += propagation.compute_column_response(part[:, indices])
                sdev = np.nan_to_num(propagation.statistical_estimate.sdev)
                variance[indices] += np.sum(part[:, indices] * sdev**2, axis=0)
        # The mean fluctuates less than each model, so rescale it to attribute the full statistical error to the data.
        mean_variance = np.sum(total @ ensemble.covariance * total, axis=1)
        return Fluctuations(ensemble, total, np.sqrt(variance / (np.abs(mean_variance) + 1e-300)))


def _group_windows(space: ModelSpace, columns: Ints, windows: WindowGrid) -> list[tuple[Points, Ints]]:
    """Group `windows` within `columns` by whitening matrix, as (points, the point count of each window)."""
    time, groups = space.ensemble.window_time[columns], list[tuple[Points, Ints]]()
    ends = [np.max(time[time <= min(tmax, THREE_POINT_OFFSET - 1)]) for tmax in windows.tmaxs if np.any(time <= tmax)]
    for last in np.unique(ends):
        points = space.select_points(columns[(time <= last) | (time >= THREE_POINT_OFFSET)])
        counts = np.unique(np.sum(space.ensemble.window_time[points.columns] >= windows.tmins[:, None], axis=1))
        counts = counts[counts > 0][::-1]
        # An SVD cut depends on the window, so each window needs a separate whitening matrix.
        while len(counts) and (points := points.take_first(counts[0])).covariance.cut_count:
            groups.append((points, counts[:1]))
            counts = counts[1:]
        if len(counts):
            groups.append((points, counts))
    return groups


def run_scan(
    space: ModelSpace,
    models: Sequence[Model],
    windows: WindowGrid,
    min_dof: float,
    formulas: DerivedFormulas,
    seed: int,
) -> Scan:
    """Fit `models` in all `windows` that have at least `min_dof` more points than parameters."""
    columns = windows.columns
    if len(windows.tmins) * len(windows.tmaxs) * max(len(windows.subsets), 1) * len(models) > MAX_MODELS:
        remedy = t"Narrow the ranges {Setting('average')}, or set steps."
        raise InputError("too-large", t"The scan would have over {MAX_MODELS:,} models. {remedy}")

    def fit_window_group(group: tuple[Points, Ints, list[Model]]) -> list[Solution]:
        points, counts, group_models = group
        search, solutions = MinimumSearch(points, RANDOM_STARTS, seed), []
        # Count the columns before thinning, or a small sample would leave no model with enough states.
        lengths = np.array([points.count_spanned_columns(count) for count in counts])
        for model in group_models:
            required = len(model.parameters) + min_dof
            if len(usable := counts[(lengths >= required) & (counts >= min(required, points.parameter_count + 2))]):
                solutions.append(solve_windows(*search.find_minima(model, usable), usable))
            task.advance()
        return solutions

    by_columns = dict[tuple[int, ...], list[Model]]()
    for subset, model in product(windows.subsets or [columns], models):
        by_columns.setdefault(tuple(model.filter_columns(subset).tolist()), []).append(model)
    groups = []
    for selection, group_models in by_columns.items():
        groups += [(*group, group_models) for group in _group_windows(space, np.array(selection, int), windows)]
    with progress.track_task("Fitting the models", sum(len(group_models) for *_, group_models in groups)) as task:
        solutions = tuple(solution for part in map_parallel(fit_window_group, groups) for solution in part)
    if not solutions:
        min_points = min(len(model.parameters) for model in models) + min_dof
        cause = f"the usable times give {len(columns)} points, and the smallest model needs {min_points:g}"
        remedy = t"Widen the ranges {Setting('average')}, or fix the window and the states."
        raise InputError("empty-scan", t"No model can be tested: {cause}. {remedy}")
    return Scan(space, columns, solutions, formulas)
