"""Detect constants and other terms that decay more slowly than the plateau's state and dominate late times."""

from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from corecalc.analysis.autoconfig import trial_fits
from corecalc.analysis.autoconfig.signals import MIN_SIGNAL_SPAN, MIN_SIGNAL_TIMES, find_signal
from corecalc.analysis.autoconfig.two_point import DEFAULT_MAX_STATES, build_trial_space
from corecalc.data.curve import Curve
from corecalc.data.ensemble import Ensemble, Window
from corecalc.inference.averaging.screening import DECISIVE_DELTA_AIC, MAX_SUPPORTED_DELTA_AIC
from corecalc.inference.estimators.effective_mass import compute_effective_mass
from corecalc.inference.estimators.signal import Signal
from corecalc.inference.fitting.solution import Solution
from corecalc.inference.models.derived import Quantities
from corecalc.inference.models.parameters import Role
from corecalc.runtime.arrays import Ints

# p-values below which a constant is tested. A periodic lattice produces positive (thermal) constants, so weak evidence
# suffices for those. Others come only from a vacuum term or a solver's precision floor, and are rarely small.
THERMAL_P_THRESHOLD, NONTHERMAL_P_THRESHOLD = 0.06, 2e-4
MIN_DECAY_EFOLDS = 0.3  # a term that decays less over the usable times is indistinguishable from a constant
MASKED_ENERGY_RATIO = 1.25  # a constant masks the plateau if the trial's energy / the plateau's reaches this
MIN_AIC_GAIN = 1  # a smaller gain is common for a dense spectrum without a constant, and rare with a constant
AIC_PER_PARAMETER = 2  # what a constant gains over a light state only by having no energy parameter
WEAK_AMPLITUDE_PULL = 2  # in prior widths below the plateau's amplitude: under 1/7 of the correlator there
SECOND_DROP_SIGNIFICANCE, SECOND_DROP_SLOPE_RATIO = 5, 2  # m_eff drops again if slope > ratio × earlier slope + 5 sdev
BIAS_TOLERANCE = 0.3  # in sdev of the effective mass; a smaller bias does not affect fits


class TrialFit(NamedTuple):
    """A fit of one channel."""

    energy: float
    sdev: float
    constant_pull: float  # constant / its sdev, or 0 without a constant
    is_acceptable: bool  # Q is acceptable, and the lowest state is the plateau's
    aic: float
    columns: Ints


class ConstantEvidence(Enum):
    """The strength of the evidence that a channel has a constant."""

    NONE = auto()
    WEAK = auto()
    STRONG = auto()
    AMBIGUOUS = auto()  # a light ground state describes the data as well as a constant plus a heavier state


def _summarize_trial(fit: Solution) -> TrialFit:
    parameters = fit.problem.parameters
    estimate, i = fit.compute_estimate(Quantities(parameters)), parameters.index[fit.problem.model.primary]
    pulls = [estimate.mean[a] / estimate.sdev[a] for p, a in parameters.index.items() if p.role is Role.COEFFICIENT]
    ground = parameters.amplitude_indices[0]
    is_weak = np.any((parameters.centre - fit.x[0])[ground] > WEAK_AMPLITUDE_PULL * parameters.width[ground])
    is_acceptable = bool(fit.Q[0] > trial_fits.MIN_TRIAL_Q and not is_weak)
    aic, columns = trial_fits.compute_aic(fit), fit.problem.points.columns
    return TrialFit(float(estimate.mean[i]), float(estimate.sdev[i]), float(sum(pulls)), is_acceptable, aic, columns)


def _get_trimmed_window(signal: Signal) -> Window:
    return signal.tmin + (signal.tmax - signal.tmin) // 6, signal.tmax


def fit_largest_trial(ensemble: Ensemble, signal: Signal, constant: bool) -> TrialFit | None:
    """Fit the one channel of `ensemble` with surplus states, so that the error is not underestimated."""
    if not signal.decays:
        return None
    fit = trial_fits.fit_largest_model(build_trial_space(ensemble, constant, signal), _get_trimmed_window(signal))
    return _summarize_trial(fit) if fit else None


def fit_constant_trial(ensemble: Ensemble, signal: Signal) -> TrialFit | None:
    """Fit the one channel of `ensemble` with a constant and no surplus state, which could mimic the constant.

    The first times of `signal` constrain the excited states, and are excluded only if they cannot be fitted.
    """
    space, fit = build_trial_space(ensemble, True, signal), None
    for window in ((signal.tmin, signal.tmax), _get_trimmed_window(signal)) if signal.decays else ():
        fit = trial_fits.fit_min_aic_model(space, trial_fits.select_window_columns(space, window), DEFAULT_MAX_STATES)
        if fit is None or fit.Q[0] > trial_fits.MIN_TRIAL_Q:
            break
    return _summarize_trial(fit) if fit else None


