"""Edits to one spectrum of an analysis of several. A *part* is that spectrum as a separate analysis."""

import re
from collections.abc import Callable, Iterable, Mapping

from msgspec.structs import replace

from corecalc.config.analysis import Analysis
from corecalc.config.spectra import SPECTRUM_DATA_FIELDS, join_spectra, split_spectra
from corecalc.config.tables import AverageSettings, CorrelatorSettings, ModelSettings
from corecalc.errors import InputError
from corecalc.runtime.text import format_list

_IDENTIFIER_PATTERN = re.compile(r"(?<![\w.])(?:([^\W\d]\w*)\.)?([^\W\d]\w*)\b(?!\s*\()")  # [spectrum.]name, not a call


def _mark_automatic(resolved: Analysis, requested: Analysis) -> Analysis:
    """Return `resolved` with the settings that differ from `requested` recorded as automatic, as in an export."""
    explicit = requested.flatten_settings()
    return resolved.edit(automatic={k: v for k, v in resolved.flatten_settings().items() if explicit.get(k) != v})


def with_shared_settings(analysis: Analysis, source: Analysis) -> Analysis:
    """Return `analysis` with the settings of `source` that all spectra share."""
    data = replace(source.data, **{name: getattr(analysis.data, name) for name in SPECTRUM_DATA_FIELDS})
    shared = {name: getattr(source, name) for name in ("seed", "bootstrap", "sample", "check", "inputs")}
    return analysis.edit(data=data, **shared)


def split_editable_parts(analysis: Analysis) -> dict[str, Analysis]:
    """Split `analysis` as `split_spectra` does, but keep `inputs` and `automatic` in each part."""
    requested = split_spectra(analysis.clear_automatic_settings())
    parts = split_spectra(analysis).items()
    return {name: _mark_automatic(part, requested[name]).edit(inputs=analysis.inputs) for name, part in parts}


def join_editable_parts(parts: Mapping[str, Analysis], shared: Analysis, derived: dict[str, str]) -> Analysis:
    """Join `parts`. All settings are stored per spectrum, so that a reset one cannot fall back to a common value."""
    common = with_shared_settings(Analysis(derived=derived), shared)
    common = common.edit(formula=shared.formula, predict=shared.predict, combine=shared.combine)
    requested = {name: part.clear_automatic_settings() for name, part in parts.items()}
    return _mark_automatic(join_spectra(common, parts), join_spectra(common, requested))


def remove_spectra(analysis: Analysis) -> Analysis:
    """Return the settings of `analysis` that apply to any correlator of its file, with the first correlator's key."""
    requested = analysis.clear_automatic_settings()
    values = {n: {getattr(c, n) for c in requested.correlator} for n in ("t0", "period")}
    unanimous = {name: distinct.pop() for name, distinct in values.items() if len(distinct) == 1}
    first = CorrelatorSettings(key=requested.correlator[0].key, **unanimous)
    common = {key: prior for key, prior in requested.prior.items() if "." not in key}
    if requested.three_point:  # its priors and ranges are those of another kind of model
        requested, common = requested.edit(average=AverageSettings(), model=ModelSettings()), {}
    return requested.edit(correlator=(first,), three_point=(), spectrum={}, prior=common, derived={})


def _rewrite_identifiers(derived: Mapping[str, str], rewrite: Callable[[str | None, str], str]) -> dict[str, str]:
    return {name: _IDENTIFIER_PATTERN.sub(lambda m: rewrite(m[1], m[2]), text) for name, text in derived.items()}


def rename_spectrum_references(derived: Mapping[str, str], old: str, new: str | None) -> dict[str, str]:
    """Return `derived` with the spectrum prefix `old` replaced by `new`, or removed if `new` is None."""
    return _rewrite_identifiers(derived, lambda s, name: ".".join(filter(None, [new if s == old else s, name])))


def find_dependents(derived: Mapping[str, str], spectra: set[str], quantities: Iterable[str] = ()) -> list[str]:
    """Return `quantities` and the names in `derived` that depend, even indirectly, on them or on `spectra`."""
    dependents = list(quantities)
    for name, text in derived.items():
        references = _IDENTIFIER_PATTERN.findall(text)
        if any(spectrum in spectra if spectrum else used in dependents for spectrum, used in references):
            dependents.append(name)
    return dependents


def is_level_name(name: str) -> bool:
    """Return whether `name` has the form of a matrix's energies: E0, E1, …."""
    return bool(re.fullmatch(r"E\d+", name))


def extract_spectrum_derived(analysis: Analysis, spectrum: str) -> dict[str, str]:
    """Return the derived quantities of `analysis` that depend only on `spectrum`, without its prefix."""
    levels = filter(is_level_name, analysis.derived)  # a part has energies of these names
    others = find_dependents(analysis.derived, set(analysis.spectra) - {spectrum}, levels)
    independent = {name: text for name, text in analysis.derived.items() if name not in others}
    return rename_spectrum_references(independent, spectrum, None)


def replace_spectrum_derived(
    derived: Mapping[str, str], old: Mapping[str, str], new: Mapping[str, str], spectrum: str, constants: set[str]
) -> dict[str, str]:
    """Return `derived` with the `old` quantities of `spectrum` replaced by `new`. `constants` get no prefix."""
    if list(old.items()) == list(new.items()):
        return dict(derived)
    if duplicates := [name for name in new if name in derived and name not in old]:
        message = f"Another spectrum has a derived quantity {format_list(duplicates)} already. Choose another name."
        raise InputError("name-conflict", message, setting="derived")
    qualified = _rewrite_identifiers(
        new, lambda prefix, name: name if not prefix and name in {*constants, *new} else f"{prefix or spectrum}.{name}"
    )
    # Insert at the index of the first old quantity, because later ones may depend on them.
    index = next((n for n, name in enumerate(derived) if name in old), len(derived))
    rest = [pair for pair in derived.items() if pair[0] not in old]
    return dict([*rest[:index], *qualified.items(), *rest[index:]])
