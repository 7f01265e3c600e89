"""Small viewports, base paths, proxies and unreachable endpoints."""

import os
import shlex
import sys
import time

import pytest
from playwright.sync_api import expect

from tests.browser.driver import Dashboard, run_server
from tests.browser.proxy import run_prefix_proxy
from tests.browser.test_dashboard import EXPLORE_CHARTS

FIND_LAYOUT_DEFECTS_SCRIPT = """() => {
    const defects = [], getBounds = node => node.getBoundingClientRect();
    const getCellId = node => node.closest('.cc-cell').dataset.cell;
    for (const node of document.querySelectorAll('.cc-value, .cc-detail, .cc-label, .cc-meter, .cc-body:has(table)'))
        if (node.scrollWidth > node.clientWidth + 1 || getBounds(node).right > innerWidth)
            defects.push(`${getCellId(node)}: clipped`);
    for (const plot of document.querySelectorAll('.js-plotly-plot')) {
        if (plot._fullLayout._size.h < 100) defects.push(`${getCellId(plot)}: collapsed`);
        if (innerWidth < 500 && getBounds(plot).width < 0.85 * innerWidth)
            defects.push(`${getCellId(plot)}: not stacked`);
        const isHorizontal = text => !/rotate\\((?!0[,)])/.test(text.getAttribute('transform'));
        const labels = [...plot.querySelectorAll('.xaxislayer-above text')].filter(isHorizontal).map(getBounds);
        const overlaps = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
        if (labels.some((a, n) => labels.slice(0, n).some(b => overlaps(a, b))))
            defects.push(`${getCellId(plot)}: overlapping`);
    }
    return defects;
}"""


def test_pages_have_no_clipped_collapsed_or_overlapping_elements(open_dashboard):
    tab, all_defects = open_dashboard(), {}
    for page in ("Explore", "Data", "Errors", "Stability", "Priors", "Spectrum", "Checks"):
        if page != "Explore":
            tab.open_page(page)
        for width, height in ((390, 844), (1024, 768), (1280, 640), (1440, 900)):
            tab.page.set_viewport_size({"width": width, "height": height})
            # Charts are redrawn shortly after the sidebar's transition ends.
            deadline = time.monotonic() + 4
            tab.page.wait_for_timeout(400)
            while (defects := tab.page.evaluate(FIND_LAYOUT_DEFECTS_SCRIPT)) and time.monotonic() < deadline:
                tab.page.wait_for_timeout(200)
            all_defects |= {(page, width): defects} if defects else {}
    assert all_defects == {}


@pytest.mark.skipif(sys.platform == "win32", reason="the mock browser is a POSIX shell command")
def test_app_command_opens_browser_and_supports_base_path(browser, upsilon, tmp_path):
    url_file = tmp_path / "opened"
    environment = {**os.environ, "BROWSER": f"sh -c 'echo $0 > {shlex.quote(str(url_file))}' %s"}
    command = (sys.executable, "-m", "corecalc", "app", "--base-path", "/user/ada/", "--port")
    with run_server(command=command, path="user/ada/", env=environment) as server:
        tab = Dashboard(browser, server.url + "data")
        tab.open_page("Explore")
        tab.upload_files(upsilon)
        tab.move_slider(1)
        tab.reload_page()
        assert set(tab.get_charts()) == EXPLORE_CHARTS
        assert all(url.startswith((server.url[:-1], "blob:", "data:")) for url in tab.requests)
        tab.close()
    assert url_file.read_text().strip() == server.url.replace("127.0.0.1", "localhost")


def test_dashboard_works_behind_prefix_stripping_proxy(browser, server, upsilon):
    with run_prefix_proxy("/user/ada/proxy/8501", server.port) as url:
        tab = Dashboard(browser, url)
        tab.upload_files(upsilon)
        tab.move_slider(1)
        assert set(tab.get_charts()) == EXPLORE_CHARTS
        tab.open_page("Data")
        assert all(request.startswith((url[:-1], "blob:", "data:")) for request in tab.requests)
        tab.close()


@pytest.mark.parametrize("blocked", ["stream/*", "live.js", "plotly.js"])
def test_unreachable_endpoint_shows_error(open_dashboard, server, blocked):
    tab = open_dashboard("_stcore/health", wait=False)
    tab.page.route(f"**/corecalc/{blocked}", lambda route: route.abort())
    tab.page.goto(server.url)
    expect(tab.page.locator(".cc-error")).to_contain_text("cannot be reached", timeout=30_000)


def test_slow_request_shows_busy_indicator(open_dashboard):
    tab, pending = open_dashboard(), []
    indicator = tab.page.locator(".cc-working")
    expect(indicator).to_be_hidden()
    tab.page.route("**/corecalc/stream/*", lambda route: pending.append(route), times=1)
    with tab.expect_update():
        tab.type_text("States", 4)
        expect(indicator).to_be_visible(timeout=30_000)
        while not pending:
            tab.page.wait_for_timeout(50)
        pending[0].continue_()
    expect(indicator).to_be_hidden()
