"""Plots of a scan's models and weights. A marker's `customdata` is the label of the model that a click selects."""

import textwrap
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from corecalc.inference.averaging.average import WeightedScan
from corecalc.inference.fitting.candidate import Candidate
from corecalc.inference.fitting.variants import FitVariant
from corecalc.reporting.figures import style
from corecalc.reporting.figures.distributions import normal_pdf
from corecalc.reporting.figures.style import AVERAGE, GAUSSIAN, MARKERS, PALETTE, Figure, build_axis, format_symbol
from corecalc.runtime import gvars
from corecalc.runtime.arrays import Floats, Ints

MIN_LEGEND_WEIGHT = 0.01  # the bars of a group with less are too low to see
MIN_PATTERN_WEIGHT = 0.002  # on a lower bar, a pattern looks like a dotted line
VARIANT_PATTERNS = "/.x"


def _format_edge_symbol(weighted: WeightedScan, edge: int) -> str:
    """Return the symbol of the window's first (`edge` = 0) or last (`edge` = 1) time."""
    return f"<i>{weighted.best_candidate.model.labels.variable}</i><sub>{('min', 'max')[edge]}</sub>"


def _wrap_label(name: str) -> str:
    return "<br>".join(map(style.escape_label, textwrap.wrap(name, 12, max_lines=2, placeholder="…")))


def _build_order_ticks(weighted: WeightedScan) -> dict[str, Any]:
    """Return axis options that label the model orders of `weighted` by name, or {} if they have no names."""
    names = weighted.best_candidate.model.labels.order_names
    ticks = {"tickvals": list(range(1, len(names) + 1)), "ticktext": [*map(_wrap_label, names)], "tickangle": 0}
    return {"title": {"text": ""}, **ticks} if names else {}


def _build_edge_ticks(edges: Collection[float]) -> dict[str, Any]:
    """Use `edges` as the ticks if there are few, so that no tick falls between two times."""
    return {"tickvals": sorted(edges)} if len(edges) < 9 else {}


def _get_primary_edge(weighted: WeightedScan) -> tuple[int, str]:
    """Return the index and symbol of the window edge to which the result of `weighted` is most sensitive."""
    edge = weighted.best_candidate.model.labels.sensitive_edge
    return edge, _format_edge_symbol(weighted, edge)


def get_order_colour(order: int) -> str:
    return PALETTE[(order - 1) % len(PALETTE)]


class WeightBar(NamedTuple):
    """One segment of a bar of `plot_weights`: the models of one order and variant that share a window edge."""

    label: str  # HTML
    colour: str
    models: Ints


class _ModelGroup(NamedTuple):
    """The models of one order and variant."""

    style_index: int
    label: str
    is_variant: bool
    edges: Floats
    weights: Floats
    best_models: Ints  # the index of the highest-weight model at each edge
    members: Ints  # the indices of all its models
    member_edges: Ints  # for each of `members`, its index in `edges`


def _iter_model_groups(weighted: WeightedScan, by_order: bool = False) -> Iterator[_ModelGroup]:
    """Yield a group for each order and variant. With `by_order`, group by variant only and use the orders as edges."""
    scan, labels = weighted.scan, weighted.best_candidate.model.labels
    variants = scan.gather_values([solution.problem.model.variant_suffix for solution in scan.solutions])
    ranking = np.lexsort((-scan.get_field("Q"), weighted.ic))
    edges = scan.orders if by_order else scan.window_bounds[labels.sensitive_edge]
    orders = np.full(len(ranking), 2) if by_order else scan.orders
    order_label = "best window" if labels.has_windows else f"each {labels.order}"
    for n, variant in sorted(set(zip(orders.astype(int).tolist(), variants.tolist()))):
        members = ranking[(orders[ranking] == n) & (variants[ranking] == variant)]
        x, best, group = np.unique(edges[members], return_index=True, return_inverse=True)
        total = np.bincount(group, weighted.weights[members]).astype(float)
        label = (order_label if by_order else style.escape_label(labels.format_order(n))) + variant
        yield _ModelGroup((n - 1) % len(PALETTE), label, bool(variant), x, total, members[best], members, group)


