"""The base classes of all results."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np

from corecalc.config import Analysis
from corecalc.data.fluctuations import Fluctuations
from corecalc.errors import Diagnostic, InputError
from corecalc.inference.fitting.candidate import Candidate
from corecalc.inference.fitting.solution import Gaussian
from corecalc.inference.models.parameters import Parameter, sort_display_names
from corecalc.runtime import gvars
from corecalc.runtime.arrays import Floats, Ints
from corecalc.runtime.text import format_suggestion

QUANTILES = (0.025, 0.16, 0.5, 0.84, 0.975)


def inflate_draws(values: Floats, centre: Floats, inflation: Floats) -> Floats:
    """Scale `values` about `centre` by `inflation`, to include errors that their χ² or resampling omits."""
    return np.where(np.abs(inflation - 1) > 1e-9, centre + (values - centre) * inflation, values)


def to_json_compatible(value: Any) -> Any:
    """Return `value` with lists for arrays and tuples, and None for non-finite floats."""
    if isinstance(value, dict):
        return {key: to_json_compatible(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return to_json_compatible(value.tolist())
    if isinstance(value, list | tuple):
        return [to_json_compatible(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Origin(Protocol):
    """The Python API call that produced a result. It holds the user's input objects."""

    def build_params(self, result: Result) -> dict[str, Any]: ...
    def build_obs(self, result: Result) -> dict[str, Any]: ...
    def list_figures(self, result: Result) -> list[str]: ...
    def plot_figure(self, result: Result, name: str | None, of: str | Sequence[str] | None) -> Any: ...
    def render_html(self, result: Result) -> str: ...


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """What `fit`, `average`, `bootstrap`, `sample` and `check` return.

    Attributes:
        params: The results as correlated gvars, by name.
        obs: The same as pyerrors Obs, if the data were.
        figures: The names that `plot` takes.
        analysis: The settings, with every choice filled in.
        warnings: The diagnostics to read before quoting it, each with a `code`, a `message`, a `setting` and `fixes`.
        treatment: A one-line description of how the covariance was estimated and regulated.
        candidate: The model and points of the analysis's single fit.
        fluctuations: By name, how far each configuration moves the result, times their number.
        listed: The quantities with their roles, in the order of `names` and `estimate`.
        spare: The names of the parameters of spare states, which only absorb contamination from higher ones.
    """

    analysis: Analysis
    warnings: tuple[Diagnostic, ...]
    treatment: str
    candidate: Candidate
    listed: tuple[Parameter, ...]
    linearization: Fluctuations
    spare: frozenset[str] = frozenset()
    origin: Origin | None = None

    def get_base_fields(self, **changes: Any) -> dict[str, Any]:
        """Return the fields of `Result`, updated with `changes`, for constructing a derived result."""
        return {field.name: getattr(self, field.name) for field in fields(Result)} | changes

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the parameters and derived quantities."""
        return tuple(parameter.name for parameter in self.listed)

    @property
    def estimate(self) -> Gaussian:
        """The means and their covariance, in the order of `names`."""
        raise NotImplementedError

    @cached_property
    def fluctuations(self) -> dict[str, Floats]:
        """By name, the first-order fluctuation on every configuration. A file of means gives empty arrays."""
        return dict(zip(self.names, self.linearization.values.T))

    @cached_property
    def params(self) -> dict[str, Any]:
        """Gvars by name, correlated with each other and with other results of the Python API on the same data."""
        if self.origin:
            return self.origin.build_params(self)
        defined = np.isfinite(self.estimate.mean) & np.isfinite(self.estimate.sdev)
        covariance = np.where(defined & defined[:, None], self.estimate.covariance, 0)
        variables = gvars.create_correlated(self.names, np.where(defined, self.estimate.mean, np.nan), covariance)
        return {name: variables[name] for name in self.ordered_names}

    @property
    def _required_origin(self) -> Origin:
        if self.origin is None:
            message = "Only the results of corecalc.fit, corecalc.average and the other API functions support this."
            raise InputError("inapplicable", message)
        return self.origin

    @cached_property
    def obs(self) -> dict[str, Any]:
        """By name, pyerrors Obs on the ensemble of the Obs that were fitted."""
        return self._required_origin.build_obs(self)

    @property
    def figures(self) -> list[str]:
        """The names that `plot` takes, the default first."""
        return self._required_origin.list_figures(self)

    def plot(self, name: str | None = None, of: str | Sequence[str] | None = None) -> Any:
        """Return a `plotly.graph_objects.Figure`.

        Args:
            name: One of `figures`. By default the first.
            of: The quantity or quantities to show, in a figure that has a choice.
        """
        return self._required_origin.plot_figure(self, name, of)

    def _repr_html_(self) -> str | None:
        return self.origin.render_html(self) if self.origin else None

    @property
    def ordered_names(self) -> list[str]:
        """The names, with energies first and derived quantities last."""
        return sort_display_names(self.listed, self.spare)

    @property
    def headline(self) -> str:
        """The name of the primary quantity: for a correlator, the ground state's energy."""
        return self.candidate.model.primary.name

    def value(self, name: str) -> tuple[float, float]:
        """Return the mean and sdev of the quantity `name`."""
        if name not in self.names:
            message = f"This result has no quantity {name}. {format_suggestion(name, self.names)}"
            raise InputError("unknown-name", message)
        i = self.names.index(name)
        return float(self.estimate.mean[i]), math.sqrt(abs(self.estimate.covariance[i, i]))

    def text(self, name: str) -> str:
        """Return the quantity `name`, formatted as in 0.29351(42)."""
        return gvars.format_gvar(*self.value(name))

    def _get_parameter_fields(self) -> dict[str, Floats]:
        """Return the additional JSON fields of each quantity, as arrays in the order of `names`."""
        return {}

    def _serialize_budget(self, budget: dict[str, Floats]) -> dict[str, dict[str, float]]:
        """Transpose `budget`, whose arrays are in the order of `names`, to {name: {source: value}}."""
        return {
            name: {key: part[self.names.index(name)] for key, part in budget.items()} for name in self.ordered_names
        }

    @property
    def formula(self) -> list[str]:
        """The function fitted to each key, which shows the operator that each amplitude belongs to."""
        return self.candidate.model.formula

    def _get_summary_fields(self) -> dict[str, Any]:
        """Return the additional top-level JSON fields."""
        return {}

    def to_dict(self) -> dict[str, Any]:
        """Return the result as the command prints it with --json."""
        columns = {"mean": self.estimate.mean, "sdev": self.estimate.sdev, **self._get_parameter_fields()}
        params = {name: {k: v[self.names.index(name)] for k, v in columns.items()} for name in self.ordered_names}
        params |= {name: params[name] | {"spare": True} for name in self.spare}
        tau_int = dict(zip(self.names, self.linearization.tau_int))
        document = {
            "params": params,
            "tau_int": {name: tau_int[name] for name in self.ordered_names},
            **self._get_summary_fields(),
            "formula": self.formula,
            "treatment": self.treatment,
            "warnings": [warning.to_dict() for warning in self.warnings],
            "analysis": self.analysis.to_dict(),
        }
        return to_json_compatible(document)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name} = {self.text(name)}' for name in self.ordered_names)})"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Draws(Result):
    """A snapshot of an engine that draws from a distribution. The last one is its result."""

    values: Floats  # draws along the leading axes, and `names` along the last
    progress: float  # 1 only in the last snapshot

    @property
    def done(self) -> bool:
        return self.progress >= 1

    def thin_draws(self, max_draws: int = 12_000) -> Self:
        """Thin an unfinished run to about `max_draws` draws, few enough to plot many times per second."""
        stride = self.values.size // (len(self.names) * max_draws)
        return self if self.done or stride < 2 else replace(self, values=self.values[..., ::stride, :])

    @cached_property
    def draws(self) -> dict[str, Floats]:
        """By name: an array of replicas, or of chains × draws."""
        return {name: self.values[..., i] for i, name in enumerate(self.names)}

    @property
    def variance_factor(self) -> float:
        """The variance of the result divided by that of the draws."""
        return 1.0

    @cached_property
    def _flat_values(self) -> Floats:
        return self.values.reshape(-1, len(self.names))

    @cached_property
    def estimate(self) -> Gaussian:
        with np.errstate(all="ignore"):
            mean = self._flat_values.sum(axis=0) / len(self._flat_values)
            deviations = self._flat_values - mean
            return Gaussian(mean, self.variance_factor * deviations.T @ deviations / (len(deviations) - 1))

    @cached_property
    def quantiles(self) -> Floats:
        """(names, QUANTILES): the quantiles of each quantity."""
        if not len(self._flat_values):
            return np.full((len(self.names), len(QUANTILES)), np.nan)
        with np.errstate(invalid="ignore"):
            return np.quantile(self._flat_values.T.copy(), QUANTILES, axis=1).T

    def median(self, name: str) -> tuple[float, float]:
        """Return the median of the quantity `name`, and half the width of its central 68% interval."""
        _, low, median, high, _ = self.quantiles[self.names.index(name)]
        return median, (high - low) / 2

    def _get_parameter_fields(self) -> dict[str, Floats]:
        return {"quantiles": self.quantiles}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Replicas(Draws):
    """Draws from resampled configurations. Runs with the same seed and bin count use the same resampling."""

    replicas: int  # the number of replicas fitted
    index: Ints  # the replica index of each row of `values`

    @property
    def dropped(self) -> int:
        return self.replicas - len(self.values)

    def thin_draws(self, max_draws: int = 12_000) -> Self:
        stride = len(self.values) // max_draws
        if self.done or stride < 2:
            return self
        return replace(self, values=self.values[::stride], index=self.index[::stride])

    @cached_property
    def draws(self) -> dict[str, Floats]:
        """By name, an array indexed by replica, so that runs can be paired. An excluded replica is NaN."""
        padded = np.full((self.replicas, len(self.names)), np.nan)
        padded[self.index] = self.values
        return dict(zip(self.names, padded.T if self.done else self.values.T))
