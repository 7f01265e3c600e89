"""Two-point functions: towers of non-oscillating and oscillating states, and a constant."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np

from corecalc.config import Analysis
from corecalc.data.ensemble import Channel, Points, Window
from corecalc.inference.models.model import Model, ModelLabels, TermRows, make_term_rows
from corecalc.inference.models.parameters import Parameter, Role
from corecalc.inference.models.priors import Priors
from corecalc.runtime.arrays import Floats

NON_OSCILLATING, OSCILLATING = TOWERS = ("", "o")  # also the suffixes of the parameter names
ZERO_START_DIVISOR = 5  # a² has zero slope at 0, so a zero-centred parameter starts at its prior width over this

_TOWER_SCRIPT = '''\
def tower(t, period, amplitudes, gaps):
    """The sum over states of A exp(-E t), with the backward term if there is a period."""
    shape = gv.exp(-np.outer(t, np.cumsum(gaps)))
    if period:
        shape = shape + np.sign(period) * gv.exp(-np.outer(abs(period) - t, np.cumsum(gaps)))
    return shape.dot(amplitudes)


def model(z):
    p, t = physical(z), windows
    return np.concatenate([
'''


def build_model_script(lines: list[str]) -> str:
    return _TOWER_SCRIPT + "".join(f"        {line},\n" for line in lines) + "    ])\n"


def get_channel_prior_key(base: str, channel: Channel) -> str:
    """Return the prior key of the per-channel parameter `base` in `channel`."""
    source, sink = channel.source, channel.sink
    return base if source is None else f"{base}_{source}{'' if sink == source else sink}"


def get_amplitude_keys(priors: Priors, channel: Channel, tower: str) -> tuple[str, ...]:
    """Return the prior keys of the amplitudes of `tower` in `channel`: A alone, or source and sink."""
    linear = get_channel_prior_key("A" + tower, channel)
    pair = tuple(f"a{tower}_{label}" if label else f"a{tower}" for label in (channel.source, channel.sink))
    return (linear,) if linear in priors or (priors.resolve_key(linear) and pair[0] not in priors) else pair


def make_energy(state: int, tower: str = NON_OSCILLATING) -> Parameter:
    return Parameter(f"E{tower}{state}", Role.ENERGY, f"dE{tower}{state}", f"dE{tower}", state, tower)


def make_amplitudes(prior_keys: tuple[str, ...], state: int, tower: str) -> list[Parameter]:
    role = Role.PRODUCT if len(prior_keys) == 1 else Role.AMPLITUDE
    return [Parameter(f"{key}{state}", role, f"{key}{state}", key, state, tower) for key in prior_keys]


def _make_constant(channel: Channel) -> Parameter:
    prior_key = get_channel_prior_key("const", channel)
    return Parameter(prior_key, Role.COEFFICIENT, prior_key, prior_key)


@dataclass(frozen=True)
class TwoPointModel(Model):
    """Σ a b f(E, t) − (−1)^t Σ ao bo f(Eo, t) + const, with f = e^(−Et) ± e^(−E(T−t))."""

    channels: tuple[Channel, ...]
    priors: Priors
    automatic_priors: Priors  # estimated from the data regardless of `priors`, and used as starting points
    overlaps: dict[tuple[str, int], float] = field(compare=False)  # GEVP amplitudes, by prior key and state
    states: int = 1
    oscillating: int = 0
    constant: bool = False
    constant_is_optional: bool = False  # whether the average includes models with and without the constant
    first_channel: int = 0  # the index of `channels[0]` in the ensemble

    labels = ModelLabels(
        variable="t",
        order="states",
        order_singular="1 state",
        order_plural="{} states",
        order_phrase="with {} states",
        sensitive_edge=0,
        fit_hint="Raise tmin or add a state.",
        data_hint="Check the period and the first time, look for oscillating states, or shorten the window.",
        scan_hint="Check the period and the priors, or allow more states or a later tmin.",
    )

    @property
    def size(self) -> tuple[int, ...]:
        return self.states, self.oscillating, self.constant

    def with_order(self, order: int) -> Self:
        return replace(self, states=order)

    def with_size(self, states: int, oscillating: int, constant: int | None = None) -> Self:
        constant = self.constant if constant is None else bool(constant)
        keys = dict.fromkeys(get_channel_prior_key("const", channel) for channel in self.channels if constant)
        missing = self.automatic_priors.select_keys(*(key for key in keys if not self.priors.resolve_key(key)))
        priors = self.priors | missing if missing.entries else self.priors
        return replace(self, priors=priors, states=states, oscillating=oscillating, constant=constant)

    @property
    def alternative_model(self) -> tuple[str, Self] | None:
        if all(channel.period < 0 for channel in self.channels):
            return None
        alternative = self.with_size(self.states, self.oscillating, not self.constant)
        return "no constant" if self.constant else "a constant", alternative

    @property
    def variant_suffix(self) -> str:
        return " + constant" if self.constant and self.constant_is_optional else ""

    @property
    def reduced_model(self) -> Self | None:
        if self.oscillating >= self.states:
            return replace(self, oscillating=self.oscillating - 1)
        # GEVP eigenvectors are a better starting point than a fit with fewer states than operators.
        min_states = 1 + max((state for _, state in self.overlaps), default=0)
        return replace(self, states=self.states - 1) if self.states > min_states else None

    def iter_towers(self) -> Iterator[tuple[str, int]]:
        return ((tower, count) for tower, count in zip(TOWERS, (self.states, self.oscillating)) if count)

    def _has_constant(self, channel: Channel) -> bool:
        """Return whether `channel` has a constant term. Folding an antiperiodic correlator removes it."""
        return self.constant and channel.period >= 0

    def list_parameters(self) -> list[Parameter]:
        parameters: list[Parameter] = []
        for tower, count in self.iter_towers():
            products = [get_amplitude_keys(self.priors, channel, tower) for channel in self.channels]
            products.sort(key=lambda keys: keys[1:] != keys[:1])  # squared amplitudes first
            by_state = [[a for keys in products for a in make_amplitudes(keys, n, tower)] for n in range(count)]
            parameters += [amplitude for states in zip(*by_state) for amplitude in states]
        parameters += [_make_constant(channel) for channel in self.channels if self._has_constant(channel)]
        energies = [make_energy(n, tower) for tower, count in self.iter_towers() for n in range(count)]
        return [*dict.fromkeys(parameters), *energies]

    @cached_property
    def initial_guess(self) -> Floats:
        parameters, natural = self.parameters, np.empty(len(self.parameters))
        for a, parameter in enumerate(parameters.quantities):
            mean, sdev = self.automatic_priors.get_prior(parameter.prior_key, parameter.state).parse_moments()
            natural[a] = self.overlaps.get((parameter.prior_key, parameter.state), mean or sdev / ZERO_START_DIVISOR)
        # A log-normal amplitude fixes the sign of its state.
        for indices in parameters.amplitude_indices if self.overlaps else ():
            natural[indices] *= np.sign(natural[indices[np.argmax(parameters.is_log[indices])]])
        return np.where(parameters.is_log, np.log(np.abs(natural)), natural)

    def build_term_rows(self, points: Points) -> list[TermRows]:
        index, k, rows = self.parameters.index, len(self.parameters), []
        for c, channel in enumerate(self.channels, self.first_channel):
            indices = np.flatnonzero(points.channel == c)
            time, period = points.time[indices], channel.period
            for tower, count in self.iter_towers():
                keys, slots = get_amplitude_keys(self.priors, channel, tower), []
                for n in range(count):
                    # The higher index goes left, which assigns a product to the amplitude that only it determines.
                    left, right, *_ = *sorted((index[a] for a in make_amplitudes(keys, n, tower)), reverse=True), k
                    slots.append((left, right, index[make_energy(n, tower)]))
                sign = 2 * (time % 2) - 1 if tower == OSCILLATING else np.ones(len(indices))
                rows.append(make_term_rows(indices, slots, time, sign))
                if period:
                    rows.append(make_term_rows(indices, slots, abs(period) - time, sign * np.sign(period)))
            if self._has_constant(channel):
                rows.append(make_term_rows(indices, [(index[_make_constant(channel)], k, k)], 0 * time, np.ones(1)))
        return rows

    @property
    def formula(self) -> list[str]:
        lines = []
        for channel in self.channels:
            terms = []
            for tower, _ in self.iter_towers():
                prior_keys, e = get_amplitude_keys(self.priors, channel, tower), f"E{tower}"
                amplitude = f"{prior_keys[0]}²" if prior_keys[1:] == prior_keys[:1] else " ".join(prior_keys)
                backward = f"{'+' if channel.period > 0 else '−'} exp(−{e} ({abs(channel.period)} − t))"
                shape = f"[exp(−{e} t) {backward}]" if channel.period else f"exp(−{e} t)"
                terms.append(f"{'− (−1)^t ' if tower == OSCILLATING else ''}Σ {amplitude} {shape}")
            terms += [f"+ {_make_constant(channel).name}"] * self._has_constant(channel)
            lines.append(f"{'−' if channel.sign < 0 else ''}{channel.key} = {' '.join(terms)}")
        return lines

    @property
    def script(self) -> str:
        return build_model_script(self.build_script_lines(""))

    def build_script_lines(self, prefix: str) -> list[str]:
        """Return one Python expression per channel, with `prefix` before each prior key."""
        lines = []
        for c, channel in enumerate(self.channels, self.first_channel):
            terms, step = [], f"{channel.step!r} * " * (channel.step != 1)
            for tower, _ in self.iter_towers():
                amplitude = " * ".join(f"p[{prefix + k!r}]" for k in get_amplitude_keys(self.priors, channel, tower))
                sign = f"- (-1.0) ** t[{c}] * " if tower == OSCILLATING else ""
                gaps = f"{step}p[{prefix + make_energy(0, tower).prior_key!r}]"
                terms.append(f"{sign}tower(t[{c}], {channel.period}, {amplitude}, {gaps})")
            terms += [f"+ p[{prefix + _make_constant(channel).prior_key!r}][0]"] * self._has_constant(channel)
            lines.append(" ".join(terms))
        return lines

    @property
    def label(self) -> str:
        return "+".join(map(str, filter(None, (self.states, self.oscillating, self.variant_suffix and "c"))))

    @property
    def description(self) -> str:
        oscillating = f" + {self.oscillating} oscillating" if self.oscillating else ""
        return self.labels.format_order(self.states) + oscillating + (" + constant" if self.constant else "")

    def to_dict(self, window: Window) -> dict[str, Any]:
        size = {"states": self.states, "oscillating": self.oscillating, "constant": self.constant}
        return {**size, "tmin": int(window[0]), "tmax": int(window[1])}

    def fix_settings(self, settings: Analysis, windows: Sequence[Window], times: Sequence[Floats | None]) -> Analysis:
        correlators = tuple(
            msgspec.structs.replace(c, window=tuple(map(int, w)), times=None if t is None else tuple(map(int, t)))
            for c, w, t in zip(settings.correlator, windows, times)
        )
        settings = settings.edit(correlator=correlators)
        return settings.edit("model", states=self.states, oscillating=self.oscillating, constant=self.constant)
