"""The current workspace, its undo history, and the error of the last rejected edit."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from corecalc.dashboard.server.frame_stream import INTERNAL_ERROR_MESSAGE
from corecalc.dashboard.state.history import History
from corecalc.dashboard.state.workspace import Workspace
from corecalc.errors import InputError, Message
from corecalc.reporting.views.diagnostics import prefix_control


class ErrorMessage(NamedTuple):
    message: Message
    control: str | None = None  # the control whose value was rejected; a text input keeps its text meanwhile
    suffix: str = ""


class WorkspaceEditor:
    def __init__(self, history: History) -> None:
        self.history = history
        self.workspace = history.steps[history.position].workspace.copy_without_results()
        self.error: ErrorMessage | None = None
        self.net_redo_count = 0  # processed Redo clicks minus processed Undo clicks

    def try_update(self, label: str, update: Callable[[Workspace], Workspace], control: str | None) -> bool:
        """Record `update(workspace)` as the step `label`. If it raises, set `error` for `control` and return False."""
        try:
            new = update(self.workspace)
        except InputError as error:
            message = prefix_control(control, error.diagnostic) if control else error.diagnostic
            self.error = ErrorMessage(message, control)
            return False
        except Exception:
            logging.getLogger("corecalc").exception("Workspace update failed")
            self.error = ErrorMessage(INTERNAL_ERROR_MESSAGE, control)
            return False
        self.error = None
        if new is not self.workspace:
            self.workspace, self.history = new, self.history.with_step(label, new)
        return True

    def restore_step(self, index: int) -> None:
        """Undo or redo to the step at `index`, reusing cached results if the dataset is the same."""
        restored, current = self.history.steps[index].workspace.copy_without_results(), self.workspace.pipeline
        if restored.pipeline.dataset is current.dataset:
            restored = replace(restored, pipeline=current.with_settings(restored.analysis))
        self.workspace, self.history, self.error = restored, self.history._replace(position=index), None
