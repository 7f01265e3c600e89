"""Each check passes on valid data, and fails on an injected defect."""

import numpy as np
import pytest

import corecalc
from corecalc.analysis.checks.production import inputs, quality, stability
from corecalc.analysis.checks.production.closure import run_closure_test
from corecalc.analysis.checks.production.forecast import forecast_error
from corecalc.analysis.checks.production.report import CHECK_NAMES, QUICK_CHECKS
from corecalc.analysis.opening import open_pipeline
from corecalc.errors import format_message
from tests.helpers import make_mock

PION = make_mock().draw(1)
VALID_OPTIONS = {"states": 3, "window": (2, 24)}
SAMPLE_COVARIANCE = {"covariance": "sample", "bin": 1}
TIMES = np.arange(48)


def test_valid_data_pass_all_checks():
    report = corecalc.check(PION, **VALID_OPTIONS)
    assert [(check.name, check.status) for check in report.checks] == [(name, "pass") for name in CHECK_NAMES]
    assert 0.6 < report.to_dict()["closure"]["coverage_68"] < 0.8


def make_drifting_samples():
    drift = np.cosh(0.19 * (TIMES - 24)) / np.cosh(0.18 * (TIMES - 24)) / 1.27
    return PION * np.where(np.arange(200)[:, None] < 100, 1, drift)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("check", "samples", "options"),
    [
        (quality.check_fit_quality, PION, {"states": 1, "window": (4, 24)}),
        (quality.check_noisy_fit_quality, PION, {"states": 1, "window": (3, 24), "svdcut": 0.003}),
        (quality.check_residuals, PION * (1 + 0.005 * np.isin(TIMES, (15, 33))), {**VALID_OPTIONS, "oscillating": 0}),
        (stability.check_window_stability, PION, {"states": 1, "window": (5, 24)}),
        (stability.check_size_stability, PION, {"states": 1, "window": (5, 24)}),
        (
            stability.check_term_stability,
            PION + 0.0005,
            {**VALID_OPTIONS, "states": 2, "window": (6, 24), "constant": False},
        ),
        (stability.check_split_half_agreement, make_drifting_samples(), {**VALID_OPTIONS, "bin": 1}),
        (
            stability.check_method_agreement,
            make_mock("nucleon").draw(1),
            {
                "states": 3,
                "window": (1, 12),
                "prior": {"a": {"normal": "0(1)"}, "dE": {"lognormal": "0.3(6)"}},
                "ess": 200,
                "method": "collapsed",
            },
        ),
        (inputs.check_samples, PION * np.where(np.arange(200) == 41, 3, 1)[:, None], VALID_OPTIONS),
        (inputs.check_autocorrelation, make_mock().draw(1, 1000, 0.8), {**VALID_OPTIONS, "bin": 1}),
        (inputs.check_covariance, PION[:40], {**VALID_OPTIONS, **SAMPLE_COVARIANCE}),
        (inputs.check_prior_conflict, PION, {**VALID_OPTIONS, "prior": {"dE": {"lognormal": ["0.1830(2)", "0.5(3)"]}}}),
        (
            inputs.check_prior_dominance,
            PION,
            {**VALID_OPTIONS, "prior": {"dE": {"lognormal": ["0.18000(5)", "0.5(3)"]}}},
        ),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_injected_defect_fails_check(check, samples, options):
    pipeline = open_pipeline(samples, options)
    needs_draws = check is stability.check_method_agreement
    runs = (pipeline.chains.get_result(), pipeline.bootstrap.get_result()) if needs_draws else ()
    result = check(pipeline.fit, *runs)
    assert result.status == "fail", result.summary
    assert format_message(result.hint) in result.message


def test_closure_fails_for_sample_covariance_of_few_samples():
    *_, uncorrected = run_closure_test(corecalc.fit(PION[:32], **VALID_OPTIONS, **SAMPLE_COVARIANCE))
    *_, calibrated = run_closure_test(corecalc.fit(PION[:32], **VALID_OPTIONS))
    assert uncorrected.to_check().status == "fail"
    assert calibrated.to_check().status == "pass"


@pytest.mark.slow
def test_quick_checks_false_positive_rate():
    """Only `QUICK_CHECKS` run here. tests/benchmarks/calibration.py runs all checks on 200 mocks."""
    pipelines = [
        open_pipeline(make_mock(name).draw(seed), {})
        for name in ("pion", "nucleon", "upsilon", "toy")
        for seed in range(15)
    ]
    assert sum(any(check(pipeline.fit).status == "fail" for check in QUICK_CHECKS) for pipeline in pipelines) <= 3


@pytest.mark.slow
@pytest.mark.parametrize(("name", "options"), [("pion", VALID_OPTIONS), ("upsilon", {"states": 4, "window": (2, 23)})])
def test_forecast_matches_mocks_with_four_times_the_statistics(name, options):
    ratios = []
    for seed in range(12):
        pipeline = open_pipeline(make_mock(name).draw(seed, 80), options)
        larger = corecalc.fit(
            make_mock(name).draw(100 + seed, 320), **options, prior=pipeline.resolved_settings.to_dict()["prior"]
        )
        forecast = forecast_error(pipeline.fit)
        ratios.append(np.interp(320, forecast.configurations, forecast.sdev) / larger.value("E0")[1])
    assert np.median(ratios) == pytest.approx(1, abs=0.1)


def test_forecast_required_configuration_count():
    sdev = corecalc.fit(PION, **VALID_OPTIONS).value("E0")[1]
    assert 1500 < forecast_error(corecalc.fit(PION, **VALID_OPTIONS, target=sdev / 3)).required_count < 2200
    assert "Not even" in forecast_error(corecalc.fit(PION, **VALID_OPTIONS, target=sdev / 1000)).message
