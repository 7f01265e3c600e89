import numpy as np
import pytest

import corecalc
from corecalc.analysis.opening import open_pipeline
from corecalc.inference.fitting.curvature import Curvature
from corecalc.runtime.text import format_percent
from tests.helpers import compute_pull, get_half_width, get_warning_codes, make_mock, make_pipeline
from tests.mocks import CalibrationCase, compute_coverage

TOY = make_mock("toy").draw(1)
SAMPLE_COVARIANCE = {"covariance": "sample", "bin": 1}


def build_toy_pipeline(**average):
    ranges = {"tmin": [2, 9], "tmax": [15, 16], "states": [1, 2]}
    return make_pipeline(TOY, data=SAMPLE_COVARIANCE, correlator=[{"period": 0}], average={**ranges, **average})


def test_weights_mean_and_variance_match_formulas():
    actual = build_toy_pipeline().average.to_dict()
    models = actual["models"]
    assert [(m["states"], m["tmin"], m["tmax"]) for m in models] == [
        (n, a, b) for n in (1, 2) for a in range(2, 10) for b in (15, 16)
    ]
    aic = np.array([m["chi2"] + 4 * m["states"] + 2 * (m["tmin"] - 2 + 16 - m["tmax"]) for m in models])
    weights = np.exp((aic.min() - aic) / 2)
    weights /= weights.sum()
    np.testing.assert_allclose([m["weight"] for m in models], weights, atol=1e-9)
    mean, sdev = np.array([list(m["params"]["E0"].values()) for m in models]).T
    statistical, spread = weights @ sdev**2, weights @ (mean - weights @ mean) ** 2
    expected = {
        "mean": weights @ mean,
        "sdev": np.sqrt(statistical + spread),
        "sdev_stat": np.sqrt(statistical),
        "sdev_model": np.sqrt(spread),
        "share": 1,
    }
    assert actual["params"]["E0"] == pytest.approx(expected)


def test_scan_models_match_single_fits():
    pipeline = open_pipeline(make_mock().draw(1), {})
    for model in pipeline.average.models[25::9]:
        fit = corecalc.fit(make_mock().draw(1), states=model["states"], window=(model["tmin"], model["tmax"]))
        assert (model["chi2"], model["Q"]) == pytest.approx((fit.chi2, fit.Q), abs=2e-3)


def test_parameter_is_averaged_over_models_that_define_it():
    average = corecalc.average(make_mock().draw(1))
    models = [m for m in average.models if "E2" in m["params"]]
    fraction = sum(m["weight"] for m in models)
    actual = average.to_dict()["params"]["E2"]
    assert actual["share"] == pytest.approx(fraction)
    assert actual["mean"] == pytest.approx(sum(m["weight"] * m["params"]["E2"]["mean"] for m in models) / fraction)
    assert np.linalg.eigvalsh(average.estimate.covariance).min() > 0


def test_default_scan_requires_three_more_points_than_parameters():
    assert min(m["dof"] - 2 * m["states"] for m in corecalc.average(TOY).models) == 3


def test_excluded_model_has_zero_weight():
    weighted = build_toy_pipeline().selection.weighted_scan
    excluded = build_toy_pipeline(exclude=[weighted.scan.candidates[weighted.best_index].label]).selection.weighted_scan
    assert excluded.weights[weighted.best_index] == 0
    assert excluded.weights.sum() == pytest.approx(1)


def test_criteria_agree_on_precise_data():
    results = [build_toy_pipeline(criterion=name).average for name in ("AIC", "BAIC", "BPIC", "PPIC")]
    results.append(build_toy_pipeline(full_bias=True).average)
    assert all(compute_pull(result, "E0", 0.8) < 2 for result in results)
    assert len({tuple(result.mixture.weights.round(6)) for result in results}) == 5
    # For a correct model and wide priors, the full bias term is 2k.
    extra = results[-1].mixture.ic - results[0].mixture.ic
    assert abs(extra[results[0].mixture.best_index]) < 0.5


