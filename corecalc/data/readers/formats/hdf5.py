"""HDF5. Only hard links and data inside the file are followed, so that no other file is ever opened."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from corecalc.config.layout import Layout
from corecalc.data.readers import limits
from corecalc.data.readers.arrays.axes import LazyArray, is_numeric
from corecalc.data.readers.arrays.named_arrays import read_arrays
from corecalc.data.readers.contents import Contents, NumericArray
from corecalc.data.readers.error_context import truncate_text
from corecalc.data.readers.files import File
from corecalc.data.readers.roles import ATTRIBUTE_PATTERN, format_attributes
from corecalc.errors import InputError


def read_hdf5(file: File, layout: Layout, one_configuration: bool) -> Contents:
    arrays, external_paths = {}, []
    with _open_hdf5(file) as h5_file:
        for raw_path, item, attributes in _walk_datasets(h5_file, b"", {h5_file.id}, []):
            path = raw_path.decode(errors="replace")
            if item is None or _is_external(item):
                external_paths.append(path)
            elif item.size and (shape := item.shape + item.dtype.shape) and is_numeric(item.dtype.base):
                description = ", ".join(attributes + _read_attributes(item))
                arrays[path] = LazyArray(shape, item.dtype.base, partial(_read_slice, file, raw_path), description)
                limits.check_count(len(arrays), limits.MAX_KEYS, "data sets")
    if external_paths and not arrays:
        cause = f"{external_paths[0]} is a link, or is stored in another file, and is not followed."
        raise InputError("unsupported", f"{cause} Open the file that holds the data.")
    return read_arrays(arrays, layout, one_configuration)


def _open_hdf5(file: File) -> h5py.File:
    if isinstance(file.content, Path):
        try:
            return h5py.File(file.content, "r", locking=False)
        except OSError:  # A file that is already open in this process must be reopened with the default locking.
            return h5py.File(file.content, "r")
    return h5py.File(file.open(), "r")


def _walk_datasets(
    group: h5py.Group, prefix: bytes, seen: set[Any], attributes: list[str]
) -> Iterator[tuple[bytes, h5py.Dataset | None, list[str]]]:
    """Yield (path, dataset, inherited attributes) below `group`. A link yields None: even soft ones can be external."""
    # Names stay bytes, since they need not be UTF-8.
    names = [name if isinstance(name, bytes) else name.encode(errors="surrogateescape") for name in group]
    items = {name: group[name] if group.id.links.get_info(name).type == h5py.h5l.TYPE_HARD else None for name in names}
    # An empty group exists only to carry attributes.
    attribute_groups = [group, *(item for item in items.values() if isinstance(item, h5py.Group) and not len(item))]
    attributes = attributes + [attribute for item in attribute_groups for attribute in _read_attributes(item)]
    for name, item in items.items():
        if item is None or isinstance(item, h5py.Dataset):
            yield prefix + name, item, attributes
        elif isinstance(item, h5py.Group) and item.id not in seen:
            seen.add(item.id)
            yield from _walk_datasets(item, prefix + name + b"/", seen, attributes)


def _read_attributes(item: h5py.Group | h5py.Dataset) -> list[str]:
    if not h5py.h5a.get_num_attrs(item.id):
        return []
    names = [name for name in item.attrs if isinstance(name, str) and ATTRIBUTE_PATTERN.search(name)]
    names = [name for name in names if not _has_overlapping_fields(item.attrs.get_id(name).dtype)]
    return format_attributes((name, item.attrs[name]) for name in names)


def _is_external(item: h5py.Dataset) -> bool:
    # Call this before reading the shape, which opens the source files of a virtual dataset.
    return bool(item.is_virtual or item.external)


def _has_overlapping_fields(dtype: np.dtype[Any]) -> bool:
    """Return whether fields of `dtype` overlap. h5py widens a corrupt field, and reading it then overwrites memory."""
    spans = sorted((field[1], field[1] + field[0].itemsize) for field in (dtype.fields or {}).values())
    starts = [start for start, _ in spans[1:]] + [dtype.itemsize]
    return any(end > next_start for (_, end), next_start in zip(spans, starts))


def _read_slice(file: File, path: bytes, index: tuple[Any, ...]) -> NumericArray:
    with _open_hdf5(file) as h5_file:
        item, name = h5_file[path], path.decode(errors="replace")
        if _has_overlapping_fields(item.dtype.base):
            raise InputError("damaged", f"the number type of {name} is damaged. Write or copy the file again.")
        if item.chunks:  # A chunk is decompressed whole, even for a partial read.
            limits.check_bytes(math.prod(item.chunks) * item.dtype.itemsize)
        try:
            # The axes of an array datatype come last, and cannot be read in part.
            values = item[index[: item.ndim]]
        except OSError:
            _check_filters(item, name)
            raise
        return values[..., *index[item.ndim :]] if item.dtype.shape else values


def _check_filters(item: h5py.Dataset, name: str) -> None:
    properties = item.id.get_create_plist()
    for code, _, _, filter_name in map(properties.get_filter, range(properties.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            suffix = f" ({truncate_text(filter_name.decode(errors='replace'))})" if filter_name else ""
            cause = f"{name} is compressed with the HDF5 filter {code}{suffix}, which is not installed."
            remedy = "Point HDF5_PLUGIN_PATH to it, or save the file with gzip compression."
            raise InputError("unsupported", f"{cause} {remedy}")
