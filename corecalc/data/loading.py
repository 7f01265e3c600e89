"""Loading of Measurements from a Dataset, including combinations and GEVP levels."""

from dataclasses import replace
from weakref import WeakKeyDictionary, ref

import numpy as np

from corecalc.data import sample_diagnostics
from corecalc.data.cleaning import clean_samples
from corecalc.data.combined_keys import combine_series
from corecalc.data.levels import format_level_key, rotate_matrix
from corecalc.data.measurements import Correlator, Measurements
from corecalc.data.readers.dataset import Dataset, Level, Series
from corecalc.errors import Diagnostic, InputError, Setting, join_messages
from corecalc.runtime import gvars, progress
from corecalc.runtime.arrays import Floats
from corecalc.runtime.cache import StageCache

MAX_TIMES = 6000  # Per correlator, and in total after folding. The covariance then takes 300 MB.
MISMATCH_THRESHOLD = 6  # In sdev, at most times. Significant even with few samples.
_ROTATION_CACHES: WeakKeyDictionary[Dataset, StageCache] = WeakKeyDictionary()

type Keys = tuple[tuple[str, ...], ...]  # One group of keys per correlator.
type Levels = tuple[Measurements, Floats]  # The levels of a matrix, and their approximate energies.


def load_measurements(dataset: Dataset, keys: Keys, exclude: tuple[int, ...], resampled: str | None) -> Measurements:
    """Return one cleaned correlator per group in `keys`. The keys of a group are averaged sample by sample."""
    requested = dict.fromkeys(key for group in keys for key in group)
    for key in requested:
        if (count := dataset.shapes[key][1]) > MAX_TIMES:
            raise InputError("too-large", f"{key} has {count:,} times, and the limit is {MAX_TIMES:,}. Keep fewer.")
    if any(key in dataset.combinations for key in requested):
        return _load_combinations(dataset, keys, exclude, resampled)
    if any(key in dataset.levels for key in requested):
        return _load_levels(dataset, keys, exclude, resampled)
    ordered = [key for key in dataset.shapes if key in requested]  # File order is the fastest to read.
    loaded = {key: dataset.load(key) for key in progress.track_items("Reading correlators", ordered)}
    groups = [[loaded[key] for key in group] for group in keys]
    for (key, *_), group in zip(keys, groups):
        if len({series.values.shape[1] for series in group}) > 1:
            message = f"The keys in also do not have the same number of times as {key}, so cannot be averaged with it."
            raise InputError("bad-times", message, setting="correlator.also")
    flat = [series for group in groups for series in group]
    if any(series.errors is not None for series in flat):
        if exclude or resampled:
            setting = Setting("data.exclude" if exclude else "data.resampled")
            message = f"{dataset.name} holds means, which have no samples"
            raise InputError("needs-samples", t"{message} for {setting} to act on. Remove it.")
        means = (_build_mean_correlator(dataset.name, names[0], group) for names, group in zip(keys, groups))
        return Measurements(dataset.name, tuple(means), ())

    cleaned = clean_samples(flat, exclude, resampled)
    if not len(cleaned.numbers):
        columns = np.flatnonzero(~np.isfinite(flat[0].values).any(axis=0)) + 1
        reason = f"value {columns[0]} is missing from every one" if len(columns) else "each is incomplete or excluded"
        remedy = t"Correct the file, or {Setting('layout', text='its layout')} or exclude."
        raise InputError("no-samples", t"{dataset.name} has no usable sample: {reason}. {remedy}")
    numbers, positions, labels = cleaned.numbers, cleaned.positions, cleaned.labels
    warnings, correlators, values = list(cleaned.warnings), [], iter(cleaned.values)
    for names, group in zip(keys, groups):
        parts = [next(values) for _ in group]
        warnings += _diagnose_key_mismatch(names, parts)
        samples = parts[0] if len(parts) == 1 else np.mean(parts, axis=0)
        external = _average_external_errors(group)
        correlators.append(Correlator(names[0], group[0], samples, numbers, positions, labels, external))
    return Measurements(dataset.name, tuple(correlators), tuple(warnings), resampled)


def _load_combinations(dataset: Dataset, keys: Keys, exclude: tuple[int, ...], resampled: str | None) -> Measurements:
    """Load `keys` that include combinations. These depend on the means, so all inputs are first cleaned together."""
    combinations = dataset.combinations
    if any(key in combinations for group in keys for key in group if group[1:]):
        message = "A combination cannot be averaged using also. Sum the keys in its expression instead."
        raise InputError("inapplicable", message, setting="correlator.also")
    inputs = [[(key,) for _, key in combinations[g[0]].keys] if g[0] in combinations else [g] for g in keys]
    parts = tuple(dict.fromkeys(group for groups in inputs for group in groups))
    measurements = load_measurements(dataset, parts, exclude, resampled)
    loaded = dict(zip(parts, measurements.correlators))
    for (key, *_), groups in zip(keys, inputs):
        if key not in combinations:
            continue
        if any(loaded[group].samples is None for group in groups):
            message = f"{dataset.name} holds means, and {key} needs samples for the correlations of its parts."
            raise InputError("needs-samples", message, setting="combine")
        series = combine_series(key, combinations[key], {loaded[g].key: loaded[g].cleaned_series for g in groups})
        loaded[key,] = _replace_series(loaded[groups[0]], key, series)
    return replace(measurements, correlators=tuple(loaded[group] for group in keys))


