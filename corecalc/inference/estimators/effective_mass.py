"""The effective mass of one correlator."""

from typing import NamedTuple

import numpy as np

from corecalc.data.curve import Curve
from corecalc.runtime.arrays import Floats

NEWTON_STEPS = 14  # enough for the lightest masses, which converge slowest, to reach machine precision


class EffectiveMass(NamedTuple):
    """An effective mass between `time` and `later_time`. NaN where it is undefined."""

    time: Floats
    later_time: Floats
    mass: Floats
    covariance: Floats

    @property
    def sdev(self) -> Floats:
        return np.where(np.isnan(self.mass), np.nan, np.sqrt(np.abs(np.diag(self.covariance))))

    def with_time_step(self, step: float) -> EffectiveMass:
        """Return the mass in units in which one time slice has length `step`."""
        return self._replace(mass=self.mass / step, covariance=self.covariance / step**2)

    def average_adjacent(self) -> EffectiveMass:
        """Return the means of adjacent points, which cancel a residual oscillation."""
        rows = (self.covariance[:-1] + self.covariance[1:]) / 2
        mass = (self.mass[:-1] + self.mass[1:]) / 2
        return EffectiveMass(self.time[:-1], self.later_time[1:], mass, (rows[:, :-1] + rows[:, 1:]) / 2)


def solve_mass_ratio(ratio: Floats, time: Floats, later: Floats, period: int) -> tuple[Floats, Floats]:
    """Return the E of a single state with C(`time`)/C(`later`) = `ratio`, and d log(ratio)/dE."""
    step = later - time
    with np.errstate(all="ignore"):
        target = np.log(ratio)
        if not period:
            return target / step, step + 0 * target
        u, v, sign = abs(period) / 2 - time, abs(period) / 2 - later, np.sign(period)
        # log(ratio) is convex in E, so Newton's method converges monotonically from this upper bound.
        mass = (target + np.log(2)) / step
        for _ in range(NEWTON_STEPS):
            near, far = sign * np.exp(-2 * mass * u), sign * np.exp(-2 * mass * v)
            slope = u * (1 - near) / (1 + near) - v * (1 - far) / (1 + far)
            residual = mass * step + np.log((1 + near) / (1 + far)) - target
            mass = mass - residual / slope
        min_target = 0 if period > 0 else np.log(u / v)
        return np.where((target > min_target) & (np.abs(residual) < 1e-6), mass, np.nan), slope


def compute_effective_mass(curve: Curve, step: int = 1) -> EffectiveMass:
    """Return the log, cosh or sinh mass of `curve` from C(t)/C(t + `step`). An even `step` cancels oscillation."""
    time, later = curve.times[:-step], curve.times[step:]
    with np.errstate(all="ignore"):
        mass, slope = solve_mass_ratio(curve.mean[:-step] / curve.mean[step:], time, later, curve.period)
        logs = curve.covariance / curve.mean / curve.mean[:, None]
        logs = logs[:-step] - logs[step:]
        covariance = (logs[:, :-step] - logs[:, step:]) / slope / slope[:, None]
    return EffectiveMass(time, later, np.where(np.isfinite(mass + np.diag(covariance)), mass, np.nan), covariance)
