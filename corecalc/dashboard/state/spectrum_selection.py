"""An analysis of named spectra, of which the pages display one at a time."""

import re
from dataclasses import dataclass, replace

from corecalc.analysis.analyzer import Analyzer
from corecalc.analysis.levels import LevelAnalyzer
from corecalc.analysis.pipeline import Pipeline
from corecalc.analysis.spectra.analyzer import SpectraAnalyzer
from corecalc.config import Analysis, spectrum_edits
from corecalc.config.expressions import CONSTANTS
from corecalc.config.tables import NAME_PATTERN
from corecalc.data.readers.dataset import Dataset
from corecalc.errors import InputError
from corecalc.runtime.text import format_list


def _validate_spectrum(spectrum: Analysis, settings: Analysis) -> Analysis:
    """Return `spectrum` if it can join `settings`. It cannot add a formula, which would apply to every spectrum."""
    if spectrum.model_table != "correlator" or spectrum.three_point or bool(spectrum.formula) != bool(settings.formula):
        message = "A named spectrum must be a fit of exponentials to two-point functions, but this fit is not."
        raise InputError("inapplicable", message)
    return spectrum


@dataclass(frozen=True)
class SpectrumSelection:
    spectra: SpectraAnalyzer
    unnamed_settings: Analysis  # for the correlators without a name, which the analysis file omits
    selected_name: str | None  # the displayed spectrum, or None for `unnamed_settings`

    @classmethod
    def from_spectra(cls, analyzer: Analyzer) -> SpectrumSelection:
        spectra = analyzer.quotable_levels if isinstance(analyzer, LevelAnalyzer) else analyzer
        assert isinstance(spectra, SpectraAnalyzer)
        return cls(spectra, spectrum_edits.remove_spectra(spectra.settings), spectra.settings.spectra[0])

    @property
    def settings(self) -> Analysis:
        return self.spectra.settings

    def _split_settings(self) -> dict[str, Analysis]:
        return spectrum_edits.split_editable_parts(self.settings)

    def get_spectrum_settings(self, name: str) -> Analysis:
        return self._split_settings()[name].edit(derived=spectrum_edits.extract_spectrum_derived(self.settings, name))

    def build_pipeline(self) -> Pipeline:
        """Return the pipeline of the displayed spectrum."""
        if self.selected_name is None:
            return Pipeline(self.unnamed_settings, self.spectra.dataset)
        return self.spectra.pipelines[self.selected_name].with_settings(self.get_spectrum_settings(self.selected_name))

    def copy_without_results(self) -> SpectrumSelection:
        return replace(self, spectra=SpectraAnalyzer(self.settings, self.spectra.dataset))

    def with_settings(self, settings: Analysis, dataset: Dataset | None = None) -> SpectrumSelection:
        """Return a copy with `settings` and `dataset`. Raise InputError if any spectrum or formula is invalid."""
        spectra = SpectraAnalyzer(settings, dataset) if dataset else self.spectra.with_settings(settings)
        spectra = spectra.validate()
        unnamed = spectrum_edits.with_shared_settings(self.unnamed_settings, settings)
        return replace(self, spectra=spectra, unnamed_settings=unnamed)

    def apply_edit(self, edited: Analysis, dataset: Dataset | None = None) -> SpectrumSelection:
        """Return a copy in which the displayed spectrum has the settings `edited`, on `dataset` if it was reloaded."""
        if (name := self.selected_name) is None:
            settings = spectrum_edits.with_shared_settings(self.settings, edited)
            return replace(self, unnamed_settings=edited).with_settings(settings, dataset)
        _validate_spectrum(edited, self.settings)
        old = spectrum_edits.extract_spectrum_derived(self.settings, name)
        reserved = {*CONSTANTS, *edited.inputs}
        derived = spectrum_edits.replace_spectrum_derived(self.settings.derived, old, edited.derived, name, reserved)
        parts = self._split_settings() | {name: edited}
        return self.with_settings(spectrum_edits.join_editable_parts(parts, edited, derived), dataset)

    def rename_spectrum(self, old: str, new: str) -> SpectrumSelection:
        """Rename the spectrum `old` to `new`, also in its priors and in the derived quantities."""
        _validate_name(new, self.settings)
        parts = {new if name == old else name: part for name, part in self._split_settings().items()}
        derived = spectrum_edits.rename_spectrum_references(self.settings.derived, old, new)
        selection = replace(self, selected_name=new) if self.selected_name == old else self
        return selection.with_settings(spectrum_edits.join_editable_parts(parts, self.settings, derived))

    def remove_spectrum(self, name: str) -> SpectrumSelection:
        """Remove the spectrum `name`, which must not be the only one. If displayed, it stays so, without a name."""
        if dependents := spectrum_edits.find_dependents(self.settings.derived, {name}):
            message = f"{name} is needed for {format_list(dependents)}. Change the derived quantities first."
            raise InputError("name-in-use", message, setting="derived")
        parts = self._split_settings()
        removed = parts.pop(name)
        selection = replace(self, unnamed_settings=removed, selected_name=None) if self.selected_name == name else self
        return selection.with_settings(spectrum_edits.join_editable_parts(parts, self.settings, self.settings.derived))


def _validate_name(name: str, settings: Analysis) -> None:
    if not re.match(NAME_PATTERN, name):
        message = f"{name[:60]} cannot be a name. Use up to 40 letters, digits and _, and start with a letter."
        raise InputError("bad-name", message)
    if name in settings.spectra:
        raise InputError("name-conflict", f"Another row is named {name}. Choose another name.")


def add_spectrum(
    selection: SpectrumSelection | None, unnamed: Analysis, pipeline: Pipeline, name: str
) -> SpectrumSelection:
    """Return `selection` with `pipeline` added as the spectrum `name`, which takes over its derived quantities."""
    settings = selection.settings if selection else Analysis()
    spectrum = _validate_spectrum(pipeline.setup.keyed_settings, settings)
    _validate_name(name, settings)
    reserved = {*CONSTANTS, *spectrum.inputs}
    derived = spectrum_edits.replace_spectrum_derived(settings.derived, {}, spectrum.derived, name, reserved)
    parts = spectrum_edits.split_editable_parts(settings) | {name: spectrum}
    settings = spectrum_edits.join_editable_parts(parts, spectrum, derived)
    spectra = selection.spectra if selection else SpectraAnalyzer(settings, pipeline.dataset)
    remaining = {key: text for key, text in unnamed.derived.items() if key not in spectrum.derived}
    selected_name = selection.selected_name if selection else None
    return SpectrumSelection(spectra, unnamed.edit(derived=remaining), selected_name).with_settings(settings)
