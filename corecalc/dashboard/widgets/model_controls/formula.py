"""The controls of user formulas, tables of points and combined correlators."""

from functools import partial

import streamlit as st

from corecalc.analysis.pipeline import Pipeline
from corecalc.config import Analysis, CombineSettings, FormulaSettings, ModelSettings, expressions
from corecalc.dashboard.state import edits
from corecalc.dashboard.widgets import input_parsing, inputs
from corecalc.dashboard.widgets.controls.average import render_scan_range
from corecalc.dashboard.widgets.model_controls import two_point
from corecalc.data.readers import points
from corecalc.errors import InputError

FORMULA_HELP = (
    "Such as `linear: f0 + c * a**2 where a < 0.13`. The name and the condition may be left out. A name that is no "
    "variable or input is a parameter. Empty the box to remove the formula."
)
MAX_WEIGHT_OPTION, INLINE_ERROR_OPTION = "the one of most weight", "written with the values"


def _collect_names(formulas: tuple[FormulaSettings, ...]) -> set[str]:
    for formula in formulas:
        expressions.validate_expression(f'The formula "{formula.y[:80]}"', formula.y)
    return {name for formula in formulas for name in expressions.list_names(expressions.parse_expression(formula.y))}


def _with_formula(index: int, pipeline: Pipeline, text: str) -> Analysis:
    """Replace the formula at `index` by `text`, and drop the priors of parameters that no formula uses any more."""
    settings = pipeline.settings.clear_automatic_settings()
    new = (FormulaSettings.from_text(text),) if text.strip() else ()
    formulas = (*settings.formula[:index], *new, *settings.formula[index + 1 :])
    if not (formulas and settings.formula):
        return edits.clear_model_settings(settings).edit(predict={}, formula=formulas)
    removed, selected = _collect_names(settings.formula) - _collect_names(formulas), settings.model.formula
    if selected not in (formula.title for formula in formulas):
        selected = new[0].title if selected and new else None
    prior = {name: value for name, value in settings.prior.items() if name not in removed}
    return settings.edit(formula=formulas, prior=prior).edit("model", formula=selected)


def render_formula_inputs(pipeline: Pipeline) -> None:
    """Render a text input for each formula of `pipeline`, and an empty one for a new formula."""
    texts = [formula.text for formula in pipeline.settings.formula]
    for index, text in enumerate([*texts, ""]):
        label = f"Formula {index + 1}" if text else "Another formula" if texts else "Or a formula of your own"
        kwargs = {"help": FORMULA_HELP, "placeholder": "" if texts else "A * exp(-E * t) + c"}
        inputs.render_setting(st.text_input, label, text, partial(_with_formula, index), **kwargs)


def _with_predictions(pipeline: Pipeline, text: str) -> Analysis:
    predictions = {}
    for part in filter(str.strip, text.split(";")):
        name, _, values = part.rpartition(":")
        point = input_parsing.parse_inputs(values.replace(",", ";")).items()
        predictions[name.strip() or "physical"] = {key: input_parsing.parse_number(value) for key, value in point}
    return pipeline.settings.edit(predict=predictions)


def render_model(pipeline: Pipeline, resolved: Analysis) -> None:
    settings = pipeline.settings
    render_formula_inputs(pipeline)
    text = "; ".join(
        f"{name}: {', '.join(f'{variable} = {value:.12g}' for variable, value in point.items())}"
        for name, point in settings.predict.items()
    )
    help = "Each formula's value there is averaged. Give every variable, and separate several points with semicolons."
    example = "physical: a = 0"
    inputs.render_setting(st.text_input, "Predict at", text, _with_predictions, placeholder=example, help=help)
    if settings.formula[1:]:
        titles = [formula.title for formula in settings.formula]
        inputs.render_optional_select("model", "formula", settings.model.formula, MAX_WEIGHT_OPTION, titles)


def reset_model(analysis: Analysis) -> Analysis:
    return analysis.edit(model=ModelSettings())


def render_window(pipeline: Pipeline, resolved: Analysis, help: str) -> None:
    if pipeline.settings.points:
        st.caption("A formula leaves points out by its condition, as in `where a < 0.13`.")
    else:
        two_point.render_window(pipeline, resolved, help)


def render_channel(pipeline: Pipeline, index: int) -> None:
    if not (settings := pipeline.settings.points):
        two_point.render_channel(pipeline, index)
        return
    columns = list(points.load_cells(pipeline.dataset))
    inputs.render_field(st.selectbox, "points", "y", settings.y, options=columns)
    inputs.render_optional_select("points", "sdev", settings.sdev, INLINE_ERROR_OPTION, columns)


def render_ranges(pipeline: Pipeline) -> None:
    if not pipeline.settings.points:
        two_point.render_tmin_range(pipeline)
        render_scan_range(pipeline, "tmax", pipeline.setup.ensemble.time)


def _toggle_points(pipeline: Pipeline, enabled: bool) -> Analysis:
    settings = edits.clear_model_settings(pipeline.settings)
    settings = settings.edit(predict={}, correlator=(), three_point=(), polynomial=None, combine={}, spectrum={})
    if not enabled:
        return settings.edit(points=None, formula=())
    if not (analysis := edits.build_points_analysis(settings, pipeline.dataset)):
        message = "A table of points needs a column named error after its values, or values such as 0.128(4)."
        raise InputError("bad-points", message, setting="points.sdev")
    return analysis


def _with_combinations(pipeline: Pipeline, text: str) -> Analysis:
    """Return the settings with the combinations in `text`. A new combination becomes the fitted correlator."""
    settings, old = pipeline.settings.clear_automatic_settings(), pipeline.settings.combine
    assignments = input_parsing.parse_inputs(text).items()
    new = {
        name: old[name] if name in old and old[name].text == expression else CombineSettings.from_text(expression)
        for name, expression in assignments
    }
    added, key = [name for name in new if name not in old], pipeline.setup.spec.keys[0][0]
    if added or (key in old and key not in new):
        return settings.edit(combine=new).with_key(added[-1] if added else next(iter(old[key].keys.values())))
    return settings.edit(combine=new)


def render_type_controls(pipeline: Pipeline) -> None:
    settings = pipeline.settings
    if not settings.points and pipeline.setup.ensemble.samples is not None:
        text = input_parsing.format_assignments({name: entry.text for name, entry in settings.combine.items()})
        help = "A new correlator from the means of others, with their keys in double quotes."
        example = 'ratio = "A"(t+1) / "B"(t)'
        inputs.render_setting(st.text_input, "Combine", text, _with_combinations, placeholder=example, help=help)
    if settings.points or pipeline.setup.ensemble.samples is None:
        help = "A header, and a row for each point. Its columns are then the variables of your formulas."
        inputs.render_toggle("A table of points", bool(settings.points), _toggle_points, help=help)
