"""The settings of the model average."""

from collections.abc import Iterable

import numpy as np
import streamlit as st

from corecalc.analysis.pipeline import Pipeline
from corecalc.config import CRITERION_NAMES, AverageSettings
from corecalc.config.registry import FIELDS
from corecalc.dashboard.widgets import inputs
from corecalc.reporting.views.page_view import get_or_none


def render_scan_range(pipeline: Pipeline, name: str, stops: Iterable[float]) -> None:
    bounds = list(getattr(pipeline.setup.plan.settings.average, name))
    positions = sorted(set(map(float, stops)))
    control = FIELDS["average", name].declaration
    inputs.render_slider(control.label, positions, bounds, {"type": "range", "name": name}, control.help)


def render_weighting(pipeline: Pipeline) -> None:
    settings = pipeline.settings.average
    inputs.render_field(st.selectbox, "average", "criterion", settings.criterion, options=CRITERION_NAMES, width=110)
    labels = []
    if weighted := get_or_none(lambda: pipeline.selection.weighted_scan):
        labels = [weighted.scan.candidates[m].label for m in np.argsort(weighted.ic, kind="stable")[:500]]
    excluded, options = list(settings.exclude), list(dict.fromkeys([*settings.exclude, *labels]))
    inputs.render_field(st.multiselect, "average", "exclude", excluded, tuple, options=options, placeholder="none")


def render_toggles(pipeline: Pipeline) -> None:
    settings = pipeline.settings.average
    inputs.render_field(st.toggle, "average", "full_bias", settings.full_bias)
    if pipeline.setup.space.signals:
        inputs.render_field(st.toggle, "average", "screen", bool(pipeline.setup.plan.settings.average.screen))
    help, default = "Choose the ranges from the data again.", AverageSettings()
    inputs.render_reset_button("Average", lambda old: old.edit(average=default), help, disabled=settings == default)
