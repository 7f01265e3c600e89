"""Diagnostic plots of the input data."""

import numpy as np

from corecalc.analysis.inspection import SvdDiagnosis
from corecalc.data.autocorrelation import MAX_BINS, bin_samples, standardise_columns
from corecalc.data.curve import Curve
from corecalc.data.measurements import Correlator
from corecalc.data.sample_diagnostics import find_outliers
from corecalc.inference.estimators.effective_mass import compute_effective_mass
from corecalc.inference.estimators.signal import MIN_SIGNAL_TO_NOISE
from corecalc.reporting.figures import style
from corecalc.reporting.figures.correlator import M_EFF_LABEL
from corecalc.reporting.figures.style import FOREGROUND, METROPOLIS, TIME_LABEL, Figure, build_axis, draw_points
from corecalc.runtime.arrays import Floats

LOG_AXIS = {"type": "log", "exponentformat": "power", "nticks": 6, "minorloglabels": "none"}


def plot_correlator(curve: Curve) -> Figure:
    data, has_negative = [], np.any(curve.mean < 0)
    for mask, colour, label, marker in (
        (curve.mean > 0, FOREGROUND, "positive", "circle"),
        (curve.mean < 0, METROPOLIS, "negative", "circle-open"),
    ):
        points = curve.times[mask], np.abs(curve.mean[mask]), curve.sdev[mask]
        data.append(draw_points(*points, colour, label if has_negative else "", marker, 5))
    return style.build_figure(data, build_axis(TIME_LABEL), build_axis(f"|<i>C</i>({TIME_LABEL})|", **LOG_AXIS))


def plot_values(curve: Curve, variable: str) -> Figure:
    """Plot `curve` against `variable` on linear axes, for data that are not a correlator."""
    data = [draw_points(curve.times, curve.mean, curve.sdev, FOREGROUND, size=5)]
    return style.build_figure(data, build_axis(style.format_variable(variable)), build_axis("value"), left_margin=76)


def plot_effective_mass(curve: Curve, energy: float | None, step: float = 1) -> Figure:
    m_eff, energy = compute_effective_mass(curve).with_time_step(step), energy and energy / step
    data = [draw_points((m_eff.time + m_eff.later_time) / 2, m_eff.mass, m_eff.sdev, FOREGROUND, size=5)]
    limits = {"range": [-0.2 * energy, 2.5 * energy]} if energy else {}
    return style.build_figure(data, build_axis(TIME_LABEL), build_axis(M_EFF_LABEL, **limits))


def plot_signal_to_noise(curve: Curve) -> Figure:
    data = [draw_points(curve.times, np.abs(curve.significance), None, FOREGROUND, size=5)]
    data.append(style.draw_line(curve.times[[0, -1]], [MIN_SIGNAL_TO_NOISE] * 2, METROPOLIS, "noise cut", 1.2, "dash"))
    return style.build_figure(data, build_axis(TIME_LABEL), build_axis("signal / noise", **LOG_AXIS))


def plot_history(correlator: Correlator) -> Figure:
    """Plot each sample's standardised deviation from the mean of `correlator`, averaged over the times."""
    assert correlator.samples is not None
    z = standardise_columns(correlator.samples)
    deviation = z.mean(axis=1) if z.size else np.zeros(len(z))
    bin_size, outliers = -(-len(z) // (MAX_BINS // 4)), find_outliers(correlator.samples)
    x, y = correlator.numbers[::bin_size][: len(z) // bin_size], bin_samples(deviation[:, None], bin_size)[:, 0]
    data = [style.draw_line(x, y, style.GAUSSIAN, width=1, hoverinfo="x+y")]
    if len(outliers):
        points = correlator.numbers[outliers], deviation[outliers]
        data.append(draw_points(*points, None, METROPOLIS, "exceptional", size=8))
    x_axis = build_axis("sample" + (f" (bins of {bin_size})" if bin_size > 1 else ""))
    return style.build_figure(data, x_axis, build_axis("mean deviation / σ"))


def plot_binned_error(sizes: Floats, ratios: Floats, sample_count: int, variance_factor: float) -> Figure:
    data = [draw_points(sizes, ratios, ratios / np.sqrt(2 * (sample_count // sizes)), FOREGROUND, size=5)]
    plateau = [variance_factor**0.5] * 2
    data.append(style.draw_line(sizes[[0, -1]], plateau, style.GAUSSIAN, "√(2τ<sub>int</sub>)", 1.5, "dash"))
    ticks = [size for size in (1, 2, 5, 10, 20, 50, 100, 1000, 10000) if size <= sizes[-1]]
    x_axis = build_axis("samples in a bin", type="log", tickvals=ticks)
    return style.build_figure(data, x_axis, build_axis("error / unbinned", rangemode="tozero"))


def plot_correlation_matrix(curve: Curve, variable: str = "t") -> Figure:
    curve = curve.select_times(slice(None, None, -(-len(curve.times) // 96)))
    scale = np.where(curve.sdev > 0, curve.sdev, np.nan)
    times, matrix = curve.times, (curve.covariance / scale / scale[:, None]).round(3)
    trace = style.draw_heatmap(times, times, matrix, style.DIVERGING_SCALE, zmin=-1, zmax=1, hoverinfo="x+y+z")
    x_axis, y_axis = (build_axis(style.format_variable(variable) + prime, showgrid=False) for prime in ("", "′"))
    return style.add_colorbar_margin(style.build_figure([trace], x_axis, y_axis, left_margin=50))


def plot_eigenvalues(values: Floats, reference: Floats | None, label: str, cuts: dict[str, float]) -> Figure:
    """Plot the descending eigenvalues `values` and `reference`, divided by `values[0]`, and the SVD `cuts`."""
    modes = np.arange(1, len(values) + 1)
    data = [draw_points(modes, np.maximum(values / values[0], 1e-17), None, FOREGROUND, "measured", size=5)]
    if reference is not None:
        data.append(style.draw_line(modes, np.maximum(reference / values[0], 1e-17), style.GREY, label, 1.5))
    for (name, cut), colour in zip(cuts.items(), (style.GAUSSIAN, METROPOLIS)):
        data += [style.draw_line(modes[[0, -1]], [cut, cut], colour, name, 1.2, "dash")] if cut > 1e-12 else []
    return style.build_figure(data, build_axis("mode"), build_axis("eigenvalue / largest", **LOG_AXIS))


def plot_svd_diagnosis(eigenvalues: SvdDiagnosis, svdcut: float) -> Figure:
    cuts = {"gvar's cut": eigenvalues.suggested_svdcut, "your cut": svdcut}
    return plot_eigenvalues(eigenvalues.values[::-1], eigenvalues.bootstrap_values[::-1], "resampled", cuts)
