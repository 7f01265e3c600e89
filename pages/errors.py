import streamlit as st

from corecalc.dashboard import session
from corecalc.dashboard.widgets import components, inputs
from corecalc.dashboard.widgets.controls import downloads, engines, formulas
from corecalc.reporting.figures.distributions import get_default_names
from corecalc.reporting.views.errors import build_errors_view

pipeline = session.get_workspace().pipeline
fit = pipeline.fit
names = fit.ordered_names

with st.container(horizontal=True, vertical_alignment="bottom"):
    formulas.render_spectrum_formulas(session.get_workspace())
    corner_names = inputs.render_choice("Corner plot of", names, get_default_names(fit)[:3], max_selections=5)
    pair = engines.render_contour_axes(fit, width=105)
    trace_name = inputs.render_choice("Trace of", names, pair[0], width=105, help="For the convergence charts.")
with st.container(horizontal=True, gap="medium"):
    engines.render_sampler_settings(pipeline.settings)
    if pipeline.setup.ensemble.can_resample:
        engines.render_bootstrap_settings(pipeline.settings)
with st.container(horizontal=True, vertical_alignment="bottom"):
    engines.render_draw_counts(pipeline.settings)
    downloads.render_draws_button("Metropolis draws", lambda current: current.chains, "metropolis.npz")
    if pipeline.setup.ensemble.can_resample:
        downloads.render_draws_button("Bootstrap replicas", lambda current: current.bootstrap, "bootstrap.npz")
components.render_view(build_errors_view, corner_names, pair, trace_name)
