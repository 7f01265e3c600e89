"""Detection of an array's time and sample axes. Every other axis is indexed in the key."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from corecalc.config.layout import Layout
from corecalc.data.readers import heuristics, limits
from corecalc.data.readers.complex_parts import compute_signal_trend
from corecalc.data.readers.configurations.samples import sort_by_chain
from corecalc.data.readers.contents import Entries, LazySeries, NumericArray, make_series
from corecalc.data.readers.dataset import Series
from corecalc.data.readers.heuristics import (
    LARGE_SAMPLE_SIZE,
    MIN_MONOTONIC_TIMES,
    TREND_THRESHOLD,
    WEAK_TREND_THRESHOLD,
)
from corecalc.errors import Diagnostic, Fix, InputError, Setting
from corecalc.runtime.arrays import Floats

MAX_PREVIEW_SIZE = 1 << 16
MAX_READ_AHEAD_SIZE = 5e6  # In array elements.


class LazyArray(NamedTuple):
    """An array that is read in parts, on demand."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Any], NumericArray]
    description: str = ""

    def read_values(self, index: Any = ()) -> NumericArray:
        values = np.asarray(self.read(index))
        if names := values.dtype.names:
            real, imaginary = names[::-1] if names[0].lower().startswith("i") else names
            return heuristics.to_complex(values[real], values[imaginary])
        return values

    def read_times(self, count: int) -> Floats | None:
        """Return this array as times if it has `count` increasing values, else None."""
        if self.shape != (count,):
            return None
        times = self.read_values().real.astype(float)
        return times if np.all(np.diff(times) > 0) else None


class Axes(NamedTuple):
    sample: int | None
    time: int
    diagnostic: Diagnostic | None = None  # Raised on load if the axes could not be determined.


def wrap_array(values: NumericArray, description: str = "") -> LazyArray:
    return LazyArray(values.shape, values.dtype, values.__getitem__, description)


def is_numeric(dtype: np.dtype[Any]) -> bool:
    """Return whether `dtype` is real, complex, or a record of a real and an imaginary part."""
    if dtype.names:
        return len(dtype.names) == 2 and all(dtype[name].kind == "f" for name in dtype.names)
    return dtype.kind in "iufc"


def read_preview(array: LazyArray) -> NumericArray:
    """Return a leading slice of `array` that is large enough to identify its axes."""
    shape = [min(length, 128) for length in array.shape]
    while math.prod(shape) > MAX_PREVIEW_SIZE:
        shape[shape.index(max(shape))] //= 2
    try:
        return array.read_values(tuple(slice(length) for length in shape))
    except InputError, OSError:  # Raised again on load, so that the other arrays remain readable.
        return np.ones(shape)


def find_axes(array: LazyArray, layout: Layout, one_configuration: bool = False) -> Axes:
    shape = array.shape
    if len(shape) == 1:
        return Axes(None, 0)
    for name, axis in (("time_axis", layout.time_axis), ("sample_axis", layout.sample_axis)):
        if axis and axis > len(shape):
            message = t"{Setting(f'layout.{name}', axis)}, but the shape is {shape}. Count axes from 1."
            raise InputError("bad-layout", message)
    if layout.time_axis and layout.time_axis == layout.sample_axis:
        message = t"{Setting('layout.time_axis')} and {Setting('layout.sample_axis')} are the same. Change one of them."
        raise InputError("bad-layout", message)
    sample = layout.sample_axis - 1 if layout.sample_axis else None
    free_axes = [axis for axis in range(len(shape)) if axis != sample]
    preview = read_preview(array)
    if layout.time_axis:
        time = layout.time_axis - 1
    elif layout.rows and len(shape) == 2 and sample is None:
        time = int(layout.rows == "samples")
    else:
        time = _find_time_axis(preview, shape, free_axes, one_configuration)
    if layout.sample_axis is None and not one_configuration:
        sample = max((axis for axis in free_axes if axis != time), key=lambda axis: shape[axis])
        explicit = len(shape) == 2 and (layout.rows or layout.time_axis)
        conventional = sample == 0 and (len(shape) == 2 or shape[0] > 4)  # Samples come first by convention.
        rows = _slice_rows(preview, sample, time)
        outer_rows = None if 0 in (sample, time) else _slice_rows(preview, 0, time)
        if outer_rows is not None and heuristics.is_plausible_sample_axis(outer_rows, shape[0], shape[sample]):
            raise _make_ambiguity_error("sample_axis", 0, sample, shape)
        is_large = shape[sample] >= LARGE_SAMPLE_SIZE
        if not (explicit or conventional or is_large or (shape[sample] > 2 and heuristics.are_rows_similar(rows))):
            sample = None
    return Axes(sample, time)


def _make_ambiguity_error(setting: str, first: int, second: int, shape: tuple[int, ...]) -> InputError:
    if setting == "time_axis":
        role, fixes = "be time", [Fix("layout.time_axis", axis + 1) for axis in (first, second)]
    else:
        role, fixes = "run over configurations", [Fix("layout.sample_axis", axis + 1) for axis in (first, second)]
    message = t"axes {first + 1} and {second + 1} of the shape {shape} could both {role}."
    remedy = t"Set {fixes[0]} or {fixes[1]}."
    return InputError("ambiguous-layout", t"{message} {remedy}")


