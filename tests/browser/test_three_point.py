"""Three-point functions in a real browser."""

from tests.helpers import get_example_path


def test_three_point_upload_fits_charge_and_sliders_set_cuts(open_dashboard):
    tab = open_dashboard()
    tab.upload_files(get_example_path("charge"))
    assert "V00 = 1.258(34)" in tab.get_text("average")
    tab.move_slider(1, "Margin")
    tab.move_slider(1, "Least separation")
    assert "margin 2, separation 10" in tab.get_text("fit")
    assert {"mass", "summed", "midpoints", "weights"} <= set(tab.get_charts())
    for cell in ("histograms", "contours"):
        box = tab.get_cell(cell).bounding_box()
        assert box["y"] + box["height"] < 900
