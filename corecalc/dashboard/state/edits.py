"""The settings edits behind the controls. Each returns new settings, and preserves the unrelated ones."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from msgspec.structs import replace

from corecalc.analysis.levels import is_large_matrix
from corecalc.analysis.pipeline import Pipeline
from corecalc.config import Analysis, AverageSettings, CorrelatorSettings, FormulaSettings, ModelSettings
from corecalc.data.key_selection import find_coupled_operators, find_matrices, select_correlators
from corecalc.data.readers import points
from corecalc.data.readers.dataset import Dataset
from corecalc.errors import InputError
from corecalc.inference.fitting.candidate import Candidate
from corecalc.inference.models.parameters import Parameter
from corecalc.inference.models.priors import Prior
from corecalc.inference.models.three_point import DEFAULT_CUTS

LABELLED_PRIORS = ("a", "ao", "A", "Ao", "const")  # suffixed with the correlator's label in a joint fit


def get_displayed_candidate(pipeline: Pipeline) -> Candidate:
    """Return the single fit's candidate, or the first model on all points if `pipeline` cannot select one."""
    with suppress(Exception):  # the page reports the error, and the controls must still render so it can be fixed
        return pipeline.selection.candidate
    space = pipeline.setup.space
    return Candidate(space.models[0], space.select_points(np.arange(len(pipeline.setup.ensemble.time))))


def freeze_candidate(pipeline: Pipeline, candidate: Candidate | None = None) -> Analysis:
    """Return settings that fix the window and size of `candidate` (default: the single fit), and keep the average."""
    settings = pipeline.setup.space.freeze_scan_settings(pipeline.setup.keyed_settings)
    settings = (candidate or pipeline.selection.candidate).pin_settings(settings)
    # A window that an uploaded analysis file records as automatic becomes explicit.
    automatic = {path: value for path, value in settings.automatic.items() if not path.endswith((".window", ".times"))}
    return settings.edit(automatic=automatic)


def with_setting(pipeline: Pipeline, table: str, name: str, value: Any, channel: int = 0) -> Analysis:
    """Return the settings with `name` in `table` set to `value`. `channel` indexes an array of tables."""
    settings = pipeline.settings
    if table == "correlator":
        coupled = _find_coupled_channels(pipeline.setup.keyed_settings.correlator, channel)
        parts = enumerate(pipeline.setup.keyed_settings.correlator)
        return settings.edit(correlator=tuple(replace(c, **{name: value}) if i in coupled else c for i, c in parts))
    if table == "three_point" and settings.three_point:
        entries = list(settings.three_point)
        current = entries[channel].current  # `symmetric` applies to all entries of a current
        for i, entry in enumerate(entries):
            if i == channel or (name == "symmetric" and entry.current == current):
                entries[i] = replace(entry, **{name: value})
        return settings.edit(three_point=tuple(entries))
    if table and getattr(settings, table) is None:
        raise InputError("inapplicable", f"{name} does not apply to this kind of fit.", setting=f"{table}.{name}")
    if name == "bin":  # an autocorrelation factor is valid only for the bin size that it was estimated at
        settings = settings.edit("data", autocorrelation=None, gamma_method=None)
    if (table, name) == ("model", "constant"):  # the average then inherits the model's value
        settings = settings.edit("average", constant=None)
    return settings.edit(table or None, **{name: value})


def _find_coupled_channels(correlators: Sequence[CorrelatorSettings], channel: int) -> set[int]:
    """Return `channel` and the rest of its matrix. Unequal t0, period or sign would produce a spurious level."""
    operators = find_coupled_operators(correlators)
    elements = {i for i, c in enumerate(correlators) if c.source in operators}
    return elements if channel in elements else {channel}


def build_points_analysis(analysis: Analysis, dataset: Dataset) -> Analysis | None:
    """Return `analysis` as a linear fit in the first variable of `dataset`, or None if it has no values with errors."""
    if not (columns := points.infer_settings(points.load_cells(dataset))):
        return None
    slope_term = "".join([f" + slope * {name}" for name in points.to_points_dataset(dataset, columns).variables][:1])
    return analysis.edit(points=columns, formula=(FormulaSettings(y="intercept" + slope_term),))


def clear_model_settings(analysis: Analysis) -> Analysis:
    return analysis.edit(model=ModelSettings(), average=AverageSettings(), prior={}, derived={})


def with_layout(analysis: Analysis, **fields: Any) -> Analysis:
    return analysis.edit("data", layout=replace(analysis.data.layout, **fields)).validate_settings()


def move_endpoint(bounds: Sequence[float], end: int, value: float) -> tuple[Any, Any]:
    """Return `bounds` with the endpoint `end` (0 or 1) set to `value`. The other endpoint follows if they cross."""
    endpoints = (value, max(value, bounds[1])) if end == 0 else (min(value, bounds[0]), value)
    low, high = (int(x) if float(x).is_integer() else float(x) for x in endpoints)
    return low, high


