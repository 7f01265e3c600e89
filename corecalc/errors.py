"""Errors and warnings as data, which each front end renders in its own terms.

A message that mentions a setting is a template string, as in t"Set {Fix('data.bin', 4)}, or check
{Setting('correlator.t0')}." Every other interpolated value is plain text, unless it is itself a message.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from string.templatelib import Template, convert
from typing import Any


def _to_builtin(value: Any) -> Any:
    """Convert numpy types and lists in `value`, so that it is hashable and JSON-compatible."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(map(_to_builtin, value)) if isinstance(value, list | tuple) else value


@dataclass(frozen=True)
class Setting:
    """A reference to the setting or table at `path`, such as "data.bin" or "layout", optionally with its `value`."""

    path: str
    value: Any = None
    text: str = field(default="", kw_only=True)  # replaces the default spelling of `path` outside the dashboard

    def __post_init__(self) -> None:
        vars(self)["value"] = _to_builtin(self.value)

    @property
    def key(self) -> tuple[str, str]:
        """The table, which is "" at the top level, and the name."""
        return self.path.rpartition(".")[::2]


class Fix(Setting):
    """An assignment of `value` that may resolve the diagnostic. It reads as the object of "set"."""


class Reset(Fix):
    """A fix that restores the default. Its `text` includes the verb, as in "Remove it"."""


type Part = str | Setting
type Message = str | Template | Diagnostic | InputError


def _flatten_message(message: Message | Setting) -> Iterator[Part | Diagnostic]:
    """Yield the parts of `message`. A nested Diagnostic precedes its parts, which may not name its setting."""
    if isinstance(message, InputError):
        message = message.diagnostic
    if isinstance(message, Diagnostic):
        yield from (message, *message.parts)
    elif isinstance(message, Template):
        for item in message:
            if isinstance(item, str):
                yield item
            elif isinstance(value := convert(item.value, item.conversion), _NESTED_TYPES):
                yield from _flatten_message(value)
            else:
                yield format(value, item.format_spec)
    else:
        yield message


def get_parts(message: Message) -> tuple[Part, ...]:
    return tuple(part for part in _flatten_message(message) if not isinstance(part, Diagnostic))


def join_messages(messages: Iterable[Message]) -> Message:
    """Join `messages` with spaces. Return "" if there are none."""
    joined: Message = ""
    for message in messages:
        joined = t"{joined} {message}" if joined else message
    return joined


def is_alternative(parts: tuple[Part, ...], index: int) -> bool:
    """Return whether `parts[index]` is a second value of one setting, as in t"{Fix(path, 1)} or {Fix(path, 2)}"."""
    match parts[max(index - 2, 0) : index + 1]:
        case Fix(first), " or ", Fix(second):
            return first == second
    return False


def format_message(message: Message, get_suffix: Callable[[Setting], str] = lambda _: "") -> str:
    """Format `message` in the syntax of the analysis file, with `get_suffix(reference)` after each reference."""
    parts, pieces, has_layout = get_parts(message), [], False
    for index, part in enumerate(parts):
        if isinstance(part, str):
            pieces.append(part)
            continue
        table, name = part.key
        if table == "layout":
            name, has_layout = name if has_layout else f"layout {name}", True
        elif table in ("average", "bootstrap"):  # their names occur in other tables too
            name = f"[{table}] {name}"
        elif not table:
            name = "the layout" if name == "layout" else f"in [{name}]"
        name, value = part.text or name, json.dumps(part.value, ensure_ascii=False)
        is_bare = isinstance(part.value, int) and is_alternative(parts, index)
        pieces += [name if part.value is None else value if is_bare else f"{name} = {value}", get_suffix(part)]
    return "".join(pieces)


@dataclass(frozen=True, init=False)
class Diagnostic:
    """A warning that is attached to a result, or the content of an InputError."""

    code: str  # a stable identifier, such as "bad-fit"
    parts: tuple[Part, ...]
    setting: str | None  # the path of the setting or table concerned; by default, the first that the message names

    def __init__(self, code: str, message: Message, *, setting: str | None = None) -> None:
        paths = (
            p.path if isinstance(p, Setting) else p.setting for p in _flatten_message(message) if not isinstance(p, str)
        )
        vars(self).update(code=code, parts=get_parts(message), setting=setting or next(filter(None, paths), None))

    @property
    def message(self) -> str:
        return format_message(self)

    @property
    def fixes(self) -> tuple[Fix, ...]:
        return tuple(dict.fromkeys(part for part in self.parts if isinstance(part, Fix)))

    def __str__(self) -> str:
        return self.message

    def __iter__(self) -> Iterator[str]:
        """Support `for code, message in result.warnings`."""
        return iter((self.code, self.message))

    def to_dict(self) -> dict[str, Any]:
        fixes = [{"setting": f.path, "value": list(f.value) if type(f.value) is tuple else f.value} for f in self.fixes]
        optional = {"setting": self.setting, "fixes": fixes}
        return {"code": self.code, "message": self.message} | {key: value for key, value in optional.items() if value}


class InputError(ValueError):
    """Bad input, or data from which nothing can be quoted. Its `diagnostic` names the cause and the remedy."""

    def __init__(self, code: str, message: Message, *, setting: str | None = None) -> None:
        self.code, self.diagnostic = code, Diagnostic(code, message, setting=setting)
        super().__init__(self.diagnostic.message)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.code, self.diagnostic), vars(self)


_NESTED_TYPES = (Template, Setting, Diagnostic, InputError)
