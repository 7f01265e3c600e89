"""The folded and binned correlators of one analysis, and the points that a fit selects from them."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec
import numpy as np

from corecalc.config import DataSettings
from corecalc.data.autocorrelation import Binning, bin_positions
from corecalc.data.covariance import Covariance, compute_matrix_sqrt, compute_max_points
from corecalc.data.covariance_estimators import CovarianceEstimator
from corecalc.data.curve import Curve
from corecalc.data.folding import compute_folding
from corecalc.data.measurements import Measurements
from corecalc.errors import Diagnostic, InputError
from corecalc.runtime.arrays import Floats, Ints

MAX_POINTS = 240  # For fits that allow thinning. More points cost time and add almost no information.
# A matrix fit keeps this fraction of N as points, plus the parameter count of this many states. Its elements share
# their noise, so further points add less information than the finite-N factor removes.
MATRIX_POINT_FRACTION, MATRIX_STATE_COUNT = 1 / 5, 4
MIN_TIMES_PER_CHANNEL = 5  # A joint fit is not thinned further; an SVD cut is applied instead.
THREE_POINT_OFFSET = 1e9

Window = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Channel:
    """The mapping from one correlator's values to points."""

    key: str
    times: Floats  # Before folding.
    period: int = 0
    sign: int = 1
    source: str | None = None
    sink: str | None = None
    min_time: float = -np.inf
    max_time: float = np.inf  # Times outside [min_time, max_time] are dropped.
    step: float = 1.0  # One unit of `times` in the file's time unit. Energies use the inverse of the file's unit.
    separation: int = 0  # Source-sink separation of a three-point function, whose `times` are insertion times.

    @cached_property
    def folding(self) -> tuple[Floats, Floats]:
        """The ascending times of the points, and the matrix that maps values to points."""
        times, matrix = compute_folding(self.times, self.period)
        mask = (times >= self.min_time) & (times <= self.max_time)
        return times[mask], matrix[mask] * self.sign


