"""The Lanczos estimate of the ground-state energy: a cross-check that needs no priors and no window."""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from corecalc.data.curve import compute_decay
from corecalc.data.ensemble import Ensemble
from corecalc.data.fluctuations import Fluctuations
from corecalc.errors import InputError
from corecalc.inference.estimators.gevp import find_matrix
from corecalc.inference.estimators.ritz import RitzSolver
from corecalc.inference.estimators.signal import Signal
from corecalc.inference.resampling import draw_mean_deviations
from corecalc.runtime.arrays import Floats, Ints
from corecalc.runtime.threads import map_parallel

MAX_STEPS, MAX_PENCIL_SIZE = 12, 20  # the cost is cubic in steps × operators, so longer correlators use a stride
MIN_STEPS = 2  # one step is the effective mass, which cannot show convergence
# Skip the first strides, but at most 1/SKIP_DIVISOR of the times. Otherwise, states that noise leaves unresolved
# bias a nucleon's energy upwards by one sdev.
SKIPPED_STRIDES, SKIP_DIVISOR = 2, 8
OUTER_COUNT, INNER_COUNT, CENTRAL_COUNT = 64, 16, 256  # replicas for the error, each outer median, and the result
MAX_POOLED_STEPS = 3  # final steps pooled into the reported median; converged steps differ only by noise
MIN_RESIDUE_FRACTION = 0.03  # a Ritz value is spurious below this fraction of the plateau's contribution at tmin
CLIPPED_FRACTION, CLIPPED_SDEV = 0.025, 0.955  # the fraction winsorized in each tail, and a unit Gaussian's sdev then
MIN_DEFINED_FRACTION = 0.5  # the fraction of the replicas that must have a physical state
# Convergence fails if the drift exceeds both MAX_DRIFT sdev of the estimate and DRIFT_SIGNIFICANCE sdev of the drift.
# The false-positive rate is then similar to that of the other checks.
MAX_DRIFT, DRIFT_SIGNIFICANCE = 1.0, 2.5


class LanczosStep(NamedTuple):
    step: int
    mean: float
    sdev: float


class LanczosInput(NamedTuple):
    """The correlators that the recursion reads."""

    columns: Ints  # (times, operators, operators): the ensemble column of each element
    times: Ints
    period: int
    signal: Signal
    channel: int


def _select_series(ensemble: Ensemble, signals: tuple[Signal, ...]) -> LanczosInput:
    """Return the matrix of `ensemble`, or else one two-point function: preferably decaying, diagonal, not rising."""
    two_point = [c for c, channel in enumerate(ensemble.channels[: len(signals)]) if not channel.separation]
    if not two_point:
        raise InputError("inapplicable", "The Lanczos estimate is for two-point functions, and this analysis has none.")
    if not ensemble.can_resample:
        message = "The Lanczos estimate needs samples or a covariance, and this file has only means and errors."
        raise InputError("needs-samples", message)
    channels, matrix = ensemble.channels, find_matrix(ensemble) if len(two_point) == len(ensemble.channels) else None
    c = min(two_point, key=lambda c: (not signals[c].decays, channels[c].source != channels[c].sink, signals[c].rises))
    columns = matrix.columns if matrix else np.flatnonzero(ensemble.channel == c)[:, None, None]
    times = ensemble.time[columns[:, 0, 0]].astype(int)
    start = int(np.searchsorted(times, max(signals[c].tmin, 0)))
    contiguous = start + np.flatnonzero(times[start:] - times[start:][:1] == np.arange(len(times) - start))
    # The recursion tolerates noise, but not a boundary or a more slowly decaying term.
    if signals[c].end_reason not in ("", "noise", "sign"):
        contiguous = contiguous[times[contiguous] <= signals[c].tmax]
    return LanczosInput(columns[contiguous], times[contiguous], ensemble.periods[c], signals[c], c)


