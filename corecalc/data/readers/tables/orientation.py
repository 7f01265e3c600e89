"""Detection of whether time runs across a table's columns or down its rows, and of the time column."""

import numpy as np

from corecalc.config.layout import Layout
from corecalc.data.readers import heuristics, limits
from corecalc.data.readers.complex_parts import compute_signal_trend
from corecalc.data.readers.contents import Entries, NumericArray
from corecalc.data.readers.heuristics import MIN_MONOTONIC_TIMES, TREND_THRESHOLD, WEAK_TREND_THRESHOLD
from corecalc.data.readers.roles import infer_prefix_role, infer_role
from corecalc.data.readers.tables.columns import MAX_NARROW_WIDTH, ColumnRoles, classify_columns
from corecalc.data.readers.tables.long import build_long_entries
from corecalc.data.readers.tables.table import BATCH_SIZE, NumberTable, RowLabel, is_integer_valued
from corecalc.data.readers.tables.wide import build_wide_entries, has_time_header
from corecalc.errors import Fix, InputError, Setting

ROWS_MESSAGE = t"a row may be a sample or a time. Set {Fix('layout.rows', 'samples')} or {Fix('layout.rows', 'times')}."


def build_table_entries(table: NumberTable, layout: Layout, one_configuration: bool) -> Entries:
    columns = classify_columns(table, layout)
    values = table.select_columns(columns.values)
    if len(values) > 2 and heuristics.is_covariance(values):
        message = "this is a covariance matrix without means. Put the means in a column before it."
        raise InputError("bad-covariance", message)
    time = _get_explicit_time_column(columns, layout)
    if time is None and layout.rows != "samples":
        time = _infer_time_column(table, columns, values, layout)
    if time is not None or _is_long_table(table, columns, values, layout):
        labels = [label for label in columns.labels if label is not time]
        return build_long_entries(table, time, columns._replace(labels=labels), layout, one_configuration)
    return build_wide_entries(table, columns, layout, one_configuration)


def _get_explicit_time_column(columns: ColumnRoles, layout: Layout) -> RowLabel | None:
    if not layout.time_column:
        return None
    time = next((label for label in columns.labels if label.column == layout.time_column - 1), None)
    if time is None or time.numbers is None:
        message = t"column {layout.time_column} contains no times. Correct {Setting('layout.time_column')}."
        raise InputError("bad-layout", message)
    return time


def _infer_time_column(table: NumberTable, roles: ColumnRoles, values: NumericArray, layout: Layout) -> RowLabel | None:
    if layout.time_column == 0 or (layout.rows is None and has_time_header(table, roles.values)):
        return None
    reserved = {layout.sample_column, *(layout.channel_columns or ())}
    free = [label for label in roles.labels if label.column is not None and label.column + 1 not in reserved]
    numeric = [label for label in free if label.numbers is not None and len(label) > 1]
    candidates = [label for label in numeric if infer_role(label.name) not in ("sample", "channel", "replica")]
    narrow = values.shape[1] <= MAX_NARROW_WIDTH or layout.rows == "times"
    named = [label for label in candidates if _has_time_name(label)]
    if len(named) == 1 and (narrow or _is_balanced(named[0])):
        return named[0]
    candidates = [label for label in named or candidates if 2 < len(label) <= limits.MAX_TIMES and not label.is_text]
    candidates = [label for label in candidates if narrow or _is_balanced(label)]
    if not candidates:
        return None

    trends = {label: _compute_label_trend(label, values[:, :1] if narrow else values) for label in candidates}
    repeated = [label for label in candidates if label.counts.max() > 1]
    if repeated and max(trends[label] for label in repeated) > max(trends.values()) / 2:
        candidates = repeated  # The other candidates are row counters.
    row_trend = 0.0 if narrow else compute_signal_trend(values, 1)
    # A few momenta can show as steady a decay as times do, so longer sequences score higher.
    score = {label: trends[label] * min(len(label), 16) for label in candidates}
    best, *others = sorted(candidates, key=lambda label: -round(score[label], 6))
    alternatives = [label for label in others if not np.array_equal(label.codes, best.codes)]
    if trends[best] > TREND_THRESHOLD and score[best] > row_trend * min(values.shape[1], 16):
        if alternatives and score[alternatives[0]] > 0.7 * score[best]:
            raise _make_ambiguity_error(best, alternatives[0])
        if trends[best] < 1.5 * row_trend:
            raise InputError("ambiguous-layout", ROWS_MESSAGE)
        return best
    may_be_wide = layout.rows is None and values.shape[1] > 2
    if not narrow or (may_be_wide and heuristics.compute_axis_trend(values, 1) > TREND_THRESHOLD):
        return None
    # Without a clear trend, prefer a label that increases in steps of one.
    unit_step = [label for label in [best, *alternatives] if np.ptp(np.asarray(label.levels)) < 2 * len(label)]
    if not unit_step and repeated and heuristics.compute_axis_trend(values[:, :1], 0) > WEAK_TREND_THRESHOLD:
        return None
    best, *alternatives = unit_step or [best, *alternatives]
    if alternatives and trends[best] < max(3 * trends[alternatives[0]], WEAK_TREND_THRESHOLD):
        raise _make_ambiguity_error(best, alternatives[0])
    return best


