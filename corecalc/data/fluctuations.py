"""Per-configuration fluctuations of results, and the errors derived from them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from corecalc.data.autocorrelation import estimate_column_two_tau
from corecalc.data.ensemble import Ensemble
from corecalc.runtime.arrays import Floats, Ints, Variables


class Loadings(NamedTuple):
    """The noise that results on the same configurations share: `matrix` times one unit variate per configuration."""

    labels: Ints  # Configuration labels.
    matrix: Floats  # M, shape (quantities, configurations). The covariance minus M Mᵀ is independent of other results.

    def align_to_labels(self, labels: Ints) -> Floats:
        """Return `matrix` with one column for each of `labels`, which must be a superset of `self.labels`."""
        order, aligned = np.argsort(labels), np.zeros((len(self.matrix), len(labels)))
        aligned[:, order[np.searchsorted(labels, self.labels, sorter=order)]] = np.nan_to_num(self.matrix)
        return aligned


@dataclass(frozen=True, eq=False)
class Fluctuations:
    """First-order response δθ = D δȳ of results to the mean. Configuration i contributes D (yᵢ − ȳ)."""

    ensemble: Ensemble
    jacobian: Floats  # D, shape (quantities, ensemble columns).
    finite_n_factor: Floats  # Per quantity, on the error. D is fitted to the same samples, which biases errors low.
    get_model_loadings: Callable[[], Loadings] | None = None  # An average's model error; one negative label per model.

    @cached_property
    def values(self) -> Floats:
        """The fluctuations before binning, shape (configurations, quantities). A file of means has no rows."""
        ensemble, total = self.ensemble, np.zeros((1, len(self.jacobian)))
        if ensemble.samples is None:
            return total[:0]
        for c, (correlator, channel) in enumerate(zip(ensemble.measurements.correlators, ensemble.channels)):
            jacobian = self.jacobian[:, ensemble.channel == c] @ channel.folding[1]
            total = total + np.asarray(correlator.samples) @ jacobian.T
        return total - total.mean(axis=0)

    @cached_property
    def _binned_values(self) -> Floats:
        assert self.ensemble.samples is not None
        return (self.ensemble.samples - self.ensemble.mean) @ self.jacobian.T

    @cached_property
    def sdev_factor(self) -> Floats:
        """The ratio of each quantity's √(2τ_int) to the one included in the ensemble's covariance."""
        if not self.ensemble.gamma_method:
            return np.ones(len(self.jacobian))
        factor = self.ensemble.binning.factor
        return np.sqrt(estimate_column_two_tau(self._binned_values, self.ensemble.positions, factor) / factor)

    @property
    def tau_int(self) -> Floats:
        """The τ_int included in each quantity's error, in configurations. It is ½ for independent samples."""
        if self.ensemble.samples is None:
            return np.full(len(self.jacobian), np.nan)
        size, factor = self.ensemble.binning
        bin_gain = 1 if size == 1 else size * self._binned_values.var(axis=0) / (self.values.var(axis=0) + 1e-300)
        return factor * self.sdev_factor**2 * bin_gain / 2

    @cached_property
    def loadings(self) -> Loadings:
        count, labels = len(self.values), self.ensemble.measurements.correlators[0].labels
        if not count:
            return Loadings(labels, self.values.T)
        divisor = self.ensemble.estimator.compute_divisor(count, 1)
        scale = self.finite_n_factor * np.sqrt(2 * self.tau_int / count / divisor)
        return Loadings(labels, scale[:, None] * self.values.T)

    def compute_mean_jacobian(self, channel: int) -> Floats:
        """Return `finite_n_factor` times the Jacobian to the unfolded means of `channel`, shape (quantities, times)."""
        jacobian = self.jacobian[:, self.ensemble.channel == channel]
        return self.finite_n_factor[:, None] * jacobian @ self.ensemble.channels[channel].folding[1]

    @cached_property
    def gvar_jacobian(self) -> tuple[Floats, Variables]:
        """The Jacobian to all means that were given as gvars, and those gvars. Both are empty for other data."""
        variables = [array for c in self.ensemble.measurements.correlators if (array := c.series.variables) is not None]
        blocks = [self.jacobian[:, :0], *map(self.compute_mean_jacobian, range(len(variables)))]
        return np.hstack(blocks), np.concatenate([np.zeros(0, object), *variables])

    @cached_property
    def external_errors(self) -> dict[str, Floats]:
        """The shift per sdev of each mode, shape (quantities, modes), by external error source."""
        return {name: self.jacobian @ shifts.T for name, shifts in self.ensemble.external_errors.items()}

    def correct_covariance(self, covariance: Floats, prior_part: Floats) -> Floats:
        """Return `covariance` with all but `prior_part` scaled for autocorrelation, and the external errors added."""
        scaled = covariance + (covariance - prior_part) * (np.outer(self.sdev_factor, self.sdev_factor) - 1)
        return scaled + sum(shift @ shift.T for shift in self.external_errors.values())
