"""The bootstrap's resampled means."""

import numpy as np

from corecalc.inference.kernels.algebra import fill_zeros, multiply_tile
from corecalc.inference.kernels.jit import jit_kernel
from corecalc.inference.kernels.lanes import LANE_COUNT, allocate_matrix, get_lane, splat, with_lane
from corecalc.runtime.arrays import Floats, Ints

REPLICA_GROUP_SIZE = 2 * LANE_COUNT  # replicas that are summed together


@jit_kernel
def compute_resampled_means(words: Ints, columns: Floats) -> Floats:
    """Return the means (replicas, columns) of `columns` (columns, bins). Each uint32 in `words` draws one bin."""
    count, bins = words.shape
    weights, means = allocate_matrix(2, bins), np.empty((count, len(columns)))
    for first in range(0, count, REPLICA_GROUP_SIZE):
        group_size = min(REPLICA_GROUP_SIZE, count - first)
        fill_zeros(weights[0])
        fill_zeros(weights[1])
        for r in range(group_size):
            row, increment = weights[r // LANE_COUNT], with_lane(splat(0.0), r % LANE_COUNT, 1 / bins)
            for word in words[first + r]:
                row[(np.uint64(word) * np.uint64(bins)) >> np.uint64(32)] += increment
        for c in range(0, len(columns), 4):
            sums = multiply_tile(weights, 0, columns, c, 0, bins)
            for r in range(group_size):
                for n in range(min(4, len(columns) - c)):
                    means[first + r, c + n] = get_lane(sums[r // LANE_COUNT][n], r % LANE_COUNT)
    return means
