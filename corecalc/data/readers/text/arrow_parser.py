"""The fast path for long runs of lines of one `LineGroup`, using Arrow's CSV parser."""

import os
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from corecalc.data.readers.cells import Dialect, parse_cell, split_comment
from corecalc.data.readers.text.scanner import LineGroup, LineScanner
from corecalc.runtime.arrays import Floats, Ints

MAX_COLUMNS = 2048  # Arrow has a per-column overhead, so the line-by-line parser is faster for wider tables.
THREAD_COUNT = min(os.cpu_count() or 1, 4)
NEWLINE, SPACE, HASH = b"\n #"
Bytes = NDArray[np.uint8]


class ParsedChunk(NamedTuple):
    group: LineGroup
    numbers: Floats
    words: dict[int, list[str]]  # For each text column, the word of each chunk-local code.
    rows: Ints
    comments: dict[int, str]
    line_count: int


def add_chunks(scanner: LineScanner, chunks: Iterable[str]) -> None:
    """Parse `chunks` in parallel as lines of the largest group so far, and add them to `scanner` in order."""
    pending: deque[tuple[str, Future[ParsedChunk | None]]] = deque()
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        for chunk in chunks:
            group = max(scanner.groups.values(), key=lambda group: len(group.cells), default=None)
            pending.append((chunk, pool.submit(parse_chunk, chunk, group, scanner.dialect)))
            if len(pending) > THREAD_COUNT:
                _add_chunk(scanner, *pending.popleft())
        while pending:
            _add_chunk(scanner, *pending.popleft())


def _add_chunk(scanner: LineScanner, chunk: str, future: Future[ParsedChunk | None]) -> None:
    parsed = future.result()
    if parsed is None:
        scanner.add_lines(chunk)
        return
    group, numbers, start = parsed.group, parsed.numbers, scanner.line_count + 1
    for i, words in parsed.words.items():
        numbers[:, i] = np.array([group.encode_word(i, word) for word in words])[numbers[:, i].astype(int)]
    group.cells.frombytes(numbers.data.cast("B"))
    group.lines.frombytes((start + parsed.rows).astype(np.intc).data.cast("B"))
    for row, comment in parsed.comments.items():
        scanner.add_line(start + row, comment)
    scanner.line_count += parsed.line_count
    scanner.check_size()


def parse_chunk(chunk: str, group: LineGroup | None, dialect: Dialect) -> ParsedChunk | None:
    """Parse `chunk` as lines of `group`, or return None if any line needs the line-by-line parser."""
    may_group_thousands = dialect.decimal == "," and "." in chunk
    if not group or group.width > MAX_COLUMNS or group.imaginary or group.errors or may_group_thousands:
        return None
    if not group.words and "D" in chunk and "#" not in chunk:
        chunk = chunk.replace("D", "e")
    if dialect.delimiter == " " and "\t" in chunk:
        chunk = chunk.replace("\t", " ")
    data = np.frombuffer((chunk if chunk.endswith("\n") else chunk + "\n").encode(), np.uint8)
    if dialect.delimiter == " ":
        data = _collapse_spaces(data)
    ends = np.flatnonzero(data == NEWLINE)
    starts = np.concatenate([[0], ends[:-1] + 1])
    first_bytes = data[starts]
    is_data = (first_bytes != NEWLINE) & (first_bytes != HASH)
    comments = {int(i): data[starts[i] : ends[i]].tobytes().decode() for i in np.flatnonzero(first_bytes == HASH)}
    if any(split_comment(comment)[0] for comment in comments.values()):
        return None
    if comments:
        data = data[np.repeat(is_data, ends - starts + 1)]
    table = _parse_csv(data, group, dialect)
    rows = np.flatnonzero(is_data)
    if table is None or not len(table) == len(rows) > 0:
        return None

    numbers = np.empty((len(rows), group.width))
    words = {}
    for i, chunked in enumerate(table.columns):
        column = chunked.chunk(0)
        if i in group.words:
            words[i] = [word.strip() for word in column.dictionary.to_pylist()]
            is_text = all(isinstance(parse_cell(word, dialect.decimal), str) for word in words[i])
            if not is_text or any(split_comment(word)[0] != word for word in words[i]):
                return None
            numbers[:, i] = _view_as_numpy(column.indices, np.int32)
        else:
            numbers[:, i] = _view_as_numpy(column, np.float64) if group.first_row[i] else np.nan
    return ParsedChunk(group, numbers, words, rows, comments, len(ends))


def _collapse_spaces(data: Bytes) -> Bytes:
    """Return `data` without leading, trailing and repeated spaces."""
    blank = data <= SPACE
    redundant = blank[:-1] & blank[1:]
    if not blank[0] and not redundant.any():
        return data
    redundant &= data[:-1] == SPACE
    data = data[:-1][~redundant]
    space = data == SPACE
    space[1:] &= data[:-1] == NEWLINE
    return np.append(data[~space] if space.any() else data, np.uint8(NEWLINE))


def _parse_csv(data: Bytes, group: LineGroup, dialect: Dialect) -> Any:
    names = [str(i) for i in range(group.width)]
    word_type = pa.dictionary(pa.int32(), pa.string())
    column_types = {name: word_type if i in group.words else pa.float64() for i, name in enumerate(names)}
    read_options = csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1)
    parse_options = csv.ParseOptions(delimiter=dialect.delimiter)
    convert_options = csv.ConvertOptions(column_types=column_types, null_values=[""], decimal_point=dialect.decimal)
    try:
        table = csv.read_csv(pa.py_buffer(data), read_options, parse_options, convert_options)
    except pa.ArrowInvalid:
        return None
    null_counts = [column.null_count for column in table.columns]
    return table if null_counts == [0 if cell else len(table) for cell in group.first_row] else None


def _view_as_numpy(column: Any, dtype: type) -> NDArray[Any]:
    # Arrow's `to_numpy` would import pandas.
    return np.frombuffer(column.buffers()[1], dtype, column.offset + len(column))[column.offset :]
