"""The Errors page: a comparison of the Gaussian approximation, Metropolis and the bootstrap."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from corecalc.analysis.checks.method_comparison import compare_methods
from corecalc.reporting import tables
from corecalc.reporting.figures import chains as chain_plots
from corecalc.reporting.figures import distributions
from corecalc.reporting.figures.distributions import MethodResults
from corecalc.reporting.tables import Table
from corecalc.reporting.views import cards, page_view
from corecalc.reporting.views.diagnostics import format_with_controls
from corecalc.reporting.views.explore import collect_warnings
from corecalc.reporting.views.page_view import Cell, Content, Frame, PageContext, PageView, replace_missing_names

MAX_HISTOGRAMS = 12
_COMPARISON_HELP = (
    "Medians and 68% half-widths, as in the verdicts, measured from the fit in units of its Gaussian error."
)
_CONTOURS_HELP = "66% and 95% of the draws, against the Gaussian's ellipses."
_VERDICTS_HELP = (
    "A median's error is half of the interval that holds 68%. The Gaussian error is lsqfit's, and is the "
    "one that is drawn and judged. The Hessian's includes second derivatives of the model."
)
_CONVERGENCE_HELP = "Converged: R-hat under 1.01, enough effective draws, and binned errors that have levelled off."
_BINNED_HELP = "It levels off once bins are longer than the chain's memory."


def tabulate_method_comparison(results: MethodResults) -> Table:
    """Tabulate each method's estimates in `results`. A parameter's verdict ignores chains not converged in it."""
    fit, chains, rows = results.fit, results.chains, []
    finished = chains is not None and all(draws.done for draws in results.draws_by_method.values())
    for name in fit.ordered_names:
        reliable = dict(results.draws_by_method)
        unconverged = chains is not None and not chains.converged_mask[chains.names.index(name)]
        if unconverged:
            reliable.pop("Metropolis", None)
        message = "Metropolis has not converged. " if unconverged else ""
        message += format_with_controls(compare_methods(fit, reliable, name, unconverged).message) if reliable else ""
        hessian_sdev = tables.format_number(results.get_hessian_sdev(name), ".2g")
        row: list[tables.TableCell] = [name, tables.format_estimate(*fit.value(name)), hessian_sdev]
        for label in ("Metropolis", "bootstrap"):
            draws = results.draws_by_method.get(label)
            row += tables.format_quantiles(draws, name) if draws else ["", ""]
        rows.append([*row, message if finished else "…"])
    quantile_columns = ["Metropolis median", "95% interval", "bootstrap median", "95% interval"]
    return Table(["", "Gaussian", "Hessian sdev", *quantile_columns, "verdict"], rows)


def tabulate_convergence(results: MethodResults) -> Table | None:
    if not (results.chains and results.chains.convergence):
        return None
    table = tables.tabulate_parameters(results.chains)
    return Table([table.columns[0], *table.columns[-3:]], [[row[0], *row[-3:]] for row in table.rows])


def _plot_comparison(results: MethodResults) -> Content:
    return distributions.plot_method_comparison(results, results.fit.ordered_names[: 3 * MAX_HISTOGRAMS])


def _iter_frames(
    context: PageContext, names: Sequence[str], corner_names: Sequence[str], pair: tuple[str, str], trace_name: str
) -> Iterator[Frame]:
    for results in page_view.iter_method_results(context):
        warnings = collect_warnings(results.fit, *results.draws_by_method.values())
        frame: dict[str, Callable[[], Content]] = {
            "engines": partial(cards.render_engine_progress, results, context.pipeline.setup.ensemble.can_resample),
            "fit": partial(cards.render_fit, results.fit),
            "notes": partial(cards.render_diagnostics, warnings, results.fit.treatment),
            "comparison": partial(_plot_comparison, results),
            "box": partial(distributions.plot_contours, results, *pair, True),
            "verdicts": partial(tabulate_method_comparison, results),
            "histograms": partial(distributions.plot_histograms, results, names, 4),
            "corner": partial(distributions.plot_corner, results, corner_names),
            "convergence": partial(tabulate_convergence, results),
        }
        if chains := results.chains:
            frame["traces"] = partial(chain_plots.plot_traces, chains, trace_name)
            frame["binned"] = partial(chain_plots.plot_binned_error, chains, trace_name)
            frame["acceptance"] = partial(chain_plots.plot_acceptance, chains)
        yield frame


def build_errors_view(
    context: PageContext, corner_names: Sequence[str], pair: tuple[str, str], trace_name: str
) -> PageView:
    fit = context.pipeline.fit
    corner_names = list(dict.fromkeys(replace_missing_names(fit, corner_names))) or [fit.headline]
    x, y, trace_name = replace_missing_names(fit, [*pair, trace_name])
    pair = x, y
    derived_names = [name for name in fit.ordered_names if name in fit.analysis.derived]
    names = list(dict.fromkeys([*corner_names, *derived_names, *fit.ordered_names]))[:MAX_HISTOGRAMS]
    names.sort(key=fit.ordered_names.index)
    cells = [
        Cell("fit", width=5),
        Cell("engines", width=7),
        Cell("notes"),
        Cell("comparison", "Values and errors", 8, "270px", _COMPARISON_HELP),
        Cell("box", "Contours within ±3σ", 4, "270px", _CONTOURS_HELP, str(pair)),
        Cell("verdicts", "Medians, intervals and verdicts", help=_VERDICTS_HELP),
        Cell("histograms", "Distributions", 12, f"{30 + 170 * math.ceil(len(names) / 4)}px", view=str(names)),
        Cell("corner", "Corner plot", 7, "480px", view=str(corner_names)),
        Cell("convergence", "Convergence", 5, "480px", _CONVERGENCE_HELP),
        Cell("traces", "Traces", 4, "240px", "Four of the chains. Converged ones overlap like noise.", trace_name),
        Cell("binned", "Error against bin size", 4, "240px", _BINNED_HELP, trace_name),
        Cell("acceptance", "Acceptance by move", 4, "240px"),
    ]

    def build_preview_frame() -> Frame:
        results = page_view.compute_preview_results(context)
        return {"fit": partial(cards.render_fit, fit), "comparison": partial(_plot_comparison, results)}

    return PageView(cells, _iter_frames(context, names, corner_names, pair, trace_name), build_preview_frame)
