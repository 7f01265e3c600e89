import csv
import json
import signal
import subprocess
import sys
import zipfile

import numpy as np
import psutil
import pytest
from playwright.sync_api import expect

import corecalc
from corecalc.reporting.views.lessons import load_lessons
from corecalc.runtime.paths import SITE_DIRECTORY
from tests.browser.driver import USE_FIREFOX, Dashboard, run_server
from tests.helpers import get_example_path, make_mock, save_samples

EXPLORE_CHARTS = {"mass", "weights", "histograms", "contours"}


def assert_charts_changed(tab, before):
    after = tab.get_charts()
    assert set(after) == EXPLORE_CHARTS
    assert all(after[name] != before[name] for name in EXPLORE_CHARTS)
    assert tab.page.locator(".cc-stale").count() == 0
    return after


def test_edits_update_all_charts_and_preserve_zoom(open_dashboard, upsilon):
    tab = open_dashboard()
    charts = tab.get_charts()
    tab.upload_files(upsilon)
    charts = assert_charts_changed(tab, charts)
    assert corecalc.average(upsilon).text("E0") in tab.get_text("average")
    assert "converged" in tab.get_text("engines")
    assert (
        tab.page.evaluate(
            "(main => main.scrollHeight - main.clientHeight)(document.querySelector('[data-testid=stMain]'))"
        )
        <= 0
    )

    box = tab.get_cell("mass").bounding_box()
    tab.page.mouse.move(box["x"] + 280, box["y"] + 100)
    tab.page.mouse.down()
    tab.page.mouse.move(box["x"] + 480, box["y"] + 200, steps=4)
    tab.page.mouse.up()
    x_range = "document.querySelector('[data-cell=mass] .js-plotly-plot').layout.xaxis.range"
    tab.page.wait_for_function(f"{x_range}[0] > 1")
    zoom = tab.page.evaluate(x_range)

    tab.move_slider(2)
    charts = assert_charts_changed(tab, charts)
    tab.set_input("dE1", "0.9(1)")
    assert_charts_changed(tab, charts)
    assert tab.page.evaluate(x_range) == zoom

    tmin, tmax = corecalc.fit(upsilon).analysis.correlator[0].window
    gaps = corecalc.fit(upsilon).analysis.prior["dE"].lognormal
    fit = corecalc.fit(upsilon, window=(tmin + 2, tmax), prior={"dE": {"lognormal": [gaps[0], "0.9(1)", gaps[-1]]}})
    assert fit.text("E0") in tab.get_text("fit")

    fit_text = tab.get_text("fit")
    tab.page.reload()
    tab.wait_until_idle()
    assert tab.get_text("fit") == fit_text


def test_invalid_input_shows_escaped_error_and_preserves_state(open_dashboard, tmp_path):
    tab = open_dashboard()
    before = tab.get_text("average")
    (tmp_path / "![x](y) <b>.txt").write_text("1 0.5 0.25\n1.1 0.6 0.2\n1.2 0.4\n")
    tab.send_files(tmp_path / "![x](y) <b>.txt")
    expect(tab.page.locator(".cc-error")).to_contain_text("![x](y) <b>.txt: line 3")
    (tmp_path / "a.toml").write_text(f'format = 1\n[data]\nfile = "{get_example_path("toy").as_posix()}"')
    tab.send_files(tmp_path / "a.toml")
    expect(tab.page.locator(".cc-error")).to_contain_text("Upload the two together")
    for text, message in (("0.2(0)", "width above zero"), ("-1(1)", "centre must be above zero")):
        tab.type_text("dE0", text)
        expect(tab.page.locator(".cc-error")).to_contain_text(message)
    assert tab.get_text("average") == before
    tab.set_input("States", 12)
    expect(tab.page.locator(".cc-error")).to_have_count(0)


def test_uploaded_data_persist_across_example_reload_and_undo(open_dashboard, upsilon, tmp_path):
    tab = open_dashboard()
    tab.upload_files(save_samples(tmp_path, make_mock().draw(2), "first.txt"))
    tab.upload_files(upsilon)
    tab.set_input("States", 3)
    fit_text = tab.get_text("fit")
    expect(tab.page.get_by_role("combobox", name="Source")).to_have_value("upsilon.txt")
    tab.select_option("Source", "nucleon")
    tab.page.reload()
    tab.wait_until_idle()
    tab.select_option("Source", "upsilon.txt")
    tab.click_button("Reset")
    assert tab.get_text("fit") != fit_text
    tab.click_button("Undo")
    assert tab.get_text("fit") == fit_text
    expect(tab.page.locator(".cc-error")).to_have_count(0)


