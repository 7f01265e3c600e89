"""One correlator's mean and covariance."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from corecalc.runtime.arrays import Floats


def compute_decay(energy: float | Floats, time: float | Floats, period: int) -> Floats:
    """Return e^(−Et) ± e^(−E(T−t)), where `period` is ±T or 0. For plots and estimates; fits use the term table."""
    backward = np.sign(period) * np.exp(-energy * np.maximum(abs(period) - time, 0))
    return np.exp(-energy * time) + backward


@dataclass(frozen=True, eq=False)
class Curve:
    times: Floats
    mean: Floats
    covariance: Floats
    period: int = 0

    @classmethod
    def from_samples(cls, times: Floats, samples: Floats) -> Self:
        mean, count = samples.mean(axis=0), len(samples)
        deviations = samples - mean
        return cls(times, mean, deviations.T @ deviations / (count * max(count - 1, 1)))

    @property
    def sdev(self) -> Floats:
        return np.sqrt(np.abs(np.diag(self.covariance)))

    @property
    def significance(self) -> Floats:
        """The signed signal-to-noise ratio. A zero error is replaced by the rounding error."""
        return self.mean / (np.maximum(self.sdev, 1e-16 * np.abs(self.mean)) + 1e-300)

    def select_times(self, index: slice | np.ndarray) -> Curve:
        return Curve(self.times[index], self.mean[index], self.covariance[index][:, index], self.period)

    def apply_matrix(self, matrix: Floats, times: Floats, period: int) -> Curve:
        """Return the curve `matrix` · C, with the given `times` and `period`."""
        return Curve(times, matrix @ self.mean, matrix @ self.covariance @ matrix.T, period)
