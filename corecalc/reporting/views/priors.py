"""The Priors page: the influence of the priors on the current fit."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from corecalc.analysis.pipeline import Pipeline
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.sensitivity import PriorField, compare_posterior_to_prior, sweep_priors
from corecalc.inference.models.parameters import Parameter
from corecalc.reporting import tables
from corecalc.reporting.figures import correlator, distributions
from corecalc.reporting.figures import priors as plots
from corecalc.reporting.figures.distributions import MethodResults
from corecalc.reporting.tables import Table
from corecalc.reporting.views import cards, page_view
from corecalc.reporting.views.page_view import Cell, Content, Frame, PageContext, PageView, get_or_none, render_notice
from corecalc.runtime import gvars

MAX_SHIFT_ROWS = 10
_PIN_HINT = "Pin this fit, change something, and see both."
_PRIOR_HELP = "Drag its peak to move it, and its side to widen it. The window and the states stay fixed."
_SWEEP_HELP = "A flat band means that the data decide. logGBF shows which priors they favour."
_POSTERIOR_HELP = "A bar as tall as the band has learnt nothing from the data."
_BUDGET_HELP = "The parts add in quadrature. The choice of model comes from the average."


def tabulate_narrowing(fit: Fit) -> Table:
    parameters, rows = fit.problem.parameters, list[list[tables.TableCell]]()
    values = parameters.to_natural(fit.x)
    errors = fit.x_sdev * np.where(parameters.is_log, values, 1)
    columns = parameters.quantities, parameters.priors, values, errors, *compare_posterior_to_prior(fit)
    for parameter, prior, value, error, width, pull in zip(*columns):
        prior_text = prior.text + (" log" if prior.lognormal else "")
        changes = tables.format_number(1 / width, ",.1f"), tables.format_number(pull, "+z.1f")
        rows.append([parameter.prior_name, prior_text, gvars.format_gvar(value, error), *changes])
    return Table(["", "prior", "posterior", "narrowed ×", "pulled"], rows)


def tabulate_error_budget(pipeline: Pipeline, names: Sequence[str]) -> Table:
    """Return the error budget of `names` in percent of each value, as lsqfit prints it."""
    fit, average = pipeline.fit, get_or_none(lambda: pipeline.average)
    columns = [fit.names.index(name) for name in names]
    parts = {source: part[columns] for source, part in fit.budget.items()}
    parts["total of this fit"] = fit.estimate.sdev[columns]
    if average:
        model_errors = dict(zip(average.names, average.mixture.error_components[1].sdev))
        parts["choice of model"] = np.array([model_errors.get(name, np.nan) for name in names])
    scale = 100 / np.abs(fit.estimate.mean[columns])
    return tables.tabulate_budget_parts("% of the value", names, {s: part * scale for s, part in parts.items()}, ".3f")


def _build_prior_frame(context: PageContext, swept: Sequence[Parameter], name: str) -> Frame:
    """Return the cells to update while `swept` is dragged. None uses the average, which would need a new scan."""
    fit, pinned = context.pipeline.fit, context.pinned
    return {
        "prior": lambda: plots.plot_prior_density(fit, swept, context.pipeline.setup.space.automatic_priors),
        "fit": lambda: cards.render_fit(fit, name),
        "pinned": lambda: cards.render_pinned_fit(pinned, fit, name) if pinned else render_notice(_PIN_HINT),
        "mass": lambda: correlator.plot_overview(context.pipeline.setup.space, fit, None, None, context.truth),
    }


def _build_preview_frame(context: PageContext, swept: Sequence[Parameter], name: str) -> Frame:
    frame = _build_prior_frame(context, swept, name)
    return {**frame, "histogram": lambda: _plot_histogram(page_view.compute_preview_results(context), name)}


def _plot_histogram(results: MethodResults, name: str) -> Content:
    return distributions.plot_histograms(results, [name], 1)


def _iter_frames(
    context: PageContext, swept: Sequence[Parameter], sweep_type: PriorField, name: str
) -> Iterator[Frame]:
    pipeline, fit = context.pipeline, context.pipeline.fit
    names = list(dict.fromkeys([name, *fit.ordered_names]))
    yield {
        **_build_prior_frame(context, swept, name),
        "sweep": lambda: plots.plot_prior_sweep(sweep_priors(fit, swept, sweep_type), fit, name, context.truth),
        "notes": lambda: cards.render_diagnostics(fit.warnings, fit.treatment),
    }
    yield {
        "posterior": lambda: plots.plot_prior_and_posterior(fit, context.pinned),
        "narrowed": lambda: tabulate_narrowing(fit),
        "shifts": lambda: plots.plot_shift_heatmap(fit, sorted(names[:MAX_SHIFT_ROWS], key=fit.ordered_names.index)),
        "budget": lambda: tabulate_error_budget(pipeline, names[:5]),
        "curves": lambda: plots.plot_prior_predictive(pipeline.setup.space, fit),
    }
    for results in page_view.iter_method_results(context):
        yield {"histogram": partial(_plot_histogram, results, name)}


def build_priors_view(context: PageContext, swept: Sequence[Parameter], sweep_type: PriorField, name: str) -> PageView:
    fit = context.pipeline.fit
    parameters, (name,) = fit.problem.parameters.quantities, page_view.replace_missing_names(fit, [name])
    swept = [parameter for parameter in swept if parameter in parameters] or [fit.problem.model.primary_parameter]
    cells = [
        Cell("fit", width=6),
        Cell("pinned", width=6),
        Cell("notes"),
        Cell("prior", "The prior: drag it", 4, "250px", _PRIOR_HELP, str(swept)),
        Cell("mass", correlator.get_overview_title(context.pipeline.setup.space, None), 4, "250px"),
        Cell("histogram", "Distribution", 4, "250px", view=name),
        Cell("sweep", "Sweep of the prior", 7, "320px", _SWEEP_HELP, f"{swept}{sweep_type}{name}"),
        Cell("posterior", "Prior and posterior", 5, "320px", _POSTERIOR_HELP),
        Cell("narrowed", "Narrowed and pulled", 6, "290px", "The pull is in widths of the prior."),
        Cell("shifts", "How far each result moves, in its sdev", 6, "290px"),
        Cell("budget", "Error budget", 6, "480px", _BUDGET_HELP),
        Cell("curves", "What the priors allow", 6, "300px", "The data should lie well inside this bundle."),
    ]
    preview = partial(_build_preview_frame, context, swept, name)
    return PageView(cells, _iter_frames(context, swept, sweep_type, name), preview)
