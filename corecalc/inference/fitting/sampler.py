"""Metropolis chains that run until convergence. Every decision depends on step counts, never on wall time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from corecalc.config.tables import SampleSettings
from corecalc.data.covariance import compute_matrix_sqrt
from corecalc.errors import Diagnostic, Setting
from corecalc.inference.fitting.convergence import Convergence, diagnose_convergence
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.problem import Problem
from corecalc.inference.fitting.result import Draws, inflate_draws
from corecalc.inference.fitting.surrogate import build_surrogate
from corecalc.inference.fitting.tuning import get_move_counts, tune_proposals
from corecalc.inference.kernels.lanes import LANE_COUNT
from corecalc.inference.kernels.metropolis import Posterior, advance_chains
from corecalc.inference.kernels.moves import GEODESIC, MOVE_NAMES, RELAXED_GEODESIC, WALK
from corecalc.runtime.arrays import Bools, Floats
from corecalc.runtime.random_streams import Stream, create_rng
from corecalc.runtime.text import format_list
from corecalc.runtime.threads import map_parallel

GEODESIC_ACCEPTANCE = 0.87  # high, because a rejection reverses a chain's momentum
WALK_ACCEPTANCE = 0.25  # near the optimum in many dimensions (Roberts, Gelman and Gilks, 1997)
SURROGATE_TOLERANCE = 0.02  # in sdev; so small an error rejects almost no run of steps
OVERDISPERSION = 1.2  # the width of the starts relative to the posterior, so that R-hat detects a stuck chain
SPURIOUS_STATE_THRESHOLD = 10  # in sdev; a ground state this far below the fit's is another state, not a tail
GROUP_COUNT = 4
CHAIN_COUNT = GROUP_COUNT * LANE_COUNT
WARM_UP_ROUNDS, WARM_UP_DRAWS = 3, 20
FIRST_TEST_DRAWS = 160  # draws per chain before the first convergence test
BURN_IN_FRACTION = 0.05  # discarded from each chain in addition to the warm-up, for slowly mixing problems
SNAPSHOT_COST = 2e7  # steps per chain × cost between snapshots: tens of milliseconds
DEFAULT_MAX_COST = 2e12  # the limit on total steps × cost: about a minute for the largest problems


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Chains(Draws):
    """Draws from the posterior: a Result, with `draws` and `quantiles`.

    Attributes:
        values: (chains, draws, names).
        converged: Whether every quantity has converged. Quote nothing that has not.
        convergence: R-hat and the effective draws of each quantity, at the latest test.
        steps: The total step count of all chains, including warm-up.
        acceptance: By move, the fraction of proposals that were accepted.
    """

    convergence: Convergence | None
    steps: int
    steps_per_draw: int
    acceptance: dict[str, float]

    def thin_draws(self, max_draws: int = 12_000) -> Chains:
        thinned = super().thin_draws(max_draws)
        stride = round(self.values.shape[1] / thinned.values.shape[1])
        return self if thinned is self else replace(thinned, steps_per_draw=self.steps_per_draw * stride)

    @property
    def converged_mask(self) -> Bools:
        """By quantity, whether it has converged. All are False until the run has ended."""
        if self.convergence is None or not self.done:
            return np.zeros(len(self.names), bool)
        return self.convergence.is_converged(self.analysis.sample.ess)

    @property
    def converged(self) -> bool:
        return bool(np.all(self.converged_mask | ~np.isfinite(self.estimate.mean))) and bool(self.converged_mask.any())

    @property
    def ess_min(self) -> float:
        return float(np.fmin.reduce(self.convergence.ess)) if self.convergence else math.nan

    @property
    def rhat_max(self) -> float:
        return float(np.fmax.reduce(self.convergence.rhat)) if self.convergence else math.nan

    def _get_parameter_fields(self) -> dict[str, Any]:
        tests = {"rhat": self.convergence.rhat, "ess": self.convergence.ess} if self.convergence else {}
        return {**super()._get_parameter_fields(), **tests, "converged": self.converged_mask}

    def _get_summary_fields(self) -> dict[str, Any]:
        summary = {"converged": self.converged, "ess_min": self.ess_min, "rhat_max": self.rhat_max}
        return {**summary, "steps": self.steps, "acceptance": self.acceptance}


class Sampler:
    """The positions, random streams and proposals of `group_count` × LANE_COUNT chains.

    The first proposals are tuned on `start_count` refits. Samplers with different `stream_key` are independent.
    """

    def __init__(
        self,
        fit: Fit,
        group_count: int = GROUP_COUNT,
        start_count: int = 4 * CHAIN_COUNT,
        stream_key: tuple[int, ...] = (),
    ) -> None:
        problem, parameters = fit.problem, fit.problem.parameters
        self.fit, self.method = fit, fit.analysis.sample.method
        self.posterior = self._build_posterior(problem, problem.points.mean)
        seed, stream = fit.analysis.seed, problem.points.ensemble.stream_id
        self.input_rng = create_rng(seed, Stream.INPUTS, *stream_key)
        self.streams = [create_rng(seed, Stream.CHAINS, group, stream, *stream_key) for group in range(group_count)]
        self.sweep_steps = int(get_move_counts(problem, self.method).sum())
        self.steps, self.tally = 0, np.zeros((len(MOVE_NAMES), 2))
        start_rng = create_rng(seed, Stream.CHAINS, GROUP_COUNT, *stream_key)
        self.history = starts = self._draw_starts(start_count, start_rng)
        self.x = starts[: group_count * LANE_COUNT]
        walk_sqrt = compute_matrix_sqrt(fit.solution.inverse_normal[0]) / math.sqrt(len(parameters))
        self.tuning = tune_proposals(problem, self.method, starts, walk_sqrt, np.full(2, 0.3), self.posterior)

    def _build_posterior(self, problem: Problem, data: Floats) -> Posterior:
        (order, terms, whitening), parameters = problem.sparse_ordering, problem.parameters
        whitening = whitening / math.sqrt(self.fit.factor)
        return Posterior(terms, whitening, data[order], parameters.centre, parameters.joint_precision)

    def _draw_starts(self, count: int, rng: np.random.Generator) -> Floats:
        """Return `count` refits of noisy data and priors, which are overdispersed along the posterior's ridges."""
        fit, problem, parameters = self.fit, self.fit.problem, self.fit.problem.parameters
        points = problem.points
        noise = OVERDISPERSION * rng.standard_normal((count, len(points) + len(parameters)))
        covariance_sqrt = points.covariance.regulated_matrix @ points.covariance.whitening_matrix.T
        data = points.mean + math.sqrt(fit.factor) * noise[:, : len(points)] @ covariance_sqrt.T
        centre = parameters.centre + noise[:, len(points) :] @ parameters.covariance_sqrt.T
        start = np.broadcast_to(fit.x, centre.shape)
        minima = problem.minimise_chi2(start, data=data, centre=centre, factor=fit.factor, tolerance=1e-2, max_steps=60)
        return np.where(np.isfinite(minima.chi2)[:, None], minima.x, fit.x)

    def run_sweeps(self, draws: int, sweeps: int) -> Floats:
        """Advance the chains, keeping a draw after every `sweeps` sweeps. Return x as (chains, `draws`, k)."""

        def advance_group(group: int) -> tuple[Floats, Floats]:
            start = self.x[group * LANE_COUNT : (group + 1) * LANE_COUNT].copy()
            return advance_chains(self.streams[group], self.posterior, self.tuning, start, draws, sweeps)

        samples, tallies = zip(*map_parallel(advance_group, range(len(self.streams))))
        x = np.concatenate(samples)
        self.x, self.steps = x[:, -1], self.steps + len(x) * draws * sweeps * self.sweep_steps
        self.tally += sum(tallies)
        return x

    def adapt_proposals(self, x: Floats) -> None:
        """Tune the proposals to the draws `x`. Call it only during warm-up: an adapting chain is not exact."""
        rate = self.tally[:, 1] / np.maximum(self.tally[:, 0], 1)
        walk_sqrt = self.tuning.walk_sqrt * np.clip(rate[WALK] / WALK_ACCEPTANCE, 0.2, 2)
        excess = np.where(self.tally[:, 0] > 0, rate - GEODESIC_ACCEPTANCE, 0)[[GEODESIC, RELAXED_GEODESIC]]
        steps = np.minimum(self.tuning.geodesic_steps * np.exp(4 * excess), 1.5)
        problem, x = self.fit.problem, x.reshape(-1, x.shape[-1])
        self.history = np.concatenate([self.history, x])
        posterior, is_geodesic = self.posterior, self.tuning.move_counts[GEODESIC] > 0
        if is_geodesic and (surrogate := build_surrogate(problem, self.history, SURROGATE_TOLERANCE)):
            posterior = self._build_posterior(surrogate.problem, surrogate.project_data(problem.points.mean))
        self.tuning = tune_proposals(problem, self.method, x, walk_sqrt, steps, posterior)
        self.tally[:] = 0

    def compute_unscaled_quantities(self, x: Floats) -> Floats:
        fit = self.fit
        return fit.quantities.compute_values(fit.problem.parameters.align_signs(x, fit.x, fit.x_sdev), self.input_rng)

    def compute_quantities(self, x: Floats) -> Floats:
        """Return the quantities at `x`, rescaled about the fit by `error_inflation` for errors that χ² omits."""
        return inflate_draws(self.compute_unscaled_quantities(x), self.fit.estimate.mean, self.fit.error_inflation)