def _has_bars_by_order(weighted: WeightedScan) -> bool:
    """Return whether the weights are plotted against the order, because the primary edge is fixed."""
    labels = weighted.best_candidate.model.labels
    return bool(np.ptp(weighted.scan.window_bounds[labels.sensitive_edge]) == 0) or not labels.has_windows


def find_weight_bar(weighted: WeightedScan, model_label: str) -> WeightBar | None:
    """Return the segment of `plot_weights` that holds the model with `model_label`, or None if there is none."""
    scan, by_order = weighted.scan, _has_bars_by_order(weighted)
    index = next(
        (m for m, candidate in enumerate(scan.candidates) if model_label and candidate.label == model_label), -1
    )
    for group in _iter_model_groups(weighted, by_order):
        for edge in group.member_edges[group.members == index]:
            model = scan.candidates[index].model
            label = style.escape_label(model.labels.format_order(int(model.order))) + model.variant_suffix
            label += "" if by_order else f", {_get_primary_edge(weighted)[1]} = {group.edges[edge]:g}"
            members = group.members[group.member_edges == edge]
            return WeightBar(f"{label} ({group.weights[edge]:.1%})", get_order_colour(int(model.order)), members)
    return None


def plot_weights(
    weighted: WeightedScan,
    current: Candidate | None,
    click_highlights: bool = False,
    highlight: WeightBar | None = None,
) -> Figure:
    """Plot the summed weights, stacked by order, against the primary edge (or the order if fixed). Mark `current`.

    A click on a bar selects its best model, or with `click_highlights` highlights it. All but `highlight` are dimmed.
    """
    data, edges, (end, title) = [], set(), _get_primary_edge(weighted)
    labels = weighted.best_candidate.model.labels
    suffixes = sorted({solution.problem.model.variant_suffix for solution in weighted.scan.solutions} - {""})
    if by_order := _has_bars_by_order(weighted):
        title = labels.order
    for n, label, is_variant, x, total, best, *_ in _iter_model_groups(weighted, by_order):
        edges |= set(x)
        model_labels = [weighted.scan.candidates[m].label for m in best]
        commands = [{"type": "highlight", "model": m} for m in model_labels] if click_highlights else model_labels
        colour = [get_order_colour(int(order)) for order in x] if by_order else PALETTE[n]
        hover: style.Trace = {"hovertemplate": "%{x}: %{y:.1%}", "hoverinfo": None}
        data.append(style.draw_bars(x, total, colour, label, customdata=commands) | hover)
        if is_variant:
            suffix = weighted.scan.candidates[best[0]].model.variant_suffix
            is_visible = total.max() >= MIN_PATTERN_WEIGHT
            shape = VARIANT_PATTERNS[suffixes.index(suffix) % len(VARIANT_PATTERNS)] if is_visible else ""
            data[-1]["marker"]["pattern"] = {"shape": shape, "fillmode": "overlay", "fgcolor": "white", "size": 5}
        if highlight:
            data[-1]["marker"]["opacity"] = np.where(np.isin(best, highlight.models), 1, 0.3)
        data[-1]["showlegend"] = bool(total.sum() >= MIN_LEGEND_WEIGHT and (is_variant or not by_order))
    max_weight = max(sum(y for t in data for x, y in zip(t["x"], t["y"]) if x == edge) for edge in edges)
    if current:
        position = current.model.order if by_order else current.window[end]
        marker = style.draw_points([position], [1.08 * max_weight], None, GAUSSIAN, marker="triangle-down", size=10)
        annotation = {"text": [" this fit"], "mode": "markers+text", "textposition": "middle right"}
        data.append(marker | annotation | {"cliponaxis": False})
    width = 0.8 * float(np.min(np.diff(sorted(edges)), initial=max(edges) - min(edges) or 1))
    data = [{**trace, "width": width} if trace["type"] == "bar" else trace for trace in data]
    x_axis = build_axis(title, showgrid=False, **_build_edge_ticks(edges))
    x_axis |= _build_order_ticks(weighted) if by_order else {}
    y_axis = build_axis("model weight", tickformat=".0%", range=[0, 1.18 * max_weight])
    return style.build_figure(data, x_axis, y_axis, left_margin=58, barmode="stack")


