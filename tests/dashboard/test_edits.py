"""Each edit changes the requested settings and preserves the others."""

import numpy as np
import pytest
from msgspec.structs import replace

from corecalc import Analysis
from corecalc.config import PriorSettings
from corecalc.dashboard.server.dashboard_server import DashboardServer
from corecalc.dashboard.state import edits, history
from corecalc.dashboard.state.commands import SetPriorCommand, SetWindowCommand
from corecalc.dashboard.state.history import History
from corecalc.dashboard.state.session_store import SessionSnapshot
from corecalc.dashboard.state.workspace import open_example
from corecalc.dashboard.widgets.model_controls.polynomial import _toggle_polynomial
from corecalc.dashboard.widgets.sidebar.model import _toggle_lsqfit_convention
from corecalc.data.readers import File
from corecalc.inference.fitting.sensitivity import perturb_priors
from corecalc.inference.models.priors import Prior
from corecalc.reporting.export.files import encode_analysis
from corecalc.reporting.views.explore import build_explore_view
from tests.helpers import approx_rounding, get_example_path

PRIORS = {"dE": {"lognormal": ["0.3(2)", "0.6(3)"]}, "a": {"lognormal": "0.5(4)"}}


def build_custom_workspace(name="pion", key="pion", **tables):
    defaults = {"correlator": [{"key": key, "window": [3, 15]}], "model": {"states": 3}, "prior": PRIORS}
    return open_example(name, Analysis.from_dict({**defaults, "derived": {"f": "a0**2 / E0"}, **tables}))


def create_session(workspace):
    return DashboardServer().create_session(SessionSnapshot(History.from_workspace(workspace)))


@pytest.mark.parametrize(("name", "value"), [("t0", 1), ("period", 0), ("sign", 1)])
def test_channel_setting_applies_to_all_matrix_elements_and_preserves_window(name, value):
    pipeline = build_custom_workspace("matrix", "matrix", prior={}, derived={}).pipeline
    changed = edits.with_setting(pipeline, "correlator", name, value, channel=1)
    assert [(getattr(c, name), c.window) for c in changed.correlator] == [(value, (3, 15))] * 3


def test_adding_and_removing_correlator_preserves_window_states_and_priors():
    keys = list(open_example("matrix", Analysis()).pipeline.dataset.shapes)
    single = build_custom_workspace("matrix", keys[0])
    joint = single.with_settings(edits.with_keys(single.pipeline, [keys[0], keys[-1]]))
    label = joint.analysis.correlator[0].source
    assert [c.window for c in joint.analysis.correlator] == [(3, 15)] * 2
    assert joint.analysis.prior == {"dE": single.analysis.prior["dE"], f"a_{label}": single.analysis.prior["a"]}
    assert joint.analysis.model.states == 3
    assert "f" in joint.pipeline.fit.names
    assert [c.t0 for c in edits.with_setting(joint.pipeline, "correlator", "t0", 1, channel=1).correlator] == [None, 1]
    assert joint.with_settings(edits.with_keys(joint.pipeline, keys[:1])).analysis == single.analysis
    matrix = joint.with_settings(edits.with_keys(joint.pipeline, ["matrix"]))
    assert len(matrix.analysis.prior) == 2
    assert "f" in matrix.pipeline.fit.names


def test_key_change_clears_automatic_settings_of_uploaded_analysis():
    first = open_example("matrix", Analysis())
    restored = first.load_files([File("a.toml", encode_analysis(first.pipeline, "matrix.dat"))])
    key = list(first.pipeline.dataset.shapes)[-1]
    fits = [old.with_settings(edits.with_keys(old.pipeline, [key])).pipeline.fit for old in (first, restored)]
    assert fits[0].value("E0") == approx_rounding(fits[1].value("E0"))


def test_layout_edit_preserves_other_settings():
    before = build_custom_workspace()
    after = before.reload_with_layout(rows="samples").analysis
    assert after.data.layout.rows == "samples"
    assert after.edit(data=replace(after.data, layout=before.analysis.data.layout)) == before.analysis


