"""A resumable run of an engine, which any number of consumers can iterate over."""

import threading
from collections.abc import Callable, Iterator


class Run[T]:
    """A lazy sequence of snapshots. It advances only during iteration, so a consumer cancels it by stopping."""

    def __init__(self, start: Callable[[], Iterator[T]]) -> None:
        self._start, self._lock = start, threading.Lock()
        self._snapshots: Iterator[T] | None = None
        self._latest: T | None = None

    def __iter__(self) -> Iterator[T]:
        """Yield the latest snapshot, if there is one, and then each new one."""
        previous = None
        while True:
            with self._lock:
                if self._latest is previous:
                    self._advance_snapshot()
                latest = self._latest
            if latest is previous or latest is None:
                return
            yield (previous := latest)

    def _advance_snapshot(self) -> None:
        try:
            self._snapshots = self._snapshots or self._start()
            self._latest = next(self._snapshots, self._latest)
        except BaseException:
            # A generator that has raised is exhausted, and its last snapshot must not be returned as a result.
            self._snapshots = self._latest = None
            raise

    def get_result(self) -> T:
        for _ in self:
            pass
        assert self._latest is not None
        return self._latest
