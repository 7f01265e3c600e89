"""Convert msgspec's validation errors to the terms of the analysis file."""

import difflib
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from corecalc.errors import InputError, Setting

_REWORDINGS = {  # patterns in msgspec's type and range errors, and their replacements
    r" \| null|`|, got .*|(?<=\d)\.0\b": "",
    r"^Expected int(?: \| str)?": "needs a whole number",
    r"^Expected (?:float|number)": "needs a number",
    r"^Expected array": "needs a list",
    r"^Expected ": "needs ",
    r" >= ": " of at least ",
    r" <= ": " of at most ",
    r" > ": " above ",
}


def format_validation_error(error: Exception, origin: str, sections: Mapping[str, Any]) -> InputError:
    """Return `error` with the nearest valid key or value. `origin` starts the message; `sections` are the structs."""
    problem, _, location = str(error).partition(" - at `$.")
    location = location.rstrip("`").replace("[...]", "")
    location = re.sub(r"\[(\d+)\]", lambda index: f" no. {int(index[1]) + 1}", location)
    parts = re.findall(r"[a-z_][a-z_0-9]*", location.replace(" no. ", " "))
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        fields = sections[parts[-1] if parts else "analysis"].__struct_fields__
        matches = difflib.get_close_matches(unknown[1].lower(), fields, n=1, cutoff=0.5)
        tables = [name for name, struct in sections.items() if unknown[1] in struct.__struct_fields__]
        hint = f"Did you mean {matches[0]}?" if matches else f"The keys there are {', '.join(fields)}."
        if tables and not matches:
            hint = "It belongs at the top." if tables[0] == "analysis" else f"It belongs under [{tables[0]}]."
        message = f"{origin}: unknown key {unknown[1]} in {f'[{location}]' if location else 'the top level'}. {hint}"
        return InputError("unknown-setting", message, setting=parts[-1] if parts else None)
    if problem.startswith("Invalid enum value") and len(parts) > 1 and parts[-2] in sections:
        field_type = next(f.type for f in msgspec.structs.fields(sections[parts[-2]]) if f.name == parts[-1])
        choices = re.findall(r"Literal\[(.*?)\]", str(field_type))
        problem = f"{problem.removeprefix('Invalid enum value ')} is not one of {', '.join(choices)}"
    prefix = f"{origin}: {location}" if location else origin
    if isinstance(cause := error.__cause__, InputError):  # raised by a table's __post_init__
        return InputError("bad-setting", t"{prefix}: {cause}.")
    if len(parts) == 1 and parts[0] not in sections and parts[0] not in sections["analysis"].__struct_fields__:
        parts[:0] = [name for name, struct in sections.items() if parts[0] in struct.__struct_fields__][:1]  # an option
    path = "layout" if parts[-1:] == ["layout"] else ".".join(parts[-2:])
    subject = Setting(path, text=prefix) if "." in path else prefix
    if not problem.startswith("Expected "):
        return InputError("bad-setting", t"{subject}: {problem.replace('`', '')}.", setting=path)
    for pattern, replacement in _REWORDINGS.items():
        problem = re.sub(pattern, replacement, problem)
    return InputError("bad-setting", t"{subject} {problem}.", setting=path)
