"""Plots of the priors' influence on a fit."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.sensitivity import PriorSweep, compare_posterior_to_prior, compute_prior_shifts
from corecalc.inference.models.model_space import ModelSpace
from corecalc.inference.models.parameters import Parameter
from corecalc.inference.models.priors import Priors
from corecalc.reporting.figures import style
from corecalc.reporting.figures.style import FOREGROUND, GAUSSIAN, GREY, TIME_LABEL, Figure, build_axis, format_symbol
from corecalc.runtime.random_streams import Stream, create_rng

MAX_NARROWING_FACTOR = 30  # per drag; beyond it, the width handle is within two pixels of the centre handle


def _format_prior_symbols(fit: Fit) -> list[str]:
    return [format_symbol(parameter.prior_name) for parameter in fit.problem.parameters.quantities]


def plot_prior_and_posterior(fit: Fit, pinned: Fit | None) -> Figure:
    """Plot each posterior of `fit` and `pinned` in units of its prior, in log space for log-normal priors."""
    parameters, (widths, pulls) = fit.problem.parameters, compare_posterior_to_prior(fit)
    positions, span = np.arange(len(parameters)), [-0.6, len(parameters) - 0.4]
    text = [f"narrowed {1 / w:,.3g}×, pulled {p:+.1f} widths" for w, p in zip(widths, pulls)]
    data = [style.draw_level(span, 0, 1, GREY, "prior")]
    data.append(style.draw_points(positions, pulls, widths, GAUSSIAN, "posterior", size=7, text=text, hoverinfo="text"))
    if pinned:
        pinned_params = pinned.problem.parameters
        pairs = [
            (a, pinned_params.index[s])
            for a, s in enumerate(parameters.quantities)
            if s in pinned_params.index and pinned_params.is_log[pinned_params.index[s]] == parameters.is_log[a]
        ]
        indices, pinned_indices = np.array(pairs, int).reshape(-1, 2).T
        width = parameters.width[indices]
        pinned_pulls = (pinned.x[pinned_indices] - parameters.centre[indices]) / width
        pinned_widths = pinned.x_sdev[pinned_indices] / width
        data.append(style.draw_points(indices + 0.2, pinned_pulls, pinned_widths, GREY, "pinned", "diamond-open"))
    x_axis = build_axis(tickvals=positions, ticktext=_format_prior_symbols(fit), showgrid=False, range=span)
    return style.build_figure(data, x_axis, build_axis("distance in prior widths"))


def plot_prior_density(fit: Fit, swept: Sequence[Parameter], automatic_priors: Priors) -> Figure:
    """Plot the prior and posterior of `swept[0]`, each with a peak of 1, and drag handles for centre and width."""
    parameters, first = fit.problem.parameters, swept[0]
    a, z = parameters.index[first], np.linspace(-4, 4, 65)
    centre, width, is_log, height = parameters.centre[a], parameters.width[a], parameters.is_log[a], np.exp(-(z**2) / 2)

    def to_physical(x: Any) -> Any:
        return np.exp(np.clip(x, -200, 200)) if is_log else x

    def draw_density(mean: float, sdev: float, colour: str, name: str) -> style.Trace:
        x = to_physical(mean + z * sdev)
        return style.draw_line(x, height, colour, name, fill="tozeroy", fillcolor=style.to_rgba(colour, 0.2))

    data = [draw_density(centre, width, GREY, "prior"), draw_density(fit.x[a], fit.x_sdev[a], GAUSSIAN, "posterior")]
    # The axis also covers the automatic prior, so that a narrowed prior looks narrow and can be widened again.
    bounds = [centre - 3 * width, centre + 3 * width, fit.x[a]]
    default = automatic_priors.resolve_key(first.prior_key) and automatic_priors.get_prior(first.prior_key, first.state)
    if default and default.lognormal == is_log:
        bounds += [default.to_gaussian()[0] + offset * default.to_gaussian()[1] for offset in (-3, 3)]
    span = np.array([min(bounds), max(bounds)])
    scale = {"type": "log", "range": span / np.log(10), "minorloglabels": "complete"} if is_log else {"range": span}
    command = {"type": "prior", "names": [parameter.prior_name for parameter in swept]}
    handles = [
        {
            "label": "Drag the prior's centre",
            "x": to_physical(centre),
            "y": 1,
            "command": {**command, "hyperparameter": "centre"},
        },
        {
            "label": "Drag the prior's width",
            "x": to_physical(centre + width),
            "y": np.exp(-0.5),
            "min": to_physical(centre + width / MAX_NARROWING_FACTOR),
            "command": {**command, "hyperparameter": "upper"},
        },
    ]
    title = f"{format_symbol(first.prior_name)} = {style.escape_label(parameters.priors[a].text)}"
    x_axis, y_axis = build_axis(title, nticks=5, tickformat=".4~g", **scale), build_axis(visible=False, range=[0, 1.12])
    return style.build_figure(data, x_axis, y_axis, left_margin=14) | {"handles": handles}


def plot_prior_sweep(result: PriorSweep, fit: Fit, name: str, truth: Mapping[str, float]) -> Figure:
    """Plot quantity `name` across the sweep `result`, with the change in logGBF in a lower panel."""
    i, is_width, steps = fit.names.index(name), result.prior_field == "width", result.steps
    mean, sdev, middle = result.results.mean[:, i], result.results.sdev[:, i], len(steps) // 2
    data = [style.draw_band(steps, mean, sdev, GAUSSIAN), style.draw_line(steps, mean, GAUSSIAN)]
    data += style.draw_truth_line(steps, truth.get(name))
    data.append(style.draw_points([steps[middle]], [mean[middle]], None, FOREGROUND, "now", size=8))
    delta = result.logGBF - result.logGBF[middle]
    data.append(style.draw_line(steps, delta, GREY, yaxis="y2", hoverinfo="x+y"))
    best, label = result.best_index, "empirical Bayes" if is_width else "best logGBF"
    data.append(style.draw_points([steps[best]], [delta[best]], None, style.AVERAGE, label, "star", 11, yaxis="y2"))
    x_axis = build_axis("shift of the centre, in widths", anchor="y2")
    if is_width:
        ticks = {"tickvals": [1 / 16, 1 / 4, 1, 4, 16], "ticktext": ["1/16", "1/4", "1", "4", "16"]}
        x_axis = build_axis("width / present width", anchor="y2", type="log", **ticks)
    max_delta = float(np.nanmax(delta))
    delta_range = [max(float(np.nanmin(delta)), min(max_delta - 8, -1)) - 0.3, max_delta + 1]
    delta_axis = build_axis("Δ logGBF", domain=[0, 0.3], range=delta_range, nticks=4)
    y_axis = build_axis(format_symbol(name), domain=[0.37, 1])
    return style.build_figure(data, x_axis, y_axis, left_margin=76, yaxis2=delta_axis)


def plot_shift_heatmap(fit: Fit, names: Sequence[str]) -> Figure:
    matrix = compute_prior_shifts(fit)[:, [fit.names.index(name) for name in names]].T
    x, y, z = _format_prior_symbols(fit), list(map(format_symbol, names)), matrix.round(2) + 0.0
    trace = style.draw_heatmap(x, y, z, style.DIVERGING_SCALE, zmin=-1, zmax=1, xgap=1, ygap=1, hoverinfo="x+y+z")
    if len(matrix.T) <= 12:
        trace |= {"texttemplate": "%{z:.1f}", "textfont": {"color": FOREGROUND, "size": 11}}
    x_axis = build_axis("prior moved up by its width", showgrid=False, automargin=True)
    y_axis = build_axis("result", showgrid=False, autorange="reversed")
    return style.add_colorbar_margin(style.build_figure([trace], x_axis, y_axis))


def plot_prior_predictive(space: ModelSpace, fit: Fit) -> Figure:
    """Plot 40 curves drawn from the priors of `fit` over the data of the first correlator."""
    parameters, curve = fit.problem.parameters, space.ensemble.get_curve(0)
    rng = create_rng(fit.analysis.seed, Stream.CHECKS, 2)
    x = parameters.centre + rng.standard_normal((40, len(parameters))) @ parameters.covariance_sqrt.T
    draws, mean = fit.problem.with_full_channel(0).evaluate_model(x)[0][:, ::-1], curve.mean
    x_axis, y_axis = build_axis(style.format_variable(fit.problem.model.labels.variable)), build_axis("<i>y</i>")
    if space.signals:
        draws, mean = np.abs(draws), np.abs(mean)
        limits = np.log10([np.min(mean + curve.sdev) / 100 + 1e-300, 30 * np.max(mean) + 1e-299])
        x_axis = build_axis(TIME_LABEL)
        y_axis = build_axis(f"|<i>C</i>({TIME_LABEL})|", type="log", range=limits, nticks=6)
    times = np.tile(np.append(curve.times, np.nan), len(draws))
    y = np.column_stack([draws, np.full(len(draws), np.nan)]).ravel()
    lines = style.draw_line(times, y, style.to_rgba(GREY, 0.4), "drawn from the priors", 1)
    points = style.draw_points(curve.times, mean, curve.sdev, FOREGROUND, "data", size=5)
    return style.build_figure([lines, points], x_axis, y_axis)
