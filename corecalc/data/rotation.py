"""A matrix of correlators in the basis of its GEVP, where each operator couples mainly to one state.

The basis is the same for all times and samples, so each diagonal element is again a correlator with the true energies.
"""

from typing import NamedTuple

import numpy as np

from corecalc.runtime.arrays import Floats, Ints

MAX_ERROR_SAMPLES = 300  # Sufficient to distinguish signal from noise.
# In sdev: to refine a level, detect mixing, detect a signal.
LEVEL_THRESHOLD, MIXING_THRESHOLD, SIGNAL_THRESHOLD = 8, 3, 3
PRECISION_THRESHOLD = 20  # In sdev: a signal whose slope resolves neighbouring levels.
# The energy error of a level with signal over a time t is MIXING_SCALE √(spacing/t) (1 −
# r/MAX_E_FOLDS)^MIXING_EXPONENT, where the first state outside the basis decays by r more e-folds in t. Empirical, from
# mock data.
MIXING_SCALE, MAX_E_FOLDS, MIXING_EXPONENT = 0.75, 25, 5
CONTAMINATION_THRESHOLD = 0.02  # Early effective-mass drop over the energy range. Below it, mixing scales linearly.


class Rotation(NamedTuple):
    """The GEVP levels, in ascending order of energy."""

    weights: Floats  # Shape (elements, levels). Maps the upper triangle to each level's correlator.
    energies: Floats  # Approximate, in inverse time steps.
    mixing: Floats  # Shape (levels, times). Relative change of a correlator per sdev of residual mixing.


def _unpack_triangle(triangle: Floats, size: int) -> Floats:
    index = np.zeros((size, size), int)
    index[np.triu_indices(size)] = np.arange(triangle.shape[-1])
    return triangle[..., np.maximum(index, index.T)]


def _compute_element_weights(basis: Floats) -> Floats:
    rows, columns = np.triu_indices(len(basis))
    return basis[rows] * basis[columns] * np.where(rows == columns, 1, 2)[:, None]


def _compute_significance(samples: Floats, mean: Floats, count: int) -> Floats:
    """Return the signal-to-noise ratio of a `mean` over `count` samples, of which `samples` is a subset."""
    return mean * count**0.5 / (samples.std(axis=0) + 1e-300)


def _solve_gevp(early: Floats, late: Floats) -> Floats | None:
    """Return the solutions of `late` v = λ `early` v by descending λ, or None unless `early` is positive definite."""
    scale = np.abs(np.diag(early))[:, None] ** -0.5
    values, vectors = np.linalg.eigh(scale * early * scale.T)
    if not values[0] > 1e-13 * values[-1]:
        return None
    whitening = scale * vectors / np.sqrt(values)
    return whitening @ np.linalg.eigh(whitening.T @ late @ whitening)[1][:, ::-1]


def _compute_initial_basis(subset: Floats, mean: Floats, count: int) -> Floats | None:
    """Return the GEVP basis of `mean` at two times, without noise-dominated directions, which mimic light states."""
    if not np.all(np.diag(mean[0]) > 0):
        return None
    scale = np.diag(mean[0])[:, None] ** -0.5
    basis = scale * np.linalg.eigh(scale * mean[1] * scale.T)[1]
    diagonal = np.diag(basis.T @ mean[1] @ basis)
    signal = _compute_significance(subset[:, 1] @ _compute_element_weights(basis), diagonal, count)
    basis = basis[:, signal > 2 + 2 * len(basis) ** 0.5]  # The spectral edge of a random matrix.
    rotation = _solve_gevp(*(basis.T @ mean @ basis)) if basis.size else None
    return None if rotation is None else basis @ rotation


def _refine_basis(basis: Floats, subset: Floats, mean: Floats, count: int) -> Floats | None:
    """Refine `basis` at two later times, where higher states have decayed. Return None if under two levels remain."""
    rotated = basis.T @ mean @ basis
    signal = _compute_significance(basis.T @ _unpack_triangle(subset, len(basis)) @ basis, rotated, count)
    size = int(np.argmin(np.append(np.diag(signal[1]) > LEVEL_THRESHOLD, False)))
    # Rotate away only significant elements, or late-time noise would mix levels that are already separated.
    masked = (rotated * np.any(np.abs(signal) > MIXING_THRESHOLD, axis=0))[:, :size, :size]
    if size < 2 or (rotation := _solve_gevp(*masked)) is None:
        return None
    return np.hstack([basis[:, :size] @ rotation, basis[:, size:]])


