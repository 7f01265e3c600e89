"""Combine the separate draws of each spectrum into joint draws."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from scipy.linalg import block_diag
from scipy.special import ndtri

from corecalc.inference.fitting.result import Replicas
from corecalc.inference.fitting.solution import Gaussian
from corecalc.runtime.arrays import Floats, Ints


def has_same_resampling(parts: Sequence[Replicas]) -> bool:
    """Return whether replicas with equal indices hold the same configurations and bins in all `parts`."""
    ensembles = [part.linearization.ensemble for part in parts]
    labels = [ensemble.measurements.correlators[0].labels for ensemble in ensembles]
    same_bins = len({ensemble.binning.size for ensemble in ensembles}) == 1
    return same_bins and len(labels[0]) > 0 and all(np.array_equal(other, labels[0]) for other in labels)


def join_by_replica(parts: Sequence[Replicas]) -> tuple[Floats, Ints]:
    """Return the concatenated values of the replicas that all `parts` kept, and their indices."""
    index = reduce(np.intersect1d, (part.index for part in parts))
    return np.hstack([part.values[np.searchsorted(part.index, index)] for part in parts]), index


def _compute_matrix_power(matrix: Floats, power: float) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, 1e-9) ** power @ vectors.T


def join_by_rank(values: Floats, sizes: Sequence[int], target: Gaussian, rng: np.random.Generator) -> Floats:
    """Reorder `values` (draws, quantities) so that spectra with `sizes` quantities are correlated as in `target`.

    Each quantity keeps its marginal distribution exactly. Only the ranks are permuted (Iman and Conover, 1982).
    """
    ends, count = np.cumsum(sizes)[:-1], len(values)
    values = np.hstack([rng.permutation(part) for part in np.split(values, ends, axis=1)])
    scores = ndtri((np.argsort(np.argsort(values, axis=0), axis=0) + 0.5) / count)
    sdev = np.where(target.sdev > 0, target.sdev, np.inf)
    expected, observed = np.nan_to_num(target.covariance / sdev / sdev[:, None]), scores.T @ scores / count
    np.fill_diagonal(expected, 1)
    blocks = [np.ix_(indices, indices) for indices in np.split(np.arange(len(sdev)), ends)]
    # Correlations within a spectrum stay those of the draws, and those between spectra come from `target`.
    whitening = block_diag(*(_compute_matrix_power(expected[block], -1 / 2) for block in blocks))
    coloring = block_diag(*(_compute_matrix_power(observed[block], 1 / 2) for block in blocks))
    joint = coloring @ whitening @ expected @ whitening @ coloring
    mixed = scores @ _compute_matrix_power(observed, -1 / 2) @ _compute_matrix_power(joint, 1 / 2)
    return np.take_along_axis(np.sort(values, axis=0), np.argsort(np.argsort(mixed, axis=0), axis=0), axis=0)
