"""The Spectrum page: the levels of all correlators, and quantities derived across them."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import LRUCache

from corecalc.analysis.pipeline import Pipeline
from corecalc.analysis.spectra.analyzer import SpectraAnalyzer
from corecalc.analysis.spectra.joint import JointFluctuations
from corecalc.analysis.spectra.results import JointResult
from corecalc.analysis.table import ResultRow
from corecalc.config import Analysis
from corecalc.config.analysis import MAX_CORRELATORS, encode_json
from corecalc.config.spectrum_edits import is_level_name
from corecalc.data.readers.dataset import Dataset
from corecalc.errors import InputError
from corecalc.inference.fitting.solution import Gaussian
from corecalc.inference.models.derived import DerivedFormulas
from corecalc.inference.models.parameters import Role
from corecalc.reporting import tables
from corecalc.reporting.figures import spectrum as plots
from corecalc.reporting.tables import Table
from corecalc.reporting.views import cards
from corecalc.reporting.views.diagnostics import format_with_controls
from corecalc.reporting.views.page_view import Cell, Content, Frame, PageContext, PageView, get_or_error, render_notice
from corecalc.runtime.text import format_count, format_list

MAX_CARDS, MAX_BUDGET_COLUMNS, SCROLL_ROW_THRESHOLD, ROW_CACHE_SIZE = 3, 6, 40, 5000
FRAME_INTERVAL_SECONDS = 0.3  # redrawing the table and the diagram takes as long as averaging several rows
NO_NAMES_HINT = "Name rows in the table below, and then combine them, as in a splitting or a mass in MeV."
NO_DERIVED_HINT = "Type one above, such as {}. Its error allows for the rows' correlations."
JOINT_METHOD_TEXT = "the named rows are averaged apart, and then correlated"

# Keyed by each row's settings, so that a new name or formula recomputes no other row. Freed with the dataset.
_ROW_CACHE: WeakKeyDictionary[Dataset, LRUCache[bytes, ResultRow]] = WeakKeyDictionary()
_CACHE_LOCK = threading.Lock()


class RowSpec(NamedTuple):
    """The keys and settings of one row's model average."""

    keys: tuple[str, ...]
    settings: Analysis
    name: str = ""

    @property
    def label(self) -> str:
        return format_list(self.keys, 3)

    def build_command(self, command_type: str) -> dict[str, Any]:
        return {"type": command_type, "keys": self.keys, "name": self.name}

    def get_pipeline(self, dataset: Dataset, spectra: SpectraAnalyzer | None) -> Pipeline:
        return spectra.pipelines[self.name] if spectra and self.name else Pipeline(self.settings, dataset)

    @property
    def cache_key(self) -> bytes:
        return encode_json((self.keys, self.settings if self.settings.derived else self.settings.edit(inputs={})))


def _get_cached_row(entry: RowSpec, dataset: Dataset) -> ResultRow | None:
    with _CACHE_LOCK:
        return _ROW_CACHE.setdefault(dataset, LRUCache(ROW_CACHE_SIZE)).get(entry.cache_key)


def _compute_row(entry: RowSpec, pipeline: Pipeline) -> ResultRow:
    row = ResultRow.from_average(pipeline.dataset.name, entry.label, lambda: pipeline.average)
    with _CACHE_LOCK:
        _ROW_CACHE.setdefault(pipeline.dataset, LRUCache(ROW_CACHE_SIZE))[entry.cache_key] = row
    return row


def _tabulate_rows(entries: Sequence[RowSpec], rows: Sequence[ResultRow]) -> Table:
    table = tables.tabulate_rows(rows, format_with_controls)
    return Table(
        ["name", *table.columns[1:]],
        [[entry.name, *cells[1:]] for entry, cells in zip(entries, table.rows)],
        [entry.build_command("open") for entry in entries],
        [entry.build_command("name") for entry in entries],
    )


