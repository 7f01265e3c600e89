"""NumPy's .npy and .npz. Headers are checked first, and nothing is unpickled."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import IO, Any

import numpy as np

from corecalc.config.layout import Layout
from corecalc.data.readers import limits
from corecalc.data.readers.arrays.axes import LazyArray, is_numeric
from corecalc.data.readers.arrays.named_arrays import read_arrays
from corecalc.data.readers.contents import UNNAMED_KEY, Contents, NumericArray
from corecalc.data.readers.error_context import PICKLE_MESSAGE
from corecalc.data.readers.files import File, open_zip
from corecalc.errors import InputError


def read_npy(file: File, layout: Layout, one_configuration: bool) -> Contents:
    return _read_members({UNNAMED_KEY: file}, layout, one_configuration)


def read_npz(file: File, layout: Layout, one_configuration: bool) -> Contents:
    with open_zip(file) as archive:
        members = {}
        for member in archive.infolist():
            with archive.open(member) as stream:
                members[member.filename.removesuffix(".npy")] = File(file.name, stream.read(member.file_size))
    members = {UNNAMED_KEY: members["arr_0"]} if list(members) == ["arr_0"] else members
    return _read_members(members, layout, one_configuration)


def _read_members(members: dict[str, File], layout: Layout, one_configuration: bool) -> Contents:
    arrays, pickled = {}, False
    for key, file in members.items():
        with file.open() as stream:
            shape, dtype = _read_header(stream)
            pickled |= dtype.hasobject
            if not shape or 0 in shape or not is_numeric(dtype):
                continue
            size, start = math.prod(shape) * dtype.itemsize, stream.tell()
            limits.check_bytes(size)
            if stream.seek(0, 2) - start < size:
                raise InputError("damaged", f"the array of shape {shape} is cut off. Write or copy the file again.")
        arrays[key] = LazyArray(shape, dtype, partial(_read_slice, cache(partial(_load_array, file))))
    if pickled and not arrays:
        raise InputError("unsupported", PICKLE_MESSAGE)
    return read_arrays(arrays, layout, one_configuration)


def _read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    return shape, dtype


def _load_array(file: File) -> NumericArray:
    with file.open() as stream:
        return np.load(stream, allow_pickle=False)


def _read_slice(load_array: Callable[[], NumericArray], index: Any) -> NumericArray:
    return load_array()[index]
