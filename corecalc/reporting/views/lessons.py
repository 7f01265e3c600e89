"""Short lessons on synthetic data. Their text and settings are in assets/lessons.toml."""

import tomllib
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import msgspec

from corecalc.errors import InputError
from corecalc.inference.averaging.average import Average
from corecalc.inference.fitting.variants import FitVariant, fit_other_orders
from corecalc.reporting.figures import correlator, distributions, posterior, stability
from corecalc.reporting.figures.distributions import MethodResults
from corecalc.reporting.views import cards, page_view
from corecalc.reporting.views.page_view import Cell, Content, Frame, PageContext, PageView, get_or_error, get_or_none
from corecalc.runtime.paths import read_asset


class Lesson(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    example: str
    text: str
    task: str
    charts: tuple[str, str]
    settings: dict[str, Any]
    names: tuple[str, ...] = ()
    quantity: str | None = None  # the one on the cards, if not the primary quantity
    control: str | None = None  # an extra control that the task needs and the sidebar lacks


@cache
def load_lessons() -> dict[str, Lesson]:
    return msgspec.convert(tomllib.loads(read_asset("lessons.toml")), dict[str, Lesson])


def _plot_state_count_comparison(context: PageContext) -> Content:
    fit = context.pipeline.fit
    others = fit_other_orders(fit, range(2, 7))
    fits = [FitVariant("this fit", *fit.value(fit.headline), fit.Q), *others]
    return stability.plot_fit_comparison(fits, fit.headline, "states", context.truth.get(fit.headline))


def _resolve_names(lesson: Lesson, results: MethodResults) -> list[str]:
    """Return `lesson.names`, replacing any that the fit lacks by its highest parameter with the same initial."""
    available = results.fit.names
    return [
        name if name in available else max((n for n in available if n[0] == name[0]), default=available[0])
        for name in lesson.names
    ] or [results.fit.headline]


def _find_name(average: Average | InputError, name: str) -> str | None:
    return name if isinstance(average, Average) and name in average.names else None


def _build_static_frame(context: PageContext, lesson: Lesson) -> Frame:
    """Return the cells of `lesson` that need neither Metropolis nor the bootstrap."""
    pipeline, truth = context.pipeline, context.truth
    name = lesson.quantity or pipeline.setup.space.largest_model.primary.name
    averaging = not {"weights", "posterior"}.isdisjoint(lesson.charts)
    fit, average = get_or_error(lambda: pipeline.fit), get_or_error(lambda: pipeline.average) if averaging else None

    def plot_overview() -> Content:
        return correlator.plot_overview(pipeline.setup.space, get_or_none(lambda: pipeline.fit), None, None, truth)

    charts: dict[str, Callable[[], Content]] = {
        **dict.fromkeys(("mass", "points", "ratios"), plot_overview),
        "states": lambda: _plot_state_count_comparison(context),
        "window": lambda: stability.plot_stability(
            pipeline.selection.weighted_scan, name, get_or_none(lambda: pipeline.average) is not None, truth
        ),
        "weights": lambda: stability.plot_weights(
            pipeline.selection.weighted_scan, get_or_none(lambda: pipeline.selection.candidate)
        ),
    }
    true_value = truth.get(name)
    return {
        **{chart: charts[chart] for chart in lesson.charts if chart in charts},
        "fit": lambda: cards.render_fit(fit, lesson.quantity),
        "beside": lambda: (
            cards.render_average(average, _find_name(average, name), true_value)
            if average
            else cards.render_truth(name, true_value)
        ),
        "notes": lambda: cards.render_diagnostics(
            () if averaging else getattr(fit, "warnings", ()), "", [fit, average]
        ),
    }


def _build_sampling_frame(lesson: Lesson, get_results: Callable[[], MethodResults]) -> Frame:
    def get_names() -> list[str]:
        return _resolve_names(lesson, get_results())

    charts: dict[str, Callable[[], Content]] = {
        "histograms": lambda: distributions.plot_histograms(get_results(), get_names(), 3),
        "contours": lambda: distributions.plot_contours(get_results(), get_names()[0], get_names()[-1], True),
        "comparison": lambda: distributions.plot_method_comparison(get_results(), get_results().fit.ordered_names),
    }
    return {chart: charts[chart] for chart in lesson.charts if chart in charts}


def _iter_frames(context: PageContext, lesson: Lesson) -> Iterator[Frame]:
    yield (static_frame := _build_static_frame(context, lesson))
    if "posterior" in lesson.charts and (average := get_or_none(lambda: context.pipeline.average)):
        names = page_view.replace_missing_names(average, lesson.names)
        for snapshot in page_view.iter_posterior_results(context):
            yield {"posterior": partial(posterior.plot_histograms, snapshot, names, 3)}
    for results in page_view.iter_method_results(context) if set(lesson.charts) - set(static_frame) else ():
        yield _build_sampling_frame(lesson, partial(MethodResults, *results))


def _build_preview_frame(context: PageContext, lesson: Lesson) -> Frame:
    get_results = cache(partial(page_view.compute_preview_results, context))
    return {**_build_static_frame(context, lesson), **_build_sampling_frame(lesson, get_results)}


_CHART_TITLES = {
    "mass": "Effective mass",
    "points": "The points, moved to the physical pion mass",
    "ratios": "Ratios of three-point to two-point functions",
    "states": "The result against the number of states",
    "window": "The ground state against tmin",
    "weights": "Model weights",
    "histograms": "Distributions",
    "posterior": "Distributions in the model average",
    "contours": "Contours within ±3σ",
    "comparison": "Values and errors",
}


def build_lesson_view(context: PageContext, lesson: Lesson) -> PageView:
    charts = [Cell(chart, _CHART_TITLES[chart], 6, "clamp(280px, 100vh - 420px, 520px)") for chart in lesson.charts]
    cells = [Cell("fit", width=6), Cell("beside", width=6), Cell("notes"), *charts]
    return PageView(cells, _iter_frames(context, lesson), partial(_build_preview_frame, context, lesson))
