"""The Lanczos estimate at each step, compared with the model average."""

from collections.abc import Mapping

import numpy as np

from corecalc.analysis.checks.lanczos import ENERGY_NAME, Lanczos
from corecalc.inference.fitting.result import Result
from corecalc.reporting.figures import style
from corecalc.reporting.figures.style import AVERAGE, BOOTSTRAP, FOREGROUND, Figure, build_axis, format_symbol

Y_RANGE_SDEVS = 7  # shows the end of the convergence; the first steps may lie above the axis range


def plot_convergence(lanczos: Lanczos, average: Result | None, truth: Mapping[str, float]) -> Figure:
    steps, mean, sdev = np.array(lanczos.steps).T
    span, levels, name, data = [0.5, len(steps) + 0.5], [lanczos.value()], ENERGY_NAME, []
    if average:
        name = lanczos.compare_with(average).name
        levels.append(average.value(name))
        data.append(style.draw_level(span, *levels[-1], AVERAGE, "model average"))
    label = "Lanczos" if lanczos.converged else "Lanczos, not converged"
    data.append(style.draw_level([span[1] - lanczos.recursion.pooled_count, span[1]], *levels[0], BOOTSTRAP, label))
    data += style.draw_truth_line(span, truth.get(name))
    data.append(style.draw_points(steps, mean, sdev, FOREGROUND, "each step"))
    limits = [min(m - Y_RANGE_SDEVS * s for m, s in levels), max(m + Y_RANGE_SDEVS * s for m, s in levels)]
    x_axis = build_axis("Lanczos step", range=span, dtick=1)
    return style.build_figure(data, x_axis, build_axis(format_symbol(name), range=limits), left_margin=76)
