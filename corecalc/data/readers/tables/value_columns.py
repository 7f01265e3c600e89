"""Classification of a long table's value columns as samples, correlators, errors or imaginary parts."""

from collections import Counter
from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np

from corecalc.config.layout import Layout
from corecalc.data.readers import heuristics
from corecalc.data.readers.complex_parts import PAIRING_NOTES, find_pairing, get_part_slices
from corecalc.data.readers.contents import NumericArray
from corecalc.data.readers.roles import infer_prefix_role, infer_role
from corecalc.data.readers.tables.table import NumberTable, RowLabel, factorize_values, split_last_number
from corecalc.errors import InputError, Setting
from corecalc.runtime.arrays import Floats, Ints

MAX_ERROR_DECAY = 10  # A relative error does not decrease by this factor after the first times.


class ValueGrid(NamedTuple):
    times: Floats
    values: NumericArray  # Samples × times × columns.
    errors: Floats | None


class ExtractedSeries(NamedTuple):
    values: NumericArray
    times: Floats
    notes: list[str]
    errors: Floats | None = None
    ids: Ints | None = None


class CorrelatorColumns(NamedTuple):
    """The indices, among the value columns, of one correlator's parts."""

    value: int
    imaginary: int | None = None
    error: int | None = None


def has_sample_columns(table: NumberTable, columns: list[int], time: RowLabel, layout: Layout) -> bool:
    if layout.columns in ("samples", "correlators", "mirrored"):
        return layout.columns == "samples"
    if len(columns) < 3 or layout.error_column or layout.sample_column or table.errors is not None:
        return False
    names = [table.names[i] for i in columns[:256]]
    if any(infer_role(name) in ("error", "imaginary") for name in names[:3]):
        return False
    if infer_prefix_role(names[-1]) == "sample":
        return True
    if len({split_last_number(name)[0] for name in names}) > max(2, len(names) / 2) or time.counts.max() > len(columns):
        return False
    rows = table.select_columns(columns)[factorize_values(time.codes)[1]].T
    pairing = layout.columns if layout.columns in PAIRING_NOTES else None if layout.columns else find_pairing(rows, 0)
    if len(columns) < heuristics.LARGE_SAMPLE_SIZE and pairing and not len(rows) % 2:
        return any(heuristics.are_rows_similar(rows[part]) for part in get_part_slices(len(rows), pairing))
    return len(columns) >= heuristics.LARGE_SAMPLE_SIZE or heuristics.are_rows_similar(rows)


def read_columns(
    table: NumberTable,
    columns: list[int],
    grids: dict[str, ValueGrid],
    layout: Layout,
    one_configuration: bool,
    sample_columns: bool,
) -> Iterator[tuple[str, str, ExtractedSeries]]:
    """Yield (channel key, column suffix or "", series) for each correlator in `grids`."""
    if all(len(grid.values) == 1 and heuristics.is_covariance(grid.values[0, :, 1:]) for grid in grids.values()):
        for key, grid in grids.items():
            yield key, "", ExtractedSeries(grid.values[..., 0], grid.times, [], np.array(grid.values[0, :, 1:]))
    elif sample_columns:
        for key, grid in grids.items():
            yield key, "", _extract_samples(grid, [table.names[i] for i in columns])
    elif layout.columns == "mirrored" or (not layout.columns and any(map(_is_mirrored, grids.values()))):
        note = f"columns {columns[0] + 1} and {columns[-1] + 1} are C(t) and C(T−t)"
        for key, grid in grids.items():
            yield key, "", _unfold_halves(grid, note)
    else:
        parts = _group_correlator_columns(table, columns, next(iter(grids.values())), layout, one_configuration)
        names = [table.names[columns[part.value]] for part in parts]
        counts = Counter(names)
        for key, grid in grids.items():
            for part, name in zip(parts, names):
                suffix = name if name and counts[name] == 1 else f"col{columns[part.value] + 1}"
                yield key, suffix if len(parts) > 1 else "", _extract_correlator(grid, part, columns)


def _extract_samples(grid: ValueGrid, names: list[str]) -> ExtractedSeries:
    rows = grid.values.transpose(0, 2, 1).reshape(-1, len(grid.times))
    templates, suffixes = zip(*map(split_last_number, names))
    most_common = Counter(templates).most_common(1)[0][0]
    # A spreadsheet often has mean and error columns beside the samples.
    mask = [name == most_common or "#" in name or infer_role(name) not in ("value", "error") for name in templates]
    numbers = list(compress(suffixes, mask))
    ids = None if None in numbers or len(set(numbers)) < len(numbers) else np.array(numbers)
    return ExtractedSeries(rows[np.tile(mask, len(grid.values))], grid.times, ["a column is a sample"], ids=ids)


def _is_mirrored(grid: ValueGrid) -> bool:
    """Return whether the columns of `grid` are C(t) and C(T−t): similar in size, the latter 0 at t = 0 and T/2."""
    if grid.values.shape[2] != 2 or len(grid.times) < 3 or not np.array_equal(grid.times, range(len(grid.times))):
        return False
    forward, backward = grid.values[..., 0], grid.values[..., 1]
    ends = not backward[:, [0, -1]].any() and forward[:, [0, -1]].all()
    return bool(ends and 0.3 < heuristics.compute_median(np.abs(backward[:, 1] / forward[:, 1])) < 3)


