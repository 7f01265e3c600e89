"""Reading of multiple files, each of which is either one configuration or a separate ensemble."""

import re
from collections import Counter
from itertools import takewhile

import numpy as np

from corecalc.config.layout import Layout
from corecalc.data.readers import heuristics, limits
from corecalc.data.readers.configurations import stacking
from corecalc.data.readers.configurations.numbered_names import NameSequence, group_names
from corecalc.data.readers.contents import Contents, Entries, format_preview, join_key
from corecalc.data.readers.error_context import NoNumericDataError, locate_errors
from corecalc.data.readers.files import File
from corecalc.data.readers.formats.detection import read_file
from corecalc.data.readers.heuristics import LARGE_SAMPLE_SIZE, MAX_LATTICE_EXTENT, are_rows_similar, are_trajectory_ids
from corecalc.errors import Fix, InputError
from corecalc.runtime.arrays import Floats
from corecalc.runtime.progress import track_items


def read_multiple_files(files: list[File], layout: Layout) -> Contents:
    by_name = {file.name: file for file in files}
    if len(by_name) < len(files):
        duplicate = Counter(file.name for file in files).most_common(1)[0][0]
        raise InputError("name-conflict", f"two files are named {duplicate}. Rename one of them.")
    sequences = group_names(list(by_name))
    if all(len(sequence.members) == 1 for sequence in sequences):
        sequences = [NameSequence("*", list(by_name), [])]
    parts: dict[str, Entries] = {}
    for sequence in sequences:
        members = [by_name[name] for name in sequence.members]
        if stacked := _stack_configurations(sequence, members, layout):
            if stacking.has_inconsistent_chains(sequence, max(stacked.values(), key=lambda entry: entry.shape[1])):
                sequences += sequence.split_by_chain()
            else:
                parts[sequence.key] = stacked
            continue
        for file in members:
            if contents := _read_if_data(file, layout, required=bool(sequence.ids)):
                parts[file.name] = contents.entries
    if not parts:
        raise InputError("no-data", "none of the files holds a table of numbers. Choose files with correlators.")
    entries = {
        join_key(prefix, key): entry
        for prefix, part in zip(_shorten_names(list(parts)), parts.values())
        for key, entry in part.items()
    }
    limits.check_count(len(entries), limits.MAX_KEYS, "correlators")
    return Contents(entries, format_preview(list(by_name)))


def _read_if_data(file: File, layout: Layout, required: bool) -> Contents | None:
    try:
        return read_file(file, layout)
    except InputError as error:
        if required or not isinstance(error.__cause__, NoNumericDataError):
            raise
        return None


def _stack_configurations(sequence: NameSequence, files: list[File], layout: Layout) -> Entries | None:
    if len(files) == 1 or layout.files == "correlators":
        return None
    explicit = layout.files == "configurations" or sequence.has_sample_prefix
    if not explicit and not _could_be_one_configuration(sequence, files, layout):
        return None
    contents = {f.name: read_file(f, layout, one_configuration=True).entries for f in track_items("Files", files)}
    by_key, file_names = _group_by_common_key(contents)
    main = max(by_key.values(), key=lambda segments: (next(iter(segments.values())).shape[1], len(segments)))
    if not explicit:
        if len(main) == len(sequence.ids) and stacking.stack_times(main, sequence):
            complete = {key: segments for key, segments in by_key.items() if len(segments) == len(main)}
            return {key: entry for key, part in complete.items() if (entry := stacking.stack_times(part, sequence))}
        if not _are_configurations(sequence, main):
            return None
    sample_ids = {} if _has_multiple_configurations(sequence, main) else sequence.sample_ids
    sample_ids = {segment: sample_ids[name] for segment, name in file_names.items() if name in sample_ids}
    entries: Entries = {}
    for key, segments in by_key.items():
        for name, part in (stacking.split_by_row(segments) if sample_ids else {"": segments}).items():
            note = f"from {len({file_names[segment] for segment in part})} files in numeric order"
            entries[join_key(key, name)] = stacking.stack_samples(part, sample_ids, note)
    return entries


def _has_multiple_configurations(sequence: NameSequence, segments: Entries) -> bool:
    """Return whether each of `segments` has several configurations: distinct IDs, or no fewer rows than files."""
    first, *others = segments.values()
    if first.shape[0] == 1 or not others:
        return False
    ids, next_ids = first.load().ids, others[0].load().ids
    if ids is not None and next_ids is not None and not np.intersect1d(ids, next_ids).size:
        return True
    has_many_rows = first.shape[0] >= len(segments)
    return has_many_rows and not (sequence.has_sample_prefix or are_trajectory_ids(np.array(sequence.ids)))


