"""The snapshots from which a session is restored after a page reload."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from cachetools import TTLCache

from corecalc.dashboard.state.history import History, count_upload_bytes

MAX_SNAPSHOTS, MAX_BYTES, TTL_SECONDS = 200, 4e9, 12 * 3600


class SessionSnapshot(NamedTuple):
    history: History
    choices: Mapping[str, Any] = {}  # the display options of the charts


def _estimate_size(snapshot: SessionSnapshot) -> float:
    """Return the upload bytes of `snapshot`, with a minimum that limits the store to MAX_SNAPSHOTS entries."""
    return max(count_upload_bytes(snapshot.history.steps), MAX_BYTES / MAX_SNAPSHOTS)


class SessionStore:
    """A thread-safe LRU cache of snapshots by token, whose entries expire after TTL_SECONDS."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._lock = threading.Lock()
        self._entries = TTLCache[str, SessionSnapshot](MAX_BYTES, TTL_SECONDS, clock, _estimate_size)

    def get_snapshot(self, token: str) -> SessionSnapshot | None:
        with self._lock:
            return self._entries.get(token)

    def put_snapshot(self, token: str, snapshot: SessionSnapshot) -> None:
        with self._lock, suppress(ValueError):  # a snapshot above MAX_BYTES is not stored
            self._entries[token] = snapshot
