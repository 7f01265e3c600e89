"""Steps 2 and 3: the fit window and the model."""

from corecalc.analysis.pipeline import Pipeline
from corecalc.config import Analysis
from corecalc.dashboard.state import edits
from corecalc.dashboard.widgets import inputs
from corecalc.dashboard.widgets.model_controls import formula, get_controls
from corecalc.dashboard.widgets.sidebar.headings import render_resettable_heading

WINDOW_HELP = "The first and last fitted time, after folding. The average scans its own windows: see Stability."


def _toggle_lsqfit_convention(pipeline: Pipeline, enabled: bool) -> Analysis:
    """Use the sample covariance if `enabled`. lsqfit does not bin by default, so automatic binning is disabled."""
    bin_size = pipeline.settings.data.bin
    if bin_size == ("auto" if enabled else 1):
        bin_size = 1 if enabled else "auto"
    analysis = edits.with_setting(pipeline, "data", "bin", bin_size)
    analysis = analysis.edit("data", covariance="sample" if enabled else "auto")
    # Any listed times were thinned for the previous covariance estimator.
    return analysis.edit_data_tables(times=None) if analysis.data_tables else analysis


def render_section(pipeline: Pipeline, resolved: Analysis) -> None:
    settings, controls = pipeline.settings, get_controls(pipeline)
    automatic = all(part.window is None for part in pipeline.setup.keyed_settings.data_tables)
    render_resettable_heading(2, "Window", automatic, lambda old: old.edit_data_tables(window=None, times=None))
    controls.render_window(pipeline, resolved, WINDOW_HELP)
    render_resettable_heading(3, "Model", controls.reset_model(settings) == settings, controls.reset_model)
    controls.render_model(pipeline, resolved)
    if len(pipeline.setup.spec.keys) == 1 and not (settings.formula or settings.polynomial):
        formula.render_formula_inputs(pipeline)
    if pipeline.setup.ensemble.samples is not None:
        help = "The plain sample covariance. With few or autocorrelated samples, its errors are too small."
        enabled = settings.data.covariance == "sample"
        inputs.render_toggle("lsqfit's convention", enabled, _toggle_lsqfit_convention, help=help)
