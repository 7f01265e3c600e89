"""Step 4: the priors."""

from functools import partial
from typing import Any

import streamlit as st

from corecalc.analysis.pipeline import Pipeline
from corecalc.config import Analysis
from corecalc.dashboard.state import edits
from corecalc.dashboard.widgets import inputs
from corecalc.dashboard.widgets.model_controls import get_controls
from corecalc.dashboard.widgets.sidebar.headings import render_resettable_heading
from corecalc.inference.models.model import Model
from corecalc.inference.models.parameters import Parameter
from corecalc.inference.models.priors import Priors

MAX_ROWS = 12  # above this, the sidebar shows one prior key at a time
VISIBLE_STATE_COUNT = 3  # the priors of higher states are behind a disclosure
PRIOR_HELP = "Write a centre and width, as in 0.5(2). With *log* the prior is log-normal, and so positive."


def _get_highest_state(parameter: Parameter) -> int:
    """Return the highest state that `parameter` belongs to, or 0 if it belongs to none."""
    own_state = parameter.state if parameter.tower is not None else 0
    return max([own_state, *(state for *_, state in parameter.endpoints)])


def _list_hidden_rows(rows: list[Parameter]) -> list[Parameter]:
    """Return the `rows` of all but the lowest states. An oscillating ground state counts as one of those."""
    towers = {parameter.tower for parameter in rows if parameter.is_energy} - {None, ""}
    limits = dict.fromkeys(towers, 1)
    return [p for p in rows if _get_highest_state(p) >= limits.get(p.tower, VISIBLE_STATE_COUNT - len(towers))]


def _render_row(parameter: Parameter, priors: Priors) -> None:
    key, state, name = parameter.prior_key, parameter.state, parameter.prior_name
    prior = priors.get_prior(key, state)

    def edit_prior(field: str, pipeline: Pipeline, value: Any) -> Analysis:
        current = edits.get_displayed_candidate(pipeline).model.priors
        old = current.get_prior(key, state) if current.resolve_key(key) else prior
        return edits.with_priors(pipeline, {parameter: old._replace(**{field: value})})

    with st.container(horizontal=True, vertical_alignment="center", wrap=False, key=f"prior-row-{name}"):
        inputs.render_setting(st.text_input, name, prior.text, partial(edit_prior, "text"), f"Prior {name}")
        edit_family = partial(edit_prior, "lognormal")
        help = PRIOR_HELP + " Each dE is the gap above the state below." * parameter.is_energy
        inputs.render_setting(st.checkbox, "log", prior.lognormal, edit_family, f"Log-normal {name}", help=help)


def render_section(pipeline: Pipeline, resolved: Analysis, model: Model) -> None:
    render_resettable_heading(4, "Priors", not pipeline.settings.prior, lambda analysis: analysis.edit(prior={}))
    rows = sorted(model.list_parameters(), key=lambda parameter: not parameter.is_energy)
    if len(rows) - len(hidden_rows := _list_hidden_rows(rows)) > MAX_ROWS:
        prior_keys = list(dict.fromkeys(parameter.prior_key for parameter in rows))
        prior_key = inputs.render_choice("Priors of", prior_keys, prior_keys[0])
        rows = [parameter for parameter in rows if parameter.prior_key == prior_key]
    rows.sort(key=_get_highest_state)
    hidden_rows = [parameter for parameter in rows if parameter in hidden_rows]
    for parameter in (parameter for parameter in rows if parameter not in hidden_rows):
        _render_row(parameter, model.priors)
    if hidden_rows:
        with st.expander("Priors of higher states", key="higher-priors", type="compact"):
            for parameter in hidden_rows:
                _render_row(parameter, model.priors)
    get_controls(pipeline).render_priors(pipeline, resolved)
