"""Capture the docs' screenshots from the synthetic examples. Arguments such as `drag` select scenes."""

import io
import sys

from PIL import Image
from playwright.sync_api import expect

from corecalc.runtime.paths import ASSETS_DIRECTORY
from tests.browser.driver import TIMEOUT_MS, Dashboard, launch_chromium, run_server
from tests.browser.test_spectrum_page import set_up_splitting

OUTPUT_DIRECTORY = ASSETS_DIRECTORY / "screenshots"
DRAW_POINTER_SCRIPT = """() => {
    const dot = document.body.appendChild(document.createElement('div'));
    dot.style.cssText = `position: fixed; z-index: 9999999; pointer-events: none; width: 30px; height: 30px;
        margin: -15px; border-radius: 50%; background: #0004; border: 2px solid #222`;
    const follow = event => Object.assign(dot.style, {left: `${event.clientX}px`, top: `${event.clientY}px`});
    addEventListener('pointermove', follow, true);
}"""
"""Screenshots omit the mouse pointer, so the page draws one."""
VIEW_CLIP = {"x": 305, "y": 48, "width": 1130, "height": 780}  # Explore without its controls
FIRST_TMIN, LAST_TMIN = 1, 10  # the range of the drag
FRAME_MS, PAUSE_MS = 400, 1400  # duration of an intermediate frame, and of the first and last


def save_screenshot(tab, name):
    tab.page.mouse.move(900, 20)
    tab.page.evaluate("document.activeElement.blur()")
    tab.page.wait_for_timeout(600)
    tab.page.screenshot(path=OUTPUT_DIRECTORY / f"{name.lower()}.png")


def save_animation(frames, durations, path):
    """Save `frames` as a GIF at `path`. They share one palette, so that the file stores only their differences."""
    width, height = frames[0].size
    strip = Image.new("RGB", (width, height * len(frames)))
    for n, frame in enumerate(frames):
        strip.paste(frame, (0, n * height))
    strip = strip.quantize(255, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
    first, *others = (strip.crop((0, n * height, width, (n + 1) * height)) for n in range(len(frames)))
    first.save(path, save_all=True, append_images=others, duration=durations, loop=0)


def capture_drag(tab):
    """Record in `tab` how a two-state fit becomes acceptable as tmin is dragged to later times."""
    tab.select_option("Source", "Upsilon")
    tab.set_input("States", 2)
    start, end = (int(tab.get_thumb(end=n).get_attribute("aria-valuenow")) for n in (0, 1))
    left, right = (tab.get_cell("mass").locator(".cc-edge").nth(n) for n in (0, 1))
    step = (right.bounding_box()["x"] - left.bounding_box()["x"]) / (end - start)
    tab.page.evaluate(DRAW_POINTER_SCRIPT)
    tab.page.evaluate("document.activeElement.blur()")
    (x, y), frames = tab.start_drag(left), []
    for tmin in range(FIRST_TMIN, LAST_TMIN + 1):
        tab.page.mouse.move(x + (tmin - start) * step, y)
        expect(tab.get_cell("fit")).to_contain_text(f"t = {tmin}–{end}", timeout=TIMEOUT_MS)
        expect(tab.get_cell("engines")).to_contain_text("4,000 replicas", timeout=TIMEOUT_MS)
        tab.page.wait_for_timeout(1500)
        edge = left.bounding_box()  # a warning above the chart moves it down
        tab.page.mouse.move(x + (tmin - start) * step, edge["y"] + edge["height"] / 2)
        tab.page.wait_for_timeout(300)
        frames.append(Image.open(io.BytesIO(tab.page.screenshot(clip=VIEW_CLIP))).convert("RGB"))
    tab.page.mouse.up()
    durations = [PAUSE_MS, *[FRAME_MS] * (len(frames) - 2)]
    save_animation(frames + frames[-2:0:-1], 2 * durations, OUTPUT_DIRECTORY / "drag.gif")


def capture_mass(tab):
    tab.select_option("Source", "Upsilon")
    for page in ("Explore", "Data", "Stability", "Priors", "Checks"):
        if page != "Explore":
            tab.open_page(page)
        save_screenshot(tab, page)
    tab.open_page("Errors")
    tab.set_input("States", 5)
    save_screenshot(tab, "Errors")


def capture_splitting(tab):
    set_up_splitting(tab)
    save_screenshot(tab, "Spectrum")


def capture_matrix_element(tab):
    tab.select_option("Source", "Nucleon charge")
    save_screenshot(tab, "charge")


def capture_continuum(tab):
    tab.select_option("Source", "Continuum")
    save_screenshot(tab, "continuum")


SCENES = {
    scene.__name__.removeprefix("capture_"): scene
    for scene in (capture_drag, capture_mass, capture_splitting, capture_matrix_element, capture_continuum)
}

if __name__ == "__main__":
    with launch_chromium() as browser, run_server() as server:
        for name in sys.argv[1:] or SCENES:
            tab = Dashboard(browser, server.url)
            SCENES[name](tab)
            tab.close()