def with_window(pipeline: Pipeline, channels: Sequence[int], end: int, value: float) -> Analysis:
    """Return the settings with the endpoint `end` set to `value` in the windows of `channels` (all if empty)."""
    settings, keyed = pipeline.settings, pipeline.setup.keyed_settings
    parts, windows = list(keyed.correlator or keyed.data_tables), get_displayed_candidate(pipeline).windows
    for c, part in enumerate(parts):
        if c in channels or not channels:
            parts[c] = replace(part, window=move_endpoint(windows[c], end, value), times=None)
    return settings.edit(**{settings.model_table: tuple(parts) if settings.model_table == "correlator" else parts[0]})


def get_displayed_cuts(pipeline: Pipeline) -> dict[str, int]:
    return DEFAULT_CUTS | get_displayed_candidate(pipeline).cuts


def with_cut(pipeline: Pipeline, name: str, value: int) -> Analysis:
    """Return the settings with the three-point cut `name` ("margin" or "separation") set to `value`."""
    cuts = get_displayed_cuts(pipeline) | {name: value}
    separations = [entry.separation or 0 for entry in pipeline.setup.keyed_settings.three_point]
    # A margin beyond the midpoint excludes the whole function.
    margins = (cuts["margin"] if separation >= cuts["separation"] else separation for separation in separations)
    pairs = zip(pipeline.settings.three_point, margins)
    return pipeline.settings.edit(three_point=tuple(replace(entry, margin=m, times=None) for entry, m in pairs))


def with_priors(pipeline: Pipeline, changes: Mapping[Parameter, Prior], freeze: bool = False) -> Analysis:
    """Return the settings with `changes` applied. Other states of the same prior key keep their displayed priors."""
    analysis = freeze_candidate(pipeline) if freeze else pipeline.settings
    priors = get_displayed_candidate(pipeline).model.priors
    for parameter, prior in changes.items():
        priors = priors.with_prior(parameter.prior_key, parameter.state, prior)
    changed = priors.select_keys(*(parameter.prior_key for parameter in changes))
    return analysis.edit(prior=analysis.prior | changed.table)


def with_keys(pipeline: Pipeline, keys: Sequence[str], dataset: Dataset | None = None) -> Analysis:
    """Return the settings for the correlators `keys`. Retained ones keep their settings; new ones copy the first."""
    pipeline = pipeline.with_settings(pipeline.settings.clear_automatic_settings())  # they were chosen for other keys
    settings, old = pipeline.settings, pipeline.setup.keyed_settings.correlator
    if not old:
        return settings.edit_data_tables(key=keys[-1])
    if len(keys) == 1 and is_large_matrix(find_matrices((dataset or pipeline.dataset).shapes).get(keys[0], ())):
        # A large matrix is fitted level by level, and the old settings would suit at most one level.
        correlator = CorrelatorSettings(key=keys[0], t0=old[0].t0, period=old[0].period)
        return clear_model_settings(settings).edit(correlator=(correlator,))
    selected = select_correlators(dataset or pipeline.dataset, [CorrelatorSettings(key=key) for key in keys])
    by_key = {c.key: c for c in old}
    if len(old) == len(selected) == 1:
        by_key[selected[0].key] = old[0]
    # A sign belongs to one correlator, or to all elements of one matrix.
    template = old[0] if any(c.source != c.sink for c in selected) else replace(old[0], sign=None)
    new = tuple(
        replace(by_key.get(c.key, template), key=c.key, also=c.also, source=c.source, sink=c.sink) for c in selected
    )
    labels = {by_key[c.key].source: c.source for c in new if c.key in by_key and c.source == c.sink}
    if len(old) > 1 and len(new) > 1:
        common = _collect_labels(old) & _collect_labels(new)
        labels |= {label: label for label in common if label not in {*labels, *labels.values()}}
    return _apply_label_changes(settings.edit(correlator=new), labels, _collect_labels(old) - labels.keys())


def _collect_labels(correlators: Sequence[CorrelatorSettings]) -> set[str | None]:
    """Return the labels of the operators and the off-diagonal elements in `correlators`."""
    return {c.source if c.source == c.sink else f"{c.source}{c.sink}" for c in correlators}


def _apply_label_changes(
    analysis: Analysis, labels: Mapping[str | None, str | None], removed_labels: set[str | None]
) -> Analysis:
    """Rename priors and their uses in derived quantities by `labels`, and drop the priors of `removed_labels`."""

    def format_key(base: str, label: str | None) -> str:
        return f"{base}_{label}" if label else base

    new_keys = {format_key(base, old): format_key(base, labels[old]) for base in LABELLED_PRIORS for old in labels}
    removed_keys = {format_key(base, label) for base in LABELLED_PRIORS for label in removed_labels}

    def rename_match(match: re.Match[str]) -> str:
        return match[0] if match[0] in analysis.derived else new_keys.get(match[1], match[1]) + match[2]

    return analysis.edit(
        prior={new_keys.get(name, name): prior for name, prior in analysis.prior.items() if name not in removed_keys},
        derived={name: re.sub(r"\b([A-Za-z_]+)(\d*)\b", rename_match, text) for name, text in analysis.derived.items()},
    )
