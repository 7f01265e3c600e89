"""The state that all sessions of the server process share."""

import threading
from weakref import WeakValueDictionary

from corecalc.analysis.analyzer import Analyzer
from corecalc.dashboard.server.frame_stream import FrameStream
from corecalc.dashboard.state.history import History
from corecalc.dashboard.state.session_state import SessionState
from corecalc.dashboard.state.session_store import SessionSnapshot, SessionStore
from corecalc.dashboard.state.workspace import Workspace, open_example


class DashboardServer:
    def __init__(self) -> None:
        # Both are keyed by unguessable IDs. Streamlit owns each session, and a session owns its streams.
        self.sessions: WeakValueDictionary[str, SessionState] = WeakValueDictionary()
        self.streams: WeakValueDictionary[str, FrameStream] = WeakValueDictionary()
        self.snapshots = SessionStore()
        self.source: Analyzer | None = None  # what the command line asked to open
        self.kernels_ready = threading.Event()  # set once the kernels of the first frame are loaded

    def create_session(self, snapshot: SessionSnapshot | None = None) -> SessionState:
        """Register a session that starts from `snapshot`, or else from `source` or the default example."""
        if not snapshot:
            source = self.source
            workspace = Workspace.from_analysis(source.settings, source.dataset) if source else open_example()
            snapshot = SessionSnapshot(History.from_workspace(workspace))
        session = SessionState(snapshot, self.snapshots, self.streams)
        self.sessions[session.id] = session
        return session


SERVER = DashboardServer()  # Streamlit runs app.py and the pages by path, so they cannot receive it as an argument
