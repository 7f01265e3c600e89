"""The controls of a polynomial."""

import numpy as np
import streamlit as st

from corecalc.analysis.pipeline import Pipeline
from corecalc.config import MAX_STATES, Analysis, CorrelatorSettings, PolynomialSettings
from corecalc.dashboard.state import edits
from corecalc.dashboard.widgets import input_parsing, inputs
from corecalc.dashboard.widgets.controls.average import render_scan_range


def _toggle_polynomial(pipeline: Pipeline, enabled: bool) -> Analysis:
    key = pipeline.setup.spec.keys[0][0]
    settings = edits.clear_model_settings(pipeline.settings)
    if enabled:
        return settings.edit(polynomial=PolynomialSettings(key=key), correlator=())
    return settings.edit(polynomial=None, correlator=(CorrelatorSettings(key=key),))


def _with_x(pipeline: Pipeline, text: str) -> Analysis:
    """Return the settings with the x values in `text`. The windows are cleared, because they are in units of x."""
    x = input_parsing.parse_numbers(text) or None
    return pipeline.settings.edit("polynomial", x=x, window=None, times=None).edit("average", xmax=None)


def render_type_controls(pipeline: Pipeline) -> None:
    if pipeline.settings.formula or pipeline.settings.three_point:
        return
    inputs.render_toggle(
        "x–y data: fit a polynomial",
        bool(pipeline.settings.polynomial),
        _toggle_polynomial,
        help="Σ cᵢ (x/scale)ⁱ, averaged over the degree and the range of x. "
        "The other model's window and priors come back when you switch back.",
    )
    if (settings := pipeline.settings.polynomial) and (resolved := pipeline.setup.plan.settings.polynomial):
        x = " ".join(f"{x:.12g}" for x in resolved.x or ())
        help = "One for each value of a sample. With new ones, the ranges of x are automatic again."
        inputs.render_setting(st.text_input, "x", x, _with_x, help=help)
        inputs.render_optional_number("polynomial", "scale", settings.scale, resolved.scale)


def render_window(pipeline: Pipeline, resolved: Analysis, help: str) -> None:
    assert resolved.polynomial and resolved.polynomial.window
    stops = np.unique(pipeline.setup.ensemble.time).tolist()
    inputs.render_slider("Fit window", stops, list(resolved.polynomial.window), {"type": "window"}, help)


def reset_model(analysis: Analysis) -> Analysis:
    return analysis.edit("polynomial", degree=None)


def render_model(pipeline: Pipeline, resolved: Analysis) -> None:
    assert resolved.polynomial
    degree = resolved.polynomial.degree
    inputs.render_field(st.number_input, "polynomial", "degree", degree, min_value=0, max_value=MAX_STATES)


def render_ranges(pipeline: Pipeline) -> None:
    render_scan_range(pipeline, "degree", range(MAX_STATES + 1))
    render_scan_range(pipeline, "xmax", pipeline.setup.ensemble.time)