def _make_ambiguity_error(first: RowLabel, second: RowLabel) -> InputError:
    message = t"{first.location} and {second.location} could both be time."
    return InputError("ambiguous-layout", t"{message} Set {Setting('layout.time_column')} to one of them.")


def _has_time_name(label: RowLabel) -> bool:
    if isinstance(label.levels, list):
        return label.counts.max() == 1 and infer_prefix_role(label.levels[0]) == "time"
    return infer_role(label.name) == "time"


def _is_balanced(label: RowLabel) -> bool:
    """Return whether the levels of `label` are about equally frequent, unlike random source positions."""
    return bool(label.counts.max() <= 2 * label.counts.min())


def _compute_label_trend(label: RowLabel, values: NumericArray) -> float:
    order = np.argsort(label.levels)
    if label.counts.max() == 1 and values.shape[1] > MAX_NARROW_WIDTH:
        return heuristics.compute_axis_trend(values[order], 0)
    # Evenly spaced rows could alias with the period of the times. Multiples of a large prime do not.
    rows = np.arange(min(len(values), BATCH_SIZE)) * 1_000_000_007 % len(values)
    magnitudes = heuristics.compute_row_magnitudes(values[rows])
    return heuristics.compute_trend(heuristics.compute_group_means(magnitudes, label.codes[rows], len(label))[order])


def _is_long_table(table: NumberTable, columns: ColumnRoles, values: NumericArray, layout: Layout) -> bool:
    """Return whether each row of `values` is a time, for a `table` without a time column."""
    if layout.rows or layout.times_per_sample:
        return layout.rows != "samples"
    rows, width = values.shape
    tagged = any(label.is_text and label.column is not None and len(label) > 1 for label in columns.labels)
    if has_time_header(table, columns.values) or rows == 1 or (tagged and width > 2):
        return False
    header_roles = {infer_role(table.names[i]) for i in columns.values[:MAX_NARROW_WIDTH]}
    if width == 1 or header_roles & {"error", "imaginary"}:
        return True
    if rows == width + 1 and heuristics.is_covariance(values[1:]):
        return False
    if width == rows + 1 and heuristics.is_covariance(values[:, 1:]):
        return True
    column_trend, row_trend = compute_signal_trend(values, 0), compute_signal_trend(values, 1)
    if column_trend > max(TREND_THRESHOLD, 2 * row_trend) or (width == 2 and column_trend > WEAK_TREND_THRESHOLD):
        return True
    # Value, error and imaginary columns can decrease in magnitude by chance, so ignore `row_trend`.
    if width <= MAX_NARROW_WIDTH and column_trend > TREND_THRESHOLD:
        return True
    if heuristics.could_rows_be_times(values):
        if heuristics.is_monotonic(heuristics.compute_row_magnitudes(values), min_count=MIN_MONOTONIC_TIMES):
            return True
        raise InputError("ambiguous-layout", ROWS_MESSAGE)
    first = columns.labels[0].numbers if columns.labels else None
    has_counter = first is not None and len(first) == rows and is_integer_valued(first) and np.ptp(first) == rows - 1
    counter_may_be_time = has_counter and width > 2 * rows and row_trend < WEAK_TREND_THRESHOLD
    if column_trend > max(WEAK_TREND_THRESHOLD, row_trend) or counter_may_be_time:
        raise InputError("ambiguous-layout", ROWS_MESSAGE)
    return False
