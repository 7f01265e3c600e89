"""Reading of a table of points for a formula fit: a header, then one row per point."""

import csv
import io
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from corecalc.config import PointsSettings
from corecalc.data.readers.contents import format_preview
from corecalc.data.readers.dataset import Column, Dataset, Series
from corecalc.data.readers.error_context import locate_errors
from corecalc.data.readers.files import File, compute_checksum
from corecalc.data.readers.roles import infer_role
from corecalc.errors import InputError
from corecalc.runtime import gvars
from corecalc.runtime.text import format_suggestion

MAX_POINTS, MAX_FILE_SIZE = 1000, 30_000_000  # Rows, and bytes including a covariance. Fit time grows as rows².
Cells = Mapping[str, Sequence[Any]]  # Strings, numbers or gvars, by column name.
_EMPTY_DATASET = Dataset("points", {}, dict[str, Series]().__getitem__, compute_checksum=str, find_default_key=str)


def _read_cells(file: File) -> Cells:
    if file.get_size() > MAX_FILE_SIZE:
        raise InputError("too-large", f"it is too large for a table of up to {MAX_POINTS:,} points.")
    with io.TextIOWrapper(file.open(), "utf-8-sig", errors="replace") as stream:
        lines = [line.strip("\r\n ") for line in stream if line.strip(", ;\t\r\n")]
    body = [line for line in lines if not line.startswith("#")]
    if body and not re.search(r"[^\W\deE]", body[0]) and (start := lines.index(body[0])):
        body.insert(0, lines[start - 1].lstrip("# "))  # The header is a comment line.
    try:
        delimiter = next((delimiter for delimiter in ";\t," if body and delimiter in body[0]), None)
        reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True) if delimiter else map(shlex.split, body)
        rows = list(reader)
    except csv.Error, ValueError:
        rows = []
    if len(rows) < 2 or len({name.strip() for name in rows[0]}) < len(rows[0]):
        message = "a table of points needs a header with a different name for each column, and then its rows."
        raise InputError("bad-points", message)
    for number, row in enumerate(rows[1:], 1):
        if len(row) != len(rows[0]):
            message = f"row {number} has {len(row)} cells, and the header has {len(rows[0])}. Correct it."
            raise InputError("bad-points", message)
    return {name.strip(): [cell.strip() for cell in cells] for name, *cells in zip(*rows)}


def _parse_mean_sdev(cell: Any) -> tuple[float, float]:
    if gvars.is_gvar(cell):
        return cell.mean, cell.sdev
    with suppress(ValueError, TypeError, OverflowError):
        # A comma inside a cell is a decimal separator.
        return gvars.parse_number(cell.replace(",", ".")) if isinstance(cell, str) else (float(cell), 0.0)
    return np.nan, 0.0


def _parse_column(cells: Sequence[Any]) -> Column:
    mean, sdev = zip(*map(_parse_mean_sdev, cells))
    return Column(mean, sdev if any(sdev) else ())


def from_files(files: Sequence[File], name: str | None = None) -> Dataset:
    """Return a Dataset that keeps `files` unparsed, to be read as points rather than correlators."""
    files, fingerprints = tuple(files), tuple(file.get_fingerprint() for file in files)
    dataset = replace(_EMPTY_DATASET, name=name or files[0].name, files=files)
    return replace(dataset, compute_checksum=lambda: compute_checksum(files), get_identity=lambda: fingerprints)


def from_columns(columns: Any) -> Dataset:
    """Return a Dataset of points from `columns`, a mapping of names to equally long sequences."""
    items = columns.items() if hasattr(columns, "items") else ()
    cells = {str(name): np.ravel(column).tolist() for name, column in items}
    if len({len(column) for column in cells.values()}) != 1 or not all(cells.values()):
        raise InputError("bad-points", "Points must be a dict of columns of equal length, such as a, f and error.")
    return replace(_EMPTY_DATASET, cells=cells)


def load_cells(dataset: Dataset) -> Cells:
    with locate_errors(dataset.name):
        if not dataset.cells and len(dataset.files) != 1:
            raise InputError("bad-points", "points must come from one file, a table with a header.")
        return dataset.cells or _read_cells(dataset.files[0])


def infer_settings(cells: Cells) -> PointsSettings | None:
    """Infer y from `cells`: the column before an error column, or else the last column with inline errors."""
    names = list(cells)
    for y, sdev in pairwise(names):
        if infer_role(sdev) == "error":
            return PointsSettings(y=y, sdev=sdev)
    return next((PointsSettings(y=y) for y in reversed(names) if _parse_column(cells[y]).sdev), None)


def _build_series(cells: Cells, settings: PointsSettings) -> tuple[Series, list[str]]:
    """Return the series that `settings` selects from `cells`, and the names of the columns used."""
    y, objects = _parse_column(cells[settings.y]), None
    mean, labels = np.array(y.mean), next(iter(cells.values()))
    # Columns named after the row labels contain the covariance.
    covariance_columns = list(labels) if all(isinstance(label, str) and label in cells for label in labels) else []
    sdev = np.array(_parse_column(cells[settings.sdev]).mean if settings.sdev else y.sdev or np.zeros(len(mean)))
    covariance = np.diag(sdev**2)
    if covariance_columns:
        covariance = np.array([_parse_column(cells[name]).mean for name in covariance_columns])
        sdev = np.sqrt(np.abs(np.diag(covariance)))
    elif not settings.sdev and all(map(gvars.is_gvar, cells[settings.y])):
        objects = np.array(cells[settings.y], object)
        covariance = gvars.get_moments(objects)[1]
    if len(invalid := np.flatnonzero(~(np.isfinite(mean + covariance.sum(axis=0)) & (sdev > 0)))):
        cause = f"row {invalid[0] + 1} needs a number for {settings.y} and an error above zero."
        message = f"{cause} Write it as 0.128(4), or name a column of errors as sdev."
        raise InputError("missing-value", message, setting="points.sdev")
    correlated = np.count_nonzero(covariance) > len(mean)
    summary = f"{len(mean)} points, " + ("with their covariance" if correlated else "independent")
    series = Series(mean[None], summary, np.arange(1.0, len(mean) + 1), covariance, objects=objects)
    return series, [settings.y, str(settings.sdev), *covariance_columns]


def to_points_dataset(dataset: Dataset, settings: PointsSettings) -> Dataset:
    """Return `dataset` with `settings.y` as its only key, and every other numeric column as a variable."""
    cells = load_cells(dataset)
    with locate_errors(dataset.name):
        for name in (settings.y, settings.sdev):
            if name is not None and name not in cells:
                message = f"it has no column {name}. {format_suggestion(name, cells)}"
                raise InputError("unknown-name", message, setting="points")
        if (count := len(cells[settings.y])) > MAX_POINTS:
            raise InputError("too-large", f"it has {count:,} points, and the limit is {MAX_POINTS:,}.")
        series, used_columns = _build_series(cells, settings)
    columns = {name: _parse_column(column) for name, column in cells.items() if name not in used_columns}
    return replace(
        dataset,
        shapes={settings.y: series.values.shape},
        load=lambda key: series,
        find_default_key=lambda: settings.y,
        preview=format_preview(["  ".join(map(str, row)) for row in [cells, *zip(*cells.values())]]),
        variables={name: c for name, c in columns.items() if name.isidentifier() and np.isfinite(c.mean).any()},
        base=dataset,
    )
