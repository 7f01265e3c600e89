"""Declare how a setting appears in the dashboard, the command and the API, as the value of its field.

`states: int | None = option("States", "The number of exponentials.")` works like `dataclasses.field`.
"""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Any

import msgspec

LAYOUT_TITLE = "Correct how the file is read"
DATA_PAGE, ERRORS_PAGE, STABILITY_PAGE, CHECKS_PAGE, FORMULA_PAGES = (
    f"on the {page}"
    for page in ("Data page", "Errors page", "Stability page", "Checks page", "Errors and Spectrum pages")
)
SIDEBAR, LAYOUT_PANEL, ANALYSIS_FILE = "in the sidebar", f"{DATA_PAGE}, under “{LAYOUT_TITLE}”", "in the analysis file"


@dataclass(frozen=True, eq=False)
class Control:
    """A setting that has a control in the dashboard."""

    label: str  # dashboard messages refer to the setting by this; if empty, by the field's name
    help: str  # the tooltip; for an Option also the text of --help and of the API's docstrings
    location: str | None = None  # where the control is, if not with the other controls of its table
    _: KW_ONLY
    default: Any = None  # msgspec.NODEFAULT for a required setting
    value_labels: Mapping[Any, str] = field(default_factory=dict)  # values that the control shows under another name


@dataclass(frozen=True, eq=False, kw_only=True)
class Option(Control):
    """A setting that is also a flag of the command and a keyword of the API, under the name of its field."""

    commands: tuple[str, ...] = ()  # the commands that have the flag, if not all
    flag: str | None = None  # if it differs from the field's name
    metavar: str | None = None
    keyword_type: Any = None  # the type of the API's keyword, if it differs from the field's
    parse_entry: Callable[[str, str], Any] = lambda name, text: text.strip("\"'")  # converts a flag's NAME=VALUE
    clears: tuple[tuple[str, str], ...] = ()  # the (table, name) of each setting that this option invalidates
    changes_data: bool = False  # whether it invalidates the automatic choices that an exported file records


def _make_field_specifier[**P](declaration_type: Callable[P, Control]) -> Callable[P, Any]:
    """Return `declaration_type`, typed so that its result can be assigned to a field of any type."""
    return declaration_type


control, option = _make_field_specifier(Control), _make_field_specifier(Option)
data_option = partial(option, changes_data=True)
dict_option = partial(option, default={}, metavar="NAME=VALUE", keyword_type=dict[str, Any])


class DeclarationMeta(msgspec.StructMeta):
    """Replaces each Control in a struct's body by its default, and stores it in the class's `__declarations__`."""

    def __new__(mcs, name: str, bases: tuple[type, ...], namespace: dict[str, Any], **config: Any) -> Any:
        declared = {key: value for key, value in namespace.items() if isinstance(value, Control)}
        namespace |= {key: msgspec.field(default=value.default) for key, value in declared.items()}
        namespace["__declarations__"] = getattr(bases[0], "__declarations__", {}) | declared
        return super().__new__(mcs, name, bases, namespace, **config)


def parse_integers(text: str) -> tuple[int, ...]:
    return tuple(int(part) for part in text.split(","))


def parse_layout_entry(name: str, text: str) -> Any:
    if name == "sheet" or not text.strip("[]")[:1].isdigit():
        return text.strip("\"'")
    numbers = parse_integers(text.strip("[]"))
    return numbers if name.endswith("_columns") else numbers[0]


def parse_prior_entry(name: str, text: str) -> dict[str, list[str]]:
    distribution, _, entries = text.strip("\"'").partition(":")
    return {distribution: entries.split(",")} if entries else {"normal": distribution.split(",")}


def parse_prediction_entry(name: str, text: str) -> dict[str, float]:
    return {variable.strip(): float(value) for variable, value in (part.split("=") for part in text.split(","))}