@pytest.mark.skipif(USE_FIREFOX, reason="its colour scheme cannot be emulated")
def test_charts_update_on_theme_change(open_dashboard):
    tab = open_dashboard()
    font_color = "document.querySelector('[data-cell=mass] .js-plotly-plot').layout.font.color"
    light_color = tab.page.evaluate(font_color)
    tab.page.emulate_media(color_scheme="dark")
    tab.page.wait_for_function(f"{font_color} !== '{light_color}'")
    assert tab.page.evaluate(font_color) == tab.get_cell("mass").evaluate("cell => getComputedStyle(cell).color")


def test_button_excludes_outlier_sample(open_dashboard, tmp_path):
    samples = make_mock().draw(2, 60)
    samples[41] *= 300
    tab = open_dashboard()
    tab.upload_files(save_samples(tmp_path, samples))
    assert "sample 42" in tab.get_text("notes")
    assert not set(tab.get_charts()) & {"weights", "histograms", "contours"}
    tab.click_button("Leave out sample 42")
    assert corecalc.average(samples, exclude=[42]).text("E0") in tab.get_text("average")


def test_data_page_edits_resampling_layout_and_model_type(open_dashboard, tmp_path):
    raw = make_mock().draw(2, 60)
    tab = open_dashboard("data")
    tab.upload_files(save_samples(tmp_path, (raw.sum(axis=0) - raw) / 59))
    assert "60 samples × 48 times" in tab.get_text("understood")
    assert "jackknife" in tab.get_text("findings")
    assert "--resampled" not in tab.get_text("findings")
    tab.click_button("Set “Rows are” to jackknife")
    expect(tab.page.get_by_role("combobox", name="Rows are")).to_have_value("jackknife")
    assert "period 48" in tab.get_text("understood")
    assert len(tab.get_charts()) == 7
    tab.page.get_by_text("Correct how the file is read").click()
    tab.set_input("Skip columns", "1, 40-48")
    assert "60 samples × 38 times" in tab.get_text("understood")
    tab.click_toggle("fit a polynomial")
    tab.open_page("Explore")
    assert "degree" in tab.get_text("fit")


def test_button_selects_matrix_fit(open_dashboard):
    tab = open_dashboard()
    tab.upload_files(get_example_path("matrix"))
    tab.click_button("Fit its 2 × 2 matrix")
    assert corecalc.average(get_example_path("matrix"), key="matrix").text("E0") in tab.get_text("average")
    assert "GEVP" in tab.get_text("mass")


def test_errors_page_shows_derived_quantities_and_convergence(open_dashboard, tmp_path):
    tab = open_dashboard("errors")
    tab.set_input("Derived quantities", "gap = E1 - E0")
    assert "gap" in tab.get_text("verdicts")
    assert "The methods agree" in tab.get_text("verdicts")
    draws = np.load(tab.download_file(tab.page.get_by_role("button", name="Metropolis draws").first, tmp_path))
    assert np.array_equal(
        draws["gap"], corecalc.sample(get_example_path("pion"), derived={"gap": "E1 - E0"}).draws["gap"]
    )
    tab.set_input("States", 6)
    tab.click_toggle("Clark's plain walk")
    assert "not converged" in tab.get_text("engines")
    assert "NO" in tab.get_text("convergence")


def test_clicking_model_row_selects_fit(open_dashboard):
    tab = open_dashboard("stability")
    assert "compares only models of the same data" in tab.get_text("criteria")
    row = tab.get_cell("models").locator("tbody tr").nth(4)
    states, tmin, tmax, value, *_ = row.locator("td").all_inner_texts()
    with tab.expect_update():
        row.click()
    assert f"{states} states, t = {tmin}–{tmax}" in tab.get_text("fit")
    assert value in tab.get_text("fit")
    tab.get_cell("models").locator("th").nth(1).click()
    assert tab.get_cell("models").locator("tbody tr td").nth(1).inner_text() == "1"


def test_priors_page_pins_and_applies_empirical_bayes(open_dashboard):
    tab = open_dashboard("priors")
    tab.click_button("Pin this fit")
    tab.select_option("Sweep the prior", "every a")
    tab.click_button("Apply empirical Bayes")
    current, pinned = (float(tab.get_text(cell).rpartition("logGBF = ")[2]) for cell in ("fit", "pinned"))
    assert current > pinned
    before = tab.get_charts()["posterior"]
    tab.move_slider(1, "Its relative width")
    assert tab.get_charts()["posterior"] != before


