"""A single pass that groups a text's lines by width and text columns. `sections` selects the data groups."""

import re
from array import array
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice, repeat
from typing import TextIO

import numpy as np

from corecalc.config.layout import Layout
from corecalc.data.readers import limits
from corecalc.data.readers.cells import CellValue, Dialect, Measurement, parse_cell, split_cells, split_comment
from corecalc.data.readers.contents import PREVIEW_LINES
from corecalc.data.readers.text.dialect import find_dialect
from corecalc.errors import InputError, Setting
from corecalc.runtime.arrays import Floats

FIRST_CHUNK_SIZE = 1 << 15
CHUNK_SIZE = 1 << 20
CONTENT_PATTERN = re.compile(r"[^\W_]")
MATRIX_PATTERN = re.compile(r"\s*[^\s\[\],]+\s+\[\s*\[")


@dataclass(eq=False)
class LineGroup:
    """The lines that have the same width and the same text columns."""

    width: int
    words: dict[int, dict[str, int]]  # For each text column, the code that represents each word in `cells`.
    first_row: list[str]
    lines: array[int] = field(default_factory=lambda: array("i"))
    cells: array[float] = field(default_factory=lambda: array("d"))
    imaginary: dict[int, array[float]] = field(default_factory=dict)
    errors: dict[int, array[float]] = field(default_factory=dict)

    def to_array(self) -> Floats:
        return np.frombuffer(self.cells).reshape(-1, self.width)

    def encode_word(self, column: int, word: str) -> int:
        return self.words[column].setdefault(word, len(self.words[column]))

    def add_row(self, line: int, row: list[CellValue]) -> None:
        encoded = [self.encode_word(i, cell) if isinstance(cell, str) else cell for i, cell in enumerate(row)]
        if any(isinstance(cell, Measurement) for cell in encoded):
            self.errors[len(self.lines)] = array("d", [getattr(cell, "sdev", np.nan) for cell in encoded])
        means = [cell.mean if isinstance(cell, Measurement) else cell for cell in encoded]
        if any(isinstance(cell, complex) for cell in means):
            self.imaginary[len(self.lines)] = array("d", [cell.imag for cell in means])
        self.cells.extend([cell.real for cell in means])
        self.lines.append(line)


class LineScanner:
    def __init__(self, stream: TextIO, layout: Layout) -> None:
        self.layout = layout
        self.groups: dict[tuple[int, tuple[int, ...]], LineGroup] = {}
        self.comments: dict[int, str] = {}
        self.line_count = 0
        self.pending_lines: list[list[str]] = []  # The lines read so far of a multi-line row.
        self.head = _read_chunk(stream, FIRST_CHUNK_SIZE)
        for _ in range(max(PREVIEW_LINES + (layout.header_line or 0) - self.head.count("\n"), 0)):
            if not (line := stream.readline()):
                break
            self.head += line
        self.dialect: Dialect = find_dialect(self.head.split("\n"), layout)
        self.add_lines(self.head)
        # Read in chunks, so that a large text is never fully in memory.
        chunks = iter(partial(_read_chunk, stream, CHUNK_SIZE), "")
        lookahead = list(islice(chunks, 2))
        # For a short text, importing the fast parser would take longer than it saves.
        if len(lookahead) < 2 or (layout.lines_per_sample or 1) > 1:
            for chunk in chain(lookahead, chunks):
                self.add_lines(chunk)
        else:
            from corecalc.data.readers.text.arrow_parser import add_chunks

            add_chunks(self, chain(lookahead, chunks))
        if self.pending_lines:
            remedy = t"Complete it, or correct {Setting('layout.lines_per_sample')}."
            raise InputError("bad-shape", t"the last sample has fewer than {layout.lines_per_sample} lines. {remedy}")

    def add_lines(self, chunk: str) -> None:
        for line in chunk.removesuffix("\n").split("\n"):
            self.line_count += 1
            self.add_line(self.line_count, line)
        self.check_size()

    def check_size(self) -> None:
        limits.check_size((sum(len(group.cells) for group in self.groups.values()),))

    def add_line(self, number: int, line: str) -> None:
        if number <= (self.layout.header_line or 0):
            self.comments[number] = line.lstrip("#%! ")
            return
        line, comment = split_comment(line)
        if not CONTENT_PATTERN.search(line):
            if CONTENT_PATTERN.search(comment):
                self.comments[number] = comment.lstrip("#%! ")
            return
        if "[" in line and MATRIX_PATTERN.match(line):
            raise InputError("bad-row", f"line {number} holds a matrix. Give each of its elements a unique tag.")
        cells = split_cells(line, self.dialect)
        if (self.layout.lines_per_sample or 1) > 1:
            self.pending_lines.append(cells)
            if len(self.pending_lines) != self.layout.lines_per_sample:
                return
            cells, self.pending_lines = list(chain(*self.pending_lines)), []
        for column in self.layout.skip_columns or ():
            cells[column - 1 : column] = [""] * (column <= len(cells))
        if self.dialect.decimal == "." and "_" not in line:
            try:
                floats = array("d", map(float, cells))
            except ValueError:
                pass
            else:
                group = self._get_group(cells, ())
                group.cells.extend(floats)
                group.lines.append(number)
                return
        row = list(map(parse_cell, cells, repeat(self.dialect.decimal)))
        text_columns = tuple(i for i, cell in enumerate(row) if isinstance(cell, str))
        self._get_group(cells, text_columns).add_row(number, row)

    def _get_group(self, cells: list[str], text_columns: tuple[int, ...]) -> LineGroup:
        key = (len(cells), text_columns)
        if key not in self.groups:
            self.groups[key] = LineGroup(len(cells), {column: {} for column in text_columns}, cells)
        return self.groups[key]


def _read_chunk(stream: TextIO, size: int) -> str:
    """Read `size` characters from `stream`, plus the rest of the last line."""
    return stream.read(size) + stream.readline()