def _count_significant_times(signal: Floats, threshold: float) -> Ints:
    """Return, per column of `signal`, the number of leading times above `threshold`."""
    return np.argmin(np.vstack([signal > threshold, np.zeros(signal.shape[1])]), axis=0)


def _estimate_mixing_error(energies: Floats, levels: Floats, extent: Ints) -> Floats:
    """Return the sdev of each of `energies` from residual mixing, which a fit of that level alone cannot detect."""
    spacing = np.ptp(energies) / max(len(energies) - 1, 1)
    e_folds = (energies[-1] + spacing - energies) * extent
    suppression = np.maximum(1 - e_folds / MAX_E_FOLDS, 0) ** MIXING_EXPONENT
    shift = MIXING_SCALE * np.sqrt(spacing / np.maximum(extent, 1)) * suppression
    # States outside the basis cause the mixing, and are visible at the first times of the lower levels.
    mass_drop = np.log(levels[0] / levels[1] * levels[3] / levels[2])[: len(energies) // 2 + 1]
    return shift * np.fmin(np.sqrt(np.mean(mass_drop**2)) / (CONTAMINATION_THRESHOLD * np.ptp(energies)), 1)


@np.errstate(all="ignore")
def compute_rotation(samples: Floats, times: Floats) -> Rotation | None:
    """Return the rotation for `samples`, shape (samples, times, upper triangle), or None without a clear signal."""
    count, operators = len(samples), int((2 * samples.shape[2]) ** 0.5)
    subset, triangle = samples[:: -(-count // MAX_ERROR_SAMPLES)], samples.mean(axis=0)
    sign = np.sign(triangle[np.argmax(np.abs(triangle[:, 0])), 0])
    triangle = sign * triangle
    mean = _unpack_triangle(triangle, operators)
    size = np.abs(np.einsum("tii->ti", mean))
    size = np.sum(size / size.max(axis=0), axis=1)
    source = int(np.argmax(size[: len(size) // 2 + 1]))
    first = source + int(times[source] <= 0 or source > 0)  # Skip the contact terms at the source time.
    end = first + int(np.argmin(size[first:])) + 1 if first < len(size) else 0  # A periodic correlator rises after.
    pair = [first, first + 1]
    if end < first + 4 or (basis := _compute_initial_basis(subset[:, pair], mean[pair], count)) is None:
        return None
    step = 1
    while (step := step + 1 + step // 4) + 1 + step // 3 <= end - first:
        pair = [first + step - 1, first + step + step // 3]
        if (refined := _refine_basis(basis, subset[:, pair], mean[pair], count)) is None:
            break
        basis = refined

    weights = _compute_element_weights(basis)
    levels = triangle[first:end] @ weights
    signal, columns = _compute_significance(subset[:, first:end] @ weights, levels, count), np.arange(basis.shape[1])
    max_extent = 1 + (end - first) * (1 if end == len(size) else 0.5)
    extent = np.minimum(_count_significant_times(signal, PRECISION_THRESHOLD), max_extent).astype(int)
    early, late = extent // 2 - (extent == 2), np.maximum(extent - 1, 1)
    energies = np.nan_to_num(np.log(levels[early, columns] / levels[late, columns]) / (late - early), nan=np.inf)
    if not len(order := np.argsort(energies)[: np.isfinite(energies).sum()]):
        return None
    energies = energies[order]
    signal_extent = _count_significant_times(signal, SIGNAL_THRESHOLD)[order]
    shift = _estimate_mixing_error(energies, levels[:, order], signal_extent)
    index = np.arange(len(times))
    distance = np.minimum(np.abs(index - source), np.abs(2 * (end - 1) - source - index))
    return Rotation(sign * weights[:, order], energies, -shift[:, None] * distance)
