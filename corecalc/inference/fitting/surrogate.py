"""A reduced problem on a few points, which approximates the full χ² wherever the parameters are likely to be.

Over that region the model varies in barely more directions than it has parameters. Its values at that many points
therefore predict all the others, and χ² can be written in terms of them alone. Engines search on the surrogate, but
base every decision on all the points, so its approximation error affects no result.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr, solve_triangular

from corecalc.inference.fitting.problem import Problem
from corecalc.inference.kernels.algebra import BLOCK_SIZE
from corecalc.runtime.arrays import Floats

MIN_DRAWS_PER_POINT = 4  # with fewer, the surrogate overfits its training draws
MAX_TRAINING_DRAWS = 1024
MAX_POINT_FRACTION = 0.85  # a surrogate with more of the points does not repay the final evaluation on all of them


@dataclass(frozen=True, eq=False)
class SurrogateProblem:
    problem: Problem  # on the subset of points, with a separate whitening matrix
    offset: Floats
    projection: Floats

    def project_data(self, data: Floats) -> Floats:
        """Map `data` (..., all points) to the surrogate's data (..., subset of points)."""
        return self.offset + data @ self.projection


def build_surrogate(problem: Problem, draws: Floats, tolerance: float) -> SurrogateProblem | None:
    """Train a surrogate on `draws` (n, k) of x that span the region. Return None if it needs nearly all points.

    `tolerance` bounds the root-mean-square truncation error, in sdev.
    """
    points, draws = problem.points, draws[:: -(-len(draws) // MAX_TRAINING_DRAWS)]
    max_points = min(MAX_POINT_FRACTION * len(points), len(draws) / MIN_DRAWS_PER_POINT)
    if not np.isfinite(models := problem.evaluate_model(draws)[0]).all():
        return None
    whitening, sdev = points.covariance.whitening_matrix, np.sqrt(np.diag(points.covariance.regulated_matrix))
    centre = models.mean(axis=0)
    # Each pivot is the point that those before it predict worst.
    triangle, order = qr((models - centre) / sdev, mode="r", pivoting=True)
    effects = triangle[: len(points)] @ (whitening * sdev)[:, order].T
    truncation = np.cumsum(np.sum(effects**2, axis=1)[::-1]) / len(draws)
    count = -(-np.count_nonzero(truncation > tolerance**2) // BLOCK_SIZE) * BLOCK_SIZE
    if not 0 < count <= max_points or not np.abs(np.diag(triangle)[:count]).min() > 1e-12 * abs(triangle[0, 0]):
        return None
    pivots = order[:count]
    residual_map = (solve_triangular(triangle[:count, :count], effects[:count]).T / sdev[pivots])[:, np.argsort(pivots)]
    pivots = np.sort(pivots)
    basis, upper = np.linalg.qr(residual_map[:, ::-1])
    projection = solve_triangular(upper, basis.T @ whitening)[::-1].T
    subset = points.with_columns(points.columns[pivots])
    reduced = Problem(problem.model, subset, problem.parameters, problem.model.build_terms(subset), upper[::-1, ::-1])
    return SurrogateProblem(reduced, centre[pivots] - centre @ projection, projection)
