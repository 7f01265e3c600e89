import json
import os
import shlex
import signal
import subprocess
import sys
import time

import gvar
import numpy as np
import pytest
from numba import njit
from numba.core import caching

import corecalc
from corecalc.analysis.result_warnings import INFO_CODES
from corecalc.cli import commands, progress_bars
from corecalc.inference.kernels.jit import jit_kernel
from corecalc.runtime import progress
from tests.helpers import approx_rounding, get_example_path, get_warning_codes, make_mock, save_samples

PION = str(get_example_path("pion"))


@pytest.fixture
def run(monkeypatch, capsys):
    """A function that runs the command and returns its exit status, stdout and stderr."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["corecalc", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            commands.main()
        return exit_info.value.code, *capsys.readouterr()

    return run_command


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "keys", "parameter_keys"),
    [
        ("inspect", {"correlators"}, None),
        ("fit", {"chi2", "dof", "Q", "logGBF"}, {"sdev_hessian"}),
        ("bootstrap", {"replicas", "dropped"}, {"quantiles"}),
        ("sample", {"converged", "ess_min", "rhat_max", "steps"}, {"quantiles"}),
        ("average", {"models"}, {"sdev_stat", "sdev_model"}),
        ("check", {"checks"}, set()),
    ],
)
def test_cli_and_api_return_same_json(run, name, keys, parameter_keys):
    status, out, _ = run(name, PION, "--json", "--seed", 3)
    result = json.loads(out)
    assert (status, result) == (0, getattr(corecalc, name)(PION, seed=3).to_dict())
    assert result.keys() >= keys | {"warnings", "analysis"}
    assert parameter_keys is None or result["params"]["E0"].keys() >= parameter_keys | {"mean", "sdev"}
    status, out, _ = run(name, PION)
    assert status == 0
    assert "period 48" in out


def test_cli_options_set_analysis_settings(run, tmp_path):
    path = save_samples(tmp_path, make_mock().draw(1).T)
    options = "--states 2 --window 6 20 --period 48 --bin 2 --exclude 1,2 --layout rows=times"
    options += " --prior dE=lognormal:0.2(1),0.5(3) --derived gap=E1-E0"
    result = json.loads(run("fit", path, "--json", *options.split())[1])
    analysis = result["analysis"]
    assert (analysis["model"]["states"], analysis["correlator"][0]["window"], result["dof"]) == (2, [6, 20], 15)
    assert analysis["data"]["bin"] == 2
    assert analysis["data"]["exclude"] == [1, 2]
    assert analysis["data"]["layout"] == {"rows": "times"}
    assert analysis["prior"]["dE"] == {"lognormal": ["0.2(1)", "0.5(3)"]}
    assert "gap" in result["params"]


def test_informational_diagnostics_are_labelled_as_notes(run):
    result = corecalc.fit(PION)
    assert get_warning_codes(result) & INFO_CODES
    assert "\nNote: " in run("fit", PION)[1]
    assert "<li>Note: " in result._repr_html_()


def test_only_criterion_is_case_insensitive(run):
    result = json.loads(run("average", PION, "--json", "--criterion", "baic")[1])
    assert result["analysis"]["average"]["criterion"] == "BAIC"
    assert run("fit", PION, "--covariance", "Sample")[0] == 2


def test_window_and_states_restrict_average(run):
    models = json.loads(run("average", PION, "--json", "--states", 2, "--window", 4, 20)[1])["models"]
    assert [(m["states"], m["tmin"], m["tmax"]) for m in models] == [(2, t, 20) for t in range(4, 15)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options", "dimensions"),
    [("bootstrap", ["--replicas", 300], 1), ("sample", ["--ess", 200], 2), ("average", ["--replicas", 50], 1)],
)
def test_draws_option_writes_npz(run, tmp_path, name, options, dimensions):
    result = json.loads(run(name, PION, "--json", "--draws", tmp_path / "d.npz", *options)[1])
    draws = np.load(tmp_path / "d.npz")
    assert (set(draws), draws["E0"].ndim) == (set(result["params"]), dimensions)
    assert np.nanmean(draws["E0"]) == pytest.approx(result["params"]["E0"]["mean"])


def test_json_is_printed_on_exit_status_1(run):
    status, out, _ = run("sample", PION, "--json", "--max-steps", 1000)
    assert status == 1
    assert json.loads(out)["converged"] is False
    status, out, _ = run("check", PION, "--json", "--states", 1, "--window", 1, 24, "--mocks", 20)
    assert (status, json.loads(out)["checks"][0]["status"]) == (1, "fail")


@pytest.mark.parametrize(
    "arguments",
    [
        ["fit", "missing.dat"],
        ["app", "missing.toml"],
        ["fit", ""],
        ["fit", PION, "--svdcut", "nan"],
        ["fit", PION, "--prior", "dE=lognormal:1e-300+-1e10"],
        ["fit", PION, "--states", 0],
        ["fit", PION, "--key", "kaon"],
        ["fit", PION, "--layout", "row=times"],
        ["average", PION, "--criterion", "logGBF"],
        ["export", PION, "-o", "out.txt"],
        ["bootstrap", PION, "--draws", "no/such/directory.npz"],
    ],
    ids=str,
)
def test_invalid_input_exits_2_with_one_message(run, arguments):
    status, out, error = run(*arguments)
    assert (status, out, error.count("\n"), error[:7]) == (2, "", 1, "Error: ")


def test_inspect_exits_0_for_single_sample(run, tmp_path):
    status, out, _ = run("inspect", save_samples(tmp_path, make_mock().draw(1, 1)), "--json")
    assert (status, json.loads(out)["correlators"]["correlator"]["samples"]) == (0, 1)


@pytest.mark.slow
def test_results_are_independent_of_thread_count():
    script = (
        f"import corecalc as c; print([f({PION!r}, states=4).to_dict() for f in (c.average, c.bootstrap, c.sample)])"
    )
    outputs = {
        subprocess.check_output([sys.executable, "-c", script], env={**os.environ, "CORECALC_THREADS": n}) for n in "13"
    }
    assert len(outputs) == 1


def test_numba_and_streamlit_are_imported_lazily():
    script = "import sys, corecalc.cli.commands; assert 'numba' not in sys.modules\n"
    script += "corecalc.fit; assert 'streamlit' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.slow
def test_sigint_terminates_sampling():
    command = [sys.executable, "-m", "corecalc", "sample", PION, "--states", "8", "--ess", "500000"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        time.sleep(2)
        process.send_signal(signal.SIGINT)
        assert (process.wait(20), process.stderr.read()) == (-signal.SIGINT, b"")


def test_repeated_exclude_options_accumulate(run):
    result = json.loads(run("fit", PION, "--json", "--exclude", 3, "--exclude", "4,5")[1])
    assert result["analysis"]["data"]["exclude"] == [3, 4, 5]


@pytest.mark.parametrize("options", [("--window", 4, 10), ("--states", 2)])
def test_exported_analysis_reproduces_average(run, tmp_path, options):
    run("export", PION, "-o", tmp_path / "a.toml", *options)
    actual, expected = (run("average", *source, "--json")[1] for source in ((tmp_path / "a.toml",), (PION, *options)))
    assert json.loads(actual)["params"] == approx_rounding(json.loads(expected)["params"])


def test_draws_do_not_overwrite_analysis_file(run, tmp_path):
    run("export", PION, "-o", tmp_path / "a.toml")
    before = (tmp_path / "a.toml").read_bytes()
    status, _, error = run("bootstrap", tmp_path / "a.toml", "--draws", tmp_path / "a.toml")
    assert status == 2
    assert "overwritten" in error
    assert (tmp_path / "a.toml").read_bytes() == before


def run_in_shell(arguments, **environment):
    command = f"{shlex.quote(sys.executable)} -m corecalc {arguments}"
    return subprocess.run(command, shell=True, capture_output=True, text=True, env={**os.environ, **environment})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suffix", "environment", "cause"),
    [
        ("> /dev/full", {}, "No space"),
        ("--json >&-", {}, "closed"),
        ("", {"CORECALC_THREADS": "0"}, "CORECALC_THREADS"),
    ],
)
def test_environment_error_exits_2_with_one_message(suffix, environment, cause):
    process = run_in_shell(f"average {shlex.quote(PION)} {suffix}", **environment)
    assert process.returncode == 2
    assert process.stderr.count("\n") == 1
    assert cause in process.stderr


@pytest.mark.slow
def test_source_is_read_from_stdin():
    assert corecalc.average(PION).text("E0") in run_in_shell(f"average - < {shlex.quote(PION)}").stdout


def test_latin_1_file_name_is_accepted(run, tmp_path):
    path = save_samples(tmp_path, make_mock().draw(1), os.fsdecode(b"m\xe9son.txt"))
    for arguments in (["average", "--json"], ["inspect"], ["export", "-o", tmp_path / "a.py"]):
        assert run(*arguments, path)[0] == 0


@pytest.mark.slow
def test_forked_worker_fits_after_parent_fit():
    script = f"""
