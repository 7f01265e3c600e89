"""Worker processes, for work that holds the GIL."""

import multiprocessing
import signal
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from corecalc.runtime import threads

_worker_function: Callable[[Any], Any]


def _initialize_worker(function: Callable[[Any], Any]) -> None:
    global _worker_function
    _worker_function = function
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C must not print a traceback for each worker


def _call_worker_function(item: Any) -> Any:
    with threads.enter_parallel_region():
        return _worker_function(item)


def map_in_processes[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield `function(item)` for each of `items`, in order. `function` is pickled once for each worker.

    Forking a process that has threads can deadlock. Unlike multiprocessing's "spawn" and "forkserver", loky does not
    import `__main__` again, so a user's script needs no guard.
    """
    if threads.THREAD_COUNT < 2 or multiprocessing.current_process().daemon:
        yield from map(function, items)
        return
    from loky import ProcessPoolExecutor

    options = {"timeout": 10, "env": {"OPENBLAS_NUM_THREADS": "1"}}
    workers = ProcessPoolExecutor(threads.THREAD_COUNT, initializer=_initialize_worker, initargs=(function,), **options)
    try:
        yield from workers.map(_call_worker_function, items)
    finally:
        workers.shutdown(kill_workers=True)
