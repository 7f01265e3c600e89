"""Detection of an unnamed plaquette column at either end of a wide table."""

import numpy as np

from corecalc.data.readers.heuristics import MIN_SAMPLE_SIZE, compute_log_abs, compute_median, thin_axis
from corecalc.data.readers.tables.table import NumberTable
from corecalc.errors import Fix, InputError
from corecalc.runtime.arrays import Floats

PLAQUETTE_RANGE = (0.25, 3.0)  # Covers plaquettes and action densities, with or without the colour factor 3.
MIN_SCATTER_RATIO = 3  # Correlator scatter / plaquette scatter: a plaquette is averaged over the whole lattice.
CURVATURE_RANGE = (-0.2, 2.0)  # Bounds log|C(0)| − 2 log|C(1)| + log|C(2)| for a correlator.
SYMMETRY_TOLERANCE = 0.1  # Bounds |log|C(t)| − log|C(T − t)|| for a periodic correlator.


def drop_plaquette_column(table: NumberTable, columns: list[int]) -> tuple[list[int], list[str]]:
    """Return `columns` without a leading or trailing plaquette column, and a note if one was dropped."""
    if len(columns) < MIN_SAMPLE_SIZE or len(table.numbers) < MIN_SAMPLE_SIZE:
        return columns, []
    rows = thin_axis(table.select_columns(columns)).real
    median = compute_median(rows.T)
    for direction in (1, -1):
        if _is_time_symmetric(median) or not _is_plaquette_like(rows[:, ::direction][:, :3]):
            continue
        edge = columns[::direction][0]
        if _is_time_symmetric(median[1:] if direction == 1 else median[:-1]):
            return [i for i in columns if i != edge], [f"column {edge + 1} is left out as a plaquette"]
        if not _is_first_point_smooth(median[::direction]):
            message = t"column {edge + 1} could be a time, or a plaquette beside the correlator."
            skip, keep = Fix("layout.skip_columns", [edge + 1]), Fix("layout.time_column", 0)
            raise InputError("ambiguous-layout", t"{message} Set {skip} for a plaquette, or {keep} for a time.")
    return columns, []


def _is_plaquette_like(rows: Floats) -> bool:
    """Return whether column 0 of `rows` is within `PLAQUETTE_RANGE` and scatters far less than the others."""
    median = compute_median(rows.T)
    scatter = compute_median(np.abs(rows / median - 1).T)
    low, high = PLAQUETTE_RANGE
    return bool(low < median[0] < high and 0 < MIN_SCATTER_RATIO * scatter[0] < scatter[1:].min())


def _is_time_symmetric(median: Floats) -> bool:
    log_abs = compute_log_abs(median)
    return len(log_abs) % 2 == 0 and bool(compute_median(np.abs(log_abs[1:6] - log_abs[:-6:-1])) < SYMMETRY_TOLERANCE)


def _is_first_point_smooth(median: Floats) -> bool:
    log_abs = compute_log_abs(median)
    low, high = CURVATURE_RANGE
    # Step 2 covers staggered correlators, which oscillate.
    return any(low < log_abs[0] - 2 * log_abs[step] + log_abs[2 * step] < step * high for step in (1, 2))