def _render_progress(rows: Sequence[ResultRow], pending_count: int) -> str:
    done, failed = len(rows) - pending_count, sum(bool(row.error) for row in rows)
    text = f"{done:,} of {format_count(len(rows), 'row')}" + (f", {failed:,} refused" if failed else "")
    return cards.render_progress("Averages", done / max(len(rows), 1), text)


def _build_rows_frame(
    entries: Sequence[RowSpec], rows: Sequence[ResultRow], pending_count: int, state_count: int
) -> Frame:
    short_rows = [r._replace(key=f"{e.keys[0]} +{len(e.keys) - 1}") if e.keys[1:] else r for e, r in zip(entries, rows)]

    def plot_levels() -> Content:
        if any(row.params for row in rows) and not any(row.levels for row in rows):
            return render_notice("These fits have no energies, so there are no levels to draw.")
        names, commands = [entry.name for entry in entries], [entry.build_command("open") for entry in entries]
        return plots.plot_levels(short_rows, names, commands, state_count)

    return {
        "engines": lambda: _render_progress(rows, pending_count),
        "rows": lambda: _tabulate_rows(entries, rows),
        "levels": plot_levels,
    }


def _list_derived_names(result: JointResult) -> list[str]:
    return [parameter.name for parameter in result.listed if parameter.role is Role.DERIVED]


def _select_derived_names(result: JointResult, max_count: int) -> list[str]:
    """Return up to `max_count` names: the last formulas, which build on earlier ones, and the lowest matrix levels."""
    levels = [name for name in _list_derived_names(result) if is_level_name(name)]
    others = [name for name in _list_derived_names(result) if not is_level_name(name)][-max_count:]
    return [*levels[: max_count - len(others)], *others]


def _render_derived_cards(result: JointResult) -> str:
    if names := _select_derived_names(result, MAX_CARDS):
        return f'<div class="cc-cards">{"".join(cards.render_derived(result, name) for name in names)}</div>'
    first, *others = (f"{name}.{part.headline}" for name, part in result.parts.items())
    example = f"splitting = {others[0]} - {first}" if others else f"twice = 2 * {first}"
    return cards.render_derived_placeholder(NO_DERIVED_HINT.format(example))


def _build_joint_frame(spectra: SpectraAnalyzer | None) -> Frame:
    if not spectra:
        return {"average": lambda: cards.render_derived_placeholder(NO_NAMES_HINT), "notes": str}
    result = get_or_error(lambda: spectra.average)
    if isinstance(result, InputError):
        notes = partial(cards.render_diagnostics, (), errors=[result])
        return {"average": partial(cards.render_average, result), "notes": notes}
    names, primaries = _list_derived_names(result), [f"{name}.{part.headline}" for name, part in result.parts.items()]
    primaries = [name for name in primaries if name not in result.analysis.derived.values()]  # skip aliased levels
    frame: dict[str, Callable[[], Content]] = {
        "average": lambda: _render_derived_cards(result),
        "notes": lambda: cards.render_diagnostics(result.warnings, JOINT_METHOD_TEXT),
        "correlations": lambda: plots.plot_correlations(result, [*primaries, *names]),
    }
    if names:
        frame["derived"] = lambda: plots.tabulate_derived(result, names)
        budget_names = _select_derived_names(result, MAX_BUDGET_COLUMNS)
        frame["budget"] = lambda: tables.tabulate_error_budget(result, budget_names)
    return frame


