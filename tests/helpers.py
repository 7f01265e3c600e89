"""Builders and comparisons that the tests share."""

from dataclasses import replace

import numpy as np
import pytest

from corecalc import Analysis
from corecalc.analysis.pipeline import Pipeline
from corecalc.data.readers import from_array
from corecalc.runtime.paths import ASSETS_DIRECTORY
from corecalc.synthetic import EXAMPLES


def make_mock(name="pion", **changes):
    return replace(EXAMPLES[name], **changes)


def get_example_path(name):
    return ASSETS_DIRECTORY / "examples" / f"{name}.dat"


def make_pipeline(samples, **tables):
    """Return a pipeline of `samples`, with `tables` as in an analysis file."""
    return Pipeline(Analysis.from_dict(tables), from_array(samples))


def split_matrix(matrix):
    return {f"m.{a}{b}": matrix[..., i, j] for i, a in enumerate("ls") for j, b in enumerate("ls")}


def approx_rounding(expected):
    """Match `expected` up to rounding: the order of summation may depend on the code path and the processor."""
    if isinstance(expected, dict):
        return {key: approx_rounding(value) for key, value in expected.items()}
    return pytest.approx(expected, rel=1e-12, abs=0) if isinstance(expected, float | tuple) else expected


def compute_pull(result, name, truth):
    mean, sdev = result.value(name)
    return abs(mean - truth) / sdev


def get_warning_codes(result):
    return {warning.code for warning in result.warnings}


def get_half_width(draws, name):
    return draws.median(name)[1]


def save_samples(directory, samples, name="samples.txt"):
    np.savetxt(directory / name, samples)
    return directory / name
