"""Wide tables, in which a row is one sample at all times."""

import re
from dataclasses import replace

import numpy as np

from corecalc.config.layout import Layout
from corecalc.data.readers import contents, limits
from corecalc.data.readers.cells import parse_cell
from corecalc.data.readers.complex_parts import PAIRING_NOTES, find_pairing, pair_complex_parts
from corecalc.data.readers.configurations.samples import group_by_configuration
from corecalc.data.readers.configurations.weights import validate_weights
from corecalc.data.readers.contents import Entries, NumericArray
from corecalc.data.readers.dataset import Series
from corecalc.data.readers.heuristics import are_groups_separated, compute_row_magnitudes, is_covariance, to_complex
from corecalc.data.readers.roles import infer_prefix_role, infer_role
from corecalc.data.readers.tables.columns import ColumnRoles
from corecalc.data.readers.tables.labels import Grouping, LabelStatistics, group_rows
from corecalc.data.readers.tables.plaquette import drop_plaquette_column
from corecalc.data.readers.tables.table import NumberTable, RowLabel, factorize_values, split_last_number
from corecalc.errors import Fix, InputError
from corecalc.runtime.arrays import Floats, Ints

TIME_HEADER_PATTERN = re.compile(r"(.*[\W_])?(t|tau|time|x)[\W_]*#\W*|.*[(\[]#[)\]]", re.IGNORECASE)


