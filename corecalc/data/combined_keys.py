"""Derived correlators that are functions of the means of other correlators."""

import ast
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from corecalc.config.expressions import COMPLEX_STEP, evaluate_arithmetic, substitute_names, validate_expression
from corecalc.data.readers.dataset import Combination, Series
from corecalc.errors import InputError
from corecalc.runtime.arrays import Floats


def _extract_references(combination: Combination) -> tuple[ast.expr, dict[str, tuple[str, ast.expr]]]:
    """Return the AST of `combination` with a placeholder for each A(time), and the (key, time) of each placeholder."""
    keys, references = dict(combination.keys), dict[str, tuple[str, ast.expr]]()

    class ReferenceReplacer(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return self.visit(ast.Call(node, [ast.Name("t")], [])) if node.id in keys else node

        def visit_Call(self, node: ast.Call) -> Any:
            if isinstance(node.func, ast.Name) and node.func.id in keys and len(node.args) == 1 and not node.keywords:
                references[name := f"_{len(references)}"] = keys[node.func.id], node.args[0]
                return ast.Name(name)
            return self.generic_visit(node)

    return ReferenceReplacer().visit(substitute_names(combination.expression, {})), references


def validate_combination(name: str, combination: Combination) -> None:
    def evaluate_node(_: ast.expr, values: Mapping[str, Any]) -> Any:
        node, references = _extract_references(combination)
        scalars = {name: value for name, value in values.items() if name not in dict(combination.keys)}
        if not references:
            message = f"The expression of {name} uses none of its keys. Write them as in A(t) or A(t+1)."
            raise InputError("bad-combination", message, setting="combine")
        times = {reference: evaluate_arithmetic(time, scalars) for reference, (_, time) in references.items()}
        return evaluate_arithmetic(node, scalars | times)

    names = ["t", *dict(combination.keys), *dict(combination.constants)]
    validate_expression(f'The expression "{combination.expression[:80]}"', combination.expression, names, evaluate_node)


@np.errstate(all="ignore")
def combine_series(name: str, combination: Combination, parts: Mapping[str, Series]) -> Series:
    """Return the samples f(ȳ) + ∇f · (yᵢ − ȳ), where f is `combination` and yᵢ are the samples of `parts`.

    Their mean is exactly f(ȳ), and their scatter gives its error. `parts` must be cleaned and have explicit times.
    A time is dropped if it references a time that a part lacks, or if f is not finite there.
    """
    node, references = _extract_references(combination)
    first = parts[next(iter(references.values()))[0]]
    values = {**dict(combination.constants), "t": (times := np.asarray(first.times))}
    columns, valid = {}, np.ones(len(times), bool)
    for reference, (key, time) in references.items():
        requested, available = evaluate_arithmetic(time, values) + 0 * times, np.asarray(parts[key].times)
        columns[reference] = np.abs(available - requested[:, None]).argmin(axis=1)
        valid &= np.abs(available[columns[reference]] - requested) < 1e-6 * (1 + np.abs(requested))
    inputs = {reference: parts[key].values[:, columns[reference]] for reference, (key, _) in references.items()}
    means = {reference: samples.mean(axis=0) for reference, samples in inputs.items()}
    samples, external = evaluate_arithmetic(node, values | means) + 0 * first.values, dict[str, Floats]()
    for reference, mean in means.items():
        step = COMPLEX_STEP * (np.abs(mean) + np.std(inputs[reference], axis=0) + 1e-200)
        slope = evaluate_arithmetic(node, values | means | {reference: mean + 1j * step}).imag / step
        samples = samples + slope * (inputs[reference] - mean)
        for source, modes in parts[references[reference][0]].external.items():
            external[source] = external.get(source, 0) + slope * modes[:, columns[reference]]
    valid &= np.isfinite(samples).all(axis=0)
    if not valid.any():
        message = f"{name} is not finite at any time. Check its expression and the times that it references."
        raise InputError("bad-combination", message, setting="combine")
    summary = f"{len(samples)} samples × {valid.sum()} times of {combination.expression}, of the means"
    external = {source: modes[:, valid] for source, modes in external.items()}
    objects = None if first.objects is None else first.objects[valid]
    series = replace(first, values=samples[:, valid], times=times[valid], summary=summary, objects=objects)
    return replace(series, imaginary=None, weights=None, external=external)
