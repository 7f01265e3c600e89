"""The numbered headings of the sidebar's sections."""

from collections.abc import Callable

import streamlit as st

from corecalc.config import Analysis
from corecalc.dashboard.widgets import inputs


def render_heading(number: int, title: str, automatic: bool = False) -> None:
    state = "<small>automatic</small>" if automatic else ""
    st.html(f'<div class="cc-step"><span>{number}</span>{title}{state}</div>')


def render_resettable_heading(number: int, title: str, automatic: bool, reset: Callable[[Analysis], Analysis]) -> None:
    """Render a heading that is marked if `automatic`, and otherwise has a button that applies `reset`."""
    with st.container(horizontal=True, vertical_alignment="bottom", horizontal_alignment="distribute", wrap=False):
        render_heading(number, title, automatic)
        if not automatic:
            inputs.render_reset_button(title, reset, "Choose this from the data again.", size="small")
