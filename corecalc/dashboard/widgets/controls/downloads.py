"""Download buttons. A click builds the file in a rerun, so that the file includes any text still being typed."""

import secrets
from collections.abc import Callable

import streamlit as st

from corecalc.analysis.pipeline import Pipeline
from corecalc.dashboard import session
from corecalc.dashboard.state.transfers import Download
from corecalc.dashboard.state.workspace import Workspace
from corecalc.dashboard.widgets import inputs
from corecalc.errors import InputError
from corecalc.inference.fitting.result import Draws
from corecalc.inference.fitting.run import Run
from corecalc.reporting.export import files

NOT_SAVED_SUFFIX = " Nothing is saved until this is corrected or dismissed."


def render_button(label: str, build_content: Callable[[Workspace], bytes], name: str, help: str) -> None:
    state, requested = session.get_state(), st.session_state.setdefault("requested_downloads", set())
    inputs.render_button(label, lambda: requested.add(name), key=name, help=help, icon=":material/download:")
    if name not in requested:
        return
    requested.remove(name)
    if state.editor.error and state.editor.error.control:
        state.editor.error = state.editor.error._replace(suffix=NOT_SAVED_SUFFIX)
        return
    try:
        state.transfers.download = Download(secrets.token_urlsafe(8), name, build_content(state.editor.workspace))
    except InputError as error:
        state.set_error(error.diagnostic)


def render_draws_button(label: str, get_run: Callable[[Pipeline], Run[Draws]], name: str) -> None:
    help = "An .npz with one array for each parameter."
    render_button(label, lambda workspace: files.encode_draws(get_run(workspace.pipeline).get_result()), name, help)


def render_analysis_button() -> None:
    def build_toml(workspace: Workspace) -> bytes:
        return files.encode_analysis(workspace.full_pipeline, workspace.full_pipeline.dataset.name)

    help = "Every choice written out, with the data's checksum. Upload it with the data to come back here."
    render_button("Analysis file", build_toml, "analysis.toml", help)


def render_export_buttons() -> None:
    render_analysis_button()
    help = "A short script that repeats this fit with lsqfit and gvar alone, and the cleaned samples."
    render_button("lsqfit script", lambda w: files.encode_script_zip(w.pipeline), "fit.zip", help)
    help = "A script that repeats the model average, the number to quote, with lsqfit and gvar alone."
    render_button("Average script", lambda w: files.encode_script_zip(w.pipeline, average=True), "average.zip", help)
    help = "One page that opens offline, with results, settings, checks and figures."
    render_button("Report", lambda w: files.encode_report(w.pipeline), "report.html", help)