def _replace_series(correlator: Correlator, key: str, series: Series) -> Correlator:
    return replace(correlator, key=key, series=series, samples=series.values, external_errors=series.external)


def _load_rotated_matrix(dataset: Dataset, level: Level, exclude: tuple[int, ...], resampled: str | None) -> Levels:
    measurements = load_measurements(dataset, level.elements, exclude, resampled)
    first = measurements.correlators[0]
    try:
        levels = rotate_matrix(level.matrix, [c.cleaned_series for c in measurements.correlators])
    except InputError as error:
        causes = (warning for warning in first.warnings if warning.code == "exceptional")
        raise InputError(error.code, join_messages([error, *causes])) from None
    # Restore times=None if the file has no times, so that the source time is still inferred from the symmetry.
    series = (replace(s, times=first.series.times) for s in levels.series)
    correlators = (_replace_series(first, format_level_key(level.matrix, n), s) for n, s in enumerate(series))
    return replace(measurements, correlators=tuple(correlators)), levels.energies


def load_all_levels(dataset: Dataset, level: Level, exclude: tuple[int, ...], resampled: str | None) -> Levels:
    """Return all significant levels of the matrix of `level`, and their approximate energies. The result is cached."""
    source = dataset.base or dataset
    # A server shares cache entries by key, so the key must identify `source` without keeping it alive.
    key = (_load_rotated_matrix, ref(source), level.elements, exclude, resampled)
    cache = _ROTATION_CACHES.setdefault(source, StageCache())
    return cache(_load_rotated_matrix, dataset, level, exclude, resampled, key=key)


def _load_levels(dataset: Dataset, keys: Keys, exclude: tuple[int, ...], resampled: str | None) -> Measurements:
    levels = [dataset.levels[key] for key, *also in keys if key in dataset.levels and not also]
    if len(levels) < len(keys) or len({level.matrix for level in levels}) > 1:
        message = "The levels of a matrix cannot be fitted together with other keys. Make each a spectrum."
        raise InputError("inapplicable", message, setting="correlator.key")
    measurements = load_all_levels(dataset, levels[0], exclude, resampled)[0]
    if max(level.number for level in levels) >= (count := len(measurements.correlators)):
        message = f"Only {count} levels of {levels[0].matrix} stand above its noise."
        raise InputError("no-levels", message, setting="correlator.key")
    return replace(measurements, correlators=tuple(measurements.correlators[level.number] for level in levels))


def _average_external_errors(group: list[Series]) -> dict[str, Floats]:
    names = dict.fromkeys(name for series in group for name in series.external)
    shifts = {name: [s.external[name] for s in group if name in s.external] for name in names}
    return {name: np.sum(shifts[name], axis=0) / len(group) for name in names}


def _build_mean_correlator(name: str, key: str, group: list[Series]) -> Correlator:
    series, *others = group
    if others and all(s.variables is not None for s in group):  # gvars carry their cross-covariance.
        variables = np.sum([np.asarray(s.variables) for s in group], axis=0) / len(group)
        mean, covariance = gvars.get_moments(variables)
        series, others = replace(series, values=mean[None], errors=covariance, objects=variables), []
    if others or series.errors is None:
        message = f"{name}: means with errors cannot be averaged using also, or fitted jointly with samples."
        raise InputError("needs-samples", message, setting="correlator.also")
    if not (np.isfinite(series.values).all() and np.isfinite(series.errors).all()):
        raise InputError("missing-value", f"{name}: a mean or an error of {key} is missing. Fill in or remove its row.")
    return Correlator(key, series, None, np.zeros(0, int), np.zeros(0), np.zeros(0, int), series.external)


def _diagnose_key_mismatch(keys: tuple[str, ...], parts: list[Floats]) -> list[Diagnostic]:
    """Return a warning if the `parts` of the averaged `keys` have significantly different means."""
    for key, other in zip(keys[1:], parts[1:]):
        difference = other - parts[0]
        excess = np.abs(difference.mean(0)) * len(other) ** 0.5 - MISMATCH_THRESHOLD * difference.std(0)
        if len(other) >= sample_diagnostics.MIN_SAMPLES and np.median(excess) > 0:
            message = f"{key} is averaged into {keys[0]}, but differs from it far beyond the errors."
            return [Diagnostic("also-differs", message, setting="correlator.also")]
    return []
