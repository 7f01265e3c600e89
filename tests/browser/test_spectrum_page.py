"""The Spectrum page, from an upload to a splitting in MeV."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

import corecalc
from corecalc.runtime.paths import SITE_DIRECTORY
from tests.browser.driver import Dashboard, run_server
from tests.helpers import get_example_path
from tests.mocks import make_large_matrix_mock

INPUTS, SPLITTING = "a_fm = 0.0884(6)", "splitting = (upsilon.E0 - eta.E0) * hbarc / a_fm"


def set_up_splitting(tab):
    """Follow the steps of docs/guides/splitting.md in `tab`."""
    tab.upload_files(get_example_path("mesons"))
    tab.open_page("Spectrum")
    tab.set_input("Name of pseudoscalar", "eta")
    tab.set_input("Name of vector", "upsilon")
    tab.set_input("Inputs", INPUTS)
    tab.set_input("Derived quantities", SPLITTING)


def download_file(tab, button, directory):
    return tab.download_file(tab.page.get_by_role("button", name=button).first, directory)


def test_splitting_guide_workflow(open_dashboard, tmp_path):
    tab = open_dashboard()
    set_up_splitting(tab)
    (tmp_path / "mesons.dat").write_bytes(get_example_path("mesons").read_bytes())
    expected = corecalc.average(download_file(tab, "Analysis file", tmp_path))
    mean, sdev = expected.value("splitting")
    assert abs(mean - 0.03 * 197.327 / 0.0884) < 3 * sdev
    assert expected.text("splitting") in tab.get_text("average")
    assert all(text in (SITE_DIRECTORY / "docs/guides/splitting.md").read_text("utf-8") for text in (INPUTS, SPLITTING))
    assert "input a_fm" in tab.get_text("budget")
    assert set(tab.get_charts()) == {"levels", "correlations"}
    with download_file(tab, "Table with covariance", tmp_path).open(encoding="utf-8-sig") as file:
        rows = {row["quantity"]: row for row in csv.DictReader(file)}
    assert float(rows["splitting"]["splitting"]) == pytest.approx(sdev**2)

    tab.reload_page()
    assert expected.text("splitting") in tab.get_text("average")
    tab.set_input("Name of vector", "psi")
    expect(tab.get_input("Derived quantities")).to_have_value(SPLITTING.replace("upsilon", "psi"))
    tab.click_button("Undo")
    expect(tab.get_input("Name of vector")).to_have_value("upsilon")
    expect(tab.get_input("Derived quantities")).to_have_value(SPLITTING)

    tab.type_text("Name of axial", "<b>1")
    expect(tab.get_error()).to_contain_text("<b>1 cannot be a name")
    with tab.expect_update():
        tab.get_cell("rows").get_by_role("cell", name="vector", exact=True).last.click()
    assert f"= {expected.text('upsilon.E0')}" in tab.get_text("average")
    tab.set_input("States", 4)
    tab.open_page("Spectrum")
    edited = corecalc.Analysis.load(download_file(tab, "Analysis file", tmp_path)).clear_automatic_settings()
    assert {name: spectrum.states for name, spectrum in edited.spectrum.items()} == {"eta": None, "upsilon": 4}


def test_name_input_persists_across_table_redraw(open_dashboard):
    tab = open_dashboard()
    tab.upload_files(get_example_path("mesons"))
    tab.open_page("Spectrum")
    with tab.expect_update() as page:
        tab.get_input("Name of pseudoscalar").fill("eta")
        page.keyboard.press("Tab")
        page.keyboard.type("ups")
    with tab.expect_update() as page:
        page.keyboard.type("ilon\n")
    assert "upsilon.E0 - eta.E0" in tab.get_text("average")

    with tab.expect_update() as page:
        page.get_by_role("combobox", name="Keys").fill("ax*")
        page.keyboard.press("Enter")
    assert tab.get_cell("rows").locator('[data-column="key"]').all_inner_texts() == ["pseudoscalar", "vector", "axial"]
    tab.page.keyboard.press("Escape")
    level = tab.get_cell("levels").locator(".point").nth(2).bounding_box()
    with tab.expect_update() as page:
        page.mouse.move(level["x"] + 6, level["y"] + 6)
        page.wait_for_selector(".hovertext")
        page.mouse.click(level["x"] + 7, level["y"] + 7)
    assert "models of axial" in tab.get_text("average")


def test_app_command_opens_multi_spectrum_analysis(browser, shared):
    path = shared / "reference/hyperfine.toml"
    with run_server(path) as server:
        tab = Dashboard(browser, server.url + "spectrum")
        text, expected = tab.get_text("average"), corecalc.average(path)
        assert expected.text("splitting") in text
        assert expected.text("splitting_MeV") in text
        assert "32 of 32 rows" in tab.get_text("engines")
        tab.close()


def test_large_matrix_opens_one_spectrum_per_level(open_dashboard, tmp_path):
    np.savez(tmp_path / "pipi.npz", pipi=replace(make_large_matrix_mock(3, 8), times=20, period=0).draw(0, 300))
    expected = corecalc.average(tmp_path / "pipi.npz", key="pipi")
    tab = open_dashboard()
    tab.upload_files(tmp_path / "pipi.npz")
    tab.select_option("Correlator", "whole matrix")
    tab.select_option("Spectrum shown", "level2")
    assert expected.text("E2") in tab.get_text("average")
    tab.open_page("Spectrum")
    assert all(expected.text(name) in tab.get_text("average") for name in ("E0", "E1", "E2"))
