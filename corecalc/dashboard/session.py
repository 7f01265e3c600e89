"""Access to the SessionState of the current rerun."""

from contextvars import ContextVar

import streamlit as st

from corecalc.dashboard.server.dashboard_server import SERVER
from corecalc.dashboard.state.session_state import SessionState
from corecalc.dashboard.state.workspace import Workspace, open_lesson
from corecalc.reporting.views.lessons import load_lessons
from corecalc.runtime.text import format_suggestion

# Any access to st.session_state may abort a superseded rerun, which must not interrupt an edit.
_CURRENT_STATE: ContextVar[SessionState] = ContextVar("session")
TOKEN_PARAMETER = "s"  # the URL query parameter that holds the snapshot's token


def bind_state() -> SessionState:
    """Bind the tab's session to this rerun. A tab that opens with a token gets a copy, so that tabs are isolated."""
    query = st.query_params.to_dict()
    if "session" not in st.session_state:
        snapshot = SERVER.snapshots.get_snapshot(query.get(TOKEN_PARAMETER, ""))
        new = SERVER.create_session(snapshot)
        if TOKEN_PARAMETER in query and not snapshot:
            new.set_error("The session in this link has expired, or the server has restarted.")
        st.session_state.session = new
    _CURRENT_STATE.set(state := st.session_state.session)
    if (lesson := query.get("lesson")) in load_lessons():
        start_lesson(lesson)
    elif lesson is not None:
        state.set_error(f"There is no lesson {lesson[:40]}. {format_suggestion(lesson, load_lessons())}")
    if query != {TOKEN_PARAMETER: state.token}:
        st.query_params.from_dict({TOKEN_PARAMETER: state.token})
    return state


def get_state() -> SessionState:
    return _CURRENT_STATE.get()


def get_workspace() -> Workspace:
    return get_state().editor.workspace


def start_lesson(name: str) -> None:
    get_state().try_update(f"Lesson {name}", lambda old: old.switch_to_example(open_lesson(name)))