def _unfold_series(series: LanczosInput, data: Floats, constant: bool) -> tuple[Floats, int, int, int]:
    """Return `data` by time from t = 0, the first and last usable time, and the period.

    With `constant`, return symmetric time differences, which cancel a constant term.
    """
    period, first, last = series.period, int(series.times[0]), int(series.times[-1])
    values = np.zeros((len(data), max(last, abs(period)) + 1, *series.columns.shape[1:]))
    if period:
        values[:, abs(period) - series.times] = np.sign(period) * data[:, series.columns]
    values[:, series.times] = data[:, series.columns]
    last = abs(period) - first if period and last >= (abs(period) - 1) // 2 else last
    if not constant:
        return values, first, last, period
    return np.roll(values, 1, axis=1) - np.roll(values, -1, axis=1), first + 1, last - 1, -period


def _choose_steps(series: LanczosInput, first: int, last: int, period: int) -> tuple[int, int, int]:
    """Return the first time, the stride and the step count with which the recursion spans the signal of `series`."""
    max_steps = max(MIN_STEPS + 1, min(MAX_STEPS, MAX_PENCIL_SIZE // series.columns.shape[-1]))
    stride = max(1, round((series.signal.tmax - first + 1) / (2 * max_steps) + 0.1))
    stride -= bool(series.signal.oscillation) and stride % 2 == 0  # an even stride would hide the alternating sign
    first += min(SKIPPED_STRIDES * stride, len(series.times) // SKIP_DIVISOR)
    if not period:
        return first, stride, min(max_steps, ((last - first) // stride + 1) // 2)
    half = (abs(period) - (period < 0)) // 2
    return first, stride, min(max_steps, ((half - first) // stride + 1) // 2, ((last - first) // stride + 1) // 3)


def _estimate_fluctuations(ensemble: Ensemble, series: LanczosInput) -> Fluctuations:
    """Return the fluctuations of E0 in a linearised two-state fit to `series`, since a median has no derivative."""
    signal, columns = series.signal, series.columns[:, 0, 0]
    points = ensemble.build_points(ensemble.thin_columns(columns[series.times <= max(signal.tmax, series.times[1])], 2))
    shapes = [compute_decay(signal.energy + gap, points.time, series.period) for gap in (0, signal.gap)]
    slope = (compute_decay(signal.energy * (1 + 1e-6), points.time, series.period) - shapes[0]) / (1e-6 * signal.energy)
    whitening, middle = points.covariance.whitening_matrix, len(points) // 2
    basis = np.column_stack([slope, *shapes, points.time * shapes[1]])
    design = whitening @ basis * points.mean[middle] / shapes[0][middle]
    response = np.zeros((1, len(ensemble.mean)))
    response[0, points.columns] = np.linalg.pinv(np.nan_to_num(design))[0] @ whitening / ensemble.step
    return Fluctuations(ensemble, response, np.ones(1))


def _compute_winsorized_sdev(values: Floats) -> float:
    """Return the sdev of `values`, with the outliers from spurious states clipped."""
    with warnings.catch_warnings(action="ignore"):
        clipped = np.clip(values, *np.nanquantile(values, [CLIPPED_FRACTION, 1 - CLIPPED_FRACTION]))
        return float(np.nanstd(clipped, ddof=1) / CLIPPED_SDEV)


@dataclass(frozen=True, eq=False)
class LanczosRecursion:
    """The lowest Ritz value of every replica after every step, as an energy."""

    central: Floats  # (steps, CENTRAL_COUNT): replicas about the mean
    nested: Floats  # (steps, OUTER_COUNT, INNER_COUNT): replicas about each outer replica
    shifts: Floats  # (OUTER_COUNT, ensemble columns): the outer replicas minus the mean
    fluctuations: Fluctuations
    channel: int
    operator_count: int
    stride: int

    def _pool_steps(self, steps: slice) -> tuple[float, float, Floats]:
        """Return the median over `steps`, its sdev, and the medians of the outer replicas."""
        central, nested = self.central[steps], np.concatenate(self.nested[steps], axis=1)
        with warnings.catch_warnings(action="ignore"):  # NaN is expected for a replica with no physical state
            mean, outer = np.nanmedian(central), np.nanmedian(nested, axis=1)
        external = sum(np.sum(shift**2) for shift in self.fluctuations.external_errors.values())
        sdev = math.sqrt((_compute_winsorized_sdev(outer) * self.fluctuations.sdev_factor[0]) ** 2 + external)
        is_defined = np.isfinite(central).mean() > MIN_DEFINED_FRACTION
        return (float(mean), sdev, outer) if is_defined else (math.nan, math.nan, outer)

    @cached_property
    def steps(self) -> list[LanczosStep]:
        return [LanczosStep(m + 1, *self._pool_steps(slice(m, m + 1))[:2]) for m in range(len(self.central))]

    @property
    def pooled_count(self) -> int:
        """The number of final steps in the reported estimate."""
        return max(1, min(MAX_POOLED_STEPS, len(self.central) // 3))

    @cached_property
    def _final_estimate(self) -> tuple[float, float, Floats]:
        return self._pool_steps(slice(-self.pooled_count, None))

    @property
    def value(self) -> tuple[float, float]:
        return self._final_estimate[:2]

    @cached_property
    def _previous_estimate(self) -> tuple[float, float, Floats]:
        return self._pool_steps(slice(-2 * self.pooled_count, -self.pooled_count))

    @cached_property
    def drift(self) -> float:
        """The decrease of the estimate over the final steps, in units of its sdev."""
        return (self._previous_estimate[0] - self.value[0]) / self.value[1]

    @property
    def converged(self) -> bool:
        noise = _compute_winsorized_sdev(self._previous_estimate[2] - self._final_estimate[2]) / self.value[1]
        return bool(abs(self.drift) < max(MAX_DRIFT, DRIFT_SIGNIFICANCE * noise))

    def compute_correlation(self, response: Floats) -> tuple[float, float]:
        """Return the correlation with a result whose gradient in the data is `response`, and that result's sdev."""
        outer, changes = self._final_estimate[2], self.shifts @ response
        finite = np.isfinite(outer)
        sdev = math.sqrt(abs(response @ self.fluctuations.ensemble.covariance @ response))
        with np.errstate(all="ignore"):
            return float(np.nan_to_num(np.corrcoef(outer[finite], changes[finite])[0, 1])), sdev


def run_lanczos(ensemble: Ensemble, signals: tuple[Signal, ...], constant: bool, seed: int) -> LanczosRecursion:
    series = _select_series(ensemble, signals)
    message = f"The Lanczos estimate needs {2 * MIN_STEPS} usable times in a row, but the data have fewer."
    length_error = InputError("too-few-times", message)
    if len(series.times) < 2 * MIN_STEPS:
        raise length_error
    points = ensemble.build_points(np.arange(len(ensemble.mean)))
    noise = np.zeros((OUTER_COUNT + CENTRAL_COUNT + OUTER_COUNT * INNER_COUNT, len(ensemble.mean)))
    noise[:, points.columns] = draw_mean_deviations(points, seed, 0, len(noise))
    shifts = noise[:OUTER_COUNT].copy()
    noise[OUTER_COUNT + CENTRAL_COUNT :] += np.repeat(shifts, INNER_COUNT, axis=0)
    noise[OUTER_COUNT - 1] = 0
    values, first, last, period = _unfold_series(series, ensemble.mean + noise[OUTER_COUNT - 1 :], constant)
    first, stride, steps = _choose_steps(series, first, last, period)
    if steps < MIN_STEPS:
        raise length_error

    scale, signal = np.abs(np.diagonal(values[0], axis1=1, axis2=2)) + 1e-300, series.signal
    ends = np.array([first, max(first, min(last, int(first + signal.tmax) // 2))])
    plateau = scale[ends] / compute_decay(signal.energy, ends, period)[:, None]
    solver = RitzSolver(first, stride, period, scale, MIN_RESIDUE_FRACTION * min(1, np.max(plateau[1] / plateau[0])))
    # The longest steps go first, to balance the load across threads.
    descending = map_parallel(lambda m: solver.find_ground_energy(values[1:], m), range(steps, 0, -1))
    energies = np.array(descending)[::-1] / ensemble.step
    result = LanczosRecursion(
        central=energies[:, :CENTRAL_COUNT],
        nested=energies[:, CENTRAL_COUNT:].reshape(steps, OUTER_COUNT, INNER_COUNT),
        shifts=shifts,
        fluctuations=_estimate_fluctuations(ensemble, series),
        channel=series.channel,
        operator_count=series.columns.shape[-1],
        stride=stride,
    )
    if not result.value[1] > 0:
        message = "Lanczos has not converged: its last steps find no state above the noise."
        raise InputError("not-converged", message)
    return result
