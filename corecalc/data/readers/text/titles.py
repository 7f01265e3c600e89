"""Row labels derived from the differences between the titles of blocks."""

import re

import numpy as np

from corecalc.data.readers.cells import parse_cell
from corecalc.data.readers.heuristics import are_groups_separated, compute_row_magnitudes
from corecalc.data.readers.tables.table import NumberTable, RowLabel, factorize_values
from corecalc.runtime.arrays import Ints

MAX_TITLE_LINES = 40


def find_title_lines(line: int, lower_bound: int, texts: dict[int, str]) -> list[str]:
    """Return the `texts` between the line numbers `lower_bound` and `line`, nearest to `line` first."""
    return [texts[i] for i in range(line - 1, max(lower_bound, line - MAX_TITLE_LINES), -1) if i in texts]


def build_title_labels(table: NumberTable, texts: dict[int, str]) -> list[RowLabel]:
    starts = np.flatnonzero(np.diff(table.lines) > 1) + 1
    if not len(starts) or not texts:
        return []
    rows, titles = [0], [find_title_lines(int(table.lines[0]), 0, texts)]
    for row in starts.tolist():
        if title := find_title_lines(int(table.lines[row]), int(table.lines[row - 1]), texts):
            # An outer title, such as the configuration above several channels, applies until it is replaced.
            rows.append(row)
            titles.append(title + titles[-1][len(title) :])
    lengths = np.diff(rows, append=len(table.lines))
    labels = []
    for depth in reversed(range(max(map(len, titles)))):
        lines = [title[depth] if depth < len(title) else "" for title in titles]
        if len(set(lines)) == 1:
            continue
        tokens = [re.findall(r"[^\s=:,;#\"]+", line) for line in lines]
        if len(set(map(len, tokens))) == 1:
            columns = list(zip(*tokens))
            for i, words in enumerate(columns):
                if len(set(words)) > 1:
                    name = columns[i - 1][0] if i and len(set(columns[i - 1])) == 1 else ""
                    labels.append(_build_label(name, list(words), lengths))
            continue
        # Titles with different token counts may be plain comments, so the block sizes or values must confirm them.
        label = _build_label("", [" ".join(words) or "untitled" for words in tokens], lengths)
        is_regular = all(lines) and len(set(lengths)) == 1
        if is_regular or are_groups_separated(compute_row_magnitudes(table.numbers), label.codes):
            labels.append(label)
    return labels


def _build_label(name: str, words: list[str], lengths: Ints) -> RowLabel:
    numbers = [parse_cell(word) for word in words]
    if all(isinstance(number, float) and number == number for number in numbers):
        codes, first = factorize_values(np.array(numbers))
        return RowLabel(name, None, np.repeat(codes, lengths), np.array(numbers)[first])
    word_codes = {word: code for code, word in enumerate(dict.fromkeys(words))}
    return RowLabel(name, None, np.repeat([word_codes[word] for word in words], lengths), list(word_codes))
