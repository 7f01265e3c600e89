"""The provenance of a model average, for the dashboard and the report."""

from html import escape

from corecalc.analysis.pipeline import Pipeline
from corecalc.inference.averaging import error_budget
from corecalc.reporting import tables
from corecalc.reporting.figures import provenance
from corecalc.reporting.tables import Table
from corecalc.reporting.views.methods_paragraph import build_methods_paragraph
from corecalc.reporting.views.page_view import Cell, Frame, PageContext, PageView, get_or_none

MAX_BUDGET_COLUMNS = 6


def _render_table(table: Table) -> str:
    header = "".join(f"<th>{escape(column)}</th>" for column in table.columns)
    rows = ("".join(f"<td>{escape(tables.get_cell_text(cell))}</td>" for cell in row) for row in table.rows)
    return f"<table><tr>{header}</tr>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


def render_provenance(pipeline: Pipeline) -> str:
    """Return the provenance tables of `pipeline` as a collapsed HTML element, or "" if it has no average."""
    if get_or_none(lambda: pipeline.average) is None:
        return ""
    choices, factors = provenance.tabulate_choices(pipeline), provenance.tabulate_error_factors(pipeline)
    body = _render_table(choices) + _render_table(factors)
    return f'<details class="cc-why"><summary><u>Why this number?</u></summary><div>{body}</div></details>'


def _tabulate_error_budget(pipeline: Pipeline) -> Table:
    average = pipeline.average
    requested = [average.headline, *average.analysis.derived, *average.ordered_names]
    names = [name for name in dict.fromkeys(requested) if name in average.names][:MAX_BUDGET_COLUMNS]
    indices = [average.names.index(name) for name in names]
    parts = {**error_budget.compute_budget(average.mixture), "total": average.estimate.sdev}
    return tables.tabulate_budget_parts("source", names, {source: part[indices] for source, part in parts.items()})


def _render_methods_paragraph(pipeline: Pipeline) -> str:
    paragraph, references = build_methods_paragraph(pipeline)
    return f"<p>{escape(paragraph)}</p><p>{'<br>'.join(map(escape, references))}</p>"


def build_publication_view(context: PageContext) -> PageView:
    pipeline = context.pipeline
    cells = [
        Cell("budget", "Error budget of the average", 6, help="The parts add in quadrature."),
        Cell("factors", "Factors in the error", 6),
        Cell("reasons", "Choices and their evidence"),
        Cell("methods", "Methods paragraph"),
    ]
    frame: Frame = {
        "budget": lambda: _tabulate_error_budget(pipeline),
        "factors": lambda: provenance.tabulate_error_factors(pipeline),
        "reasons": lambda: provenance.tabulate_choices(pipeline),
        "methods": lambda: _render_methods_paragraph(pipeline),
    }
    return PageView(cells, iter([frame]))
