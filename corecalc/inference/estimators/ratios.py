"""Matrix elements from ratios of three-point and two-point functions."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from corecalc.data.ensemble import Ensemble
from corecalc.runtime.arrays import Floats, Ints


class Ratio(NamedTuple):
    """R(t, T) at the insertion times. Far from both endpoints, it is the ground-state matrix element."""

    times: Floats
    mean: Floats
    gradient: Floats  # (times, ensemble columns)


def _find_time_columns(ensemble: Ensemble, channel: int, times: Floats) -> Ints:
    """Return the ensemble column of `channel` at each of `times`, or −1 where it has none."""
    columns, length = np.flatnonzero(ensemble.channel == channel), abs(ensemble.periods[channel])
    folded = np.minimum(times, length - times) if length else times
    matches = columns[np.minimum(np.searchsorted(ensemble.time[columns], folded), len(columns) - 1)]
    return np.where(ensemble.time[matches] == folded, matches, -1)


@np.errstate(all="ignore")
def compute_ratio(ensemble: Ensemble, mean: Floats, channel: int, initial: int, final: int) -> Ratio:
    """Return C₃(t, T)/C_f(T) · √[C_i(T − t) C_f(t) C_f(T) / (C_f(T − t) C_i(t) C_i(T))] for the data `mean`."""
    insertions, separation = np.flatnonzero(ensemble.channel == channel), ensemble.channels[channel].separation
    t, rows = ensemble.time[insertions], np.arange(len(insertions))
    sink_time, to_sink = np.full(len(t), separation), separation - t
    terms = [(initial, sink_time, -0.5), (final, sink_time, -0.5)]
    if initial != final:
        terms += [(initial, to_sink, 0.5), (final, t, 0.5), (final, to_sink, -0.5), (initial, t, -0.5)]
    powers, factor = np.zeros((len(t), len(mean))), np.ones(len(t))
    for two_point, times, power in terms:
        columns = _find_time_columns(ensemble, two_point, times)
        powers[rows, columns] += power
        factor *= np.where(columns >= 0, mean[columns], np.nan) ** power
    gradient = np.where(powers != 0, (factor * mean[insertions])[:, None] * powers / mean, 0)
    gradient[rows, insertions] = factor
    return Ratio(t, factor * mean[insertions], gradient)


def iter_summation_slopes(
    ratios: Sequence[tuple[int, Ratio]], margin: int, ensemble: Ensemble
) -> Iterator[tuple[int, float, float]]:
    """Yield each minimum separation, with the slope of Σₜ R against T and its sdev. The sum omits `margin`.

    Excited states decay as exp(−ΔE T) in the slope, but only as exp(−ΔE T/2) at the ratio's midpoint.
    """
    masked = ((T, ratio, (ratio.times >= margin) & (ratio.times <= T - margin)) for T, ratio in ratios)
    sums = [(T, ratio.mean[mask].sum(), ratio.gradient[mask].sum(axis=0)) for T, ratio, mask in masked if mask.any()]
    for min_separation in sorted({T for T, *_ in sums})[:-1]:
        separations, values, gradients = map(np.array, zip(*(row for row in sums if row[0] >= min_separation)))
        covariance = gradients @ ensemble.covariance @ gradients.T
        if np.all(np.isfinite(covariance)):
            design = np.vander(separations, 2)
            weighted = design.T @ np.linalg.pinv(covariance)
            slope = (np.linalg.pinv(weighted @ design) @ weighted)[0]
            yield min_separation, float(slope @ values), float(np.sqrt(slope @ covariance @ slope))
