"""Per-configuration fluctuations of results: autocorrelation, reweighting and external errors."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

import corecalc
from corecalc import Analysis
from corecalc.analysis.pipeline import Pipeline
from corecalc.data.autocorrelation import build_uniform_positions, estimate_column_two_tau
from corecalc.data.readers import from_array
from tests.helpers import compute_pull, get_half_width, make_mock
from tests.mocks import make_slow_mode_generator
from tests.reporting.test_export import assert_script_reproduces_fit

FIT_OPTIONS = {"states": 3, "window": (2, 24)}


def draw_ar1_chains(rho, count, columns):
    noise = lfilter([1], [1, -rho], np.random.default_rng(0).standard_normal((count + 200, columns)), axis=0)[200:]
    return noise - noise.mean(axis=0)


def make_series_pipeline(samples, **fields):
    dataset = from_array(samples)
    series = replace(dataset.load("correlator"), **fields)
    return Pipeline(Analysis(), replace(dataset, load=lambda key: series))


@pytest.mark.parametrize("rho", [0, 0.5, 0.9])
def test_gamma_method_recovers_ar1_two_tau(rho):
    two_tau = estimate_column_two_tau(draw_ar1_chains(rho, 4000, 40), build_uniform_positions(4000), 1.0)
    assert two_tau.mean() == pytest.approx((1 + rho) / (1 - rho), rel=0.08)


def test_lags_do_not_span_gaps_or_chain_boundaries():
    """Isolated pairs of adjacent samples have 2τ = 1 + ρ, regardless of their order in the file."""
    pairs = np.repeat(draw_ar1_chains(0, 2000, 20), 2, axis=0)
    positions = np.arange(4000) + 10_000.0 * (np.arange(4000) // 2)
    assert estimate_column_two_tau(pairs, positions, 1.0) == pytest.approx(2, abs=0.01)
    assert np.all(estimate_column_two_tau(pairs, 10_000.0 * np.arange(4000), 1.0) == 1)


def test_positions_follow_chains_and_configuration_ids():
    ids, chain = np.r_[10:210:10, 250:450:10, 10:210:10], np.repeat([0, 0, 1], 20)
    pipeline = make_series_pipeline(make_mock().draw(1, 60), ids=ids, chains=chain)
    positions = pipeline.setup.measurements.correlators[0].positions
    assert np.diff(positions)[[0, 19, 39]].tolist() == [1, 5, 60]


def test_fluctuations_match_jackknife_shifts():
    samples, options = make_mock().draw(1, 2000), {**FIT_OPTIONS, "covariance": "diagonal", "bin": 1}
    fit = corecalc.fit(samples, **options)
    jackknife = (samples.sum(axis=0) - samples[:5]) / 1999
    folded = (jackknife + np.roll(jackknife[:, ::-1], 1, axis=1))[:, fit.problem.points.columns] / 2
    minima = fit.problem.minimise_chi2(np.tile(fit.x, (5, 1)), data=folded, tolerance=1e-14)
    shifts = fit.quantities.compute_values(minima.x)[:, fit.names.index("E0")] - fit.value("E0")[0]
    assert -1999 * shifts == pytest.approx(fit.fluctuations["E0"][:5], abs=0.1 * fit.fluctuations["E0"].std())


@pytest.mark.parametrize("engine", [corecalc.average, corecalc.bootstrap, corecalc.sample])
def test_fluctuations_reproduce_sdev_for_each_engine(engine):
    result = engine(make_mock().draw(1, 1000), replicas=500, ess=500)
    assert result.fluctuations["E0"].std() / np.sqrt(1000) == pytest.approx(result.value("E0")[1], rel=0.2)


def test_tau_int_is_estimated_per_parameter():
    tau_int = corecalc.fit(make_slow_mode_generator("a1", 0.15)(1)[0], states=2, window=(2, 24)).to_dict()["tau_int"]
    assert tau_int["E0"] < 1
    assert tau_int["a1"] > 3


@pytest.mark.slow
def test_autocorrelation_propagates_to_all_engines_and_script(tmp_path):
    pipeline = make_series_pipeline(make_slow_mode_generator("E0", 0.01)(1)[0])
    sdev = pipeline.fit.value("E0")[1]
    assert sdev == pytest.approx(0.01 * 0.18 * np.sqrt(39 / 1000), rel=0.4)
    for draws in (pipeline.bootstrap.get_result(), pipeline.chains.get_result()):
        assert get_half_width(draws, "E0") == pytest.approx(sdev, rel=0.1)
    assert_script_reproduces_fit(pipeline, tmp_path)


def test_reweighting_removes_ensemble_bias():
    z = np.random.default_rng(5).standard_normal(2000) + 0.5
    samples = make_mock("upsilon").draw(1, 2000) * np.exp(-0.002 * z[:, None] * np.arange(24))
    assert compute_pull(corecalc.average(samples), "E0", 0.3) > 4
    average = make_series_pipeline(samples, weights=np.exp(-0.5 * z)).average
    assert compute_pull(average, "E0", 0.3) < 2
    assert average.value("E0")[1] < 0.0003


def test_external_error_affects_amplitude_but_not_energy(tmp_path):
    samples = make_mock().draw(1)
    pipeline = make_series_pipeline(samples, external={"Z": 0.1 * samples.mean(axis=0, keepdims=True)})
    for result, baseline in ((pipeline.average, corecalc.average(samples)), (pipeline.fit, corecalc.fit(samples))):
        assert result.value("a0")[1] == pytest.approx(0.05 * 0.35, rel=0.02)
        assert result.value("E0") == pytest.approx(baseline.value("E0"), rel=0.01)
    assert get_half_width(pipeline.bootstrap.get_result(), "a0") == pytest.approx(0.05 * 0.35, rel=0.1)
    assert_script_reproduces_fit(pipeline, tmp_path)
