"""Edits that the browser sends directly, without a rerun: drags, and clicks on a chart or a fix button.

Charts and sliders carry a command as a dict, in which the browser sets `to`.
"""

import math
from typing import Annotated, Any, Literal

import msgspec

from corecalc.analysis.pipeline import Pipeline
from corecalc.config import Analysis
from corecalc.config.registry import CONTROLS
from corecalc.dashboard.state import edits
from corecalc.dashboard.state.spectrum_rows import RowCommand
from corecalc.errors import InputError
from corecalc.inference.models.priors import Prior

Coordinate = Annotated[float, msgspec.Meta(ge=-1e100, le=1e100)]
HIGHLIGHT_CHOICE = "highlighted model"  # the key of its label in the choices of a session
MIN_WIDTH_RATIO = 1e-4  # lower bound on new width / old width, for a drag past the prior's centre


class SetWindowCommand(msgspec.Struct, tag="window"):
    end: Literal[0, 1]
    to: Coordinate
    channels: tuple[int, ...] = ()

    @property
    def label(self) -> str:
        return f"Fit window: {('from', 'up to')[self.end]} {self.to:g}"

    def edit_settings(self, pipeline: Pipeline) -> Analysis:
        return edits.with_window(pipeline, self.channels, self.end, self.to)


class SetCutCommand(msgspec.Struct, tag="cut"):
    name: Literal["margin", "separation"]
    to: Coordinate
    offset: Coordinate = 0  # added to the chart's x coordinate to give the value

    @property
    def label(self) -> str:
        return f"{'Margin' if self.name == 'margin' else 'Least separation'}: {self.to + self.offset:g}"

    def edit_settings(self, pipeline: Pipeline) -> Analysis:
        return edits.with_cut(pipeline, self.name, round(self.to + self.offset))


class SetRangeCommand(msgspec.Struct, tag="range"):
    name: Literal["tmin", "tmax", "states", "oscillating", "degree", "xmax", "margin", "separation"]
    end: Literal[0, 1]
    to: Coordinate

    @property
    def label(self) -> str:
        return f"Range of {self.name}: {('from', 'up to')[self.end]} {self.to:g}"

    def edit_settings(self, pipeline: Pipeline) -> Analysis:
        average = pipeline.setup.plan.settings.average
        bounds = edits.move_endpoint(getattr(average, self.name) or (self.to, self.to), self.end, self.to)
        return pipeline.settings.edit("average", **{self.name: bounds})


class SetPriorCommand(msgspec.Struct, tag="prior"):
    """Sets the first prior in `names` to `to`. The others change in proportion, as in a sweep."""

    names: tuple[str, ...]
    hyperparameter: Literal["centre", "width", "upper"]
    """With "upper", `to` is the value one width above the centre. The width of a log-normal prior is relative."""
    to: Coordinate

    @property
    def label(self) -> str:
        return f"Prior {', '.join(self.names)}: {'centre' if self.hyperparameter == 'centre' else 'width'}"

    def edit_settings(self, pipeline: Pipeline) -> Analysis:
        parameters = pipeline.selection.candidate.model.parameters
        indices = [a for name in self.names for a, p in enumerate(parameters.quantities) if p.prior_name == name]
        if not indices:
            raise InputError("stale-edit", f"This fit no longer has the prior {', '.join(self.names)[:40]}.")
        centre, width = parameters.centre.copy(), parameters.width.copy()
        first = indices[0]
        target = math.log(max(self.to, 1e-100)) if parameters.is_log[first] else self.to
        if self.hyperparameter == "centre":
            centre[indices] += width[indices] * (target - centre[first]) / width[first]
        else:
            new_width = self.to if self.hyperparameter == "width" else target - centre[first]
            width[indices] *= max(new_width / width[first], MIN_WIDTH_RATIO)
        means, changes = parameters.to_natural(centre), {}
        for a in indices:
            is_log = bool(parameters.is_log[a])
            sdev = width[a] * (means[a] if is_log else 1)
            changes[parameters.quantities[a]] = Prior.from_moments(is_log, means[a], sdev)
        # Freeze the window and states, because logGBF and the sweep must compare fits of the same data.
        return edits.with_priors(pipeline, changes, freeze=True)


class SelectModelCommand(msgspec.Struct, tag="select"):
    """Selects the candidate of the average whose label is `model` as the single fit."""

    model: str

    @property
    def label(self) -> str:
        return f"Model {self.model}"

    def edit_settings(self, pipeline: Pipeline) -> Analysis:
        candidates = pipeline.selection.weighted_scan.scan.candidates
        match = next((candidate for candidate in candidates if candidate.label == self.model), None)
        return pipeline.settings if match is None else edits.freeze_candidate(pipeline, match)


class HighlightCommand(msgspec.Struct, tag="highlight"):
    """Toggles the highlight of the weight bar that holds the model whose label is `model`. It edits no setting."""

    model: Annotated[str, msgspec.Meta(max_length=1000)]


class ApplyFixCommand(msgspec.Struct, tag="fix"):
    """Applies a diagnostic's fix: sets `name` in `table` to `to`."""

    table: str
    name: str
    to: Any

    def __post_init__(self) -> None:
        if (self.table, self.name) not in CONTROLS:
            raise ValueError(f"unknown setting {self.table}.{self.name}")

    @property
    def label(self) -> str:
        return f"{CONTROLS[self.table, self.name].label}: {self.to}"

    def edit_settings(self, pipeline: Pipeline) -> Analysis:
        return edits.with_setting(pipeline, self.table, self.name, self.to)


DragCommand = SetWindowCommand | SetCutCommand | SetRangeCommand | SetPriorCommand
Command = DragCommand | SelectModelCommand | HighlightCommand | ApplyFixCommand | RowCommand
