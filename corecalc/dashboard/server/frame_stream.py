"""The frames of a view, computed lazily as the browser polls for them."""

import logging
import secrets
import threading
import time
from collections.abc import Callable
from itertools import islice
from typing import Any

from corecalc.dashboard.server import scheduler
from corecalc.errors import InputError, Message
from corecalc.reporting.views.page_view import Content, PageView, get_or_none, render_notice, render_panel

MIN_FRAME_SECONDS = 0.05  # engine time between frames; it sets the frame rate and never affects a result
INTERNAL_ERROR_MESSAGE = "An internal error in corecalc prevented rendering. Change any setting to try again."


class FrameStream:
    def __init__(self, view: PageView) -> None:
        self.id, self.cells, self.failed = secrets.token_urlsafe(16), view.cells, False
        self._frames, self._build_preview, self._lock = view.frames, view.preview, threading.Lock()
        self._panels: dict[str, tuple[int, dict[str, Any]]] = {}
        self._version, self._done, self._frame_seconds, self._last_reply_time = 0, False, 0.0, 0.0

    def poll_updates(self, version: int) -> dict[str, Any]:
        """Return the panels newer than `version`, computing another frame first if there are none."""
        with self._lock:
            if version >= self._version and not self._done:
                delay = scheduler.REFINEMENT_DELAY if self._version else scheduler.FIRST_FRAME_DELAY
                with scheduler.acquire_slot(delay) as can_continue:
                    self._compute_frame(can_continue)
                self._last_reply_time = time.monotonic()
            panels = {cell: content for cell, (updated, content) in self._panels.items() if updated > version}
            return {"version": self._version, "done": self._done, "panels": panels}

    def render_preview(self) -> dict[str, Any]:
        """Return the panels that update during a drag."""
        if not self._build_preview:
            return self.poll_updates(0)["panels"]
        return {cell: render_panel(build) for cell, build in (get_or_none(self._build_preview) or {}).items()}

    def render_first_panel(self) -> dict[str, Any]:
        """Return only the first preview panel, to display while the first frame is computed."""
        frame = (self._build_preview and get_or_none(self._build_preview)) or {}
        return {cell: render_panel(build) for cell, build in islice(frame.items(), 1)}

    def _compute_frame(self, can_continue: Callable[[], bool]) -> None:
        pending: dict[str, Callable[[], Content]] = {}
        # The first frame is sent immediately. Later ones get more time if the browser or the scheduler caused a wait.
        start = time.monotonic()
        if self._version:
            seconds = 0.5 * self._frame_seconds + start - self._last_reply_time
            self._frame_seconds = min(1.0, max(MIN_FRAME_SECONDS, seconds))
        deadline = start + self._frame_seconds
        self._version += 1
        try:
            for frame in self._frames:
                pending |= frame
                if time.monotonic() > deadline or not can_continue():
                    break
            else:
                self._done = True
            self._panels |= {cell: (self._version, render_panel(build)) for cell, build in pending.items()}
        except InputError as error:
            self._panels |= {cell: (self._version, render_panel(build)) for cell, build in pending.items()}
            self._stop_with_error(error)
        except Exception:
            logging.getLogger("corecalc").exception("Frame computation failed")
            self.failed, self._panels = True, {}
            self._stop_with_error(INTERNAL_ERROR_MESSAGE)
        if self._done:  # a cell that received no panel must not keep the content of earlier settings
            for cell in self.cells:
                html = render_notice("Nothing to draw.") if cell.title else ""
                self._panels.setdefault(cell.id, (self._version, {"html": html}))

    def _stop_with_error(self, message: Message) -> None:
        cell_ids = [cell.id for cell in self.cells if cell.id in ("notes", "findings", "verdict")]
        self._panels[cell_ids[0]] = self._version, {"html": render_notice(message, "error")}
        self._done = True
