"""The command's flags, generated from the declarations of the options."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import click

from corecalc.config.declarations import Option, parse_integers
from corecalc.config.registry import OPTIONS, Field
from corecalc.errors import Fix, Message, Setting, format_message


def _list_alternatives(annotation: Any) -> list[Any]:
    """Return the members of the union `annotation`, without None and without constraints."""
    if get_origin(annotation) is Annotated:
        return _list_alternatives(get_args(annotation)[0])
    if get_origin(annotation) is Union:
        return [member for argument in get_args(annotation) for member in _list_alternatives(argument)]
    return [] if annotation is type(None) else [annotation]


def _parse_entries(option: Option, texts: Sequence[str]) -> dict[str, Any]:
    """Parse the repeated NAME=VALUE `texts` of `option`. Lists under one NAME are concatenated."""
    entries: dict[str, Any] = {}
    for text in texts:
        try:
            name, value_text = (part.strip() for part in text.split("=", 1))
            value = option.parse_entry(name, value_text)
        except ValueError:
            raise click.BadParameter(f"{text} is not of the form {option.metavar}.") from None
        entries[name] = entries.get(name, []) + value if isinstance(value, list) else value
    return entries


def _infer_click_arguments(field: Field[Option]) -> dict[str, Any]:
    """Return the arguments of click.Option that parse the type of `field`."""
    *others, last = _list_alternatives(field.declaration.keyword_type or field.type)
    origin, arguments = get_origin(last) or last, get_args(last)
    if origin is dict:
        return {"multiple": True, "callback": lambda context, flag, texts: _parse_entries(field.declaration, texts)}
    if origin is tuple and arguments[-1] is ...:
        return {"multiple": True, "type": parse_integers, "callback": lambda context, flag, v: sum(v, ()) or None}
    if origin is Sequence:
        return {"multiple": True}
    if origin is Literal and others:
        return {"type": lambda text: text if text in arguments else others[0](text)}
    if origin is Literal and isinstance(arguments[0], str):
        is_lowercase = all(map(str.islower, arguments))  # acronyms, such as AIC, are accepted in any case
        return {"type": click.Choice(arguments, case_sensitive=is_lowercase), "metavar": "|".join(arguments)}
    return {"type": arguments if origin is tuple else int if origin is Literal else last}


def create_flags(command: str) -> list[click.Option]:
    """Return the flag of each option that `command` takes. A flag that is not given has no value."""
    flags = []
    for name, field in OPTIONS.items():
        if command in (field.declaration.commands or [command]):
            arguments, flag = _infer_click_arguments(field), str(field.flag)
            arguments.setdefault("metavar", field.declaration.metavar)
            if arguments.get("type") is bool:
                flag, arguments = f"{flag}/--no-{flag[2:]}", {"default": None}
            help = field.declaration.help + ("  [repeatable]" if arguments.get("multiple") else "")
            help += f"  [default: {field.default}]" if type(field.default) in (int, str) else ""
            flags.append(click.Option([flag, name], help=help, **arguments))
    return flags


def _format_flag(setting: Setting) -> str:
    """Return the flag that applies `setting` in parentheses, or "" unless every command has one."""
    table, name = setting.key
    field = OPTIONS.get("layout" if table == "layout" else name)
    if not field or field.declaration.commands or table not in ("", "layout", field.table):
        return ""
    if setting.path in ("layout", "three_point"):
        return f" ({field.flag})"
    if not isinstance(setting, Fix) or (value := setting.value) is None:
        return ""
    if isinstance(value, bool):
        return f" ({field.flag})" if value else f" (--no-{name})"
    argument = ("," if name != "window" else " ").join(map(str, value)) if isinstance(value, tuple) else value
    return f" ({field.flag} {f'{name}=' * (table == 'layout')}{argument})"


def format_with_flags(message: Message) -> str:
    """Return `message` as the command prints it, with each fix followed by its flag."""
    return format_message(message, _format_flag)
