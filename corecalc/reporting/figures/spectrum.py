"""The level diagram, and the tables and correlations of quantities that span several spectra."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from corecalc.analysis.spectra.results import JointResult
from corecalc.analysis.table import ResultRow
from corecalc.inference.fitting.solution import Gaussian
from corecalc.reporting import tables
from corecalc.reporting.figures import style
from corecalc.reporting.figures.style import GAUSSIAN, Figure, Trace, build_axis, escape_label, format_symbol
from corecalc.reporting.tables import Table, TableCell
from corecalc.runtime import gvars

MAX_TICKS, MAX_HEATMAP_TICKS, MAX_TICK_LENGTH = 48, 14, 18
BOX_HALF_WIDTH, MIN_COLUMNS = 0.36, 4
LEVEL_COLOURS = (GAUSSIAN, *style.PALETTE[1:])


def _build_ticks(labels: Sequence[str], max_ticks: int = MAX_TICKS) -> dict[str, Any]:
    """Return tick options that position `labels` by index, since Plotly would parse some keys as numbers or dates."""
    stride = -(-len(labels) // max_ticks) or 1
    indices = list(range(0, len(labels), stride))
    texts = (text if len(text) <= MAX_TICK_LENGTH else "…" + text[1 - MAX_TICK_LENGTH :] for text in labels[::stride])
    return {"tickvals": indices, "ticktext": list(map(escape_label, texts)), "showgrid": False, "automargin": True}


def _draw_energy_level(
    name: str, colour: str, rows: Mapping[int, ResultRow], labels: Sequence[str], commands: Sequence[object]
) -> list[Trace]:
    """Return the energy `name` of each of `rows` as a line in a box of ±1 sdev. NaN separates the segments."""
    x, (mean, sdev) = np.array(list(rows), float), np.array([row.params[name] for row in rows.values()]).T
    dx, dy = np.array([-1, 1, 1, -1, -1, np.nan]), np.array([-1, -1, 1, 1, -1, np.nan])
    boxes = (x[:, None] + BOX_HALF_WIDTH * dx).ravel(), (mean[:, None] + sdev[:, None] * dy).ravel()
    lines = (x[:, None] + BOX_HALF_WIDTH * np.array([-1, 1, np.nan])).ravel(), np.repeat(mean, 3)
    symbol = format_symbol(name)
    texts = [f"{escape_label(labels[n])}: {symbol} = {gvars.format_gvar(*row.params[name])}" for n, row in rows.items()]
    targets = style.draw_points(x, mean, None, colour, size=16, opacity=0, hovertext=texts, hoverinfo="text")
    return [
        style.draw_line(*boxes, colour, width=0, fill="toself", fillcolor=style.to_rgba(colour, 0.25)),
        style.draw_line(*lines, colour, symbol, 2),
        targets | {"customdata": [commands[n] for n in rows]},
    ]


def plot_levels(
    rows: Sequence[ResultRow], names: Sequence[str], commands: Sequence[object], state_count: int
) -> Figure:
    """Plot the lowest `state_count` levels of each of `rows`. Named rows are shaded, and failed rows are grey."""
    labels, traces = [name or row.key or "" for name, row in zip(names, rows)], list[Trace]()
    energies = dict.fromkeys(name for row in rows for name, state in row.levels.items() if state < state_count)
    for n, name in enumerate(energies):
        level_rows = {index: row for index, row in enumerate(rows) if name in row.levels}
        traces += _draw_energy_level(name, LEVEL_COLOURS[n % len(LEVEL_COLOURS)], level_rows, labels, commands)
    shapes = [
        style.draw_span("x", index - 0.5, index + 0.5, style.GREY if row.error else style.AVERAGE, 0.12)
        for index, (name, row) in enumerate(zip(names, rows))
        if name or row.error
    ]
    padding = max(MIN_COLUMNS - len(rows), 0) / 2
    x_axis = build_axis(range=[-0.6 - padding, len(rows) - 0.4 + padding], **_build_ticks(labels))
    return style.build_figure(traces, x_axis, build_axis("<i>E</i>"), shapes=shapes)


def plot_correlations(result: JointResult, names: Sequence[str]) -> Figure:
    indices = [result.names.index(name) for name in names]
    sdev = np.where(result.estimate.sdev > 0, result.estimate.sdev, np.nan)[indices]
    matrix = result.estimate.covariance[np.ix_(indices, indices)] / sdev / sdev[:, None]
    is_annotated, positions = len(names) <= 6, list(range(len(names)))
    negative, positive = style.to_rgba(GAUSSIAN, 0.7), style.to_rgba(style.METROPOLIS, 0.7)
    colorscale = [[0, negative], style.DIVERGING_SCALE[1], [1, positive]]
    trace = style.draw_heatmap(positions, positions, matrix.round(3), colorscale, zmin=-1, zmax=1, hoverinfo="x+y+z")
    if is_annotated:
        trace |= {"texttemplate": "%{z:.2f}", "textfont": {"size": 11, "color": style.FOREGROUND}}
    trace |= {"showscale": not is_annotated, "xgap": 1, "ygap": 1}
    ticks = _build_ticks(names, MAX_HEATMAP_TICKS)
    figure = style.build_figure([trace], build_axis(**ticks), build_axis(autorange="reversed", **ticks))
    return figure if is_annotated else style.add_colorbar_margin(figure)


def tabulate_derived(result: JointResult, names: Sequence[str]) -> Table:
    formulas = result.analysis.derived
    rows = [[name, tables.format_estimate(*result.value(name)), formulas[name]] for name in names]
    return Table(["quantity", "value", "formula"], rows)


def tabulate_covariance(keys: Mapping[str, str], estimate: Gaussian, failed_rows: Sequence[ResultRow]) -> Table:
    """Return the covariance of `estimate` as a table. `keys` maps each quantity's name to its correlator keys."""
    body: list[list[TableCell]] = [
        [name, key, tables.format_estimate(mean, sdev), *map(tables.format_number, covariances), ""]
        for (name, key), mean, sdev, covariances in zip(keys.items(), estimate.mean, estimate.sdev, estimate.covariance)
    ]
    body += [["", row.key or "", *[""] * (len(keys) + 1), str(row.error or "")] for row in failed_rows]
    return Table(["quantity", "key", "value", *keys, "refused"], body)
