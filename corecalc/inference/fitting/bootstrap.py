"""The bootstrap of configurations and priors."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from corecalc.errors import Diagnostic, Fix, InputError
from corecalc.inference import resampling
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.result import Replicas, inflate_draws
from corecalc.inference.fitting.surrogate import SurrogateProblem, build_surrogate
from corecalc.inference.models.parameters import Parameters
from corecalc.runtime import threads
from corecalc.runtime.arrays import Bools, Floats
from corecalc.runtime.random_streams import Stream, create_rng

DROPOUT_PULL = 15  # in sdev; no amplitude falls this far by chance
MAX_DROPOUT_FRACTION = 0.01  # fewer drop-outs hardly move the 95% interval, and are counted without a warning
CHI2_TOLERANCE = 1e-5  # locates each minimum to about 0.003 sdev
SNAPSHOT_COST = 5e6  # replicas × cost per thread between snapshots: tens of milliseconds
PILOT_BATCHES = 2  # the first batches, whose minima train the surrogate
MIN_SURROGATE_POINTS = 32


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Bootstrap(Replicas):
    """Refits of resampled configurations and priors: a Result, with `draws` and `quantiles`.

    Attributes:
        values: (replicas, names), without those that failed or dropped out.
        failed: The number of replicas whose fit did not converge.
        dropouts: The replicas in which a well-determined state dropped out.
    """

    failed: int
    dropouts: Floats

    def _get_summary_fields(self) -> dict[str, Any]:
        counts = {"replicas": self.replicas, "dropped": self.dropped, "failed": self.failed}
        return counts | {"dropouts": len(self.dropouts)}


class Batch(NamedTuple):
    x: Floats
    converged: Bools


def _refit_frozen_covariance(
    fit: Fit, batch_index: int, centre: Floats, rng: np.random.Generator, surrogate: SurrogateProblem | None
) -> Batch:
    problem, points = fit.problem, fit.problem.points
    deviations = resampling.draw_mean_deviations(points, fit.analysis.seed, batch_index, len(centre))
    noise = deviations + resampling.draw_svd_noise(points.covariance, rng, len(centre))
    data = points.mean + np.sqrt(fit.factor) * noise
    start = np.broadcast_to(fit.x, centre.shape)
    options: dict[str, Any] = {"centre": centre, "factor": fit.factor, "tolerance": CHI2_TOLERANCE}
    if surrogate:  # the fit to all points then mostly confirms the surrogate's minimum
        coarse = surrogate.problem.minimise_chi2(start, data=surrogate.project_data(data), **options)
        start = np.where(coarse.converged[:, None], coarse.x, start)
    minima = problem.minimise_chi2(start, data=data, **options)
    return Batch(minima.x, minima.converged)


def _refit_recomputed_covariance(fit: Fit, batch_index: int, centre: Floats, rng: np.random.Generator) -> Batch:
    """Refit with each replica's covariance. Noisy weights supply √F of F = `fit.factor`, so noise is scaled by F^¼."""
    problem, points = fit.problem, fit.problem.points
    deviations = points.ensemble.deviations[:, points.columns]
    replica_rng = create_rng(fit.analysis.seed, Stream.REPLICAS, batch_index)
    batch = Batch(np.zeros_like(centre), np.zeros(len(centre), bool))
    for r, noise in enumerate(resampling.draw_svd_noise(points.covariance, rng, len(centre))):
        weights = resampling.draw_bin_weights(replica_rng, len(deviations))
        shift = weights @ deviations
        scatter = ((deviations - shift).T * weights) @ (deviations - shift) / len(deviations)
        if np.all(np.diag(scatter) > 0):
            data = points.mean + fit.factor**0.25 * (shift + noise)
            replica = replace(problem, whitening_override=points.regulate_covariance(scatter).whitening_matrix)
            minima = replica.minimise_chi2(fit.x, data=data, centre=centre[r], factor=fit.factor)
            batch.x[r], batch.converged[r] = minima.x[0], minima.converged[0]
    return batch


def refit_batch(fit: Fit, surrogate: SurrogateProblem | None, job: tuple[int, int]) -> Batch:
    """Refit the batch of replicas `job` = (index, size), starting each from the minimum of `fit`."""
    batch_index, count = job
    parameters, settings = fit.problem.parameters, fit.analysis.bootstrap
    rng = create_rng(fit.analysis.seed, Stream.PRIORS, batch_index, fit.problem.points.ensemble.stream_id)
    noise = settings.priors * rng.standard_normal((count, len(parameters)))
    centre = parameters.centre + noise @ parameters.covariance_sqrt.T
    if settings.covariance == "frozen":
        return _refit_frozen_covariance(fit, batch_index, centre, rng, surrogate)
    return _refit_recomputed_covariance(fit, batch_index, centre, rng)


