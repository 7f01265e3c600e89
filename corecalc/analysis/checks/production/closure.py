"""The closure test: simulate ensembles from the fit, analyse each, and count how often the truth is covered."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from corecalc.analysis.checks.production.check import Check, select_status
from corecalc.data.autocorrelation import Binning
from corecalc.data.curve import Curve
from corecalc.data.ensemble import Ensemble
from corecalc.errors import Fix
from corecalc.inference.averaging.average import Average, WeightedScan
from corecalc.inference.averaging.scan import run_scan
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.problem import Problem
from corecalc.inference.fitting.solution import solve_windows
from corecalc.inference.models.derived import DerivedFormulas
from corecalc.runtime.arrays import Floats
from corecalc.runtime.random_streams import Stream, create_rng
from corecalc.runtime.threads import map_parallel

MAX_MOCK_SAMPLES = 1000  # beyond this the covariance is effectively exact, and more samples only cost time
MAX_SCAN_COST = 2e6  # model count × fit cost; above it only the top fit is repeated
BATCH_SIZE = 20  # ensembles between snapshots


@dataclass(frozen=True, eq=False)
class Closure:
    pulls: Floats  # (result − truth)/sdev of the headline, for each simulated ensemble
    averaged: bool  # whether the whole model average was repeated, or only the fit

    def compute_coverage(self, sdevs: float) -> float:
        return float(np.mean(np.abs(self.pulls) < sdevs))

    @property
    def bias(self) -> float:
        return float(np.median(self.pulls))

    def to_dict(self) -> dict[str, object]:
        coverage = {"coverage_68": self.compute_coverage(1), "coverage_95": self.compute_coverage(1.96)}
        return {"mocks": len(self.pulls), "averaged": self.averaged, "bias": self.bias, **coverage}

    def to_check(self, covariance: str = "auto") -> Check:
        """Return the check. `covariance` is the current setting, so that the hint does not suggest it again."""
        coverage_68, coverage_95 = self.compute_coverage(1), self.compute_coverage(1.96)
        noise = 1 / math.sqrt(len(self.pulls))
        summary = (
            f"In {len(self.pulls)} simulated ensembles the {'average' if self.averaged else 'fit'} covers the truth in "
            f"{coverage_68:.0%} at 1σ and {coverage_95:.0%} at 1.96σ, with a bias of {self.bias:+.2f}σ."
        )
        status = select_status(
            warn=coverage_68 < 0.68 - noise or coverage_95 < 0.95 - 0.6 * noise or abs(self.bias) > 0.5,
            fail=coverage_68 < 0.6 - 1.4 * noise or coverage_95 < 0.88 - noise,
        )
        hint = "The errors are too small or the result is biased. Look at the priors"
        is_fixed = covariance in ("sample", "diagonal")
        ending = t", and set {Fix('data.covariance', 'auto')}." if is_fixed else " and the model."
        return Check("closure", status, coverage_68, summary, t"{hint}{ending}", {"pulls": self.pulls})


def _simulate_ensemble(ensemble: Ensemble, truth: Floats, rng: np.random.Generator) -> Ensemble:
    """Return a Gaussian mock of `ensemble` around `truth`, with the same covariance and effective sample count."""
    for shifts in ensemble.external_errors.values():
        truth = truth + rng.standard_normal(len(shifts)) @ shifts
    if ensemble.samples is None:
        return replace(ensemble, mean=truth + ensemble.covariance_sqrt @ rng.standard_normal(len(truth)))
    count = min(round(ensemble.effective_samples), MAX_MOCK_SAMPLES)
    samples = truth + math.sqrt(count) * rng.standard_normal((count, len(truth))) @ ensemble.covariance_sqrt.T
    curve = Curve.from_samples(ensemble.time, samples)
    scatter = curve.covariance * ((count - 1) / ensemble.estimator.compute_divisor(count, 1))
    independent = replace(ensemble, effective_samples=count, binning=Binning(1, 1.0), gamma_method=False)
    return replace(independent, mean=curve.mean, covariance=scatter, samples=samples)


def run_closure_test(fit: Fit) -> Iterator[Closure]:
    model, points, settings = fit.problem.model, fit.problem.points, fit.analysis
    all_points = points.with_columns(np.arange(len(points.ensemble.mean)))
    truth = np.empty(len(all_points))
    truth[all_points.columns] = Problem.from_model(model, all_points).evaluate_model(fit.x)[0][0]
    scan = fit.average.mixture.scan if isinstance(fit.average, Average) else None
    scan = scan if scan and len(scan.orders) * fit.problem.cost < MAX_SCAN_COST else None

    def compute_mock_pull(mock_index: int) -> float:
        mock = _simulate_ensemble(points.ensemble, truth, create_rng(settings.seed, Stream.CHECKS, 1, mock_index))
        if scan:
            space, spare = replace(scan.space, ensemble=mock), scan.space.ranges.spare or 0
            mock_scan = run_scan(space, space.models, space.windows, spare, DerivedFormulas(), settings.seed)
            estimate = WeightedScan.from_scan(mock_scan, settings.average).estimate
            i = mock_scan.names.index(fit.headline)
        else:
            problem, i = Problem.from_model(model, replace(points, ensemble=mock)), fit.names.index(fit.headline)
            solution = solve_windows(problem, fit.solution.x_unscaled, fit.solution.point_counts)
            estimate = solution.compute_estimate(fit.quantities)
        return ((estimate.mean[..., i] - fit.value(fit.headline)[0]) / estimate.sdev[..., i]).item()

    pulls: list[float] = []
    while len(pulls) < (total := settings.check.mocks):
        pulls += map_parallel(compute_mock_pull, range(len(pulls), min(len(pulls) + BATCH_SIZE, total)))
        yield Closure(np.array(pulls), scan is not None)
