"""Progress bars in a terminal. This imports no engine, so that the bars can show while those are loaded."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from numba.core import event
from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from corecalc.runtime import progress

DISPLAY_DELAY, REFRESH_INTERVAL = 0.4, 0.1  # seconds before a task is shown, and between refreshes


def render_progress_bars(min_age: float) -> Table:
    """Return a row for each task older than `min_age` seconds. The outermost task shows only if it is alone."""
    now, grid = time.monotonic(), Table.grid(padding=(0, 2))
    tasks = [task for task in list(progress.ACTIVE_TASKS) if now - task.start_time >= min_age]
    for label in dict.fromkeys(task.label for task in tasks[1:] or tasks):
        task = next(task for task in tasks if task.label == label)
        percent = f"{task.completed / task.total:4.0%}" if task.total else ""
        bar = ProgressBar(task.total, task.completed, width=24)
        grid.add_row(label, bar, percent, f"{now - task.start_time:.0f} s")
    return grid


class _CompileListener(event.Listener):
    """Reports numba's compilations as tasks. Kernels that are loaded from its cache emit no event."""

    def __init__(self) -> None:
        self._stacks: list[ExitStack] = []

    def on_start(self, _: event.Event) -> None:
        self._stacks.append(ExitStack())
        self._stacks[-1].enter_context(progress.track_task("Compiling kernels (first run only)"))

    def on_end(self, _: event.Event) -> None:
        self._stacks.pop().close()


@contextmanager
def show_progress() -> Iterator[None]:
    """Show the active tasks on standard error, and erase them on exit."""
    stop, console = threading.Event(), Console(file=sys.stderr)

    def run_render_loop() -> None:
        if stop.wait(DISPLAY_DELAY):
            return
        with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
            console.show_cursor()  # SIGINT kills the process before the cursor could be restored
            while not stop.is_set():
                live.update(render_progress_bars(DISPLAY_DELAY), refresh=True)
                stop.wait(REFRESH_INTERVAL)

    thread = threading.Thread(target=run_render_loop, daemon=True)
    with progress.track_task("Working"), event.install_listener("numba:compile", _CompileListener()):
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
