"""The Stability page: the dependence of the result on window and states, and the model weights."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from msgspec.structs import replace

from corecalc.analysis.checks.production.lanczos_agreement import format_lanczos_comparison
from corecalc.analysis.pipeline import Pipeline
from corecalc.config import CRITERION_NAMES
from corecalc.errors import InputError
from corecalc.inference.averaging.average import WeightedScan
from corecalc.inference.averaging.resampled import ResampledAverage, ResamplingMethod
from corecalc.reporting import summaries, tables
from corecalc.reporting.figures import correlator, lanczos
from corecalc.reporting.figures import stability as plots
from corecalc.reporting.tables import Table
from corecalc.reporting.views import cards, page_view, provenance
from corecalc.reporting.views.diagnostics import format_with_controls
from corecalc.reporting.views.explore import collect_warnings
from corecalc.reporting.views.page_view import Cell, Content, Frame, PageContext, PageView, get_or_error, get_or_none

MAX_MODEL_ROWS = 400
_LANCZOS_HELP = "The ground state with no priors and no window. Its steps should level off at the average."
_WINDOW_HELP = "At each position, the model with the highest weight. Hollow marks get no weight. Click one to fit it."
_MAP_HELP = "Summed over whatever is not on its axes. Click a cell to fit its best model."
_PARAMETERS_HELP = "The last column is the weight of the models that have the parameter."


def tabulate_criteria(pipeline: Pipeline, name: str) -> Table:
    scan, rows = pipeline.average.mixture.scan, list[list[tables.TableCell]]()
    variants = {str(c): replace(pipeline.settings.average, criterion=c, full_bias=False) for c in CRITERION_NAMES}
    variants["AIC, full bias"] = replace(variants["AIC"], full_bias=True)
    for label, settings in variants.items():
        weighted, i = get_or_error(partial(WeightedScan.from_scan, scan, settings)), scan.names.index(name)
        if isinstance(weighted, InputError):
            rows.append([label, "–", "", format_with_controls(weighted)])
        else:
            value = tables.format_estimate(weighted.estimate.mean[i], weighted.estimate.sdev[i])
            model_error = tables.format_number(weighted.error_components[1].sdev[i], ".2g")
            rows.append([label, value, model_error, weighted.best_candidate.description])
    return Table(["criterion", name, "model error", "top model"], rows)


def _render_resampling_progress(result: ResampledAverage, name: str) -> str:
    failures = f", {result.failed} single fits left out" if result.failed else ""
    value = summaries.format_resampled_value(result, name)
    text = f"{name} = {value} from {len(result.values):,} replicas of {result.models} models{failures}"
    label = f"{result.method.capitalize()} of the average"
    return cards.render_progress(label, result.progress, text if result.done else "running")


def _plot_lanczos(context: PageContext) -> Content:
    result, average = context.pipeline.lanczos, get_or_none(lambda: context.pipeline.average)
    if average:
        caption = format_lanczos_comparison(result, average, "the average")
    else:
        caption = f"E0 = {result.text()}. {result.convergence_message}"
    figure = lanczos.plot_convergence(result, average, context.truth)
    return {**figure, "caption": page_view.format_message_html(caption)}


def _build_cross_check_frame(context: PageContext) -> Frame:
    space, average = context.pipeline.setup.space, get_or_none(lambda: context.pipeline.average)
    frame: dict[str, Callable[[], Content]] = {"lanczos": partial(_plot_lanczos, context)} if space.signals else {}
    if space.matrix:
        frame["gevp"] = partial(correlator.plot_gevp_energies, space, None, context.truth, average)
    return frame


def _iter_frames(context: PageContext, name: str, method: ResamplingMethod, by_order: bool) -> Iterator[Frame]:
    pipeline, truth = context.pipeline, context.truth
    weighted, average = pipeline.selection.weighted_scan, get_or_error(lambda: pipeline.average)
    name = name if name in weighted.scan.names else weighted.best_candidate.model.primary.name
    has_average = not isinstance(average, InputError)
    yield {
        "window": lambda: plots.plot_stability(weighted, name, has_average, truth, by_order),
        "average": lambda: cards.render_average(average, name, truth.get(name)),
        "fit": lambda: cards.render_fit(get_or_error(lambda: pipeline.fit), name),
        "notes": lambda: cards.render_diagnostics(
            collect_warnings(average),
            pipeline.average.treatment if has_average else "",
            [average],
            provenance=provenance.render_provenance(pipeline),
        ),
        "weights": lambda: plots.plot_weights(weighted, get_or_none(lambda: pipeline.selection.candidate)),
        "map": lambda: plots.plot_weight_heatmap(weighted),
        "models": lambda: tables.tabulate_models(weighted, name, MAX_MODEL_ROWS),
    }
    if not has_average:
        yield _build_cross_check_frame(context)
        return
    yield {
        "mixture": lambda: plots.plot_mixture_density(weighted, name, None, truth),
        "parameters": lambda: tables.tabulate_parameters(pipeline.average),
        "criteria": lambda: tabulate_criteria(pipeline, name),
    }
    yield _build_cross_check_frame(context)
    for result in pipeline.resample_average(method) if pipeline.setup.ensemble.can_resample else ():
        values, mean = result.draws[name], result.value(name)[0]
        replicas = mean + (values - mean) * np.sqrt(result.total - 1) if method == "jackknife" else values
        yield {
            "resampled": partial(_render_resampling_progress, result, name),
            "mixture": partial(plots.plot_mixture_density, weighted, name, replicas, truth),
        }


def build_stability_view(
    context: PageContext, name: str, method: ResamplingMethod = "bootstrap", by_order: bool = False
) -> PageView:
    space = context.pipeline.setup.space
    order = space.largest_model.labels.order
    cross_checks = [
        Cell("lanczos", "Second opinion: Lanczos", 6 if space.matrix else 12, "310px", _LANCZOS_HELP),
        Cell("gevp", "Second opinion: GEVP", 6, "310px", "The effective energies, with the averaged levels."),
    ][: bool(space.signals) + bool(space.matrix)]
    cells = [
        Cell("average", width=4),
        Cell("fit", width=4),
        Cell("resampled", width=4),
        Cell("notes"),
        Cell("window", f"Against the {order if by_order else 'window'}", 8, "360px", _WINDOW_HELP, f"{name}{by_order}"),
        Cell("mixture", "Mixture of the models", 4, "360px", "Thin lines are its parts by number of states.", name),
        Cell("weights", "Model weights", 6, "250px", "Click a bar to fit that model."),
        Cell("map", "Map of the weights", 6, "250px", _MAP_HELP),
        *cross_checks,
        Cell("criteria", "Criteria side by side", 6),
        Cell("parameters", "Averaged parameters", 6, "270px", _PARAMETERS_HELP),
        Cell("models", "Models", 12, "380px", "Click a heading to sort, and a row to fit that model."),
    ]
    if not space.largest_model.labels.has_windows:
        cells = [cell._replace(width=12) if cell.id == "weights" else cell for cell in cells if cell.id != "map"]
    return PageView(cells, _iter_frames(context, name, method, by_order))
