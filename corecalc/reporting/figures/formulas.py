"""Plots of formula fits against one variable, with error bands for each formula and for the average."""

from collections.abc import Mapping

import numpy as np

from corecalc.inference.averaging.average import Average
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.solution import Solution
from corecalc.inference.models.formula import FormulaModel
from corecalc.inference.models.model_space import ModelSpace
from corecalc.reporting.figures import style
from corecalc.reporting.figures.style import AVERAGE, GAUSSIAN, Figure, build_axis, draw_points, escape_label
from corecalc.runtime.arrays import Floats

CURVE_POINT_COUNT = 120
MAX_AVERAGED_MODELS = 40  # the average's band uses only the highest-weight models
MAX_BANDS = 6  # formulas that are drawn with a separate band
LOG_AXIS_THRESHOLD = 300  # positive data whose max / min exceeds this get a logarithmic axis


def _compute_band(
    solution: Solution, window: int, point: Mapping[str, Floats], error_scale: float
) -> tuple[Floats, Floats]:
    assert isinstance(solution.problem.model, FormulaModel)
    mean, gradient = solution.problem.model.evaluate_curve(solution.x[window], point)
    return mean, error_scale * np.sqrt(np.abs(np.sum(gradient @ solution.inverse_normal[window] * gradient, axis=1)))


def _draw_average_bands(average: Average, x: Floats, point: Mapping[str, Floats]) -> list[style.Trace]:
    weighted, i, bands, traces = average.mixture, average.mixture.primary_index, [], dict[int, style.Trace]()
    top_models = np.argsort(weighted.ic)[:MAX_AVERAGED_MODELS]
    for m in top_models:
        solution, window = weighted.scan.locations[m]
        propagation, model = weighted.scan.propagations[solution], solution.problem.model
        naive = propagation.naive_estimate.sdev[window, propagation.quantities.names.index(weighted.scan.names[i])]
        bands.append(_compute_band(solution, window, point, weighted.estimates.sdev[m, i] / naive))
        colour = style.PALETTE[(model.order - 1) % len(style.PALETTE)]
        label = escape_label(model.description)[:24]
        traces.setdefault(model.order, style.draw_band(x, *bands[-1], colour, label, 0.07))
    means, sdevs = np.swapaxes(bands, 0, 1)
    weights = weighted.weights[top_models] / weighted.weights[top_models].sum()
    mean = weights @ means
    sdev = np.sqrt(weights @ (sdevs**2 + (means - mean) ** 2))
    average_band = style.draw_band(x, mean, sdev, AVERAGE, "average", 0.4)
    return [*(traces[order] for order in sorted(list(traces)[:MAX_BANDS]) if len(traces) > 1), average_band]


def plot_formula_fit(
    space: ModelSpace, fit: Fit | None, average: Average | None, variable: int, truth: Mapping[str, float]
) -> Figure:
    """Plot the data against column `variable`, shifted by `fit` to the other variables' prediction point or medians."""
    assert isinstance(space.largest_model, FormulaModel)
    variables, curve = space.largest_model.variables, space.ensemble.get_curve(0)
    name = list(variables.columns)[variable % len(variables.columns)]
    label, predicted = next(iter(variables.predictions.items()), ("", {}))
    target = {other: predicted.get(other, float(np.median(column))) for other, column in variables.columns.items()}
    x, y, data = variables.columns[name], curve.mean, []
    grid = np.linspace(min(target[name], *x), max(target[name], *x), CURVE_POINT_COUNT) if variables.is_table else x

    def build_point(values: Floats) -> dict[str, Floats]:
        return {other: np.full(len(values), value) for other, value in target.items()} | {name: values}

    used = np.isin(np.arange(len(x)), fit.problem.points.columns if fit else [])
    if fit and isinstance(model := fit.problem.model, FormulaModel):
        y = y + model.evaluate_curve(fit.x, build_point(x))[0] - model.evaluate_curve(fit.x, variables.columns)[0]
        error_scale = fit.error_inflation[fit.names.index(fit.headline)]
        mean, sdev = _compute_band(fit.solution, 0, build_point(grid), error_scale)
        if average and variables.is_table:
            data.append(style.draw_line(grid, mean, GAUSSIAN, "this fit", 1.5))
        else:
            data.append(style.draw_band(grid, mean, sdev, GAUSSIAN, "this fit"))
    data = (_draw_average_bands(average, grid, build_point(grid)) if average else []) + data
    data.append(draw_points(x[~used], y[~used], curve.sdev[~used], style.GREY, marker="circle-open"))
    data.append(draw_points(x[used], y[used], curve.sdev[used], style.FOREGROUND, "data"))
    visible = used if used.any() and not variables.is_table else np.ones(len(x), bool)
    bounds = [*(y - curve.sdev)[visible], *(y + curve.sdev)[visible]]
    if (result := average or fit) and label:
        value, error = result.value(label)
        data.append(draw_points([target[name]], [value], [error], AVERAGE, escape_label(label), "diamond", 9))
        bounds += [value - 2 * error, value + 2 * error]
        data += style.draw_truth_line([grid[0], grid[-1]], truth.get(label))
    low, high = np.nanmin(bounds), np.nanmax(bounds)
    is_log = low > 0 and high > LOG_AXIS_THRESHOLD * low
    low, high = np.log10([low, high]) if is_log else (low, high)
    padding = (0.1 if variables.is_table or is_log else 0.6) * (high - low)
    others = ", ".join(f"{other} = {value:g}" for other, value in target.items() if other != name)
    title = escape_label(space.ensemble.channels[0].key[-30:] + (f" at {others}" if others and fit else ""))
    y_axis = build_axis(title, range=[low - padding, high + padding], type="log" if is_log else "linear")
    return style.build_figure(data, build_axis(f"<i>{escape_label(name)}</i>"), y_axis, left_margin=76)
