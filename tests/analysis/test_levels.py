"""Large matrices, which are rotated by their GEVP and fitted level by level."""

from dataclasses import replace

import numpy as np
import pytest

import corecalc
from corecalc import Analysis, InputError
from corecalc.analysis import selection
from corecalc.analysis.levels import LevelAnalyzer
from corecalc.analysis.opening import open_analyzer
from corecalc.analysis.pipeline import Pipeline
from corecalc.cli.flags import format_with_flags
from corecalc.dashboard.state import edits, spectrum_rows
from corecalc.dashboard.state.workspace import Workspace
from corecalc.data.readers import from_array
from corecalc.inference.fitting.problem import Problem
from corecalc.reporting.export.files import export_analysis
from tests.helpers import approx_rounding, compute_pull, get_half_width, get_warning_codes
from tests.mocks import make_large_matrix_mock

MOCK = replace(make_large_matrix_mock(3, 8), times=20, period=0, samples=300)
DATA = {"m": MOCK.draw(0)}


@pytest.fixture(scope="module")
def average():
    return corecalc.average(DATA, key="m", derived={"gap": "E1 - E0"})


def test_default_settings_recover_all_levels(average):
    assert average.headline == "E0"
    assert "levels" in get_warning_codes(average)
    assert max(compute_pull(average, f"E{n}", MOCK.energies[n]) for n in range(6)) < 3
    assert average.value("E2")[1] < 0.05 * (MOCK.energies[2] - MOCK.energies[1])
    assert compute_pull(average, "gap", MOCK.energies[1] - MOCK.energies[0]) < 3


@pytest.mark.slow
@pytest.mark.parametrize("period", [0, 40])
def test_matrix_above_operator_limit_is_fitted_by_level(period):
    mock = replace(make_large_matrix_mock(5, 16), times=period or 20, period=period, samples=200)
    result = corecalc.average({"m": mock.draw(1)}, key="m")
    assert {c.period for c in result.analysis.correlator} == {period}
    assert max(compute_pull(result, f"E{n}", mock.energies[n]) for n in range(8)) < 3


def test_energies_are_invariant_under_operator_scaling(average):
    scale = 10.0 ** np.arange(-12, 12, 3)
    scaled = corecalc.average({"m": DATA["m"] * scale * scale[:, None]}, key="m")
    for name in ("E0", "E3"):
        assert scaled.value(name)[0] == pytest.approx(average.value(name)[0], abs=0.05 * average.value(name)[1])


@pytest.mark.slow
def test_redundant_operator_adds_no_spurious_level():
    amplitudes = np.array(MOCK.amplitudes)
    mock = replace(MOCK, amplitudes=(*MOCK.amplitudes, tuple(amplitudes[0] + amplitudes[1])))
    result = corecalc.average({"m": mock.draw(2)}, key="m")
    assert max(compute_pull(result, f"E{n}", MOCK.energies[n]) for n in range(5)) < 3
    with pytest.raises(InputError, match="levels of m stand above its noise"):
        corecalc.average({"m": mock.draw(2)}, key="m/level8")


def test_single_level_is_selectable_by_key(average):
    assert corecalc.average(DATA, key="m/level1").value("E0") == pytest.approx(average.value("E1"))
    assert corecalc.lanczos(DATA, key="m").value()[0] == pytest.approx(MOCK.energies[0], rel=0.01)


def test_mixing_error_affects_only_highest_levels(average):
    def get_mixing_fraction(n):
        i = average.names.index(f"level{n}.E0")
        return average.budget.get(f"outside: mixing of level {n} of m", np.zeros(i + 1))[i] / average.estimate.sdev[i]

    assert get_mixing_fraction(0) < 0.3 < get_mixing_fraction(6)


@pytest.mark.slow
@pytest.mark.parametrize("engine", [corecalc.bootstrap, corecalc.sample])
def test_engine_errors_match_fit_error(engine):
    options = {"key": "m", "replicas": 600, "ess": 400}
    assert get_half_width(engine(DATA, **options), "E1") == pytest.approx(
        corecalc.fit(DATA, **options).value("E1")[1], 0.3
    )


def test_exported_analysis_reproduces_levels(average, tmp_path):
    np.savez(tmp_path / "m.npz", **DATA)
    export_analysis(open_analyzer(tmp_path / "m.npz", {"key": "m"}), tmp_path / "m.toml")
    assert corecalc.average(tmp_path / "m.toml").value("E2") == pytest.approx(average.value("E2"))


@pytest.mark.parametrize(
    ("operators", "options", "expected_type"),
    [
        (8, {"levels": False}, Pipeline),
        (8, {"states": 9}, Pipeline),
        (4, {}, Pipeline),
        (4, {"levels": True}, LevelAnalyzer),
    ],
)
def test_options_select_level_or_full_matrix_fit(operators, options, expected_type):
    assert isinstance(
        open_analyzer({"m": DATA["m"][..., :operators, :operators]}, {"key": "m", **options}), expected_type
    )


def test_invalid_level_requests_raise_specific_errors():
    with pytest.raises(InputError, match="whole matrix"):
        corecalc.average(DATA, key="m[0,0]", levels=True)
    with pytest.raises(InputError, match="cannot be fitted together"):
        corecalc.average(DATA, key=["m/level0", "m[0,0]"])
    with pytest.raises(InputError, match="not a positive matrix"):
        corecalc.average({"m": DATA["m"] * (1 - 2 * np.diag(np.arange(8) == 3))}, key="m")


