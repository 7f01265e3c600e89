"""A mock of JupyterHub's proxy, on the loopback address."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


def _copy_stream(read, sink):
    with suppress(OSError):
        while chunk := read(65536):
            sink.sendall(chunk)
        sink.shutdown(socket.SHUT_WR)


@contextmanager
def run_prefix_proxy(prefix, port):
    """Forward only requests under `prefix` to `port`, with the prefix removed. Yield the proxy's URL."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            head = b""
            while (line := self.rfile.readline()).strip():
                head += line
            method, _, rest = head.partition(b" ")
            if not rest.startswith(prefix.encode() + b"/"):
                return
            if b"upgrade: websocket" not in head.lower():  # one request per connection, so that each is rewritten
                rest = rest.replace(b"Connection: keep-alive", b"Connection: close")
            with socket.create_connection(("127.0.0.1", port)) as server:
                server.sendall(method + b" " + rest.removeprefix(prefix.encode()) + b"\r\n")
                threading.Thread(target=_copy_stream, args=(self.rfile.read1, server), daemon=True).start()
                _copy_stream(server.recv, self.connection)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.daemon_threads, proxy.block_on_close = True, False
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_address[1]}{prefix}/"
        finally:
            proxy.shutdown()
