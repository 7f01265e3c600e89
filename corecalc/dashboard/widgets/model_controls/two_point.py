"""The controls of two-point functions."""

from functools import partial

import numpy as np
import streamlit as st

from corecalc.analysis.pipeline import Pipeline
from corecalc.config import MAX_STATES, Analysis, ModelSettings
from corecalc.dashboard.state import edits
from corecalc.dashboard.widgets import inputs
from corecalc.dashboard.widgets.controls.average import render_scan_range
from corecalc.dashboard.widgets.inputs import AUTOMATIC
from corecalc.data.key_selection import find_matrices
from corecalc.reporting.views.cards import describe_key


def render_joint_keys(pipeline: Pipeline, selected: list[str], matrix_name: str | None) -> None:
    if matrix_name:
        return
    shapes = pipeline.dataset.shapes
    inputs.render_setting(
        st.multiselect,
        "Fit jointly with",
        selected[1:],
        lambda current, keys: edits.with_keys(current, [current.setup.spec.keys[0][0], *keys]),
        options=[key for key in shapes if key != selected[0]],
        format_func=partial(describe_key, pipeline.dataset),
        placeholder="no other",
        help="Further correlators that share these energies.",
    )
    for name, members in find_matrices(shapes).items():
        if any(selected[0] in (member.key, *member.also) for member in members):
            size = len({member.source for member in members})
            label, edit = f"Fit its {size} × {size} matrix", partial(edits.with_keys, keys=[name])
            help = "All elements at once, with transposed ones averaged."
            inputs.render_edit_button(label, edit, key=f"matrix-{name}", help=help, width="stretch")


def render_channel(pipeline: Pipeline, index: int) -> None:
    settings, resolved = pipeline.setup.keyed_settings.correlator[index], pipeline.setup.plan.settings.correlator[index]
    if pipeline.setup.space.matrix:
        st.caption("These hold for every element of the matrix.")
    inputs.render_optional_number("correlator", "t0", settings.t0, resolved.t0, channel=index)
    inputs.render_optional_number("correlator", "period", settings.period, resolved.period, channel=index)
    titles = {0: AUTOMATIC if settings.sign else f"{resolved.sign:+} ({AUTOMATIC})", 1: "+1", -1: "-1"}
    kwargs = {"channel": index, "format_func": titles.get}
    inputs.render_optional_select("correlator", "sign", settings.sign, 0, [1, -1], **kwargs)


def render_window(pipeline: Pipeline, resolved: Analysis, help: str) -> None:
    channels = list(range(len(resolved.correlator)))
    if len(channels) > 1:
        titles = {-1: "all correlators"}
        titles |= {c: describe_key(pipeline.dataset, str(resolved.correlator[c].key)) for c in channels}
        choice = inputs.render_choice("Window of", list(titles), -1, format_func=titles.get)
        channels = channels if choice < 0 else [choice]
    stops = np.unique(pipeline.setup.ensemble.time[np.isin(pipeline.setup.ensemble.channel, channels)]).tolist()
    bounds = [end for c in channels for end in resolved.correlator[c].window or stops]
    command = {"type": "window", "channels": channels}
    inputs.render_slider("Fit window", stops, [min(bounds), max(bounds)], command, help)


def reset_model(analysis: Analysis) -> Analysis:
    return analysis.edit(model=ModelSettings()).edit("average", constant=None)


def render_model(pipeline: Pipeline, resolved: Analysis) -> None:
    with st.container(horizontal=True, wrap=False):
        for name, minimum in (("states", 1), ("oscillating", 0)):
            value = getattr(resolved.model, name)
            inputs.render_field(st.number_input, "model", name, value, min_value=minimum, max_value=MAX_STATES)
    inputs.render_field(st.toggle, "model", "constant", bool(resolved.model.constant))


def _toggle_linear_amplitudes(pipeline: Pipeline, linear: bool) -> Analysis:
    priors = {name: prior for name, prior in pipeline.settings.prior.items() if name not in ("a", "A")}
    prior_key = "A" if linear else "a"
    return pipeline.settings.edit(prior={**priors, prior_key: pipeline.setup.space.automatic_priors.table[prior_key]})


def render_priors(pipeline: Pipeline, resolved: Analysis) -> None:
    if "A" in pipeline.setup.space.automatic_priors:
        help = "Fit A in place of a². Needed where the effective mass rises to its plateau."
        inputs.render_toggle("Amplitudes of either sign", "A" in resolved.prior, _toggle_linear_amplitudes, help=help)


def render_tmin_range(pipeline: Pipeline) -> None:
    render_scan_range(pipeline, "tmin", pipeline.setup.ensemble.time)


def render_ranges(pipeline: Pipeline) -> None:
    settings, resolved = pipeline.settings, pipeline.setup.plan.settings.average
    render_tmin_range(pipeline)
    render_scan_range(pipeline, "tmax", pipeline.setup.ensemble.time)
    render_scan_range(pipeline, "states", range(1, max(8, (resolved.states or (1, 1))[1]) + 1))
    if resolved.oscillating != (0, 0) or settings.average.oscillating or settings.model.oscillating:
        maximum = max(5, (resolved.oscillating or (0, 0))[1])
        render_scan_range(pipeline, "oscillating", range(maximum + 1))
