"""Choose the states, margins, windows and priors for three-point functions."""

from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import Self

import msgspec
import numpy as np

from corecalc.analysis.autoconfig.endpoints import resolve_endpoints
from corecalc.analysis.autoconfig.two_point import MAX_FIT_STATES, TwoPointFeatures, TwoPointSpace
from corecalc.analysis.autoconfig.two_point_spec import TwoPointSpec
from corecalc.config import MAX_STATES, Analysis, DataSettings, ScanSettings, ThreePointSettings
from corecalc.config.spectra import split_spectra
from corecalc.data.curve import Curve
from corecalc.data.ensemble import Channel, Ensemble
from corecalc.data.measurements import Measurements
from corecalc.data.readers.dataset import Dataset
from corecalc.errors import InputError, Setting
from corecalc.inference.models.model import Model
from corecalc.inference.models.model_space import DEFAULT_SPARE_POINTS, DataFeatures, ModelSpace, ModelSpec, WindowGrid
from corecalc.inference.models.priors import Prior, Priors
from corecalc.inference.models.three_point import Insertion, ThreePointModel, get_spectrum_prefix
from corecalc.runtime.text import format_list

DEFAULT_STATE_RANGE = (3, 4)  # two states can fit well and still bias the matrix element
# Later windows, wider margins and fewer separations would leave the matrix element dominated by its prior.
MAX_TMIN_COUNT, MAX_MARGIN_COUNT, MAX_SEPARATION_COUNT = 4, 3, 3
ELEMENT_WIDTH = 1.0  # prior width of the matrix elements / largest ground-state element in the data
GROUND_WIDTH_FACTOR = 3  # widens the ground-state element's prior, so that the data determine it
ASYMMETRY_THRESHOLD = 4  # in sdev; a larger |C₃(t) − C₃(T − t)| at any t implies asymmetric matrix elements


@dataclass(frozen=True, eq=False, kw_only=True)
class ThreePointSpace(ModelSpace):
    largest_model: ThreePointModel
    spectra: dict[str, TwoPointSpace]

    @property
    def windows(self) -> WindowGrid:
        ranges, ensemble = self.ranges, self.ensemble
        assert ranges.tmin and ranges.tmax and ranges.margin and ranges.separation
        spans = [(max(ranges.tmin[0], s.tmin), min(ranges.tmax[1], s.tmax)) for s in self.signals]
        margins, separations = range(ranges.margin[0], ranges.margin[1] + 1), [c.separation for c in ensemble.channels]
        for separation in separations[len(spans) :]:
            spans.append((margins[0], (separation - margins[0]) * (separation >= ranges.separation[0])))
        columns = self.thin_columns(ensemble.find_window_columns(spans))
        time, tsep = ensemble.time[columns], np.array(separations)[ensemble.channel[columns]]
        min_tseps = [min_tsep for min_tsep in np.unique(tsep[tsep > 0]) if min_tsep <= ranges.separation[1]]
        distance = np.minimum(time, tsep - time)  # to the nearer endpoint
        masks = ((tsep >= min_tsep) & (distance >= margin) for margin, min_tsep in product(margins, min_tseps))
        subsets = {mask.tobytes(): columns[mask | (tsep == 0)] for mask in masks if mask.any()}
        if not subsets:
            subject = t"The ranges of margin and {Setting('average.separation', text='separation in [average]')}"
            raise InputError("empty-scan", t"{subject} leave no three-point time. Widen them.")
        tmins = np.arange(ranges.tmin[0], ranges.tmin[1] + 1, ranges.tmin_step, dtype=float)
        tmaxs = np.arange(ranges.tmax[1], ranges.tmax[0] - 1, -(ranges.tmax_step or 1), dtype=float)
        return WindowGrid(columns, tmins, tmaxs, tuple(subsets.values()))

    @property
    def parameter_names(self) -> list[str]:
        largest = [m.with_size(MAX_STATES, MAX_STATES * bool(m.oscillating)) for _, m in self.largest_model.spectra]
        return [parameter.name for parameter in self.largest_model.with_spectra(largest).list_parameters()]

    def select_models(self, settings: Analysis) -> tuple[Model, ...]:
        sizes = [(split_spectra(settings)[name] if name else settings).model for name in self.spectra]

        def apply_sizes(model: ThreePointModel) -> ThreePointModel:
            requested = ((m, size.states or m.states, size.oscillating) for (_, m), size in zip(model.spectra, sizes))
            resolved = ((m, n, min(m.oscillating, 1) * max(n - 1, 1) if o is None else o) for m, n, o in requested)
            return model.with_spectra([m.with_size(states, oscillating) for m, states, oscillating in resolved])

        if all(size.states is None and size.oscillating is None for size in sizes):
            return self.models
        return tuple(dict.fromkeys(apply_sizes(model) for model in self.models if isinstance(model, ThreePointModel)))

    def add_spare_states(self, model: Model) -> Model:
        """One state adds a row and a column of matrix elements, which absorb what two would in a two-point fit."""
        return model.with_order(model.order + 1) if self.ranges.screen and model.order < MAX_FIT_STATES else model

    def resolve_settings(self, settings: Analysis) -> Analysis:
        pairs = zip(settings.three_point, self.largest_model.insertions)
        entries = tuple(msgspec.structs.replace(entry, symmetric=insertion.symmetric) for entry, insertion in pairs)
        two_point_space = replace(next(iter(self.spectra.values())), ensemble=self.ensemble)
        return two_point_space.resolve_settings(settings).edit(three_point=entries)


