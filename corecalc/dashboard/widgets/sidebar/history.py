"""The Undo and Redo buttons, and the list of history steps."""

import streamlit as st

from corecalc.dashboard import session
from corecalc.dashboard.widgets import components, inputs


def process_undo_clicks() -> None:
    """Move through the history by the net number of Redo and Undo clicks since the last rerun."""
    state, count = session.get_state(), components.get_click_count("undo", "session")
    if count is not None and (delta := count - state.editor.net_redo_count):
        state.editor.net_redo_count = count
        state.restore_step(min(max(state.editor.history.position + delta, 0), len(state.editor.history.steps) - 1))


def render_history() -> None:
    state = session.get_state()
    steps, position = state.editor.history
    buttons = [
        {"label": label, "delta": delta, "disabled": not 0 < step < len(steps)}
        | {"title": f"{label}: {steps[step].label}" if 0 < step < len(steps) else ""}
        for label, delta, step in (("Undo", -1, position), ("Redo", 1, position + 1))
    ]
    components.mount_component("undo", "session", buttons=buttons)
    popover = st.popover("History", type="tertiary", key="history", on_change="rerun")
    if popover.open:
        titles = {index: f"{index}. {steps[index].label}" for index in reversed(range(len(steps)))}
        with popover:
            inputs.render_select("Go to the step", position, state.restore_step, titles, width=280)
