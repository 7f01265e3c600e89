"""Conversion of scanned text into numeric tables with column names."""

import re
from array import array
from dataclasses import replace
from typing import TextIO

import numpy as np

from corecalc.config.layout import Layout
from corecalc.data.readers.cells import parse_cell, split_cells
from corecalc.data.readers.contents import PREVIEW_LINES, Contents, Entries, join_key
from corecalc.data.readers.error_context import truncate_text
from corecalc.data.readers.heuristics import to_complex
from corecalc.data.readers.roles import infer_role
from corecalc.data.readers.tables.covariance import split_covariance, with_covariance
from corecalc.data.readers.tables.orientation import build_table_entries
from corecalc.data.readers.tables.table import NumberTable, is_integer_valued, split_last_number
from corecalc.data.readers.text.scanner import LineGroup, LineScanner
from corecalc.data.readers.text.sections import find_sections
from corecalc.data.readers.text.titles import build_title_labels, find_title_lines
from corecalc.runtime.arrays import Floats


def read_text(stream: TextIO, layout: Layout, one_configuration: bool) -> Contents:
    scanner = LineScanner(stream, layout)
    groups, non_data = find_sections(scanner)
    rows = {line: split_cells(comment, scanner.dialect) for line, comment in scanner.comments.items()} | non_data
    # A commented-out data row is not a title.
    texts = {line: " ".join(cells).strip() for line, cells in rows.items() if not _is_data_row(cells, groups)}
    entries: Entries = {}
    tables, covariance = split_covariance([_with_header(_build_table(group), rows, scanner) for group in groups])
    for count, (group, table) in enumerate(zip(groups, tables), 1):
        table.titles = build_title_labels(table, texts)
        table.notes += ["decimal comma"] * (scanner.dialect.decimal == ",")
        if min(non_data, default=group.lines[0]) < group.lines[0]:
            table.notes.append(f"data from line {table.lines[0]}")
        if max(non_data, default=0) > groups[-1].lines[-1] == group.lines[-1]:
            table.notes.append(f"data to line {group.lines[-1]}")
        prefix = ""
        if len(tables) > 1 and not group.words:
            title = [line for line in find_title_lines(group.lines[0], 0, texts)[:1] if len(line) <= 40]
            prefix = title[0] if title else f"table{count}"
        for key, entry in build_table_entries(table, layout, one_configuration).items():
            key = join_key(prefix, key)
            entries[join_key(f"table{count}", key) if key in entries else key] = entry
    if covariance is not None:
        entries = with_covariance(entries, covariance)
    lines = scanner.head.split("\n", PREVIEW_LINES)[:PREVIEW_LINES]
    return Contents(entries, "\n".join(truncate_text(line, 200) for line in lines).rstrip())


def _is_data_row(cells: list[str], groups: list[LineGroup]) -> bool:
    if all(len(cells) != group.width for group in groups):
        return False
    return 2 * sum(bool(cell) and not isinstance(parse_cell(cell), str) for cell in cells) > len(cells)


def _build_table(group: LineGroup) -> NumberTable:
    numbers = group.to_array()

    def to_dense(rows: dict[int, array[float]], fill: float) -> Floats:
        dense = np.full(numbers.shape, fill)
        dense[list(rows)] = list(rows.values())
        return dense

    values = to_complex(numbers, to_dense(group.imaginary, 0.0)) if group.imaginary else numbers
    lines = np.frombuffer(group.lines, np.intc)
    words = {column: list(codes) for column, codes in group.words.items()}
    errors = to_dense(group.errors, np.nan) if group.errors else None
    return NumberTable(values, lines, group.first_row, [""] * group.width, words, errors)


