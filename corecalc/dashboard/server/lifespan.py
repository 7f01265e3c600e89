"""Server startup: configure the socket, open the browser and load the kernels."""

import gc
import os
import socket
import sys
import threading
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import streamlit as st
from anyio import to_thread
from streamlit import net_util

from corecalc.dashboard.server.dashboard_server import SERVER
from corecalc.dashboard.server.routes import get_base_path
from corecalc.dashboard.state.workspace import open_example
from corecalc.runtime.cache import share_caches
from corecalc.runtime.threads import limit_blas_threads

BROWSER_OPEN_DELAY = 0.3  # seconds; the server starts listening once `manage_lifespan` has yielded
MAX_CONCURRENT_REQUESTS = 400  # each queued request holds a thread, and must not block an urgent one
SWITCH_INTERVAL = 0.0005  # seconds that a response waits for the GIL at each step; the default is 0.005


def disable_ip_lookup() -> None:
    """Stop Streamlit from querying an external service for the server's IP address when it checks an origin."""
    net_util.get_external_ip = net_util.get_internal_ip = lambda: None  # type: ignore[assignment]


def _enable_tcp_nodelay(port: int) -> None:
    """Disable Nagle's algorithm on `port`, where it delays a response's body by 40 ms after its headers.

    asyncio does this only for its own sockets, and Streamlit does not expose its listener. Connections inherit it.
    """
    for obj in gc.get_objects():
        if type(obj) is socket.socket and obj.family in (socket.AF_INET, socket.AF_INET6):
            with suppress(OSError):
                if obj.getsockname()[1] == port:
                    obj.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _warm_up_kernels() -> None:
    try:
        pipeline = open_example().pipeline
        _ = pipeline.fit.estimate
    finally:
        SERVER.kernels_ready.set()
    next(iter(pipeline.chains))
    del pipeline
    # The surviving objects are permanent. Scanning them would pause every session for 0.2 s per collection.
    gc.collect()
    gc.freeze()


def _has_display() -> bool:
    """Return whether a display exists. Without one, `webbrowser` starts a text browser in the server's terminal."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))


@asynccontextmanager
async def manage_lifespan(app: Any) -> AsyncIterator[None]:
    """Open the browser, which Streamlit does not do for an `app`, and load the kernels meanwhile."""
    disable_ip_lookup()
    _enable_tcp_nodelay(st.get_option("server.port"))
    url = f"http://{st.get_option('browser.serverAddress')}:{st.get_option('server.port')}{get_base_path()}"
    print(f"corecalc is at {url} (Ctrl-C ends it)", flush=True)
    if not st.get_option("server.headless") and _has_display():
        timer = threading.Timer(BROWSER_OPEN_DELAY, webbrowser.open, [url])
        timer.daemon = True
        timer.start()
    to_thread.current_default_thread_limiter().total_tokens = MAX_CONCURRENT_REQUESTS
    sys.setswitchinterval(SWITCH_INTERVAL)
    with limit_blas_threads(), share_caches():
        threading.Thread(target=_warm_up_kernels, daemon=True).start()
        yield
