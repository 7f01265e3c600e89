"""Classification of row labels into sample labels and channel labels."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from corecalc.config.layout import Layout
from corecalc.data.readers import heuristics, limits
from corecalc.data.readers.contents import NumericArray, join_key
from corecalc.data.readers.heuristics import LARGE_SAMPLE_SIZE, MIN_SAMPLE_SIZE
from corecalc.data.readers.roles import CONFIGURATION_PATTERN, infer_prefix_role, infer_role
from corecalc.data.readers.tables import table
from corecalc.data.readers.tables.table import RowLabel
from corecalc.errors import InputError, Setting
from corecalc.runtime.arrays import Floats, Ints

MAX_PARAMETER_LEVELS = 60  # A longer monotonic sequence is more likely a chain that has not thermalised.


class LabelStatistics(NamedTuple):
    """Statistics of the values, used to classify labels."""

    times: Ints  # The time code of each row; all zero in a wide table.
    compute_magnitudes: Callable[[], Floats]  # The log magnitude of each row, without its time dependence.
    get_first_samples: Callable[[RowLabel], NumericArray]  # The first sample of each level, as levels × times.

    def is_separated_by(self, label: RowLabel) -> bool:
        return heuristics.are_groups_separated(self.compute_magnitudes(), label.codes)


class Grouping(NamedTuple):
    samples: list[RowLabel]  # All labels that distinguish the rows of one correlator, including sources and chains.
    channels: list[RowLabel]
    counter: RowLabel | None = None  # The label that numbers the configurations.

    def group_by_key(self, size: int) -> dict[str, Ints]:
        """Return the indices of each correlator's rows among `size` rows, by key."""
        varying = [label.codes for label in self.channels if len(label) > 1]
        codes = table.combine_codes(varying, 1)
        limits.check_count(int(codes.max()) + 1, limits.MAX_KEYS, "correlators")
        row_groups = table.group_indices(codes) if varying else [np.arange(size, dtype=np.int32)]
        return {join_key(*(label.format_key(rows[0]) for label in self.channels)): rows for rows in row_groups}

    def get_ids(self, rows: Ints) -> Ints | None:
        if self.counter is None or (numbers := self.counter.ids) is None:
            return None
        return numbers[self.counter.codes[rows]]

    def get_chains(self, rows: Ints) -> Ints | None:
        codes = [label.codes[rows] for label in self.samples if self._classify_label(label) == "chain"]
        return table.combine_codes(codes, len(rows)) if codes else None

    def format_notes(self) -> list[str]:
        notes = [f"{label.location} is the {self._classify_label(label)}" for label in self.samples]
        notes += [f"{label.location} is the channel" for label in self.channels if len(label) > 1]
        return list(dict.fromkeys(notes))

    def _classify_label(self, label: RowLabel) -> str:
        if _infer_label_role(label) == "replica" and (self.counter is None or len(label) < len(self.counter)):
            return "chain"
        return "source" if self.counter is not None and len(label) != len(self.counter) else "sample"


def group_rows(labels: list[RowLabel], statistics: LabelStatistics, layout: Layout, no_samples: bool) -> Grouping:
    """Classify `labels`. With `no_samples`, the samples are known to be in other files or across columns."""

    def select_labels(*columns: int | None) -> list[RowLabel]:
        return [label for label in labels if label.column is not None and label.column + 1 in columns]

    channels = select_labels(*layout.channel_columns or ())
    samples = select_labels(layout.sample_column)
    rest = [label for label in labels if len(label) > 1 and label not in channels + samples]
    if layout.sample_column is None:
        samples = [label for label in rest if _infer_label_role(label) == "sample"]
        if not samples and not no_samples:
            samples = _infer_samples(rest, channels, statistics)
    rest = [label for label in rest if label not in samples]
    counter = _find_counter(samples, rest)
    if layout.channel_columns is not None:
        columns = [label for label in rest if label.column is not None]
        titles = [label for label in rest if label.column is None and label.numbers is None]
        return Grouping(samples + columns, channels + titles, counter)

    sample = table.combine_codes([label.codes for label in samples], 1) if samples else None
    samples_known = bool(samples)
    for label in sorted(rest, key=lambda label: not label.is_text):
        is_channel = _is_channel(label, sample, statistics, no_samples)
        if is_channel or (not samples_known and _is_parameter(label, rest, statistics)):
            if _is_refinement(label, channels):
                channels.append(label)
        elif (
            _is_refinement(label, samples)
            or _infer_label_role(label) == "replica"
            or (len(label) == len(samples[0]) and not label.is_text)
        ):
            samples.append(label)
    if not any(label.is_text for label in channels):  # A constant tag still names the key.
        channels += [label for label in labels if label.is_text and len(label) == 1][-1:]
    return Grouping(samples, sorted(channels, key=labels.index), counter)


def _find_counter(samples: list[RowLabel], rest: list[RowLabel]) -> RowLabel | None:
    """Return the trajectory label of `samples` and `rest`: of equivalent numberings, that with the largest numbers."""
    if not samples:
        return None
    first = max(samples, key=lambda label: (bool(re.search(CONFIGURATION_PATTERN, label.name.lower())), len(label)))
    peers = [label for label in samples + rest if len(label) == len(first)]
    integral = [label for label in peers if label.numbers is not None and table.is_integer_valued(label.numbers)]
    equal = [label for label in integral if label is first or np.array_equal(label.codes, first.codes)]
    return max(equal, key=lambda label: np.max(np.asarray(label.numbers)), default=first)


