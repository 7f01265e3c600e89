"""The Explore page: the model average and the current fit, with their main plots."""

from collections.abc import Iterator, Sequence
from functools import cache, partial

from corecalc.errors import Diagnostic, InputError
from corecalc.inference.averaging.average import Average
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.result import Result
from corecalc.reporting.figures import correlator, distributions, posterior, stability, three_point
from corecalc.reporting.figures.distributions import MethodResults
from corecalc.reporting.figures.posterior import PosteriorResults
from corecalc.reporting.views import cards, page_view, provenance
from corecalc.reporting.views.page_view import FILL_HEIGHT, Cell, Content, Frame, PageContext, PageView, get_or_none

_WINDOW_HELP = "Filled points are fitted. Drag the window's edges to move it. Drag elsewhere to zoom."
_WEIGHTS_HELP = "Each window's and size's share of the average. Click a bar to fit that model."
_HISTOGRAMS_HELP = "The Gaussian curve, Metropolis points and bootstrap histogram should agree."
_CONTOURS_HELP = "Lines enclose 66% and 95% of the draws. The ellipses are the Gaussian's."
_AVERAGE_HELP = {
    "weights": "Each window's and size's share of the average. Click a bar to pick out its part, or to clear it.",
    "histograms": "Draws from every model in proportion to its weight, stacked in the colours of the weights.",
    "contours": "Lines enclose 66% and 95% of the draws of all models. The point is the quoted average.",
}
_PAIR_NOTICE = "Contours need two different parameters."
_RATIOS_HELP = "Three-point over two-point functions. Filled points are fitted. Drag the margin."
_MIDPOINTS_HELP = "Each ratio in its middle. Drag the least separation that is fitted."
_RATIO_CELLS = (
    Cell("mass", "Ratios", 6, FILL_HEIGHT, _RATIOS_HELP),
    Cell("summed", "Summation", 3, FILL_HEIGHT, "The slope of the ratio's sum against T: a check without the model."),
    Cell("midpoints", "Midpoints", 3, FILL_HEIGHT, _MIDPOINTS_HELP),
)


def collect_warnings(*results: object) -> list[Diagnostic]:
    return [warning for result in results if isinstance(result, Result) for warning in result.warnings]


def _build_results_frame(context: PageContext, channel: int | None) -> Frame:
    """Return the frame with the overview plots of `channel` and the cards of the average and the fit."""
    pipeline, space, truth = context.pipeline, context.pipeline.setup.space, context.truth

    def get_results() -> tuple[Fit | None, Average | None]:
        return get_or_none(lambda: pipeline.fit), get_or_none(lambda: pipeline.average)

    def build_ratio_context() -> three_point.RatioContext:
        return three_point.RatioContext(space, *get_results(), channel, truth)

    ratio_charts = {
        "summed": lambda: three_point.plot_summation(build_ratio_context()),
        "midpoints": lambda: three_point.plot_midpoints(build_ratio_context()),
    }
    return {
        **(ratio_charts if three_point.has_ratio_plot(space, channel) else {}),
        "mass": lambda: correlator.plot_overview(space, *get_results(), channel, truth),
        "average": lambda: cards.render_average(
            page_view.get_or_error(lambda: pipeline.average), None, truth.get(space.largest_model.primary.name), True
        ),
        "fit": lambda: cards.render_fit(
            page_view.get_or_error(lambda: pipeline.fit), is_secondary=get_results()[1] is not None
        ),
    }


def _plot_histograms(results: MethodResults, names: Sequence[str]) -> Content:
    available = [name for name in names if name in results.fit.names]
    return distributions.plot_histograms(results, available or [results.fit.headline], 4)


def _build_preview_frame(context: PageContext, names: Sequence[str], channel: int | None) -> Frame:
    frame = _build_results_frame(context, channel)
    return {**frame, "histograms": lambda: _plot_histograms(page_view.compute_preview_results(context), names)}


def _build_posterior_frame(results: PosteriorResults, names: Sequence[str], pair: tuple[str, str]) -> Frame:
    average = results.average
    available = [name for name in names if name in average.names] or [average.headline]
    x, y = page_view.replace_missing_names(average, pair)
    return {
        "engines": partial(cards.render_posterior_progress, results.posterior),
        "histograms": partial(posterior.plot_histograms, results, available, 4),
        "contours": partial(posterior.plot_contours, results, x, y)
        if x != y
        else partial(page_view.render_notice, _PAIR_NOTICE),
    }