def test_third_derivatives_match_finite_differences():
    fit = corecalc.fit(make_mock("nucleon").draw(1), states=1, window=(10, 15), **SAMPLE_COVARIANCE)
    curvature, width = Curvature(fit.problem, fit.x, fit.dof), fit.problem.parameters.width
    step = 1e-4
    hessians = [
        Curvature(fit.problem, fit.x + side * step * width * e, fit.dof).hessian for e in np.eye(2) for side in (1, -1)
    ]
    third = np.array([hessians[0] - hessians[1], hessians[2] - hessians[3]]) / (2 * step) / 3
    np.testing.assert_allclose(
        curvature.skew, 3 * curvature.sigma @ np.einsum("abc,bc->a", third, curvature.sigma), rtol=1e-3
    )


def test_loggbf_requires_single_window():
    with pytest.raises(corecalc.InputError, match="same data"):
        _ = build_toy_pipeline(criterion="logGBF").average
    average = build_toy_pipeline(criterion="logGBF", tmin=[13, 13], tmax=[24, 24]).average
    one, two = average.models
    assert one["weight"] / two["weight"] == pytest.approx(np.exp(one["logGBF"] - two["logGBF"]))


def test_average_rejects_bad_fits_and_noise():
    with pytest.raises(corecalc.InputError, match="No model fits"):
        _ = build_toy_pipeline(states=[1, 1], tmin=[1, 5]).average
    noise = np.random.default_rng(0).standard_normal((100, 24))
    with pytest.raises(corecalc.InputError, match="no signal"):
        corecalc.average(noise)
    with pytest.raises(corecalc.InputError, match="does not decay"):
        corecalc.average(noise + 2)
    with pytest.raises(corecalc.InputError, match="three-point"):
        corecalc.average({"ffT15": TOY[:, :16]})


def test_screening_is_reported_and_can_be_disabled():
    screened = corecalc.average(TOY)
    assert "screened" in get_warning_codes(screened)
    assert all(model["weight"] == 0 for model in screened.models if "left_out" in model)
    assert make_pipeline(TOY, average={"screen": False}).average.value("E0")[1] > screened.value("E0")[1]


@pytest.mark.parametrize("method", ["bootstrap", "jackknife"])
def test_resampled_average_matches_analytic_error(method):
    pipeline = open_pipeline(make_mock().draw(1), {"replicas": 400})
    result = pipeline.resample_average(method).get_result()
    assert result.draws["E0"].shape == ((400,) if method == "bootstrap" else (200,))
    sdev = get_half_width(result, "E0") if method == "bootstrap" else result.value("E0")[1]
    assert sdev == pytest.approx(pipeline.average.value("E0")[1], rel=0.2)


def test_polynomials_are_averaged_over_degree_and_range():
    x = np.linspace(0.1, 1.6, 16)
    samples = 1.8 - 0.5 * x + 3 * np.maximum(x - 1.2, 0) + 0.3 * np.random.default_rng(0).standard_normal((150, 16))
    pipeline = make_pipeline(samples, polynomial={"x": x.tolist()}, average={"degree": [0, 2], "xmax": [0.8, 1.6]})
    best = max(pipeline.average.models, key=lambda model: model["weight"])
    assert (best["degree"], round(best["xmax"], 1)) in ((1, 1.1), (1, 1.2))
    assert compute_pull(pipeline.average, "c0", 1.8) < 3
    assert get_half_width(pipeline.chains.get_result(), "c0") == pytest.approx(
        get_half_width(pipeline.bootstrap.get_result(), "c0"), rel=0.1
    )


@pytest.mark.slow
@pytest.mark.parametrize("method", ["average", "fit"])
def test_errors_are_calibrated(method):
    """A reduced version of tests/benchmarks/calibration.py."""
    cases = [
        CalibrationCase(name, count, 0.8 * (count == 2000), method)
        for name in ("pion", "nucleon", "upsilon", "toy", "fine")
        for count in (15, 30, 100, 2000)
    ]
    results = [case.run_mock(100 * n + i) for n, case in enumerate(cases) for i in range(15)]
    within_1sigma, within_2sigma = compute_coverage(results)
    assert np.isnan(results).any(axis=1).sum() <= 2
    assert 0.62 <= within_1sigma <= 0.82
    assert within_2sigma >= 0.91