def compute_step_limit(settings: SampleSettings, cost: int) -> int:
    """Return `settings.max_steps`, or its default for a problem whose linearisation has `cost`."""
    budget = min(DEFAULT_MAX_COST / cost, 2e7 if settings.method == "plain" else 2e8) * max(1, settings.ess / 4000)
    return settings.max_steps or int(float(f"{budget:.1g}"))


def _collect_warnings(fit: Fit, values: Floats, unconverged: list[str], steps: int) -> tuple[Diagnostic, ...]:
    warnings, parameters = list(fit.warnings), fit.problem.parameters
    if unconverged:
        is_plain = fit.analysis.sample.method == "plain"
        limit = Setting("sample.max_steps")
        remedy = "Use the collapsed method." if is_plain else t"Raise {limit}, or fit fewer states."
        message = f"Not converged after {steps:,} steps, in {format_list(unconverged)}: do not quote those."
        setting = "sample.method" if is_plain else None
        warnings.append(Diagnostic("not-converged", t"{message} {remedy}", setting=setting))
    if fit.problem.points.covariance.is_diagonal:
        message = "χ² ignores correlations, so the draws are rescaled to the errors that include them."
        warnings.append(Diagnostic("widened", message, setting="data.covariance"))
    if fit.problem.model.primary.is_energy and not parameters.is_log[parameters.amplitude_indices[0]].any():
        mean, sdev = fit.value(fit.headline)
        fraction = np.mean(values[..., fit.names.index(fit.headline)] < mean - SPURIOUS_STATE_THRESHOLD * sdev)
        if fraction > 0:
            message = (
                f"In {fraction:.2%} of the draws a state of tiny amplitude lies below the ground state. A normal "
                "prior on amplitudes allows that: quote medians and intervals, or make the prior log-normal."
            )
            warnings.append(Diagnostic("phantom-state", message, setting="prior"))
    return tuple(warnings)


