"""Data that are not a pure sum of decaying states give the correct energy, or an error that names the cause."""

from dataclasses import replace

import numpy as np
import pytest

import corecalc
from corecalc.analysis.autoconfig.signals import find_signal_with_constant
from corecalc.analysis.autoconfig.slow_terms import classify_constant_term, fit_constant_trial
from corecalc.analysis.opening import open_pipeline
from corecalc.data.curve import compute_decay
from tests.helpers import (
    approx_rounding,
    compute_pull,
    get_half_width,
    get_warning_codes,
    make_mock,
    save_samples,
    split_matrix,
)
from tests.mocks import FINE_LATTICE, NONIDEAL_GENERATORS, THERMAL_MOCK, NonidealCase, compute_coverage

TIMES = np.arange(48)


@pytest.mark.parametrize("fraction", [0.1, 0.5, 5])
def test_average_includes_thermal_constant_models(fraction):
    constant = fraction * THERMAL_MOCK.compute_mean()[24, 0, 0]
    average = corecalc.average(THERMAL_MOCK.draw(2, 300) + constant)
    assert {model["constant"] for model in average.models} == {False, True}
    assert sum(model["weight"] for model in average.models if model["constant"]) > 0.99
    assert compute_pull(average, "E0", 0.36) < 3
    assert compute_pull(average, "const", constant) < 3
    assert average.value("E0")[1] < 0.002


@pytest.mark.parametrize("seed", [1, 3, 6, 7, 10, 11, 12])
def test_extra_excited_state_does_not_mask_constant(seed):
    """A weak state near E = 0.35 above a ground state at 0.174 fits the late times as well as the constant."""
    average = corecalc.average(make_mock().draw(seed) + 0.0002)
    assert average.analysis.average.constant == (False, True)
    assert compute_pull(average, "E0", 0.18) < 2


def test_constant_and_null_trials_use_same_thinned_columns():
    for seed in range(12):
        ensemble = open_pipeline(make_mock().draw(seed, 30) + 0.001, {}).setup.ensemble
        trial = fit_constant_trial(ensemble, find_signal_with_constant(ensemble.get_curve(0), None))
        _, null_fit = classify_constant_term(ensemble, trial, None, 1)
        assert null_fit is None or np.array_equal(null_fit.columns, trial.columns)


@pytest.mark.slow
def test_constant_false_positive_rate():
    detected = [corecalc.average(THERMAL_MOCK.draw(seed, 300)).analysis.average.constant[1] for seed in range(30)]
    assert sum(detected) <= 4


@pytest.mark.slow
def test_constant_false_positive_rate_for_dense_spectrum():
    detected = [open_pipeline(FINE_LATTICE.draw(seed, 1000), {}).setup.space.ranges.constant[1] for seed in range(30)]
    assert sum(detected) <= 4


@pytest.mark.parametrize(("times", "energy"), [(6, 0.3), (12, 0.1), (16, 0.05)])
def test_light_state_on_short_data_is_not_classified_as_constant(times, energy):
    truth = make_mock("upsilon", energies=tuple(energy + np.array([0, 0.55, 1.1, 1.65, 2.3])), times=times)
    average = corecalc.average(truth.draw(1))
    assert average.analysis.average.constant == (False, False)
    assert compute_pull(average, "E0", energy) < 3


def test_matrix_has_constant_per_element():
    truth = make_mock("matrix", times=32, period=32, growth=0)
    average = corecalc.average(split_matrix(truth.draw(1, 300) + 0.3 * truth.compute_mean()[16]), key="m")
    assert compute_pull(average, "E0", 0.35) < 3
    assert compute_pull(average, "const_ls", 0.3 * truth.compute_mean()[16, 0, 1]) < 3
    assert average.value("E0")[1] < 0.003


def test_fixing_model_with_constant_preserves_average():
    pipeline = open_pipeline(THERMAL_MOCK.draw(2, 300) + 1e-5, {})
    settings = pipeline.setup.space.freeze_scan_settings(pipeline.setup.keyed_settings)
    fixed = pipeline.with_settings(pipeline.selection.candidate.pin_settings(settings))
    assert fixed.average.value("E0") == approx_rounding(pipeline.average.value("E0"))


def test_weak_slow_term_raises_input_error():
    samples = replace(THERMAL_MOCK, noise=0.02).draw(1, 300) + 0.01 * compute_decay(0.12, TIMES, 48)
    with pytest.raises(corecalc.InputError, match="slower term"):
        corecalc.average(samples)


def test_late_time_contamination_is_truncated():
    heavy = replace(THERMAL_MOCK, energies=(1.3, 1.9, 2.6), noise=0.02)
    average = corecalc.average(heavy.draw(1, 300) + 3 * heavy.compute_mean()[24, 0, 0] * np.cosh(0.4 * (TIMES - 24)))
    assert compute_pull(average, "E0", 1.3) < 3
    assert average.value("E0")[1] < 0.002


def test_energy_dominated_by_automatic_prior_is_rejected():
    mock = make_mock(energies=(0.03, 0.6), amplitudes=(1, 1), times=24, period=24, noise=0.3, correlation=0.5)
    samples = mock.draw(1, 60)
    with pytest.raises(corecalc.InputError, match="hardly determine"):
        corecalc.average(samples)
    assert compute_pull(corecalc.average(samples, prior={"dE": {"lognormal": ["0.03(1)", "0.5(2)"]}}), "E0", 0.03) < 2


