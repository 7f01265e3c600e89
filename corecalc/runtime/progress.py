"""The registry of running tasks, which front ends poll to show progress."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass(eq=False)
class Task:
    label: str
    total: float | None = None  # None if the amount of work is unknown
    completed: float = 0
    start_time: float = field(default_factory=time.monotonic)

    def advance(self) -> None:
        self.completed += 1


ACTIVE_TASKS: list[Task] = []  # oldest first


@contextmanager
def track_task(label: str, total: float | None = None) -> Iterator[Task]:
    """List a task called `label` in `ACTIVE_TASKS` for the duration of this context or decorated function."""
    ACTIVE_TASKS.append(task := Task(label, total))
    try:
        yield task
    finally:
        ACTIVE_TASKS.remove(task)


def track_items[T](label: str, items: Iterable[T]) -> Iterator[T]:
    """Yield `items`, and count each as one step of a task called `label`."""
    items = list(items)
    with track_task(label, len(items)) as task:
        for item in items:
            yield item
            task.advance()


def run_to_completion[T](label: str, snapshots: Iterable[T]) -> T:
    """Consume `snapshots` as a task called `label`, and return the last one."""
    with track_task(label, 1) as task:
        for snapshot in snapshots:
            task.completed = getattr(snapshot, "progress", 1)
    return snapshot
