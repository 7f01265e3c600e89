"""The types that a format reader returns, and helpers that build them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from corecalc.data.readers.dataset import Series
from corecalc.data.readers.error_context import truncate_text
from corecalc.runtime.arrays import Floats

UNNAMED_KEY = "correlator"
PREVIEW_LINES = 12
PER_SAMPLE_FIELDS = ("values", "imaginary", "ids", "weights", "chains")

NumericArray = NDArray[Any]  # Real or complex.


class LazySeries(NamedTuple):
    """A series that is loaded on demand. Until `finalize_series`, its `summary` has only the reader's notes."""

    shape: tuple[int, int]
    load: Callable[[], Series]
    description: str = ""
    in_memory: bool = False


Entries = dict[str, LazySeries]


class Contents(NamedTuple):
    entries: Entries
    preview: str


def format_preview(lines: list[str]) -> str:
    overflow = [f"… and {len(lines) - PREVIEW_LINES} more"] if len(lines) > PREVIEW_LINES else []
    return "\n".join([truncate_text(line, 200) for line in lines[:PREVIEW_LINES]] + overflow)


def join_key(*parts: str) -> str:
    return "/".join(part for part in parts if part and part != UNNAMED_KEY) or UNNAMED_KEY


def wrap_series(series: Series) -> LazySeries:
    samples, times = series.values.shape
    return LazySeries((samples, times), lambda: series, in_memory=True)


def make_series(values: NumericArray, notes: list[str], **fields: Any) -> Series:
    """Return a Series of the real or complex `values`, shape (samples, times), with `notes` as its summary."""
    imaginary = _to_row_major(values.imag) if np.iscomplexobj(values) else None
    return Series(_to_row_major(values.real), ", ".join(notes), imaginary=imaginary, **fields)


def with_note(series: Series, note: str, **changes: Any) -> Series:
    """Return `series` with `changes` applied and `note` appended to its summary."""
    return replace(series, summary=", ".join(filter(None, [series.summary, note])), **changes)


def select_samples(series: Series, rows: NumericArray | slice) -> Series:
    fields = {name: getattr(series, name) for name in PER_SAMPLE_FIELDS}
    return replace(series, **{name: field[rows] for name, field in fields.items() if field is not None})


def select_times(series: Series, columns: NumericArray, times: Floats | None) -> Series:
    errors = series.errors
    return replace(
        series,
        values=series.values.take(columns, axis=1),
        times=times,
        errors=None if errors is None else errors[np.ix_(*[columns] * errors.ndim)],
        imaginary=None if series.imaginary is None else series.imaginary.take(columns, axis=1),
        external={name: shifts[:, columns] for name, shifts in series.external.items()},
        objects=None if series.objects is None else series.objects[columns],
    )


def _to_row_major(values: NumericArray) -> Floats:
    """Return `values` as floats with contiguous rows, so that sums round identically for every layout."""
    return values if values.dtype == float and values.strides[1] == 8 else np.array(values, float, order="C")
