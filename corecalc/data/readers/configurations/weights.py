"""Reweighting factors stored beside the correlators, in an array, tag or file with a weight-like name."""

from functools import partial

import numpy as np

from corecalc.config.layout import Layout
from corecalc.data.readers.contents import Entries, LazySeries, with_note
from corecalc.data.readers.dataset import Series
from corecalc.data.readers.roles import infer_role
from corecalc.errors import Fix, InputError
from corecalc.runtime.arrays import Floats


def with_weights(entries: Entries, layout: Layout) -> Entries:
    """Attach each weight list in `entries` to the correlators of its length in or below its group, and drop its key."""
    weight_lists = {key: entry for key, entry in entries.items() if 1 in entry.shape and is_weight_key(key)}
    if not weight_lists:
        return entries
    result, used = dict(entries), set()
    for key, entry in entries.items():
        in_scope = [name for name in weight_lists if key not in weight_lists and key.startswith(_get_group_path(name))]
        matching = [name for name in in_scope if max(weight_lists[name].shape) == entry.shape[0] > 1]
        used.update(matching)
        if matching and layout.weight_column != 0:
            deepest = max(map(_get_group_path, matching), key=len)
            nearest = {name: weight_lists[name] for name in matching if _get_group_path(name) == deepest}
            result[key] = entry._replace(load=partial(_load_with_weights, entry, nearest))
    return {key: entry for key, entry in result.items() if key not in used}


def is_weight_key(key: str) -> bool:
    return infer_role(key.rpartition("/")[2]) == "weight"


def validate_weights(weights: Floats, location: str) -> Floats:
    if len(missing := np.flatnonzero(~np.isfinite(weights))):
        remedy = t"Complete it, or set {Fix('layout.weight_column', 0)}."
        raise InputError("bad-weights", t"sample {missing[0] + 1} has no weight in {location}. {remedy}")
    return weights


def _get_group_path(key: str) -> str:
    return key[: key.rfind("/") + 1]


def _load_with_weights(correlator: LazySeries, weight_lists: Entries) -> Series:
    (name, weights), *others = weight_lists.items()
    if others:
        remedy = t"Keep only their product, or set {Fix('layout.weight_column', 0)}."
        raise InputError("ambiguous-layout", t"{name} and {others[0][0]} could both be the weights. {remedy}")
    series = correlator.load()
    return with_note(series, f"weights from {name}", weights=validate_weights(weights.load().values.ravel(), name))