def _with_header(table: NumberTable, rows: dict[int, list[str]], scanner: LineScanner) -> NumberTable:
    header_line = scanner.layout.header_line
    if header_line is None and _has_count_header(table):
        table = _drop_first_row(table)
    elif header_line is None and _has_numeric_header(table):
        return replace(_drop_first_row(table), names=table.first_row)
    start = int(table.lines[0])
    for line in [header_line] if header_line is not None else range(start - 1, max(start - 4, 0), -1):
        is_comment = line in scanner.comments and not header_line
        if line in rows and (names := _parse_column_names(rows[line], table, is_comment)):
            return replace(table, names=names)
    return table


def _parse_column_names(cells: list[str], table: NumberTable, is_comment: bool) -> list[str] | None:
    width = len(table.first_row)
    if len(cells) == 1:  # A comment need not use the table's delimiter.
        cells = re.split(r"[\s,;]+", cells[0])
    if len(cells) != width:
        cells = [cell for cell in cells if cell]
        used = [i for i, cell in enumerate(table.first_row) if cell]
        if len(cells) == len(used) - 1 > 3 and (table.words or is_integer_valued(table.numbers[:, 0])):
            used = used[1:]  # R writes no header cell above the row names.
        if len(cells) != len(used):
            return None
        by_column = dict(zip(used, cells))
        cells = [by_column.get(i, "") for i in range(width)]
    parsed = [cell for cell in map(parse_cell, cells) if isinstance(cell, float) and cell == cell]
    if parsed and not _is_counter(np.array(parsed)):
        return None
    share_template = 2 * len({split_last_number(cell)[0] for cell in cells}) <= width
    if sum(map(bool, cells)) < 2 <= width or (is_comment and not share_template and not any(map(infer_role, cells))):
        return None
    return cells


def _is_counter(row: Floats) -> bool:
    steps = np.diff(row)
    if len(row) < 3 or row[0] < 0 or not np.all(steps > 0):
        return False
    return bool(np.ptp(steps) < 1e-6 * steps[0] or (len(row) > 7 and is_integer_valued(row) and row[-1] < 1e7))


def _has_numeric_header(table: NumberTable) -> bool:
    """Return whether row 0 of `table` lists times or configuration numbers, which increase unlike the data rows."""
    if len(table.numbers) < 2:
        return False
    first, second = np.delete(table.numbers[:2].real, list(table.words), axis=1)
    first, second = first[np.isfinite(first)], second[np.isfinite(first)]
    if len(first) < 3 or (len(first) < 6 and np.sum(second != np.round(second)) < 2):
        return False
    # The corner cell above a time or configuration column is arbitrary.
    is_counter = _is_counter(first) or (len(first) > 5 and _is_counter(first[1:]))
    only_first_is_integer = is_integer_valued(first) and not is_integer_valued(second)
    return is_counter and (not np.all(np.diff(second[1:]) > 0) or only_first_is_integer)


def _has_count_header(table: NumberTable) -> bool:
    """Return whether row 0 of `table` gives the sample and time counts, and has the data's width by coincidence."""
    first, row_count = table.numbers[0].real, len(table.numbers) - 1
    if table.words or not 1 < len(first) < 9 or not all(cell.isdigit() for cell in table.first_row):
        return False
    return row_count > 3 and first[0] > 0 and row_count in np.triu(np.outer(first, first), 1)


def _drop_first_row(table: NumberTable) -> NumberTable:
    """Return `table` without row 0 and its duplicates, which come from concatenated files."""
    same = table.numbers[:, -1] == table.numbers[0, -1]
    same[same] = np.all(np.nan_to_num(table.numbers[same]) == np.nan_to_num(table.numbers[0]), axis=1)
    same[0] = True
    keep = ~same if same[1:].any() else slice(1, None)
    numbers, lines = table.numbers[keep], table.lines[keep]
    first_row = ["" if cell != cell else f"{cell:.17g}" for cell in numbers[0].real]
    errors = None if table.errors is None else table.errors[keep]
    notes = [f"line {table.lines[0]} is a header"]
    return replace(table, numbers=numbers, lines=lines, first_row=first_row, errors=errors, notes=notes)
