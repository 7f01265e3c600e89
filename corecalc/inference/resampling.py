"""Resampled means whose covariance matches the one that the fit uses."""

import numpy as np

from corecalc.data.covariance import Covariance
from corecalc.data.ensemble import Points
from corecalc.errors import InputError
from corecalc.inference.kernels.resampling import REPLICA_GROUP_SIZE, compute_resampled_means
from corecalc.runtime.arrays import Floats
from corecalc.runtime.random_streams import Stream, create_rng

BATCH_SIZE = 250  # replicas per random stream; fixed, so that results do not depend on the thread count


def split_batches(count: int, size: int = BATCH_SIZE) -> list[tuple[int, int]]:
    """Return the index and size of each batch, for `count` items in batches of at most `size`."""
    return [(index, min(size, count - start)) for index, start in enumerate(range(0, count, size))]


def validate_resampling(points: Points) -> None:
    if not points.ensemble.can_resample:
        message = "A file of means and errors has no configurations to bootstrap."
        raise InputError("needs-samples", f"{message} Use fit, sample or average, or give the samples.")


def draw_bin_weights(rng: np.random.Generator, bin_count: int) -> Floats:
    """Return how often one replica draws each bin, divided by `bin_count`."""
    return np.bincount(rng.integers(bin_count, size=bin_count, dtype=np.uint32), minlength=bin_count) / bin_count


def draw_mean_deviations(points: Points, seed: int, batch: int, count: int) -> Floats:
    """Return `count` resampled means minus the mean, (count, points). The resampling does not depend on `points`.

    For a file of means with a covariance, the replicas are Gaussian.
    """
    ensemble, rng = points.ensemble, create_rng(seed, Stream.REPLICAS, batch)
    if ensemble.samples is None:
        return rng.standard_normal((count, len(ensemble.mean))) @ ensemble.covariance_sqrt[points.columns].T
    columns = np.ascontiguousarray(ensemble.deviations[:, points.columns].T)
    bin_count, means = len(ensemble.deviations), []
    rows = REPLICA_GROUP_SIZE * max(1, 2**13 // bin_count)  # few enough to fit in the CPU cache
    for _, size in split_batches(count, rows):
        words = np.asarray(rng.bit_generator.random_raw(-(-size * bin_count // 2))).view(np.uint32)
        means.append(compute_resampled_means(words[: size * bin_count].reshape(size, bin_count), columns))
    return np.concatenate(means)


def draw_svd_noise(covariance: Covariance, rng: np.random.Generator, count: int) -> Floats:
    """Draw noise (`count`, points) with the variance that the SVD cut added to `covariance`, which resampling lacks."""
    return rng.standard_normal((count, covariance.cut_count)) @ covariance.svd_modes.T