def iter_chains(fit: Fit) -> Iterator[Chains]:
    sampler, settings, cost = Sampler(fit), fit.analysis.sample, fit.problem.cost
    max_steps = compute_step_limit(settings, cost)
    analysis = fit.analysis.edit("sample", max_steps=max_steps)
    per_sweep, sweeps = CHAIN_COUNT * sampler.sweep_steps, 1
    convergence: Convergence | None = None

    def build_snapshot(values: Floats, progress: float, unconverged: list[str]) -> Chains:
        warnings = _collect_warnings(fit, values, unconverged, sampler.steps) if progress == 1 else fit.warnings
        tallies = zip(MOVE_NAMES, sampler.tally.tolist())
        return Chains(
            **fit.get_base_fields(analysis=analysis, warnings=warnings),
            values=values,
            progress=progress,
            convergence=convergence,
            steps=sampler.steps,
            steps_per_draw=sweeps * sampler.sweep_steps,
            acceptance={move: accepted / proposed for move, (proposed, accepted) in tallies if proposed},
        )

    for _ in range(min(WARM_UP_ROUNDS, max_steps // (2 * WARM_UP_DRAWS * per_sweep))):
        sampler.adapt_proposals(sampler.run_sweeps(WARM_UP_DRAWS, 1))

    # Memory is bounded: when the buffer is full, every other draw is discarded and the thinning interval doubles.
    capacity = 2 * max(512, 3 * settings.ess // CHAIN_COUNT)
    buffer, count = np.empty((CHAIN_COUNT, capacity, len(fit.names))), 0
    next_test, required = sampler.steps + FIRST_TEST_DRAWS * per_sweep, math.inf
    while True:
        if count == capacity:  # allocate a new array, since earlier snapshots are views of the old one
            buffer, count, sweeps = np.tile(buffer[:, 1::2], (1, 2, 1)), capacity // 2, 2 * sweeps
        remaining = math.ceil((min(next_test, max_steps) - sampler.steps) / (per_sweep * sweeps))
        draws = max(1, min(remaining, int(SNAPSHOT_COST / (cost * sampler.sweep_steps * sweeps)), capacity - count))
        buffer[:, count : count + draws] = sampler.compute_quantities(sampler.run_sweeps(draws, sweeps))
        count += draws
        values = buffer[:, int(BURN_IN_FRACTION * count) : count]
        if sampler.steps >= min(next_test, max_steps):
            convergence = diagnose_convergence(values)
            pending = ~convergence.is_converged(settings.ess) & np.isfinite(values).all(axis=(0, 1))
            if not pending.any() or sampler.steps >= max_steps:
                yield build_snapshot(values, 1, list(compress(fit.names, pending)))
                return
            # Test again when the slowest quantity is expected to converge. R-hat² − 1 falls as 1/steps.
            rhat_shortfall = np.fmax.reduce(convergence.rhat**2 - 1) / 0.02
            shortfall = max(settings.ess / np.fmin.reduce(convergence.ess), rhat_shortfall)
            required = sampler.steps * max(1.05 * shortfall, 1.15)
            next_test = int(min(required, 4 * sampler.steps))
        progress = sampler.steps / min(required if required < math.inf else 4 * next_test, max_steps)
        yield build_snapshot(values, min(float(progress), 0.99), [])
