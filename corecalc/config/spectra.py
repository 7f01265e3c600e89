"""Split an analysis of several spectra into one analysis for each, and join them again."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import asdict, replace

from corecalc.config.analysis import Analysis
from corecalc.config.tables import AverageSettings, ModelSettings, SpectrumSettings
from corecalc.errors import InputError
from corecalc.runtime.text import format_suggestion

SPECTRUM_DATA_FIELDS = ("bin", "autocorrelation", "gamma_method")


def _get_set_fields(settings: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name, value in asdict(settings).items() if name in names and value is not None}


def validate_spectrum_names(analysis: Analysis) -> None:
    """Raise InputError if `analysis` configures a spectrum without correlators, or only some have a spectrum."""
    names = analysis.spectra
    for name in (*analysis.spectrum, *(key.partition(".")[0] for key in analysis.prior if "." in key)):
        if name not in names:
            hint = format_suggestion(name, names) if names else "Give each [[correlator]] its spectrum."
            message = f"There are settings for a spectrum {name}, but no correlator belongs to it. {hint}"
            raise InputError("bad-spectrum", message, setting="correlator.spectrum")
    for key in (c.key for c in analysis.correlator if names and not c.spectrum):
        message = f"{key} belongs to no spectrum, while other correlators do. Give it one too."
        raise InputError("bad-spectrum", message, setting="correlator.spectrum")


def split_spectra(analysis: Analysis) -> dict[str, Analysis]:
    """Return the analysis of each spectrum of `analysis`, by name, without inputs and derived quantities."""
    parts = {}
    for name in analysis.spectra:
        overrides = analysis.spectrum.get(name, SpectrumSettings())
        priors = {key.removeprefix(name + "."): p for key, p in analysis.prior.items() if key.startswith(name + ".")}
        # A spectrum's prior for a or A overrides the common prior for both.
        common = {s: p for s, p in analysis.prior.items() if "." not in s and s[:1].swapcase() + s[1:] not in priors}
        parts[name] = analysis.edit(
            correlator=tuple(replace(c, spectrum=None) for c in analysis.correlator if c.spectrum == name),
            data=replace(analysis.data, **_get_set_fields(overrides, SPECTRUM_DATA_FIELDS)),
            model=replace(analysis.model, **_get_set_fields(overrides, ModelSettings.__struct_fields__)),
            average=overrides.average or analysis.average,
            prior=common | priors,
            spectrum={},
            inputs={},
            derived={},
            automatic={},
        )
    return parts


def join_spectra(analysis: Analysis, parts: Mapping[str, Analysis]) -> Analysis:
    """Invert `split_spectra`: return `analysis` with the settings of each spectrum in `parts`."""

    def build_overrides(part: Analysis) -> SpectrumSettings:
        data = {name: getattr(part.data, name) for name in SPECTRUM_DATA_FIELDS}
        data["bin"] = None if part.data.bin == analysis.data.bin == "auto" else part.data.bin
        average = None if part.average == analysis.average == AverageSettings() else part.average
        return SpectrumSettings(**asdict(part.model), **data, average=average)

    return analysis.edit(
        correlator=tuple(replace(c, spectrum=name) for name, part in parts.items() for c in part.correlator),
        model=ModelSettings(),
        spectrum={name: build_overrides(part) for name, part in parts.items()},
        prior={f"{name}.{key}": prior for name, part in parts.items() for key, prior in part.prior.items()},
    )
