"""Arbitrarily nested containers of arrays and tables, as in JSON and R files."""

import io
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from corecalc.config.layout import Layout
from corecalc.data.readers.arrays.axes import LazyArray, wrap_array
from corecalc.data.readers.arrays.named_arrays import read_arrays
from corecalc.data.readers.contents import Contents, Entries, format_preview, join_key
from corecalc.data.readers.error_context import NoNumericDataError
from corecalc.data.readers.heuristics import MIN_SAMPLE_SIZE
from corecalc.data.readers.roles import format_attributes, infer_role
from corecalc.data.readers.text.headers import read_text
from corecalc.errors import InputError


def read_tsv(text: str, layout: Layout, one_configuration: bool) -> Contents:
    return read_text(io.StringIO(text), msgspec.structs.replace(layout, delimiter="tab"), one_configuration)


def read_nested(document: Any, layout: Layout, one_configuration: bool) -> Contents:
    leaves = dict(_iter_leaves(document, "", []))
    arrays = {key: leaf for key, leaf in leaves.items() if isinstance(leaf, LazyArray)}
    tables = {key: leaf for key, leaf in leaves.items() if isinstance(leaf, str)}
    entries: Entries = {}
    errors: list[InputError] = []
    for key, text in tables.items():
        try:
            table = read_tsv(text, layout, one_configuration)
            entries |= {join_key(key, name): entry for name, entry in table.entries.items()}
        except InputError as error:  # If there are other data, this may be a table of parameters.
            errors.append(error)
    try:
        contents = read_arrays(arrays, layout, one_configuration)
    except NoNumericDataError as error:
        if not entries:
            raise (errors or [error])[0] from None
        return Contents(entries, format_preview(next(iter(tables.values())).splitlines()))
    return contents._replace(entries=contents.entries | entries)


def _iter_leaves(node: Any, path: str, attributes: list[str]) -> Iterator[tuple[str, LazyArray | str]]:
    """Yield (key, leaf) for each array and table below `node`. Tables are converted to tab-separated text."""
    if hasattr(node, "to_csv"):
        yield join_key(path), node.to_csv(sep="\t", index=False)
    elif isinstance(node, dict):
        values_by_name = ((str(name), value) for name, value in node.items() if _is_attribute_value(value))
        attributes = attributes + format_attributes(values_by_name)
        for name, child in node.items():
            yield from _iter_leaves(child, join_key(path, str(name)), attributes)
    elif isinstance(node, list) and _is_record_list(node):
        rows = [node[0], *([record[name] for name in node[0]] for record in node)]
        yield join_key(path), "\n".join("\t".join(map(str, row)) for row in rows)
    elif isinstance(node, list) and node and all(isinstance(c, dict) or hasattr(c, "shape") for c in node):
        for index, child in enumerate(node):
            yield from _iter_leaves(child, join_key(path, str(index)), attributes)
    elif (values := _to_numeric_array(node, path)) is not None and values.ndim and values.size:
        yield join_key(path), wrap_array(values, ", ".join(attributes))


def _is_attribute_value(value: Any) -> bool:
    is_short_list = isinstance(value, list) and len(value) < MIN_SAMPLE_SIZE
    return np.isscalar(value) or (is_short_list and all(map(np.isscalar, value)))


def _is_record_list(node: list[Any]) -> bool:
    """Return whether `node` is a list of flat records with a time or a configuration field."""
    if len(node) < 2 or not all(isinstance(row, dict) and row.keys() == node[0].keys() for row in node):
        return False
    is_flat = not any(isinstance(cell, list | dict) or hasattr(cell, "shape") for cell in node[0].values())
    return is_flat and any(infer_role(name) in ("time", "sample") for name in node[0])


def _to_numeric_array(node: Any, path: str) -> np.ndarray | None:
    if hasattr(node, "shape"):
        values = node if isinstance(node, np.ndarray) else np.asarray(node)
        if values.dtype.kind not in "iufc":
            return None
        return np.ma.filled(values.astype(float), np.nan) if isinstance(values, np.ma.MaskedArray) else values
    if not isinstance(node, list):
        return None
    try:
        return np.array(node, dtype=float)
    except (ValueError, TypeError) as error:
        if isinstance(node[0], list) and node[0] and isinstance(node[0][0], float):
            message = f"the rows of {join_key(path)} differ in length, or hold text. Complete or remove them."
            raise InputError("bad-shape", message) from error
        return None
