"""The rows of the Spectrum page, and the commands that open and name them."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from corecalc.analysis.pipeline import Pipeline
from corecalc.analysis.table import match_keys
from corecalc.config import Analysis, spectrum_edits
from corecalc.dashboard.state import edits
from corecalc.dashboard.state.spectrum_selection import add_spectrum
from corecalc.dashboard.state.workspace import Workspace
from corecalc.data.key_selection import find_three_point_keys, resolve_key
from corecalc.errors import InputError
from corecalc.reporting.views.page_view import get_or_none
from corecalc.reporting.views.spectrum import RowSpec


def _get_unnamed_pipeline(workspace: Workspace) -> Pipeline:
    if (selection := workspace.selection) and selection.selected_name:
        return Pipeline(selection.unnamed_settings, workspace.pipeline.dataset)
    return workspace.pipeline


def _get_keys(pipeline: Pipeline) -> tuple[str, ...]:
    """Return the keys that `pipeline` fits, or () if a layout change has removed them."""
    return tuple(key for keys in get_or_none(lambda: pipeline.setup.spec.keys) or () for key in keys)


def _build_template_settings(pipeline: Pipeline) -> Analysis:
    """Return the settings that a single key would inherit from `pipeline` if it were selected in the sidebar."""
    if pipeline.settings.three_point:
        return spectrum_edits.remove_spectra(pipeline.setup.keyed_settings)
    keys = _get_keys(pipeline)
    return edits.with_keys(pipeline, keys[:1]) if keys[1:] else pipeline.settings.clear_automatic_settings()


def list_entries(workspace: Workspace, patterns: Sequence[str]) -> list[RowSpec]:
    """Return the named spectra, any unnamed joint fit, and the other keys that match `patterns`, in file order."""
    unnamed, shapes = _get_unnamed_pipeline(workspace), list(workspace.pipeline.dataset.shapes)
    pipelines = workspace.spectra.pipelines if workspace.spectra else {}
    entries = [RowSpec(_get_keys(pipeline), pipeline.settings, name) for name, pipeline in pipelines.items()]
    excluded = {key for entry in entries for key in entry.keys}
    unnamed_keys, template = _get_keys(unnamed), _build_template_settings(unnamed)
    if unnamed_keys[1:] and not unnamed.settings.three_point and all(entry.keys != unnamed_keys for entry in entries):
        entries.append(RowSpec(unnamed_keys, unnamed.settings))
    excluded |= set(find_three_point_keys(unnamed.dataset))  # their levels come from two-point functions
    rotated = {level.elements for pipeline in pipelines.values() for level in pipeline.dataset.levels.values()}
    excluded |= {key for elements in rotated for keys in elements for key in keys if not patterns}
    for key in (key for key in match_keys(shapes, patterns or ["*"]) if key not in excluded):
        entries.append(RowSpec((key,), unnamed.settings if unnamed_keys == (key,) else template.with_key(key)))
    indices = {key: index for index, key in enumerate(shapes)}
    return sorted(entries, key=lambda entry: indices.get(entry.keys[0], -1))


class _RowCommandBase(msgspec.Struct):
    keys: tuple[str, ...]
    name: str = ""

    def validate_name(self, workspace: Workspace) -> None:
        if self.name and not (workspace.selection and self.name in workspace.selection.spectra.pipelines):
            raise InputError("stale-edit", f"There is no longer a spectrum {self.name[:40]}.")

    def get_unnamed_settings(self, workspace: Workspace) -> Analysis:
        """Return the settings of this row in `workspace`, given that the row has no name."""
        unnamed = _get_unnamed_pipeline(workspace)
        if self.keys == _get_keys(unnamed):
            return unnamed.settings
        if len(self.keys) != 1:
            raise InputError("stale-edit", f"There is no longer a row for {', '.join(self.keys)[:40]}.")
        return _build_template_settings(unnamed).with_key(resolve_key(unnamed.dataset, self.keys[0]))


class OpenRowCommand(_RowCommandBase, tag="open"):
    """Selects the row that the other pages display."""

    @property
    def label(self) -> str:
        return f"Spectrum: {self.name}" if self.name else f"Correlator: {', '.join(self.keys)}"

    def edit_workspace(self, workspace: Workspace) -> Workspace:
        self.validate_name(workspace)
        if not (selection := workspace.selection):
            return workspace.with_settings(self.get_unnamed_settings(workspace))
        unnamed = selection.unnamed_settings if self.name else self.get_unnamed_settings(workspace)
        return workspace.with_selection(replace(selection, unnamed_settings=unnamed, selected_name=self.name or None))


class NameRowCommand(_RowCommandBase, tag="name"):
    """Names or renames a row. An empty `to` removes it from the analysis."""

    to: str = ""

    @property
    def label(self) -> str:
        return f"Name of {', '.join(self.keys[:1])}: {self.to.strip() or 'none'}"

    def edit_workspace(self, workspace: Workspace) -> Workspace:
        self.validate_name(workspace)
        selection, new_name = workspace.selection, self.to.strip()
        if new_name == self.name:
            return workspace
        if not (selection and self.name):
            unnamed = _get_unnamed_pipeline(workspace)
            pipeline = unnamed.with_settings(self.get_unnamed_settings(workspace))
            selection = add_spectrum(selection, unnamed.settings, pipeline, new_name)
            is_selected = selection.selected_name is None and self.keys == _get_keys(unnamed)
            return workspace.with_selection(replace(selection, selected_name=new_name) if is_selected else selection)
        if new_name:
            return workspace.with_selection(selection.rename_spectrum(self.name, new_name))
        if len(selection.spectra.pipelines) > 1:
            return workspace.with_selection(selection.remove_spectrum(self.name))
        return replace(workspace.with_selection(replace(selection, selected_name=self.name)), selection=None)


RowCommand = OpenRowCommand | NameRowCommand
