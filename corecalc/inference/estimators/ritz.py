"""Ritz values: the energies that m steps of the Lanczos algorithm find in a correlator, or in a matrix of them."""

from dataclasses import dataclass

import numpy as np

from corecalc.data.curve import compute_decay
from corecalc.runtime.arrays import Floats, Ints

PENCIL_REGULARIZATION = 1e-13  # added to the diagonal, so noiseless data with fewer states than steps are solvable


@dataclass(frozen=True, eq=False)
class RitzSolver:
    """The Lanczos solver for correlator values (..., times, operators, operators) that start at t = 0."""

    tmin: int
    stride: int  # time slices per step of the transfer matrix
    period: int
    diagonal_scale: Floats  # (times, operators): the magnitude of each diagonal element, which scales the pencil
    min_fraction: float  # a state that contributes less than this to every diagonal element at `tmin` is spurious

    def _build_pencil(self, values: Floats, steps: int) -> tuple[Floats, Floats, int]:
        """Return H₀ and H₁ for `steps` steps, and the time at which their first row weights the states.

        With a period, the operator is the mean of a forward and a backward step. A state and its backward image then
        share the eigenvalue cosh E, and count as one.
        """
        row, column = np.indices((steps, steps))
        start = self.tmin + self.stride * steps * bool(self.period)

        def gather_blocks(offset: Ints) -> Floats:
            blocks = values[:, start + self.stride * offset].swapaxes(2, 3)
            return blocks.reshape(len(values), steps * values.shape[-1], -1)

        if not self.period:
            return gather_blocks(row + column), gather_blocks(row + column + 1), start
        shifted = sum(gather_blocks(row + side * column + step) for side in (1, -1) for step in (1, -1))
        return (gather_blocks(row + column) + gather_blocks(row - column)) / 2, np.asarray(shifted) / 4, start

    @np.errstate(all="ignore")
    def find_ground_energy(self, values: Floats, steps: int) -> Floats:
        """Return the lowest non-spurious energy for each row of `values`, or NaN if there is none."""
        h0, h1, start = self._build_pencil(values, steps)
        size, operators = h0.shape[-1], values.shape[-1]
        rows = np.abs(h0).max(axis=2, keepdims=True) + 1e-300
        scaled = h0 / rows
        columns = np.abs(scaled).max(axis=1, keepdims=True) + 1e-300
        transfer = np.linalg.solve(scaled / columns + PENCIL_REGULARIZATION * np.eye(size), h1 / rows / columns)
        eigenvalues, vectors = np.linalg.eig(transfer)
        left = (h0 / columns)[:, :operators] @ vectors
        right = np.linalg.solve(vectors, np.eye(size, operators) * columns.swapaxes(1, 2))
        residues = (left * right.swapaxes(1, 2)).real
        energies = (np.arccosh(eigenvalues.real) if self.period else -np.log(eigenvalues.real)) / self.stride
        at_tmin, at_start = (compute_decay(energies, np.array(t), self.period) for t in (self.tmin, start))
        fractions = np.max(residues / self.diagonal_scale[self.tmin, :, None], axis=1) * (at_tmin / at_start)
        physical = (eigenvalues.imag == 0) & (energies > 0) & (fractions > self.min_fraction)
        lowest = np.min(energies, axis=1, where=physical, initial=np.inf)
        return np.where(physical.any(axis=1), lowest, np.nan)
