"""Excel workbooks. Each sheet is converted to tab-separated text and read as a table."""

import warnings
from collections.abc import Iterable
from typing import Any

import openpyxl

from corecalc.config.layout import Layout
from corecalc.data.readers import limits
from corecalc.data.readers.contents import Contents, join_key
from corecalc.data.readers.error_context import NoNumericDataError, locate_errors
from corecalc.data.readers.files import File
from corecalc.data.readers.formats.nested import read_tsv
from corecalc.errors import InputError, Setting


def read_workbook(file: File, layout: Layout, one_configuration: bool) -> Contents:
    with file.open() as stream, warnings.catch_warnings(action="ignore"):
        workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
        sheets = {sheet.title: sheet for sheet in workbook.worksheets}
        if layout.sheet is not None and layout.sheet not in sheets:
            remedy = t"Set {Setting('layout.sheet')} to one of {', '.join(sheets)}."
            raise InputError("bad-layout", t'there is no sheet "{layout.sheet}". {remedy}')
        visible = [name for name, sheet in sheets.items() if sheet.sheet_state == "visible"]
        texts = {name: _convert_sheet_to_tsv(sheets[name]) for name in ([layout.sheet] if layout.sheet else visible)}

    parsed: dict[str, Contents] = {}
    errors: dict[str, InputError] = {}
    for name, text in texts.items():
        try:
            with locate_errors(f"{file.name}, sheet {name}"):
                parsed[name] = read_tsv(text, layout, one_configuration)
        except InputError as error:
            errors[name] = error
    # Sheets of notes and summaries are much smaller than the data, so only errors in large sheets are raised.
    digit_counts = {name: sum(map(text.count, "0123456789")) for name, text in texts.items()}
    max_digits = max(digit_counts.values(), default=0)
    for name, sheet_error in errors.items():
        if 4 * digit_counts[name] >= max_digits:
            raise sheet_error
    parsed = {name: part for name, part in parsed.items() if 20 * digit_counts[name] >= max_digits or _is_table(part)}
    if not parsed:
        message = "no sheet holds a table of numbers. Save the correlator as samples × times."
        raise NoNumericDataError("no-numbers", message)
    entries = {
        join_key(name if len(parsed) > 1 else "", key): entry
        for name, contents in parsed.items()
        for key, entry in contents.entries.items()
    }
    return Contents(entries, next(iter(parsed.values())).preview)


def _is_table(contents: Contents) -> bool:
    return any(entry.shape[1] > 3 for entry in contents.entries.values())


def _convert_sheet_to_tsv(sheet: Any) -> str:
    sheet.reset_dimensions()  # The declared dimensions can be wrong or far too large.
    rows: list[list[str]] = []
    width = 0
    for row in sheet.iter_rows(values_only=True):
        rows.append(_format_cells(row))
        width = max(width, len(rows[-1]))
        limits.check_size((len(rows), width))
        limits.check_count(len(rows), limits.MAX_SAMPLES, "rows")
    return "\n".join("\t".join(row + [""] * (width - len(row))) if row else "" for row in rows)


def _format_cells(row: Iterable[Any]) -> list[str]:
    cells = ["" if cell is None else " ".join(str(cell).replace('"', "").split()) for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells
