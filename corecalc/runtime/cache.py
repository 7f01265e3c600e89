"""Thread-safe memoization of pipeline stages."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakValueDictionary

from cachetools import LRUCache

CACHE_SIZE = 3  # per stage: enough to toggle between two settings, and small enough for many sessions on one server


class _CacheEntry:
    """One result. Concurrent callers block until it is computed."""

    def __init__(self) -> None:
        self._lock, self._result = threading.Lock(), list[Any]()

    def get_or_compute[T](self, compute: Callable[[], T]) -> T:
        with self._lock:
            if not self._result:
                self._result.append(compute())
            return self._result[0]


_SHARED_CACHES: list[WeakValueDictionary[Hashable, _CacheEntry]] = []
_SHARED_LOCK = threading.Lock()


@contextmanager
def share_caches() -> Iterator[None]:
    """Share results between all StageCaches in this context, so that sessions do not repeat each other's work.

    The references are weak, so sharing takes no memory. Every stage's arguments derive from a dataset, which
    compares by identity: two uploads share nothing, even if their bytes are equal.
    """
    _SHARED_CACHES.append(WeakValueDictionary())
    try:
        yield
    finally:
        _SHARED_CACHES.pop()


def _create_entry(shared_key: Hashable) -> _CacheEntry:
    """Return a new entry, or within `share_caches` the one that another cache holds under `shared_key`."""
    with _SHARED_LOCK:
        return _SHARED_CACHES[-1].setdefault(shared_key, _CacheEntry()) if _SHARED_CACHES else _CacheEntry()


class StageCache:
    """Calls functions, and caches the last `CACHE_SIZE` results of each."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._caches: dict[Hashable, LRUCache[Hashable, _CacheEntry]] = defaultdict(lambda: LRUCache(CACHE_SIZE))

    def __call__[T](
        self, function: Callable[..., T], *arguments: Any, key: tuple[Hashable, ...] = (), share_key: Hashable = None
    ) -> T:
        """Return `function(*arguments)`, cached under `arguments`, or under `key`, whose first item names the stage.

        `share_key` is what the result holds without depending on it. Caches share a result only if theirs are equal.
        """
        cache_key = key or arguments
        with self._lock:
            cache = self._caches[function, key[:1]]
            if (entry := cache.get(cache_key)) is None:
                entry = cache[cache_key] = _create_entry((function, cache_key, share_key))
        return entry.get_or_compute(lambda: function(*arguments))
