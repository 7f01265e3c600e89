"""A polynomial in x–y data, averaged over its degree and over the largest x that is fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import msgspec
import numpy as np

from corecalc.config import MAX_STATES, Analysis, CorrelatorSettings, DataSettings, ScanSettings
from corecalc.data.ensemble import Channel, Ensemble, Points, Window
from corecalc.data.key_selection import select_correlators
from corecalc.data.measurements import Measurements
from corecalc.data.readers.dataset import Dataset
from corecalc.errors import InputError, Setting
from corecalc.inference.models.model import Model, ModelLabels, TermRows, make_term_rows
from corecalc.inference.models.model_space import DEFAULT_SPARE_POINTS, DataFeatures, ModelSpace, ModelSpec, WindowGrid
from corecalc.inference.models.parameters import Parameter, Role
from corecalc.inference.models.priors import Prior, Priors
from corecalc.runtime.arrays import Floats

DEFAULT_DEGREE_RANGE = (0, 5)  # as in the example in Neil's talk
MAX_TRIAL_DEGREE = 3

_SCRIPT_TEMPLATE = """\
def model(z):
    x = stored["time"][keep] / {scale!r}
    return sum(c * x**i for i, c in enumerate(physical(z)["c"]))
"""


@dataclass(frozen=True)
class PolynomialModel(Model):
    """Σ cᵢ (x/scale)ⁱ."""

    priors: Priors
    scale: float
    degree: int

    labels = ModelLabels(
        variable="x",
        order="degree",
        order_singular="degree 1",
        order_plural="degree {}",
        order_phrase="at degree {}",
        sensitive_edge=1,
        fit_hint="Raise the degree or shorten the range.",
        data_hint="Check x and the errors, or shorten the range.",
        scan_hint="Allow a higher degree.",
    )

    @property
    def size(self) -> tuple[int, ...]:
        return (self.degree,)

    def with_order(self, order: int) -> Self:
        return replace(self, degree=order)

    def list_parameters(self) -> list[Parameter]:
        return [Parameter(f"c{i}", Role.COEFFICIENT, f"c{i}", "c", i) for i in range(self.degree + 1)]

    def build_term_rows(self, points: Points) -> list[TermRows]:
        k = self.degree + 1
        powers = (points.time / self.scale) ** np.arange(k)[:, None]
        return [make_term_rows(np.arange(len(points)), [(i, k, k) for i in range(k)], 0 * points.time, powers)]

    @property
    def formula(self) -> list[str]:
        return [f"y = Σ cᵢ (x/{self.scale:g})ⁱ"]

    @property
    def script(self) -> str:
        return _SCRIPT_TEMPLATE.format(scale=self.scale)

    def to_dict(self, window: Window) -> dict[str, Any]:
        return {"degree": self.degree, "tmin": window[0], "tmax": window[1], "xmax": window[1]}

    def fix_settings(self, settings: Analysis, windows: Sequence[Window], times: Sequence[Floats | None]) -> Analysis:
        fit_times = None if times[0] is None else tuple(map(float, times[0]))
        return settings.edit("polynomial", degree=self.degree, window=tuple(map(float, windows[0])), times=fit_times)


@dataclass(frozen=True, eq=False, kw_only=True)
class PolynomialSpace(ModelSpace):
    scale: float

    @property
    def windows(self) -> WindowGrid:
        assert self.ranges.xmax
        (low, high), ensemble = self.ranges.xmax, self.ensemble
        columns = self.thin_columns(ensemble.find_window_columns([(-np.inf, high)]))
        x = ensemble.time[columns]
        return WindowGrid(columns, np.array([-np.inf]), np.append(x[x >= low], high))

    @property
    def default_window(self) -> Window:
        return float(self.ensemble.time.min()), float(self.ensemble.time.max())

    @property
    def parameter_names(self) -> list[str]:
        return [parameter.name for parameter in self.largest_model.with_order(MAX_STATES).list_parameters()]

    def select_models(self, settings: Analysis) -> tuple[Model, ...]:
        degree = settings.polynomial.degree if settings.polynomial else None
        return self.models if degree is None else (self.largest_model.with_order(degree),)

    def resolve_settings(self, settings: Analysis) -> Analysis:
        return settings.edit("polynomial", x=tuple(self.ensemble.channels[0].times.tolist()), scale=self.scale)


@dataclass(frozen=True)
class PolynomialFeatures(DataFeatures):
    ensemble: Ensemble
    scale: float

    def build_space(self, priors: Priors, ranges: ScanSettings) -> ModelSpace:
        ensemble, scale = self.ensemble, self.scale
        for name in ("tmin", "tmax", "states", "oscillating", "constant", "margin", "separation"):
            if getattr(ranges, name):
                setting = Setting(f"average.{name}")
                message = t"{setting} does not apply to a polynomial, which takes degree and xmax. Remove it."
                raise InputError("inapplicable", message)
        priors.validate_keys(["c"])
        curve, xmax = ensemble.get_curve(0), float(ensemble.time.max())
        magnitude = float(np.max(np.abs(curve.mean) + curve.sdev)) or 1.0
        priors = Priors.from_states({"c": [Prior.from_scale(magnitude)]}) | priors
        (low, high), spare = ranges.degree or DEFAULT_DEGREE_RANGE, ranges.spare
        if spare is None:  # with few points, a line and a parabola must still be among the models
            spare = int(np.clip(len(curve.times) - 3, len(curve.times) > 2, DEFAULT_SPARE_POINTS))
        return PolynomialSpace(
            ensemble=ensemble,
            models=tuple(PolynomialModel(priors, scale, degree) for degree in range(low, high + 1)),
            largest_model=PolynomialModel(priors, scale, min(high, MAX_TRIAL_DEGREE)),
            ranges=msgspec.structs.replace(ranges, degree=(low, high), xmax=ranges.xmax or (xmax, xmax), spare=spare),
            automatic_priors=priors,
            scale=scale,
        )


@dataclass(frozen=True)
class PolynomialSpec(ModelSpec):
    key: str
    x: tuple[float, ...] | None
    scale: float | None

    @classmethod
    def from_settings(cls, settings: Analysis, dataset: Dataset) -> Self | None:
        if (polynomial := settings.polynomial) is None:
            return None
        key = select_correlators(dataset, [CorrelatorSettings(key=polynomial.key)])[0].key
        return cls(str(key), polynomial.x, polynomial.scale)

    @property
    def keys(self) -> tuple[tuple[str, ...], ...]:
        return ((self.key,),)

    def resolve_keys(self, settings: Analysis, dataset: Dataset) -> Analysis:
        return settings.edit("polynomial", key=self.key)

    def build_channels(self, measurements: Measurements, data: DataSettings) -> tuple[Channel, ...]:
        times = measurements.correlators[0].times
        if self.x and len(self.x) != len(times):
            message = f"x has {len(self.x)} values, but each sample of {measurements.name} has {len(times)}. Correct x."
            raise InputError("bad-shape", message, setting="polynomial.x")
        return (Channel(self.key, np.array(self.x, float) if self.x else times),)

    def extract_features(self, ensemble: Ensemble) -> DataFeatures:
        return PolynomialFeatures(ensemble, self.scale or float(np.abs(ensemble.time).max()) or 1.0)