def _slice_rows(preview: NumericArray, sample: int, time: int) -> NumericArray:
    rows = np.moveaxis(preview, (sample, time), (0, 1))
    return rows.reshape(*rows.shape[:2], -1)[..., 0]


def _find_time_axis(preview: NumericArray, shape: tuple[int, ...], free_axes: list[int], one_config: bool) -> int:
    compute_trend = compute_signal_trend if len(shape) == 2 else heuristics.compute_axis_trend
    trends = {axis: compute_trend(preview, axis) for axis in free_axes}
    # Both axes of a matrix show a trend if its operators differ in magnitude.
    square = [a for a in free_axes if any(a != b and shape[a] == shape[b] for b in free_axes)]
    if len(square) == 2 and any(trends[a] > TREND_THRESHOLD and shape[a] > 4 for a in free_axes if a not in square):
        trends |= dict.fromkeys(square, 0.0)
    best, *others = sorted(free_axes, key=lambda axis: -trends[axis])
    samples_first = free_axes[0] == 0 and not one_config and any(shape[axis] > 2 for axis in free_axes[1:])
    default = max(free_axes[1:] if samples_first else free_axes, key=lambda axis: shape[axis])
    is_sample_table = len(free_axes) == len(shape) == 2 and not one_config
    if is_sample_table and trends[0] < TREND_THRESHOLD and heuristics.could_rows_be_times(preview):
        magnitudes = heuristics.compute_median(heuristics.compute_log_abs(preview))
        if heuristics.is_monotonic(magnitudes, min_count=MIN_MONOTONIC_TIMES):
            return 0
        raise _make_ambiguity_error("time_axis", 0, 1, shape)
    if not others or trends[best] < WEAK_TREND_THRESHOLD:
        return default
    runner_up = others[0]
    ambiguous = trends[runner_up] > 0.6 * trends[best] and 2 * shape[runner_up] > shape[best]
    # A weak trend along the sample axis may be due to autocorrelation.
    if trends[best] < TREND_THRESHOLD:
        ambiguous, runner_up = best != default and trends[best] > 1.5 * trends[default], default
        best = best if ambiguous else default
    if ambiguous:
        raise _make_ambiguity_error("time_axis", best, runner_up, shape)
    is_short = 4 * shape[best] <= shape[runner_up] and shape[best] < 6  # A few momenta can decay as steadily as times.
    return runner_up if is_short and trends[runner_up] > TREND_THRESHOLD else best


def build_array_entries(
    key: str,
    array: LazyArray,
    axes: Axes,
    times: LazyArray | None = None,
    ids: LazyArray | None = None,
    chains: LazyArray | None = None,
) -> Entries:
    """Return one entry, named `key[i,j]`, for each index of the axes of `array` that are not in `axes`."""
    shape = (1 if axes.sample is None else array.shape[axes.sample], array.shape[axes.time])
    extra_axes = [axis for axis in range(len(array.shape)) if axis not in (axes.sample, axes.time)]
    limits.check_count(math.prod(array.shape[axis] for axis in extra_axes), limits.MAX_KEYS, "correlators")
    notes = [f"axis {axes.sample + 1} is the sample"] if axes.sample is not None else []
    notes += [f"axis {axes.time + 1} is time"] if len(array.shape) > 1 else []

    # One matrix element is strided in the file, so reading its whole matrix row costs no more.
    by_rows = len(extra_axes) > 1 and math.prod(shape) * array.shape[extra_axes[-1]] <= MAX_READ_AHEAD_SIZE

    @lru_cache(maxsize=by_rows)
    def read_slice(index: tuple[int, ...]) -> NumericArray:
        fixed = dict(zip(extra_axes, index))
        return array.read_values(tuple(fixed.get(axis, slice(None)) for axis in range(len(array.shape))))

    def load_series(index: tuple[int, ...]) -> Series:
        if axes.diagnostic:
            raise InputError(axes.diagnostic.code, axes.diagnostic)
        limits.check_shape(*shape)
        values = read_slice(index[:-1] if by_rows else index)
        if by_rows:
            values = values.take(index[-1], extra_axes[-1] - len(extra_axes) + 1)
        values = values.T if axes.sample is not None and axes.sample > axes.time else values
        numbers, codes = (
            labels.read_values().real.astype(np.int64) if labels and labels.shape == shape[:1] else None
            for labels in (ids, chains)
        )
        time_values = times and times.read_times(shape[1])
        return sort_by_chain(make_series(values.reshape(shape), notes, times=time_values, ids=numbers, chains=codes))

    indices = np.ndindex(*(array.shape[axis] for axis in extra_axes))
    keys = {index: f"{key}[{','.join(map(str, index))}]" if index else key for index in indices}
    return {name: LazySeries(shape, partial(load_series, index), array.description) for index, name in keys.items()}
