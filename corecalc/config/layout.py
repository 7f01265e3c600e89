"""The settings that override the layout that the readers detect."""

from functools import partial
from typing import Annotated, Literal

from msgspec import Meta, Struct

from corecalc.config.declarations import DeclarationMeta, control

Position = Annotated[int, Meta(ge=1)]
Positions = tuple[Position, ...] | None
PositionOrZero = Annotated[int, Meta(ge=0)] | None
_describe = partial(control, "")  # the label is the field's name


class Layout(
    Struct, metaclass=DeclarationMeta, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True
):
    """None means "detect it". Lines, columns and axes are counted from 1, and 0 means "there is none"."""

    rows: Literal["samples", "times"] | None = _describe("Whether a row is one sample or one time.")
    time_column: PositionOrZero = _describe("The column that gives the time; 0 for none.")
    value_columns: Positions = _describe("The columns that hold the correlator's values.")
    error_column: PositionOrZero = _describe("The column of errors in a table of means; 0 for none.")
    imaginary_column: PositionOrZero = _describe("The column of the imaginary part; 0 for none.")
    sample_column: PositionOrZero = _describe("The column of configuration numbers; 0 for none.")
    weight_column: PositionOrZero = _describe("The column of reweighting factors; 0 for no weights.")
    channel_columns: Positions = _describe("The columns that tell correlators apart, such as a tag.")
    skip_columns: Positions = _describe("Columns to leave out.")
    columns: Literal["plain", "samples", "correlators", "complex", "halves", "mirrored"] | None = _describe(
        "What the columns of values are: samples, separate correlators, real and imaginary parts in turn (complex) "
        "or in two blocks (halves), C(t) beside C(T−t) (mirrored), or not in pairs at all (plain)."
    )
    times_per_sample: Position | None = _describe("Rows in one sample, if no column gives the time.")
    lines_per_sample: Position | None = _describe("How many lines of a text are joined into one row.")
    header_line: PositionOrZero = _describe("The last line before the data; 0 for none.")
    delimiter: Literal["space", "tab", "comma", "semicolon", "bar"] | None = _describe("A text table's cell separator.")
    decimal: Literal[".", ","] | None = _describe("The decimal mark.")
    sheet: str | None = _describe("The name of the workbook's sheet to read.")
    sample_axis: PositionOrZero = _describe("An array's axis of samples, counted from 1; 0 for none.")
    time_axis: Position | None = _describe("An array's axis of times, counted from 1.")
    part: Literal["real", "imaginary"] | None = _describe("The part of complex values to analyse.")
    files: Literal["configurations", "correlators"] | None = _describe(
        "Whether numbered files, or numbered groups in one file, are configurations or correlators."
    )


DEFAULT_LAYOUT = Layout()
