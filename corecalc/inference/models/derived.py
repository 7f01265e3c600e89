"""Derived quantities, and the inputs that they may use."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from corecalc.config import Analysis, expressions
from corecalc.config.expressions import COMPLEX_STEP, CONSTANTS, evaluate_arithmetic, parse_expression
from corecalc.errors import InputError
from corecalc.inference.models.parameters import Parameter, Parameters, Role
from corecalc.runtime import gvars
from corecalc.runtime.arrays import Floats


@dataclass(frozen=True)
class DerivedFormulas:
    """The [derived] table, and the [inputs] that it may use."""

    derived: tuple[tuple[str, str], ...] = ()
    inputs: tuple[tuple[str, str], ...] = ()

    @classmethod
    def from_settings(cls, settings: Analysis) -> DerivedFormulas:
        """Read `settings`, omitting uncertain inputs that a fit formula uses, since those are fit parameters."""
        fitted = {name for formula in settings.formula for name in re.findall(r"\w+", formula.y)}
        inputs = ((n, text) for n, text in settings.inputs.items() if not (n in fitted and _parse_input(n, text)[1]))
        return cls(tuple(settings.derived.items()), tuple(inputs))

    @property
    def exact_inputs(self) -> tuple[tuple[str, float], ...]:
        """The name and value of each input that has no error."""
        moments = self.input_moments.T.tolist()
        return tuple((name, mean) for (name, _), (mean, sdev) in zip(self.inputs, moments) if not sdev)

    @cached_property
    def input_moments(self) -> Floats:
        """The means and sdevs of the inputs, with shape (2, inputs)."""
        return np.array([_parse_input(*pair) for pair in self.inputs]).reshape(-1, 2).T

    def validate_names(self, parameters: Sequence[str]) -> None:
        """Validate the names and expressions against `parameters`, the names in the largest possible model."""
        values: dict[str, Any] = dict.fromkeys(parameters, np.float64(1))
        for (name, _), mean in zip(self.inputs, self.input_moments[0]):
            _validate_name(f"The input {name}", name, values)
            values[name] = mean
        for name, text in self.derived:
            context = f'The derived quantity {name} = "{text[:300]}"'
            _validate_name(context, name, values)
            expressions.validate_expression(context, text, values)
            values[name] = np.float64(1)

    def evaluate_derived(self, names: Sequence[str], values: Floats, pulls: Floats | float = 0.0) -> dict[str, Any]:
        """Return the quantities computable from `values` (..., names), with the inputs shifted by `pulls` sdev."""
        (mean, sdev), shape = self.input_moments, values.shape[:-1]
        inputs = np.broadcast_to(mean + sdev * pulls, (*shape, len(self.inputs)))
        namespace = dict(zip(names, np.moveaxis(values, -1, 0)))
        namespace.update(zip(dict(self.inputs), np.moveaxis(inputs, -1, 0)))
        for name, text in self.derived:
            with np.errstate(all="ignore"), suppress(KeyError):
                namespace[name] = np.broadcast_to(evaluate_arithmetic(parse_expression(text), namespace), shape)
        return {name: namespace[name] for name, _ in self.derived if name in namespace}

    def append_derived(self, names: Sequence[str], values: Floats, pulls: Any = 0.0) -> Floats:
        derived = self.evaluate_derived(names, values, pulls).values()
        return np.concatenate([values, *(column[..., None] for column in derived)], axis=-1) if derived else values

    def compute_derivatives(self, names: Sequence[str], values: Floats, directions: Floats) -> Floats:
        """Return complex-step derivatives (..., names + derived, n) along `directions` (..., names, n)."""
        stepped = values[..., None, :] + 1j * COMPLEX_STEP * directions.swapaxes(-1, -2)
        return (self.append_derived(names, stepped).imag / COMPLEX_STEP).swapaxes(-1, -2)

    def compute_input_shifts(self, names: Sequence[str], values: Floats) -> Floats:
        """Return the shifts (..., names + derived, inputs) at `values` for one sdev of each input."""
        count = len(self.inputs)
        repeated = np.broadcast_to(values[..., None, :] + 0j, (*values.shape[:-1], count, values.shape[-1]))
        stepped = self.append_derived(names, repeated, 1j * COMPLEX_STEP * np.eye(count))
        return (stepped.imag / COMPLEX_STEP).swapaxes(-1, -2)


def _parse_input(name: str, text: str) -> tuple[float, float]:
    with suppress(ValueError, TypeError, OverflowError):
        if np.isfinite(moments := gvars.parse_number(text)).all():
            return moments
    message = f'The input {name} = "{text.strip()}" cannot be read. Write a value and its error, as in "0.0884(6)".'
    raise InputError("bad-input", message, setting="inputs")


def _validate_name(context: str, name: str, reserved: Mapping[str, Any]) -> None:
    if not re.fullmatch(r"[^\W\d]\w{0,39}", name) or name in reserved or name in CONSTANTS:
        message = f"{context} needs another name. Use letters, digits and _, and not the name of a parameter."
        raise InputError("bad-name", message)


@dataclass(frozen=True, eq=False)
class Quantities:
    """A model's parameters, followed by the derived quantities that can be computed from them."""

    parameters: Parameters
    formulas: DerivedFormulas = field(default_factory=DerivedFormulas)

    def __post_init__(self) -> None:
        if predictions := self.parameters.predictions:
            derived = tuple(dict((*predictions, *self.formulas.derived)).items())
            object.__setattr__(self, "formulas", replace(self.formulas, derived=derived))

    @cached_property
    def names(self) -> tuple[str, ...]:
        names = self.parameters.names
        return (*names, *self.formulas.evaluate_derived(names, np.ones(len(names)))) if self.formulas.derived else names

    @cached_property
    def entries(self) -> tuple[Parameter, ...]:
        predicted = dict(self.parameters.predictions)
        derived = (Parameter(n, Role.DERIVED, is_prediction=n in predicted) for n in self.names[len(self.parameters) :])
        return (*self.parameters.quantities, *derived)

    def compute_values(self, x: Floats, rng: np.random.Generator | None = None) -> Floats:
        """Return the quantities at `x`. With `rng`, the inputs are drawn independently for each row."""
        values, formulas = self.parameters.compute_values(x), self.formulas
        if not formulas.derived:
            return values
        pulls = rng.standard_normal((*x.shape[:-1], len(formulas.inputs))) if rng else 0.0
        return formulas.append_derived(self.parameters.names, values, pulls)

    def compute_gradient(self, x: Floats) -> Floats:
        """Return ∂quantities/∂x at `x`, along the last two axes."""
        parameters, gradient = self.parameters, self.parameters.compute_gradient(x)
        if not self.formulas.derived:
            return gradient
        values, width = parameters.compute_values(x), parameters.width
        return self.formulas.compute_derivatives(parameters.names, values, gradient * width) / width

    def compute_input_shifts(self, x: Floats) -> Floats:
        """Return the shifts (..., quantities, inputs) at `x` for one sdev of each input."""
        if not self.formulas.inputs:
            return np.zeros((*x.shape[:-1], len(self.names), 0))
        return self.formulas.compute_input_shifts(self.parameters.names, self.parameters.compute_values(x))