def _fit_null_model(ensemble: Ensemble, signal: Signal, columns: Ints) -> TrialFit | None:
    """Return the best fit to `columns` without a constant, if it is acceptable. One extra state is allowed."""
    if not signal.decays:
        return None
    fit = trial_fits.fit_min_aic_model(build_trial_space(ensemble, False, signal), columns, DEFAULT_MAX_STATES + 1)
    if fit is None or not (trial := _summarize_trial(fit)).is_acceptable:
        return None
    return trial if trial.energy * ensemble.step * (signal.tmax - signal.tmin) > MIN_DECAY_EFOLDS else None


def classify_constant_term(
    ensemble: Ensemble, trial: TrialFit, oscillates: bool | None, trial_count: int
) -> tuple[ConstantEvidence, TrialFit | None]:
    """Return the evidence for the constant of `trial`, one of `trial_count` channels tested, and the null fit."""
    thermal = bool(ensemble.periods[0]) and trial.constant_pull > 0
    strong_threshold = -ndtri(NONTHERMAL_P_THRESHOLD / trial_count)
    strong = (thermal or trial.is_acceptable) and abs(trial.constant_pull) > strong_threshold
    if not (strong or (thermal and trial.constant_pull > -ndtri(THERMAL_P_THRESHOLD / trial_count))):
        return ConstantEvidence.NONE, None
    signal = find_signal(ensemble.get_curve(0), oscillates)
    null_fit = _fit_null_model(ensemble, signal, trial.columns)
    gain, evidence = null_fit.aic - trial.aic if null_fit else np.inf, ConstantEvidence.NONE
    if trial.energy * ensemble.step < MASKED_ENERGY_RATIO * signal.energy:
        # Both models have the plateau's ground state, so the average can include both.
        if strong and gain > MAX_SUPPORTED_DELTA_AIC:
            evidence = ConstantEvidence.STRONG
        elif thermal and gain > MIN_AIC_GAIN:
            evidence = ConstantEvidence.WEAK
    elif strong and gain > (AIC_PER_PARAMETER if thermal else MAX_SUPPORTED_DELTA_AIC):
        evidence = ConstantEvidence.STRONG if gain > DECISIVE_DELTA_AIC else ConstantEvidence.AMBIGUOUS
    return evidence, null_fit


def truncate_before_slow_term(curve: Curve, signal: Signal) -> Signal | None:
    """Return `signal` truncated where a weak, slower term starts to bias `curve`, or None if it biases all times.

    The slope of an effective mass is minus the variance of the contributing energies. It vanishes on a plateau, and
    grows again only where another term dominates. That growth is extrapolated back until it is below the errors.
    """
    curve = curve.select_times((curve.times >= signal.tmin) & (curve.times <= signal.tmax))
    if len(curve.times) < 2 * MIN_SIGNAL_TIMES or signal.oscillation or np.ptp(np.diff(curve.times)):
        return signal
    step = len(curve.times) // (2 * MIN_SIGNAL_TIMES)
    mass = compute_effective_mass(curve, step)
    drop, variance = mass.mass[:-step] - mass.mass[step:], mass.sdev**2
    noise = np.sqrt(np.abs(variance[:-step] + variance[step:] - 2 * np.diag(mass.covariance, step)))
    min_drop = np.fmin.accumulate(np.maximum(drop, 0) + noise)
    # Once an initial drop has levelled off, any increase of the slope counts.
    threshold = min_drop * np.where(drop[0] > SECOND_DROP_SLOPE_RATIO * min_drop, 1, SECOND_DROP_SLOPE_RATIO)
    steep = np.flatnonzero(drop > threshold + SECOND_DROP_SIGNIFICANCE * noise)
    if not len(steep) or (peak := steep[np.argmax(drop[steep])]) < len(drop) // 2:
        return signal  # an early drop is an excited state that dominates the ground state
    onset = steep[0]
    while drop[onset - 1] > max(threshold[onset - 1], SECOND_DROP_SIGNIFICANCE / 2 * noise[onset - 1]):
        onset -= 1
    times = mass.time
    rate = np.log(drop[peak] / drop[onset]) / (times[peak] - times[onset]) if peak > onset else signal.energy
    rate = max(rate, 1 / (times[-1] - times[0]))
    bias = drop[onset] / np.expm1(rate * (times[step] - times[0])) * np.exp(rate * (times - times[onset]))
    unbiased = times[: int(np.argmax(np.append(bias > BIAS_TOLERANCE * mass.sdev, True)))]
    return replace(signal, tmax=unbiased[-1] + step, end_reason="slower") if len(unbiased) > MIN_SIGNAL_SPAN else None
