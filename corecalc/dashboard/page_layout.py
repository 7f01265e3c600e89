"""The layout that all pages share: navigation and the sidebar."""

import logging

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from corecalc.dashboard import session
from corecalc.dashboard.server import scheduler
from corecalc.dashboard.server.dashboard_server import SERVER
from corecalc.dashboard.server.frame_stream import INTERNAL_ERROR_MESSAGE
from corecalc.dashboard.widgets import components, inputs, sidebar
from corecalc.dashboard.widgets.sidebar import history
from corecalc.errors import InputError
from corecalc.runtime.paths import ASSETS_DIRECTORY, SITE_DIRECTORY, read_asset

PAGES = ("Explore", "Data", "Errors", "Stability", "Priors", "Spectrum", "Checks")  # each is a script in pages/


def render_app() -> None:
    # Render the page first, so that its charts load while the sidebar is built.
    with scheduler.acquire_slot(scheduler.EDIT_DELAY):
        connection_slot = _render_page()
    with scheduler.acquire_slot(scheduler.SIDEBAR_DELAY), st.sidebar:
        sidebar.render_sidebar()
    with connection_slot:
        components.render_connection()


def _render_page() -> DeltaGenerator:
    """Process the user's edits and render the page. Return the container for the connection component."""
    st.set_page_config("corecalc", layout="wide", initial_sidebar_state=300)
    st.html(f"<style>{read_asset('shell.css')}{read_asset('page_view.css')}</style>")
    st.logo(str(ASSETS_DIRECTORY / "logo.svg"))
    directory = SITE_DIRECTORY / "pages"
    pages = [st.Page(directory / f"{name.lower()}.py", title=name, default=name == PAGES[0]) for name in PAGES]
    page = st.navigation(pages, position="top")
    # These containers exist even when empty, so that the page keeps its element indices and its charts stay mounted.
    with st.container(key="working"):
        st.html('<div class="cc-working" role="status">Working…<span>Large fits take a while.</span></div>')
    state = session.bind_state()
    inputs.process_events()
    if redirect := state.redirect_page:
        state.redirect_page = None
        st.switch_page(pages[PAGES.index(redirect)], query_params=st.query_params.to_dict())
    history.process_undo_clicks()
    # This rerun may miss direct requests with a later revision.
    st.session_state.revision = state.revision
    connection_slot = st.container(key="connection")
    with st.container():
        if not SERVER.kernels_ready.wait(0.02):
            with st.spinner("Loading the kernels. The first start compiles them, which takes a few seconds."):
                SERVER.kernels_ready.wait(60)
    try:
        page.run()
    except InputError as error:
        state.clear_view()
        components.render_message(error)
    except Exception:
        logging.getLogger("corecalc").exception("Page rendering failed")
        state.clear_view()
        components.render_message(INTERNAL_ERROR_MESSAGE)
    return connection_slot
