import streamlit as st

from corecalc.dashboard import session
from corecalc.dashboard.state.commands import HIGHLIGHT_CHOICE
from corecalc.dashboard.widgets import components, inputs
from corecalc.dashboard.widgets.controls import data, engines
from corecalc.inference.models.formula import FormulaModel
from corecalc.reporting.figures.distributions import get_default_names
from corecalc.reporting.views.cards import describe_key
from corecalc.reporting.views.explore import build_explore_view
from corecalc.reporting.views.page_view import get_or_none

pipeline = session.get_workspace().pipeline
names, pair, channel, show_average = [], ("", ""), None, False

data.render_exclusion_button(pipeline)
view_slot = st.container()
with st.container(horizontal=True, vertical_alignment="bottom"):
    if len(pipeline.setup.spec.keys) > 1:
        labels = {-1: "all, by GEVP"} if pipeline.setup.space.matrix else {}
        labels |= {-1: "ratios"} if pipeline.settings.three_point else {}
        labels |= {i: describe_key(pipeline.dataset, key) for i, (key, *_) in enumerate(pipeline.setup.spec.keys)}
        label = "First chart of" if pipeline.settings.three_point else "Effective mass of"
        choice = inputs.render_choice(label, list(labels), min(labels), format_func=labels.get, width=170)
        channel = None if choice < 0 else choice
    model = pipeline.setup.space.largest_model
    if isinstance(model, FormulaModel) and len(variables := list(model.variables.columns)) > 1:
        channel = variables.index(inputs.render_choice("Against", variables, variables[0], width=120))
    if average := get_or_none(lambda: pipeline.average):
        show_average = engines.render_posterior_switch()
    if result := average if show_average else get_or_none(lambda: pipeline.fit):
        help, default = "Up to four. The Errors page has more.", get_default_names(result)
        names = inputs.render_choice("Distributions of", result.ordered_names, default, max_selections=4, help=help)
        pair = engines.render_contour_axes(result, width=120)
with view_slot:
    highlighted_model = session.get_state().choices.get(HIGHLIGHT_CHOICE, "") if show_average else ""
    components.render_view(build_explore_view, names, pair, channel, show_average, highlighted_model)