def _iter_frames(
    context: PageContext,
    names: Sequence[str],
    pair: tuple[str, str],
    channel: int | None,
    show_average: bool,
    highlighted_model: str,
) -> Iterator[Frame]:
    pipeline = context.pipeline
    fit, average = page_view.get_or_error(lambda: pipeline.fit), page_view.get_or_error(lambda: pipeline.average)
    valid_fit, valid_average = get_or_none(lambda: pipeline.fit), get_or_none(lambda: pipeline.average)
    result, get_provenance = valid_fit or valid_average, cache(partial(provenance.render_provenance, pipeline))

    show_average = show_average and valid_average is not None
    bar = stability.find_weight_bar(pipeline.average.mixture, highlighted_model) if show_average else None

    def render_warnings(*draws: Result | None) -> str:
        warnings = collect_warnings(fit, average) or pipeline.setup.warnings
        # Sampling warnings arrive late, so they are collapsed to avoid a layout shift. The progress bars show them too.
        late_warnings = collect_warnings(*draws)
        estimator_text = result.treatment if result else ""
        return cards.render_diagnostics(warnings, estimator_text, (average, fit), late_warnings, get_provenance())

    def plot_weights() -> Content:
        if not valid_average:
            return None
        selection = pipeline.selection
        current = selection.candidate if valid_fit else None
        return stability.plot_weights(selection.weighted_scan, current, show_average, bar)

    yield {**_build_results_frame(context, channel), "notes": render_warnings, "weights": plot_weights}
    if show_average:
        for snapshot in page_view.iter_posterior_results(context):
            frame = _build_posterior_frame(snapshot._replace(highlight=bar), names, pair)
            yield {**frame, "notes": partial(render_warnings, snapshot.posterior)}
        return
    if isinstance(fit, InputError):
        return
    x, y = page_view.replace_missing_names(fit, pair)
    for results in page_view.iter_method_results(context):
        yield {
            "engines": partial(cards.render_engine_progress, results, pipeline.setup.ensemble.can_resample),
            "histograms": partial(_plot_histograms, results, names),
            "contours": partial(distributions.plot_contours, results, x, y, legend=False)
            if x != y
            else partial(page_view.render_notice, _PAIR_NOTICE),
            "notes": partial(render_warnings, *results.draws_by_method.values()),
        }


def build_explore_view(
    context: PageContext,
    names: Sequence[str],
    pair: tuple[str, str],
    channel: int | None = None,
    show_average: bool = False,
    highlighted_model: str = "",
) -> PageView:
    """With `show_average`, plot the averaged posterior, and pick out the bar that holds `highlighted_model`."""
    space = context.pipeline.setup.space
    has_windows = space.largest_model.labels.has_windows
    overview_help = _WINDOW_HELP if has_windows else "Filled points are fitted. Drag to zoom."
    cells = [
        Cell("average", width=4),
        Cell("fit", width=4),
        Cell("engines", width=4),
        Cell("notes"),
        Cell("mass", correlator.get_overview_title(space, channel), 7, FILL_HEIGHT, overview_help, str(channel)),
        Cell("weights", "Model weights", 5, FILL_HEIGHT, _WEIGHTS_HELP),
        Cell(
            "histograms",
            f"Distributions in {'the average' if show_average else 'this fit'}",
            8,
            FILL_HEIGHT,
            _HISTOGRAMS_HELP,
            str(names),
        ),
        Cell("contours", "66% and 95% contours", 4, FILL_HEIGHT, _CONTOURS_HELP, str(pair)),
    ]
    if three_point.has_ratio_plot(space, channel):
        weights, histograms, contours = cells[5:]
        cells = [*cells[:4], *(cell._replace(view=str(channel)) for cell in _RATIO_CELLS)]
        cells += [weights._replace(width=3), histograms._replace(width=6), contours._replace(width=3, title="Contours")]
    preview = partial(_build_preview_frame, context, names, channel)
    if show_average:
        cells = [
            c._replace(help=_AVERAGE_HELP[c.id], view=f"{c.view}average") if c.id in _AVERAGE_HELP else c for c in cells
        ]
        preview = partial(_build_results_frame, context, channel)
    return PageView(cells, _iter_frames(context, names, pair, channel, show_average, highlighted_model), preview)
