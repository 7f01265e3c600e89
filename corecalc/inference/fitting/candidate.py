"""A model, and the points that it is fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from corecalc.config import Analysis
from corecalc.data.ensemble import Points, Window
from corecalc.inference.models.model import Model
from corecalc.runtime.arrays import Floats


@dataclass(frozen=True, eq=False)
class Candidate:
    model: Model
    points: Points
    requested_windows: Sequence[Window] = ()  # each channel's window, if the user gave any; it may exceed the points

    @cached_property
    def window(self) -> Window:
        """The range from the first time of any channel to the last."""
        if self.requested_windows:
            channels = self.points.ensemble.channels
            windows = [window for window, c in zip(self.requested_windows, channels) if not c.separation]
            return min(low for low, _ in windows), max(high for _, high in windows)
        return float(self.points.time[-1]), self.points.tmax

    @cached_property
    def times(self) -> list[Floats]:
        """The fitted times of each channel, ascending."""
        return [self.points.time[self.points.channel == c][::-1] for c in range(len(self.points.ensemble.channels))]

    @property
    def windows(self) -> list[Window]:
        if self.requested_windows:
            return list(self.requested_windows)
        fallbacks = ((c.separation, 0) if c.separation else self.window for c in self.points.ensemble.channels)
        return [(t[0], t[-1]) if len(t) else fallback for t, fallback in zip(self.times, fallbacks)]

    @property
    def label(self) -> str:
        """The label that [average] exclude takes: "2:5-32", or "2+1:5-32" with an oscillating state."""
        suffix = "".join(f",{name[0]}{n}" for name, n in self.cuts.items())
        return f"{self.model.label}:{self.window[0]:g}-{self.window[1]:g}{suffix}"

    @property
    def cuts(self) -> dict[str, int]:
        return self.model.get_cuts(self.points)

    @property
    def description(self) -> str:
        """A description such as "3 states, t = 5–32"."""
        if not self.model.labels.has_windows:
            return f"{self.model.description}, {len(self.points)} points"
        windows = {window for window, c in zip(self.windows, self.points.ensemble.channels) if not c.separation}
        suffix = (" (windows differ)" if len(windows) > 1 else "") + "".join(f", {k} {n}" for k, n in self.cuts.items())
        variable, (low, high) = self.model.labels.variable, self.window
        return f"{self.model.description}, {variable} = {low:g}–{high:g}{suffix}"

    def pin_settings(self, settings: Analysis) -> Analysis:
        """Return `settings` pinned to this fit. Its times are listed only if they were thinned."""
        columns = self.model.filter_columns(self.points.ensemble.find_window_columns(self.windows))
        thinned = len(self.points) < len(columns)
        return self.model.fix_settings(settings, self.windows, self.times if thinned else [None] * len(self.times))
