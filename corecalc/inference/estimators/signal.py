"""A correlator's main features, estimated from its effective mass."""

from dataclasses import dataclass
from typing import NamedTuple

MIN_SIGNAL_TO_NOISE = 3.0  # usable data end below this, where the error of a logarithm is no longer Gaussian


class Oscillation(NamedTuple):
    energy: float
    amplitude: float  # positive for the usual sign, −(−1)^t


@dataclass(frozen=True)
class Signal:
    tmin: float  # the first time after any contact terms
    tmax: float  # the last time before noise, a sign change or a backward state
    end_reason: str  # the cause that determined `tmax`, or ""
    decays: bool
    energy: float
    amplitude: float
    gap: float
    excited_amplitude: float  # the magnitude of an excited state's amplitude
    rises: bool = False  # whether the effective mass approaches from below, which requires amplitudes of both signs
    oscillation: Oscillation | None = None
