"""Apply the command's flags and the API's keywords to an Analysis."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any, TypedDict

import msgspec
from msgspec.structs import replace

from corecalc.config.analysis import TABLE_TYPES, Analysis, to_builtins
from corecalc.config.registry import OPTIONS
from corecalc.config.spectra import split_spectra
from corecalc.config.tables import CombineSettings, CorrelatorSettings, FormulaSettings
from corecalc.config.three_point_keys import build_three_point_settings
from corecalc.config.validation_errors import format_validation_error
from corecalc.errors import InputError
from corecalc.runtime.text import format_suggestion

_KEYWORD_TYPES = {name: option.declaration.keyword_type or Any for name, option in OPTIONS.items()}
_Keywords = TypedDict("_Keywords", _KEYWORD_TYPES, total=False)  # type: ignore[misc]


def to_list(value: str | Sequence[str]) -> list[str]:
    return [value] if isinstance(value, str) else list(value)


def validate_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `options` that are set, as built-in types. The Analysis validates their values later."""
    for name in options.keys() - OPTIONS.keys():
        if name == "resample":  # the nearest option, resampled, would rescale the samples
            raise InputError("bad-option", "Only average takes resample. For replicas of a single fit, use bootstrap.")
        raise InputError("bad-option", f"There is no option {name}. {format_suggestion(name, OPTIONS)}")
    values = {name: value for name, value in options.items() if value is not None}
    if isinstance(inputs := values.get("inputs"), Mapping):  # str(gvar) has only two digits of the error
        values["inputs"] = {n: f"{v.mean!r} +- {v.sdev!r}" if hasattr(v, "sdev") else v for n, v in inputs.items()}
    try:
        values = dict(msgspec.convert(to_builtins(values), _Keywords))
    except (msgspec.ValidationError, TypeError) as error:
        raise format_validation_error(error, "In the options", TABLE_TYPES) from None
    return {name: value for name, value in values.items() if value not in ((), [], {}) or name == "exclude"}


def _select_keys(analysis: Analysis, keys: list[str]) -> Analysis:
    """Select the correlators `keys`. Existing ones keep their settings, as does a single one under a new key."""
    if analysis.model_table != "correlator":
        return analysis.edit_data_tables(key=keys[0])
    by_key = {correlator.key: correlator for correlator in analysis.correlator}
    template = replace(analysis.correlator[0], also=()) if len(by_key) == 1 else CorrelatorSettings()
    return analysis.edit(correlator=tuple(by_key.get(key) or replace(template, key=key) for key in keys))


def _select_correlators(analysis: Analysis, options: dict[str, Any]) -> Analysis:
    """Apply `key`, `spectrum`, `source` and `sink`, and remove them from `options`."""
    if keys := to_list(options.pop("key", ())):
        analysis = _select_keys(analysis, keys)
        if (analysis.spectra or analysis.spectrum) and not analysis.three_point:
            if len(names := analysis.spectra) != 1:
                message = "In an analysis of several spectra, the keys must be those of one. Choose others."
                raise InputError("several-spectra", message, setting="correlator.key")
            analysis = split_spectra(analysis.edit("correlator", spectrum=names[0]))[names[0]]
    if spectra := options.pop("spectrum", None):
        if keys or analysis.model_table != "correlator":
            message = "spectrum names the correlators itself, so it cannot be combined with key or a polynomial."
            raise InputError("bad-option", message, setting="spectrum")
        pairs = [(name, key) for name in spectra for key in to_list(spectra[name])]
        selected = _select_keys(analysis, [key for _, key in pairs]).correlator
        analysis = analysis.edit(correlator=tuple(replace(c, spectrum=name) for c, (name, _) in zip(selected, pairs)))
    for end in sorted(options.keys() & {"source", "sink"}, reverse=True):
        labels, correlators = to_list(options.pop(end)), analysis.correlator or (CorrelatorSettings(),)
        if len(labels) not in (1, len(correlators)):
            message = f"There are {len(labels)} labels for the {end}, and {len(correlators)} keys."
            raise InputError("bad-option", f"{message} Give one, or one for each key.", setting=f"correlator.{end}")
        labelled = (replace(c, **{end: label}) for c, label in zip(correlators, cycle(labels)))
        analysis = analysis.edit(correlator=tuple(labelled))
    return analysis


