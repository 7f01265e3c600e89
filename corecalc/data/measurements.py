"""The selected correlators of an analysis, cleaned but not yet folded."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from corecalc.data import autocorrelation as autocorr
from corecalc.data import sample_diagnostics
from corecalc.data.curve import Curve
from corecalc.data.readers.dataset import Series
from corecalc.errors import Diagnostic
from corecalc.runtime.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Correlator:
    """The samples of one key, or its means and errors."""

    key: str
    series: Series
    samples: Floats | None  # None for a file of means.
    numbers: Ints  # 1-based row of each sample in the file.
    positions: Floats  # Position of each sample along its Markov chain.
    labels: Ints  # Identify configurations across correlators.
    external_errors: Mapping[str, Floats]  # As in `Series.external`.

    @property
    def times(self) -> Floats:
        """The file's times, or 0, 1, 2, … if it has none."""
        times = self.series.times
        return np.arange(self.series.values.shape[1], dtype=float) if times is None else times

    @property
    def cleaned_series(self) -> Series:
        """The series with cleaned samples and explicit times, as input to combinations and rotations."""
        values = self.series.values if self.samples is None else self.samples
        return replace(self.series, values=values, times=self.times, external=self.external_errors)

    @property
    def lacks_correlations(self) -> bool:
        """Whether the file has means and errors but no covariance."""
        return self.series.errors is not None and self.series.errors.ndim == 1

    @cached_property
    def curve(self) -> Curve:
        """The mean and covariance, assuming independent samples. Large ensembles are binned first, for speed."""
        if self.samples is None:
            errors = np.asarray(self.series.errors)
            return Curve(self.times, self.series.values[0], errors if errors.ndim == 2 else np.diag(errors**2))
        return Curve(self.times, self.samples.mean(axis=0), Curve.from_samples(self.times, self._bins).covariance)

    @cached_property
    def _bins(self) -> Floats:
        assert self.samples is not None
        return autocorr.bin_samples(self.samples, autocorr.compute_min_bin_size(len(self.samples)))

    @cached_property
    def autocorrelation(self) -> float:
        """2τ_int of the bins of `curve`."""
        if self.samples is None:
            return 1.0
        positions = autocorr.bin_positions(self.positions, autocorr.compute_min_bin_size(len(self.samples)))
        return autocorr.estimate_pooled_two_tau(autocorr.standardise_columns(self._bins), positions)

    @property
    def effective_samples(self) -> float:
        """The equivalent number of independent samples in `curve`."""
        if self.samples is None:
            return np.inf
        return autocorr.count_effective_samples(len(self._bins), self.autocorrelation)

    @cached_property
    def warnings(self) -> list[Diagnostic]:
        if self.samples is None:
            return []
        return sample_diagnostics.diagnose_samples(self.key, self.samples, self.numbers, self.series.imaginary)


@dataclass(frozen=True, eq=False)
class Measurements:
    """Correlators on the same configurations."""

    name: str
    correlators: tuple[Correlator, ...]
    warnings: tuple[Diagnostic, ...]
    resampled: str | None = None  # The resampling method that produced the file's rows.

    def select_channels(self, channels: range) -> Measurements:
        return Measurements(self.name, self.correlators[channels.start : channels.stop], (), self.resampled)
