"""A covariance appended to a table of means, as a matrix or as (i, j, element) triplets."""

import math
from dataclasses import replace

import numpy as np

from corecalc.data.readers.contents import Entries, NumericArray, with_note, wrap_series
from corecalc.data.readers.heuristics import is_covariance
from corecalc.data.readers.tables.table import NumberTable
from corecalc.errors import InputError
from corecalc.runtime.arrays import Floats


def split_covariance(tables: list[NumberTable]) -> tuple[list[NumberTable], Floats | None]:
    """Return `tables` without a trailing covariance, and that covariance or None."""
    last = tables[-1]
    if last.words or len(tables) > 2:
        return tables, None
    if len(tables) == 2:
        matrix = last.numbers if is_covariance(last.numbers) else _parse_triplets(last.numbers)
        return (tables, None) if matrix is None else (tables[:1], matrix)
    # Means with errors also have three columns, so both share one table. The triplets fill a square or a triangle.
    for count in (math.isqrt(len(last.numbers)), math.isqrt(2 * len(last.numbers)) - 1):
        matrix = _parse_triplets(last.numbers[count:])
        if matrix is not None and len(matrix) == count:
            return [replace(last, numbers=last.numbers[:count], lines=last.lines[:count], errors=None)], matrix
    return tables, None


def with_covariance(entries: Entries, matrix: Floats) -> Entries:
    (key, entry), *others = entries.items()
    if others or entry.shape != (1, len(matrix)):
        message = f"a {len(matrix)} × {len(matrix)} covariance follows data that are not one list of as many means."
        raise InputError("bad-covariance", f"{message} Save the means with their covariance, or only the samples.")
    series = entry.load()
    if np.allclose(np.diag(matrix), 1):  # A correlation matrix.
        if series.errors is None:
            raise InputError("bad-covariance", "a correlation matrix needs means with errors. Add an error column.")
        matrix = matrix * series.errors * series.errors[:, None]
    return {key: wrap_series(with_note(series, "the covariance follows", errors=np.array(matrix)))}


def _parse_triplets(rows: NumericArray) -> Floats | None:
    size = len(rows)
    dimensions = [n for n in (math.isqrt(size), math.isqrt(2 * size)) if size in (n**2, n * (n + 1) // 2) and n > 2]
    if rows.shape[1] != 3 or np.iscomplexobj(rows) or not dimensions:
        return None
    times, indices = np.unique(rows[:, :2], return_inverse=True)
    if (count := len(times)) not in dimensions:
        return None
    i, j = indices.reshape(-1, 2).T
    matrix = np.full((count, count), np.nan)
    matrix[j, i] = rows[:, 2]
    matrix[i, j] = rows[:, 2]
    return matrix if is_covariance(matrix) else None
