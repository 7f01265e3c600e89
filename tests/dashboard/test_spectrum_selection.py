"""Named spectra on the dashboard, and the Spectrum page's rows, without a browser."""

import csv
import io

import numpy as np
import pytest

import corecalc
from corecalc import Analysis, InputError
from corecalc.config.spectra import split_spectra
from corecalc.dashboard.server.frame_stream import FrameStream
from corecalc.dashboard.state import edits
from corecalc.dashboard.state.spectrum_rows import NameRowCommand, OpenRowCommand, list_entries
from corecalc.dashboard.state.workspace import Workspace, open_example
from corecalc.dashboard.widgets import input_parsing
from corecalc.data.readers import File, from_array
from corecalc.reporting.export.files import encode_analysis
from corecalc.reporting.tables import to_csv
from corecalc.reporting.views.spectrum import build_spectrum_view, tabulate_joint_covariance
from corecalc.synthetic import MESON_MOCKS, draw_correlated_channels
from tests.dashboard.test_session import drain_stream
from tests.helpers import approx_rounding, get_example_path

DATA_FILE = File("mesons.dat", get_example_path("mesons").read_bytes())
ANALYSIS_TOML = b"""format = 1
seed = 7
data = { file = "mesons.dat", bin = 2 }
correlator = [{ key = "pseudoscalar", spectrum = "eta" }, { key = "vector", spectrum = "psi", window = [2, 15] }]
model = { states = 3 }
spectrum = { psi = { bin = 1 } }
average = { criterion = "BAIC" }
prior = { dE = { lognormal = ["0.3(2)", "0.5(3)"] }, "psi.a" = { lognormal = "0.5(3)" } }
inputs = { a_fm = "0.0884(6)" }
derived = { gap = "eta.E1 - eta.E0", split = "psi.E0 - eta.E0", ratio = "split / gap" }
"""


@pytest.fixture
def workspace():
    return open_example().load_files([DATA_FILE, File("both.toml", ANALYSIS_TOML)])


def export_analysis(workspace):
    return encode_analysis(workspace.full_pipeline, "mesons.dat")


def render_panels(workspace, *patterns):
    return drain_stream(
        FrameStream(build_spectrum_view(workspace.context, list_entries(workspace, patterns), workspace.spectra))
    )


def test_edit_applies_only_to_selected_spectrum(workspace):
    before = split_spectra(workspace.full_pipeline.settings)
    edited = workspace.with_settings(edits.with_setting(workspace.pipeline, "model", "states", None))
    edited = edited.with_settings(edited.analysis.edit(prior={}))
    after = split_spectra(edited.full_pipeline.settings)
    assert after == {"eta": before["eta"].edit("model", states=None).edit(prior={}), "psi": before["psi"]}
    reloaded = open_example().load_files([DATA_FILE, File("saved.toml", export_analysis(edited))]).full_pipeline
    assert reloaded.settings.inputs == workspace.analysis.inputs
    assert reloaded.settings.derived == workspace.full_pipeline.settings.derived
    assert reloaded.average.value("ratio") == pytest.approx(edited.full_pipeline.average.value("ratio"))


def test_shared_setting_applies_to_all_rows(workspace):
    for start in (workspace, OpenRowCommand(("axial",)).edit_workspace(workspace)):
        edited = start.with_settings(start.analysis.edit("data", exclude=(3,)))
        assert [entry.settings.data.exclude for entry in list_entries(edited, [])] == [(3,)] * 4


def test_key_change_recomputes_exported_automatic_settings():
    workspace = NameRowCommand(("vector",), to="psi").edit_workspace(open_example().load_files([DATA_FILE]))
    workspace = NameRowCommand(("scalar",), to="chi").edit_workspace(workspace)
    reloaded = NameRowCommand(("vector",), "psi").edit_workspace(
        workspace.load_files([File("saved.toml", export_analysis(workspace))])
    )
    reloaded = OpenRowCommand((), "chi").edit_workspace(reloaded)
    reloaded = reloaded.with_settings(edits.with_keys(reloaded.pipeline, ["pseudoscalar"]))
    assert reloaded.full_pipeline.average.value("chi.E0") == approx_rounding(
        corecalc.average(get_example_path("mesons"), key="pseudoscalar").value("E0")
    )


def test_selected_spectrum_formulas_omit_name_prefix(workspace):
    assert workspace.analysis.derived == {"gap": "E1 - E0"}
    formulas = input_parsing.parse_derived("m = sqrt (E0) * hbarc / a_fm * 1e-3; gap = 2.5E-1 * (E1 - E0) + m")
    assert list(
        workspace.with_settings(workspace.analysis.edit(derived=formulas)).full_pipeline.settings.derived.items()
    ) == [
        ("m", "sqrt (eta.E0) * hbarc / a_fm * 1e-3"),
        ("gap", "2.5E-1 * (eta.E1 - eta.E0) + m"),
        ("split", "psi.E0 - eta.E0"),
        ("ratio", "split / gap"),
    ]
    for derived, cause in (({}, "unknown name gap"), ({"gap": "E1", "split": "E0"}, "split already")):
        with pytest.raises(InputError, match=cause):
            workspace.with_settings(workspace.analysis.edit(derived=derived))


