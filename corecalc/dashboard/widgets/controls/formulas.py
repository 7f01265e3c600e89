"""The text inputs for the tables [inputs] and [derived]."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from corecalc.config.registry import FIELDS
from corecalc.dashboard import session
from corecalc.dashboard.state.workspace import Workspace
from corecalc.dashboard.widgets import input_parsing, inputs

_CROSS_SPECTRUM_HINTS = {
    "placeholder": "splitting = (upsilon.E0 - etab.E0) * hbarc / a_fm",
    "help": "Arithmetic on the parameters of named rows, as in `etab.E0`, the inputs and hbarc (in MeV fm), "
    "separated by semicolons. While no row has a name, a formula such as `E1 - E0` is a column of the table.",
}


def _render_global_table(workspace: Workspace, table: str, parse: Callable[[str], dict], **kwargs: Any) -> None:
    label = FIELDS["", table].label

    def handle_change(text: str) -> None:
        step_label = inputs.format_step_label(label, text or "none")
        session.get_state().try_update(step_label, lambda old: old.with_formulas(**{table: parse(text)}), label)

    text = input_parsing.format_assignments(getattr(workspace.full_pipeline.settings, table))
    inputs.render_control(st.text_input, label, text, handle_change, **kwargs)


def _render_inputs(workspace: Workspace, width: int) -> None:
    help = FIELDS["", "inputs"].declaration.help + " Separate them with semicolons."
    example = "a_fm = 0.0884(6)"
    _render_global_table(workspace, "inputs", input_parsing.parse_inputs, placeholder=example, help=help, width=width)


def render_spectrum_formulas(workspace: Workspace) -> None:
    """Render the formulas of the spectrum that `workspace` displays, whose parameters need no name prefix."""
    _render_inputs(workspace, 150)
    text = input_parsing.format_assignments(workspace.analysis.derived)
    example = "gap = E1 - E0; f = a0**2 * sqrt(2/E0)"
    inputs.render_field(st.text_input, "", "derived", text, input_parsing.parse_derived, placeholder=example)


def render_global_formulas(workspace: Workspace) -> None:
    _render_inputs(workspace, 260)
    _render_global_table(workspace, "derived", input_parsing.parse_derived, **_CROSS_SPECTRUM_HINTS)