def find_dropouts(parameters: Parameters, values: Floats, mean: Floats, sdev: Floats) -> Bools:
    """Return, for each row of `values`, whether a well-determined state has vanished or split in two.

    The higher states then shift by one index. A poorly determined amplitude can vanish by chance: that is
    a true tail of the distribution, and is kept.
    """
    mean, is_dropout = np.abs(mean), np.zeros(len(values), bool)
    for slots in parameters.amplitude_indices:
        best = slots[np.argmax(mean[slots] / sdev[slots])]
        is_dropout |= np.abs(values[:, best]) < mean[best] - DROPOUT_PULL * sdev[best]
    return is_dropout


def _collect_warnings(fit: Fit, replicas: int, failed: int, dropouts: int) -> tuple[Diagnostic, ...]:
    warnings, settings = list(fit.warnings), fit.analysis.bootstrap
    if failed:
        message = f"The fits of {failed} of {replicas} replicas failed, and are left out."
        warnings.append(Diagnostic("failed-replicas", message))
    if dropouts > MAX_DROPOUT_FRACTION * replicas or (dropouts and settings.dropouts):
        outcome = "kept" if settings.dropouts else "left out"
        message = f"A well-determined state dropped out of {dropouts} of {replicas} replicas: {outcome}."
        warnings.append(Diagnostic("dropouts", message, setting="bootstrap.dropouts"))
    if not settings.priors:
        message = "The priors are not resampled, so errors that they dominate are too small."
        warnings.append(Diagnostic("fixed-priors", message, setting="bootstrap.priors"))
    return tuple(warnings)


def iter_bootstrap(fit: Fit) -> Iterator[Bootstrap]:
    settings, parameters = fit.analysis.bootstrap, fit.problem.parameters
    resampling.validate_resampling(fit.problem.points)
    if settings.covariance == "recomputed" and fit.problem.points.ensemble.samples is None:
        fix = Fix("bootstrap.covariance", "frozen")
        raise InputError("needs-samples", t"A file of means has no samples to recompute a covariance from. Set {fix}.")
    pending = resampling.split_batches(settings.replicas)
    cost = resampling.BATCH_SIZE * fit.problem.cost * (1 if settings.covariance == "frozen" else 10)
    stride = threads.THREAD_COUNT * max(1, int(SNAPSHOT_COST / cost))
    values, fitted = np.empty((settings.replicas, len(fit.names))), 0
    central, count = fit.estimate, 0
    inflation = central.compute_sdev_ratio(fit.propagation.base_estimate)[0]
    input_rng, index = create_rng(fit.analysis.seed, Stream.INPUTS), np.empty(settings.replicas, int)
    surrogate: SurrogateProblem | None = None
    while pending:
        jobs = pending[: stride if fitted else PILOT_BATCHES]
        results = threads.map_parallel(partial(refit_batch, fit, surrogate), jobs)
        if not fitted and len(pending) > 2 * PILOT_BATCHES and len(fit.problem.points) >= MIN_SURROGATE_POINTS:
            pilot_minima = np.vstack([fit.x, *(batch.x[batch.converged] for batch in results)])
            surrogate = build_surrogate(fit.problem, pilot_minima, CHI2_TOLERANCE**0.5)
        for batch in results:
            x = parameters.align_signs(batch.x[batch.converged], fit.x, fit.x_sdev)
            draws = fit.quantities.compute_values(x, input_rng)
            values[count : count + len(x)] = inflate_draws(draws, central.mean, inflation)
            index[count : count + len(x)] = fitted + np.flatnonzero(batch.converged)
            count, fitted = count + len(x), fitted + len(batch.x)
        pending = pending[len(jobs) :]
        stride = max(stride, fitted // resampling.BATCH_SIZE // 8)  # a long run takes snapshots less often
        is_dropout = find_dropouts(parameters, values[:count], central.mean, central.sdev)
        dropouts = values[:count][is_dropout]
        if not pending and count - len(dropouts) < 2:
            message = f"Fewer than 2 of {fitted} replicas could be fitted. Fix the fit first: its minimum is unstable."
            raise InputError("failed-replicas", message)
        yield Bootstrap(
            **fit.get_base_fields(warnings=_collect_warnings(fit, fitted, fitted - count, len(dropouts))),
            values=values[:count] if settings.dropouts else values[:count][~is_dropout],
            index=index[:count] if settings.dropouts else index[:count][~is_dropout],
            progress=fitted / settings.replicas,
            replicas=fitted,
            failed=fitted - count,
            dropouts=dropouts,
        )
