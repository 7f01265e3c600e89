"""Contour lines that enclose given fractions of a two-dimensional sample."""

import math

import numpy as np
from contourpy import contour_generator

from corecalc.runtime.arrays import Floats

CONTOUR_LEVELS = (0.66, 0.95)
GRID_SIZE = 80


def _estimate_density(counts: Floats, widths: Floats) -> Floats:
    """Smooth the histogram `counts` with a Gaussian kernel of `widths` (in cells), widened where points are sparse.

    A fixed width would either blur a sharp peak or split a long tail into disconnected regions.
    """
    offsets = np.subtract.outer(np.arange(GRID_SIZE), np.arange(GRID_SIZE))

    def convolve_gaussian(grid: Floats, factor: float) -> Floats:
        x_kernel, y_kernel = (np.exp(-np.minimum((offsets / (factor * w)) ** 2, 100) / 2) for w in widths)
        return (y_kernel / y_kernel[GRID_SIZE // 2].sum()) @ grid @ (x_kernel / x_kernel[GRID_SIZE // 2].sum())

    pilot = convolve_gaussian(counts, 1)
    dense = np.clip(pilot / (0.3 * pilot.max()), 0, 1)
    sparse = np.clip(1 - pilot / (0.05 * pilot.max()), 0, 1) * (1 - dense)
    return (
        convolve_gaussian(counts * dense, 1)
        + convolve_gaussian(counts * (1 - dense - sparse), 1.35)
        + convolve_gaussian(counts * sparse, 1.9)
    )


def compute_contours(points: Floats) -> list[Floats]:
    """Return for each of `CONTOUR_LEVELS` a NaN-separated path (2, n) around that fraction of `points` (2, draws)."""
    points = points[:, np.isfinite(points).all(axis=0)]
    if points.shape[1] < 50:
        return []
    # Smooth in decorrelated coordinates, so that a narrow ridge is not broadened.
    subsample = points[:, :: -(-points.shape[1] // 4000)]
    clipped = np.clip(subsample, *np.quantile(subsample, [0.05, 0.95], axis=1)[..., None])
    centre, scale = clipped.mean(axis=1, keepdims=True), clipped.std(axis=1, keepdims=True)
    if not np.all(scale > 0):
        return []
    rho = float(np.clip(np.mean(np.prod((clipped - centre) / scale, axis=0)), -0.99999, 0.99999))
    shear = np.array([[1, 0], [rho, math.sqrt(1 - rho**2)]])
    z = np.linalg.inv(shear) @ ((points - centre) / scale)

    low, lower, upper, high = np.quantile(z[:, :: -(-z.shape[1] // 4000)], [0.003, 0.25, 0.75, 0.997], axis=1)
    low, size = low - 0.8, (high - low + 1.6) / GRID_SIZE
    cell = np.floor((z - low[:, None]) / size[:, None]).astype(int)
    cell = cell[:, np.all((cell >= 0) & (cell < GRID_SIZE), axis=0)]
    counts = np.bincount(cell[1] * GRID_SIZE + cell[0], minlength=GRID_SIZE**2).reshape(GRID_SIZE, GRID_SIZE)
    # Scott's rule on the quartiles. The sample size is capped because a chain's draws are correlated.
    widths = (upper - lower) / 1.349 * min(points.shape[1], 5000) ** (-1 / 6) / size
    density = _estimate_density(counts.astype(float), np.maximum(widths, 0.7))

    order = np.argsort(-density.ravel())
    cumulative = np.cumsum(counts.ravel()[order]) / points.shape[1]
    generator, contours = contour_generator(z=np.pad(density, 1), line_type="ChunkCombinedNan"), []
    for fraction in CONTOUR_LEVELS:
        height = density.ravel()[order[min(int(np.searchsorted(cumulative, fraction)), len(order) - 1)]]
        lines = generator.lines(height)[0][0]
        path = np.zeros((0, 2)) if lines is None else np.asarray(lines)
        contours.append(centre + scale * (shear @ (low + (path - 0.5) * size).T))
    return contours
