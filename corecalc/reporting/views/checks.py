"""The Checks page: the results of the production checks."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from html import escape

from corecalc.analysis.checks.production.check import Check
from corecalc.analysis.checks.production.report import CHECK_NAMES, Report
from corecalc.analysis.pipeline import Pipeline
from corecalc.errors import Setting
from corecalc.inference.fitting.fit import Fit
from corecalc.reporting import tables
from corecalc.reporting.figures.checks import plot_check_evidence, plot_forecast
from corecalc.reporting.views import cards, page_view
from corecalc.reporting.views.diagnostics import format_with_controls
from corecalc.reporting.views.page_view import Cell, Content, Frame, PageContext, PageView, render_notice

_STATUS_ICONS = {"pass": "✓", "warn": "!", "fail": "✕"}


def _render_caption(check: Check) -> str:
    badge = f'<span class="cc-status cc-{check.status}">{_STATUS_ICONS[check.status]} {check.status}</span>'
    return f"{badge} {page_view.format_message_html(check.diagnostic)}"


def _plot_check(check: Check, fit: Fit) -> Content:
    figure, caption = plot_check_evidence(check, fit), _render_caption(check)
    return {**figure, "caption": caption} if figure else f'<p class="cc-caption">{caption}</p>'


def _render_status_summary(report: Report) -> str:
    if report.progress < 1:
        text = f"{len(report.checks)} of {len(CHECK_NAMES)} done. {report.progress_message}"
        return cards.render_progress("Checking", report.progress, text)
    counts = Counter(check.status for check in report.checks)
    summary = f"{counts['pass']} pass, {counts['warn']} warn, {counts['fail']} fail."
    if counts["fail"]:
        return render_notice(f"Not ready for production: {summary}", "error")
    if counts["warn"]:
        return render_notice(f"Ready, once you have read the warnings: {summary}", "warning")
    return render_notice(f"Ready for production: {summary}", "good")


def _plot_forecast(report: Report) -> Content:
    if not report.forecast:
        return render_notice(t"A forecast needs the number of configurations. Set {Setting('data.configurations')}.")
    return {**plot_forecast(report.forecast), "caption": escape(report.forecast.message)}


def _iter_frames(pipeline: Pipeline) -> Iterator[Frame]:
    rendered_count = 0
    for report in pipeline.checks:
        frame: dict[str, Callable[[], Content]] = {
            check.name: partial(_plot_check, check, pipeline.fit) for check in report.checks[rendered_count:]
        }
        if not rendered_count:
            frame |= {"fit": partial(cards.render_fit, pipeline.fit), "forecast": partial(_plot_forecast, report)}
        rendered_count = len(report.checks)
        yield {"verdict": partial(_render_status_summary, report), **frame}
    yield {"table": partial(tables.tabulate_checks, report, format_with_controls)}


def build_checks_view(context: PageContext) -> PageView:
    cells = [Cell("fit", width=5), Cell("verdict", width=7)]
    labels = context.pipeline.setup.space.largest_model.labels
    titles = {name: name[0].upper() + name[1:] for name in CHECK_NAMES}
    titles["stability in states"] = f"Stability in {labels.order}"
    titles |= {} if labels.has_windows else {"stability in window": "Stability in rows"}
    cells += [Cell(name, title, 4, "270px") for name, title in titles.items()]
    cells.append(Cell("forecast", "Forecast", 4, "270px", "For the current window, states and priors."))
    return PageView([*cells, Cell("table", "All checks", 8)], _iter_frames(context.pipeline))
