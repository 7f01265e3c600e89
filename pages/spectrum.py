import streamlit as st

from corecalc.dashboard import session
from corecalc.dashboard.state import spectrum_rows
from corecalc.dashboard.widgets import components, inputs
from corecalc.dashboard.widgets.controls import downloads, formulas
from corecalc.dashboard.widgets.controls import spectrum as controls
from corecalc.reporting.views.spectrum import build_spectrum_view

workspace = session.get_workspace()

with st.container(horizontal=True, vertical_alignment="bottom"):
    patterns = controls.render_key_filter(workspace)
    levels = {2: "lowest two", 1: "ground states"}
    default_states = 1 if workspace.pipeline.dataset.levels else 2  # a level's excited states are only contamination
    states = inputs.render_choice("Levels drawn", list(levels), default_states, format_func=levels.get, width=150)
    controls.render_table_download(patterns)
    downloads.render_analysis_button()
    controls.render_dispersion_button(patterns)
with st.container(horizontal=True, vertical_alignment="bottom"):
    formulas.render_global_formulas(workspace)
components.render_view(build_spectrum_view, spectrum_rows.list_entries(workspace, patterns), workspace.spectra, states)