def _unfold_halves(grid: ValueGrid, note: str) -> ExtractedSeries:
    if grid.values.shape[2] != 2 or not np.array_equal(grid.times, range(len(grid.times))):
        message = t"{Setting('layout.columns', 'mirrored')} needs two columns of values at t = 0 to T/2."
        raise InputError("bad-layout", t"{message} Name them with {Setting('layout.value_columns')}.")
    values = np.concatenate([grid.values[..., 0], grid.values[:, -2:0:-1, 1]], axis=1)
    return ExtractedSeries(values, np.arange(float(values.shape[1])), [note])


def _group_correlator_columns(
    table: NumberTable, columns: list[int], grid: ValueGrid, layout: Layout, one_configuration: bool
) -> list[CorrelatorColumns]:
    """Group `columns`: each starts a correlator, or is the imaginary part or error of the preceding one."""
    explicit = {layout.imaginary_column: "imaginary", layout.error_column: "error"}
    parts: list[CorrelatorColumns] = []
    roles = [explicit.get(column + 1) or infer_role(table.names[column]) for column in columns]
    first_value = next((index for index, role in enumerate(roles) if role not in ("imaginary", "error")), 0)
    for index in [first_value, *range(first_value), *range(first_value + 1, len(columns))]:
        column = columns[index]
        role = explicit.get(column + 1)
        if role is None and parts and not (layout.value_columns and layout.columns != "complex"):
            role = _infer_column_role(table.names[column], grid, index, parts[-1], layout, one_configuration)
            if role == "error" and not roles[index] and _has_error_column(grid, columns, index):
                role = None
            if role and getattr(layout, f"{role}_column") is not None:
                role = None
        if role is None:
            parts.append(CorrelatorColumns(index))
        elif not parts:
            message = t"no value column precedes column {column + 1}. Set {Setting('layout.value_columns')}."
            raise InputError("bad-layout", message)
        elif role == "imaginary":
            parts[-1] = parts[-1]._replace(imaginary=index)
        elif parts[-1].error is None:
            parts[-1] = parts[-1]._replace(error=index)
    return parts


def _infer_column_role(
    name: str, grid: ValueGrid, index: int, previous: CorrelatorColumns, layout: Layout, one_configuration: bool
) -> str | None:
    if layout.columns == "complex":
        return "imaginary" if index % 2 else None
    if (role := infer_role(name)) in ("error", "imaginary", "value"):
        return None if role == "value" else role
    if layout.columns or grid.errors is not None or np.iscomplexobj(grid.values):
        return None
    column, value = grid.values[..., index], grid.values[..., previous.value]
    adjacent = index == previous.value + 1
    if one_configuration:  # All files must be parsed identically, so the role cannot depend on one file's noise.
        count = grid.values.shape[2]
        in_pairs = count % 2 == 0 and (count == 2 or not heuristics.are_rows_similar(grid.values[0].T))
        return "imaginary" if adjacent and in_pairs and not name else None
    if len(column) == 1 and previous.error is None and _is_error_like(column[0], value[0]):
        return "error"
    return "imaginary" if adjacent and heuristics.is_consistent_with_zero(column, value) else None


def _has_error_column(grid: ValueGrid, columns: list[int], index: int) -> bool:
    """Return whether `columns[index]` is separated from the preceding values and directly followed by its errors."""
    column = columns[index]
    if column - 1 in columns or column + 1 not in columns:
        return False
    return _is_error_like(grid.values[0, :, columns.index(column + 1)], grid.values[0, :, index])


def _is_error_like(column: Floats, value: Floats) -> bool:
    """Return whether `column` is non-negative, and well below |`value`| at the most precise times."""
    ratio = column / np.abs(value)
    low = len(ratio) // 8
    # A correlator beside its effective mass is also positive and small, but decays far faster than errors do.
    early = [heuristics.compute_median(values[:3]) for values in (column, ratio)]
    decays = all(start > MAX_ERROR_DECAY * np.sort(values)[low] for start, values in zip(early, (column, ratio)))
    is_positive = not np.any(column < 0) and np.mean(column > 0) > 0.7
    return bool(is_positive and 1e-12 < np.sort(ratio)[low] < 0.5 and not decays)


def _extract_correlator(grid: ValueGrid, part: CorrelatorColumns, columns: list[int]) -> ExtractedSeries:
    values = grid.values[..., part.value]
    notes = [f"column {columns[part.value] + 1} is the value"]
    errors = None if grid.errors is None else grid.errors[..., part.value]
    if part.imaginary is not None:
        values = heuristics.to_complex(values, grid.values[..., part.imaginary])
        notes.append(f"column {columns[part.imaginary] + 1} is the imaginary part")
    if part.error is not None:
        errors = grid.values[..., part.error].real
    if errors is None or np.isnan(errors).all():
        return ExtractedSeries(values, grid.times, notes)
    if len(values) > 1:
        return ExtractedSeries(values, grid.times, [*notes, "the errors of single samples are not used"])
    if part.error is not None:
        notes.append(f"column {columns[part.error] + 1} is the error")
    return ExtractedSeries(values, grid.times, notes, np.array(errors[0]))
