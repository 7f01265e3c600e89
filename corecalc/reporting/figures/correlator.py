"""Plots of the data with the fit overlaid."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from corecalc.data.curve import Curve
from corecalc.inference.averaging.average import Average
from corecalc.inference.estimators.effective_levels import compute_effective_levels
from corecalc.inference.estimators.effective_mass import EffectiveMass, compute_effective_mass
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.result import Result
from corecalc.inference.models.formula import FormulaModel
from corecalc.inference.models.model_space import ModelSpace
from corecalc.inference.models.two_point import make_energy
from corecalc.reporting.figures import formulas, style, three_point
from corecalc.reporting.figures.style import FOREGROUND, GAUSSIAN, TIME_LABEL, Figure, build_axis, draw_points
from corecalc.runtime.arrays import Floats

M_EFF_LABEL = "<i>m</i><sub>eff</sub>"


def compute_model_curve(fit: Fit, channel: int) -> Curve:
    """Return the model of `fit`, with its covariance, at all times of `channel`."""
    curve, problem = fit.problem.points.ensemble.get_curve(channel), fit.problem.with_full_channel(channel)
    model, jacobian = (part[0][..., ::-1] for part in problem.evaluate_model(fit.x))
    error_scale = fit.error_inflation[fit.names.index(fit.headline)]
    covariance = jacobian.T @ fit.solution.inverse_normal[0] @ jacobian * error_scale**2
    return Curve(curve.times, model, covariance, curve.period)


def _get_window(fit: Fit | None, channel: int) -> tuple[float, float]:
    return (np.inf, -np.inf) if fit is None else fit.candidate.windows[channel]


def _draw_window_spans(space: ModelSpace, fit: Fit | None, channel: int, end: float) -> list[dict[str, Any]]:
    shapes = [style.draw_span("x", *_get_window(fit, channel), GAUSSIAN, 0.08, "fit window")] if fit else []
    if space.signals and (signal := space.signals[channel]).end_reason and signal.tmax < end:
        shapes.append(style.draw_span("x", signal.tmax, end, style.GREY, 0.13, f"cut: {signal.end_reason}"))
    return shapes


def _add_drag_handles(figure: Figure, space: ModelSpace, fit: Fit | None, channel: int | None) -> Figure:
    """Add drag handles to `figure` for the window edges of `channel`, or of all channels if it is None."""
    if fit is None:
        return figure
    times, (low, high) = space.ensemble.get_curve(channel or 0).times, _get_window(fit, channel or 0)
    handles = []
    for end, (x, stops) in enumerate([(low, times[times <= high]), (high, times[times >= low])]):
        command = {"type": "window", "end": end, "channels": [] if channel is None else [channel]}
        label = f"Drag the window's {('first', 'last')[end]} point"
        handles.append({"label": label, "x": np.clip(x, times[0], times[-1]), "stops": stops, "command": command})
    return {**figure, "handles": handles}


def _draw_data_points(x: Floats, y: Floats, sdev: Floats, in_window: np.ndarray) -> list[style.Trace]:
    """Return filled markers for the points where `in_window` is true, and open markers for the rest."""
    return [
        draw_points(x[~in_window], y[~in_window], sdev[~in_window], style.GREY, marker="circle-open"),
        draw_points(x[in_window], y[in_window], sdev[in_window], FOREGROUND, "data"),
    ]


def _compute_plateau_range(m_eff: EffectiveMass, usable: np.ndarray, energy: float, sdev: float) -> list[float]:
    """Return y-axis limits around `energy` that resolve the plateau of `m_eff` and include the approach to it."""
    usable = usable & np.isfinite(m_eff.mass)
    if not usable.any():
        return [0, 2 * energy]
    unit = min(max(2 * float(np.quantile(m_eff.sdev[usable], 0.7)), 2 * sdev), 0.3 * abs(energy) + sdev)
    excess = m_eff.mass[usable] - energy
    lower_margin = np.clip(-1.3 * excess.min(), 2 * unit, 6 * unit) if excess[0] < -unit else 2 * unit
    plateau = np.median(excess[len(excess) // 2 :])  # may be far from the energy of a bad fit
    return [
        energy + min(-lower_margin, plateau - 2 * unit),
        energy + max(np.clip(1.15 * excess.max(), 2 * unit, 9 * unit), plateau + 2 * unit),
    ]


def plot_plateau(
    space: ModelSpace, fit: Fit | None, average: Average | None, channel: int, truth: Mapping[str, float]
) -> Figure:
    """Plot the effective mass of `channel`. With oscillating states, use a two-step mass and average adjacent times."""
    curve, signal = space.ensemble.get_curve(channel), space.signals[channel]
    smooth = bool(signal.oscillation) and len(curve.times) > 3

    def compute_m_eff(source: Curve) -> EffectiveMass:
        mass = compute_effective_mass(source, 2).average_adjacent() if smooth else compute_effective_mass(source)
        return mass.with_time_step(space.ensemble.step)

    m_eff, (low, high) = compute_m_eff(curve), _get_window(fit, channel)
    midpoints, in_window = (m_eff.time + m_eff.later_time) / 2, (m_eff.time >= low) & (m_eff.later_time <= high)
    end = curve.times[-1]
    if signal.decays:
        end = min(end, max(high, signal.tmax + (signal.tmax - signal.tmin) / 3 + 2))
    span, data = [curve.times[0], end], []
    name = space.largest_model.get_channel_primary(channel).name
    energy, sdev = fit.value(name) if fit else (signal.energy / space.ensemble.step, 0.0)
    if average:
        data.append(
            style.draw_level(span, *average.value(name), style.AVERAGE, f"averaged {style.format_symbol(name)}")
        )
    if fit:
        model = compute_m_eff(compute_model_curve(fit, channel))
        model_mass = np.where(m_eff.later_time >= low, model.mass, np.nan)
        data.append(style.draw_band(midpoints, model_mass, model.sdev, GAUSSIAN, "fit"))
    data += style.draw_truth_line(span, truth.get(name))
    data += _draw_data_points(midpoints, m_eff.mass, m_eff.sdev, in_window)
    usable = (m_eff.time >= signal.tmin) & (m_eff.later_time <= signal.tmax)
    limits = {"range": _compute_plateau_range(m_eff, usable, energy, sdev)} if signal.decays else {}
    y_axis = build_axis(M_EFF_LABEL + (", smoothed" if smooth else ""), **limits)
    shapes = _draw_window_spans(space, fit, channel, end)
    return style.build_figure(data, build_axis(TIME_LABEL, range=span), y_axis, shapes=shapes)


def plot_gevp_energies(
    space: ModelSpace, fit: Fit | None, truth: Mapping[str, float], average: Result | None = None
) -> Figure:
    """Plot the GEVP effective energies of `space.matrix` with the levels of `average`, or else of `fit`."""
    assert space.matrix
    levels = compute_effective_levels(space.matrix, space.ensemble, space.signals, fit.analysis.seed if fit else 1)
    times = space.ensemble.time
    span, data, max_energy = [float(times.min()), float(times.max())], [], 0.0
    result, colour, label = (average, style.AVERAGE, "model average") if average else (fit, GAUSSIAN, "fit")
    for n, (mean, sdev) in enumerate(zip(levels.mean.T, levels.sdev.T)):
        name = make_energy(n).name
        if result and name in result.names:
            data.append(style.draw_level(span, *result.value(name), colour, label if n == 0 else ""))
        data += [{**t, "showlegend": n == 0} for t in style.draw_truth_line(span, truth.get(name))]
        resolved = np.cumsum(~(sdev < 0.2 * mean) & (levels.times > 2)) == 0
        points = levels.times[resolved], mean[resolved], sdev[resolved]
        level_colour = (FOREGROUND, *style.PALETTE[1:])[n % len(style.PALETTE)]
        data.append(draw_points(*points, level_colour, style.format_symbol(name), style.MARKERS[(n + 1) % 8]))
        max_energy = max(max_energy, float(np.max(mean[resolved][:3], initial=0)))
    x_axis, y_axis = build_axis(TIME_LABEL, range=span), build_axis("GEVP energy", range=[0, 1.15 * max_energy or 1])
    return style.build_figure(data, x_axis, y_axis, shapes=_draw_window_spans(space, fit, 0, span[1]))


def plot_polynomial_fit(space: ModelSpace, fit: Fit | None) -> Figure:
    curve, (low, high) = space.ensemble.get_curve(0), _get_window(fit, 0)
    data = _draw_data_points(curve.times, curve.mean, curve.sdev, (curve.times >= low) & (curve.times <= high))
    if fit:
        model = compute_model_curve(fit, 0)
        data.insert(0, style.draw_band(model.times, model.mean, model.sdev, GAUSSIAN, "fit"))
    shapes = _draw_window_spans(space, fit, 0, 0)
    return style.build_figure(data, build_axis("<i>x</i>"), build_axis("<i>y</i>"), shapes=shapes)


def get_overview_title(space: ModelSpace, channel: int | None) -> str:
    if three_point.has_ratio_plot(space, channel):
        return "Ratios"
    if not space.signals:
        return "Data and fit"
    return "Effective energies" if space.matrix and channel is None else "Effective mass"


def plot_overview(
    space: ModelSpace, fit: Fit | None, average: Average | None, channel: int | None, truth: Mapping[str, float]
) -> Figure:
    """Return the main plot for the model type of `space`. If `channel` is None, a matrix shows its GEVP energies."""
    if three_point.has_ratio_plot(space, channel):
        return three_point.plot_ratios(three_point.RatioContext(space, fit, average, channel, truth))
    if isinstance(space.largest_model, FormulaModel):
        figure = formulas.plot_formula_fit(space, fit, average, channel or 0, truth)
        if space.default_window or space.ensemble.step != 1:
            return figure
        figure["layout"]["shapes"] = _draw_window_spans(space, fit, 0, 0)
        return _add_drag_handles(figure, space, fit, None)
    if not space.signals:
        return _add_drag_handles(plot_polynomial_fit(space, fit), space, fit, None)
    if channel is None and space.matrix and len(space.matrix.times) > 3:
        return _add_drag_handles(plot_gevp_energies(space, fit, truth), space, fit, None)
    return _add_drag_handles(plot_plateau(space, fit, average, channel or 0, truth), space, fit, channel)
