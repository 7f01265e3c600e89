"""Preparation of a Dataset for one analysis: as a table of points, or with keys for combinations and levels."""

from dataclasses import replace
from functools import cache, reduce

from corecalc.config import PointsSettings
from corecalc.data.combined_keys import validate_combination
from corecalc.data.key_selection import resolve_key
from corecalc.data.levels import with_levels
from corecalc.data.loading import load_measurements
from corecalc.data.readers import Layout, read_dataset
from corecalc.data.readers.dataset import Combination, Dataset, Series
from corecalc.data.readers.points import to_points_dataset
from corecalc.errors import InputError


def prepare_dataset(
    base: Dataset,
    points: PointsSettings | None,
    combinations: tuple[tuple[str, Combination], ...],
    matrices: tuple[str, ...],
    layout: Layout,
) -> Dataset:
    if points:
        return to_points_dataset(base, points)
    source = base if base.shapes else replace(read_dataset(base.files, layout, base.name), base=base)
    dataset = reduce(with_levels, matrices, source)
    for name, spec in combinations:
        if name in dataset.shapes:
            message = f"{base.name} already has a key {name}. Give the combination another name."
            raise InputError("name-conflict", message, setting="combine")
        combination = spec._replace(keys=tuple((label, resolve_key(dataset, key)) for label, key in spec.keys))
        validate_combination(name, combination)
        shapes = {**dataset.shapes, name: dataset.shapes[combination.keys[0][1]]}
        dataset = replace(dataset, shapes=shapes, combinations={**dataset.combinations, name: combination}, base=base)
    if dataset is source:
        return source

    @cache
    def load_series(key: str) -> Series:
        if key in source.shapes:
            return source.load(key)
        return load_measurements(dataset, ((key,),), (), None).correlators[0].series

    # The last combination, if any, is the default key.
    find_default_key = (lambda: combinations[-1][0]) if combinations else source.find_default_key
    return replace(dataset, load=load_series, find_default_key=find_default_key)
