"""Diagnostics keep their code, setting and fixes, and refer only to real settings."""

import ast
import json
import pickle
import re

import msgspec
import numpy as np
import pytest

import corecalc
from corecalc import Analysis
from corecalc.cli import commands
from corecalc.cli.flags import format_with_flags
from corecalc.config.registry import CONTROLS
from corecalc.data.readers.error_context import locate_errors
from corecalc.errors import Diagnostic, Fix, InputError, Reset, Setting
from corecalc.reporting.views.diagnostics import format_with_controls, list_buttons
from corecalc.runtime.paths import SITE_DIRECTORY
from tests.helpers import make_mock

ROWS = t"Set {Fix('layout.rows', 'samples')} or {Fix('layout.rows', 'times')}."
PATHS = {f"{table}.{name}" for table, name in CONTROLS if table}
PATHS |= {*Analysis.__struct_fields__, "layout", "data.file", "data.sha256"}


def find_calls(*names):
    """Yield the location and the node of each call of one of `names` in the package."""
    for path in (SITE_DIRECTORY / "corecalc").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") in names:
                yield f"{path.name}:{node.lineno}", node


@pytest.mark.parametrize("key", ["t0", "bin = 4", "Set bin = 4", "[average]", "--bin"])
def test_keys_are_not_mistaken_for_settings(key):
    samples = make_mock().draw(2, 60)
    samples[41] *= 300
    (warning,) = (w for w in corecalc.inspect({key: samples}).warnings if w.code == "exceptional")
    cause = f"In {key}, sample 42 lies far from all the others. If faulty, set"
    assert format_with_controls(warning) == f"{cause} “Leave out samples” to 42 (on the Data page)."
    assert format_with_flags(warning) == f"{cause} exclude = [42] (--exclude 42)."
    assert [label for label, _ in list_buttons(warning)] == ["Set “Leave out samples” to 42"]
    assert warning.to_dict() == {
        "code": "exceptional",
        "message": f"{cause} exclude = [42].",
        "setting": "data.exclude",
        "fixes": [{"setting": "data.exclude", "value": [42]}],
    }


def test_a_plain_warning_has_only_a_code_and_a_message():
    warning = Diagnostic("drift", t"{0.1234:.2f} of {'t0'!r}")
    assert warning.to_dict() == {"code": "drift", "message": "0.12 of 't0'"}
    assert tuple(warning) == ("drift", "0.12 of 't0'")
    with pytest.raises(AttributeError):
        warning.code = "other"


@pytest.mark.parametrize(("message", "setting"), [(ROWS, None), ("No such key.", "correlator.key")])
def test_prefixes_and_pickling_preserve_the_code_setting_and_fixes(message, setting):
    original = InputError("ambiguous-layout", message, setting=setting)
    with pytest.raises(InputError) as raised, locate_errors("a.dat"):
        raise original
    restored = pickle.loads(pickle.dumps(raised.value))
    diagnostic = restored.diagnostic
    assert (type(restored), str(restored)) == (type(raised.value), f"a.dat: {original}")
    assert (diagnostic.code, diagnostic.setting) == ("ambiguous-layout", setting or "layout.rows")
    assert diagnostic.fixes == original.diagnostic.fixes
    assert {diagnostic} == {raised.value.diagnostic}


def test_a_spectrum_prefix_preserves_the_fixes():
    samples = make_mock().draw(2, 60)
    jackknife = (samples.sum(axis=0) - samples) / 59
    with pytest.raises(InputError, match="In the spectrum b") as raised:
        corecalc.average({"x": samples, "y": jackknife}, spectrum={"a": "x", "b": "y"})
    assert raised.value.diagnostic.fixes == (Fix("data.resampled", "jackknife"),)


def test_numpy_values_become_builtins():
    diagnostic = Diagnostic("bad-row", t"Set {Fix('layout.skip_columns', [np.int64(2)])}.")
    assert json.dumps(diagnostic.to_dict()["fixes"]) == '[{"setting": "layout.skip_columns", "value": [2]}]'


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (ROWS, 'Set layout rows = "samples" (--layout rows=samples) or rows = "times" (--layout rows=times).'),
        (t"{Fix('model.constant', True)}", "constant = true (--constant)"),
        (t"{Fix('model.constant', False)}", "constant = false (--no-constant)"),
        (t"{Fix('bootstrap.covariance', 'frozen')}", '[bootstrap] covariance = "frozen"'),
        (t"{Setting('correlator.period', 48)}", "period = 48"),
        (t"{Setting('three_point', text='with three_point')}", "with three_point (--three-point)"),
        (t"{Reset('data.bin', text='Remove bin')}", "Remove bin"),
    ],
)
def test_the_command_adds_the_flag_of_a_fix(message, expected):
    assert format_with_flags(message) == expected


def test_every_flag_exists():
    messages = " ".join(format_with_flags(t"{Fix(path, 1)}") for path in PATHS)
    flags = set(re.findall(r"--[\w-]+", messages))
    assert (
        {"--bin", "--layout", "--t0"}
        <= flags
        <= {flag for option in commands.run_inspect.params for flag in option.opts}
    )


@pytest.mark.parametrize(
    ("options", "setting"),
    [
        ({"bin": 0}, "data.bin"),
        ({"states": "two"}, "model.states"),
        ({"window": (9, 3)}, "correlator.window"),
        ({"layout": {"rows": "x"}}, "layout.rows"),
        ({"layout": {"row": "times"}}, "layout"),
        ({"seed": -1}, "seed"),
    ],
)
def test_validation_errors_carry_their_setting(options, setting):
    with pytest.raises(InputError) as raised:
        corecalc.fit(np.ones((9, 9)), **options)
    assert raised.value.diagnostic.setting == setting


def test_an_error_in_an_analysis_file_names_no_control():
    with pytest.raises(InputError) as raised:
        Analysis.from_toml(b"[data]\nbin = 0", "a.toml")
    assert format_with_controls(raised.value) == "a.toml: data.bin needs a whole number of at least 1."
    assert raised.value.diagnostic.setting == "data.bin"


def test_every_diagnostic_has_a_code_and_a_real_setting():
    for location, call in find_calls("InputError", "Diagnostic", "NoNumericDataError", "_LocatedError"):
        assert len(call.args) == 2, location
        assert re.fullmatch(r"'[a-z]+(-[a-z]+)*'|([\w.]+\.)?code|self\.name\..*", ast.unparse(call.args[0])), location
        assert {k.value.value for k in call.keywords if isinstance(k.value, ast.Constant)} <= PATHS, location


def test_every_reference_names_a_real_setting():
    for location, call in find_calls("Setting", "Fix", "Reset"):
        if isinstance(path := call.args[0], ast.Constant):
            assert path.value in PATHS, location
        if call.func.id != "Setting":
            assert Setting(path.value).key in CONTROLS, location
        if call.func.id == "Reset":
            assert [keyword.arg for keyword in call.keywords] == ["text"], location


def test_every_constant_fix_value_is_valid():
    fixes = [
        Fix(*(arg.value for arg in call.args))
        for _, call in find_calls("Fix")
        if isinstance(call.args[1], ast.Constant)
    ]
    assert len(fixes) > 20
    for fix in fixes:
        table, name = fix.key
        entry = {name: fix.value}
        nested = {"layout": {"data": {"layout": entry}}, "correlator": {table: [entry]}}
        msgspec.convert(nested.get(table, {table: entry}), Analysis)
