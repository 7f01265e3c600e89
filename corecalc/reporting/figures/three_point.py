"""Plots of three-point ratios, which converge to the ground-state matrix element."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from corecalc.errors import InputError
from corecalc.inference.averaging.average import Average
from corecalc.inference.estimators.ratios import Ratio, compute_ratio, iter_summation_slopes
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.problem import Problem
from corecalc.inference.models.model_space import ModelSpace
from corecalc.inference.models.three_point import DEFAULT_CUTS, Insertion, ThreePointModel
from corecalc.reporting.figures import style
from corecalc.reporting.figures.style import FOREGROUND, MARKERS, PALETTE, Figure, build_axis, draw_points
from corecalc.runtime import gvars
from corecalc.runtime.arrays import Floats

SEPARATION_LABEL = "separation <i>T</i>"
RATIO_LABEL = "<i>R</i>(<i>t</i>, <i>T</i>)"
OSCILLATION_CAPTION = "No cross-check here: oscillating states spoil this estimate."


class RatioContext(NamedTuple):
    """The inputs of the ratio plots for one current."""

    space: ModelSpace
    fit: Fit | None
    average: Average | None
    channel: int | None  # selects its current; None or a two-point channel selects the first current
    truth: Mapping[str, float]

    @property
    def insertions(self) -> dict[int, Insertion]:
        """The current's insertions by channel index, sorted by separation."""
        model = self.space.largest_model
        assert isinstance(model, ThreePointModel)
        by_channel = dict(enumerate(model.insertions, len(self.space.signals)))
        current = by_channel.get(self.channel or 0, model.insertions[0]).current
        channels = (c for c in by_channel if by_channel[c].current == current)
        return {c: by_channel[c] for c in sorted(channels, key=lambda c: by_channel[c].channel.separation)}

    @property
    def element_name(self) -> str:
        return self.space.largest_model.get_channel_primary(next(iter(self.insertions))).name

    @property
    def caption(self) -> dict[str, str]:
        """A caption for estimates from the ratios, if the data show oscillating states or the fit has any."""
        fit_oscillates = self.fit is not None and any(p.tower for p in self.fit.problem.parameters.quantities)
        oscillates = fit_oscillates or any(signal.oscillation for signal in self.space.signals)
        return {"caption": OSCILLATION_CAPTION} if oscillates else {}

    @property
    def cuts(self) -> dict[str, int]:
        return DEFAULT_CUTS | (self.fit.candidate.cuts if self.fit else {})

    def iter_ratios(self, mean: Floats | None = None) -> Iterator[tuple[int, Ratio]]:
        """Yield (separation, ratio) for each insertion, computed from `mean` (by default, the ensemble's mean)."""
        ensemble = self.space.ensemble
        mean = ensemble.mean if mean is None else mean
        for c, insertion in self.insertions.items():
            yield insertion.channel.separation, compute_ratio(ensemble, mean, c, insertion.initial, insertion.final)

    def propagate_sdev(self, gradient: Floats) -> Floats:
        return np.sqrt(np.sum(gradient @ self.space.ensemble.covariance * gradient, axis=1))

    def draw_levels(self, span: list[float]) -> list[style.Trace]:
        name = self.element_name
        results = (
            (self.average, style.AVERAGE, f"averaged {style.format_symbol(name)}"),
            (self.fit, style.GAUSSIAN, "fit"),
        )
        bands = [style.draw_level(span, *r.value(name), colour, label) for r, colour, label in results if r]
        return bands + style.draw_truth_line(span, self.truth.get(name))

    def build_drag_handles(self, name: str, label: str, stops: Floats, offset: float = 0) -> list[dict[str, Any]]:
        command = {"type": "cut", "name": name, "offset": offset}
        handle = {"label": label, "x": self.cuts[name] - offset, "stops": stops - offset, "command": command}
        return [handle] if self.fit else []


def has_ratio_plot(space: ModelSpace, channel: int | None) -> bool:
    return isinstance(space.largest_model, ThreePointModel) and (channel is None or channel >= len(space.signals))


def _iter_fitted_ratios(context: RatioContext, fit: Fit) -> Iterator[tuple[Floats, Floats]]:
    """Yield the mean and sdev of each ratio, computed from the model of `fit`."""
    ensemble = context.space.ensemble
    problem = Problem.from_model(fit.problem.model, fit.problem.points.with_columns(np.arange(len(ensemble.time))))
    order = np.argsort(problem.points.columns)
    model, jacobian = (part[0][..., order] for part in problem.evaluate_model(fit.x))
    for _, model_ratio in context.iter_ratios(model):
        gradient = model_ratio.gradient @ jacobian.T
        variance = np.sum(gradient @ fit.solution.inverse_normal[0] * gradient, axis=1)
        yield model_ratio.mean, np.sqrt(variance) * fit.error_inflation[fit.names.index(context.element_name)]


