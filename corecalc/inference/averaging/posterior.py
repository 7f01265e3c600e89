"""The posterior of the model average, p(θ|D) = Σ w(M) p(θ|D,M), from one group of Metropolis chains per model.

The number of draws of each model is fixed in advance by its weight. A run that has not converged continues with
twice the thinning interval, so the allocation, and with it the cost of tuning and warm-up, is paid once.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from corecalc.errors import Diagnostic, Setting
from corecalc.inference.averaging.average import Average
from corecalc.inference.fitting.convergence import MIN_CHAIN_LENGTH, Convergence, diagnose_mixture_convergence
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.result import QUANTILES, inflate_draws
from corecalc.inference.fitting.sampler import SNAPSHOT_COST, WARM_UP_DRAWS, Chains, Sampler, compute_step_limit
from corecalc.inference.fitting.solution import ErrorPropagation, Gaussian
from corecalc.inference.kernels.lanes import LANE_COUNT
from corecalc.inference.kernels.moves import MOVE_NAMES
from corecalc.runtime.arrays import Bools, Floats, Ints
from corecalc.runtime.random_streams import Stream, create_rng
from corecalc.runtime.text import format_list
from corecalc.runtime.threads import map_parallel

DRAWS_PER_EFFECTIVE_DRAW = 2  # so that chains converge without thinning if their τ_int is below 1
MIN_TOTAL_DRAWS = 4000  # with fewer, the R-hat of independent draws would often exceed its limit
START_COUNT = 4 * LANE_COUNT  # refits per model, on which its first proposals are tuned
MIN_TUNED_DRAWS = 16  # per chain; for a model with fewer, retuning the proposals costs more than it saves
TUNING_ROUNDS = 2
MAX_UNSAMPLED_VARIANCE = 0.2  # as a fraction; beyond it, the draws' sdev is over 10% below the average's


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AveragedPosterior(Chains):
    """Draws from the posterior of the model average: a Result, with `draws`, `quantiles` and `converged`.

    A quantity is NaN in the draws of the models that lack it, and is summarised over the other draws.

    Attributes:
        average: The average whose models and weights these are.
        model_index: (chains, draws), each draw's index in `models`.
        models: Those of the average, each with its number of `draws`.
    """

    average: Average
    column_models: Ints  # the model of each column of `values`, which all chains share
    planned_count: int  # the number of columns when every model has been sampled

    def thin_draws(self, max_draws: int = 12_000) -> AveragedPosterior:
        stride = self.values.size // (len(self.names) * max_draws)
        if self.done or stride < 2:
            return self
        thinned: dict[str, Any] = {"values": self.values[:, ::stride], "column_models": self.column_models[::stride]}
        return replace(self, **thinned, planned_count=-(-self.planned_count // stride))

    @property
    def model_index(self) -> Ints:
        return np.tile(self.column_models, (len(self.values), 1))

    @property
    def models(self) -> list[dict[str, Any]]:
        counts = np.bincount(self.model_index.ravel(), minlength=len(self.average.mixture.weights))
        return [row | {"draws": count} for row, count in zip(self.average.models, counts.tolist())]

    @cached_property
    def is_defined(self) -> Bools:
        """(draws, names): whether the model of each column of `values` has each quantity."""
        return self.average.mixture.is_defined[self.column_models]

    @cached_property
    def estimate(self) -> Gaussian:
        defined = np.tile(self.is_defined, (len(self.values), 1))
        with np.errstate(all="ignore"):
            counts = defined.sum(axis=0)
            mean = np.where(defined, self._flat_values, 0).sum(axis=0) / counts
            deviations = np.where(defined, self._flat_values - mean, 0) / np.sqrt(counts - 1)
            return Gaussian(mean, deviations.T @ deviations)

    @cached_property
    def quantiles(self) -> Floats:
        columns = (self.values[:, mask, i] for i, mask in enumerate(self.is_defined.T))
        with np.errstate(invalid="ignore"):
            return np.array([np.quantile(c, QUANTILES) if c.size else np.full(len(QUANTILES), np.nan) for c in columns])

    @property
    def converged_mask(self) -> Bools:
        if self.convergence is None or not self.done:
            return np.zeros(len(self.names), bool)
        return self.convergence.is_converged(self.analysis.sample.ess, self.is_defined.mean(axis=0))

    @property
    def is_testable(self) -> Bools:
        """By quantity, whether it is finite, and in enough draws for a test of convergence."""
        return (self.is_defined.sum(axis=0) >= MIN_CHAIN_LENGTH) & np.isfinite(self.estimate.mean)

    @property
    def converged(self) -> bool:
        return bool(np.all(self.converged_mask | ~self.is_testable) and self.converged_mask.any())

    @cached_property
    def _common_convergence(self) -> Convergence | None:
        """The diagnostics of the quantities that are in the most draws. A rarer one has fewer effective draws."""
        counts = self.is_defined.sum(axis=0)
        return self.convergence and Convergence(*(field[counts == counts.max()] for field in self.convergence))

    @property
    def ess_min(self) -> float:
        return float(np.fmin.reduce(self._common_convergence.ess)) if self._common_convergence else math.nan

    @property
    def rhat_max(self) -> float:
        return float(np.fmax.reduce(self._common_convergence.rhat)) if self._common_convergence else math.nan

    def _get_parameter_fields(self) -> dict[str, Any]:
        return super()._get_parameter_fields() | {"share": self.average.mixture.weight_fraction}

    def _get_summary_fields(self) -> dict[str, Any]:
        return super()._get_summary_fields() | {"models": self.models}


def allocate_draws(weights: Floats, total: int, offset: float) -> Ints:
    """Split `total` in proportion to `weights` by systematic sampling, with `offset` uniform in [0, 1).

    Each count is within one of its expectation, as is the sum over any run of neighbouring models. So the late
    windows get their share together, even if each has a weight far below 1 / `total`.
    """
    cumulative = np.cumsum(weights)
    return np.diff(np.floor(total * (cumulative / cumulative[-1]) + offset), prepend=0).astype(np.int64)


class _ModelChains:
    """The chains of the model `index` of `average`, which hold `count` draws each."""

    def __init__(self, average: Average, index: int, count: int) -> None:
        self.average, self.index, self.count = average, index, count
        self.scan_solution, self.window = average.mixture.scan.locations[index]
        self.values: Floats = np.empty((LANE_COUNT, 0, len(average.names)))

    @cached_property
    def sampler(self) -> Sampler:
        average, scan = self.average, self.average.mixture.scan
        quantities = scan.get_quantities(self.scan_solution)
        propagation = ErrorPropagation(self.scan_solution.select_window(self.window), quantities)
        fit = Fit(**average.get_base_fields(listed=quantities.entries), propagation=propagation, average=None)
        return Sampler(fit, group_count=1, start_count=START_COUNT, stream_key=(self.index,))

    def _warm_up(self) -> None:
        for _ in range(TUNING_ROUNDS if self.count >= MIN_TUNED_DRAWS else 0):
            self.sampler.adapt_proposals(self.sampler.run_sweeps(WARM_UP_DRAWS, 1))
        self.sampler.run_sweeps(1, WARM_UP_DRAWS)

    def _compute_quantities(self, x: Floats) -> Floats:
        """Return all quantities at `x`, rescaled about the model's fit to the errors that it has in the average."""
        weighted, sampler = self.average.mixture, self.sampler
        indices = [self.average.names.index(name) for name in sampler.fit.names]
        naive_sdev = weighted.scan.propagations[self.scan_solution].naive_estimate.sdev[self.window]
        mean, covariance = (field[self.index] for field in weighted.estimates)
        sdev = Gaussian(mean, covariance).sdev[indices]
        inflation = np.divide(sdev, naive_sdev, out=np.ones_like(sdev), where=naive_sdev > 0)
        values = np.full((*x.shape[:2], len(mean)), np.nan)
        values[..., indices] = inflate_draws(sampler.compute_unscaled_quantities(x), mean[indices], inflation)
        return np.where(weighted.is_defined[self.index], values, np.nan)

    def extend_chains(self, sweeps: int) -> None:
        """Run `count` draws, `sweeps` sweeps apart. If there are earlier draws, keep every other one of both."""
        if is_first := not self.values.size:
            self._warm_up()
        values = self._compute_quantities(self.sampler.run_sweeps(self.count, sweeps))
        self.values = values if is_first else np.concatenate([self.values, values], axis=1)[:, 1::2]

    def estimate_cost(self, sweeps: int) -> float:
        """Return the cost of `extend_chains(sweeps)`, in the units of `SNAPSHOT_COST`."""
        warm_up_sweeps = 0 if self.values.size else 2 * WARM_UP_DRAWS
        return (self.count * sweeps + warm_up_sweeps) * self.scan_solution.problem.cost * 10


