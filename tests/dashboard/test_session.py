"""Frame streams, workspaces and the snapshot store, without a browser."""

import gc
import socket

import pytest
from streamlit import net_util
from streamlit.testing.v1 import AppTest
from streamlit.web.server.server_util import is_url_from_allowed_origins

from corecalc import InputError
from corecalc.dashboard.server import lifespan
from corecalc.dashboard.server.dashboard_server import SERVER, DashboardServer
from corecalc.dashboard.server.frame_stream import INTERNAL_ERROR_MESSAGE, FrameStream
from corecalc.dashboard.state import session_store
from corecalc.dashboard.state.commands import SetWindowCommand
from corecalc.dashboard.state.history import History
from corecalc.dashboard.state.session_store import SessionSnapshot, SessionStore
from corecalc.dashboard.state.workspace import open_example
from corecalc.dashboard.widgets.input_parsing import format_integer_ranges, parse_integer_ranges
from corecalc.data.readers import File
from corecalc.reporting.export.files import encode_analysis
from corecalc.reporting.views.page_view import Cell, PageView
from tests.helpers import approx_rounding, get_example_path, get_warning_codes

CELLS = [Cell("notes"), Cell("chart")]


def drain_stream(stream):
    panels, frame = {}, {"version": 0, "done": False}
    while not frame["done"]:
        frame = stream.poll_updates(frame["version"])
        panels |= frame["panels"]
    return panels


def test_stream_is_lazy_and_weakly_registered():
    steps = []

    def iter_frames():
        while True:
            steps.append(1)
            yield {"chart": lambda: "drawn"}

    server = DashboardServer()
    session = server.create_session()
    stream = server.streams[session.set_view(lambda _: PageView(CELLS, iter_frames()))["stream"]]
    assert not steps
    assert (
        stream.poll_updates(0)
        == stream.poll_updates(0)
        == {"version": 1, "done": False, "panels": {"chart": {"html": "drawn"}}}
    )
    assert len(steps) == 1
    assert server.sessions[session.id] is session
    del stream, session
    gc.collect()
    assert not server.streams
    assert not server.sessions


def test_stream_failure_reports_error_and_clears_partial_panels():
    def iter_frames():
        yield {"chart": lambda: "half"}
        raise ZeroDivisionError

    stream = FrameStream(PageView(CELLS, iter_frames()))
    panels = drain_stream(stream)
    assert INTERNAL_ERROR_MESSAGE in panels["notes"]["html"]
    assert panels["chart"] == {"html": ""}
    assert stream.failed


def test_store_enforces_size_limit_and_ttl(monkeypatch):
    monkeypatch.setattr(session_store, "MAX_SNAPSHOTS", 2)
    now = [0.0]
    snapshots = SessionStore(lambda: now[0])
    for token in "abc":
        snapshots.put_snapshot(token, SessionSnapshot(History.from_workspace(open_example())))
    assert [token for token in "abc" if snapshots.get_snapshot(token) is not None] == ["b", "c"]
    now[0] = session_store.TTL_SECONDS + 1
    assert snapshots.get_snapshot("c") is None


def test_uploaded_analysis_does_not_read_referenced_path():
    toml_file = File("a.toml", f'format = 1\n[data]\nfile = "{get_example_path("toy").as_posix()}"'.encode())
    with pytest.raises(InputError, match="Upload the two together"):
        open_example().load_files([toml_file])
    workspace = open_example().load_files([toml_file, File("mine.dat", get_example_path("nucleon").read_bytes())])
    assert list(workspace.pipeline.dataset.shapes) == ["nucleon"]


def test_analysis_upload_applies_to_loaded_data_and_warns_of_changed_data():
    content = get_example_path("pion").read_bytes()
    first = open_example().load_files([File("mine.dat", content)])
    first = first.with_settings(first.analysis.edit("model", states=5))
    toml_file = File("a.toml", encode_analysis(first.pipeline, "mine.dat"))
    assert open_example().load_files([File("mine.dat", content)]).load_files([toml_file]).pipeline.fit.value(
        "E0"
    ) == approx_rounding(first.pipeline.fit.value("E0"))
    truncated = File("mine.dat", content[: content.rindex(b"pion")])
    assert "data-changed" in get_warning_codes(open_example().load_files([truncated, toml_file]).pipeline.fit)


def test_foreign_origin_is_rejected_without_network_access(monkeypatch):
    monkeypatch.setattr(socket, "socket", lambda *_: pytest.fail("a socket was opened"))
    monkeypatch.setattr(net_util, "_make_blocking_http_get", lambda *_, **__: pytest.fail("an HTTP request was made"))
    lifespan.disable_ip_lookup()
    assert not is_url_from_allowed_origins("http://elsewhere.example")


def test_integer_ranges_are_parsed_and_formatted():
    assert parse_integer_ranges("7 - 9, 3; 42") == (7, 8, 9, 3, 42)
    assert format_integer_ranges((7, 8, 9, 3, 42)) == "3, 7-9, 42"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("widget", "key", "value"),
    [
        ("slider", "Fit window", (0, 0)),
        ("slider", "Fit window", (24, 24)),
        ("slider", "Fit window", (0, 24)),
        ("number_input", "States", 1),
        ("number_input", "States", 12),
        ("number_input", "Oscillating", 12),
        ("toggle", "Constant term", True),
        ("toggle", "lsqfit's convention", True),
        ("toggle", "Amplitudes of either sign", True),
        ("checkbox", "Log-normal dE0", False),
        ("text_input", "Prior dE0", "1e-30(1)"),
        ("text_input", "Prior dE0", "500(1)"),
        ("text_input", "Prior a1", "1(1000000)"),
        ("text_input", "Prior a0", ""),
    ],
)
def test_extreme_sidebar_values_give_result_or_error_message(widget, key, value):
    SERVER.kernels_ready.set()
    app = AppTest.from_string(
        "from corecalc.dashboard.page_layout import render_app\nrender_app()", default_timeout=60
    ).run()
    session = app.session_state.session
    if widget == "slider":
        for end, bound in enumerate(value):
            session.commit_command(SetWindowCommand(end, bound))
        assert session.editor.workspace.analysis.correlator[0].window == value
    else:
        getattr(app, widget)(key=app.session_state.widgets[key].key).set_value(value)
    assert not app.run().exception
    assert session.editor.error or session.editor.history.position
    stream = SERVER.streams[session.commit_command(None)["view"]["stream"]]
    panels = stream.poll_updates(0)["panels"]
    stream.poll_updates(1)
    assert not stream.failed
    assert session.editor.error or " = " in panels["fit"]["html"] or "cc-error" in panels["notes"]["html"]
