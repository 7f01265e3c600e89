"""The controls of the bootstrap, the sampler and the contour plot."""

from typing import Any

import streamlit as st

from corecalc.config import Analysis
from corecalc.config.registry import FIELDS
from corecalc.dashboard.widgets import inputs
from corecalc.inference.fitting.result import Result
from corecalc.reporting.figures.distributions import get_default_pair


def render_posterior_switch() -> bool:
    """Render the choice between the distributions of the fit and of the average. Return True for the average."""
    options = ["This fit", "The average"]
    help = "The histograms and contours of the single fit, or of all models in proportion to their weights."
    choice = inputs.render_choice("Show", options, options[0], st.segmented_control, required=True, help=help)
    return bool(choice == options[1])


def render_contour_axes(result: Result, **options: Any) -> tuple[str, str]:
    first, second = get_default_pair(result)
    names = result.ordered_names
    x = inputs.render_choice("Contour of", names, first, help="The horizontal axis of the contours.", **options)
    return x, inputs.render_choice("against", names, second, help="The vertical axis of the contours.", **options)


def render_prior_resampling(analysis: Analysis) -> None:
    inputs.render_field(st.toggle, "bootstrap", "priors", analysis.bootstrap.priors)


def render_bootstrap_settings(analysis: Analysis) -> None:
    settings = analysis.bootstrap
    render_prior_resampling(analysis)
    inputs.render_field(st.toggle, "bootstrap", "dropouts", settings.dropouts)
    enabled = settings.covariance == "recomputed"
    inputs.render_field(st.toggle, "bootstrap", "covariance", enabled, lambda on: "recomputed" if on else "frozen")


def render_sampler_settings(analysis: Analysis) -> None:
    enabled = analysis.sample.method == "plain"
    inputs.render_field(st.toggle, "sample", "method", enabled, lambda on: "plain" if on else "collapsed")


def render_draw_counts(analysis: Analysis) -> None:
    for table, name in (("bootstrap", "replicas"), ("sample", "ess"), ("sample", "max_steps")):
        value, default = getattr(getattr(analysis, table), name), FIELDS[table, name].default
        placeholder = str(default or inputs.AUTOMATIC)
        inputs.render_optional_number(table, name, value, None, default, placeholder=placeholder, width=130)