def _iter_frames(
    dataset: Dataset, entries: Sequence[RowSpec], spectra: SpectraAnalyzer | None, state_count: int
) -> Iterator[Frame]:
    joint = _build_joint_frame(spectra)
    # `_build_joint_frame` has already averaged the named rows, so `_compute_row` is fast for them.
    cached = [
        _compute_row(e, e.get_pipeline(dataset, spectra)) if e.name else _get_cached_row(e, dataset) for e in entries
    ]
    rows = [row or ResultRow("", entry.label, {}, model="…") for entry, row in zip(entries, cached)]
    pending = [n for n, row in enumerate(cached) if row is None]
    yield {**joint, **_build_rows_frame(entries, [*rows], len(pending), state_count)}
    while pending:
        deadline = time.monotonic() + FRAME_INTERVAL_SECONDS
        while pending and time.monotonic() < deadline:
            n = pending.pop(0)
            rows[n] = _compute_row(entries[n], entries[n].get_pipeline(dataset, spectra))
        yield _build_rows_frame(entries, [*rows], len(pending), state_count)


def build_spectrum_view(
    context: PageContext, entries: Sequence[RowSpec], spectra: SpectraAnalyzer | None, state_count: int = 2
) -> PageView:
    levels_help = "Boxes are one sdev. Named rows are shaded. Click a level to open its correlator on Explore."
    rows_help = "Each row is a model average. Type a name to use it in formulas, or click it to open it on Explore."
    cells = [Cell("average", width=9), Cell("engines", width=3), Cell("notes")]
    cells.append(Cell("levels", "Levels", 8 if spectra else 12, "290px", levels_help, f"{state_count} {len(entries)}"))
    if spectra:
        cells.append(Cell("correlations", "Correlations", 4, "290px", "Of the named rows and the derived quantities."))
    if spectra and spectra.settings.derived:
        cells.append(Cell("derived", "Derived quantities", 4))
        cells.append(Cell("budget", "Error budget", 8, help="The parts add in quadrature."))
    cells.append(Cell("rows", "Correlators", 12, "auto" if len(entries) <= SCROLL_ROW_THRESHOLD else "70vh", rows_help))
    return PageView(cells, _iter_frames(context.pipeline.dataset, entries, spectra, state_count))


def tabulate_joint_covariance(dataset: Dataset, entries: Sequence[RowSpec], spectra: SpectraAnalyzer | None) -> Table:
    """Return the joint covariance of the levels of `entries` and the derived quantities of `spectra`."""
    if len(entries) > MAX_CORRELATORS:
        raise InputError("too-large", f"A covariance is saved for up to {MAX_CORRELATORS} rows. Choose fewer keys.")
    combined = spectra.average if spectra else None
    averages, keys, failed_rows = {}, dict[str, str](), list[ResultRow]()
    for entry in entries:
        pipeline = entry.get_pipeline(dataset, spectra)
        if (row := _compute_row(entry, pipeline)).error:
            failed_rows.append(row)
            continue
        # Brackets prevent a key from colliding with a row name.
        averages[prefix := entry.name or f"[{entry.label}]"] = pipeline.average
        names = (name for name in row.levels or [pipeline.average.headline] if np.isfinite(row.params[name]).all())
        keys |= {f"{prefix}.{name}": ", ".join(entry.keys) for name in names}
    if not averages:
        raise InputError("no-result", "No row has a result, so there is no covariance to save.")
    joint = JointFluctuations(averages, spectra.formulas if spectra else DerivedFormulas())
    keys |= dict.fromkeys(_list_derived_names(combined) if combined else (), "")
    index_by_name = {parameter.name: index for index, parameter in enumerate(joint.quantities)}
    indices = [index_by_name[name] for name in keys]
    # Rescale to the errors that the page shows: other rows' binning can change the joint autocorrelation treatment.
    joint_sdev = joint.estimate.sdev[indices]
    sdev = np.array([combined.value(n)[1] if combined and n in combined.names else s for n, s in zip(keys, joint_sdev)])
    scale = np.divide(sdev, joint_sdev, out=np.ones(len(indices)), where=joint_sdev > 0)
    matrix = joint.estimate.covariance[np.ix_(indices, indices)] * np.outer(scale, scale)
    return plots.tabulate_covariance(keys, Gaussian(joint.estimate.mean[indices], matrix), failed_rows)
