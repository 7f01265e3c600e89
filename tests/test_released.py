"""Analysis files of released versions load without loss, and the JSON keeps its keys."""

import json
import tomllib

import pytest

import corecalc
from tests.helpers import get_example_path

RELEASED_FILES = [
    "autocorrelated",
    "constant",
    "edited",
    "etas",
    "jackknife",
    "joint",
    "matrix",
    "means",
    "polynomial",
    "staggered",
]


def is_superset(actual, stored):
    """Return whether `actual` contains every setting of `stored`, with the same value."""
    if isinstance(stored, dict):
        return all(key in actual and is_superset(actual[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(actual) == len(stored) and all(map(is_superset, actual, stored))
    return actual == stored


def test_released_file_list_is_complete(shared):
    assert sorted(path.stem for path in (shared / "released").glob("*.toml")) == RELEASED_FILES


@pytest.mark.parametrize("name", RELEASED_FILES)
def test_released_file_preserves_settings_and_fit(shared, name):
    path = shared / "released" / f"{name}.toml"
    stored, fit = tomllib.loads(path.read_text()), corecalc.fit(path)
    del stored["data"]["file"]
    assert is_superset(fit.analysis.to_dict(), stored)
    expected = json.loads((shared / "released/expected.json").read_text())["fit"][name]
    assert set(fit.names) == set(expected)
    for parameter, target in expected.items():
        mean, sdev = fit.value(parameter)
        assert abs(mean - target["mean"]) < 0.01 * target["sdev"]
        assert sdev == pytest.approx(target["sdev"], rel=0.005)


COMMON_KEYS = "params treatment warnings analysis "
JSON_KEYS = {
    "inspect": (
        "correlators unread matrices effective_mass eigenvalues suggested_svdcut warnings analysis",
        {"correlators": "error_by_bin mean period samples sdev sign tau_int three_point times understood"},
    ),
    "fit": (COMMON_KEYS + "chi2 dof Q logGBF average", {"params": "mean sdev sdev_hessian"}),
    "bootstrap": (COMMON_KEYS + "replicas dropped failed dropouts", {"params": "mean sdev quantiles"}),
    "sample": (
        COMMON_KEYS + "converged ess_min rhat_max steps acceptance",
        {"params": "mean sdev quantiles converged ess rhat"},
    ),
    "average": (
        COMMON_KEYS + "models",
        {
            "params": "mean sdev sdev_model sdev_stat share",
            "models": "Q chi2 dof left_out logGBF oscillating params states tmax tmin weight",
        },
    ),
    "check": (COMMON_KEYS + "checks closure forecast", {"params": "mean sdev", "checks": "message name status value"}),
}


@pytest.mark.slow
@pytest.mark.parametrize("command", JSON_KEYS)
def test_json_has_released_keys(command):
    result = getattr(corecalc, command)(get_example_path("pion"), mocks=20).to_dict()
    top_level, nested = JSON_KEYS[command]
    assert set(result) >= set(top_level.split())
    for key, names in nested.items():
        rows = result[key].values() if isinstance(result[key], dict) else result[key]
        assert {name for row in rows for name in row} >= set(names.split())
