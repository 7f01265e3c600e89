"""Users' formulas in a real browser."""

from tests.helpers import get_example_path


def test_valid_formula_is_fitted_and_invalid_text_is_preserved(open_dashboard):
    tab = open_dashboard()
    tab.set_input("Or a formula of your own", "A * cosh(E * (t - 24))")
    assert "E = 0.180" in tab.get_text("average")
    tab.type_text("Another formula", "A * epx(-E * t)")
    tab.page.keyboard.press("Enter")
    tab.page.get_by_text("epx is no function").wait_for()
    assert tab.get_input("Another formula").input_value() == "A * epx(-E * t)"


def test_uploaded_table_is_extrapolated_to_continuum(open_dashboard):
    tab = open_dashboard()
    tab.upload_files(get_example_path("continuum"))
    tab.set_input("Formula 1", "f0 * (1 + c * mpi**2 + d2 * a**2 + d4 * a**4)")
    tab.set_input("Predict at", "a = 0, mpi = 0.135")
    assert "physical = 0.13102(49)" in tab.get_text("average")
