"""The model interface that the engines, pages and exports use."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from corecalc.config import Analysis
from corecalc.data.ensemble import Points, Window
from corecalc.inference.kernels.interpreter import Program
from corecalc.inference.kernels.terms import LATER_TIME, LEFT, RIGHT, TIME, Terms
from corecalc.inference.models.parameters import Parameter, Parameters
from corecalc.inference.models.priors import Priors
from corecalc.runtime.arrays import Floats, Ints

TermRows = tuple[Ints, Floats]  # rows of a term table, and their coefficients


class ModelLabels(NamedTuple):
    """The text that pages and messages use for one model type."""

    variable: str
    order: str  # the display name of `Model.order`
    order_singular: str
    order_plural: str  # a format string for any order other than 1
    order_phrase: str
    sensitive_edge: int  # the window edge that results depend on most: 0 for the first, 1 for the last
    fit_hint: str  # the remedy for a bad fit that a larger model improves
    data_hint: str  # the remedy for a bad fit that no larger model improves
    scan_hint: str  # the remedy for a scan with no good fit

    order_names: tuple[str, ...] = ()  # names of the orders, starting at 1
    has_windows: bool = True

    def format_order(self, order: int) -> str:
        if self.order_names:
            return self.order_names[order - 1]
        return self.order_singular if order == 1 else self.order_plural.format(order)


class Model(ABC):
    """A formula with its priors. Subclasses are frozen dataclasses, so equal models share their cached fits."""

    labels: ModelLabels
    priors: Priors

    @property
    @abstractmethod
    def size(self) -> tuple[int, ...]:
        """The model's identifier within its space. It is also the sort key, and seeds the random starts."""

    @property
    def order(self) -> int:
        """The main component of `size`, by which charts group models."""
        return self.size[0]

    @abstractmethod
    def with_order(self, order: int) -> Self: ...

    @property
    def larger_orders(self) -> list[int]:
        """The orders of the larger models that a stable result must agree with."""
        return [self.order + 1, self.order + 2]

    @property
    def reduced_model(self) -> Self | None:
        """The model with one term fewer, whose minimum is a good starting point for this one."""
        return None

    @property
    def alternative_model(self) -> tuple[str, Self] | None:
        """A description of the difference, and a model that differs by a term that data can seldom rule out."""
        return None

    @property
    def variant_suffix(self) -> str:
        """The suffix that distinguishes this model from others of its order in charts."""
        return ""

    @abstractmethod
    def list_parameters(self) -> list[Parameter]:
        """Return the parameters: squared amplitudes, then other amplitudes, then energies."""

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters.from_priors(self.list_parameters(), self.priors)

    @property
    def primary(self) -> Parameter:
        """The headline quantity: the first energy, or the first parameter if there is no energy."""
        return self.parameters.quantities[self.parameters.amplitude_count % len(self.parameters)]

    @property
    def primary_parameter(self) -> Parameter:
        """`primary`, or the first parameter if `primary` is derived and so has no prior."""
        return self.primary if self.primary in self.parameters.index else self.parameters.quantities[0]

    def get_channel_primary(self, channel: int) -> Parameter:
        """Return the main quantity that `channel` determines."""
        return self.primary

    @property
    def initial_guess(self) -> Floats | None:
        """The starting x estimated from the data, or None to start only from the prior centres."""
        return None

    @abstractmethod
    def build_term_rows(self, points: Points) -> list[TermRows]:
        """Return the model at `points` as terms for the kernels to sum."""

    def build_insertion_rows(self, points: Points) -> list[TermRows]:
        """Return the terms at `points` that have three factors and two energies."""
        return []

    def build_program(self, points: Points) -> Program:
        """Return the interpreter program at `points` for any part that is not a sum of terms."""
        return Program(np.zeros((0, 0)), np.zeros((0, 3), np.uint32))

    def filter_columns(self, columns: Ints) -> Ints:
        """Return the subset of the ensemble's `columns` that the model applies to."""
        return columns

    def build_terms(self, points: Points) -> Terms:
        parameters = self.parameters
        table, coefficient = _concatenate_rows(self.build_term_rows(points), TIME + 1)
        insertion, insertion_coefficient = _concatenate_rows(self.build_insertion_rows(points), LATER_TIME + 1)
        squared = table[table[:, LEFT] == table[:, RIGHT], LEFT]
        max_time = max(table[:, TIME].max(initial=0), insertion[:, [TIME, LATER_TIME]].max(initial=0))
        return Terms(
            table=table,
            coefficient=coefficient,
            is_log=parameters.is_log,
            is_stacked=parameters.is_stacked,
            is_squared=(np.bincount(squared, minlength=len(parameters) + 1)[:-1] > 0) & ~parameters.is_log,
            amplitude_count=parameters.amplitude_count,
            point_count=len(points),
            time_span=int(max_time) // 2 * 2 + 2,
            step=points.ensemble.step,
            insertion_table=insertion,
            insertion_coefficient=insertion_coefficient,
            program=self.build_program(points),
        )

    @property
    @abstractmethod
    def formula(self) -> list[str]:
        """The printed formula, one line per channel."""

    @property
    @abstractmethod
    def script(self) -> str:
        """Python that defines `model(z)` for an exported script, from `physical(z)` and `windows`."""

    @property
    def label(self) -> str:
        """The part of an [average] exclude entry before the colon."""
        return str(self.order)

    @property
    def description(self) -> str:
        return self.labels.format_order(self.order)

    def get_cuts(self, points: Points) -> dict[str, int]:
        """Return the cuts, other than the window, that selected `points`."""
        return {}

    @abstractmethod
    def to_dict(self, window: Window) -> dict[str, Any]:
        """Return the fields that identify this model and `window` in the JSON's `models`."""

    @abstractmethod
    def fix_settings(self, settings: Analysis, windows: Sequence[Window], times: Sequence[Floats | None]) -> Analysis:
        """Return `settings` fixed to this model, and to each channel's `windows` and `times` (None for all)."""


def _concatenate_rows(rows: list[TermRows], width: int) -> TermRows:
    table, coefficient = map(np.concatenate, zip((np.zeros((0, width), np.uint32), np.zeros(0)), *rows))
    return table, coefficient


def make_term_rows(points: Ints, slots: list[tuple[int, int, int]], time: Floats, coefficient: Floats) -> TermRows:
    """Return one term at each of `points` for each (left, right, energy) in `slots`."""
    table = np.empty((len(slots), len(points), 5), np.uint32)
    table[..., 0], table[..., 1:4], table[..., 4] = points, np.array(slots)[:, None], time
    return table.reshape(-1, 5), np.broadcast_to(coefficient, table.shape[:2]).ravel()
