"""Deadline scheduling: work that a user is waiting for runs before work that refines a result."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from corecalc.runtime.threads import THREAD_COUNT

FIRST_FRAME_DELAY, EDIT_DELAY, SIDEBAR_DELAY, REFINEMENT_DELAY = 0.0, 1.0, 2.0, 4.0
"""Seconds from a task's arrival to its deadline. They are finite, so no task starves."""
SLOT_TIMEOUT = 0.3  # seconds after which a long step, such as a large fit, releases its slot and runs concurrently


@dataclass(eq=False)
class Task:
    deadline: float
    granted: threading.Event
    expiry: float = 0.0


class PriorityScheduler:
    """Runs at most `slot_count` tasks at once. Unscheduled threads would share the GIL and all finish late."""

    def __init__(self, slot_count: int, slot_timeout: float = SLOT_TIMEOUT) -> None:
        self._slot_count, self._slot_timeout, self._lock = slot_count, slot_timeout, threading.Lock()
        self._waiting: list[Task] = []
        self._running: list[Task] = []

    def _dispatch_tasks(self, finished: Task | None = None) -> None:
        with self._lock:
            now = time.monotonic()
            self._running = [task for task in self._running if task is not finished and task.expiry > now]
            self._waiting = [task for task in self._waiting if task is not finished]
            self._waiting.sort(key=lambda task: task.deadline)
            while self._waiting and len(self._running) < self._slot_count:
                self._running.append(task := self._waiting.pop(0))
                task.expiry = now + self._slot_timeout
                task.granted.set()

    @contextmanager
    def acquire_slot(self, delay: float) -> Iterator[Callable[[], bool]]:
        """Wait for a slot with a deadline in `delay` seconds. Yield a predicate for whether to run another step."""
        task = Task(time.monotonic() + delay, threading.Event())

        def can_continue() -> bool:
            with self._lock:
                task.expiry = time.monotonic() + self._slot_timeout
                return all(other.deadline > task.deadline for other in self._waiting)

        with self._lock:
            self._waiting.append(task)
        try:
            self._dispatch_tasks()
            while not task.granted.wait(self._slot_timeout / 3):
                self._dispatch_tasks()
            yield can_continue
        finally:
            self._dispatch_tasks(finished=task)


acquire_slot = PriorityScheduler(max(THREAD_COUNT, 2)).acquire_slot
