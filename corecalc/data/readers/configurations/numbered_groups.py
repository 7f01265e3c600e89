"""Stacking of a file's numbered groups or data sets, each of which is one configuration or one time."""

from corecalc.config.layout import Layout
from corecalc.data.readers.configurations import stacking
from corecalc.data.readers.configurations.numbered_names import NameSequence, group_names
from corecalc.data.readers.contents import Entries, join_key
from corecalc.data.readers.heuristics import MIN_SAMPLE_SIZE
from corecalc.data.readers.roles import infer_prefix_role, infer_role


def stack_groups(entries: Entries, layout: Layout) -> Entries:
    """Return `entries` with single rows named like cfg_100/pion or pion/t3 stacked into correlators."""
    by_suffix: dict[str, Entries] = {}
    for key, entry in entries.items():
        # The indices of extra axes are not part of the name.
        suffix = key[key.rfind("[") :] if key.endswith("]") else ""
        by_suffix.setdefault(suffix, {})[key.removesuffix(suffix)] = entry
    replacements: dict[str, Entries] = {}
    merged_keys: set[str] = set()
    for suffix, by_name in by_suffix.items():
        sequences = group_names([name for name, entry in by_name.items() if entry.shape[0] == 1])
        # Several rows under a configuration's name are its sources.
        multi_row = group_names([name for name, entry in by_name.items() if entry.shape[0] > 1])
        sequences += [seq for seq in multi_row if seq.has_sample_prefix and len(seq.ids) >= MIN_SAMPLE_SIZE]
        for sequence in sequences:
            stacked = _stack_sequence(sequence, {member: by_name[member] for member in sequence.members}, layout)
            if stacked and stacking.has_inconsistent_chains(sequence, next(iter(stacked.values()))):
                sequences += sequence.split_by_chain()
            elif stacked:
                renamed = {join_key(_build_key(sequence), name) + suffix: entry for name, entry in stacked.items()}
                replacements[sequence.members[0] + suffix] = renamed
                merged_keys.update(member + suffix for member in sequence.members)
    result: Entries = {}
    for key, entry in entries.items():
        if key in replacements:
            for name, part in replacements[key].items():
                result[name if name not in result and name not in entries else f"{key}…"] = part
        elif key not in merged_keys:
            result[key] = entry
    return result


def _stack_sequence(sequence: NameSequence, segments: Entries, layout: Layout) -> Entries:
    if len(segments) < 2:
        return {}
    has_no_prefix = not sequence.prefix or sequence.prefix.endswith("/")
    could_be_times = has_no_prefix or infer_prefix_role(sequence.prefix) == "time"
    if could_be_times and not layout.files and (times := stacking.stack_times(segments, sequence)):
        return {"": times}
    trajectory_like = len(sequence.ids) >= 8 and max(sequence.ids) >= max(100, 2 * len(sequence.ids))
    are_samples = sequence.has_sample_prefix or trajectory_like or (has_no_prefix and len(sequence.ids) >= 20)
    if not layout.files and (sequence.has_channel_prefix or not are_samples):
        return {}
    note = f"from {len(segments)} data sets in numeric order"
    parts = stacking.split_by_row(segments)
    return {name: stacking.stack_samples(part, sequence.sample_ids, note) for name, part in parts.items()}


def _build_key(sequence: NameSequence) -> str:
    name = sequence.key.replace("/*/", "/").removeprefix("*/").removesuffix("/*")
    if sequence.has_sample_prefix or infer_prefix_role(sequence.prefix) == "time":
        role = "sample" if sequence.has_sample_prefix else "time"
        name = "/".join(part for part in sequence.key.split("/") if not ("*" in part and infer_role(part) == role))
    return join_key(name.replace("*", "").strip("_.-"))
