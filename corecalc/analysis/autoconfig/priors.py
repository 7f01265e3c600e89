"""Estimate wide priors from the data, for the parameters that have no user prior."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from corecalc.data.curve import Curve, compute_decay
from corecalc.data.ensemble import Channel
from corecalc.data.key_selection import find_coupled_operators
from corecalc.errors import InputError
from corecalc.inference.estimators.gevp import GevpLevels
from corecalc.inference.estimators.signal import Signal
from corecalc.inference.models.priors import Prior, Priors
from corecalc.inference.models.two_point import get_amplitude_keys, get_channel_prior_key
from corecalc.runtime.arrays import Floats

# Widths of the logarithms. Those of the ground state are narrower, because the plateau determines it and wider
# ones admit a state of negligible amplitude below it.
GROUND_ENERGY_WIDTH, GAP_WIDTH = 0.4, 0.7
GROUND_AMPLITUDE_WIDTH, EXCITED_AMPLITUDE_WIDTH = 0.5, 1.0
FIRST_GAP_FRACTION = 0.6  # first gap / decay rate of the effective mass's excess, which higher states increase
GAP_RANGE = (1 / 4, 3)  # GEVP gaps are clipped to these multiples of the gap from the effective masses
MAX_RESCALE_FACTOR = 10  # limits the change of an amplitude that is evaluated at another correlator's energy

PriorsByKey = dict[str, list[Prior]]


def _make_lognormal(centre: float, width: float) -> Prior:
    return Prior.from_moments(True, centre, centre * width)


def select_median_signal(signals: Sequence[Signal]) -> Signal:
    """Return the one of the decaying `signals` with the median energy, which is robust against an outlier."""
    decaying = sorted([s for s in signals if s.decays] or signals, key=lambda s: s.energy)
    return decaying[(len(decaying) - 1) // 2]


def _build_energy_priors(
    reference: Signal, signals: Sequence[Signal], levels: GevpLevels | None, step: float
) -> PriorsByKey:
    gap = FIRST_GAP_FRACTION * float(np.median([s.gap for s in signals]))
    gaps = [gap] if levels is None else [*np.clip(np.diff(levels.energies), *gap * np.array(GAP_RANGE)), gap]
    excited = [_make_lognormal(g / step, GAP_WIDTH) for g in gaps]
    oscillating = [s.oscillation.energy for s in signals if s.oscillation] or [reference.energy + gap / 2]
    return {
        "dE": [_make_lognormal(reference.energy / step, GROUND_ENERGY_WIDTH), *excited],
        "dEo": [_make_lognormal(float(np.median(oscillating)) / step, GROUND_ENERGY_WIDTH), excited[-1]],
    }


def _build_amplitude_priors(channel: Channel, signal: Signal) -> tuple[PriorsByKey, set[str]]:
    """Return priors on the amplitudes of `channel` in both forms, a and A, and the keys of the preferred form."""
    ground, excited = signal.amplitude, signal.excited_amplitude
    staggered = signal.oscillation.amplitude if signal.oscillation else 0.0
    largest = max(ground, excited, abs(staggered))
    scales = [math.sqrt(staggered if staggered > 0 else ground), math.sqrt(excited)]
    priors = {
        "a": [
            _make_lognormal(math.sqrt(ground), GROUND_AMPLITUDE_WIDTH),
            _make_lognormal(math.sqrt(excited), EXCITED_AMPLITUDE_WIDTH),
        ],
        "A": [_make_lognormal(ground, 2 * GROUND_AMPLITUDE_WIDTH), Prior.from_scale(largest)],
        "ao": [_make_lognormal(size, EXCITED_AMPLITUDE_WIDTH) for size in scales],
        "Ao": [Prior.from_scale(largest)],
    }
    preferred = ("A" if signal.rises else "a", "ao" if staggered > 0 else "Ao")
    by_key = {get_channel_prior_key(base, channel): states for base, states in priors.items()}
    return by_key, {get_channel_prior_key(base, channel) for base in preferred}


def _build_operator_priors(
    channels: Sequence[Channel], signals: Sequence[Signal], levels: GevpLevels | None
) -> PriorsByKey:
    """Return priors for the operators that `channels` share. One log-normal amplitude fixes each state's sign."""
    sizes: dict[str | None, Floats] = {}  # each operator's ground and excited amplitudes
    for c, signal in sorted(zip(channels, signals), key=lambda pair: pair[0].source != pair[0].sink):
        product = np.array([signal.amplitude, max(signal.amplitude, signal.excited_amplitude)])
        for label, other in ((c.source, c.sink), (c.sink, c.source)):
            if label not in sizes:
                sizes[label] = product / sizes[other] if other in sizes else np.sqrt(product)
    operators = list(dict.fromkeys(label for c in channels for label in (c.source, c.sink)))
    table = np.array([sizes[label] for label in operators])
    sign_operators = [operators.index(next(iter(sizes)))] * 2
    if levels is not None:
        overlaps = np.abs(levels.amplitudes)
        dominant = np.argmax(overlaps / np.linalg.norm(overlaps, axis=1, keepdims=True), axis=0)
        sign_operators = [*dominant, sign_operators[0]]
        table = np.column_stack([overlaps, overlaps.max(axis=1)])
    priors = {}
    for i, label in enumerate(operators):
        widths = [GROUND_AMPLITUDE_WIDTH] + [EXCITED_AMPLITUDE_WIDTH] * (len(sign_operators) - 1)
        signed = Prior.from_scale(float(table[i].max()))
        priors[f"a_{label}"] = [
            _make_lognormal(size, width) if sign_operator == i else signed
            for size, width, sign_operator in zip(table[i], widths, sign_operators)
        ]
        priors[f"ao_{label}"] = [signed]
    return priors


