"""Rows with the same configuration number. Sources on one configuration are correlated, so they are averaged."""

from dataclasses import replace

import numpy as np

from corecalc.data.readers import heuristics
from corecalc.data.readers.contents import select_samples, with_note
from corecalc.data.readers.dataset import Series
from corecalc.data.readers.tables.table import combine_codes, compute_occurrences, factorize_values
from corecalc.runtime.arrays import Ints


def group_by_configuration(series: Series) -> dict[str, Series]:
    """Return `series` with one row per configuration, under "", or one block per row if those rows differ."""
    series = sort_by_chain(series)
    if series.ids is None or (codes := _encode_configurations(series)).max() + 1 == len(codes):
        return {"": series}
    occurrence = compute_occurrences(codes)
    contiguous = bool(np.all(np.diff(codes) >= 0))
    if np.ptp(np.bincount(codes)) == 0:
        is_separated = heuristics.are_groups_separated(heuristics.compute_row_magnitudes(series.values), occurrence)
        if is_separated or (contiguous and heuristics.are_means_different(series.values, occurrence)):
            return {f"block{i + 1}": select_samples(series, occurrence == i) for i in range(occurrence.max() + 1)}
    if contiguous or heuristics.are_means_different(series.values, codes):
        return {"": average_sources(series)}
    # Uncorrelated rows with equal ids come from chains that restart the numbering, or the ids are not a counter.
    chains = np.concatenate([[0], np.cumsum(np.diff(series.ids) <= 0)])
    are_chains_long = len(chains) >= heuristics.MIN_SAMPLE_SIZE * (chains[-1] + 1)
    return {"": replace(series, chains=chains) if are_chains_long else replace(series, ids=None)}


def average_sources(series: Series) -> Series:
    """Return `series` with the rows of each configuration averaged into one."""
    codes = _encode_configurations(series)
    counts = np.bincount(codes)
    if counts.max() == 1:
        return series
    order, starts = np.argsort(codes, kind="stable"), np.cumsum(counts) - counts
    fields = {name: getattr(series, name) for name in ("values", "imaginary", "weights")}
    fields = {name: field for name, field in fields.items() if field is not None}
    means = {name: (np.add.reduceat(field[order], starts).T / counts).T for name, field in fields.items()}
    source_count = f"{counts.min()} to {counts.max()}" if np.ptp(counts) else counts[0]
    note = f"{source_count} sources of each configuration averaged"
    return with_note(select_samples(series, order[starts]), note, **means)


def _encode_configurations(series: Series) -> Ints:
    assert series.ids is not None
    codes = factorize_values(series.ids)[0]
    return codes if series.chains is None else combine_codes([series.chains, codes], len(codes))


def sort_by_chain(series: Series) -> Series:
    if series.chains is None:
        return series
    chains = factorize_values(series.chains)[0].astype(np.int64)
    order = np.lexsort([chains] if series.ids is None else [series.ids, chains])
    return select_samples(replace(series, chains=chains), order)
