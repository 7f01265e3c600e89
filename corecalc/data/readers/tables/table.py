"""A numeric table before column classification, its row labels, and operations on label codes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from corecalc.data.readers.configurations.numbered_names import group_names
from corecalc.data.readers.contents import NumericArray
from corecalc.data.readers.heuristics import are_trajectory_ids
from corecalc.runtime.arrays import Floats, Ints

BATCH_SIZE = 1 << 16  # In rows. Temporary arrays of the full table length would dominate the run time.


@dataclass(eq=False)
class RowLabel:
    """A column, or a token of the block titles, that assigns each row to a level."""

    name: str
    column: int | None
    codes: Ints
    levels: Floats | list[str]  # The value of each code, in order of first appearance.

    def __len__(self) -> int:
        return len(self.levels)

    @property
    def is_text(self) -> bool:
        return isinstance(self.levels, list)

    @cached_property
    def numbers(self) -> Floats | None:
        """The numeric levels, or the numbers in text levels that share one template, such as cfg100."""
        if not isinstance(self.levels, list):
            return self.levels
        parsed = [split_last_number(word) for word in self.levels]
        if len({template for template, _ in parsed}) > 1 or parsed[0][1] is None:
            return None
        return np.array([number for _, number in parsed], dtype=float)

    @cached_property
    def ids(self) -> Ints | None:
        """The levels as configuration numbers, also for names with several numbers, such as cfg100_t8."""
        numbers = self.numbers
        if isinstance(self.levels, list) and numbers is None:
            sequences = group_names(self.levels)
            if not all(seq.has_sample_prefix or are_trajectory_ids(np.array(seq.ids)) for seq in sequences):
                return None
            ids_by_name = {name: number for seq in sequences for name, number in zip(seq.members, seq.ids)}
            numbers = np.array([ids_by_name[word] for word in self.levels], float)
        if numbers is None or not (is_integer_valued(numbers) and np.all(np.abs(numbers) < 1e15)):
            return None
        return numbers.astype(np.int64)

    @cached_property
    def counts(self) -> Ints:
        counts = np.zeros(len(self), np.intp)
        np.add.at(counts, self.codes, 1)
        return counts

    @property
    def location(self) -> str:
        return "the title" if self.column is None else f"column {self.column + 1}"

    def format_key(self, row: int) -> str:
        level = self.levels[self.codes[row]]
        if isinstance(level, str):
            return level
        return f"{self.name or ('block' if self.column is None else f'col{self.column + 1}')}={level:.12g}"


@dataclass(eq=False)
class NumberTable:
    numbers: NumericArray  # Rows × columns, as in the file. Text columns store indices into `words`.
    lines: Ints
    first_row: list[str]  # The unparsed cells.
    names: list[str]  # From the header; "" for an unnamed column.
    words: dict[int, list[str]] = field(default_factory=dict)
    errors: Floats | None = None  # From cells such as 1.23(4).
    titles: list[RowLabel] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def build_label(self, column: int) -> RowLabel:
        values = self.numbers[:, column].real
        codes, first = factorize_values(values)
        words = self.words.get(column)
        levels = [words[int(code)] for code in values[first]] if words else values[first]
        return RowLabel(self.names[column], column, codes, levels)

    def select_columns(self, columns: Sequence[int]) -> NumericArray:
        if list(columns) == list(range(columns[0], columns[-1] + 1)):
            return self.numbers[:, columns[0] : columns[-1] + 1]
        return self.numbers[:, columns]

    def compute_block_codes(self) -> Ints:
        """Return, for each row, the index of its run of consecutive lines."""
        return np.concatenate([[0], np.cumsum(np.diff(self.lines) > 1)])


def to_table(values: NumericArray) -> NumberTable:
    """Return the 2D array `values` as a table with one line per row."""
    values = values.astype(np.result_type(values, float))
    first = [str(cell) for cell in values[0]]
    return NumberTable(values, np.arange(1, len(values) + 1), first, [""] * len(first))


def split_last_number(word: str) -> tuple[str, int | None]:
    """Return `word` with its last number replaced by #, and that number or None."""
    match = re.fullmatch(r"(.*?)([0-9]{1,15})([^0-9]*)", word[-200:])
    return (f"{match[1]}#{match[3]}", int(match[2])) if match else (word, None)


def factorize_values(values: NumericArray) -> tuple[Ints, Ints]:
    """Return codes for `values` in order of first appearance, and the first row of each code. O(n) for counters."""
    size = len(values)
    slots = values.astype(np.int32)
    low, high = int(slots.min()), int(slots.max())
    if high - low < 4 * size + 4096 and np.array_equal(slots, values):
        slots -= low
    else:
        slots = np.unique(values, return_inverse=True)[1].astype(np.int32)
    first = np.full(slots.max() + 1, size, np.int32)
    for start in range(0, size, BATCH_SIZE):
        batch = slots[start : start + BATCH_SIZE]
        np.minimum.at(first, batch, np.arange(start, start + len(batch), dtype=np.int32))
    rows = np.sort(first[first < size])
    first[slots[rows]] = np.arange(len(rows))
    for start in range(0, size, BATCH_SIZE):
        slots[start : start + BATCH_SIZE] = first[slots[start : start + BATCH_SIZE]]
    return slots, rows


def combine_codes(codes: Sequence[Ints], size: int) -> Ints:
    """Return one code per distinct combination of `codes`, or `size` zeros if `codes` is empty."""
    result = codes[0] if codes else np.zeros(size, np.intp)
    for other in codes[1:]:
        result = factorize_values(result * (np.int64(other.max()) + 1) + other)[0]
    return result


def count_distinct(*codes: Ints) -> int:
    return int(combine_codes(codes, 1).max()) + 1


def is_grid(inner: Ints, outer: Ints) -> bool:
    """Return whether `inner` cycles through all its codes exactly once for each successive code of `outer`."""
    count = int(inner.max()) + 1
    if len(inner) % count:
        return False
    outer_codes = np.arange(len(inner) // count, dtype=outer.dtype)[:, None]
    is_cyclic = np.all(inner.reshape(-1, count) == np.arange(count, dtype=inner.dtype))
    return bool(is_cyclic and np.all(outer.reshape(-1, count) == outer_codes))


def compute_occurrences(codes: Ints) -> Ints:
    """Return, for each element of `codes`, the number of earlier elements with the same code."""
    counts = np.bincount(codes)
    result = np.zeros(len(codes), np.intp)
    if counts.max() > 1:
        result[_argsort_codes(codes)] = np.arange(len(codes)) - np.repeat(np.cumsum(counts) - counts, counts)
    return result


def group_indices(codes: Ints) -> Sequence[Ints]:
    """Return the row indices of each code in `codes`."""
    return np.split(_argsort_codes(codes), np.cumsum(np.bincount(codes))[:-1])


def _argsort_codes(codes: Ints) -> Ints:
    # NumPy sorts 16-bit integers in linear time.
    return np.argsort(codes.astype(np.uint16) if codes.max() < 1 << 16 else codes, kind="stable")


def is_integer_valued(values: NumericArray) -> bool:
    finite = values[np.isfinite(values)]
    return bool(finite.size and np.all(finite == np.round(finite.real)))