def plot_ratios(context: RatioContext) -> Figure:
    ratios, fit, bounds = list(context.iter_ratios()), context.fit, list[float]()
    half = ratios[-1][0] / 2
    span = [-half - 0.4, half + 0.4]
    data, fitted = context.draw_levels(span), list(_iter_fitted_ratios(context, fit)) if fit else []
    for n, (c, (separation, ratio)) in enumerate(zip(context.insertions, ratios)):
        x, sdev = ratio.times - separation / 2, context.propagate_sdev(ratio.gradient)
        colour, label = PALETTE[(n + 1) % len(PALETTE)], f"<i>T</i> = {separation}"
        used = np.isin(ratio.times, fit.candidate.times[c] if fit else [])
        if used.any():
            mean, error = fitted[n]
            data.append(style.draw_band(x[used], mean[used], error[used], colour, opacity=0.2))
        markers = [MARKERS[(n + 1) % len(MARKERS)] + ("" if is_used else "-open") for is_used in used]
        shift = 0.25 * ((n + 0.5) / len(ratios) - 0.5)
        data.append(draw_points(x + shift, ratio.mean, sdev, colour, label, markers, hoverinfo="y+name"))
        central = np.abs(x) <= max(separation / 3, 1)
        bounds += [*(ratio.mean + sdev)[central], *(ratio.mean - sdev)[central]]
    for result in filter(None, (fit, context.average)):
        value, value_sdev = result.value(context.element_name)
        bounds += [value - value_sdev, value + value_sdev]
    low, high = np.nanmin(bounds), np.nanmax(bounds)
    limits = {"range": [1.15 * low - 0.15 * high, 1.15 * high - 0.15 * low]} if low < high else {}
    x_axis = build_axis("<i>t</i> − <i>T</i>/2", range=span)
    figure = style.build_figure(data, x_axis, build_axis(RATIO_LABEL, **limits))
    return figure | {
        "handles": context.build_drag_handles("margin", "Drag the margin", np.arange(int(half) + 1.0), half)
    }


def plot_midpoints(context: RatioContext) -> Figure:
    """Plot each ratio of `context`, averaged over its one or two middle times, against the separation."""
    rows = [
        (separation, ratio.mean[central].mean(), ratio.gradient[central].mean(axis=0))
        for separation, ratio in context.iter_ratios()
        if (central := np.abs(ratio.times - separation / 2) < 1).any()
    ]
    if not rows:
        raise InputError("too-few-times", "No separation T has data at its middle time, t = T/2.")
    x, mean, gradient = map(np.array, zip(*rows))
    span = [x[0] - 1, x[-1] + 1]
    markers = ["circle-open" if separation < context.cuts["separation"] else "circle" for separation in x]
    bands = [band | {"showlegend": False} for band in context.draw_levels(span)]
    points = draw_points(x, mean, context.propagate_sdev(gradient), FOREGROUND, marker=markers)
    x_axis, y_axis = build_axis(SEPARATION_LABEL, range=span), build_axis("<i>R</i>(<i>T</i>/2, <i>T</i>)")
    handles = context.build_drag_handles("separation", "Drag the least separation", np.unique(x))
    return style.build_figure([*bands, points], x_axis, y_axis) | context.caption | {"handles": handles}


def plot_summation(context: RatioContext) -> Figure:
    """Plot the slope of Σₜ R(t, T) in T for `context`, against the minimum separation included."""
    ratios, margin = list(context.iter_ratios()), context.cuts["margin"]
    rows = list(iter_summation_slopes(ratios, margin, context.space.ensemble))
    if not rows:
        message = "The summation method needs two separations with times inside the margin."
        raise InputError("too-few-times", message, setting="three_point.margin")
    x, mean, sdev = np.transpose(rows)
    span, label = [x[0] - 1, x[-1] + 1], f"slope {gvars.format_gvar(mean[0], sdev[0])}"
    bands = [band | {"showlegend": False} for band in context.draw_levels(span)]
    x_axis = build_axis("least <i>T</i>", range=span, tickvals=x)
    points = draw_points(x, mean, sdev, FOREGROUND, label, "diamond")
    return style.build_figure([*bands, points], x_axis, build_axis("slope of Σ<i>R</i>")) | context.caption
