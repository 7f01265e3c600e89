"""The view that a session's page displays, with its frame streams."""

from collections.abc import Callable, MutableMapping
from typing import Any

from corecalc.dashboard.server.frame_stream import FrameStream
from corecalc.dashboard.state.workspace import Workspace
from corecalc.reporting.views.page_view import PageView

type StreamRegistry = MutableMapping[str, FrameStream]
type Subscription = tuple[FrameStream, dict[str, Any]]  # a stream, and the JSON that the browser needs to poll it


class ActiveView:
    """Owns the streams of the displayed view and of the drag preview. The server's registry holds them weakly."""

    def __init__(self, streams: StreamRegistry) -> None:
        self.builder: tuple[Callable[..., PageView], tuple[Any, ...]] | None = None  # a function and its options
        self._streams, self._serial = streams, 0
        self._displayed: tuple[Any, Subscription] | None = None  # with its cache key
        self._preview: Subscription | None = None

    def _create_stream(self, workspace: Workspace) -> Subscription:
        assert self.builder
        build_view, options = self.builder
        stream, pipeline = FrameStream(build_view(workspace.context, *options)), workspace.pipeline
        self._streams[stream.id] = stream
        # The browser resets a cell's zoom when its "view" changes, so that string includes the identity of the data.
        spec = pipeline.setup.spec
        data_id = str((id(pipeline.dataset.base or pipeline.dataset), spec.keys, type(spec)))
        cells = [{**cell._asdict(), "view": cell.view + data_id} for cell in stream.cells]
        self._serial += 1
        return stream, {"cells": cells, "stream": stream.id, "serial": self._serial}

    def open_stream(self, workspace: Workspace) -> Subscription:
        """Return the stream for `workspace`, reusing the displayed one unless its inputs changed or it failed."""
        cache_key = workspace.pipeline, workspace.pinned_fit, self.builder
        if not self._displayed or self._displayed[0] != cache_key or self._displayed[1][0].failed:
            self._displayed = cache_key, self._create_stream(workspace)
        return self._displayed[1]

    def open_preview_stream(self, workspace: Workspace) -> Subscription:
        """Start a stream of the current view for `workspace`, the state that an unfinished drag would give."""
        self._preview = self._create_stream(workspace)
        return self._preview

    def close_streams(self) -> None:
        self._displayed = self._preview = None

    def clear(self) -> None:
        self.builder = self._displayed = None
