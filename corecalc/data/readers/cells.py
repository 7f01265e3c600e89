"""Splitting of lines into cells, and parsing of cells in the common number formats."""

import csv
import math
import re
from typing import NamedTuple


class Dialect(NamedTuple):
    delimiter: str  # A space matches any run of whitespace.
    decimal: str


class Measurement(NamedTuple):
    mean: float
    sdev: float


CellValue = float | complex | Measurement | str

MANTISSA_PATTERN = r"(?:\d++(?:\.\d*+)?|\.\d++)"
UNSIGNED_PATTERN = rf"{MANTISSA_PATTERN}(?:[eEdD][+-]?\d++)?"
NUMBER_PATTERN = rf"[+-]?{UNSIGNED_PATTERN}"
IMAGINARY_UNIT_PATTERN = r"\*?(?:im|[ijI])"

SHEET_ERROR_PATTERN = r"#(?:N/A|NV|[A-Z/0]+[!?])"
COMMENT_PATTERN = re.compile(rf"^\s*\"?(?:(?!{SHEET_ERROR_PATTERN})#|%|//|!|@)|\s(?!{SHEET_ERROR_PATTERN})#(?![\d#])")
MISSING_PATTERN = re.compile(
    rf"|n/?a|n\.a\.|null|none|missing|-?nan\(\w*\)|[-–—?.]|--|\*+|#+|{SHEET_ERROR_PATTERN}", re.I
)
# Fortran drops the letter from an exponent of three digits.
FORTRAN_PATTERN = re.compile(rf"([+-]?{MANTISSA_PATTERN})[dDqQ]([+-]?\d+)|([+-]?\d*\.\d+)([+-]\d{{3}})")
THOUSANDS_PATTERNS = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(?:[,'’\s]\d{3})+(?:\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(?:[.'’\s]\d{3})+(?:,\d*)?"),
}
COMPLEX_PATTERN = re.compile(
    rf"\(?({NUMBER_PATTERN})([+-])(?:({NUMBER_PATTERN}){IMAGINARY_UNIT_PATTERN}|[ijI]\*?\(?({NUMBER_PATTERN})\)?)\)?"
)
PLUS_MINUS_PATTERN = re.compile(rf"({NUMBER_PATTERN})(?:±|\+/?-)({UNSIGNED_PATTERN})")
BRACKETED_ERROR_PATTERN = re.compile(rf"([+-]?{MANTISSA_PATTERN})\(({MANTISSA_PATTERN})\)([eE][+-]?\d+)?")

COMPOUND_MARKERS = ("(", "±", "+ ", "- ", "+/")  # Every multi-token number contains one of these.
COMPLEX_PAIR_PATTERN = re.compile(rf"(?<![\w)])\(\s*({NUMBER_PATTERN})\s*,\s*({NUMBER_PATTERN})\s*\)")
SPACED_COMPLEX_PATTERN = re.compile(rf"(?<=[\d.]) +([+-]) *({UNSIGNED_PATTERN}) ?({IMAGINARY_UNIT_PATTERN})\b")
SPACED_ERROR_PATTERN = re.compile(r"(?<=[\d.]) *(?:±|\+/-|\+-(?= )) *(?=[\d.])")
LIST_ITEM_PATTERN = r"[-+]?\.?\d[^\s,]*+"
LIST_PATTERN = re.compile(
    rf"(?:^|[\s=:(])(?:[\[{{]+\s*[-+]?\.?\d|\(\s*{LIST_ITEM_PATTERN}(?:[,\s]+{LIST_ITEM_PATTERN}){{2}})"
)
LIST_TOKENS = ("(", ")", "array(", "np.array(")
NUMPY_SCALAR_PATTERN = re.compile(r"np\.(?:float|int|complex)\d+\(([^()]*)\)")
# Matches a bar or colon between a row's label and its first value, for any delimiter.
LABEL_SEPARATOR_PATTERN = re.compile(r"^(\s*[^\s|:,;]+?)(?:\s*\||(?<=\d)\s*:|\s+:)\s*(?=\(?[+-]?\d*[.,]\d)")


def split_comment(line: str) -> tuple[str, str]:
    match = COMMENT_PATTERN.search(line) if "#" in line else COMMENT_PATTERN.match(line)
    return (line[: match.start()], line[match.end() :]) if match else (line, "")


def split_cells(line: str, dialect: Dialect) -> list[str]:
    delimiter = dialect.delimiter
    if delimiter != "|" and ("|" in line or ":" in line):
        line = LABEL_SEPARATOR_PATTERN.sub(lambda match: match[1] + delimiter, line)
    if any(map(line.__contains__, COMPOUND_MARKERS)):
        line = NUMPY_SCALAR_PATTERN.sub(r"\1", line)
        line = COMPLEX_PAIR_PATTERN.sub(r"\1+i(\2)", line)
        line = SPACED_ERROR_PATTERN.sub("±", SPACED_COMPLEX_PATTERN.sub(r"\1\2\3", line))
    if any(map(line.__contains__, "[{(")) and LIST_PATTERN.search(line):
        cells = re.sub(r"[\[\]{},;]", " ", line).split()
        return [_strip_list_bracket(cell) for cell in cells if cell not in LIST_TOKENS]
    if '"' in line:
        line = " ".join(line.split()) if delimiter == " " else line
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    return line.split() if delimiter == " " else [cell.strip() for cell in line.split(delimiter)]


def _strip_list_bracket(cell: str) -> str:
    """Strip an unmatched list parenthesis from `cell`. Matched ones, as in 1.23(4), are kept."""
    imbalance = cell.count("(") - cell.count(")")
    return cell[1:] if imbalance > 0 and cell[0] == "(" else cell[:-1] if imbalance < 0 and cell[-1] == ")" else cell


def parse_cell(cell: str, decimal: str = ".") -> CellValue:
    """Return the number in `cell`, NaN for a missing value, or `cell` itself if it is not numeric."""
    if "_" in cell:  # float() would parse the tag 0_0_1 as a number.
        return cell
    text = cell
    if decimal == ",":
        text = (re.sub(r"[.'’\s]", "", cell) if THOUSANDS_PATTERNS[","].fullmatch(cell) else cell).replace(",", ".")
    try:
        return float(text)
    except ValueError:
        number = _parse_special_number(text.replace("−", "-").lstrip("'").rstrip("|:"))
        return cell if number is None else number


def _parse_special_number(text: str) -> CellValue | None:
    if MISSING_PATTERN.fullmatch(text):
        return math.nan
    if match := FORTRAN_PATTERN.fullmatch(text):
        return float("e".join(filter(None, match.groups())))
    if re.fullmatch(NUMBER_PATTERN, text):
        return float(text)
    if THOUSANDS_PATTERNS["."].fullmatch(text):
        return float(re.sub(r"[,'’\s]", "", text))
    if match := COMPLEX_PATTERN.fullmatch(text):
        return complex(_parse_float(match[1]), _parse_float(match[3] or match[4]) * (-1 if match[2] == "-" else 1))
    if match := PLUS_MINUS_PATTERN.fullmatch(text):
        return Measurement(_parse_float(match[1]), _parse_float(match[2]))
    if match := BRACKETED_ERROR_PATTERN.fullmatch(text):
        mean, error, exponent = match.groups("")
        last_digit = 1.0 if "." in error else 10.0 ** -len(mean.partition(".")[2])
        return Measurement(float(mean + exponent), float(error + exponent) * last_digit)
    return None


def _parse_float(text: str) -> float:
    return float(text.lower().replace("d", "e"))
