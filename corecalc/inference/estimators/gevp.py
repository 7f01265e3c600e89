"""The generalised eigenvalue problem C(t) v = λ C(t0) v of a matrix of correlators."""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from corecalc.data.ensemble import Ensemble
from corecalc.inference.estimators.effective_mass import solve_mass_ratio
from corecalc.runtime.arrays import Floats, Ints

MIN_STATE_SIGNIFICANCE = 5  # in sdev: the contribution to the correlators that a level needs to initialise a fit


class GevpLevels(NamedTuple):
    energies: Floats  # ascending; NaN where noise dominates the state
    amplitudes: Floats  # (operators, states)


@dataclass(frozen=True, eq=False)
class CorrelatorMatrix:
    operators: tuple[str, ...]
    times: Floats
    columns: Ints  # (times, operators, operators): the ensemble column of each element
    period: int

    def solve_gevp(self, data: Floats, early: int, late: int | slice) -> tuple[Floats, Floats]:
        """Return λ, descending, and v between the time indices `early` and `late`, for `data` (..., columns).

        If `late` is a slice, the results have a time axis after the leading axes of `data`.
        """
        c0, c1 = data[..., self.columns[early]], data[..., self.columns[late]]
        c0 = c0[..., None, :, :] if isinstance(late, slice) else c0
        with np.errstate(all="ignore"):
            scale = np.abs(np.diagonal(c0, axis1=-2, axis2=-1))[..., None] ** -0.5
            values, vectors = np.linalg.eigh(np.nan_to_num(scale * c0 * scale.swapaxes(-1, -2)))
            whitening = np.nan_to_num(scale * vectors / np.sqrt(np.abs(values))[..., None, :], posinf=0, neginf=0)
            ratios, rotation = np.linalg.eigh(whitening.swapaxes(-1, -2) @ c1 @ whitening)
        return np.where(values[..., :1] > 0, ratios[..., ::-1], np.nan), whitening @ rotation[..., ::-1]

    def compute_levels(self, mean: Floats, early: int, late: int) -> GevpLevels:
        ratios, vectors = self.solve_gevp(mean, early, late)
        energies = solve_mass_ratio(1 / ratios, self.times[early], self.times[late], self.period)[0]
        return GevpLevels(energies, mean[self.columns[early]] @ vectors * np.exp(energies * self.times[early] / 2))

    def estimate_levels(self, ensemble: Ensemble, tmin: float) -> GevpLevels | None:
        """Return the levels at the latest of a few times from `tmin` at which all are resolved, or None."""
        start = int(np.searchsorted(self.times, tmin))
        step = max(1, len(self.times) // 16)
        latest = None
        for early in range(start, min(start + 2 * step + 1, len(self.times) - step), step):
            levels = self.compute_levels(ensemble.mean, early, early + step)
            if not (np.all(np.diff(levels.energies, prepend=0) > 0) and np.isfinite(levels.amplitudes).all()):
                break
            # The highest state's contribution to the correlators must exceed their noise.
            diagonal = np.diagonal(self.columns[early + step])
            contribution = levels.amplitudes[:, -1] ** 2 * np.exp(-levels.energies[-1] * self.times[early + step])
            variance = ensemble.covariance[diagonal, diagonal]
            if latest is not None and np.max(contribution / np.sqrt(variance)) < MIN_STATE_SIGNIFICANCE:
                break
            latest = levels
        return latest


def find_matrix(ensemble: Ensemble) -> CorrelatorMatrix | None:
    """Return the channels of `ensemble` as a matrix, or None unless they form a complete one."""
    channels = {frozenset((c.source, c.sink)): i for i, c in enumerate(ensemble.channels)}
    operators = tuple(dict.fromkeys(str(label) for c in ensemble.channels for label in (c.source, c.sink)))
    grid = [[channels.get(frozenset((a, b))) for b in operators] for a in operators]
    if len(operators) < 2 or any(None in row for row in grid) or len(set(ensemble.periods)) > 1:
        return None
    times = reduce(np.intersect1d, (ensemble.time[ensemble.channel == i] for i in channels.values()))
    shared = np.isin(ensemble.time, times)
    columns = np.array([[np.flatnonzero(shared & (ensemble.channel == i)) for i in row] for row in grid])
    return CorrelatorMatrix(operators, times, columns.transpose(2, 0, 1), ensemble.periods[0])
