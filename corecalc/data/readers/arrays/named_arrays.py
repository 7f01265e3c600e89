"""Named arrays from HDF5, npz, JSON and XML files: correlators and their metadata."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np

from corecalc.config.layout import Layout
from corecalc.data.readers import contents, limits
from corecalc.data.readers.arrays.axes import Axes, LazyArray, build_array_entries, find_axes, read_preview
from corecalc.data.readers.configurations.numbered_groups import stack_groups
from corecalc.data.readers.configurations.weights import is_weight_key
from corecalc.data.readers.contents import Contents, Entries, LazySeries
from corecalc.data.readers.dataset import Series
from corecalc.data.readers.error_context import NoNumericDataError
from corecalc.data.readers.heuristics import to_complex
from corecalc.data.readers.roles import infer_role
from corecalc.data.readers.tables.columns import classify_columns
from corecalc.data.readers.tables.orientation import build_table_entries
from corecalc.data.readers.tables.table import is_integer_valued, to_table
from corecalc.errors import InputError


def read_arrays(raw_arrays: Mapping[str, LazyArray], layout: Layout, one_configuration: bool) -> Contents:
    if not raw_arrays:
        raise NoNumericDataError("no-numbers", "it holds no array of numbers. Save the correlator as samples × times.")
    arrays = _merge_complex_parts(dict(raw_arrays))
    groups: dict[str, dict[str | None, str]] = {}  # Group -> role inferred from the name -> key.
    for key in arrays:
        group, _, name = key.rpartition("/")
        groups.setdefault(group, {}).setdefault(infer_role(name), key)
    # Arrays of one shape share a layout, so only the first of each shape is examined.
    by_shape = {array.shape: array for array in reversed(arrays.values())}
    table_shapes = {shape for shape, array in by_shape.items() if _is_table(array, layout)}
    axes = {shape: _try_find_axes(array, layout, one_configuration) for shape, array in by_shape.items()}
    if len(arrays) == 1 and not table_shapes and (message := next(iter(axes.values())).diagnostic):
        raise InputError(message.code, message)
    sample_counts = {shape[axis] for shape in axes if (axis := axes[shape].sample) is not None} - {1}
    entries: Entries = {}
    for key, array in arrays.items():
        group = key.rpartition("/")[0]
        siblings = groups[group]
        error_key = siblings.get("covariance") or siblings.get("error")
        mean_key = siblings.get("value") if error_key else None
        if mean_key and len(arrays[mean_key].shape) == 1 and key in (mean_key, siblings.get("error"), error_key):
            if key == mean_key and error_key:
                load = partial(_load_means, array, arrays[error_key], arrays.get(siblings.get("time", "")))
                entries[contents.join_key(group)] = LazySeries((1, array.shape[0]), load, array.description)
        elif is_weight_key(key) and max(array.shape) == math.prod(array.shape):
            entries[key] = contents.wrap_series(contents.make_series(array.read_values().reshape(1, -1), []))
        elif array.shape in table_shapes and not _is_metadata(key, array, sample_counts):
            limits.check_size(array.shape)
            table_entries = build_table_entries(to_table(array.read_values()), layout, one_configuration)
            entries |= {contents.join_key(key, name): entry for name, entry in table_entries.items()}
        elif len(arrays) == 1 or not _is_metadata(key, array, sample_counts):
            label_arrays = (arrays.get(siblings.get(name, "")) for name in ("time", "sample", "replica"))
            entries |= build_array_entries(key, array, axes[array.shape], *label_arrays)
            limits.check_count(len(entries), limits.MAX_KEYS, "correlators")
    if not entries:
        raise NoNumericDataError("no-numbers", "it holds only integer lists. Save the correlator as samples × times.")
    if not one_configuration and layout.files != "correlators":
        entries = stack_groups(entries, layout)
    return Contents(entries, contents.format_preview([f"{key}  {array.shape}" for key, array in raw_arrays.items()]))


def _try_find_axes(array: LazyArray, layout: Layout, one_configuration: bool) -> Axes:
    """Return the axes of `array`, deferring any error until it is loaded so that other arrays remain readable."""
    try:
        return find_axes(array, layout, one_configuration)
    except InputError as error:
        return Axes(0, 1, error.diagnostic)


def _is_table(array: LazyArray, layout: Layout) -> bool:
    """Return whether `array` starts with a time or configuration column, as one loaded from text may."""
    if len(array.shape) != 2 or min(array.shape) < 2 or layout.time_axis or layout.sample_axis is not None:
        return False
    if layout.time_column or layout.sample_column or layout.skip_columns or layout.value_columns:
        return True
    preview = read_preview(array)
    first = preview[:, 0]
    if not is_integer_valued(first) or is_integer_valued(preview) or np.all(first == first[0]):
        return False
    return bool(classify_columns(to_table(preview), layout).labels)


def _merge_complex_parts(arrays: dict[str, LazyArray]) -> dict[str, LazyArray]:
    """Return `arrays` with each group's real and imaginary arrays merged into one complex array."""
    joined = {}
    pairs = {"re": "im", "real": "imag", "Re": "Im"}
    merged_keys = set()
    for key, real in arrays.items():
        group, slash, name = key.rpartition("/")
        other = group + slash + pairs.get(name, "")
        if name in pairs and other in arrays and arrays[other].shape == real.shape:
            merged_keys.add(other)
            read = partial(_read_complex, real, arrays[other])
            joined[contents.join_key(group)] = real._replace(dtype=np.dtype(complex), read=read)
        else:
            joined[key] = real
    return {key: array for key, array in joined.items() if key not in merged_keys}


def _read_complex(real: LazyArray, imaginary: LazyArray, index: object) -> np.ndarray:
    return to_complex(real.read_values(index), imaginary.read_values(index))


def _is_metadata(key: str, array: LazyArray, sample_counts: set[int]) -> bool:
    """Return whether `array` lists times, configurations, momenta, or one number per sample."""
    if len(array.shape) > 1:
        return array.dtype.kind in "iu" and min(array.shape) <= 4
    has_label_role = infer_role(key.rpartition("/")[2]) in ("time", "sample")
    return has_label_role or array.dtype.kind in "iu" or array.shape[0] in sample_counts or array.shape[0] == 1


def _load_means(means: LazyArray, error_array: LazyArray, times: LazyArray | None) -> Series:
    count = means.shape[0]
    limits.check_shape(1, count)
    if error_array.shape not in ((count,), (count, count)):
        message = f"the errors have shape {error_array.shape}, the means {means.shape}. Make the lengths equal."
        raise InputError("bad-shape", message)
    limits.check_size(error_array.shape)
    errors = np.array(error_array.read_values().real, dtype=float)
    return contents.make_series(means.read_values()[None], [], times=times and times.read_times(count), errors=errors)
