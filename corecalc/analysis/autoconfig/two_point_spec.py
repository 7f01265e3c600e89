"""Build the channels of two-point functions from their settings."""

from dataclasses import dataclass
from statistics import mode
from typing import Self

from msgspec.structs import replace

from corecalc.analysis.autoconfig.ensemble import assemble_ensemble
from corecalc.analysis.autoconfig.folded_period import detect_folded_period
from corecalc.analysis.autoconfig.source_time import detect_source_time
from corecalc.analysis.autoconfig.symmetry import resolve_channels
from corecalc.analysis.autoconfig.two_point import TwoPointFeatures
from corecalc.analysis.autoconfig.two_point_features import extract_two_point_features
from corecalc.config import Analysis, ChannelSettings, DataSettings
from corecalc.data.ensemble import Channel, Ensemble
from corecalc.data.key_selection import select_correlators
from corecalc.data.measurements import Measurements
from corecalc.data.readers.dataset import Dataset
from corecalc.errors import Diagnostic, Fix, InputError
from corecalc.inference.models.model_space import ModelSpec


@dataclass(frozen=True)
class TwoPointSpec(ModelSpec):
    correlators: tuple[ChannelSettings, ...]
    constant: tuple[bool, bool] | None
    oscillates: bool | None

    @classmethod
    def from_settings(cls, settings: Analysis, dataset: Dataset) -> Self:
        correlators, model = select_correlators(dataset, settings.correlator), settings.model
        oscillates = None if model.oscillating is None else model.oscillating > 0
        constant = settings.average.constant or (None if model.constant is None else (model.constant, model.constant))
        return cls(tuple(c.to_base(ChannelSettings) for c in correlators), constant, oscillates)

    @property
    def keys(self) -> tuple[tuple[str, ...], ...]:
        return tuple((str(c.key), *c.also) for c in self.correlators)

    def resolve_keys(self, settings: Analysis, dataset: Dataset) -> Analysis:
        return settings.edit(correlator=select_correlators(dataset, settings.correlator))

    def build_channels(self, measurements: Measurements, data: DataSettings) -> tuple[Channel, ...]:
        settings, channels = list(self.correlators), resolve_channels(self.correlators, measurements)
        if all(entry.t0 is None and channel.times[0] > 1 for entry, channel in zip(settings, channels)):
            ensemble = assemble_ensemble(measurements, channels, data)
            if source := max(detect_source_time(ensemble, c) for c in range(len(channels))):
                settings = [replace(entry, t0=int(c.times[0]) - source) for entry, c in zip(settings, channels)]
                channels = resolve_channels(settings, measurements)
        # An off-diagonal element may change sign and so resemble folded data. It inherits its operators' period.
        diagonal = {c.source for c in channels if c.source == c.sink}
        independent = [i for i, c in enumerate(channels) if c.source == c.sink or not {c.source, c.sink} & diagonal]
        if unresolved := [c for c in independent if settings[c].period is None and not channels[c].period]:
            ensemble = assemble_ensemble(measurements, channels, data)
            has_constant = bool(self.constant and self.constant[0])
            periods = {c: detect_folded_period(ensemble, c, data, has_constant) for c in unresolved}
            if len(independent) < len(channels):  # a weak lighter state can mimic a period in a minority of operators
                periods = dict.fromkeys(unresolved, mode(periods.values()))
            if any(periods.values()):
                settings = [replace(entry, period=periods.get(c) or entry.period) for c, entry in enumerate(settings)]
                channels = resolve_channels(settings, measurements)
        return channels

    def extract_features(self, ensemble: Ensemble) -> TwoPointFeatures:
        diagnostics, start = [], round(ensemble.measurements.correlators[0].times[0] / ensemble.step)
        if len({channel.step for channel in ensemble.channels}) > 1:
            message = "These correlators have times in different steps, so they cannot be fitted together."
            raise InputError("bad-times", message)
        if ensemble.step != 1:
            message = f"Times, windows and periods count steps of {ensemble.step:g}. Energies are in the file's unit."
            diagnostics.append(Diagnostic("time-step", message))
        if self.correlators[0].t0 is None and (source := start - ensemble.channels[0].times[0]) > 0 and start > 1:
            message = f"The excited states put the source at t = {source:g}, so times and amplitudes are counted"
            remedy = t"To keep the file's times, set {Fix('correlator.t0', int(start))}."
            diagnostics.append(Diagnostic("source-time", t"{message} from there. {remedy}"))
        return extract_two_point_features(ensemble, self.constant, self.oscillates, tuple(diagnostics))
