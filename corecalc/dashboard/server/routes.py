"""The HTTP routes outside Streamlit. The unguessable ID of a stream or session authorizes access to it."""

from collections.abc import Callable
from typing import Any

import msgspec
import streamlit as st
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from corecalc.config.analysis import encode_json
from corecalc.dashboard.server import scheduler
from corecalc.dashboard.server.dashboard_server import SERVER
from corecalc.dashboard.state.commands import Command
from corecalc.dashboard.state.session_state import SessionState
from corecalc.data.readers import File
from corecalc.runtime.paths import get_plotly_script_path, read_asset

# served as one module; the HTML report embeds only the first
SCRIPTS = (
    "page_view.js",
    "connection.js",
    "handles.js",
    "slider.js",
    "undo.js",
    "upload.js",
    "name_inputs.js",
    "live.js",
)
MAX_REQUEST_BYTES = 100_000  # a command takes a few dozen


class EditRequest(msgspec.Struct):
    command: Command | None = None
    final: bool = True  # False for a preview during a drag


def get_base_path() -> str:
    """Return the URL prefix, such as "/user/ada/" or "/"."""
    return "/".join(["", *filter(None, str(st.get_option("server.baseUrlPath")).split("/")), ""])


def get_max_upload_bytes() -> int:
    return int(st.get_option("server.maxUploadSize")) * 10**6


def _build_json_response(content: Any) -> Response:
    return Response(encode_json(content), media_type="application/json")


def _get_session(request: Request) -> SessionState:
    if (session := SERVER.sessions.get(request.path_params["session"])) is None:
        raise HTTPException(404)
    return session


async def _read_body(request: Request, max_bytes: int) -> bytes:
    chunks, size = [], 0
    try:
        async for chunk in request.stream():
            chunks.append(chunk)
            if (size := size + len(chunk)) > max_bytes:
                raise HTTPException(413)
    except ClientDisconnect:
        raise HTTPException(400) from None
    return b"".join(chunks)


async def _run_scheduled[T](task: Callable[[], T]) -> T:
    return await run_in_threadpool(scheduler.acquire_slot(scheduler.EDIT_DELAY)(task))


async def _apply_change(session: SessionState, change: Callable[[], dict[str, Any] | None]) -> Response:
    reply = await _run_scheduled(change) or {}
    session.revision += 1
    return _build_json_response({**reply, "revision": session.revision})


def _serve_script(request: Request) -> Response:
    script = "\n".join(map(read_asset, SCRIPTS))
    return Response(script, headers={"Cache-Control": "no-cache"}, media_type="text/javascript")


def _serve_frames(request: Request) -> Response:
    stream, since = SERVER.streams.get(request.path_params["name"]), request.query_params.get("since", "")
    if stream is None or not since.isdecimal():
        raise HTTPException(404)
    return _build_json_response(stream.poll_updates(int(since[:9])))


async def _handle_command(request: Request) -> Response:
    session = _get_session(request)
    try:
        edit = msgspec.json.decode(await _read_body(request, MAX_REQUEST_BYTES), type=EditRequest)
    except msgspec.DecodeError:
        raise HTTPException(400) from None
    if not edit.final:
        return _build_json_response(await _run_scheduled(lambda: session.preview_command(edit.command)))
    return await _apply_change(session, lambda: session.commit_command(edit.command))


async def _dismiss_error(request: Request) -> Response:
    session = _get_session(request)
    return await _apply_change(session, lambda: setattr(session.editor, "error", None))


async def _receive_file(request: Request) -> Response:
    """Store the file in the body of `request`. Index 0 discards the files of an interrupted upload."""
    transfers, index = _get_session(request).transfers, request.path_params["index"]
    if index == 0:
        transfers.pending_files.clear()
    content = await _read_body(request, get_max_upload_bytes())
    transfers.pending_files[index] = File(request.query_params.get("name", "upload"), content)
    return _build_json_response({"size": len(content)})


async def _finish_upload(request: Request) -> Response:
    """Load the pending files if as many have arrived as `request` states."""
    session = _get_session(request)
    if not (files := session.transfers.pop_upload(request.path_params["count"])):
        raise HTTPException(409)
    return await _apply_change(session, lambda: session.load_files(files))


def _serve_download(request: Request) -> Response:
    session = _get_session(request)
    if not (file := session.transfers.download) or file.token != request.path_params["token"]:
        raise HTTPException(404)
    session.transfers.download = None
    return Response(file.content, media_type="application/octet-stream")


def build_routes() -> list[Route]:
    """Return the routes under the base path, which Streamlit applies only to its built-in routes."""
    prefix = get_base_path() + "corecalc"
    return [
        Route(prefix + "/plotly.js", lambda _: FileResponse(get_plotly_script_path(), media_type="text/javascript")),
        Route(prefix + "/live.js", _serve_script),
        Route(prefix + "/stream/{name}", _serve_frames),
        Route(prefix + "/session/{session}/command", _handle_command, methods=["POST"]),
        Route(prefix + "/session/{session}/dismiss", _dismiss_error, methods=["POST"]),
        Route(prefix + "/session/{session}/file/{index:int}", _receive_file, methods=["POST"]),
        Route(prefix + "/session/{session}/upload/{count:int}", _finish_upload, methods=["POST"]),
        Route(prefix + "/session/{session}/download/{token}", _serve_download),
    ]