@pytest.mark.parametrize("edit", [_toggle_lsqfit_convention, _toggle_polynomial])
@pytest.mark.parametrize("data", [{}, {"bin": 1}, {"bin": 4, "covariance": "diagonal"}])
def test_reverting_toggle_restores_previous_settings(edit, data):
    before = build_custom_workspace(data=data)
    toggled = before.apply_toggle("switch", True, edit(before.pipeline, True))
    assert toggled.analysis != before.analysis
    toggled = toggled.with_settings(toggled.analysis.edit("data", exclude=(5,)))
    assert toggled.apply_toggle("switch", False, edit(toggled.pipeline, False)).analysis == before.analysis.edit(
        "data", exclude=(5,)
    )


def test_pinned_fit_freezes_window_until_unpinned():
    unpinned = open_example()
    pinned = unpinned.with_pinned_fit(True)
    first_gap = next(p for p in unpinned.pipeline.fit.problem.parameters.quantities if p.name == "E1")
    changes = {first_gap: Prior(True, "0.9(1)")}
    windows = [
        old.with_settings(edits.with_priors(old.pipeline, changes)).pipeline.selection.candidate.window
        for old in (unpinned, pinned)
    ]
    assert windows[0] != windows[1] == pinned.pinned_fit.candidate.window
    assert pinned.with_pinned_fit(False).pipeline.selection.is_window_automatic


@pytest.mark.parametrize(("hyperparameter", "step"), [("width", 0.5), ("centre", 1.0)])
def test_prior_group_command_matches_sweep(hyperparameter, step):
    start = build_custom_workspace(prior={"dE": {"lognormal": ["0.20(4)", "0.50(30)", "0.90(90)"]}})
    parameters = start.pipeline.fit.problem.parameters
    gaps = [parameter for parameter in parameters.quantities if parameter.is_energy]
    expected, first = perturb_priors(parameters, gaps, hyperparameter, step), parameters.index[gaps[0]]
    target = expected.width[first] if hyperparameter == "width" else np.exp(expected.centre[first])
    command = SetPriorCommand(tuple(gap.prior_name for gap in gaps), hyperparameter, float(target))
    actual = start.with_settings(command.edit_settings(start.pipeline)).pipeline.fit.problem.parameters
    np.testing.assert_allclose([actual.centre, actual.width], [expected.centre, expected.width], atol=0.03)


def test_undo_restores_steps_and_new_edit_clears_redo():
    session = create_session(open_example())
    for states in (2, 4, 5, 5):
        session.edit_settings("States", lambda pipeline, n=states: pipeline.settings.edit("model", states=n))
    session.edit_settings("Prior", lambda pipeline: pipeline.settings.edit(prior={"dE": PriorSettings(normal="?")}))
    assert len(session.editor.history.steps) == 4
    assert session.editor.error
    state_counts = []
    for delta in (-1, -1, 1):
        session.restore_step(session.editor.history.position + delta)
        state_counts.append(session.editor.workspace.analysis.model.states)
    assert state_counts == [4, 2, 4]
    session.commit_command(SetWindowCommand(0, 5))
    assert [step.label for step in session.editor.history.steps] == ["Start", "States", "States", "Fit window: from 5"]


def test_preview_preserves_state_when_displayed_parameter_is_missing():
    session = create_session(start := open_example())
    session.set_view(build_explore_view, ["E0", "E2"], ("E0", "E2"))
    panels = session.preview_command(SetWindowCommand(0, 15))["panels"]
    assert "t = 15–24" in panels["fit"]["html"]
    assert "figure" in panels["histograms"]
    assert session.editor.workspace.analysis == start.analysis
    assert len(session.editor.history.steps) == 1


def test_history_evicts_old_uploads(monkeypatch):
    content = get_example_path("toy").read_bytes()
    monkeypatch.setattr(history, "MAX_RETAINED_UPLOAD_BYTES", 1.5 * len(content))
    session = create_session(open_example())
    for n in range(4):
        session.load_files([File(f"{n}.dat", content + b"\n" * (n + 1))])
    assert [step.label for step in session.editor.history.steps] == ["Upload of 2.dat", "Upload of 3.dat"]
