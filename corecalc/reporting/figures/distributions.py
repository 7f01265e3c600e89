"""Gaussian, Metropolis and bootstrap distributions. The browser receives histograms and contours, not draws."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from corecalc.inference.fitting.bootstrap import Bootstrap
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.result import Draws, Result
from corecalc.inference.fitting.sampler import Chains
from corecalc.reporting import tables
from corecalc.reporting.figures import style
from corecalc.reporting.figures.contours import CONTOUR_LEVELS, compute_contours
from corecalc.reporting.figures.style import GAUSSIAN, GREY, METHOD_COLOURS, Figure, build_axis, format_symbol
from corecalc.runtime.arrays import Floats

BIN_COUNT = 30


class MethodResults(NamedTuple):
    """A fit with its latest Metropolis and bootstrap results."""

    fit: Fit
    chains: Chains | None = None
    replicas: Bootstrap | None = None
    truth: Mapping[str, float] = {}
    pinned: Fit | None = None

    @property
    def draws_by_method(self) -> dict[str, Draws]:
        results = {"Metropolis": self.chains, "bootstrap": self.replicas}
        return {label: draws for label, draws in results.items() if draws and draws.values.size}

    def get_gaussian(self, name: str) -> tuple[float, float]:
        """Return the fit's quoted mean and sdev of `name`, made finite and with sdev > 0."""
        mean, sdev = np.nan_to_num(self.fit.value(name), posinf=0, neginf=0)
        return float(mean), float(max(sdev, 1e-12 * abs(mean)) or 1)

    def get_hessian_sdev(self, name: str) -> float:
        """Return the sdev of `name` from the full Hessian (Clark's error)."""
        return float(self.fit.hessian_estimate.sdev[self.fit.names.index(name)])

    def compute_limits(self, name: str, sdev_count: float = 3.6, tail_factor: float = 1.5) -> tuple[float, float]:
        """Return axis limits for `name` that cover ±`sdev_count` σ, the tails of the draws, and the true value."""
        mean, sdev = self.get_gaussian(name)
        bounds = [-sdev_count, sdev_count]
        for draws in self.draws_by_method.values():
            lowest, _, median, _, highest = (draws.quantiles[draws.names.index(name)] - mean) / sdev
            bounds += [median + tail_factor * (lowest - median), median + tail_factor * (highest - median)]
        if name in self.truth:
            bounds.append(1.15 * (self.truth[name] - mean) / sdev)
        if self.pinned and name in self.pinned.names:
            bounds += [(self.pinned.value(name)[0] + z * self.pinned.value(name)[1] - mean) / sdev for z in (-2.5, 2.5)]
        # Round to whole multiples of sdev, so that the axes stay fixed while draws arrive.
        low, high = np.clip([np.floor(np.nanmin(bounds)), np.ceil(np.nanmax(bounds))], -40, 40)
        return mean + sdev * low, mean + sdev * high


def get_default_names(result: Result) -> list[str]:
    """Return up to four names: ground-state matrix elements, the two lowest energies, their amplitudes.

    Those of a spare state come last.
    """
    parameters = result.candidate.model.parameters
    states = zip(parameters.quantities[parameters.amplitude_count :], parameters.amplitude_indices)
    lowest = [(e.name, parameters.names[amplitudes[0]]) for e, amplitudes in states if not e.tower and e.state < 2]
    targets = [parameter.name for parameter in parameters.quantities if parameter.is_target]
    names = [name for name in (*targets, *(name for names in zip(*lowest) for name in names)) if name in result.names]
    return sorted(names or result.ordered_names, key=result.spare.__contains__)[:4]


def get_default_pair(result: Result) -> tuple[str, str]:
    names = get_default_names(result)
    return names[0], names[min(1, len(names) - 1)]


def normal_pdf(x: Floats, mean: float, sdev: float) -> Floats:
    return np.exp(-(((x - mean) / sdev) ** 2) / 2) / (sdev * math.sqrt(2 * math.pi))


def plot_histogram(results: MethodResults, name: str) -> Figure:
    low, high = results.compute_limits(name)
    x, width = np.linspace(low, high, 120), (high - low) / BIN_COUNT
    centres, data = low + width * (np.arange(BIN_COUNT) + 0.5), []
    for label, draws in reversed(results.draws_by_method.items()):
        values = draws.draws[name].ravel()
        density = np.histogram(values[np.isfinite(values)], BIN_COUNT, (low, high))[0] / (len(values) * width)
        if label == "bootstrap":
            data.append(style.draw_histogram(np.linspace(low, high, BIN_COUNT + 1), density, style.BOOTSTRAP, label))
        else:
            points = centres[density > 0], density[density > 0]
            data.append(style.draw_points(*points, None, style.METROPOLIS, label, size=4, hoverinfo="skip"))
    data.append(style.draw_line(x, normal_pdf(x, *results.get_gaussian(name)), GAUSSIAN, "Gaussian"))
    if results.pinned and name in results.pinned.names:
        data.append(style.draw_line(x, normal_pdf(x, *results.pinned.value(name)), GREY, "pinned", dash="dot"))
    return build_histogram_figure(data, name, (low, high), build_axis(visible=False, rangemode="tozero"), results.truth)


