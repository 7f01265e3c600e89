"""An immutable snapshot of one session's data and settings."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import PureWindowsPath
from typing import Any

from corecalc.analysis.analyzer import Analyzer
from corecalc.analysis.levels import create_level_analyzer
from corecalc.analysis.opening import create_analyzer
from corecalc.analysis.pipeline import Pipeline
from corecalc.analysis.sources import read_files
from corecalc.analysis.spectra.analyzer import SpectraAnalyzer
from corecalc.config import Analysis
from corecalc.config.three_point_keys import build_three_point_settings
from corecalc.dashboard.state import edits
from corecalc.dashboard.state.spectrum_selection import SpectrumSelection
from corecalc.dashboard.state.toggles import ToggleChange
from corecalc.data.key_selection import find_three_point_keys
from corecalc.data.readers import File, Layout, collect_files, points, read_dataset
from corecalc.data.readers.dataset import Dataset
from corecalc.data.readers.roles import infer_role
from corecalc.errors import InputError
from corecalc.inference.fitting.fit import Fit
from corecalc.reporting.views.lessons import load_lessons
from corecalc.reporting.views.page_view import PageContext
from corecalc.runtime.paths import ASSETS_DIRECTORY
from corecalc.synthetic import BUNDLED_MOCKS, ContinuumMock


@dataclass(frozen=True)
class Workspace:
    pipeline: Pipeline
    example: str | None = None
    lesson: str | None = None
    pinned_fit: Fit | None = None
    toggle_changes: Mapping[str, ToggleChange] = field(default_factory=dict)  # the last change of each toggle
    previous: Workspace | None = None  # the workspace that an example or a lesson temporarily replaces
    # the whole analysis if spectra are named; `pipeline` is the displayed part
    selection: SpectrumSelection | None = None

    @classmethod
    def from_analysis(cls, analysis: Analysis, dataset: Dataset) -> Workspace:
        """Validate `analysis` on `dataset`, or raise InputError. Only the file's name is kept, not its server path."""
        analyzer = create_analyzer(analysis.edit("data", file=dataset.name), dataset).validate()
        if analyzer.single_pipeline:
            return cls(analyzer.single_pipeline)
        selection = SpectrumSelection.from_spectra(analyzer)
        return cls(selection.build_pipeline(), selection=selection)

    @property
    def spectra(self) -> SpectraAnalyzer | None:
        return self.selection.spectra if self.selection else None

    @property
    def full_pipeline(self) -> Analyzer:
        """The analyzer of everything in the analysis file."""
        return self.spectra or self.pipeline

    @property
    def analysis(self) -> Analysis:
        return self.pipeline.settings

    @property
    def context(self) -> PageContext:
        truth = BUNDLED_MOCKS[self.example].get_true_values() if self.example and not self.analysis.polynomial else {}
        return PageContext(self.pipeline, truth, self.pinned_fit)

    def with_settings(self, analysis: Analysis) -> Workspace:
        """Return a copy with the settings `analysis`. Raise InputError if they are invalid."""
        pipeline = self.pipeline.with_settings(analysis)
        if pipeline.settings == self.analysis:
            return self
        # The levels of a large matrix replace those of another matrix, but never spectra that the user named.
        pipelines = self.spectra.pipelines.values() if self.spectra else ()
        can_replace = all(spectrum.dataset.levels for spectrum in pipelines)
        if can_replace and (levels := create_level_analyzer(analysis, pipeline.dataset)):
            cleared = replace(self, selection=None, pinned_fit=None, toggle_changes={})
            return cleared.with_selection(SpectrumSelection.from_spectra(levels))
        pipeline.validate()
        selection = self.selection and self.selection.apply_edit(pipeline.settings)
        return replace(self, pipeline=pipeline, selection=selection)

    def with_selection(self, selection: SpectrumSelection) -> Workspace:
        """Return a copy with `selection`. The pinned fit and the toggle changes are cleared if the keys change."""
        if selection == self.selection:
            return self
        pipeline = selection.build_pipeline().validate()
        same_keys = self.pipeline.setup.spec.keys == pipeline.setup.spec.keys
        base = self if same_keys else replace(self, pinned_fit=None, toggle_changes={})
        return replace(base, pipeline=pipeline, selection=selection)

    def with_formulas(self, **tables: dict[str, str]) -> Workspace:
        """Return a copy with `tables` (inputs or derived quantities) replaced in the whole analysis."""
        settings = self.full_pipeline.settings.edit(**tables)
        if settings == self.full_pipeline.settings:
            return self
        if self.selection:
            return self.with_selection(self.selection.with_settings(settings))
        return self.with_settings(settings)

    def apply_toggle(self, toggle: str, enabled: bool, analysis: Analysis) -> Workspace:
        """Return a copy with `analysis`, or with the earlier settings if `enabled` reverts `toggle`."""
        new = None
        if (last := self.toggle_changes.get(toggle)) and last.enabled != enabled:
            with suppress(InputError):  # the earlier settings may be invalid for the current data
                new = self.with_settings(last.revert_settings(self.analysis, analysis))
        new = new or self.with_settings(analysis)
        change = ToggleChange(enabled, self.analysis, new.analysis)
        return replace(new, toggle_changes={**self.toggle_changes, toggle: change})

    def with_pinned_fit(self, enabled: bool) -> Workspace:
        """Pin the fit if `enabled`. This freezes its window and states, because logGBF requires identical data."""
        new = self.apply_toggle("pin", enabled, edits.freeze_candidate(self.pipeline) if enabled else self.analysis)
        return replace(new, pinned_fit=new.pipeline.fit if enabled else None)

    def reload_with_layout(self, **fields: Any) -> Workspace:
        """Reread the files with the layout `fields`. If selected keys vanish, the default key gets their settings."""
        analysis, old = edits.with_layout(self.analysis, **fields), self.pipeline.dataset
        dataset = read_files(analysis, old.files, old.name)
        available = {*dataset.shapes, *analysis.combine}
        if not analysis.points and not all(available.issuperset(keys) for keys in self.pipeline.setup.spec.keys):
            analysis = edits.with_keys(self.pipeline, [dataset.default_key], dataset).edit(data=analysis.data)
        pipeline = Pipeline(analysis, dataset).validate()
        selection = self.selection and self.selection.apply_edit(pipeline.settings, dataset)
        return replace(self, pipeline=pipeline, selection=selection)

    def switch_to_example(self, example: Workspace) -> Workspace:
        """Return `example` with `previous` set. Uploaded data take precedence over an edited example there."""
        for candidate in (self, self.previous):
            if candidate and not candidate.example:
                return replace(example, previous=candidate)
        if example.lesson:
            return replace(example, previous=self.previous if self.lesson else self)
        return example

    def copy_without_results(self) -> Workspace:
        """Return a copy with only the files and settings. Results are large, and cheap to recompute."""
        previous = self.previous and self.previous.copy_without_results()
        selection = self.selection and self.selection.copy_without_results()
        pipeline = Pipeline(self.analysis, self.pipeline.dataset)
        return replace(self, pipeline=pipeline, previous=previous, selection=selection)

    def load_files(self, files: Sequence[File], layout: Layout | None = None) -> Workspace:
        """Load data, an analysis file or both from `files`. The data path in an analysis file is never opened."""
        toml_files = [file for file in files if file.name.lower().endswith(".toml")]
        data_files = tuple(file for file in files if file not in toml_files)
        if len(toml_files) > 1:
            raise InputError("bad-upload", f"This upload has {len(toml_files)} analysis files. Upload one at a time.")
        analysis = Analysis.from_toml(toml_files[0].open().read(), toml_files[0].name) if toml_files else Analysis()
        expected, current = PureWindowsPath(analysis.data.file or "").name, self.pipeline.dataset
        if not data_files and expected != current.name and analysis.data.sha256 != current.compute_checksum():
            message = f"{toml_files[0].name} is an analysis of {expected}. Upload the two together, or the data first."
            raise InputError("bad-upload", message)
        analysis = analysis.edit("data", layout=layout) if layout else analysis
        if not toml_files and not layout and (workspace := _try_open_points(data_files)):
            return workspace
        dataset = read_files(analysis, data_files or current.files, None if data_files else current.name)
        new = Workspace.from_analysis(analysis, dataset)
        new = new if toml_files else Workspace(_select_default_current(new.pipeline))
        return new if data_files else replace(self, pipeline=new.pipeline, selection=new.selection)


