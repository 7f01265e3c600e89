"""Run every check."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from corecalc.analysis.checks.lanczos import Lanczos
from corecalc.analysis.checks.production import inputs, lanczos_agreement, quality, stability
from corecalc.analysis.checks.production.check import Check
from corecalc.analysis.checks.production.closure import Closure, run_closure_test
from corecalc.analysis.checks.production.forecast import Forecast, forecast_error
from corecalc.inference.fitting.bootstrap import Bootstrap
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.result import Result
from corecalc.inference.fitting.run import Run
from corecalc.inference.fitting.sampler import Chains
from corecalc.inference.fitting.solution import Gaussian

QUICK_CHECKS = (
    quality.check_fit_quality,
    quality.check_noisy_fit_quality,
    quality.check_residuals,
    stability.check_window_stability,
    stability.check_size_stability,
    stability.check_term_stability,
    stability.check_split_half_agreement,
    inputs.check_samples,
    inputs.check_autocorrelation,
    inputs.check_covariance,
    inputs.check_prior_conflict,
    inputs.check_prior_dominance,
)

# In report order, so that a page can lay out the checks before they have run.
CHECK_NAMES = (
    "fit quality",
    "fit quality with noise",
    "residuals",
    "stability in window",
    "stability in states",
    "stability in terms",
    "agreement of halves",
    "samples",
    "autocorrelation",
    "covariance",
    "prior conflict",
    "prior dominance",
    lanczos_agreement.CHECK_NAME,
    "agreement of methods",
    "closure",
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report(Result):
    """The checks of one fit: a Result, whose parameters are that fit's.

    Attributes:
        checks: Each with a `name`, a `status` of pass, warn or fail, and a `message`.
        passed: Whether none failed.
        closure: The coverage on ensembles simulated from the fit.
        forecast: The error with more configurations, if their number is known.
    """

    fit_estimate: Gaussian
    checks: tuple[Check, ...]
    closure: Closure | None
    forecast: Forecast | None
    progress: float
    progress_message: str = ""  # what the next check is waiting for

    @property
    def estimate(self) -> Gaussian:
        return self.fit_estimate

    @property
    def passed(self) -> bool:
        return all(check.status != "fail" for check in self.checks)

    def _get_summary_fields(self) -> dict[str, Any]:
        checks = [{"name": c.name, "status": c.status, "message": c.message, "value": c.value} for c in self.checks]
        return {
            "checks": checks,
            "closure": self.closure and self.closure.to_dict(),
            "forecast": self.forecast and self.forecast.to_dict(),
        }


def run_checks(
    fit: Fit, chains: Run[Chains], replicas: Run[Bootstrap] | None, get_lanczos: Callable[[], Lanczos]
) -> Iterator[Report]:
    forecast, checks = forecast_error(fit), list[Check]()

    def build_report(progress: float, message: str = "", closure: Closure | None = None) -> Report:
        return Report(
            **fit.get_base_fields(),
            fit_estimate=fit.estimate,
            checks=tuple(checks),
            closure=closure,
            forecast=forecast,
            progress=progress,
            progress_message=message,
        )

    for check in QUICK_CHECKS:
        checks.append(check(fit))
        message = "Waiting for the engines." if check is QUICK_CHECKS[-1] else ""
        yield build_report(0.2 * len(checks) / len(QUICK_CHECKS), message)
    checks.append(lanczos_agreement.check_lanczos_agreement(fit, get_lanczos))
    for bootstrap in replicas or ():
        message = f"Waiting for the bootstrap: {bootstrap.replicas:,} replicas so far."
        yield build_report(0.2 + 0.1 * bootstrap.progress, message)
    for partial_chains in chains:
        message = f"Waiting for Metropolis to converge: {partial_chains.steps:,} steps so far."
        yield build_report(0.3 + 0.2 * partial_chains.progress, message)
    final_chains, final_replicas = chains.get_result(), replicas.get_result() if replicas else None
    checks.append(stability.check_method_agreement(fit, final_chains, final_replicas))
    for closure in run_closure_test(fit):
        fraction = len(closure.pulls) / fit.analysis.check.mocks
        checks += [closure.to_check(fit.analysis.data.covariance)] if fraction == 1 else []
        message = f"Waiting for the closure test: {len(closure.pulls)} mock ensembles so far."
        yield build_report(0.5 + 0.5 * fraction, message, closure)