def has_time_header(table: NumberTable, values: list[int]) -> bool:
    """Return whether the names of the columns `values` denote times, as t0, t=0 and C(0) do."""
    template = split_last_number(table.names[values[len(values) // 2]])[0]
    return len(values) > 2 and bool(TIME_HEADER_PATTERN.fullmatch(template))


def build_wide_entries(table: NumberTable, columns: ColumnRoles, layout: Layout, one_configuration: bool) -> Entries:
    by_template = _group_columns_by_header(table, columns.values, layout)
    plaquette_notes: list[str] = []
    if list(by_template) == [""] and not layout.value_columns and layout.time_column != 0 and not any(table.names):
        by_template[""], plaquette_notes = drop_plaquette_column(table, by_template[""])
    first_block = table.select_columns(next(iter(by_template.values())))
    labels = columns.labels + _build_block_labels(table, first_block)
    statistics = LabelStatistics(
        np.zeros(len(first_block), np.intp),
        lambda: compute_row_magnitudes(first_block),
        lambda label: first_block[factorize_values(label.codes)[1]],
    )
    grouping = group_rows(labels, statistics, layout, one_configuration)
    blocks = {template: table.select_columns(indices) for template, indices in by_template.items()}
    _merge_complex_parts(blocks)
    if not (grouping.samples or layout.lines_per_sample or any(len(label) > 1 for label in labels)):
        _reject_cyclic_rows(first_block)
    entries: Entries = {}
    for key, rows in grouping.group_by_key(len(first_block)).items():
        for template, block in blocks.items():
            indices = by_template[template]
            limits.check_shape(len(rows), len(indices))
            values = block if len(rows) == len(block) else block[rows]
            header_times = _parse_header_times([table.names[i] for i in indices])
            notes = ["a row is a sample", *grouping.format_notes(), *plaquette_notes, *table.notes]
            if indices != list(range(len(table.first_row))):
                notes.insert(1, f"values in columns {indices[0] + 1} to {indices[-1] + 1}")
            errors = None if table.errors is None else table.errors[rows][:, indices]
            values, errors = _split_means_and_errors(values, errors, grouping.samples or grouping.channels)
            times = _infer_times_from_gaps(table, indices, layout)
            series = contents.make_series(values, notes, times=times, errors=errors)
            if errors is None:
                series = _add_sample_fields(series, table, rows, grouping, columns.weight)
            if layout.columns in PAIRING_NOTES and series.imaginary is None:
                series = pair_complex_parts(series, layout.columns, axis=1)
            elif header_times is not None:
                series = contents.with_note(series, "the header gives the times", times=header_times)
                if np.any(np.diff(header_times) < 0):
                    series = contents.select_times(series, np.argsort(header_times), np.sort(header_times))
            elif grouping.channels and len(rows) < len(block) and series.times is None:
                # A spreadsheet pads the shorter correlators with empty cells.
                length = np.flatnonzero(~np.isnan(values).all(axis=0)).max(initial=0) + 1
                series = contents.select_times(series, np.arange(length), None) if length < len(indices) else series
            suffix = _format_template_key(template) if len(blocks) > 1 else ""
            for name, samples in group_by_configuration(series).items():
                entries[contents.join_key(key, suffix, name)] = contents.wrap_series(samples)
    return _merge_error_row(entries)


def _add_sample_fields(series: Series, table: NumberTable, rows: Ints, groups: Grouping, weight: int | None) -> Series:
    series = replace(series, ids=groups.get_ids(rows), chains=groups.get_chains(rows))
    if weight is None:
        return series
    weights = validate_weights(table.numbers[rows, weight].real, f"column {weight + 1}")
    return contents.with_note(series, f"column {weight + 1} is the weight", weights=weights)


def _infer_times_from_gaps(table: NumberTable, indices: list[int], layout: Layout) -> Floats | None:
    """Return the times of the columns `indices` if empty columns, which are missing times, lie between them."""
    span = [i for i in range(indices[0], indices[-1] + 1) if i + 1 not in (layout.skip_columns or ())]
    gaps = set(span) - set(indices)
    if not gaps or layout.value_columns or 4 * len(gaps) > len(indices) or any(table.first_row[i] for i in gaps):
        return None
    return np.flatnonzero([i not in gaps for i in span]).astype(float)


def _group_columns_by_header(table: NumberTable, values: list[int], layout: Layout) -> dict[str, list[int]]:
    """Group the columns `values` by name template. Beside t0, t1, …, a column with another name is not a time."""
    templates: dict[str, list[int]] = {}
    for i in values:
        templates.setdefault(split_last_number(table.names[i])[0], []).append(i)
    series = {template: indices for template, indices in templates.items() if "#" in template and len(indices) > 2}
    numeric = all(isinstance(parse_cell(template.replace("#", "0").replace(",", ".")), float) for template in series)
    if numeric and not layout.value_columns:
        names = {i: table.names[i].replace(",", ".") for i in values}
        numeric_columns = [i for i, name in names.items() if name and isinstance(parse_cell(name), float)]
        return {"": numeric_columns if 2 * len(numeric_columns) > len(values) else values}
    covered = 2 * sum(map(len, series.values())) > len(values)
    return series if covered and not layout.value_columns else {"": values}


def _format_template_key(template: str) -> str:
    return re.sub(r"([\W_]t|^t)?[\W_]*#\W*", "", template) or template


def _merge_complex_parts(blocks: dict[str, NumericArray]) -> None:
    """Merge two `blocks` named re0, re1, … and im0, im1, … into one complex block. Mutates `blocks`."""
    if len(blocks) == 2:
        (_, real), (template, imaginary) = blocks.items()
        if infer_role(_format_template_key(template)) == "imaginary" and real.shape == imaginary.shape:
            blocks[next(iter(blocks))] = to_complex(real, blocks.pop(template))


def _parse_header_times(names: list[str]) -> Floats | None:
    numbers = [parse_cell(name.replace(",", ".")) for name in names]
    if not all(isinstance(number, float) and number == number for number in numbers):
        templates, suffixes = zip(*map(split_last_number, names))
        if len(set(templates)) > 1 or not (TIME_HEADER_PATTERN.fullmatch(templates[0]) or suffixes[0] == 0):
            return None
        numbers = list(suffixes)
    return np.array(numbers, dtype=float) if len(set(numbers)) == len(numbers) else None


def _build_block_labels(table: NumberTable, values: NumericArray) -> list[RowLabel]:
    """Return a label for the blocks between empty lines of `table`, if their `values` differ in magnitude."""
    codes = table.compute_block_codes()
    if table.titles or table.words or not codes[-1] or not are_groups_separated(compute_row_magnitudes(values), codes):
        return []
    return [RowLabel("", None, codes, [f"block{i + 1}" for i in range(codes[-1] + 1)])]


def _reject_cyclic_rows(values: NumericArray) -> None:
    """Raise if the row magnitudes of `values` are periodic, as in wrapped samples or untagged correlators."""
    if find_pairing(values, 0):
        return
    magnitudes = compute_row_magnitudes(values[:512])
    for period in range(2, min(len(magnitudes) // 5, 32) + 1):
        codes = np.arange(len(magnitudes)) % period
        if len(values) % period == 0 and are_groups_separated(magnitudes, codes, min_spread=0.5):
            fix = t"Set {Fix('layout.lines_per_sample', period)} if a sample takes that many lines, or 1 if not."
            hint = "Begin the rows of different correlators with a tag."
            raise InputError("ambiguous-layout", t"the rows differ in a cycle of {period}. {fix} {hint}")


def _split_means_and_errors(
    values: NumericArray, errors: Floats | None, labels: list[RowLabel]
) -> tuple[NumericArray, Floats | None]:
    """Return (means, errors) if `values` has cells like 1.23(4), an error row or a covariance, else (samples, None)."""
    if errors is not None and np.isfinite(errors).any():
        if len(values) > 1:
            raise InputError("ambiguous-layout", f"{len(values)} rows have means with errors. Give each a unique tag.")
        return values, errors[0]
    if len(values) > 3 and is_covariance(values[1:]):
        return values[:1], np.array(values[1:])
    if len(values) == 2 and not labels and not np.iscomplexobj(values):
        small = np.abs(values[1] / values[0])[np.argsort(-np.abs(values[0]))[:3]] < 0.25
        if np.all(values[1] > 0) and small.all():
            return values[:1], np.array(values[1])
    return values, None


def _merge_error_row(entries: Entries) -> Entries:
    """Merge two single-row `entries` tagged as mean and error into one correlator."""
    if len(entries) == 2 and all(entry.shape[0] == 1 for entry in entries.values()):
        (_, means), (key, errors) = entries.items()
        if infer_prefix_role(key) == "error" and means.shape == errors.shape:
            series = means.load()
            merged = contents.make_series(series.values, [], times=series.times, errors=errors.load().values[0])
            return {contents.join_key(): contents.wrap_series(merged)}
    return entries