def _try_open_points(files: Sequence[File]) -> Workspace | None:
    """Open `files` as a table of points if the header has values with errors, and no time or sample column."""
    with suppress(InputError):
        dataset = points.from_files(files)
        roles = {infer_role(name) for name in points.load_cells(dataset)}
        if not roles & {"time", "sample"} and (analysis := edits.build_points_analysis(Analysis(), dataset)):
            return Workspace.from_analysis(analysis, dataset)
    return None


def _select_default_current(pipeline: Pipeline) -> Pipeline:
    """Return `pipeline` with the first three-point current selected, if its two-point functions are found."""
    entries = build_three_point_settings(find_three_point_keys(pipeline.dataset))
    if entries and not pipeline.settings.three_point:
        with suppress(InputError):
            first = tuple(entry for entry in entries if entry.current == entries[0].current)
            return pipeline.with_settings(pipeline.settings.edit(three_point=first)).validate()
    return pipeline


@cache
def _load_example(name: str) -> Dataset:
    """Load the example `name` once for all sessions, so that they share cached results."""
    files = tuple(collect_files(ASSETS_DIRECTORY / "examples" / f"{name}.dat"))
    return points.from_files(files) if isinstance(BUNDLED_MOCKS[name], ContinuumMock) else read_dataset(files)


def open_example(name: str = "pion", analysis: Analysis | None = None) -> Workspace:
    dataset = _load_example(name)
    if isinstance(mock := BUNDLED_MOCKS[name], ContinuumMock):
        settings = Analysis.from_dict(mock.analysis).edit(model=(analysis or Analysis()).model)
        return replace(Workspace.from_analysis(settings, dataset), example=name)
    analysis = analysis or (Analysis() if find_three_point_keys(dataset) else Analysis().edit("correlator", key=name))
    pipeline = Pipeline(analysis.edit("data", file=dataset.files[0].name), dataset)
    return Workspace(_select_default_current(pipeline), name)


def open_lesson(name: str) -> Workspace:
    lesson = load_lessons()[name]
    return replace(open_example(lesson.example, Analysis.from_dict(lesson.settings)), lesson=name)
