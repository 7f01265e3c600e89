"""Compare the Gaussian approximation with bootstrap and Monte Carlo draws."""

from typing import NamedTuple

import numpy as np

from corecalc.errors import Fix, Message, format_message, join_messages
from corecalc.inference.fitting.bootstrap import Bootstrap
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.result import Draws

AGREEMENT_TOLERANCE = 0.2  # relative for an error, and in sdev for a median
TAIL_RATIO_THRESHOLD = 1.3  # for the distance of a 2.5% quantile from the median, relative to the Gaussian's
MIN_REPLICAS = 200  # with fewer, the noise of a width or a 2.5% quantile exceeds a third of the tolerance


class MethodComparison(NamedTuple):
    agree: bool
    message: Message
    ratio: float  # the draws' 68% half-width / Gaussian sdev, for the method that differs most
    shift: float  # the largest deviation of a median from the fit, in sdev

    @property
    def text(self) -> str:
        return format_message(self.message)


def _get_exclusion_reason(fit: Fit, draws: Draws, name: str) -> Message:
    """Return why `draws` cannot test the Gaussian error of `name`, or "" if they can."""
    if not isinstance(draws, Bootstrap):
        return ""
    if len(draws.values) < MIN_REPLICAS:
        fix = Fix("bootstrap.replicas", 1000)
        return t"The bootstrap is excluded: {len(draws.values)} replicas are too few. Set {fix} or more."
    if not draws.analysis.bootstrap.priors and draws.median(name)[1] * (1 + AGREEMENT_TOLERANCE) < fit.value(name)[1]:
        return t"The bootstrap is too narrow, as it holds the priors fixed. Set {Fix('bootstrap.priors', True)}."
    return ""


def compare_methods(fit: Fit, methods: dict[str, Draws], name: str, is_subset: bool = False) -> MethodComparison:
    """Compare `name` in `fit` with `methods`, the finished runs by label. `is_subset` means that some are missing."""
    reasons = {label: _get_exclusion_reason(fit, draws, name) for label, draws in methods.items()}
    exclusions = {label: reason for label, reason in reasons.items() if reason}
    valid = {label: draws for label, draws in methods.items() if label not in exclusions}
    if exclusions and not valid:
        return MethodComparison(False, join_messages(exclusions.values()), np.nan, np.nan)
    comparison = _compare_quantiles(fit, valid, name, "the other methods" if exclusions or is_subset else "the methods")
    return comparison._replace(message=join_messages([comparison.message, *exclusions.values()]))


def _compare_quantiles(fit: Fit, methods: dict[str, Draws], name: str, subject: str) -> MethodComparison:
    mean, sdev = fit.value(name)
    rows = np.array([draws.quantiles[draws.names.index(name)] for draws in methods.values()])
    if not methods or not (sdev > 0 and np.isfinite(rows).all()):
        message = f"Nothing to compare: {name} is constant, or undefined in some draws."
        return MethodComparison(False, message, np.nan, np.nan)
    lowest, low, median, high, highest = (rows.T - mean) / sdev
    widths, labels = (high - low) / 2, list(methods)
    worst, furthest = int(np.argmax(np.abs(np.log(widths + 1e-300)))), int(np.argmax(np.abs(median)))
    ratio, issues = float(widths[worst]), []
    if ratio > 1 + AGREEMENT_TOLERANCE:
        issues.append(f"the Gaussian error is too small: {labels[worst]} gives {ratio:.1f} times as much")
    elif ratio < 1 / (1 + AGREEMENT_TOLERANCE):
        issues.append(f"the Gaussian error is too large: {labels[worst]} gives {ratio:.0%} of it")
    for side, tail in (("low", median - lowest), ("high", highest - median)):
        longest = int(np.argmax(tail))
        if tail[longest] > 1.96 * TAIL_RATIO_THRESHOLD * max(1, widths[longest] / (1 + AGREEMENT_TOLERANCE)):
            detail = f"2.5% of {labels[longest]} lies beyond {tail[longest]:.1f}σ"
            issues.append(f"the Gaussian misses a {side} tail: {detail}")
    if abs(median[furthest]) > 2 * AGREEMENT_TOLERANCE:
        issues.append(f"the median of {labels[furthest]} is {abs(median[furthest]):.1f}σ off the fit")
    text = "; ".join(issues) or f"{subject} agree: errors within {max(abs(ratio - 1), 0.01):.0%}"
    return MethodComparison(not issues, text[0].upper() + text[1:] + ".", ratio, float(median[furthest]))
