"""Check the fitted energy against the Lanczos estimate, which has no priors and no window."""

import math
from collections.abc import Callable

from corecalc.analysis.checks.lanczos import Lanczos
from corecalc.analysis.checks.production.check import Check, select_status
from corecalc.errors import InputError
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.result import Result
from corecalc.inference.fitting.variants import FitVariant

CHECK_NAME = "agreement with Lanczos"
PULL_THRESHOLDS = (2, 3)  # to warn and to fail, in sdev of the difference; valid data scatter by less than 1


def format_lanczos_comparison(lanczos: Lanczos, result: Result, label: str) -> str:
    name, pull, correlation = lanczos.compare_with(result)
    difference = f"{pull:.1f}σ from {label}, allowing for their correlation of {correlation:.1f}"
    return f"Lanczos gives {name} = {lanczos.text()}: {difference}. {lanczos.convergence_message}".strip()


def check_lanczos_agreement(fit: Fit, get_lanczos: Callable[[], Lanczos]) -> Check:
    """Compare Lanczos with the quoted result: the average of `fit`, or `fit` itself if the user fixed its window."""
    if not any(parameter.is_energy for parameter in fit.listed):
        return Check(CHECK_NAME, "pass", 0, "This model has no energy to compare.", "")
    try:
        lanczos = get_lanczos()
    except InputError as error:
        return Check(CHECK_NAME, "warn", math.nan, "Not tested.", error.diagnostic)
    label, result = ("the average", fit.average) if fit.average else ("this fit", fit)
    name, pull, _ = lanczos.compare_with(result)
    hint = "Look at the prior of the energy, and at the steps on the Stability page."
    fits = [FitVariant(label, *result.value(name), math.nan), FitVariant("Lanczos", *lanczos.value(), math.nan)]
    status = select_status(warn=pull > PULL_THRESHOLDS[0] or not lanczos.converged, fail=pull > PULL_THRESHOLDS[1])
    hint = hint if pull > PULL_THRESHOLDS[0] else "The comparison is inconclusive."
    summary = format_lanczos_comparison(lanczos, result, label)
    return Check(CHECK_NAME, status, pull, summary, hint, {"fits": fits, "of": name})
