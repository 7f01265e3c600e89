"""Plots of the production checks and of the error forecast."""

import numpy as np
from scipy.special import ndtri

from corecalc.analysis.checks.production.check import Check
from corecalc.analysis.checks.production.forecast import Forecast
from corecalc.inference.fitting.fit import Fit
from corecalc.reporting.figures import data_diagnostics, stability, style
from corecalc.reporting.figures.distributions import normal_pdf
from corecalc.reporting.figures.style import FOREGROUND, GAUSSIAN, GREY, Figure, build_axis, format_symbol
from corecalc.runtime.arrays import Floats


def _draw_density_bars(values: Floats, low: float, high: float) -> style.Trace:
    density, edges = np.histogram(np.clip(values, low, high), 20, (low, high), density=True)
    return style.draw_bars((edges[1:] + edges[:-1]) / 2, density, style.to_rgba(GREY, 0.6), hoverinfo="skip")


def _plot_normal_quantiles(pulls: Floats) -> Figure:
    expected = ndtri((np.arange(len(pulls)) + 0.5) / len(pulls))
    data = [
        style.draw_line(expected[[0, -1]], expected[[0, -1]], GAUSSIAN, width=1.2),
        style.draw_points(expected, np.sort(pulls), None, FOREGROUND, size=4),
    ]
    return style.build_figure(data, build_axis("normal quantile"), build_axis("residual / σ"), left_margin=50)


def plot_check_evidence(check: Check, fit: Fit) -> Figure | None:
    name, correlator = fit.headline, fit.problem.points.ensemble.measurements.correlators[0]
    match check.plot_data:
        case {"fits": fits}:
            return stability.plot_fit_comparison(fits, check.plot_data.get("of", name))
        case {"times": times, "channels": channels, "pulls": pulls}:
            colours = [(FOREGROUND, *style.PALETTE[1:])[c % len(style.PALETTE)] for c in channels]
            data = [style.draw_points(times, pulls, None, colours, size=4)]  # type: ignore[arg-type]
            x_axis = build_axis(style.format_variable(fit.problem.model.labels.variable))
            shapes = [style.draw_span("y", -1, 1, GAUSSIAN, 0.1)]
            return style.build_figure(data, x_axis, build_axis("(data − fit) / σ"), left_margin=50, shapes=shapes)
        case {"ratios": ratios, "sizes": sizes, "allowed": variance_factor, "count": count}:
            return data_diagnostics.plot_binned_error(sizes, ratios, count, variance_factor)
        case {"ratios": ratios}:
            data = [_draw_density_bars(ratios, 0, max(2.0, float(np.quantile(ratios, 0.98))))]
            x_axis, y_axis = build_axis("χ²/dof with noise"), build_axis(visible=False)
            shapes = [style.draw_reference_line("x", 1, GAUSSIAN)]
            return style.build_figure(data, x_axis, y_axis, left_margin=14, shapes=shapes, bargap=0.06)
        case {"values": values, "raised": regularized}:
            return data_diagnostics.plot_eigenvalues(values, regularized, "after the cut", {})
        case {"names": names, "pulls": pulls}:
            data = [style.draw_bars(list(map(format_symbol, names)), pulls, GAUSSIAN)]
            x_axis, y_axis = build_axis(showgrid=False), build_axis("tension / σ")
            shapes = [style.draw_span("y", -2.5, 2.5, GREY, 0.1)]
            return style.build_figure(data, x_axis, y_axis, left_margin=50, shapes=shapes)
        case {"shares": fractions}:
            largest = sorted(fractions, key=fractions.get)[-5:]
            data = [style.draw_bars([fractions[s] for s in largest], largest, GAUSSIAN, orientation="h")]
            x_axis = build_axis(f"share of the variance of {format_symbol(name)}", tickformat=".0%", range=[0, 1])
            return style.build_figure(data, x_axis, build_axis(showgrid=False), left_margin=84)
        case {"pulls": pulls} if check.name == "closure":
            x = np.linspace(-4, 4, 80)
            data = [_draw_density_bars(pulls, -4, 4), style.draw_line(x, normal_pdf(x, 0, 1), GAUSSIAN)]
            x_axis = build_axis("(result − truth) / σ")
            return style.build_figure(data, x_axis, build_axis(visible=False), left_margin=14, bargap=0.06)
        case {"pulls": pulls}:
            return _plot_normal_quantiles(pulls)
    if check.name == "samples" and correlator.samples is not None:
        return data_diagnostics.plot_history(correlator)
    return None


def plot_forecast(forecast: Forecast) -> Figure:
    n = forecast.configurations
    data = [
        style.draw_line(n, forecast.sdev[0] * np.sqrt(n[0] / n), GREY, "1/√<i>N</i>", 1, "dot"),
        style.draw_line(n, forecast.sdev, GAUSSIAN, "forecast", hoverinfo="x+y"),
        style.draw_points([forecast.required_count], [forecast.target], None, style.AVERAGE, "target", "star", 11),
    ]
    y_title = f"error of {format_symbol(forecast.name)}"
    y_axis = build_axis(y_title, type="log", dtick="D2", tickformat=".0e", minorloglabels="complete")
    return style.build_figure(data, build_axis("configurations", type="log", dtick=1), y_axis)