def _expand_shorthands(tables: dict[str, Any], options: dict[str, Any]) -> None:
    """Convert the `options` that are given as keys or as text to the entries that the analysis file has for them."""
    if "three_point" in options:
        by_key = {entry["key"]: entry for entry in tables.get("three_point", ())}
        entries = build_three_point_settings(to_list(options["three_point"]))
        options["three_point"] = [by_key.get(new.key, {"key": new.key, "current": new.current}) for new in entries]
    if "formula" in options:
        formulas = to_list(options["formula"])
        options["formula"] = [to_builtins(FormulaSettings.from_text(f)) if isinstance(f, str) else f for f in formulas]
    for name, value in options.get("combine", {}).items():
        options["combine"][name] = to_builtins(CombineSettings.from_text(value)) if isinstance(value, str) else value
    for name, value in options.get("inputs", {}).items():
        options["inputs"][name] = str(value)


def _set_option(tables: dict[str, Any], table: str, name: str, value: Any, model_table: str) -> None:
    """Set `name` in each entry of `table`, where "correlator" stands for `model_table`. A dict is merged."""
    if table == "correlator" and "points" in tables:
        message = f"{name} is for correlators. To leave points out, give a formula a where."
        raise InputError("inapplicable", message, setting="points")
    if table == "three_point" and not tables.get(table):
        message = f"{name} is for three-point functions, and none is named. Name one with three_point."
        raise InputError("inapplicable", message, setting="three_point")
    if table == "correlator":
        entries = tables.setdefault(model_table, [{}])
    else:
        entries = tables.setdefault(table, {}) if table else tables
    for entry in entries if isinstance(entries, list) else [entries]:
        old = entry.get(name)
        entry[name] = old | value if isinstance(old, dict) and isinstance(value, dict) else value


def apply_options(analysis: Analysis, options: Mapping[str, Any]) -> Analysis:
    """Return `analysis` with each of `options` routed to the table that declares it."""
    values = validate_options(options)
    if any(OPTIONS[name].declaration.changes_data for name, value in values.items() if value not in ((), [])):
        analysis = analysis.clear_automatic_settings()
    analysis = _select_correlators(analysis, values)
    tables = analysis.to_dict()
    _expand_shorthands(tables, values)
    # Top-level options come first, since they create the entries that the others edit.
    for option in sorted((OPTIONS[name] for name in values), key=lambda option: option.table != ""):
        _set_option(tables, option.table, option.name, values[option.name], analysis.model_table)
        for table, name in option.declaration.clears:
            _set_option(tables, table, name, None, analysis.model_table)
        for spectrum in tables.get("spectrum", {}).values() if option.table else ():  # override each spectrum too
            spectrum.pop(option.name, None)
            spectrum.get(option.table, {})[option.name] = values[option.name]
    return Analysis.from_dict(tables, "In the options")


def restrict_scan_ranges(settings: Analysis, options: Mapping[str, Any], strict: bool = True) -> Analysis:
    """Bound the average's scan by the `options` that fix the window and the size of a single fit.

    If the model's scan has no such bounds, `window` is refused when `strict`, and otherwise applies to the fit alone.
    """
    values = validate_options(options)
    if settings.model_table != "correlator":
        if "window" in values and strict:
            message = "This average takes no window. Give the range xmax under [average] in an analysis file."
            raise InputError("inapplicable", message, setting="average.xmax")
        return settings
    ranges: dict[str, Any] = {n: (values[n], values[n]) for n in ("states", "oscillating", "margin") if n in values}
    if window := values.get("window"):
        ranges |= {"tmin": tuple(window), "tmax": (window[1], window[1]), "tmin_step": None}
    if not ranges:
        return settings
    settings = settings.clear_automatic_settings().edit("average", **ranges)
    spectra = {n: replace(s, average=s.average and replace(s.average, **ranges)) for n, s in settings.spectrum.items()}
    return settings.edit(spectrum=spectra)
