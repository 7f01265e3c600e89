"""A setting changes only when the user changes it, and every change can be undone."""

import random
import tomllib
from functools import partial

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

import corecalc
from corecalc.analysis.pipeline import Pipeline
from corecalc.dashboard.state.workspace import open_example
from corecalc.inference.models.priors import Prior
from corecalc.reporting.export.files import encode_analysis
from tests.browser.driver import Dashboard, run_server
from tests.helpers import get_example_path, make_mock, save_samples


class SimulatedUser:
    """Makes edits in a tab, and tracks the expected settings independently of the dashboard's edit code."""

    def __init__(self, tab, rng):
        self.tab, self.rng, self.page, self.position = tab, rng, "Explore", 0
        self.steps = [open_example().pipeline]

    @property
    def pipeline(self) -> Pipeline:
        return self.steps[self.position]

    def record_edit(self, *table, **changes):
        self.steps[self.position + 1 :] = [self.pipeline.with_settings(self.pipeline.settings.edit(*table, **changes))]
        self.position += 1

    def open_page(self, page):
        if page != self.page:
            self.tab.open_page(page)
            self.page = page

    def choose_other(self, value, *choices):
        return self.rng.choice([choice for choice in choices if choice != value])

    def edit_input(self, page, label, table, name, unset_value, *values):
        """Type one of `values` into the input `label`, or clear it if it is already set."""
        self.open_page(page)
        part = getattr(self.pipeline.settings, table)
        old = getattr(part[0] if table == "correlator" else part, name)
        value = self.rng.choice(values) if old == unset_value else unset_value
        self.tab.set_input(label, "" if value == unset_value else value)
        self.record_edit(table, **{name: value})

    def edit_states(self):
        self.tab.set_input("States", count := self.choose_other(self.pipeline.resolved_settings.model.states, 2, 3, 4))
        self.record_edit("model", states=count)

    def edit_window(self):
        (low, high), end = self.pipeline.selection.candidate.window, self.rng.randrange(2)
        self.tab.move_slider((1, -1)[end], end=end)
        self.record_edit("correlator", window=(int(low) + (end == 0), int(high) - (end == 1)))

    def edit_prior(self):
        priors = self.pipeline.selection.candidate.model.priors
        self.tab.set_input(
            "dE0", text := self.choose_other(priors.get_prior("dE", 0).text, "0.2(1)", "0.19(7)", "0.25(20)")
        )
        self.record_edit(prior=priors.with_prior("dE", 0, Prior(True, text)).select_keys("dE").table)

    def edit_tmin(self):
        self.open_page("Stability")
        resolved = self.pipeline.setup.plan.settings.average
        self.tab.move_slider(1, "Range of tmin")
        self.record_edit("average", tmin=(resolved.tmin[0] + 1, resolved.tmin[1]))

    def edit_criterion(self):
        self.open_page("Stability")
        self.tab.select_option(
            "Criterion", name := self.choose_other(self.pipeline.settings.average.criterion, "BAIC", "BPIC")
        )
        self.record_edit("average", criterion=name)

    def toggle_convention_twice(self):
        before = self.pipeline.settings.data
        self.tab.click_toggle("lsqfit's convention")
        self.record_edit(data=replace(before, covariance="sample", bin=1 if before.bin == "auto" else before.bin))
        self.tab.click_toggle("lsqfit's convention")
        self.record_edit(data=before)

    def undo_and_redo(self):
        undo_count = min(self.position, self.rng.randint(2, 3))
        for button in ["Undo"] * undo_count + ["Redo"] * (undo_count > 0):
            self.tab.click_button(button)
        self.position -= max(undo_count - 1, 0)

    def list_edits(self):
        input_edits = [
            partial(self.edit_input, "Data", "Bin", "data", "bin", "auto", 2, 4),
            partial(self.edit_input, "Data", "SVD cut", "data", "svdcut", None, 1e-4, 1e-3),
            partial(self.edit_input, "Data", "Period", "correlator", "period", None, 48),
            partial(self.edit_input, "Data", "First time", "correlator", "t0", None, 0),
        ]
        others = [
            self.edit_states,
            self.edit_window,
            self.edit_prior,
            self.edit_tmin,
            self.edit_criterion,
            self.toggle_convention_twice,
        ]
        return [*input_edits, *others, self.undo_and_redo, self.tab.reload_page]


@pytest.mark.parametrize("seed", [1])
def test_random_edits_produce_expected_analysis_file(open_dashboard, tmp_path, seed):
    user = SimulatedUser(open_dashboard(), rng := random.Random(seed))
    user.edit_input(
        "Errors", "Replicas", "bootstrap", "replicas", 4000, 100
    )  # these two edits also speed up every page
    user.edit_input("Errors", "Effective draws", "sample", "ess", 4000, 100)
    for _ in range(2):
        for edit in rng.sample(edits := user.list_edits(), len(edits)):
            edit()
        user.open_page("Checks")
        assert user.tab.download_analysis(tmp_path) == encode_analysis(user.pipeline, "pion.dat").decode()


