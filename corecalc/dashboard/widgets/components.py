"""The components that the dashboard's JavaScript renders: the view, sliders, the uploader and messages."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from corecalc.dashboard import session
from corecalc.dashboard.server.routes import get_max_upload_bytes
from corecalc.errors import Message
from corecalc.reporting.views.page_view import PageView, render_notice
from corecalc.runtime.paths import read_asset

KEY_FORMAT = "cc-{}-{}"  # the component's type and key; shell.css selects elements by it


def mount_component(component_type: str, key: str, **data: Any) -> None:
    """Mount the component `component_type` of assets/live.js, and pass it `data`."""
    component = st.components.v2.component("corecalc", js=read_asset("mount.js"), isolate_styles=False)
    data = {
        "component": component_type,
        "session": session.get_state().id,
        "revision": st.session_state.revision,
        **data,
    }
    key = KEY_FORMAT.format(component_type, key)
    component(key=key, data=data, on_rerun_change=lambda: None, on_count_change=lambda: None)


def get_click_count(component_type: str, key: str) -> int | None:
    """Return the net click count of `key`, or None after a page switch or if it belongs to an earlier session."""
    counter = (st.session_state.get(KEY_FORMAT.format(component_type, key)) or {}).get("count") or {}
    return int(counter["net"]) if counter.get("session") == session.get_state().id else None


def render_view(build_view: Callable[..., PageView], *options: Any) -> None:
    """Render `build_view(context, *options)`. A drag calls `build_view` again for each preview."""
    mount_component("view", "page", **session.get_state().set_view(build_view, *options))


def render_connection() -> None:
    """Send the session's error message and pending download to the browser."""
    error, file = session.get_state().editor.error, session.get_state().transfers.download
    message = render_notice(t"{error.message}{error.suffix}", "error") if error else ""
    mount_component("connection", "session", message=message, file=file and {"token": file.token, "name": file.name})


def render_uploader(label: str, help: str, directory: bool = False) -> None:
    """Render an uploader for files or a `directory`. Streamlit's would silently drop files that fail to arrive."""
    mount_component("upload", label, label=label, help=help, directory=directory, max_bytes=get_max_upload_bytes())


def render_message(text: Message, level: str = "error") -> None:
    """Render `text` as escaped HTML. Streamlit's alerts would interpret user input as Markdown."""
    st.html(render_notice(text, level))
