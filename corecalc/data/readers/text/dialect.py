"""Detection of a text table's delimiter and decimal mark, as those under which the most digits parse as numbers."""

import re
from collections import Counter

from corecalc.config.layout import Layout
from corecalc.data.readers.cells import THOUSANDS_PATTERNS, Dialect, parse_cell, split_cells, split_comment
from corecalc.errors import Fix, InputError

DELIMITERS = {"semicolon": ";", "tab": "\t", "comma": ",", "bar": "|", "space": " "}
MAX_SAMPLED_LINES = 12
MAX_SAMPLED_CELLS = 40


def find_dialect(lines: list[str], layout: Layout) -> Dialect:
    lines = _sample_data_lines(lines[layout.header_line or 0 :])
    text = "".join(lines)
    delimiters = [separator for separator in DELIMITERS.values() if separator == " " or separator in text]
    if layout.delimiter:
        delimiters = [DELIMITERS[layout.delimiter]]
    decimals = [layout.decimal] if layout.decimal else [".", ","] if "," in text else ["."]
    if layout.decimal == "," and not layout.delimiter and '"' not in text:
        delimiters = [separator for separator in delimiters if separator != ","]
    dialects = [Dialect(delimiter, decimal) for delimiter in delimiters for decimal in decimals]
    if len(dialects) == 1:
        return dialects[0]

    rows = {dialect: [split_cells(line, dialect) for line in lines] for dialect in dialects}
    unparsed = {dialect: [_count_unparsed_digits(row, dialect) for row in rows[dialect]] for dialect in dialects}
    minima = [min(counts) for counts in zip(*unparsed.values())]

    def score_dialect(dialect: Dialect) -> tuple[int, int]:
        widths = Counter(map(len, rows[dialect]))
        return sum(a == b for a, b in zip(unparsed[dialect], minima)), max(widths.values(), default=0)

    best = max(dialects, key=score_dialect)
    commas = [cell for row in rows[best] for cell in row if "," in cell and THOUSANDS_PATTERNS["."].fullmatch(cell)]
    other = best._replace(decimal=",")
    if commas and other != best and unparsed.get(other) == unparsed[best] and not re.search(r"\d\.\d", text):
        remedy = t"Set {Fix('layout.decimal', ',')} or {Fix('layout.decimal', '.')}."
        raise InputError("ambiguous-layout", t"the comma in {commas[0]} could mark decimals or thousands. {remedy}")
    return best


def _sample_data_lines(lines: list[str]) -> list[str]:
    """Return an evenly spaced sample of the digit-rich `lines`. Titles and parameters may use another dialect."""
    bodies = [split_comment(line[:4000])[0] for line in lines[:: len(lines) // (4 * MAX_SAMPLED_LINES) | 1]]
    digits = [sum(map(body.count, "0123456789")) for body in bodies]
    max_digits = max(digits, default=0)
    bodies = [body for body, count in zip(bodies, digits) if count and 3 * count >= max_digits]
    return bodies[:: len(bodies) // MAX_SAMPLED_LINES + 1]


def _count_unparsed_digits(row: list[str], dialect: Dialect) -> int:
    count = 0
    for cell in row[:MAX_SAMPLED_CELLS]:
        if isinstance(parse_cell(cell, dialect.decimal), str):
            count += sum(map(str.isdigit, cell))
        elif dialect.delimiter == "," and re.match(r"0\d", cell):  # The fractional part of a split 0,05.
            count += 1
    return count
