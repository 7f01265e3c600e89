"""XML as written by Chroma and Hadrons, where a correlator is an element that contains a sequence of numbers."""

from collections import Counter
from collections.abc import Iterator
from xml.etree import ElementTree

import numpy as np

from corecalc.config.layout import Layout
from corecalc.data.readers.arrays.axes import LazyArray, wrap_array
from corecalc.data.readers.arrays.named_arrays import read_arrays
from corecalc.data.readers.cells import Dialect, parse_cell, split_cells
from corecalc.data.readers.contents import Contents, join_key
from corecalc.data.readers.roles import format_attributes
from corecalc.data.readers.tables.table import is_integer_valued
from corecalc.errors import InputError

MIN_ARRAY_LENGTH = 4


def read_xml(text: str, layout: Layout, one_configuration: bool) -> Contents:
    if "<!ENTITY" in text:
        raise InputError("unsupported", "XML that defines entities is not read. Remove the definitions.")
    return read_arrays(dict(_iter_arrays(ElementTree.fromstring(text.lstrip()), "", [])), layout, one_configuration)


def _iter_arrays(element: ElementTree.Element, path: str, attributes: list[str]) -> Iterator[tuple[str, LazyArray]]:
    leaves = [(child.tag, child.text or "") for child in element if not len(child)]
    attributes = attributes + format_attributes([*element.attrib.items(), *leaves])
    numbers = [_parse_scalar(child) for child in element] if len(element) else _parse_numbers(element)
    same_tag = len({child.tag for child in element}) <= 1
    if same_tag and len(numbers) >= MIN_ARRAY_LENGTH and all(isinstance(number, float | complex) for number in numbers):
        values = np.array(numbers)
        if not (is_integer_valued(values) and np.abs(values).max() < 1e6):  # Lattice sizes, positions and seeds.
            yield join_key(path), wrap_array(values, ", ".join(attributes))
        return
    tag_counts, seen = Counter(child.tag for child in element), Counter[str]()
    for child in element:
        name = f"{child.tag}_{seen[child.tag]}" if tag_counts[child.tag] > 1 else child.tag
        seen[child.tag] += 1
        yield from _iter_arrays(child, join_key(path, name), attributes)


def _parse_numbers(element: ElementTree.Element) -> list[object]:
    return [parse_cell(cell) for cell in split_cells(element.text or "", Dialect(" ", "."))]


def _parse_scalar(element: ElementTree.Element) -> object:
    if [child.tag for child in element] == ["re", "im"]:
        real, imaginary = map(_parse_scalar, element)
        return complex(real, imaginary) if isinstance(real, float) and isinstance(imaginary, float) else None
    numbers = _parse_numbers(element)
    return numbers[0] if len(numbers) == 1 else None
