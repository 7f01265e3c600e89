"""The dashboard's messages are accurate, and refer to its controls."""

import ast
import re
from dataclasses import replace

import numpy as np
import pytest

from corecalc import Analysis, InputError
from corecalc.analysis.checks.method_comparison import compare_methods
from corecalc.analysis.checks.production.forecast import forecast_error
from corecalc.analysis.opening import open_pipeline
from corecalc.analysis.pipeline import Pipeline
from corecalc.dashboard.state.workspace import open_lesson
from corecalc.errors import Fix, Reset, Setting
from corecalc.reporting.figures import distributions, stability
from corecalc.reporting.figures.distributions import MethodResults
from corecalc.reporting.views import cards
from corecalc.reporting.views.data import build_data_view
from corecalc.reporting.views.diagnostics import format_with_controls, list_buttons, prefix_control
from corecalc.reporting.views.page_view import PageContext, render_notice
from corecalc.runtime.paths import SITE_DIRECTORY
from tests.helpers import approx_rounding, get_example_path, make_mock, make_pipeline


@pytest.mark.parametrize(
    ("message", "text", "fixes"),
    [
        (
            t"Then set {Fix('data.resampled', 'jackknife')}.",
            "Then set “Rows are” to jackknife (on the Data page).",
            [("data", "resampled", "jackknife")],
        ),
        (
            t"Set {Fix('bootstrap.covariance', 'frozen')}.",
            "Set “Recompute the covariance” to off (on the Errors page).",
            [("bootstrap", "covariance", "frozen")],
        ),
        (
            t"Set {Fix('layout.time_axis', 1)} or {Fix('layout.time_axis', 2)}.",
            "Set “Time axis” to 1 or 2 (on the Data page, under “Correct how the file is read”).",
            [("layout", "time_axis", 1), ("layout", "time_axis", 2)],
        ),
        (t"Try to set {Fix('data.bin', 4)}.", "Try to set “Bin” to 4 (on the Data page).", [("data", "bin", 4)]),
        (
            t"{Reset('data.resampled', text='Remove it')}.",
            "Reset “Rows are” (on the Data page).",
            [("data", "resampled", None)],
        ),
        (t"It runs beyond {Setting('correlator.period', 20)}.", "It runs beyond “Period: 20” (on the Data page).", []),
        (t"Widen the ranges {Setting('average')}.", "Widen the ranges on the Stability page.", []),
        (t"Set {Fix('check.mocks', 50)}.", "Set “Mocks” to 50 (in the analysis file).", [("check", "mocks", 50)]),
        ("time_column.txt: Q = 0.1 in a window of states.", None, []),
        ("a.toml: unknown key bins in [data]. Did you mean bin?", None, []),
    ],
)
def test_translation_names_control_and_suggests_fixes(message, text, fixes):
    actual_fixes = [(command["table"], command["name"], command["to"]) for _, command in list_buttons(message)]
    assert format_with_controls(message) == (text or message)
    assert actual_fixes == fixes


def test_validator_message_is_translated():
    with pytest.raises(InputError) as error:
        Analysis().edit("data", bin=0).validate_settings()
    assert format_with_controls(error.value) == "“Bin” (on the Data page) needs a whole number of at least 1."


def _list_message_nodes(statement):
    """Return the arguments of diagnostics in `statement`, or its value if it assigns `message` or `remedy`."""
    if isinstance(statement, ast.Assign) and getattr(statement.targets[0], "id", "") in ("message", "remedy"):
        return [statement.value]
    calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
    return [arg for call in calls if getattr(call.func, "id", "") in ("InputError", "Diagnostic") for arg in call.args]


def test_rejected_value_names_its_control_once():
    named = t"{Setting('data.bin')} is too large."
    assert format_with_controls(prefix_control("Bin", named)) == "“Bin” (on the Data page) is too large."
    assert (
        format_with_controls(prefix_control("Bin", "x is not a number."))
        == "“Bin” (on the Data page): x is not a number."
    )


def test_translated_messages_contain_no_toml_or_cli_syntax():
    untranslated, packages = (
        [],
        ("data", "analysis/autoconfig", "analysis/checks", "inference/averaging", "inference/fitting"),
    )
    assert all((SITE_DIRECTORY / "corecalc" / package).is_dir() for package in packages)
    for path in (path for package in packages for path in (SITE_DIRECTORY / "corecalc" / package).rglob("*.py")):
        for statement in (node for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.stmt)):
            for text in _list_message_nodes(statement):
                parts = text.values if isinstance(text, ast.JoinedStr | ast.TemplateStr) else [text]
                message = "".join(str(part.value) if isinstance(part, ast.Constant) else "1" for part in parts)
                untranslated += re.findall(r"--[a-z].*|\[[a-z]+\].*|layout [a-z]+_.*|\b[a-z_]{3,} = .*", message)
    assert untranslated == []


