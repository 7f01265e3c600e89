"""Assembly of one correlator from per-configuration or per-time segments."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import islice

import numpy as np

from corecalc.data.readers import contents, heuristics, limits
from corecalc.data.readers.configurations.numbered_names import NameSequence
from corecalc.data.readers.configurations.samples import average_sources
from corecalc.data.readers.contents import PER_SAMPLE_FIELDS, Entries, LazySeries, NumericArray
from corecalc.data.readers.dataset import Series
from corecalc.data.readers.error_context import locate_errors
from corecalc.data.readers.heuristics import LARGE_SAMPLE_SIZE, TREND_THRESHOLD
from corecalc.data.readers.roles import infer_prefix_role
from corecalc.errors import Fix, InputError

SampleIds = Mapping[str, tuple[int, int]]  # Segment name -> (chain, configuration).


def concatenate_entries(segments: Entries, note: str, assign_ids: Callable[[str, Series], Series]) -> Series:
    """Concatenate the rows of `segments`, keyed by file or data set name, after applying `assign_ids` to each."""
    times = _find_common_time_count(segments)
    limits.check_shape(sum(entry.shape[0] for entry in segments.values()), times)
    first_name = next(iter(segments))
    loaded: list[Series] = []
    for name, entry in segments.items():
        with locate_errors(name):
            if entry.shape[1] != times:
                message = f"it has {entry.shape[1]} times, the others {times}. Complete or remove it."
                raise InputError("bad-times", message)
            loaded.append(assign_ids(name, entry.load()))
            if not np.array_equal(np.asarray(loaded[-1].times), np.asarray(loaded[0].times)):
                raise InputError("bad-times", f"its times differ from those of {first_name}. Correct or remove it.")
            if (loaded[-1].weights is None) != (loaded[0].weights is None):
                fix = Fix("layout.weight_column", 0)
                raise InputError("bad-weights", t"either it or {first_name} has weights, but not both. Set {fix}.")
    first = max(loaded, key=lambda series: series.imaginary is not None)
    if first.imaginary is not None:
        loaded = [replace(s, imaginary=np.zeros_like(s.values)) if s.imaginary is None else s for s in loaded]
    parts = {name: [getattr(series, name) for series in loaded] for name in PER_SAMPLE_FIELDS}
    fields = {name: None if any(p is None for p in part) else np.concatenate(part) for name, part in parts.items()}
    return contents.with_note(replace(first, summary=note, errors=None), first.summary, **fields)


def stack_samples(segments: Entries, sample_ids: SampleIds, note: str) -> LazySeries:
    """Stack `segments` as samples, averaging sources. If `sample_ids` is empty, every row is one sample."""

    def assign_ids(name: str, series: Series) -> Series:
        if not sample_ids:
            return series
        chain, configuration = (np.full(len(series.values), number) for number in sample_ids[name])
        return replace(series, chains=chain, ids=configuration)

    def load_series() -> Series:
        series = concatenate_entries(segments, note, assign_ids)
        return average_sources(series) if sample_ids else series

    samples = len({sample_ids[name] for name in segments}) if sample_ids else sum(e.shape[0] for e in segments.values())
    description = next(iter(segments.values())).description
    return LazySeries((samples, _find_common_time_count(segments)), load_series, description)


def split_by_row(segments: Entries) -> dict[str, Entries]:
    """Split `segments` into one correlator per row if the rows differ beyond noise. Otherwise they are sources."""
    shapes = {entry.shape for entry in segments.values()}
    count = max(shapes)[0]
    if len(shapes) > 1 or count == 1:
        return {"": segments}
    subset = dict(islice(segments.items(), LARGE_SAMPLE_SIZE))
    rows = concatenate_entries(subset, "", lambda _, series: series).values.reshape(len(subset), count, -1)
    deviations = np.concatenate(rows - rows.mean(axis=1, keepdims=True))
    if not heuristics.are_means_different(deviations, np.tile(range(count), len(subset))):
        return {"": segments}

    def select_row(entry: LazySeries, i: int) -> LazySeries:
        row = slice(i, i + 1)
        return entry._replace(shape=(1, entry.shape[1]), load=lambda: contents.select_samples(entry.load(), row))

    return {f"block{i + 1}": {name: select_row(entry, i) for name, entry in segments.items()} for i in range(count)}


def _find_common_time_count(segments: Entries) -> int:
    return Counter(entry.shape[1] for entry in segments.values()).most_common(1)[0][0]


def has_inconsistent_chains(sequence: NameSequence, stacked: LazySeries) -> bool:
    """Return whether the chains of `stacked` are different correlators, as for the r of a Wilson loop."""
    if len(set(sequence.chains)) < 2:
        return False
    series = stacked.load()
    if series.chains is None:
        return False
    return heuristics.are_groups_separated(heuristics.compute_row_magnitudes(series.values), series.chains)


def compute_median_rows(segments: Entries) -> NumericArray:
    """Return the median row of each of the first `segments` that has the most common time count."""
    times, rows = _find_common_time_count(segments), []
    for name, entry in islice(segments.items(), LARGE_SAMPLE_SIZE):
        if entry.shape[1] == times:
            with locate_errors(name):
                rows.append(heuristics.compute_median(entry.load().values.T))
    return np.array(rows)


def stack_times(segments: Entries, sequence: NameSequence) -> LazySeries | None:
    """Stack `segments` as times if each is a trendless row of samples and their magnitudes trend, else return None."""
    first = next(iter(segments.values()))
    role = infer_prefix_role(sequence.prefix)
    could_be_times = role in ("time", None) and len(set(sequence.ids)) == len(segments) > 2
    are_single_rows = all(entry.shape == (1, first.shape[1]) for entry in segments.values())
    if not (could_be_times and are_single_rows) or np.ptp(sequence.ids) >= 2 * len(segments):
        return None
    if heuristics.compute_axis_trend(compute_median_rows(dict(islice(segments.items(), 2))), 1) > TREND_THRESHOLD:
        return None
    rows = compute_median_rows(segments)
    if role != "time":
        min_trend = max(TREND_THRESHOLD, 4 * heuristics.compute_axis_trend(rows, 1))
        if heuristics.compute_axis_trend(rows, 0) < min_trend:
            return None

    def load_series() -> Series:
        series = concatenate_entries(segments, "", lambda _, segment: segment)
        limits.check_shape(*series.values.T.shape)
        values = np.ascontiguousarray(series.values.T)
        times = np.array(sequence.ids, float)
        imaginary = None if series.imaginary is None else np.ascontiguousarray(series.imaginary.T)
        return Series(values, f"a time from each of {sequence.key}", times=times, imaginary=imaginary)

    return LazySeries((first.shape[1], len(segments)), load_series, first.description)