def test_rapid_key_presses_change_only_focused_range(open_dashboard, tmp_path):
    tab, start = open_dashboard("stability"), open_example().pipeline
    resolved = start.setup.plan.settings.average
    with tab.expect_update():
        for _ in range(6):
            tab.get_thumb("Range of tmin").press("ArrowRight", delay=40)
    expected = start.settings.edit("average", tmin=(resolved.tmin[0] + 6, resolved.tmin[1]))
    assert tab.page.locator(".cc-step small").all_inner_texts() == ["automatic"] * 3
    assert tab.download_analysis(tmp_path) == encode_analysis(start.with_settings(expected), "pion.dat").decode()


def test_download_includes_unsubmitted_input(open_dashboard, tmp_path):
    tab = open_dashboard("checks")
    tab.get_input("dE0").fill("0.19(7)")
    assert tomllib.loads(tab.download_analysis(tmp_path))["prior"]["dE"]["lognormal"][0] == "0.19(7)"
    tab.get_input("dE0").fill("0.19(")
    tab.page.get_by_role("button", name="Analysis file").first.click()
    expect(tab.get_error()).to_contain_text("Nothing is saved")


def test_reload_preserves_history_and_chart_options(open_dashboard):
    tab = open_dashboard()
    first = tab.get_text("fit")
    tab.set_input("States", 6)
    tab.set_input("States", 4)
    tab.select_option("against", "a0")
    tab.reload_page()
    expect(tab.page.get_by_role("combobox", name="against")).to_have_value("a0")
    with tab.expect_update():
        tab.page.get_by_role("button", name="Undo").dblclick()
    expect(tab.get_cell("fit")).to_have_text(first, use_inner_text=True)
    tab.click_button("Redo")
    tab.page.get_by_role("button", name="History").click()
    tab.select_option("Go to the step", "0. Start")
    assert tab.get_text("fit") == first
    tab.select_option("Go to the step", "1. States: 6")
    assert "6 states" in tab.get_text("fit")


def test_invalid_derived_quantity_preserves_input_and_shows_error(open_dashboard):
    tab = open_dashboard("errors", size=(1280, 640))
    for text, cause in (("gap = E1 - e0", "unknown name e0"), ("m = 2E0", "2*E0"), ("g = E0; g = E1", "named g")):
        tab.type_text("Derived quantities", text)
        expect(tab.get_error()).to_contain_text(cause)
        expect(tab.get_input("Derived quantities")).to_have_value(text)
    tab.get_cell("acceptance").scroll_into_view_if_needed()
    expect(tab.get_error()).to_be_in_viewport(ratio=1)
    expect(tab.get_error()).to_contain_text("“Derived quantities” (on the Errors and Spectrum pages)")
    tab.page.get_by_role("button", name="Dismiss").click()
    expect(tab.get_error()).to_have_count(0)
    tab.wait_until_idle()
    expect(tab.get_input("Derived quantities")).to_have_value("")


def test_failed_file_transfer_is_reported_and_aborts_upload(open_dashboard, tmp_path):
    paths = [save_samples(tmp_path, row, f"cfg{n}.txt") for n, row in enumerate(make_mock().draw(3, 10))]
    tab = open_dashboard()
    before = tab.get_text("fit")
    tab.page.route("**/*name=cfg6.txt", lambda route: route.abort())
    tab.send_files(*paths)
    expect(tab.get_error()).to_contain_text("cfg6.txt did not arrive")
    assert tab.get_text("fit") == before
    tab.page.unroute("**/*name=cfg6.txt")
    tab.upload_files(*paths)
    assert "10 samples" in tab.get_text("notes")
    expect(tab.get_error()).to_have_count(0)


def test_fix_button_reloads_rejected_upload(open_dashboard, tmp_path):
    path = save_samples(tmp_path, 1000 * make_mock().draw(3, 40)[:, 1:9] + 1)
    path.write_text(
        "".join(" ".join(f"{float(x):.3f}" for x in line.split()) + "\n" for line in path.open()).replace(".", ",")
    )
    tab = open_dashboard("data")
    tab.send_files(path)
    expect(tab.get_error()).to_contain_text("Correct how the file is read")
    tab.click_button("Set “Decimal” to “,”")
    assert "40 samples × 8 times" in tab.get_text("understood")


def test_upload_succeeds_after_server_restart(browser, upsilon):
    with run_server() as first:
        tab = Dashboard(browser, first.url)
    with run_server(port=first.port):
        tab.send_files(upsilon)
        expect(tab.get_cell("average")).to_contain_text(corecalc.average(upsilon).text("E0"), timeout=60_000)
        tab.close()


def test_unknown_lesson_shows_suggestion(open_dashboard):
    tab = open_dashboard("priors?lesson=wieghts")
    expect(tab.get_error()).to_contain_text("Did you mean weights?")
    assert corecalc.fit(get_example_path("pion")).text("E0") in tab.get_text("fit")
