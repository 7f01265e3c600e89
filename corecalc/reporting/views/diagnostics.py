"""Format diagnostics for the dashboard, which refers to each setting by its control's label and location."""

from typing import Any

from corecalc.config.declarations import LAYOUT_PANEL, SIDEBAR
from corecalc.config.registry import CONTROLS, TABLE_LOCATIONS
from corecalc.errors import Fix, Message, Reset, Setting, format_message, get_parts, is_alternative


def _format_value(setting: Setting) -> str:
    if isinstance(value := setting.value, tuple):
        return ", ".join(map(str, value))
    if isinstance(value, bool):
        return "on" if value else "off"
    label = CONTROLS[setting.key].declaration.value_labels.get(value)
    return label or (f"“{value}”" if value in (".", ",") else str(value))


def format_with_controls(message: Message) -> str:
    """Return `message` as plain text with control labels for its settings. Each location is given once."""
    parts, pieces, locations = get_parts(message), [], set()
    for index, part in enumerate(parts):
        if isinstance(part, str):
            pieces.append(part)
        elif control := CONTROLS.get(part.key):
            if isinstance(part, Reset):
                pieces.append(f"{'Reset' if part.text[0].isupper() else 'reset'} “{control.label}”")
            elif isinstance(part, Fix):
                pieces.append(("" if is_alternative(parts, index) else f"“{control.label}” to ") + _format_value(part))
            else:
                pieces.append(f"“{control.label}{'' if part.value is None else f': {_format_value(part)}'}”")
            if control.location not in locations and not is_alternative(parts, index + 2):
                locations.add(control.location)
                pieces.append(f" ({control.location})")
        elif part.key[0]:  # a setting without a control
            pieces.append(format_message(t"{part}"))
        else:
            location = TABLE_LOCATIONS.get(part.path, SIDEBAR)
            pieces.append(f"how it is read ({LAYOUT_PANEL})" if part.path == "layout" else location)
    return "".join(pieces)


def list_buttons(message: Message) -> list[tuple[str, dict[str, Any]]]:
    """Return a button label and a command for each fix in `message`."""
    buttons = []
    for fix in dict.fromkeys(part for part in get_parts(message) if isinstance(part, Fix)):
        (table, name), label, is_reset = fix.key, CONTROLS[fix.key].label, isinstance(fix, Reset)
        value = CONTROLS[fix.key].default if is_reset else fix.value
        command = {"type": "fix", "table": table, "name": name, "to": value}
        buttons.append((f"Reset “{label}”" if is_reset else f"Set “{label}” to {_format_value(fix)}", command))
    return buttons


def prefix_control(label: str, message: Message) -> Message:
    """Prefix `message` with the control `label`, unless it already refers to that control."""
    controls = (CONTROLS.get(part.key) for part in get_parts(message) if isinstance(part, Setting))
    if any(control and control.label.startswith(label) for control in controls):
        return message
    location = next((f" ({control.location})" for control in CONTROLS.values() if control.label == label), "")
    return t"“{label}”{location}: {message}"
