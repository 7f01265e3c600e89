"""Classification of a table's columns into row labels and values.

Integer cells alone do not imply a label, since large values can be integers too. A label also has
structure: it increases, has constant runs, or fills a range.
"""

import re
from collections.abc import Container
from typing import NamedTuple

import numpy as np

from corecalc.config.layout import Layout
from corecalc.data.readers.error_context import truncate_text
from corecalc.data.readers.heuristics import MIN_SAMPLE_SIZE, compute_median
from corecalc.data.readers.roles import infer_role
from corecalc.data.readers.tables.table import NumberTable, RowLabel, is_integer_valued
from corecalc.errors import Fix, InputError, Setting
from corecalc.runtime.arrays import Floats

MAX_EDGE_COLUMNS = 16  # Labels are searched for in this many columns at each side of the table.
MAX_SAMPLED_ROWS = 4096
MAX_NARROW_WIDTH = 4
# A number with at least three decimals that is not part of a name such as b6.1000.
MEASUREMENT_PATTERN = re.compile(r"(?<![\w.])\d+\.\d{3,}(?:[eE][+-]?\d+)?(?![\w.])")


class ColumnRoles(NamedTuple):
    labels: list[RowLabel]
    values: list[int]
    weight: int | None = None


def classify_columns(table: NumberTable, layout: Layout) -> ColumnRoles:
    explicit_labels = _get_layout_columns(table, layout, "time_column", "sample_column", "channel_columns")
    explicit_values = _get_layout_columns(table, layout, "value_columns", "error_column", "imaginary_column")
    skipped = _get_layout_columns(table, layout, "skip_columns")
    weights = _find_weight_columns(table, layout, explicit_labels | explicit_values | skipped)
    skipped |= set(weights)
    if len(weights) > 1 and layout.weight_column is None:
        message = t"columns {weights[0] + 1} and {weights[1] + 1} could both be the weights."
        raise InputError("ambiguous-layout", t"{message} Set {Setting('layout.weight_column')} to one, or 0 for none.")
    if conflicts := explicit_values & (explicit_labels | set(table.words) | skipped):
        message = t"column {min(conflicts) + 1} cannot hold values. Check {Setting('layout.value_columns')}."
        raise InputError("bad-layout", message)
    unskipped = [i for i in range(len(table.first_row)) if i not in skipped]
    used = [i for i in unskipped if table.first_row[i] or not np.isnan(table.numbers[:, i]).all()]
    label_flags = dict.fromkeys([*explicit_labels, *table.words], True) | dict.fromkeys(explicit_values, False)
    edges = used if len(used) <= 2 * MAX_EDGE_COLUMNS else used[:MAX_EDGE_COLUMNS] + used[-MAX_EDGE_COLUMNS:]
    head = {i: table.numbers[:MAX_SAMPLED_ROWS, i] for i in edges if i not in table.words}
    cardinality = max((len(np.unique(column)) for column in list(head.values())[-MAX_EDGE_COLUMNS // 2 :]), default=0)

    def is_label(i: int) -> bool:
        if i in label_flags:
            return label_flags[i]
        role = infer_role(table.names[i])
        if role in ("value", "error", "imaginary") or i not in head or np.any(head[i].imag):
            return False
        if table.errors is not None and np.isfinite(table.errors[:, i]).any():
            return False
        next_column = table.numbers[:MAX_SAMPLED_ROWS, used[min(used.index(i) + 1, len(used) - 1)]].real
        if role and (role in ("time", "sample") or is_integer_valued(head[i])):
            return True
        return _has_label_structure(head[i].real, next_column, cardinality, is_first=i == used[0], width=len(used))

    labels = {i for i in {*edges, *label_flags} if i in used and is_label(i)}
    values = [i for i in used if i not in labels]
    if not values:
        message = t"no column looks like a correlator's values. Name them with {Setting('layout.value_columns')}."
        raise InputError("bad-layout", message)
    if len(values) > MAX_NARROW_WIDTH:
        values = _include_constants(table, used, values, label_flags)
    labels -= set(values)
    if layout.value_columns:
        values = [i - 1 for i in layout.value_columns]
        values += sorted(explicit_values - set(values))
    row_labels = [table.build_label(i) for i in sorted(labels)]
    for label in row_labels:
        _reject_embedded_values(label, table, values)
    annotations = [label for label in row_labels if _is_annotation(label, table, values, explicit_labels)]
    weight = weights[0] if weights and layout.weight_column != 0 else None
    return ColumnRoles([label for label in row_labels if label not in annotations] + table.titles, values, weight)


def _find_weight_columns(table: NumberTable, layout: Layout, reserved: set[int]) -> list[int]:
    """Return the weight column of `layout`, then those that the header names and that are not in `reserved`."""
    explicit = _get_layout_columns(table, layout, "weight_column")
    if explicit & set(table.words):
        message = t"column {layout.weight_column} is not numeric. Correct {Setting('layout.weight_column')}."
        raise InputError("bad-layout", message)
    if len(table.names) <= 2:  # The table is itself a list of weights.
        return list(explicit)
    named = [i for i, name in enumerate(table.names) if name and i not in table.words and _is_weight_column(table, i)]
    return [*explicit, *(i for i in named if i not in reserved | explicit)]


def _is_weight_column(table: NumberTable, column: int) -> bool:
    if table.names[column].lower() not in ("w", "wt"):
        return infer_role(table.names[column]) == "weight"
    # In a narrow table, a w that changes with every row is a Wilson loop.
    head = table.numbers[:MAX_SAMPLED_ROWS, column]
    return len(table.names) > 2 * MAX_NARROW_WIDTH or 2 * int(np.count_nonzero(np.diff(head))) < len(head)


def _reject_embedded_values(label: RowLabel, table: NumberTable, values: list[int]) -> None:
    """Raise if `label` contains values joined to text: reading them as labels would shift all times."""
    is_adjacent = label.column in (values[0] - 1, values[-1] + 1)
    if not isinstance(label.levels, list) or label.column is None or not is_adjacent:
        return
    matches = [MEASUREMENT_PATTERN.search(word) for word in label.levels[:MIN_SAMPLE_SIZE]]
    numbers = {match[0] for match in matches if match}
    if len(numbers) == len(matches) > 2 and 2 * len(label) > len(label.codes):
        cause = t'line {table.lines[0]} has "{truncate_text(label.levels[0])}" in {label.location}'
        remedy = t"Separate the number from the text, or set {Fix('layout.skip_columns', [label.column + 1])}"
        raise InputError("bad-row", t"{cause}, which is not a number. {remedy} if the column is not a value.")


def _is_annotation(label: RowLabel, table: NumberTable, values: list[int], explicit: set[int]) -> bool:
    """Return whether `label` is text after `values` that splits the rows into neither runs nor equal groups."""
    if not label.is_text or label.column is None or label.column < min(values) or label.column in explicit:
        return False
    if infer_role(label.name) or (len(label) > 1 and np.ptp(label.counts) == 0):
        return False
    return int(np.count_nonzero(np.diff(label.codes))) >= len(label) or len(label) == 1


def _get_layout_columns(table: NumberTable, layout: Layout, *names: str) -> set[int]:
    columns = set()
    for name in names:
        setting = getattr(layout, name) or ()
        for column in setting if isinstance(setting, tuple) else [setting]:
            if not 1 <= column <= len(table.first_row):
                message = t"names column {column}, but the table has columns 1 to {len(table.first_row)}. Correct it."
                raise InputError("bad-layout", t"{Setting(f'layout.{name}')} {message}")
            columns.add(column - 1)
    return columns


def _has_label_structure(column: Floats, next_column: Floats, cardinality: int, is_first: bool, width: int) -> bool:
    finite = column[np.isfinite(column)]
    if len(finite) < 0.9 * len(column):
        return False
    levels, counts = np.unique(finite, return_counts=True)
    steps = np.diff(finite)
    integral = is_integer_valued(levels) and np.abs(levels).max() < 1e10
    small = integral and np.abs(levels).max() < 1e6
    scale_differs = small and not is_integer_valued(next_column) and compute_median(np.abs(column / next_column)) > 300
    if len(levels) == 1:
        return bool(cardinality > 1 or (integral and (scale_differs or levels[0] == 0)))
    increasing = levels[0] >= 0 and bool(np.all(steps > 0))
    has_long_runs = 3 * (1 + np.count_nonzero(steps)) <= len(finite) and 2 * len(levels) <= cardinality
    if not integral:
        equidistant = len(levels) > 3 and np.ptp(np.diff(levels)) < 0.02 * np.diff(levels).min()
        repeated = counts.min() > 1 and (equidistant or has_long_runs or 8 * len(levels) <= cardinality)
        return bool(repeated or (is_first and increasing and (equidistant or width <= 3)))
    span = levels[-1] - levels[0]
    dense = span <= 3 * len(levels) * np.gcd.reduce(np.diff(levels).astype(np.int64))
    if len(levels) < 4 and counts.max() == 1:
        is_id_like = increasing and levels[-1] < 1e4 and not is_integer_valued(next_column)
        return bool(scale_differs or span < 4 or is_id_like)
    balanced = len(levels) > 2 and levels[-1] < 1e7 and counts.max() <= 2 * compute_median(counts.astype(float))
    low_cardinality = 3 * len(levels) <= cardinality and counts.min() > 2
    fills_range = dense and (balanced or abs(levels[0]) <= 2 * span)
    return bool(scale_differs or increasing or has_long_runs or low_cardinality or fills_range)


def _include_constants(table: NumberTable, used: list[int], values: list[int], assigned: Container[int]) -> list[int]:
    """Return `values` plus the columns that only look like labels: C(0) = 1 by normalisation, or 0 by symmetry."""

    def is_constant(i: int) -> bool:
        return bool(np.all(table.numbers[:, i] == table.numbers[0, i]))

    def is_unassigned(i: int) -> bool:
        return i not in assigned and not infer_role(table.names[i])

    inner = {i for i in used if values[0] < i < values[-1] and is_unassigned(i)}
    integral = is_integer_valued(table.numbers[:100, values[-1]])
    trailing = []
    for i in (i for i in used if i > values[-1]):
        if not is_unassigned(i) or not (integral or (is_constant(i) and table.numbers[0, i] == 0)):
            break
        trailing.append(i)
    values = sorted({*values, *inner, *trailing})
    i = used[max(used.index(values[0]) - 1, 0)]
    if i != values[0] and is_unassigned(i) and is_constant(i) and table.numbers[0, i] in (0, 1):
        is_float_literal = not table.first_row[i].lstrip("+-").isdigit()
        if is_float_literal or len(values) % 2:  # Lattices have an even extent.
            values.insert(0, i)
    return values
