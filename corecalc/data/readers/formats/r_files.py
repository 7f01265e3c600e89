"""R's .RData and .rds. They are parsed as data, and nothing in them is run."""

import warnings

import rdata

from corecalc.config.layout import Layout
from corecalc.data.readers import limits
from corecalc.data.readers.contents import Contents
from corecalc.data.readers.files import File
from corecalc.data.readers.formats.nested import read_nested


def read_rdata(file: File, layout: Layout, one_configuration: bool) -> Contents:
    limits.check_bytes(file.get_size())
    # rdata warns about each unknown class and returns a plain list, which is the expected input here.
    with file.open() as stream, warnings.catch_warnings(action="ignore"):
        document = rdata.conversion.convert(rdata.parser.parse_data(stream.read()), default_encoding="utf-8")
    return read_nested(document, layout, one_configuration)
