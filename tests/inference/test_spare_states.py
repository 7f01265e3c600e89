"""The default fit's spare states, and which states a result marks as resolved."""

import pytest

import corecalc
from tests.helpers import compute_pull, get_warning_codes, make_mock


@pytest.mark.parametrize("name", ["pion", "nucleon", "upsilon"])
def test_default_fit_has_spare_states_and_covers_first_excited_state(name):
    samples, truth = make_mock(name).draw(1), make_mock(name).get_true_values()
    fit, top_model = corecalc.fit(samples), max(corecalc.average(samples).models, key=lambda model: model["weight"])
    params, state_count = fit.to_dict()["params"], fit.analysis.model.states
    assert state_count == min(5, top_model["states"] + 2)
    assert {name for name, entry in params.items() if entry.get("spare")} == fit.spare
    assert fit.spare >= {f"E{state_count - 1}", f"a{state_count - 1}"}
    assert set(list(params)[-len(fit.spare) :]) == fit.spare
    assert "E0" not in fit.spare
    assert "underdetermined" not in get_warning_codes(fit)
    assert max(compute_pull(fit, quantity, truth[quantity]) for quantity in ("E0", "E1", "a1")) < 3


def test_fixed_states_are_kept_and_spare_state_effect_is_reported():
    samples = make_mock().draw(1)
    fit, larger = (corecalc.fit(samples, states=states, window=(4, 24)) for states in (2, 4))
    [warning] = [warning for warning in fit.warnings if warning.code == "few-spare-states"]
    assert set(fit.names) == {"E0", "E1", "a0", "a1"}
    assert f"E1 = {larger.text('E1')}" in warning.message
    assert "few-spare-states" not in get_warning_codes(corecalc.fit(samples))


def test_fit_in_fixed_window_gets_spare_states():
    assert corecalc.fit(make_mock().draw(1), window=(4, 24)).analysis.model.states >= 4
