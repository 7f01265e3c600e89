"""Summaries, provenance tables and the methods paragraph report how an average was computed."""

import re

import numpy as np
import pytest

import corecalc
from corecalc.analysis.opening import open_pipeline
from corecalc.inference.averaging.error_budget import compute_budget, compute_error_steps
from corecalc.reporting import summaries
from corecalc.reporting.export.files import encode_report
from corecalc.reporting.figures import provenance
from corecalc.reporting.views.methods_paragraph import build_methods_paragraph
from tests.helpers import approx_rounding, get_example_path, make_mock, make_pipeline

TOY_SAMPLES = make_mock("toy").draw(1)


def test_average_reports_weighted_model_count_and_plain_aic():
    average = corecalc.average(get_example_path("pion"))
    summary, models = average.to_dict(), average.models
    assert summary["models_with_weight"] == sum("left_out" not in model for model in models) < len(models)
    assert f"{summary['models_with_weight']} of {len(models)} models" in summaries.summarize_result(average)[2]
    unscreened = average.analysis.edit("average", screen=False)
    plain_aic = corecalc.average(unscreened).value("E0")
    assert tuple(summary["plain_aic"]["E0"].values()) == pytest.approx(plain_aic) != average.value("E0")


def test_explicit_default_ranges_give_same_average():
    default = make_pipeline(TOY_SAMPLES).average
    assert make_pipeline(TOY_SAMPLES, average={"states": [1, 4]}).average.value("E0") == approx_rounding(
        default.value("E0")
    )
    assert make_pipeline(TOY_SAMPLES, average={"tmin": [2, 9]}).setup.plan.settings.average.screen


def test_error_steps_scale_lsqfit_error_to_reported_error():
    pipeline = make_pipeline(make_mock().draw(1, 40))
    steps = compute_error_steps(pipeline.selection.weighted_scan)
    top_model = pipeline.selection.weighted_scan.best_candidate.model
    settings = pipeline.resolved_settings.edit("data", covariance="sample").edit("model", states=top_model.states)
    lsqfit_fit = pipeline.with_settings(settings).fit
    assert steps[0].sdev == pytest.approx(lsqfit_fit.value("E0")[1], rel=1e-3)
    total_sdev = pipeline.average.value("E0")[1]
    assert steps[0].sdev * np.prod([step.factor for step in steps]) == pytest.approx(total_sdev, rel=0.02)
    assert np.hypot.reduce(list(compute_budget(pipeline.selection.weighted_scan).values())) == pytest.approx(
        pipeline.average.estimate.sdev
    )


def test_provenance_distinguishes_user_and_automatic_settings():
    def get_evidence(**options):
        return {
            row[0]: row[2] for row in provenance.tabulate_choices(open_pipeline(get_example_path("pion"), options)).rows
        }

    assert "C(48 − t)" in get_evidence()["Period"]
    assert get_evidence(period=48)["Period"] == provenance.USER_SETTING_TEXT


def test_methods_paragraph_cites_only_used_methods():
    for options, corrected in (({}, True), ({"covariance": "sample"}, False)):
        pipeline = open_pipeline(get_example_path("pion"), options)
        text, references = build_methods_paragraph(pipeline)
        assert pipeline.average.text("E0") in text
        cited = {int(n) for citation in re.findall(r"\[([\d, ]+)\]", text) for n in citation.split(",")}
        assert cited == set(range(1, len(references) + 1))
        assert any("Hartlap" in line for line in references) == corrected


@pytest.mark.slow
def test_report_contains_budget_methods_and_plain_aic():
    page = encode_report(open_pipeline(get_example_path("pion"), {"mocks": 20, "replicas": 250, "ess": 100})).decode()
    for expected in ("choice of model", "arXiv:2008.01069", "plain AIC", "Why this number?"):
        assert expected in page
