"""The Lanczos estimate, and the check that compares it with the fits."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import corecalc
from corecalc.analysis.checks.production.lanczos_agreement import check_lanczos_agreement
from corecalc.analysis.opening import open_pipeline
from corecalc.cli import commands
from corecalc.inference.estimators.ritz import RitzSolver
from tests.helpers import (
    approx_rounding,
    compute_pull,
    get_example_path,
    get_warning_codes,
    make_mock,
    save_samples,
    split_matrix,
)
from tests.mocks import make_constant_generator


def run_lanczos_check(samples, **options):
    pipeline = open_pipeline(samples, options)
    return check_lanczos_agreement(pipeline.fit, lambda: pipeline.lanczos)


@pytest.mark.parametrize(
    ("mock", "steps"),
    [
        (make_mock("nucleon"), 3),
        (make_mock(), 3),
        (make_mock(period=-48), 3),
        (make_mock("staggered"), 5),
        (make_mock("matrix"), 2),
    ],
    ids=["plain", "periodic", "antiperiodic", "staggered", "matrix"],
)
def test_ritz_value_is_exact_when_steps_span_all_states(mock, steps):
    values = mock.compute_mean()
    solver = RitzSolver(1, 1, mock.period, np.abs(np.einsum("tii->ti", values)), 0.01)
    assert solver.find_ground_energy(values[None], steps)[0] == pytest.approx(mock.energies[0], rel=1e-6)
    assert solver.find_ground_energy(values[None], steps - 1)[0] != pytest.approx(mock.energies[0], rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pion", "upsilon", "staggered", "matrix"])
def test_lanczos_recovers_energy_with_comparable_error(name):
    samples = make_mock(name).draw(3)
    source, options = (split_matrix(samples), {"key": "m"}) if name == "matrix" else (samples, {})
    result = corecalc.lanczos(source, **options)
    assert compute_pull(result, "E0", make_mock(name).energies[0]) < 3
    assert 0.5 < result.params["E0"].sdev / corecalc.average(source, **options).params["E0"].sdev < 2


AMBIGUOUS_CONSTANT_XFAIL = pytest.mark.xfail(
    strict=True,
    raises=AssertionError,
    reason="E0 = 0.055(15) is 8.5σ from 0.18, with the warnings state-or-constant and not-converged.",
)


@pytest.mark.parametrize("constant", [pytest.param(0.01, marks=AMBIGUOUS_CONSTANT_XFAIL), 0.002, 0.0005])
def test_constant_is_not_identified_as_ground_state(constant):
    assert compute_pull(corecalc.lanczos(make_mock().draw(1) + constant), "E0", 0.18) < 3


def test_thermal_constant_is_not_identified_as_ground_state():
    large_constant, truth = make_constant_generator(0.5)(1)
    assert compute_pull(corecalc.lanczos(large_constant), "E0", truth) < 3


def test_small_constant_warns_and_can_be_enabled():
    small_constant = make_mock().draw(1) + 0.0002
    assert "constant" in get_warning_codes(corecalc.lanczos(small_constant))
    assert compute_pull(corecalc.lanczos(small_constant, constant=True), "E0", 0.18) < 3


def test_lanczos_is_independent_of_priors_and_window():
    samples = make_mock().draw(1)
    changed = corecalc.lanczos(samples, window=(9, 20), states=1, prior={"dE": {"lognormal": "0.3000(1)"}})
    assert changed.value() == approx_rounding(corecalc.lanczos(samples).value())


def test_lanczos_warns_when_not_converged():
    result = corecalc.lanczos(make_mock("upsilon", times=7, noise=1e-4).draw(1))
    assert not result.converged
    assert "not-converged" in get_warning_codes(result)
    assert compute_pull(result, "E0", 0.30) > 3


def test_lanczos_rejects_means_without_samples(tmp_path):
    samples = make_mock().draw(1)
    means = np.column_stack([np.arange(48), samples.mean(0), samples.std(0) / 14])
    with pytest.raises(corecalc.InputError, match="needs samples"):
        corecalc.lanczos(save_samples(tmp_path, means))


@pytest.mark.slow
def test_lanczos_command_outputs_all_steps():
    path = get_example_path("pion")
    output = json.loads(CliRunner().invoke(commands.run_command, ["lanczos", str(path), "--json"]).stdout)
    assert output["params"] == corecalc.lanczos(path).to_dict()["params"]
    assert [step["step"] for step in output["steps"]] == list(range(1, 12))
    assert "Lanczos" in CliRunner().invoke(commands.run_command, ["lanczos", str(path)]).stdout


@pytest.mark.parametrize(
    ("file", "key", "expected", "error"),
    [("etas.data", None, 0.41620, 0.00012), ("etab.h5", "3s1.ll", 0.29351, 0.00042)],
)
def test_lanczos_matches_reference_energies(shared, file, key, expected, error):
    result = corecalc.lanczos(shared / "data" / file, key=key)
    mean, sdev = result.value()
    assert result.converged
    assert abs(mean - expected) < 2 * np.hypot(sdev, error)
    assert sdev < 3 * error


@pytest.mark.parametrize("fixed", [{}, {"window": (3, 23), "states": 3}], ids=["average", "fit"])
def test_biased_narrow_prior_fails_lanczos_check(fixed):
    samples = make_mock("upsilon").draw(1)
    assert run_lanczos_check(samples, **fixed).status == "pass"
    assert run_lanczos_check(samples, prior={"dE": {"lognormal": ["0.29700(5)", "0.5(3)"]}}, **fixed).status == "fail"


def test_energies_use_file_time_unit(tmp_path):
    samples = make_mock().draw(1)
    path = save_samples(tmp_path, np.column_stack([0.25 * np.arange(48), samples.T]))
    assert corecalc.lanczos(path).value() == pytest.approx(4 * np.array(corecalc.lanczos(samples).value()), 1e-3)
