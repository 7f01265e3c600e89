"""JSON: pyerrors' format, or arbitrarily nested arrays of numbers."""

import json

from corecalc.config.layout import Layout
from corecalc.data.readers.contents import Contents
from corecalc.data.readers.formats.nested import read_nested
from corecalc.data.readers.formats.pyerrors import read_pyerrors
from corecalc.errors import InputError


def read_json(text: str, layout: Layout, one_configuration: bool) -> Contents:
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        message = f"line {error.lineno} is not valid JSON ({error.msg}). Write the file again."
        raise InputError("damaged", message) from error
    if isinstance(document, dict) and "obsdata" in document:
        return read_pyerrors(document, layout)
    return read_nested(document, layout, one_configuration)
