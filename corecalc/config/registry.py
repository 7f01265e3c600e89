"""Every setting of the analysis file with its declaration, collected from the fields of the tables."""

from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple, get_args, get_origin

import msgspec

from corecalc.config import declarations
from corecalc.config.analysis import TABLE_TYPES
from corecalc.config.declarations import ANALYSIS_FILE, SIDEBAR, Control, Option

TABLE_LOCATIONS = {  # where each table's controls are, if not in the sidebar
    "data": declarations.DATA_PAGE,
    "points": declarations.DATA_PAGE,
    "layout": declarations.LAYOUT_PANEL,
    "average": declarations.STABILITY_PAGE,
    "bootstrap": declarations.ERRORS_PAGE,
    "sample": declarations.ERRORS_PAGE,
    "check": declarations.CHECKS_PAGE,
}


class Field[T: Control](NamedTuple):
    """One setting. `table` is "" at the top level of the analysis file."""

    table: str
    name: str
    type: Any
    default: Any
    declaration: T

    @property
    def label(self) -> str:
        return self.declaration.label or self.name.replace("_", " ").capitalize()

    @property
    def location(self) -> str:
        return self.declaration.location or TABLE_LOCATIONS.get(self.table, SIDEBAR)

    @property
    def flag(self) -> str | None:
        if isinstance(self.declaration, Option) and OPTIONS[self.name] is self:
            return self.declaration.flag or "--" + self.name.replace("_", "-")
        return None


def _iter_fields() -> Iterator[Field[Any]]:
    for table, table_type in TABLE_TYPES.items():
        for field in msgspec.structs.fields(table_type):
            value_type = get_args(field.type)[0] if get_origin(field.type) is Annotated else field.type
            declaration = vars(table_type)["__declarations__"].get(field.name, Control("", "", ANALYSIS_FILE))
            default = field.default_factory() if callable(field.default_factory) else field.default
            yield Field("" if table == "analysis" else table, field.name, value_type, default, declaration)


FIELDS: dict[tuple[str, str], Field[Control]] = {(field.table, field.name): field for field in _iter_fields()}
CONTROLS = {  # the settings that a dashboard message can refer to; the others are whole tables, or describe the source
    (table, name): field
    for (table, name), field in FIELDS.items()
    if (name in ("inputs", "derived") if table == "" else table != "prior" and name not in ("file", "sha256", "layout"))
}
OPTIONS: dict[str, Field[Option]] = {}  # by keyword; [model] precedes [spectrum.NAME], which inherits its fields
for _field in FIELDS.values():
    if isinstance(_field.declaration, Option):
        OPTIONS.setdefault(_field.name, _field)  # type: ignore[arg-type]
