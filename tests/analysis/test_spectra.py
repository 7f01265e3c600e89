"""Several spectra in one analysis, inputs, and tables."""

import csv
import json
import os
import shlex
import subprocess
import sys

import gvar
import numpy as np
import pytest

import corecalc
from corecalc.analysis import table
from corecalc.analysis.opening import open_analyzer
from corecalc.reporting.export.files import export_analysis
from corecalc.runtime import threads
from tests.helpers import approx_rounding, compute_pull, get_half_width, get_warning_codes, make_mock, save_samples
from tests.mocks import draw_correlated_channels
from tests.reporting.test_export import assert_script_reproduces_fit
from tests.test_cli import run  # noqa: F401

PAIR = draw_correlated_channels(1)
SPLITTING_OPTIONS = {"spectrum": {"eta": "light", "psi": "heavy"}, "derived": {"splitting": "psi.E0 - eta.E0"}}
FIT_OPTIONS = {**SPLITTING_OPTIONS, "states": 3, "window": (2, 24)}


def test_spectra_match_single_averages_and_splitting_error_is_smaller():
    joint = corecalc.average(PAIR, **SPLITTING_OPTIONS)
    for name, key in SPLITTING_OPTIONS["spectrum"].items():
        assert joint.value(f"{name}.E0") == pytest.approx(corecalc.average(PAIR, key=key).value("E0"), rel=1e-9)
    assert compute_pull(joint, "splitting", 0.03) < 3
    assert joint.value("splitting")[1] < 0.6 * joint.value("eta.E0")[1]
    assert (joint.params["psi.E0"] - joint.params["eta.E0"]).sdev == pytest.approx(
        joint.value("splitting")[1], rel=1e-3
    )


@pytest.mark.slow
@pytest.mark.parametrize("engine", [corecalc.bootstrap, corecalc.sample])
@pytest.mark.parametrize("shared", [300, 200])
def test_draw_correlations_match_fit(engine, shared):
    pair = {"light": PAIR["light"], "heavy": PAIR["heavy"][:shared]}
    fit, result = corecalc.fit(pair, **FIT_OPTIONS), engine(pair, **FIT_OPTIONS)
    assert get_half_width(result, "splitting") == pytest.approx(fit.value("splitting")[1], rel=0.12)
    assert get_half_width(result, "psi.E1") == pytest.approx(get_half_width(result.parts["psi"], "E1"), rel=0.03)
    np.testing.assert_allclose(result.draws["splitting"], result.draws["psi.E0"] - result.draws["eta.E0"])


@pytest.mark.parametrize("method", ["bootstrap", "jackknife"])
def test_resampled_average_preserves_correlations(method):
    analysis = open_analyzer(PAIR, {**SPLITTING_OPTIONS, "replicas": 300})
    result = analysis.resample_average(method).get_result()
    sdev = get_half_width(result, "splitting") if method == "bootstrap" else result.value("splitting")[1]
    assert sdev == pytest.approx(analysis.average.value("splitting")[1], rel=0.35)


def test_samples_are_matched_by_configuration_id(tmp_path):
    def compute_error_ratio(rows):
        lines = [f"{key},{10 * n},{t},{v}" for key in PAIR for n in rows[key] for t, v in enumerate(PAIR[key][n])]
        (tmp_path / "long.csv").write_text("\n".join(["channel,cfg,t,value", *lines]))
        fit = corecalc.fit(tmp_path / "long.csv", **FIT_OPTIONS)
        return fit.value("splitting")[1] / np.hypot(fit.value("eta.E0")[1], fit.value("psi.E0")[1])

    assert compute_error_ratio({"light": range(150), "heavy": range(150, 300)}) == pytest.approx(1)
    assert compute_error_ratio({"light": range(200), "heavy": range(100, 300)}) == pytest.approx(
        np.sqrt(1 - 0.95 / 2), abs=0.08
    )


@pytest.mark.slow
def test_splitting_error_is_calibrated():
    pulls = np.array(
        [
            compute_pull(corecalc.average(draw_correlated_channels(seed), **SPLITTING_OPTIONS), "splitting", 0.03)
            for seed in range(80)
        ]
    )
    assert 0.6 <= np.mean(pulls < 1) <= 0.88
    assert np.mean(pulls < 1.96) >= 0.9


