"""Wrappers of Streamlit's widgets that change a setting only when the user changes it.

The browser sends every widget's value with every rerun, so after a server-side write the old value would return as
a change. The server therefore never writes to a widget: if a setting changes by other means, a widget with a new key
replaces the old one. Any value that differs from the last recorded one is then user input.
"""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import streamlit as st

from corecalc.analysis.pipeline import Pipeline
from corecalc.config import Analysis
from corecalc.config.registry import FIELDS
from corecalc.dashboard import session
from corecalc.dashboard.state import edits
from corecalc.dashboard.widgets import components, input_parsing

EditFunction = Callable[[Pipeline, Any], Analysis]  # takes the pipeline at the time of the edit, and the widget's value
Widget = Callable[..., Any]
AUTOMATIC = "automatic"


@dataclass
class _WidgetState:
    key: str
    value: Any
    option_labels: list[str]
    callback: Callable[[Any], object]


def process_events() -> None:
    """Run the callbacks for the input since the last rerun: first value changes, then button clicks."""
    for widget in list(st.session_state.setdefault("widgets", {}).values()):
        if (value := st.session_state.get(widget.key, widget.value)) != widget.value:
            widget.value = value
            widget.callback(value)
    clicks = st.session_state.setdefault("clicks", [])
    while clicks:
        clicks.pop(0)()


def render_control(
    widget: Widget, label: str, value: Any, callback: Callable[[Any], object], name: str = "", **kwargs: Any
) -> None:
    """Render `widget` with `value`, and call `callback` when the user changes it. `name` defaults to `label`."""
    name, error = name or label, session.get_state().editor.error
    widgets: dict[str, _WidgetState] = st.session_state.setdefault("widgets", {})
    option_labels = list(map(kwargs.get("format_func", str), kwargs.get("options", ())))
    old = widgets.get(name)
    if old and widget is st.text_input and error and error.control == name:
        value = old.value
    is_unchanged = old and old.key in st.session_state and (old.value, old.option_labels) == (value, option_labels)
    key = old.key if old and is_unchanged else f"{name}-{secrets.token_hex(4)}"
    widgets[name] = _WidgetState(key, value, option_labels, callback)
    if widget is st.selectbox:
        widget(label, key=key, index=kwargs["options"].index(value), **kwargs)
    else:
        widget(
            label,
            key=key,
            **{"default" if widget in (st.multiselect, st.segmented_control) else "value": value},
            **kwargs,
        )


def render_select(label: str, value: Any, callback: Callable[[Any], object], titles: dict, **kwargs: Any) -> None:
    """Render a selectbox over the keys of `titles`, which maps each option to its displayed text."""
    render_control(st.selectbox, label, value, callback, options=list(titles), format_func=titles.get, **kwargs)


def render_button(label: str, callback: Callable[[], object], **kwargs: Any) -> None:
    st.button(label, on_click=st.session_state.setdefault("clicks", []).append, args=(callback,), **kwargs)


def render_edit_button(label: str, edit: Callable[[Pipeline], Analysis], step_label: str = "", **kwargs: Any) -> None:
    """Render a button that applies `edit` to the settings. `step_label` names the history step."""
    render_button(label, lambda: session.get_state().edit_settings(step_label or label, edit), **kwargs)


def render_reset_button(title: str, reset: Callable[[Analysis], Analysis], help: str, **kwargs: Any) -> None:
    kwargs |= {"key": f"reset-{title}", "type": "tertiary", "help": help}
    render_edit_button("Reset", lambda pipeline: reset(pipeline.settings), f"{title}: automatic", **kwargs)


def format_step_label(label: str, value: Any) -> str:
    if isinstance(value, bool):
        return f"{label}: {'on' if value else 'off'}"
    if isinstance(value, list):
        return f"{label}: {', '.join(value) or 'none'}"
    return f"{label}: {AUTOMATIC if value == '' else value}"


def render_setting(widget: Widget, label: str, value: Any, edit: EditFunction, name: str = "", **kwargs: Any) -> None:
    """Render `widget`, and apply `edit` to the settings when its value changes."""

    def handle_change(new: Any) -> None:
        step_label = format_step_label(name or label, new)
        session.get_state().edit_settings(step_label, lambda pipeline: edit(pipeline, new), name or label)

    render_control(widget, label, value, handle_change, name, **kwargs)


def render_field(
    widget: Widget,
    table: str,
    name: str,
    value: Any,
    parse: Callable[[Any], Any] = lambda value: value,
    channel: int = 0,
    **kwargs: Any,
) -> None:
    """Render the control of `name` in `table`, with its declared label. `parse` converts the widget's value."""

    def set_field(pipeline: Pipeline, new: Any) -> Analysis:
        return edits.with_setting(pipeline, table, name, parse(new), channel)

    declared = FIELDS[table, name]
    render_setting(widget, declared.label, value, set_field, **{"help": declared.declaration.help, **kwargs})


def render_optional_select(table: str, name: str, value: Any, unset: Any, options: list, **kwargs: Any) -> None:
    """Render a selectbox over `options` for the setting `name`, preceded by the option `unset`, which means None."""
    kwargs["options"] = [unset, *options]
    render_field(st.selectbox, table, name, value or unset, lambda new: None if new == unset else new, **kwargs)


def render_optional_number(
    table: str, name: str, value: Any, resolved: Any, unset_value: Any = None, **kwargs: Any
) -> None:
    """Render a numeric input for `name`. An empty input means `unset_value`, and shows `resolved` as placeholder."""
    kwargs.setdefault("placeholder", "none" if resolved is None else f"{resolved:g} ({AUTOMATIC})")

    def parse_text(text: str) -> Any:
        return input_parsing.parse_number(text) if text.strip() else unset_value

    render_field(st.text_input, table, name, "" if value == unset_value else f"{value:.12g}", parse_text, **kwargs)


def render_toggle(label: str, enabled: bool, edit: EditFunction, **kwargs: Any) -> None:
    """Render a toggle that applies `edit`, and restores the earlier settings when it is reverted."""

    def handle_change(new: bool) -> None:
        step_label = format_step_label(label, new)
        session.get_state().try_update(step_label, lambda old: old.apply_toggle(label, new, edit(old.pipeline, new)))

    render_control(st.toggle, label, enabled, handle_change, **kwargs)


def render_slider(label: str, stops: list[float], values: list[float], command: dict[str, Any], help: str) -> None:
    """Render a slider over `stops` with one or two `values`. It sends `command` continuously during a drag."""
    if len(stops) > 1:
        components.mount_component("slider", label, label=label, stops=stops, values=values, command=command, help=help)


def render_choice(label: str, options: list[Any], default: Any, widget: Widget | None = None, **kwargs: Any) -> Any:
    """Render a display option, as a multiselect if `default` is a list. The value persists while in `options`."""
    state = session.get_state()
    value = state.choices.get(label, default)
    if isinstance(default, list):
        value = [item for item in value if item in options] or default
    elif value not in options:
        value = default
    widget = widget or (st.multiselect if isinstance(default, list) else st.selectbox)
    render_control(widget, label, value, partial(state.set_choice, label), f"choice-{label}", options=options, **kwargs)
    return value