def build_histogram_figure(
    data: list[style.Trace], name: str, limits: tuple[float, float], y_axis: dict[str, Any], truth: Mapping[str, float]
) -> Figure:
    """Return a figure of the densities `data` of `name`, with a line at its value in `truth`."""
    shapes = [style.draw_reference_line("x", truth[name])] if name in truth else []
    data = data + [style.draw_line([None], [None], style.FOREGROUND, "truth", 1.2, "dash")] * len(shapes)
    x_axis = build_axis(format_symbol(name), range=list(limits), nticks=4, showgrid=False)
    x_axis |= {"tickangle": 0, "tickfont": {"size": 12}}
    return style.build_figure(data, x_axis, y_axis, shapes=shapes)


def plot_histograms(results: MethodResults, names: Sequence[str], columns: int) -> Figure:
    return build_histogram_grid([plot_histogram(results, name) for name in names], columns)


def build_histogram_grid(histograms: Sequence[Figure], columns: int) -> Figure:
    columns, gap = min(columns, len(histograms)), (0.14, 0.3)
    figure = style.build_grid(histograms, columns, gap)
    # The browser uses "panels" to wrap the subplots into more rows on a narrow screen.
    return {**figure, "panels": {"count": len(histograms), "columns": columns, "gap": gap}}


def plot_contours(results: MethodResults, x: str, y: str, fixed_range: bool = False, legend: bool = True) -> Figure:
    """Plot contours of `x` and `y` over the Gaussian ellipses. `fixed_range` sets ±3σ axes, following Clark."""
    (mx, sx), (my, sy) = results.get_gaussian(x), results.get_gaussian(y)
    i, j = results.fit.names.index(x), results.fit.names.index(y)
    rho = float(np.clip(np.nan_to_num(results.fit.estimate.covariance[i, j] / (sx * sy)), -1, 1))
    angle, data = np.linspace(0, 2 * math.pi, 80), []
    for label, draws in results.draws_by_method.items():
        for n, path in enumerate(compute_contours(np.array([draws.draws[x].ravel(), draws.draws[y].ravel()]))):
            colour, width = METHOD_COLOURS[label], (2.2, 1.2)[n]
            data.append(style.draw_line(path[0], path[1], colour, label, width, showlegend=n == 0, legendgroup=label))
    for n, fraction in enumerate(CONTOUR_LEVELS):
        radius = math.sqrt(-2 * math.log(1 - fraction))
        ellipse = mx + radius * sx * np.cos(angle), my + radius * sy * np.cos(angle - math.acos(rho))
        trace = style.draw_line(*ellipse, GAUSSIAN, "Gaussian", (1.6, 1)[n], showlegend=n == 0, legendgroup="Gaussian")
        data.insert(n, trace | {"fill": "toself", "fillcolor": style.to_rgba(GAUSSIAN, 0.1)})
    if x in results.truth and y in results.truth:
        true_point = [results.truth[x]], [results.truth[y]]
        data.append(style.draw_points(*true_point, None, style.FOREGROUND, marker="x-thin", size=9))
    ranges = [(mx - 3 * sx, mx + 3 * sx), (my - 3 * sy, my + 3 * sy)]
    if not fixed_range:
        ranges = [results.compute_limits(name, 3, 1.35) for name in (x, y)]
    x_axis, y_axis = (build_axis(format_symbol(n), range=r, nticks=5, tickangle=0) for n, r in zip((x, y), ranges))
    return style.build_figure(data if legend else [{**trace, "showlegend": False} for trace in data], x_axis, y_axis)


def plot_corner(results: MethodResults, names: Sequence[str]) -> Figure:
    subplots: list[Figure | None] = []
    for row, y in enumerate(names):
        for column, x in enumerate(names):
            subplot = None if column > row else plot_histogram(results, x) if x == y else plot_contours(results, x, y)
            subplots.append(subplot)
            for axis, is_outer in (("xaxis", row == len(names) - 1), ("yaxis", column == 0)):
                if subplot and not is_outer:
                    subplot["layout"][axis] |= {"title": {"text": ""}, "showticklabels": False}
    return style.build_grid(subplots, len(names), (0.06, 0.06), left_margin=70)


def plot_method_comparison(results: MethodResults, names: Sequence[str]) -> Figure:
    """Plot the fit's values of `names` and the draws' medians with 68% half-widths, in units of the Gaussian sdev."""
    mean, sdev = np.array([results.get_gaussian(name) for name in names]).T
    positions, symbols, data = np.arange(len(names)), [format_symbol(name) for name in names], []
    medians = {label: np.array([draws.median(n) for n in names]).T for label, draws in results.draws_by_method.items()}
    for n, (label, (value, error)) in enumerate({"Gaussian": np.array([mean, sdev]), **medians}.items()):
        estimates = map(tables.format_estimate, value, error)
        text = [f"{symbol} = {tables.get_cell_text(estimate)}" for symbol, estimate in zip(symbols, estimates)]
        offset, colour = 0.2 * (list(METHOD_COLOURS).index(label) - 1), METHOD_COLOURS[label]
        points = positions + offset, (value - mean) / sdev, error / sdev
        data.append(style.draw_points(*points, colour, label, style.MARKERS[n], 7, text=text, hoverinfo="text"))
    x_axis = build_axis(tickvals=positions, ticktext=symbols, showgrid=False, range=[-0.6, len(names) - 0.4])
    y_axis = build_axis("(value − fit) / σ<sub>Gaussian</sub>")
    return style.build_figure(data, x_axis, y_axis, shapes=[style.draw_span("y", -1, 1, GAUSSIAN, 0.08)])