def test_bpic_and_ppic_match_quadrature():
    """Both approximate posterior expectations, which grid quadrature gives exactly for two parameters."""
    samples = make_mock("upsilon", energies=(0.4,), amplitudes=(1.0,), times=9, noise=0.6, correlation=0.3).draw(1, 400)
    prior = {"a": {"lognormal": "0.8(1)"}, "dE": {"lognormal": "0.5(1)"}}
    tables = {"data": SAMPLE_COVARIANCE, "prior": prior, "correlator": [{"period": 0}]}
    scan = {"tmin": [1, 1], "tmax": [8, 8], "states": [1, 1]}
    fit = make_pipeline(samples, **tables, average=scan).fit
    problem, parameters, whitening = fit.problem, fit.problem.parameters, fit.problem.points.covariance.whitening_matrix
    axes = np.linspace(fit.x - 7 * fit.x_sdev, fit.x + 7 * fit.x_sdev, 60).T
    x = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    model = problem.evaluate_model(np.vstack([fit.x, x]))[0]
    priors = np.sum(((np.vstack([fit.x, x]) - parameters.centre) / parameters.width) ** 2, axis=1)
    data = np.sum(((model - problem.points.mean) @ whitening.T) ** 2, axis=1)
    residuals = (model[:, None] - samples[:, problem.points.columns]) @ whitening.T
    sample_chi2 = np.sum(residuals**2, axis=2) / len(samples)
    posterior = np.exp(-(data + priors)[1:] / 2) / np.exp(-(data + priors)[1:] / 2).sum()

    def compute_ic(criterion):
        return make_pipeline(samples, **tables, average={**scan, "criterion": criterion}).selection.weighted_scan.ic[0]

    assert compute_ic("BPIC") - data[0] - 3 * 2 == pytest.approx(priors[0] - posterior @ priors[1:], rel=0.05)
    predictive = -2 * np.sum(np.log(posterior @ np.exp((sample_chi2[0] - sample_chi2[1:]) / 2)))
    assert compute_ic("PPIC") - data[0] - 2 * 2 == pytest.approx(predictive, abs=2e-3)


def test_partial_weight_warning_names_derived_quantity():
    [warning] = [w for w in corecalc.average(TOY, derived={"gap": "E3 - E0"}).warnings if w.code == "partial-weight"]
    assert "gap (" in warning.message


def test_underestimated_errors_in_second_correlator_are_rejected():
    raw = make_mock().draw(2)
    with pytest.raises(corecalc.InputError, match="more than its errors allow"):
        corecalc.average({"p": make_mock().draw(1), "q": (raw.sum(axis=0) - raw) / 199}, key=["p", "q"])


@pytest.mark.parametrize(("name", "min_samples"), [("nucleon", 8), ("pion", 8), ("staggered", 11)])
def test_too_few_samples_reject_average_but_allow_fixed_fit(name, min_samples):
    samples = make_mock(name).draw(1, min_samples - 1)
    for call in (corecalc.average, corecalc.fit):
        with pytest.raises(corecalc.InputError, match=f"too few points .* It takes {min_samples}"):
            call(samples)
    assert "too-few-samples" in get_warning_codes(corecalc.inspect(samples))
    assert "too-few-samples" in get_warning_codes(corecalc.fit(samples, window=(2, 8), states=2))
    assert compute_pull(corecalc.average(make_mock(name).draw(1, min_samples)), "E0", make_mock(name).energies[0]) < 3


def test_tiny_weight_fraction_is_not_formatted_as_zero():
    [warning] = [w for w in corecalc.average(make_mock("toy").draw(0)).warnings if w.code == "partial-weight"]
    assert "E3 (under 1%)" in warning.message
    assert [format_percent(fraction) for fraction in (1e-9, 0.006, 0.5)] == ["under 1%", "1%", "50%"]


@pytest.mark.parametrize("seed", [70, 115, 136])
def test_single_state_is_not_inferred_from_four_points(seed):
    assert compute_pull(corecalc.average(make_mock("nucleon").draw(seed, 8)), "E0", 0.62) < 3