def test_spectrum_settings_override_common_settings(tmp_path):
    np.savez(tmp_path / "pair.npz", **PAIR)
    tables = {
        "data": {"file": str(tmp_path / "pair.npz")},
        "correlator": [{"key": "light", "spectrum": "lambda", "window": [3, 20]}, {"key": "heavy", "spectrum": "pi"}],
        "model": {"states": 2},
        "spectrum": {"pi": {"states": 3}},
        "prior": {"dE": {"lognormal": "0.4(3)"}, "a": {"normal": "0(1)"}, "pi.A": {"normal": "0(1)"}},
        "derived": {"ratio": "pi.E0 / lambda.E0 * pi"},
    }
    fit = corecalc.fit(corecalc.Analysis.from_dict(tables))
    assert set(fit.names) >= {"lambda.a1", "pi.A2", "ratio"} and "lambda.E2" not in fit.names
    assert fit.analysis.prior["pi.dE"].lognormal == "0.4(3)"
    assert compute_pull(fit, "ratio", np.pi * 0.21 / 0.18) < 4


def test_exported_spectra_reproduce_results(tmp_path):
    np.savez(tmp_path / "pair.npz", **PAIR)
    analysis = open_analyzer(tmp_path / "pair.npz", SPLITTING_OPTIONS)
    [path] = export_analysis(analysis, tmp_path / "a.toml")
    reloaded = open_analyzer(path, {})
    assert reloaded.average.to_dict()["params"] == approx_rounding(analysis.average.to_dict()["params"])
    assert reloaded.fit.to_dict()["params"] == approx_rounding(analysis.fit.to_dict()["params"])
    assert corecalc.average(path, key="heavy").value("E0") == approx_rounding(analysis.average.parts["psi"].value("E0"))
    assert corecalc.average(path, exclude=[1]).value("splitting") == approx_rounding(
        corecalc.average(tmp_path / "pair.npz", **SPLITTING_OPTIONS, exclude=[1]).value("splitting")
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({**SPLITTING_OPTIONS, "derived": {"x": "eta.E0 - pis.E0"}}, "Did you mean psi.E0"),
        ({**SPLITTING_OPTIONS, "prior": {"etta.dE": {"normal": "0(1)"}}}, "Did you mean eta"),
        ({**SPLITTING_OPTIONS, "window": (30, 40)}, "In the spectrum eta"),
        ({"inputs": {"a": "fine"}}, "input a"),
        ({"inputs": {"E0": "1(1)"}}, "another name"),
    ],
)
def test_invalid_options_raise_specific_error(options, message):
    with pytest.raises(corecalc.InputError, match=message):
        corecalc.fit(PAIR, **options)


MEV_OPTIONS = {
    "key": "light",
    "inputs": {"a_fm": "0.0884(6)", "two": 2},
    "derived": {"mass": "two * E0 * hbarc / a_fm / 2"},
}


@pytest.mark.slow
@pytest.mark.parametrize("engine", [corecalc.fit, corecalc.average, corecalc.bootstrap, corecalc.sample])
def test_input_error_propagates_in_each_engine(engine):
    result = engine(PAIR, **MEV_OPTIONS)
    energy, sdev = result.value("E0")
    mass = energy * 197.3269804 / 0.0884
    assert result.value("mass") == pytest.approx((mass, mass * np.hypot(sdev / energy, 6 / 884)), rel=0.03)


def test_input_appears_in_budget_and_script(tmp_path):
    analysis = open_analyzer(PAIR, MEV_OPTIONS)
    result = analysis.fit.to_dict()
    assert result["budget"]["mass"]["input a_fm"] == pytest.approx(result["params"]["mass"]["mean"] * 6 / 884)
    assert_script_reproduces_fit(analysis, tmp_path)
    joint = corecalc.average(
        PAIR, **{**SPLITTING_OPTIONS, "derived": {"x": "eta.E0 / a"}}, inputs={"a": "2.0(2)"}
    ).to_dict()
    assert joint["budget"]["x"]["input a"] == pytest.approx(0.009, rel=0.01)


def test_amplitudes_are_named_by_operator_labels():
    pair = {"ss": PAIR["light"], "ps": 3 * draw_correlated_channels(2)["light"]}
    fit = corecalc.fit(pair, key=["ss", "ps"], source="S", sink=["S", "P"])
    assert [line.partition(" [")[0] for line in fit.to_dict()["formula"]] == ["ss = Σ a_S²", "ps = Σ a_S a_P"]
    assert compute_pull(fit, "a_P0", 3 * 0.35) < 3


