"""Charts update during a drag, and the release commits one history step."""

import pytest
from playwright.sync_api import expect

import corecalc
from tests.helpers import get_example_path


def test_dragging_window_edge_previews_and_commits_one_step(open_dashboard):
    tab = open_dashboard()
    start, charts = tab.get_text("fit"), tab.get_charts()
    low, high = corecalc.fit(get_example_path("pion")).analysis.correlator[0].window
    left, right = (tab.get_cell("mass").locator(".cc-edge").nth(end) for end in (0, 1))
    step = (right.bounding_box()["x"] - left.bounding_box()["x"]) / (high - low)
    x, y = tab.start_drag(left)
    for offset in (1, 3):
        tab.page.mouse.move(x + offset * step, y)
        expect(tab.get_cell("fit")).to_contain_text(f"t = {low + offset}–{high}")
    assert corecalc.fit(get_example_path("pion"), window=(low + 3, high)).text("E0") in tab.get_text("fit")
    assert all(tab.get_charts()[name] != charts[name] for name in ("mass", "histograms"))
    expect(tab.page.get_by_role("button", name="Undo").first).to_be_disabled()
    with tab.expect_update():
        tab.page.mouse.up()
    expect(tab.get_thumb()).to_have_attribute("aria-valuenow", str(low + 3))
    tab.click_button("Undo")
    assert tab.get_text("fit") == start

    x, y = tab.start_drag(left)
    tab.page.mouse.move(x + 2 * step, y)
    tab.page.mouse.move(x, y)
    with tab.expect_update():
        tab.page.mouse.up()
    assert tab.get_text("fit") == start
    expect(tab.page.get_by_role("button", name="Undo").first).to_be_disabled()


@pytest.mark.parametrize("hyperparameter", ["centre", "width"])
def test_dragging_prior_handle_updates_prior(open_dashboard, hyperparameter):
    tab = open_dashboard("priors")
    start, charts, text = tab.get_text("fit"), tab.get_charts(), tab.get_input("dE1").input_value()
    x, y = tab.start_drag(tab.page.get_by_title(f"Drag the prior's {hyperparameter}"))
    tab.page.mouse.move(x - 25, y, steps=3)
    expect(tab.get_cell("fit")).not_to_have_text(start, use_inner_text=True)
    assert all(tab.get_charts()[name] != charts[name] for name in ("prior", "mass", "histogram"))
    with tab.expect_update():
        tab.page.mouse.up()
    (mean, sdev), (new_mean, new_sdev) = (
        corecalc.runtime.gvars.parse_gvar(prior_text) for prior_text in (text, tab.get_input("dE1").input_value())
    )
    if hyperparameter == "centre":
        assert new_mean < 0.9 * mean
        assert new_sdev / new_mean == pytest.approx(sdev / mean, rel=0.06)
    else:
        assert new_mean == pytest.approx(mean, abs=0.005)
        assert new_sdev < 0.9 * sdev
    tab.click_button("Undo")
    assert tab.get_text("fit") == start
    assert tab.get_input("dE1").input_value() == text


def test_collapsed_range_expands_in_either_direction(open_dashboard):
    tab = open_dashboard("priors?lesson=bad-average")
    thumbs = [tab.get_thumb("Range of tmin", end) for end in (0, 1)]
    for pixels, end in ((60, 1), (-30, 0)):
        with tab.expect_update():
            thumbs[0].press("End")
        collapsed_value = int(thumbs[1].get_attribute("aria-valuenow"))
        x, y = tab.start_drag(thumbs[0])
        tab.page.mouse.move(x + pixels, y, steps=2)
        with tab.expect_update():
            tab.page.mouse.up()
        bounds = [int(thumb.get_attribute("aria-valuenow")) for thumb in thumbs]
        assert bounds[0] < bounds[1]
        assert bounds[1 - end] == collapsed_value
