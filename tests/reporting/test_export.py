import json
import re
import subprocess
import sys

import numpy as np
import pytest

import corecalc
from corecalc.analysis.opening import open_pipeline
from corecalc.reporting.export.files import export_analysis
from tests.helpers import approx_rounding, get_example_path, get_warning_codes, make_mock, save_samples
from tests.references import REFERENCE_ANALYSES


def run_script(pipeline, directory, average=False):
    export_analysis(pipeline, directory / "fit.py", average)
    imports = re.findall(r"^(?:import|from) (\w+)", (directory / "fit.py").read_text(), re.M)
    assert set(imports) == {"pathlib", "gvar", "lsqfit", "numpy"}
    process = subprocess.run([sys.executable, directory / "fit.py"], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout.splitlines()


def assert_script_reproduces_fit(pipeline, directory):
    fit, (summary, *lines) = pipeline.fit, run_script(pipeline, directory)
    assert [float(n) for n in re.findall(r"= (\S+)", summary)] == pytest.approx(
        [fit.chi2, fit.dof, fit.logGBF], abs=2e-3
    )
    parsed = {
        name: (float(m), float(s))
        for name, m, s in (re.fullmatch(r"([\w.]+) = .*\((\S+) \+- (\S+)\)", x).groups() for x in lines)
    }
    assert set(parsed) == set(fit.names)
    for name, (mean, sdev) in parsed.items():
        assert abs(mean - fit.value(name)[0]) < 0.01 * sdev
        assert sdev == pytest.approx(fit.value(name)[1], rel=0.005)


def generate_case(case, directory):
    pion = make_mock().draw(1)
    match case:
        case "few samples":
            return save_samples(directory, 1e-15 * pion[:12]), {"derived": {"f": "a0**2 * sqrt(2/E0) + abs(E0 - pi)"}}
        case "autocorrelated":
            return save_samples(directory, -make_mock("upsilon").draw(1, 1500, 0.8)), {}
        case "means":
            return save_samples(directory, np.column_stack([np.arange(48), pion.mean(0), pion.std(0) / 14])), {}
        case "constant":
            return save_samples(directory, pion + 0.01), {"constant": True, "covariance": "diagonal"}
        case "matrix":
            return get_example_path("matrix"), {"key": "matrix", "exclude": list(range(16, 151))}
        case "negative cut":
            return save_samples(directory, pion), {"svdcut": -0.003, "states": 2, "window": (6, 24)}
        case "physical times":
            return save_samples(directory, np.column_stack([0.25 * np.arange(48), pion.T])), {}
        case "formula":
            combine = {"mass": 'log("correlator"(t) / "correlator"(t+1))'}
            options = {"formula": ["m", "m + Z * b * exp(-0.5 * t) where t > 2"], "inputs": {"Z": "1.0(1)"}}
            return save_samples(directory, make_mock("upsilon").draw(1)), {
                "combine": combine,
                "derived": {"twice": "2 * m"},
                **options,
            }
        case "charge":
            return get_example_path(case), {"three_point": ["3ptT8", "3ptT10"], "derived": {"g": "V_00 / E0"}}
    return get_example_path(case), {}


CASES = ["few samples", "autocorrelated", "means", "constant", "matrix", "staggered", "negative cut", "physical times"]
CASES += ["charge", "formula"]


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_script_reproduces_fit_on_generated_data(case, tmp_path):
    assert_script_reproduces_fit(open_pipeline(*generate_case(case, tmp_path)), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "source",
    [
        *(f"reference/{name}.toml" for name in REFERENCE_ANALYSES),
        "data/etas.data",
        "data/corr_pure.dat",
        "inputs/few-samples.txt",
    ],
)
def test_script_reproduces_fit_on_reference_data(shared, source, tmp_path):
    assert_script_reproduces_fit(open_pipeline(shared / source, {}), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_analysis_file_round_trip_preserves_results(case, tmp_path):
    pipeline = open_pipeline(*generate_case(case, tmp_path))
    (tmp_path / "out").mkdir()
    [path] = export_analysis(pipeline, tmp_path / "out" / "a.toml")
    reloaded = open_pipeline(path, {})
    assert (
        reloaded.resolved_settings.edit(data=pipeline.resolved_settings.data, automatic={})
        == pipeline.resolved_settings
    )
    assert reloaded.fit.to_dict()["params"] == approx_rounding(pipeline.fit.to_dict()["params"])
    assert reloaded.average.to_dict()["params"] == approx_rounding(pipeline.average.to_dict()["params"])
    assert "data-changed" not in get_warning_codes(reloaded.fit)


def test_changed_data_emit_warning(tmp_path):
    [path] = export_analysis(open_pipeline(save_samples(tmp_path, make_mock().draw(1)), {}), tmp_path / "a.toml")
    save_samples(tmp_path, make_mock().draw(2))
    assert "data-changed" in get_warning_codes(corecalc.fit(path))


def test_export_does_not_overwrite_input(tmp_path):
    np.savez(tmp_path / "pion.npz", pion=make_mock().draw(1))
    original = (tmp_path / "pion.npz").read_bytes()
    with pytest.raises(corecalc.InputError, match="would be overwritten"):
        export_analysis(open_pipeline(tmp_path / "pion.npz", {}), tmp_path / "pion.py")
    assert (tmp_path / "pion.npz").read_bytes() == original


@pytest.mark.slow
def test_keys_are_escaped_in_script_and_report(tmp_path):
    key = '</script><img src=x>"""\nraise SystemExit(3)'
    (tmp_path / "c.json").write_text(json.dumps({key: make_mock().draw(1).tolist()}))
    pipeline = open_pipeline(tmp_path / "c.json", {"mocks": 20, "replicas": 100})
    assert pipeline.setup.spec.keys == ((key,),)
    assert_script_reproduces_fit(pipeline, tmp_path)
    page = export_analysis(pipeline, tmp_path / "r.html")[0].read_text(encoding="utf-8")
    assert "<img src=x>" not in page
    assert pipeline.average.text("E0") in page


def test_script_export_does_not_overwrite_unrelated_npz(tmp_path):
    pipeline = open_pipeline(get_example_path("pion"), {})
    np.savez(tmp_path / "kaon.npz", mine=[1, 2])
    with pytest.raises(corecalc.InputError, match="would be overwritten"):
        export_analysis(pipeline, tmp_path / "kaon.py")
    assert [path.name for path in tmp_path.iterdir()] == ["kaon.npz"]
    assert list(np.load(tmp_path / "kaon.npz")) == ["mine"]
    assert export_analysis(pipeline, tmp_path / "pion.py") == export_analysis(pipeline, tmp_path / "pion.py")


def test_failed_write_preserves_existing_file(tmp_path, monkeypatch):
    def write_partially(path, content):
        with path.open("wb") as file:
            file.write(content[:10])
        raise OSError(28, "No space left on device")

    (tmp_path / "a.toml").write_text("old")
    monkeypatch.setattr(type(tmp_path), "write_bytes", write_partially)
    with pytest.raises(corecalc.InputError, match="No space left"):
        export_analysis(open_pipeline(get_example_path("pion"), {}), tmp_path / "a.toml")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.toml": "old"}


@pytest.mark.slow
def test_export_records_automatic_settings(tmp_path):
    np.savez(tmp_path / "two.npz", pion=make_mock().draw(1), upsilon=make_mock("upsilon").draw(1, 200))
    [path] = export_analysis(open_pipeline(tmp_path / "two.npz", {"key": "pion", "seed": 3}), tmp_path / "a.toml")
    assert "conditional" in get_warning_codes(corecalc.fit(path))
    assert corecalc.check(path, mocks=20).closure.averaged
    expected = corecalc.average(tmp_path / "two.npz", key="upsilon", seed=3)
    assert corecalc.average(path, key="upsilon").value("E0") == approx_rounding(expected.value("E0"))
    [second_path] = export_analysis(open_pipeline(path, {}), tmp_path / "b.toml")
    assert second_path.read_text() == path.read_text()


def test_edited_automatic_setting_becomes_user_setting(tmp_path):
    [path] = export_analysis(open_pipeline(save_samples(tmp_path, make_mock().draw(1)), {}), tmp_path / "a.toml")
    path.write_text(corecalc.Analysis.load(path).edit("correlator", window=(7, 20)).to_toml())
    fit = corecalc.fit(path, exclude=[1])
    assert fit.analysis.correlator[0].window == (7, 20)
    assert "conditional" not in get_warning_codes(fit)
