"""Conversion of gvars and pyerrors objects to series, without importing pyerrors."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from corecalc.data.readers.contents import UNNAMED_KEY, Entries, LazySeries, make_series, wrap_series
from corecalc.data.readers.dataset import Series
from corecalc.data.readers.error_context import locate_errors
from corecalc.data.readers.formats.pyerrors import PYERRORS_NOTE, compute_external_modes
from corecalc.errors import InputError
from corecalc.runtime import gvars
from corecalc.runtime.arrays import Floats, Variables


def _is_pyerrors_instance(value: Any, class_name: str) -> bool:
    return any(base.__name__ == class_name and base.__module__.startswith("pyerrors") for base in type(value).__mro__)


def is_gvar_or_obs(value: Any) -> bool:
    return gvars.is_gvar(value) or _is_pyerrors_instance(value, "Obs")


def _to_object_array(data: Any) -> Variables | None:
    """Return `data` as an object array with time first and None for missing times, or None for plain numbers."""
    if _is_pyerrors_instance(data, "Corr"):
        objects = np.full((data.T, data.N, data.N), None)
        for time, content in enumerate(data.content):
            objects[time] = None if content is None else np.reshape(content, (data.N, data.N))
        data = objects if data.N > 1 else objects[:, 0, 0]
    first = data
    while isinstance(first, list | tuple) or (isinstance(first, np.ndarray) and first.dtype.hasobject):
        first = next((item for item in getattr(first, "flat", first) if item is not None), None)
    if _is_pyerrors_instance(first, "CObs"):
        raise InputError("unsupported", "it is complex (CObs). Pass its real or its imaginary part.")
    if not is_gvar_or_obs(first):
        return None
    objects = np.array(data, object)
    if objects.ndim not in (1, 3):
        message = "give one gvar or Obs for each time, or an array of times × sources × sinks, or a dict."
        raise InputError("unsupported", message)
    has_same_type = gvars.is_gvar if gvars.is_gvar(first) else partial(_is_pyerrors_instance, class_name="Obs")
    if not all(item is None or has_same_type(item) for item in objects.flat):
        message = f"only some of its values are of the type {type(first).__name__}. Convert the others."
        raise InputError("unsupported", message)
    return objects


def _convert_gvars(objects: Variables, times: Floats | None) -> Series:
    mean, covariance = gvars.get_moments(objects)
    return make_series(mean[None], ["gvars"], errors=covariance, times=times, objects=objects)


def _compute_deviations(obs: Any, replicas: list[str]) -> Floats:
    """Return the deviations of `obs` from its overall mean. pyerrors stores them relative to each replica's mean."""
    deviations = np.concatenate([obs.deltas[name] + obs.r_values[name] for name in replicas])
    return deviations - deviations.mean()


def _compute_external_shifts(objects: Variables) -> dict[str, Floats]:
    """Return the errors of `objects` that come from no Markov chain, in the format of `Series.external`."""
    shifts: dict[str, Floats] = {}
    for time, obs in enumerate(objects):
        for name, source in obs.covobs.items():
            shift = compute_external_modes(source.cov) @ np.ravel(source.grad)
            shifts.setdefault(name, np.zeros((len(shift), len(objects))))[:, time] = shift
    return shifts


def _convert_obs(objects: Variables, times: Floats | None, chains: tuple[str, ...]) -> Series:
    first, replicas = objects[0], sorted(objects[0].deltas)
    if len({name.partition("|")[0] for obs in objects for name in obs.deltas}) != 1:
        message = "its observables must have samples from exactly one ensemble. Pass one ensemble."
        raise InputError("unsupported", message)
    for obs in objects:
        if sorted(obs.deltas) != replicas or not all(np.array_equal(obs.idl[r], first.idl[r]) for r in replicas):
            message = "its observables are on different configurations. Keep only the common ones."
            raise InputError("unsupported", message)
    return make_series(
        np.column_stack([obs.value + _compute_deviations(obs, replicas) for obs in objects]),
        [PYERRORS_NOTE],
        times=times,
        ids=np.concatenate([np.array(first.idl[name], np.int64) for name in replicas]),
        chains=np.repeat([chains.index(name) for name in replicas], [len(first.idl[name]) for name in replicas]),
        external=_compute_external_shifts(objects),
        objects=objects,
        replicas=chains,
    )


def _build_entry(row: Variables, chains: tuple[str, ...]) -> LazySeries:
    if not len(present := np.flatnonzero([item is not None for item in row])):
        raise InputError("missing-value", "one of its elements has no value at any time. Remove that element.")
    objects, times = row[present], None if len(present) == len(row) else present.astype(float)
    series = _convert_gvars(objects, times) if gvars.is_gvar(objects[0]) else _convert_obs(objects, times, chains)
    return wrap_series(series)


def read_objects(inputs: Mapping[Any, Any]) -> dict[Any, Entries]:
    """Return the entries for each key of `inputs` that has gvars or Obs: one, or one per matrix element."""
    object_arrays = {}
    for key, data in inputs.items():
        with locate_errors("array" if key == UNNAMED_KEY else f"array {key}"):
            if (objects := _to_object_array(data)) is not None:
                object_arrays[key] = objects
    # All keys share one chain numbering, which is used to match their configurations.
    items = (item for array in object_arrays.values() for item in array.flat)
    chains = tuple(sorted({name for item in items for name in getattr(item, "deltas", ())}))
    entries: dict[Any, Entries] = {}
    for key, objects in object_arrays.items():
        with locate_errors("array" if key == UNNAMED_KEY else f"array {key}"):
            entries[key] = {
                str(key) + (f"[{','.join(map(str, index))}]" if index else ""): _build_entry(objects[:, *index], chains)
                for index in np.ndindex(objects.shape[1:])
            }
    return entries
