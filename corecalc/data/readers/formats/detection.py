"""Detection of a file's format from its first bytes. Each reader is imported on demand."""

import io
import json
import re
from typing import TextIO

from corecalc.config.layout import Layout
from corecalc.data.readers import limits
from corecalc.data.readers.contents import Contents
from corecalc.data.readers.error_context import PICKLE_MESSAGE, NoNumericDataError, locate_errors
from corecalc.data.readers.files import File, detect_zip_format
from corecalc.errors import InputError

HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
MIN_USER_BLOCK_SIZE = 512  # An HDF5 user block of this size times a power of two may precede the signature.
R_DATA_PATTERN = re.compile(rb"RD[AX][23]\n|X\n\0\0\0[\2\3]|A\r?\n[23]\r?\n\d{6}\r?\n\d{6}\r?\n")
CONTROL_CHARACTER_PATTERN = r"[\x00-\x08\x0e-\x19]"


def read_file(file: File, layout: Layout, one_configuration: bool = False) -> Contents:
    with locate_errors(file.name):
        head = file.read_head(4096)
        if _is_hdf5(file):
            from corecalc.data.readers.formats.hdf5 import read_hdf5

            return read_hdf5(file, layout, one_configuration)
        if head.startswith(b"\x93NUMPY"):
            from corecalc.data.readers.formats.numpy_files import read_npy

            return read_npy(file, layout, one_configuration)
        if head.startswith(b"PK\x03\x04"):
            if detect_zip_format(file) == "npz":
                from corecalc.data.readers.formats.numpy_files import read_npz

                return read_npz(file, layout, one_configuration)
            from corecalc.data.readers.formats.workbook import read_workbook

            return read_workbook(file, layout, one_configuration)
        if R_DATA_PATTERN.match(head):
            from corecalc.data.readers.formats.r_files import read_rdata

            return read_rdata(file, layout, one_configuration)
        if re.match(rb"\x80[\x02-\x05]", head):
            raise InputError("unsupported", PICKLE_MESSAGE)
        if head.startswith(b"\xd0\xcf\x11\xe0"):
            raise InputError("unsupported", "old or encrypted Excel files are not read. Save it as plain xlsx or CSV.")
        limits.check_bytes(file.get_size())
        # Digits are identical in every 8-bit encoding, so errors="replace" can affect only titles.
        with io.TextIOWrapper(file.open(), json.detect_encoding(head), errors="replace") as stream:
            return _read_text_format(stream, layout, one_configuration)


def _is_hdf5(file: File) -> bool:
    with file.open() as stream:
        offset = 0
        while signature := stream.read(len(HDF5_SIGNATURE)):
            if signature == HDF5_SIGNATURE:
                return True
            offset = stream.seek(2 * offset or MIN_USER_BLOCK_SIZE)
    return False


def _read_text_format(stream: TextIO, layout: Layout, one_configuration: bool) -> Contents:
    head = stream.read(4096).lstrip()
    stream.seek(0)
    if re.search(CONTROL_CHARACTER_PATTERN, head):
        raise NoNumericDataError("no-numbers", "it is binary, in an unsupported format. Save it as text, HDF5 or npy.")
    if re.match(r"<[?!A-Za-z][^>]*>\s*<", head):
        from corecalc.data.readers.formats.xml_files import read_xml

        return read_xml(stream.read(), layout, one_configuration)
    if re.match(r'\{\s*["}]|\[\s*\{|\[\s*\[[^\]]*\]\s*,', head):
        from corecalc.data.readers.formats.json_files import read_json

        return read_json(stream.read(), layout, one_configuration)
    from corecalc.data.readers.text.headers import read_text

    return read_text(stream, layout, one_configuration)
