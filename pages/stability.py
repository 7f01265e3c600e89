import streamlit as st

from corecalc.dashboard import session
from corecalc.dashboard.widgets import components, inputs
from corecalc.dashboard.widgets.controls import average, downloads
from corecalc.dashboard.widgets.model_controls import get_controls
from corecalc.inference.models.parameters import sort_display_names
from corecalc.reporting.views.page_view import get_or_none
from corecalc.reporting.views.stability import build_stability_view

pipeline = session.get_workspace().pipeline
weighted = get_or_none(lambda: pipeline.selection.weighted_scan)
names = sort_display_names(weighted.scan.parameters) if weighted else [pipeline.setup.space.largest_model.primary.name]

with st.container(horizontal=True, gap="medium"):
    get_controls(pipeline).render_ranges(pipeline)
with st.container(horizontal=True, vertical_alignment="bottom"):
    name = inputs.render_choice("Parameter", names, names[0], width=110)
    axes = {False: "window", True: pipeline.setup.space.largest_model.labels.order}
    by_order = not pipeline.setup.space.signals
    if pipeline.setup.space.largest_model.labels.has_windows:
        by_order = inputs.render_choice("Plot against", list(axes), by_order, format_func=axes.get, width=110)
    average.render_weighting(pipeline)
    methods = ["bootstrap", "jackknife"][: 1 + (pipeline.setup.ensemble.samples is not None)]
    help = "The whole average, with its weights recomputed."
    method = inputs.render_choice("Resample by", methods, methods[0], width=120, help=help)
    with st.container(horizontal=True, vertical_alignment="center", width="content"):
        average.render_toggles(pipeline)
components.render_view(build_stability_view, name, method, by_order)
if pipeline.setup.ensemble.can_resample and get_or_none(lambda: pipeline.average) is not None:
    file_name = f"average-{method}.npz"
    downloads.render_draws_button("Replicas of the average", lambda p: p.resample_average(method), file_name)