def _split_jobs(models: Sequence[_ModelChains], sweeps: int) -> Iterator[list[_ModelChains]]:
    """Split `models` into the jobs between two snapshots. Each has at least four models, to occupy several cores."""
    job, cost = [], 0.0
    for model in models:
        job.append(model)
        if (cost := cost + model.estimate_cost(sweeps)) >= SNAPSHOT_COST and len(job) >= 4:
            yield job
            job, cost = [], 0.0
    if job:
        yield job


def _compute_unsampled_variance(result: AveragedPosterior) -> float:
    """Return the fraction of the primary quantity's variance in the average that comes from models with no draws."""
    weighted, i = result.average.mixture, result.average.mixture.primary_index
    moments = weighted.estimates.sdev[:, i] ** 2 + (weighted.estimates.mean[:, i] - weighted.estimate.mean[i]) ** 2
    parts = weighted.conditional_weights[:, i] * np.nan_to_num(moments)
    return float(np.delete(parts, result.column_models).sum() / (parts.sum() or 1))


def _collect_warnings(result: AveragedPosterior) -> tuple[Diagnostic, ...]:
    warnings = list(result.warnings)
    if unconverged := list(compress(result.names, result.is_testable & ~result.converged_mask)):
        is_plain, limit = result.analysis.sample.method == "plain", Setting("sample.max_steps")
        remedy = "Use the collapsed method." if is_plain else t"Raise {limit}, or average over fewer states."
        message = f"Not converged after {result.steps:,} steps, in {format_list(unconverged)}: do not quote those."
        setting = "sample.method" if is_plain else None
        warnings.append(Diagnostic("not-converged", t"{message} {remedy}", setting=setting))
    counts = result.is_defined.sum(axis=0)
    if rare := list(compress(result.names, (counts > 0) & (counts < MIN_CHAIN_LENGTH))):
        message = f"Too few draws have {format_list(rare)} to test their convergence: do not quote those."
        warnings.append(Diagnostic("partial-weight", message))
    if (fraction := _compute_unsampled_variance(result)) > MAX_UNSAMPLED_VARIANCE:
        name = result.headline
        message = (
            f"Models whose weight is too small for a draw give {fraction:.0%} of the variance of {name} in the "
            f"average, {result.average.text(name)}. The intervals of the draws hold, but their sdev omits that part."
        )
        warnings.append(Diagnostic("unsampled-models", message))
    if result.candidate.points.covariance.is_diagonal:
        message = "χ² ignores correlations, so the draws are rescaled to the errors that include them."
        warnings.append(Diagnostic("widened", message, setting="data.covariance"))
    return tuple(warnings)


