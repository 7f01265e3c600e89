"""Histograms and contours of the averaged posterior."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from corecalc.inference.averaging.average import Average
from corecalc.inference.averaging.posterior import AveragedPosterior
from corecalc.inference.fitting.fit import Fit
from corecalc.reporting.figures import distributions, style
from corecalc.reporting.figures.contours import compute_contours
from corecalc.reporting.figures.distributions import BIN_COUNT, normal_pdf
from corecalc.reporting.figures.stability import WeightBar, get_order_colour
from corecalc.reporting.figures.style import AVERAGE, GAUSSIAN, Figure, Trace, build_axis, format_symbol
from corecalc.runtime.arrays import Bools

MAX_FIT_HEIGHT = 2.5  # relative to the histogram, which a much narrower fit would otherwise flatten


class PosteriorResults(NamedTuple):
    """An average with the latest draws from its posterior, the single fit, and the highlighted bar of the weights."""

    average: Average
    posterior: AveragedPosterior | None = None
    fit: Fit | None = None
    truth: Mapping[str, float] = {}
    highlight: WeightBar | None = None

    def get_gaussian(self, name: str) -> tuple[float, float]:
        """Return the average's mean and sdev of `name`, made finite and with sdev > 0."""
        mean, sdev = np.nan_to_num(self.average.value(name), posinf=0, neginf=0)
        return float(mean), float(max(sdev, 1e-12 * abs(mean)) or 1)

    def compute_limits(self, name: str) -> tuple[float, float]:
        """Return axis limits for `name` that cover the draws, the fit and the true value."""
        mean, sdev = self.get_gaussian(name)
        bounds = [mean - 3 * sdev, mean + 3 * sdev]
        if self.posterior:
            lowest, _, median, _, highest = self.posterior.quantiles[self.posterior.names.index(name)]
            bounds += [median + 1.4 * (lowest - median), median + 1.4 * (highest - median)]
        if self.fit and name in self.fit.names:
            bounds.append(self.fit.value(name)[0])
        if name in self.truth:
            bounds.append(mean + 1.15 * (self.truth[name] - mean))
        # Round to whole multiples of sdev, so that the axes stay fixed while draws arrive.
        pulls = np.round((np.array(bounds) - mean) / sdev, 6)
        low, high = np.clip([np.floor(np.nanmin(pulls)), np.ceil(np.nanmax(pulls))], -40, 40)
        return mean + sdev * low, mean + sdev * high


def _list_layers(results: PosteriorResults, posterior: AveragedPosterior) -> list[tuple[str, str, float, Bools]]:
    """Return the label, colour, opacity and columns of each layer of a histogram, with the highlight lowest."""
    weighted, bar = results.average.mixture, results.highlight
    orders, labels = weighted.scan.orders[posterior.column_models], weighted.best_candidate.model.labels
    is_highlighted = np.isin(posterior.column_models, bar.models if bar else [])
    layers = [(bar.label, bar.colour, 1.0, is_highlighted)] if bar else []
    for order in np.unique(orders).astype(int).tolist():
        label, columns = style.escape_label(labels.format_order(order)), (orders == order) & ~is_highlighted
        layers.append((label, get_order_colour(order), 0.25 if bar else 0.85, columns))
    return layers


def plot_histogram(results: PosteriorResults, name: str) -> Figure:
    """Plot the draws of `name`, stacked by model order, under the Gaussians of the average and of the fit."""
    low, high = results.compute_limits(name)
    edges, x = np.linspace(low, high, BIN_COUNT + 1), np.linspace(low, high, 160)
    data, total = list[Trace](), np.zeros(BIN_COUNT)
    if posterior := results.posterior:
        i = posterior.names.index(name)
        # Normalise by the final number of draws, so that the histogram fills as the models are sampled.
        share = posterior.is_defined[:, i].mean() if posterior.done else results.average.mixture.weight_fraction[i]
        scale = len(posterior.values) * posterior.planned_count * share * (edges[1] - edges[0]) or 1
        for label, colour, opacity, columns in _list_layers(results, posterior):
            values = posterior.values[:, columns, i]
            base, total = total, total + np.histogram(values[np.isfinite(values)], edges)[0] / scale
            data.append(style.draw_histogram_layer(edges, base, total, style.to_rgba(colour, opacity), label))
    quoted = normal_pdf(x, *results.get_gaussian(name))
    data.append(style.draw_line(x, quoted, AVERAGE, "quoted"))
    height = max(total.max(), quoted.max())
    if results.fit and name in results.fit.names and results.fit.value(name)[1] > 0:
        density = normal_pdf(x, *results.fit.value(name))
        data.append(style.draw_line(x, density, GAUSSIAN, "this fit", 1.5, "dot"))
        height = max(height, min(density.max(), MAX_FIT_HEIGHT * height))
    y_axis = build_axis(visible=False, range=[0, 1.05 * height])
    return distributions.build_histogram_figure(data, name, (low, high), y_axis, results.truth)


def plot_histograms(results: PosteriorResults, names: Sequence[str], columns: int) -> Figure:
    return distributions.build_histogram_grid([plot_histogram(results, name) for name in names], columns)


def plot_contours(results: PosteriorResults, x: str, y: str) -> Figure:
    """Plot the contours of `x` and `y` in all draws, and in the highlighted ones."""
    data, limits = list[Trace](), np.array([results.compute_limits(x), results.compute_limits(y)])
    if posterior := results.posterior:
        # Clip the draws outside the view, since a distant tail would stretch the grid of the contours.
        bounds = limits + np.diff(limits) * [-0.5, 0.5]
        points = np.array([np.clip(posterior.draws[name], *pair) for name, pair in zip((x, y), bounds)])
        parts = [(AVERAGE, points)]
        if bar := results.highlight:
            parts.append((bar.colour, points[..., np.isin(posterior.column_models, bar.models)]))
        for colour, part in parts:
            for width, path in zip((2.2, 1.2), compute_contours(part.reshape(2, -1))):
                data.append(style.draw_line(path[0], path[1], colour, width=width))
    (mx, sx), (my, sy) = results.get_gaussian(x), results.get_gaussian(y)
    error_x = {"array": [sx], "color": AVERAGE, "thickness": 1.2, "width": 0}
    data.append(style.draw_points([mx], [my], [sy], AVERAGE, error_x=error_x))
    if x in results.truth and y in results.truth:
        true_point = [results.truth[x]], [results.truth[y]]
        data.append(style.draw_points(*true_point, None, style.FOREGROUND, marker="x-thin", size=9))
    x_axis, y_axis = (
        build_axis(format_symbol(name), range=pair, nticks=5, tickangle=0)
        for name, pair in zip((x, y), limits.tolist())
    )
    return style.build_figure(data, x_axis, y_axis)
