"""The dashboard's figures of one result, as Plotly objects."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from corecalc.analysis.checks.production.report import Report
from corecalc.analysis.spectra.results import JointResult
from corecalc.errors import InputError
from corecalc.inference.averaging.average import Average
from corecalc.inference.averaging.posterior import AveragedPosterior
from corecalc.inference.averaging.resampled import ResampledAverage
from corecalc.inference.fitting.bootstrap import Bootstrap
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.result import Result
from corecalc.inference.fitting.sampler import Chains
from corecalc.inference.models.model_space import ModelSpace
from corecalc.reporting.figures import chains, checks, correlator, distributions, posterior, priors, stability, style
from corecalc.reporting.figures.data_diagnostics import plot_correlator
from corecalc.reporting.figures.distributions import MethodResults
from corecalc.reporting.figures.style import Figure
from corecalc.reporting.notebook.jacobians import LinearizedResult
from corecalc.runtime.text import format_suggestion

FOREGROUND_COLOR, BACKGROUND_COLOR = "#24292F", "#FFFFFF"  # outside the dashboard, the page's colours are unknown

Plotters = dict[str, Callable[[list[str]], Figure]]  # by figure name; each takes quantity names, or [] for its default


def _resolve_foreground(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _resolve_foreground(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_resolve_foreground(item) for item in value]
    return FOREGROUND_COLOR if isinstance(value, str) and value == style.FOREGROUND else value


def to_plotly(figure: Figure) -> Any:
    """Convert the dict `figure` to a `plotly.graph_objects.Figure`, with fixed colours instead of inherited ones."""
    from plotly import graph_objects

    layout = _resolve_foreground(figure["layout"]) | {"paper_bgcolor": BACKGROUND_COLOR, "template": "none"}
    return graph_objects.Figure(_resolve_foreground(figure["data"]), layout)


def _build_data_plotters(space: ModelSpace, fit: Fit | None, average: Average | None) -> Plotters:
    plotters: Plotters = {"overview": lambda _: correlator.plot_overview(space, fit, average, None, {})}
    if space.signals:
        plotters["correlator"] = lambda _: plot_correlator(space.ensemble.get_curve(0))
    if len(space.signals) > 1:
        for c, channel in enumerate(space.ensemble.channels[: len(space.signals)]):
            plot_mass = partial(lambda c, _: correlator.plot_plateau(space, fit, average, c, {}), c)
            plotters[f"mass {channel.key}"] = plot_mass
    return plotters


def _build_average_plotters(average: Average, replicas: ResampledAverage | None) -> Plotters:
    weighted, primary = average.mixture, [average.headline]

    def plot_density(names: list[str]) -> Figure:
        name, draws = (names or primary)[0], None
        if replicas:  # rescale jackknife replicas to the variance that they estimate
            mean = replicas.value(name)[0]
            draws = mean + (replicas.values[:, replicas.names.index(name)] - mean) * replicas.variance_factor**0.5
        return stability.plot_mixture_density(weighted, name, draws, {})

    return {
        "weights": lambda _: stability.plot_weights(weighted, None),
        "window": lambda names: stability.plot_stability(weighted, (names or primary)[0], True, {}),
        "map": lambda _: stability.plot_weight_heatmap(weighted),
        "mixture": plot_density,
    }


def _resolve_pair(names: list[str], default: tuple[str, str]) -> tuple[str, str]:
    if names and len(set(names)) != 2:
        raise InputError("bad-option", 'Contours need two quantities, as in of=["E0", "E1"].')
    return (names[0], names[-1]) if names else default


def _build_posterior_plotters(result: AveragedPosterior) -> Plotters:
    results, pair = posterior.PosteriorResults(result.average, result), distributions.get_default_pair(result)
    main = distributions.get_default_names(result)
    plotters: Plotters = {"histograms": lambda names: posterior.plot_histograms(results, names or main, 4)}
    if pair[0] != pair[1]:
        plotters["contours"] = lambda names: posterior.plot_contours(results, *_resolve_pair(names, pair))
    return plotters


def _build_distribution_plotters(methods: MethodResults) -> Plotters:
    main, pair = distributions.get_default_names(methods.fit), distributions.get_default_pair(methods.fit)

    def plot_contours(names: list[str]) -> Figure:
        return distributions.plot_contours(methods, *_resolve_pair(names, pair))

    plotters: Plotters = {
        "histograms": lambda names: distributions.plot_histograms(methods, names or main, 4),
        "corner": lambda names: distributions.plot_corner(methods, names or main),
        "comparison": lambda names: distributions.plot_method_comparison(methods, names or methods.fit.ordered_names),
    }
    return plotters | ({"contours": plot_contours} if pair[0] != pair[1] else {})


def _build_fit_plotters(result: Result, fit: Fit, space: ModelSpace) -> Plotters:
    average = fit.average if isinstance(fit.average, Average) else None
    mcmc = result if isinstance(result, Chains) else None
    methods = MethodResults(fit, mcmc, result if isinstance(result, Bootstrap) else None)
    data_plots, draw_plots = _build_data_plotters(space, fit, average), _build_distribution_plotters(methods)
    plotters = draw_plots | data_plots if methods.draws_by_method else data_plots | draw_plots
    plotters["posterior"] = lambda _: priors.plot_prior_and_posterior(fit, None)
    plotters["shifts"] = lambda names: priors.plot_shift_heatmap(fit, names or fit.ordered_names)
    plotters["curves"] = lambda _: priors.plot_prior_predictive(space, fit)
    if mcmc:
        plotters["traces"] = lambda names: chains.plot_traces(mcmc, (names or [fit.headline])[0])
        plotters["binned"] = lambda names: chains.plot_binned_error(mcmc, (names or [fit.headline])[0])
        plotters["acceptance"] = lambda _: chains.plot_acceptance(mcmc)
    if isinstance(result, Report):
        figures = {check.name: checks.plot_check_evidence(check, fit) for check in result.checks}
        figures["forecast"] = checks.plot_forecast(result.forecast) if result.forecast else None
        plotters |= {name: partial(lambda figure, _: figure, figure) for name, figure in figures.items() if figure}
    return plotters


def _plot_levels(result: JointResult, names: list[str]) -> Figure:
    """Plot `names`, by default the two lowest non-oscillating energies, in one column for each spectrum."""
    energies = [p.name for p in result.listed if p.is_energy and not p.tower and p.state < 2]
    names = names or energies or result.ordered_names
    columns = [style.escape_label(name.partition(".")[0]) for name in names]
    mean, sdev = zip(*map(result.value, names))
    text = [style.escape_label(f"{name} = {result.text(name)}") for name in names]
    options: dict[str, Any] = {"marker": "line-ew", "size": 30, "text": text, "hoverinfo": "text"}
    trace = style.draw_points(columns, mean, sdev, style.AVERAGE, **options)
    return style.build_figure([trace], style.build_axis(type="category"), style.build_axis("energy"))


def build_plotters(result: Result, base: LinearizedResult, space: ModelSpace | None) -> Plotters:
    """Return the Plotly plotters of `result`, the default first. `base` is the underlying fit or average."""
    if isinstance(result, JointResult):
        plotters: Plotters = {"levels": lambda names: to_plotly(_plot_levels(result, names))}
        for spectrum, part in result.parts.items():
            plotters |= {f"{spectrum}.{name}": partial(_plot_spectrum, spectrum, part, name) for name in part.figures}
        return plotters
    assert space and not isinstance(base, JointResult)
    if isinstance(base, Fit):
        builders = _build_fit_plotters(result, base, space)
    else:
        replicas = result if isinstance(result, ResampledAverage) else None
        builders = _build_data_plotters(space, None, base) | _build_average_plotters(base, replicas)
        if isinstance(result, AveragedPosterior):
            builders = _build_posterior_plotters(result) | builders
    return {name: partial(lambda build, names: to_plotly(build(names)), build) for name, build in builders.items()}


def _plot_spectrum(spectrum: str, part: Result, figure: str, names: list[str]) -> Any:
    return part.plot(figure, [name.removeprefix(f"{spectrum}.") for name in names])


def plot_result(
    result: Result, base: LinearizedResult, space: ModelSpace | None, name: str | None, of: str | Sequence[str] | None
) -> Any:
    """Plot the figure `name` of `result` (None for the default), with the quantities `of` if it has a choice."""
    plotters, names = build_plotters(result, base, space), [of] if isinstance(of, str) else list(of or ())
    if name is not None and name not in plotters:
        raise InputError("unknown-name", f"This result has no figure {name}. It has {', '.join(plotters)}.")
    for unknown in (quantity for quantity in names if quantity not in result.names):
        message = f"This result has no quantity {unknown}. {format_suggestion(unknown, result.ordered_names)}"
        raise InputError("unknown-name", message)
    return plotters[name or next(iter(plotters))](names)
