"""The dashboard. Open it with `corecalc`, or from a checkout with `streamlit run app.py`."""

import streamlit as st

from corecalc.dashboard.page_layout import render_app
from corecalc.dashboard.server.lifespan import manage_lifespan
from corecalc.dashboard.server.routes import build_routes

app = st.App(render_app, routes=build_routes(), lifespan=manage_lifespan)
