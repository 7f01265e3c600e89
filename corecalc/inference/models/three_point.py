"""Three-point functions, fitted jointly with the two-point functions of their endpoints."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from corecalc.config import Analysis
from corecalc.config.tables import SpectrumSettings
from corecalc.data.ensemble import Channel, Points, Window
from corecalc.inference.kernels.terms import ENERGY, LATER_TIME, LEFT
from corecalc.inference.models import two_point
from corecalc.inference.models.model import Model, TermRows
from corecalc.inference.models.parameters import Parameter, Role
from corecalc.inference.models.priors import Priors
from corecalc.inference.models.two_point import OSCILLATING, TwoPointModel, get_amplitude_keys, make_amplitudes
from corecalc.runtime.arrays import Floats

DEFAULT_CUTS = {"margin": 1, "separation": 0}  # for charts and controls, if there is no fit to read them from

_INSERTION_SCRIPT = '''\
def end(t, plain, oscillating=()):
    """By time and state, a exp(-E t) for plain states, and that times -(-1)^t for oscillating ones."""
    towers = [a * gv.exp(-np.outer(t, np.cumsum(gaps))) for a, gaps in filter(None, (plain, oscillating))]
    return np.hstack([towers[0], *(-((-1.0) ** t[:, None]) * tower for tower in towers[1:])])


def inserted(initial, V, final):
    """The sum over i and j of initial[t, i] V[i, j] final[t, j]."""
    return np.sum(initial.dot(V) * final, axis=1) if len(initial) else []


'''


class Insertion(NamedTuple):
    """One three-point function."""

    channel: Channel
    initial: int  # the index of the two-point channel that supplies the initial state's source amplitudes
    final: int  # the same for the final state
    current: str
    symmetric: bool


class EndpointState(NamedTuple):
    """One state at one endpoint of a three-point function."""

    amplitude: Parameter
    energy: Parameter

    @property
    def label(self) -> str:
        return f"{self.energy.tower}{self.energy.state}"


def get_spectrum_prefix(spectrum: str) -> str:
    return spectrum and spectrum + "."


def _prefix_parameter(spectrum: str, parameter: Parameter) -> Parameter:
    prefix = get_spectrum_prefix(spectrum)
    names = {name: prefix + getattr(parameter, name) for name in ("name", "prior_name", "prior_key")}
    return parameter._replace(**names, spectrum=spectrum)


@dataclass(frozen=True)
class ThreePointModel(Model):
    """C₃(t, T) = Σ aᵢ e^(−Eᵢ t) Vᵢⱼ bⱼ e^(−E′ⱼ (T − t)), where an oscillating state has the factor −(−1)^time."""

    spectra: tuple[tuple[str, TwoPointModel], ...]  # (name, model); the name is empty if there is only one spectrum
    insertions: tuple[Insertion, ...]
    current_priors: Priors  # by current, the prior of the ground-state element, then that of all other elements
    plateaus: dict[str, float] = field(compare=False)  # by current, the ground-state element estimated from the data

    labels = TwoPointModel.labels._replace(
        fit_hint="Widen the margins, raise tmin or add a state.",
        scan_hint="Check the separations, and which two-point function belongs at each end.",
    )

    @cached_property
    def priors(self) -> Priors:  # type: ignore[override]
        """The priors of all spectra under their fully qualified keys, and those of the currents."""
        by_key = {
            get_spectrum_prefix(name) + parameter.prior_key: model.priors.get_state_priors(parameter.prior_key)
            for name, model in self.spectra
            for parameter in model.list_parameters()
        }
        return Priors.from_states(by_key) | self.current_priors

    @property
    def size(self) -> tuple[int, ...]:
        return self.order, *(number for _, model in self.spectra for number in model.size)

    @property
    def order(self) -> int:
        return max(model.states for _, model in self.spectra)

    def with_spectra(self, models: Sequence[TwoPointModel]) -> Self:
        return replace(self, spectra=tuple(zip(dict(self.spectra), models)))

    def with_order(self, order: int) -> Self:
        return self.with_spectra([m.with_order(max(1, m.states + order - self.order)) for _, m in self.spectra])

    @property
    def reduced_model(self) -> Self | None:
        """The model with one state fewer in every multi-state tower, or else without oscillating states."""
        models = [model for _, model in self.spectra]
        reduced = [m.with_size(max(m.states - 1, 1), max(m.oscillating - 1, min(m.oscillating, 1))) for m in models]
        reduced = [model.with_size(1, 0) for model in models] if reduced == models else reduced
        return None if reduced == models else self.with_spectra(reduced)

    def list_source_states(self, channel: int) -> list[EndpointState]:
        """Return the states at the source of the two-point `channel`."""
        name, model = next((n, m) for n, m in reversed(self.spectra) if m.first_channel <= channel)
        endpoint, states = model.channels[channel - model.first_channel], []
        for tower, count in model.iter_towers():
            keys = get_amplitude_keys(model.priors, endpoint, tower)
            states += [(make_amplitudes(keys, n, tower)[0], two_point.make_energy(n, tower)) for n in range(count)]
        return [EndpointState(_prefix_parameter(name, a), _prefix_parameter(name, energy)) for a, energy in states]

    def _iter_elements(self, insertion: Insertion) -> Iterator[tuple[EndpointState, EndpointState, Parameter]]:
        initial, final = self.list_source_states(insertion.initial), self.list_source_states(insertion.final)
        for (i, left), (j, right) in product(enumerate(initial), enumerate(final)):
            states = (right, left) if insertion.symmetric and j < i else (left, right)
            name = f"{insertion.current}_{states[0].label}{states[1].label}"
            levels = states[0].energy.level, states[1].energy.level
            element = Parameter(name, Role.COEFFICIENT, name, insertion.current, min(i + j, 1), endpoints=levels)
            yield left, right, element

    def list_parameters(self) -> list[Parameter]:
        spectral = [_prefix_parameter(name, p) for name, model in self.spectra for p in model.list_parameters()]
        by_current = sorted(self.insertions, key=lambda insertion: list(self.plateaus).index(insertion.current))
        elements = dict.fromkeys(element for insertion in by_current for *_, element in self._iter_elements(insertion))
        return [*(p for p in spectral if not p.is_energy), *elements, *(p for p in spectral if p.is_energy)]

    @property
    def primary(self) -> Parameter:
        return next(parameter for parameter in self.parameters.quantities if parameter.endpoints)

    def get_channel_primary(self, channel: int) -> Parameter:
        if channel < self._first_insertion:
            return self.list_source_states(channel)[0].energy
        return next(self._iter_elements(self.insertions[channel - self._first_insertion]))[2]

    def _get_parameter_indices(self, name: str, model: TwoPointModel) -> list[int]:
        return [self.parameters.index[_prefix_parameter(name, parameter)] for parameter in model.parameters.quantities]

    @cached_property
    def initial_guess(self) -> Floats:
        quantities = self.parameters.quantities
        natural = [self.plateaus[p.prior_key] * (0.1 if p.state else 1) if p.endpoints else 1 for p in quantities]
        x = np.where(self.parameters.is_log, np.log(np.abs(natural) + 1e-300), natural)
        for name, model in self.spectra:
            x[self._get_parameter_indices(name, model)] = model.initial_guess
        return x

    def build_term_rows(self, points: Points) -> list[TermRows]:
        rows = []
        for name, model in self.spectra:
            slots = np.array([*self._get_parameter_indices(name, model), len(self.parameters)], np.uint32)
            for table, coefficient in model.build_term_rows(points):
                table[:, LEFT : ENERGY + 1] = slots[table[:, LEFT : ENERGY + 1]]
                rows.append((table, coefficient))
        return rows

    @property
    def _first_insertion(self) -> int:
        return sum(len(model.channels) for _, model in self.spectra)

    @cached_property
    def _slots(self) -> list[np.ndarray]:
        """Per insertion, (7, state pairs, 1): the amplitude, energy and element indices, and oscillation flags."""

        def build_row(a: EndpointState, b: EndpointState, element: Parameter) -> list[int]:
            indices = [self.parameters.index[p] for p in (a.amplitude, b.amplitude, a.energy, b.energy, element)]
            return [*indices, a.energy.tower == OSCILLATING, b.energy.tower == OSCILLATING]

        return [np.array([build_row(*row) for row in self._iter_elements(i)]).T[..., None] for i in self.insertions]

    def build_insertion_rows(self, points: Points) -> list[TermRows]:
        rows: list[TermRows] = []
        for c, (insertion, slots) in enumerate(zip(self.insertions, self._slots), self._first_insertion):
            indices = np.flatnonzero(points.channel == c)
            left, right, first_energy, later_energy, element, first_sign, later_sign = slots
            time, later = points.time[indices], insertion.channel.separation - points.time[indices]
            columns = np.broadcast_arrays(indices, left, right, first_energy, time, element, later_energy, later)
            sign = np.where(first_sign, 2 * (time % 2) - 1, 1) * np.where(later_sign, 2 * (later % 2) - 1, 1)
            rows.append((np.stack(columns, axis=-1).reshape(-1, LATER_TIME + 1).astype(np.uint32), sign.ravel()))
        return rows

    @property
    def formula(self) -> list[str]:
        lines = [f"{name and name + ': '}{line}" for name, model in self.spectra for line in model.formula]
        for insertion in self.insertions:
            a, e = (p.prior_key for p in self.list_source_states(insertion.initial)[0])
            b, f = (p.prior_key for p in self.list_source_states(insertion.final)[0])
            first = f"exp(−{e.replace('dE', 'E')} t)"
            later = f"exp(−{f.replace('dE', 'E')} ({insertion.channel.separation} − t))"
            lines.append(f"{insertion.channel.key} = Σ {a} {first} {insertion.current} {b} {later}")
        return lines

    @property
    def script(self) -> str:
        def format_endpoint(channel: int, time: str) -> str:
            keys = dict.fromkeys((s.amplitude.prior_key, s.energy.prior_key) for s in self.list_source_states(channel))
            return f"end({time}, {', '.join(f'(p[{a!r}], p[{gaps!r}])' for a, gaps in keys)})"

        lines = [line for name, model in self.spectra for line in model.build_script_lines(get_spectrum_prefix(name))]
        for c, insertion in enumerate(self.insertions, self._first_insertion):
            parameters = [p for p in self.parameters.quantities if p.prior_key == insertion.current]
            flat_indices = [parameters.index(element) for *_, element in self._iter_elements(insertion)]
            indices = np.reshape(flat_indices, (len(self.list_source_states(insertion.initial)), -1))
            elements = f"p[{insertion.current!r}][np.array({indices.tolist()})]"
            later = format_endpoint(insertion.final, f"{insertion.channel.separation} - t[{c}]")
            lines.append(f"inserted({format_endpoint(insertion.initial, f't[{c}]')}, {elements}, {later})")
        return _INSERTION_SCRIPT + two_point.build_model_script(lines)

    @property
    def label(self) -> str:
        return "/".join(model.label for _, model in self.spectra)

    @property
    def description(self) -> str:
        return " and ".join(dict.fromkeys(model.description for _, model in self.spectra))

    def get_cuts(self, points: Points) -> dict[str, int]:
        separations = np.array([channel.separation for channel in points.ensemble.channels])[points.channel]
        if not (is_three_point := separations > 0).any():
            return {}
        margins = np.minimum(points.time, separations - points.time)[is_three_point]
        return {"margin": int(margins.min()), "separation": int(separations[is_three_point].min())}

    def to_dict(self, window: Window) -> dict[str, Any]:
        oscillating = max(model.oscillating for _, model in self.spectra)
        return self.spectra[0][1].to_dict(window) | {"states": self.order, "oscillating": oscillating}

    def fix_settings(self, settings: Analysis, windows: Sequence[Window], times: Sequence[Floats | None]) -> Analysis:
        count, fixed = self._first_insertion, self.spectra[0][1].fix_settings(settings, windows, times)
        three_point = tuple(
            msgspec.structs.replace(entry, margin=int(w[0]), times=None if t is None else tuple(map(int, t)) or None)
            for entry, w, t in zip(settings.three_point, windows[count:], times[count:])
        )
        if not self.spectra[0][0]:
            return fixed.edit(three_point=three_point)
        sizes = {
            name: SpectrumSettings(states=m.states, oscillating=m.oscillating, constant=m.constant)
            for name, m in self.spectra
        }
        return fixed.edit(three_point=three_point, model=settings.model, spectrum=sizes)
