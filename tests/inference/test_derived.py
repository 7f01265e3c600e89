import gvar
import numpy as np
import pytest

import corecalc
from tests.helpers import get_warning_codes, make_mock

SAMPLES = make_mock().draw(1)
DERIVED = {"gap": "E1 - E0", "f": "a0**2 * sqrt(2/E0)", "twice": "2 * gap"}


def test_derived_errors_match_gvar_propagation():
    p = corecalc.fit(SAMPLES, derived=DERIVED).params
    for actual, expected in (
        (p["gap"], p["E1"] - p["E0"]),
        (p["f"], p["a0"] ** 2 * gvar.sqrt(2 / p["E0"])),
        (p["twice"], 2 * p["gap"]),
    ):
        assert (actual.mean, actual.sdev) == pytest.approx((expected.mean, expected.sdev), rel=1e-7)


def test_draws_and_averages_include_derived_quantities():
    for engine in (corecalc.bootstrap, corecalc.sample):
        draws = engine(SAMPLES, derived=DERIVED).draws
        np.testing.assert_allclose(draws["gap"], draws["E1"] - draws["E0"])
    average = corecalc.average(SAMPLES, derived=DERIVED)
    assert average.value("gap")[0] == pytest.approx(average.value("E1")[0] - average.value("E0")[0])


def test_missing_states_warn_derived_missing():
    result = corecalc.fit(SAMPLES, derived=DERIVED, states=1, window=(12, 24))
    assert "derived-missing" in get_warning_codes(result)
    assert "f" in result.params


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os')",
        "E0.real",
        "[E0][0]",
        "E0 if a0 else a1",
        "lambda: 1",
        "'E0'",
        "sqrt(E0, E1)",
        "E0 +",
        "E0 < E1",
        "open(E0)",
        "1" * 1100,
        "E0; a0",
    ],
)
def test_non_arithmetic_expression_is_rejected(text):
    with pytest.raises(corecalc.InputError, match="derived quantity x"):
        corecalc.fit(SAMPLES, derived={"x": text})


def test_overflowing_power_is_undefined():
    assert corecalc.fit(SAMPLES, derived={"x": "9**9**9**9 * E0"}).to_dict()["params"]["x"]["mean"] is None


def test_overflowing_literal_is_undefined():
    assert corecalc.fit(SAMPLES, derived={"x": "0x" + "f" * 290 + " * E0"}).to_dict()["params"]["x"]["mean"] is None
