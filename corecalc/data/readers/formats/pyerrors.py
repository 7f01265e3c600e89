"""pyerrors' JSON, which holds each observable as a mean and its deviation on every configuration."""

import math
from typing import Any

import msgspec
import numpy as np

from corecalc.config.layout import Layout
from corecalc.data.readers.arrays.axes import find_axes, wrap_array
from corecalc.data.readers.contents import UNNAMED_KEY, Contents, Entries, format_preview, make_series, wrap_series
from corecalc.data.readers.error_context import NoNumericDataError
from corecalc.errors import InputError
from corecalc.runtime.arrays import Floats

PYERRORS_NOTE = "pyerrors' means and deviations"


def read_pyerrors(document: dict[str, Any], layout: Layout) -> Contents:
    observables = [item for item in document["obsdata"] if item.get("data")]
    series = [item for item in observables if len(item["value"]) > 1]
    if not series and len(observables) > 1:
        series = [_merge_observables(observables)]
    if not series:
        message = "it holds no list of observables with samples. Export a Corr from pyerrors."
        raise NoNumericDataError("no-numbers", message)
    names = _map_placeholder_paths(document)
    entries: Entries = {}
    for count, item in enumerate(series):
        index = next((i for i, other in enumerate(document["obsdata"]) if other is item), count)
        name = names.get(f"DICTOBS{index}") or _get_tag(item) or (UNNAMED_KEY if len(series) == 1 else f"obs{index}")
        if any(key.partition("[")[0] == name for key in entries):
            name = f"{name}/obs{index}"
        entries |= _build_entries(name, item, layout)
    return Contents(entries, format_preview([f"{key}  {entry.shape}" for key, entry in entries.items()]))


def _merge_observables(items: list[dict[str, Any]]) -> dict[str, Any]:
    """Merge the scalar observables `items`, one per time, into one list observable."""
    rows = [_read_deltas(item) for item in items]
    if any(not np.array_equal(row[:, 0], rows[0][:, 0]) for row in rows):
        raise InputError("unsupported", "the observables are on different configurations. Export them as one Corr.")
    deltas = np.column_stack([rows[0][:, 0], *(row[:, 1] for row in rows)])
    replicas = [{"deltas": part} for part in np.split(deltas, np.cumsum(_get_replica_lengths(items[0]))[:-1])]
    external: dict[str, dict[str, Any]] = {}
    for time, item in enumerate(items):
        for source in item.get("cdata", ()):
            gradient = np.ravel(source["grad"])
            empty = source | {"grad": np.zeros((len(gradient), len(items)))}
            external.setdefault(source["id"], empty)["grad"][:, time] = gradient
    values = [item["value"][0] for item in items]
    return {"value": values, "data": [{"replica": replicas}], "cdata": list(external.values())}


def _read_deltas(item: dict[str, Any]) -> np.ndarray:
    """Return one row (configuration ID, *deviations) per configuration of `item`, with replicas concatenated."""
    if len(item["data"]) > 1:
        message = "an observable depends on several ensembles. Export the correlator of one ensemble."
        raise InputError("unsupported", message)
    return np.concatenate([np.array(replica["deltas"], dtype=float) for replica in item["data"][0]["replica"]])


def _get_replica_lengths(item: dict[str, Any]) -> list[int]:
    return [len(replica["deltas"]) for replica in item["data"][0]["replica"]]


def _compute_external_shifts(source: dict[str, Any]) -> Floats:
    """Return the shifts, shape (modes, values), from the gradient and covariance of the external `source`."""
    gradient = np.array(source["grad"], dtype=float)
    return compute_external_modes(np.reshape(source["cov"], (len(gradient), len(gradient)))) @ gradient


def compute_external_modes(covariance: Floats) -> Floats:
    """Return the shift per sdev of each eigenmode of `covariance`, shape (modes, external quantities)."""
    variances, modes = np.linalg.eigh(covariance)
    return (modes * np.sqrt(np.maximum(variances, 0))).T


def _build_entries(name: str, item: dict[str, Any], layout: Layout) -> Entries:
    deltas = _read_deltas(item)
    means = np.array(item["value"], dtype=float)
    shape = [int(length) for length in item.get("layout", str(len(means))).split(",") if length.strip()]
    if item.get("type") == "Corr" and math.prod(shape[1:]) == 1:
        shape = shape[:1]
    values = (means + deltas[:, 1:]).reshape(-1, *shape)
    # A Corr has time first, but a plain array may have it anywhere.
    sample_layout = msgspec.structs.replace(layout, sample_axis=1)
    time = 1 if item.get("type") == "Corr" or len(shape) == 1 else find_axes(wrap_array(values), sample_layout).time
    values = np.moveaxis(values, time, -1)
    shifts = {
        source["id"]: np.moveaxis(_compute_external_shifts(source).reshape(-1, *shape), time, -1)
        for source in item.get("cdata", ())
    }
    lengths = _get_replica_lengths(item)
    ids, chains = deltas[:, 0].astype(np.int64), np.repeat(np.arange(len(lengths)), lengths)
    entries = {}
    for index in np.ndindex(*values.shape[1:-1]):
        external = {source: shift[:, *index] for source, shift in shifts.items()}
        series = make_series(values[:, *index], [PYERRORS_NOTE], ids=ids, chains=chains, external=external)
        entries[name + (f"[{','.join(map(str, index))}]" if index else "")] = wrap_series(series)
    return entries


def _get_tag(item: dict[str, Any]) -> str | None:
    tag = item.get("tag")
    tag = tag.get("tag") if isinstance(tag, dict) else tag
    if item.get("type") == "Corr" and isinstance(tag, list) and tag and tag[-1] not in (None, "None"):
        return str(tag[-1])
    return None


def _map_placeholder_paths(document: dict[str, Any]) -> dict[str, str]:
    """Return the path of each placeholder in `document`, which pyerrors writes for a dictionary of observables."""
    description = document.get("description")
    pending = [("", description.get("OBSDICT"))] if isinstance(description, dict) else []
    names = {}
    while pending:
        path, node = pending.pop()
        if isinstance(node, str):
            names[node] = path.lstrip("/")
        elif isinstance(node, dict | list):
            children = node.items() if isinstance(node, dict) else enumerate(node)
            pending += [(f"{path}/{name}", child) for name, child in children]
    return names