@dataclass(frozen=True, eq=False, kw_only=True)
class Ensemble:
    """Folded and binned data, with one column for each folded time of each channel."""

    measurements: Measurements
    channels: tuple[Channel, ...]
    mean: Floats
    covariance: Floats  # Covariance of the mean, including autocorrelation.
    samples: Floats | None  # Shape (bins, columns). None for a file of means.
    binning: Binning
    gamma_method: bool  # Whether each result's measured autocorrelation replaces `binning.factor`.
    effective_samples: float  # Equivalent number of independent samples. Infinite if unknown.
    estimator: CovarianceEstimator
    svdcut: float
    warnings: tuple[Diagnostic, ...]

    @cached_property
    def time(self) -> Floats:
        return np.concatenate([channel.folding[0] for channel in self.channels])

    @cached_property
    def channel(self) -> Ints:
        """The channel index of each column."""
        return np.repeat(np.arange(len(self.channels)), [len(channel.folding[0]) for channel in self.channels])

    @cached_property
    def window_time(self) -> Floats:
        """The time that windows apply to, per column. Three-point functions use margins, so are offset beyond all."""
        offsets = np.array([THREE_POINT_OFFSET * bool(channel.separation) for channel in self.channels])
        return self.time + offsets[self.channel]

    @cached_property
    def periods(self) -> tuple[int, ...]:
        return tuple(channel.period for channel in self.channels)

    @cached_property
    def stream_id(self) -> int:
        """The ID of random streams that differ between data sets, unlike the shared resampling of configurations."""
        return zlib.crc32(repr([channel.key for channel in self.channels]).encode(errors="replace"))

    @property
    def step(self) -> float:
        return self.channels[0].step

    @property
    def can_resample(self) -> bool:
        """Whether there are samples, or means with known correlations."""
        return self.samples is not None or self.estimator.is_correlated

    def resolve_settings(self, data: DataSettings) -> DataSettings:
        """Return `data` with each automatic setting replaced by the value that this ensemble uses."""
        factor = data.autocorrelation if self.samples is None else self.binning.factor
        changes = {"bin": self.binning.size, "autocorrelation": factor, "gamma_method": self.gamma_method}
        return msgspec.structs.replace(data, **changes, covariance=self.estimator.name)

    def select_channels(self, channels: range) -> Ensemble:
        mask = (self.channel >= channels.start) & (self.channel < channels.stop)
        return replace(
            self,
            measurements=self.measurements.select_channels(channels),
            channels=self.channels[channels.start : channels.stop],
            mean=self.mean[mask],
            covariance=self.covariance[np.ix_(mask, mask)],
            samples=None if self.samples is None else self.samples[:, mask],
        )

    def isolate_channel(self, channel: int) -> Ensemble:
        """Return an ensemble of only `channel`, without operator labels, so that its amplitudes are independent."""
        unlabelled = replace(self.channels[channel], source=None, sink=None)
        return replace(self.select_channels(range(channel, channel + 1)), channels=(unlabelled,))

    @cached_property
    def positions(self) -> Floats:
        return bin_positions(self.measurements.correlators[0].positions, self.binning.size)

    @cached_property
    def external_errors(self) -> dict[str, Floats]:
        """The shift of the mean per sdev of each mode, shape (modes, columns), by external error source."""
        shifts: dict[str, Floats] = {}
        for c, (correlator, channel) in enumerate(zip(self.measurements.correlators, self.channels)):
            for name, modes in correlator.external_errors.items():
                shift = shifts.setdefault(name, np.zeros((len(modes), len(self.mean))))
                shift[:, self.channel == c] = modes @ channel.folding[1].T
        return shifts

    @cached_property
    def deviations(self) -> Floats:
        """The bins minus their mean, scaled so that their resampled means reproduce `covariance`."""
        assert self.samples is not None
        deviations = self.samples - self.samples.mean(axis=0)
        column = np.argmax(np.diag(self.covariance))
        naive = np.sum(deviations[:, column] ** 2) / len(deviations) ** 2
        return deviations * math.sqrt(self.covariance[column, column] / naive)

    @cached_property
    def covariance_sqrt(self) -> Floats:
        """The matrix that maps unit noise to noise of the mean."""
        return compute_matrix_sqrt(self.covariance)

    def get_curve(self, channel: int) -> Curve:
        return Curve(self.time, self.mean, self.covariance, self.periods[channel]).select_times(self.channel == channel)

    def find_window_columns(self, windows: Sequence[Window]) -> Ints:
        """Return the columns inside each channel's entry of `windows`, except those with zero error."""
        low, high = np.array(windows)[self.channel].T
        has_error = np.sqrt(np.abs(np.diag(self.covariance))) > 1e-14 * np.abs(self.mean)
        return np.flatnonzero((low <= self.time) & (self.time <= high) & has_error)

    def select_columns(self, windows: Sequence[Window], times: Sequence[Sequence[float] | None]) -> Ints:
        """Return the columns inside `windows`, restricted to `times` for each channel that specifies them."""
        columns = self.find_window_columns(windows)
        for channel, requested in enumerate(times):
            if requested is not None:
                columns = columns[(self.channel[columns] != channel) | np.isin(self.time[columns], requested)]
        if not len(columns):
            (low, high), suffix = windows[0], " after folding" if any(self.periods) else ""
            span = f"{self.time.min():g} to {self.time.max():g}{suffix}"
            message = f"The window {low:g} to {high:g} has no point with a nonzero error. The data run from {span}."
            raise InputError("empty-window", message, setting="correlator.window")
        return columns

    def build_points(self, columns: Ints, parameter_count: int = 2) -> Points:
        """Return `columns` in descending time order, so that windows with equal tmax are prefixes of one another."""
        return Points(self, columns[np.argsort(-self.window_time[columns], kind="stable")], parameter_count)

    def thin_columns(self, columns: Ints, parameter_count: int) -> Ints:
        """Return `columns`, thinned in time if there are too few samples to weight them all."""
        limit, count = min(compute_max_points(self.effective_samples, parameter_count), MAX_POINTS), len(self.channels)
        is_matrix = any(channel.source != channel.sink for channel in self.channels)
        matrix_limit = self.effective_samples * MATRIX_POINT_FRACTION + MATRIX_STATE_COUNT * parameter_count
        target = min(limit, matrix_limit) if is_matrix else limit
        if not self.estimator.allows_thinning or self.svdcut or len(columns) <= target:
            return columns
        if count > 1 and limit // count < MIN_TIMES_PER_CHANNEL:
            return columns if len(columns) <= limit else _thin_channels(self, columns, 2 * MIN_TIMES_PER_CHANNEL)
        return _thin_channels(self, columns, max(int(target) // count, MATRIX_STATE_COUNT * is_matrix))


@dataclass(frozen=True, eq=False)
class Points:
    ensemble: Ensemble
    columns: Ints
    parameter_count: int  # Parameters of one state. That many points cost no degree of freedom.

    def __len__(self) -> int:
        return len(self.columns)

    def __hash__(self) -> int:
        return hash(self.columns.tobytes())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Points) or self.ensemble is not other.ensemble:
            return False
        return self.parameter_count == other.parameter_count and np.array_equal(self.columns, other.columns)

    @cached_property
    def channel(self) -> Ints:
        return self.ensemble.channel[self.columns]

    @cached_property
    def time(self) -> Floats:
        return self.ensemble.time[self.columns]

    @cached_property
    def tmax(self) -> float:
        times = self.ensemble.window_time[self.columns]
        return float(np.max(times[times < THREE_POINT_OFFSET], initial=self.time[-1]))

    @cached_property
    def mean(self) -> Floats:
        return self.ensemble.mean[self.columns]

    @cached_property
    def covariance(self) -> Covariance:
        return self.regulate_covariance(self.ensemble.covariance[np.ix_(self.columns, self.columns)])

    def regulate_covariance(self, matrix: Floats) -> Covariance:
        """Return `matrix`, a covariance of these points, regulated by the ensemble's estimator and `svdcut`."""
        estimator, sample_count = self.ensemble.estimator, self.ensemble.effective_samples
        return estimator.build_covariance(matrix, sample_count, self.ensemble.svdcut, self.parameter_count)

    def count_spanned_columns(self, count: int) -> int:
        """Return the number of columns within the time range of the first `count` points."""
        ensemble, channel, time = self.ensemble, self.channel[:count], self.time[:count]
        low, high = np.full(len(ensemble.periods), np.inf), np.full(len(ensemble.periods), -np.inf)
        low[channel], high[channel[::-1]] = time, time[::-1]
        is_spanned = (low[ensemble.channel] <= ensemble.time) & (ensemble.time <= high[ensemble.channel])
        return int(np.count_nonzero(is_spanned))

    def take_first(self, count: int) -> Points:
        return self if count == len(self) else Points(self.ensemble, self.columns[:count], self.parameter_count)

    def with_columns(self, columns: Ints) -> Points:
        return self.ensemble.build_points(columns, self.parameter_count)


def _thin_channels(ensemble: Ensemble, columns: Ints, limit: int) -> Ints:
    """Return at most `limit` of `columns` per channel, densest at early times, where excited states change fastest."""
    selected = []
    for channel in np.unique(ensemble.channel[columns]):
        indices = columns[ensemble.channel[columns] == channel]
        if (excess := len(indices) - limit) > 0:
            indices = indices[np.arange(limit) + np.round(excess * np.linspace(0, 1, limit) ** 2).astype(int)]
        selected.append(indices)
    return np.concatenate(selected) if selected else columns
