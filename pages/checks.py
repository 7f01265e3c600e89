import streamlit as st

from corecalc.dashboard import session
from corecalc.dashboard.widgets import components, inputs
from corecalc.dashboard.widgets.controls import downloads
from corecalc.reporting.views.checks import build_checks_view

pipeline = session.get_workspace().pipeline
fit = pipeline.fit

with st.container(horizontal=True, vertical_alignment="bottom"):
    help = f"Of {fit.headline}. The forecast says how many configurations this needs."
    target = pipeline.settings.check.target
    inputs.render_optional_number("check", "target", target, None, placeholder="half of today's", width=200, help=help)
    st.space("stretch")
    downloads.render_export_buttons()
components.render_view(build_checks_view)
