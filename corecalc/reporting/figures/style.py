"""Colours, symbols and trace builders that all figures share.

A figure is a plain dict in Plotly's schema, because building Plotly's objects would take longer than the fit.
"""

import html
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from corecalc.runtime.arrays import Floats

Figure = dict[str, Any]
Trace = dict[str, Any]

# From Okabe and Ito's palette for colour-blind readers, at a lightness that suits light and dark pages.
GAUSSIAN, METROPOLIS, BOOTSTRAP, AVERAGE = "#2B86C5", "#DE6420", "#10A07A", "#C767A0"
METHOD_COLOURS = {"Gaussian": GAUSSIAN, "Metropolis": METROPOLIS, "bootstrap": BOOTSTRAP}
PALETTE = ("#9AA0A6", "#E6A21A", "#7D62C4", "#56B4E9", "#A6761D", "#B5BD2B", "#E377C2", "#17A2A8")
MARKERS = ("square", "circle", "diamond", "triangle-up", "triangle-down", "cross", "star", "x")
FOREGROUND = "currentColor"  # the browser substitutes the page's text colour
GREY = "#8A8F98"
DIVERGING_SCALE = [[0, GAUSSIAN], [0.5, "rgba(138,143,152,0.08)"], [1, METROPOLIS]]
TIME_LABEL = "<i>t</i>"


def to_rgba(colour: str, opacity: float) -> str:
    return f"rgba({int(colour[1:3], 16)},{int(colour[3:5], 16)},{int(colour[5:7], 16)},{opacity})"


def escape_label(text: str) -> str:
    """Escape the user's `text` so that Plotly does not interpret links, templates or TeX in it."""
    return html.escape(text, quote=False).replace("%{", "%&#123;").replace("$", "&#36;")


def format_symbol(name: str) -> str:
    """Return the parameter `name` as HTML: E0 as E₀, and a_l0 as a with the subscript l,0."""
    if element := re.fullmatch(r"([A-Z])_((?:o?\d){2})", name):
        return f"<i>{element[1]}</i><sub>{element[2]}</sub>"
    match = re.fullmatch(r"(d?)([EaAc])(o?)(?:_([A-Za-z0-9]+?))?(\d|1[01])", name)
    if not match:
        return escape_label(name)
    delta, letter, oscillating, label, state = match.groups()
    index = f"{label},{state}" if label else state
    return f"{delta and 'Δ'}<i>{letter}</i>{oscillating and '<sup>o</sup>'}<sub>{index}</sub>"


def format_variable(name: str) -> str:
    """Return the independent variable `name` as HTML, in italics if it is a single letter."""
    return f"<i>{name}</i>" if len(name) == 1 else name


def build_axis(title: str = "", **options: Any) -> dict[str, Any]:
    colour = to_rgba(GREY, 0.6)
    line_style = {"showline": True, "linecolor": colour, "ticks": "outside", "ticklen": 3, "tickcolor": colour}
    defaults = {"gridcolor": to_rgba(GREY, 0.14), "zeroline": False, "automargin": False, "exponentformat": "power"}
    return {"title": {"text": title, "standoff": 4}, **line_style, **defaults, **options}


def build_figure(
    data: list[Trace], x_axis: dict[str, Any], y_axis: dict[str, Any], left_margin: int = 66, **layout: Any
) -> Figure:
    has_legend = any(trace.get("name") and trace.get("showlegend", True) for trace in data)
    legend_position = {"orientation": "h", "x": 0, "y": 1, "yref": "container", "yanchor": "top"}
    defaults = {
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "font": {"color": FOREGROUND, "size": 13},
        "margin": {"l": left_margin, "r": 12, "t": 2 if has_legend else 10, "b": 46},
        "showlegend": has_legend,
        "legend": {**legend_position, "font": {"size": 12}, "traceorder": "normal", "tracegroupgap": 0},
        "hovermode": "closest",
    }
    traces = [{"showlegend": bool(trace.get("name")), **trace} for trace in data]
    return {"data": traces, "layout": {**defaults, "xaxis": x_axis, "yaxis": y_axis, **layout}}


def build_grid(
    subplots: Sequence[Figure | None], columns: int, gap: tuple[float, float], left_margin: int = 12
) -> Figure:
    """Combine `subplots` in row-major order. `gap` is the (x, y) fraction of a cell reserved for its labels."""
    rows, data, layout, legend_names = math.ceil(len(subplots) / columns), [], dict[str, Any](shapes=[]), set()
    for n, subplot in enumerate(subplots):
        if subplot is None:
            continue
        suffix, (row, column) = str(n + 1) if n else "", divmod(n, columns)
        width, height = columns - gap[0], rows - gap[1]
        x_domain = [column / width, min(1, (column + 1 - gap[0]) / width)]
        y_domain = [(rows - 1 - row) / height, min(1, (rows - row - gap[1]) / height)]
        layout["xaxis" + suffix] = {**subplot["layout"]["xaxis"], "domain": x_domain, "anchor": "y" + suffix}
        layout["yaxis" + suffix] = {**subplot["layout"]["yaxis"], "domain": y_domain, "anchor": "x" + suffix}
        for shape in subplot["layout"].get("shapes", ()):
            axis_refs = {ref: shape[ref].replace(ref[0], ref[0] + suffix, 1) for ref in ("xref", "yref")}
            layout["shapes"].append(shape | axis_refs)
        for trace in subplot["data"]:
            name = trace.get("name")
            legend = {"showlegend": trace["showlegend"] and name not in legend_names, "legendgroup": name or ""}
            data.append({**trace, **legend, "xaxis": "x" + suffix, "yaxis": "y" + suffix})
            legend_names.add(name)
    return build_figure(data, layout.pop("xaxis"), layout.pop("yaxis"), left_margin, bargap=0.06, **layout)


