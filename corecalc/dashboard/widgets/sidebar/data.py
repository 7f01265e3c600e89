"""Step 1: data selection."""

import streamlit as st

from corecalc.dashboard import session
from corecalc.dashboard.state import edits
from corecalc.dashboard.state.workspace import Workspace, open_example
from corecalc.dashboard.widgets import components, inputs
from corecalc.dashboard.widgets.controls import spectrum
from corecalc.dashboard.widgets.model_controls import get_controls, three_point
from corecalc.dashboard.widgets.sidebar import history
from corecalc.dashboard.widgets.sidebar.headings import render_heading
from corecalc.data.key_selection import find_matrices, find_three_point_keys
from corecalc.reporting.views.cards import describe_key
from corecalc.synthetic import BUNDLED_MOCKS

UPLOAD_HELP = (
    "Text, CSV, xlsx, HDF5, NumPy, pyerrors' JSON or a zip. "
    "One file, or one per configuration, with or without an analysis file."
)


def _open_source(name: str) -> None:
    session.get_state().try_update(
        f"Source: {name.lstrip('/')}",
        lambda old: old.switch_to_example(open_example(name)) if name in BUNDLED_MOCKS else old.previous or old,
    )


def render_section(workspace: Workspace) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom", wrap=False, key="first-step"):
        render_heading(1, "Data")
        history.render_history()
    pipeline, uploaded = workspace.pipeline, workspace.previous if workspace.example else workspace
    # The slash distinguishes an uploaded file from an example of the same name.
    file_names = [uploaded.pipeline.dataset.name] if uploaded and not uploaded.example else []
    titles = {f"/{name}": name for name in file_names}
    titles |= {name: f"{mock.title} (synthetic)" for name, mock in BUNDLED_MOCKS.items()}
    source = workspace.example or f"/{pipeline.dataset.name}"
    inputs.render_select("Source", source, _open_source, titles, label_visibility="collapsed")
    components.render_uploader("Upload correlators", UPLOAD_HELP)
    spectrum.render_spectrum_selector(workspace)
    shapes = pipeline.dataset.shapes
    if len(shapes) == 1:
        return
    if (detected_keys := find_three_point_keys(pipeline.dataset)) or pipeline.settings.three_point:
        three_point.render_key_selector(pipeline, detected_keys)
    if pipeline.settings.three_point:
        three_point.render_endpoints(pipeline)
        return
    matrices, selected = find_matrices(shapes), [key for key, *_ in pipeline.setup.spec.keys]
    matrix_name = next((name for name, members in matrices.items() if [m.key for m in members] == selected), None)
    inputs.render_setting(
        st.selectbox,
        "Correlator",
        matrix_name or selected[0],
        lambda current, key: edits.with_keys(current, [key]),
        options=[*(name for name in matrices if name not in shapes), *shapes],
        format_func=lambda key: describe_key(pipeline.dataset, key) if key in shapes else f"{key} (whole matrix)",
        help="Type to search. The window, model and priors that you have set stay, until you reset them.",
    )
    get_controls(pipeline).render_joint_keys(pipeline, selected, matrix_name)
