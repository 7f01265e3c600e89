"""The Analysis, which holds all tables, and its file."""

# ruff: noqa: RUF012  (msgspec copies a default of {})
import io
import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self, get_args

import msgspec
import tomli_w
from msgspec import Meta, field
from msgspec.structs import replace

from corecalc.config import declarations
from corecalc.config import tables as schema
from corecalc.config.declarations import ANALYSIS_FILE, DATA_PAGE, FORMULA_PAGES, data_option, dict_option, option
from corecalc.config.layout import Layout
from corecalc.config.tables import MAX_CORRELATORS, CorrelatorSettings, Keys, ModelSettings, SpectrumSettings
from corecalc.config.validation_errors import format_validation_error
from corecalc.errors import InputError

FORMAT_VERSION = 1
type DataTable = CorrelatorSettings | schema.ThreePointSettings | schema.PolynomialSettings | schema.PointsSettings


class Analysis(schema.Section, frozen=True):
    """The immutable settings that determine a result, with the tables and keys of the analysis file.

    Make one with `Analysis.load` or `Analysis.from_dict`, and a changed copy with `edit`.
    """

    format: int = FORMAT_VERSION
    seed: Annotated[int, Meta(ge=0)] = option("Seed", "The seed of all random numbers.", ANALYSIS_FILE, default=1)
    data: schema.DataSettings = field(default_factory=schema.DataSettings)
    correlator: Annotated[tuple[CorrelatorSettings, ...], Meta(max_length=MAX_CORRELATORS)] = ()
    three_point: Annotated[tuple[schema.ThreePointSettings, ...], Meta(max_length=MAX_CORRELATORS)] = data_option(
        "Three-point functions", "Three-point keys, one per separation.", default=(), metavar="KEY", keyword_type=Keys
    )
    model: ModelSettings = field(default_factory=ModelSettings)
    spectrum: dict[str, SpectrumSettings] = dict_option(
        "Spectra",
        "The keys of each of several spectra, as in etab=1s0.ll.",
        ANALYSIS_FILE,
        metavar="NAME=KEY",
        keyword_type=dict[str, Keys],
        parse_entry=lambda name, key: [key],
        changes_data=True,
    )
    polynomial: schema.PolynomialSettings | None = None
    points: schema.PointsSettings | None = data_option(
        "Points", "The columns of a table of points.", DATA_PAGE, metavar="y|sdev=COLUMN", keyword_type=dict[str, str]
    )
    formula: Annotated[tuple[schema.FormulaSettings, ...], Meta(max_length=schema.MAX_FORMULAS)] = data_option(
        "Formulas",
        "User-defined formulas, as in 'linear: f0 + c * a**2 where a < 0.1'.",
        default=(),
        metavar="[NAME:]Y[ where TEST]",
        keyword_type=str | Sequence[Any],
        clears=(("model", "formula"),),
    )
    predict: dict[schema.Name, Annotated[dict[str, schema.Real], Meta(min_length=1)]] = dict_option(
        "Predict at",
        "Named points at which the formulas are averaged. Give every variable.",
        metavar="NAME=X=1,Z=2",
        parse_entry=declarations.parse_prediction_entry,
    )
    combine: dict[str, schema.CombineSettings] = dict_option(
        "Combinations",
        'New keys that are computed from others, as in ratio="f_A"(t+1) / "f_P"(t).',
        DATA_PAGE,
        metavar="NAME=EXPRESSION",
        parse_entry=lambda name, expression: expression,
        changes_data=True,
    )
    prior: schema.PriorTable = dict_option(
        "Priors",
        "Priors by name, as in dE=lognormal:0.4(1),0.5(5).",
        metavar="NAME=FAMILY:VALUES",
        parse_entry=declarations.parse_prior_entry,
    )
    average: schema.AverageSettings = field(default_factory=schema.AverageSettings)
    bootstrap: schema.BootstrapSettings = field(default_factory=schema.BootstrapSettings)
    sample: schema.SampleSettings = field(default_factory=schema.SampleSettings)
    check: schema.CheckSettings = field(default_factory=schema.CheckSettings)
    inputs: dict[str, str] = dict_option(
        "Inputs",
        "Independent numbers with errors for derived quantities, as in a_fm=0.0884(6).",
        FORMULA_PAGES,
        flag="--input",
        keyword_type=dict[str, str | float],
    )
    derived: dict[str, str] = dict_option(
        "Derived quantities",
        "Arithmetic on the parameters, the inputs and hbarc (in MeV fm), as in gap=E1-E0.",
        FORMULA_PAGES,
        metavar="NAME=EXPRESSION",
    )
    automatic: dict[str, Any] = {}  # in an exported file: the settings that were chosen from the data, and their values

    def __post_init__(self) -> None:
        if self.polynomial and (self.correlator or self.three_point or self.model != ModelSettings()):
            raise ValueError("[polynomial] replaces [[correlator]] and [model]: remove one or the other")
        if self.points and (self.correlator or self.combine):
            raise ValueError("[points] replaces [[correlator]] and [combine]: remove one or the other")

    @property
    def spectra(self) -> list[str]:
        """The spectrum names of the correlators, in order of first use."""
        return list(dict.fromkeys(c.spectrum for c in self.correlator if c.spectrum))

    @classmethod
    def from_dict(cls, tables: dict[str, Any], origin: str = "The settings") -> Self:
        """Validate and convert `tables`, as `tomllib` reads them. Error messages start with `origin`."""
        if isinstance(tables.get("format"), int) and tables["format"] != FORMAT_VERSION:
            message = f"{origin}: format = {tables['format']!r} is unknown. This release reads format = 1."
            raise InputError("bad-file", message, setting="format")
        try:
            return msgspec.convert(tables, cls)
        except msgspec.ValidationError as error:
            raise format_validation_error(error, origin, TABLE_TYPES) from None

    @classmethod
    def from_toml(cls, content: bytes, name: str) -> Self:
        """Parse the `content` of an analysis file. Error messages start with `name`."""
        try:
            tables = tomllib.loads(io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", errors="replace").read() + "\n")
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError("bad-file", f"{name} is not valid TOML: {error}. Correct that line.") from None
        try:
            analysis = cls.from_dict(tables, name)
        except InputError as error:  # as plain text: the correction belongs in the file, and not in a control
            raise InputError(error.code, str(error), setting=error.diagnostic.setting) from None
        if "format" not in tables or not analysis.data.file:
            raise InputError("bad-file", f'{name}: an analysis file needs format = 1, and file = "…" under [data].')
        return analysis

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read the analysis file at `path`, and resolve its `data.file` relative to it."""
        path = Path(path)
        try:
            analysis = cls.from_toml(path.read_bytes(), path.name)
        except OSError as error:
            raise InputError("unreadable", f"{path} cannot be read: {error.strerror}.") from None
        return analysis.edit("data", file=os.path.normpath(path.resolve().parent / str(analysis.data.file)))

    def to_dict(self) -> dict[str, Any]:
        """Return the tables of the analysis file, without unset values."""
        tables = _drop_empty_values(to_builtins(self))
        if self.polynomial:
            tables.pop("model", None)
            tables.setdefault("polynomial", {})
        return tables

    def flatten_settings(self) -> dict[str, Any]:
        """Return every setting that is set, by a path such as "data.bin", "correlator.1.window" or "prior.dE"."""
        return {name: table[key] for name, table, key in _iter_entries(self.edit(automatic={}).to_dict())}

    def clear_automatic_settings(self) -> Self:
        """Return a copy without the settings that still have the value that `automatic` records."""
        if not self.automatic:
            return self
        tables = self.edit(automatic={}).to_dict()
        for name, table, key in list(_iter_entries(tables)):
            if self.automatic.get(name) == table[key]:
                del table[key]
        return self.from_dict(tables)

    def to_toml(self) -> str:
        """Return the text of the analysis file."""
        return tomli_w.dumps(self.to_dict())

    @property
    def model_table(self) -> str:
        """The name of the table that determines the model type."""
        return "points" if self.points else "polynomial" if self.polynomial else "correlator"

    @property
    def data_tables(self) -> tuple[DataTable, ...]:
        """The tables that name data and hold windows."""
        return (table,) if (table := self.points or self.polynomial) else (*self.correlator, *self.three_point)

    def with_key(self, key: str) -> Self:
        """Return the same analysis for the single correlator `key`, with automatic settings cleared."""
        analysis = self.clear_automatic_settings()
        correlators = (replace(c, also=(), source=None, sink=None, spectrum=None) for c in analysis.correlator[:1])
        return analysis.edit(correlator=tuple(correlators), three_point=()).edit_data_tables(key=key)

    def edit_data_tables(self, **changes: Any) -> Self:
        """Return a copy with `changes` applied to each of `data_tables`."""
        if self.points:
            return self.edit("points", y=changes["key"]) if "key" in changes else self
        edited = self.edit(self.model_table, **changes)
        if "window" in changes and self.three_point:  # a new window invalidates the margins
            return edited.edit(three_point=tuple(replace(t, margin=None, times=None) for t in self.three_point))
        return edited

    def edit(self, section: str | None = None, /, **changes: Any) -> Self:
        """Return a copy with `changes` to the table `section`, as in `analysis.edit("model", states=3)`.

        A `section` of "correlator" changes every correlator, and None changes the top level.
        """
        if section is None:
            return replace(self, **changes)
        old = getattr(self, section)
        try:
            if section == "correlator":
                return replace(self, correlator=tuple(replace(c, **changes) for c in old or [CorrelatorSettings()]))
            return replace(self, **{section: replace(old, **changes)})
        except ValueError as error:
            raise InputError("bad-setting", t"{error}.") from None

    def validate_settings(self) -> Self:
        """Return a validated copy. Constructors and `edit` do not check types or limits."""
        return self.from_dict(self.to_dict())


def _find_struct(annotation: Any) -> Any:
    """Return the first struct type in `annotation`, or None."""
    is_struct = isinstance(annotation, msgspec.StructMeta)
    return annotation if is_struct else next(filter(None, map(_find_struct, get_args(annotation))), None)


TABLE_TYPES = {f.name: struct for f in msgspec.structs.fields(Analysis) if (struct := _find_struct(f.type))}
TABLE_TYPES |= {"analysis": Analysis, "layout": Layout}


def _to_builtin(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    return dict(value) if isinstance(value, Mapping) else list(value) if isinstance(value, range) else str(value)


def to_builtins(settings: Any) -> Any:
    """Convert `settings` to dicts and lists, including any numpy values, ranges and paths in them."""
    return msgspec.to_builtins(settings, enc_hook=_to_builtin)


def encode_json(content: Any) -> bytes:
    """Encode `content` as JSON, with null for non-finite numbers."""
    return msgspec.json.encode(content, enc_hook=_to_builtin)


def _iter_entries(tables: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, dict[str, Any], str]]:
    """Yield the path, the parent table and the key of each setting in `tables`. A prior counts as one setting."""
    for key, content in tables.items():
        if key in ("correlator", "three_point") and not prefix:
            for number, table in enumerate(content, 1):
                yield from _iter_entries(table, f"{key}.{number}.")
        elif isinstance(content, dict) and prefix != "prior.":
            yield from _iter_entries(content, f"{prefix}{key}.")
        else:
            yield prefix + key, tables, key


def _drop_empty_values(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_drop_empty_values(item) for item in value]
    if isinstance(value, dict):
        items = ((key, _drop_empty_values(item)) for key, item in value.items())
        return {key: item for key, item in items if item not in (None, [], {})}
    return value