def draw_line(
    x: Any, y: Any, colour: str, name: str = "", width: float = 2, dash: str = "solid", **options: Any
) -> Trace:
    trace = {"type": "scatter", "mode": "lines", "x": x, "y": y, "name": name}
    return {**trace, "line": {"color": colour, "width": width, "dash": dash}, "hoverinfo": "skip", **options}


def draw_points(
    x: Any, y: Any, sdev: Any, colour: str, name: str = "", marker: Any = "circle", size: Any = 6, **options: Any
) -> Trace:
    error_bars = {} if sdev is None else {"error_y": {"array": sdev, "color": colour, "thickness": 1.2, "width": 0}}
    style = {"color": colour, "symbol": marker, "size": size, "line": {"width": 1.1, "color": colour}}
    trace = {"type": "scatter", "mode": "markers", "x": x, "y": y, "name": name}
    return {**trace, "marker": style, "hoverinfo": "x+y", **error_bars, **options}


def draw_band(x: Floats, mean: Floats, sdev: Floats, colour: str, name: str = "", opacity: float = 0.28) -> Trace:
    finite = np.isfinite(mean + sdev)
    x, mean, sdev = x[finite], mean[finite], sdev[finite]
    outline = np.concatenate([x, x[::-1]]), np.concatenate([mean + sdev, (mean - sdev)[::-1]])
    return draw_line(*outline, to_rgba(colour, 0.9), name, 0.8, fill="toself", fillcolor=to_rgba(colour, opacity))


def draw_level(x: Sequence[float] | Floats, mean: float, sdev: float, colour: str, name: str) -> Trace:
    """Return a horizontal band of `mean` ± `sdev` across the range of `x`."""
    return draw_band(np.array([min(x), max(x)], float), np.full(2, mean), np.full(2, sdev), colour, name)


def draw_bars(x: Any, y: Any, colour: Any, name: str = "", **options: Any) -> Trace:
    return {"type": "bar", "x": x, "y": y, "name": name, "marker": {"color": colour}, "hoverinfo": "x+y", **options}


def draw_histogram(edges: Floats, heights: Floats, colour: str, name: str) -> Trace:
    """Return a filled histogram of `heights` as one outline, which renders much faster than bars."""
    x, y = np.repeat(edges, 2), np.concatenate([[0], np.repeat(heights, 2), [0]])
    return draw_line(x, y, to_rgba(colour, 0.8), name, 0.8, fill="toself", fillcolor=to_rgba(colour, 0.45))


def draw_histogram_layer(edges: Floats, base: Floats, top: Floats, colour: str, name: str) -> Trace:
    """Return the area between the heights `base` and `top` of a stacked histogram as one outline."""
    x = np.repeat(edges, 2)[1:-1]
    outline = np.concatenate([x, x[::-1]]), np.concatenate([np.repeat(top, 2), np.repeat(base, 2)[::-1]])
    trace = draw_line(*outline, colour, name, 0, fill="toself", fillcolor=colour)
    trace["line"]["simplify"] = False  # Plotly would cut the corners of a layer that is thinner than a pixel
    return trace


def draw_heatmap(x: Any, y: Any, z: Any, colorscale: Any, **options: Any) -> Trace:
    colorbar = {"thickness": 10, "outlinewidth": 0, "xpad": 4, "tickfont": {"size": 11}}
    trace = {"type": "heatmap", "x": x, "y": y, "z": z}
    return {**trace, "colorscale": colorscale, "colorbar": colorbar, "hoverongaps": False, **options}


def add_colorbar_margin(figure: Figure) -> Figure:
    """Widen the right margin of `figure` for a colour bar, and return the same object."""
    figure["layout"]["margin"]["r"] = 62
    return figure


def draw_reference_line(axis: str, value: float, colour: str = FOREGROUND, dash: str = "dash") -> dict[str, Any]:
    """Return a line across the whole plot at `value` on `axis`, which is "x" or "y"."""
    line = {"color": colour, "width": 1.2, "dash": dash}
    return {**draw_span(axis, value, value, colour, 0), "type": "line", "line": line}


def draw_span(axis: str, low: float, high: float, colour: str, opacity: float, label: str = "") -> dict[str, Any]:
    other_axis = "y" if axis == "x" else "x"
    position = {f"{axis}ref": axis, f"{axis}0": low, f"{axis}1": high}
    position |= {f"{other_axis}ref": f"{other_axis} domain", f"{other_axis}0": 0, f"{other_axis}1": 1}
    text = {"label": {"text": label, "textposition": "top right", "font": {"size": 11, "color": GREY}}} if label else {}
    fill = {"fillcolor": to_rgba(colour, opacity)} if opacity else {}
    return {"type": "rect", **position, **fill, "line": {"width": 0}, "layer": "below", **text}


def draw_truth_line(x: Sequence[float] | Floats, value: float | None) -> list[Trace]:
    return [] if value is None else [draw_line([min(x), max(x)], [value, value], FOREGROUND, "truth", 1.2, "dash")]
