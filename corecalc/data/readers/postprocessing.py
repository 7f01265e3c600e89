"""Format-independent processing of every series at load time."""

from dataclasses import replace

import numpy as np

from corecalc.config.layout import Layout
from corecalc.data.readers.complex_parts import select_signal_part
from corecalc.data.readers.contents import LazySeries, select_times, with_note
from corecalc.data.readers.dataset import Series


def finalize_series(entry: LazySeries, layout: Layout) -> Series:
    series = _drop_missing_times(select_signal_part(entry.load(), layout))
    if series.chains is not None and not series.chains.any():
        series = replace(series, chains=None)
    notes = [_format_shape(series), entry.description, series.summary]
    if series.chains is not None:
        notes.append(f"{series.chains.max() + 1} chains")
    notes += [f"with the error of {name}" for name in series.external]
    return replace(series, summary=", ".join(filter(None, notes)))


def _drop_missing_times(series: Series) -> Series:
    present = np.flatnonzero(np.isfinite(series.values).any(axis=0))
    missing = series.values.shape[1] - len(present)
    if not missing or not len(present):
        return series
    times = present.astype(float) if series.times is None else series.times[present]
    return with_note(select_times(series, present, times), f"{_format_count(missing, 'time')} without values left out")


def _format_shape(series: Series) -> str:
    samples, times = series.values.shape
    if series.errors is None:
        return f"{_format_count(samples, 'sample')} × {_format_count(times, 'time')}"
    return f"means with {'errors' if series.errors.ndim == 1 else 'a covariance'} at {times} times"


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
