"""Drive the dashboard in a browser, for the tests and the benchmarks."""

import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from types import SimpleNamespace

from playwright.sync_api import sync_playwright

TIMEOUT_MS = 90_000  # the first start compiles the kernels
IS_IDLE_SCRIPT = """old => {
    const view = document.querySelector('.cc-view');
    const idle = document.querySelector('[data-test-script-state="notRunning"]');
    const busy = document.documentElement.hasAttribute('data-cc-busy');
    return idle && !busy && view && view.dataset.state === 'settled' && view.dataset.stream !== old;
}"""


USE_FIREFOX = os.environ.get("CORECALC_BROWSER") == "firefox"
"""A stock Firefox is driven over WebDriver BiDi, which emulates no colour scheme and misses scripts' downloads.

Firefox 153 works with Playwright 1.58. Playwright 1.66 sends it a command that it does not know.
"""
CAPTURE_DOWNLOAD_SCRIPT = """() => {
    window.saved = null;
    HTMLAnchorElement.prototype.click = async function () { window.saved = await (await fetch(this.href)).text(); };
}"""
NO_MEDIA_EMULATION = dict.fromkeys(("color_scheme", "reduced_motion", "forced_colors", "contrast"), "null")


@contextmanager
def launch_firefox():
    path = shutil.which("firefox") or shutil.which("firefox-esr")
    with (
        sync_playwright() as playwright,
        playwright.firefox.launch(channel="moz-firefox", executable_path=path) as browser,
    ):
        yield browser


@contextmanager
def launch_chromium():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        yield None
        return
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=flags) as browser:
        yield browser


@contextmanager
def run_server(
    *arguments,
    command=(sys.executable, "-m", "corecalc", "app", "--no-browser", "--port"),
    port=None,
    path="",
    **options,
):
    """Run a server on `port` (default: a free one) on loopback. `command` must end with its port option."""
    if port is None:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}/{path}"
    with subprocess.Popen([*command, str(port), *map(str, arguments)], stdout=subprocess.DEVNULL, **options) as process:
        try:
            for _ in range(1200):
                try:
                    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url + "_stcore/health").close()
                    break
                except OSError:
                    assert process.poll() is None, "the server did not start"
                    time.sleep(0.05)
            yield SimpleNamespace(url=url, port=port, process=process)
        finally:
            process.kill()


def create_context(browser, scheme="light"):
    return browser.new_context(**(NO_MEDIA_EMULATION if USE_FIREFOX else {"color_scheme": scheme}))


class Dashboard:
    """One browser tab of the dashboard."""

    def __init__(self, browser, url, size=(1440, 900), scheme="light", wait=True, shared_context=None):
        """Open `url`. A `shared_context` has the scripts cached, which saves seconds."""
        self.context, self.is_shared = shared_context or create_context(browser, scheme), bool(shared_context)
        self.page, self.errors, self.requests = self.context.new_page(), [], []
        self.page.set_viewport_size({"width": size[0], "height": size[1]})
        self.page.set_default_timeout(TIMEOUT_MS)
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.goto(url)
        if wait:
            self.wait_until_idle()

    def close(self):
        (self.page if self.is_shared else self.context).close()

    def wait_until_idle(self, old_stream=None):
        self.page.wait_for_function(IS_IDLE_SCRIPT, arg=old_stream)

    @contextmanager
    def expect_update(self):
        """On exit, wait until a new stream has been rendered to its last frame."""
        old_stream = self.page.evaluate("document.querySelector('.cc-view')?.dataset.stream")
        yield self.page
        self.wait_until_idle(old_stream)

    def get_cell(self, name):
        return self.page.locator(f'[data-cell="{name}"]')

    def get_text(self, name):
        return self.get_cell(name).inner_text()

    def get_charts(self):
        """Return each chart's data as JSON, by cell ID."""
        return self.page.evaluate(
            """Object.fromEntries([...document.querySelectorAll('.js-plotly-plot')].map(
                plot => [plot.closest('.cc-cell').dataset.cell, JSON.stringify(plot.data)]))"""
        )

    def open_page(self, title):
        with self.expect_update() as page:
            page.get_by_role("link", name=title, exact=True).first.click()

    def send_files(self, *paths):
        self.page.locator("input[type=file]").first.set_input_files(paths)

    def upload_files(self, *paths):
        with self.expect_update():
            self.send_files(*paths)

    def get_input(self, label):
        return self.page.get_by_label(label, exact=True).and_(self.page.locator("input"))

    def get_error(self):
        return self.page.locator(".cc-message .cc-error")

    def reload_page(self):
        self.page.reload()
        self.wait_until_idle()

    def type_text(self, label, text):
        field = self.get_input(label)
        field.fill(str(text))
        field.press("Enter")

    def set_input(self, label, text):
        with self.expect_update():
            self.type_text(label, text)

    def click_toggle(self, label):
        with self.expect_update() as page:
            page.locator("label").filter(has_text=label).first.click()

    def click_button(self, name):
        with self.expect_update() as page:
            page.get_by_role("button", name=name).first.click()

    def select_option(self, label, text):
        with self.expect_update() as page:
            combobox = page.get_by_role("combobox", name=label).first
            combobox.click()
            combobox.fill(text)
            page.get_by_role("option").filter(has_text=text).first.click()

    def get_thumb(self, label="Fit window", end=0):
        return self.page.locator(".cc-slider").filter(has_text=label).get_by_role("slider").nth(end)

    def move_slider(self, steps, label="Fit window", end=0):
        for _ in range(abs(steps)):
            with self.expect_update():
                self.get_thumb(label, end).press("ArrowRight" if steps > 0 else "ArrowLeft")

    def start_drag(self, handle):
        """Press the mouse at the centre of `handle`, and return that position."""
        box = handle.bounding_box()
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        self.page.mouse.move(x, y)
        self.page.mouse.down()
        return x, y

    def download_analysis(self, directory):
        """Download the analysis file into `directory`, and return its text."""
        if not self.page.url.partition("?")[0].endswith("checks"):
            self.open_page("Checks")
        button = self.page.get_by_role("button", name="Analysis file").first
        if not USE_FIREFOX:
            return self.download_file(button, directory).read_text("utf-8")
        self.page.evaluate(CAPTURE_DOWNLOAD_SCRIPT)
        button.click()
        return self.page.wait_for_function("window.saved").json_value()

    def download_file(self, button, directory):
        with self.page.expect_download() as download:
            button.click()
        download.value.save_as(directory / download.value.suggested_filename)
        return directory / download.value.suggested_filename
