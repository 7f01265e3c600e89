"""Each screening rule, on data that trigger it."""

import numpy as np

import corecalc
from corecalc.inference.averaging import screening
from tests.helpers import make_mock


def list_excluded(average, reason):
    return [model for model in average.models if model.get("left_out") == reason]


def test_noisy_windows_are_retained_without_extra_states():
    assert not list_excluded(corecalc.average(make_mock("toy").draw(1), states=2), screening.REASON_NOISY)


def test_one_state_models_are_excluded_on_multi_state_data():
    average = corecalc.average(make_mock("nucleon").draw(1))
    assert list_excluded(average, screening.REASON_TOO_FEW_STATES)
    assert all(model["weight"] == 0 for model in average.models if model["states"] == 1)


def test_multi_state_models_are_excluded_on_one_state_data():
    samples = make_mock(energies=(0.25,), amplitudes=(1.0,)).draw(1)
    average = corecalc.average(samples)
    assert len(list_excluded(average, screening.REASON_UNRESOLVED_STATES)) == sum(
        model["states"] > 1 for model in average.models
    )
    assert average.value("E0")[1] < 1.5 * corecalc.fit(samples, states=1, window=(1, 24)).value("E0")[1]


def test_low_dof_models_are_excluded_without_extra_states():
    average = corecalc.average(make_mock(energies=(0.6, 1.3, 2.0), times=8, period=8).draw(1))
    excluded = list_excluded(average, screening.REASON_LOW_DOF)
    assert excluded
    assert all(model["states"] < 3 and model["dof"] <= 2 * model["states"] for model in excluded)


def test_windows_near_boundary_are_excluded():
    truth = make_mock("upsilon", energies=(0.1, 0.6, 1.1, 1.6, 2.1), times=48, growth=0)
    average = corecalc.average(truth.draw(1) * (1 - np.exp(-0.2 * (47.2 - np.arange(48)))))
    tmaxs = [model["tmax"] for model in average.models if model["weight"] > 0]
    assert max(tmaxs) < min(model["tmax"] for model in list_excluded(average, screening.REASON_LATE_TMAX))


def test_noisy_windows_are_excluded():
    average = corecalc.average(make_mock("toy").draw(1))
    best_sdev = max(average.models, key=lambda model: model["weight"])["params"]["E0"]["sdev"]
    noisy_sdevs = [model["params"]["E0"]["sdev"] for model in list_excluded(average, screening.REASON_NOISY)]
    assert min(noisy_sdevs) > screening.MAX_SDEV_RATIO * best_sdev
    assert max(noisy_sdevs) > 20 * best_sdev
