"""Render the command's output as HTML for a notebook, and as text for `print`."""

from dataclasses import fields
from html import escape
from typing import Any

from corecalc.analysis.checks.lanczos import Lanczos
from corecalc.analysis.inspection import Inspection
from corecalc.analysis.result_warnings import INFO_CODES
from corecalc.analysis.table import ResultTable
from corecalc.inference.fitting.result import Result
from corecalc.reporting import summaries, tables
from corecalc.reporting.figures import lanczos
from corecalc.reporting.notebook.plots import to_plotly
from corecalc.reporting.tables import Table


def _escape_text(text: str) -> str:
    """Escape `text`, so that names from files are not rendered as markup or, between dollar signs, as math."""
    return escape(text).replace("$", "<span>$</span>")


def _render_html_table(table: Table) -> str:
    head = "".join(f"<th>{_escape_text(column)}</th>" for column in table.columns)
    rows = ("".join(f"<td>{_escape_text(tables.get_cell_text(cell))}</td>" for cell in row) for row in table.rows)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(f'<tr>{row}</tr>' for row in rows)}</tbody></table>"


def render_html(result: Result | Inspection | ResultTable | Lanczos) -> str:
    """Return the summary, the tables and the warnings of `result` as unstyled HTML."""
    first, *rest = map(_escape_text, summaries.summarize_result(result))
    items = [
        f"<li>{'Note:' if code in INFO_CODES else '<b>Warning:</b>'} {_escape_text(message)}</li>"
        for code, message in getattr(result, "warnings", ())
    ]
    summary = "<br>".join([f"<b>{first}</b>", *rest])
    warnings = f"<ul>{''.join(items)}</ul>" if items else ""
    return f"<div><p>{summary}</p>{''.join(map(_render_html_table, tables.tabulate_result(result)))}{warnings}</div>"


def _render_text_table(table: Table) -> str:
    rows = [table.columns, *([tables.get_cell_text(cell) for cell in row] for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def render_text(result: Inspection | ResultTable) -> str:
    """Return the summary, the tables and the warnings of `result` as plain text."""
    summary, warnings = "\n".join(summaries.summarize_result(result)), getattr(result, "warnings", ())
    notes = "\n".join(f"{'Note' if code in INFO_CODES else 'Warning'}: {text}" for code, text in warnings)
    return "\n\n".join(filter(None, [summary, *map(_render_text_table, tables.tabulate_result(result)), notes]))


class DisplayInspection(Inspection):
    _repr_html_ = render_html
    __repr__ = render_text


class DisplayResultTable(ResultTable):
    _repr_html_ = render_html
    __repr__ = render_text


class DisplayLanczos(Lanczos):
    _repr_html_ = render_html

    def plot(self) -> Any:
        """Return the estimate against the Lanczos step, as a `plotly.graph_objects.Figure`."""
        return to_plotly(lanczos.plot_convergence(self, None, {}))


def to_displayable(result: Inspection | ResultTable | Lanczos) -> Any:
    """Return a copy of `result` that a notebook can render."""
    cls = {Inspection: DisplayInspection, ResultTable: DisplayResultTable, Lanczos: DisplayLanczos}[type(result)]
    return cls(**{field.name: getattr(result, field.name) for field in fields(result)})
