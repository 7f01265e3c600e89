"""Classification of a text's lines as data, titles or malformed rows."""

import re

import numpy as np

from corecalc.data.readers.error_context import NoNumericDataError, truncate_text
from corecalc.data.readers.tables.table import is_integer_valued
from corecalc.data.readers.text.scanner import LineGroup, LineScanner
from corecalc.errors import Fix, InputError, Setting

SUMMARY_PATTERN = re.compile(r"\b(totals?|sum(me)?|mean|average|avg|median|std\w*|s?dev\w*|err(or)?|count)\b", re.I)
FOOTER_WIDTH_THRESHOLD = 6  # A trailing line with this many cells is wider than a result with its error.
MAX_ROW_RATIO = 2  # The values of a truncated row are within this factor of those of some other row.
MAX_COMPARED_ROWS = 4096  # A trailing line is compared with this many final rows.

type LineIndex = dict[int, tuple[LineGroup, int]]  # Line number -> group and row.


def find_sections(scanner: LineScanner) -> tuple[list[LineGroup], dict[int, list[str]]]:
    """Return the data groups of `scanner` in file order, and the cells of all other lines by line number."""
    weights = {group: _score_group(group) for group in scanner.groups.values()}
    groups = sorted(weights, key=lambda group: -weights[group])
    if not groups or not weights[groups[0]]:
        settings = t"{Setting('layout.delimiter')} and {Setting('layout.decimal')}"
        message = t"it holds no table of numbers. Save the correlator as samples × times, or set {settings}."
        raise NoNumericDataError("no-numbers", message)
    main, *others = groups
    data = [main]
    for group in others:
        if _is_section(group, data):
            data.append(group)
    start, end = min(group.lines[0] for group in data), max(group.lines[-1] for group in data)
    non_data = {line: (group, row) for group in others if group not in data for row, line in enumerate(group.lines)}
    vocabularies = {group: {column: list(words) for column, words in group.words.items()} for group in others}
    texts = {line: _format_cells(group, row, vocabularies[group]) for line, (group, row) in sorted(non_data.items())}
    leading = {non_data[line][0] for line in non_data if line < start}
    titles = {group for group in others if leading or main.words or _is_periodic_separator(group, main)}
    for line, cells in texts.items():
        group, row = non_data[line]
        defect = _describe_defect(group, cells, data)
        if line < start:
            if defect and not (_is_preamble(group, row, main) or _is_before_header(line, start, scanner, non_data)):
                message = t"line {line} {defect}, or set {Fix('layout.header_line', line)} if it is a title."
                raise InputError("bad-row", message)
        elif line > end:
            if defect and _is_damaged_row(group, row, cells, data) and not _is_footer(line, end, non_data):
                raise InputError("bad-row", f"line {line} {defect}.")
        elif defect and not (group in leading and _is_preamble(group, row, main)):
            raise InputError("bad-row", f"line {line} {defect}.")
        elif group not in titles:
            text = truncate_text(" ".join(cells))
            raise InputError("bad-row", f'line {line} has "{text}" between data rows. Correct it, or begin it with #.')
    return sorted(data, key=lambda group: group.lines[0]), texts


def _get_numeric_cells(group: LineGroup, rows: slice = slice(200)) -> np.ndarray:
    return np.delete(group.to_array()[rows], list(group.words), axis=1)


def _score_group(group: LineGroup) -> float:
    """Return the approximate value count of `group`. Integers count half, since they are typical of headers."""
    numbers = _get_numeric_cells(group)
    finite = numbers[np.isfinite(numbers)]
    integer_count = np.sum(finite == np.round(finite))
    # A few very wide lines, or a long parameter list, must not score higher than the table.
    fraction = finite.size / max(numbers.size + len(numbers) * len(group.words), 1)
    return float((finite.size - integer_count / 2) / len(numbers) * fraction * len(group.lines) ** 1.2)


def _get_tags(group: LineGroup) -> dict[str, int]:
    return group.words[max(group.words)]


def _is_section(group: LineGroup, data: list[LineGroup]) -> bool:
    """Return whether `group` is a table of another width than those in `data`, with separate tags or titles."""
    main = data[0]
    numbers = _get_numeric_cells(group)
    if list(group.words) != list(main.words) or not numbers.size:
        return False
    if is_integer_valued(numbers) and not is_integer_valued(_get_numeric_cells(main)[:, : numbers.shape[1]]):
        return False
    if group.words:
        if any(tag in _get_tags(other) for other in data for tag in _get_tags(group)):
            return False
        return len(group.lines) >= 2 * len(_get_tags(group)) or numbers.shape[1] >= 4
    lines = np.frombuffer(group.lines, np.intc)
    adjacent = any(np.isin([lines - 1, lines + 1], np.frombuffer(other.lines, np.intc)).any() for other in data)
    return not adjacent and len(lines) >= 3 * (1 + int(np.sum(np.diff(lines) > 1)))


