"""Merged keys for statistically compatible keys that differ only in a source or replica label."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from corecalc.config.layout import Layout
from corecalc.data.readers.configurations.samples import average_sources
from corecalc.data.readers.configurations.stacking import concatenate_entries
from corecalc.data.readers.contents import Entries, LazySeries, join_key, select_samples
from corecalc.data.readers.dataset import Series
from corecalc.data.readers.heuristics import are_means_different, compute_group_means, has_definite_sign, thin_axis
from corecalc.data.readers.roles import SOURCE_PATTERN
from corecalc.data.readers.tables.table import factorize_values
from corecalc.errors import InputError

MAX_EXAMINED_SETS = 8  # Key sets compared per rule. Other sets with the same labels reuse the result.
MAX_COMPARED_KEYS = 16  # Keys loaded per set.


class KeyRule(NamedTuple):
    pattern: re.Pattern[str]  # Its only group matches the label that differs between the keys.
    min_keys: int  # An unnamed pair may be C(t) and its symmetrised form, so bare numbers need 3.
    are_sources: bool = True
    is_vector: bool = False  # Whether the labels in a key vary together, as x, y, z and t do.
    is_named: bool = True  # If not, only configuration numbers or correlated fluctuations imply a common ensemble.


POSITION_PATTERN = rf"(?:{SOURCE_PATTERN}|t0(?=[_=])|ts|pos|origin|[stxyz])[_=.]?\d+"
CHAIN_PATTERN = r"(?:replica|rep|stream|chain)[_=.-]?(?:\d+|[a-z](?![a-z]))|r\d+"
KEY_RULES = (
    KeyRule(re.compile(rf"(?<![a-z])({POSITION_PATTERN})", re.IGNORECASE), min_keys=2, is_vector=True),
    KeyRule(re.compile(r"\b(col\d+=\d+)"), min_keys=2, is_named=False),
    # A bare number, the index of an axis, or one of several columns of values.
    KeyRule(re.compile(r"((?<![^/._])\d+(?![^/._])|\[\d+\]|\bcol\d+$)"), min_keys=3, is_named=False),
    KeyRule(re.compile(rf"(?<![a-z])({CHAIN_PATTERN})", re.IGNORECASE), min_keys=2, are_sources=False),
)


def with_joined_keys(entries: Entries, layout: Layout) -> Entries:
    """Return `entries` with each merged key inserted before the keys that it merges, which are kept."""
    if layout.channel_columns or layout.files == "correlators":
        return entries
    unmerged = {key: entry for key, entry in entries.items() if entry.shape[0] > 1}
    for rule in KEY_RULES:
        compatibility: dict[tuple[str, ...], bool] = {}
        insertions: dict[str, Entries] = {}
        examined = 0
        for name, labels, keys in list(_iter_key_sets(list(unmerged), rule)):
            if name in entries or name in unmerged or not all(key in unmerged for key in keys):
                continue
            segments = {key: unmerged[key] for key in keys}
            if len({(entry.description, entry.shape[1]) for entry in segments.values()}) > 1:
                continue
            if labels not in compatibility and (examined := examined + 1) <= MAX_EXAMINED_SETS:
                compatible = _is_mergeable(segments, rule)
                compatibility |= {} if compatible is None else {labels: compatible}
            if compatibility.get(labels):
                unmerged[name] = _merge_entries(segments, rule)
                insertions[keys[0]] = {name: unmerged[name]}
                for key in keys:
                    del unmerged[key]
        if insertions:
            entries = dict(item for key in entries for item in [*insertions.get(key, {}).items(), (key, entries[key])])
    return entries


def _iter_key_sets(keys: list[str], rule: KeyRule) -> Iterator[tuple[str, tuple[str, ...], list[str]]]:
    """Yield (merged name, labels, member keys) for each subset of `keys` that differs only in a label of `rule`."""
    sets: dict[tuple[str | None, ...], list[list[str]]] = {}
    for parts in map(rule.pattern.split, keys):
        indices = range(1, len(parts), 2)
        for wildcards in [indices] if rule.is_vector else [[i] for i in indices]:
            sets.setdefault(tuple(None if i in wildcards else p for i, p in enumerate(parts)), []).append(parts)
    for members in (members for members in sets.values() if len(members) >= rule.min_keys):
        differs = [len(set(column)) > 1 for column in zip(*members)]
        name = "".join("\0" if varies else part for part, varies in zip(members[0], differs))
        # An array's bare name already denotes all of its elements in one fit.
        suffix = "mean" if members[0][-2].endswith("]") and differs[-2] else ""
        name = join_key(*(part.strip("._-") for part in re.sub("[._-]?\0", "", name).split("/")))
        labels = tuple(part for parts in members for part, varies in zip(parts, differs) if varies)
        yield f"{name}/{suffix}" if suffix else name, labels, ["".join(parts) for parts in members]


def _is_mergeable(segments: Entries, rule: KeyRule) -> bool | None:
    """Return whether `segments` agree within noise, or None if they have no signal. Two keys decide most cases."""
    for count in sorted({2, min(len(segments), MAX_COMPARED_KEYS)}):
        subset = dict(islice(segments.items(), count))
        try:
            series = concatenate_entries(subset, "", partial(_assign_ids, rule, list(subset)))
        except InputError:
            return False
        rows = series.values
        if series.imaginary is not None and not has_definite_sign(thin_axis(rows)).any():
            rows = series.imaginary
        if not has_definite_sign(thin_axis(rows)).any():
            return None
        if rule.are_sources:
            assert series.ids is not None
            codes = factorize_values(series.ids)[0]
            has_ids = rule.is_named or next(iter(subset.values())).load().ids is not None
            if codes.max() + 1 == len(codes) or not (has_ids or are_means_different(rows, codes)):
                return False
            # Subtract each configuration's mean: shared fluctuations would hide a difference between the sources.
            columns = thin_axis(rows, 32, axis=1).T
            rows = np.array([column - compute_group_means(column, codes)[codes] for column in columns]).T
        if are_means_different(rows, np.repeat(range(count), [entry.shape[0] for entry in subset.values()])):
            return False
    return True


def _assign_ids(rule: KeyRule, keys: list[str], key: str, series: Series) -> Series:
    count = len(series.values)
    if not rule.are_sources:
        return replace(series, chains=np.full(count, keys.index(key)))
    ids = np.arange(count) if series.ids is None else series.ids
    return replace(series, ids=ids, chains=np.zeros(count, int) if series.chains is None else series.chains)


def _merge_entries(segments: Entries, rule: KeyRule) -> LazySeries:
    first = next(iter(segments.values()))
    counts = [entry.shape[0] for entry in segments.values()]
    keys = list(segments)

    def load_series() -> Series:
        note = f"the keys {keys[0]} to {keys[-1]} together"
        series = concatenate_entries(segments, note, partial(_assign_ids, rule, keys))
        if not rule.are_sources:
            return series
        series = average_sources(series)
        assert series.ids is not None and series.chains is not None
        # A configuration that the first key lacks would otherwise come last.
        series = select_samples(series, np.lexsort([series.ids, series.chains]))
        return series if first.load().ids is not None else replace(series, ids=None)

    shape = (max(counts) if rule.are_sources else sum(counts), first.shape[1])
    return LazySeries(shape, load_series, first.description, first.in_memory)
