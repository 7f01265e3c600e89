"""Long tables, in which a row belongs to one time."""

import numpy as np

from corecalc.config.layout import Layout
from corecalc.data.readers import heuristics, limits
from corecalc.data.readers.complex_parts import PAIRING_NOTES, pair_complex_parts
from corecalc.data.readers.configurations.samples import group_by_configuration
from corecalc.data.readers.configurations.weights import validate_weights
from corecalc.data.readers.contents import Entries, NumericArray, join_key, make_series, wrap_series
from corecalc.data.readers.tables.columns import ColumnRoles
from corecalc.data.readers.tables.labels import Grouping, LabelStatistics, group_rows
from corecalc.data.readers.tables.table import (
    NumberTable,
    RowLabel,
    combine_codes,
    compute_occurrences,
    count_distinct,
    factorize_values,
    is_grid,
)
from corecalc.data.readers.tables.value_columns import ValueGrid, has_sample_columns, read_columns
from corecalc.errors import Fix, InputError, Message, Setting
from corecalc.runtime.arrays import Floats, Ints

MAX_PERIOD = 1024


def build_long_entries(
    table: NumberTable, time: RowLabel | None, columns: ColumnRoles, layout: Layout, one_configuration: bool
) -> Entries:
    """Return the correlators of `table`. If `time` is None, the times are inferred from the row order."""
    values = table.select_columns(columns.values)
    labels = columns.labels
    for label in [*labels, *([time] if time else [])]:
        if label.column is not None and not label.is_text and not np.isfinite(label.levels).all():
            line = table.lines[np.argmin(np.isfinite(table.numbers[:, label.column]))]
            raise InputError("missing-value", f"line {line} has no number in {label.location}. Complete or remove it.")
    if time is None or layout.times_per_sample or (len(time) == len(values) > 96 and _find_period(values[:, 0])):
        labels = [label for label in labels if len(label) < len(values)]
        time = _infer_time_label(table, labels, values, layout)
    labels = [label for label in labels if not _is_redundant_with_time(label, time)]
    sample_columns = not one_configuration and has_sample_columns(table, columns.values, time, layout)
    statistics = _build_label_statistics(values[:, 0], time)
    grouping = group_rows(labels, statistics, layout, one_configuration or sample_columns)

    grids, weight_notes = {}, []
    per_sample: dict[str, dict[str, NumericArray | None]] = {}
    for key, rows in grouping.group_by_key(len(values)).items():
        times, cells = _build_row_grid(table, rows, time, grouping)
        limits.check_size((*cells.shape, values.shape[1]))
        errors = None if table.errors is None else _gather_rows(table.errors[:, columns.values], cells)
        grids[key] = ValueGrid(times, _gather_rows(values, cells), errors)
        rows = _get_representative_rows(cells)
        per_sample[key] = {"ids": grouping.get_ids(rows), "chains": grouping.get_chains(rows)}
        if columns.weight is not None and (one_configuration or len(cells) > 1) and not sample_columns:
            per_sample[key]["weights"] = _extract_weights(table, columns.weight, cells)
            weight_notes = [f"column {columns.weight + 1} is the weight"]
    notes = [f"{time.location} is time" if time.column is not None else "a row is a time", *grouping.format_notes()]
    entries: Entries = {}
    for key, suffix, extracted in read_columns(table, columns.values, grids, layout, one_configuration, sample_columns):
        limits.check_shape(*extracted.values.shape)
        optional = {"ids": extracted.ids} if sample_columns else per_sample[key]
        sample_count = len(extracted.values)
        fields = {name: array for name, array in optional.items() if array is not None and len(array) == sample_count}
        all_notes = notes + extracted.notes + weight_notes + table.notes
        series_times = None if time.column is None else extracted.times
        series = make_series(extracted.values, all_notes, times=series_times, errors=extracted.errors, **fields)
        if sample_columns and layout.columns in PAIRING_NOTES:
            series = pair_complex_parts(series, layout.columns, axis=0)
        for name, part in group_by_configuration(series).items():
            entries[join_key(key, suffix, name)] = wrap_series(part)
    return entries


def _extract_weights(table: NumberTable, column: int, cells: Ints) -> Floats:
    weights = validate_weights(table.numbers[_get_representative_rows(cells), column].real, f"column {column + 1}")
    if np.any((table.numbers[cells, column].real != weights[:, None]) & (cells >= 0)):
        message = t"the weights in column {column + 1} change within a sample, so they are not reweighting factors."
        raise InputError("bad-weights", t"{message} Set {Fix('layout.weight_column', 0)}.")
    return weights


def _infer_time_label(table: NumberTable, labels: list[RowLabel], values: NumericArray, layout: Layout) -> RowLabel:
    """Return a label whose time is the index of each row of `values` within its block."""
    size = len(values)
    blocks = table.compute_block_codes()
    parts = [label.codes for label in labels if len(label) > 1]
    if blocks[-1] and len(set(np.bincount(blocks))) == 1 and size > 2 * (blocks[-1] + 1):
        parts.append(blocks)
    group = combine_codes(parts, size)
    codes = compute_occurrences(group)
    if length := layout.times_per_sample or _find_period(values[group == 0, 0]):
        if np.any(np.bincount(group) % length):
            remedy = t"Complete the last sample, or set {Setting('layout.times_per_sample')}."
            raise InputError("bad-shape", t"{size} rows do not divide into samples of {length} times. {remedy}")
        codes %= length
    if codes.max() >= limits.MAX_TIMES:
        cause = t"no column gives the time, and {size:,} rows are more than the limit of {limits.MAX_TIMES:,} times."
        remedy = t"Set {Setting('layout.time_column')} or {Setting('layout.times_per_sample')}."
        raise InputError("too-large", t"{cause} {remedy}")
    return RowLabel("", None, codes, np.arange(codes.max() + 1, dtype=float))