def plot_stability(
    weighted: WeightedScan, name: str, has_average: bool, truth: Mapping[str, float], by_order: bool = False
) -> Figure:
    """Plot `name` and Q against tmin, or against the model order if `by_order`. Open markers have zero weight."""
    scan, i = weighted.scan, weighted.scan.names.index(name)
    mean, sdev, q_values = weighted.estimates.mean[:, i], weighted.estimates.sdev[:, i], scan.get_field("Q")
    groups, data = list(_iter_model_groups(weighted, by_order)), []
    edges = np.unique(np.concatenate([group.edges for group in groups]))
    spacing = float(np.min(np.diff(edges), initial=np.ptp(edges) or 1))
    span = [edges[0] - 0.6 * spacing, edges[-1] + 0.6 * spacing]
    centre, width = weighted.estimate.mean[i], weighted.estimate.sdev[i]
    data += [style.draw_level(span, centre, width, AVERAGE, "average")] if has_average else []
    data += style.draw_truth_line(span, truth.get(name))
    for index, (n, label, is_variant, x, _, best, *_) in enumerate(groups):
        x = x + 0.7 * spacing * (index + 0.5 - len(groups) / 2) / len(groups)
        marker = MARKERS[(n + 4 * is_variant) % len(MARKERS)]
        markers = [marker + ("-open" if weighted.exclusion_reasons[m] else "") for m in best]
        model_labels = [scan.candidates[m].label for m in best]
        values = [f"{gvars.format_gvar(mean[m], sdev[m])}, Q = {q_values[m]:.2f}" for m in best]
        text = [f"{model_label}: {value}" for model_label, value in zip(model_labels, values)]
        options: dict[str, Any] = {"customdata": model_labels, "text": text, "hoverinfo": "text", "legendgroup": label}
        data.append(style.draw_points(x, mean[best], sdev[best], PALETTE[n], label, markers, 7, **options))
        data.append(style.draw_points(x, q_values[best], None, PALETTE[n], "", markers, 5, yaxis="y2", **options))
    half_range = max(6 * width, 1.3 * abs(truth.get(name, centre) - centre))
    y_axis = build_axis(format_symbol(name), domain=[0.27, 1])
    if has_average and half_range > 0:
        y_axis["range"] = [centre - half_range, centre + 1.4 * half_range]
    q_axis = build_axis("<i>Q</i>", domain=[0, 0.2], range=[-0.1, 1.1], tickvals=[0, 0.5, 1])
    x_axis = build_axis(_get_primary_edge(weighted)[1], **_build_edge_ticks(edges))
    if by_order:
        x_axis = build_axis(weighted.best_candidate.model.labels.order, dtick=1) | _build_order_ticks(weighted)
    return style.build_figure(data, x_axis | {"range": span, "anchor": "y2"}, y_axis, left_margin=76, yaxis2=q_axis)


def plot_weight_heatmap(weighted: WeightedScan) -> Figure:
    """Plot the weights of `weighted` by window or pair of cuts. The model order replaces an axis with one value."""
    coords, titles = list(weighted.scan.window_bounds), [_format_edge_symbol(weighted, end) for end in (0, 1)]
    if (cuts := weighted.best_candidate.cuts) and all(candidate.cuts for candidate in weighted.scan.candidates):
        coords, titles = [np.array([c.cuts[name] for c in weighted.scan.candidates]) for name in cuts], list(cuts)
    if constant_axes := [end for end in (0, 1) if np.ptp(coords[end]) == 0]:
        coords[constant_axes[0]] = weighted.scan.orders
        titles[constant_axes[0]] = weighted.best_candidate.model.labels.order
    (tmins, column), (tmaxs, row) = (np.unique(values, return_inverse=True) for values in coords)
    total, model_labels = np.full((len(tmaxs), len(tmins)), np.nan), np.full((len(tmaxs), len(tmins)), "", object)
    for m in np.argsort(weighted.weights):
        total[row[m], column[m]] = np.nan_to_num(total[row[m], column[m]]) + weighted.weights[m]
        model_labels[row[m], column[m]] = weighted.scan.candidates[m].label
    colorscale = [[0, style.to_rgba(style.GREY, 0.12)], [0.15, style.to_rgba(AVERAGE, 0.35)], [1, AVERAGE]]
    x_labels, y_labels = [f"{t:g}" for t in tmins], [f"{t:g}" for t in tmaxs]
    trace = style.draw_heatmap(x_labels, y_labels, total, colorscale, customdata=model_labels, zmin=0, xgap=1, ygap=1)
    trace["hovertemplate"] = "%{customdata}: %{z:.1%}<extra></extra>"
    trace["colorbar"]["tickformat"] = ".0%"
    x, y = (build_axis(title, type="category", showgrid=False, tickangle=0, nticks=12) for title in titles)
    return style.add_colorbar_margin(style.build_figure([trace], x, y, left_margin=54))


