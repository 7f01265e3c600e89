"""Priors in their text form, and their conversion to numbers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product, zip_longest
from typing import NamedTuple, Self

from corecalc.config import PriorSettings
from corecalc.config.tables import PriorTable
from corecalc.errors import InputError
from corecalc.runtime import gvars
from corecalc.runtime.text import format_suggestion

MAX_RELATIVE_WIDTH = 1e100  # above this, the precision of a logarithm is not representable
CORRELATION_TOLERANCE = 1e-7  # smaller correlations are rounding errors of the loadings
SIGNED_WIDTH_FACTOR = 3.0  # an automatic zero-centred prior's width over the expected magnitude: wide, but finite


class Prior(NamedTuple):
    lognormal: bool
    text: str
    loadings: tuple[float, ...] = ()  # the correlation of two priors is the dot product of their loadings

    @classmethod
    def from_moments(cls, lognormal: bool, mean: float, sdev: float) -> Self:
        """Round `mean` and `sdev` as they are displayed, so that a saved analysis has exactly the priors used."""
        text = gvars.format_gvar(mean, sdev)
        return cls(lognormal, gvars.format_full_precision(*text.split(" ± ")) if " ± " in text else text)

    @classmethod
    def from_scale(cls, scale: float) -> Self:
        """Return a zero-centred prior for a parameter of magnitude `scale`."""
        return cls.from_moments(False, 0.0, SIGNED_WIDTH_FACTOR * scale)

    def parse_moments(self, name: str = "") -> tuple[float, float]:
        """Return m and s of the text "m(s)". `name` identifies the prior in error messages."""
        context = f'The prior {name} = "{self.text}"'
        try:
            mean, sdev = gvars.parse_gvar(self.text.strip().replace("−", "-"))
        except ValueError, TypeError, OverflowError:
            message = f'{context} cannot be read. Write a centre and a width, as in "0.5(2)".'
            raise InputError("bad-prior", message, setting="prior") from None
        if not 1e-140 < sdev < 1e140 or not abs(mean) < 1e140:
            message = f"{context} needs a finite width above zero. To fix a parameter, use a narrow width."
            raise InputError("bad-prior", message, setting="prior")
        if self.lognormal and mean <= 0:
            message = f"{context} is log-normal, so its centre must be above zero. Raise it, or make it normal."
            raise InputError("bad-prior", message, setting="prior")
        if self.lognormal and not 1e-140 < sdev / mean < MAX_RELATIVE_WIDTH:
            message = f"{context} is log-normal, so its width may be at most {MAX_RELATIVE_WIDTH:g} times its centre."
            raise InputError("bad-prior", message, setting="prior")
        return mean, sdev

    def to_gaussian(self, name: str = "") -> tuple[float, float]:
        """Return the centre and width of x, the parameter or its logarithm. `name` is for error messages."""
        mean, sdev = self.parse_moments(name)
        return (math.log(mean), sdev / mean) if self.lognormal else (mean, sdev)


def _unpack_priors(setting: PriorSettings | tuple[PriorSettings, ...]) -> tuple[Prior, ...]:
    priors = []
    for part in setting if isinstance(setting, tuple) else (setting,):
        priors += [Prior(part.normal is None, text, row or ()) for text, row in zip_longest(part.texts, part.loadings)]
    return tuple(priors)


def _pack_priors(priors: Sequence[Prior]) -> PriorSettings | tuple[PriorSettings, ...]:
    """Return the shortest settings that represent `priors`, the priors of successive states."""
    priors = list(priors)
    while len(priors) > 1 and priors[-1] == priors[-2]._replace(loadings=()):
        priors.pop()
    if len({prior.lognormal for prior in priors}) > 1:
        return tuple(_pack_same_distribution([prior]) for prior in priors)
    return _pack_same_distribution(priors)


def _pack_same_distribution(priors: Sequence[Prior]) -> PriorSettings:
    lognormal, texts, rows = zip(*priors)
    value, rows = texts if len(texts) > 1 else texts[0], rows if any(rows) else ()
    return PriorSettings(lognormal=value, loadings=rows) if lognormal[0] else PriorSettings(normal=value, loadings=rows)


@dataclass(frozen=True)
class Priors:
    """The [prior] table: for each prior key, such as dE or a_l, the priors of successive states."""

    entries: tuple[tuple[str, PriorSettings | tuple[PriorSettings, ...]], ...] = ()

    @classmethod
    def from_states(cls, by_key: Mapping[str, Sequence[Prior]]) -> Self:
        return cls(tuple((prior_key, _pack_priors(priors)) for prior_key, priors in by_key.items()))

    @classmethod
    def from_table(cls, table: PriorTable) -> Self:
        return cls(tuple(table.items()))

    @cached_property
    def table(self) -> PriorTable:
        return dict(self.entries)

    def __contains__(self, prior_key: str) -> bool:
        return prior_key in self.table

    def __or__(self, other: Priors) -> Priors:
        return Priors.from_table(self.table | other.table)

    def select_keys(self, *prior_keys: str) -> Priors:
        return Priors(tuple((prior_key, self.table[prior_key]) for prior_key in prior_keys))

    def resolve_key(self, prior_key: str) -> str | None:
        """Return the table key that applies to `prior_key`, or None. For example, a_l falls back to a."""
        return next((name for name in (prior_key, prior_key.partition("_")[0]) if name in self), None)

    def get_state_priors(self, prior_key: str) -> tuple[Prior, ...]:
        return _unpack_priors(self.table[str(self.resolve_key(prior_key))])

    def get_prior(self, prior_key: str, state: int) -> Prior:
        """Return the prior of `state`. States beyond the last get an independent copy of the last prior."""
        priors = self.get_state_priors(prior_key)
        return priors[state] if state < len(priors) else priors[-1]._replace(loadings=())

    def with_prior(self, prior_key: str, state: int, prior: Prior) -> Priors:
        """Return a copy with `prior` for `state`, preserving the other states' priors and all correlations."""
        prior = prior._replace(loadings=self.get_prior(prior_key, state).loadings)
        count = max(len(self.get_state_priors(prior_key)), state + 2)
        priors = [prior if n == state else self.get_prior(prior_key, n) for n in range(count)]
        return self | Priors.from_states({prior_key: priors})

    @property
    def loadings(self) -> list[tuple[str, tuple[float, ...]]]:
        """The prior key and loadings of every correlated prior."""
        return [(key, prior.loadings) for key in self.table for prior in self.get_state_priors(key) if prior.loadings]

    def validate_keys(self, valid_keys: Sequence[str]) -> None:
        """Raise InputError if a prior is invalid or its key is not in `valid_keys`."""
        for prior_key in self.table:
            if prior_key not in valid_keys:
                message = f"There is no prior {prior_key} in this model. {format_suggestion(prior_key, valid_keys)}"
                raise InputError("unknown-name", message, setting="prior")
            for prior in self.get_state_priors(prior_key):
                prior.parse_moments(prior_key)


def validate_independent_priors(spectra: Mapping[str, Priors]) -> None:
    """Raise InputError if priors are correlated between `spectra`, since each is fitted separately."""
    for first, second in combinations(spectra, 2):
        for (key, row), (other_key, other_row) in product(spectra[first].loadings, spectra[second].loadings):
            if abs(sum(a * b for a, b in zip(row, other_row))) > CORRELATION_TOLERANCE:
                names = f"{first}.{key} and {second}.{other_key}"
                cause = f"The priors {names} are correlated, but spectra are fitted apart."
                raise InputError("bad-prior", f"{cause} Give each spectrum independent priors.", setting="prior")
