"""The state of one browser tab, which Streamlit's reruns and the browser's direct requests share."""

import secrets
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from corecalc.analysis.pipeline import Pipeline
from corecalc.config import Analysis
from corecalc.dashboard.state import edits
from corecalc.dashboard.state.active_view import ActiveView, StreamRegistry
from corecalc.dashboard.state.commands import HIGHLIGHT_CHOICE, ApplyFixCommand, Command, HighlightCommand
from corecalc.dashboard.state.editor import ErrorMessage, WorkspaceEditor
from corecalc.dashboard.state.session_store import SessionSnapshot, SessionStore
from corecalc.dashboard.state.spectrum_rows import OpenRowCommand, RowCommand
from corecalc.dashboard.state.transfers import FileTransfers
from corecalc.dashboard.state.workspace import Workspace
from corecalc.data.readers import File
from corecalc.errors import InputError, Message
from corecalc.reporting.views.page_view import PageView


class SessionState:
    """Coordinates `editor`, `transfers` and `view` under one lock, and saves a snapshot after each change."""

    def __init__(self, snapshot: SessionSnapshot, store: SessionStore, streams: StreamRegistry) -> None:
        self.id = secrets.token_urlsafe(16)
        self.token = secrets.token_urlsafe(16)  # for the URL; unlike `id`, it gives access only to a copy
        self.editor = WorkspaceEditor(snapshot.history)
        self.transfers = FileTransfers()
        self.view = ActiveView(streams)
        self.choices = dict(snapshot.choices)
        self.revision = 0  # counts direct requests, so that the browser can detect a stale rerun
        self.redirect_page: str | None = None  # the page that the next rerun switches to
        self._store, self._lock = store, threading.RLock()
        self._save_snapshot()

    def _save_snapshot(self) -> None:
        self._store.put_snapshot(self.token, SessionSnapshot(self.editor.history, dict(self.choices)))

    def set_choice(self, name: str, value: Any) -> None:
        self.choices[name] = value
        self._save_snapshot()

    def set_error(self, message: Message) -> None:
        self.editor.error = ErrorMessage(message)

    def try_update(self, label: str, update: Callable[[Workspace], Workspace], control: str | None = None) -> bool:
        """Apply `update` as the history step `label`, and return whether it succeeded."""
        with self._lock:
            old_history = self.editor.history
            if succeeded := self.editor.try_update(label, update, control):
                self.transfers.rejected_files = ()
            if self.editor.history is not old_history:
                self._save_snapshot()
            return succeeded

    def edit_settings(self, label: str, edit: Callable[[Pipeline], Analysis], control: str | None = None) -> None:
        self.try_update(label, lambda old: old.with_settings(edit(old.pipeline)), control)

    def restore_step(self, index: int) -> None:
        with self._lock:
            if 0 <= index < len(self.editor.history.steps):
                self.editor.restore_step(index)
                self.transfers.rejected_files = ()
                self._save_snapshot()

    def load_files(self, files: Sequence[File]) -> None:
        with self._lock:
            if not self.try_update(f"Upload of {files[0].name}", lambda old: old.load_files(files)):
                self.transfers.rejected_files, self.transfers.retry_settings = tuple(files), Analysis()

    def set_layout_field(self, label: str, name: str, get_value: Callable[[], Any], control: str | None = None) -> None:
        """Set the layout field `name` for the rejected upload if there is one, and otherwise for the loaded data."""

        def update_layout(old: Workspace) -> Workspace:
            if not (files := self.transfers.rejected_files):
                return old.reload_with_layout(**{name: get_value()})
            self.transfers.retry_settings = edits.with_layout(self.transfers.retry_settings, **{name: get_value()})
            return old.load_files(files, self.transfers.retry_settings.data.layout)

        self.try_update(label, update_layout, control)

    def set_view(self, build_view: Callable[..., PageView], *options: Any) -> dict[str, Any]:
        """Display `build_view(context, *options)`, and return the JSON that describes its stream."""
        with self._lock:
            self.view.builder = build_view, options
            return self.view.open_stream(self.editor.workspace)[1]

    def clear_view(self) -> None:
        with self._lock:
            self.view.clear()

    def preview_command(self, command: Command | None) -> dict[str, Any]:
        """Return the view as it would be after `command`, without changing the workspace."""
        with self._lock:
            if not self.view.builder or isinstance(command, RowCommand | HighlightCommand):
                return {}
            try:
                current = self.editor.workspace
                edited = current.with_settings(command.edit_settings(current.pipeline)) if command else current
                stream, view = self.view.open_preview_stream(edited)
            except InputError:  # intermediate drag positions may be invalid; skip the preview
                return {}
        return {"view": view, "panels": stream.render_preview()}

    def commit_command(self, command: Command | None) -> dict[str, Any]:
        """Apply `command` as one history step, and return the new view. None means that a drag changed nothing."""
        with self._lock:
            if isinstance(command, ApplyFixCommand) and command.table == "layout":
                self.set_layout_field(command.label, command.name, lambda: command.to)
            elif isinstance(command, HighlightCommand):
                is_highlighted = self.choices.get(HIGHLIGHT_CHOICE) == command.model
                self.set_choice(HIGHLIGHT_CHOICE, "" if is_highlighted else command.model)
                return {}  # the next rerun passes it to the view
            elif isinstance(command, RowCommand):
                if self.try_update(command.label, command.edit_workspace) and isinstance(command, OpenRowCommand):
                    self.redirect_page = "Explore"
                return {}  # the next rerun renders the new rows
            elif command:
                self.edit_settings(command.label, command.edit_settings)
            self.view.close_streams()
            if self.view.builder:
                with suppress(InputError):  # the next rerun reports it
                    stream, view = self.view.open_stream(self.editor.workspace)
                    return {"view": view, "panels": stream.render_first_panel()}
            return {}
