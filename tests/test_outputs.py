"""Outputs never replace inputs, and are never read as data."""

import json
import shlex

import numpy as np
import pytest

import corecalc
from tests.helpers import make_mock
from tests.test_cli import run, run_in_shell  # noqa: F401


@pytest.fixture
def ensemble_directory(tmp_path, monkeypatch):
    """ens/pion.csv, with a symbolic link, a hard link and an analysis file that lead to it."""
    monkeypatch.chdir(tmp_path)
    (directory := tmp_path / "ens").mkdir()
    np.savetxt(directory / "pion.csv", make_mock().draw(1), delimiter=",")
    (tmp_path / "symbolic.csv").symlink_to(directory / "pion.csv")
    (tmp_path / "hard.csv").hardlink_to(directory / "pion.csv")
    (tmp_path / "analysis.toml").write_text('format = 1\n[data]\nfile = "ens/pion.csv"\n')
    return directory


def read_all_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "arguments",
    [
        "table ens -o ens/pion.csv",
        "table ens -o symbolic.csv",
        "table ens -o hard.csv",
        "table analysis.toml -o ens/pion.csv",
        "table missing.dat symbolic.csv -o ens/../ens/pion.csv",
        "table ens --layout time_column=999 -o ens/pion.csv",
        "bootstrap ens --draws ens/pion.csv",
        "sample analysis.toml --draws hard.csv",
        "average analysis.toml --draws analysis.toml",
        "export analysis.toml -o analysis.toml",
    ],
)
def test_output_that_is_an_input_is_rejected(run, ensemble_directory, arguments):  # noqa: F811
    before = read_all_files(ensemble_directory.parent)
    status, _, error = run(*shlex.split(arguments))
    assert status == 2
    assert "would be overwritten" in error
    assert read_all_files(ensemble_directory.parent) == before


def test_output_that_is_standard_input_is_rejected(ensemble_directory):
    before = read_all_files(ensemble_directory)
    assert "would be overwritten" in run_in_shell("table - -o ens/pion.csv < ens/pion.csv").stderr
    assert read_all_files(ensemble_directory) == before


def test_table_without_results_writes_nothing(run, ensemble_directory):  # noqa: F811
    (ensemble_directory.parent / "analysis.toml").write_text('[data]\nfile = "ens/pion.csv"\n')
    before = read_all_files(ensemble_directory)
    assert run("table", "analysis.toml", "-o", "ens/pion.csv")[0] == 2
    assert read_all_files(ensemble_directory) == before


def test_outputs_in_the_data_directory_are_not_read(run, ensemble_directory):  # noqa: F811
    expected = corecalc.inspect("ens").to_dict()
    for arguments in 2 * [
        "table ens -o ens/table.csv",
        "table ens -o ens/table.tex",
        "bootstrap ens --replicas 20 --draws ens/draws.npz",
        "export ens -o ens/fit.py",
        "export ens -o ens/analysis.toml",
    ]:
        assert run(*shlex.split(arguments))[0] == 0
    for command in ("inspect", "average", "table"):
        (ensemble_directory / f"{command}.json").write_text(run(command, "ens", "--json")[1])
    assert corecalc.inspect("ens").to_dict() == expected
    assert (
        json.loads(run("average", "ens/analysis.toml", "--json")[1])["warnings"]
        == corecalc.average("ens").to_dict()["warnings"]
    )
