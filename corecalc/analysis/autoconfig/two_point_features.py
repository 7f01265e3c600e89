"""Extract the prior-independent features of two-point functions: signals, slow terms and energy mismatches."""

from itertools import combinations

import numpy as np

from corecalc.analysis.autoconfig import slow_terms
from corecalc.analysis.autoconfig.signals import find_signal, find_signal_with_constant
from corecalc.analysis.autoconfig.slow_terms import ConstantEvidence, TrialFit
from corecalc.analysis.autoconfig.two_point import TwoPointFeatures, get_positive_curve
from corecalc.data.ensemble import Channel, Ensemble
from corecalc.errors import Diagnostic, Fix
from corecalc.runtime import gvars

ENERGY_MISMATCH_THRESHOLD = 5  # in sdev; unreachable for one hadron, as trial errors are conservative and correlated


def _label_operator_groups(channels: tuple[Channel, ...]) -> np.ndarray:
    """Return a group index for each of `channels`. Channels connected by shared operators have the same index."""
    labels = [{channel.source, channel.sink} for channel in channels]
    adjacency = np.array([[bool(a & b) for b in labels] for a in labels])
    return np.argmax(np.linalg.matrix_power(adjacency, len(labels)), axis=1)


def _check_energy_mismatch(channels: tuple[Channel, ...], trials: dict[int, TrialFit | None]) -> Diagnostic | None:
    """Return an error if the energies of `trials` differ between operator groups. One group always shares its states.

    A joint fit would treat the heavier hadron as an excited state of the lighter, and could still have a good Q.
    """
    groups, lowest = _label_operator_groups(channels), dict[int, tuple[str, TrialFit]]()
    for c, trial in sorted(((c, t) for c, t in trials.items() if t), key=lambda pair: pair[1].energy):
        lowest.setdefault(groups[c], (channels[c].key, trial))
    for (light, lower), (heavy, upper) in combinations(lowest.values(), 2):
        if upper.energy - lower.energy > ENERGY_MISMATCH_THRESHOLD * np.hypot(lower.sdev, upper.sdev):
            energies = " and ".join(gvars.format_gvar(trial.energy, trial.sdev) for trial in (lower, upper))
            message = f"{light} and {heavy} do not share their ground state: alone, they give {energies}."
            remedy = "A joint fit would give them one energy, so fit them separately."
            return Diagnostic("energies-disagree", f"{message} {remedy}", setting="correlator.key")
    return None


def _make_slow_term_error(key: str, energy: float) -> Diagnostic:
    message = (
        f"The effective mass of {key} levels off near {energy:.2g} and then falls again: a weak, slower term that is "
        "not constant dominates the late times. It may be thermal, or a lighter state, and it biases every time, so no "
        "average is quoted. To fit it as the lowest state, give dE a prior."
    )
    return Diagnostic("slower-term", message, setting="prior")


def _make_ambiguity_error(key: str, state: TrialFit, constant: TrialFit) -> Diagnostic:
    message = (
        t"{key} is described about equally well by a light ground state near {state.energy:.2g}, and by a constant "
        t"under a ground state near {constant.energy:.2g}, so no average is quoted. "
        t"To choose, set {Fix('model.constant', True)} or {Fix('model.constant', False)}."
    )
    return Diagnostic("state-or-constant", message)


@np.errstate(all="ignore")
def extract_two_point_features(
    ensemble: Ensemble, constant: tuple[bool, bool] | None, oscillates: bool | None, diagnostics: tuple[Diagnostic, ...]
) -> TwoPointFeatures:
    """Return the features of `ensemble`. If `constant` or `oscillates` is None, it is inferred from the data."""
    channels, oscillating = ensemble.channels, oscillates or None
    curves = [get_positive_curve(ensemble, c) for c in range(len(channels))]
    diagonal = [c for c, channel in enumerate(channels) if channel.source == channel.sink]
    eligible = [c for c in diagonal if channels[c].period >= 0 and (constant is None or constant[1])]
    trials, classified = dict[int, TrialFit](), {}
    for c in eligible:
        single = ensemble.isolate_channel(c)
        if trial := slow_terms.fit_constant_trial(single, find_signal_with_constant(curves[c], oscillating)):
            trials[c] = trial
            if constant is None:
                classified[c] = slow_terms.classify_constant_term(single, trial, oscillating, len(eligible))
    evidences = {evidence for evidence, _ in classified.values()}
    has_constant = ConstantEvidence.STRONG in evidences
    is_tentative = constant is None and not has_constant
    constant = constant or (False, has_constant or ConstantEvidence.WEAK in evidences)
    signals = [(find_signal_with_constant if constant[1] else find_signal)(curve, oscillating) for curve in curves]

    ambiguities = (
        _make_ambiguity_error(channels[c].key, null_fit, trials[c])
        for c, (evidence, null_fit) in classified.items()
        if null_fit and evidence is ConstantEvidence.AMBIGUOUS
    )
    slow_term_error = None if has_constant else next(ambiguities, None)
    accepted = [c for c, trial in trials.items() if constant[1] and trial.is_acceptable]
    for c in (c for c in diagonal if c not in accepted):
        if (truncated := slow_terms.truncate_before_slow_term(curves[c], signals[c])) is None:
            slow_term_error = _make_slow_term_error(channels[c].key, signals[c].energy / ensemble.step)
        signals[c] = truncated or signals[c]

    mismatch = None
    if len(channels) > 1 and _label_operator_groups(channels).any():
        fits = {c: slow_terms.fit_largest_trial(ensemble.isolate_channel(c), signals[c], constant[1]) for c in diagonal}
        mismatch = _check_energy_mismatch(channels, fits)
    return TwoPointFeatures(
        ensemble, tuple(signals), oscillates, constant, is_tentative, diagnostics, slow_term_error, mismatch
    )
