"""A user-defined formula of a correlator's time or of a table's columns."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np

from corecalc.config import Analysis, FormulaSettings, expressions
from corecalc.config.expressions import COMPLEX_STEP, evaluate_arithmetic, list_names, parse_expression
from corecalc.data.ensemble import Points, Window
from corecalc.inference.kernels.interpreter import Program
from corecalc.inference.models.compiler import compile_program
from corecalc.inference.models.model import Model, ModelLabels, TermRows
from corecalc.inference.models.parameters import Parameter, Parameters, Role
from corecalc.inference.models.priors import Priors
from corecalc.runtime.arrays import Floats, Ints

ZERO_SUBSTITUTE = 1e-150  # replaces a variable of 0 in a prediction, so that a² log a evaluates to its limit

_SCRIPT_TEMPLATE = """\
VARIABLES = {{  # at every point, fitted or not
{variables}}}


def model(z):
    p = {{name: values[0] for name, values in physical(z).items()}}
    p |= {{name: np.array(values)[keep] for name, values in VARIABLES.items()}}
    return np.zeros(np.sum(keep)) + {code}
"""


@dataclass(frozen=True, eq=False)
class FormulaVariables:
    """The independent variables of the formulas of one analysis."""

    columns: Mapping[str, Floats]  # by variable name, the value at each of the ensemble's columns
    uncertain_masks: Mapping[str, Mapping[str, Floats]]  # by variable with errors, each parameter's column mask
    constants: Mapping[str, float]
    predictions: Mapping[str, Mapping[str, float]]
    is_table: bool
    available_names: tuple[str, ...]  # all variable names, including those that no formula uses

    @cached_property
    def values(self) -> dict[str, Floats]:
        masks = {f"at_{name}": mask for by_name in self.uncertain_masks.values() for name, mask in by_name.items()}
        return {**self.columns, **masks}


@dataclass(frozen=True)
class FormulaModel(Model):
    priors: Priors
    all_settings: tuple[FormulaSettings, ...]  # all averaged formulas, in the user's order
    number: int  # the 1-based index into `all_settings`
    variables: FormulaVariables = field(repr=False)

    @property
    def settings(self) -> FormulaSettings:
        return self.all_settings[self.number - 1]

    @cached_property
    def labels(self) -> ModelLabels:  # type: ignore[override]
        return ModelLabels(
            variable="row" if self.variables.is_table else "t",
            order="formula",
            order_singular="",
            order_plural="",
            order_phrase="with formula {}",
            sensitive_edge=0,
            fit_hint="Try another formula, or leave points out.",
            data_hint="Check the formula and the errors, and start the priors near the solution.",
            scan_hint="Add a formula with further terms, or leave points out.",
            order_names=tuple(settings.title for settings in self.all_settings),
            has_windows=not self.variables.is_table,
        )

    @property
    def size(self) -> tuple[int, ...]:
        return (self.number,)

    def with_order(self, order: int) -> Self:
        """Return formula number `order`, or self if that has a different `primary` and so is not comparable."""
        other = replace(self, number=min(max(order, 1), len(self.all_settings)))
        return other if other.primary == self.primary else self

    @property
    def larger_orders(self) -> list[int]:
        count, orders = len(self.formula_parameters), range(1, len(self.all_settings) + 1)
        return [n for n in orders if len(self.with_order(n).formula_parameters) > count]

    def substitute_point(self, point: Mapping[str, float]) -> str:
        """Return the formula with the constants and the variables in `point` replaced by their values."""
        numbers = {name: repr(value or ZERO_SUBSTITUTE) for name, value in point.items()}
        exact = {name: repr(value) for name, value in self.variables.constants.items()}
        return ast.unparse(expressions.substitute_names(self.settings.y, exact | numbers))

    @cached_property
    def _expression(self) -> ast.expr:
        masks = self.variables.uncertain_masks
        sums = {variable: " + ".join(f"{name} * at_{name}" for name in masks[variable]) for variable in masks}
        return expressions.substitute_names(self.substitute_point({}), sums)

    @cached_property
    def formula_parameters(self) -> list[str]:
        """The names of the parameters that appear in the formula's text."""
        return [n for n in list_names(parse_expression(self.substitute_point({}))) if n not in self.variables.columns]

    def list_parameters(self) -> list[Parameter]:
        """Return the parameters. Every formula includes all uncertain variables, so that the IC penalty is equal."""
        names = [*self.formula_parameters, *chain.from_iterable(self.variables.uncertain_masks.values())]
        return [Parameter(name, Role.COEFFICIENT, name, name) for name in names]

    @cached_property
    def parameters(self) -> Parameters:
        predictions = tuple((name, self.substitute_point(point)) for name, point in self.variables.predictions.items())
        parameters = Parameters.from_priors(self.list_parameters(), self.priors)
        return replace(parameters, predictions=predictions, even_indices=self._find_even_parameters(parameters))

    @np.errstate(all="ignore")
    def _find_even_parameters(self, parameters: Parameters) -> tuple[int, ...]:
        """Return the indices of even `parameters`, such as E in cosh(E t), whose symmetric posterior has mean zero."""
        reference = parameters.to_natural(parameters.centre + 0.01 * parameters.width)
        flipped = reference * np.vstack([1 - 2 * np.eye(len(reference)), np.ones(len(reference))])
        values = dict(zip(parameters.names, flipped.T[..., None])) | self.variables.values
        *reflected, baseline = evaluate_arithmetic(self._expression, values)
        is_even = [np.allclose(other, baseline, 1e-14, 0, equal_nan=True) for other in reflected]
        return tuple(a for a in range(len(self.formula_parameters)) if is_even[a] and not parameters.is_log[a])

    @cached_property
    def primary(self) -> Parameter:
        """The first prediction, or else the first parameter common to all formulas, preferring a correlator's rates."""
        for name in self.variables.predictions:
            return Parameter(name, Role.DERIVED, is_prediction=True)
        trees = [parse_expression(settings.y) for settings in self.all_settings]
        calls = (node for node in ast.walk(trees[0]) if isinstance(node, ast.Call))
        rates = set() if self.variables.is_table else {name for call in calls for name in list_names(call)}
        common = set(self.formula_parameters).intersection(*map(list_names, trees))
        shared = [name for name in list_names(trees[0]) if name in common]
        name = min(shared, key=lambda name: name not in rates, default=self.formula_parameters[0])
        return self.list_parameters()[self.formula_parameters.index(name)]

    def build_term_rows(self, points: Points) -> list[TermRows]:
        return []

    def build_program(self, points: Points) -> Program:
        values = {name: column[points.columns] for name, column in self.variables.values.items()}
        return compile_program(self._expression, self.parameters.names, values, len(points))

    def filter_columns(self, columns: Ints) -> Ints:
        if not self.settings.where:
            return columns
        values = {name: column[columns] for name, column in self.variables.columns.items()}
        condition = parse_expression(self.settings.where)
        mask = expressions.evaluate_condition(condition, {**self.variables.constants, **values})
        return columns[np.broadcast_to(mask, columns.shape)]

    def evaluate_curve(self, x: Floats, point: Mapping[str, Any]) -> tuple[Floats, Floats]:
        """Return the formula for parameters `x` at the variable values in `point`, and its gradient (values, k)."""
        parameters = self.parameters
        steps = 1j * COMPLEX_STEP * parameters.compute_gradient(x).T * parameters.width[:, None]
        stepped = dict(zip(parameters.names, (parameters.to_natural(x) + steps).T))
        values = {name: np.where(column == 0, ZERO_SUBSTITUTE, column)[:, None] for name, column in point.items()}
        with np.errstate(all="ignore"):
            result = evaluate_arithmetic(parse_expression(self.substitute_point({})), stepped | values)
        result = result + np.zeros((len(next(iter(values.values()))), len(x)))
        return result.real[:, 0], result.imag / COMPLEX_STEP / parameters.width

    @property
    def formula(self) -> list[str]:
        return [f"y = {self.settings.y}" + (f", where {self.settings.where}" if self.settings.where else "")]

    @property
    def script(self) -> str:
        names = [name for name in list_names(self._expression) if name in self.variables.values]
        variables = "".join(f"    {name!r}: {self.variables.values[name].tolist()},\n" for name in names)
        code = expressions.to_python(ast.unparse(self._expression), "p")
        return _SCRIPT_TEMPLATE.format(variables=variables, code=f"({code})")

    def to_dict(self, window: Window) -> dict[str, Any]:
        return {"formula": self.settings.title, "tmin": window[0], "tmax": window[1]}

    def fix_settings(self, settings: Analysis, windows: Sequence[Window], times: Sequence[Floats | None]) -> Analysis:
        settings = settings.edit("model", formula=self.settings.title)
        if self.variables.is_table:
            return settings
        fit_times = None if times[0] is None else tuple(map(int, times[0]))
        return settings.edit("correlator", window=(int(windows[0][0]), int(windows[0][1])), times=fit_times)