@pytest.mark.parametrize(("name", "start"), [("nucleon", 64), ("pion", 48), ("upsilon", 17)])
def test_source_time_offset_does_not_change_result(name, start, tmp_path):
    samples = make_mock(name).draw(1)
    result = corecalc.average(save_samples(tmp_path, np.column_stack([start + np.arange(samples.shape[1]), samples.T])))
    assert result.value("E0") == pytest.approx(corecalc.average(samples).value("E0"), rel=1e-6)
    assert "source-time" in get_warning_codes(result)


@pytest.mark.parametrize("name", ["nucleon", "upsilon"])
def test_omitted_early_times_preserve_amplitude(name, tmp_path):
    samples = make_mock(name).draw(1)
    result = corecalc.average(save_samples(tmp_path, np.column_stack([np.arange(24), samples.T])[4:]))
    assert result.analysis.correlator[0].t0 == 4
    assert compute_pull(result, "a0", make_mock(name).get_true_values()["a0"]) < 3


def test_corrupt_early_time_does_not_bias_energy():
    samples = make_mock("upsilon").draw(1)
    samples[:, 0], samples[:, 2] = 0, -17
    assert compute_pull(corecalc.average(samples), "E0", 0.3) < 3


def test_joint_average_rejects_mismatched_ground_states():
    pair = {"light": make_mock().draw(1), "heavy": make_mock(energies=(0.2, 0.77, 1.42)).draw(1)}
    with pytest.raises(corecalc.InputError, match="do not share their ground state"):
        corecalc.average(pair, key=list(pair))
    assert "energies-disagree" in get_warning_codes(corecalc.fit(pair, key=list(pair), states=3, window=(2, 24)))


@pytest.mark.parametrize(("count", "digits"), [(20, 17), (36, 17), (20, 9)])
def test_sample_count_is_inferred_from_covariance_rank(count, digits, tmp_path):
    samples = make_mock().draw(1, count)
    covariance = np.vectorize(lambda v: float(f"{v:.{digits}g}"))(np.cov(samples.T) / count)
    np.savez(tmp_path / "means.npz", mean=samples.mean(axis=0), cov=covariance)
    inferred, explicit = (corecalc.average(tmp_path / "means.npz", configurations=n).value("E0") for n in (None, count))
    assert inferred == explicit


@pytest.mark.parametrize(("method", "count"), [("jackknife", 30), ("jackknife", 200), ("bootstrap", 200)])
def test_raw_samples_declared_as_resampled_are_rejected(method, count):
    with pytest.raises(corecalc.InputError, match="scatter as raw samples do"):
        corecalc.average(make_mock().draw(1, count), resampled=method)


@pytest.mark.slow
def test_q_is_uniform_with_few_samples():
    truth = make_mock(energies=(0.18, 0.75), amplitudes=(0.35, 0.3))
    options = {"states": 2, "window": (2, 13), "bin": 1}
    rng, quality = np.random.default_rng(0), []
    for seed in range(200):
        centres = np.array([0.35, 0.3, 0.18, 0.57]) * np.exp(0.2 * rng.standard_normal(4))
        texts = [f"{centre} +- {0.2 * centre}" for centre in centres]
        prior = {"a": {"lognormal": texts[:2]}, "dE": {"lognormal": texts[2:]}}
        quality.append(corecalc.fit(truth.draw(seed, 30), prior=prior, constant=False, period=48, **options).Q)
    assert np.quantile(quality, [0.25, 0.5, 0.75]) == pytest.approx([0.25, 0.5, 0.75], abs=0.08)


def test_matrix_error_does_not_exceed_element_errors():
    samples = split_matrix(make_mock("matrix").draw(1, 60))
    errors = [corecalc.average(samples, key=key).value("E0")[1] for key in ("m", "m.ll", "m.ss")]
    assert errors[0] == min(errors)


def test_resampled_average_error_matches_with_weak_excited_state():
    pipeline = open_pipeline(make_mock("upsilon", amplitudes=(1.0, 0.15, 0.1, 0.1, 0.1)).draw(1), {"replicas": 400})
    result = pipeline.resample_average("bootstrap").get_result()
    assert get_half_width(result, "E0") == pytest.approx(pipeline.average.value("E0")[1], rel=0.25)


@pytest.mark.slow
def test_nonideal_data_coverage():
    """A reduced version of tests/benchmarks/calibration.py."""
    titles = [title for title in NONIDEAL_GENERATORS if title != "Constant of 1%"]
    results = [NonidealCase(title).run_mock(100 * n + i) for n, title in enumerate(titles) for i in range(12)]
    coverage_68, coverage_95 = compute_coverage(results)
    assert np.isnan(results).any(axis=1).sum() <= 2
    assert 0.58 <= coverage_68 <= 0.88
    assert coverage_95 >= 0.88


@pytest.mark.slow
@pytest.mark.parametrize("constant", [0.003, 0.03])
def test_large_constant_is_not_classified_as_light_state(constant):
    pulls = []
    for seed in range(1, 9):
        try:
            pulls.append(compute_pull(corecalc.average(make_mock().draw(seed) + constant), "E0", 0.18))
        except corecalc.InputError as error:
            assert "constant = true or" in str(error)
    assert len(pulls) >= 6
    assert max(pulls) < 3
