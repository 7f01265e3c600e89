"""Dashboard latency in Chromium, from the user's action to the repaint. Requires CORECALC_SHARED."""

import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

from tests.benchmarks.timing import SHARED_DIR, start_table
from tests.browser.driver import Dashboard, launch_chromium, run_server

BASELINE_APP = """
import streamlit as st
low, high = st.slider("Fit window", 1, 23, (1, 23))
st.plotly_chart({"data": [{"x": list(range(low, high)), "y": list(range(low, high))}]})
"""

# Resolves on the frame after the first chart's data have changed, and again when the page view has settled.
LATENCY_SCRIPT = """action => {
    const getPlot = () => document.querySelector('.js-plotly-plot');
    const getView = () => document.querySelector('.cc-view');
    const before = JSON.stringify(getPlot().data), streamId = getView()?.dataset.stream;
    let start;
    addEventListener(action, () => start = performance.now(), {once: true, capture: true});
    const waitUntil = predicate => new Promise(resolve => {
        const poll = () => requestAnimationFrame(predicate() ? () => resolve(performance.now() - start) : poll);
        poll();
    });
    window.latencies = Promise.all([
        waitUntil(() => getPlot()?.data && JSON.stringify(getPlot().data) !== before),
        waitUntil(() => !getView() || getView().dataset.stream !== streamId && getView().dataset.state === 'settled'),
    ]);
}"""

FRAME_MONITOR_SCRIPT = """seconds => new Promise(resolve => {
    const counts = {frames: 0, blank: 0, shift: 0}, end = performance.now() + 1000 * seconds;
    addEventListener('cc-frame', () => counts.frames++);
    new PerformanceObserver(list => list.getEntries().forEach(e => {
        if (e.sources.some(source => source.node?.classList?.contains('cc-cell'))) counts.shift++;
    })).observe({type: 'layout-shift'});
    const poll = () => {
        counts.blank += [...document.querySelectorAll('.cc-plot')].some(plot => !plot.querySelector('.trace'));
        performance.now() < end ? requestAnimationFrame(poll) : resolve(counts);
    };
    poll();
})"""


def drag_baseline_slider(tab, iteration):
    """Move the left thumb of Streamlit's slider by one step, in a direction set by `iteration`. It acts on release."""
    slider = tab.page.locator("[data-testid=stSlider]").first
    box, track = slider.get_by_role("slider").first.locator("..").locator("..").bounding_box(), slider.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    tab.page.mouse.move(x, y)
    tab.page.mouse.down()
    tab.page.mouse.move(x + (1 if iteration % 8 < 4 else -1) * track["width"] / 22, y)
    tab.page.evaluate(LATENCY_SCRIPT, "pointerup")
    tab.page.mouse.up()


def drag_slider(tab, iteration):
    """Move the dashboard's slider by one step, in a direction set by `iteration`. It acts on movement."""
    step = tab.page.locator(".cc-track").first.bounding_box()["width"] / 23
    x, y = tab.start_drag(tab.get_thumb())
    tab.page.evaluate(LATENCY_SCRIPT, "pointermove")
    tab.page.mouse.move(x + (1 if iteration % 8 < 4 else -1) * step, y)
    tab.page.wait_for_timeout(150)
    tab.page.mouse.up()


def press_arrow_key(tab, iteration):
    tab.get_thumb().focus()
    tab.page.evaluate(LATENCY_SCRIPT, "keydown")
    tab.page.keyboard.press("ArrowRight" if iteration % 8 < 4 else "ArrowLeft")


def measure_frame_rate(tab, handle, distance, seconds=4):
    """Return previews per second while `handle` oscillates over `distance` pixels, faster than they can render."""
    x, y = tab.start_drag(handle)
    tab.page.evaluate(
        "window.previews = 0; window.count ??= () => previews++; addEventListener('cc-preview-rendered', count)"
    )
    start = time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        tab.page.mouse.move(x + distance * (1 - abs(elapsed / 0.4 % 2 - 1)), y)
    rate = tab.page.evaluate("previews") / (time.perf_counter() - start)
    tab.page.mouse.move(x, y)
    with tab.expect_update():
        tab.page.mouse.up()
    return f"{rate:.1f}"


