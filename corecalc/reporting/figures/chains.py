"""Convergence plots of Metropolis chains."""

import numpy as np

from corecalc.inference.fitting.convergence import compute_binned_error
from corecalc.inference.fitting.sampler import Chains
from corecalc.reporting.figures import style
from corecalc.reporting.figures.style import METROPOLIS, PALETTE, Figure, build_axis, format_symbol


def plot_traces(chains: Chains, name: str) -> Figure:
    """Plot parameter `name` against the step for every eighth chain (four in all)."""
    draws = chains.draws[name]
    indices = np.arange(0, draws.shape[1], -(-draws.shape[1] // 300))
    data = [
        style.draw_line(indices * chains.steps_per_draw, chain[indices], PALETTE[n], width=1)
        for n, chain in enumerate(draws[::8])
    ]
    return style.build_figure(data, build_axis("step", exponentformat="SI"), build_axis(format_symbol(name)))


def plot_binned_error(chains: Chains, name: str) -> Figure:
    """Plot the error of the mean of `name` against bin size. By Clark's rule, a plateau indicates convergence."""
    draws = chains.draws[name]
    sizes = np.unique(np.geomspace(1, max(1, draws.shape[1] // 2), 14).astype(int))
    errors = np.array([compute_binned_error(draws, size) for size in sizes])
    error_sdev = errors / np.sqrt(2 * len(draws) * (draws.shape[1] // sizes))
    data = [style.draw_points(sizes * chains.steps_per_draw, errors, error_sdev, METROPOLIS)]
    x_axis = build_axis("steps in a bin", type="log", dtick=1, exponentformat="SI")
    y_axis = build_axis(f"error of ⟨{format_symbol(name)}⟩", rangemode="tozero")
    return style.build_figure(data, x_axis, y_axis, left_margin=96)


def plot_acceptance(chains: Chains) -> Figure:
    data = [style.draw_bars(list(chains.acceptance.values()), list(chains.acceptance), METROPOLIS, orientation="h")]
    x_axis = build_axis("accepted", range=[0, 1], tickformat=".0%")
    return style.build_figure(data, x_axis, build_axis(autorange="reversed", showgrid=False), left_margin=140)