def plot_mixture_density(
    weighted: WeightedScan, name: str, replicas: np.ndarray | None, truth: Mapping[str, float]
) -> Figure:
    """Plot the density Σ w · Normal(μ, σ) of `name`, its components by model order, and a histogram of `replicas`."""
    scan, i = weighted.scan, weighted.scan.names.index(name)
    centre, width = np.nan_to_num([weighted.estimate.mean[i], weighted.estimate.sdev[i]])
    width = max(width, 1e-12 * abs(centre)) or 1
    x, data = centre + width * np.linspace(-4.5, 4.5, 160), []
    if replicas is not None:
        counts, edges = np.histogram(replicas[np.isfinite(replicas)], 36, (x[0], x[-1]))
        density = counts / (len(replicas) * np.diff(edges))
        colour = style.to_rgba(style.BOOTSTRAP, 0.4)
        data.append(style.draw_bars((edges[1:] + edges[:-1]) / 2, density, colour, "resampled", hoverinfo="skip"))
    active = np.flatnonzero((weighted.conditional_weights[:, i] > 1e-6) & (weighted.estimates.sdev[:, i] > 0))
    means, sdevs = weighted.estimates.mean[active, i], weighted.estimates.sdev[active, i]
    components = weighted.conditional_weights[active, i] * normal_pdf(x[:, None], means, sdevs)
    for n in np.unique(orders := scan.orders[active]):
        density = components[:, orders == n].sum(axis=1)
        data.append(style.draw_line(x, density, get_order_colour(n), width=1.2))
    data.append(style.draw_line(x, components.sum(axis=1), AVERAGE, "mixture", 2.5))
    data.append(style.draw_line(x, normal_pdf(x, centre, width), style.FOREGROUND, "quoted", 1, "dot"))
    shapes = [style.draw_reference_line("x", truth[name])] if name in truth else []
    x_axis = build_axis(format_symbol(name), range=[x[0], x[-1]], nticks=5, showgrid=False)
    y_axis = build_axis(visible=False, rangemode="tozero")
    return style.build_figure(data, x_axis, y_axis, left_margin=14, shapes=shapes, bargap=0.06)


def plot_fit_comparison(fits: Sequence[FitVariant], name: str, title: str = "", truth: float | None = None) -> Figure:
    """Plot the value of `name` in each of `fits` over the error band of the first."""
    positions, (labels, mean, sdev, _) = np.arange(len(fits)), zip(*fits)
    span = [-0.5, len(fits) - 0.5]
    colours = [
        style.METHOD_COLOURS.get(label, GAUSSIAN if n == 0 else style.FOREGROUND) for n, label in enumerate(labels)
    ]
    data = [style.draw_level(span, mean[0], sdev[0], GAUSSIAN, ""), *style.draw_truth_line(span, truth)]
    for x, y, error, colour in zip(positions, mean, sdev, colours):
        data.append(style.draw_points([x], [y], [error], colour, size=7, hoverinfo="y"))
    x_axis = build_axis(title, tickvals=positions, ticktext=labels, showgrid=False, range=span, tickangle=0)
    return style.build_figure(data, x_axis, build_axis(format_symbol(name), nticks=5), left_margin=76)
