"""Bugs that users of other fitters have reported, each tested on generated data."""

import numpy as np
import pytest
from gvar import gammaQ

import corecalc
from corecalc.analysis.inspection import inspect_data
from corecalc.analysis.opening import open_pipeline
from corecalc.reporting.figures import correlator, data_diagnostics
from tests.helpers import compute_pull, get_warning_codes, make_mock, make_pipeline, split_matrix

SAMPLES = make_mock().draw(1)


def test_identical_off_diagonals_are_fitted_with_singular_warning():
    samples = split_matrix(make_mock("matrix").draw(1, 400))
    samples["m.sl"] = samples["m.ls"]
    correlators = [{"key": key, "source": key[2], "sink": key[3], "window": [2, 12]} for key in samples]
    fit = make_pipeline(samples, correlator=correlators, model={"states": 4}).fit
    assert "singular" in get_warning_codes(fit)
    assert compute_pull(fit, "E0", 0.35) < 3
    baseline = make_pipeline(samples, correlator=correlators[:2] + correlators[3:], model={"states": 4}).fit
    assert fit.value("E0") == pytest.approx(baseline.value("E0"), rel=0.03)


def test_symmetrized_data_match_original_result():
    mirrored = (SAMPLES + np.roll(SAMPLES[:, ::-1], 1, axis=1)) / 2
    assert corecalc.average(mirrored).value("E0") == pytest.approx(corecalc.average(SAMPLES).value("E0"), rel=1e-6)
    assert "singular" in get_warning_codes(corecalc.fit(mirrored, period=0, window=(1, 40), states=2))


def test_fit_offset_from_correlated_data_is_reported():
    samples = make_mock("upsilon", energies=(0.3,), amplitudes=(1.0,), correlation=0.99, growth=0.12).draw(1, 2000)
    drifting = samples * (1 + 2e-4 * (np.arange(24) - 3) ** 2)
    assert "off-the-data" in get_warning_codes(corecalc.fit(drifting, states=1, window=(1, 20), oscillating=0))
    assert "off-the-data" not in get_warning_codes(corecalc.fit(samples, states=1, window=(1, 20)))


def test_raw_jackknife_and_bootstrap_samples_are_binned_once():
    raw = make_mock().draw(1, 800)
    bins, options = raw.reshape(200, 4, -1).mean(axis=1), {"bin": 4, "states": 3, "window": (2, 24)}
    jackknife = (raw.sum(axis=0) - raw) / 799
    replicas = bins[np.random.default_rng(0).integers(200, size=(4000, 200))].mean(axis=1)
    pipelines = [
        open_pipeline(raw, options),
        open_pipeline(jackknife, {**options, "resampled": "jackknife"}),
        open_pipeline(replicas, {**options, "resampled": "bootstrap", "configurations": 200}),
    ]
    for pipeline, tolerance in zip(pipelines, (1e-12, 1e-6, 0.05)):
        assert pipeline.fit.value("E0")[1] == pytest.approx(pipelines[0].fit.value("E0")[1], rel=tolerance)
        table = inspect_data(pipeline).correlators["correlator"]
        np.testing.assert_allclose(table.curve.sdev, bins.std(axis=0, ddof=1) / np.sqrt(200), rtol=tolerance)
        np.testing.assert_array_equal(
            data_diagnostics.plot_correlator(table.curve)["data"][0]["error_y"]["array"], table.curve.sdev
        )


@pytest.mark.parametrize("count", [15, 60, 400])
@pytest.mark.parametrize("method", ["jackknife", "bootstrap"])
def test_undeclared_resampling_is_rejected(method, count):
    raw, rng = make_mock().draw(1, count), np.random.default_rng(0)
    rows = (
        (raw.sum(axis=0) - raw) / (count - 1)
        if method == "jackknife"
        else raw[rng.integers(count, size=(count, count))].mean(axis=1)
    )
    if (method, count) == ("bootstrap", 15):
        rows = raw[rng.integers(count, size=(500, count))].mean(axis=1)
    with pytest.raises(corecalc.InputError, match="resampled"):
        corecalc.average(rows)