def test_replica_indices_are_preserved():
    prior = {"a": {"normal": "0(1)"}, "dE": {"lognormal": ["0.3(3)", "0.3(3)"]}}
    result = corecalc.bootstrap(make_mock("upsilon").draw(1), states=3, window=(6, 23), prior=prior)
    assert len(result.draws["E0"]) == 4000
    assert np.isnan(result.draws["E0"]).sum() == result.dropped > 0
    light, heavy = (corecalc.bootstrap(PAIR, key=key, states=3, window=(2, 24)).draws["E0"] for key in PAIR)
    assert np.nanstd(heavy - light) == pytest.approx(corecalc.fit(PAIR, **FIT_OPTIONS).value("splitting")[1], rel=0.2)


def test_hyperfine_splitting(shared):
    average = corecalc.average(shared / "reference/hyperfine.toml")
    mean, sdev = average.value("splitting")
    assert abs(mean - 0.03751) < 2 * np.hypot(sdev, 0.00023)
    assert 0.0002 < sdev < 0.0004
    assert average.value("splitting_MeV")[0] == pytest.approx(mean * 197.3269804 / 0.0884)
    assert "derived-missing" not in get_warning_codes(average)


def test_table_has_row_per_key_and_continues_after_errors(run, tmp_path):  # noqa: F811
    np.savez(tmp_path / "three.npz", **PAIR, hiss=np.random.default_rng(0).standard_normal((300, 48)))
    sources = [tmp_path / "missing.dat", tmp_path / "three.npz", save_samples(tmp_path, make_mock().draw(1))]
    status, out, _ = run("table", *sources, "--json", "-o", tmp_path / "t.csv")
    rows = json.loads(out)["rows"]
    assert status == 0
    assert ["error" in row for row in rows] == [True, False, False, True, False]
    assert rows == corecalc.table(sources).rows
    assert tuple(rows[2]["params"]["E0"].values()) == approx_rounding(corecalc.average(PAIR, key="heavy").value("E0"))
    csv_rows = list(csv.DictReader((tmp_path / "t.csv").read_text("utf-8").splitlines()))
    assert float(csv_rows[2]["E0 sdev"]) == rows[2]["params"]["E0"]["sdev"]
    assert "no signal" in csv_rows[3]["remarks"]
    assert [row["key"] for row in corecalc.table(sources[1], key="h*").rows] == ["heavy", "hiss"]
    assert run("table", sources[1], "--key", "hiss")[0] == 2


@pytest.mark.slow
def test_cli_accepts_spectra_and_inputs(run, tmp_path):  # noqa: F811
    np.savez(tmp_path / "pair.npz", **PAIR)
    options = shlex.split(
        "--spectrum eta=light --spectrum psi=heavy --input a=0.1(1) --derived gap=(psi.E0-eta.E0)/a --mocks 20"
    )
    for command in ("inspect", "fit", "average", "bootstrap", "sample", "check"):
        status, out, _ = run(command, tmp_path / "pair.npz", *(options if command == "check" else options[:-2]))
        assert status == 0, command
        assert command == "inspect" or out.startswith("gap = 0."), command


@pytest.mark.slow
def test_table_rows_from_worker_processes_match_single_averages(monkeypatch, recwarn):
    monkeypatch.setattr(table, "MULTIPROCESS_THRESHOLD", 2)
    monkeypatch.setattr(threads, "THREAD_COUNT", 2)
    data = {f"k{n}": make_mock().draw(n, 60) for n in range(6)}
    prior = {"dE": gvar.gvar(["0.18(5)", "0.5(3)"])}
    energies = {row["key"]: tuple(row["params"]["E0"].values()) for row in corecalc.table(data, prior=prior).rows}
    assert list(energies) == list(data)
    for key in ("k0", "k5"):
        assert energies[key] == approx_rounding(corecalc.average(data, key=key, prior=prior).value("E0"))
    assert [warning for warning in recwarn if "fork" in str(warning.message)] == []


@pytest.mark.slow
def test_table_workers_do_not_rerun_an_unguarded_script(tmp_path):
    (tmp_path / "script.py").write_text(
        "import corecalc, corecalc.analysis.table, corecalc.synthetic\n"
        "corecalc.analysis.table.MULTIPROCESS_THRESHOLD = 2\n"
        "print('started')\n"
        "samples = corecalc.synthetic.EXAMPLES['pion'].draw(1)\n"
        "print(sum('params' in row for row in corecalc.table({'a': samples, 'b': samples}).rows))\n"
    )
    environment = {**os.environ, "CORECALC_THREADS": "2"}
    process = subprocess.run([sys.executable, tmp_path / "script.py"], env=environment, capture_output=True, text=True)
    assert process.stdout.split() == ["started", "2"]
    assert process.stderr == ""