def test_rename_updates_priors_and_formulas(workspace):
    renamed = NameRowCommand((), "psi", "upsilon").edit_workspace(workspace)
    assert renamed.full_pipeline.settings.derived["split"] == "upsilon.E0 - eta.E0"
    assert renamed.full_pipeline.average.value("ratio") == approx_rounding(
        workspace.full_pipeline.average.value("ratio")
    )


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (NameRowCommand((), "psi", "eta"), "Another row is named eta"),
        (NameRowCommand((), "psi", ""), "needed for split and ratio"),
        (NameRowCommand(("axial",), to="1 +"), "cannot be a name"),
        (NameRowCommand(("tensor",), to="f"), "no correlator tensor"),
        (OpenRowCommand((), "gone"), "no longer a spectrum"),
    ],
)
def test_invalid_row_command_raises_input_error(workspace, command, cause):
    with pytest.raises(InputError, match=cause):
        command.edit_workspace(workspace)


def test_adding_and_removing_name_preserves_settings():
    original = open_example("matrix").with_formulas(derived={"gap": "E1 - E0"}, inputs={"a": "1.0(1)"})
    original = original.with_settings(edits.with_keys(original.pipeline, ["matrix"]).edit("model", states=3))
    joint = next(entry for entry in list_entries(original, []) if len(entry.keys) == 4)
    named = NameRowCommand(joint.keys, to="m").edit_workspace(original)
    assert named.selection.selected_name == "m"
    assert named.full_pipeline.settings.derived == {"gap": "m.E1 - m.E0"}
    assert [entry.name for entry in list_entries(named, [])] == ["m"]
    restored = NameRowCommand(joint.keys, "m").edit_workspace(named)
    assert restored.selection is None
    assert restored.analysis == original.pipeline.setup.keyed_settings


def test_row_value_matches_opened_spectrum(workspace):
    rows = render_panels(workspace)["rows"]["table"]["rows"]
    for entry, row in zip(list_entries(workspace, []), rows, strict=True):
        assert OpenRowCommand(entry.keys, entry.name).edit_workspace(workspace).pipeline.average.text("E0") == row[2][0]


def test_failed_row_shows_error_and_user_text_is_escaped():
    markup_key, noise = "=<b>$%{x}", np.random.default_rng(0).standard_normal((120, 20))
    samples = draw_correlated_channels(MESON_MOCKS, 1)
    workspace = Workspace.from_analysis(
        Analysis(), from_array({"vector": samples["vector"], markup_key: samples["axial"], "@noise": noise})
    )
    panels = render_panels(workspace)
    with pytest.raises(InputError) as error:
        corecalc.average({"@noise": noise})
    assert panels["rows"]["table"]["rows"][2][-1][:30] == str(error.value)[:30]
    assert "1 refused" in panels["engines"]["html"]
    assert not any(text in str(panels["levels"]["figure"]["layout"]) for text in ("<b>", "$", "%{"))
    text = to_csv(tabulate_joint_covariance(workspace.pipeline.dataset, list_entries(workspace, []), None))
    for table in (text, panels["rows"]["table"]["csv"]):
        cells = [cell for row in csv.reader(io.StringIO(table)) for cell in row]
        assert "'@noise" in cells
        assert [cell for cell in cells if cell.startswith(("=", "@"))] == []


def test_exported_covariance_matches_joint_analysis():
    workspace = NameRowCommand(("vector",), to="psi").edit_workspace(open_example().load_files([DATA_FILE]))
    workspace = workspace.with_formulas(inputs={"a": "2.00(2)"}, derived={"m": "a * psi.E0"})
    text = to_csv(
        tabulate_joint_covariance(workspace.pipeline.dataset, list_entries(workspace, ["axial"]), workspace.spectra)
    )
    table = {row["quantity"]: row for row in csv.DictReader(io.StringIO(text))}
    joint = corecalc.average(
        get_example_path("mesons"),
        spectrum={"psi": "vector", "h": "axial"},
        inputs={"a": "2.00(2)"},
        derived={"m": "a * psi.E0"},
    )
    indices = [joint.names.index(name) for name in ("psi.E0", "h.E0", "m")]
    actual = [[float(table[a][b]) for b in ("psi.E0", "[axial].E0", "m")] for a in ("psi.E0", "[axial].E0", "m")]
    np.testing.assert_allclose(actual, joint.estimate.covariance[np.ix_(indices, indices)], rtol=1e-6)


@pytest.mark.parametrize(("text", "cause"), [("0.1(2)", "needs a name"), ("a = 1; a = 2", "Two inputs")])
def test_inputs_require_unique_names(text, cause):
    with pytest.raises(InputError, match=cause):
        input_parsing.parse_inputs(text)


def test_layout_edit_applies_to_all_spectra(workspace):
    with pytest.raises(InputError):
        workspace.reload_with_layout(rows="times", time_column=99)
    reloaded = workspace.reload_with_layout(rows="samples")
    assert reloaded.full_pipeline.dataset is reloaded.pipeline.dataset is not workspace.pipeline.dataset
    assert reloaded.full_pipeline.average.value("ratio") == approx_rounding(
        workspace.full_pipeline.average.value("ratio")
    )


def test_three_point_data_lists_only_two_point_rows():
    rows = render_panels(open_example("charge"))["rows"]["table"]["rows"]
    assert [(row[1], row[2][0]) for row in rows] == [
        ("2pt", corecalc.average(get_example_path("charge"), key="2pt").text("E0"))
    ]