@pytest.mark.parametrize("name", load_lessons())
def test_lesson_opens_from_url_and_task_updates_charts(open_dashboard, name):
    tab = open_dashboard(f"priors?lesson={name}")
    before = tab.get_charts()
    assert set(before) == set(load_lessons()[name].charts)
    assert "truth" in "".join(before.values())
    assert (
        tab.page.get_by_role("link", name="Link to this lesson").get_attribute("href").endswith(f"priors?lesson={name}")
    )
    match name:
        case "states" | "gaussian" | "overconfident" | "charge":
            tab.set_input("States", 3)
        case "tight-prior":
            tab.set_input("dE0", "0.70(30)")
        case "bootstrap-priors":
            tab.click_toggle("Resample the priors")
        case "continuum":
            tab.select_option("Formula of this fit", "quadratic")
        case "weights":
            tab.move_slider(2)
        case "bad-average":
            assert "not quoted" in tab.get_text("beside")
            tab.move_slider(5, "Range of tmin", 1)
            assert "not quoted" not in tab.get_text("beside")
    assert tab.get_charts() != before


def test_checks_page_renders_and_all_downloads_are_valid(open_dashboard, upsilon, tmp_path):
    tab = open_dashboard()
    tab.upload_files(upsilon)
    tab.set_input("States", 3)
    fit_text = tab.get_text("fit")
    tab.open_page("Checks")
    assert tab.page.locator(".cc-status").count() == len(tab.get_charts()) - 1 == 15

    def download_file(name, cell=None):
        return tab.download_file(
            (tab.get_cell(cell) if cell else tab.page).get_by_role("button", name=name).first, tmp_path
        )

    assert download_file("SVG", "closure").read_text().startswith("<svg")
    points = list(csv.DictReader(download_file("CSV", "agreement with Lanczos").read_text("utf-8-sig").splitlines()))
    exported = [(float(row["y"]), float(row["y sdev"])) for row in points if row["y sdev"]]
    assert exported[-1] == pytest.approx(corecalc.lanczos(upsilon).value())
    assert download_file("PNG", "closure").read_bytes().startswith(b"\x89PNG")
    assert download_file("CSV", "table").read_text("utf-8-sig").startswith("check,status,finding")
    assert download_file("LaTeX", "table").read_text("utf-8").startswith(r"\begin{tabular}")
    zipfile.ZipFile(download_file("lsqfit script")).extractall(tmp_path)
    energy = corecalc.fit(upsilon, states=3).text("E0")
    assert f"E0 = {energy}" in subprocess.check_output([sys.executable, tmp_path / "fit.py"], text=True)

    other = open_dashboard(shared_context=None)  # a separate context, because it goes offline
    other.upload_files(upsilon, download_file("Analysis file"))
    assert other.get_text("fit") == fit_text

    report = other.context.new_page()
    report.on("pageerror", lambda error: other.errors.append(str(error)))
    other.context.set_offline(True)
    report.goto(download_file("Report").as_uri())
    expect(report.locator("[data-cell=fit]")).to_contain_text(energy)
    assert report.locator(".js-plotly-plot").count() > 30


def test_tabs_are_isolated(open_dashboard, upsilon):
    first, second = open_dashboard(), open_dashboard()
    first.upload_files(upsilon)
    copy = open_dashboard(first.page.url.partition("/")[2].split("/", 2)[2])
    copy.set_input("States", 5)
    for tab in (first, second):
        tab.page.reload()
        tab.wait_until_idle()
    assert corecalc.fit(upsilon).text("E0") in first.get_text("fit")
    assert "5 states" not in first.get_text("fit")
    assert corecalc.fit(get_example_path("pion")).text("E0") in second.get_text("fit")


def get_listen_addresses(server):
    return [c.laddr.ip for c in psutil.Process(server.process.pid).net_connections() if c.status == "LISTEN"]


def test_server_listens_on_loopback_only(server):
    assert get_listen_addresses(server) == ["127.0.0.1"]


def test_app_command_opens_source_and_exits_on_sigint(browser, upsilon):
    with run_server(upsilon, "--states", 4) as server:
        tab = Dashboard(browser, server.url)
        fit = json.loads(
            subprocess.check_output([sys.executable, "-m", "corecalc", "fit", upsilon, "--states", "4", "--json"])
        )
        assert f"Q = {fit['Q']:.2g}" in tab.get_text("fit")
        assert "4 states" in tab.get_text("fit")
        server.process.send_signal(signal.SIGINT)
        server.process.wait(20)
        tab.close()


def test_streamlit_run_serves_dashboard_on_loopback(browser, tmp_path):
    command = (
        sys.executable,
        "-m",
        "streamlit",
        "run",
        SITE_DIRECTORY / "app.py",
        "--server.headless",
        "true",
        "--server.port",
    )
    with run_server(command=command, cwd=tmp_path) as server:
        tab = Dashboard(browser, server.url)
        assert set(tab.get_charts()) == EXPLORE_CHARTS
        assert get_listen_addresses(server) == ["127.0.0.1"]
        tab.close()