def _is_symmetric(curve: Curve, separation: int) -> bool:
    _, early, late = np.intersect1d(curve.times, separation - curve.times, return_indices=True)
    first_half = (curve.times[early] > 0) & (curve.times[early] < separation / 2)
    difference = np.eye(len(curve.times))[early[first_half]] - np.eye(len(curve.times))[late[first_half]]
    mirrored = curve.apply_matrix(difference, curve.times[early[first_half]], 0)
    return bool(np.all(np.abs(mirrored.mean) <= ASYMMETRY_THRESHOLD * mirrored.sdev))


@dataclass(frozen=True, eq=False)
class ThreePointFeatures(DataFeatures):
    ensemble: Ensemble
    spectra: dict[str, TwoPointFeatures]
    insertions: tuple[Insertion, ...]

    def _build_two_point_space(self, name: str, priors: Priors, requested: ScanSettings) -> TwoPointSpace:
        """Build the space of spectrum `name`. Matrix elements need single amplitudes, so `priors` may not set A."""
        currents, prefix = {"V", *(insertion.current for insertion in self.insertions)}, get_spectrum_prefix(name)
        table = {key: prior for key, prior in priors.entries if "." not in key and key not in currents}
        table |= {key.removeprefix(prefix): prior for key, prior in priors.entries if name and key.startswith(prefix)}
        for key in (key for key in table if key[0] == "A"):
            message = f"A three-point fit needs the amplitudes a, and not their product {key}. Remove that prior."
            raise InputError("bad-prior", message, setting="prior")
        ranges, selected = ScanSettings(screen=True, tmax=requested.tmax), Priors.from_table(table)
        automatic = self.spectra[name].build_space(Priors(), ranges).automatic_priors
        missing = (key for key in automatic.table if key.startswith(("a", "dE")) and not selected.resolve_key(key))
        return self.spectra[name].build_space(selected | automatic.select_keys(*missing), ranges)

    def _estimate_plateaus(self, spectra: dict[str, TwoPointSpace]) -> dict[str, list[float]]:
        """Return, by current, C₃ at its central times divided by the ground-state term that `spectra` predict."""
        signals, plateaus = [s for space in spectra.values() for s in space.signals], dict[str, list[float]]()
        for c, insertion in enumerate(self.insertions, len(signals)):
            curve, initial, final = self.ensemble.get_curve(c), signals[insertion.initial], signals[insertion.final]
            time, to_sink = curve.times, insertion.channel.separation - curve.times
            decay = np.exp(-initial.energy * time - final.energy * to_sink)
            ground = np.sqrt(initial.amplitude * final.amplitude) * decay
            middle = np.abs(time - to_sink) <= max(insertion.channel.separation / 2, np.abs(time - to_sink).min())
            ratio = np.copysign(np.hypot(curve.mean, curve.sdev), curve.mean) / ground
            plateaus.setdefault(insertion.current, []).extend(ratio[middle])
        return plateaus

    def _resolve_ranges(self, ranges: ScanSettings, spectra: dict[str, TwoPointSpace]) -> ScanSettings:
        signals = [signal for space in spectra.values() for signal in space.signals]
        first, last = int(max(s.tmin for s in signals)), int(max(s.tmax for s in signals))
        separations = sorted({insertion.channel.separation for insertion in self.insertions})
        stride = max(1, round(np.median(separations) / 10))
        margin = min(first, separations[-1] // 2)
        max_margin = max(margin, min(margin + stride * MAX_MARGIN_COUNT - 1, separations[-1] // 3))
        separation_count = min(MAX_SEPARATION_COUNT, len(separations) // 2 + 1, len(separations))
        oscillates = any(space.largest_model.oscillating for space in spectra.values())
        states = ranges.states or DEFAULT_STATE_RANGE
        return msgspec.structs.replace(
            ranges,
            tmin=ranges.tmin or (first, min(first + stride * (MAX_TMIN_COUNT - 1), last)),
            tmax=ranges.tmax or (last, last),
            tmin_step=ranges.tmin_step or (1 if ranges.tmin else stride),
            tmax_step=ranges.tmax_step or 1,
            states=states,
            oscillating=ranges.oscillating or (oscillates * max(states[0] - 1, 1), oscillates * max(states[1] - 1, 1)),
            margin=ranges.margin or (margin, max_margin),
            separation=ranges.separation or (separations[0], separations[separation_count - 1]),
            spare=DEFAULT_SPARE_POINTS if ranges.spare is None else ranges.spare,
            screen=self.ensemble.estimator.screens_models if ranges.screen is None else ranges.screen,
        )

    @np.errstate(all="ignore")
    def build_space(self, priors: Priors, ranges: ScanSettings) -> ThreePointSpace:
        for name in (name for name in ("degree", "xmax") if getattr(ranges, name)):
            message = t"{Setting(f'average.{name}')} does not apply to three-point functions. Remove it."
            raise InputError("inapplicable", message)
        spectra = {name: self._build_two_point_space(name, priors, ranges) for name in self.spectra}
        ranges, plateaus = self._resolve_ranges(ranges, spectra), self._estimate_plateaus(spectra)
        sizes = {name: ELEMENT_WIDTH * float(np.quantile(np.abs(values), 0.9)) for name, values in plateaus.items()}
        widths = {name: (GROUND_WIDTH_FACTOR * size, size) for name, size in sizes.items()}
        states = {name: [Prior.from_moments(False, 0.0, width) for width in pair] for name, pair in widths.items()}
        automatic = Priors.from_states(states)
        user_priors = {name: priors.table.get(name) or priors.table.get("V") for name in plateaus}
        currents = automatic | Priors.from_table({name: prior for name, prior in user_priors.items() if prior})
        currents.validate_keys(list(plateaus))

        offsets = np.cumsum([0, *(len(space.ensemble.channels) for space in spectra.values())]).tolist()
        two_points = []
        for space, offset in zip(spectra.values(), offsets):
            largest = replace(space.largest_model, first_channel=offset, constant_is_optional=False)
            two_points.append(replace(largest, constant=largest.constant and not space.constant_is_tentative))
        medians = {name: float(np.median(values)) for name, values in plateaus.items()}
        model = ThreePointModel(tuple(zip(spectra, two_points)), self.insertions, currents, medians)
        assert ranges.states and ranges.oscillating
        counts = ((n, int(np.clip(n - 1, *ranges.oscillating))) for n in range(ranges.states[0], ranges.states[1] + 1))
        models = [model.with_spectra([m.with_size(n, o * bool(m.oscillating)) for m in two_points]) for n, o in counts]
        for name, space in spectra.items():
            prefix, entries = get_spectrum_prefix(name), space.automatic_priors.entries
            automatic |= Priors.from_table({prefix + key: prior for key, prior in entries if key[0] != "A"})
        return ThreePointSpace(
            ensemble=self.ensemble,
            models=tuple(models),
            largest_model=models[-1],
            ranges=ranges,
            automatic_priors=automatic,
            signals=tuple(signal for space in spectra.values() for signal in space.signals),
            diagnostics=tuple(diagnostic for space in spectra.values() for diagnostic in space.diagnostics),
            validation_error=next(filter(None, (space.validation_error for space in spectra.values())), None),
            spectra=spectra,
        )


@dataclass(frozen=True)
class ThreePointSpec(ModelSpec):
    spectra: tuple[tuple[str, TwoPointSpec], ...]
    entries: tuple[ThreePointSettings, ...]

    @classmethod
    def from_settings(cls, settings: Analysis, dataset: Dataset) -> Self | None:
        if not settings.three_point:
            return None
        settings = resolve_endpoints(settings, dataset)
        parts = split_spectra(settings) or {"": settings}
        spectra = tuple((name, TwoPointSpec.from_settings(part, dataset)) for name, part in parts.items())
        return cls(spectra, tuple(msgspec.structs.replace(e, margin=None, times=None) for e in settings.three_point))

    @property
    def keys(self) -> tuple[tuple[str, ...], ...]:
        return (*(keys for _, spec in self.spectra for keys in spec.keys), *((entry.key,) for entry in self.entries))

    def resolve_keys(self, settings: Analysis, dataset: Dataset) -> Analysis:
        return resolve_endpoints(settings, dataset)

    @property
    def channel_ranges(self) -> list[range]:
        """The channel indices of each spectrum."""
        bounds = np.cumsum([0, *(len(spec.keys) for _, spec in self.spectra)]).tolist()
        return [range(*pair) for pair in pairwise(bounds)]

    def build_channels(self, measurements: Measurements, data: DataSettings) -> tuple[Channel, ...]:
        is_unequal = any(diagnostic.code == "unequal-samples" for diagnostic in measurements.warnings)
        if is_unequal and any(correlator.series.ids is None for correlator in measurements.correlators):
            counts = format_list(len(correlator.series.values) for correlator in measurements.correlators)
            message = f"The correlators have {counts} samples, and no configuration numbers to match them by."
            raise InputError("unequal-samples", f"{message} Give all the same configurations.")
        channels = list[Channel]()
        for (_, spec), indices in zip(self.spectra, self.channel_ranges):
            channels += spec.build_channels(measurements.select_channels(indices), data)
        if any(channel.step != 1 for channel in channels):
            raise InputError("bad-times", "Three-point fits take times in lattice units. Give whole numbers.")
        for entry, correlator in zip(self.entries, measurements.correlators[len(channels) :]):
            tsep = entry.separation or 0
            channels.append(Channel(entry.key, correlator.times, min_time=0, max_time=tsep, separation=tsep))
        return tuple(channels)

    def extract_features(self, ensemble: Ensemble) -> ThreePointFeatures:
        spectra = {
            name: spec.extract_features(ensemble.select_channels(members))
            for (name, spec), members in zip(self.spectra, self.channel_ranges)
        }
        keys, first = [channel.key for channel in ensemble.channels], self.channel_ranges[-1].stop
        insertions = [
            Insertion(channel, keys.index(str(entry.initial)), keys.index(str(entry.final)), entry.current, False)
            for entry, channel in zip(self.entries, ensemble.channels[first:])
        ]
        symmetric = {}
        spectrum_index = {channel: n for n, indices in enumerate(self.channel_ranges) for channel in indices}
        for current in sorted({insertion.current for insertion in insertions}):
            members = {n: insertion for n, insertion in enumerate(insertions) if insertion.current == current}
            endpoints = {(spectrum_index[i.initial], spectrum_index[i.final]) for i in members.values()}
            requested = {self.entries[n].symmetric for n in members} - {None}
            same_spectrum = all(initial == final for initial, final in endpoints)
            if len(endpoints) > 1 or len(requested) > 1 or (True in requested and not same_spectrum):
                raise InputError(
                    "bad-current",
                    f"The entries of the current {current} must join the same two spectra, and agree on symmetric, "
                    "which is only for one spectrum at both ends. Correct them, or give some another current.",
                    setting="three_point.current",
                )
            mirrored = (
                i.initial == i.final and _is_symmetric(ensemble.get_curve(first + n), i.channel.separation)
                for n, i in members.items()
            )
            symmetric[current] = bool(requested.pop()) if requested else all(mirrored)
        resolved = tuple(insertion._replace(symmetric=symmetric[insertion.current]) for insertion in insertions)
        return ThreePointFeatures(ensemble, spectra, resolved)
