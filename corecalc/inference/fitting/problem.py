"""One model on one set of points, which is the input of every engine."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from corecalc.data.ensemble import Points
from corecalc.inference.kernels.algebra import BLOCK_SIZE
from corecalc.inference.kernels.lanes import LANE_COUNT
from corecalc.inference.kernels.least_squares import FitQueue, Minima, minimise_queue
from corecalc.inference.kernels.terms import POINT, Terms, evaluate_terms
from corecalc.inference.models.model import Model
from corecalc.inference.models.parameters import Parameters
from corecalc.runtime import threads
from corecalc.runtime.arrays import Floats, Ints

CHI2_TOLERANCE = 1e-7  # locates a minimum to about 0.0003 sdev
MAX_STEPS = 1000  # far more than any convergent fit needs
MIN_PARALLEL_COST = 2e7  # below this, dispatching to other threads takes longer than the work


def _pad_whitening(whitening: Floats) -> Floats:
    """Pad `whitening` with zeros to a multiple of `BLOCK_SIZE`, as the kernels require."""
    size = -(-len(whitening) // BLOCK_SIZE) * BLOCK_SIZE
    padded = np.zeros((size, size))
    padded[: len(whitening), : len(whitening)] = whitening
    return padded


def _copy_as_rows(array: Floats) -> Floats:
    """Copy `array` to a writable 2-D C array. numba would recompile for another layout, or for a read-only array."""
    return np.array(array, dtype=float, order="C", ndmin=2)


class PointOrdering(NamedTuple):
    """A permutation of the points for the kernels, with the matching terms and whitening matrix."""

    order: Ints | slice
    terms: Terms
    whitening: Floats


@dataclass(frozen=True, eq=False)
class Problem:
    model: Model
    points: Points
    parameters: Parameters  # those of the model, possibly with other priors
    terms: Terms
    whitening_override: Floats | None = None  # a lower triangular matrix that replaces the points' whitening matrix

    @classmethod
    def from_model(cls, model: Model, points: Points) -> Problem:
        return cls(model, points, model.parameters, model.build_terms(points))

    def with_full_channel(self, channel: int) -> Problem:
        """Return the problem at every time of `channel`, latest first, for plotting."""
        columns = np.flatnonzero(self.points.ensemble.channel == channel)
        return Problem.from_model(self.model, self.points.with_columns(columns))

    @cached_property
    def whitening_matrix(self) -> Floats:
        override = self.whitening_override
        return _pad_whitening(self.points.covariance.whitening_matrix if override is None else override)

    @cached_property
    def sparse_ordering(self) -> PointOrdering:
        """The ordering with three-point functions last, since kernels skip the points before a parameter's first."""
        if not len(self.terms.insertion_table):
            return PointOrdering(slice(None), self.terms, self.whitening_matrix)
        order = np.argsort(self.points.channel, kind="stable")
        inverse, table, insertions = np.argsort(order), self.terms.table.copy(), self.terms.insertion_table.copy()
        table[:, POINT], insertions[:, POINT] = inverse[table[:, POINT]], inverse[insertions[:, POINT]]
        whitening = np.linalg.qr(self.whitening_matrix[: len(order), order[::-1]])[1][::-1, ::-1]
        terms = self.terms._replace(table=table, insertion_table=insertions)
        return PointOrdering(order, terms, _pad_whitening(whitening))

    @property
    def cost(self) -> int:
        """The approximate multiplication count of one linearisation. Engines size batches by it, not by wall time."""
        k, p = len(self.parameters), len(self.points)
        term_cost = 12 * len(self.terms.table) + 24 * len(self.terms.insertion_table)
        formula_cost = 10 * p * len(self.terms.program.instructions)
        return (k + 3) * p * (p + k) // 2 + term_cost + formula_cost + 1000

    def evaluate_model(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the model (n, points) and its Jacobian (n, k, points) at each row of `x`."""
        return evaluate_terms(self.terms, _copy_as_rows(x))

    def minimise_chi2(
        self,
        start: Floats,
        *,
        data: Floats | None = None,
        centre: Floats | None = None,
        counts: Ints | None = None,
        factor: float | Floats = 1.0,
        tolerance: float = CHI2_TOLERANCE,
        max_steps: int = MAX_STEPS,
        with_normal: bool = False,
    ) -> Minima:
        """Run one fit from each row of `start`.

        Each fit may have separate `data` and prior `centre`, use only its first `counts` points, and multiply
        their covariance by a separate `factor`.
        """
        start, precision = _copy_as_rows(start), self.parameters.joint_precision
        identity = PointOrdering(slice(None), self.terms, self.whitening_matrix)
        point_order, terms, whitening = self.sparse_ordering if counts is None else identity
        columns = (
            start,
            _copy_as_rows((self.points.mean if data is None else data)[..., point_order]),
            _copy_as_rows(self.parameters.centre if centre is None else centre),
            np.full(len(start), len(self.points) if counts is None else counts, np.int64),
            np.full(len(start), factor**-0.5),
        )
        # A fit's result does not depend on its neighbours in the queue, so any split gives the same numbers.
        parts = min(threads.THREAD_COUNT, len(start) // LANE_COUNT) if not threads.is_in_parallel_region() else 1
        if parts < 2 or len(start) * self.cost * min(max_steps, 20) < MIN_PARALLEL_COST:
            return minimise_queue(terms, whitening, precision, FitQueue(*columns, tolerance, max_steps), with_normal)

        def minimise_part(part: int) -> Minima:
            arrays = (column[part::parts].copy() if len(column) > 1 else column for column in columns)
            queue = FitQueue._make((*arrays, tolerance, max_steps))
            return minimise_queue(terms, whitening, precision, queue, with_normal)

        order = np.argsort(np.argsort(np.arange(len(start)) % parts, kind="stable"))
        joined = (np.concatenate(field) for field in zip(*threads.map_parallel(minimise_part, range(parts))))
        return Minima._make(field[order] if len(field) else field for field in joined)
