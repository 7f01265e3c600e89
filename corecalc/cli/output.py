"""Print results in a terminal."""

import re
import sys
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from corecalc.analysis.checks.lanczos import Lanczos
from corecalc.analysis.inspection import Inspection
from corecalc.analysis.result_warnings import INFO_CODES
from corecalc.analysis.table import ResultTable
from corecalc.cli.flags import format_with_flags
from corecalc.inference.fitting.result import Result
from corecalc.reporting import summaries, tables

_STATUS_STYLES = {"pass": "green", "warn": "yellow", "fail": "bold red"}


def _sanitize_text(content: str, style: str = "") -> Text:
    """Return `content` as literal text, so that names from files cannot inject markup or control codes."""
    return Text(re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", content), style or _STATUS_STYLES.get(content, ""))


def _render_table(table: tables.Table) -> Table:
    grid = Table(box=None, header_style="dim", padding=(0, 1))
    for column in table.columns:
        grid.add_column(_sanitize_text(column), overflow="fold")
    for row in table.rows:
        grid.add_row(*(_sanitize_text(tables.get_cell_text(cell)) for cell in row))
    return grid


def print_result(result: Result | Inspection | ResultTable | Lanczos) -> None:
    console = Console(highlight=False, width=None if sys.stdout.isatty() else 120)
    title, *lines = summaries.summarize_result(result)
    parts: list[Any] = [_sanitize_text(title, "bold"), *map(_sanitize_text, lines)]
    for table in tables.tabulate_result(result, format_with_flags):
        parts += ["", _render_table(table)]
    warnings = () if isinstance(result, ResultTable) else result.warnings
    parts += [""] if warnings else []
    for warning in warnings:
        label, style = ("Note", "dim") if warning.code in INFO_CODES else ("Warning", "yellow")
        parts.append(_sanitize_text(f"{label}: {format_with_flags(warning)}", style))
    for part in parts:
        console.print(part, soft_wrap=not isinstance(part, Table))
