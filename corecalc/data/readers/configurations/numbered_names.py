"""Grouping of names that differ only in numbers, and detection of the configuration number among those."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from corecalc.data.readers.heuristics import MAX_LATTICE_EXTENT, are_trajectory_ids
from corecalc.data.readers.roles import infer_prefix_role


class NameSequence(NamedTuple):
    key: str  # The name with * for the numbers that index samples.
    members: list[str]
    ids: list[int]  # Empty for a name without siblings.
    prefix: str = ""  # The text before the configuration number.
    chains: tuple[int, ...] = ()  # The zero-based replica index of each member, if the names have replica numbers.

    @property
    def sample_ids(self) -> dict[str, tuple[int, int]]:
        return dict(zip(self.members, zip(self.chains or [0] * len(self.ids), self.ids)))

    @property
    def has_channel_prefix(self) -> bool:
        """Whether `prefix` names a momentum, a source or similar, and `ids` are small enough for one."""
        is_channel = _is_non_sample_prefix(self.prefix) and infer_prefix_role(self.prefix) in ("channel", "time")
        return is_channel and max(self.ids) < MAX_LATTICE_EXTENT

    def split_by_chain(self) -> list[NameSequence]:
        names = [[name for name, chain in zip(self.members, self.chains) if chain == i] for i in set(self.chains)]
        return [sequence for members in names for sequence in group_names(members)]

    @property
    def has_sample_prefix(self) -> bool:
        return infer_prefix_role(self.prefix) == "sample" and bool(re.search(r"[^\W\d_][\W_]?$", self.prefix))


def group_names(names: Sequence[str]) -> list[NameSequence]:
    patterns: dict[tuple[str, ...], list[list[str]]] = {}
    for name in names:
        parts = re.split(r"([0-9]{1,18})", name)
        patterns.setdefault(tuple(parts[::2]), []).append(parts)
    return [sequence for members in patterns.values() for sequence in _split_sequences(members)]


def _split_sequences(members: list[list[str]]) -> list[NameSequence]:
    first = members[0]

    def count_distinct(*fields: int) -> int:
        return len({tuple(parts[i] for i in fields) for parts in members})

    varying = [i for i in range(1, len(first), 2) if count_distinct(i) > 1]
    if not varying:
        return [NameSequence("".join(first), ["".join(first)], [])]
    roles = {i: infer_prefix_role(first[i - 1]) for i in varying}

    def rank_field(i: int) -> tuple[bool, bool, bool, int, int]:
        """Rank field `i` by name and spacing before count: there may be more sources than configurations."""
        trajectories = roles[i] != "channel" and are_trajectory_ids(np.array([int(parts[i]) for parts in members]))
        return roles[i] == "sample", trajectories, not _is_non_sample_prefix(first[i - 1]), count_distinct(i), i

    id_field = max(varying, key=rank_field)
    id_count = count_distinct(id_field)
    replicas = [i for i in varying if i != id_field and roles[i] == "replica"]
    others = [i for i in varying if i != id_field and i not in replicas]
    # A field that takes all its values on each configuration, such as a momentum, distinguishes correlators.
    channels = [i for i in others if id_count < count_distinct(id_field, i) >= 0.6 * id_count * count_distinct(i)]
    groups: dict[str, list[list[str]]] = {}
    for parts in sorted(members, key=lambda parts: [int(parts[i]) for i in [*replicas, id_field]]):
        key = "".join("*" if i in varying and i not in channels else part for i, part in enumerate(parts))
        groups.setdefault(key, []).append(parts)
    sequences = []
    for key, group in groups.items():
        seen: dict[tuple[str, ...], int] = {}
        chains = tuple(seen.setdefault(tuple(parts[i] for i in replicas), len(seen)) for parts in group)
        names, ids = ["".join(parts) for parts in group], [int(parts[id_field]) for parts in group]
        sequences.append(NameSequence(key, names, ids, first[id_field - 1], chains))
    return sequences


def _is_non_sample_prefix(prefix: str) -> bool:
    """Return whether `prefix` ends in the name of a source, a coordinate, a channel or a replica."""
    if not (match := re.search(r"([^\W\d_]+)[_=-]?$", prefix)):
        return False
    return match[1] in ("s", "y", "z") or infer_prefix_role(match[1]) in ("time", "channel", "replica")
