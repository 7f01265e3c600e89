"""The thread pool on which kernels run."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cache

from threadpoolctl import ThreadpoolController

from corecalc.errors import InputError

_REQUESTED_COUNT = os.environ.get("CORECALC_THREADS") or str(os.process_cpu_count() or 1)
if not (_REQUESTED_COUNT.isdecimal() and int(_REQUESTED_COUNT) > 0):
    _MESSAGE = f"CORECALC_THREADS must be a positive integer, got {_REQUESTED_COUNT!r}. Correct or unset it."
    raise InputError("bad-environment", _MESSAGE)
THREAD_COUNT = int(_REQUESTED_COUNT)
_THREAD_STATE = threading.local()


@cache
def _get_executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(1, THREAD_COUNT - 1), thread_name_prefix="corecalc-pool")


if hasattr(os, "register_at_fork"):  # a forked child would wait for threads that only its parent has
    os.register_at_fork(after_in_child=_get_executor.cache_clear)


@contextmanager
def enter_parallel_region() -> Iterator[None]:
    """Make nested `map_parallel` calls on this thread serial, because all cores are in use."""
    _THREAD_STATE.is_parallel = True
    try:
        yield
    finally:
        _THREAD_STATE.is_parallel = False


def is_in_parallel_region() -> bool:
    return getattr(_THREAD_STATE, "is_parallel", False)


def map_parallel[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Return `function(item)` for each of `items`, in order.

    The calling thread consumes the queue and idle pool threads join it, so one session never waits for another's work.
    """
    items = list(items)
    if len(items) < 2 or THREAD_COUNT < 2 or is_in_parallel_region():
        return [function(item) for item in items]
    queue, results, failures = deque(enumerate(items)), dict[int, R](), dict[int, BaseException]()

    def consume_queue() -> None:
        with enter_parallel_region(), suppress(IndexError):  # raised when the queue is empty
            while not failures:
                index, item = queue.popleft()
                try:
                    results[index] = function(item)
                except BaseException as error:
                    failures[index] = error

    futures = [_get_executor().submit(consume_queue) for _ in range(min(THREAD_COUNT, len(items)) - 1)]
    consume_queue()
    wait([future for future in futures if not future.cancel()])
    if failures:
        raise failures[min(failures)]
    return [results[index] for index in range(len(items))]


@cache
def _get_blas_controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (threadpoolctl detects only loaded libraries)

    return ThreadpoolController()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Run BLAS on one thread. The matrices are small, so its threads would only compete with the pool's."""
    with _get_blas_controller().limit(limits=1, user_api="blas"):
        yield