def _format_cells(group: LineGroup, row: int, words: dict[int, list[str]]) -> list[str]:
    numbers = group.cells[row * group.width : (row + 1) * group.width]
    cells = ["" if number != number else f"{number:.12g}" for number in numbers]
    return [words[i][int(numbers[i])] if i in words else cell for i, cell in enumerate(cells)]


def _describe_defect(group: LineGroup, cells: list[str], data: list[LineGroup]) -> str | None:
    """Return why `cells` is not a valid row of `data`, with the remedy, or None if it does not resemble one."""
    main = data[0]
    if main.words:
        column = max(main.words)
        matching = [other for other in data if column < len(cells) and cells[column] in _get_tags(other)]
        if not matching and group.words and group.width != main.width:
            return None
        main = matching[0] if matching else main
    filled = [i for i, cell in enumerate(cells) if cell]
    number_count = sum(i not in group.words for i in filled)
    extra = [i for i in group.words if i not in main.words]
    expected = sum(bool(cell) for cell in main.first_row) - len(main.words)
    if extra and extra[0] == filled[0] and number_count < max(2, expected / 2):
        return None
    if extra and number_count < len(extra) and (main.words or group.width != main.width):
        return None
    if extra:
        return f'has "{truncate_text(cells[extra[0]])}" in column {extra[0] + 1}, which is not a number. Correct it'
    if group.width == main.width:
        column = next(i for i in main.words if i not in group.words)
        return f"has no name in column {column + 1}, unlike the others. Correct it"
    count, expected_count = group.width - len(group.words), main.width - len(main.words)
    return f"has {count} value{'s' * (count != 1)}, the others {expected_count}. Complete or remove it"


def _is_preamble(group: LineGroup, row: int, main: LineGroup) -> bool:
    """Return whether `row` of `group` has counts, lattice sizes or a header: mostly integers, unlike a data row."""
    numbers = _get_numeric_cells(group, slice(row, row + 1)).ravel()
    numbers = numbers[np.isfinite(numbers)]
    is_integer = (numbers == np.round(numbers)) & (np.abs(numbers) < 1e7)
    if len(group.words) > len(numbers):
        return True
    if group.width == main.width:
        return bool(is_integer.all() or (len(numbers) > 3 and np.ptp(np.diff(numbers)) < 1e-6 * np.ptp(numbers)))
    return 2 * is_integer.sum() >= len(numbers) and not (main.words and list(group.words) == list(main.words))


def _is_before_header(line: int, start: int, scanner: LineScanner, non_data: LineIndex) -> bool:
    """Return whether a header or a comment lies between `line` and the first data line `start`."""
    between = range(line + 1, min(start, line + 200))
    has_header = any(2 * len(non_data[i][0].words) > non_data[i][0].width for i in between if i in non_data)
    return has_header or any(i in scanner.comments for i in between)


def _is_damaged_row(group: LineGroup, row: int, cells: list[str], data: list[LineGroup]) -> bool:
    """Return whether the trailing line `cells` is a truncated or malformed row of `data`, not a note or a result."""
    main = data[0]
    first = next(filter(None, cells), "")
    if main.words and any(cell in _get_tags(other) for other in data for cell in cells):
        return True
    if SUMMARY_PATTERN.search(first):
        return False
    if main.words:
        return group.width == main.width
    if first[:1].isalpha() and group.width < max(main.width, FOOTER_WIDTH_THRESHOLD):
        return False
    shared = [i for i in range(min(group.width, main.width)) if i not in group.words and cells[i]]
    # A row that lost its first cells, or a number that lost its exponent, resembles no other row.
    if len(shared) >= FOOTER_WIDTH_THRESHOLD or not shared:
        return True
    ratios = np.nan_to_num(group.to_array()[row, shared] / main.to_array()[-MAX_COMPARED_ROWS:, shared], nan=1.0)
    return bool(np.any(np.mean((ratios > 1 / MAX_ROW_RATIO) & (ratios < MAX_ROW_RATIO), axis=1) >= 0.5))


def _is_footer(line: int, end: int, non_data: LineIndex) -> bool:
    """Return whether `line` is short, and detached from the data's `end` or not last, unlike a truncated row."""
    return non_data[line][0].width < FOOTER_WIDTH_THRESHOLD and (line > end + 1 or line + 1 in non_data)


def _is_periodic_separator(group: LineGroup, main: LineGroup) -> bool:
    """Return whether the lines of `group` terminate equally long blocks of `main`."""
    rows = np.searchsorted(np.frombuffer(main.lines, np.intc), np.frombuffer(group.lines, np.intc))
    return len(rows) > 1 and len(set(np.diff(rows, prepend=0))) == 1
