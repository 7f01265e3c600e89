"""Start the server."""

import sys

from corecalc.analysis.analyzer import Analyzer
from corecalc.dashboard.server.dashboard_server import SERVER
from corecalc.runtime.paths import SITE_DIRECTORY


def launch_server(
    analyzer: Analyzer | None,
    port: int | None,
    open_browser: bool,
    host: str | None,
    base_path: str | None = None,
    proxy: str | None = None,
) -> None:
    """Serve until interrupted: on all interfaces if `host` is given, and otherwise on loopback, also for a `proxy`."""
    from streamlit.web import cli

    SERVER.source = analyzer
    flags = [f"--server.headless={str(not open_browser).lower()}"] + ([f"--server.port={port}"] if port else [])
    if host:
        flags += ["--server.address=0.0.0.0", f"--browser.serverAddress={host}", "--server.maxUploadSize=100"]
    if base_path:
        flags.append(f"--server.baseUrlPath={base_path.strip('/')}")
    if proxy:  # some proxies rewrite the Host header, so that only the Origin header has the public name
        flags.append(f"--server.corsAllowedOrigins=https://{proxy}")
    if host or proxy:
        flags += [f"--server.allowedHosts={name}" for name in (host, proxy, "localhost", "127.0.0.1") if name]
    sys.argv = ["streamlit", "run", str(SITE_DIRECTORY / "app.py"), *flags]
    cli.main(prog_name="streamlit")