def _rescale_amplitude(signal: Signal, curve: Curve, reference: Signal) -> Signal:
    """Return `signal` with its amplitude evaluated at the energy of `reference`, which all correlators share."""
    if signal is reference or not signal.decays:
        return signal
    middle = (signal.tmin + signal.tmax) / 2
    decay, reference_decay = (compute_decay(s.energy, middle, curve.period) for s in (signal, reference))
    ratio = float(np.clip(float(decay / reference_decay), 1 / MAX_RESCALE_FACTOR, MAX_RESCALE_FACTOR))
    return replace(signal, amplitude=signal.amplitude * ratio)


def choose_priors(
    user_priors: Priors,
    channels: Sequence[Channel],
    curves: Sequence[Curve],
    signals: Sequence[Signal],
    levels: GevpLevels | None,
    towers: Sequence[str],
    constant: bool,
) -> tuple[Priors, Priors]:
    """Return `user_priors` completed for `towers` and `constant`, and automatic priors for every possible key."""
    reference = select_median_signal(signals)
    signals = [_rescale_amplitude(signal, curve, reference) for signal, curve in zip(signals, curves)]
    by_key, preferred = _build_energy_priors(reference, signals, levels, channels[0].step), set()
    for channel, signal, curve in zip(channels, signals, curves):
        channel_priors, channel_preferred = _build_amplitude_priors(channel, signal)
        by_key |= channel_priors
        preferred |= channel_preferred
        constant_scale = float(abs(curve.mean[-1]) + curve.sdev[-1]) or 1.0
        by_key[get_channel_prior_key("const", channel)] = [Prior.from_scale(constant_scale)]
    shared = find_coupled_operators(channels)
    if coupled := [i for i, c in enumerate(channels) if c.source in shared]:
        by_key |= _build_operator_priors([channels[i] for i in coupled], [signals[i] for i in coupled], levels)
        for key in (get_channel_prior_key(base, channels[i]) for i in coupled for base in ("A", "Ao")):
            by_key[key] = by_key[key][-1:]
            preferred.discard(key)
    user_priors.validate_keys(list(dict.fromkeys([key.partition("_")[0] for key in by_key] + list(by_key))))
    for key in (key for key in user_priors.table if key[0] == "a" and "A" + key[1:] in user_priors):
        message = f"Priors are set on both {key} and A{key[1:]}, which is its square. Remove one."
        raise InputError("bad-prior", message, setting="prior")

    automatic, priors = Priors.from_states(by_key), user_priors
    for tower in towers:
        for channel in channels:
            linear = get_channel_prior_key("A" + tower, channel)
            if linear in preferred and not any(map(priors.resolve_key, get_amplitude_keys(priors, channel, tower))):
                priors |= automatic.select_keys(linear)
            constant_keys = [get_channel_prior_key("const", channel)] * constant
            required = (*get_amplitude_keys(priors, channel, tower), "dE" + tower, *constant_keys)
            priors |= automatic.select_keys(*(key for key in required if not priors.resolve_key(key)))
    return priors, automatic
