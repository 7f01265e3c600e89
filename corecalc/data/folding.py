"""Folding a correlator that is symmetric in time."""

import numpy as np

from corecalc.runtime.arrays import Floats, Ints


def find_mirror_pairs(times: Floats, length: int) -> tuple[Ints, Ints]:
    """Return the indices in `times` of each t < T/2 and of its partner T − t, where T = `length`."""
    _, early, late = np.intersect1d(times, length - times, return_indices=True)
    return early[early < late], late[early < late]


def compute_folding(times: Floats, period: int) -> tuple[Floats, Floats]:
    """Return the folded `times`, and the matrix that maps a sample to (C(t) ± C(T − t))/2, where `period` is ±T or 0.

    Unpaired times are kept, and T/2 is dropped when antiperiodic.
    """
    if not period:
        return np.sort(times), np.eye(len(times))[np.argsort(times, kind="stable")]
    length = abs(period)
    image = np.minimum(times, length - times)
    folded = np.unique(image if period > 0 else image[2 * image != length])
    matrix = (folded[:, None] == image) * np.where(times == image, 1.0, np.sign(period))
    return folded, matrix / np.abs(matrix).sum(axis=1, keepdims=True)
