import csv
import io
import json
import re

import numpy as np
import pytest

import corecalc
from corecalc.analysis.opening import open_pipeline
from corecalc.config.analysis import encode_json
from corecalc.dashboard.state.workspace import open_example
from corecalc.inference.models.priors import Priors
from corecalc.reporting import tables
from corecalc.reporting.figures import style, three_point
from corecalc.reporting.figures.contours import CONTOUR_LEVELS, compute_contours
from corecalc.reporting.figures.distributions import get_default_names, get_default_pair
from corecalc.reporting.figures.priors import plot_prior_density
from corecalc.reporting.notebook.plots import to_plotly
from corecalc.reporting.views import checks, data, errors, explore, priors, stability
from corecalc.reporting.views.page_view import PageContext, render_panel
from tests.helpers import get_example_path, make_mock, make_pipeline, save_samples

FAST_OPTIONS = {"replicas": 200, "ess": 100, "max_steps": 300_000, "mocks": 20}
TEXT_CELLS = {"average", "fit", "pinned", "engines", "notes", "understood", "findings", "resampled", "verdict"}
# By case, the cells that may show a notice. All others, except TEXT_CELLS, must contain a figure or a table.
NOTICE_CELLS = {
    "polynomial": {"agreement with Lanczos", "contours"},
    "toy": {"stability in window"},
    "means": {
        "lanczos",
        "agreement with Lanczos",
        "history",
        "bins",
        "eigenvalues",
        "samples",
        "autocorrelation",
        "agreement of halves",
        "forecast",
    },
}


def build_pipeline(case, directory):
    pion = make_mock().draw(1)
    if case == "polynomial":
        samples = 1 + np.random.default_rng(0).standard_normal((50, 9))
        return make_pipeline(samples, polynomial={}, bootstrap={"replicas": 100}, check={"mocks": 20})
    if case == "means":
        return open_pipeline(
            save_samples(directory, np.column_stack([np.arange(48), pion.mean(0), pion.std(0) / 14])), FAST_OPTIONS
        )
    options = {
        "matrix": {"key": "matrix"},
        "toy": {"window": (5, 5), "states": 3},
        "nucleon": {"derived": {"c": "2", "bad": "log(-E0)"}},
    }
    return open_pipeline(get_example_path(case), {**FAST_OPTIONS, **options.get(case, {})})


@pytest.mark.slow
@pytest.mark.parametrize("case", ["pion", "staggered", "matrix", "toy", "nucleon", "polynomial", "means"])
def test_all_page_cells_have_valid_content(case, tmp_path):
    pipeline = build_pipeline(case, tmp_path)
    fit, context = pipeline.fit, PageContext(pipeline, {"E0": 0.18}, pipeline.fit)
    names, pair = get_default_names(fit), get_default_pair(fit)
    views = [
        explore.build_explore_view(context, names, pair),
        explore.build_explore_view(context, names, pair, None, True, pipeline.average.mixture.best_candidate.label),
        data.build_data_view(context),
        errors.build_errors_view(context, names[:3], pair, pair[0]),
        stability.build_stability_view(context, fit.headline),
        priors.build_priors_view(context, fit.problem.parameters.quantities[-1:], "width", fit.headline),
        stability.build_stability_view(context, fit.headline, by_order=True),
        checks.build_checks_view(context),
    ]
    for view in views:
        panels = render_final_panels(view)
        assert set(panels) | {"resampled"} == {cell.id for cell in view.cells} | {"resampled"}
        for cell, content in panels.items():
            if figure := content.get("figure"):
                assert any(trace.x is not None and len(trace.x) for trace in to_plotly(figure).data), cell
            elif table := content.get("table"):
                assert table["rows"], cell
            else:
                assert cell in TEXT_CELLS | NOTICE_CELLS.get(case, set()), (cell, content)
                assert "cc-error" not in content["html"] or cell == "verdict", (cell, content)


def render_final_panels(view):
    latest = {}
    for frame in view.frames:
        latest |= frame
    return {cell: json.loads(encode_json(render_panel(factory))) for cell, factory in latest.items()}


def test_points_table_text_omits_correlator_terms():
    pipeline = open_example("continuum").pipeline
    context = PageContext(pipeline.with_settings(pipeline.settings.edit("check", mocks=20)))
    view = data.build_data_view(context)
    assert set(page := render_final_panels(view)) == {cell.id for cell in view.cells}
    assert page["correlator"]["figure"]["layout"]["xaxis"]["title"]["text"] == "row"
    messages = " ".join(check.message for check in context.pipeline.checks.get_result().checks)
    assert "at row " in messages
    assert not re.search(r"\bt =|window|state|configuration|periodic", messages + page["understood"]["html"])
    models = tables.tabulate_models(pipeline.selection.weighted_scan, "physical", 1)
    assert models.columns[:2] == ["formula", "points"]
    assert [cell.text for cell in models.rows[0][:2]] == ["quadratic", "15"]


def test_three_point_rows_are_unique_and_oscillation_adds_caption():
    baseline = open_example("charge").pipeline
    rows = tables.tabulate_models(baseline.selection.weighted_scan, "V_00", 400).rows
    assert len({tuple(row[:5]) for row in rows}) == len(rows)
    oscillating = baseline.with_settings(baseline.resolved_settings.edit("model", oscillating=1))
    for pipeline in (baseline, oscillating):
        context = three_point.RatioContext(pipeline.setup.space, pipeline.fit, None, None, {})
        for plot in (three_point.plot_summation, three_point.plot_midpoints):
            assert ("No cross-check" in plot(context).get("caption", "")) == (pipeline is oscillating)


def is_inside_path(path, points):
    """Return which `points` lie inside `path`, by the parity of the edges that a ray from each point crosses."""
    (x0, y0), (x1, y1), (x, y) = path[:, :-1, None], path[:, 1:, None], points
    with np.errstate(all="ignore"):
        return np.sum(((y0 > y) != (y1 > y)) & (x < x0 + (y - y0) * (x1 - x0) / (y1 - y0)), axis=0) % 2 == 1


@pytest.mark.parametrize("shape", ["thin", "curved", "tailed"])
def test_contours_enclose_expected_fractions(shape):
    u, v = np.random.default_rng(0).standard_normal((2, 8000))
    points = np.array(
        {"thin": [u, 1e-9 * (u + 0.01 * v)], "curved": [u, u**2 + 0.3 * v], "tailed": [np.exp(0.7 * u), v]}[shape]
    )
    assert [is_inside_path(path, points).mean() for path in compute_contours(points)] == pytest.approx(
        CONTOUR_LEVELS, abs=0.02
    )


def test_user_text_is_escaped_in_csv_latex_and_labels():
    table = tables.Table(
        ["key", "value"], [["=cmd()", tables.format_estimate(-1.5, 0.25)], ["a_b & 5%", tables.format_estimate(2, 1)]]
    )
    assert list(csv.reader(io.StringIO(tables.to_csv(table)))) == [
        ["key", "value", "value sdev"],
        ["'=cmd()", "-1.5", "0.25"],
        ["a_b & 5%", "2.0", "1.0"],
    ]
    assert r"a\_b \& 5\% & 2.0(1.0) \\" in tables.to_latex(table)
    assert "<" not in style.format_symbol('<a href="x">y</a>')


def test_prior_density_needs_no_automatic_prior():
    fit = corecalc.fit(make_mock().draw(1), states=2, window=(4, 24))
    assert plot_prior_density(fit, fit.listed[:1], Priors())["handles"]
