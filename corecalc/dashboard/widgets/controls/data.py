"""The Data page's controls for samples and the file layout."""

from functools import partial
from typing import Any

import msgspec
import streamlit as st

from corecalc.analysis.pipeline import Pipeline
from corecalc.config.declarations import LAYOUT_TITLE
from corecalc.config.registry import FIELDS
from corecalc.dashboard import session
from corecalc.dashboard.widgets import components, input_parsing, inputs
from corecalc.dashboard.widgets.inputs import AUTOMATIC
from corecalc.data.readers import Layout
from corecalc.data.sample_diagnostics import find_outliers
from corecalc.runtime.text import format_list


def _render_row_settings(pipeline: Pipeline) -> None:
    settings, resolved = pipeline.settings.data, pipeline.setup.plan.settings.data
    inputs.render_optional_select("data", "resampled", settings.resampled, "raw", ["jackknife", "bootstrap"])
    inputs.render_optional_number("data", "bin", settings.bin, resolved.bin, "auto")
    text, parse = input_parsing.format_integer_ranges(settings.exclude), input_parsing.parse_integer_ranges
    inputs.render_field(st.text_input, "data", "exclude", text, parse, placeholder="such as 1-20, 42")


def render_sample_settings(pipeline: Pipeline) -> None:
    settings = pipeline.settings.data
    # A table of points has no samples, but sample settings that are already set must remain editable.
    if not pipeline.settings.points or settings.resampled or settings.exclude or settings.bin not in ("auto", 1):
        _render_row_settings(pipeline)
    estimators = ["auto", "sample", "diagonal", "bound"]
    inputs.render_field(st.selectbox, "data", "covariance", settings.covariance, options=estimators)
    inputs.render_optional_number("data", "svdcut", settings.svdcut, None)
    if settings.resampled == "bootstrap" or settings.configurations or pipeline.setup.ensemble.samples is None:
        inputs.render_optional_number("data", "configurations", settings.configurations, None)


def render_exclusion_button(pipeline: Pipeline) -> None:
    """Render a button that excludes the outlier samples of `pipeline`, if there are any."""
    correlators = pipeline.setup.measurements.correlators
    flagged = [c for c in correlators if any(warning.code == "exceptional" for warning in c.warnings)]
    outliers = sorted({int(n) for c in flagged if c.samples is not None for n in c.numbers[find_outliers(c.samples)]})
    with st.container():
        if outliers:
            inputs.render_edit_button(
                f"Leave out sample{'s' if outliers[1:] else ''} {format_list(outliers)}",
                lambda current: current.settings.edit("data", exclude=(*current.settings.data.exclude, *outliers)),
                type="primary",
            )


def _set_layout_field(name: str, field_type: Any, text: str) -> None:
    label = FIELDS["layout", name].label

    def parse_value() -> Any:
        if text.strip() in ("", AUTOMATIC):
            return None
        if isinstance(field_type, msgspec.inspect.VarTupleType):
            return input_parsing.parse_integer_ranges(text)
        return input_parsing.parse_number(text) if isinstance(field_type, msgspec.inspect.IntType) else text

    session.get_state().set_layout_field(inputs.format_step_label(label, text), name, parse_value, label)


def render_layout_settings() -> None:
    """Render a control for each field of Layout. After a rejected upload, they apply to that upload."""
    transfers = session.get_state().transfers
    rejected = transfers.rejected_files
    layout = (transfers.retry_settings if rejected else session.get_workspace().analysis).data.layout
    expander = st.expander(LAYOUT_TITLE, expanded=bool(rejected), key=f"layout{bool(rejected)}", on_change="rerun")
    if not expander.open:
        return
    with expander:
        if rejected:
            st.text(f"These apply to the rejected upload: {format_list(file.name for file in rejected)}")
            inputs.render_edit_button("Discard that upload", lambda pipeline: pipeline.settings)
        with st.container(horizontal=True):
            for entry in msgspec.inspect.type_info(Layout).fields:  # type: ignore[attr-defined]
                field_type, field = entry.type.types[0], FIELDS["layout", entry.name]
                value = getattr(layout, entry.name)
                kwargs: dict[str, Any] = {"placeholder": AUTOMATIC, "help": field.declaration.help, "width": 160}
                widget: Any = st.text_input
                if isinstance(field_type, msgspec.inspect.LiteralType):
                    widget, value, kwargs["options"] = st.selectbox, value or AUTOMATIC, [AUTOMATIC, *field_type.values]
                elif isinstance(value, tuple):
                    value = input_parsing.format_integer_ranges(value)
                else:
                    value = "" if value is None else str(value)
                callback = partial(_set_layout_field, entry.name, field_type)
                inputs.render_control(widget, field.label, value, callback, **kwargs)
        components.render_uploader("Upload a folder", "One file for each configuration.", directory=True)
