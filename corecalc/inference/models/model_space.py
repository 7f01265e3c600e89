"""The candidate models and windows for one ensemble, and the interfaces that build them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from corecalc.config import Analysis, DataSettings, ScanSettings
from corecalc.data.ensemble import Channel, Ensemble, Points, Window
from corecalc.data.measurements import Measurements
from corecalc.data.readers.dataset import Dataset
from corecalc.errors import Diagnostic
from corecalc.inference.estimators.gevp import CorrelatorMatrix
from corecalc.inference.estimators.signal import Signal
from corecalc.inference.models.model import Model
from corecalc.inference.models.priors import Priors
from corecalc.runtime.arrays import Floats, Ints

DEFAULT_SPARE_POINTS = 3  # minimum points minus parameters; a shorter window fits anything, and would gain weight
SPARE_STATE_COUNT = 2  # beyond one per operator; with fewer, the top model's bias often exceeds its error


class WindowGrid(NamedTuple):
    """The Cartesian product of `tmins` and `tmaxs`, within the shared `columns`."""

    columns: Ints
    tmins: Floats
    tmaxs: Floats
    subsets: tuple[Ints, ...] = ()  # subsets of `columns`, if the windows are scanned in more than one


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelSpace(ABC):
    """Models that differ only in size, with the windows that they are averaged over."""

    ensemble: Ensemble
    models: tuple[Model, ...]  # in ascending order of size
    largest_model: Model  # has extra terms, so that its χ² tests the data and not the truncation
    ranges: ScanSettings  # with all automatic values resolved
    automatic_priors: Priors  # estimated from the data, regardless of the user's priors
    signals: tuple[Signal, ...] = ()  # one per channel, if the data are correlators
    matrix: CorrelatorMatrix | None = None  # set if the channels form a matrix

    diagnostics: tuple[Diagnostic, ...] = ()
    validation_error: Diagnostic | None = None  # set if the data rule out an average before any fit

    @property
    def lacks_plateau(self) -> bool:
        return False

    @property
    def has_constant(self) -> bool:
        """Whether a constant term was detected in the data or requested by the user."""
        return any(self.ranges.constant or ())

    @property
    @abstractmethod
    def windows(self) -> WindowGrid: ...

    @property
    def default_window(self) -> Window | None:
        """The default window of a single fit, or None to choose it by the scan's weights."""
        return None

    @property
    @abstractmethod
    def parameter_names(self) -> list[str]:
        """The parameter names of the largest model that a user can request."""

    @abstractmethod
    def select_models(self, settings: Analysis) -> tuple[Model, ...]:
        """Return `models`, adjusted to any size that `settings` fixes for the single fit."""

    @abstractmethod
    def resolve_settings(self, settings: Analysis) -> Analysis:
        """Return `settings` with this model type's automatic channel settings filled in."""

    def add_spare_states(self, model: Model) -> Model:
        """Return the default single fit in the window where `model` has the top weight."""
        return model

    def freeze_scan_settings(self, settings: Analysis) -> Analysis:
        """Return `settings` such that fixing the single fit does not change the average."""
        return settings

    @cached_property
    def _min_parameter_count(self) -> int:
        model = self.models[0].with_order(1)
        while model.reduced_model:
            model = model.reduced_model
        return len(model.list_parameters())

    def select_points(self, columns: Ints) -> Points:
        return self.ensemble.build_points(columns, self._min_parameter_count)

    def thin_columns(self, columns: Ints) -> Ints:
        return self.ensemble.thin_columns(columns, self._min_parameter_count)


class DataFeatures(ABC):
    """The features of the data for one model type, independent of the user's priors and ranges."""

    @abstractmethod
    def build_space(self, priors: Priors, ranges: ScanSettings) -> ModelSpace:
        """Return the model space for the user's `priors` and `ranges`, with automatic defaults."""


class ModelSpec(ABC):
    """The user's settings for one model type, excluding priors, ranges and the single fit.

    Subclasses are frozen dataclasses, so that equal specs share their cached ensembles and model spaces.
    """

    @classmethod
    @abstractmethod
    def from_settings(cls, settings: Analysis, dataset: Dataset) -> Self | None:
        """Return the spec, or None unless `settings` requests this model type."""

    @property
    @abstractmethod
    def keys(self) -> tuple[tuple[str, ...], ...]:
        """For each channel, the keys that are averaged into it."""

    @abstractmethod
    def resolve_keys(self, settings: Analysis, dataset: Dataset) -> Analysis:
        """Return `settings` with one table per channel, which names its key in `dataset`."""

    @abstractmethod
    def build_channels(self, measurements: Measurements, data: DataSettings) -> tuple[Channel, ...]: ...

    @abstractmethod
    def extract_features(self, ensemble: Ensemble) -> DataFeatures: ...
