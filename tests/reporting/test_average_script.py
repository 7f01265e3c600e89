"""The exported average script, run with lsqfit, reproduces the quoted results."""

import re

import pytest

from corecalc import InputError
from corecalc.analysis.opening import open_pipeline
from corecalc.reporting.export.files import export_analysis
from tests.helpers import get_example_path
from tests.references import REFERENCE_ANALYSES
from tests.reporting.test_export import generate_case, run_script


def assert_script_reproduces_average(pipeline, directory):
    average, output = pipeline.average, "\n".join(run_script(pipeline, directory, average=True))
    parsed = {name: fields for name, *fields in re.findall(r"^([\w.]+) = (.*?)  \((\S+) \+- (\S+)\)$", output, re.M)}
    assert set(parsed) == {
        name for name, weights in zip(average.names, average.mixture.conditional_weights.T) if weights.any()
    }
    assert parsed[average.headline][0] == average.text(average.headline)
    for name, (_, mean, sdev) in parsed.items():
        assert abs(float(mean) - average.value(name)[0]) < 0.01 * float(sdev), name
        assert float(sdev) == pytest.approx(average.value(name)[1], rel=0.005), name


@pytest.mark.slow
@pytest.mark.parametrize("case", ["means", "constant", "matrix", "staggered", "negative cut", "charge"])
def test_script_reproduces_average_on_generated_data(case, tmp_path):
    assert_script_reproduces_average(open_pipeline(*generate_case(case, tmp_path)), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("criterion", ["BAIC", "PPIC"])
def test_script_reproduces_average_with_criterion_and_inputs(criterion, tmp_path):
    options = {"criterion": criterion, "inputs": {"a": "0.1000(3)"}, "derived": {"m": "E0 / a", "high": "E3 - E0"}}
    assert_script_reproduces_average(open_pipeline(get_example_path("pion"), options), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "source",
    [
        *(f"reference/{name}.toml" for name in REFERENCE_ANALYSES),
        "reference/continuum.toml",
        "reference/pcac.toml",
        "data/etas.data",
        "data/f_P.json.gz",
        "data/etmc-two-pions.txt",
        "field/external-error.json.gz",
    ],
)
def test_script_reproduces_average_on_reference_data(shared, source, tmp_path):
    assert_script_reproduces_average(open_pipeline(shared / source, {}), tmp_path)


def test_average_export_requires_py_suffix(tmp_path):
    with pytest.raises(InputError, match=r"must end in \.py"):
        export_analysis(open_pipeline(get_example_path("pion"), {}), tmp_path / "a.toml", average=True)
