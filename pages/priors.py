import streamlit as st

from corecalc.dashboard import session
from corecalc.dashboard.widgets import components, inputs
from corecalc.dashboard.widgets.controls import priors as controls
from corecalc.reporting.views.lessons import build_lesson_view
from corecalc.reporting.views.priors import build_priors_view

pipeline = session.get_workspace().pipeline

with st.container():
    lesson = controls.render_lesson()
    if not lesson:
        fit = pipeline.fit
        with st.container(horizontal=True, vertical_alignment="bottom"):
            group, hyperparameter = controls.render_sweep_selector(fit)
            help = "The result that the sweep shows."
            name = inputs.render_choice("and watch", fit.ordered_names, fit.headline, width=110, help=help)
            controls.render_prior_slider(pipeline, group, hyperparameter)
            controls.render_sweep_buttons(fit, group, hyperparameter)
if lesson:
    components.render_view(build_lesson_view, lesson)
else:
    components.render_view(build_priors_view, group, hyperparameter, name)
