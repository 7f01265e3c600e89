"""The bootstrap or jackknife of a whole model average, with the weights recomputed in each replica."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from corecalc.errors import InputError
from corecalc.inference.averaging.average import Average
from corecalc.inference.averaging.criteria import CRITERIA, compute_weights
from corecalc.inference.fitting.bootstrap import find_dropouts
from corecalc.inference.fitting.result import Replicas, inflate_draws
from corecalc.inference.resampling import draw_mean_deviations, draw_svd_noise, split_batches, validate_resampling
from corecalc.runtime import threads
from corecalc.runtime.arrays import Floats, Ints
from corecalc.runtime.random_streams import Stream, create_rng

ResamplingMethod = Literal["bootstrap", "jackknife"]
MIN_DEFINED_FRACTION = 0.95  # a quantity that is defined in fewer replicas is undefined
CHI2_TOLERANCE = 3e-3  # with the free final step, a replica of the average converges to about 0.001 sdev
MAX_DELTA_IC = 25  # beyond this ΔIC, a model gains no weight in any replica, and is not refitted
BATCH_SIZE = 50  # replicas per random stream; small, because each replica takes hundreds of fits
SNAPSHOT_COST = 4e8  # replicas × cost per thread between snapshots; below this, the fit setup dominates
MIN_JOBS = 8  # so that short runs also use several cores


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ResampledAverage(Replicas):
    """`values` is (replicas, names): the weighted mean over the models."""

    method: ResamplingMethod
    total: int
    models: int
    failed: int  # individual fits that failed or lost a state; each has zero weight in its replica

    @cached_property
    def _flat_values(self) -> Floats:
        """`values`, with the median substituted where every model that defines a quantity failed."""
        finite = np.isfinite(self.values)
        medians = [np.median(values[mask]) if mask.any() else np.nan for values, mask in zip(self.values.T, finite.T)]
        return np.where(finite | (finite.mean(axis=0) < MIN_DEFINED_FRACTION), self.values, medians)

    @property
    def variance_factor(self) -> float:
        return (self.total - 1) ** 2 / self.total if self.method == "jackknife" else 1.0

    def _get_parameter_fields(self) -> dict[str, Floats]:
        return {} if self.method == "jackknife" else super()._get_parameter_fields()

    def _get_summary_fields(self) -> dict[str, Any]:
        counts = {"replicas": len(self.values), "dropped": self.dropped, "models": self.models, "failed": self.failed}
        return {"method": self.method, **counts}


def _compute_mean_shifts(average: Average, method: ResamplingMethod, batch_index: int, count: int) -> Floats:
    """Return the resampled means of batch `batch_index` minus the mean, with shape (`count`, ensemble columns)."""
    scan = average.mixture.scan
    ensemble = scan.space.ensemble
    if method == "jackknife":
        bins, start = len(ensemble.deviations), batch_index * BATCH_SIZE
        return -ensemble.deviations[start : start + count] / np.sqrt(bins * (bins - 1))
    points, shift = scan.space.select_points(scan.columns), np.zeros((count, len(ensemble.mean)))
    shift[:, points.columns] = draw_mean_deviations(points, average.analysis.seed, batch_index, count)
    return shift


def _average_replicas(
    average: Average, method: ResamplingMethod, models: Ints, job: list[tuple[int, int]]
) -> tuple[Floats, int]:
    """Return the replicas and the failed-fit count for `job`, a list of (batch index, size) fitted together."""
    weighted, analysis = average.mixture, average.analysis
    scan, ensemble = weighted.scan, weighted.scan.space.ensemble
    shift = np.concatenate([_compute_mean_shifts(average, method, *batch) for batch in job])
    # Priors and SVD noise are scaled like the jackknife deviations.
    count, scale = len(shift), (len(ensemble.deviations) - 1) ** -0.5 if method == "jackknife" else 1.0
    streams = [(create_rng(analysis.seed, Stream.PRIORS, n, ensemble.stream_id), size) for n, size in job]
    pulls = np.hstack([rng.standard_normal((len(scan.names), size)) for rng, size in streams]).T
    pulls *= scale * analysis.bootstrap.priors
    inputs = scale * np.vstack([rng.standard_normal((size, len(scan.formulas.inputs))) for rng, size in streams])
    with_prior = CRITERIA[analysis.average.criterion].prior if analysis.average.criterion in CRITERIA else 1
    tolerance = CHI2_TOLERANCE * scale**2

    ic, results = np.empty((len(models), count)), []
    for row, m in enumerate(models):
        solution, w = scan.locations[m]
        problem, parameters, quantities = solution.problem, solution.problem.parameters, scan.get_quantities(solution)
        factor, point_count = solution.factor[w], solution.point_counts[w]
        noise = shift[:, problem.points.columns]
        if problem.points.covariance.cut_count:
            noise += scale * np.vstack([draw_svd_noise(problem.points.covariance, *stream) for stream in streams])
        # Row 0 is the central fit, against which the change in χ² is measured.
        data = problem.points.mean + np.sqrt(factor) * np.vstack([0 * noise[0], noise])
        start = np.broadcast_to(solution.x[w], (count + 1, len(parameters)))
        minima = problem.minimise_chi2(start, data=data, counts=point_count, factor=factor, tolerance=tolerance)
        chi2 = minima.chi2 - (1 - with_prior) * minima.chi2_prior
        # Resampling adds about 1 to χ² for each point, regardless of the model. Unless subtracted, it cancels
        # the IC advantage of long windows, and shifts the weight to short and noisy ones.
        expected = scale**2 * solution.nu[w]
        x = parameters.align_signs(minima.x[1:], solution.x[w], np.sqrt(np.abs(np.diag(solution.inverse_normal[w]))))
        refitted, indices = quantities.compute_values(x), [scan.names.index(name) for name in quantities.names]
        central = scan.estimates.mean[m, indices], np.sqrt(np.abs(scan.estimates.covariance[m, indices, indices]))
        usable = minima.converged[1:] & ~find_dropouts(parameters, refitted, *central)
        ic[row] = np.where(usable, weighted.ic[m] + chi2[1:] - chi2[0] - expected, np.inf)
        # Prior shifts act to first order and do not affect the weights. Inside the fit, an outlying draw would
        # penalise the correct model, and shift its weight to a larger one whose ground state has split.
        pull, propagation = pulls[:, [scan.names.index(name) for name in parameters.names]], scan.propagations[solution]
        shifted = refitted + pull @ propagation.prior_response[w].T + inputs @ propagation.input_response[w].T
        results.append((indices, shifted))
    # Each quantity is averaged over the models that define it.
    sums, norms = np.zeros((2, len(scan.names), count))
    for weights, (indices, values) in zip(compute_weights(ic), results):
        finite = np.isfinite(values.T)
        sums[indices] += weights * np.where(finite, values.T, 0)
        norms[indices] += weights * finite
    means = np.divide(sums, norms, out=np.full_like(sums, np.nan), where=norms > 0).T
    inflation = weighted.estimate.compute_sdev_ratio(weighted.base_estimate)
    return inflate_draws(means, weighted.estimate.mean, inflation), int(np.sum(np.isinf(ic)))


def iter_resampled_average(average: Average, method: ResamplingMethod = "bootstrap") -> Iterator[ResampledAverage]:
    """Yield snapshots of the resampled `average`. All models share the resampled configurations and prior shifts."""
    weighted, total = average.mixture, average.analysis.bootstrap.replicas
    points = weighted.scan.locations[weighted.best_index][0].problem.points
    validate_resampling(points)
    if method == "jackknife":
        if points.ensemble.samples is None:
            raise InputError("needs-samples", "A file of means has no configurations to leave out. Use the bootstrap.")
        total = len(points.ensemble.samples)
    models = np.flatnonzero(weighted.ic < weighted.ic.min() + MAX_DELTA_IC)
    cost = BATCH_SIZE * sum(weighted.scan.locations[m][0].problem.cost for m in models)
    all_batches = split_batches(total, BATCH_SIZE)
    stride = max(1, min(int(SNAPSHOT_COST / cost), len(all_batches) // MIN_JOBS))
    pending, parts, failed = [all_batches[n : n + stride] for n in range(0, len(all_batches), stride)], [], 0
    while pending:
        jobs, pending = pending[: threads.THREAD_COUNT], pending[threads.THREAD_COUNT :]
        for values, failures in threads.map_parallel(partial(_average_replicas, average, method, models), jobs):
            parts.append(values)
            failed += failures
        replicas = np.concatenate(parts)
        index = np.flatnonzero(np.isfinite(replicas[:, weighted.primary_index]))
        yield ResampledAverage(
            **average.get_base_fields(),
            values=replicas[index],
            index=index,
            replicas=len(replicas),
            progress=sum(map(len, parts)) / total,
            method=method,
            total=total,
            models=len(models),
            failed=failed,
        )