def _is_refinement(label: RowLabel, others: list[RowLabel]) -> bool:
    codes = [other.codes for other in others]
    return not others or table.count_distinct(label.codes, *codes) > table.count_distinct(*codes)


def _infer_label_role(label: RowLabel) -> str | None:
    if isinstance(label.levels, list) and label.numbers is not None and not infer_role(label.name):
        return infer_prefix_role(label.levels[0].rstrip("0123456789"))
    return infer_role(label.name)


def _infer_samples(labels: list[RowLabel], channels: list[RowLabel], statistics: LabelStatistics) -> list[RowLabel]:
    """Return the label in `labels` with the most levels that agree in value, or [] if rows repeat more often."""
    if not labels:
        return []
    repeats = _count_max_repeats([statistics.times, *(label.codes for label in labels + channels)])
    candidates = [label for label in sorted(labels, key=len, reverse=True) if _infer_label_role(label) != "channel"]
    candidates = [label for label in candidates if not _is_parameter(label, labels, statistics)]
    # A configuration may have more sources than the ensemble has configurations.
    trajectories = [
        label for label in candidates if label.numbers is not None and heuristics.are_trajectory_ids(label.numbers)
    ]
    if trajectories and heuristics.are_rows_similar(statistics.get_first_samples(trajectories[0])):
        return trajectories[:1]
    outer = [label for label in candidates if label.column is not None and np.all(label.codes[1:] >= label.codes[:-1])]
    candidates = [label for label in candidates if len(label) > repeats and _is_plausible_counter(label, repeats)]
    similar = [label for label in candidates if heuristics.are_rows_similar(statistics.get_first_samples(label))]
    noisy = [label for label in candidates if len(label) >= LARGE_SAMPLE_SIZE or _has_trajectory_like_ids(label)]
    best = (similar or (noisy if repeats == 1 else []))[:1]
    for label in outer if best and best[0] not in outer and best[0].column is not None else []:
        if heuristics.is_plausible_sample_axis(statistics.get_first_samples(label), len(label), len(best[0])):
            message = t"{label.location} and {best[0].location} could both number the configurations."
            raise InputError("ambiguous-layout", t"{message} Set {Setting('layout.sample_column')} to one of them.")
    return best


def _is_parameter(label: RowLabel, labels: list[RowLabel], statistics: LabelStatistics) -> bool:
    """Return whether `label` is a momentum, distance or index, whose correlators can be as similar as samples."""
    if label.numbers is None:
        return False
    if label.numbers.min() < 0:
        return True
    if len(label) > MAX_PARAMETER_LEVELS or heuristics.are_trajectory_ids(label.numbers):
        return False
    if len(label) < MIN_SAMPLE_SIZE and len(labels) > 1:
        # Momentum components and matrix indices share a few values, or have unequal counts.
        peers = [other for other in labels if other.numbers is not None and set(other.numbers) == set(label.numbers)]
        uneven = np.count_nonzero(label.counts < label.counts.max()) > 1
        is_component = any(_is_refinement(peer, [label]) for peer in peers) or uneven
        if is_component and _count_max_repeats([statistics.times, *(other.codes for other in labels)]) == 1:
            return True
    means = heuristics.compute_group_means(statistics.compute_magnitudes(), label.codes, len(label))
    return heuristics.is_monotonic(means[np.argsort(label.numbers)])


def _count_max_repeats(codes: list[Ints]) -> int:
    """Return the count of the most frequent combination of `codes`."""
    if len(codes) == 2 and table.is_grid(*codes):
        return 1
    return int(np.bincount(table.combine_codes(codes, 1)).max())


def _is_plausible_counter(label: RowLabel, repeats: int) -> bool:
    if not label.is_text:
        return len(label) > 2 or _has_trajectory_like_ids(label)
    return repeats == 1 and len(label) >= (3 if label.numbers is not None else 8)


def _has_trajectory_like_ids(label: RowLabel) -> bool:
    return label.numbers is not None and bool(label.numbers.min() >= 50)


def _is_channel(label: RowLabel, sample: Ints | None, statistics: LabelStatistics, no_samples: bool) -> bool:
    if _infer_label_role(label) == "replica":  # May be the r of a Wilson loop. Replicas have several similar samples.
        single_sample = sample is None and table.count_distinct(statistics.times, label.codes) == len(label.codes)
        return no_samples or single_sample or statistics.is_separated_by(label)
    if label.is_text and label.column is not None and (sample is None or 2 * len(label) <= sample.max() + 1):
        return True
    if sample is None:
        # A source position drawn at random for each sample has many levels with unequal counts.
        scattered = len(label) > 3 and np.count_nonzero(np.diff(label.codes)) > 2 * len(label)
        uneven = label.counts.max() > 1.3 * label.counts.min()
        return no_samples or not (scattered and uneven) or statistics.is_separated_by(label)
    count = int(sample.max()) + 1
    pairs = table.count_distinct(sample, label.codes)
    if pairs > count and 2 * pairs >= count * len(label):
        return True
    if 3 * len(label) > count:
        return False
    is_source_position = "src" in label.name.lower() or "source" in label.name.lower()
    return (_infer_label_role(label) == "channel" and not is_source_position) or statistics.is_separated_by(label)
