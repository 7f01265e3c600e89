"""Choose the states, windows and priors for two-point functions."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from msgspec.structs import replace

from corecalc.analysis.autoconfig.ensemble import assemble_ensemble
from corecalc.analysis.autoconfig.priors import choose_priors, select_median_signal
from corecalc.analysis.autoconfig.signals import detect_sign, find_signal, find_signal_with_constant, has_plateau
from corecalc.analysis.autoconfig.symmetry import resolve_channels
from corecalc.config import MAX_STATES, Analysis, ChannelSettings, DataSettings, ScanSettings
from corecalc.data.curve import Curve
from corecalc.data.ensemble import Ensemble
from corecalc.errors import Diagnostic, InputError, Setting
from corecalc.inference.estimators.gevp import find_matrix
from corecalc.inference.estimators.signal import Signal
from corecalc.inference.models.model import Model
from corecalc.inference.models.model_space import (
    DEFAULT_SPARE_POINTS,
    SPARE_STATE_COUNT,
    DataFeatures,
    ModelSpace,
    WindowGrid,
)
from corecalc.inference.models.priors import Priors
from corecalc.inference.models.two_point import TOWERS, TwoPointModel

DEFAULT_MAX_STATES = 4
MAX_FIT_STATES = 5  # in the default single fit; more change neither the values nor the errors of the lowest two
DEFAULT_OSCILLATING_RANGE = (1, 3)
MAX_TMIN_COUNT, MAX_TMAX_COUNT = 32, 8  # on a fine lattice, more closely spaced windows are redundant
MIN_WINDOW_SPAN = 4  # from the first time to the earliest tmax


@dataclass(frozen=True, eq=False, kw_only=True)
class TwoPointSpace(ModelSpace):
    largest_model: TwoPointModel
    constant_is_tentative: bool

    @cached_property
    def lacks_plateau(self) -> bool:
        """Whether no correlator has a plateau. False with an established constant, which would hide one."""
        plateaus = (has_plateau(self.ensemble.get_curve(i), signal) for i, signal in enumerate(self.signals))
        return (self.constant_is_tentative or not self.largest_model.constant) and not any(plateaus)

    @property
    def has_constant(self) -> bool:
        return super().has_constant and not self.constant_is_tentative

    @property
    def windows(self) -> WindowGrid:
        tmin, tmax = self.ranges.tmin, self.ranges.tmax
        assert tmin and tmax
        spans = [(float(tmin[0]), float(tmax[1]))]
        if len(self.signals) > 1:  # each correlator of a joint fit ends at the tmax of its signal
            spans = [(max(tmin[0], signal.tmin), min(tmax[1], signal.tmax)) for signal in self.signals]
        tmins = np.arange(tmin[0], tmin[1] + 1, self.ranges.tmin_step, dtype=float)
        tmaxs = np.arange(tmax[1], tmax[0] - 1, -(self.ranges.tmax_step or 1), dtype=float)
        return WindowGrid(self.thin_columns(self.ensemble.find_window_columns(spans)), tmins, tmaxs)

    @property
    def parameter_names(self) -> list[str]:
        largest = self.largest_model.with_size(MAX_STATES, MAX_STATES, True)
        return [parameter.name for parameter in largest.list_parameters()]

    def select_models(self, settings: Analysis) -> tuple[Model, ...]:
        requested = settings.model
        omit_constant = requested.constant is None and self.constant_is_tentative and requested.states is not None
        fixed = requested.states, requested.oscillating, False if omit_constant else requested.constant
        sizes = {tuple(n if value is None else value for n, value in zip(model.size, fixed)) for model in self.models}
        return tuple(self.largest_model.with_size(*size) for size in sorted(sizes))

    def add_spare_states(self, model: Model) -> Model:
        """The top model's window is one in which its states are needed, so the single fit needs further ones."""
        if self.matrix or not self.ranges.screen:
            return model
        assert isinstance(model, TwoPointModel)
        states = min(model.states + SPARE_STATE_COUNT, MAX_FIT_STATES)
        return model.with_size(states, model.oscillating + bool(model.oscillating)) if states > model.states else model

    def freeze_scan_settings(self, settings: Analysis) -> Analysis:
        is_optional = self.largest_model.constant_is_optional
        return settings.edit("average", constant=self.ranges.constant) if is_optional else settings

    def resolve_settings(self, settings: Analysis) -> Analysis:
        pairs = zip(settings.correlator, self.ensemble.channels)
        resolved = (replace(correlator, t0=int(c.times[0]), period=c.period, sign=c.sign) for correlator, c in pairs)
        return settings.edit(correlator=tuple(resolved))


