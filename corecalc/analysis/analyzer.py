"""The interface through which every front end runs an analysis, of one spectrum or of several."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from corecalc.analysis.autoconfig.plan import Choice
from corecalc.config import Analysis
from corecalc.config.spectra import join_spectra
from corecalc.data.readers.dataset import Dataset
from corecalc.errors import InputError
from corecalc.inference.averaging.resampled import ResamplingMethod
from corecalc.inference.fitting.run import Run
from corecalc.runtime.text import format_list

if TYPE_CHECKING:
    from corecalc.analysis.pipeline import Pipeline


class Analyzer(ABC):
    """Settings applied to a dataset. Constructing one fits nothing, and each result is computed on first access."""

    settings: Analysis
    dataset: Dataset
    _pipelines: Mapping[str, Pipeline]

    @property
    def pipelines(self) -> Mapping[str, Pipeline]:
        """The pipeline of each spectrum, by name. An analysis that is fitted as one has the single name ""."""
        return self._pipelines

    @abstractmethod
    def validate(self) -> Self:
        """Return `self`, or raise InputError if the settings do not suit the data."""

    def join_settings(self, settings: Mapping[str, Analysis]) -> Analysis:
        """Combine `settings`, which has the keys of `pipelines`, into those of the whole analysis."""
        return join_spectra(self.settings, settings)

    @property
    def single_pipeline(self) -> Pipeline | None:
        """The only pipeline, or None if spectra are fitted separately."""
        return self.pipelines.get("")

    @property
    @abstractmethod
    def resolved_settings(self) -> Analysis:
        """The settings with every automatic choice filled in."""

    @property
    @abstractmethod
    def choices(self) -> list[Choice]:
        """Each entry of `resolved_settings`, with its origin."""

    @property
    @abstractmethod
    def fit(self) -> Any: ...

    @property
    @abstractmethod
    def average(self) -> Any: ...

    @property
    @abstractmethod
    def bootstrap(self) -> Run[Any]: ...

    @property
    @abstractmethod
    def chains(self) -> Run[Any]: ...

    @property
    def averaged_posterior(self) -> Run[Any]:
        """The posterior of the average. Draws of separate spectra cannot be paired if their models differ."""
        cause = f"The averaged posterior is for one spectrum, and this analysis has {format_list(self.pipelines)}."
        remedy = "Choose the keys of one, or resample the average, which keeps the correlations between spectra."
        raise InputError("several-spectra", f"{cause} {remedy}", setting="correlator.key")

    @property
    @abstractmethod
    def checks(self) -> Run[Any]: ...

    @abstractmethod
    def resample_average(self, method: ResamplingMethod) -> Run[Any]:
        """Repeat the whole average on each replica of `method`."""
