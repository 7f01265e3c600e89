"""The GEVP levels of a matrix as separate correlators, with keys such as "pipi/level3"."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from corecalc.config import CorrelatorSettings
from corecalc.data.key_selection import find_matrices
from corecalc.data.readers.dataset import Dataset, Level, Series
from corecalc.data.rotation import compute_rotation
from corecalc.errors import InputError
from corecalc.runtime.arrays import Floats

MAX_LEVELS = 64
_LEVEL_KEY_PATTERN = re.compile(r"(.*)/level\d+")


class LevelSeries(NamedTuple):
    series: list[Series]
    energies: Floats  # Approximate, per level.


def format_level_key(matrix: str, index: int) -> str:
    return f"{matrix}/level{index}"


def find_level_matrices(dataset: Dataset, keys: Iterable[str | None]) -> tuple[str, ...]:
    """Return the names of the matrices whose levels `keys` refer to, ignoring keys that `dataset` already has."""
    matches = (_LEVEL_KEY_PATTERN.fullmatch(key) for key in keys if key and key not in dataset.shapes)
    return tuple(dict.fromkeys(match[1] for match in matches if match))


def count_operators(members: Sequence[CorrelatorSettings]) -> int:
    return sum(member.source == member.sink for member in members)


def validate_matrix_size(name: str, members: Sequence[CorrelatorSettings]) -> None:
    if (count := count_operators(members)) > MAX_LEVELS:
        raise InputError("too-large", f"{name} has {count} operators, and the limit is {MAX_LEVELS}. Save a submatrix.")


def with_levels(dataset: Dataset, name: str) -> Dataset:
    """Return `dataset` with a key for each level of the matrix `name`, or unchanged if there is no such matrix."""
    if not (members := find_matrices(dataset.shapes).get(name)):
        return dataset
    validate_matrix_size(name, members)
    elements = tuple((str(m.key), *m.also) for m in members)
    levels = {format_level_key(name, n): Level(name, elements, n) for n in range(count_operators(members))}
    shapes = dict.fromkeys(levels, dataset.shapes[elements[0][0]]) | dict(dataset.shapes)
    return replace(dataset, shapes=shapes, levels={**dataset.levels, **levels}, base=dataset.base or dataset)


def rotate_matrix(name: str, elements: Sequence[Series]) -> LevelSeries:
    """Return the levels of the matrix `name`, from the cleaned `elements` of its upper triangle."""
    times = np.asarray(elements[0].times)
    if any(series.errors is not None for series in elements):
        message = f"The levels of {name} need samples, because means lack the correlations between its elements."
        raise InputError("needs-samples", message, setting="data.levels")
    if not all(np.array_equal(np.asarray(series.times), times) for series in elements):
        message = f"The elements of {name} have different times, so it cannot be rotated to its levels."
        raise InputError("bad-times", message)
    samples = np.stack([series.values for series in elements], axis=-1)
    if (rotation := compute_rotation(samples, times)) is None:
        cause = f"{name} is not a positive matrix with a clear signal at its first times, so it has no levels."
        raise InputError("no-levels", f"{cause} Check its signs and source time, or select fewer operators by key.")
    template = replace(elements[0], imaginary=None, weights=None)
    values, series = np.moveaxis(samples @ rotation.weights, -1, 0), []
    for n, (level, weights, mixing) in enumerate(zip(values, rotation.weights.T, rotation.mixing)):
        external = {f"mixing of level {n} of {name}": level.mean(axis=0) * mixing[None]} if mixing.any() else {}
        for weight, element in zip(weights, elements):
            external |= {source: external.get(source, 0) + weight * modes for source, modes in element.external.items()}
        summary = f"{len(level)} samples × {level.shape[1]} times of level {n} of {len(values)}, by the GEVP of {name}"
        series.append(replace(template, values=level.copy(), summary=summary, external=external))
    return LevelSeries(series, rotation.energies)