def _could_be_one_configuration(sequence: NameSequence, files: list[File], layout: Layout) -> bool:
    if (first := _read_if_data(files[0], layout, required=bool(sequence.ids))) is None:
        return False
    key, entry = max(first.entries.items(), key=lambda item: item[1].shape[1])
    if entry.shape[0] >= (len(files) if sequence.ids else 2):
        if entry.shape[0] > MAX_LATTICE_EXTENT or not are_trajectory_ids(np.array(sequence.ids)):
            return False
        segments = {file.name: read_file(file, layout).entries.get(key, entry) for file in files[:LARGE_SAMPLE_SIZE]}
        return _are_rows_sources(segments)
    with locate_errors(files[0].name):
        if not _has_trajectory_like_ids(sequence) and entry.load().errors is not None:
            return False
    return bool(sequence.ids) or all(_read_if_data(file, layout, required=False) for file in files)


def _are_rows_sources(segments: Entries) -> bool:
    """Return whether multi-row `segments` named by trajectory ID are configurations rather than separate ensembles."""
    rows, ids = stacking.compute_median_rows(segments), next(iter(segments.values())).load().ids
    return are_rows_similar(rows) and not _has_monotonic_rows(rows) and (ids is None or not are_trajectory_ids(ids))


def _has_monotonic_rows(rows: Floats) -> bool:
    return heuristics.is_monotonic(heuristics.compute_row_magnitudes(rows))


def _has_trajectory_like_ids(sequence: NameSequence) -> bool:
    return len(sequence.ids) >= LARGE_SAMPLE_SIZE or max(sequence.ids, default=0) >= 2 * len(sequence.ids) > 8


def _group_by_common_key(contents: dict[str, Entries]) -> tuple[dict[str, Entries], dict[str, str]]:
    """Return the segments of each key in `contents`, and the file name of each segment.

    Numbers in a key that vary between files, such as configuration IDs or source positions, are replaced by "*".
    """
    file_counts = Counter(key for entries in contents.values() for key in entries)
    parts = {key: re.split(r"([0-9]+)", key) for key in file_counts if 2 * file_counts[key] <= len(contents)}
    seen: dict[tuple[tuple[str, ...], int], dict[str, set[str]]] = {}
    for name, entries in contents.items():
        for key in filter(parts.__contains__, entries):
            for i in range(1, len(parts[key]), 2):
                seen.setdefault((tuple(parts[key][::2]), i), {}).setdefault(name, set()).add(parts[key][i])
    varying = {field for field, by_file in seen.items() if len(set(map(frozenset, by_file.values()))) > 1}
    by_key: dict[str, Entries] = {}
    file_names = {}
    for name, entries in contents.items():
        count = Counter[str]()
        for key, entry in entries.items():
            if tokens := parts.get(key):
                key = "".join("*" if (tuple(tokens[::2]), i) in varying else part for i, part in enumerate(tokens))
            count[key] += 1
            segment = name if count[key] == 1 else f"{name}, source {count[key]}"
            file_names[segment] = name
            by_key.setdefault(key, {})[segment] = entry
            if count[key] > 1:
                by_key.setdefault(f"{key}#{count[key]}", {})[segment] = entry
    return by_key, file_names


def _are_configurations(sequence: NameSequence, segments: Entries) -> bool:
    single_row = all(entry.shape[0] == 1 for entry in segments.values())
    if 2 * len(segments) <= len(sequence.members) or (not sequence.ids and (not single_row or len(segments) < 4)):
        return False
    if single_row and are_trajectory_ids(np.array(sequence.ids)):
        return True
    rows = stacking.compute_median_rows(segments)
    if len(rows) < min(len(segments), LARGE_SAMPLE_SIZE) * 0.7:
        return single_row and _has_trajectory_like_ids(sequence)
    is_parameter = bool(sequence.ids) and (sequence.has_channel_prefix or _has_monotonic_rows(rows))
    if not is_parameter and (are_rows_similar(rows) or (single_row and _has_trajectory_like_ids(sequence))):
        return True
    if single_row and sequence.ids and len(segments) > 4:
        cause = f"the files {sequence.key} could be configurations, or correlators of one configuration."
        remedy = t"Set {Fix('layout.files', 'configurations')} or {Fix('layout.files', 'correlators')}."
        raise InputError("ambiguous-layout", t"{cause} {remedy}")
    return False


def _shorten_names(names: list[str]) -> list[str]:
    """Strip the common directory, the configuration wildcard and the extension from `names`, if they stay unique."""
    if len(names) == 1:
        return [""]
    directories = zip(*(name.split("/")[:-1] for name in names))
    common_depth = len(list(takewhile(lambda level: len(set(level)) == 1, directories)))
    full = [name.split("/", common_depth)[-1] for name in names]
    short = [re.sub(r"[._-]?\*", "", re.sub(r"\.[A-Za-z]\w{0,4}$", "", name)).strip("/._-") for name in full]
    return short if len(set(short)) == len(short) and all(short) else full