def test_levels_are_invariant_under_sign_flip(average):
    assert corecalc.average({"m": -DATA["m"]}, key="m").value("E1") == pytest.approx(average.value("E1"))


def test_noisy_element_keeps_all_times():
    samples = np.random.default_rng(0).standard_normal((300, 24)) * 0.5 ** np.arange(24)
    samples[:, 0] += 20
    assert from_array({"m[0,0]": DATA["m"][..., 0, 0], "m[0,1]": samples}).load("m[0,1]").values.shape == (300, 24)


def test_unmixed_levels_have_small_errors():
    mock = replace(MOCK, energies=MOCK.energies[:8], amplitudes=tuple(row[:8] for row in MOCK.amplitudes), noise=0.002)
    result = corecalc.average({"m": mock.draw(0)}, key="m")
    assert result.value("E5")[1] < 0.05 * (mock.energies[5] - mock.energies[4])
    assert compute_pull(result, "E5", mock.energies[5]) < 3


def test_dashboard_edits_one_level_and_lists_all(average):
    workspace = Workspace.from_analysis(Analysis(), from_array(DATA))
    workspace = workspace.with_settings(edits.with_keys(workspace.pipeline, ["m"]))
    assert workspace.spectra.average.value("E1") == pytest.approx(average.value("E1"))
    assert [entry.name for entry in spectrum_rows.list_entries(workspace, [])] == list(workspace.spectra.pipelines)
    edited = workspace.with_settings(workspace.analysis.edit_data_tables(window=(4, 12)))
    assert edited.spectra.fit.parts["level0"].candidate.window == (4, 12)
    assert edited.spectra.fit.value("E1") == approx_rounding(workspace.spectra.fit.value("E1"))


def test_sign_changing_element_does_not_split_matrix():
    mock = replace(make_large_matrix_mock(0, 5), times=24, period=0)
    amplitudes = np.array(mock.amplitudes)
    amplitudes[:2, :2] = [[1, 1], [-0.02, 1]]
    space = open_analyzer(
        {"m": replace(mock, amplitudes=tuple(map(tuple, amplitudes))).draw(0)}, {"key": "m"}
    ).setup.space
    assert space.matrix and not any(space.ensemble.periods)


def test_single_matrix_is_selected_without_key(average):
    assert corecalc.average(DATA, levels=True).value("E1") == pytest.approx(average.value("E1"))


@pytest.mark.parametrize(("t0", "shift"), [(1, lambda c: c[:, 1:]), (-5, lambda c: np.roll(c, 5, axis=1))])
def test_t0_of_levels_is_inferred_from_symmetry(t0, shift):
    result = corecalc.average({"m": shift(replace(MOCK, times=40, period=40).draw(0))}, key="m")
    assert {(c.t0, c.period) for c in result.analysis.correlator} == {(t0, 40)}


def test_late_window_drops_only_levels_without_signal():
    result = corecalc.average(DATA, key="m", window=(12, 19))
    assert compute_pull(result, "E0", MOCK.energies[0]) < 3
    assert "level4" not in result.parts
    assert "No value can be quoted" in result.warnings[0].message


def test_prior_applies_to_single_level(average):
    result = corecalc.average(DATA, key="m", prior={"level1.dE": {"lognormal": ["0.5592(1)", "0.5(5)"]}})
    assert result.value("E1")[1] < 0.5 * average.value("E1")[1]
    assert result.value("E2") == pytest.approx(average.value("E2"))


@pytest.mark.slow
def test_invalid_samples_raise_specific_errors():
    jackknife = {"m": (DATA["m"].sum(axis=0) - DATA["m"]) / 299}
    assert isinstance(open_analyzer(jackknife, {"key": "m"}), LevelAnalyzer)
    assert "too-rough" in get_warning_codes(corecalc.inspect(jackknife, key="m"))
    with pytest.raises(InputError, match='resampled = "jackknife"') as raised:
        corecalc.average(jackknife, key="m")
    assert "--resampled jackknife" in format_with_flags(raised.value)
    with pytest.raises(InputError, match=r"exclude = \[5\]"):
        corecalc.average({"m": DATA["m"] * np.where(np.arange(300) == 4, 500, 1)[:, None, None, None]}, key="m")


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"levels": True}, {"key": "m", "levels": True}, {"key": "m/level*"}])
def test_table_lists_levels(average, options):
    records = corecalc.table(DATA, **options).records
    assert [row.key for row in records] == [f"m/level{n}" for n in range(8)]
    assert records[1].params["E0"] == pytest.approx(average.value("E1"))


def test_pyerrors_matrix_levels_are_returned_as_obs():
    import pyerrors

    def make_element(i, j):
        return pyerrors.Corr([pyerrors.Obs([column], ["A"]) for column in DATA["m"][:, :, i, j].T])

    result = corecalc.average(
        pyerrors.Corr(np.array([[make_element(i, j) for j in range(3)] for i in range(3)])), levels=True
    )
    assert (result.obs["E1"].value, result.obs["E1"].dvalue) == pytest.approx(result.value("E1"), rel=0.05)


def test_opening_a_matrix_fits_nothing_and_inspecting_it_scans_nothing(monkeypatch):
    def raise_on_fit(*arguments, **keywords):
        raise AssertionError("unexpected fit")

    monkeypatch.setattr(selection, "run_scan", raise_on_fit)
    assert len(corecalc.inspect(DATA, key="m").correlators) == 8
    monkeypatch.setattr(Problem, "minimise_chi2", raise_on_fit)
    assert list(open_analyzer(DATA, {"key": "m"}).pipelines) == [f"level{n}" for n in range(8)]
