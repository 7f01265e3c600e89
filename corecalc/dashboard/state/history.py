"""The undo history."""

from typing import NamedTuple

from corecalc.dashboard.state.workspace import Workspace

MAX_STEPS = 200
MAX_RETAINED_UPLOAD_BYTES = 1e9  # for uploads that only earlier steps use; above it the oldest steps are evicted


class HistoryStep(NamedTuple):
    label: str
    workspace: Workspace  # without results, so that a step stores only settings


def count_upload_bytes(steps: tuple[HistoryStep, ...]) -> int:
    workspaces = (workspace for step in steps for workspace in (step.workspace, step.workspace.previous) if workspace)
    datasets = {workspace.pipeline.dataset for workspace in workspaces}
    contents = {id(file.content): file.content for dataset in datasets for file in dataset.files}
    return sum(len(content) for content in contents.values() if isinstance(content, bytes))


class History(NamedTuple):
    steps: tuple[HistoryStep, ...]
    position: int = 0  # index of the current step; later steps have been undone

    @classmethod
    def from_workspace(cls, workspace: Workspace) -> History:
        return cls((HistoryStep("Start", workspace.copy_without_results()),))

    def with_step(self, label: str, workspace: Workspace) -> History:
        steps = (*self.steps[: self.position + 1], HistoryStep(label, workspace.copy_without_results()))[-MAX_STEPS:]
        while count_upload_bytes(steps) > count_upload_bytes(steps[-1:]) + MAX_RETAINED_UPLOAD_BYTES:
            steps = steps[1:]
        return History(steps, len(steps) - 1)