def test_fix_value_is_html_escaped():
    html = render_notice(t"Set {Fix('layout.sheet', "<b>'")}.")
    assert "<b>" not in html
    assert "cc-fix" in html


def test_plotted_gaussian_error_matches_verdict():
    pipeline = open_lesson("gaussian").pipeline
    fit, methods = pipeline.fit, MethodResults(pipeline.fit, replicas=pipeline.bootstrap.get_result())
    assert methods.get_gaussian("E1") == approx_rounding(fit.value("E1"))
    plotted_ratio = distributions.plot_method_comparison(methods, ["E1"])["data"][1]["error_y"]["array"][0]
    assert plotted_ratio == pytest.approx(compare_methods(fit, methods.draws_by_method, "E1").ratio)


@pytest.mark.parametrize(("change", "cause"), [({"priors": False}, "priors fixed"), ({"replicas": 10}, "too few")])
def test_verdict_attributes_mismatch_to_unreliable_bootstrap(change, cause):
    pipeline = open_lesson("gaussian").pipeline
    pipeline = pipeline.with_settings(pipeline.settings.edit("bootstrap", **change))
    text = compare_methods(pipeline.fit, {"bootstrap": pipeline.bootstrap.get_result()}, "E4").text
    assert cause in text
    assert "Gaussian error" not in text


def test_forecast_mentions_priors_only_if_they_dominate():
    data_limited, prior_limited = (
        forecast_error(
            open_pipeline(get_example_path("pion"), {"states": n, "window": window, "target": 1e-9}).fit
        ).message
        for n, window in ((1, (12, 24)), (4, (1, 3)))
    )
    assert "priors" not in data_limited
    assert "Statistics" in data_limited
    assert "priors" in prior_limited


@pytest.mark.parametrize(
    ("name", "options", "fix"),
    [
        ("upsilon", {"states": 2, "window": (1, 23)}, "Raise tmin or add a state."),
        ("nucleon", {"states": 3, "window": (1, 14), "prior": {"dE": {"lognormal": ["0.700(2)", "0.5(3)"]}}}, "on dE0"),
        ("pion", {"states": 3, "window": (1, 40), "period": 0}, "Check the period"),
    ],
)
def test_bad_fit_warning_suggests_one_fix(name, options, fix):
    (message,) = (n.message for n in open_pipeline(get_example_path(name), options).fit.warnings if n.code == "bad-fit")
    assert fix in message
    assert sum(phrase in message for phrase in ("add a state", "widen or move", "Check the period")) == 1


def test_check_reports_name_pending_computation():
    reports = list(open_pipeline(get_example_path("pion"), {"replicas": 200, "ess": 100, "mocks": 40}).checks)
    pending = [report.progress_message for report in reports if 0.2 < report.progress < 1]
    assert all(pending)
    assert all(any(word in text for text in pending) for word in ("bootstrap", "Metropolis", "closure"))


def test_cards_show_dataset_parameter_and_exclusions():
    pipeline = open_pipeline(get_example_path("upsilon"), {"exclude": [3, 4], "states": 2})
    card = cards.render_fit(pipeline.fit, "E1")
    assert all(part in card for part in ("upsilon", pipeline.fit.text("E1"), "2 samples left out"))
    assert "not in this fit" in cards.render_fit(pipeline.fit, "E3")
    assert "of the weight" not in cards.render_average(pipeline.average, "E0")
    assert "of the weight" in cards.render_average(pipeline.average, "E3")


def test_key_labels_include_descriptions():
    pipeline = make_pipeline({"a": make_mock().draw(1), "b": make_mock().draw(2)})
    annotated = Pipeline(pipeline.settings, replace(pipeline.dataset, descriptions={"b": "Gamma5, p = 0 0 1"}))
    assert [row[-1] for row in next(build_data_view(PageContext(annotated)).frames)["keys"]().rows] == [
        "",
        "Gamma5, p = 0 0 1",
    ]
    assert [cards.describe_key(annotated.dataset, key) for key in "ab"] == ["a", "b (Gamma5, p = 0 0 1)"]


def test_polynomial_charts_use_degree_axis():
    weighted = make_pipeline(
        1 + np.random.default_rng(0).standard_normal((50, 9)), polynomial={}
    ).selection.weighted_scan
    charts = stability.plot_weights(weighted, None), stability.plot_weight_heatmap(weighted)
    for chart in (*charts, stability.plot_stability(weighted, "c0", False, {}, by_order=True)):
        assert chart["layout"]["xaxis"]["title"]["text"] == "degree"
        assert len(chart["data"][0]["x"]) == len(weighted.weights)