def _resolve_time_ranges(ranges: ScanSettings, signals: tuple[Signal, ...], folded: bool) -> ScanSettings:
    """Complete `ranges`: tmin covers three quarters of the usable times, and tmax is scanned unless `folded`."""
    decaying = [signal for signal in signals if signal.decays] or signals
    first, last = int(min(signal.tmin for signal in decaying)), int(max(signal.tmax for signal in decaying))
    if ranges.tmin:
        first, last = ranges.tmin[0], max(last, ranges.tmin[0])
    tmax = ranges.tmax or (last if folded else min(last, first + max(MIN_WINDOW_SPAN, (last - first) // 6)), last)
    tmin = ranges.tmin or (min(first, tmax[1]), max(min(first, tmax[1]), tmax[1] - (tmax[1] - first) // 4))
    tmin_step = ranges.tmin_step or (1 if ranges.tmin else math.ceil((tmin[1] - tmin[0] + 1) / MAX_TMIN_COUNT))
    tmax_step = ranges.tmax_step or (1 if ranges.tmax else math.ceil((tmax[1] - tmax[0] + 1) / MAX_TMAX_COUNT))
    return replace(ranges, tmin=tmin, tmax=tmax, tmin_step=tmin_step, tmax_step=tmax_step)


def _choose_spare_points(ranges: ScanSettings, ensemble: Ensemble, model: TwoPointModel) -> int:
    """Return the minimum of points minus parameters, reduced if short data would exclude the states of `model`.

    Excited states contribute even if the data cannot resolve them, and their priors then determine the error.
    """
    if not (ranges.screen and ranges.tmin and ranges.tmax and ranges.states and ranges.oscillating):
        return DEFAULT_SPARE_POINTS
    point_count = len(ensemble.find_window_columns([(ranges.tmin[0], ranges.tmax[1])] * len(ensemble.channels)))
    states = min(ranges.states[0] + SPARE_STATE_COUNT, ranges.states[1])
    required = model.with_size(states, min(SPARE_STATE_COUNT, ranges.oscillating[1]))
    return min(DEFAULT_SPARE_POINTS, point_count - len(required.list_parameters()) - 2)


@dataclass(frozen=True, eq=False)
class TwoPointFeatures(DataFeatures):
    ensemble: Ensemble
    signals: tuple[Signal, ...]
    oscillates: bool | None = None  # None: inferred from `signals`
    constant: tuple[bool, bool] = (False, False)  # the range that the average scans
    constant_is_tentative: bool = False  # weak evidence: the constant is omitted from models that the user specifies
    diagnostics: tuple[Diagnostic, ...] = ()
    slow_term_error: Diagnostic | None = None
    energy_mismatch: Diagnostic | None = None

    @np.errstate(all="ignore")
    def build_space(self, priors: Priors, ranges: ScanSettings) -> TwoPointSpace:
        ensemble, signals, requested = self.ensemble, self.signals, ranges
        for name in (name for name in ("degree", "xmax", "margin", "separation") if getattr(requested, name)):
            message = t"{Setting(f'average.{name}')} does not apply to two-point functions. Remove it."
            raise InputError("inapplicable", message)
        matrix = find_matrix(ensemble)
        levels = matrix.estimate_levels(ensemble, select_median_signal(signals).tmin) if matrix else None

        operators = len(matrix.operators) if matrix else 1
        oscillates = any(signal.oscillation for signal in signals) if self.oscillates is None else self.oscillates
        states = requested.states or (operators, max(DEFAULT_MAX_STATES, operators + SPARE_STATE_COUNT))
        oscillating = requested.oscillating or (DEFAULT_OSCILLATING_RANGE if oscillates else (0, 0))
        screen = ensemble.estimator.screens_models if requested.screen is None else requested.screen
        constant = (False, False) if self.constant_is_tentative and not screen else self.constant
        ranges = _resolve_time_ranges(requested, signals, all(ensemble.periods))
        ranges = replace(ranges, states=states, oscillating=oscillating, constant=constant, screen=screen)

        # A user's dE prior or tmax already determines how a slower term is treated.
        slow_term_error = None if "dE" in priors or requested.tmax else self.slow_term_error
        curves = [get_positive_curve(ensemble, channel) for channel in range(len(ensemble.channels))]
        towers = TOWERS[: 2 if self.oscillates or oscillating[1] else 1]
        priors, automatic = choose_priors(priors, ensemble.channels, curves, signals, levels, towers, constant[1])
        rows = zip(matrix.operators, levels.amplitudes) if matrix and levels else ()
        overlaps = {(f"a_{operator}", n): float(a) for operator, row in rows for n, a in enumerate(row)}
        is_optional = constant[0] != constant[1]
        model = TwoPointModel(ensemble.channels, priors, automatic, overlaps, constant_is_optional=is_optional)
        sizes = product(*(range(low, high + 1) for low, high in (states, oscillating, constant)))
        largest = model.with_size(1 + SPARE_STATE_COUNT, min(SPARE_STATE_COUNT, oscillating[1]), constant[1])
        spare = _choose_spare_points(ranges, ensemble, largest) if requested.spare is None else requested.spare
        return TwoPointSpace(
            ensemble=ensemble,
            models=tuple(model.with_size(*size) for size in sizes),
            largest_model=largest,
            constant_is_tentative=self.constant_is_tentative,
            ranges=replace(ranges, spare=spare),
            automatic_priors=automatic,
            signals=signals,
            matrix=matrix,
            diagnostics=self.diagnostics,
            validation_error=slow_term_error or self.energy_mismatch,
        )


def get_positive_curve(ensemble: Ensemble, channel: int) -> Curve:
    """Return the curve of `channel`, with its sign flipped if it is a negative off-diagonal element."""
    curve, labels = ensemble.get_curve(channel), ensemble.channels[channel]
    sign = 1 if labels.source == labels.sink else detect_sign(curve)
    return Curve(curve.times, curve.mean * sign, curve.covariance, curve.period)


def refold_channel(ensemble: Ensemble, channel: int, period: int, data: DataSettings) -> Ensemble:
    """Return an ensemble of `channel` alone, folded with `period`."""
    if period == ensemble.periods[channel]:
        return ensemble.isolate_channel(channel)
    measurements = ensemble.measurements.select_channels(range(channel, channel + 1))
    settings = ChannelSettings(t0=int(ensemble.channels[channel].times[0]), period=period)
    channels = resolve_channels([settings], measurements, validate=False)
    return assemble_ensemble(measurements, channels, ensemble.resolve_settings(data))


@np.errstate(all="ignore")
def build_trial_space(ensemble: Ensemble, constant: bool, signal: Signal | None = None) -> TwoPointSpace:
    """Return the model space of a one-channel `ensemble`, with automatic priors and ranges."""
    signal = signal or (find_signal_with_constant if constant else find_signal)(ensemble.get_curve(0), None)
    return TwoPointFeatures(ensemble, (signal,), constant=(constant, constant)).build_space(Priors(), ScanSettings())
