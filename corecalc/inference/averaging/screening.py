"""Rules that exclude models of a scan from the average. They calibrate the default average's error."""

from collections.abc import Sequence

import numpy as np

from corecalc.inference.averaging.criteria import compute_ic, compute_weights
from corecalc.inference.averaging.scan import Scan
from corecalc.inference.models.model_space import SPARE_STATE_COUNT
from corecalc.runtime.arrays import Bools, Floats

REASON_MANUAL = "left out by hand"
REASON_LOW_DOF = "too short to be tested"
REASON_UNRESOLVED_STATES = "with excited states that the data do not show"
REASON_TOO_FEW_STATES = "with too few excited states"
REASON_NOISY = "too noisy to test the top model"
REASON_LATE_TMAX = "too near what spoils the last times"
MIN_DOF = 0.5  # below this, χ² tests nothing
DECISIVE_DELTA_AIC = 10  # leaves a model essentially no support (Burnham and Anderson, 2002)
MAX_SUPPORTED_DELTA_AIC = 5  # leaves some support; noise makes a true single state exceed it a few times in 100
MIN_SIGNAL_E_FOLDS = 2  # over fewer, two states with energies a factor of two apart are indistinguishable
TMAX_MARGIN_E_FOLDS = 3.0  # e-folds of the excess χ², counted back from the best tmax
MAX_SDEV_RATIO = 1.5  # a model's energy error over the top model's
MAX_SDEV_RATIO_MORE_STATES = 3.0  # the same limit for a model with more states than the top model
ERROR_INFLATION_THRESHOLD = 2.0  # noisy models are excluded only if they inflate the error by this factor

MIN_SAMPLES = 12  # with fewer, the top model's error is too uncertain to serve as a reference
MIN_ONE_STATE_SAMPLES = 9  # with fewer, one state can fit the four remaining points with any bias in its energy


def _flag_low_dof(scan: Scan, aic: Floats) -> Bools:
    """Flag the models of `scan` with no degrees of freedom, unless extra states keep their errors reliable."""
    states = scan.orders
    return (scan.get_field("nu") < MIN_DOF) & (states < min(states[0] + 2, states[-1]))


def _flag_too_few_states(scan: Scan, aic: Floats) -> Bools:
    """Flag one-state models (and two-state ones if there is no plateau), unless `aic` rules out more states.

    Such a model has the best AIC exactly where its bias has decreased to the size of its error.
    """
    too_few = scan.orders <= 1 + scan.space.lacks_plateau
    return too_few & (np.min(aic[~too_few], initial=np.inf) < aic.min() + DECISIVE_DELTA_AIC)


def _is_single_state(scan: Scan, aic: Floats) -> bool:
    """Return whether `aic` supports one state from the first time, where excited states would be largest."""
    space = scan.space
    if space.ensemble.effective_samples < MIN_ONE_STATE_SAMPLES:
        return False
    full_window = (scan.orders == 1) & (scan.window_bounds[0] <= min(signal.tmin for signal in space.signals))
    long_signal = max(signal.energy * (signal.tmax - signal.tmin) for signal in space.signals) > MIN_SIGNAL_E_FOLDS
    is_supported = np.min(aic[full_window], initial=np.inf) < aic.min() + MAX_SUPPORTED_DELTA_AIC
    return long_signal and not space.lacks_plateau and is_supported


def _flag_unresolved_states(scan: Scan, aic: Floats) -> Bools:
    """Flag multi-state models if `scan` has single-state data, where their priors split the ground state."""
    return (scan.orders > 1) & _is_single_state(scan, aic)


def _flag_late_tmax(scan: Scan, aic: Floats) -> Bools:
    """Flag the windows of `scan` that end near a backward state or a boundary.

    The excess χ² grows exponentially with tmax, and is extrapolated back to where it is negligible.
    """
    tmax = scan.window_bounds[1]
    tmaxs = np.unique(tmax[np.isfinite(aic)])
    best = np.array([aic[tmax == end].min() for end in tmaxs])
    if len(tmaxs) < 2 or best[-1] < best.min() + DECISIVE_DELTA_AIC:
        return np.zeros(len(tmax), bool)
    best_tmax = tmaxs[np.argmin(best)]
    # Use the first decisive excess, since later ones saturate as the preferred models drop their early times.
    onset = np.flatnonzero((tmaxs > best_tmax) & (best > best.min() + DECISIVE_DELTA_AIC))[0]
    rate = np.log(best[onset] - best.min() + tmaxs[onset] - best_tmax) / (tmaxs[onset] - best_tmax)
    return tmax > max(best_tmax - TMAX_MARGIN_E_FOLDS / rate, tmaxs[0])


def _flag_noisy(scan: Scan, aic: Floats) -> Bools:
    """Flag the noisy windows of `scan` if they dominate the variance: errors grow with tmin faster than weights fall.

    Otherwise they are retained to cover the top model's bias, which a matrix or single-state data do not need.
    They are also retained if the range of states allows no extra states, since no other model then shows that bias.
    """
    resolved = len(scan.space.matrix.operators) if scan.space.matrix else 1
    if (allowed := scan.space.ranges.states) and allowed[1] < resolved + SPARE_STATE_COUNT:
        return np.zeros(len(aic), bool)
    energies = [i for i, p in enumerate(scan.parameters) if p.is_energy and not p.tower and p.state < resolved]
    if not (primary := scan.space.largest_model.primary).is_energy:
        energies = [scan.parameters.index(primary)]
    mean, sdev = (np.nan_to_num(part[:, energies]) for part in (scan.estimates.mean, scan.estimates.sdev))
    # A constant widens the error without making a window noisy, so such models are compared with the best of them.
    is_variant = scan.gather_values([bool(solution.problem.model.variant_suffix) for solution in scan.solutions])
    best = np.where(is_variant, np.argmin(np.where(is_variant, aic, np.inf)), np.argmin(aic))
    limit = np.where(scan.orders > scan.orders[best], MAX_SDEV_RATIO_MORE_STATES, MAX_SDEV_RATIO)[:, None] * sdev[best]
    noisy = np.any((sdev > limit) & (limit > 0), axis=1)

    def compute_variance(ic: Floats) -> Floats:
        weights = compute_weights(ic)
        return weights @ (sdev**2 + (mean - weights @ mean) ** 2)

    if resolved == 1 and not _is_single_state(scan, aic):
        screened_variance = compute_variance(np.where(noisy, np.inf, aic))
        noisy &= np.any(compute_variance(aic) > ERROR_INFLATION_THRESHOLD**2 * screened_variance)
    return noisy & (scan.space.ensemble.effective_samples >= MIN_SAMPLES)


def screen_models(scan: Scan, exclude: Sequence[str]) -> np.ndarray:
    """Return each model's exclusion reason in `scan`, or "". The rules use AIC, so all criteria share the models."""
    reasons = np.full(len(scan.orders), "", object)
    if exclude:
        reasons[[candidate.label in exclude for candidate in scan.candidates]] = REASON_MANUAL
    if scan.space.ranges.screen and scan.space.signals:
        aic = compute_ic(scan, "AIC")
        for reason, rule in (
            (REASON_LOW_DOF, _flag_low_dof),
            (REASON_UNRESOLVED_STATES, _flag_unresolved_states),
            (REASON_TOO_FEW_STATES, _flag_too_few_states),
            (REASON_LATE_TMAX, _flag_late_tmax),
            (REASON_NOISY, _flag_noisy),
        ):
            included = reasons == ""
            reasons[included & rule(scan, np.where(included, aic, np.inf))] = reason
    return reasons
