"""Cleaning, folding, binning and sample diagnostics."""

import numpy as np
import pytest

import corecalc
from corecalc.data.autocorrelation import (
    build_uniform_positions,
    choose_binning,
    estimate_pooled_two_tau,
    standardise_columns,
)
from corecalc.data.curve import Curve, compute_decay
from corecalc.data.folding import compute_folding
from corecalc.inference.estimators.effective_mass import compute_effective_mass
from corecalc.inference.resampling import draw_bin_weights, draw_mean_deviations
from corecalc.runtime.random_streams import Stream, create_rng
from tests.helpers import approx_rounding, get_warning_codes, make_mock, make_pipeline

SAMPLES = make_mock().draw(1)
BASELINE_E0 = corecalc.average(SAMPLES).value("E0")


def test_folding_keeps_unpaired_times_and_drops_antiperiodic_midpoint():
    times = np.arange(8.0)
    folded, matrix = compute_folding(times, 8)
    assert folded.tolist() == [0, 1, 2, 3, 4]
    assert (matrix @ times**2).tolist() == [0, 25, 20, 17, 16]
    folded, matrix = compute_folding(times[2:], -8)
    assert folded.tolist() == [1, 2, 3]
    assert (matrix @ times[2:] ** 2).tolist() == [-49, -16, -8]


@pytest.mark.parametrize("period", [0, 32, -32])
@pytest.mark.parametrize("energy", [0.02, 0.5, 3.0])
def test_effective_mass_of_one_state_equals_its_energy(period, energy):
    times = np.arange(16.0)
    mean = compute_decay(energy, times, period)
    np.testing.assert_allclose(
        compute_effective_mass(Curve(times, mean, np.diag(mean**2), period)).mass, energy, rtol=1e-7
    )


def test_duplicate_samples_are_removed():
    for repeated in (np.repeat(SAMPLES, 2, axis=0), np.tile(SAMPLES, (3, 1))):
        result = corecalc.average(repeated)
        assert result.value("E0") == approx_rounding(BASELINE_E0)
        assert "repeated-samples" in get_warning_codes(result)


def test_nan_sample_is_equivalent_to_excluded_sample():
    corrupted = SAMPLES.copy()
    corrupted[17, 5] = np.nan
    result = corecalc.average(corrupted)
    assert result.value("E0") == approx_rounding(corecalc.average(SAMPLES, exclude=[18]).value("E0"))
    assert result.value("E0") != approx_rounding(BASELINE_E0)
    assert any("Sample 18" in warning.message for warning in result.warnings)


def test_unequal_sample_counts_are_truncated():
    result = corecalc.fit({"p": SAMPLES, "q": make_mock().draw(2)[:150]}, key=["p", "q"])
    assert "unequal-samples" in get_warning_codes(result)
    assert "150 samples" in result.treatment


def test_outlier_sample_is_reported():
    corrupted = SAMPLES.copy()
    corrupted[41] *= 3000
    with pytest.raises(corecalc.InputError, match=r"sample 42.*exclude = \[42\]"):
        corecalc.average(corrupted)
    corrupted[41] /= 1000
    assert "exceptional" in get_warning_codes(corecalc.inspect(corrupted))


@pytest.mark.parametrize(
    ("code", "samples"),
    [
        ("drift", SAMPLES * (1 + 0.15 * np.exp(-np.arange(200) / 10))[:, None]),
        ("imaginary", SAMPLES * (1 + 0.5j)),
        ("few-samples", SAMPLES[:12]),
        ("no-plateau", make_mock("upsilon", noise=1e-3).draw(1)[:, :6]),
        ("autocorrelation", make_mock().draw(1, 500, 0.8)),
        ("no-signal", np.random.default_rng(0).standard_normal((50, 16))),
        ("cannot-fit", SAMPLES[:1]),
    ],
)
def test_inspect_reports_warning_code(code, samples):
    assert code in get_warning_codes(corecalc.inspect(samples))


@pytest.mark.parametrize("name", ["pion", "nucleon", "upsilon", "toy", "staggered"])
def test_valid_data_have_no_warnings(name):
    assert not get_warning_codes(corecalc.inspect(make_mock(name).draw(4)))


@pytest.mark.parametrize("lag1", [0, 0.5, 0.9])
def test_pooled_two_tau_matches_ar1(lag1):
    exact = (1 + lag1) / (1 - lag1)
    chains = [standardise_columns(make_mock("upsilon").draw(seed, 2000, lag1)) for seed in range(8)]
    estimates = [estimate_pooled_two_tau(chain, build_uniform_positions(2000)) for chain in chains]
    assert np.mean(estimates) == pytest.approx(exact, rel=0.15)


def test_bin_size_and_factor_recover_true_variance():
    samples = make_mock("upsilon").draw(1, 20_000, 0.9)
    size, factor = choose_binning(samples, build_uniform_positions(len(samples)))
    bins = samples[: len(samples) // size * size].reshape(-1, size, 24).mean(axis=1)
    assert size > 5
    assert np.mean(factor * size * bins.var(axis=0) / samples.var(axis=0)) == pytest.approx(19, rel=0.15)


def test_joint_fit_removes_duplicates_of_one_correlator():
    repeating = {"p": np.repeat(SAMPLES[:100], 2, axis=0), "q": make_mock().draw(2)}
    assert "100 samples" in corecalc.fit(repeating, key=["p", "q"]).treatment


def test_energies_use_inverse_time_unit(tmp_path):
    np.savetxt(tmp_path / "fm.txt", np.column_stack([0.0884 * np.arange(48), SAMPLES.T]), "%.7g")
    result = corecalc.average(tmp_path / "fm.txt")
    assert 0.0884 * np.array(result.value("E0")) == pytest.approx(BASELINE_E0, rel=0.02)
    assert result.value("a0")[0] == pytest.approx(0.35, rel=0.01)


@pytest.mark.parametrize("sample_count", [37, 600])
def test_resampled_means_match_bin_weights(sample_count):
    ensemble = make_pipeline(make_mock().draw(0, sample_count), data={"bin": 1}).setup.ensemble
    points, rng = ensemble.build_points(np.arange(7)), create_rng(1, Stream.REPLICAS, 0)
    weights = np.array([draw_bin_weights(rng, sample_count) for _ in range(21)])
    np.testing.assert_allclose(
        draw_mean_deviations(points, 1, 0, 21), weights @ ensemble.deviations[:, points.columns], 1e-8
    )