@pytest.mark.parametrize("covariance", ["auto", "sample"])
def test_singular_covariance_is_thinned_or_reported(covariance):
    truth = make_mock(period=0, correlation=0.99)
    fit = corecalc.fit(truth.draw(1, 20), window=(1, 47), states=3, covariance=covariance)
    assert "thinned" in fit.treatment if covariance == "auto" else "singular" in get_warning_codes(fit)
    assert compute_pull(fit, "E0", 0.18) < 3


def test_undefined_m_eff_is_nan_at_sign_changes():
    samples = make_mock("nucleon", growth=0.5).draw(2)
    pipeline = open_pipeline(samples, {})
    mean = samples.mean(axis=0)
    assert np.any(mean < 0)
    trace = data_diagnostics.plot_effective_mass(pipeline.setup.ensemble.get_curve(0), None)["data"][0]
    assert trace["x"][np.isnan(trace["y"])].tolist() == (np.flatnonzero(mean[1:] * mean[:-1] < 0) + 0.5).tolist()
    assert np.isfinite(pipeline.fit.problem.parameters.centre).all()


def test_correlators_of_different_lengths_are_read_separately(tmp_path):
    first, second = make_mock("upsilon").draw(1, 30), make_mock("toy").draw(2, 30)
    lines = [f"{tag} {' '.join(map(str, row))}" for tag, rows in (("one", first), ("two", second)) for row in rows]
    (tmp_path / "two.dat").write_text("\n".join(lines))
    summary = corecalc.inspect(tmp_path / "two.dat", key="two").to_dict()["correlators"]["two"]
    assert summary["times"] == list(range(32))
    np.testing.assert_allclose(summary["mean"], second.mean(axis=0), rtol=1e-12)


def test_chi2_is_reproducible_from_reported_parameters():
    samples = make_mock("upsilon").draw(1)
    prior = {"a": {"normal": "0.5(3)"}, "dE": {"lognormal": "0.4(2)"}}
    result = corecalc.fit(samples, states=3, window=(2, 20), prior=prior, covariance="sample", bin=1).to_dict()
    a, energy = (np.array([result["params"][f"{p}{n}"]["mean"] for n in range(3)]) for p in "aE")
    residual = np.exp(-np.outer(np.arange(2, 21), energy)) @ a**2 - samples[:, 2:21].mean(axis=0)
    chi2 = residual @ np.linalg.solve(np.cov(samples[:, 2:21].T, ddof=0) / len(samples), residual)
    chi2 += np.sum(((a - 0.5) / 0.3) ** 2) + np.sum((np.log(np.diff(energy, prepend=0) / 0.4) / 0.5) ** 2)
    assert (result["chi2"], result["dof"]) == (pytest.approx(chi2, abs=1e-4), 19)
    assert result["Q"] == pytest.approx(gammaQ(19 / 2, chi2 / 2), abs=1e-5)


def test_plotted_errors_are_independent_of_svdcut():
    x = np.arange(1.0, 9.0)
    samples = (
        x + np.random.default_rng(0).standard_normal((60, 1)) + 0.05 * np.random.default_rng(1).standard_normal((60, 8))
    )
    pipeline = make_pipeline(samples, polynomial={"x": x.tolist(), "degree": 1}, data={"svdcut": 0.1, "bin": 1})
    trace = correlator.plot_polynomial_fit(pipeline.setup.space, pipeline.fit)["data"][-1]
    np.testing.assert_allclose(trace["error_y"]["array"], samples.std(axis=0, ddof=1) / np.sqrt(60))


def test_light_cosh_and_sinh_fit_converges_from_distant_priors():
    light = {"energies": (0.04, 0.5, 1.1), "noise": 0.01}
    pair = {"even": make_mock(**light).draw(1), "odd": make_mock(**light, period=-48).draw(2)}
    prior = {"a": {"normal": "3(10)"}, "dE": {"lognormal": "1.5(3.0)"}}
    fit = corecalc.fit(pair, key=["even", "odd"], prior=prior, states=3, window=(2, 23))
    assert fit.Q > 0.01
    assert compute_pull(fit, "E0", 0.04) < 3
