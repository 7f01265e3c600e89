"""Resolve a three-point function's separation and its initial and final two-point functions."""

import re
from itertools import chain, product

import numpy as np
from msgspec.structs import replace

from corecalc.analysis.autoconfig.signals import detect_sign, find_signal
from corecalc.config import Analysis, CorrelatorSettings, ThreePointSettings
from corecalc.config.three_point_keys import is_three_point, parse_separation
from corecalc.data.key_selection import resolve_key, select_correlators
from corecalc.data.loading import load_measurements
from corecalc.data.readers.dataset import Dataset
from corecalc.errors import InputError
from corecalc.runtime.text import format_list

MAX_ENDPOINT_CANDIDATES = 12  # among more two-point keys, several would be indistinguishable
MIN_MISFIT_DIFFERENCE = 0.05  # in energy, between the best pair of endpoints and the second best


def _resolve_separation(entry: ThreePointSettings, dataset: Dataset) -> int:
    times, from_key = dataset.load(entry.key).times, parse_separation(entry.key)
    from_times = dataset.shapes[entry.key][1] - 1 if times is None else int(times[-1] + times[0])
    separation = entry.separation or from_key or from_times
    if separation > from_times + 1 or (from_key == from_times and separation != from_times):
        message = f"{entry.key} has insertion times for a separation of {from_times}, and not of {separation}."
        raise InputError("bad-separation", f"{message} Correct its separation.", setting="three_point.separation")
    return separation


@np.errstate(all="ignore")
def _infer_endpoints(entries: list[ThreePointSettings], dataset: Dataset) -> tuple[str, str]:
    """Return the initial and final keys of `entries`: C₃ decays in t at the rate E − E′, and in T at the rate E′."""
    entry_keys = [entry.key for entry in entries]
    keys = [k for k, (_, times) in dataset.shapes.items() if not is_three_point(k, times) and k not in entry_keys]
    if not 0 < len(keys) <= MAX_ENDPOINT_CANDIDATES:
        count_text = f"{len(keys)} two-point functions" if keys else "no two-point function"
        message = f"{dataset.name} has {count_text} for the ends of {entries[0].key}. Name them as initial and final."
        raise InputError("ambiguous-ends", message, setting="three_point.initial")
    if len(keys) == 1:
        return keys[0], keys[0]
    curves = {key: load_measurements(dataset, ((key,),), (), None).correlators[0].curve for key in keys + entry_keys}
    energy = {}
    for key in keys:
        curve = curves[key].select_times(slice(len(curves[key].times) // 3 + 3))
        positive = curve.apply_matrix(detect_sign(curve) * np.eye(len(curve.times)), curve.times, 0)
        energy[key] = find_signal(positive).energy
    rows = [
        (t, (e.separation or 0) - t, np.log(abs(value)))
        for e in entries
        for t, value in zip(curves[e.key].times, curves[e.key].mean)
        if value and abs(t / (e.separation or 1) - 1 / 2) <= 1 / 4
    ]
    time, to_sink, log_c3 = np.reshape(rows, (-1, 3)).T
    spread = np.hypot(time.std(), to_sink.std()) + 1e-300
    misfit = {(i, f): np.std(log_c3 + energy[i] * time + energy[f] * to_sink) / spread for i, f in product(keys, keys)}
    best, second, *_ = sorted(misfit, key=misfit.__getitem__)
    if not misfit[second] - misfit[best] > MIN_MISFIT_DIFFERENCE:
        choices = " or ".join(format_list(dict.fromkeys(pair)) for pair in (best, second))
        message = f"The ends of {entries[0].key} could be {choices}. Name them as initial and final."
        raise InputError("ambiguous-ends", message, setting="three_point.initial")
    return best


def _make_spectrum_name(key: str, reserved: list[str]) -> str:
    name = re.sub(r"\W+", "_", key, flags=re.ASCII).strip("_")[-30:]
    name = name if name[:1].isalpha() else "s" + name
    return name + "2" * (name in reserved)


def resolve_endpoints(settings: Analysis, dataset: Dataset) -> Analysis:
    """Return `settings` with all separations and endpoints set, and a table for each two-point function."""
    entries = [replace(entry, key=resolve_key(dataset, entry.key)) for entry in settings.three_point]
    entries = [replace(entry, separation=_resolve_separation(entry, dataset)) for entry in entries]
    explicit = [c for c in settings.correlator if c.key is not None]
    defaults = next((c for c in settings.correlator if c.key is None), CorrelatorSettings())
    if unresolved := [entry for entry in entries if not (entry.initial or entry.final)]:
        has_one_spectrum = len({c.spectrum for c in explicit}) == 1
        initial, final = (str(explicit[0].key),) * 2 if has_one_spectrum else _infer_endpoints(unresolved, dataset)
        entries = [replace(e, initial=initial, final=final) if e in unresolved else e for e in entries]
    requested = ((e.initial or e.final, e.final or e.initial) for e in entries)
    endpoints = [[resolve_key(dataset, str(key)) for key in pair] for pair in requested]
    entries = [replace(entry, initial=initial, final=final) for entry, (initial, final) in zip(entries, endpoints)]

    names = dict.fromkeys(c.spectrum for c in explicit)
    groups = {name: list(select_correlators(dataset, [c for c in explicit if c.spectrum == name])) for name in names}
    listed_keys = {c.key for group in groups.values() for c in group}
    missing = [key for key in dict.fromkeys(chain(*endpoints)) if key not in listed_keys]
    if missing and None in groups:  # a new endpoint is another hadron, so the listed spectrum needs a name
        groups = {_make_spectrum_name(str(groups[None][0].key), []): groups[None]}
    for key in missing:
        name = _make_spectrum_name(key, list(map(str, groups))) if groups or missing[1:] else None
        groups[name] = [replace(defaults, key=key)]
    correlators = tuple(replace(c, spectrum=name) for name, group in groups.items() for c in group)
    return settings.edit(correlator=correlators, three_point=tuple(entries))
