"""A dashboard client without rendering. It uses Streamlit's protocol, and polls frames as assets/live.js does."""

import threading
import time
from contextlib import closing, suppress
from http.client import HTTPConnection

import msgspec
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

TIMEOUT = 600  # seconds


class ViewSubscription:
    """One page view, with the arrival times of its first and last frames."""

    def __init__(self, view):
        self.stream_id, self.serial, self.panels = view["stream"], view["serial"], {}
        self.first_frame_time = self.last_frame_time = None


class HeadlessClient:
    def __init__(self, port, page="", query=""):
        self.port, self.page, self.query = port, page, query
        self.session_id, self.view, self.widgets, self.running = None, None, {}, False
        self._condition, self._values = threading.Condition(), {}
        self._socket = connect(f"ws://127.0.0.1:{port}/_stcore/stream", proxy=None, max_size=None, ping_interval=None)
        threading.Thread(target=self._receive_messages, daemon=True).start()
        self.request_rerun()

    def close(self):
        self.view = None
        self._socket.close()

    def _open_connection(self):
        return closing(HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT))

    def _post_request(self, path, body=b""):
        with self._open_connection() as connection:
            connection.request("POST", f"/corecalc/session/{self.session_id}/{path}", body)
            return msgspec.json.decode(connection.getresponse().read())

    def _receive_messages(self):
        with suppress(ConnectionClosed):
            for raw in self._socket:
                message = ForwardMsg.FromString(raw)
                element = message.delta.new_element
                element_type = element.WhichOneof("type")
                with self._condition:
                    if message.HasField("page_info_changed"):
                        self.query = message.page_info_changed.query_string
                    elif message.HasField("script_finished"):
                        self.running = False
                        self._condition.notify_all()
                    elif element_type in ("number_input", "text_input"):
                        self.widgets[getattr(element, element_type).label] = getattr(element, element_type).id
                    elif element_type == "bidi_component":
                        data = msgspec.json.decode(element.bidi_component.json)
                        self.session_id = data["session"]
                        if data["component"] == "view":
                            self._subscribe_view(data)

    def _subscribe_view(self, view):
        with self._condition:
            if not self.view or view["serial"] > self.view.serial:
                self.view = ViewSubscription(view)
                threading.Thread(target=self._poll_frames, args=[self.view], daemon=True).start()

    def _poll_frames(self, view):
        frame = {"version": 0, "done": False}
        with self._open_connection() as connection, suppress(ConnectionError):  # the server may be stopped first
            while self.view is view and not frame["done"]:
                connection.request("GET", f"/corecalc/stream/{view.stream_id}?since={frame['version']}")
                response = connection.getresponse()
                if response.status != 200:  # a stream for newer settings replaced this one
                    return
                frame = msgspec.json.decode(response.read())
                with self._condition:
                    view.panels |= frame["panels"]
                    view.first_frame_time = view.first_frame_time or time.perf_counter()
                    view.last_frame_time = time.perf_counter() if frame["done"] else None
                    self._condition.notify_all()

    def _wait_until(self, predicate):
        with self._condition:
            assert self._condition.wait_for(predicate, TIMEOUT), f"no server response within TIMEOUT = {TIMEOUT} s"

    def request_rerun(self):
        message = BackMsg()
        state = message.rerun_script
        state.query_string, state.page_name = self.query, self.page
        for name, value in self._values.items():
            state.widget_states.widgets.add(
                id=name, **{"string_value" if isinstance(value, str) else "double_value": value}
            )
        self.running = True
        self._socket.send(message.SerializeToString())

    def _wait_for_first_frame(self, old_view):
        self._wait_until(lambda: self.view is not old_view and self.view.first_frame_time)
        return self.view.first_frame_time

    def enter_value(self, label, value):
        """Enter `value` in the input `label`, and return the seconds to the first frame."""
        old_view, start = self.view, time.perf_counter()
        self._values[self.widgets[label]] = value
        self.request_rerun()
        return self._wait_for_first_frame(old_view) - start

    def send_preview(self, command):
        """Send the intermediate drag `command`, and return the seconds to its preview."""
        start = time.perf_counter()
        assert self._post_request("command", msgspec.json.encode({"command": command, "final": False}))["panels"]
        return time.perf_counter() - start

    def commit_drag(self, command):
        """Send the final drag `command`, request a rerun, and return the seconds to the first frame."""
        old_view, start = self.view, time.perf_counter()
        self._subscribe_view(self._post_request("command", msgspec.json.encode({"command": command}))["view"])
        first = self._wait_for_first_frame(old_view)
        self.request_rerun()
        return first - start

    def upload_files(self, *paths):
        """Upload `paths`, and return the seconds to the first frame."""
        old_view, start = self.view, time.perf_counter()
        for index, path in enumerate(paths):
            self._post_request(f"file/{index}?name={path.name}", path.read_bytes())
        self._post_request(f"upload/{len(paths)}")
        self.request_rerun()
        return self._wait_for_first_frame(old_view) - start

    def wait_until_idle(self):
        self._wait_until(lambda: not self.running and self.view and self.view.last_frame_time)
        return self

    def get_cell_html(self, cell):
        return self.view.panels[cell]["html"]
