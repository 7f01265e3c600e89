"""Construction of a Dataset from files or arrays."""

import dataclasses
import hashlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np

from corecalc.config.layout import DEFAULT_LAYOUT, Layout
from corecalc.data.readers.arrays.axes import Axes, build_array_entries, find_axes, is_numeric, wrap_array
from corecalc.data.readers.configurations.merged_keys import with_joined_keys
from corecalc.data.readers.configurations.weights import with_weights
from corecalc.data.readers.contents import UNNAMED_KEY, Contents, Entries, NumericArray, format_preview
from corecalc.data.readers.dataset import Dataset, Series
from corecalc.data.readers.default_key import select_default_key
from corecalc.data.readers.error_context import locate_errors, sanitize_name, truncate_text
from corecalc.data.readers.files import File, compute_checksum, unpack_archives
from corecalc.data.readers.formats.detection import read_file
from corecalc.data.readers.multi_file import read_multiple_files
from corecalc.data.readers.postprocessing import finalize_series
from corecalc.data.readers.python_objects import read_objects
from corecalc.errors import InputError

MAX_EAGER_ENTRIES = 100  # Up to this many in-memory series are finalized eagerly, so that their shapes are exact.


def read_dataset(files: Sequence[File], layout: Layout = DEFAULT_LAYOUT, name: str | None = None) -> Dataset:
    """Return the correlators in `files`, which may be compressed or archives, interpreted according to `layout`."""
    files = tuple(files)
    name = sanitize_name(name or "") or (files[0].name if len(files) == 1 else f"{len(files)} files")
    with locate_errors(name):
        if not (unpacked := unpack_archives(files)):
            raise InputError("no-data", "there is no data file. Choose a file, directory or zip with correlators.")
        contents = read_file(unpacked[0], layout) if len(unpacked) == 1 else read_multiple_files(unpacked, layout)
        contents = contents._replace(entries=with_weights(with_joined_keys(contents.entries, layout), layout))
        dataset = _build_dataset(name, contents, layout, lambda: compute_checksum(files))
        fingerprints = tuple(file.get_fingerprint() for file in files)
        return dataclasses.replace(dataset, files=files, get_identity=lambda: fingerprints)


def from_array(values: Any, layout: Layout = DEFAULT_LAYOUT) -> Dataset:
    """Return the correlators in `values`: an array (samples, times), one gvar or Obs per time, or a dict of these."""
    inputs = values if isinstance(values, Mapping) else {UNNAMED_KEY: values}
    object_entries = read_objects(inputs)
    arrays: dict[str, NumericArray] = {}
    entries: Entries = {}
    for key, data in inputs.items():
        if key in object_entries:
            arrays[str(key)] = np.array([entry.load().values for entry in object_entries[key].values()])
            entries |= object_entries[key]
            continue
        with locate_errors("array" if key == UNNAMED_KEY else f"array {key}"):
            arrays[str(key)] = numbers = _to_numeric_array(data)
            array = wrap_array(numbers)
            use_default_axes = numbers.ndim == 2 and (layout.rows, layout.time_axis, layout.sample_axis) == (None,) * 3
            axes = Axes(0, 1) if use_default_axes else find_axes(array, layout)
            entries |= build_array_entries(str(key), array, axes)
    if not entries:
        raise InputError("no-data", "array: the mapping is empty. Give an array of samples × times for each key.")

    def hash_arrays() -> str:
        digest = hashlib.sha256()
        for key, array in arrays.items():
            digest.update(f"{key}{array.shape}{array.dtype}".encode() + array.tobytes())
        return digest.hexdigest()

    preview = format_preview([f"{key}  {array.shape}" for key, array in arrays.items()])
    dataset = _build_dataset("array", Contents(entries, preview), layout, hash_arrays)
    # Hash only the first array, so that a dict keeps its identity when keys are added.
    first = next(iter(arrays.values()))
    return dataclasses.replace(dataset, get_identity=cache(lambda: hashlib.sha256(first.tobytes()).digest()))


def _to_numeric_array(data: Any) -> NumericArray:
    hint = "Give an array of samples × times."
    try:
        array = np.array(data)
        if array.dtype.hasobject:
            array = array.astype(float)
    except (ValueError, TypeError) as error:
        raise InputError("bad-shape", f"its rows differ in length, or are not plain numbers. {hint}") from error
    if not (array.ndim and array.size and is_numeric(array.dtype)):
        raise InputError("no-data", f"it holds no rows of numbers. {hint}")
    return np.where(data.mask, np.nan, array) if hasattr(data, "recordmask") else array


def _build_dataset(name: str, contents: Contents, layout: Layout, hash_source: Callable[[], str]) -> Dataset:
    entries, preview = contents
    loaded: dict[str, Series] = {}

    def load_series(key: str) -> Series:
        with locate_errors(name if key == UNNAMED_KEY else f"{name}, key {key}"):
            if key not in entries:
                message = f"there is no such key. Choose one of {truncate_text(', '.join(entries), 200)}."
                raise InputError("unknown-key", message)
            return loaded.get(key) or finalize_series(entries[key], layout)

    shapes = {key: entry.shape for key, entry in entries.items()}
    for key, entry in entries.items():
        if len(entries) == 1 or (entry.in_memory and len(entries) <= MAX_EAGER_ENTRIES):
            with suppress(InputError):  # The error is raised again when that key is selected.
                loaded[key] = load_series(key)
                shapes[key] = (len(loaded[key].values), loaded[key].values.shape[1])
    descriptions = {key: entry.description for key, entry in entries.items() if entry.description}
    find_default_key = cache(partial(select_default_key, shapes, load_series))
    return Dataset(name, shapes, load_series, hash_source, find_default_key, preview, descriptions=descriptions)