def type_prior(tab, iteration):
    box = tab.page.get_by_label("dE1", exact=True)
    box.fill(f"0.{51 + iteration}(35)")
    tab.page.evaluate(LATENCY_SCRIPT, "keydown")
    box.press("Enter")


def measure_latencies(tab, action, repeats=12):
    """Return the median milliseconds from `action` to the first redrawn chart, and to the settled page."""
    times = []
    for iteration in range(repeats):
        action(tab, iteration)
        times.append(tab.page.evaluate("window.latencies"))
        time.sleep(0.4)
    return [f"{median(column):.0f} ms" for column in zip(*times)]


def measure_startup(browser, **environment):
    start = time.perf_counter()
    with run_server(env={**os.environ, **environment}) as server:
        tab = Dashboard(browser, server.url, wait=False)
        tab.page.wait_for_selector(".js-plotly-plot .trace")
        first = time.perf_counter() - start
        tab.wait_until_idle()
        tab.close()
    return f"{first:.1f} s, and {time.perf_counter() - start:.1f} s to everything settled"


def main(browser, directory):
    print_row = start_table("Dashboard", "What", "Measured")
    print_row("The first start ever, to the first picture", measure_startup(browser, NUMBA_CACHE_DIR=str(directory)))
    measure_startup(browser)
    print_row("A later start, to the first picture", measure_startup(browser))

    (directory / "bare.py").write_text(BASELINE_APP)
    options = ("--server.headless", "true", "--server.address", "127.0.0.1", "--browser.gatherUsageStats", "false")
    with run_server(
        command=(sys.executable, "-m", "streamlit", "run", directory / "bare.py", *options, "--server.port")
    ) as server:
        tab = Dashboard(browser, server.url, wait=False)
        tab.page.wait_for_selector(".js-plotly-plot .trace")
        print_row("A bare Streamlit page: slider to its one chart", measure_latencies(tab, drag_baseline_slider)[0])
        tab.close()

    with run_server(SHARED_DIR / "reference/upsilon-5.toml") as server:
        tab = Dashboard(browser, server.url)
        print_row("Slider on `upsilon-5`, dragged: to the first chart", measure_latencies(tab, drag_slider)[0])
        print_row(
            "Frames a second while the window's edge is dragged",
            measure_frame_rate(tab, tab.page.locator(".cc-edge").first, 330),
        )
        for name, action in (("Slider's arrow key", press_arrow_key), ("Typed prior", type_prior)):
            print_row(
                f"{name} on `upsilon-5`: to the first chart, and to all settled",
                " and ".join(measure_latencies(tab, action)),
            )
        for page in ("Data", "Errors", "Stability", "Priors", "Checks"):
            start = time.perf_counter()
            tab.open_page(page)
            print_row(f"Opening {page}, to settled", f"{time.perf_counter() - start:.1f} s")
            if page == "Priors":
                print_row("A typed prior, to its curve redrawn", measure_latencies(tab, type_prior)[0])
                print_row(
                    "Frames a second while a prior is dragged",
                    measure_frame_rate(tab, tab.page.locator(".cc-handle").first, 60),
                )
        tab.open_page("Errors")
        tab.type_text("Effective draws", 500_000)
        time.sleep(0.5)
        tab.page.get_by_role("link", name="Explore").first.click()
        tab.page.wait_for_selector("[data-cell=mass] .trace")
        time.sleep(1)
        counts = tab.page.evaluate(FRAME_MONITOR_SCRIPT, 5)
        print_row(
            "Live updates a second; blank frames; jumps in layout",
            f"{counts['frames'] / 5:.1f}; {counts['blank']}; {counts['shift']}",
        )
        tab.wait_until_idle()
        print_row("The server's CPU once settled", f"{psutil.Process(server.process.pid).cpu_percent(3):.1f}%")
        tab.close()


if __name__ == "__main__":
    with launch_chromium() as chromium_browser, tempfile.TemporaryDirectory() as temp_directory:
        main(chromium_browser, Path(temp_directory))