import multiprocessing, corecalc
def fit(seed): return corecalc.bootstrap({PION!r}, seed=seed, replicas=1000).text("E0")
first = fit(1)
with multiprocessing.get_context("fork").Pool(1) as workers:
    assert workers.map_async(fit, [1]).get(30) == [first]
"""
    assert subprocess.run([sys.executable, "-c", script], env={**os.environ, "CORECALC_THREADS": "2"}).returncode == 0


def test_kernel_compiles_without_writable_cache(monkeypatch):
    monkeypatch.setattr(caching.CacheImpl, "_locator_classes", [])
    assert jit_kernel(lambda x: 2 * x)(3) == 6


def test_inspect_preserves_gvar_rng_state():
    gvar.ranseed(7)
    corecalc.inspect(PION)
    assert gvar.RNG.random() == np.random.default_rng(7).random()


@pytest.fixture
def terminal(monkeypatch):
    """A function that makes stderr a terminal, on which progress shows without delay."""
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress_bars, "DISPLAY_DELAY", 0)
    return lambda: monkeypatch.setattr(sys.stderr, "isatty", lambda: True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "labels"),
    [
        ("average", {"Reading", "Examining the data", "Fitting the models"}),
        ("fit", {"Searching for the best fit"}),
        ("lanczos", {"Lanczos"}),
        ("bootstrap", {"Bootstrap"}),
        ("table", {"Correlators"}),
    ],
)
def test_progress_requires_tty_and_does_not_change_json(run, terminal, monkeypatch, command, labels):
    status, expected, errors = run(command, PION, "--json")
    assert (status, errors) == (0, "")
    tasks, task_class = [], progress.Task
    monkeypatch.setattr(progress, "Task", lambda *args: tasks.append(task_class(*args)) or tasks[-1])
    terminal()
    status, output, errors = run(command, PION, "--json")
    assert (status, output) == (0, expected)
    assert "Working" in errors or any(task.label in errors for task in tasks)
    assert labels <= {task.label for task in tasks}
    assert all(task.completed == task.total for task in tasks if task.total)
    assert not progress.ACTIVE_TASKS


def test_progress_bars_are_cleared_before_error(run, terminal):
    terminal()
    status, _, errors = run("fit", PION, "--key", "kaon")
    assert (status, progress.ACTIVE_TASKS) == (2, [])
    assert "\x1b" not in errors[errors.index("Error: ") :]


def test_compilation_is_reported_as_progress(monkeypatch):
    labels, task = [], progress.track_task
    monkeypatch.setattr(progress, "track_task", lambda label: labels.append(label) or task(label))
    with progress_bars.show_progress():
        njit(lambda: 1)()
    assert any("Compiling" in label for label in labels)
    assert not progress.ACTIVE_TASKS


def test_sample_average_bounds_scan_and_saves_model_index(run, tmp_path):
    flags = ["--window", 6, 20, "--states", 2, "--criterion", "BAIC", "--draws", tmp_path / "draws.npz"]
    status, stdout, _ = run("sample", PION, "--average", "--json", *flags)
    document, arrays = json.loads(stdout), np.load(tmp_path / "draws.npz")
    average = corecalc.average(PION, window=(6, 20), states=2, criterion="BAIC")
    assert (status, document["converged"]) == (0, True)
    assert document.keys() == corecalc.sample(PION, ess=10).to_dict().keys() | {"models"}
    assert [m["weight"] for m in document["models"]] == pytest.approx([m["weight"] for m in average.models])
    counts = np.bincount(arrays["model"].ravel(), minlength=len(average.models))
    assert [m["draws"] for m in document["models"]] == counts.tolist()
    assert arrays["model"].shape == arrays["E0"].shape
    assert "Metropolis on the AIC average" in run("sample", PION, "--average")[1]