def iter_averaged_posterior(average: Average) -> Iterator[AveragedPosterior]:
    """Yield snapshots of the posterior of `average`. The first ones hold only the models of highest weight."""
    weighted, settings = average.mixture, average.analysis.sample
    best_problem = weighted.scan.locations[weighted.best_index][0].problem
    max_steps = compute_step_limit(settings, best_problem.cost)
    analysis = average.analysis.edit("sample", max_steps=max_steps)
    rng = create_rng(analysis.seed, Stream.ALLOCATION, best_problem.points.ensemble.stream_id)
    length = max(DRAWS_PER_EFFECTIVE_DRAW * settings.ess, MIN_TOTAL_DRAWS) // LANE_COUNT
    counts = allocate_draws(weighted.weights, length, rng.random())
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    models = [_ModelChains(average, m, int(counts[m])) for m in order.tolist()]
    # Each model's draws are spread evenly along the chains, so that any segment of them samples the whole mixture.
    positions = np.concatenate([(np.arange(model.count) + rng.random()) / model.count for model in models])
    column_models = np.repeat(order, counts[order])

    def build_snapshot(progress: float, convergence: Convergence | None) -> AveragedPosterior:
        started = [model for model in models if model.values.size]
        values = np.concatenate([model.values for model in started], axis=1)
        columns = np.argsort(positions[: values.shape[1]])
        tally = np.sum([model.sampler.tally for model in started], axis=0).tolist()
        return AveragedPosterior(
            **average.get_base_fields(analysis=analysis),
            values=values[:, columns],
            progress=progress,
            convergence=convergence,
            steps=sum(model.sampler.steps for model in started),
            steps_per_draw=sweeps * models[0].sampler.sweep_steps,
            acceptance={move: accepted / proposed for move, (proposed, accepted) in zip(MOVE_NAMES, tally) if proposed},
            average=average,
            column_models=column_models[columns],
            planned_count=length,
        )

    convergence, sweeps, progress, progress_limit = None, 1, 0.0, 0.7
    while True:
        start, completed = progress, 0
        for job in _split_jobs(models, sweeps):
            map_parallel(lambda model, sweeps=sweeps: model.extend_chains(sweeps), job)  # type: ignore[misc]
            if (completed := completed + len(job)) < len(models):
                yield build_snapshot(start + (progress_limit - start) * completed / len(models), convergence)
        sweeps *= 1 if convergence is None else 2
        result = build_snapshot(1, None)
        convergence = diagnose_mixture_convergence(result.values, result.column_models)
        result = replace(result, convergence=convergence)
        next_steps = LANE_COUNT * sweeps * sum(model.count * model.sampler.sweep_steps for model in models)
        if result.converged or not result.is_testable.any() or result.steps + next_steps > max_steps:
            yield replace(result, warnings=_collect_warnings(result))
            return
        progress, progress_limit = progress_limit, min((1 + progress_limit) / 2, 0.99)
        yield replace(result, progress=progress)
