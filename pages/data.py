import streamlit as st

from corecalc.dashboard import session
from corecalc.dashboard.widgets import components, inputs
from corecalc.dashboard.widgets.controls import data as controls
from corecalc.dashboard.widgets.model_controls import MODEL_TYPE_CONTROLS, get_controls
from corecalc.reporting.views.cards import describe_key
from corecalc.reporting.views.data import M_EFF_TYPES, build_data_view

pipeline = session.get_workspace().pipeline
channel, mass_form = 0, M_EFF_TYPES[0]

with (row := st.container(horizontal=True, vertical_alignment="bottom")):
    if len(pipeline.setup.spec.keys) > 1:
        keys = [describe_key(pipeline.dataset, key) for key, *_ in pipeline.setup.spec.keys]
        channel = inputs.render_choice("Show", list(range(len(keys))), 0, format_func=keys.__getitem__)
    get_controls(pipeline).render_channel(pipeline, channel)
    if pipeline.setup.space.signals:
        help = "The form of one state that it is solved from."
        mass_form = inputs.render_choice("Effective mass", list(M_EFF_TYPES), mass_form, help=help)
# With several keys, the controls need a second row.
with st.container(horizontal=True, vertical_alignment="bottom") if len(pipeline.dataset.shapes) > 1 else row:
    for render_controls in MODEL_TYPE_CONTROLS:
        render_controls(pipeline)
with st.container(horizontal=True, vertical_alignment="bottom"):
    controls.render_sample_settings(pipeline)
with st.container():
    controls.render_layout_settings()
controls.render_exclusion_button(pipeline)
components.render_view(build_data_view, channel, mass_form)
