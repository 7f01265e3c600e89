"""The controls that filter the Spectrum page's rows and select the displayed spectrum."""

from dataclasses import replace
from typing import Any

import streamlit as st

from corecalc.analysis.table import match_keys
from corecalc.dashboard import session
from corecalc.dashboard.state import spectrum_rows
from corecalc.dashboard.state.workspace import Workspace
from corecalc.dashboard.widgets import inputs
from corecalc.dashboard.widgets.controls import downloads
from corecalc.data.readers import points
from corecalc.reporting.tables import to_csv
from corecalc.reporting.views import dispersion
from corecalc.reporting.views.spectrum import tabulate_joint_covariance

KEYS_LABEL, UNNAMED_OPTION = "Keys", "a correlator without a name"


def render_key_filter(workspace: Workspace) -> list[str]:
    """Render the filter for the keys of `workspace`, and return its glob patterns. An empty list means all keys."""
    state, keys = session.get_state(), list(workspace.pipeline.dataset.shapes)
    patterns = [pattern for pattern in state.choices.get(KEYS_LABEL, ()) if match_keys(keys, [pattern])]

    def set_patterns(new: list[str]) -> None:
        state.set_choice(KEYS_LABEL, new)
        if missing := [pattern for pattern in new if not match_keys(keys, [pattern])]:
            state.set_error(f"No key matches {missing[0]}. In a pattern, * stands for any text.")

    help = "Pick keys, or type a pattern such as `1s0.*`. Named rows are always there."
    kwargs: dict[str, Any] = {"accept_new_options": True, "placeholder": f"all {len(keys):,}", "help": help}
    options = list(dict.fromkeys([*keys, *patterns]))
    inputs.render_control(st.multiselect, KEYS_LABEL, patterns, set_patterns, options=options, **kwargs)
    return patterns


def render_table_download(patterns: list[str]) -> None:
    def build_csv(workspace: Workspace) -> bytes:
        rows = spectrum_rows.list_entries(workspace, patterns)
        table = tabulate_joint_covariance(workspace.pipeline.dataset, rows, workspace.spectra)
        return to_csv(table).encode("utf-8-sig", errors="replace")

    help = "A CSV file of every row's levels and the quantities derived from named rows, with their covariance."
    downloads.render_button("Table with covariance", build_csv, "spectrum.csv", help)


def render_dispersion_button(patterns: list[str]) -> None:
    def open_dispersion_fit(current: Workspace) -> Workspace:
        rows = spectrum_rows.list_entries(current, patterns)
        file = dispersion.build_points_file(current.pipeline.dataset, rows, current.spectra)
        new = Workspace.from_analysis(dispersion.DISPERSION_ANALYSIS, points.from_files([file]))
        session.get_state().redirect_page = "Explore"
        return new

    workspace, label = session.get_workspace(), "Fit a dispersion relation"
    if dispersion.has_momenta(workspace.pipeline.dataset, spectrum_rows.list_entries(workspace, patterns)):
        help = "The ground states, with their covariance, become the points of a new analysis. Undo leads back."
        inputs.render_button(label, lambda: session.get_state().try_update(label, open_dispersion_fit), help=help)


def render_spectrum_selector(workspace: Workspace) -> None:
    if not workspace.selection:
        return

    def select_spectrum(name: str, old: Workspace) -> Workspace:
        if not old.selection or name not in (*old.selection.settings.spectra, UNNAMED_OPTION):
            return old
        return old.with_selection(replace(old.selection, selected_name=None if name == UNNAMED_OPTION else name))

    inputs.render_control(
        st.selectbox,
        "Spectrum shown",
        workspace.selection.selected_name or UNNAMED_OPTION,
        lambda name: session.get_state().try_update(f"Spectrum: {name}", lambda old: select_spectrum(name, old)),
        options=[*workspace.selection.settings.spectra, UNNAMED_OPTION],
        help="The settings below, and all pages but Spectrum, are about this one.",
    )
    if not workspace.selection.selected_name:
        st.caption("This is not in the analysis file until you name its row on the Spectrum page.")