def _find_period(column: NumericArray) -> int | None:
    """Return the number of rows after which the curve in `column` repeats, or None."""
    log_abs = heuristics.compute_log_abs(column[: 4 * MAX_PERIOD])

    def compute_misfit(lag: int) -> float:
        return float(heuristics.compute_median(np.abs(log_abs[lag:] - log_abs[:-lag])))

    lags = [lag for lag in range(4, min(len(column) // 3, MAX_PERIOD) + 1) if len(column) % lag == 0]
    misfits = {lag: compute_misfit(lag) for lag in lags}
    min_misfit = min(misfits.values(), default=0.0)
    # Any smooth curve has a small misfit at small lags. Only a periodic one has a larger misfit at half the lag.
    dips = (lag for lag in lags if misfits[lag] < 0.7 * compute_misfit(lag // 4 * 2))
    min_trend = heuristics.TREND_THRESHOLD / 4
    trending = (lag for lag in dips if heuristics.compute_axis_trend(column.reshape(-1, lag), 1) > min_trend)
    return next((lag for lag in trending if misfits[lag] <= 2 * min_misfit), None)


def _is_redundant_with_time(label: RowLabel, time: RowLabel) -> bool:
    """Return whether `label` is a row counter or an alternative encoding of `time`."""
    if len(label) < 3 or label.is_text:
        return False
    if len(label) == len(label.codes):
        return True
    advancing = np.diff(time.codes[:10_000]) == 1
    if advancing.mean() > 0.5:
        return bool(np.mean(np.diff(label.codes[:10_000])[advancing] != 0) > 0.9)
    return len(label) <= len(time) and count_distinct(time.codes, label.codes) == len(time)


def _build_label_statistics(column: NumericArray, time: RowLabel) -> LabelStatistics:
    def compute_magnitudes() -> Floats:
        log_abs = heuristics.compute_log_abs(column)
        return log_abs - heuristics.compute_group_means(log_abs, time.codes)[time.codes]

    def get_first_samples(label: RowLabel) -> NumericArray:
        rows = np.flatnonzero(label.codes < 64)[::-1]
        grid = np.full((min(len(label), 64), len(time)), np.nan)
        grid[label.codes[rows], time.codes[rows]] = column[rows].real
        return grid

    return LabelStatistics(time.codes, compute_magnitudes, get_first_samples)


def _build_row_grid(table: NumberTable, rows: Ints, time: RowLabel, grouping: Grouping) -> tuple[Floats, Ints]:
    """Return the sorted times of `rows`, and the row indices as samples × times, with -1 for a missing row."""
    assert time.numbers is not None
    if len(rows) == len(time.codes):
        time_codes, times, sample_codes = time.codes, time.numbers, [label.codes for label in grouping.samples]
    else:
        time_codes, first = factorize_values(time.codes[rows])
        times = time.numbers[time.codes[rows[first]]]
        sample_codes = [factorize_values(label.codes[rows])[0] for label in grouping.samples]
    count = len(times)
    sample = combine_codes(sample_codes, 1) if sample_codes else np.arange(len(rows), dtype=np.int32) // count
    has_repeats = False
    if is_grid(time_codes, sample):
        cells = rows.reshape(-1, count)
    else:
        limits.check_size((int(sample.max()) + 1, count))
        repeat = compute_occurrences(sample * np.int64(count) + time_codes if sample_codes else time_codes)
        has_repeats = bool(repeat.any())
        sample = combine_codes([sample, repeat], 1) if sample_codes else repeat
        shape = (int(sample.max()) + 1, count)
        # If only the row order identifies the samples, one missing row would shift all later rows.
        if len(rows) < shape[0] * count * (1 if has_repeats else 0.6):
            time_ranks = np.argsort(np.argsort(times))[time_codes]
            raise InputError("bad-times", _format_gap_error(table.lines[rows], time_ranks, np.sort(times)))
        cells = np.full(shape, -1)
        cells[sample, time_codes] = rows
    ids = grouping.get_ids(_get_representative_rows(cells)) if len(sample_codes) == 1 and not has_repeats else None
    if ids is not None and np.any(np.diff(ids) < 0):
        cells = cells[np.argsort(ids, kind="stable")]
    return np.sort(times), cells[:, np.argsort(times)] if np.any(np.diff(times) < 0) else cells


def _get_representative_rows(cells: Ints) -> Ints:
    return cells[:, 0] if cells[:, 0].min() >= 0 else cells.max(axis=1)


def _format_gap_error(lines: Ints, time_codes: Ints, times: Floats) -> Message:
    counts = np.bincount(time_codes)
    median_count = heuristics.compute_median(counts.astype(float))
    outlier = np.argmax(np.abs(counts - median_count))
    cause = f"time {times[outlier]:g} occurs {counts[outlier]} times, the others {int(median_count)} times"
    breaks = np.flatnonzero(np.diff(time_codes) % len(times) != 1)
    if 2 * len(breaks) < len(time_codes):
        row = breaks[0] + 1 if len(breaks) and time_codes[0] == 0 else 0 if time_codes[0] else len(time_codes) - 1
        cause = f"the times break off at line {lines[row]}: {cause}"
    columns = t"{Setting('layout.time_column')} and {Setting('layout.sample_column')}"
    return t"{cause}. Complete or remove that sample, or set {columns}."


def _gather_rows(values: NumericArray, cells: Ints) -> NumericArray:
    if cells.size == len(values) and cells[0, 0] == 0 and np.all(np.diff(cells.ravel()) == 1):
        return values.reshape(*cells.shape, -1)
    grid = values[cells]
    grid[cells < 0] = np.nan
    return grid
